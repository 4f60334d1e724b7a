"""A policy's matrix in double-double, and its resolvent on the dense route."""

from abc import abstractmethod

import numpy as np

from mvexact.arithmetic.floating.array_kernels import complement
from mvexact.arithmetic.floating.ball_arrays import BallArray
from mvexact.arithmetic.floating.balls import TINY, UP, Ball
from mvexact.arithmetic.numbers import Chain, Resolvent
from mvexact.arithmetic.systems import Array, Floats, Mask
from mvexact.lazy import lazy
from mvexact.linalg.floating import elimination, residuals
from mvexact.linalg.floating.refinement import refine_dense

# Relative errors to refine to. The quick one leaves room for what formulas cancel afterwards.
QUICK_TARGET = 2.0**-56
CAREFUL_TARGET = 2.0**-100


class FloatChain(Chain):
    states: int
    matrix: tuple[Array | None, Array | None, Floats, Floats, float]
    """Row starts, columns, high parts, low parts and their relative error, as `residuals` takes."""

    def advance(self, distribution: BallArray) -> BallArray:
        masses = distribution.balls.reshape(-1, self.states)
        running = np.zeros(self.states, dtype=bool)
        products = np.empty((len(masses), 3, self.states))
        for mass, product in zip(masses, products, strict=True):
            residuals.advance(*self.matrix, running, mass, product)
        high, low, radius = (
            BallArray(part.transpose(1, 0, 2).copy().reshape(3, -1), distribution.shape)
            for part in np.split(products, 3)
        )
        result: BallArray = high + low
        result.balls[2] += (radius.balls[0] + radius.balls[2]) * UP
        return result


class FloatResolvent(Resolvent):
    def __init__(self, states: int, discount: BallArray, stopped: Mask | None) -> None:
        self._states = states
        self._stopped = np.zeros(states, dtype=bool) if stopped is None else stopped.copy()
        self._discount: Ball = discount.ball
        self._slack: Ball = complement(self._discount)

    def solve(self, rewards: BallArray, careful: bool = False) -> BallArray:
        return self.refined(rewards, False, careful)

    def solve_left(self, initial: BallArray, careful: bool = False) -> BallArray:
        return self.refined(initial, True, careful)

    @lazy
    def horizon(self) -> float:
        """A bound on the largest row sum of the inverse: 1/(1−γ), or the longest mean episode."""
        slack, _, radius = self._slack
        return UP / (slack - radius) if slack > radius else self._longest_episode()

    @property
    def _underflow(self) -> float:
        """What underflow can add to a solution's error, for each unit of its largest entry."""
        return (self._states + 1) ** 2 * self.horizon * TINY

    @abstractmethod
    def refined(self, known: BallArray, left: bool, careful: bool) -> BallArray: ...

    @abstractmethod
    def _longest_episode(self) -> float: ...


class DenseChain(FloatChain):
    """A stack of (S, S) matrices, one for each policy of a batch. `matrix` is the first."""

    def __init__(self, highs: Floats, lows: Floats, states: int, entry_error: float) -> None:
        self.highs, self.lows, self.states, self.entry_error = highs, lows, states, entry_error

    @lazy
    def matrix(self) -> tuple[None, None, Floats, Floats, float]:  # type: ignore[override]
        return None, None, self.highs[0], self.lows[0], self.entry_error

    def resolvent(self, discount: BallArray, stopped: Mask | None = None) -> "DenseResolvent":
        return DenseResolvent(self, discount, stopped)


class DenseResolvent(FloatResolvent):
    """Subtraction-free factors, which bound the error of each entry on its own."""

    def __init__(self, chain: DenseChain, discount: BallArray, stopped: Mask | None) -> None:
        states = chain.states
        super().__init__(states, discount, stopped)
        slack, _, radius = self._slack
        matrices = chain.highs.reshape(-1, states, states)
        self._factors = elimination.factorize(matrices, self._discount[0], slack, self._stopped)
        slack_error = radius / slack if slack else 0.0
        self._accuracy = elimination.relative_error(states) + 4 * states * slack_error
        constants = chain.entry_error, self._accuracy, self._underflow
        settings = np.array(self._discount + self._slack + constants)
        self._system = self._factors, chain.highs, chain.lows, self._stopped, settings

    def refined(self, known: BallArray, left: bool, careful: bool) -> BallArray:
        solution = np.empty(known.balls.shape)
        target = CAREFUL_TARGET if careful else QUICK_TARGET
        refine_dense(
            *self._system, known.balls, left, target, np.empty((5, 3, self._states)), solution
        )
        return BallArray(solution, known.shape)

    def _longest_episode(self) -> float:
        ones, longest = BallArray.of(np.ones(self._states)).balls, 0.0
        steps, errors = np.empty((2, self._states))
        for matrix in self._factors:
            elimination.substitute(matrix, False, ones, self._accuracy, steps, errors)
            longest = np.maximum(longest, (steps + errors).max())
        return float(longest) * UP
