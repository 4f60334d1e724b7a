"""Columns of floats that are dependent up to rounding, whatever the scale of a row or a column.

From left to right, a column is dependent if its distance from the span of all the earlier kept ones
is within 2⁻³⁹ (about 2e-12) of the terms in that relation, or 2⁻¹⁶ of terms that were float32.
That is many roundings, because centring and standardising magnify them.
"""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np

from mvexact.arithmetic.narrow_floats import DOUBLE_ROUNDING, rounding_in, roundings_by_column
from mvexact.arithmetic.numbers import Numbers, Working
from mvexact.arithmetic.ordering import middle
from mvexact.arithmetic.systems import (
    Array,
    Floats,
    Mask,
    System,
    as_array,
    systems_in,
)
from mvexact.errors import Inaccurate, NotUnique

ROUNDINGS = 16
"""How many roundings an input may have been through: users compute most of theirs."""
_TINY = float(np.finfo(float).tiny)
_DOUBLE_THRESHOLD, _SINGLE_THRESHOLD = 2.0**-39, 2.0**-16
_EVEN = 2.0**-10
_FAINTEST_NOISE = 2.0**-7
"""As a share of one rounding of the largest term."""
_BALANCING_ROUNDS, _BALANCED, _WIDEST_SCALES = 500, 1.25, 2.0**400
_SAMPLED_ROWS, _SAMPLED_ROWS_PER_COLUMN = 1000, 4


def rounding_of(given: Any) -> float:
    """The relative size of one rounding in an array as the user gave it; 0 if it has no floats."""
    array = as_array(given, "features")
    if systems_in(array) - {System.EXACT} != {System.FLOAT}:
        return 0.0
    return rounding_in(System.FLOAT.convert(array, "features") if array.dtype == object else array)


def dependent_columns(matrix: Floats, origins: Floats | None, rounding: float) -> Mask:
    """The columns of `matrix − origins` that earlier ones give; `rounding` is the least in any."""
    if origins is None and np.count_nonzero(matrix) == len(matrix) and matrix.any(axis=1).all():
        return np.asarray(~matrix.any(axis=0))  # indicators: no two columns share a row
    differences, sizes, roundings = _measured(matrix, origins, rounding)
    count = _SAMPLED_ROWS + _SAMPLED_ROWS_PER_COLUMN * len(roundings)
    # A relation holds in any sample of rows and at any scale, so most matrices are cleared cheaply.
    rows = np.random.default_rng(0).choice(len(matrix), count) if len(matrix) > count else ...
    sample = _equilibrated(differences[rows], sizes[rows], sizes.max(axis=0))
    thresholds = _thresholds(roundings)
    with suppress(np.linalg.LinAlgError), np.errstate(all="ignore"):
        if (thresholds @ np.abs(np.linalg.inv(np.linalg.qr(sample.T, mode="r"))) < 1).all():
            return np.zeros(len(thresholds), dtype=bool)
    return _dependent(_balanced(differences, sizes)[0], thresholds)


def refuse_noise(matrix: Floats, kept: Array, rounding: float) -> None:
    """Refuse a kept column that is just as large as the rounding of another, as sin(πn) is.

    Nothing tells it from a small feature, unless it is constant or whole, or is one of a run of
    sizes such as powers have.
    """
    peaks = np.abs(matrix).max(axis=0)
    if peaks[kept].min() > _SINGLE_THRESHOLD * peaks.max():
        return
    roundings = np.maximum(roundings_by_column(matrix), rounding)
    for index, threshold in zip(kept, _thresholds(roundings[kept]), strict=True):
        column, peak, faintest = matrix[:, index], peaks[index], roundings[index] * _FAINTEST_NOISE
        larger = peaks[peaks * threshold**0.25 > peak]
        sources = larger[(larger * faintest < peak) & (peak <= larger * threshold)]
        is_apart = len(sources) and peak <= larger.min() * threshold**0.75
        if is_apart and column.min() < column.max() and (column != np.rint(column)).any():
            raise NotUnique(
                f"feature {index} is at most {peak:.2g}, which is the size of the rounding errors "
                f"in a feature of size {sources.min():.2g}. Drop it if it stands for 0, or "
                "rescale it if it is meant."
            )


