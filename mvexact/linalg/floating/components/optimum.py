"""The optimality equations by components, on all cores, and the room in which they are solved."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from mvexact.arithmetic.floating.array_kernels import one_minus
from mvexact.arithmetic.floating.ball_arrays import BallArray
from mvexact.arithmetic.systems import Array, Floats, Mask
from mvexact.compiled import kernel, thread_count, thread_team
from mvexact.linalg import graphs
from mvexact.linalg.floating.components.component import Component
from mvexact.linalg.floating.components.factors import Factors
from mvexact.linalg.floating.components.iteration import WITH_MAIN_FLOWS, WITHOUT_RARE_FLOWS
from mvexact.linalg.floating.components.proof import Problem, Scratch, solve_components
from mvexact.linalg.floating.components.schedule import outcome_counts, phases
from mvexact.linalg.floating.transitions import FloatTransitions

_NEARLY_ALL = 0.75

HardSolver: TypeAlias = Callable[[Array, BallArray], tuple[BallArray, Array] | None]
"""Takes a component's sorted states, and the values so far with 0 for its own."""


class ComponentSolver:
    """A component is *hard* once the compiled methods have given up on it, for any rewards."""

    def __init__(self, transitions: FloatTransitions) -> None:
        self._transitions = transitions
        graph = transitions.offsets[:: transitions.shape[1]].copy(), transitions.successors
        self._components = components = graphs.Components.of(*graph)
        counts = outcome_counts(graph[0], components)
        self._phases = phases(*graph, components, counts, thread_count())
        self._is_hard, self._largest = np.zeros(len(counts), dtype=bool), counts.argmax()
        self._most_states = int(np.diff(components.bounds).max())
        self._most_edges = int(counts[self._largest])
        self.is_nearly_one_component = self._most_edges > _NEARLY_ALL * len(graph[1])

    def free_cycles(self, rewards: BallArray) -> Mask | None:
        """(S, A): actions that pay 0, among them all that can move about for ever; None if none."""
        rows, shape = self._transitions.rows[:2], self._transitions.shape
        if not self._most_edges:
            return None
        labels, _, bounds = self._components
        free = _free_cycling_rows(*rows, labels, bounds, rewards.balls)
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
        solve_hard: HardSolver | None,
    ) -> tuple[BallArray, Array] | None:
        """Balls that hold the optimal values and those of the actions; None if it finds no proof.

        Each component aims for a radius of `target` of its values, or of `slack`. Unless it
        `is_persistent`, one is hard if elimination fills it in even without its rare steps.
        A hard one that is nearly the whole model is left to the caller, who need not copy it.
        """
        (states, width), (labels, order, bounds) = self._transitions.shape, self._components
        if self._is_hard.any() and (solve_hard is None or self._is_hard_throughout):
            return None
        if nodes is None:
            nodes = np.arange(states, dtype=np.int32)
        else:
            order = order[np.lexsort((nodes[order], labels[order]))]
        gamma = discount.ball
        problem = Problem(
            *self._transitions.rows, rewards.balls, gamma, one_minus(gamma), width, nodes
        )
        values, actions = BallArray(np.zeros((3, states)), (states,)), np.empty(states, np.int64)
        if guess is not None:
            values.balls[0] = guess
        effort = (target, slack), WITH_MAIN_FLOWS if is_persistent else WITHOUT_RARE_FLOWS

        def solve_share(chosen: Array, room: tuple[Component, Factors, Scratch]) -> bool:
            results = self._is_hard, values.balls, actions
            while True:
                done = solve_components(problem, order, bounds, chosen, *results, *room, *effort)
                if done == len(chosen):
                    return True
                index, chosen = chosen[done], chosen[done + 1 :]
                self._is_hard[index] = True
                members = np.sort(order[bounds[index] : bounds[index + 1]])
                if solve_hard is None or len(members) == 1 or self._is_hard_throughout:
                    return False
                values.balls[:, members] = 0
                if (found := solve_hard(members, values)) is None:
                    return False
                values.balls[:, members], actions[members] = found[0].balls, found[1]

        rooms = [self._room() for _ in max(self._phases, key=len)]
        with thread_team(len(rooms)) as on_threads:
            for shares in self._phases:
                if not all(on_threads(solve_share, list(zip(shares, rooms, strict=False)))):
                    return None
        return values, actions

    @property
    def _is_hard_throughout(self) -> bool:
        return self.is_nearly_one_component and bool(self._is_hard[self._largest])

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
