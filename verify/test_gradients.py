"""Policy gradients, against exact differentiation of the referee and against listed paths."""

from fractions import Fraction
from itertools import product
from math import prod

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import mvexact as mv
from mvexact.testing import softmax_policies
from mvexact.theory import monte_carlo_gradient_mean
from verify.cases import HALF, Case, cases, model, padded, same, vectors
from verify.jets import Jet
from verify.referee import Referee, central_moment, fractions, mean, rank


@st.composite
def smooth(draw, **options):
    """A case whose policy is a softmax, with up to 4 parameters."""
    case = draw(cases(min_actions=2, **({"max_states": 3} | options)))
    return Case(case.mdp, draw(softmax_policies(case.mdp)), case.risk_aversion)


tiny = smooth(max_states=2, max_actions=2)


def scores(case):
    """ψ(s, a), with a row of zeros for the absorbing state."""
    features = padded(case.policy.features)
    return features - (case.referee.policy[..., None] * features).sum(axis=1, keepdims=True)


def expectation(case, per_action):
    """Σ d(s) π(a|s) x(s, a) ψ(s, a), for an (S + 1, A) array x."""
    occupancy = case.referee.discounted_distribution[:, None] * case.referee.policy
    return ((occupancy * per_action)[..., None] * scores(case)).sum(axis=(0, 1))


def along(case, direction):
    """A direction v, and a referee whose numbers are jets in t, for the parameters θ + tv."""
    direction = fractions(direction[: len(case.policy.parameters)])
    tilts = np.frompyfunc(Jet.exp, 1, 1)(fractions(case.policy.features) @ direction)
    return direction, Referee(case.mdp, case.result.policy * tilts)


def derivatives(number):
    return (number + Jet(0)).derivatives


@pytest.mark.claim("policy-gradient")
@given(smooth(), vectors, vectors)
def test_policy_gradient_theorem_with_any_baseline(case, direction, baseline):
    found = mv.gradient(case.mdp, case.policy, quantity="expected_return")
    direction, moving = along(case, direction)
    assert found @ direction == derivatives(moving.initial @ moving.value)[0]
    centred = case.referee.action_value_of(lambda R: R) - padded(case.vector(baseline))[:, None]
    assert same(found, expectation(case, centred) / (1 - case.mdp.discount))


@pytest.mark.claim("gradient-of-mean-volatility", "hessian-of-mean-volatility")
@given(smooth(), vectors)
def test_gradient_and_hessian_of_the_objective(case, direction):
    arguments = case.mdp, case.policy, case.risk_aversion
    gradient, hessian = mv.gradient(*arguments), mv.hessian(*arguments)
    direction, moving = along(case, direction)
    slope, bend = derivatives(moving.objective(case.risk_aversion))
    assert (gradient @ direction, direction @ hessian @ direction) == (slope, bend)
    assert same(hessian, hessian.T)
    for values in (case.result.transformed_action_value, case.result.transformed_advantage):
        assert same(gradient, expectation(case, padded(values)))
    frozen = case.referee.transform(case.risk_aversion)
    neutral = moving.discounted_distribution @ moving.per_state(lambda step: frozen(step.reward))
    drift = derivatives(moving.mean_reward)[0]
    assert bend == derivatives(neutral)[1] + 2 * case.risk_aversion * drift**2


@pytest.mark.counterexample("gradient-of-mean-volatility")
def test_cutting_off_at_termination_reverses_the_gradient():
    """State 0 may stay for nothing, or end the episode for 1, which it does with probability p."""
    mdp = mv.MDP.from_outcomes([[[(1, 0, 0, False)], [(1, 0, 1, True)]]], HALF)
    case = Case(mdp, mv.SoftmaxPolicy([[[0], [4]]], [0]), 4)  # dp/dθ = 1 at p = 1/2
    assert case.result.mean_reward == Fraction(1, 3)
    assert mv.gradient(mdp, case.policy, 4)[0] == Fraction(-4, 27)
    referee, reward = case.referee, case.referee.transform(4)
    rewards = referee.per_action(lambda step: reward(step.reward) * (step.state == 0))
    values = referee.accumulate((referee.policy * rewards).sum(axis=1), HALF)
    cut_off = rewards + referee.per_action(lambda step: HALF * values[step.next_state])
    assert expectation(case, cut_off)[0] == Fraction(4, 81)


def fisher(case):
    psi = scores(case)
    return np.array([expectation(case, psi[..., k]) for k in range(psi.shape[2])])


@pytest.mark.claim("compatible-critic", "natural-gradient")
@given(smooth())
def test_the_compatible_critic_is_unbiased_and_is_the_natural_gradient(case):
    arguments = case.mdp, case.policy, case.risk_aversion
    critic, F = mv.compatible_critic(*arguments).coefficients, fisher(case)
    true = case.referee.action_value_of(case.referee.transform(case.risk_aversion))
    assert same(mv.fisher(case.mdp, case.policy), F)
    assert same(expectation(case, scores(case) @ critic), expectation(case, true))
    assert same(mv.natural_gradient(*arguments), critic)
    assert rank(np.column_stack([F, critic])) == rank(F)  # in F's range, so of least norm


