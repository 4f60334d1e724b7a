"""Solves with symbols: which polynomial solver suits a matrix, and when it is too much work."""

import math
from decimal import Decimal
from typing import Any

import numpy as np

from mvexact.arithmetic.exact.functions import (
    WAY_OUT,
    common_field,
    most_terms,
    over_common_denominator,
)
from mvexact.arithmetic.exact.generators import Field
from mvexact.arithmetic.exact.symbols import require_few_terms
from mvexact.errors import LimitExceeded
from mvexact.linalg.exact.elimination import Row, Solver, dense, identity_minus, pivot_order
from mvexact.linalg.exact.polynomial_solvers import (
    DiscountSolver,
    FractionFreeSolver,
    MonomialSolver,
)
from mvexact.linalg.exact.rational_solvers import RationalSolvers
from mvexact.linalg.exact.resolvents import Component, strong_components

MAX_ELIMINATION_WORK = 10**7
"""Updated entries, times the terms of the determinant, times its thousands of bits."""

_MOST_CHARACTERISTIC_WORK = 10**8


class SymbolicSolvers(RationalSolvers):
    """What holds no symbol is solved as rationals are."""

    def count_terms(self, solved: list[Any], so_far: int) -> int:
        return require_few_terms(solved, so_far)

    def dense_solver(self, matrix: list[list[Any]]) -> Solver:
        return _solver([{j: entry for j, entry in enumerate(row) if entry} for row in matrix])

    def components(self, rows: list[Row], discount: Any) -> list[Component]:
        if common_field([discount, *_entries(rows)]) is None:
            return super().components(rows, discount)
        return strong_components(rows, discount)

    def component_solver(self, rows: list[Row], discount: Any) -> Solver:
        if common_field(_entries(rows)) is None:
            if common_field([discount]) is None:
                return super().component_solver(rows, discount)
            scale = math.lcm(*(int(entry.denominator) for entry in _entries(rows)))
            if len(rows) ** 3 * (1 + math.log10(scale)) <= _MOST_CHARACTERISTIC_WORK:
                return DiscountSolver(rows, discount)
        return _solver(identity_minus(rows, discount))


def _entries(rows: list[Row]) -> list[Any]:
    return [entry for row in rows for entry in row.values()]


def _solver(matrix: list[Row]) -> Solver:
    field = common_field(_entries(matrix))
    if field is None:
        return MonomialSolver(dense(matrix, range(len(matrix))))
    if not all(matrix):
        raise ZeroDivisionError("singular matrix")
    terms, words = _determinant_size(matrix, field)
    most_updates = MAX_ELIMINATION_WORK // (terms * words)
    pivots = pivot_order(matrix, lambda states: most_updates, most_updates)
    if pivots.core:
        raise LimitExceeded(
            f"a solve over {len(matrix):,} connected states in {len(field.roots):,} symbols takes "
            f"more than {most_updates:,} operations on polynomials of up to "
            f"{Decimal(terms):.2g} terms, which is the limit at that length. {WAY_OUT}"
        )
    return FractionFreeSolver(matrix, pivots.order, field)


def _determinant_size(matrix: list[Row], field: Field) -> tuple[int, int]:
    """A bound on its terms, and the cost of a coefficient, once rows are scaled to polynomials."""
    degrees, total_degree, choices, bits = np.zeros(len(field.roots), dtype=int), 0, 1, 0
    for row in matrix:
        polynomials, _ = over_common_denominator(row.values(), field)
        monomials = np.array(list({m for each in polynomials for m in each.monoms()}), dtype=int)
        degrees += monomials.max(axis=0)
        total_degree += monomials.sum(axis=1).max()
        choices *= len(monomials)
        bits += max(each.leading_coefficient().bit_length() for each in polynomials)
    return min(choices, most_terms(degrees, total_degree)), 1 + bits // 1000
