"""Linear SARSA (Zou, Xu and Liang 2019), against a plain float model of its mean and its paths."""

from dataclasses import dataclass
from functools import cached_property
from itertools import product
from math import tanh

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from scipy.optimize import brentq

import mvexact as mv
from mvexact import theory
from mvexact.errors import HypothesisFails
from mvexact.testing import mdps
from verify.inequalities import assert_tightening_is_caught, at_most
from verify.instances import SMOOTH_SARSA, sharp_sarsa
from verify.test_critic import assuming, both_forms

ROUNDING = 1e-9


@dataclass
class Sarsa:
    mdp: mv.MDP
    features: np.ndarray
    temperature: float
    radius: float
    exploration: float = 0

    @property
    def options(self):
        return {name: getattr(self, name) for name in self.__dataclass_fields__}

    @cached_property
    def constants(self):
        found = assuming(theory.sarsa_constants, **self.options)
        return {symbol: float(constant) for symbol, constant in found.items()}

    @cached_property
    def fixed_point(self):
        point = np.zeros(np.shape(self.features)[2])
        for _ in range(20):
            point = -np.linalg.solve(*self.system(point))
        return point

    def policy(self, coefficients):
        weights = np.exp(self.features @ coefficients / self.temperature)
        soft = weights / weights.sum(axis=1, keepdims=True)
        return (1 - self.exploration) * soft + self.exploration / self.mdp.n_actions

    def system(self, coefficients):
        """A_θ and b_θ, from the chain of state-action pairs."""
        rows = np.reshape(self.features, (-1, len(coefficients)))
        chain = (self.mdp.transitions[..., None] * self.policy(coefficients)).reshape(len(rows), -1)
        law = np.linalg.solve((np.eye(len(rows)) - chain + 1).T, np.ones(len(rows)))
        weighted = rows.T * law
        matrix = weighted @ (self.mdp.discount * chain @ rows - rows)
        return matrix, weighted @ self.mdp.expected_rewards.ravel()

    def direction(self, coefficients):
        matrix, vector = self.system(coefficients)
        return matrix @ coefficients + vector

    def inside(self, point):
        """The projection on the ball."""
        point = np.array(point[: np.shape(self.features)[2]], dtype=float)
        return point / max(np.linalg.norm(point) / self.radius, 1)

    def listed_error(self, start, step_sizes):
        """E‖θ_T − θ*‖² over every path from state 0."""
        phi = np.array(self.features)
        runs = [(p, start, 0, action) for action, p in enumerate(self.policy(start)[0])]
        for step_size in step_sizes:
            following = []
            for mass, theta, state, action in runs:
                policy, here = self.policy(theta), phi[state, action]
                for (p, to, reward, _), b in product(self.mdp.outcomes[state][action], range(2)):
                    error = reward + (self.mdp.discount * phi[to, b] - here) @ theta
                    moved = self.inside(theta + step_size * error * here)
                    following.append((mass * p * policy[to, b], moved, to, b))
            runs = following
        return sum(mass * sum((theta - self.fixed_point) ** 2) for mass, theta, *_ in runs)


@st.composite
def instances(draw, temperatures=(1e4, 1e5, 1e7)):
    shape = {"max_states": 2, "min_actions": 2, "max_actions": 2, "unavailable_actions": False}
    mdp = draw(mdps(structure="ergodic", discount=st.sampled_from([0.5, 0.0, 0.75]), **shape))
    entries = st.sampled_from([0.25, -0.25, 0.0, 0.125])
    noise = draw(st.lists(entries, min_size=8, max_size=8))
    features = (0.6 * np.eye(2) + np.reshape(noise, (2, 2, 2)))[: mdp.n_states]
    features = features[..., : draw(st.integers(1, 2))]
    radius, exploration = draw(st.sampled_from([40.0, 100.0])), draw(st.sampled_from([0, 0.5]))
    return Sarsa(mdp, features, draw(st.sampled_from(temperatures)), radius, exploration)


