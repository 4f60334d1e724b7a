"""The sign of a normal form, shown by writing each factor as a sum of products of facts.

A linear program in floats only suggests which products to use. Their weights are then found
exactly, and the sum is multiplied out and compared with the factor.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice
from math import prod
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from flint import fmpq, fmpq_mat, fmpz_mpoly, fmpz_mpoly_ctx

from mvexact.arithmetic.exact.functions import common_field, count_terms, parts
from mvexact.errors import LimitExceeded
from mvexact.symbolic.facts import Fact, basic_facts, facts_of, further_facts
from mvexact.symbolic.folding import Folder, number_factors, product, raised
from mvexact.symbolic.forms import ONE, Form, above_and_below, factors_of
from mvexact.symbolic.names import gamma, lam
from mvexact.symbolic.normal_form import NO_CASE, Case, Rewriter
from mvexact.symbolic.sentences import Sentence, joined, say
from mvexact.symbolic.terms import Level, Term

MAX_CANDIDATES = 3000
MAX_FACTORS = 4
_MOST_TERMS = 200
_MOST_FURTHER_FACTS = 200
_MOST_SIMPLEX_STEPS = 500

Signs: TypeAlias = dict[int, list[Sentence]]
"""Each sign s, 1 or −1, for which s·form ≥ 0 (if strict, > 0) was proved, with the steps."""


class _Product(NamedTuple):
    polynomial: fmpz_mpoly
    denominator: Any
    facts: tuple[Fact, ...]
    grades: frozenset[tuple[int, int]]
    """Each term's order in the rewards and degree in λ."""
    powers: tuple[int, int, int] = (0, 0, 0)
    """The powers of γ, 1 − γ and λ that multiply the facts."""

    def term(self, weight: fmpq) -> Term:
        bases = zip((gamma, 1 - gamma, lam), self.powers, strict=True)
        factors = [raised(base, n) for base, n in bases if n]
        number = number_factors(weight * self.denominator)
        return product([*number, *factors, *(fact.term for fact in self.facts)])


class SignProver:
    """It may use the `defined` terms, and what their shapes show in this `case`.

    Only if it `persists` does it go on to the further facts, which are many.
    """

    def __init__(
        self,
        rewriter: Rewriter,
        folder: Folder,
        case: Case,
        defined: Sequence[Term],
        persists: bool,
    ) -> None:
        self.rewriter, self.folder, self._persists = rewriter, folder, persists
        self._atoms, self._case, self._defined = rewriter.atoms, case, defined

    def signs(self, form: Form, *, strict: bool, wanted: tuple[int, ...] = ()) -> Signs:
        """The signs that can be proved. More facts are tried until the `wanted` ones are there."""
        if not form:
            return {} if strict else {1: [], -1: []}
        constant, factors = factors_of(form)
        sign = 1 if constant > 0 else -1
        attempts = [(factors, False), (factors, True)]
        above = [factor**power for factor, power in factors if power > 0]
        if len(above) > 1:  # a fact may hold a factor that its own sign does not explain
            whole = prod(above, start=ONE), 1
            attempts.append(([whole, *(each for each in factors if each[1] < 0)], True))
        for powers, goes_further in attempts if self._persists else attempts[:1]:
            signs = self._of_product(sign, powers, strict, goes_further)
            if signs and signs.keys() >= set(wanted):
                break
        return signs

    def _of_product(
        self, sign: int, factors: list[tuple[Form, int]], strict: bool, goes_further: bool
    ) -> Signs:
        """A strict sign needs that of the denominator too, for the rules may have divided by γ."""
        signs: Signs = {sign: []}
        for factor, power in factors:
            if signs and (power % 2 or strict):
                plain = 0 if self._case else self._atoms.plain_sign(factor, strict=strict)
                found: Signs = {plain: []}
                if not plain:
                    found = _SignSearch(factor, self._facts(factor, goes_further), self).signs(
                        strict
                    )
                signs = {
                    so_far * own ** abs(power): before + steps
                    for so_far, before in signs.items()
                    for own, steps in found.items()
                }
        return signs

    def _facts(self, target: Form, goes_further: bool) -> list[tuple[Fact, Form]]:
        """Each with its form, which is a polynomial."""
        within, scope = self._atoms.within(target), self._atoms.scope
        atoms = [self.folder.atom(atom)[1] for atom in within]
        level = Level.STEP if goes_further else max(Level.STATE, *(each.level for each in within))
        facts = [(fact, NO_CASE) for fact in basic_facts(atoms, scope)]
        shown = (fact for term in self._defined if term.level <= level for fact in facts_of(term))
        facts += [(fact, self._case) for fact in shown]
        if goes_further:
            further = islice(further_facts(atoms, self._defined, scope), _MOST_FURTHER_FACTS)
            facts += [(fact, self._case) for fact in further]
        polynomials = []
        for fact, case in {(str(x.term), bool(case)): (x, case) for x, case in facts}.values():
            with suppress(LimitExceeded, ZeroDivisionError):
                form = self.rewriter.form(fact.term, case)
                if 0 < count_terms(form) <= _MOST_TERMS:
                    polynomials += self._cleared(fact, form, goes_further)
        return self._relevant(polynomials, target) if goes_further else polynomials

    def _relevant(self, facts: list[tuple[Fact, Form]], target: Form) -> list[tuple[Fact, Form]]:
        """Without those that bring an atom which no other fact could cancel."""
        within, needed = self._atoms.within, self._atoms.within(target)
        counts = Counter(atom for _, form in facts for atom in within(form) if atom not in needed)
        lone = {x for x, count in counts.items() if count == 1 and not self._atoms.is_parameter(x)}
        kept = [(fact, form) for fact, form in facts if lone.isdisjoint(within(form))]
        return self._relevant(kept, target) if lone else kept

    def _cleared(self, fact: Fact, form: Form, goes_further: bool) -> list[tuple[Fact, Form]]:
        """The fact times a multiplier that is never negative, unless none clears its divisor."""
        multiplier, is_reduced = ONE, goes_further and not fact.is_strict
        for factor, power in factors_of(form if is_reduced else 1 / above_and_below(form)[1])[1]:
            sign = self._atoms.plain_sign(factor, strict=power > 0)
            if power < 0 and power % 2 and not sign:
                return []
            if power < 0 or sign:
                multiplier *= ((sign or 1) * factor) ** -power
        if multiplier == 1:
            return [(fact, form)]
        term = self.folder.times(multiplier, fact.term)
        return [(Fact(term, fact.reason), form * multiplier)]


