"""Linear approximation: what each fit minimises, and how far TD's fixed point can be from V."""

from fractions import Fraction

import numpy as np
import pytest
from hypothesis import assume, example, given
from hypothesis import strategies as st

import mvexact as mv
from mvexact.errors import HypothesisFails, NotUnique
from verify.cases import (
    HALF,
    Case,
    cases,
    constant,
    model,
    padded,
    same,
    shares,
    swap,
    vectors,
    weightings,
)
from verify.inequalities import assert_tightening_is_caught, at_most
from verify.referee import fractions, identity, project, rank, solve

RAMP = fractions([[1], [2]])
WORST = Case(swap((Fraction(14, 5), Fraction(-13, 5)), Fraction(4, 5)), features=RAMP)
"""TD's fixed point is as far from V as the bound allows."""
fitted = cases(with_features=True)
ergodic = cases(with_features=True, structure="ergodic")


def completed(case, values):
    """With the absorbing state's V^λ, which every fit knows."""
    return padded(values, case.transformed_value[-1])


def td_errors(case, values):
    """step -> R^λ + γv(s') − v(s)."""
    reward, v = case.referee.transform(case.risk_aversion), completed(case, values)
    return lambda step: reward(step.reward) + case.mdp.discount * v[step.next_state] - v[step.state]


def errors(case, weights, coefficients):
    """The value, Bellman and TD errors, from their definitions."""
    values = case.features @ coefficients
    error = td_errors(case, values)
    return {
        "value": weights @ (case.transformed_value[:-1] - values) ** 2,
        "bellman": weights @ case.referee.per_state(error)[:-1] ** 2,
        "td": weights @ case.referee.per_state(lambda step: error(step) ** 2)[:-1],
    }


@pytest.mark.claim("linear-fits")
@given(fitted, weightings, vectors)
def test_each_fit_minimises_its_error(case, weights, direction):
    """A quadratic is least where a step either way raises it equally."""
    weights, step = case.weights(weights), fractions(direction[: case.features.shape[1]])
    for name in ("value", "bellman", "td"):
        best = mv.best_fit(case.result, case.features, name, state_weights=weights).coefficients
        before, least, after = (errors(case, weights, best + k * step)[name] for k in (-1, 0, 1))
        assert before == after >= least, name


@pytest.mark.claim("linear-fits")
@given(ergodic, shares)
def test_td_with_traces_solves_its_projected_equation(case, decay):
    referee, mu = case.referee, case.referee.stationary_distribution[:-1]
    values = mv.td_fixed_point(case.result, case.features, trace_decay=decay).values
    traced = referee.accumulate(
        referee.per_state(td_errors(case, values)), referee.discount * decay
    )
    assert not project(case.features, mu, traced[:-1]).any()
    if decay == 1:
        assert same(values, project(case.features, mu, case.transformed_value[:-1]))


@pytest.mark.claim("mean-td-step")
@given(ergodic, vectors, shares, st.integers(0, 3))
def test_the_mean_td_step_is_linear_and_stops_at_the_fixed_point(case, start, step_size, updates):
    phi, mu = case.features, case.referee.stationary_distribution[:-1]
    A, b = mv.td_system(case.result, phi)
    fixed = mv.td_fixed_point(case.result, phi).coefficients

    def mean_step(coefficients):
        return (mu * case.referee.per_state(td_errors(case, phi @ coefficients))[:-1]) @ phi

    path = start = fractions(start[: len(b)])
    assert same(mean_step(start), A @ start + b)
    assert rank(A) == len(b)
    assert not mean_step(fixed).any()
    assert mv.approximation_errors(case.result, phi, fixed).projected_bellman == 0
    for _ in range(updates):
        path = path + step_size * mean_step(path)
    shrink = np.linalg.matrix_power(identity(len(b)) + step_size * A, updates)
    assert same(path - fixed, shrink @ (start - fixed))


@pytest.mark.claim("td-matrix-is-negative-definite")
@given(ergodic, vectors)
@example(Case(constant(), features=fractions([[1]])), (1,))
def test_the_td_matrix_is_negative_definite(case, x):
    A, x = mv.td_system(case.result, case.features).matrix, fractions(x[: case.features.shape[1]])
    size = case.referee.stationary_distribution[:-1] @ (case.features @ x) ** 2
    at_most("td-matrix-is-negative-definite", (1 - case.mdp.discount) * size, -x @ A @ x)


def check_error(claim, case, weights, **options):
    bound = mv.theory.td_error_bound(
        case.mdp, case.policy, case.features, case.risk_aversion, **options
    )
    assume(rank(case.features[weights != 0]) == case.features.shape[1])
    values = mv.td_fixed_point(case.result, case.features, **options).values
    error = weights @ (values - case.transformed_value[:-1]) ** 2
    at_most(claim, error, Fraction(bound.value) ** 2, squared=True)
    return error


@pytest.mark.claim("td-fixed-point-error")
@given(ergodic | fitted)
@example(WORST)
def test_the_td_fixed_point_is_near_the_projection(case):
    """The default weights are μ, or the visits of an episode."""
    try:
        weights = mv.visit_weights(case.result)
    except NotUnique:
        assume(False)
    error, V = check_error("td-fixed-point-error", case, weights), case.transformed_value[:-1]
    least = weights @ (project(case.features, weights, V) - V) ** 2
    assert error * (1 - case.mdp.discount**2) <= least