points = st.tuples(*[st.integers(-100, 100)] * 2)
CONSTANT = Sarsa(mv.MDP([[[1.0], [1.0]]], [1], 0.5), np.ones((1, 2, 1)), 1, 3)
ALTERNATING = Sarsa(
    mv.MDP([[[0.1, 0.9]] * 2, [[0.9, 0.1]] * 2], [0, 1], 0.5),
    np.array([[[1.0]] * 2, [[-1.0]] * 2]),
    1,
    3,
)
"""Its w_s is above 1/2."""


@pytest.mark.claim("sarsa-mean-dynamics")
@settings(max_examples=15)
@given(instances(temperatures=(10, 100)), points)
def test_the_mean_update_and_its_zeros(sarsa, point):
    options, point = sarsa.options, sarsa.inside(point)
    radius = options.pop("radius")
    found = theory.sarsa_system(coefficients=point, **options)
    assert found.matrix == pytest.approx(sarsa.system(point)[0], abs=1e-12)
    assert found.vector == pytest.approx(sarsa.system(point)[1], abs=1e-12)
    assert found.direction == pytest.approx(sarsa.direction(point), abs=1e-10)
    for zero in theory.sarsa_fixed_points(radius=radius, starts=1, **options):
        assert sarsa.direction(zero.coefficients) == pytest.approx(0, abs=ROUNDING)


@pytest.mark.claim("sarsa-projection")
def test_projecting_the_update_moves_the_limit():
    """Independent states of probability 9/10 and 1/10, rewards 0 and 1, φ = 1 and radius 1/4."""
    mdp = mv.MDP([[[0.9, 0.1]]] * 2, [0, 1], 0.5)
    [zero] = theory.sarsa_fixed_points(mdp, np.ones((2, 1, 1)), temperature=1, radius=0.25)
    assert zero.coefficients == pytest.approx([1 / 5], rel=1e-12)
    clipped = brentq(lambda x: np.clip([-x / 2, 1 - x / 2], -0.25, 0.25) @ [0.9, 0.1], 0, 0.25)
    assert clipped == pytest.approx(1 / 18)


@pytest.mark.claim("sarsa-policy-is-lipschitz")
@settings(max_examples=15)
@given(instances(), points, points)
@example(Sarsa(CONSTANT.mdp, np.array([[[1.0], [-1.0]]]), 100, 3), (0,), (1,))
def test_the_policy_and_the_mean_update_move_slowly_with_the_coefficients(sarsa, one, other):
    one, other, constants = sarsa.inside(one), sarsa.inside(other), sarsa.constants
    reach = constants["C"] * np.linalg.norm(one - other)
    shift = abs(sarsa.policy(one) - sarsa.policy(other)).max()
    at_most("sarsa-policy-is-lipschitz", shift, reach, rounding=1e-15)
    matrix, vector = sarsa.system(other)
    drift = np.linalg.norm(sarsa.direction(one) - matrix @ one - vector)
    at_most("sarsa-policy-is-lipschitz", drift, constants["Λ"] * reach, part="Λ", rounding=ROUNDING)


@pytest.mark.claim("sarsa-policy-is-lipschitz")
def test_epsilon_greedy_has_no_lipschitz_constant():
    one, other = (mv.EpsilonGreedyPolicy([[x, -x]], 0.5) for x in (1e-300, -1e-300))
    jump = one.action_probabilities(CONSTANT.mdp) - other.action_probabilities(CONSTANT.mdp)
    assert jump.tolist() == [[0.5, -0.5]]


@pytest.mark.claim("sarsa-contracts")
@settings(max_examples=15)
@given(instances(), points)
@example(CONSTANT, (0,))
def test_the_mean_update_points_to_the_fixed_point(sarsa, point):
    point, constants = sarsa.inside(point), sarsa.constants
    error, size = point - sarsa.fixed_point, np.linalg.norm(sarsa.fixed_point)
    pull = -error @ sarsa.direction(point)
    at_most("sarsa-contracts", constants["w_s"] * (error @ error), pull, rounding=1e-6)
    limit = constants["Rmax"] / constants["w_l"]
    at_most("sarsa-contracts", size, limit, part="‖θ*‖", rounding=1e-6)


