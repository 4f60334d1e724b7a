"""The sparse route: any approximate inverse proposes steps, and the residual bounds the error."""

from functools import partial
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from mvexact.arithmetic.floating.ball_arrays import BallArray
from mvexact.arithmetic.floating.balls import UP, U
from mvexact.arithmetic.systems import Array, Floats, Mask, frozen
from mvexact.compiled import one_blas_thread
from mvexact.lazy import lazy
from mvexact.linalg.floating import residuals
from mvexact.linalg.floating.components.inverse import SparseInverse
from mvexact.linalg.floating.matrices import EXTENDED_TARGET, FloatMatrix, FloatResolvent
from mvexact.linalg.floating.refinement import (
    BEST,
    RESIDUAL,
    SPARE,
    STEP,
    SUM,
    refinement,
    work_array,
)
from mvexact.linalg.interface import Precision

_STANDARD_TARGET = 2.0**-59
_NORM_MARGIN = 100  # iteration measures its residual in another norm than the bound does
_STALLED = 2.0**-44
_BEYOND_REFINEMENT = 1e30
"""Over episodes this long, no method's residual is small enough to bound anything."""


class SparseMatrix(FloatMatrix):
    def __init__(
        self, starts: Array, columns: Array, high: Floats, low: Floats, entry_error: float
    ) -> None:
        self.states = len(starts) - 1
        self.entries = starts, columns, high, low, entry_error
        # Read-only, since SciPy may sort a matrix in place, and the low parts share its columns.
        rows = frozen(high[:]), frozen(columns[:]), starts
        self.rounded = csr_array(rows, shape=(self.states,) * 2)

    def resolvent(self, discount: Any, stopped: Mask | None = None) -> "SparseResolvent":
        return SparseResolvent(self, discount, stopped)


class SparseResolvent(FloatResolvent):
    """Above the standard precision, it changes method if the bound will not come down."""

    _is_beyond_refinement = False

    def __init__(self, matrix: SparseMatrix, discount: BallArray, stopped: Mask | None) -> None:
        super().__init__(matrix, discount, stopped)
        with one_blas_thread():
            self._inverse = SparseInverse(
                matrix.rounded, self._discount[0], self._leak[0], self._stopped
            )

    def _refined(self, known: BallArray, left: bool, guess: Floats | None) -> BallArray:
        vectors = known.balls.reshape(3, -1, self._states).transpose(1, 0, 2)
        with one_blas_thread():
            solutions = [self._solution(vector, left, guess) for vector in vectors]
        return BallArray(np.concatenate([np.empty((3, 0)), *solutions], axis=1), known.shape)

    @lazy
    def _entrywise(self) -> Any:
        from mvexact.linalg.floating.stages import Solve, StagedInverse

        def refined(entries: Any, stopped: Mask) -> Solve:
            part = SparseResolvent(SparseMatrix(*entries), discount, stopped)
            part.precision = Precision.EXTENDED
            return partial(part._refined, guess=None)

        discount = BallArray(np.array(self._discount)[:, None], ())
        system = self._matrix.entries, self._discount, self._leak, self._stopped
        return StagedInverse(*system, self._inverse.components, refined)

    def _solution(self, known: Floats, left: bool, guess: Floats | None) -> Floats:
        is_standard = self.precision is Precision.STANDARD
        target = _STANDARD_TARGET if is_standard else EXTENDED_TARGET
        if left and is_standard:
            # A distribution's entries shrink as 1/S, while the bound on each is that of their sum.
            target = min(target * self._states, 2.0**-46)
        refine = refinement(self._next_step)
        while True:
            work = work_array(known)
            refine((left, guess, target), work, target, False, self._underflow)
            if is_standard or not self._has_stalled(work[BEST], known) or not self._change_method():
                return np.array(work[BEST])

    def _next_step(self, task: tuple[bool, Floats | None, float], index: int, work: Floats) -> bool:
        (left, guess, target), (step, errors, _) = task, work[STEP]
        reduction = 0.0
        if index and 0 < errors[0] < np.inf:
            wanted = target * float(np.abs(work[SUM, 0]).max())
            reduction = min(wanted / errors[0] / _NORM_MARGIN, 1e-4)
        if index or guess is None:
            step[:] = self._inverse.solve(work[RESIDUAL, 0], left, reduction)
        else:
            step[:] = guess
        errors[:] = self._error_bound(self._subtract(left, work), left)
        return True

    def _subtract(self, left: bool, work: Floats) -> Floats:
        """Take the step's effect off the residual, and bound each entry of what is left."""
        entries, step, residual = self._matrix.entries, work[STEP, 0], work[RESIDUAL]
        if left:
            residuals.advance(*entries, self._stopped, step, work[SPARE])
            residuals.subtract_left(self._discount, step, work[SPARE], residual)
        else:
            residuals.subtract_right(
                *entries, self._discount, self._leak, self._stopped, step[None], residual
            )
        with np.errstate(all="ignore"):
            return np.asarray((np.abs(residual[0]) + residual[2]) * UP)

    def _error_bound(self, residual_sizes: Floats, left: bool) -> float:
        largest = float(residual_sizes.max())
        if not 0 < largest < np.inf:
            return largest
        amplification = self._horizon
        if left:
            amplification *= float((residual_sizes / largest).sum()) * (1 + (self._states + 4) * U)
            if self.precision is not Precision.STANDARD:
                amplification = min(amplification, self._largest_column_sum)
        return largest * amplification * UP

    def _has_stalled(self, solution: Floats, known: Floats) -> bool:
        inherited = float(known[2].max()) * self._states * self._horizon
        allowed = _STALLED * float(np.abs(solution[0]).max()) + inherited
        return not solution[2].max() <= allowed < np.inf

    def _change_method(self) -> bool:
        if self._is_beyond_refinement:
            return False
        for stale in ("_horizon", "_largest_column_sum"):
            vars(self).pop(stale, None)
        return self._inverse.change_method()

    def _longest_episode(self) -> float:
        return self._largest_sum(left=False)

    @lazy
    def _largest_column_sum(self) -> float:
        return self._largest_sum(left=True)

    def _largest_sum(self, left: bool) -> float:
        """Of the inverse's rows or columns. If At ≥ 1 − r throughout, then A⁻¹1 ≤ t/(1 − r)."""
        work, largest = work_array(BallArray.of(np.ones(self._states)).balls), 0.0
        for _ in range(8):
            work[STEP, 0] = self._inverse.solve(work[RESIDUAL, 0], left, 0)
            largest += abs(float(work[STEP, 0].max()))
            if (rest := float(self._subtract(left, work).max())) < 0.5:
                return largest / (1 - rest) * UP
        self._is_beyond_refinement = _BEYOND_REFINEMENT < largest < np.inf
        return np.inf
