"""The dense route: subtraction-free factors, which bound the error of each entry on its own."""

from typing import Any

import numpy as np

from mvexact.arithmetic.floating.ball_arrays import BallArray
from mvexact.arithmetic.floating.balls import UP, Ball, load, store
from mvexact.arithmetic.systems import Floats, Mask
from mvexact.compiled import inlined, loop
from mvexact.lazy import lazy
from mvexact.linalg.floating import elimination, residuals
from mvexact.linalg.floating.matrices import EXTENDED_TARGET, FloatMatrix, FloatResolvent
from mvexact.linalg.floating.refinement import BEST, RESIDUAL, SPARE, STEP, refinement

_STANDARD_TARGET = 2.0**-56  # leaves room for what formulas cancel afterwards

_ENTRY_ERROR, _SOLVE_ERROR, _UNDERFLOW = 6, 7, 8  # places in `constants`, after two balls


class DenseMatrix(FloatMatrix):
    """A stack of flat (S, S) matrices, one for each policy of a batch. `entries` needs just one."""

    def __init__(self, highs: Floats, lows: Floats, states: int, entry_error: float) -> None:
        self.highs, self.lows, self.states, self.entry_error = highs, lows, states, entry_error

    @lazy
    def entries(self) -> tuple[None, None, Floats, Floats, float]:  # type: ignore[override]
        (high,), (low,) = self.highs, self.lows
        return None, None, high, low, self.entry_error

    def resolvent(self, discount: Any, stopped: Mask | None = None) -> "DenseResolvent":
        return DenseResolvent(self, discount, stopped)


class DenseResolvent(FloatResolvent):
    def __init__(self, matrix: DenseMatrix, discount: BallArray, stopped: Mask | None) -> None:
        super().__init__(matrix, discount, stopped)
        states, (leak, _, leak_radius) = matrix.states, self._leak
        stack = matrix.highs.reshape(-1, states, states)
        self._factors = elimination.factorize(stack, self._discount[0], leak, self._stopped)
        leak_error = leak_radius / leak if leak else 0.0
        self._solve_error = elimination.relative_error(states) + 4 * states * leak_error
        errors = matrix.entry_error, self._solve_error, self._underflow
        constants = np.array(self._discount + self._leak + errors)
        self._system = self._factors, matrix.highs, matrix.lows, self._stopped, constants

    def _refined(self, known: BallArray, left: bool, guess: Floats | None) -> BallArray:
        solution, work = np.empty(known.balls.shape), np.empty((5, 3, self._states))
        target = EXTENDED_TARGET if self.precision else _STANDARD_TARGET
        _solve_each(*self._system, known.balls, left, target, work, solution)
        return BallArray(solution, known.shape)

    def _longest_episode(self) -> float:
        ones, longest = BallArray.of(np.ones(self._states)).balls, 0.0
        steps, errors = np.empty((2, self._states))
        for factors in self._factors:
            elimination.substitute(factors, False, ones, self._solve_error, steps, errors)
            longest = np.maximum(longest, (steps + errors).max())
        return float(longest) * UP


@inlined
def _next_step(system: Any, index: int, work: Floats) -> bool:
    """Substitution bounds its own error, so the last step's residual is never needed."""
    factors, high, low, stopped, constants, left = system
    discount: Ball = constants[0], constants[1], constants[2]
    leak: Ball = constants[3], constants[4], constants[5]
    entry_error, solve_error = constants[_ENTRY_ERROR], constants[_SOLVE_ERROR]
    residual, step, errors = work[RESIDUAL], work[STEP, 0], work[STEP, 1]
    if index and left:
        residuals.advance(None, None, high, low, entry_error, stopped, step, work[SPARE])
        residuals.subtract_left(discount, step, work[SPARE], residual)
    elif index:
        residuals.subtract_right(
            None, None, high, low, entry_error, discount, leak, stopped, work[STEP][:1], residual
        )
    elimination.substitute(factors, left, residual, solve_error, step, errors)
    return True


_refine = inlined(refinement(_next_step))


@loop
def _solve_each(
    factors: Floats,
    highs: Floats,
    lows: Floats,
    stopped: Mask,
    constants: Floats,
    known: Floats,
    left: bool,
    target: float,
    work: Floats,
    solution: Floats,
) -> None:
    """Solve for each vector of `known`; the vectors are shared evenly among the stacked matrices.

    `constants` holds the discount's ball, the leak's ball, and the three error terms.
    """
    members, states, _ = factors.shape
    vectors, residual, best = known.shape[1] // states, work[RESIDUAL], work[BEST]
    for vector in range(vectors):
        member = vector // (vectors // members)
        for i in range(states):
            store(residual, i, load(known, vector * states + i))
        system = factors[member], highs[member], lows[member], stopped, constants, left
        _refine(system, work, target, True, constants[_UNDERFLOW])
        for i in range(states):
            store(solution, vector * states + i, load(best, i))
