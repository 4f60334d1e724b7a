"""Large powers of a matrix of working numbers or plain floats, by repeated squaring."""

import numpy as np

from mvexact.arithmetic.numbers import Working

_MAX_KEPT_ENTRIES = 2**25
_SQUARINGS_BETWEEN_KEPT = 4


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
