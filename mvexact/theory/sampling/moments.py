"""The mean and covariance of an estimator, from its jump system and up the precision ladder."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from mvexact.arithmetic.numbers import Numbers, Working
from mvexact.arithmetic.ordering import is_sharp, magnitudes, middle, radius
from mvexact.arithmetic.systems import Array, Scalar, frozen
from mvexact.core.certification import NaturalSize, scale_floor
from mvexact.core.evaluation import Evaluation
from mvexact.core.formulas import Formulas
from mvexact.core.precision import SCALE_FLOOR, Undecided, escalate
from mvexact.errors import Diverged, Inaccurate, LimitExceeded
from mvexact.linalg.interface import Precision
from mvexact.linalg.jump_systems import JumpSystem
from mvexact.theory.records import brief
from mvexact.theory.sampling.rounding import Unrounded, flush_to_zero

RECURSION_TOLERANCE = 1e-9
MAX_STEP_ENTRIES = 10**7
_COVARIANCE_TOLERANCE = 1e-6
"""A covariance with fewer digits of its own is computed again, around the mean."""
_TARGET_MARGIN = 16
_SMALLEST_SCALE = 1e-140
"""Below this, a square loses digits to underflow."""


@dataclass(frozen=True, eq=False, repr=False)
class Moments:
    """What infinitely many runs of an estimator would show.

    Attributes
    ----------
    target, mean, bias : ndarray
        (K,): what is estimated, the estimate's mean, and the mean minus the target.
    covariance : ndarray
        (K, K).
    mean_square_error : number
        E‖estimate − target‖².
    error_bound : float or None
        A proved bound on the error of `mean_square_error` and of each entry of `covariance`; 0 in
        exact numbers. None means that the accuracy of these moments was estimated, not proved.
    error_estimate : float
        That estimate; or `error_bound`, if there is one.
    """

    target: Array
    mean: Array
    bias: Array
    covariance: Array
    mean_square_error: Scalar
    error_bound: float | None = None
    error_estimate: float = math.nan

    def __repr__(self) -> str:
        shown = f"mean_square_error={brief(self.mean_square_error)}"
        if self.error_bound is None:
            shown += f", error_bound=None (not proved; estimated error {self.error_estimate:.0e})"
        return f"<Moments of {len(self.target)} coefficients: {shown}>"


class Recursion(NamedTuple):
    """An estimate as a centre plus x @ axes, for the last kept entries x of a jump system's z."""

    jump_system: Callable[[Formulas, Array], JumpSystem]
    """For a stored centre. Any gives the same moments, but one near the mean cancels least."""
    axes: Array | None = None
    """None stands for the identity."""


@dataclass(frozen=True)
class LinearEstimator:
    """Its recursions differ only in rounding. Each is followed if those before it lack digits."""

    evaluation: Evaluation
    recursions: list[Recursion]
    target: Array
    unrounded_target: Unrounded
    natural_size: NaturalSize

    def moments(self, centre: Array, tolerance: float, *, only_total: bool = False) -> Moments:
        """Proved if that is affordable, and else estimated; `Inaccurate` if neither will do.

        Unless `only_total`, a result that is tiny beside the rewards, or a covariance beside the
        squared bias, goes on up the ladder for digits of its own.
        """
        certify, mean, nearest_miss = self.evaluation.certify, centre, math.inf
        process = certify.formulas.process

        def follow(recursion: Recursion, formulas: Formulas) -> Moments:
            nonlocal mean, nearest_miss
            target = self.unrounded_target.at(formulas)
            system = recursion.jump_system(formulas, centre)
            for second, is_proved in system.second_moments(tolerance):
                around = partial(_WorkingMoments.of, formulas, second, centre, recursion.axes)
                if (found := around(target)).is_blurred_by(target, tolerance):
                    found = around(self.unrounded_target.sharpest)
                found = found.converted(formulas.numbers, process.numbers)
                if is_proved and all(is_sharp(each, 0) for each in found):
                    return Moments(self.target, *found.exported(process.numbers), 0, 0)
                overall, of_covariance = found.relative_errors(tolerance, self._floor)
                mean, nearest_miss = process.numbers.export(found.mean), min(nearest_miss, overall)
                if overall <= tolerance:
                    error = max(map(_error, (found.covariance, found.mean_square_error)))
                    stored = found.exported(process.numbers)
                    moments = Moments(self.target, *stored, error if is_proved else None, error)
                    has_digits = is_sharp(found.mean_square_error, 2 * tolerance)
                    has_digits &= of_covariance <= max(tolerance, _COVARIANCE_TOLERANCE)
                    if only_total or has_digits:
                        return moments
                    raise Undecided(moments)
            raise Undecided

        def attempt(precision: Precision) -> Moments:
            nonlocal centre
            acceptable: list[Moments] = []
            for recursion in self.recursions:
                try:
                    return follow(recursion, certify.at(precision))
                except Undecided as doubt:
                    if doubt.acceptable is not None:
                        acceptable.append(doubt.acceptable)
                except LimitExceeded:
                    if not acceptable:
                        raise
            centre = mean
            raise Undecided(min(acceptable, key=lambda each: each.error_estimate, default=None))

        # The recursion is too long to repeat for a few more digits, so it starts high.
        with np.errstate(all="ignore"):
            return escalate(
                process, attempt, lambda: _refusal(nearest_miss, tolerance), Precision.EXTENDED
            )

    def _floor(self) -> float:
        """The least scale of a root-mean-square error; its square is that of other results."""
        formulas = self.evaluation.certify.at(Precision.EXTENDED)
        return scale_floor(formulas, self.natural_size, from_start=True) / math.sqrt(SCALE_FLOOR)


