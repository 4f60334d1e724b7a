"""Comparing working numbers: exact ones always compare, and floats where their balls allow.

Each function is written here for exact numbers, and `floating/comparisons.py` registers what it
means for balls. *Plain* numbers are floats or rationals that support `<`, `max` and sorting.
"""

from enum import IntEnum
from fractions import Fraction
from functools import singledispatch
from typing import Any

import numpy as np

from mvexact.arithmetic.numbers import Working
from mvexact.arithmetic.systems import Array, Mask

NEAR_UNDERFLOW = 2.0**-900
"""An error this far below 1 and the array's scale passes in any entry, as underflow leaves one."""


class Grade(IntEnum):
    """What an error bound is within the tolerance of."""

    TOO_WIDE = 0
    NORMWISE = 1
    """The scale of the whole array."""
    ENTRYWISE = 2
    """Each entry's own size."""


@singledispatch
def limits(working: Working) -> tuple[Any, Any]:
    """Plain numbers below and above each entry.

    Float limits are a few roundings apart, so subtract working numbers first and then compare.
    """
    return working, working


@singledispatch
def middle(working: Working) -> Any:
    """Plain numbers near the entries, to rank candidates by."""
    return working


@singledispatch
def radius(working: Working) -> Any:
    """Floats that bound the error of each entry; 0 for exact numbers."""
    return np.zeros(getattr(working, "shape", ()))


@singledispatch
def with_radius(working: Working, radii: Any) -> Working:
    """The middles of the balls, with other radii. Exact numbers have none, and stay as they are."""
    return working


@singledispatch
def as_fraction(number: Any) -> tuple[Fraction, Fraction]:
    """One finite number as a fraction, and how far from that the truth may be."""
    return Fraction(int(number.numerator), int(number.denominator)), Fraction(0)


@singledispatch
def is_sharp(working: Working, tolerance: float) -> bool:
    """Whether each entry, once exported, is within `tolerance` of its own size."""
    return True


@singledispatch
def is_finite(working: Working) -> bool:
    """Whether no entry has overflowed or lost its error bound."""
    return True


@singledispatch
def maximum(working: Working, allowed: Mask) -> tuple[Working, Array]:
    """The largest allowed entry in each row of a matrix, and its position."""
    best = best_allowed(middle(working), allowed)
    return working[np.arange(len(allowed)), best], best


def widened(working: Working, error: Any) -> Working:
    """Balls with `error` added to their radii."""
    return with_radius(working, (radius(working) + error) * (1 + 2.0**-50))


def surely_positive(working: Working) -> Any:
    """Where the true value is above 0, whatever the rounding."""
    return limits(working)[0] > 0


def magnitudes(working: Working) -> tuple[Any, Any]:
    """Plain numbers below and above the absolute value of each entry."""
    lower, upper = limits(working)
    return np.maximum(np.maximum(lower, -upper), 0), np.maximum(upper, -lower)


def nearest_float(number: Any) -> float:
    """Of a plain number, which if exact may be beyond the range of floats."""
    return float(min(max(number, -(10**300)), 10**300))


def best_allowed(scores: Array, allowed: Mask) -> Array:
    """The position of each row's largest allowed score, the first if they tie."""
    if scores.dtype == object:
        return np.asarray(np.where(allowed, scores, scores.min() - 1).argmax(axis=1))
    lowest = -np.finfo(float).max
    return np.asarray(np.where(allowed, np.fmax(scores, lowest), -np.inf).argmax(axis=1))
