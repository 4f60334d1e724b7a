"""Every rank must be that of the numbers that were meant."""

from fractions import Fraction

import numpy as np
import pytest
from flint import fmpq_mat

from mvexact.arithmetic.backends import numbers_of
from mvexact.arithmetic.systems import System
from mvexact.linalg import rank

EXACT = numbers_of(System.EXACT)


@pytest.mark.parametrize("system", list(System))
@pytest.mark.parametrize("seed", range(8))
def test_rank_and_row_space(system, seed):
    random = np.random.default_rng(seed)
    inner = random.integers(1, 5)
    left = random.integers(-2, 3, (40, inner)) * (random.random((40, inner)) < 0.1)
    scales = [Fraction(2) ** power for power in random.integers(-900, 900, 4).tolist()]
    exact = (left @ random.integers(-2, 3, (inner, 4))).astype(object) * scales
    stored = system.convert(exact, "matrix")
    reduced, size = fmpq_mat(EXACT.lift(exact).tolist()).rref()
    basis = rank.row_space(system, rank.pivots(system, stored), stored)
    assert (
        numbers_of(System.SYMBOLIC).lift(basis.astype(object)).tolist() == reduced.tolist()[:size]
    )


def test_rank_sees_down_to_the_threshold_and_is_not_fooled_by_its_own_prime():
    def rank_of(*matrices):
        return len(rank.pivots(System.FLOAT, *map(np.array, matrices)).rows)

    assert rank_of([[1, 1], [1, 1 + 2.0**-52]]) == 1
    assert rank_of([[1, 1], [1, 1 + 2.0**-39]]) == 1
    assert rank_of([[1, 1], [1, 1 + 2.0**-36]]) == 2
    assert rank_of([[1, 1], [1e-200, 2e-200]]) == 2
    assert rank_of([[0.1 + 0.2, 1], [0.7, 1]], [[0.3, 0], [0.7, 2]]) == 1
    assert rank_of([[float(rank._PRIMES[0])]]) == 1
    assert (
        len(rank.pivots(System.EXACT, np.array([[Fraction(1, np.prod(rank._PRIMES).item())]])).rows)
        == 1
    )


@pytest.mark.parametrize("fill", [0.15, 0.3, 1])
def test_the_row_space_rebuilds_a_matrix_however_sparse(fill):
    random = np.random.default_rng(0)
    for _ in range(20):
        matrix = random.integers(1, 5, (7, 10)) / 4 * (random.random((7, 10)) < fill)
        found = rank.pivots(System.FLOAT, matrix)
        basis, exact = rank.row_space(System.FLOAT, found, matrix), EXACT.lift(matrix)
        assert (exact[:, found.columns] @ EXACT.lift(basis) == exact).all()


@pytest.mark.parametrize("seed", range(60))
def test_rounded_fractions_have_the_pivots_of_the_fractions(seed):
    random = np.random.default_rng(seed)
    count, inner, width = [4, 30, 2500][seed % 3 if seed < 9 else seed % 2], 1 + seed % 5, 6
    left = random.integers(-9, 10, (count, inner)) * (random.random((count, inner)) < 0.7)
    whole = left @ (random.integers(-5, 6, (inner, width)) * (random.random((inner, width)) < 0.7))
    rows, columns = (
        np.array([Fraction(3, 7) ** power for power in random.integers(-99, 99, size).tolist()])
        for size in (count, width)
    )
    matrix = (whole * rows[:, None] * columns).astype(float)
    reduced, size = fmpq_mat(whole.tolist()).rref()
    truth = np.array([[float(each) for each in row] for row in reduced.tolist()[:size]])
    found = rank.pivots(System.FLOAT, matrix)
    assert found.columns.tolist() == [(row != 0).argmax() for row in truth]
    basis = rank.row_space(System.FLOAT, found, matrix) * columns[found.columns, None] / columns
    noise = 0 if found.rounding else 1e-11  # an exact relation is that of the floats as stored
    np.testing.assert_allclose(basis.astype(float).ravel(), truth.ravel(), rtol=1e-11, atol=noise)


@pytest.mark.parametrize(
    ("states", "count", "width", "is_independent"),
    [(24, 8, 1.25, True), (5000, 30, 0.12, True), (24, 8, 2, False), (5000, 30, 0.25, False)],
)
def test_a_relation_is_found_however_ill_conditioned_its_terms(
    states, count, width, is_independent
):
    bumps = np.exp(
        -(((np.linspace(0, 1, states)[:, None] - np.linspace(0, 1, count)) / width) ** 2)
    )
    size = len(rank.pivots(System.FLOAT, bumps).columns)
    assert (size == count) is is_independent
    for extra in bumps[:, 1] / 3, 3 * bumps[:, -1], bumps[:, -1] + bumps[:, -2]:
        assert len(rank.pivots(System.FLOAT, np.c_[bumps, extra]).columns) <= count
    shares = bumps / bumps.sum(axis=1, keepdims=True)
    assert len(rank.pivots(System.FLOAT, np.c_[np.ones(states), shares]).columns) <= count
    assert len(rank.pivots(System.FLOAT, shares - shares.mean(axis=0)).columns) < count


@pytest.mark.parametrize("states", [17, 33, 65, 257])
def test_exact_powers_of_short_fractions_are_not_taken_for_float32(states):
    assert len(rank.pivots(System.FLOAT, np.vander(np.linspace(0, 1, states), 13)).columns) == 13
