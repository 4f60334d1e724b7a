"""Ranks and row spaces of stored matrices, for the numbers that were meant.

Elimination runs modulo a prime first, where full rank is a proof of full rank. A lower rank is then
confirmed in exact arithmetic; or for floats, which come in far larger matrices, modulo a second
prime, so that it is wrong only if both primes divide every larger minor. Of the columns that are
left, those of rounded numbers are dropped if `dependence.py` finds them dependent up to rounding.
"""

from fractions import Fraction
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from mvexact.arithmetic.backends import numbers_of
from mvexact.arithmetic.narrow_floats import DOUBLE_ROUNDING
from mvexact.arithmetic.numbers import Numbers
from mvexact.arithmetic.systems import Array, Floats, Mask, System
from mvexact.linalg.dense import solve
from mvexact.linalg.dependence import dependent_columns, refuse_noise, relations

_PRIMES = 2_038_074_743, 1_898_979_371  # a product of two residues fits 63 bits
_LOWEST_EXPONENT = -1073
_SAMPLED_ROWS_PER_COLUMN = 4


class Pivots(NamedTuple):
    """The positions of a largest invertible submatrix. Its columns are the leftmost that serve."""

    rows: Array
    columns: Array
    rounding: float = 0.0
    """How closely they give the other columns: 0 if exactly, or else up to this rounding."""


def pivots(
    system: System, matrix: Array, origins: Array | None = None, *, rounding: float = 0.0
) -> Pivots:
    """Of `matrix`, or of `matrix − origins`. Floats are taken to be rounded.

    `rounding` is the `rounding_of` the user's array, if that was converted from other floats.

    >>> pivots(System.FLOAT, np.array([[0.1, 0.3, 1.0], [0.7, 2.1, 0.0]])).columns
    array([0, 2])
    """
    found = _exact_pivots(system, matrix, origins)
    rounding = max(rounding, DOUBLE_ROUNDING) if system is System.FLOAT else rounding
    if not rounding or not len(found.columns):
        return found

    def only(columns: Array) -> tuple[Array, Array | None]:
        if len(columns) == matrix.shape[1]:
            return matrix, origins
        return matrix[:, columns], None if origins is None else origins[:, columns]

    if not dependent_columns(*_as_floats(*only(found.columns)), rounding).any():
        return found
    # Noise may have taken the place of a later column, so all are examined afresh.
    kept = np.flatnonzero(~dependent_columns(*_as_floats(matrix, origins), rounding))
    rows, columns, _ = _exact_pivots(system, *only(kept))
    return Pivots(rows, kept[columns], rounding)


def require_signal(system: System, found: Pivots, matrix: Array, rounding: float) -> None:
    """Refuse rounded numbers if a pivot column may be nothing but the rounding of the others."""
    if len(found.columns) and (rounding or system is System.FLOAT):
        refuse_noise(np.asarray(matrix, float), found.columns, max(rounding, DOUBLE_ROUNDING))


def _as_floats(matrix: Array, origins: Array | None) -> tuple[Floats, Floats | None]:
    return np.asarray(matrix, float), None if origins is None else np.asarray(origins, float)


def _exact_pivots(system: System, matrix: Array, origins: Array | None) -> Pivots:
    count, width = matrix.shape
    filled = (matrix != (0 if origins is None else origins)).any(axis=0)
    most = min(count, int(filled.sum()))
    attempts = [(prime, np.arange(count)) for prime in _PRIMES]
    if count > 2 * _SAMPLED_ROWS_PER_COLUMN * width:
        sample = np.random.default_rng(0).choice(count, _SAMPLED_ROWS_PER_COLUMN * width)
        attempts.insert(0, (_PRIMES[0], sample))
    found = []
    for prime, rows in attempts if system is not System.SYMBOLIC else []:
        try:
            residues = _residues(matrix[rows], prime)
            if origins is not None:
                residues = (residues - _residues(origins[rows], prime)) % prime
        except ValueError:  # the prime divides a denominator
            continue
        chosen, columns, _ = _eliminate(residues, prime)
        found.append(Pivots(rows[chosen], columns))
        if len(columns) == most:
            return found[-1]
    if system is System.FLOAT:
        return max(found, key=lambda each: len(each.rows))
    return _eliminate(_exactly(system, matrix, origins), None)


