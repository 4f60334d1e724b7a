"""Rational functions in lowest terms, on FLINT's integer polynomials.

They mix with `fmpq`, and a result that is constant is an `fmpq`, so whatever holds no symbol runs
at the speed of rationals.
"""

import math
from collections.abc import Iterable
from functools import reduce
from typing import Any

from flint import fmpq, fmpq_mpoly, fmpq_mpoly_ctx, fmpz, fmpz_mpoly

from mvexact.arithmetic.exact.generators import Field, joined
from mvexact.errors import LimitExceeded

MAX_DEGREE = 10_000
MAX_TERMS = 200_000
"""In one polynomial."""
MAX_TERM_PAIRS = 10**9
"""In one product."""
WAY_OUT = (
    "Put numbers in place of some symbols, use fewer states, or evaluate the model at each value "
    "that you need."
)
_SURELY_SMALL = 10_000
_MOST_FACTORED_TERMS, _MOST_FACTORED_DEGREE = 400, 100


class RationalFunction:
    """Numerator and denominator are coprime, and the denominator's leading term is positive."""

    __slots__ = "denominator", "field", "numerator"

    def __init__(self, field: Field, numerator: fmpz_mpoly, denominator: fmpz_mpoly) -> None:
        self.field, self.numerator, self.denominator = field, numerator, denominator

    def _paired(self, other: Any) -> tuple[Field, Any, Any, Any, Any]:
        """A field that holds both, and the four polynomials in it."""
        field = self.field
        if isinstance(other, RationalFunction) and other.field is not field:
            field = joined(field, other.field)
        return field, *parts(self, field), *parts(other, field)

    def __add__(self, other: Any) -> Any:
        if not isinstance(other, _OPERANDS):
            return NotImplemented
        if not isinstance(other, RationalFunction) and other == 0:
            return self
        field, a, b, c, d = self._paired(other)
        if b == d:
            return quotient(field, a + c, b)
        shared = b.gcd(d)
        b, d = b / shared, d / shared
        numerator = product(a, d) + product(c, b)
        common = numerator.gcd(shared)
        return _element(field, numerator / common, product(product(b, d), shared / common))

    def __mul__(self, other: Any) -> Any:
        if not isinstance(other, _OPERANDS):
            return NotImplemented
        if not isinstance(other, RationalFunction) and other in (0, 1):
            return self if other else fmpq(0)
        field, a, b, c, d = self._paired(other)
        first, second = a.gcd(d), c.gcd(b)
        return _element(field, product(a / first, c / second), product(b / second, d / first))

    __radd__, __rmul__ = __add__, __mul__

    def __neg__(self) -> "RationalFunction":
        return RationalFunction(self.field, -self.numerator, self.denominator)

    def __sub__(self, other: Any) -> Any:
        return self + -other if isinstance(other, _OPERANDS) else NotImplemented

    def __rsub__(self, other: Any) -> Any:
        return (-self).__add__(other)

    def __truediv__(self, other: Any) -> Any:
        return self * (fmpq(1) / other) if isinstance(other, _OPERANDS) else NotImplemented

    def __rtruediv__(self, other: Any) -> Any:
        if not isinstance(other, _OPERANDS):
            return NotImplemented
        if not self:
            raise ZeroDivisionError("division by an expression that is identically 0")
        return _element(self.field, self.denominator, self.numerator) * other

    def __pow__(self, exponent: int) -> Any:
        if exponent < 0:
            return (1 / self) ** -exponent
        degree = max(self.numerator.total_degree(), self.denominator.total_degree()) * exponent
        if degree > MAX_DEGREE:
            raise LimitExceeded(
                f"a power has degree {degree}, and the limit is {MAX_DEGREE:,}. Put a symbol in "
                "its place, and substitute it afterwards."
            )
        return _element(
            self.field, _power(self.numerator, exponent), _power(self.denominator, exponent)
        )

    def __bool__(self) -> bool:
        return not self.field.vanishes(self.numerator)

    def __eq__(self, other: Any) -> bool:
        return not self - other if isinstance(other, _OPERANDS) else NotImplemented

    def __repr__(self) -> str:
        return (
            f"({self.field.evaluated(self.numerator)})/({self.field.evaluated(self.denominator)})"
        )


