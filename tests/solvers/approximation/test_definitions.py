"""Random models against the textbook definitions, exactly; and floats against exact numbers."""

from fractions import Fraction

import numpy as np
import pytest
import sympy
from hypothesis import assume, given
from hypothesis import strategies as st

from mvexact import MDP, evaluate
from mvexact.errors import NotUnique, Undefined
from mvexact.solvers.approximation import (
    approximation_errors,
    best_fit,
    projection,
    td_fixed_point,
    td_system,
    visit_weights,
    visited_states,
)
from mvexact.testing import features as feature_matrices
from mvexact.testing import mdps, policies
from tests.solvers.approximation.textbook import Textbook, matrix
from tests.solvers.ladders import without_exact_step

ERRORS = "value", "bellman", "projected_bellman", "td"


@st.composite
def settings(draw, pairs=None):
    """A model whose numbers are floats too, a policy, features and weights that may be 0."""
    mdp = draw(mdps(min_states=2, max_actions=2, discount=draw(st.sampled_from([0, 0.5, 0.875]))))
    policy = draw(policies(mdp))
    random = np.random.default_rng(draw(st.integers(0, 2**16)))
    pairs = draw(st.booleans()) if pairs is None else pairs
    usable = mdp.available if pairs else np.ones(mdp.n_states, dtype=bool)
    features = random.integers(-2, 4, (*usable.shape, draw(st.integers(1, 3)))) * usable[..., None]
    weights = random.integers(0, 4, usable.shape) * usable
    assume((features * weights[..., None]).any())
    return mdp, policy, features, weights


def literal_policy(result):
    weights = np.frompyfunc(Fraction, 1, 1)(result.policy)
    return weights / weights.sum(axis=1, keepdims=True)


def exactly(mdp, policy, features, weights, risk_aversion):
    result = evaluate(mdp.exact(), policy, risk_aversion)
    book = Textbook(result.mdp, result.policy, pairs=features.ndim == 3)
    columns = matrix(features.reshape(-1, features.shape[-1]))
    return result, book, columns, matrix(weights.ravel()) / int(weights.sum())


@given(st.data())
def test_default_weights_are_the_visits_of_a_run_that_restarts(data):
    mdp = data.draw(mdps(exact=True, discount="1/2"))
    result = evaluate(mdp, data.draw(policies(mdp)))
    expected = Textbook(mdp, result.policy).restarting_visits()
    if len(expected) > 1:
        with pytest.raises(NotUnique, match="state_weights="):
            visit_weights(result)
    else:
        assert matrix(visit_weights(result)) == expected[0]
        assert visited_states(result).tolist() == [mass != 0 for mass in expected[0]]


@given(settings(), st.sampled_from([0, Fraction(1, 3), 1]), st.sampled_from([None, Fraction(2, 7)]))
def test_direct_fixed_point_and_its_system(setting, decay, estimate):
    result, book, Phi, D = exactly(*setting, risk_aversion=2)
    options = {"state_weights": setting[3], "trace_decay": decay, "mean_reward": estimate}
    pay, tail = book.transformed(2, book.mean_reward() if estimate is None else estimate)
    A, b = book.system(Phi, D, book.means(pay, tail), decay)
    system = td_system(result, setting[2], **options)
    assert (matrix(system.matrix), matrix(system.vector)) == (A, b)
    if A.det() == 0:
        with pytest.raises(NotUnique):
            td_fixed_point(result, setting[2], **options)
    else:
        fit = td_fixed_point(result, setting[2], **options)
        assert matrix(fit.coefficients) == -A.inv() * b
        assert matrix(fit.values.ravel()) == -Phi * A.inv() * b


@given(settings(pairs=False))
def test_factored_fit_combines_those_of_both_moments(setting):
    result, book, Phi, D = exactly(*setting, risk_aversion=2)
    A, b = book.system(Phi, D, book.means())
    assume(A.det() != 0)
    V, M = -A.inv() * b, -A.inv() * book.system(Phi, D, book.means(lambda r: r * r))[1]
    J = book.mean_reward()
    for quantity, expected in ("value", V), ("second_moment_value", M):
        fit = td_fixed_point(result, setting[2], state_weights=setting[3], quantity=quantity)
        assert matrix(fit.coefficients) == expected
    fit = td_fixed_point(result, setting[2], state_weights=setting[3], method="factored")
    assert matrix(fit.coefficients) == (1 + 4 * J) * V - 2 * M
    assert fit.offset == -2 * J**2 / (1 - book.discount)
    assert (fit.values == setting[2] @ fit.coefficients + fit.offset).all()


