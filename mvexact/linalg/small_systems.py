"""Linear algebra in the space of K features, for working numbers of every system.

Vectors are rows, as everywhere. A singular system raises ZeroDivisionError in exact numbers, and
gives an infinite radius in floats.
"""

from fractions import Fraction
from typing import Any

import numpy as np

from mvexact.arithmetic.numbers import Numbers, Working
from mvexact.arithmetic.systems import Array, System


def product(numbers: Numbers, left: Working, right: Working) -> Working:
    """`left @ right` for two matrices; floats are fastest with the sparser one on the left."""
    if numbers.system is not System.EXACT or not left.size * right.size:
        return left @ right
    from flint import fmpq_mat

    entries = (fmpq_mat(left.tolist()) * fmpq_mat(right.tolist())).entries()
    return np.array(entries, dtype=object).reshape(len(left), -1)


def solve(numbers: Any, matrix: Working, known: Working) -> Working:
    """The (n, K) x with x @ matrix = known."""
    if numbers.system is not System.FLOAT:
        return numbers.solve_dense(matrix.T, known.T).T
    from mvexact.linalg.floating.verified import VerifiedSolver

    return VerifiedSolver(matrix).solve(known)


def solve_tested(numbers: Numbers, tests: Working, trials: Working, targets: Working) -> Working:
    """The (n, K) x whose misses, targets − x @ trials, are orthogonal to the K tests."""
    matrix = product(numbers, tests, trials.T).T

    def tested(vectors: Working) -> Working:
        return product(numbers, tests, vectors.T).T

    if numbers.system is not System.FLOAT:
        return solve(numbers, matrix, tested(targets))
    from mvexact.linalg.floating.verified import VerifiedSolver

    # The tests' radii then multiply only the misses, which may be far smaller than the targets.
    solver = VerifiedSolver(matrix)
    guess = numbers.lift(solver.guess(tested(targets)))
    return guess + solver.solve(tested(targets - guess @ trials))


def orthogonal_part(numbers: Numbers, vectors: Working, basis: Working) -> Working:
    """The orthogonal projection of (n, K) vectors on the span of independent rows."""
    return product(numbers, solve_tested(numbers, basis, basis, vectors), basis)


def lift_exact(numbers: Numbers, exact: Array) -> Working:
    """Like `numbers.lift`, but floats take fractions too, to double-double precision."""
    if numbers.system is not System.FLOAT or exact.dtype != object:
        return numbers.lift(exact)
    from mvexact.arithmetic.floating.ball_arrays import BallArray

    parts, filled = np.zeros((3, *exact.shape)), exact != 0
    high = exact[filled].astype(float)
    rest = exact[filled] - np.frompyfunc(Fraction, 1, 1)(high)
    low = rest.astype(float)
    parts[:, filled] = high, low, np.where(rest != 0, np.spacing(np.abs(low)), 0)
    return BallArray(parts.reshape(3, -1), exact.shape)
