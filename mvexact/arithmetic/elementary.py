"""Roots, powers and exponentials of working numbers, through FLINT's rigorous balls."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from flint import arb, ctx, fmpq

from mvexact.arithmetic.numbers import Numbers, Working
from mvexact.arithmetic.ordering import widened
from mvexact.arithmetic.systems import System
from mvexact.errors import Inaccurate

_FLOAT_BITS = 192
_EXACT_BITS = (192, 768, 3072, 12288)
_ENOUGH_BITS = 70
_PRECISION_LOCK = threading.RLock()


@contextmanager
def flint_precision(bits: int) -> Iterator[None]:
    """FLINT has one precision for the whole process, so threads take turns at changing it."""
    with _PRECISION_LOCK, ctx.workprec(bits):
        yield


def elementary(numbers: Numbers, function: Callable[..., arb], *arguments: Any) -> Working:
    """`function` of working numbers, which it gets as `flint.arb` scalars or object arrays.

    Floats get a ball that holds the truth. Rationals get one that rounds to the true float.
    """
    if numbers.system is System.FLOAT:
        as_arb = np.frompyfunc(lambda high, low, radius: arb(high, radius) + low, 3, 1)
        with flint_precision(_FLOAT_BITS):
            result = function(*(as_arb(*each.parts) for each in arguments))
            high = float(result)
            low = float(result - high)
            error = np.nextafter(float((result - high - low).abs_upper()), np.inf)
        return widened(numbers.lift(high) + low, 0.0 if result.is_zero() else error)
    for bits in _EXACT_BITS:
        with flint_precision(bits):
            result = function(*map(np.frompyfunc(arb, 1, 1), arguments))
        if result.rel_accuracy_bits() >= _ENOUGH_BITS:
            mantissa, exponent = result.mid().man_exp()
            return numbers.lift(int(mantissa)) * fmpq(2) ** int(exponent)
        if result.contains(0) and float(result.abs_upper()) == 0:
            return numbers.lift(0)
    raise Inaccurate(
        f"a root or an exponential is still in doubt at {bits:,} bits. Rescale the rewards."
    )
