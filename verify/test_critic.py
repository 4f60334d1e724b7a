"""The critic of Eldowa (2021): Propositions 5.1 and 5.2, Theorem 5.1 and its corollary."""

from dataclasses import asdict
from fractions import Fraction
from math import ceil

import numpy as np
import pytest
from hypothesis import example, given, reject, settings
from hypothesis import strategies as st

from mvexact import theory
from mvexact.errors import HypothesisFails, LimitExceeded
from mvexact.theory.sampling.moments import RECURSION_TOLERANCE
from verify.cases import HALF, Case, cases, coin, constant, model, vectors
from verify.designs import MANY, designs, estimate_law
from verify.inequalities import assert_tightening_is_caught, at_most
from verify.instances import REFERENCE, REFERENCE_FEATURES, REFERENCE_RISK_AVERSION
from verify.referee import fractions, identity, mean, solve
from verify.test_sampling_errors import problem

REFERENCE_CASE = Case(REFERENCE, None, REFERENCE_RISK_AVERSION, REFERENCE_FEATURES)
ergodic = cases(structure="ergodic", with_features=True, max_states=3, max_actions=2)
accuracies = st.sampled_from([0.1, 1e-3, 10.0, 1e4])


def assuming(function, *arguments, **options):
    """A case that fails a hypothesis, or has too many steps to follow, says nothing."""
    try:
        return function(*arguments, **options)
    except (HypothesisFails, LimitExceeded):
        reject()


def in_floats(case):
    return case.mdp.floating(), *problem(case)[1:]


def both_forms(claim, truth, bound_of, *arguments, rounding=0, **options):
    """The published form and the sharper one hold, and the sharper one is no larger."""
    published = assuming(bound_of, *arguments, **options)
    sharper = bound_of(*arguments, sharper=True, **options)
    at_most(claim, truth, published, rounding=rounding)
    if f"{claim}-sharper" in theory.CLAIMS:
        at_most(f"{claim}-sharper", truth, sharper, rounding=rounding)
    else:
        at_most(claim, truth, sharper, part="sharper", rounding=rounding)
    assert sharper.value <= published.value * (1 + Fraction(1, 10**9))


@pytest.mark.claim("estimate-mean-square-error")
@given(designs)
@example((Case(coin(HALF)), 1, 10))
def test_mean_square_error_of_the_estimate(design):
    case, L, T = design
    truth = mean(estimate_law(case, L, T), lambda x: (x - case.referee.mean_reward) ** 2)
    arguments = theory.mean_reward_mse_bound, case.mdp, case.policy
    both_forms("estimate-mean-square-error", truth, *arguments, episodes=L, horizon=T)


def square_error(case, L, T):
    return mean(estimate_law(case, L, T), lambda x: (x**2 - case.referee.mean_reward**2) ** 2)


@pytest.mark.claim("squared-estimate-mean-square-error-by-moments")
@given(designs)
@example((Case(constant()), 1, 10))
def test_mean_square_error_of_the_squared_estimate_by_moments(design):
    case, L, T = design
    truth, sizes = square_error(*design), {"episodes": L, "horizon": T}
    assert theory.mean_reward_moments(case.mdp, case.policy, **sizes).square_error == truth
    bound = theory.square_mse_moment_bound(case.mdp, case.policy, **sizes)
    at_most("squared-estimate-mean-square-error-by-moments", truth, bound)


@pytest.mark.claim("squared-estimate-mean-square-error")
@given(designs)
@example((Case(constant()), MANY, 10))
def test_mean_square_error_of_the_squared_estimate(design):
    case, L, T = design
    arguments = square_error(*design), theory.square_mse_bound, case.mdp, case.policy
    both_forms("squared-estimate-mean-square-error", *arguments, episodes=L, horizon=T)


def matrix_of(case):
    referee, features = case.referee, case.features
    weighted = features.T * referee.stationary_distribution[:-1]
    return weighted @ (referee.discount * referee.matrix[:-1, :-1] @ features - features)


@pytest.mark.claim("critic-curvature")
@given(ergodic, vectors)
@example(REFERENCE_CASE, (1,))
def test_the_matrix_is_negative_definite_with_the_stated_curvature(case, x):
    x, constants = fractions(x[: case.features.shape[1]]), theory.critic_constants(*problem(case))
    curvature, fall = Fraction(constants["λ_A"].value), -x @ matrix_of(case) @ x
    at_most("critic-curvature", curvature / 2 * (x @ x), fall, rounding=1e-8 * (x @ x))
    uniform = assuming(theory.uniform_critic_constants, case.mdp, case.features)
    at_most("critic-curvature", uniform["λ_A"], curvature, part="every policy", rounding=1e-8)


