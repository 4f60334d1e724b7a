"""Linear solves with symbols. They work on polynomials, and reduce only the answers."""

from abc import ABC, abstractmethod
from itertools import chain
from typing import Any

import numpy as np
from flint import fmpq, fmpq_mat, fmpz_mat, fmpz_mpoly

from mvexact.arithmetic.exact.elimination import Row, dense
from mvexact.arithmetic.exact.functions import (
    RationalFunction,
    common_field,
    over_common_denominator,
    parts,
    product,
    quotient,
)
from mvexact.arithmetic.exact.generators import Field
from mvexact.arithmetic.exact.rationals import IntegerSolver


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


class FractionFreeSolver(ColumnSolver):
    """Bareiss's LU factors of any matrix, with rows scaled to polynomials. Entries are minors."""

    def __init__(self, matrix: list[list[Any]], field: Field) -> None:
        self._field = field
        scaled = [over_common_denominator(row, field) for row in matrix]
        rows = [row for row, _ in scaled]
        order, previous = list(range(len(rows))), field.ring.constant(1)
        for k in range(len(rows)):
            candidates = [i for i in range(k, len(rows)) if not rows[i][k].is_zero()]
            if not candidates:
                raise ZeroDivisionError("singular matrix")
            best = min(candidates, key=lambda i: len(rows[i][k]))
            rows[k], rows[best], order[k], order[best] = rows[best], rows[k], order[best], order[k]
            pivot_row, pivot = rows[k], rows[k][k]
            for row in rows[k + 1 :]:
                for j in range(k + 1, len(rows)):
                    row[j] = (product(row[j], pivot) - product(row[k], pivot_row[j])) / previous
            previous = pivot
        if field.vanishes(previous):
            raise ZeroDivisionError("singular matrix")
        self._factors, self._order = rows, order
        self._scales = [quotient(field, scale, field.ring.constant(1)) for _, scale in scaled]

    def solve_one(self, known: list[Any], left: bool) -> list[Any]:
        if not left:
            known = [known[row] * self._scales[row] for row in self._order]
        own = self._field
        field = common_field([RationalFunction(own, *parts(fmpq(1), own)), *known])
        assert field is not None
        factors = zip(*self._factors, strict=True) if left else self._factors
        rows = [[field.embed(entry, own) for entry in row] for row in factors]
        x, denominator = over_common_denominator(known, field)
        size, determinant = len(rows), field.ring.constant(1)
        for k in range(size):
            for i in range(k + 1, size):
                x[i] = (product(x[i], rows[k][k]) - product(rows[i][k], x[k])) / determinant
            determinant = rows[k][k]
        for i in reversed(range(size - 1)):
            later = sum(product(rows[i][j], x[j]) for j in range(i + 1, size))
            x[i] = (product(x[i], determinant) - later) / rows[i][i]
        denominator = product(denominator, determinant)
        solved = [quotient(field, numerator, denominator) for numerator in x]
        if not left:
            return solved
        by_row = dict(zip(self._order, solved, strict=True))
        return [by_row[row] * scale for row, scale in enumerate(self._scales)]
