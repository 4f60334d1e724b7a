"""Values along a sequence of deterministic policies, each differing from the last in few states.

A float inverse is kept up to date in O(S²) a switch (Sherman and Morrison). It only proposes: the
error bound comes from the double-double residual, so a poor inverse costs radius, never truth.
"""

from copy import copy
from typing import Any

import numpy as np

from mvexact.arithmetic.floating.ball_arrays import BallArray
from mvexact.arithmetic.floating.balls import TINY, UP, U
from mvexact.arithmetic.floating.floats import DENSE_FILL, FloatTransitions
from mvexact.arithmetic.systems import Array, Floats
from mvexact.compiled import loop
from mvexact.linalg.floating import residuals
from mvexact.linalg.floating.chains import DenseChain

MAX_ENTRIES = 2**24
MIN_SLACK = 1e-5
_UPDATES_PER_INVERSE = 200


class Pivoter:
    """For one model and a stack of (vectors, S, A) rewards."""

    @staticmethod
    def suits(transitions: FloatTransitions, discount: float) -> bool:
        states, actions = transitions.shape
        return states * states * actions <= MAX_ENTRIES and 1 - discount >= MIN_SLACK

    def __init__(self, transitions: FloatTransitions, discount: float, rewards: BallArray) -> None:
        states, actions = transitions.shape
        constant_policies = np.eye(actions)[:, None, :].repeat(states, axis=1)
        dense = copy(transitions)
        dense.is_dense = True
        chains = dense.chain(BallArray.of(constant_policies))
        assert isinstance(chains, DenseChain)
        self._entry_error = transitions.entry_error
        self._rows = np.stack([chains.highs, chains.lows]).reshape(2, actions, states, states)
        self._steps: Any = self._rows[0].transpose(1, 0, 2).reshape(-1, states)
        if len(transitions.successors) < DENSE_FILL * self._steps.size:
            from scipy.sparse import csr_array

            self._steps = csr_array(self._steps)
        self._rewards, self._discount = rewards, discount
        self._sizes = np.abs(rewards.high).max(axis=(1, 2))
        self._radii = rewards.radius.max(axis=(1, 2))
        self._slack = (1 - BallArray.of(discount)).ball
        self._states = np.arange(states)
        self._never = np.zeros(states, dtype=bool)
        self._restart(np.zeros(states, dtype=np.int64))

    def _restart(self, actions: Array) -> None:
        self._actions, self._updates = actions.copy(), 0
        self._matrix = np.ascontiguousarray(self._rows[:, actions, self._states])
        self._inverse = _inverse(np.eye(len(actions)) - self._discount * self._matrix[0])

    def _switch(self, actions: Array) -> None:
        changed = np.flatnonzero(actions != self._actions)
        self._updates += len(changed)
        if self._updates > _UPDATES_PER_INVERSE:
            self._restart(actions)
            return
        for state in changed.tolist():
            row = self._rows[:, actions[state], state]
            effect = self._discount * (row[0] - self._matrix[0, state]) @ self._inverse
            _add_outer(self._inverse, self._inverse[:, state] / (1 - effect[state]), effect)
            self._matrix[:, state], self._actions[state] = row, actions[state]

    def values(self, actions: Array) -> BallArray:
        """(vectors, S): the value of each reward under these actions."""
        self._switch(actions)
        known = self._rewards[:, self._states, actions]
        residual, steps = known.balls, []
        high, low = self._matrix.reshape(2, -1)
        matrix = None, None, high, low, self._entry_error
        for _ in range(2):
            steps.append(
                np.array([self._inverse @ row for row in residual[0].reshape(known.shape)])
            )
            residuals.subtract_right(
                *matrix, (self._discount, 0.0, 0.0), self._slack, self._never, steps[-1], residual
            )
        sizes = (np.abs(residual[0]) + residual[2]).reshape(known.shape).max(axis=1)
        total: BallArray = BallArray.of(steps[0]) + steps[1]
        underflow = len(high) * TINY * (1 + np.abs(steps[0]).max())
        total.parts[2] += ((sizes + underflow) * (UP * UP / self._slack[0]))[:, None]
        return total

    def rough_advantages(self, values: BallArray) -> tuple[Floats, Floats]:
        """(vectors, S, A) advantages in plain floats, and a bound on each vector's error."""
        rewards, high, states = self._rewards.high, values.high, len(self._states)
        later = np.array([self._steps @ vector for vector in high]).reshape(rewards.shape)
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
