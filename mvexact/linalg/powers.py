"""Many steps of one linear map, in working numbers or plain floats."""

from typing import Any

import numpy as np

from mvexact.arithmetic.narrow_floats import DOUBLE_ROUNDING
from mvexact.arithmetic.numbers import Numbers, Working
from mvexact.arithmetic.ordering import middle, radius, with_radius
from mvexact.linalg.dense import product

_MAX_KEPT_ENTRIES = 2**25
_SQUARINGS_BETWEEN_KEPT = 4
_UNDERFLOW = 2.0**-960
"""More than it can cost a row, and large enough that no bound is subnormal, which is slow."""


def iterate_affine(
    numbers: Numbers, matrix: Working, shift: Working, rows: Working, count: int
) -> Working:
    """`rows @ matrix + shift`, taken `count` times over, for (n, S) rows, by repeated squaring."""
    while True:
        count, is_odd = divmod(count, 2)
        if is_odd:
            rows = product(numbers, rows, matrix) + shift
        if not count:
            return rows
        shift, matrix = product(numbers, shift, matrix) + shift, product(numbers, matrix, matrix)


@np.errstate(all="ignore")
def iterate_in_floats(
    numbers: Numbers, matrix: Any, discount: Working, rewards: Working, values: Working, count: int
) -> Working:
    """x ← rewards + γPx, `count` times over, for a policy's sparse matrix and (..., S) balls.

    The steps are in plain floats, and the same matrix carries a bound on each entry's error.
    """
    from scipy.sparse import csr_array

    (starts, columns, chances, *_), size = matrix.entries, values.shape[-1]
    step = csr_array((middle(discount) * chances, columns, starts), shape=(size, size))
    # One rounding for each term of a row. The rest pay for the inputs' low parts, and the bound's.
    terms = int(np.diff(starts).max()) + 8
    rounding, up = terms * DOUBLE_ROUNDING, 1 + 2 * terms * DOUBLE_ROUNDING
    paid, x, paid_error, error = (
        part(each).reshape(-1, size).T for part in (middle, radius) for each in (rewards, values)
    )
    paid_error = paid_error + rounding * np.abs(paid)
    for _ in range(count):
        sizes = np.abs(x)
        underflow = _UNDERFLOW * (1 + sizes.max() + error.max())
        error = (step @ (error + rounding * sizes) + paid_error + underflow) * up
        x = step @ x + paid
    return with_radius(numbers.lift(x.T), error.T).reshape(values.shape)


class Powers:
    """With `is_reused`, some of the squares are kept for later exponents, as memory allows."""

    def __init__(self, matrix: Working, is_reused: bool = False) -> None:
        self._kept, self._is_plain = [matrix], isinstance(matrix, np.ndarray)
        self._most = _MAX_KEPT_ENTRIES // len(matrix) ** 2 if is_reused else 0
        self._squarings = _SQUARINGS_BETWEEN_KEPT if is_reused and self._is_plain else 1

    def times(self, rows: Working, exponent: int) -> Working:
        """rows @ matrix**exponent. Plain floats are squared only while that pays."""
        matrix, level = self._kept[0], 0
        while True:
            level += 1
            is_kept = level < len(self._kept)
            if self._is_plain and not is_kept and exponent * max(len(rows), 16) <= len(matrix):
                exponent, digit = 0, exponent
            else:
                exponent, digit = divmod(exponent, 2**self._squarings)
            for _ in range(digit):
                rows = rows @ matrix
            if not exponent:
                return rows
            if is_kept:
                matrix = self._kept[level]
                continue
            for _ in range(self._squarings):
                matrix = matrix @ matrix
            if level < self._most:
                self._kept.append(matrix)
