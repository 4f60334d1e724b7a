"""(I − γP)⁻¹ in exact numbers, one strongly connected component at a time."""

import math
from abc import ABC, abstractmethod
from functools import reduce
from graphlib import TopologicalSorter
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from flint import fmpz

from mvexact.arithmetic.budget import fraction_seconds, has_budget, spend
from mvexact.arithmetic.exact.fields import ONE, FieldNumbers
from mvexact.arithmetic.exact.rationals import typical_bits
from mvexact.arithmetic.systems import Array, Floats
from mvexact.lazy import lazy
from mvexact.linalg.exact.elimination import Row, Solver
from mvexact.linalg.interface import Resolvent


class Component(NamedTuple):
    """States that are solved together, and their rows of P."""

    states: list[int]
    inner: list[Row]
    """The steps inside the component, by position in `states`."""
    exits: list[tuple[int, int, Any]]
    """(state, successor, γ times the probability) for the steps out of it."""


class FieldSolvers(ABC):
    """How one field, the rationals or the rational functions, solves linear systems."""

    def __init__(self, numbers: FieldNumbers) -> None:
        self.numbers = numbers

    @abstractmethod
    def components(self, rows: list[Row], discount: Any) -> list[Component]:
        """Each before those that lead to it. Raises LimitExceeded if the answer is too long."""

    @abstractmethod
    def component_solver(self, rows: list[Row], discount: Any) -> Solver:
        """For I − γP. Raises LimitExceeded if that is too much work."""

    @abstractmethod
    def dense_solver(self, matrix: list[list[Any]]) -> Solver:
        """For any square matrix. It raises ZeroDivisionError if that is singular."""

    def solve_dense(self, matrix: Array, columns: Array) -> Any:
        """The X with matrix @ X = columns."""
        if not columns.size:
            return columns
        solved = self.dense_solver(matrix.tolist()).solve(list(np.asarray(columns)))
        return self.numbers.adopt(np.array(solved, dtype=object))

    def count_terms(self, solved: list[Any], so_far: int) -> int:
        """Add to the length of a solution, where that is not known ahead, or refuse to go on."""
        return so_far


def strong_components(rows: list[Row], discount: Any) -> list[Component]:
    """The strongly connected components, each before those that lead to it."""
    from scipy.sparse import csr_array
    from scipy.sparse.csgraph import connected_components

    size = len(rows)
    offsets = np.cumsum([0, *map(len, rows)], dtype=np.int32)
    successors = np.fromiter(chain.from_iterable(rows), np.int32)
    graph = csr_array((np.ones(len(successors)), successors, offsets), shape=(size, size))
    count, found = connected_components(graph, connection="strong")
    if count == 1:
        return [Component(list(range(size)), rows, [])]
    labels, positions = found.tolist(), []
    components = [Component([], [], []) for _ in range(count)]
    for state, label in enumerate(labels):
        positions.append(len(components[label].states))
        components[label].states.append(state)
    for state, (label, row) in enumerate(zip(labels, rows, strict=True)):
        _, inner, exits = components[label]
        inner.append(inside := {})
        for to, probability in row.items():
            if labels[to] == label:
                inside[positions[to]] = probability
            else:
                exits.append(
                    (state, to, probability if discount is ONE else discount * probability)
                )
    if (found.repeat(np.diff(offsets)) >= found[successors]).all():
        return components  # as SciPy numbers them, though it does not promise to
    needs = {
        label: {labels[to] for _, to, _ in component.exits}
        for label, component in enumerate(components)
    }
    return [components[label] for label in TopologicalSorter(needs).static_order()]


class _Division:
    """A component of one state."""

    def __init__(self, pivot: Any) -> None:
        self._pivot = pivot

    def solve(self, known: list[Any], left: bool = False) -> list[Any]:
        return [known[0] / self._pivot]


def answer_bits(components: list[Component], rows: list[Row], discount: Any) -> list[float]:
    """About how long each state's denominator is, for rational rows.

    It gathers those of the components along the state's longest way down. Different ways mostly
    share their factors; where they do not, the answer is longer.
    """
    bits = [0.0] * len(rows)
    for states, _, exits in components:
        own = determinant_bits([rows[state] for state in states], discount)
        gathered = own + max((bits[successor] for _, successor, _ in exits), default=0)
        for state in states:
            bits[state] = gathered
    return bits


def determinant_bits(rows: list[Row], discount: Any) -> float:
    """Bounds det(I − γP) with each row scaled to integers: it is at most the diagonal's product."""
    scales = (reduce(fmpz.lcm, [p.q for p in row.values()], fmpz(1)) * discount.q for row in rows)
    return sum(math.log2(int(scale)) for scale in scales)


class ComponentResolvent(Resolvent):
    def __init__(self, field_solvers: FieldSolvers, rows: list[Row], discount: Any) -> None:
        self._field_solvers, self._rows, self._discount = field_solvers, rows, discount
        self._components = field_solvers.components(rows, discount)
        self._spend(0)
        self._solvers: list[Solver] = [
            field_solvers.component_solver(component.inner, discount)
            if len(component.states) > 1
            else _Division(1 - discount * component.inner[0].get(0, 0))
            for component in self._components
        ]

    def solve(self, rewards: Any, guess: Floats | None = None) -> Any:
        return self._field_solvers.numbers.adopt(self._solve(np.asarray(rewards), left=False))

    def solve_left(self, initial: Any) -> Any:
        return self._field_solvers.numbers.adopt(self._solve(np.asarray(initial), left=True))

    @lazy
    def _answer_bits(self) -> list[float]:
        return answer_bits(self._components, self._rows, self._discount)

    def _spend(self, known_bits: float, vectors: int = 1) -> None:
        """For one pass of substitution: a few operations on each state's answer."""
        if has_budget():
            lengths = (bits + known_bits for bits in self._answer_bits)
            spend(vectors * sum(2 * fraction_seconds(bits, bits) + 1e-5 for bits in lengths))

    def _solve(self, known: Array, left: bool) -> Array:
        if not known.size:
            return known
        self._spend(typical_bits(known), known.size // known.shape[-1])
        x = known.tolist() if known.ndim == 1 else list(known.reshape(-1, known.shape[-1]).T)
        steps, terms = list(zip(self._components, self._solvers, strict=True)), 0
        for (states, _, exits), solver in reversed(steps) if left else steps:
            for state, successor, weight in () if left else exits:
                x[state] = x[state] + x[successor] * weight
            solved = solver.solve([x[state] for state in states], left)
            if exits and has_budget():  # by the real length, which the estimate may have missed
                bits = typical_bits(np.array(solved[:1], dtype=object))
                spend(len(exits) * np.size(solved[0]) * fraction_seconds(bits, bits))
            terms = self._field_solvers.count_terms(solved, terms)
            for state, value in zip(states, solved, strict=True):
                x[state] = value
            for state, successor, weight in exits if left else ():
                x[successor] = x[successor] + x[state] * weight
        return np.array(x, dtype=object).T.reshape(known.shape)
