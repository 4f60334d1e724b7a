"""Comparing working numbers. Exact ones always compare; floats only where their balls allow."""

from fractions import Fraction
from typing import Any

import numpy as np

from mvexact.arithmetic.numbers import Numbers, Working
from mvexact.arithmetic.systems import Array, Mask, System

# Covers the low part, and the rounding of the two additions in `limits`.
_OUTWARD = 2.0**-50


def _has_radius(working: Working) -> bool:
    return hasattr(working, "balls")


def limits(working: Working) -> tuple[Any, Any]:
    """Plain numbers below and above each entry, for `<`, `max` and sorting.

    Floats are good to a few roundings only, so subtract working numbers first and then compare.
    """
    if not _has_radius(working):
        return working, working
    high, _, radius = working.parts
    with np.errstate(invalid="ignore", over="ignore"):
        reach = radius + _OUTWARD * (abs(high) + radius)
        return np.fmax(high - reach, -np.inf), np.fmin(high + reach, np.inf)


def middle(working: Working) -> Any:
    """Plain numbers near the entries, to rank candidates by."""
    return working.high if _has_radius(working) else working


def surely_positive(working: Working) -> Any:
    """Where the true value is above 0, whatever the rounding."""
    return limits(working)[0] > 0


def is_sharp(working: Working, tolerance: float) -> bool:
    """Whether each entry, once exported, is within `tolerance` of its own size."""
    if not _has_radius(working):
        return True
    high, low, radius = np.abs(working.parts)
    return bool(np.all((radius + low <= tolerance * high) & np.isfinite(high)))


def widened(working: Working, reach: Any) -> Working:
    """Floats with `reach` added to their radius."""
    high, low, radius = working.parts
    return working.from_parts([high, low, (radius + reach) * (1 + _OUTWARD)])


def without_radius(working: Working) -> Working:
    """The middles of float balls, as numbers in their own right."""
    high, low, radius = working.parts
    return working.from_parts([high, low, np.zeros_like(radius)])


def as_fraction(number: Working) -> tuple[Fraction, Fraction]:
    """One finite number as a fraction, and how far from that the truth may be."""
    if not _has_radius(number):
        return Fraction(int(number.numerator), int(number.denominator)), Fraction(0)
    high, low, radius = map(Fraction, number.ball)
    return high + low, radius


def from_fraction(numbers: Numbers, number: Fraction) -> Working:
    """A fraction in working numbers; for floats, a ball around it."""
    if numbers.system is not System.FLOAT:
        return numbers.lift(number)
    high = float(number)
    low = float(number - Fraction(high))
    return widened(numbers.lift(high) + low, abs(low) * _OUTWARD)


def best_allowed(scores: Array, allowed: Mask) -> Array:
    """The position of each row's largest allowed score, the first if they tie."""
    if scores.dtype == object:
        return np.asarray(np.where(allowed, scores, scores.min() - 1).argmax(axis=1))
    lowest = -np.finfo(float).max
    return np.asarray(np.where(allowed, np.fmax(scores, lowest), -np.inf).argmax(axis=1))


def maximum(working: Working, allowed: Mask) -> tuple[Working, Array]:
    """The largest allowed entry in each row of a matrix, and its position."""
    rows = np.arange(len(allowed))
    best = best_allowed(middle(working), allowed)
    if not _has_radius(working):
        return working[rows, best], best
    # Entries that round to the same float may still differ.
    best = best_allowed((working - working[rows, best].reshape(-1, 1)).high, allowed)
    high, low, _ = working[rows, best].parts
    return working.from_parts([high, low, np.where(allowed, working.radius, 0).max(axis=1)]), best
