"""An exact or symbolic model's outcomes, and the matrices of its policies."""

from typing import Any

import numpy as np

from mvexact.arithmetic.budget import fraction_seconds, spend
from mvexact.arithmetic.exact.fields import ONE
from mvexact.arithmetic.exact.rationals import typical_bits
from mvexact.arithmetic.systems import Array, Mask
from mvexact.lazy import lazy
from mvexact.linalg.exact.elimination import Row
from mvexact.linalg.exact.resolvents import ComponentResolvent, FieldSolvers
from mvexact.linalg.interface import TransitionMatrix, Transitions


class FieldTransitions(Transitions):
    def __init__(
        self,
        solvers: FieldSolvers,
        offsets: Array,
        successors: Array,
        probabilities: Array,
        shape: tuple[int, int],
    ) -> None:
        self._solvers, self._shape = solvers, shape
        self._numbers = numbers = solvers.numbers
        self._offsets, self._successors = offsets, successors
        self._pairs = np.arange(len(offsets) - 1).repeat(offsets[1:] - offsets[:-1])
        self._probabilities = numbers.lift(probabilities)
        counts = np.diff(offsets)
        sums = np.add.reduceat(self._probabilities, offsets[:-1][counts > 0])
        if any(total is not ONE and total != ONE for total in sums.tolist()):
            self._probabilities /= sums.repeat(counts[counts > 0])

    def expect(self, values: Any) -> Any:
        means = self.average(values[..., self._successors], slice(0, len(self._offsets) - 1))
        return means.reshape(values.shape[:-1] + self._shape)

    def average(self, per_outcome: Any, rows: slice) -> Any:
        offsets = self._offsets[rows.start : rows.stop + 1]
        terms = per_outcome * self._probabilities[offsets[0] : offsets[-1]]
        filled = offsets[1:] > offsets[:-1]
        means = self._numbers.zeros((*terms.shape[:-1], len(filled)))
        means[..., filled] = np.add.reduceat(terms, offsets[:-1][filled] - offsets[0], axis=-1)
        return means

    def discounted_rows(self, discount: Any) -> tuple[list[int], list[int], list[Any]]:
        """The offsets, the successors, and the probabilities times the discount."""
        flows = self._probabilities if discount == 1 else self._probabilities * discount
        return self._offsets.tolist(), self._successors.tolist(), flows.tolist()

    def resolvent_of(self, rows: list[Row]) -> ComponentResolvent:
        """(I − Q)⁻¹, for rows of Q that sum to 1 at most."""
        return ComponentResolvent(self._solvers, rows, ONE)

    @lazy
    def _steps(self) -> tuple[list[int], list[int]]:
        return (self._pairs // self._shape[1]).tolist(), self._successors.tolist()

    def matrix(self, policy: Any) -> "FieldMatrix":
        rows: list[Row] = [{} for _ in range(self._shape[0])]
        masses = policy.ravel()[self._pairs] * self._probabilities
        for state, successor, mass in zip(*self._steps, masses.tolist(), strict=True):
            if mass:
                row = rows[state]
                row[successor] = row[successor] + mass if successor in row else mass
        return FieldMatrix(self._solvers, rows)


class FieldMatrix(TransitionMatrix):
    def __init__(self, solvers: FieldSolvers, rows: list[Row]) -> None:
        self._solvers, self._rows = solvers, rows

    def advance(self, distribution: Any) -> Any:
        return self._product(distribution, left=True)

    def discounted_difference(self, discount: Any, values: Any) -> Any:
        return values - discount * self._product(values, left=False)

    def _product(self, vectors: Array, left: bool) -> Any:
        """xP if `left`, and else Px."""
        bits, entries = typical_bits(vectors), sum(map(len, self._rows))
        spend(vectors.size / len(self._rows) * entries * fraction_seconds(bits, bits))
        result = self._solvers.numbers.zeros(vectors.shape)
        given, sums = (np.moveaxis(np.asarray(each), -1, 0) for each in (vectors, result))
        for state, row in enumerate(self._rows):
            for successor, probability in row.items():
                source, target = (state, successor) if left else (successor, state)
                sums[target] += given[source] * probability
        return result

    def resolvent(self, discount: Any, stopped: Mask | None = None) -> ComponentResolvent:
        rows = self._rows
        if isinstance(discount, np.ndarray):
            discount = discount.item()
        if not discount:
            rows = [{} for _ in rows]
        elif stopped is not None:
            rows = [{} if stop else row for row, stop in zip(rows, stopped.tolist(), strict=True)]
        return ComponentResolvent(self._solvers, rows, discount)
