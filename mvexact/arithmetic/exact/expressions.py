"""From SymPy expressions to rational functions, and back."""

import operator
from collections.abc import Callable
from functools import cmp_to_key, lru_cache
from typing import Any

import sympy
from flint import fmpq, fmpz, fmpz_mpoly

from mvexact.arithmetic.exact.functions import RationalFunction, factorise
from mvexact.arithmetic.exact.generators import Expression, Field, Power, field_of

_FINEST_ROOT = 60
"""Exponents in sixtieths share a generator. Finer ones would need polynomials of huge degree."""
_CANONICAL = cmp_to_key(sympy.Basic.compare)


def from_expression(expression: Expression) -> Any:
    """An `fmpq` or a `RationalFunction`. Raises ZeroDivisionError if a denominator is 0."""
    if expression.is_Rational:
        return fmpq(expression.p, expression.q)
    if expression.is_Add or expression.is_Mul:
        operands = [from_expression(argument) for argument in expression.args]
        return _folded(operator.add if expression.is_Add else operator.mul, operands)
    if expression.is_Pow and expression.exp.is_Integer:
        return from_expression(expression.base) ** int(expression.exp)
    return _from_atom(expression)


def _folded(operation: Callable[[Any, Any], Any], operands: list[Any]) -> Any:
    """Half by half, so that a long sum is not copied once for each term."""
    if len(operands) == 1:
        return operands[0]
    half = len(operands) // 2
    return operation(_folded(operation, operands[:half]), _folded(operation, operands[half:]))


@lru_cache(maxsize=4096)
def _from_atom(expression: Expression) -> Any:
    base, exponent = expression.as_base_exp()
    terms = sympy.Add.make_args(sympy.expand_mul(exponent))
    return _folded(operator.mul, [_from_power(base, term) for term in terms])


def _from_power(base: Expression, exponent: Expression) -> Any:
    multiple, rest = exponent.as_coeff_Mul(rational=True)
    if rest == 1 and multiple.is_Integer and (base.is_Rational or base.is_Add or base.is_Mul):
        return from_expression(base) ** int(multiple)
    if _FINEST_ROOT % multiple.q or (abs(multiple) > _FINEST_ROOT and rest != 1):
        multiple, rest = sympy.sign(multiple), abs(multiple) * rest
    field = field_of({Power(base, rest): multiple.q})
    return RationalFunction(field, field.ring.gen(0), field.ring.constant(1)) ** multiple.p


def to_expression(element: Any) -> Expression:
    """An expanded numerator over a denominator that is factored, unless it is long."""
    if not isinstance(element, RationalFunction):
        return _rational(fmpq(element))
    if element.field.is_free:
        return _written(element)
    # SymPy applies the relations that it knows, which may uncover common factors.
    field = element.field
    element = from_expression(field.evaluated(element.numerator)) / from_expression(
        field.evaluated(element.denominator)
    )
    if not isinstance(element, RationalFunction):
        return _rational(element)
    if element in (0, 1):
        return sympy.Integer(int(bool(element)))
    written = _written(element)
    return sympy.radsimp(written).expand() if written.is_number else written


def _written(element: RationalFunction) -> Expression:
    field, numerator, denominator = element.field, element.numerator, element.denominator
    if denominator.is_constant():
        return _polynomial(field, numerator, denominator.leading_coefficient())
    scale, factors = _reciprocal(_Keyed(field, denominator))
    content = _signed_content(numerator)
    top = _polynomial(field, numerator, content)
    coefficient = _rational(fmpq(content, scale))
    if not _is_plain(field):
        return sympy.Mul(coefficient, top, *factors)
    return _product(coefficient, [*sympy.Mul.make_args(top), *factors])


class _Keyed:
    """A polynomial as a cache key: the entries of a result mostly share their denominator."""

    def __init__(self, field: Field, polynomial: fmpz_mpoly) -> None:
        self.field, self.polynomial = field, polynomial

    def __hash__(self) -> int:
        return hash((self.field, len(self.polynomial), self.polynomial.leading_coefficient()))

    def __eq__(self, other: Any) -> bool:
        return self.field is other.field and self.polynomial == other.polynomial


@lru_cache(maxsize=32)
def _reciprocal(key: _Keyed) -> tuple[fmpz, list[Expression]]:
    """The polynomial's constant factor, and the reciprocals of its other factors."""
    field, polynomial = key.field, key.polynomial
    scale, factors = factorise(polynomial)
    reciprocals = []
    for factor, power in factors:
        sign = _signed_content(factor)
        scale *= sign**power
        base = _polynomial(field, factor, sign)
        if base.is_Add and _is_plain(field):
            reciprocals.append(sympy.Pow(base, -power, evaluate=False))
        else:
            reciprocals.extend(sympy.Mul.make_args(base**-power))
    return scale, reciprocals


def _signed_content(polynomial: fmpz_mpoly) -> fmpz:
    """Dividing by it makes the lowest term positive: 1 − γ, not γ − 1."""
    content: fmpz = polynomial.content()  # type: ignore[attr-defined]
    return content if polynomial.coefficient(len(polynomial) - 1) > 0 else -content


def _polynomial(field: Field, polynomial: fmpz_mpoly, divisor: fmpz) -> Expression:
    if not _is_plain(field):
        return field.evaluated(polynomial) / int(divisor)
    pairs = [
        (_rational(fmpq(coefficient, divisor)), _monomial(field, exponents))
        for exponents, coefficient in polynomial.terms()
    ]
    # Nearly SymPy's order, which then takes few of its slow comparisons to reach.
    pairs.sort(key=lambda pair: (len(pair[1]), pair[0].q > 1, pair[0].p))
    terms = [_product(coefficient, factors) for coefficient, factors in pairs]
    return sympy.Add(*sorted(terms, key=_CANONICAL), evaluate=False)


def _product(coefficient: Expression, factors: list[Expression]) -> Expression:
    """What SymPy would make of coprime factors, without its search for things to simplify."""
    ordered = sorted((each for each in factors if each is not sympy.S.One), key=_CANONICAL)
    if coefficient is not sympy.S.One:
        ordered.insert(0, coefficient)
    return sympy.Mul(*ordered, evaluate=False)


@lru_cache(maxsize=4096)
def _monomial(field: Field, exponents: tuple[fmpz, ...]) -> list[Expression]:
    return [x ** int(n) for x, n in zip(field.generators, exponents, strict=True) if n]


def _is_plain(field: Field) -> bool:
    return all(generator.is_Symbol for generator in field.generators)


def _rational(number: fmpq) -> Expression:
    if number.q == 1:
        return sympy.Integer(int(number.p))
    return sympy.Rational.from_coprime_ints(int(number.p), int(number.q))
