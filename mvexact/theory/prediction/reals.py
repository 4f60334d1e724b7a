"""Arithmetic for bounds, in which rounding can only loosen them.

A real is a FLINT rational while it can be, and an `arb` interval after a float, a root or a
logarithm. It leaves as a `Fraction`, or as the float above its interval.
"""

import math
from collections.abc import Callable
from fractions import Fraction
from functools import wraps
from typing import Any, ParamSpec, TypeAlias, TypeVar

import numpy as np
from flint import arb, fmpq

from mvexact.arithmetic.elementary import flint_precision
from mvexact.arithmetic.systems import Array, Scalar

Real: TypeAlias = Any
P = ParamSpec("P")
T = TypeVar("T")

_PRECISION = 128
_MAX_EXACT_BITS = 13_000  # Python refuses to print integers past 4,300 digits


def precisely(function: Callable[P, T]) -> Callable[P, T]:
    """Run with enough bits that intervals are far narrower than a float's last digit."""

    @wraps(function)
    def wrapped(*arguments: P.args, **options: P.kwargs) -> T:
        with flint_precision(_PRECISION):
            return function(*arguments, **options)

    return wrapped


def real(stored: Scalar, error: float = 0) -> Real:
    """A stored number that is within `error` of the truth."""
    if isinstance(stored, float):
        return arb(stored, error)
    return fmpq(*stored.as_integer_ratio())


def reals(stored: Array, error: Any = 0) -> Array:
    return np.asarray(np.frompyfunc(real, 2, 1)(stored, error))


def above(number: Real) -> Scalar:
    """The stored number that a real does not exceed."""
    if not isinstance(number, arb):
        return Fraction(int(number.numerator), int(number.denominator))
    if not number.is_finite():
        return math.inf
    top = number.upper()
    nearest = float(top)
    return nearest if arb(nearest) >= top else math.nextafter(nearest, math.inf)


def root(number: Real) -> Real:
    """The square root of what is known not to be negative."""
    return arb(number).nonnegative_part().sqrt()


def log(number: Real) -> Real:
    return arb(number).log()


def power(base: Real, exponent: int) -> Real:
    """baseᵉˣᵖᵒⁿᵉⁿᵗ for a base in [0, 1); an interval if the fraction would be unwieldy."""
    if isinstance(base, fmpq) and (base.height_bits() - 1) * exponent > _MAX_EXACT_BITS // 8:
        base = arb(base)
    return base**exponent


def norm(values: Array, weights: Array) -> Real:
    """√Σ weights·values², for weights that sum to 1."""
    return root(weights @ (values * values))
