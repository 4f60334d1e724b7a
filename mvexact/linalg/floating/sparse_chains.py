"""A sparse matrix in double-double, and its resolvent, bounded by the residual alone."""

import numpy as np
from scipy.sparse import csr_array

from mvexact.arithmetic.floating.ball_arrays import BallArray
from mvexact.arithmetic.floating.balls import UP, U
from mvexact.arithmetic.systems import Array, Floats, Mask, frozen
from mvexact.lazy import lazy
from mvexact.linalg.floating import residuals
from mvexact.linalg.floating.chains import (
    CAREFUL_TARGET,
    DenseChain,
    DenseResolvent,
    FloatChain,
    FloatResolvent,
)
from mvexact.linalg.floating.refinement import MAX_ROUNDS, PATIENCE, absorb
from mvexact.linalg.floating.sparse import SparseInverse

QUICK_TARGET = 2.0**-59
_MARGIN = 100  # iteration measures its residual in another norm than the bound does
STALLED = 2.0**-44
LAST_RESORT_DENSE_STATES = 4096


class SparseChain(FloatChain):
    def __init__(
        self, starts: Array, columns: Array, high: Floats, low: Floats, entry_error: float
    ) -> None:
        self.states = len(starts) - 1
        self.matrix = starts, columns, high, low, entry_error
        # Read-only, since SciPy may sort a matrix in place, and both parts share their columns.
        self.high, self.low = (
            csr_array((frozen(part[:]), frozen(columns[:]), starts), shape=(self.states,) * 2)
            for part in (high, low)
        )

    def as_dense(self) -> DenseChain:
        highs, lows = (part.toarray().reshape(1, -1) for part in (self.high, self.low))
        return DenseChain(highs, lows, self.states, self.matrix[-1])

    def resolvent(self, discount: BallArray, stopped: Mask | None = None) -> "SparseResolvent":
        return SparseResolvent(self, discount, stopped)


class SparseResolvent(FloatResolvent):
    """Refines an inexact inverse of any kind, and changes route if the bound will not come down."""

    def __init__(self, chain: SparseChain, discount: BallArray, stopped: Mask | None) -> None:
        super().__init__(chain.states, discount, stopped)
        self._matrix = chain.matrix
        self._chain, self._arguments = chain, (discount, stopped)
        self._dense: DenseResolvent | None = None
        self._inverse = SparseInverse(chain.high, self._discount[0], self._slack[0], self._stopped)

    def refined(self, known: BallArray, left: bool, careful: bool) -> BallArray:
        vectors = known.balls.reshape(3, -1, self._states)
        rows = vectors.transpose(1, 0, 2)
        solutions = [self._solution(vector, left, careful) for vector in rows]
        return BallArray(np.concatenate([np.empty((3, 0)), *solutions], axis=1), known.shape)

    def solve_from(self, guess: Floats, rewards: BallArray, careful: bool = False) -> BallArray:
        return BallArray(
            self._solution(rewards.balls, False, careful, np.array(guess)), rewards.shape
        )

    def _solution(
        self, known: Floats, left: bool, careful: bool, guess: Floats | None = None
    ) -> Floats:
        while self._dense is None:
            solution = self._refine(known, left, careful, guess)
            if not careful or not self._has_stalled(solution, known) or not self._change_route():
                return solution
        return self._dense.refined(BallArray(known.copy(), (self._states,)), left, careful).balls

    def _refine(self, known: Floats, left: bool, careful: bool, guess: Floats | None) -> Floats:
        target = CAREFUL_TARGET if careful else QUICK_TARGET
        if left and not careful:
            # A distribution's entries shrink as 1/S, while the bound on each is that of their sum.
            target = min(target * self._states, 2.0**-46)
        residual, total, best = known.copy(), np.empty(known.shape), np.empty(known.shape)
        patience, reduction = PATIENCE, 0.0
        for index in range(MAX_ROUNDS):
            step = self._inverse.solve(residual[0], left, reduction) if guess is None else guess
            guess = None
            bound = self._error_bound(self._subtract(step, left, residual), left, careful)
            patience = absorb(
                total,
                best,
                step,
                np.full(len(step), bound),
                index,
                patience,
                target,
                False,
                self._underflow,
            )
            if not patience:
                break
            wanted = target * float(np.abs(total[0]).max())
            reduction = min(wanted / bound / _MARGIN, 1e-4) if 0 < bound < np.inf else 0.0
        return best

    def _subtract(self, step: Floats, left: bool, residual: Floats) -> Floats:
        """Take a step's effect off the residual, and bound each entry of what is left."""
        if left:
            advanced = np.empty_like(residual)
            residuals.advance(*self._matrix, self._stopped, step, advanced)
            residuals.subtract_left(self._discount, step, advanced, residual)
        else:
            residuals.subtract_right(
                *self._matrix, self._discount, self._slack, self._stopped, step[None], residual
            )
        with np.errstate(all="ignore"):
            return np.asarray((np.abs(residual[0]) + residual[2]) * UP)

    def _error_bound(self, sizes: Floats, left: bool, careful: bool) -> float:
        largest = float(sizes.max())
        if not 0 < largest < np.inf:
            return largest
        if not left:
            return largest * self.horizon * UP
        bound = float((sizes / largest).sum()) * (1 + (self._states + 4) * U) * self.horizon
        return largest * (min(bound, self._largest_column_sum) if careful else bound) * UP

    def _has_stalled(self, solution: Floats, known: Floats) -> bool:
        inherited = float(known[2].max()) * self._states * self.horizon
        allowed = STALLED * float(np.abs(solution[0]).max()) + inherited
        return not solution[2].max() <= allowed < np.inf

    def _change_route(self) -> bool:
        for stale in ("horizon", "_largest_column_sum"):
            vars(self).pop(stale, None)
        if self._inverse.change_route():
            return True
        if self._states <= LAST_RESORT_DENSE_STATES:
            self._dense = self._chain.as_dense().resolvent(*self._arguments)
        return self._dense is not None

    def _longest_episode(self) -> float:
        return self._largest_sum(left=False) if self._dense is None else self._dense.horizon

    @lazy
    def _largest_column_sum(self) -> float:
        return self._largest_sum(left=True)

    def _largest_sum(self, left: bool) -> float:
        # If At ≥ 1 − r in every entry, then A⁻¹1 is at most t/(1 − r).
        ones, largest = BallArray.of(np.ones(self._states)).balls, 0.0
        for _ in range(8):
            step = self._inverse.solve(ones[0], left, 0)
            sizes = self._subtract(step, left, ones)
            largest += abs(float(step.max()))
            if sizes.max() < 0.5:
                return largest / (1 - float(sizes.max())) * UP
        return np.inf
