"""What the functions of `arithmetic/ordering.py` mean for ball arrays."""

from fractions import Fraction
from typing import Any

import numpy as np

from mvexact.arithmetic import ordering
from mvexact.arithmetic.floating.ball_arrays import BallArray
from mvexact.arithmetic.systems import Array, Floats, Mask
from mvexact.compiled import loop

# Covers the low part, and the rounding of the two additions in `_fill_limits`.
_OUTWARD = 2.0**-50


@ordering.limits.register
def _limits(balls: BallArray) -> tuple[Floats, Floats]:
    ends = np.empty((2, balls.balls.shape[1]))
    _fill_limits(balls.balls, ends)
    lower, upper = ends.reshape(2, *balls.shape)
    return lower, upper


@loop
def _fill_limits(balls: Floats, ends: Floats) -> None:
    for i in range(balls.shape[1]):
        high, radius = balls[0, i], balls[2, i]
        error = radius + _OUTWARD * (abs(high) + radius)
        lower, upper = high - error, high + error
        ends[0, i] = lower if lower > -np.inf else -np.inf  # as NaN is not
        ends[1, i] = upper if upper < np.inf else np.inf


@ordering.middle.register
def _middle(balls: BallArray) -> Floats:
    return balls.high


@ordering.radius.register
def _radius(balls: BallArray) -> Floats:
    return balls.radius


@ordering.with_radius.register(BallArray)
def _with_radius(balls: BallArray, radii: Any) -> BallArray:
    high, low, _ = balls.parts
    return BallArray.from_parts([high, low, np.broadcast_to(radii, balls.shape)])


@ordering.as_fraction.register
def _as_fraction(number: BallArray) -> tuple[Fraction, Fraction]:
    high, low, radius = map(Fraction, number.ball)
    return high + low, radius


@ordering.is_sharp.register
def _is_sharp(balls: BallArray, tolerance: float) -> bool:
    high, low, radius = np.abs(balls.parts)
    return bool(np.all((radius + low <= tolerance * high) & np.isfinite(high)))


@ordering.is_finite.register
def _is_finite(balls: BallArray) -> bool:
    return bool(np.isfinite(balls.balls).all())


@ordering.maximum.register(BallArray)
def _maximum(balls: BallArray, allowed: Mask) -> tuple[BallArray, Array]:
    rows = np.arange(len(allowed))
    best = ordering.best_allowed(balls.high, allowed)
    # Entries that round to the same float may still differ.
    best = ordering.best_allowed((balls - balls[rows, best].reshape(-1, 1)).high, allowed)
    return _with_radius(balls[rows, best], np.where(allowed, balls.radius, 0).max(axis=1)), best
