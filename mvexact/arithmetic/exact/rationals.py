"""Exact rationals: `Fraction` outside, FLINT's `fmpq` inside."""

from fractions import Fraction
from numbers import Rational
from typing import Any

from flint import fmpq

from mvexact.arithmetic.exact.fields import FieldNumbers
from mvexact.arithmetic.systems import Array, System

_SAMPLE_SIZE = 16


class _LowestTerms:
    """`Fraction` copies a `Rational` as it is, where it would reduce two integers again."""

    __slots__ = "denominator", "numerator"

    def __init__(self, element: fmpq) -> None:
        self.numerator, self.denominator = int(element.numerator), int(element.denominator)


Rational.register(_LowestTerms)


class RationalNumbers(FieldNumbers):
    system = System.EXACT

    def element(self, value: Any) -> fmpq:
        return fmpq(*value.as_integer_ratio())

    def stored(self, element: Any) -> Fraction:
        return Fraction(_LowestTerms(element))  # type: ignore[call-overload,no-any-return]


def typical_bits(elements: Array) -> float:
    """About how long the rationals of an array are, from a few of them."""
    sample = elements.flat[:: elements.size // _SAMPLE_SIZE + 1].tolist()
    return float(sum(each.height_bits() for each in sample if type(each) is fmpq)) / max(
        len(sample), 1
    )
