"""Terms as rational functions of γ, λ, Rmax, σ² and the moments of the reward.

From the start, and from any one state, the discounted rewards form a distribution, whose moments
are mean(R**k) and (1 − γ)·value(R**k). Values and means are linear in the reward, so those of any
polynomial in R are combinations of these moments.
"""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
import sympy
from flint import fmpq

from mvexact.arithmetic.exact.expressions import from_expression, to_expression
from mvexact.arithmetic.exact.functions import RationalFunction, count_terms, quotient
from mvexact.errors import LimitExceeded
from mvexact.symbolic.terms import (
    ARITHMETIC,
    J,
    R,
    Term,
    V,
    W,
    lam,
    mean,
    nu2,
    value,
)

MAX_TERMS = 2000

DEFINITIONS = {
    "V": value(R),
    "M": value(R**2),
    "J": mean(R),
    "W": value((R - J) ** 2),
    "nu2": mean((R - J) ** 2),
    "Vlam": V - lam * W,
    "eta": J - lam * nu2,
}
_SHORT_NAMES = {"value(R**1)": "V", "value(R**2)": "M", "mean(R**1)": "J"}


class Variable(sympy.Symbol):  # type: ignore[misc]
    """Named `family` or `family:order`. It scales with the rewards to the power `order`."""

    @property
    def family(self) -> str:
        return str(self.name.partition(":")[0])

    @property
    def order(self) -> int:
        return int(self.name.partition(":")[2] or 0)


def variable(name: str) -> Any:
    return from_expression(Variable(name))


_ONE_MINUS_GAMMA = 1 - variable("gamma")
_LEAVES = {
    "gamma": variable("gamma"),
    "lam": variable("lam"),
    "R": variable("R"),
    "Rmax": variable("Rmax:1"),
    "sigma2": variable("sigma2:2") / _ONE_MINUS_GAMMA**2,
}


def normal_form(term: Term, signs: Mapping[str, int]) -> Any:
    """`signs` gives the sign taken inside each abs(), by its text. May raise ZeroDivisionError."""
    if term.kind == "number":
        return fmpq(*term.content.as_integer_ratio())
    if term.kind == "name":
        name = term.content
        return _LEAVES[name] if name in _LEAVES else normal_form(DEFINITIONS[name], signs)
    operands = [normal_form(operand, signs) for operand in term.operands]
    if term.kind == "abs":
        return signs[str(term)] * operands[0]
    if term.kind == "mean":
        return _average(operands[0], "mean")
    if term.kind == "value":
        return _average(operands[0], "value") / _ONE_MINUS_GAMMA
    if term.kind != "**":
        return _within_limit(ARITHMETIC[term.kind](*operands))
    power = fmpq(1)
    for _ in range(term.content):
        power = _within_limit(power * operands[0])
    return power


def _within_limit(form: Any) -> Any:
    if count_terms(form) > MAX_TERMS:
        raise LimitExceeded(f"its normal form has more than {MAX_TERMS:,} terms, the limit")
    return form


def _collected(form: Any, is_kept: Callable[[Any], bool]) -> Iterator[tuple[Any, Any]]:
    """Each monomial in the kept variables, in SymPy, with the numerator's cofactor of it."""
    if not isinstance(form, RationalFunction):
        yield sympy.S.One, form
        return
    field = form.field
    kept = np.array([is_kept(each) for each in field.generators])
    groups: dict[tuple[int, ...], dict[Any, Any]] = {}
    for exponents, coefficient in form.numerator.terms():
        powers = np.array(exponents, dtype=int)
        monomial, rest = (tuple((powers * mask).tolist()) for mask in (kept, ~kept))
        groups.setdefault(monomial, {})[rest] = coefficient
    for monomial, terms in groups.items():
        cofactor = quotient(field, field.ring.from_dict(terms), form.denominator)
        yield sympy.Mul(*map(pow, field.generators, monomial)), cofactor


def _average(polynomial: Any, family: str) -> Any:
    """Put the k-th moment in place of R^k. No denominator holds R."""
    return sum(
        cofactor * (1 if power == 1 else variable(f"{family}:{power.as_base_exp()[1]}"))
        for power, cofactor in _collected(polynomial, lambda each: each.family == "R")
    )


def written(form: Any) -> str:
    """A normal form in the words of the grammar, each product of moments with its coefficient."""
    expression, words = to_expression(form), {}
    for each in expression.free_symbols:
        if each.order:
            is_moment = each.family in ("value", "mean")
            name = f"{each.family}(R**{each.order})" if is_moment else each.family
            scale = to_expression(_ONE_MINUS_GAMMA) ** {"value": 1, "sigma2": 2}.get(each.family, 0)
            words[each] = scale * sympy.Symbol(_SHORT_NAMES.get(name, name))
    plain = from_expression(expression.xreplace(words))
    terms = _collected(plain, lambda each: not isinstance(each, Variable))
    return str(sympy.Add(*(monomial * _factored(cofactor) for monomial, cofactor in terms)))


def _factored(form: Any) -> Any:
    """In SymPy, factored. `to_expression` factors only denominators, so each part becomes one."""
    if not isinstance(form, RationalFunction):
        return to_expression(form)
    one = form.field.ring.constant(1)
    above, below = (quotient(form.field, one, part) for part in (form.numerator, form.denominator))
    return to_expression(below) / to_expression(above)