@pytest.mark.claim("td-error-with-traces-and-weights")
@given(fitted, st.none() | weightings, shares)
@example(WORST, (1, 1), 0)
@example(Case(swap((23, -34)), features=fractions([[5], [4]])), (3, 1), 0)  # κ = γ would fail
def test_the_bound_extends_to_traces_and_other_weights(case, weights, decay):
    """With no weights drawn, they are the discounted distribution, which must never be refused."""
    d = case.result.discounted_distribution
    chosen = d / d.sum() if weights is None else case.weights(weights)
    growth = max(
        (
            inflow / weight
            for inflow, weight in zip(chosen @ case.referee.matrix[:-1, :-1], chosen, strict=True)
            if weight
        ),
    )
    options = {"state_weights": chosen, "trace_decay": decay}
    if case.mdp.discount**2 * growth < 1:
        check_error("td-error-with-traces-and-weights", case, chosen, **options)
    else:
        assert weights is not None
        with pytest.raises(HypothesisFails, match="γ²c < 1"):
            mv.theory.td_error_bound(case.mdp, case.policy, case.features, **options)


@pytest.mark.tightening(
    "td-matrix-is-negative-definite", "td-fixed-point-error", "td-error-with-traces-and-weights"
)
@pytest.mark.parametrize(
    ("test", "claim"),
    [
        (test_the_td_matrix_is_negative_definite, "td-matrix-is-negative-definite"),
        (test_the_td_fixed_point_is_near_the_projection, "td-fixed-point-error"),
        (test_the_bound_extends_to_traces_and_other_weights, "td-error-with-traces-and-weights"),
    ],
)
def test_a_tighter_bound_is_caught(test, claim):
    assert_tightening_is_caught(test, claim)


@pytest.mark.claim("td-fixed-point-error")
def test_the_bound_is_attained():
    fits = [mv.best_fit(WORST.result, RAMP), mv.td_fixed_point(WORST.result, RAMP)]
    assert same(WORST.result.value, [2, -1])
    assert [fit.coefficients[0] for fit in fits] == [0, Fraction(-4, 3)]
    found = [errors(WORST, fractions([HALF, HALF]), fit.coefficients)["value"] for fit in fits]
    assert found == [Fraction(5, 2), Fraction(5, 2) / (1 - WORST.mdp.discount**2)]


@pytest.mark.claim("td-error-minimiser-misses-value")
@given(cases(), weightings)
def test_the_td_error_finds_the_value_only_if_its_noise_is_uncorrelated(case, weights):
    """With a table, the slope of the TD error at V is 2γ Σ w E[δ·1(s')], which need not vanish."""
    weights, table = case.weights(weights), identity(case.mdp.n_states)
    V = case.transformed_value[:-1]
    error, arrivals = td_errors(case, V), padded(table)
    slope = weights @ case.referee.per_state(lambda s: error(s) * arrivals[s.next_state])[:-1]
    found = mv.best_fit(case.result, table, "td", state_weights=weights).values
    assert same(found, V) == (not (case.mdp.discount * slope).any())


@pytest.mark.claim("td-error-minimiser-misses-value")
def test_the_td_error_misses_the_value_of_a_fair_coin():
    result = mv.evaluate(model([[[(HALF, 0, r), (HALF, 1, r)]] for r in (1, 0)]))
    assert same(result.value, [Fraction(3, 2), HALF])
    assert same(mv.best_fit(result, identity(2), "td").values, [Fraction(7, 5), Fraction(3, 5)])


@pytest.mark.claim("direct-and-factored-fits")
@given(ergodic)
def test_direct_and_factored_fits_differ_unless_constants_are_in_the_span(case):
    referee, phi, gamma = case.referee, case.features, case.mdp.discount
    tests = phi.T * referee.stationary_distribution[:-1]
    of_one = phi @ solve(tests @ (phi - gamma * referee.matrix[:-1, :-1] @ phi), tests.sum(axis=1))
    direct, factored = (
        mv.td_fixed_point(case.result, phi, method=method).values
        for method in ("direct", "factored")
    )
    scale = case.risk_aversion * referee.mean_reward**2
    assert same(direct - factored, scale * (1 / (1 - gamma) - of_one))
    has_constant = rank(np.column_stack([phi, [1] * len(phi)])) == phi.shape[1]
    assert same(direct, factored) == (scale == 0 or has_constant)


@pytest.mark.claim("direct-and-factored-fits", "linear-fits")
def test_every_fit_differs_on_the_swap():
    neutral, averse = mv.evaluate(swap()), mv.evaluate(swap(), risk_aversion=1)
    names = "value", "projected_bellman", "bellman"
    found = [mv.best_fit(neutral, RAMP, name).coefficients[0] for name in names]
    assert found == [Fraction(8, 15), Fraction(1, 3), 0]
    assert same(averse.transformed_value, [Fraction(8, 9), 0])
    assert same(mv.td_fixed_point(averse, RAMP).values, [0, 0])
    assert same(mv.td_fixed_point(averse, RAMP, method="factored").values, [Fraction(-4, 9), 0])
