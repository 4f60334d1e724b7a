"""Every route of the exact solvers, checked by putting its answer back into the equations."""

from fractions import Fraction

import numpy as np
import pytest
import sympy
from hypothesis import given
from hypothesis import strategies as st

import mvexact as mv
from mvexact.arithmetic.backends import numbers_of
from mvexact.arithmetic.systems import System
from mvexact.errors import LimitExceeded
from mvexact.linalg.backends import field_solvers, transitions_of

gamma, p, x = sympy.symbols("gamma p x")
POINT = {gamma: sympy.Rational(6, 7), p: sympy.Rational(2, 11), x: sympy.Rational(-5, 3)}


def at_point(stored):
    return np.frompyfunc(lambda each: Fraction(sympy.S(each).xreplace(POINT)), 1, 1)(stored)


def graph(shape, states, random):
    """Three successors of each state."""
    here = np.arange(states)[:, None]
    anywhere = random.integers(states, size=(states, 3))
    return {
        "random": anywhere,
        "path": np.clip(here + np.array([-1, 0, 1]), 0, states - 1),
        "acyclic": np.maximum(anywhere, here),
        "clusters": np.maximum(anywhere, here // 14 * 14 + (here + 1) % 14).clip(0, states - 1),
    }[shape]


CASES = [
    *(("rational", states) for states in (1, 5, 13, 90)),
    *((kind, 16) for kind in ("symbolic discount", "symbolic steps", "symbolic rewards")),
    ("all symbolic", 6),
]


@pytest.mark.parametrize("shape", ["random", "path", "acyclic", "clusters"])
@pytest.mark.parametrize(("kind", "states"), CASES)
def test_solutions_satisfy_their_equations(shape, kind, states):
    random = np.random.default_rng(states)
    numbers = numbers_of(System.EXACT if kind == "rational" else System.SYMBOLIC)
    successors = graph(shape, states, random)
    weights = random.integers(1, 9, (states, 3)).astype(object)
    known = random.integers(-5, 5, (2, states)).astype(object)
    discount = (
        gamma / (2 - gamma) if kind in ("symbolic discount", "all symbolic") else Fraction(7, 9)
    )
    if kind in ("symbolic steps", "all symbolic"):
        weights[::2, 0] *= p
    if kind in ("symbolic rewards", "all symbolic"):
        known[:, ::3] *= x / (1 + p)
    stopped = random.random(states) < 0.1
    rows = np.arange(states + 1) * 3, successors.ravel(), weights.ravel()
    chain = transitions_of(numbers, *rows, (states, 1)).matrix(
        numbers.lift(np.ones((states, 1), bool))
    )
    resolvent = chain.resolvent(numbers.lift(discount), stopped)

    P = np.zeros((states, states), dtype=object)
    masses = at_point(weights)
    np.add.at(P, (np.arange(states)[:, None], successors), masses / masses.sum(1, keepdims=True))
    matrix = np.eye(states, dtype=int) - at_point(discount) * P * ~stopped[:, None]
    for given_ in (known, known[0]):
        right, left, later = (
            at_point(numbers.export(method(numbers.lift(given_))))
            for method in (resolvent.solve, resolvent.solve_left, chain.advance)
        )
        assert np.array_equal(right @ matrix.T, at_point(given_))
        assert np.array_equal(left @ matrix, at_point(given_))
        assert np.array_equal(later, at_point(given_) @ P)


@given(
    st.integers(1, 4).flatmap(
        lambda n: st.lists(
            st.lists(
                st.sampled_from([0, 0, 1, -2, p, 1 - p, x / p]), min_size=n + 1, max_size=n + 1
            ),
            min_size=n,
            max_size=n,
        )
    )
)
def test_any_square_system_is_solved_or_called_singular(rows):
    numbers, rows = numbers_of(System.SYMBOLIC), np.array(rows, dtype=object)
    matrix, known = rows[:, 1:], rows[:, :1]
    if sympy.cancel(sympy.Matrix(matrix).det(method="berkowitz")) == 0:
        with pytest.raises(ZeroDivisionError):
            field_solvers(numbers).solve_dense(numbers.lift(matrix), numbers.lift(known))
    else:
        solution = numbers.export(
            field_solvers(numbers).solve_dense(numbers.lift(matrix), numbers.lift(known))
        )
        assert np.array_equal(at_point(matrix) @ at_point(solution), at_point(known))


def test_exported_fractions_are_plain_and_reduced():
    (value,) = mv.evaluate(mv.MDP([[[1]]], ["-2/3"], "1/3")).value
    assert type(value) is Fraction and type(value.numerator) is type(value.denominator) is int
    assert (value.numerator, value.denominator) == (-1, 1)


def walk(states, discount, steps=(-1, 1), share=Fraction(1, 2)):
    table = [
        [
            [
                (q, (s + step) % states, s % 3)
                for q, step in zip((share, 1 - share), steps, strict=True)
            ]
        ]
        for s in range(states)
    ]
    return mv.MDP.from_outcomes(table, discount)


def test_a_long_episode_never_becomes_a_dense_matrix():
    states = 20_000
    table = [[[(1, min(s + 1, states - 1), 1, s == states - 1)]] for s in range(states)]
    value = mv.evaluate(mv.MDP.from_outcomes(table, 1, exact=True)).value
    assert value.tolist() == list(range(states, 0, -1))


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: walk(500, 1 - Fraction(1, 10**500)), "digits each"),
        (lambda: mv.examples.garnet(2000, 1, 12, exact=True), "dense system of"),
        (lambda: walk(400, gamma, share=p), "2 symbols"),
        (lambda: walk(3000, gamma), "3,000 connected states"),
        (lambda: mv.MDP([[[1]]], [(1 + p + x + gamma) ** 500], "1/2"), "terms in one"),
        (lambda: mv.MDP([[[1]]], [p**10**9], "1/2"), "degree"),
    ],
)
def test_sizes_past_the_limits_are_refused(build, message):
    with pytest.raises(LimitExceeded, match=message):
        _ = mv.evaluate(build()).value


def test_a_solution_that_grows_too_long_is_abandoned():
    table = [[[(1, min(s + 1, 1499), 1 + s % 3)]] for s in range(1500)]
    with pytest.raises(LimitExceeded, match="500,000 terms"):
        _ = mv.evaluate(mv.MDP.from_outcomes(table, gamma)).expected_return
