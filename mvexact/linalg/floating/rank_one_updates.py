"""Values along a sequence of deterministic policies, each differing from the last in few states.

A float inverse is kept up to date in O(S²) a switch (Sherman and Morrison). It only proposes: the
error bound comes from the double-double residual, so a poor inverse can only widen it.
"""

from typing import Any

import numpy as np

from mvexact.arithmetic.floating.ball_arrays import BallArray
from mvexact.arithmetic.floating.balls import TINY, UP, U
from mvexact.arithmetic.systems import Array, Floats
from mvexact.compiled import loop
from mvexact.linalg.floating import residuals, row_kernels
from mvexact.linalg.floating.refinement import BEST, RESIDUAL, STEP, refinement, work_array
from mvexact.linalg.floating.transitions import DENSE_FILL, FloatTransitions

MAX_ENTRIES = 2**24
MIN_LEAK = 1e-5
_UPDATES_PER_INVERSE = 200


class RankOneUpdates:
    """A `PolicyWalk` for one model and a stack of (S, A) mean rewards."""

    @staticmethod
    def suits(transitions: FloatTransitions, discount: BallArray) -> bool:
        states, actions = transitions.shape
        return states * states * actions <= MAX_ENTRIES and 1 - float(discount.high) >= MIN_LEAK

    def __init__(
        self, transitions: FloatTransitions, discount: BallArray, rewards: BallArray
    ) -> None:
        states, actions = transitions.shape
        self._entry_error = transitions.entry_error
        self._rows = np.zeros((2, states, actions, states))
        row_kernels.dense_rows(*transitions.rows, states, *self._rows.reshape(2, -1))
        self._all_rows: Any = self._rows[0].reshape(-1, states)
        if len(transitions.successors) < DENSE_FILL * self._all_rows.size:
            from scipy.sparse import csr_array

            self._all_rows = csr_array(self._all_rows)
        self._rewards, self._discount_ball = rewards, discount.ball
        self._discount, self._leak = discount.ball[0], (1 - discount).ball
        self._sizes = np.abs(rewards.high).max(axis=(1, 2))
        self._radii = rewards.radius.max(axis=(1, 2))
        self._states = np.arange(states)
        self._none_stopped = np.zeros(states, dtype=bool)
        self._refine = refinement(RankOneUpdates._next_step)
        self._restart(np.zeros(states, dtype=np.int64))

    def _restart(self, actions: Array) -> None:
        self._actions, self._updates = actions.copy(), 0
        self._matrix = np.ascontiguousarray(self._rows[:, self._states, actions])
        self._inverse = _inverse(np.eye(len(actions)) - self._discount * self._matrix[0])

    def _switch(self, actions: Array) -> None:
        changed = np.flatnonzero(actions != self._actions)
        self._updates += len(changed)
        if self._updates > _UPDATES_PER_INVERSE:
            self._restart(actions)
            return
        for state in changed.tolist():
            row = self._rows[:, state, actions[state]]
            effect = self._discount * (row[0] - self._matrix[0, state]) @ self._inverse
            _add_outer(self._inverse, self._inverse[:, state] / (1 - effect[state]), effect)
            self._matrix[:, state], self._actions[state] = row, actions[state]

    def values(self, actions: Array) -> BallArray:
        self._switch(actions)
        known = self._rewards[:, self._states, actions]
        work, underflow = work_array(known.balls), len(actions) ** 2 * TINY * UP / self._leak[0]
        self._refine(self, work, 0.0, False, underflow)
        return BallArray(work[BEST], known.shape)

    def _next_step(self, index: int, work: Floats) -> bool:
        """Two steps reach double-double precision unless the inverse has drifted."""
        residual, (steps, errors, _) = work[RESIDUAL], work[STEP].reshape(3, -1, len(self._states))
        for step, row in zip(steps, residual[0].reshape(steps.shape), strict=True):
            np.matmul(self._inverse, row, out=step)
        high, low = self._matrix.reshape(2, -1)
        entries = None, None, high, low, self._entry_error
        residuals.subtract_right(
            *entries, self._discount_ball, self._leak, self._none_stopped, steps, residual
        )
        sizes = (np.abs(residual[0]) + residual[2]).reshape(steps.shape).max(axis=1, keepdims=True)
        errors[:] = sizes * (UP * UP / self._leak[0])
        return index == 0

    def rough_advantages(self, values: Any) -> tuple[Floats, Floats]:
        rewards, high, states = self._rewards.high, values.high, len(self._states)
        later = np.array([self._all_rows @ vector for vector in high]).reshape(rewards.shape)
        advantages = rewards + self._discount * later - high[:, :, None]
        size = self._sizes + np.abs(high).max(axis=1)
        inherited = self._radii + 2 * values.radius.max(axis=1)
        return advantages, ((states + 16) * U * size + inherited + states * TINY) * UP


@loop
def _add_outer(matrix: Floats, column: Floats, row: Floats) -> None:
    for i in range(len(column)):
        factor = column[i]
        for j in range(len(row)):
            matrix[i, j] += factor * row[j]


def _inverse(matrix: Floats) -> Floats:
    """On SciPy's BLAS, as elimination is. NumPy's has its own threads, which would compete."""
    from scipy.linalg.lapack import dgesv

    return np.ascontiguousarray(dgesv(matrix, np.eye(len(matrix)))[2])
