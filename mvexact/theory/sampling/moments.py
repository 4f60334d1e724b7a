"""The mean and covariance of a random vector, beside the vector that it estimates."""

from dataclasses import dataclass

import numpy as np

from mvexact.arithmetic.numbers import Working
from mvexact.arithmetic.ordering import widened
from mvexact.arithmetic.systems import Array, Scalar, System, frozen
from mvexact.errors import Diverged, Inaccurate
from mvexact.theory.records import brief
from mvexact.theory.sampling.jumps import Jumps, Schedule

RECURSION_TOLERANCE = 1e-9
MAX_STEP_ENTRIES = 10**7
_LEAST_SCALE = 1e-6
_SMALLEST_ROOT = 1e-140
_LAST_DIGIT = 2.0**-52


@dataclass(frozen=True, eq=False, repr=False)
class Moments:
    """What infinitely many runs of an estimator would show."""

    target: Array
    mean: Array
    bias: Array
    covariance: Array
    mean_square_error: Scalar
    """E‖estimate − target‖²."""

    def __repr__(self) -> str:
        error = brief(self.mean_square_error)
        return f"<Moments of {len(self.target)} coefficients: mean_square_error={error}>"


def without_dust(working: Working) -> Working:
    """Floats that cannot be told from 0 become 0, so that no variance comes out negative."""
    if not hasattr(working, "radius"):
        return working
    size = abs(working.high)
    is_dust = (size <= working.radius) & np.isfinite(working.radius)
    return widened(working * ~is_dust, np.where(is_dust, 2 * working.radius, 0))


def moments_of(
    jumps: Jumps, schedule: Schedule, centre: Array, target: Array, size: float, tolerance: float
) -> Moments:
    """The last kept entries of z are the estimate minus `centre`; `size` is its natural size."""
    numbers, part = jumps.numbers, slice(-len(centre), None)
    found = jumps.moments(schedule, tolerance)
    offset, square = found[0, part], found[part, part]
    if numbers.system is System.FLOAT:
        _require_accuracy(offset, square, size, tolerance)
    mean = numbers.lift(centre) + offset
    bias = offset + (numbers.lift(centre) - numbers.lift(target))
    covariance = without_dust(square - offset[:, None] * offset)
    error = (covariance[np.diag_indices(len(centre))] + bias * bias).sum()
    mean, bias, covariance = (frozen(numbers.export(each)) for each in (mean, bias, covariance))
    return Moments(target, mean, bias, covariance, numbers.export(error))


def _require_accuracy(mean: Working, square: Working, size: float, tolerance: float) -> None:
    if not np.isfinite(square.high).all():
        raise Diverged(
            "the second moments grow past the range of floats. Lower step_size, or rescale the "
            "features and rewards."
        )
    scale = max(float(abs(square.high).max()) ** 0.5, _LEAST_SCALE * size)
    if 0 < scale < _SMALLEST_ROOT:
        raise Inaccurate("the second moments fall below the range of floats. Rescale the rewards.")
    scale = scale or _SMALLEST_ROOT
    errors = float(mean.radius.max()) / scale, float(square.radius.max()) / scale / scale
    shortfall = float(np.max(errors)) + _LAST_DIGIT
    if not shortfall <= tolerance:
        advice = (
            f"Pass tolerance={2 * shortfall:.1e} to accept that, or use"
            if shortfall < 0.1
            else "Use"
        )
        raise Inaccurate(
            f"the moments are known only to {shortfall:.1e} of their size, against a tolerance of "
            f"{tolerance:.0e}. {advice} fewer steps."
        )
