"""A model's components, and the room in which they are solved."""

import numpy as np

from mvexact.arithmetic.floating.array_kernels import one_minus
from mvexact.arithmetic.floating.ball_arrays import BallArray
from mvexact.arithmetic.systems import Array, Floats, Mask
from mvexact.linalg import graphs
from mvexact.linalg.floating.bellman.component import Component
from mvexact.linalg.floating.bellman.factors import Factors
from mvexact.linalg.floating.bellman.proof import Problem, Scratch, solve_components
from mvexact.linalg.floating.transitions import FloatTransitions

_FILL, _LEAST_ROOM, _MOST_ROOM = 40, 2**20, 2**26


class ComponentSolver:
    def __init__(self, transitions: FloatTransitions) -> None:
        self._transitions = transitions
        self._starts = transitions.offsets[:: transitions.shape[1]].copy()
        self._components, self._order, self._bounds = graphs.strong_components(
            self._starts, transitions.successors
        )
        self.largest = int(np.diff(self._bounds).max())

    def free_cycles(self, rewards: BallArray) -> Mask | None:
        """(S, A): actions that pay 0, among them all that can move about for ever; None if none."""
        if self.largest == 1:
            return None
        rows, shape = self._transitions.rows[:2], self._transitions.shape
        is_free = (rewards.balls[0] == 0) & (rewards.balls[2] == 0)
        cycling = graphs.cycling_rows(*rows, self._components, is_free)
        if cycling.any() and (closed := graphs.closed_part(*rows, shape[0], cycling)).any():
            return closed.reshape(shape)
        return None

    def solve(
        self,
        rewards: BallArray,
        discount: BallArray,
        nodes: Array | None,
        guess: Floats | None,
        target: float,
        most_sweeps: int,
    ) -> tuple[BallArray, Array] | None:
        """Balls that hold the optimal values and those of the actions; None if it finds no proof.

        `target` is the relative radius to aim for, and `most_sweeps` caps the work on a component.
        """
        (states, width), order = self._transitions.shape, self._order
        if nodes is None:
            nodes = np.arange(states, dtype=np.int32)
        else:
            order = order[np.lexsort((nodes[order], self._components[order]))]
        gamma = discount.ball
        problem = Problem(
            *self._transitions.rows, rewards.balls, gamma, one_minus(gamma), width, nodes
        )
        values, actions = np.zeros((3, states)), np.empty(states, dtype=np.int64)
        if guess is not None:
            values[0] = guess
        if solve_components(
            problem, order, self._bounds, values, actions, *self._room(), target, most_sweeps
        ):
            return BallArray(values, (states,)), actions
        return None

    def _room(self) -> tuple[Component, Factors, Scratch]:
        """Memory that is never touched costs nothing, so the sizes are generous."""
        (states, width), size = self._transitions.shape, self.largest
        edges = int(self._starts[-1]) if size > 1 else 0
        rows = min(size * width, edges)

        def integers(*shape: int) -> Array:
            return np.empty(shape, dtype=np.int32)

        return (
            Component(
                integers(size + 1), integers(rows + 1), integers(edges), *map(np.empty, (edges, rows))
            ),
            Factors.with_room(size, edges + min(_FILL * edges + _LEAST_ROOM, _MOST_ROOM) * (size > 1)),
            Scratch(
                np.full(states, -1, dtype=np.int32),
                integers(rows),
                np.empty((2, rows)),
                np.empty((2, size)),
                integers(2, size),
            ),
        )