_OPERANDS = RationalFunction, fmpq, int, fmpz


def _element(field: Field, numerator: fmpz_mpoly, denominator: fmpz_mpoly) -> Any:
    """Of coprime polynomials."""
    if numerator.is_zero():
        return fmpq(0)
    if numerator.is_constant() and denominator.is_constant():
        return fmpq(numerator.leading_coefficient(), denominator.leading_coefficient())
    if denominator.leading_coefficient() < 0:
        numerator, denominator = -numerator, -denominator
    return RationalFunction(field, numerator, denominator)


def quotient(field: Field, numerator: fmpz_mpoly, denominator: fmpz_mpoly) -> Any:
    """In lowest terms."""
    common = numerator.gcd(denominator)
    return _element(field, numerator / common, denominator / common)


def parts(element: Any, field: Field) -> tuple[fmpz_mpoly, fmpz_mpoly]:
    """The numerator and denominator, in a field that holds the element."""
    if not isinstance(element, RationalFunction):
        return field.ring.constant(element.numerator), field.ring.constant(element.denominator)
    source = element.field
    return field.embed(element.numerator, source), field.embed(element.denominator, source)


def common_field(elements: Iterable[Any]) -> Field | None:
    """None if all are constants."""
    fields = {each.field: None for each in elements if isinstance(each, RationalFunction)}
    return reduce(joined, fields) if fields else None


def over_common_denominator(
    elements: Iterable[Any], field: Field
) -> tuple[list[fmpz_mpoly], fmpz_mpoly]:
    pairs = [parts(element, field) for element in elements]
    common = field.ring.constant(1)
    for _, denominator in pairs:
        common = product(common, denominator / denominator.gcd(common))
    return [product(top, common / bottom) for top, bottom in pairs], common


def factorise(polynomial: fmpz_mpoly) -> tuple[fmpz, list[tuple[fmpz_mpoly, int]]]:
    """A constant, and coprime factors with their powers; irreducible ones if it is short."""
    ring = polynomial.context()
    is_short = (
        len(polynomial) <= _MOST_FACTORED_TERMS
        and polynomial.total_degree() <= _MOST_FACTORED_DEGREE
    )
    # Over the integers, python-flint 0.9 overflows as it sorts factors with long coefficients.
    rational = fmpq_mpoly(polynomial, fmpq_mpoly_ctx.from_context(ring))
    constant, factors = rational.factor() if is_short else rational.factor_squarefree()
    return constant.numerator, [
        (ring.from_dict({term: value.numerator for term, value in factor.terms()}), int(power))
        for factor, power in factors
    ]


def count_terms(element: Any) -> int:
    if isinstance(element, RationalFunction):
        return len(element.numerator) + len(element.denominator)
    return 0


def most_terms(degrees: Iterable[int], total_degree: int) -> int:
    """How many monomials fit under these degrees."""
    used = [int(degree) for degree in degrees if degree > 0]
    return min(
        math.prod(degree + 1 for degree in used),
        math.comb(int(total_degree) + len(used), len(used)),
    )


def product(a: fmpz_mpoly, b: fmpz_mpoly) -> fmpz_mpoly:
    """a·b, unless that could take minutes or fill the memory."""
    pairs = len(a) * len(b)
    if pairs <= _SURELY_SMALL:
        return a * b
    degrees = map(sum, zip(a.degrees(), b.degrees(), strict=True))
    terms = min(pairs, most_terms(degrees, a.total_degree() + b.total_degree()))
    # The count above ignores terms that meet, so it only rules out what is far past the limit.
    if pairs <= MAX_TERM_PAIRS and terms <= 50 * MAX_TERMS:
        result = a * b
        if len(result) <= MAX_TERMS:
            return result
    raise LimitExceeded(
        f"the formula multiplies polynomials of {len(a):,} and {len(b):,} terms, and the limit is "
        f"{MAX_TERMS:,} terms in one. {WAY_OUT}"
    )


def _power(base: fmpz_mpoly, exponent: int) -> fmpz_mpoly:
    if exponent < 2 or len(base) == 1:
        return base**exponent
    half = _power(base, exponent // 2)
    square = product(half, half)
    return product(square, base) if exponent % 2 else square
