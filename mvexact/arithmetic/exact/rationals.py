"""Exact rationals: `Fraction` outside, FLINT's `fmpq` inside."""

from fractions import Fraction
from numbers import Rational
from typing import Any

import numpy as np
from flint import fmpq

from mvexact.arithmetic.exact.fields import ONE, ZERO, FieldNumbers
from mvexact.arithmetic.systems import Array, System

_SAMPLE_SIZE, _MANY, _SHORT_BITS = 16, 64, 256


class _LowestTerms:
    """`Fraction` copies a `Rational` as it is, where it would reduce two integers again."""

    __slots__ = "denominator", "numerator"

    def __init__(self, element: fmpq) -> None:
        self.numerator, self.denominator = int(element.numerator), int(element.denominator)


Rational.register(_LowestTerms)


class _Elements(dict[tuple[int, int], fmpq]):
    def __missing__(self, ratio: tuple[int, int]) -> fmpq:
        element = self[ratio] = fmpq(*ratio)
        return element


class RationalNumbers(FieldNumbers):
    system = System.EXACT

    def element(self, value: Any) -> fmpq:
        return fmpq(*value.as_integer_ratio())

    def lift(self, stored: Any) -> Any:
        """A large model has few distinct numbers, and looking one up is quicker than making it."""
        is_many = isinstance(stored, np.ndarray) and stored.dtype == object and stored.size > _MANY
        if not is_many or self.system is System.SYMBOLIC:
            return super().lift(stored)
        known = _Elements({(0, 1): ZERO, (1, 1): ONE})
        elements = (known[each.as_integer_ratio()] for each in stored.ravel().tolist())
        return np.fromiter(elements, object, stored.size).reshape(stored.shape)

    def stored(self, element: Any) -> Fraction:
        if type(element) is fmpq and element.height_bits() < _SHORT_BITS:
            return Fraction(int(element.numerator), int(element.denominator))
        return Fraction(_LowestTerms(element))  # type: ignore[call-overload,no-any-return]


def typical_bits(elements: Array) -> float:
    """About how long the rationals of an array are, from a few of them."""
    sample = elements.flat[:: elements.size // _SAMPLE_SIZE + 1].tolist()
    return float(sum(each.height_bits() for each in sample if type(each) is fmpq)) / max(
        len(sample), 1
    )
