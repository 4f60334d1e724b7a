"""Gaussian elimination that keeps a matrix sparse, in any field.

Every principal minor of I − γP is positive, so pivots come from the diagonal in whatever order
fills least, and no entry cancels to 0.
"""

import math
from collections.abc import Callable
from heapq import heapify, heappop, heappush
from typing import Any, NamedTuple, Protocol, TypeAlias

from flint import fmpq

Row: TypeAlias = dict[int, Any]
"""The entries of a sparse row that are not 0, by column."""

_CHEAP_UPDATES = 4


class Solver(Protocol):
    def solve(self, known: list[Any], left: bool = False) -> list[Any]:
        """The x with Ax = known, or with `left` xA = known.

        An entry of `known` is a number, or a vector that holds one for each of several systems.
        """


class PivotOrder(NamedTuple):
    """The states to eliminate, in order, and the dense core that is left."""

    order: list[int]
    core: list[int]


def pivot_order(
    rows: list[Row], most_updates: Callable[[int], float], budget: float = math.inf
) -> PivotOrder:
    """Markowitz's order, while a pivot updates at most `most_updates(states left)` entries,
    and all of them together at most `budget`.

    Among cheap pivots, the one that has absorbed the fewest states goes first. That halves a path
    again and again, so that few of its numbers ever grow long.
    """
    successors = [row.keys() - {state} for state, row in enumerate(rows)]
    predecessors: list[set[int]] = [set() for _ in rows]
    for state, targets in enumerate(successors):
        for target in targets:
            predecessors[target].add(state)
    absorbed = [1] * len(rows)

    def rank(state: int) -> tuple[int, int, int]:
        cost = len(successors[state]) * len(predecessors[state])
        return max(cost, _CHEAP_UPDATES), absorbed[state], state

    ranks = {state: rank(state) for state in range(len(rows))}
    queue = list(ranks.values())
    heapify(queue)
    order, updates = [], 0
    while queue:
        cost, _, state = entry = heappop(queue)
        if ranks.get(state) is not entry:
            continue
        if cost > most_updates(len(ranks)) or updates > budget:
            break
        del ranks[state]
        order.append(state)
        updates += cost
        sources, targets = predecessors[state], successors[state]
        for near, far, links in ((sources, targets, successors), (targets, sources, predecessors)):
            for neighbour in near:
                links[neighbour] |= far
                links[neighbour] -= {state, neighbour}
        for neighbour in sources | targets:
            absorbed[neighbour] += absorbed[state]
            ranks[neighbour] = rank(neighbour)
            heappush(queue, ranks[neighbour])
    return PivotOrder(order, list(ranks))


def identity_minus(rows: list[Row], discount: Any) -> list[Row]:
    """I − γP."""
    factor = -discount
    matrix = [{column: factor * entry for column, entry in row.items()} for row in rows]
    for state, row in enumerate(matrix):
        row[state] = row.get(state, fmpq(0)) + 1
    return matrix


def dense(matrix: list[Row], states: range | list[int]) -> list[list[Any]]:
    """The rows and columns of these states."""
    zero = fmpq(0)
    return [[matrix[row].get(column, zero) for column in states] for row in states]


class Elimination:
    """The factors LDU of the ordered pivots, and a dense solver for the core."""

    def __init__(
        self,
        matrix: list[Row],
        pivots: PivotOrder,
        dense_solver: Callable[[list[list[Any]]], Solver],
    ) -> None:
        """Uses up `matrix`."""
        columns: list[set[int]] = [set() for _ in matrix]
        for state, row in enumerate(matrix):
            for column in row:
                columns[column].add(state)
        self._pivots: list[tuple[int, Any, Row, Row]] = []
        for state in pivots.order:
            row = matrix[state]
            pivot = row.pop(state)
            sources = columns[state] - {state}
            lower = {source: matrix[source].pop(state) for source in sources}
            upper = {target: entry / pivot for target, entry in row.items()}
            for target, ratio in upper.items():
                columns[target] |= sources
                columns[target].remove(state)
                for source, entry in lower.items():
                    changed = matrix[source]
                    changed[target] = changed.get(target, 0) - entry * ratio
            self._pivots.append((state, pivot, lower, upper))
        self._core = pivots.core
        self._core_solver = dense_solver(dense(matrix, pivots.core)) if pivots.core else None

    def solve(self, known: list[Any], left: bool = False) -> list[Any]:
        x = list(known)
        for state, pivot, lower, upper in self._pivots:
            if not left:
                x[state] = x[state] / pivot
            for other, entry in (upper if left else lower).items():
                x[other] = x[other] - x[state] * entry
        if self._core_solver is not None:
            solved = self._core_solver.solve([x[state] for state in self._core], left)
            for state, value in zip(self._core, solved, strict=True):
                x[state] = value
        for state, pivot, lower, upper in reversed(self._pivots):
            value = x[state]
            for other, entry in (lower if left else upper).items():
                value = value - x[other] * entry
            x[state] = value / pivot if left else value
        return x
