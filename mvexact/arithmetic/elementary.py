"""Roots, powers and exponentials of working numbers, through FLINT's rigorous balls."""

from collections.abc import Callable
from typing import Any

import numpy as np
from flint import arb, ctx, fmpq

from mvexact.arithmetic.numbers import Working

_FLOAT_BITS = 192
_EXACT_BITS = (192, 768, 3072)
_ENOUGH_BITS = 70


def elementary(function: Callable[..., arb], *arguments: Working) -> Working:
    """`function` of the arguments as `flint.arb` scalars or object arrays, which returns one arb.

    Floats get a ball that holds the truth. Rationals get one that rounds to the true float.
    """
    if hasattr(arguments[0], "radius"):
        with ctx.workprec(_FLOAT_BITS):
            result = function(*(_ball(*each.parts) for each in arguments))
            high = float(result)
            low = float(result - high)
            radius = np.nextafter(float((result - high - low).abs_upper()), np.inf)
        return arguments[0].from_parts([high, low, 0.0 if result.is_zero() else radius])
    for bits in _EXACT_BITS:
        with ctx.workprec(bits):
            result = function(*map(np.frompyfunc(arb, 1, 1), arguments))
        if result.rel_accuracy_bits() >= _ENOUGH_BITS:
            break
    if result.contains(0):
        return fmpq(0)
    mantissa, exponent = result.mid().man_exp()
    return mantissa * fmpq(2) ** int(exponent)


def _ball(*parts: Any) -> Any:
    return np.frompyfunc(lambda high, low, radius: arb(high, radius) + low, 3, 1)(*parts)