@pytest.mark.counterexample("critic-curvature")
def test_independent_features_are_not_enough():
    passing = Case(model([[(1, 1)], [(1, 0)]]), features=identity(2))
    assert not matrix_of(passing)[0].any()
    with pytest.raises(HypothesisFails, match="negative definite"):
        theory.critic_constants(*problem(passing))


@pytest.mark.claim("inverse-norm")
@given(ergodic, vectors)
@example(REFERENCE_CASE, (1,))
def test_the_inverse_stretches_by_at_most_one_over_the_least_singular_value(case, x):
    x, constants = fractions(x[: case.features.shape[1]]), theory.critic_constants(*problem(case))
    image, least = solve(matrix_of(case), x), Fraction(constants["σ̄"].value)
    truth = least**2 * (image @ image)
    at_most("inverse-norm", truth, x @ x, squared=True, rounding=1e-6 * truth)
    inverse = solve(matrix_of(case), identity(len(x))).astype(float)
    assert np.linalg.norm(inverse, 2) * float(least) == pytest.approx(1, rel=1e-6)


@pytest.mark.claim("square-of-a-sum")
@given(st.lists(vectors, min_size=2, max_size=5))
@example([(1, 2), (1, 2)])
def test_the_square_of_a_sum(rows):
    rows = fractions(rows)
    squares, total = (rows * rows).sum(axis=1), rows.sum(axis=0)
    at_most("square-of-a-sum", abs(rows[0] @ rows[1]), sum(squares[:2]) / 2, part="product")
    at_most("square-of-a-sum", total @ total, len(rows) * sum(squares))


@pytest.mark.claim("critic-constants")
@given(ergodic, st.integers(-4, 4))
@example(Case(constant(), None, 0, fractions([[1]])), 4)
def test_the_constants_bound_every_step_and_every_fixed_point(case, quarters):
    constants = {k: Fraction(c.value) for k, c in theory.critic_constants(*problem(case)).items()}
    referee, phi = case.referee, case.features
    transform = referee.transform(case.risk_aversion, case.largest_reward * quarters / 4)
    steps = [step for row in referee.taken[:-1] for _, step in row]
    lengths = np.array([phi[step.state] @ phi[step.state] for step in steps])
    slopes = np.array([referee.discount * phi[step.next_state] - phi[step.state] for step in steps])
    rewards = referee.stationary_distribution * referee.per_state(lambda s: transform(s.reward))
    fixed_point = solve(matrix_of(case), rewards[:-1] @ phi)
    truths = {
        "C_A": max(lengths * (slopes * slopes).sum(axis=1)),
        "C_b": max(lengths * [transform(step.reward) ** 2 for step in steps]),
        "C_ω": fixed_point @ fixed_point,
    }
    for symbol, truth in truths.items():
        at_most("critic-constants", truth, constants[symbol] ** 2, part=symbol, squared=True)


def distances(matrix, stationary, count=12):
    """max_s TV(δ_s Pᵗ, μ) for the first times."""
    power = identity(len(matrix))
    for _ in range(count):
        yield abs(power - stationary).sum(axis=1).max() / 2
        power = power @ matrix


@pytest.mark.claim("mixing-constants")
@given(ergodic)
@example(REFERENCE_CASE)
def test_the_mixing_constants_hold_at_every_time(case):
    referee = case.referee
    truth = list(distances(referee.matrix[:-1, :-1], referee.stationary_distribution[:-1]))
    for part, constants in (
        ("", theory.critic_constants(*problem(case))),
        ("every policy", assuming(theory.uniform_critic_constants, case.mdp, case.features)),
    ):
        scale, rate = (Fraction(constants[symbol].value) for symbol in "κρ")
        at_most("mixing-constants", truth, [scale * rate**t for t in range(len(truth))], part=part)
    restarting = referee.discount * referee.matrix + (1 - referee.discount) * referee.initial
    truth = list(distances(restarting, referee.discounted_distribution, 5))
    at_most("mixing-constants", truth, [referee.discount**t for t in range(5)], part="restarts")


