"""A model's components, and the room in which they are solved."""

import numpy as np

from mvexact.arithmetic.floating.array_kernels import one_minus
from mvexact.arithmetic.floating.ball_arrays import BallArray
from mvexact.arithmetic.systems import Array, Floats, Mask
from mvexact.compiled import kernel, loop
from mvexact.linalg import graphs
from mvexact.linalg.floating.bellman.component import Component
from mvexact.linalg.floating.bellman.factors import Factors
from mvexact.linalg.floating.bellman.iteration import WITH_MAIN_FLOWS, WITHOUT_RARE_FLOWS
from mvexact.linalg.floating.bellman.proof import Problem, Scratch, solve_components
from mvexact.linalg.floating.transitions import FloatTransitions


class ComponentSolver:
    def __init__(self, transitions: FloatTransitions) -> None:
        self._transitions = transitions
        self._starts = transitions.offsets[:: transitions.shape[1]].copy()
        self._components, self._order, self._bounds = graphs.strong_components(
            self._starts, transitions.successors
        )
        sizes = _largest_component(self._starts, self._order, self._bounds)
        self._most_states, self._most_edges = sizes

    def free_cycles(self, rewards: BallArray) -> Mask | None:
        """(S, A): actions that pay 0, among them all that can move about for ever; None if none."""
        rows, shape = self._transitions.rows[:2], self._transitions.shape
        if not self._most_edges:
            return None
        free = _free_cycling_rows(*rows, self._components, self._bounds, rewards.balls)
        if free.any() and (closed := graphs.closed_part(*rows, shape[0], free)).any():
            return closed.reshape(shape)
        return None

    def solve(
        self,
        rewards: BallArray,
        discount: BallArray,
        nodes: Array | None,
        guess: Floats | None,
        target: float,
        slack: float,
        is_persistent: bool,
    ) -> tuple[BallArray, Array] | None:
        """Balls that hold the optimal values and those of the actions; None if it finds no proof.

        Each component aims for a radius of `target` of its values, or of `slack`. Unless it
        `is_persistent`, it gives up on one that elimination fills in and that has no rare steps.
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
        last_method = WITH_MAIN_FLOWS if is_persistent else WITHOUT_RARE_FLOWS
        if solve_components(
            problem,
            order,
            self._bounds,
            values,
            actions,
            *self._room(),
            (target, slack),
            last_method,
        ):
            return BallArray(values, (states,)), actions
        return None

    def _room(self) -> tuple[Component, Factors, Scratch]:
        (states, width), size, edges = self._transitions.shape, self._most_states, self._most_edges
        rows = min(size * width, edges)

        def integers(*shape: int) -> Array:
            return np.empty(shape, dtype=np.int32)

        return (
            Component(
                integers(size + 1),
                integers(rows + 1),
                integers(edges),
                np.empty(edges),
                np.empty(rows),
                np.empty((7, size)),
            ),
            Factors.with_room(size, edges),
            Scratch(
                np.full(states, -1, dtype=np.int32),
                integers(rows),
                np.empty((2, rows)),
                np.empty((2, size)),
                integers(2, size),
            ),
        )


@loop
def _largest_component(starts: Array, order: Array, bounds: Array) -> tuple[int, int]:
    """The most states and the most outcomes in one that has several states."""
    most_states = most_edges = 0
    for index in range(len(bounds) - 1):
        if bounds[index + 1] - bounds[index] > 1:
            edges = 0
            for state in order[bounds[index] : bounds[index + 1]]:
                edges += starts[state + 1] - starts[state]
            most_states = max(most_states, bounds[index + 1] - bounds[index])
            most_edges = max(most_edges, edges)
    return most_states, most_edges


@kernel
def _free_cycling_rows(
    offsets: Array, successors: Array, components: Array, bounds: Array, rewards: Floats
) -> Mask:
    """The rows that pay exactly 0, may move to another state, and stay in their component."""
    width, found = rewards.shape[1] // len(components), np.zeros(rewards.shape[1], np.bool_)
    for state, own in enumerate(components):
        for row in range(state * width, (state + 1) * width * (bounds[own + 1] - bounds[own] > 1)):
            stays, moves = rewards[0, row] == 0 and rewards[2, row] == 0, False
            for k in range(offsets[row], offsets[row + 1] * stays):
                stays &= components[successors[k]] == own
                moves |= successors[k] != state
            found[row] = stays and moves
    return found
