"""Symbols: SymPy expressions outside, rational functions on FLINT's polynomials inside."""

from itertools import chain
from typing import Any

import numpy as np
import sympy

from mvexact.arithmetic.exact.elimination import (
    Elimination,
    Row,
    Solver,
    dense,
    identity_minus,
    plan,
)
from mvexact.arithmetic.exact.expressions import from_expression, to_expression
from mvexact.arithmetic.exact.functions import WAY_OUT, common_field, count_terms
from mvexact.arithmetic.exact.polynomial_solvers import (
    DiscountSolver,
    FractionFreeSolver,
    MonomialSolver,
)
from mvexact.arithmetic.exact.rationals import RationalNumbers
from mvexact.arithmetic.exact.resolvents import Block, components
from mvexact.arithmetic.numbers import Working
from mvexact.arithmetic.systems import System, show
from mvexact.errors import InvalidArgument, LimitExceeded

MAX_RESULT_TERMS = 500_000
MAX_DISCOUNT_STATES = 300


class SymbolicNumbers(RationalNumbers):
    """What holds no symbol is solved as rationals are."""

    system = System.SYMBOLIC

    def element(self, value: Any) -> Any:
        if not isinstance(value, sympy.Expr):
            return super().element(value)
        try:
            return from_expression(value)
        except ZeroDivisionError:
            raise InvalidArgument(
                f"{show(value)} divides by something that is identically 0; correct it."
            ) from None

    def stored(self, element: Any) -> Any:
        return to_expression(element)

    def export(self, working: Working) -> Any:
        self.count_terms([working], 0)
        return super().export(working)

    def count_terms(self, solved: list[Any], so_far: int) -> int:
        terms = so_far + sum(map(count_terms, np.array(solved, dtype=object).flat))
        if terms > MAX_RESULT_TERMS:
            raise LimitExceeded(
                f"the result has more than {MAX_RESULT_TERMS:,} terms, the limit. {WAY_OUT}"
            )
        return terms

    def dense_solver(self, matrix: list[list[Any]]) -> Solver:
        field = common_field(chain.from_iterable(matrix))
        return MonomialSolver(matrix) if field is None else FractionFreeSolver(matrix, field)

    def blocks(self, rows: list[Row], discount: Any) -> list[Block]:
        if common_field([discount, *_entries(rows)]) is None:
            return super().blocks(rows, discount)
        return components(rows, discount)

    def block_solver(self, rows: list[Row], discount: Any) -> Solver:
        if common_field(_entries(rows)) is None:
            if common_field([discount]) is None:
                return super().block_solver(rows, discount)
            return DiscountSolver(rows, discount)
        matrix = identity_minus(rows, discount)
        if 2 * len(_entries(matrix)) > len(rows) ** 2:
            return self.dense_solver(dense(matrix, range(len(rows))))
        return Elimination(matrix, plan(rows, lambda states: np.inf), self.dense_solver)


def _entries(rows: list[Row]) -> list[Any]:
    return [entry for row in rows for entry in row.values()]
