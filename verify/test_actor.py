"""The actor of Eldowa (2021): appendix B, Propositions 5.3 and 5.4, Theorem 5.2 and its corollary.

Softmax probabilities are rounded to floats once; everything after that is exact.
"""

from fractions import Fraction
from math import ceil, log

import numpy as np
import pytest
import sympy
from hypothesis import example, given, settings
from hypothesis import strategies as st

import mvexact as mv
from mvexact import theory
from verify import learners
from verify.cases import HALF, Case, model, vectors
from verify.inequalities import assert_tightening_is_caught, at_most, ball
from verify.referee import Referee, fractions, identity, solve
from verify.test_critic import accuracies, assuming, both_forms, matrix_of
from verify.test_sampling_errors import actors, listed_direction, problem

ROUNDING = 1e-9
"""What rounding the probabilities can do to these small models."""
lengths = st.sampled_from([Fraction(1, 1000), Fraction(1, 10), 1])
ergodic = actors(structure="ergodic", max_states=2)


def bandit(parameter=0):
    """One state, rewards ±1 and discount 0: nothing stands between the policy and J."""
    mdp = model([[(0, -1), (0, 1)]], 0)
    return Case(mdp, mv.SoftmaxPolicy([[[0], [1]]], [parameter]), 0, fractions([[1]]))


def moved(case, step):
    policy = case.policy.with_parameters(fractions(case.policy.parameters) + step)
    return Case(case.mdp, policy, case.risk_aversion, case.features)


def norm(vector):
    return ball(np.sum(vector * vector)).sqrt()


def neighbour(case, direction, length):
    """The case at other parameters, and their distance."""
    step = length * fractions(direction[: len(case.policy.parameters)])
    step[0] += length * (not step.any())
    return moved(case, step), norm(step)


@pytest.mark.claim("softmax-constants")
@given(actors(), vectors, lengths)
@example(bandit(), (1,), Fraction(1, 1000))
@example(bandit(5), (1,), 1)
def test_softmax_scores_and_probabilities_are_bounded_and_smooth(case, direction, length):
    other, distance = neighbour(case, direction, length)
    constants = theory.lipschitz_bound(case.mdp, case.policy).constants
    offered = np.nonzero(case.mdp.available)
    scores, other_scores = (learners.scores(each)[offered] for each in (case, other))
    shifts = abs(case.referee.policy - other.referee.policy).sum(axis=1)
    truths = {
        "Cψ": [norm(score) for score in scores],
        "Lψ": [norm(change) / distance for change in scores - other_scores],
        "Cπ": ball(shifts.max() / 2) / distance,
    }
    for symbol, truth in truths.items():
        at_most("softmax-constants", truth, constants[symbol], part=symbol, rounding=ROUNDING)


def occupancy(referee):
    return referee.discounted_distribution[:, None] * referee.policy


def check_slope(claim, quantity, change, case, direction, length):
    other, distance = neighbour(case, direction, length)
    arguments = theory.lipschitz_bound, case.mdp, case.policy, case.risk_aversion
    both_forms(claim, change(case, other) / distance, *arguments, quantity=quantity, rounding=1e-6)


@pytest.mark.claim("occupancy-is-lipschitz")
@given(actors(), vectors, lengths)
@example(bandit(), (1,), Fraction(1, 1000))
def test_the_occupancy_is_lipschitz(case, direction, length):
    other, distance = neighbour(case, direction, length)
    change = ball(abs(occupancy(case.referee) - occupancy(other.referee)).sum() / 2)
    bound = theory.lipschitz_bound(case.mdp, case.policy, quantity="occupancy")
    at_most("occupancy-is-lipschitz", change / distance, bound, rounding=ROUNDING)


