"""Gaussian elimination that never subtracts (Grassmann, Taksar and Heyman), blocked on BLAS.

The matrix I − γP is held as its off-diagonal entries, all ≤ 0, and a last column with minus each
row's sum. A pivot is rebuilt from the rest of its row, so no step cancels, and every entry of the
inverse keeps its relative accuracy however ill-conditioned the matrix is.
"""

from contextlib import nullcontext
from ctypes import CFUNCTYPE, byref, c_char_p, c_double, c_int, c_void_p
from functools import cache
from typing import Any

import numpy as np

from mvexact.arithmetic.floating.balls import U, add_in_any_order, fma
from mvexact.arithmetic.systems import Floats, Mask
from mvexact.compiled import inlined, kernel, loop, one_blas_thread

UNBLOCKED_STATES = 96
_ONE_THREAD_STATES = 1500


def _panel_width(states: int) -> int:
    return states if states <= UNBLOCKED_STATES else min(max(states // 128 * 8, 32), 96)


@cache
def relative_error(states: int) -> float:
    """A bound on |computed − true| / (A⁻¹|b|) in each entry of a solve; see docs/accuracy.md."""
    width = _panel_width(states)
    pivot_roundings = states + 4 + (width * width if width < states else 0)
    return 4 * (states + 4) ** 2 * pivot_roundings * U


def factorize(matrices: Floats, discount: float, leak: float, stopped: Mask) -> Floats:
    """L and U of I − γP for each (S, S) matrix P, packed in (S, S + 1) arrays."""
    states = matrices.shape[1]
    width = _panel_width(states)
    factors = np.empty((len(matrices), states, states + 1))
    _assemble(matrices, discount, leak, stopped, factors)
    with one_blas_thread() if width < states <= _ONE_THREAD_STATES else nullcontext():
        for start in range(0, states, width):
            stop = min(start + width, states)
            _eliminate_block(factors, start, stop)
            if stop < states:
                for matrix in factors:
                    _update_trailing(matrix, start, stop)
    return factors


@loop
def _assemble(
    matrices: Floats, discount: float, leak: float, stopped: Mask, factors: Floats
) -> None:
    members, states, _ = matrices.shape
    for member in range(members):
        for i in range(states):
            scale = 0.0 if stopped[i] else -discount
            for j in range(states):
                factors[member, i, j] = scale * matrices[member, i, j]
            factors[member, i, states] = -1.0 if stopped[i] else -leak


@inlined
def _sum(matrix: Floats, row: int, start: int, stop: int) -> float:
    total = 0.0
    for j in range(stop - start):
        total = add_in_any_order(total, matrix[np.uint64(row), np.uint64(start + j)])
    return total


@kernel
def _eliminate_block(factors: Floats, start: int, stop: int) -> None:
    """Factor one diagonal block, counting all that lies to its right as leak."""
    beyond = np.empty(stop - start)
    for member in range(len(factors)):
        matrix = factors[member]
        for i in range(start, stop):
            beyond[i - start] = _sum(matrix, i, stop, matrix.shape[1])
        for k in range(start, stop):
            pivot = -(beyond[k - start] + _sum(matrix, k, k + 1, stop))
            matrix[k, k] = pivot
            for i in range(k + 1, stop):
                if matrix[i, k] != 0:
                    multiplier = matrix[i, k] / pivot
                    matrix[i, k] = multiplier
                    beyond[i - start] -= multiplier * beyond[k - start]
                    row, source = np.uint64(i), np.uint64(k)
                    for offset in range(stop - k - 1):
                        j = np.uint64(k + 1 + offset)
                        matrix[row, j] = fma(-multiplier, matrix[source, j], matrix[row, j])


@cache
def _blas(name: str, flags: int, pointers: int) -> Any:
    """SciPy's BLAS by address, since its Python wrappers would copy each strided block."""
    from numba.extending import get_cython_function_address

    prototype = CFUNCTYPE(None, *[c_char_p] * flags, *[c_void_p] * pointers)
    return prototype(get_cython_function_address("scipy.linalg.cython_blas", name))


def _update_trailing(matrix: Floats, start: int, stop: int) -> None:
    """Finish the block's rows and columns, and add its effect to the trailing matrix."""
    states, stride = matrix.shape
    origin = matrix.ctypes.data
    diagonal, right, below, trailing = (
        origin + 8 * (row * stride + column) for row in (start, stop) for column in (start, stop)
    )
    width, rows, columns, lead = (
        byref(c_int(count)) for count in (stop - start, states - stop, stride - stop, stride)
    )
    one, minus_one = byref(c_double(1)), byref(c_double(-1))
    solve, product = _blas("dtrsm", 4, 7), _blas("dgemm", 2, 11)
    # BLAS reads columns first, so it sees every block transposed.
    solve(b"R", b"U", b"N", b"U", columns, width, one, diagonal, lead, right, lead)
    solve(b"L", b"L", b"N", b"N", width, rows, one, diagonal, lead, below, lead)
    product(
        b"N", b"N", columns, rows, width, minus_one, right, lead, below, lead, one, trailing, lead
    )


@inlined
def _gather(
    matrix: Floats, i: int, start: int, count: int, way: int, x: Floats, y: Floats
) -> tuple[float, float]:
    """Entry i less the effect of those solved. The newest comes last, so that rows overlap."""
    x_total = y_total = 0.0
    for offset in range(count):
        j = np.uint64(start + way * offset)
        x_total = add_in_any_order(x_total, matrix[np.uint64(i), j] * x[j])
        y_total = add_in_any_order(y_total, matrix[np.uint64(i), j] * y[j])
    return x[i] - x_total, y[i] - y_total


@inlined
def _spread(matrix: Floats, i: int, start: int, count: int, x: Floats, y: Floats) -> None:
    x_here, y_here = -x[i], -y[i]
    for offset in range(count):
        j = np.uint64(start + offset)
        x[j] = fma(matrix[np.uint64(i), j], x_here, x[j])
        y[j] = fma(matrix[np.uint64(i), j], y_here, y[j])


@loop
def substitute(
    matrix: Floats, left: bool, residual: Floats, solve_error: float, x: Floats, y: Floats
) -> None:
    """Solve into x, and in the same sweep bound each entry's error into y.

    The inverse has no negative entry, so it maps a bound on the input to one on the output.
    """
    states = len(matrix)
    for i in range(states):
        x[i] = residual[0, i]
        y[i] = ((solve_error + U) * abs(x[i]) + residual[2, i]) * (1 + 2 * solve_error)
    if left:
        for i in range(states):
            scale = 1 / matrix[i, i]
            x[i], y[i] = x[i] * scale, y[i] * scale
            _spread(matrix, i, i + 1, states - i - 1, x, y)
        for i in range(states - 1, 0, -1):
            _spread(matrix, i, 0, i, x, y)
    else:
        for i in range(1, states):
            x[i], y[i] = _gather(matrix, i, 0, i, 1, x, y)
        for i in range(states - 1, -1, -1):
            scale = 1 / matrix[i, i]
            x_rest, y_rest = _gather(matrix, i, states - 1, states - i - 1, -1, x, y)
            x[i], y[i] = x_rest * scale, y_rest * scale
