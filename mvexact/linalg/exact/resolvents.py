"""(I − γP)⁻¹ in exact numbers, one strongly connected component at a time."""

from abc import ABC, abstractmethod
from graphlib import TopologicalSorter
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from mvexact.arithmetic.numbers import Resolvent, Working
from mvexact.arithmetic.systems import Array
from mvexact.linalg.exact.elimination import Row, Solver


class Block(NamedTuple):
    """States that are solved together, and their rows of P."""

    states: list[int]
    inner: list[Row]
    """The steps inside the block, by position in `states`."""
    exits: list[tuple[int, int, Any]]
    """(state, successor, γ times the probability) for the steps out of it."""


class BlockSolvers(ABC):
    """What a field decides about its solves."""

    @abstractmethod
    def blocks(self, rows: list[Row], discount: Any) -> list[Block]:
        """Each before those that lead to it. Raises LimitExceeded if the answer is too long."""

    @abstractmethod
    def block_solver(self, rows: list[Row], discount: Any) -> Solver:
        """For I − γP. Raises LimitExceeded if that is too much work."""

    def count_terms(self, solved: list[Any], so_far: int) -> int:
        """Add to the length of a solution, where that is not known ahead, or refuse to go on."""
        return so_far


def components(rows: list[Row], discount: Any) -> list[Block]:
    """The strongly connected components, each before those that lead to it."""
    from scipy.sparse import csr_array
    from scipy.sparse.csgraph import connected_components

    size = len(rows)
    offsets = np.cumsum([0, *map(len, rows)], dtype=np.int32)
    successors = np.fromiter(chain.from_iterable(rows), np.int32)
    graph = csr_array((np.ones(len(successors)), successors, offsets), shape=(size, size))
    count, found = connected_components(graph, connection="strong")
    if count == 1:
        return [Block(list(range(size)), rows, [])]
    labels, positions = found.tolist(), []
    blocks = [Block([], [], []) for _ in range(count)]
    for state, label in enumerate(labels):
        positions.append(len(blocks[label].states))
        blocks[label].states.append(state)
    for state, (label, row) in enumerate(zip(labels, rows, strict=True)):
        block = blocks[label]
        block.inner.append({positions[to]: p for to, p in row.items() if labels[to] == label})
        block.exits.extend(
            (state, to, discount * p) for to, p in row.items() if labels[to] != label
        )
    needs = {label: {labels[to] for _, to, _ in block.exits} for label, block in enumerate(blocks)}
    return [blocks[label] for label in TopologicalSorter(needs).static_order()]


class _Division:
    """A block of one state."""

    def __init__(self, pivot: Any) -> None:
        self._pivot = pivot

    def solve(self, known: list[Any], left: bool = False) -> list[Any]:
        return [known[0] / self._pivot]


class BlockResolvent(Resolvent):
    def __init__(self, field: BlockSolvers, rows: list[Row], discount: Any) -> None:
        self._field = field
        self._blocks = field.blocks(rows, discount)
        self._solvers: list[Solver] = [
            field.block_solver(block.inner, discount)
            if len(block.states) > 1
            else _Division(1 - discount * block.inner[0].get(0, 0))
            for block in self._blocks
        ]

    def solve(self, rewards: Working, careful: bool = False) -> Working:
        return self._solve(rewards, left=False)

    def solve_left(self, initial: Working, careful: bool = False) -> Working:
        return self._solve(initial, left=True)

    def _solve(self, known: Array, left: bool) -> Array:
        if not known.size:
            return known
        x = known.tolist() if known.ndim == 1 else list(known.reshape(-1, known.shape[-1]).T)
        steps, terms = list(zip(self._blocks, self._solvers, strict=True)), 0
        for (states, _, exits), solver in reversed(steps) if left else steps:
            for state, successor, weight in () if left else exits:
                x[state] = x[state] + x[successor] * weight
            solved = solver.solve([x[state] for state in states], left)
            terms = self._field.count_terms(solved, terms)
            for state, value in zip(states, solved, strict=True):
                x[state] = value
            for state, successor, weight in exits if left else ():
                x[successor] = x[successor] + x[state] * weight
        return np.array(x, dtype=object).T.reshape(known.shape)