@pytest.mark.claim("tabular-softmax")
@pytest.mark.counterexample("natural-gradient")
@given(cases(structure="ergodic", unavailable_actions=False, max_states=3), vectors)
def test_tabular_softmax_has_closed_forms_and_a_singular_fisher_matrix(case, logits):
    mdp = case.mdp.replace(initial=[Fraction(1, case.mdp.n_states)] * case.mdp.n_states)
    states, actions = mdp.n_states, mdp.n_actions
    policy = mv.SoftmaxPolicy.tabular(np.resize(np.array(logits, dtype=float), (states, actions)))
    case, arguments = Case(mdp, policy, case.risk_aversion), (mdp, policy, case.risk_aversion)
    advantage, F = case.result.transformed_advantage, fisher(case)
    gradient = (case.result.occupancy * advantage).ravel()
    natural = (advantage - advantage.sum(axis=1, keepdims=True) / actions).ravel()
    assert same(gradient, expectation(case, padded(advantage)))
    assert same(F @ natural, gradient)
    assert rank(F) == states * (actions - 1)
    assert same(mv.gradient(*arguments), gradient)
    assert same(mv.natural_gradient(*arguments), natural)


def update(case, psi, steps, reward):
    """ĝ of Algorithm 3.2 on one path, as printed, with rewards transformed by `reward`."""
    total, trace = 0, 0
    for t, step in enumerate(steps):
        trace = trace + psi[step.state, step.action]
        total = total + trace * (case.mdp.discount**t * reward(step.reward))
    return total


def mean_update(case, horizon, reward):
    psi = scores(case)
    return sum(p * update(case, psi, steps, reward) for p, steps in case.referee.paths(horizon))


@pytest.mark.claim("monte-carlo-gradient")
@pytest.mark.counterexample("monte-carlo-gradient")
@given(tiny, st.integers(1, 2))
def test_the_printed_update_samples_the_gradient_over_one_minus_the_discount(case, horizon):
    """What a path leaves out is worth γ^T V^λ to its own steps, and a whole gradient after them."""
    referee, psi, gamma = case.referee, scores(case), case.mdp.discount
    reward, paths = referee.transform(case.risk_aversion), referee.paths(horizon)
    credit = (referee.policy * referee.action_value_of(reward))[..., None] * psi
    afterwards = referee.accumulate(credit.sum(axis=1), gamma)
    left_out = sum(
        mass
        * (
            sum(psi[s.state, s.action] for s in steps) * case.transformed_value[end]
            + afterwards[end]
        )
        for mass, steps in paths
        for end in [steps[-1].next_state]
    )
    whole = mean_update(case, horizon, reward) + gamma**horizon * left_out
    assert same((1 - gamma) * whole, mv.gradient(case.mdp, case.policy, case.risk_aversion))


@pytest.mark.claim("squaring-biases-the-gradient")
@given(tiny, st.integers(1, 2), st.integers(1, 3))
def test_the_mean_update_does_not_depend_on_the_number_of_episodes(case, horizon, episodes):
    referee, aversion = case.referee, case.risk_aversion
    estimates = referee.estimate_law(episodes, 1)

    def reward(R):
        return mean(estimates, lambda J_hat: R - aversion * (R - J_hat) ** 2)

    found = monte_carlo_gradient_mean(
        case.mdp, case.policy, aversion, horizon=horizon, mean_reward_horizon=1
    )
    assert same(found, (1 - referee.discount) * mean_update(case, horizon, reward))
    first, second = (mean_update(case, horizon, lambda R, k=k: R**k) for k in (1, 2))
    combined = (1 + 2 * aversion * mean(estimates)) * first - aversion * second
    assert same(found, (1 - referee.discount) * combined)


@pytest.mark.counterexample("squaring-biases-the-gradient")
def test_one_noisy_estimate_biases_the_reward_but_not_the_gradient():
    case = Case(model([[(0, 0), (0, 1)]], 0), mv.SoftmaxPolicy([[[0], [1]]], [0]), 1)
    estimates = case.referee.estimate_law(1, 1)

    def reward(R):
        return mean(estimates, lambda J_hat: R - (R - J_hat) ** 2)

    assert reward(1) - case.referee.transform(1)(1) == -central_moment(estimates, 2) != 0
    assert same(mean_update(case, 1, reward), mv.gradient(case.mdp, case.policy, 1))


@pytest.mark.claim("shared-paths-bias-the-gradient")
@given(tiny, st.sampled_from([(1, 2), (2, 1), (1, 1)]))
def test_shared_paths_add_two_terms_to_the_mean_update(case, sizes):
    (L, horizon), referee, aversion, psi = sizes, case.referee, case.risk_aversion, scores(case)
    slack = 1 - referee.discount
    paths = [
        (mass, steps, slack * referee.discounted_sum(step.reward for step in steps))
        for mass, steps in referee.paths(horizon)
    ]
    centre = sum(mass * G for mass, _, G in paths)
    listed = 0
    for batch in product(paths, repeat=L):  # by symmetry, the first path's update will do
        reward = referee.transform(aversion, sum(G for _, _, G in batch) / L)
        listed = listed + prod(mass for mass, _, _ in batch) * update(
            case, psi, batch[0][1], reward
        )
    gained = sum(
        mass
        * aversion
        * (G - centre)
        / L
        * update(case, psi, steps, lambda R, G=G: 2 * (R - centre) - (G - centre) / L)
        for mass, steps, G in paths
    )
    assert same(listed, mean_update(case, horizon, referee.transform(aversion, centre)) + gained)
    found = monte_carlo_gradient_mean(
        case.mdp, case.policy, aversion, horizon=horizon, shared_episodes=L
    )
    assert same(found, slack * listed)
