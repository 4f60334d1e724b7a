"""Scalar ball arithmetic: (high, low, radius) holds a true value within radius of high + low.

The sum and product are AccurateDWPlusDW and DWTimesDW3 of Joldes, Muller and Popescu, "Tight and
rigorous error bounds for basic building blocks of double-word arithmetic" (2017), whose relative
errors are below 4u² and 8u². Arrays of balls have shape (3, n).
"""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from numba import types
from numba.extending import intrinsic

from mvexact.arithmetic.systems import Floats
from mvexact.compiled import inlined

Ball: TypeAlias = tuple[float, float, float]

U = 2.0**-53
U2 = U * U
UP = 1 + 16 * U  # pays for rounding in the radius itself
TINY = 2.0**-1070  # pays for underflow


def _fma(context: Any, a: Any, b: Any, c: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.fma(*arguments)

    return types.float64(types.float64, types.float64, types.float64), generate


def _add_in_any_order(context: Any, total: Any, term: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.fadd(*arguments, flags=("reassoc",))

    return types.float64(types.float64, types.float64), generate


fma: Callable[[float, float, float], float] = intrinsic(_fma)
add_in_any_order: Callable[[float, float], float] = intrinsic(_add_in_any_order)
"""Lets the compiler vectorise one running sum without loosening any other operation."""


@inlined
def two_sum(a: float, b: float) -> tuple[float, float]:
    total = a + b
    part = total - a
    return total, (a - (total - part)) + (b - part)


@inlined
def renormalise(large: float, small: float) -> tuple[float, float]:
    total = large + small
    return total, small - (total - large)


@inlined
def add(a: Ball, b: Ball) -> Ball:
    high, carry = two_sum(a[0], b[0])
    low, rest = two_sum(a[1], b[1])
    high, carry = renormalise(high, carry + low)
    high, low = renormalise(high, carry + rest)
    return high, low, (a[2] + b[2] + 4 * U2 * abs(high)) * UP


@inlined
def negate(a: Ball) -> Ball:
    return -a[0], -a[1], a[2]


@inlined
def is_zero(a: Ball) -> bool:
    return (a[0] == 0) & (a[2] == 0)


@inlined
def multiply(a: Ball, b: Ball) -> Ball:
    product = a[0] * b[0]
    cross = fma(a[1], b[0], fma(a[0], b[1], a[1] * b[1]))
    high, low = renormalise(product, fma(a[0], b[0], -product) + cross)
    radius = (abs(a[0]) * b[2] + (abs(b[0]) + b[2]) * a[2] + 8 * U2 * abs(high)) * UP
    return high, low, 0.0 if is_zero(a) | is_zero(b) else radius + TINY


@inlined
def divide(a: Ball, b: Ball) -> Ball:
    first = a[0] / b[0]
    remainder = (fma(-first, b[0], a[0]) + a[1]) - first * b[1]
    high, low = renormalise(first, remainder / b[0])
    least = max(abs(b[0]) * (1 - 4 * U) - b[2], 0.0)
    radius = ((a[2] + abs(high) * b[2] + TINY) / least + 32 * U2 * abs(high)) * UP
    return high, low, 0.0 if is_zero(a) & (least > 0) else radius + TINY


@inlined
def load(balls: Floats, index: int | np.uint64) -> Ball:
    return balls[0, index], balls[1, index], balls[2, index]


@inlined
def store(balls: Floats, index: int | np.uint64, ball: Ball) -> None:
    balls[0, index], balls[1, index], balls[2, index] = ball
