"""A policy's matrix in double-double, and its resolvent on the dense or the sparse routes."""

from abc import abstractmethod
from itertools import islice
from typing import Any

import numpy as np

from mvexact.arithmetic.floating import elimination, residuals
from mvexact.arithmetic.floating.balls import TINY, UP, U
from mvexact.arithmetic.floating.refinement import Corrections, refine
from mvexact.arithmetic.floating.wide import Wide
from mvexact.arithmetic.lazy import lazy
from mvexact.arithmetic.numbers import Chain, Resolvent
from mvexact.arithmetic.systems import Array, Floats, Mask

# Relative errors to refine to. The quick ones leave room for what formulas cancel afterwards.
DENSE_TARGET = 2.0**-56
SPARSE_TARGET = 2.0**-62
CAREFUL_TARGET = 2.0**-100
STALLED = 2.0**-44

LAST_RESORT_DENSE_STATES = 4096

_ONE = Wide.of(1)


class FloatChain(Chain):
    def __init__(
        self,
        states: int,
        starts: Array | None,
        columns: Array | None,
        high: Floats,
        low: Floats,
        entry_error: float,
    ) -> None:
        self.states = states
        self.matrix = starts, columns, high, low, entry_error

    def advance(self, distribution: Wide) -> Wide:
        parts = distribution.balls.reshape(3, -1, self.states)
        running = np.zeros(self.states, dtype=bool)
        high, low, radius = (
            Wide(residuals.advance(*self.matrix, running, part), distribution.shape)
            for part in parts
        )
        result: Wide = high + low
        result.balls[2] += (radius.balls[0] + radius.balls[2]) * UP
        return result


class DenseChain(FloatChain):
    """A stack of (S, S) matrices, one for each policy of a batch."""

    def __init__(self, high: Floats, low: Floats, entry_error: float) -> None:
        super().__init__(high.shape[1], None, None, high.ravel(), low.ravel(), entry_error)
        self.high = high

    def resolvent(self, discount: Wide, stopped: Mask | None = None) -> "DenseResolvent":
        return DenseResolvent(self, discount, stopped)


class SparseChain(FloatChain):
    def __init__(
        self, starts: Array, columns: Array, high: Floats, low: Floats, entry_error: float
    ) -> None:
        super().__init__(len(starts) - 1, starts, columns, high, low, entry_error)
        self.high = high

    def as_scipy(self, part: Floats) -> Any:
        from scipy.sparse import csr_array

        starts, columns, *_ = self.matrix
        return csr_array((part, columns, starts), shape=(self.states, self.states))

    def as_dense(self) -> DenseChain:
        *_, high, low, entry_error = self.matrix
        high, low = (self.as_scipy(part).toarray()[None] for part in (high, low))
        return DenseChain(high, low, entry_error)

    def resolvent(self, discount: Wide, stopped: Mask | None = None) -> "SparseResolvent":
        return SparseResolvent(self, discount, stopped)


class FloatResolvent(Resolvent):
    entrywise: bool
    quick_target: float

    def __init__(self, chain: FloatChain, discount: Wide, stopped: Mask | None) -> None:
        self._chain = chain
        self._stopped = np.zeros(chain.states, dtype=bool) if stopped is None else stopped.copy()
        self._discount = discount.ball
        self._slack = (_ONE - discount).ball

    def solve(self, rewards: Wide, careful: bool = False) -> Wide:
        return self._refined(rewards, False, careful)

    def solve_left(self, initial: Wide, careful: bool = False) -> Wide:
        return self._refined(initial, True, careful)

    @lazy
    def horizon(self) -> float:
        """A bound on the largest row sum of the inverse: 1/(1−γ), or the longest mean episode."""
        slack, _, radius = self._slack
        return float(UP / (slack - radius)) if slack > radius else self._longest_episode()

    def _refined(self, known: Wide, left: bool, careful: bool) -> Wide:
        target = self._target(left, careful)
        corrections = self._corrections(known.balls.copy(), left, careful)
        underflow = (self._chain.states + 1) ** 2 * self.horizon * TINY
        size = known.balls.shape[1]
        return Wide(refine(corrections, size, target, self.entrywise, underflow), known.shape)

    def _target(self, left: bool, careful: bool) -> float:
        return CAREFUL_TARGET if careful else self.quick_target

    def _subtract(self, steps: Floats, left: bool, residual: Floats) -> None:
        matrix = self._chain.matrix
        if left:
            advanced = residuals.advance(*matrix, self._stopped, steps)
            residuals.subtract_left(self._discount, steps, advanced, residual)
        else:
            residuals.subtract_right(
                *matrix, self._discount, self._slack, self._stopped, steps, residual
            )

    @abstractmethod
    def _corrections(self, residual: Floats, left: bool, careful: bool) -> Corrections: ...

    @abstractmethod
    def _longest_episode(self) -> float: ...


