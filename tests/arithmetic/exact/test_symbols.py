"""Rational functions against SymPy, and symbolic models against exact ones."""

import operator
import pickle
from fractions import Fraction

import numpy as np
import pytest
import sympy
from hypothesis import given
from hypothesis import strategies as st
from sympy import Rational, cos, exp, sin, sqrt

import mvexact as mv
from mvexact.arithmetic.backends import numbers_of
from mvexact.arithmetic.systems import System
from mvexact.core.quantities import QUANTITIES
from mvexact.errors import InvalidArgument, InvalidModel
from mvexact.linalg.backends import field_solvers

NUMBERS = numbers_of(System.SYMBOLIC)
gamma, lam, r, t = sympy.symbols("gamma lam r t")
p = sympy.Symbol("p", positive=True)


def rewritten(expression):
    return NUMBERS.export(NUMBERS.lift(expression))


def expressions(*atoms):
    operations = st.sampled_from(
        [operator.add, operator.sub, operator.mul, lambda a, b: a / (b * b + 1)]
    )
    return st.recursive(
        st.sampled_from([*atoms, sympy.S(2), Rational(-1, 3), sympy.S(10**25)]),
        lambda parts: st.builds(lambda f, a, b: f(a, b), operations, parts, parts),
        max_leaves=7,
    )


def rebuilt(expression):
    return expression.func(*map(rebuilt, expression.args)) if expression.args else expression


@given(expressions(gamma, p, r))
def test_results_are_in_lowest_terms_and_as_sympy_would_build_them(expression):
    result = rewritten(expression)
    assert sympy.cancel(result - expression) == 0
    assert sympy.gcd(*map(sympy.expand, sympy.fraction(result))).is_number
    assert rewritten(result) == result
    assert rebuilt(result) == result


@given(
    expressions(
        p, sqrt(p), sqrt(1 + p), sqrt(2), sqrt(6), exp(t), exp(-t / 2), exp(t + p), 2**t, sin(t)
    )
)
def test_functions_and_roots_keep_their_values(expression):
    point = {p: Rational(3, 7), t: Rational(-2, 5)}
    found, wanted = (each.xreplace(point).evalf(40) for each in (rewritten(expression), expression))
    assert abs(found - wanted) <= 1e-30 * abs(wanted)


@pytest.mark.parametrize(
    ("expression", "wanted"),
    [
        (1 / (1 + exp(t)) + 1 / (1 + exp(-t)), 1),
        ((exp(2 * t) - 1) / (exp(t) + 1), exp(t) - 1),
        ((exp(t) - 1) / (exp(t / 2) + 1), exp(t / 2) - 1),
        ((exp(t + r) + exp(t)) / (1 + exp(r)), exp(t)),
        ((p - 1) / (sqrt(p) - 1), sqrt(p) + 1),
        ((2 + sqrt(2)) / (1 + sqrt(2)), sqrt(2)),
        ((t - sqrt(2)) * (t + sqrt(2)) / (t**2 - 2), 1),
        (sin(t) ** 2 + cos(t) ** 2, 1),
        ((sin(t) ** 2 + cos(t) ** 2 - 1) * r, 0),
        (
            exp(Rational(123456789, 10**9) * t) + exp(t),
            exp(Rational(123456789, 10**9) * t) + exp(t),
        ),
    ],
)
def test_generators_that_depend_on_each_other(expression, wanted):
    assert rewritten(expression) == wanted


def test_a_hidden_zero_is_never_divided_by():
    with pytest.raises(InvalidArgument, match="identically 0"):
        NUMBERS.lift(1 / (sin(t) ** 2 + cos(t) ** 2 - 1))
    matrix = NUMBERS.lift(np.array([[sqrt(2), 2], [1, sqrt(2)]]))
    with pytest.raises(ZeroDivisionError):
        field_solvers(NUMBERS).solve_dense(matrix, matrix)
    root = NUMBERS.lift(sqrt(2))
    assert root * root == 2 and not root * root - 2


def test_symbols_of_one_name_stay_apart_and_keep_their_assumptions():
    namesake = sympy.Symbol("p")
    assert rewritten(p - namesake) == p - namesake != 0
    assert rewritten((p**2 + p) / (p + 1)).is_positive


def test_a_float_cannot_spoil_an_exact_result():
    with pytest.raises(TypeError):
        NUMBERS.lift(p) * 0.5


def evaluation(discount, risk_aversion, chance, reward, share):
    table = [
        [[(chance, 1, reward), (1 - chance, 0, 0)], [(1, 2, 1)]],
        [[("1/2", 0, 2), ("1/2", 2, reward**2, True)], [(1, 0, 1)]],
        [[(1 - chance, 0, 0), (chance, 1, 3)], []],
    ]
    mdp = mv.MDP.from_outcomes(table, discount, [share, 1 - share, 0])
    return mv.evaluate(mdp, [[share, 1 - share], ["1/4", "3/4"], [1, 0]], risk_aversion)


@pytest.mark.parametrize("symbolic", [{0}, {1}, {2}, {3}, {4}, {0, 1, 3}, {2, 4}], ids=str)
def test_every_attribute_agrees_with_the_exact_model(symbolic):
    values = [Fraction(2, 3), Fraction(5), Fraction(1, 7), Fraction(-3), Fraction(3, 4)]
    symbols = [gamma, lam, p, r, exp(t) / (1 + exp(t))]
    point = {**dict(zip(symbols[:4], map(Rational, values), strict=False)), t: sympy.log(3)}
    result = evaluation(*(symbols[i] if i in symbolic else values[i] for i in range(5)))
    exact = evaluation(*values)
    for name in QUANTITIES:
        found = [each.xreplace(point) for each in np.ma.compressed(getattr(result, name))]
        assert found == list(map(Rational, np.ma.compressed(getattr(exact, name)))), name
    assert pickle.loads(pickle.dumps(result)).objective == result.objective


def test_putermans_formula():
    value = mv.evaluate(mv.examples.puterman().replace(discount=gamma), [0, 0]).value
    assert value.tolist() == [(10 - 11 * gamma) / ((2 - gamma) * (1 - gamma)), -1 / (1 - gamma)]


def test_discount_one_with_a_symbolic_chance_of_ending():
    mdp = mv.MDP.from_outcomes([[[(p, 0, 1, True), (1 - p, 0, 1)]]], discount=1)
    result = mv.evaluate(mdp)
    assert (result.value[0], result.return_variance[0]) == (1 / p, (1 - p) / p**2)


def test_rows_must_sum_to_one_identically():
    mv.MDP([[[sin(t) ** 2, cos(t) ** 2]], [[0, 1]]], [1, 0], gamma)
    with pytest.raises(InvalidModel, match="sums to"):
        mv.MDP([[[p, 1 - t]], [[0, 1]]], [1, 0], gamma)
