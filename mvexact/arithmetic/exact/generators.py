"""The generators of a field of rational functions: symbols, and whatever else is no polynomial.

A generator is base^(exponent/root). Powers of one base and exponent share a generator, so exp(t),
exp(−t) and exp(t/2) are all powers of exp(t/2), and x and √x are powers of √x.
"""

from functools import lru_cache
from math import lcm
from typing import Any, NamedTuple, TypeAlias
from weakref import WeakValueDictionary

import sympy
from flint import fmpz_mpoly, fmpz_mpoly_ctx

from mvexact.errors import Undefined
from mvexact.lazy import lazy

Expression: TypeAlias = sympy.Expr


class Power(NamedTuple):
    base: Expression
    exponent: Expression

    @property
    def is_free(self) -> bool:
        """Whether it is a symbol or exp of a product of symbols: no polynomial ties such powers."""
        if self.base is sympy.E:
            factors = self.exponent.as_powers_dict().items()
            return self.exponent == 1 or all(x.is_Symbol and n.is_Integer for x, n in factors)
        return bool(self.base.is_Symbol and self.exponent == 1)


class Field:
    """Fields with the same generators are one object; get them from `field_of`."""

    def __init__(self, roots: dict[Power, int]) -> None:
        self.roots = roots
        # FLINT keeps every ring for ever, so rings differ only in their number of variables.
        self.ring = fmpz_mpoly_ctx.get(("x", len(roots)), "lex")

    @lazy
    def generators(self) -> list[Expression]:
        return [base ** (exponent / root) for (base, exponent), root in self.roots.items()]

    @lazy
    def is_free(self) -> bool:
        """Whether only the zero polynomial is 0. With √2, or sin and cos, others are too."""
        return all(power.is_free for power in self.roots)

    def embed(self, polynomial: fmpz_mpoly, source: "Field") -> fmpz_mpoly:
        """A polynomial of a field whose generators are powers of ours."""
        if source is self:
            return polynomial
        positions, strides = _embedding(source, self)
        if strides:
            polynomial = polynomial.inflate(strides)
        return polynomial.project_to_context(self.ring, positions)

    def vanishes(self, polynomial: fmpz_mpoly) -> bool:
        """Whether a polynomial is 0 once the generators are put in."""
        if self.is_free:
            return polynomial.is_zero()
        return _is_identically_zero(self.evaluated(polynomial))

    def evaluated(self, polynomial: fmpz_mpoly) -> Expression:
        """In SymPy, which simplifies what it can, such as √2·√2."""
        return sympy.Add(
            *(
                sympy.Mul(int(coefficient), *map(pow, self.generators, map(int, exponents)))
                for exponents, coefficient in polynomial.terms()
            )
        )


_FIELDS: "WeakValueDictionary[frozenset[tuple[Power, int]], Field]" = WeakValueDictionary()


def field_of(roots: dict[Power, int]) -> Field:
    key = frozenset(roots.items())
    field = _FIELDS.get(key)
    if field is None:
        field = _FIELDS[key] = Field({power: roots[power] for power in sorted(roots, key=_rank)})
    return field


@lru_cache(maxsize=4096)
def _rank(power: Power) -> Any:
    return power.base.sort_key(), power.exponent.sort_key()


@lru_cache(maxsize=4096)
def joined(first: Field, second: Field) -> Field:
    """The smallest field that holds both."""
    shared = {power: lcm(root, first.roots.get(power, 1)) for power, root in second.roots.items()}
    return field_of(first.roots | shared)


@lru_cache(maxsize=4096)
def _embedding(source: Field, target: Field) -> tuple[dict[Any, Any], list[int] | None]:
    positions = {power: position for position, power in enumerate(target.roots)}
    strides = [target.roots[power] // root for power, root in source.roots.items()]
    return dict(enumerate(map(positions.get, source.roots))), strides if max(strides) > 1 else None


def _is_identically_zero(expression: Expression) -> bool:
    """One value that is surely not 0 settles it quickly; otherwise SymPy has to find a proof."""
    if expression.is_Rational:
        return bool(expression == 0)
    unknowns = expression.free_symbols | expression.atoms(sympy.core.function.AppliedUndef)
    point = {
        unknown: (-1 if unknown.is_nonpositive else 1)
        * (30 * sympy.prime(n) if unknown.is_integer else sympy.Rational(3, sympy.prime(n)))
        for n, unknown in enumerate(sympy.ordered(unknowns), start=5)
    }
    try:
        value = expression.xreplace(point).evalf(20, strict=True)
        if value.is_number and value.is_finite and value.is_zero is False:
            return False
    except (ArithmeticError, ValueError, TypeError):
        pass
    verdict = expression.equals(0)
    if verdict is None:
        raise Undefined(
            f"SymPy cannot tell whether {str(expression)[:80]} is 0. Simplify it, or put plain "
            "symbols in place of its functions and substitute them afterwards."
        )
    return bool(verdict)
