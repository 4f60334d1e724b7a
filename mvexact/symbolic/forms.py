"""Forms: rational functions of atoms. A constant form is an `fmpq`.

An atom is a name, or an operator applied to one monomial. Forms treat atoms as unrelated, so forms
that are equal have equal values, but not the other way round.
"""

from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass
from functools import cache
from math import prod
from typing import Any, TypeAlias

import sympy
from flint import fmpq, fmpz_mpoly

from mvexact.arithmetic.exact.expressions import from_expression
from mvexact.arithmetic.exact.functions import RationalFunction, count_terms, factorise, quotient
from mvexact.arithmetic.exact.generators import Field
from mvexact.errors import LimitExceeded
from mvexact.symbolic.scope import Scope
from mvexact.symbolic.terms import DEFAULT, Index, Level, Term

MAX_TERMS = 2000
MAX_ATOMS = 600
MAX_WORK = 10**7
"""In exponents read, which is a few seconds."""

Form: TypeAlias = Any
ZERO, ONE = fmpq(0), fmpq(1)


@dataclass(frozen=True, eq=False)
class Atom:
    """`kind` is "leaf", for the `term`, or an operator on the `argument`.

    The operators are "next", "abs", "P", "sum_a", "start" and "resolvent". The last is scaled to be
    an average: (1 − c) Σ cᵗTᵗ, where c is the `discount` and T takes a step under the `index`.
    """

    kind: str
    level: Level
    form: Form
    order: int
    """Its degree in the rewards and in the free names."""
    term: Any = None
    argument: Form = ONE
    index: Index = DEFAULT
    discount: Form = ZERO


Powers: TypeAlias = tuple[tuple[Atom, int], ...]


@cache
def _generator(number: int) -> tuple[sympy.Symbol, Form]:
    """Every proof uses the same ones, in the order in which it meets its atoms."""
    symbol = sympy.Symbol(f"x{number:04}")
    return symbol, from_expression(symbol)


def within_limit(form: Form) -> Form:
    if count_terms(form) > MAX_TERMS:
        raise LimitExceeded(f"its normal form has more than {MAX_TERMS:,} terms, the limit")
    return form


def total(forms: list[Form]) -> Form:
    """Half by half, so that a long sum is not copied once for each term."""
    if len(forms) < 2:
        return forms[0] if forms else ZERO
    half = len(forms) // 2
    return within_limit(total(forms[:half]) + total(forms[half:]))


def product_of(powers: Powers) -> Form:
    return prod((atom.form**power for atom, power in powers), start=ONE)


def as_form(polynomial: fmpz_mpoly, field: Field) -> Form:
    return quotient(field, polynomial, field.ring.constant(1))


def above_and_below(form: Form) -> tuple[Form, Form]:
    if not isinstance(form, RationalFunction):
        return fmpq(form.p), fmpq(form.q)
    return as_form(form.numerator, form.field), as_form(form.denominator, form.field)


def factors_of(form: Form) -> tuple[fmpq, list[tuple[Form, int]]]:
    """A constant, and coprime polynomials with their powers, which are negative below the line."""
    if not isinstance(form, RationalFunction):
        return form, []
    (top, above), (bottom, below) = factorise(form.numerator), factorise(form.denominator)
    powers = [*above, *((factor, -power) for factor, power in below)]
    return fmpq(top, bottom), [(as_form(factor, form.field), power) for factor, power in powers]