@pytest.mark.counterexample("mixing-constants")
def test_the_kernels_do_not_share_a_stationary_distribution():
    referee = REFERENCE_CASE.referee
    assert referee.stationary_distribution[0] == HALF
    assert referee.discounted_distribution[0] == Fraction(11, 14)


@pytest.mark.claim("critic-error", "critic-error-sharper")
@given(ergodic, vectors, st.sampled_from([1, 0, 0.1, 100]), st.sampled_from([None, 1, 100]))
@example(REFERENCE_CASE, (1000,), 0, None)
def test_the_critic_is_within_its_bound(case, start, lifetimes, episodes):
    constants = theory.critic_constants(*problem(case))
    step_size = float(constants["β_max"]) * (1 - 1e-6)
    options = {
        "step_size": step_size,
        "batch_size": ceil(constants["M_min"].value),
        "updates": ceil(lifetimes / (float(constants["λ_A"]) * step_size)),
        "initial_coefficients": start[: case.features.shape[1]],
        "episodes": episodes,
        "horizon": episodes and 3,
    }
    truth = assuming(theory.td_moments, *in_floats(case), **options).mean_square_error
    rounding = RECURSION_TOLERANCE * max(truth, 1e-12)
    both_forms(
        "critic-error", truth, theory.critic_bound, *problem(case), rounding=rounding, **options
    )


@pytest.mark.counterexample("critic-error")
def test_the_bound_is_false_without_the_norm_of_the_features():
    scaled = REFERENCE.floating(), None, 1000 * REFERENCE_FEATURES, REFERENCE_RISK_AVERSION
    step_size = float(theory.critic_constants(*scaled)["β_max"]) * (1 - 1e-9)
    options = {"batch_size": 10**12, "updates": 3000, "episodes": 1, "horizon": 1}
    truth = theory.td_moments(*scaled, step_size=step_size, **options).mean_square_error
    bound = theory.critic_bound(*scaled, step_size=step_size, **options)
    unscaled = bound.value - bound.terms["estimate of J"] * (1 - 1e-6)
    assert (unscaled, truth) == pytest.approx((1.95e-10, 2.43e-9), rel=3e-3)
    assert unscaled < truth < bound.value


@pytest.mark.claim("critic-sample-size")
@settings(max_examples=6)
@given(cases(structure="ergodic", with_features=True, max_states=2, max_actions=2), accuracies)
@example(Case(constant(), None, 0, fractions([[1]])), 96.0)
@example(Case(model([[(0, 0)]]), None, 1, fractions([[1]])), 0.1)
def test_the_planned_critic_meets_its_accuracy(case, accuracy):
    plan = theory.plan_critic(*problem(case), accuracy=accuracy)
    at_most("critic-sample-size", plan.bound, accuracy, part="bound")
    for part, sizes in (("", plan.prescribed), ("needed", plan.needed)):
        truth = assuming(theory.td_moments, *in_floats(case), **asdict(sizes), tolerance=1e-4)
        at_most("critic-sample-size", truth.mean_square_error, accuracy, part=part)


@pytest.mark.tightening(
    "estimate-mean-square-error",
    "squared-estimate-mean-square-error-by-moments",
    "squared-estimate-mean-square-error",
    "critic-curvature",
    "inverse-norm",
    "square-of-a-sum",
    "critic-constants",
    "mixing-constants",
)
@pytest.mark.parametrize(
    ("test", "parts"),
    [
        (test_mean_square_error_of_the_estimate, ["", "sharper"]),
        (test_mean_square_error_of_the_squared_estimate_by_moments, [""]),
        (test_mean_square_error_of_the_squared_estimate, ["", "sharper"]),
        (test_the_matrix_is_negative_definite_with_the_stated_curvature, [""]),
        (test_the_inverse_stretches_by_at_most_one_over_the_least_singular_value, [""]),
        (test_the_square_of_a_sum, ["", "product"]),
        (test_the_constants_bound_every_step_and_every_fixed_point, ["C_A", "C_b", "C_ω"]),
        (test_the_mixing_constants_hold_at_every_time, ["", "restarts"]),
    ],
)
def test_tightening_is_caught(test, parts):
    for part in parts:
        assert_tightening_is_caught(test, test.pytestmark[0].args[0], part)


@pytest.mark.tightening("critic-error-sharper")
def test_tightening_the_sharper_bound_on_the_critic_is_caught():
    assert_tightening_is_caught(test_the_critic_is_within_its_bound, "critic-error-sharper")
