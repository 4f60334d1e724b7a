"""Exact rationals: `Fraction` outside, FLINT's `fmpq` inside."""

from fractions import Fraction
from numbers import Rational
from typing import Any

import numpy as np
from flint import fmpq

from mvexact.arithmetic.exact.fields import ONE, FieldNumbers
from mvexact.arithmetic.systems import Array, System, map_objects

_SAMPLE_SIZE, _MANY, _SHORT_BITS = 16, 64, 256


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

    def lift(self, stored: Any) -> Any:
        """Every 1 of a large array becomes `ONE`, by which loops need not multiply."""
        if not self._is_many(stored):
            return super().lift(stored)
        return map_objects(lambda each: ONE if each == 1 else self.element(each), stored)

    def export(self, working: Any) -> Any:
        if not self._is_many(working):
            return super().export(working)
        return map_objects(self.stored, working)

    def distribution(self, stored: Array) -> Any:
        weights = self.lift(stored)
        sums = weights.sum(axis=-1)
        is_normal = self._is_many(stored) and np.all(sums == ONE)
        return weights if is_normal else weights / self.with_axes(sums, 1)

    def _is_many(self, numbers: Any) -> bool:
        is_array = isinstance(numbers, np.ndarray) and numbers.dtype == object
        return is_array and numbers.size > _MANY and self.system is System.EXACT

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
