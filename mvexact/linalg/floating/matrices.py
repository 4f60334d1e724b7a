"""What dense and sparse float matrices share: products in double-double, and error terms."""

from abc import abstractmethod
from copy import copy
from functools import lru_cache
from typing import Any

import numpy as np

from mvexact.arithmetic.floating.array_kernels import one_minus
from mvexact.arithmetic.floating.ball_arrays import BallArray
from mvexact.arithmetic.floating.balls import TINY, UP, Ball, U
from mvexact.arithmetic.systems import Array, Floats, Mask
from mvexact.compiled import map_on_threads
from mvexact.lazy import lazy
from mvexact.linalg.floating import residuals
from mvexact.linalg.interface import Precision, Resolvent, TransitionMatrix

EXTENDED_TARGET = 2.0**-100
"""The relative error that refinement aims for above the standard precision."""


_leak_of = lru_cache(maxsize=64)(one_minus)


class FloatMatrix(TransitionMatrix):
    states: int
    entries: tuple[Array | None, Array | None, Floats, Floats, float]
    """Row starts, columns, high parts, low parts and their relative error, as `residuals` takes."""

    def advance(self, distribution: Any) -> BallArray:
        masses = distribution.balls.reshape(-1, self.states)
        none_stopped = np.zeros(self.states, dtype=bool)
        products = np.empty((len(masses), 3, self.states))
        for mass, product in zip(masses, products, strict=True):
            residuals.advance(*self.entries, none_stopped, mass, product)
        high, low, radius = (
            BallArray(part.transpose(1, 0, 2).copy().reshape(3, -1), distribution.shape)
            for part in np.split(products, 3)
        )
        result: BallArray = high + low
        result.balls[2] += (radius.balls[0] + radius.balls[2]) * UP
        return result

    def discounted_difference(self, discount: Any, values: Any) -> BallArray:
        """As (1 − γ)x − γP(x − x(s)), in which a constant x loses no digits as γ nears 1."""
        none_stopped = np.zeros(self.states, dtype=bool)
        system = *self.entries, discount.ball, _leak_of(discount.ball), none_stopped

        def apply(part: Floats) -> BallArray:
            balls = np.zeros((3, part.size))
            if part.any():
                residuals.subtract_right(*system, -part, balls)
            return BallArray(balls, part.shape)

        parts = list(values.parts)
        is_large = len(values) * len(self.entries[2]) > 2**20
        high, low, of_radius = map_on_threads(apply, parts) if is_large else map(apply, parts)
        result: BallArray = high + low
        # The input's radius r becomes r + γPr, which is 2r − (r − γPr).
        inherited = 2 * values.balls[2] * UP - of_radius.balls[0] + of_radius.balls[2]
        inherited += U * np.abs(of_radius.balls[0])
        underflow = (result.balls[0] != 0) * (self.states * TINY)
        result.balls[2] = (result.balls[2] + inherited + underflow) * UP
        return result


class FloatResolvent(Resolvent):
    """A row of I − γP sums to its *leak*: 1 − γ, or 1 at a stopped state."""

    precision = Precision.STANDARD

    def __init__(self, matrix: FloatMatrix, discount: BallArray, stopped: Mask | None) -> None:
        self._matrix, self._states = matrix, matrix.states
        self._stopped = np.zeros(matrix.states, dtype=bool) if stopped is None else stopped.copy()
        self._discount: Ball = discount.ball
        self._leak: Ball = _leak_of(self._discount)

    def solve(self, rewards: Any, guess: Floats | None = None) -> BallArray:
        return self._solve(rewards, False, guess)

    def solve_left(self, initial: Any) -> BallArray:
        return self._solve(initial, True, None)

    def _solve(self, known: BallArray, left: bool, guess: Floats | None) -> BallArray:
        if self.precision is Precision.ENTRYWISE:
            # The factors come first: if they are over budget, no refinement is wasted.
            eliminated = self._entrywise.solve(known, left)
            return _tighter(self._refined(known, left, guess), eliminated)
        return self._refined(known, left, guess)

    def at(self, precision: Precision) -> "FloatResolvent":
        if precision is self.precision:
            return self
        if precision not in self._other_levels:
            other = copy(self)
            other.precision = precision
            vars(other).pop("_other_levels")
            self._other_levels[precision] = other
        return self._other_levels[precision]

    @lazy
    def _other_levels(self) -> dict[Precision, "FloatResolvent"]:
        return {}

    @lazy
    def _entrywise(self) -> Any:
        from mvexact.linalg.floating.entrywise import EntrywiseFactors

        return EntrywiseFactors(self._matrix.entries, self._discount, self._leak, self._stopped)

    @lazy
    def _horizon(self) -> float:
        """A bound on the largest row sum of the inverse: 1/(1 − γ), or the longest mean episode."""
        leak, _, radius = self._leak
        return UP / (leak - radius) if leak > radius else self._longest_episode()

    @property
    def _underflow(self) -> float:
        """What underflow can add to a solution's error, for each unit of its largest entry."""
        return (self._states + 1) ** 2 * self._horizon * TINY

    @abstractmethod
    def _refined(self, known: BallArray, left: bool, guess: Floats | None) -> BallArray:
        """Solve for the right-hand sides `known`, by iterative refinement."""

    @abstractmethod
    def _longest_episode(self) -> float: ...


def _tighter(first: BallArray, second: BallArray) -> BallArray:
    """For each entry, the smaller of two balls that both hold it."""
    is_tighter = first.balls[2] <= np.nan_to_num(second.balls[2], nan=np.inf, posinf=np.inf)
    return BallArray(np.where(is_tighter, first.balls, second.balls), first.shape)
