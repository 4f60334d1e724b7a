"""Columns of floats that are dependent up to rounding, whatever the scale of a row or a column.

A column's *misfit* is its distance from the span of some others, as a share of all the terms in
that relation. From left to right, each column is measured against the *distinct* ones before it:

    above about 2e-12       it is distinct too
    within 16 roundings     it is dependent
    in between              it is merely ill-conditioned: kept, but no measure for later columns

So a relation counts only among columns that are far from noise themselves. Wide Gaussians, whose
singular values fall smoothly past the last digit, stay independent. One relation is found however
ill-conditioned the columns are: a constant beside columns whose sum is constant.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from mvexact.arithmetic.numbers import Numbers, Working
from mvexact.arithmetic.ordering import middle
from mvexact.arithmetic.systems import (
    NARROW_FLOATS,
    Array,
    Floats,
    Mask,
    System,
    as_array,
    systems_in,
)

DOUBLE_ROUNDING = 2.0**-53
ROUNDINGS = 16
"""How many roundings an input may have been through: users compute most of theirs."""
_TINY = float(np.finfo(float).tiny)
_DISTINCT = 2.0**-39
_BALANCING_ROUNDS, _BALANCED, _WIDEST_SCALES = 500, 1.25, 2.0**400
_SAMPLED_ROWS, _SAMPLED_ROWS_PER_COLUMN = 1000, 4


def rounding_of(given: Any) -> float:
    """The relative size of one rounding in an array as the user gave it; 0 if it has no floats."""
    array = as_array(given, "features")
    if System.FLOAT not in systems_in(array):
        return 0.0
    return 2.0**-24 if array.dtype in NARROW_FLOATS else DOUBLE_ROUNDING


def dependent_columns(matrix: Floats, origins: Floats | None, rounding: float) -> Mask:
    """The columns of `matrix − origins` that earlier ones give, up to this relative rounding."""
    sizes = np.abs(matrix) if origins is None else np.maximum(np.abs(matrix), np.abs(origins))
    matrix = matrix if origins is None else matrix - origins
    dependent, peaks = np.zeros(matrix.shape[1], dtype=bool), sizes.max(axis=0)
    if np.count_nonzero(sizes) == len(matrix) and origins is None and sizes.any(axis=1).all():
        return dependent  # indicators: no two columns share a row
    noise, count = ROUNDINGS * rounding, _SAMPLED_ROWS + _SAMPLED_ROWS_PER_COLUMN * len(peaks)
    # A relation holds in any sample of rows and at any scale, so most matrices are cleared cheaply.
    rows = np.random.default_rng(0).choice(len(matrix), count) if len(matrix) > count else ...
    if _dependent(_equilibrated(matrix[rows], sizes[rows], peaks), noise).any():
        dependent = _dependent(_balanced(matrix, sizes)[0], noise)
    if origins is None and not dependent.any():
        dependent[-1] = _has_redundant_bias(matrix, noise)
    return dependent


def _has_redundant_bias(matrix: Floats, noise: float) -> bool:
    for column in (matrix[0] == matrix[-1]).nonzero()[0]:
        if matrix.shape[1] > 2 and matrix[0, column] and not np.ptp(matrix[:, column]):
            others = np.delete(matrix, column, axis=1)
            sums, sizes = others.sum(axis=1), np.abs(others).sum(axis=1)
            # Each column must be a visible part of the sum, or the largest would hide the rest.
            is_visible = (np.abs(others) > sizes[:, None] * noise**0.5).any(axis=0).all()
            return bool(is_visible and np.ptp(sums) <= noise * sizes.min())
    return False


def relations(matrix: Floats, origins: Floats | None, kept: Mask, rounding: float) -> Floats:
    """The X with kept columns @ X = the other columns, up to rounding.

    A term that is all noise is set to 0: on a column of small scale it would look large.
    """
    sizes = np.abs(matrix) if origins is None else np.maximum(np.abs(matrix), np.abs(origins))
    differences = matrix if origins is None else matrix - origins
    columns, scales = _balanced(differences, sizes)
    basis, noise = columns[kept], ROUNDINGS * rounding
    inverse = np.linalg.pinv(basis, 0)
    magnification, solutions = np.linalg.norm(inverse, axis=0), []
    for column in columns[~kept]:
        terms = _refined_fit(basis, inverse, column)
        allowed = noise * (1 + np.abs(terms).sum())
        needed = np.abs(terms) > allowed * magnification
        fewer = np.zeros(len(terms))
        fewer[needed] = _refined_fit(basis[needed], np.linalg.pinv(basis[needed], 0), column)
        solutions.append(fewer if np.linalg.norm(column - fewer @ basis) <= allowed else terms)
    return np.asarray(np.transpose(solutions) * scales[~kept] / scales[kept, None])


def cancels(
    numbers: Numbers, tests: Working, trials: Working, weights: Callable[[], Floats]
) -> bool:
    """Whether some mix of the trials is orthogonal to all the tests, up to rounding.

    The tests must be well conditioned. Exact numbers have no rounding, and need no weights.
    """
    if numbers.system is not System.FLOAT:
        return False
    with np.errstate(all="ignore"):
        roots = np.sqrt(weights())
        left, right = middle(tests) * roots, middle(trials) * roots
        peaks = np.abs(left).max(axis=1, keepdims=True)
        left, right = left / peaks, right / peaks
        try:
            gains = np.linalg.svd(np.linalg.solve(left @ left.T, left @ right.T), compute_uv=False)
        except np.linalg.LinAlgError:  # out of range, which the verified solve then reports
            return False
    return bool(gains[-1] <= ROUNDINGS * DOUBLE_ROUNDING)


def _refined_fit(basis: Floats, inverse: Array, column: Floats) -> Floats:
    terms = column @ inverse
    return np.asarray(terms + (column - terms @ basis) @ inverse)


def _equilibrated(matrix: Floats, sizes: Floats, scales: Floats) -> Floats:
    """The columns as rows, divided by `scales`, and with each entry measured against its row."""
    scales = np.maximum(scales, _TINY)
    sizes = sizes / scales
    row_peaks = np.maximum(sizes.max(axis=1, keepdims=True), _TINY)
    sizes /= row_peaks
    lengths = np.maximum(np.einsum("ij,ij->j", sizes, sizes), 1) ** 0.5
    return np.ascontiguousarray((matrix / scales / (row_peaks * lengths)).T)


def _balanced(matrix: Floats, sizes: Floats) -> tuple[Floats, Floats]:
    """The columns as rows, scaled so that none hides another; and what each was divided by.

    This is Sinkhorn's iteration, whose limit does not depend on the scales that it starts from.
    """
    peaks = np.maximum(sizes.max(axis=0), _TINY)
    filled = sizes.any(axis=1)
    matrix, sizes = matrix[filled] / peaks, sizes[filled] / peaks
    row_peaks = np.maximum(sizes.max(axis=1, keepdims=True), _TINY)
    matrix, sizes = matrix / row_peaks, sizes / row_peaks
    factors, used = np.ones(len(peaks)), sizes.any(axis=0)
    for _ in range(_BALANCING_ROUNDS):
        sums = (factors * ((1 / (sizes @ factors + _TINY)) @ sizes))[used]
        if sums.max() < _BALANCED * sums.min() or factors.min() * _WIDEST_SCALES < 1:
            break
        factors[used] *= sums.min() / sums
    row_sums = (sizes @ factors + _TINY)[:, None]
    scales = np.maximum(np.linalg.norm(sizes * factors / row_sums, axis=0), _TINY) / factors
    return np.ascontiguousarray((matrix / row_sums / scales).T), np.where(used, peaks * scales, 1)


def _dependent(columns: Floats, noise: float) -> Mask:
    """Gram-Schmidt on scaled columns, with `recipes @ columns` as the orthonormal `basis`."""
    count, distinct = len(columns), max(_DISTINCT, ROUNDINGS * noise)
    dependent, rank = np.zeros(count, dtype=bool), 0
    basis, recipes = np.empty_like(columns), np.zeros((count, count))
    for index, column in enumerate(columns):
        known = basis[:rank]
        parts = known @ column
        rest = column - parts @ known
        rest -= (known @ rest) @ known
        recipe = -parts @ recipes[:rank]
        recipe[index] = 1
        length = (rest @ rest) ** 0.5
        misfit = length / np.abs(recipe).sum()
        dependent[index] = misfit <= noise
        if misfit > distinct:
            basis[rank], recipes[rank] = rest / length, recipe / length
            rank += 1
    return dependent