class Atoms:
    """The atoms of one proof, and the ways to take a form apart."""

    def __init__(self, scope: Scope) -> None:
        self.scope = scope
        self._by_key: dict[Hashable, Atom] = {}
        self._by_symbol: dict[sympy.Symbol, Atom] = {}
        self._work = 0

    def leaf(self, term: Term) -> Form:
        """A term that is not looked into."""
        order = {"R": 1, "Rmax": 1, "var": 2, "sigma2": 2}.get(term.content, 0)
        order += term.kind == "free" and term.content not in self.scope.discounts
        return self._atom(str(term), "leaf", term.level, order, term=term)

    def applied(
        self, kind: str, level: Level, to: Form, index: Index = DEFAULT, discount: Form = ZERO
    ) -> Form:
        key = kind, self.key(to), index, self.key(discount)
        top, bottom = (
            max(sum(atom.order * n for atom, n in powers) for powers, _ in self.terms(part))
            for part in above_and_below(to)
        )
        order = max(top - bottom, 0)
        return self._atom(key, kind, level, order, argument=to, index=index, discount=discount)

    def _atom(self, key: Hashable, kind: str, level: Level, order: int, **fields: Any) -> Form:
        if key not in self._by_key:
            if len(self._by_key) >= MAX_ATOMS:
                raise LimitExceeded(f"its normal form has more than {MAX_ATOMS} atoms, the limit")
            symbol, form = _generator(len(self._by_key))
            self._by_key[key] = self._by_symbol[symbol] = Atom(kind, level, form, order, **fields)
        return self._by_key[key].form

    def of_field(self, field: Field) -> list[Atom]:
        return [self._by_symbol[power.base] for power in field.roots]

    def within(self, form: Form) -> list[Atom]:
        """The atoms that a form depends on."""
        if not isinstance(form, RationalFunction):
            return []
        degrees = form.numerator.degrees(), form.denominator.degrees()
        triples = zip(self.of_field(form.field), *degrees, strict=True)
        return [atom for atom, top, bottom in triples if top > 0 or bottom > 0]

    def single(self, form: Form, kind: str) -> Atom | None:
        """The atom of this kind that the form is, if it is one."""
        atoms = self.within(form)
        is_one = len(atoms) == 1 and atoms[0].kind == kind and form == atoms[0].form
        return atoms[0] if is_one else None

    def terms(self, polynomial: Form) -> Iterator[tuple[Powers, fmpq]]:
        if not isinstance(polynomial, RationalFunction):
            yield (), polynomial
            return
        atoms, below = self.of_field(polynomial.field), polynomial.denominator
        assert below.is_constant()
        self._work += len(polynomial.numerator) * (len(atoms) + 30)
        if self._work > MAX_WORK:
            raise LimitExceeded("its normal form takes more steps than the limit")
        for exponents, coefficient in polynomial.numerator.terms():
            powers = tuple((atom, int(n)) for atom, n in zip(atoms, exponents, strict=True) if n)
            yield powers, fmpq(coefficient, below.leading_coefficient())

    def key(self, form: Form) -> Hashable:
        """The same for equal forms, and only for those."""
        return tuple(frozenset(self.terms(part)) for part in above_and_below(form))

    def collected(self, polynomial: Form, is_kept: Callable[[Atom], bool]) -> dict[Powers, Form]:
        """Each monomial in the kept atoms, with its coefficient in the others."""
        groups: dict[Powers, list[Form]] = {}
        for powers, coefficient in self.terms(polynomial):
            kept = tuple(each for each in powers if is_kept(each[0]))
            rest = tuple(each for each in powers if not is_kept(each[0]))
            groups.setdefault(kept, []).append(coefficient * product_of(rest))
        return {kept: total(group) for kept, group in groups.items()}

    def split(self, form: Form, is_kept: Callable[[Atom], bool]) -> tuple[Form, Form, Form]:
        """(n, d, e) with form = n/(d·e), where d has the factors that hold a kept atom."""
        above, below = above_and_below(form)
        if not any(map(is_kept, self.within(below))):
            return above, ONE, below
        kept = prod(
            (x**n for x, n in factors_of(below)[1] if any(map(is_kept, self.within(x)))), start=ONE
        )
        return above, kept, below / kept

    def substituted(self, form: Form, image: Callable[[Atom], Form]) -> Form:
        images = {atom: image(atom) for atom in self.within(form)}
        above, below = (
            total([prod((images[x] ** n for x, n in xs), start=c) for xs, c in self.terms(part)])
            for part in above_and_below(form)
        )
        return above / below

    def is_discount(self, atom: Atom) -> bool:
        return atom.kind == "leaf" and atom.term.content in ("gamma", *self.scope.discounts)

    def is_parameter(self, atom: Atom) -> bool:
        return self.is_discount(atom) or (atom.kind == "leaf" and atom.term.content == "lam")

    def policy_of(self, atom: Atom) -> str | None:
        """The policy whose chance of the action the atom is, if any."""
        return atom.term.index.policy if atom.kind == "leaf" and atom.term.content == "pi" else None

    def plain_sign(self, polynomial: Form, *, strict: bool = False) -> int:
        """1 or −1 if that is plainly its sign, as for γ, 1 + λ, π and 1 − γc; otherwise 0."""
        atoms = self.within(polynomial)
        if not all(self.is_parameter(atom) or self.policy_of(atom) for atom in atoms):
            return 0
        terms = dict(self.terms(polynomial))
        if len(terms) == 2 and () in terms and not sum(terms.values()):
            return (1 if terms[()] > 0 else -1) * all(map(self.is_discount, atoms))
        is_never_zero = any(
            all(self.policy_of(atom) in self.scope.positive for atom, _ in powers)
            for powers in terms
        )
        if strict and not is_never_zero:
            return 0
        return all(each > 0 for each in terms.values()) - all(each < 0 for each in terms.values())