class DenseResolvent(FloatResolvent):
    """Subtraction-free factors, which bound the error of each entry on its own."""

    entrywise = True
    quick_target = DENSE_TARGET

    def __init__(self, chain: DenseChain, discount: Wide, stopped: Mask | None) -> None:
        super().__init__(chain, discount, stopped)
        slack, _, radius = self._slack
        self._factors = elimination.factorize(chain.high, self._discount[0], slack, self._stopped)
        slack_error = radius / slack if slack else 0.0
        self._accuracy = elimination.relative_error(chain.states) + 4 * chain.states * slack_error

    def _corrections(self, residual: Floats, left: bool, careful: bool) -> Corrections:
        while True:
            steps, errors = elimination.substitute(self._factors, left, residual, self._accuracy)
            yield steps, errors
            self._subtract(steps, left, residual)

    def _longest_episode(self) -> float:
        ones = Wide.of(np.ones(self._factors.shape[:2])).balls
        steps, errors = elimination.substitute(self._factors, False, ones, self._accuracy)
        return float((steps + errors).max()) * UP


class SparseResolvent(FloatResolvent):
    """An inexact inverse of any kind, with an error bound from the residual alone."""

    entrywise = False
    quick_target = SPARSE_TARGET

    def __init__(self, chain: SparseChain, discount: Wide, stopped: Mask | None) -> None:
        from mvexact.arithmetic.floating.sparse import SparseInverse

        super().__init__(chain, discount, stopped)
        self._as_dense = lambda: chain.as_dense().resolvent(discount, stopped)
        self._dense: DenseResolvent | None = None
        self._inverse = SparseInverse(
            chain.as_scipy(chain.high), self._discount[0], self._slack[0], self._stopped
        )

    def _refined(self, known: Wide, left: bool, careful: bool) -> Wide:
        while self._dense is None:
            solution = super()._refined(known, left, careful)
            if not careful or not self._has_stalled(solution, known) or not self._change_route():
                return solution
        return self._dense._refined(known, left, careful)

    def _has_stalled(self, solution: Wide, known: Wide) -> bool:
        inherited = float(known.radius.max(initial=0)) * self._chain.states * self.horizon
        allowed = STALLED * float(np.abs(solution.high).max(initial=0)) + inherited
        return not solution.radius.max(initial=0) <= allowed < np.inf

    def _change_route(self) -> bool:
        vars(self).pop("horizon", None)
        if self._inverse.change_route():
            return True
        if self._chain.states <= LAST_RESORT_DENSE_STATES:
            self._dense = self._as_dense()
        return self._dense is not None

    def _steps(self, residual: Floats, left: bool) -> Corrections:
        """Each step, with a bound on each entry of the residual that it leaves."""
        while True:
            known = residual[0].reshape(-1, self._chain.states)
            steps = np.array([self._inverse.solve(vector, left) for vector in known])
            self._subtract(steps, left, residual)
            yield steps, (np.abs(residual[0]) + residual[2]).reshape(known.shape) * UP

    def _corrections(self, residual: Floats, left: bool, careful: bool) -> Corrections:
        for steps, sizes in self._steps(residual, left):
            with np.errstate(all="ignore"):
                largest = sizes.max(axis=1)
                norms = sizes.sum(axis=1) * (1 + sizes.shape[1] * U) if left else largest
                bounds = norms * self.horizon
                if left and careful:
                    bounds = np.fmin(bounds, largest * self._largest_column_sum)
                bounds = np.where(largest == 0, 0, bounds * UP)
            yield steps, np.repeat(bounds, steps.shape[1]).reshape(steps.shape)

    def _target(self, left: bool, careful: bool) -> float:
        # A distribution's entries shrink as 1/S, while the bound on each is that of their sum.
        if left and not careful:
            return min(SPARSE_TARGET * self._chain.states, 2.0**-46)
        return super()._target(left, careful)

    def _longest_episode(self) -> float:
        return self._largest_sum(left=False)

    @lazy
    def _largest_column_sum(self) -> float:
        return self._largest_sum(left=True)

    def _largest_sum(self, left: bool) -> float:
        # If At ≥ 1 − r in every entry, then A⁻¹1 is at most t/(1 − r).
        ones, largest = Wide.of(np.ones(self._chain.states)).balls, 0.0
        for steps, sizes in islice(self._steps(ones, left), 8):
            largest += abs(float(steps.max()))
            if sizes.max() < 0.5:
                return largest / (1 - float(sizes.max())) * UP
        return np.inf
