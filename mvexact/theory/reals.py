"""Arithmetic for bounds, in which rounding can only loosen them.

A real is a FLINT rational while it can be, and an `arb` interval after a float, a root or a
logarithm. It leaves as a `Fraction`, or as the float above its interval.
"""

import math
from collections.abc import Callable
from fractions import Fraction
from functools import wraps
from typing import Any, Protocol

import numpy as np
from flint import arb, fmpq

from mvexact.arithmetic.elementary import flint_precision
from mvexact.arithmetic.systems import Array, Scalar
from mvexact.theory.interface import P, T, public

_PRECISION = 128
_NARROW = 1e-6
_MAX_EXACT_BITS = 13_000  # Python refuses to print integers past 4,300 digits


class Real(Protocol):
    """A rational or an interval. A comparison is true only if it surely holds."""

    def __float__(self) -> float: ...
    def __abs__(self) -> "Real": ...
    def __neg__(self) -> "Real": ...
    def __pow__(self, exponent: Any, /) -> "Real": ...
    def __add__(self, other: Any, /) -> "Real": ...
    def __radd__(self, other: Any, /) -> "Real": ...
    def __sub__(self, other: Any, /) -> "Real": ...
    def __rsub__(self, other: Any, /) -> "Real": ...
    def __mul__(self, other: Any, /) -> "Real": ...
    def __rmul__(self, other: Any, /) -> "Real": ...
    def __truediv__(self, other: Any, /) -> "Real": ...
    def __rtruediv__(self, other: Any, /) -> "Real": ...
    def __lt__(self, other: Any, /) -> bool: ...
    def __le__(self, other: Any, /) -> bool: ...
    def __gt__(self, other: Any, /) -> bool: ...
    def __ge__(self, other: Any, /) -> bool: ...


def precisely(function: Callable[P, T]) -> Callable[P, T]:
    """Run with enough bits that intervals are far narrower than a float's last digit."""

    @wraps(function)
    def wrapped(*arguments: P.args, **options: P.kwargs) -> T:
        with flint_precision(_PRECISION):
            return function(*arguments, **options)

    return wrapped


def public_bound(function: Callable[P, T]) -> Callable[P, T]:
    """A `public` function that computes with reals."""
    return public(precisely(function))


def real(stored: Scalar, error: float = 0) -> Real:
    """A stored number that is within `error` of the truth."""
    if isinstance(stored, float):
        return arb(stored, error)
    return fmpq(*stored.as_integer_ratio())


def reals(stored: Array, error: Any = 0) -> Array:
    return np.asarray(np.frompyfunc(real, 2, 1)(stored, error))


def interval(number: Any) -> arb:
    """A real as an interval, which has FLINT's elementary functions."""
    return arb(number)


def above(number: Real) -> float | Fraction:
    """The stored number that a real does not exceed."""
    if isinstance(number, fmpq | int):
        return Fraction(int(number.numerator), int(number.denominator))
    if not (ball := interval(number)).is_finite():
        return math.inf
    nearest = float(ball.upper())
    return nearest if arb(nearest) >= ball.upper() else math.nextafter(nearest, math.inf)


def below(number: Real) -> float | Fraction:
    """The stored number that a real is not below."""
    return 0 - above(-number)


def ceiling(number: Real) -> int:
    """A whole number that is at least the real, and at least 1."""
    whole: Any = interval(number).upper().ceil().unique_fmpz()
    return max(int(whole), 1)


def is_narrow(number: Real) -> bool:
    """Whether it is known to several digits, so that its width is only rounding."""
    return bool(interval(number).rad() <= _NARROW * abs(interval(number)))


def is_at_most(number: Real, limit: Real) -> bool:
    """Whether it surely is, or else equals the limit up to rounding."""
    return number <= limit or (not number > limit and is_narrow(number) and is_narrow(limit))


def larger(first: Real, second: Real) -> Real:
    return interval(first).max(interval(second))


def root(number: Real) -> Real:
    """The square root of what is known not to be negative."""
    return interval(number).nonnegative_part().sqrt()


def log(number: Real) -> Real:
    return interval(number).log()


def exp(number: Real) -> Real:
    return interval(number).exp()


def power(base: Real, exponent: int) -> Real:
    """baseᵉˣᵖᵒⁿᵉⁿᵗ for a base in [0, 1); an interval if the fraction would be unwieldy."""
    if isinstance(base, fmpq) and (base.height_bits() - 1) * exponent > _MAX_EXACT_BITS // 8:
        base = arb(base)
    return base**exponent


def norm(values: Array, weights: Array) -> Real:
    """√Σ weights·values², for weights that sum to 1."""
    return root(weights @ (values * values))
