"""Linear algebra on small dense matrices of working numbers, such as those over K features.

Vectors are rows, as everywhere. A singular system raises ZeroDivisionError in exact numbers, and
gives an infinite radius in floats.
"""

from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np

from mvexact.arithmetic.backends import numbers_of
from mvexact.arithmetic.budget import fraction_seconds, spend
from mvexact.arithmetic.numbers import Numbers, Working
from mvexact.arithmetic.systems import Array, Floats, System
from mvexact.linalg.backends import field_solvers


def product(numbers: Numbers, left: Working, right: Working) -> Working:
    """`left @ right` for two matrices; floats are fastest with the sparser one on the left."""
    if numbers.system is not System.EXACT or 0 in (*left.shape, *right.shape):
        return left @ right
    exact: Working = _rational_product(numbers, left, right)
    return exact


def _rational_product(numbers: Any, left: Any, right: Any) -> Any:
    from flint import fmpq_mat

    from mvexact.arithmetic.exact.rationals import typical_bits

    left_bits, right_bits, count = typical_bits(left), typical_bits(right), right.shape[1]
    # FLINT clears the denominators first, so a term takes no gcd and an entry takes one.
    spend(left.size * count * fraction_seconds(left_bits, right_bits) / 10)
    spend(len(left) * count * fraction_seconds(*[left_bits + right_bits] * 2))
    entries = (fmpq_mat(left.tolist()) * fmpq_mat(right.tolist())).entries()
    return numbers.adopt(np.array(entries, dtype=object).reshape(len(left), -1))


def solve(numbers: Numbers, matrix: Any, known: Any) -> Working:
    """The (n, K) x with x @ matrix = known."""
    if numbers.system is not System.FLOAT:
        columns: Working = field_solvers(numbers).solve_dense(matrix.T, known.T)
        return columns.T
    from mvexact.linalg.floating.verified import VerifiedSolver

    return VerifiedSolver(matrix).solve(known)


def solve_tested(numbers: Numbers, tests: Working, trials: Working, targets: Working) -> Working:
    """The (n, K) x whose residuals, targets − x @ trials, are orthogonal to the K tests.

    This is the Petrov-Galerkin solution; with the trials as tests, it is least squares.
    """

    def tested(vectors: Working) -> Any:
        return product(numbers, tests, vectors.T).T

    if numbers.system is not System.FLOAT:
        return solve(numbers, tested(trials), tested(targets))
    from mvexact.linalg.floating.verified import VerifiedSolver

    # The tests' radii then multiply only the residuals, which may be far smaller than the targets.
    solver = VerifiedSolver(tested(trials))
    guess = numbers.lift(solver.guess(tested(targets)))
    return guess + solver.solve(tested(targets - guess @ trials))


def orthogonal_part(numbers: Numbers, vectors: Working, basis: Working) -> Working:
    """The orthogonal projection of (n, K) vectors on the span of independent rows."""
    return product(numbers, solve_tested(numbers, basis, basis, vectors), basis)


def well_conditioned(
    numbers: Numbers, vectors: Any, weights: Callable[[], Floats]
) -> tuple[Working, list[Any]]:
    """Vectors with the same span that lose few digits in a weighted fit, and the changes of basis
    that made them, last first. Exact vectors lose none, and their weights are never asked for."""
    if numbers.system is not System.FLOAT:
        return vectors, []
    from mvexact.linalg.floating import bases

    return bases.well_conditioned(vectors, weights())


def condition_number(rows: Array, weights: Floats) -> float:
    """Of stored floats or fractions, with each column times the root of its weight."""
    from mvexact.linalg.floating import bases

    vectors: Any = numbers_of(System.FLOAT).lift(rows)
    return bases.condition_number(vectors, weights)


def without_denominators(numbers: Numbers, values: Any, *others: Working) -> list[Working]:
    """All times one positive number that makes rational `values` whole: their sums take no gcd."""
    if numbers.system is not System.EXACT:
        return [values, *others]
    scale = reduce(lambda so_far, each: so_far.lcm(each), (value.q for value in values.flat))
    return [each * scale for each in (values, *others)]
