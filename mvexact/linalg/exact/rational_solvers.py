"""Solves in rationals: sparse elimination while it fills in little, and FLINT on what is left."""

import math
from typing import Any

import numpy as np
from flint import fmpq, fmpq_mat, fmpz_mat

from mvexact.arithmetic.budget import fraction_seconds, has_budget, spend
from mvexact.arithmetic.exact.rationals import typical_bits
from mvexact.errors import LimitExceeded
from mvexact.linalg.exact.elimination import (
    Elimination,
    Row,
    Solver,
    dense,
    identity_minus,
    pivot_order,
)
from mvexact.linalg.exact.resolvents import (
    Component,
    FieldSolvers,
    answer_bits,
    determinant_bits,
    strong_components,
)

MAX_CORE_STATES = 1500
MAX_CORE_WORK = 2 * 10**10
"""The dense core's states, squared, times the digits of one answer."""
MAX_ENTRY_DIGITS = 200_000
MAX_VECTOR_DIGITS = 10**8

_STATES_LEFT_TO_FLINT = 12
_WAY_OUT = "Use mdp.floating(), whose error is guaranteed too, or probabilities with fewer digits."
_DIGITS_PER_BIT = math.log10(2)
_SECONDS_PER_WORD_PRODUCT = 6e-9


class RationalSolvers(FieldSolvers):
    def dense_solver(self, matrix: list[list[Any]]) -> Solver:
        return IntegerSolver(matrix)

    def components(self, rows: list[Row], discount: Any) -> list[Component]:
        if len(rows) <= _STATES_LEFT_TO_FLINT:
            return [Component(list(range(len(rows))), rows, [])]
        components = strong_components(rows, discount)
        _require_short_answer(components, rows, discount)
        return components

    def component_solver(self, rows: list[Row], discount: Any) -> Solver:
        if len(rows) <= _STATES_LEFT_TO_FLINT:
            return self.dense_solver(dense(identity_minus(rows, discount), range(len(rows))))
        # Past this much fill, a pivot in Python costs more than one more state in FLINT's core.
        pivots = pivot_order(rows, lambda states: min(8 + states / 2, 100))
        core = len(pivots.core)
        digits = determinant_bits(rows, discount) * _DIGITS_PER_BIT if core else 0
        if core > MAX_CORE_STATES or core**2 * digits > MAX_CORE_WORK:
            most = min(MAX_CORE_STATES, math.isqrt(int(MAX_CORE_WORK / digits)))
            raise LimitExceeded(
                f"an exact solve needs a dense system of {core:,} states, with answers of about "
                f"{digits:,.0f} digits; at that length the limit is {most:,} states. {_WAY_OUT}"
            )
        return Elimination(identity_minus(rows, discount), pivots, self.dense_solver)


def is_too_long(value: fmpq, count: int) -> bool:
    """Whether so many answers of this one's length would pass the limits."""
    digits = value.height_bits() * _DIGITS_PER_BIT
    return bool(digits > MAX_ENTRY_DIGITS or digits * count > MAX_VECTOR_DIGITS)


def _require_short_answer(components: list[Component], rows: list[Row], discount: fmpq) -> None:
    digits = [bits * _DIGITS_PER_BIT for bits in answer_bits(components, rows, discount)]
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
        if has_budget():
            spend(columns.shape[1] * self._seconds(typical_bits(columns) + scale.bit_length()))
        matrix = self._matrix.transpose() if left else self._matrix
        solution = matrix.solve(fmpq_mat(integers)) / scale
        solved = np.array(solution.entries(), dtype=object).reshape(columns.shape)
        return list((solved * self._scales if left else solved).reshape(given.shape))

    def _seconds(self, known_bits: float) -> float:
        """Of one solve: a product with the matrix for each word of the answer, and then gcds."""
        size = len(self._scales)
        matrix_bits = sum(self._matrix[i, i].height_bits() for i in range(size)) / size
        matrix_bits = max(matrix_bits, sum(each.bit_length() for each in self._scales.flat) / size)
        bits = size * matrix_bits + known_bits
        products = size**2 * (1 + matrix_bits / 64) * bits / 64
        return products * _SECONDS_PER_WORD_PRODUCT + size * fraction_seconds(bits, bits)
