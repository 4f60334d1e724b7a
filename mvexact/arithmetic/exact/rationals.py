"""Exact rationals: `Fraction` outside, FLINT's `fmpq` inside."""

import math
from fractions import Fraction
from functools import reduce
from numbers import Rational
from typing import Any

import numpy as np
from flint import fmpq, fmpq_mat, fmpz, fmpz_mat

from mvexact.arithmetic.exact.fields import FieldNumbers
from mvexact.arithmetic.systems import System
from mvexact.errors import LimitExceeded
from mvexact.linalg.exact.elimination import (
    Elimination,
    Row,
    Solver,
    dense,
    identity_minus,
    plan,
)
from mvexact.linalg.exact.resolvents import Block, components

MAX_CORE_STATES = 1500
MAX_CORE_WORK = 2 * 10**10
"""The dense core's states, squared, times the digits of one answer."""
MAX_ENTRY_DIGITS = 200_000
MAX_VECTOR_DIGITS = 10**8

_ALWAYS_DENSE_STATES = 12
_WAY_OUT = "Use mdp.floating(), whose error is guaranteed too, or probabilities with fewer digits."


class _LowestTerms:
    """`Fraction` copies a `Rational` as it is, where it would reduce two integers again."""

    __slots__ = "denominator", "numerator"

    def __init__(self, element: fmpq) -> None:
        self.numerator, self.denominator = int(element.numerator), int(element.denominator)


Rational.register(_LowestTerms)


class RationalNumbers(FieldNumbers):
    system = System.EXACT

    def element(self, value: Any) -> fmpq:
        return fmpq(*value.as_integer_ratio())

    def stored(self, element: Any) -> Fraction:
        return Fraction(_LowestTerms(element))  # type: ignore[call-overload,no-any-return]

    def dense_solver(self, matrix: list[list[Any]]) -> Solver:
        return IntegerSolver(matrix)

    def blocks(self, rows: list[Row], discount: Any) -> list[Block]:
        if len(rows) <= _ALWAYS_DENSE_STATES:
            return [Block(list(range(len(rows))), rows, [])]
        blocks = components(rows, discount)
        _require_short_answer(blocks, rows, discount)
        return blocks

    def block_solver(self, rows: list[Row], discount: Any) -> Solver:
        if len(rows) <= _ALWAYS_DENSE_STATES:
            return self.dense_solver(dense(identity_minus(rows, discount), range(len(rows))))
        # Past this much fill, a pivot in Python costs more than one more state in FLINT's core.
        steps = plan(rows, lambda states: min(8 + states / 2, 100))
        core = len(steps.core)
        digits = _digits(rows, discount) if core else 0
        if core > MAX_CORE_STATES or core**2 * digits > MAX_CORE_WORK:
            most = min(MAX_CORE_STATES, math.isqrt(int(MAX_CORE_WORK / digits)))
            raise LimitExceeded(
                f"an exact solve needs a dense system of {core:,} states, with answers of about "
                f"{digits:,.0f} digits; at that length the limit is {most:,} states. {_WAY_OUT}"
            )
        return Elimination(identity_minus(rows, discount), steps, self.dense_solver)


def _digits(rows: list[Row], discount: fmpq) -> float:
    """Bounds det(I − γP) with each row scaled to integers: it is at most the diagonal's product."""
    scales = (reduce(fmpz.lcm, [p.q for p in row.values()], fmpz(1)) * discount.q for row in rows)
    return sum(math.log10(int(scale)) for scale in scales)


def _require_short_answer(blocks: list[Block], rows: list[Row], discount: fmpq) -> None:
    """A state's denominator gathers those of the blocks along its longest way down."""
    digits = [0.0] * len(rows)
    for states, _, exits in blocks:
        own = _digits([rows[state] for state in states], discount)
        gathered = own + max((digits[successor] for _, successor, _ in exits), default=0)
        for state in states:
            digits[state] = gathered
    if max(digits) > MAX_ENTRY_DIGITS or sum(digits) > MAX_VECTOR_DIGITS:
        raise LimitExceeded(
            f"exact values of these {len(rows):,} states would have up to {max(digits):,.0f} "
            f"digits each and {sum(digits):,.0f} in all; the limits are {MAX_ENTRY_DIGITS:,} and "
            f"{MAX_VECTOR_DIGITS:,}. {_WAY_OUT}"
        )


class IntegerSolver:
    """FLINT's solver, on a matrix whose rows are scaled to integers once.

    Left to itself, FLINT would scale them by the long denominators of the right-hand side too.
    """

    def __init__(self, matrix: list[list[Any]]) -> None:
        rows = [fmpq_mat([row]).numer_denom() for row in matrix]
        self._matrix = fmpq_mat(fmpz_mat([row.entries() for row, _ in rows]))
        self._scales = np.array([scale for _, scale in rows], dtype=object)[:, None]

    def solve(self, known: list[Any], left: bool = False) -> list[Any]:
        given = np.array(known, dtype=object)
        columns = given.reshape(len(known), -1)
        integers, scale = fmpq_mat(
            (columns if left else columns * self._scales).tolist()
        ).numer_denom()
        matrix = self._matrix.transpose() if left else self._matrix
        solution = matrix.solve(fmpq_mat(integers)) / scale
        solved = np.array(solution.entries(), dtype=object).reshape(columns.shape)
        return list((solved * self._scales if left else solved).reshape(given.shape))
