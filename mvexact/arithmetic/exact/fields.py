"""What rationals and rational functions share: object arrays of exact field elements."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np

from mvexact.arithmetic.numbers import Chain, Numbers, Resolvent, Transitions, Working
from mvexact.arithmetic.systems import Array, Mask


class FieldNumbers(Numbers):
    @abstractmethod
    def element(self, value: Any) -> Any:
        """One stored number or integer as a field element."""

    @abstractmethod
    def stored(self, element: Any) -> Any:
        """One field element as users see it."""

    @abstractmethod
    def solve_dense(self, matrix: Array, columns: Array) -> Array:
        """The X with matrix @ X = columns. Raises ZeroDivisionError if the matrix is singular."""

    def lift(self, stored: Any) -> Working:
        return np.frompyfunc(self.element, 1, 1)(stored)

    def export(self, working: Working) -> Any:
        return np.frompyfunc(self.stored, 1, 1)(working)

    def concatenate(self, parts: Sequence[Working], axis: int = 0) -> Working:
        return np.concatenate(parts, axis)

    def zeros(self, shape: int | tuple[int, ...]) -> Array:
        return np.full(shape, self.element(0), dtype=object)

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
        self._rows = np.repeat(np.arange(len(offsets) - 1), np.diff(offsets))
        weights = numbers.lift(probabilities)
        sums = numbers.scatter(weights, self._rows, len(offsets) - 1)
        self._probabilities = weights / sums[self._rows]

    def expect(self, values: Working) -> Working:
        means = self.average(values[..., self._successors], slice(0, len(self._offsets) - 1))
        return means.reshape(values.shape[:-1] + self._shape)

    def average(self, per_outcome: Working, rows: slice) -> Working:
        offsets = self._offsets[rows.start : rows.stop + 1]
        terms = per_outcome * self._probabilities[offsets[0] : offsets[-1]]
        filled = np.diff(offsets) > 0
        means = self._numbers.zeros((*terms.shape[:-1], len(filled)))
        means[..., filled] = np.add.reduceat(terms, offsets[:-1][filled] - offsets[0], axis=-1)
        return means

    def chain(self, policy: Working) -> "FieldChain":
        states, actions = self._shape
        matrix = self._numbers.zeros((states, states))
        masses = policy.ravel()[self._rows] * self._probabilities
        np.add.at(matrix, (self._rows // actions, self._successors), masses)
        return FieldChain(self._numbers, matrix)


class FieldChain(Chain):
    def __init__(self, numbers: FieldNumbers, matrix: Array) -> None:
        self._numbers, self._matrix = numbers, matrix

    def advance(self, distribution: Working) -> Working:
        return distribution @ self._matrix

    def resolvent(self, discount: Working, stopped: Mask | None = None) -> "FieldResolvent":
        matrix = self._matrix * -discount
        if stopped is not None:
            matrix[stopped] = self._numbers.element(0)
        matrix[np.diag_indices(len(matrix))] += 1
        return FieldResolvent(self._numbers, matrix)


class FieldResolvent(Resolvent):
    def __init__(self, numbers: FieldNumbers, matrix: Array) -> None:
        self._numbers, self._matrix = numbers, matrix

    def solve(self, rewards: Working, careful: bool = False) -> Working:
        return self._solve(self._matrix, rewards)

    def solve_left(self, initial: Working, careful: bool = False) -> Working:
        return self._solve(self._matrix.T, initial)

    def _solve(self, matrix: Array, known: Array) -> Array:
        columns = known.reshape(-1, len(matrix)).T
        return self._numbers.solve_dense(matrix, columns).T.reshape(known.shape)