@pytest.mark.claim("sarsa-smoothness-is-restrictive")
@settings(max_examples=10)
@given(instances(temperatures=(300, 1e3, 1e4)))
@example(Sarsa(**SMOOTH_SARSA))
def test_smoothness_keeps_every_policy_nearly_uniform(sarsa):
    constants, (_, actions, count) = sarsa.constants, np.shape(sarsa.features)
    limit = (1 + sarsa.mdp.discount) / (6 * actions * count)
    assert constants["w_s"] <= 0 or constants["C"] * sarsa.radius < limit
    assert constants["w_l"] <= (1 + sarsa.mdp.discount) / count
    assert constants["Λ"] >= 6 * actions * sarsa.radius


@pytest.mark.claim("sarsa-without-smoothness")
@pytest.mark.parametrize(("reward", "stable"), [(1, [True, False, True]), (-1, [True])])
def test_without_smoothness_there_may_be_three_fixed_points_or_one(reward, stable):
    found = theory.sarsa_fixed_points(**sharp_sarsa(reward))
    outer = brentq(lambda x: (tanh(2 * x) ** 2 / 2 - 1) * x + tanh(2 * x), 1, 3, xtol=1e-14)
    assert round(outer, 7) == 1.9959160
    expected = [-outer, 0, outer] if reward > 0 else [0]
    assert [zero.coefficients[0] for zero in found] == pytest.approx(expected, abs=1e-12)
    assert [zero.stable for zero in found] == stable
    with pytest.raises(HypothesisFails, match="smoothness"):
        theory.sarsa_constant_step_bound(**sharp_sarsa(reward), steps=1, step_size=0.1)


@pytest.mark.claim("sarsa-decaying-step")
@settings(max_examples=8)
@given(instances(), points, st.sampled_from([1.001, 2, 50]), st.sampled_from([10, 10**4, 10**12]))
@example(Sarsa(**SMOOTH_SARSA), (0, 0), 1.001, 10)
def test_decaying_steps_are_within_the_bound(sarsa, start, boldness, many):
    step_size = boldness / (2 * abs(sarsa.constants["w_s"]))
    truth = sarsa.listed_error(sarsa.inside(start), step_size / np.arange(1, 3))
    options = sarsa.options | {"step_size": step_size}
    both_forms("sarsa-decaying-step", truth, theory.sarsa_decaying_step_bound, steps=2, **options)
    derived, simplified = (
        theory.sarsa_decaying_step_bound(steps=many, sharper=flag, **options)
        for flag in (True, False)
    )
    at_most("sarsa-decaying-step", derived, simplified, part="derivation")


@pytest.mark.claim("sarsa-constant-step")
@settings(max_examples=8)
@given(instances(), points, st.sampled_from([0.999, 0.1, 1e-9]))
@example(ALTERNATING, (3,), 1e-9)
def test_constant_steps_are_within_the_bound(sarsa, start, share):
    step_size, start = share / (2 * abs(sarsa.constants["w_s"])), sarsa.inside(start)
    truth = sarsa.listed_error(start, [step_size] * 2)
    options = sarsa.options | {"step_size": step_size, "initial_coefficients": start}
    both_forms("sarsa-constant-step", truth, theory.sarsa_constant_step_bound, steps=2, **options)


@pytest.mark.tightening("sarsa-policy-is-lipschitz", "sarsa-contracts", "sarsa-constant-step")
@pytest.mark.parametrize(
    ("test", "parts"),
    [
        (test_the_policy_and_the_mean_update_move_slowly_with_the_coefficients, [""]),
        (test_the_mean_update_points_to_the_fixed_point, ["", "‖θ*‖"]),
        (test_constant_steps_are_within_the_bound, ["", "sharper"]),
    ],
)
def test_tightening_is_caught(test, parts):
    for part in parts:
        assert_tightening_is_caught(test, test.pytestmark[0].args[0], part)