class _SignSearch:
    """The search for a sum of products of facts that equals one polynomial, or its negative."""

    def __init__(self, element: Form, facts: list[tuple[Fact, Form]], owner: SignProver) -> None:
        self._element, self._folder, rewriter = element, owner.folder, owner.rewriter
        field = common_field([element, rewriter.gamma, rewriter.lam, *(form for _, form in facts)])
        assert field is not None
        self._field, self._target = field, parts(element, field)[0]
        self._gamma, self._lam = parts(rewriter.gamma, field)[0], parts(rewriter.lam, field)[0]
        atoms = rewriter.atoms.of_field(field)
        self._scaling = np.array([(atom.order, str(atom.term) == "lam") for atom in atoms])
        self._position_of_gamma = [str(atom.term) for atom in atoms].index("gamma")
        self._facts: list[_Product] = []
        for fact, form in facts:
            top, bottom = parts(form, field)
            if not top.is_constant() and all(top != each.polynomial for each in self._facts):
                assert bottom.is_constant()
                scale = bottom.leading_coefficient()
                self._facts.append(_Product(top, scale, (fact,), self._grades(top)))

    def _grades(self, polynomial: fmpz_mpoly) -> frozenset[tuple[int, int]]:
        grades = np.array(polynomial.monoms(), dtype=int) @ self._scaling
        return frozenset(map(tuple, grades.tolist()))

    def _degree_in_gamma(self, polynomial: fmpz_mpoly) -> int:
        return int(polynomial.degrees()[self._position_of_gamma])

    def _times(self, a: _Product, b: _Product) -> _Product:
        polynomial = a.polynomial * b.polynomial
        grades = frozenset((i + k, j + m) for i, j in a.grades for k, m in b.grades)
        if len(a.grades) > 1 and len(b.grades) > 1:  # only then can a grade cancel
            grades = self._grades(polynomial)
        return _Product(polynomial, a.denominator * b.denominator, a.facts + b.facts, grades)

    def _products(self, highest_order: int) -> Iterator[_Product]:
        """Products of facts up to this order in the rewards, the shortest first."""
        orders = [max(each.grades)[0] for each in self._facts]
        level = [(_Product(self._field.ring.constant(1), 1, (), frozenset({(0, 0)})), 0, 0)]
        yield level[0][0]
        for _ in range(MAX_FACTORS):
            shorter, level = level, []
            for short, first, order in shorter:
                for index, fact in enumerate(self._facts[first:], first):
                    size = len(short.polynomial) * len(fact.polynomial)
                    if order + orders[index] <= highest_order and size <= _MOST_TERMS:
                        longer = self._times(short, fact)
                        level.append((longer, index, order + orders[index]))
                        yield longer

    def _candidates(self, extra_degree: int) -> Iterator[_Product]:
        """Products times γ^i (1 − γ)^j λ^k, whose terms scale as some of the target's do."""
        wanted, degree = self._grades(self._target), self._degree_in_gamma(self._target)
        for each in islice(self._products(max(wanted)[0]), MAX_CANDIDATES):
            spare = degree + extra_degree - self._degree_in_gamma(each.polynomial)
            for k in range(max(n for _, n in wanted) + 1):
                if {(order, n + k) for order, n in each.grades} <= wanted:
                    for i in range(spare + 1):
                        scale = self._gamma**i * (1 - self._gamma) ** (spare - i) * self._lam**k
                        yield each._replace(
                            polynomial=each.polynomial * scale, powers=(i, spare - i, k)
                        )

    def signs(self, strict: bool) -> Signs:
        """Both signs are found if the case taken for an abs() forces the polynomial to be 0."""
        signs: Signs = {}
        # Multiplying by (γ + (1 − γ))⁴ finds more polynomials that stay above 0 on [0, 1].
        for extra_degree in (0, 4) if self._degree_in_gamma(self._target) > 1 else (0,):
            if signs or len(self._target) > _MOST_TERMS:
                break
            candidates = list(islice(self._candidates(extra_degree), MAX_CANDIDATES))
            for sign, chosen in _suggested(self._target, candidates, strict):
                if found := _combination(self._target * sign, chosen, strict):
                    signs[sign] = self._steps(sign, found, strict)
        return signs

    def _steps(self, sign: int, found: list[tuple[fmpq, _Product]], strict: bool) -> list[Sentence]:
        used = {str(fact.term): fact for _, each in found for fact in each.facts}
        steps = [
            say("${} > 0$: {}." if fact.is_strict else "${} >= 0$: {}.", fact.term, fact.reason)
            for fact in used.values()
        ]
        factor = self._folder.written(self._element * sign)
        total = joined(" + ", (say("{}", each.term(weight)) for weight, each in found))
        if factor.text != total.text:
            steps.append(say("${} = {} > 0$." if strict else "${} = {} >= 0$.", factor, total))
        return steps