@pytest.mark.counterexample("occupancy-is-lipschitz")
def test_the_printed_constant_of_the_occupancy_is_too_small():
    """π(switch) = (1 ± x/20)/10 in the two states, for x = sin θ, so Cπ = 1/200."""
    discount, scale, rate = Fraction(999, 1000), Fraction(53, 100), Fraction(4, 5)
    mdp = model([[(0, 0), (1, 0)], [(1, 0), (0, 0)]], discount, initial=[HALF, HALF])

    def at(x):
        switches = (1 + fractions([x, -x]) / 20) / 10
        return Referee(mdp, np.stack([1 - switches, switches], axis=1))

    # On two states the distance at time t is max μ times |1 − p − q|ᵗ, and is largest at x = ±1.
    for chain in (at(x).matrix[:2, :2] for x in (-1, 1)):
        restarts = ([HALF, HALF], [1, 0], [0, 1])
        for kernel in [
            chain,
            *(discount * chain + (1 - discount) * fractions(r) for r in restarts),
        ]:
            p, q = kernel[0, 1], kernel[1, 0]
            assert max(p, q) / (p + q) <= scale and 1 - p - q <= rate
    printed = 1 + ceil(log(1 / scale, rate)) + 1 / (1 - rate)
    x = Fraction(1, 10**6)
    slope = abs(occupancy(at(x)) - occupancy(at(0))).sum() / 2 / x * 200
    assert printed == 4 < slope < 1 / (1 - discount)
    assert round(float(slope), 3) == 4.98


@pytest.mark.claim("mean-reward-is-lipschitz")
@given(actors(), vectors, lengths)
@example(bandit(), (1,), Fraction(1, 1000))
def test_the_mean_reward_is_lipschitz(case, direction, length):
    def change(one, other):
        return ball(abs(one.referee.mean_reward - other.referee.mean_reward))

    check_slope("mean-reward-is-lipschitz", "mean_reward", change, case, direction, length)


@pytest.mark.claim("action-value-is-lipschitz")
@given(actors(), vectors, lengths)
def test_the_transformed_action_value_is_lipschitz(case, direction, length):
    def change(*both):
        one, other = (c.referee.action_value_of(c.referee.transform(c.risk_aversion)) for c in both)
        assert np.array_equal(one[:-1], case.result.transformed_action_value)
        return ball(abs(one - other).max())

    quantity = "transformed_action_value"
    check_slope("action-value-is-lipschitz", quantity, change, case, direction, length)


@pytest.mark.claim("gradient-is-lipschitz")
@given(actors(), vectors, lengths)
def test_the_gradient_is_lipschitz(case, direction, length):
    def change(one, other):
        return norm(learners.gradient(one) - learners.gradient(other))

    check_slope("gradient-is-lipschitz", "gradient", change, case, direction, length)


def objective(case):
    return case.referee.objective(case.risk_aversion)


@pytest.mark.claim("one-step-of-ascent")
@given(actors(), vectors, lengths)
@example(bandit(), (0,), Fraction(1, 1000))
@example(bandit(), (1,), Fraction(1, 1000))
def test_one_step_gains_what_its_error_does_not_lose(case, direction, step_size):
    v = fractions(direction[: len(case.policy.parameters)])
    gain = objective(moved(case, step_size * v)) - objective(case)
    for part in ("", "sharper"):
        bound = theory.ascent_bound(
            case.mdp,
            case.policy,
            case.risk_aversion,
            step_size=step_size,
            direction=v,
            sharper=bool(part),
        )
        promise, loss = map(Fraction, bound.terms.values())
        at_most("one-step-of-ascent", -promise, gain + loss, part=part, rounding=ROUNDING)


def fixed_point(case):
    referee = case.referee
    transform = referee.transform(case.risk_aversion)
    rewards = referee.stationary_distribution * referee.per_state(lambda s: transform(s.reward))
    return -solve(matrix_of(case), rewards[:-1] @ case.features)


@pytest.mark.claim("actor-bias")
@given(actors(structure="ergodic"))
def test_the_bias_of_the_actor_is_bounded_by_the_error_of_the_fit(case):
    bias = listed_direction(case, fixed_point(case)) - learners.gradient(case)
    both_forms("actor-bias", bias @ bias, theory.actor_bias_bound, *problem(case))


@pytest.mark.claim("actor-noise")
@given(ergodic, st.sampled_from([1, 3, 1000]))
def test_the_noise_of_a_batch_is_bounded(case, batch_size):
    first = identity(case.mdp.n_states)[-1]
    floats = case.mdp.floating(), *problem(case)[1:]
    batch = theory.actor_moments(*floats, batch_size=batch_size, first_distribution=first)
    gap = batch.mean - listed_direction(case, fixed_point(case)).astype(float)
    arguments = batch.covariance.trace() + gap @ gap, theory.actor_noise_bound, *problem(case)
    both_forms("actor-noise", *arguments, batch_size=batch_size, rounding=ROUNDING)


