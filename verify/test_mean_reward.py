"""Lemmas 4.2 to 4.5 and Propositions 4.1 and 4.2 of Eldowa (2021), on the exact law of Ĵ.

Probabilities are finite sums here, so nothing is sampled and no test can fail by chance.
"""

from fractions import Fraction
from functools import partial

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from mvexact import theory
from verify.cases import HALF, Case, coin, constant
from verify.designs import MANY, chances, coins, designs, estimate_law, small_cases
from verify.inequalities import assert_tightening_is_caught, at_most, ball
from verify.referee import central_moment, law, mean, quantile

horizons = st.integers(1, 3)


def both_forms(claim, truth, bound_of, case, part="", **options):
    """The published form and the sharper one hold, and the sharper one is no larger."""
    published, sharper = (
        bound_of(case.mdp, case.policy, sharper=flag, **options) for flag in (False, True)
    )
    at_most(claim, truth, published, part=part)
    at_most(f"{claim}-sharper", truth, sharper, part=part)
    assert sharper.value <= published.value


@pytest.mark.claim("moments-of-the-estimate")
@given(designs)
def test_moments_of_the_estimate_equal_those_of_its_law(design):
    case, L, T = design
    found = theory.mean_reward_moments(case.mdp, case.policy, episodes=L, horizon=T)
    referee, estimates = case.referee, estimate_law(case, L, T)
    z = [central_moment(referee.estimate_law(1, T), order) for order in range(5)]
    moments = [1, 0, z[2] / L, z[3] / L**2, 3 * z[2] ** 2 / L**2 + (z[4] - 3 * z[2] ** 2) / L**3]
    assert list(found.episode_moments) == z
    assert list(found.central_moments) == moments
    assert moments == [central_moment(estimates, order) for order in range(5)]
    later = referee.initial
    for _ in range(T):
        later = referee.discount * later @ referee.matrix
    truncated = case.result.mean_reward - (1 - referee.discount) * later @ referee.value
    assert found.mean == mean(estimates) == truncated
    assert mean(estimates, lambda x: x**2) == truncated**2 + z[2] / L


@pytest.mark.claim("episode-moments", "episode-moments-sharper")
@given(small_cases | coins, horizons)
@example(Case(coin(HALF)), 10)
@example(Case(coin(Fraction(4, 5))), 10)
def test_central_moments_of_one_episode_are_bounded(case, horizon):
    returns = case.referee.estimate_law(1, horizon)
    for order in (2, 3, 4):
        truth = abs(central_moment(returns, order))
        bound_of = partial(theory.episode_moment_bound, order=order, horizon=horizon)
        both_forms("episode-moments", truth, bound_of, case, f"ζ{order}")


@pytest.mark.claim("episode-moments-sharper")
def test_the_extremal_coins():
    returns = Case(coin(Fraction(4, 5))).referee.estimate_law(1, 2)
    reach = Fraction(3, 4)
    assert central_moment(returns, 3) == -Fraction(96, 125) * reach**3
    assert central_moment(returns, 4) == Fraction(832, 625) * reach**4
    p = (3 + ball(3).sqrt()) / 6
    for order in (3, 4):
        truth = abs(central_moment({1: p, -1: 1 - p}, order)) * ball(reach) ** order
        bound = theory.episode_moment_bound(coin(), order=order, horizon=2, sharper=True)
        assert abs(truth / ball(bound.value) - 1) < 1e-15


@pytest.mark.claim("truncation-bias")
@given(small_cases, horizons)
@example(Case(constant()), 3)
def test_truncation_bias_is_bounded(case, horizon):
    bias = abs(case.result.mean_reward - mean(case.referee.estimate_law(1, horizon)))
    bound = theory.mean_reward_bias_bound(case.mdp, case.policy, horizon=horizon)
    at_most("truncation-bias", bias, bound)


@pytest.mark.claim("squared-estimate-bias", "squared-estimate-bias-sharper")
@given(designs)
@example((Case(constant()), MANY, 6))
@example((Case(coin()), 2, 10))
def test_bias_of_the_squared_estimate_is_bounded(design):
    case, L, T = design
    bias = case.result.mean_reward**2 - mean(estimate_law(case, L, T), lambda x: x**2)
    bound_of = partial(theory.square_bias_bound, episodes=L, horizon=T)
    both_forms("squared-estimate-bias", abs(bias), bound_of, case)
    u, square = case.mdp.discount**T, case.largest_reward**2
    assert -square * (2 * u * (1 - u) + (1 - u) ** 2 / L) <= bias <= square * u * (2 - u)


@pytest.mark.claim(
    "variance-of-squared-estimate", "squared-estimate-spread", "squared-estimate-spread-sharper"
)
@given(designs)
@example((Case(coin(Fraction(17, 20), 0)), 100, 1))
def test_variance_of_the_squared_estimate(design):
    case, L, T = design
    squares = law((x**2, mass) for x, mass in estimate_law(case, L, T).items())
    variance = central_moment(squares, 2)
    expansion = theory.square_variance_expansion(case.mdp, case.policy, episodes=L, horizon=T)
    assert expansion.value == variance
    both_forms("squared-estimate-spread", variance, theory.square_variance_bound, case, episodes=L)


def check_tails(design, chance, part):
    """The least error that is exceeded with probability at most δ is within each bound."""
    case, L, T = design
    J, estimates = case.result.mean_reward, estimate_law(case, L, T)
    options = {"episodes": L, "horizon": T, "failure_probability": chance}
    for claim, bound_of, order in (
        ("estimate-error", theory.mean_reward_error_bound, 1),
        ("squared-estimate-error", theory.square_error_bound, 2),
    ):
        errors = law((abs(J**order - x**order), mass) for x, mass in estimates.items())
        both_forms(claim, quantile(errors, 1 - chance), bound_of, case, part, **options)


TAILS = [
    f"{name}-error{form}" for name in ("estimate", "squared-estimate") for form in ("", "-sharper")
]


@pytest.mark.claim(*TAILS)
@given(designs, chances)
@example((Case(constant()), MANY, 6), HALF)
def test_errors_of_the_estimate_and_its_square_are_bounded(design, chance):
    check_tails(design, chance, "truncated")


@pytest.mark.claim(*TAILS)
@given(st.integers(0, 20), st.integers(1, 200), chances)
@example(10, 400, Fraction(1, 10**9))
def test_sampling_errors_alone_are_bounded(twentieths, episodes, chance):
    check_tails((Case(coin(Fraction(twentieths, 20), 0)), episodes, 1), chance, "γ = 0")


def tightenings(test, claims, parts=("",)):
    return [(test, claim, part) for claim in claims for part in parts]


MOMENTS = "episode-moments", "episode-moments-sharper"
BIASES = "squared-estimate-bias", "squared-estimate-bias-sharper"


@pytest.mark.tightening("truncation-bias", *MOMENTS, *BIASES, *TAILS)
@pytest.mark.parametrize(
    ("test", "claim", "part"),
    [
        *tightenings(test_central_moments_of_one_episode_are_bounded, MOMENTS, ("ζ2", "ζ3", "ζ4")),
        *tightenings(test_truncation_bias_is_bounded, ["truncation-bias"]),
        *tightenings(test_bias_of_the_squared_estimate_is_bounded, BIASES),
        *tightenings(test_errors_of_the_estimate_and_its_square_are_bounded, TAILS, ["truncated"]),
        *tightenings(test_sampling_errors_alone_are_bounded, TAILS[:2], ["γ = 0"]),
    ],
)
def test_a_tighter_bound_is_caught(test, claim, part):
    assert_tightening_is_caught(test, claim, part)
