"""The float system's side of the seam."""

from collections.abc import Sequence
from math import prod
from typing import Any

import numpy as np

from mvexact.arithmetic.floating import array_kernels
from mvexact.arithmetic.floating.ball_arrays import BallArray
from mvexact.arithmetic.floating.balls import U2
from mvexact.arithmetic.numbers import Numbers, Transitions
from mvexact.arithmetic.systems import Array, System, frozen
from mvexact.linalg.floating import row_kernels
from mvexact.linalg.floating.chains import DenseChain, FloatChain

ALWAYS_DENSE_STATES = 512
DENSE_FILL = 1 / 16


class FloatNumbers(Numbers):
    system = System.FLOAT

    def lift(self, stored: Any) -> BallArray:
        return BallArray.of(stored)

    def export(self, working: BallArray) -> Any:
        return working.high + 0.0 if working.shape else float(working.high)

    def concatenate(self, parts: Sequence[BallArray], axis: int = 0) -> BallArray:
        joined = np.concatenate([part.parts for part in parts], axis if axis < 0 else axis + 1)
        return BallArray(joined.reshape(3, -1), joined.shape[1:])

    def inner(self, left: BallArray, right: BallArray) -> BallArray:
        return left.inner(right)

    def square_gap(self, left: BallArray, right: BallArray) -> BallArray:
        return left.square_gap(right)

    def distribution(self, stored: Array) -> BallArray:
        balls = np.empty((3, stored.size))
        array_kernels.normalise(
            frozen(stored.ravel().astype(float, copy=False)), stored.shape[-1], balls
        )
        return BallArray(balls, stored.shape)

    def scatter(self, values: BallArray, groups: Array, count: int) -> BallArray:
        return BallArray(
            array_kernels.scatter(values.balls, groups.astype(np.int64), count), (count,)
        )

    def transitions(
        self, offsets: Array, successors: Array, probabilities: Array, shape: tuple[int, int]
    ) -> "FloatTransitions":
        return FloatTransitions(offsets, successors, probabilities, shape)


class FloatTransitions(Transitions):
    """Keeps the probabilities as given, beside each row's reciprocal sum in double-double."""

    def __init__(
        self, offsets: Array, successors: Array, probabilities: Array, shape: tuple[int, int]
    ) -> None:
        self.shape = states, actions = shape
        self.offsets, self.successors, self.probabilities = offsets, successors, probabilities
        self.scales, self.full_rows = row_kernels.survey(offsets, successors, probabilities, states)
        # An entry of P is a sum of products: each term and each division adds a few u².
        most_outcomes = int(np.diff(offsets[::actions]).max())
        self.entry_error = (16 * most_outcomes + 4 * actions + 128) * U2
        self.is_dense = (
            states <= ALWAYS_DENSE_STATES or len(successors) >= DENSE_FILL * actions * states**2
        )

    def expect(self, values: BallArray) -> BallArray:
        means = self._means(values, self.successors, slice(0, prod(self.shape)))
        return means.reshape(values.shape[:-1] + self.shape)

    def average(self, per_outcome: BallArray, rows: slice) -> BallArray:
        return self._means(
            per_outcome, frozen(np.arange(per_outcome.shape[-1], dtype=np.int32)), rows
        )

    def _means(self, values: BallArray, positions: Array, rows: slice) -> BallArray:
        leading = values.shape[:-1]
        balls = row_kernels.row_means(
            self.offsets,
            self.probabilities,
            self.scales,
            rows.start,
            rows.stop,
            positions,
            values.balls,
            prod(leading),
        )
        return BallArray(balls, (*leading, rows.stop - rows.start))

    def chain(self, policy: BallArray) -> FloatChain:
        """A dense model also takes a (B, S, A) batch of policies."""
        rows = self.offsets, self.successors, self.probabilities, self.scales
        states, actions = self.shape
        if self.is_dense:
            shape = policy.balls.shape[1] // (states * actions), states * states
            highs, lows = np.zeros(shape), np.zeros(shape)
            row_kernels.dense_chain(*rows, self.full_rows, policy.balls, states, highs, lows)
            return DenseChain(highs, lows, states, self.entry_error)
        from mvexact.linalg.floating.sparse_chains import SparseChain

        parts = row_kernels.sparse_chain(*rows, policy.balls, states, actions)
        return SparseChain(*parts, self.entry_error)