class _WorkingMoments(NamedTuple):
    """The fields of `Moments`, in working numbers."""

    mean: Working
    bias: Working
    covariance: Working
    mean_square_error: Working

    @staticmethod
    def of(
        formulas: Formulas, second: Working, centre: Array, axes: Array | None, target: Working
    ) -> "_WorkingMoments":
        part, origin = slice(-len(centre), None), formulas.numbers.lift(centre)
        offset = second[0, part]
        covariance = second[part, part] - offset[:, None] * offset
        if axes is not None:
            change = formulas.numbers.lift(axes)
            offset, covariance = offset @ change, change.T @ covariance @ change
        bias = flush_to_zero(offset + (origin - target))
        total = flush_to_zero(covariance[np.diag_indices(len(centre))].sum()) + (bias * bias).sum()
        return _WorkingMoments(origin + offset, bias, flush_to_zero(covariance), total)

    def is_blurred_by(self, target: Working, tolerance: float) -> bool:
        """Whether the target's own error could take much of the tolerance. Exact ones have none."""
        error = _TARGET_MARGIN * radius(target).max()
        return bool(error and error > tolerance * _least_size(self.mean_square_error) ** 0.5)

    def converted(self, old: Numbers, new: Numbers) -> "_WorkingMoments":
        if old is new:
            return self
        return _WorkingMoments(*(new.lift(np.asarray(old.export(each), object)) for each in self))

    def exported(self, numbers: Numbers) -> tuple[Array, Array, Array, Scalar]:
        mean, bias, covariance, total = map(numbers.export, self)
        return frozen(mean), frozen(bias), frozen(covariance), total

    def relative_errors(self, tolerance: float, floor: Callable[[], float]) -> tuple[float, float]:
        """Against the root-mean-square error or `floor`; and the covariance's against itself."""
        if not np.isfinite(middle(self.mean_square_error)):
            raise Diverged(
                "the second moments grow past the range of floats. Lower the step size, or "
                "rescale the features and rewards."
            )
        spread, error = _least_size(self.covariance) ** 0.5, _error(self.covariance)
        is_clear = (
            spread > _SMALLEST_SCALE and _error(self.bias) + error / spread < tolerance * spread
        )
        least = 0 if is_clear else floor()
        scale = max(_least_size(self.mean_square_error) ** 0.5, spread, least)
        if least > 0 and scale < _SMALLEST_SCALE:
            raise Inaccurate("the second moments fall below the range of floats. Rescale rewards.")
        spread, scale = max(spread, least, _SMALLEST_SCALE), max(scale, _SMALLEST_SCALE)
        second = max(error, _error(self.mean_square_error)) / scale / scale
        return max(_error(self.bias) / scale, second), error / spread / spread


def _least_size(working: Working) -> float:
    return float(magnitudes(working)[0].max())


def _error(working: Working) -> float:
    """The largest error of an entry, once it is rounded."""
    return abs(float(magnitudes(working - middle(working))[1].max()))


def _refusal(error: float, tolerance: float) -> Inaccurate:
    advice = f"Pass tolerance={2 * error:.1e} to accept that, or use" if error < 0.1 else "Use"
    return Inaccurate(
        f"the moments are known only to {error:.1e} of their size, against a tolerance of "
        f"{tolerance:.0e}. {advice} fewer steps."
    )