def _is_positive(each: _Product) -> bool:
    """γ and λ can be 0, and 1 − γ cannot."""
    return all(fact.is_strict for fact in each.facts) and not (each.powers[0] or each.powers[2])


def _combination(
    target: fmpz_mpoly, chosen: list[_Product], strict: bool
) -> list[tuple[fmpq, _Product]] | None:
    """Weights above 0 with which some of these add up to the target, exactly."""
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


def _suggested(
    target: fmpz_mpoly, candidates: list[_Product], strict: bool
) -> Iterator[tuple[int, list[_Product]]]:
    """For each sign of the target that a linear program in floats reaches, the candidates used."""
    from scipy.optimize import linprog

    if not candidates:
        return
    matrix = _coefficients([*(each.polynomial for each in candidates), target])
    costs = [-1 * _is_positive(each) if strict else 1 + len(each.facts) for each in candidates]
    for sign in (1, -1):
        program = linprog(
            costs,
            A_eq=matrix[:, :-1],
            b_eq=sign * matrix[:, [-1]].toarray().ravel(),
            method="highs-ds",
            options={"maxiter": _MOST_SIMPLEX_STEPS},
        )
        if program.success:
            yield sign, [candidates[i] for i in np.flatnonzero(program.x > 0)]


def _coefficients(polynomials: list[fmpz_mpoly]) -> Any:
    """A sparse column for each, scaled to at most 1, with a row for each monomial."""
    from scipy.sparse import csc_array

    # Reading an exponent for each of many variables is slow. So the variables become powers of one,
    # whose exponent has theirs as its digits.
    degrees = np.array([each.degrees() for each in polynomials], dtype=object).max(axis=0)
    (single,) = fmpz_mpoly_ctx.get("x").gens()
    powers = [single ** prod(degrees[k + 1 :] + 1) for k in range(len(degrees))]
    positions: dict[int, int] = {}
    rows, columns, entries = [], [], []
    for column, polynomial in enumerate(polynomials):
        largest = int(max(map(abs, polynomial.coeffs())))
        for (exponent,), coefficient in polynomial.compose(*powers).terms():
            rows.append(positions.setdefault(int(exponent), len(positions)))
            columns.append(column)
            entries.append(int(coefficient) / largest)
    return csc_array((entries, (rows, columns)))