def row_space(system: System, found: Pivots, matrix: Array, origins: Array | None = None) -> Array:
    """A (rank, K) basis of the rows that is the identity in the pivot columns.

    It holds integers if it has only 0 and 1, and else fractions or expressions.
    """
    basis = np.zeros((len(found.columns), matrix.shape[1]), dtype=np.int64)
    basis[np.arange(len(basis)), found.columns] = 1
    if found.rounding and len(basis):
        basis, kept = basis.astype(object), np.asarray(basis.any(axis=0))
        terms = relations(*_as_floats(matrix, origins), kept, found.rounding)
        basis[:, ~kept] = np.frompyfunc(Fraction, 1, 1)(terms)
        return basis
    rows = matrix[found.rows]
    origins = None if origins is None else origins[found.rows]
    filled = rows != (0 if origins is None else origins)
    dependent = filled.any(axis=0) & ~basis.any(axis=0)
    if not dependent.any():
        return basis
    numbers = numbers_of(_exact_system(system))
    exact = _exactly(system, rows, origins)
    square = found.columns
    mixtures: Any = _solve_sparse(numbers, exact[:, square], filled[:, square], exact[:, dependent])
    basis = basis.astype(object)
    basis[:, dependent] = numbers.export(mixtures)
    return basis


def _solve_sparse(numbers: Numbers, matrix: Array, filled: Mask, known: Array) -> Array:
    """The X with matrix @ X = known. Rows with one unknown left, as of indicators, go first."""
    known, solution = known.copy(), np.empty_like(known)
    counts, unknown = filled.sum(axis=1), np.ones(len(matrix), dtype=bool)
    while len(lone := np.flatnonzero(counts == 1)):
        row = lone[0]
        column = (filled[row] & unknown).argmax()
        solution[column], unknown[column] = known[row] / matrix[row, column : column + 1], False
        users = np.flatnonzero(filled[:, column])
        known[users] -= matrix[users, column, None] * solution[column]
        counts[users] -= 1
    rest = counts > 0
    solution[unknown] = solve(numbers, matrix[np.ix_(rest, unknown)].T, known[rest].T).T
    return solution


def _exact_system(system: System) -> System:
    return System.EXACT if system is System.FLOAT else system


def _exactly(system: System, matrix: Array, origins: Array | None) -> Array:
    lift = numbers_of(_exact_system(system)).lift
    filled = matrix != (0 if origins is None else origins)
    exact = np.asarray(lift(filled))
    exact[filled] = lift(matrix[filled]) - (0 if origins is None else lift(origins[filled]))
    return exact


def _residues(matrix: Array, prime: int) -> Array:
    if matrix.dtype == object:

        def residue(number: Fraction) -> int:
            return number.numerator * pow(number.denominator, -1, prime) % prime

        return np.asarray(np.frompyfunc(residue, 1, 1)(matrix), dtype=np.int64)
    residues, filled = np.zeros(matrix.shape, dtype=np.int64), matrix != 0
    fractions, exponents = np.frexp(matrix[filled])
    digits = np.ldexp(fractions, 53).astype(np.int64) % prime
    residues[filled] = digits * _powers_of_two(prime)[exponents - _LOWEST_EXPONENT] % prime
    return residues


@cache
def _powers_of_two(prime: int) -> Array:
    return np.array([pow(2, exponent, prime) for exponent in range(1025 - _LOWEST_EXPONENT)])


def _eliminate(matrix: Array, prime: int | None) -> Pivots:
    """In place, on residues or on field elements. Zeros cost nothing."""
    rows, columns = [], []
    for column in range(matrix.shape[1]):
        (live,) = matrix[:, column].nonzero()
        if not len(live):
            continue
        (touched,) = matrix[live[0]].nonzero()
        entries = live[:, None], touched
        block = matrix[entries]
        pivot = block[0]
        scaled = pivot * pow(int(pivot[0]), -1, prime) % prime if prime else pivot / pivot[:1]
        block -= block[:, :1] * scaled
        matrix[entries] = block % prime if prime else block
        rows.append(live[0])
        columns.append(column)
    return Pivots(np.array(rows, dtype=np.intp), np.array(columns, dtype=np.intp))
