"""Large powers of a matrix of working numbers or plain floats, by repeated squaring."""

import numpy as np

from mvexact.arithmetic.numbers import Working

_MAX_KEPT_ENTRIES = 2**23


class Powers:
    """With `is_reused`, the squares are kept for later exponents, as far as memory allows."""

    def __init__(self, matrix: Working, is_reused: bool = False) -> None:
        self._squares = [matrix]
        self._most = _MAX_KEPT_ENTRIES // len(matrix) ** 2 if is_reused else 0

    def times(self, rows: Working, exponent: int) -> Working:
        """rows @ matrix**exponent. Plain floats are squared only while that pays."""
        matrix, level = self._squares[0], 0
        while exponent:
            if isinstance(matrix, np.ndarray) and exponent * max(len(rows), 16) <= len(matrix):
                for _ in range(exponent):
                    rows = rows @ matrix
                break
            if exponent % 2:
                rows = rows @ matrix
            exponent, level = exponent // 2, level + 1
            if level < len(self._squares):
                matrix = self._squares[level]
            elif exponent:
                matrix = matrix @ matrix
                if level < self._most:
                    self._squares.append(matrix)
        return rows
