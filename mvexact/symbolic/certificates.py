"""The sign of a normal form, shown by writing each factor as a sum of products of facts.

A linear program in floats only suggests which products to use. Their weights are then found
exactly, and the sum is multiplied out and compared with the factor.
"""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from flint import fmpq, fmpq_mat, fmpz_mpoly

from mvexact.arithmetic.exact.functions import (
    RationalFunction,
    common_field,
    factorise,
    parts,
    quotient,
)
from mvexact.symbolic.facts import Fact, facts
from mvexact.symbolic.normal_form import normal_form, variable, written
from mvexact.symbolic.terms import gamma

MAX_CANDIDATES = 3000
MAX_FACTORS = 4
_MOST_TERMS = 200
_MOST_SIMPLEX_STEPS = 500


class NormalisedFact(NamedTuple):
    """A fact, with its normal form."""

    fact: Fact
    form: Any


Signs: TypeAlias = dict[int, list[str]]
"""Each sign s, 1 or −1, for which s·form ≥ 0 (if strict, > 0) was proved, with the steps."""


class _Product(NamedTuple):
    polynomial: fmpz_mpoly
    denominator: Any
    facts: tuple[Fact, ...]
    powers: tuple[int, int, int] = (0, 0, 0)
    """The powers of γ, 1 − γ and λ that multiply the facts."""

    def written(self, weight: fmpq) -> str:
        names = zip(("gamma", "(1 - gamma)", "lam"), self.powers, strict=True)
        factors = [name if n == 1 else f"{name}**{n}" for name, n in names if n]
        factors += [fact.term.bracketed(2) for fact in self.facts]
        weight *= self.denominator
        return "*".join(factors if factors and weight == 1 else [str(weight), *factors])


def signs_of(form: Any, known: Sequence[NormalisedFact], strict: bool) -> Signs:
    """The signs that can be proved for a form whose denominator is known not to be 0."""
    if not isinstance(form, RationalFunction):
        return {sign: [] for sign in (1, -1) if (sign * form > 0 if strict else sign * form >= 0)}
    (top, above), (bottom, below) = factorise(form.numerator), factorise(form.denominator)
    signs: Signs = {1 if top * bottom > 0 else -1: []}
    for factors, never_zero in ((above, strict), (below, False)):
        for factor, power in factors:
            if signs and (power % 2 or never_zero):
                element = quotient(form.field, factor, form.field.ring.constant(1))
                found = _SignSearch(element, known).signs(never_zero)
                signs = {
                    so_far * sign**power: before + steps
                    for so_far, before in signs.items()
                    for sign, steps in found.items()
                }
    return signs


