"""The error of the factored estimate: (4.3), Lemma 4.1 and Theorem 4.1 of Eldowa (2021)."""

from fractions import Fraction
from itertools import product

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from mvexact import theory
from verify.cases import (
    HALF,
    Case,
    cases,
    coin,
    constant,
    numbers,
    same,
    shares,
    vectors,
    weightings,
)
from verify.designs import MANY, chances, designs, estimate_law
from verify.inequalities import assert_tightening_is_caught, at_most
from verify.referee import law, quantile

ZEROS, ONES = (0,) * 4, (1,) * 4


def square_norm(values, weights):
    return weights @ values**2


@pytest.mark.claim("factored-error-identity")
@given(cases(), numbers, vectors, vectors)
def test_the_error_splits_exactly(case, J_hat, V_hat, M_hat):
    r, aversion, horizon = case.result, case.risk_aversion, 1 / (1 - case.mdp.discount)
    V_hat, M_hat, miss = case.vector(V_hat), case.vector(M_hat), r.mean_reward - J_hat
    assert same(
        r.transformed_value - case.factored(J_hat, V_hat, M_hat),
        (1 + 2 * aversion * J_hat) * (r.value - V_hat)
        - aversion * (r.second_moment_value - M_hat)
        + 2 * aversion * miss * (r.value - r.mean_reward * horizon)
        + aversion * miss**2 * horizon,
    )


@pytest.mark.claim("factored-error-decomposition")
@given(cases(), numbers, vectors, vectors, weightings)
@example(Case(constant(), None, 1), 0, ONES, tuple(-x for x in ONES), ONES)
def test_the_error_is_within_the_sum_of_its_four_parts(case, J_miss, V_miss, M_miss, weights):
    referee, weights = case.referee, case.weights(weights)
    estimates = {
        "mean_reward": referee.mean_reward + J_miss,
        "value": referee.value[:-1] + case.vector(V_miss),
        "second_moment_value": referee.second_moment_value[:-1] + case.vector(M_miss),
    }
    error = case.transformed_value[:-1] - case.factored(*estimates.values())
    bound = theory.decomposition_bound(
        case.mdp, case.policy, case.risk_aversion, state_weights=weights, **estimates
    )
    truth = square_norm(error, weights)
    at_most("factored-error-decomposition", truth, Fraction(bound.value) ** 2, squared=True)


@pytest.mark.claim("cross-term")
@given(cases(), shares, vectors, weightings)
@example(Case(constant()), HALF, ZEROS, ONES)
@example(Case(constant()), 1, (100,) * 4, ONES)
def test_the_cross_term_is_bounded_however_large_the_value_estimate(case, share, V_miss, weights):
    referee, weights = case.referee, case.weights(weights)
    J_hat, V = (2 * share - 1) * case.largest_reward, referee.value[:-1]
    V_hat = V + case.vector(V_miss)
    bound = theory.cross_term_bound(
        case.mdp, case.policy, mean_reward=J_hat, value=V_hat, state_weights=weights
    )
    truth = square_norm(referee.mean_reward * V - J_hat * V_hat, weights)
    at_most("cross-term", truth, Fraction(bound.value) ** 2, squared=True)


@pytest.mark.claim("factored-error", "factored-error-sharper")
@given(designs, chances, st.integers(0, 3), shares, shares, weightings)
@example((Case(constant()), MANY, 20), HALF, 1, 1, 1, ONES)
@example((Case(coin(1)), MANY, 6), HALF, 1, 0, 0, (0, 1))  # attains the truncation term
def test_the_error_is_bounded_whatever_the_estimates_share(
    design, chance, aversion, value_error, second_moment_error, weights
):
    """V̂ and M̂ see Ĵ, and then miss by their whole allowance in the worst direction."""
    case, L, T = design
    case = Case(case.mdp, case.policy, aversion)
    V, M = case.referee.value[:-1], case.referee.second_moment_value[:-1]
    weights = case.weights(weights)

    def worst_square(J_hat):
        miss = case.transformed_value[:-1] - case.factored(J_hat, V, M)
        swing = abs(1 + 2 * aversion * J_hat) * value_error + aversion * second_moment_error
        return max(square_norm(miss + sign * swing, weights) for sign in (1, -1))

    squares = law((worst_square(x), mass) for x, mass in estimate_law(case, L, T).items())
    published, sharper = (
        theory.factored_error_bound(
            case.mdp,
            case.policy,
            aversion,
            value_error=value_error,
            second_moment_error=second_moment_error,
            episodes=L,
            horizon=T,
            failure_probability=chance,
            sharper=flag,
        ).value
        for flag in (False, True)
    )
    truth = quantile(squares, 1 - chance)
    at_most("factored-error", truth, Fraction(published) ** 2, squared=True)
    at_most("factored-error-sharper", truth, Fraction(sharper) ** 2, squared=True)
    assert sharper <= published


@pytest.mark.tightening(
    "factored-error-decomposition", "cross-term", "factored-error", "factored-error-sharper"
)
@pytest.mark.parametrize(
    ("test", "claim"),
    [
        (test_the_error_is_within_the_sum_of_its_four_parts, "factored-error-decomposition"),
        (test_the_cross_term_is_bounded_however_large_the_value_estimate, "cross-term"),
        *product(
            [test_the_error_is_bounded_whatever_the_estimates_share],
            ["factored-error", "factored-error-sharper"],
        ),
    ],
)
def test_a_tighter_bound_is_caught(test, claim):
    assert_tightening_is_caught(test, claim)