@given(settings())
def test_errors_and_their_minimisers(setting):
    result, book, Phi, D = exactly(*setting, risk_aversion=1)
    features, weights = setting[2:]
    pay, tail = book.transformed(1, book.mean_reward())
    ring, *unknowns = sympy.ring(f"w:{Phi.cols}", sympy.QQ)
    errors = list(map(ring, book.errors(Phi, D, sympy.Matrix(ring.symbols), pay, tail)))
    point = [3, -1, 2][: Phi.cols]
    found = approximation_errors(result, features, point, state_weights=weights)
    assert list(found) == [Fraction(str(error(*point))) for error in errors]
    for name, error in zip(ERRORS, errors, strict=True):
        slopes = [error.diff(unknown) for unknown in unknowns]
        curvature = sympy.Matrix([[slope.coeff(u) for u in unknowns] for slope in slopes])
        if curvature.det() == 0:
            with pytest.raises(NotUnique):
                best_fit(result, features, name, state_weights=weights)
        else:
            fit = best_fit(result, features, name, state_weights=weights)
            assert not any(slope(*map(sympy.Rational, fit.coefficients)) for slope in slopes)


@given(st.data())
def test_least_norm_is_the_pseudo_inverse_solution_on_policy(data):
    mdp, policy, features, _ = data.draw(settings(pairs=False))
    features = np.hstack([features, features[:, :1] * 3 - features[:, -1:]])
    result, book, Phi, _ = exactly(mdp, policy, features, np.ones(mdp.n_states), 0)
    visits = book.restarting_visits()
    assume(len(visits) == 1 and any(Phi.T * sympy.diag(*visits[0])))
    A, b = book.system(Phi, visits[0], book.means())
    fit = td_fixed_point(result, features, least_norm=True)
    assert matrix(fit.coefficients) == -A.pinv() * b


@given(settings())
def test_projection_matrix(setting):
    result, _, Phi, D = exactly(*setting, risk_aversion=0)
    gram = Phi.T * sympy.diag(*D) * Phi
    if gram.rank() < Phi.rank():
        with pytest.raises(NotUnique):
            projection(result, setting[2], state_weights=setting[3])
    else:
        found = projection(result, setting[2], state_weights=setting[3])
        assert matrix(found) == Phi * gram.pinv() * Phi.T * sympy.diag(*D)


@given(settings(), st.booleans())
def test_floats_match_exact_numbers_without_falling_back_on_them(setting, on_policy):
    mdp, policy, features, weights = setting
    options = {"state_weights": None if on_policy else weights}
    calls = [
        lambda at: td_fixed_point(at, features, trace_decay=0.5, least_norm=True, **options).values,
        lambda at: td_fixed_point(at, features, method="factored", **options).coefficients,
        lambda at: td_system(at, features, **options).matrix,
        lambda at: best_fit(at, features, "bellman", **options).values,
        lambda at: best_fit(at, features, "td", **options).values,
        lambda at: approximation_errors(at, features, [1] * features.shape[-1], **options),
    ]
    rounded = evaluate(mdp, policy, 0.25)
    exact = evaluate(mdp.exact(literal=True), literal_policy(rounded), 0.25)
    for call in calls:
        try:
            truth = np.array(call(exact), dtype=float)
        except (NotUnique, Undefined):
            continue
        with without_exact_step():
            found = call(rounded)
        assert np.abs(found - truth).max() <= 1e-12 * max(np.abs(truth).max(), 1e-12)


def test_terms_that_cancel_have_no_error_where_nothing_is_paid():
    result = evaluate(MDP(np.eye(2)[[[0], [0]]], [0.0, 0.0], discount=0.0, start=0))
    with without_exact_step():
        found = approximation_errors(
            result, [[2, -2, 0], [1, -2, 1]], [1] * 3, state_weights=[3, 0]
        )
    assert tuple(found) == (0, 0, 0, 0)


@given(st.data())
def test_hostile_floats_are_right_in_every_coefficient(data):
    mdp = data.draw(mdps(structure="hostile", max_states=8))
    rounded = evaluate(mdp, data.draw(policies(mdp, kind="hostile")))
    exact = evaluate(mdp.exact(literal=True), literal_policy(rounded))
    basis = data.draw(feature_matrices(mdp))
    try:
        truth = td_fixed_point(exact, basis).coefficients.astype(float)
    except (NotUnique, Undefined) as error:
        with pytest.raises(type(error)):
            td_fixed_point(rounded, basis)
    else:
        found = td_fixed_point(rounded, basis).coefficients
        np.testing.assert_allclose(found, truth, rtol=1e-12, atol=1e-280)
