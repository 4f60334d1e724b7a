"""Stored floats that were once float32: how to tell them, and how to get them back."""

from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from mvexact.arithmetic.containers import NARROW_FLOATS, as_objects, narrow_type
from mvexact.arithmetic.systems import Array, Floats, Mask, System, as_array

SINGLE_ROUNDING, DOUBLE_ROUNDING = 2.0**-24, 2.0**-53
_DEGREES, _FEWEST_STEPS, _BITS_OF_A_STEP, _PARTS_OF_A_STEP = (2, 3, 5, 7), 4, 4, 4
_ENTRIES_EXAMINED, _SIMPLE_DENOMINATOR = 64, 100
_DIGITS_BY_BITS = {20: 5, 12: 4}
"""A mantissa that goes past so many bits is longer than a decimal of so many digits."""


class NarrowNumbers(NamedTuple):
    """Which of some stored floats were given as float32, or as float16."""

    kind: type
    values: Floats | None = None
    """Those that were, distinct and in order; None if all were."""

    def among(self, stored: Floats) -> Mask:
        if self.values is None:
            return np.asarray(stored.astype(self.kind) == stored)
        return np.asarray(self.values.take(self.values.searchsorted(stored), mode="clip") == stored)


def narrow_numbers(given: Any, system: System) -> NarrowNumbers | None:
    """None if there are none, or if the system stores no floats."""
    if system is not System.FLOAT or not (kind := narrow_type(given)):
        return None
    if (array := as_array(given, "the input")).dtype != object:
        return NarrowNumbers(kind)
    narrow = [each for each in array.flat if type(each) in NARROW_FLOATS]
    return NarrowNumbers(kind, np.unique(np.array(narrow)).astype(float))


def narrowed(stored: Any, narrow: NarrowNumbers | None) -> Any:
    """Stored floats, each in the type that it was given in."""
    if narrow is None:
        return stored
    was_narrow = narrow.among(stored := np.asarray(stored))
    numbers: Array = np.where(was_narrow, stored, 0).astype(narrow.kind)
    return numbers[()] if was_narrow.all() else np.where(was_narrow, as_objects(numbers), stored)


def rounding_in(floats: Array) -> float:
    """The relative size of one rounding: 2⁻²⁴ if these values were once float32, and else 2⁻⁵³.

    They were if every mantissa ends by bit 24 and one goes past bit 20. Whole numbers that float32
    holds exactly are no evidence, nor are columns that are all like n + ½ or its exact powers.

    >>> rounding_in(np.r_[1.0, np.float32(0.1)]) == 2**-24, rounding_in(np.r_[1.0, 0.1]) == 2**-53
    (True, True)
    """
    matrix = np.asarray(floats, dtype=np.float64)
    matrix = matrix.reshape(-1, matrix.shape[-1] if matrix.ndim > 1 else 1)
    was_single = _fit_float32(matrix).all() and _long_singles(matrix).any()
    return SINGLE_ROUNDING if was_single else DOUBLE_ROUNDING


def roundings_by_column(matrix: Floats) -> Floats:
    """`rounding_in` each column, where most entries must be long: a power of k/64 has a few."""
    is_single = 2 * _long_singles(matrix).sum(axis=0) > (matrix != 0).sum(axis=0)
    return np.where(is_single, SINGLE_ROUNDING, DOUBLE_ROUNDING)


def _fit_float32(matrix: Floats) -> Mask:
    """The columns in which every mantissa ends by bit 24."""
    return ~_goes_past_bit(24, np.bitwise_or.reduce(matrix.view(np.int64)))


