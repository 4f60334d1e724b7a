"""What arithmetic on working numbers costs, so that long computations can refuse in advance."""

import numpy as np

from mvexact.arithmetic.budget import fraction_seconds
from mvexact.arithmetic.numbers import Numbers, Working
from mvexact.arithmetic.systems import System

_BALL_SECONDS = 3e-9
_SYMBOL_BITS = 64
_SHORT_BITS = 4096
"""Fractions below this length may never grow, as when they hold small whole numbers."""


def operation_seconds(numbers: Numbers, sample: Working, growth: float) -> float:
    """About how long one product takes, once numbers like these are `growth` times as long."""
    if numbers.system is System.FLOAT:
        return _BALL_SECONDS
    bits = _SYMBOL_BITS * growth
    if numbers.system is System.EXACT:
        from mvexact.arithmetic.exact.rationals import typical_bits

        bits = typical_bits(np.asarray(sample))
        bits *= growth if bits > _SHORT_BITS else 1
    return fraction_seconds(bits, bits)
