"""A float model's outcomes, and the matrices of its policies."""

from collections.abc import Callable
from math import prod
from typing import Any

import numpy as np

from mvexact.arithmetic.floating.ball_arrays import BallArray
from mvexact.arithmetic.floating.balls import U2
from mvexact.arithmetic.systems import Array, Mask, frozen
from mvexact.compiled import range_team, thread_count
from mvexact.linalg.floating import backup_kernels, row_kernels
from mvexact.linalg.floating.dense import DenseMatrix
from mvexact.linalg.floating.matrices import FloatMatrix
from mvexact.linalg.interface import Transitions

ALWAYS_DENSE_STATES = 512
DENSE_FILL = 1 / 16
_OUTCOMES_FOR_THREADS = 200_000


class FloatTransitions(Transitions):
    """Keeps the probabilities as given, beside each row's reciprocal sum in double-double."""

    def __init__(
        self, offsets: Array, successors: Array, probabilities: Array, shape: tuple[int, int]
    ) -> None:
        self.shape = states, actions = shape
        self.offsets, self.successors, self.probabilities = offsets, successors, probabilities
        rows = states * actions
        self.scales, self.full_rows = filled = np.zeros((3, rows)), np.zeros(rows, dtype=bool)
        self._in_ranges(
            row_kernels.row_scales, rows, offsets, successors, probabilities, states, *filled
        )
        self.rows = offsets, successors, probabilities, self.scales
        # An entry of P is a sum of products: each term and each division adds a few u².
        most_outcomes = int(np.diff(offsets[::actions]).max())
        self.entry_error = (16 * most_outcomes + 4 * actions + 128) * U2
        self.is_dense = (
            states <= ALWAYS_DENSE_STATES or len(successors) >= DENSE_FILL * actions * states**2
        )

    def expect(self, values: Any) -> BallArray:
        means = self._means(values, self.successors, slice(0, prod(self.shape)))
        return means.reshape(values.shape[:-1] + self.shape)

    def average(self, per_outcome: Any, rows: slice) -> BallArray:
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

    def policy_backup(self, rewards: Any, discount: Any, values: Any, policy: Any) -> BallArray:
        return self._backup(backup_kernels.policy_backup, rewards, discount, values, policy.balls)

    def best_backup(
        self, rewards: Any, discount: Any, values: Any, available: Mask
    ) -> tuple[BallArray, Array]:
        actions = np.empty(len(available), dtype=np.int64)
        return self._backup(backup_kernels.best_backup, rewards, discount, values, actions), actions

    def _backup(
        self, kernel: Callable[..., None], rewards: Any, discount: Any, values: Any, choices: Array
    ) -> BallArray:
        result = np.empty(values.balls.shape)
        arguments = *self.rows, rewards.balls, discount.balls, values.balls, choices, result
        self._in_ranges(kernel, self.shape[0], *arguments)
        return BallArray(result, values.shape)

    def _in_ranges(self, kernel: Callable[..., None], length: int, *arguments: Any) -> None:
        """Call a kernel that ends in a range of rows or states; on all cores, if that pays."""
        if len(self.successors) < _OUTCOMES_FOR_THREADS:
            kernel(*arguments, 0, length)
            return
        with range_team(length, thread_count()) as on_threads:
            on_threads(kernel, *arguments)

    def matrix(self, policy: Any) -> FloatMatrix:
        """A dense model also takes a (B, S, A) batch of policies."""
        rows, (states, actions) = self.rows, self.shape
        if self.is_dense:
            shape = policy.balls.shape[1] // (states * actions), states * states
            highs, lows = np.zeros(shape), np.zeros(shape)
            row_kernels.dense_matrices(*rows, self.full_rows, policy.balls, states, highs, lows)
            return DenseMatrix(highs, lows, states, self.entry_error)
        from mvexact.linalg.floating.sparse import SparseMatrix

        parts = row_kernels.sparse_matrix(*rows, policy.balls, states, actions)
        return SparseMatrix(*parts, self.entry_error)