def _long_singles(matrix: Floats) -> Mask:
    """The mantissas that go past bit 20, in the columns that fit float32 and need not be exact."""
    if not (is_narrow := _fit_float32(matrix)).any():
        return np.zeros(matrix.shape, dtype=bool)
    is_long = is_narrow & _goes_past_bit(20, matrix)
    # 0 may only fill a block. One column that may be rounded leaves them all in doubt.
    filled = (np.unique(column[column != 0]) for column in matrix.T[is_long.any(axis=0)])
    if all(_is_exact_power(each) or _is_even_grid(each) for each in filled):
        return np.zeros(matrix.shape, dtype=bool)
    is_whole = (matrix == np.rint(matrix)) & (np.abs(matrix) <= 2**24)
    return np.asarray(is_long & ~is_whole)


def _is_exact_power(distinct: Floats) -> bool:
    """Whether the largest, which would be the first to be rounded, are powers of short numbers."""
    sizes = np.sort(np.abs(distinct))[-_ENTRIES_EXAMINED:]
    with np.errstate(over="ignore"):
        roots = ((sizes ** (1 / degree)).astype(np.float32).astype(float) for degree in _DEGREES)
        powers = (np.prod([x] * degree, axis=0) for x, degree in zip(roots, _DEGREES, strict=True))
        return any((each == sizes).all() for each in powers)


def _is_even_grid(distinct: Floats) -> bool:
    """Rounding leaves one line in n with equal steps too, but its step or offset is long."""
    steps = np.diff(distinct)
    if len(steps) < _FEWEST_STEPS or (steps != steps[0]).any():
        return False
    is_noise = steps[0] <= 2 * SINGLE_ROUNDING * np.abs(distinct).max()
    is_offset_short = distinct[0] % (steps[0] / _PARTS_OF_A_STEP) == 0
    return bool(is_offset_short and not (is_noise or _goes_past_bit(_BITS_OF_A_STEP, steps).any()))


def _goes_past_bit(count: int, floats: Array) -> Mask:
    """Where a mantissa needs more bits than these. Those of a float32 end by bit 24."""
    return np.asarray(floats.view(np.int64) & (2 ** (53 - count) - 1) != 0)


def probability_roundings(
    values: Floats, narrow: NarrowNumbers | None, rows: Array | None
) -> Floats:
    """The relative size of one rounding in each probability, by its type or else by its bits.

    Distributions lie along the last axis, unless `rows` says to which each entry belongs.
    """
    is_single = np.zeros(values.shape, dtype=bool)
    if narrow and narrow.kind is np.float32:
        is_single = narrow.among(values)
    if not is_single.all():
        is_single = is_single | _in_widened_rows(values, ~is_single, rows)
    return np.where(is_single, SINGLE_ROUNDING, DOUBLE_ROUNDING)


def _in_widened_rows(values: Floats, is_double: Mask, rows: Array | None) -> Mask:
    """Exact numbers, such as 3¹³/4¹³, can have the bits of a float32. A rounded one also shows in a
    row that misses 1, or in entries that stand for short decimals or simple fractions."""
    could_be = _row_sums(is_double & _goes_past_bit(min(_DIGITS_BY_BITS), values), rows) > 0
    could_be &= _row_sums(_goes_past_bit(24, values), rows) == 0
    for bits, digits in _DIGITS_BY_BITS.items():
        if (is_long := could_be & _goes_past_bit(bits, values)).any():
            long = np.unique(values[is_long])[:_ENTRIES_EXAMINED].tolist()
            simple = sum(_is_rounded_from_simple(each, digits) for each in long)
            misses_1 = values.ndim > 0 and (could_be & (_row_sums(values, rows) != 1)).any()
            return np.asarray(could_be & (2 * simple >= len(long) or misses_1))
    return np.zeros(values.shape, dtype=bool)


def _row_sums(values: Array, rows: Array | None) -> Array:
    """For each entry, that of its row."""
    if rows is not None:
        return np.asarray(np.bincount(rows, values)[rows])
    return np.asarray(values.sum(axis=-1, keepdims=True) if values.ndim else values)


def _is_rounded_from_simple(single: float, digits: int) -> bool:
    simple = f"{single:.{digits}g}", Fraction(single).limit_denominator(_SIMPLE_DENOMINATOR)
    return any(float(np.float32(float(each))) == single for each in simple)
