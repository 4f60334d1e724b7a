"""Linear solves with symbols. They work on polynomials, and reduce only the answers."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from itertools import chain
from operator import mul
from typing import Any, NamedTuple

import numpy as np
from flint import fmpq_mat, fmpz_mat, fmpz_mpoly

from mvexact.arithmetic.exact.functions import (
    RationalFunction,
    common_field,
    over_common_denominator,
    parts,
    product,
    quotient,
)
from mvexact.arithmetic.exact.generators import Field, joined
from mvexact.linalg.exact.elimination import Row, dense
from mvexact.linalg.exact.rational_solvers import IntegerSolver


class ColumnSolver(ABC):
    """Takes several systems one after the other."""

    @abstractmethod
    def solve_one(self, known: list[Any], left: bool) -> list[Any]: ...

    def solve(self, known: list[Any], left: bool = False) -> list[Any]:
        if not isinstance(known[0], np.ndarray):
            return self.solve_one(known, left)
        solved = [self.solve_one(list(column), left) for column in zip(*known, strict=True)]
        return list(np.array(solved, dtype=object).T)


class MonomialSolver(ColumnSolver):
    """A matrix of numbers: each monomial of the right-hand side is one rational system."""

    def __init__(self, matrix: list[list[Any]]) -> None:
        self._solver = IntegerSolver(matrix)

    def solve_one(self, known: list[Any], left: bool) -> list[Any]:
        field = common_field(known)
        if field is None:
            return self._solver.solve(known, left)
        numerators, denominator = over_common_denominator(known, field)
        terms = [numerator.to_dict() for numerator in numerators]
        monomials = list(dict.fromkeys(chain.from_iterable(terms)))
        rows = [[each.get(monomial, 0) for monomial in monomials] for each in terms]
        solution = []
        for row in self._solver.solve(rows, left):
            integers, scale = fmpq_mat([row.tolist()]).numer_denom()
            numerator = field.ring.from_dict(dict(zip(monomials, integers.entries(), strict=True)))
            solution.append(quotient(field, numerator, denominator * scale))
        return solution


class DiscountSolver(ColumnSolver):
    """I − γP where only γ has symbols, by the characteristic polynomial of P.

    With det(I − γP) = Σ c_k γ^k, the numerators are Σ u_k γ^k over k < n, where u_0 is the known
    vector and u_k = P u_(k−1) + c_k u_0. Here P is scaled to integers, and γ the other way.
    """

    def __init__(self, rows: list[Row], discount: RationalFunction) -> None:
        integers, scale = fmpq_mat(dense(rows, range(len(rows)))).numer_denom()
        self._discount = discount / scale
        self._coefficients = fmpz_mat(integers).charpoly().coeffs()[::-1]
        self._rows: list[list[tuple[int, Any]]] = [[] for _ in rows]
        self._columns: list[list[tuple[int, Any]]] = [[] for _ in rows]
        for state, row in enumerate(rows):
            for successor in row:
                self._rows[state].append((successor, integers[state, successor]))
                self._columns[successor].append((state, integers[state, successor]))

    def solve_one(self, known: list[Any], left: bool) -> list[Any]:
        field = common_field([self._discount, *known])
        assert field is not None
        top, bottom = parts(self._discount, field)
        first: list[Any]
        first, denominator = over_common_denominator(known, field)
        if all(entry.is_constant() for entry in first):
            first = [entry.leading_coefficient() for entry in first]
        rows = self._columns if left else self._rows
        # Σ u_k (top/bottom)^k is kept as a numerator over bottom^n, and so is the determinant.
        size, vector = len(rows), first
        totals, determinant = [field.ring.constant(0)] * size, bottom**size
        weight = determinant
        for coefficient in self._coefficients[1:]:
            totals = [
                total
                + (product(weight, entry) if isinstance(entry, fmpz_mpoly) else weight * entry)
                for total, entry in zip(totals, vector, strict=True)
            ]
            weight = product(weight / bottom, top)
            determinant = determinant + weight * coefficient
            vector = [
                sum([vector[column] * entry for column, entry in row], start * coefficient)
                for row, start in zip(rows, first, strict=True)
            ]
        denominator = product(denominator, determinant)
        return [quotient(field, total, denominator) for total in totals]


class _Pivot(NamedTuple):
    """One step of elimination; all its entries are minors of the same size."""

    row: int
    column: int
    minor: fmpz_mpoly
    lower: Row
    upper: Row


class FractionFreeSolver(ColumnSolver):
    """Bareiss's elimination of any sparse matrix, its rows scaled to polynomials. It takes no gcd.

    After each step, what is left is the Schur complement times that step's minor. A row that the
    step does not touch stays on its earlier minor until it is needed.
    """

    def __init__(self, matrix: list[Row], order: Iterable[int], field: Field) -> None:
        """Columns go in `order`. The shortest pivot keeps the minors short for longest."""
        self._field = field
        self._scales: list[Any] = []
        self._pivots: list[_Pivot] = []
        previous = one = field.ring.constant(1)
        rows: dict[int, Row] = {}
        for number, given in enumerate(matrix):
            entries, scale = over_common_denominator(given.values(), field)
            rows[number] = dict(zip(given, entries, strict=True))
            self._scales.append(quotient(field, scale, one))
        minors = [one] * len(matrix)
        for column in order:
            entries_of = {number: row.pop(column, None) for number, row in rows.items()}
            lower = {number: entry for number, entry in entries_of.items() if entry}
            if not lower:
                raise ZeroDivisionError("singular matrix")
            chosen = min((len(entry), number) for number, entry in lower.items())[1]
            minor = _rescaled(lower.pop(chosen), minors[chosen], previous)
            upper = {j: _rescaled(x, minors[chosen], previous) for j, x in rows.pop(chosen).items()}
            for number, entry in lower.items():
                row = {j: product(x, minor) for j, x in rows[number].items()}
                for j, x in upper.items():
                    row[j] = row.get(j, 0) - product(entry, x)
                rows[number] = {j: x / minors[number] for j, x in row.items()}
                lower[number] = _rescaled(entry, minors[number], previous)
                minors[number] = minor
            self._pivots.append(_Pivot(chosen, column, minor, lower, upper))
            previous = minor
        if field.vanishes(previous):
            raise ZeroDivisionError("singular matrix")

    def _steps(self, field: Field, left: bool) -> Iterator[_Pivot]:
        """In a larger field; with `left`, those of the transpose."""
        for row, column, minor, *lines in self._pivots:
            lower, upper = (
                {j: field.embed(x, self._field) for j, x in line.items()} for line in lines
            )
            minor = field.embed(minor, self._field)
            yield (
                _Pivot(column, row, minor, upper, lower)
                if left
                else _Pivot(row, column, minor, lower, upper)
            )

    def solve_one(self, known: list[Any], left: bool) -> list[Any]:
        if not left:
            known = list(map(mul, known, self._scales))
        field = joined(self._field, common_field(known) or self._field)
        steps = list(self._steps(field, left))
        x, denominator = over_common_denominator(known, field)
        previous = field.ring.constant(1)
        minors = [previous] * len(x)
        for row, _, minor, lower, _ in steps:
            x[row] = _rescaled(x[row], minors[row], previous)
            for other, entry in lower.items():
                current = _rescaled(x[other], minors[other], previous)
                x[other] = (product(current, minor) - product(entry, x[row])) / previous
                minors[other] = minor
            previous = minor
        numerators: Row = {}
        for row, column, minor, _, upper in reversed(steps):
            later = sum(product(entry, numerators[j]) for j, entry in upper.items())
            numerators[column] = (
                (product(x[row], previous) - later) / minor if numerators else x[row]
            )
        denominator = product(denominator, previous)
        solved = [quotient(field, numerators[j], denominator) for j in range(len(x))]
        return list(map(mul, solved, self._scales)) if left else solved


def _rescaled(entry: fmpz_mpoly, old: fmpz_mpoly, new: fmpz_mpoly) -> fmpz_mpoly:
    return entry if old is new else product(entry, new) / old