def relations(matrix: Floats, origins: Floats | None, kept: Mask, rounding: float) -> Floats:
    """The X with kept columns @ X = the other columns, up to rounding.

    A term that is all noise is set to 0: on a column of small scale it would look large.
    """
    differences, sizes, roundings = _measured(matrix, origins, rounding)
    columns, scales = _balanced(differences, sizes)
    basis, noise = columns[kept], ROUNDINGS * roundings.max()
    inverse = np.linalg.pinv(basis, 0)
    magnification, solutions = np.linalg.norm(inverse, axis=0), []
    for column in columns[~kept]:
        terms = _refined_fit(basis, inverse, column)
        misfit = np.linalg.norm(column - terms @ basis)
        allowed = max(noise * (1 + np.abs(terms).sum()), ROUNDINGS * misfit)
        needed = np.abs(terms) > allowed * magnification
        fewer = np.zeros(len(terms))
        fewer[needed] = _refined_fit(basis[needed], np.linalg.pinv(basis[needed], 0), column)
        solutions.append(fewer if np.linalg.norm(column - fewer @ basis) <= allowed else terms)
    # Several relations that each hold may have a difference that does not.
    space = np.linalg.qr(np.r_[np.eye(len(basis)), solutions]).Q
    ordered = np.r_[basis, columns[~kept]]
    lost = np.linalg.norm(ordered - space @ (space.T @ ordered), axis=1).max()
    if lost > ROUNDINGS * _thresholds(roundings).max():
        raise Inaccurate(
            f"the {len(kept)} features are so nearly collinear that rounding leaves their rank "
            "open, and with it the shortest coefficients. Use fewer or narrower features, or pass "
            "them as fractions with mdp.exact(literal=True) to fit the numbers as stored."
        )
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
        order = np.argsort(-(masses := weights()))
        left, right = ((middle(each) * np.sqrt(masses))[:, order] for each in (tests, trials))
        peaks = np.abs(left).max(axis=1, keepdims=True)
        left, right = left / peaks, right / peaks
        # Later tests are made 0 on the heaviest entries, where a trial may drown all else.
        steps = np.linalg.qr(left, mode="r")
        products, sizes = steps @ right.T, np.abs(steps) @ (np.abs(left) + np.abs(right)).T
    if not np.isfinite(sizes).all():  # out of range, which the verified solve then reports
        return False
    thresholds = np.full(len(sizes), ROUNDINGS * DOUBLE_ROUNDING)
    return bool(_dependent(_balanced(products, sizes)[0], thresholds).any())


def _measured(matrix: Floats, origins: Floats | None, least: float) -> tuple[Floats, ...]:
    """The differences, the sizes of their terms, and the relative rounding in each column.

    In a column of even size, a rare small entry is what a subtraction left, with the others' noise.
    """
    sizes = np.abs(matrix) if origins is None else np.maximum(np.abs(matrix), np.abs(origins))
    filled, peaks = sizes > 0, sizes.max(axis=0)
    is_even = 2 * (sizes > _EVEN * peaks).sum(axis=0) > filled.sum(axis=0)
    np.maximum(sizes, is_even * peaks / 4, out=sizes, where=filled)
    roundings = roundings_by_column(matrix if origins is None else np.r_[matrix, origins])
    return matrix if origins is None else matrix - origins, sizes, np.maximum(roundings, least)


def _thresholds(roundings: Floats) -> Floats:
    return np.where(roundings > DOUBLE_ROUNDING, _SINGLE_THRESHOLD, _DOUBLE_THRESHOLD)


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


def _dependent(columns: Floats, thresholds: Floats) -> Mask:
    """Gram-Schmidt on scaled columns, with `recipes @ columns` as the orthonormal `basis`."""
    count = len(columns)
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
        dependent[index] = length <= np.abs(recipe) @ thresholds
        if not dependent[index]:
            basis[rank], recipes[rank] = rest / length, recipe / length
            rank += 1
    return dependent
