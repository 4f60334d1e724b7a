"""A policy's matrix in double-double, and its resolvent on the dense or the sparse routes."""

from abc import abstractmethod
from typing import TYPE_CHECKING

import numpy as np

from mvexact.arithmetic.floating import elimination, residuals
from mvexact.arithmetic.floating.balls import TINY, UP, U
from mvexact.arithmetic.floating.refinement import Corrections, refine
from mvexact.arithmetic.floating.wide import Wide
from mvexact.arithmetic.lazy import lazy
from mvexact.arithmetic.numbers import Chain, Resolvent
from mvexact.arithmetic.systems import Array, Floats, Mask

if TYPE_CHECKING:
    pass

# Relative errors to refine to. The quick ones leave room for what formulas cancel afterwards.
DENSE_TARGET = 2.0**-56
SPARSE_TARGET = 2.0**-62
CAREFUL_TARGET = 2.0**-100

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
        self.rows = high, columns, starts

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
        target = CAREFUL_TARGET if careful else self.quick_target
        corrections = self._corrections(known.balls.copy(), left, target)
        underflow = (self._chain.states + 1) ** 2 * self.horizon * TINY
        size = known.balls.shape[1]
        return Wide(refine(corrections, size, target, self.entrywise, underflow), known.shape)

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
    def _corrections(self, residual: Floats, left: bool, target: float) -> Corrections: ...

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

    def _corrections(self, residual: Floats, left: bool, target: float) -> Corrections:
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
        self._inverse: SparseInverse = SparseInverse(
            *chain.rows, self._discount[0], self._slack[0], self._stopped
        )

    def _steps(self, residual: Floats, left: bool, target: float) -> Corrections:
        """Each step, and its residual's norm: the largest entry, or if left the sum."""
        states = self._chain.states
        while True:
            known = residual[0].reshape(-1, states)
            steps = np.array([self._inverse.solve(vector, left) for vector in known])
            self._subtract(steps, left, residual)
            sizes = (np.abs(residual[0]) * UP + residual[2]).reshape(-1, states)
            yield steps, (sizes.sum(axis=1) * (1 + states * U) if left else sizes.max(axis=1)) * UP

    def _corrections(self, residual: Floats, left: bool, target: float) -> Corrections:
        for steps, norms in self._steps(residual, left, target):
            with np.errstate(all="ignore"):
                bounds = np.where(norms == 0, 0, norms * self.horizon)
            yield steps, np.repeat(bounds, steps.shape[1]).reshape(steps.shape)

    def _longest_episode(self) -> float:
        # If At ≥ 1 − r in every entry, the true lengths A⁻¹1 are at most t/(1 − r).
        ones = Wide.of(np.ones(self._chain.states)).balls
        longest = 0.0
        for _, (steps, norms) in zip(range(8), self._steps(ones, False, 0.5), strict=False):
            longest += float(steps.max())
            if norms[0] < 0.5:
                return longest / (1 - float(norms[0])) * UP
        return np.inf