@pytest.mark.claim("gradient-estimate-error")
@given(ergodic, vectors)
def test_the_error_of_the_gradient_estimate_is_bounded(case, offsets):
    """The critic's error depends on Ĵ, as it does in the algorithm."""
    referee, slope = case.referee, learners.gradient(case)
    truth = critic_error = 0
    for estimate, mass in referee.estimate_law(1, 1).items():
        offset = estimate * fractions(offsets[: case.features.shape[1]])
        atoms = learners.actor_law(case, fixed_point(case) + offset, estimate, 1, referee.initial)
        truth += mass * learners.square_distance(atoms, slope)
        critic_error += mass * (offset @ offset)
    options = {"batch_size": 1, "episodes": 1, "horizon": 1, "critic_error": critic_error}
    arguments = truth, theory.gradient_error_bound, *problem(case)
    both_forms("gradient-estimate-error", *arguments, **options)


@pytest.mark.claim("actor-critic-convergence")
@settings(max_examples=10)
@given(ergodic)
def test_two_iterations_of_the_actor_are_within_the_bound(case):
    """Every outcome of two iterations is listed, each with one step and the critic at ω*."""
    options = {"iterations": 2, "batch_size": 1, "critic_error": 0}
    if not theory.lipschitz_bound(case.mdp, case.policy, case.risk_aversion).value:
        return
    constants = assuming(theory.actor_critic_bound, *problem(case), **options).constants
    step_size, smoothness = (Fraction(constants[symbol].value) for symbol in ("α", "L_η"))
    runs, squares, errors = [(1, case)], 0, 0
    for is_last in (False, True):
        following = []
        for mass, here in runs:
            referee, slope = here.referee, learners.gradient(here)
            atoms = learners.actor_law(
                here, fixed_point(here), referee.mean_reward, 1, referee.initial
            )
            squares += mass * (slope @ slope)
            errors += mass * learners.square_distance(atoms, slope)
            following += [
                (mass * p, moved(here, step_size * fractions(v))) for v, p in atoms.items() if p
            ]
        if not is_last:
            gain = sum(mass * objective(here) for mass, here in following) - objective(case)
            exact = 32 * smoothness * gain + 3 * errors
            at_most("actor-critic-convergence", squares, exact, part="exact terms", rounding=1e-6)
        runs = following
    both_forms(
        "actor-critic-convergence",
        squares / 2,
        theory.actor_critic_bound,
        *problem(case),
        **options,
    )


@pytest.mark.claim("actor-critic-convergence")
def test_the_step_size_gives_the_theorem_its_factors():
    smoothness = sympy.Symbol("L", positive=True)
    step = 1 / (8 * smoothness)
    gain, loss = (step / 2 + sign * 2 * smoothness * step**2 for sign in (-1, 1))
    assert (1 / gain, loss / gain) == (32 * smoothness, 3)


@pytest.mark.claim("actor-critic-sample-size")
@settings(max_examples=2)
@given(ergodic, accuracies)
@example(bandit(), 1e4)
@example(Case(bandit().mdp, bandit().policy, 1, bandit().features), 0.1)
def test_the_planned_actor_critic_meets_its_accuracy(case, accuracy):
    plan = assuming(theory.plan_actor_critic, *problem(case), accuracy=accuracy)
    parts = {name: term for name, term in plan.bound.terms.items() if name != "approximation"}
    at_most("actor-critic-sample-size", sum(parts.values()), accuracy, part="bound")
    floats, sizes = (case.mdp.floating(), *problem(case)[1:]), plan.prescribed
    critic = assuming(theory.td_moments, *floats, **vars(sizes.critic), tolerance=1e-2)
    norms = (float(plan.bound.constants[symbol]) for symbol in ("Cψ", "Cφ"))
    at_most(
        "actor-critic-sample-size",
        360 * np.prod([*norms]) ** 2 * critic.mean_square_error,
        accuracy,
        part="critic",
    )


@pytest.mark.tightening(
    "softmax-constants", "occupancy-is-lipschitz", "mean-reward-is-lipschitz", "one-step-of-ascent"
)
@pytest.mark.parametrize(
    ("test", "parts"),
    [
        (test_softmax_scores_and_probabilities_are_bounded_and_smooth, ["Cψ", "Lψ", "Cπ"]),
        (test_the_occupancy_is_lipschitz, [""]),
        (test_the_mean_reward_is_lipschitz, ["sharper"]),
        (test_one_step_gains_what_its_error_does_not_lose, ["", "sharper"]),
    ],
)
def test_tightening_is_caught(test, parts):
    for part in parts:
        assert_tightening_is_caught(test, test.pytestmark[0].args[0], part)
