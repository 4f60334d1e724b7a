"""Values along a sequence of deterministic policies, each differing from the last in few states.

An approximate inverse only proposes: the error bound comes from the double-double residual, so a
poor inverse can only widen it.
"""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from mvexact.arithmetic.floating.ball_arrays import BallArray
from mvexact.arithmetic.floating.balls import TINY, UP, U
from mvexact.arithmetic.systems import Array, Floats
from mvexact.compiled import loop
from mvexact.linalg.floating import residuals, row_kernels
from mvexact.linalg.floating.components.factors import Factors, factorize_chain, substitute
from mvexact.linalg.floating.refinement import BEST, RESIDUAL, STEP, refinement, work_array
from mvexact.linalg.floating.transitions import DENSE_FILL, FloatTransitions

MAX_ENTRIES = 2**24
MIN_LEAK = 1e-5
_UPDATES_PER_INVERSE = 200
_DENSE_PER_SPARSE = 30
"""About how many entries of a dense inverse cost as much as one of sparse factors."""


def float_walk(
    transitions: FloatTransitions, discount: BallArray, rewards: BallArray
) -> "FloatWalk | None":
    states, actions = transitions.shape
    if 1 - float(discount.high) < MIN_LEAK:
        return None
    is_small = states * states * actions <= MAX_ENTRIES
    if not transitions.is_dense:
        walk = Refactoring(transitions, discount, rewards)
        if walk.fill * _DENSE_PER_SPARSE < (states * states if is_small else np.inf):
            return walk
    return RankOneUpdates(transitions, discount, rewards) if is_small else None


class FloatWalk(ABC):
    """A `PolicyWalk` for one model and a stack of (S, A) mean rewards."""

    _entries: tuple[Array | None, Array | None, Floats, Floats]
    """Of the current policy's matrix, as `residuals` takes them."""

    def __init__(
        self, transitions: FloatTransitions, discount: BallArray, rewards: BallArray
    ) -> None:
        self._transitions, states = transitions, transitions.shape[0]
        self._rewards, self._discount_ball = rewards, discount.ball
        self._discount, self._leak = discount.ball[0], (1 - discount).ball
        self._sizes = np.abs(rewards.high).max(axis=(1, 2))
        self._radii = rewards.radius.max(axis=(1, 2))
        self._states = np.arange(states)
        self._none_stopped = np.zeros(states, dtype=bool)
        self._refine = refinement(FloatWalk._next_step)
        offsets, successors, probabilities, scales = transitions.rows
        counts = np.diff(offsets)
        chances, self._terms = probabilities * scales[0].repeat(counts), int(counts.max())
        if len(chances) < DENSE_FILL * len(counts) * states:
            from scipy.sparse import csr_array

            self._all_rows: Any = csr_array((chances, successors, offsets), (len(counts), states))
        else:
            cells = (states * np.arange(len(counts))).repeat(counts) + successors
            self._all_rows = np.bincount(cells, chances, len(counts) * states).reshape(-1, states)

    @abstractmethod
    def _switch(self, actions: Array) -> None: ...

    @abstractmethod
    def _solve(self, known: Floats, step: Floats) -> None: ...

    def values(self, actions: Array) -> BallArray:
        self._switch(actions)
        known = self._rewards.reshape(len(self._rewards), -1)
        known = known[:, self._transitions.shape[1] * self._states + actions]
        work, underflow = work_array(known.balls), len(actions) ** 2 * TINY * UP / self._leak[0]
        self._refine(self, work, 0.0, False, underflow)
        return BallArray(work[BEST], known.shape)

    def _next_step(self, index: int, work: Floats) -> bool:
        """Two steps reach double-double precision unless the inverse has drifted."""
        residual, (steps, errors, _) = work[RESIDUAL], work[STEP].reshape(3, -1, len(self._states))
        for step, row in zip(steps, residual[0].reshape(steps.shape), strict=True):
            self._solve(row, step)
        entries = *self._entries, self._transitions.entry_error
        residuals.subtract_right(
            *entries, self._discount_ball, self._leak, self._none_stopped, steps, residual
        )
        sizes = (np.abs(residual[0]) + residual[2]).reshape(steps.shape).max(axis=1, keepdims=True)
        errors[:] = sizes * (UP * UP / self._leak[0])
        return index == 0

    def rough_advantages(self, values: Any) -> tuple[Floats, Floats]:
        rewards, high, terms = self._rewards.high, values.high, self._terms
        later = np.array([self._all_rows @ vector for vector in high]).reshape(rewards.shape)
        advantages = rewards + self._discount * later - high[:, :, None]
        size = self._sizes + np.abs(high).max(axis=1)
        inherited = self._radii + 2 * values.radius.max(axis=1)
        return advantages, ((2 * terms + 16) * U * size + inherited + terms * TINY) * UP


class Refactoring(FloatWalk):
    """Eliminates each policy's sparse matrix afresh."""

    def __init__(
        self, transitions: FloatTransitions, discount: BallArray, rewards: BallArray
    ) -> None:
        super().__init__(transitions, discount, rewards)
        states, counts = len(self._states), np.diff(transitions.offsets).reshape(transitions.shape)
        self._factors = Factors.with_room(states, int(counts.max(axis=1).sum()))
        self._leaks = np.full(states, self._leak[0])
        self._switch(counts.argmax(axis=1))
        self.fill = self._factors.fill if self._is_factored else np.inf

    def _switch(self, actions: Array) -> None:
        states, width = self._transitions.shape
        policy = np.zeros((3, states * width))
        policy[0, width * self._states + actions] = 1
        self._entries = row_kernels.sparse_matrix(*self._transitions.rows, policy, states, width)
        starts, columns, high, _ = self._entries
        flows = self._discount * high
        self._is_factored = factorize_chain(starts, columns, flows, self._leaks, self._factors)

    def _solve(self, known: Floats, step: Floats) -> None:
        step[:] = known if self._is_factored else np.nan
        if self._is_factored:
            substitute(self._factors, step)


class RankOneUpdates(FloatWalk):
    """Keeps a dense inverse up to date, in O(S²) a switch (Sherman and Morrison)."""

    def __init__(
        self, transitions: FloatTransitions, discount: BallArray, rewards: BallArray
    ) -> None:
        super().__init__(transitions, discount, rewards)
        states, actions = transitions.shape
        self._rows = np.zeros((2, states, actions, states))
        row_kernels.dense_rows(*transitions.rows, states, *self._rows.reshape(2, -1))
        self._restart(np.zeros(states, dtype=np.int64))

    def _restart(self, actions: Array) -> None:
        self._actions, self._updates = actions.copy(), 0
        self._matrix = np.ascontiguousarray(self._rows[:, self._states, actions])
        self._entries = None, None, self._matrix[0].ravel(), self._matrix[1].ravel()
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

    def _solve(self, known: Floats, step: Floats) -> None:
        np.matmul(self._inverse, known, out=step)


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
