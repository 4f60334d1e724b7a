"""What rationals and rational functions share: object arrays of exact field elements."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np
from flint import fmpq

from mvexact.arithmetic.numbers import Chain, Numbers, Transitions, Working
from mvexact.arithmetic.systems import Array, Mask
from mvexact.lazy import lazy
from mvexact.linalg.exact.elimination import Row, Solver
from mvexact.linalg.exact.resolvents import BlockResolvent, BlockSolvers

ZERO, ONE = fmpq(0), fmpq(1)
_ZERO_AND_ONE = np.array([ZERO, ONE], dtype=object)


class FieldNumbers(Numbers, BlockSolvers):
    """A constant is an `fmpq` in either field."""

    @abstractmethod
    def element(self, value: Any) -> Any:
        """One stored number or integer as a field element."""

    @abstractmethod
    def stored(self, element: Any) -> Any:
        """One field element as users see it."""

    @abstractmethod
    def dense_solver(self, matrix: list[list[Any]]) -> Solver:
        """For any square matrix. It raises ZeroDivisionError if that is singular."""

    def solve_dense(self, matrix: Array, columns: Array) -> Array:
        """The X with matrix @ X = columns. Raises ZeroDivisionError if the matrix is singular."""
        if not columns.size:
            return columns
        return np.array(self.dense_solver(matrix.tolist()).solve(list(columns)), dtype=object)

    def lift(self, stored: Any) -> Working:
        if isinstance(stored, np.ndarray) and stored.dtype == bool:
            return _ZERO_AND_ONE[stored.astype(np.intp)]
        return np.frompyfunc(self.element, 1, 1)(stored)

    def export(self, working: Working) -> Any:
        return np.frompyfunc(self.stored, 1, 1)(working)

    def concatenate(self, parts: Sequence[Working], axis: int = 0) -> Working:
        return np.concatenate(parts, axis)

    def zeros(self, shape: int | tuple[int, ...]) -> Array:
        return np.full(shape, ZERO, dtype=object)

    def scatter(self, values: Working, groups: Array, count: int) -> Working:
        totals = self.zeros(count)
        np.add.at(totals, groups, values)
        return totals

    def transitions(
        self, offsets: Array, successors: Array, probabilities: Array, shape: tuple[int, int]
    ) -> "FieldTransitions":
        return FieldTransitions(self, offsets, successors, probabilities, shape)


class FieldTransitions(Transitions):
    def __init__(
        self,
        numbers: FieldNumbers,
        offsets: Array,
        successors: Array,
        probabilities: Array,
        shape: tuple[int, int],
    ) -> None:
        self._numbers, self._shape = numbers, shape
        self._offsets, self._successors = offsets, successors
        self._pairs = np.arange(len(offsets) - 1).repeat(offsets[1:] - offsets[:-1])
        self._probabilities = numbers.lift(probabilities)
        sums = numbers.scatter(self._probabilities, self._pairs, len(offsets) - 1)
        if any(total and total != ONE for total in sums.tolist()):
            self._probabilities /= sums[self._pairs]

    def expect(self, values: Working) -> Working:
        means = self.average(values[..., self._successors], slice(0, len(self._offsets) - 1))
        return means.reshape(values.shape[:-1] + self._shape)

    def average(self, per_outcome: Working, rows: slice) -> Working:
        offsets = self._offsets[rows.start : rows.stop + 1]
        terms = per_outcome * self._probabilities[offsets[0] : offsets[-1]]
        filled = offsets[1:] > offsets[:-1]
        means = self._numbers.zeros((*terms.shape[:-1], len(filled)))
        means[..., filled] = np.add.reduceat(terms, offsets[:-1][filled] - offsets[0], axis=-1)
        return means

    @lazy
    def _steps(self) -> tuple[list[int], list[int]]:
        return (self._pairs // self._shape[1]).tolist(), self._successors.tolist()

    def chain(self, policy: Working) -> "FieldChain":
        rows: list[Row] = [{} for _ in range(self._shape[0])]
        masses = policy.ravel()[self._pairs] * self._probabilities
        for state, successor, mass in zip(*self._steps, masses.tolist(), strict=True):
            if mass:
                row = rows[state]
                row[successor] = row[successor] + mass if successor in row else mass
        return FieldChain(self._numbers, rows)


class FieldChain(Chain):
    def __init__(self, numbers: FieldNumbers, rows: list[Row]) -> None:
        self._numbers, self._rows = numbers, rows

    def advance(self, distribution: Working) -> Working:
        later = self._numbers.zeros(distribution.shape)
        here, there = np.moveaxis(distribution, -1, 0), np.moveaxis(later, -1, 0)
        for mass, row in zip(here, self._rows, strict=True):
            for successor, probability in row.items():
                there[successor] += mass * probability
        return later

    def resolvent(self, discount: Working, stopped: Mask | None = None) -> BlockResolvent:
        rows = self._rows
        if isinstance(discount, np.ndarray):
            discount = discount.item()
        if not discount:
            rows = [{} for _ in rows]
        elif stopped is not None:
            rows = [{} if stop else row for row, stop in zip(rows, stopped.tolist(), strict=True)]
        return BlockResolvent(self._numbers, rows, discount)