class _SignSearch:
    """The search for a sum of products of facts that equals one polynomial, or its negative."""

    def __init__(self, element: RationalFunction, known: Sequence[NormalisedFact]) -> None:
        self._element = element
        degrees = zip(element.field.generators, element.numerator.degrees(), strict=True)
        used = [each for each, degree in degrees if degree > 0]
        general = facts({each.family for each in used}, max(each.order for each in used))
        usable = [*(NormalisedFact(fact, normal_form(fact.term, {})) for fact in general), *known]
        one_minus_gamma = 1 - variable("gamma")
        field = common_field(
            [element, one_minus_gamma, variable("lam"), *(each.form for each in usable)]
        )
        assert field is not None
        self._field, self._target = field, parts(element, field)[0]
        self._gamma, self._lam = (parts(variable(name), field)[0] for name in ("gamma", "lam"))
        self._scaling = np.array(
            [(x.order, x.family == "lam", x.family == "gamma") for x in field.generators]
        )
        self._facts: list[_Product] = []
        for fact, form in usable:
            top, bottom = parts(form, field)
            while not bottom.is_constant() and (bottom % (1 - self._gamma)).is_zero():
                fact = fact._replace(term=(1 - gamma) * fact.term)
                bottom = bottom / (1 - self._gamma)
            is_new = all(top != each.polynomial for each in self._facts)
            if is_new and bottom.is_constant() and not top.is_constant() and len(top) < _MOST_TERMS:
                scale = bottom.leading_coefficient()
                self._facts.append(_Product(top if scale > 0 else -top, abs(scale), (fact,)))

    def _degrees(self, polynomial: fmpz_mpoly) -> tuple[set[tuple[int, int]], int]:
        """Each term's order in the rewards and degree in λ; and the degree in γ."""
        grades = np.array(polynomial.monoms(), dtype=int) @ self._scaling
        return {(order, lam) for order, lam, _ in grades.tolist()}, int(grades[:, 2].max())

    def _products(self, highest_order: int) -> Iterator[_Product]:
        """Products of facts up to this order in the rewards, the shortest first."""
        orders = [max(self._degrees(each.polynomial)[0])[0] for each in self._facts]
        level = [(_Product(self._field.ring.constant(1), 1, ()), 0, 0)]
        yield level[0][0]
        for _ in range(MAX_FACTORS):
            shorter, level = level, []
            for product, first, order in shorter:
                for index, fact in enumerate(self._facts[first:], first):
                    size = len(product.polynomial) * len(fact.polynomial)
                    if order + orders[index] <= highest_order and size <= _MOST_TERMS:
                        longer = _Product(
                            product.polynomial * fact.polynomial,
                            product.denominator * fact.denominator,
                            product.facts + fact.facts,
                        )
                        level.append((longer, index, order + orders[index]))
                        yield longer

    def _candidates(self, extra_degree: int) -> Iterator[_Product]:
        """Products times γ^i (1 − γ)^j λ^k, whose terms scale as some of the target's do."""
        wanted, degree = self._degrees(self._target)
        for product in islice(self._products(max(wanted)[0]), MAX_CANDIDATES):
            grades, own_degree = self._degrees(product.polynomial)
            spare = degree + extra_degree - own_degree
            for k in range(max(lam for _, lam in wanted) + 1):
                if {(order, lam + k) for order, lam in grades} <= wanted:
                    for i in range(spare + 1):
                        scale = self._gamma**i * (1 - self._gamma) ** (spare - i) * self._lam**k
                        yield product._replace(
                            polynomial=product.polynomial * scale, powers=(i, spare - i, k)
                        )

    def signs(self, strict: bool) -> Signs:
        """Both signs are found if the case taken for an abs() forces the polynomial to be 0."""
        signs: Signs = {}
        # Multiplying by (γ + (1 − γ))⁴ finds more polynomials that stay above 0 on [0, 1].
        for extra_degree in (0, 4) if self._degrees(self._target)[1] > 1 else (0,):
            if signs or len(self._target) > _MOST_TERMS:
                break
            candidates = list(islice(self._candidates(extra_degree), MAX_CANDIDATES))
            for sign in (1, -1):
                if found := _combination(self._target * sign, candidates, strict):
                    signs[sign] = self._steps(sign, found, strict)
        return signs

    def _steps(self, sign: int, found: list[tuple[fmpq, _Product]], strict: bool) -> list[str]:
        used = {str(fact.term): fact.reason for _, each in found for fact in each.facts}
        steps = [f"{term} >= 0: {reason}." for term, reason in used.items()]
        factor = written(self._element * sign)
        total = " + ".join(each.written(weight) for weight, each in found)
        if factor not in (total, total[1:-1]):
            steps.append(f"{factor} = {total} {'>' if strict else '>='} 0.")
        return steps


def _is_positive(product: _Product) -> bool:
    """Only a power of 1 − γ is never 0."""
    return not (product.facts or product.powers[0] or product.powers[2])


def _combination(
    target: fmpz_mpoly, candidates: list[_Product], strict: bool
) -> list[tuple[fmpq, _Product]] | None:
    """Weights above 0 with which some candidates add up to the target, exactly."""
    chosen = _suggested(target, candidates, strict)
    if not chosen:
        return None
    columns = [*(each.polynomial.to_dict() for each in chosen), target.to_dict()]
    monomials = {monomial for column in columns for monomial in column}
    reduced, rank = fmpq_mat([[column.get(m, 0) for column in columns] for m in monomials]).rref()
    found = []
    for row in reduced.tolist()[:rank]:
        first = next(index for index, entry in enumerate(row) if entry)
        if first < len(chosen) and row[-1] > 0:
            found.append((row[-1], chosen[first]))
    scale = int(np.prod([int(weight.q) for weight, _ in found], dtype=object))
    total = sum(each.polynomial * (weight * scale).p for weight, each in found)
    if total != target * scale or (strict and not any(_is_positive(each) for _, each in found)):
        return None
    return found


def _suggested(target: fmpz_mpoly, candidates: list[_Product], strict: bool) -> list[_Product]:
    """The candidates to which a linear program in floats gives a weight above 0."""
    from scipy.optimize import linprog
    from scipy.sparse import csc_array

    if not candidates:
        return []
    positions: dict[Any, int] = {}
    rows, columns, entries = [], [], []
    for column, polynomial in enumerate([*(each.polynomial for each in candidates), target]):
        largest = int(max(map(abs, polynomial.coeffs())))
        for monomial, coefficient in polynomial.terms():
            rows.append(positions.setdefault(monomial, len(positions)))
            columns.append(column)
            entries.append(int(coefficient) / largest)
    matrix = csc_array((entries, (rows, columns)))
    costs = [-1 * _is_positive(each) if strict else 1 + len(each.facts) for each in candidates]
    program = linprog(
        costs,
        A_eq=matrix[:, :-1],
        b_eq=matrix[:, [-1]].toarray().ravel(),
        method="highs-ds",
        options={"maxiter": _MOST_SIMPLEX_STEPS},
    )
    return [candidates[i] for i in np.flatnonzero(program.x > 0)] if program.success else []
