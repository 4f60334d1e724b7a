"""Exact rationals: `Fraction` outside, FLINT's `fmpq` inside."""

from fractions import Fraction
from typing import Any

import numpy as np
from flint import fmpq, fmpq_mat

from mvexact.arithmetic.exact.fields import FieldNumbers
from mvexact.arithmetic.systems import Array, System


class RationalNumbers(FieldNumbers):
    system = System.EXACT

    def element(self, value: Any) -> fmpq:
        return fmpq(*value.as_integer_ratio())

    def stored(self, element: Any) -> Fraction:
        return Fraction(int(element.numerator), int(element.denominator))

    def solve_dense(self, matrix: Array, columns: Array) -> Array:
        solution = fmpq_mat(matrix.tolist()).solve(fmpq_mat(columns.tolist()))
        return np.array(solution.entries(), dtype=object).reshape(columns.shape)
