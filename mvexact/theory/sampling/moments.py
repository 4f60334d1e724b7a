"""The mean and covariance of a random vector, beside the vector that it estimates."""

from dataclasses import dataclass

import numpy as np

from mvexact.arithmetic.systems import Array, Floats, Scalar, System, frozen
from mvexact.errors import Diverged, Inaccurate
from mvexact.solvers.evaluation import Evaluation
from mvexact.solvers.formulas import Formulas
from mvexact.theory.records import brief
from mvexact.theory.sampling.jumps import Jumps, Schedule

RECURSION_TOLERANCE = 1e-9
MAX_STEP_ENTRIES = 10**7
_LEAST_SCALE = 1e-6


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


def finest_formulas(evaluation: Evaluation) -> Formulas:
    """A recursion has no second try, so its inputs get every digit at once."""
    certify = evaluation.certify
    return certify.careful if evaluation.system is System.FLOAT else certify.quick


def moments_of(
    jumps: Jumps, schedule: Schedule, centre: Array, target: Array, size: float, tolerance: float
) -> Moments:
    """The last kept entries of z are the estimate minus `centre`; `size` is its natural size."""
    numbers, part = jumps.numbers, slice(-len(centre), None)
    stored, errors = jumps.moments(schedule)
    if errors is not None:
        _require_accuracy(stored[part, part], errors[0, part], errors[part, part], size, tolerance)
    offset, square = numbers.lift(stored[0, part]), numbers.lift(stored[part, part])
    mean = numbers.lift(centre) + offset
    bias = offset + (numbers.lift(centre) - numbers.lift(target))
    covariance = square - offset[:, None] * offset
    diagonal = np.diag_indices(len(centre))
    error = numbers.export((covariance[diagonal] + bias * bias).sum())
    spread = numbers.export(covariance)
    if errors is not None:
        spread[diagonal] = spread[diagonal].clip(0)
    exported = (frozen(numbers.export(vector)) for vector in (mean, bias))
    return Moments(target, next(exported), next(exported), frozen(spread), error)


def _require_accuracy(
    square: Floats, mean_errors: Floats, square_errors: Floats, size: float, tolerance: float
) -> None:
    if not np.isfinite(square).all():
        raise Diverged(
            "the second moments grow past the range of floats. Lower step_size, or rescale the "
            "features and rewards."
        )
    scale = max(float(abs(square).max()) ** 0.5, _LEAST_SCALE * size, 1e-140)
    shortfall = float(np.max([mean_errors.max() / scale, square_errors.max() / scale / scale]))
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
