"""The rules that bring a term to its normal form.

Write T f for E(next(f)), and N_c for the average (1 − c) Σ cᵗTᵗ. Then E(x) is Σ_a π·P(x), and
value(x, c) is N_c E(x)/(1 − c).

1. Operators are linear, and a factor that one does not average over moves out of it.
2. An average of 1 is 1. So is Σ_a π, and Σ_a of a derivative of π is 0.
3. T N_c f = N_c T f = (N_c f − (1 − c) f)/c.
4. N_c N_e f = (c (1 − e) N_c f − e (1 − c) N_e f)/(c − e), unless c and e are the same.
5. grad obeys the chain rule, and grad N_c f = N_c (c/(1 − c) Σ_a grad(π) P(next(N_c f)) + grad f).

Rules 3 and 4 may divide by a polynomial in the discounts, so a form has the term's value only
where that is not 0. A term that is always defined is continuous in the discounts. Hence ==, <= and
>= extend to all discounts, and < and > do not.
"""

from collections.abc import Callable, Mapping
from types import MappingProxyType
from typing import NamedTuple, TypeAlias

from flint import fmpq

from mvexact.arithmetic.exact.functions import RationalFunction, common_field, parts, quotient
from mvexact.symbolic import names
from mvexact.symbolic.forms import (
    ONE,
    ZERO,
    Atom,
    Atoms,
    Form,
    as_form,
    factors_of,
    product_of,
    total,
    within_limit,
)
from mvexact.symbolic.scope import Scope
from mvexact.symbolic.terms import ARITHMETIC, DEFAULT, FIXED, Index, Level, Term

Case: TypeAlias = Mapping[str, int]
"""The sign taken inside some abs(), by its text, at the point that the claim is about."""
NO_CASE: Case = MappingProxyType({})


class Use(NamedTuple):
    """A rule, with the f, the steps, the c and the e that it was used for."""

    rule: str
    function: Form = ONE
    steps: Index = DEFAULT
    discount: Form = ZERO
    other_discount: Form = ZERO


class Rewriter:
    """The names in `opaque` are not replaced by their definitions."""

    def __init__(self, scope: Scope, opaque: tuple[str, ...] = ()) -> None:
        assert not (opaque and scope.derivatives), "an opaque name has no known derivative"
        self.atoms, self.opaque = Atoms(scope), opaque
        self.uses: list[Use] = []
        self.gamma, self.lam = self.atoms.leaf(names.gamma), self.atoms.leaf(names.lam)
        self._forms: dict[object, Form] = {}
        self._slopes: dict[Atom, Form] = {}

    def form(self, term: Term, case: Case = NO_CASE, fixed: Level = Level.STEP) -> Form:
        """May raise ZeroDivisionError. `case` tells nothing of what is above the level `fixed`."""
        key = (str(term), tuple(case.items()), fixed) if case else str(term)
        if key not in self._forms:
            self._forms[key] = within_limit(self._rewritten(term, case, fixed))
        return self._forms[key]

    def _rewritten(self, term: Term, case: Case, fixed: Level) -> Form:
        kind = term.kind
        if kind == "number":
            return fmpq(*term.content.as_integer_ratio())
        if kind == "name" and term.content in self.opaque:
            return self.atoms.leaf(term) / (1 - self.gamma) ** 2
        if term.definition is not None:
            return self.form(term.definition, case, fixed)
        if not term.operands:
            return self.atoms.leaf(term)
        if kind == "**" and term.content % 2 == 0 and term.operands[0].kind == "abs":
            return self.form(term.operands[0].operands[0] ** term.content, case, fixed)
        fixed_inside = min(fixed, FIXED.get(kind, fixed))
        operands = [self.form(operand, case, fixed_inside) for operand in term.operands]
        if kind in ARITHMETIC:
            return ARITHMETIC[kind](*operands)
        if kind == "**":
            return _power(operands[0], term.content)
        if kind == "abs":
            is_known = str(term) in case and term.level <= fixed
            return case[str(term)] * operands[0] if is_known else self._absolute(operands[0])
        return self._operator(kind, term.index, *operands)

    def _operator(self, kind: str, index: Index, x: Form, discount: Form = None) -> Form:
        alone = {"next": self._next, "sum_a": self._sum, "start": self._start, "grad": self._grad}
        if kind in alone:
            return alone[kind](x)
        given_pair = self._outcomes(x, index.model)
        if kind == "P":
            return given_pair
        given_state = self._sum(self._chance(index) * given_pair)
        if kind == "E":
            return given_state
        discount = self.gamma if discount is None else discount
        average = self._resolvent(given_state, index, discount)
        return self._start(average) if kind == "mean" else average / (1 - discount)

    def _chance(self, index: Index) -> Form:
        return self.atoms.leaf(names.chance(index.policy))

    def _linear(self, form: Form, fixed: Level, of_monomial: Callable[[Form], Form]) -> Form:
        """Rule 1. A monomial may have a divisor, such as π."""

        def is_averaged(atom: Atom) -> bool:
            return atom.level > fixed

        above, inside, outside = self.atoms.split(form, is_averaged)
        whole, above = _divided(above, inside)
        images = [
            coefficient * of_monomial(product_of(powers) / divisor)
            for polynomial, divisor in ((whole, ONE), (above, inside))
            if polynomial
            for powers, coefficient in self.atoms.collected(polynomial, is_averaged).items()
        ]
        return total(images) / outside

    def _next(self, form: Form) -> Form:
        def image(atom: Atom) -> Form:
            is_number = atom.level is Level.NUMBER
            return atom.form if is_number else self.atoms.applied("next", Level.STEP, atom.form)

        return self.atoms.substituted(form, image)

    def _before(self, form: Form) -> Form | None:
        """The f whose next(f) the form is, if there is one."""
        atoms = self.atoms.within(form)
        if not all(atom.kind == "next" or atom.level is Level.NUMBER for atom in atoms):
            return None
        return self.atoms.substituted(form, lambda x: x.argument if x.kind == "next" else x.form)

    def _absolute(self, form: Form) -> Form:
        constant, factors = factors_of(form)
        plain, rest = abs(constant), ONE
        for factor, power in factors:
            if sign := self.atoms.plain_sign(factor):
                plain *= (sign * factor) ** power
            else:
                rest *= factor**power
        if rest == 1:
            return plain
        level = max(atom.level for atom in self.atoms.within(rest))
        if level is Level.STEP and (earlier := self._before(rest)) is not None:
            return plain * self._next(self._absolute(earlier))
        return plain * self.atoms.applied("abs", level, rest)

    def _outcomes(self, form: Form, model: str) -> Form:
        def of_monomial(x: Form) -> Form:
            return x if x == 1 else self.atoms.applied("P", Level.PAIR, x, Index(model=model))

        return self._linear(form, Level.PAIR, of_monomial)

    def _start(self, form: Form) -> Form:
        def of_monomial(x: Form) -> Form:
            return x if x == 1 else self.atoms.applied("start", Level.NUMBER, x)

        return self._linear(form, Level.NUMBER, of_monomial)

    def _sum(self, form: Form) -> Form:
        return self._linear(form, Level.STATE, self._sum_of_monomial)

    def _sum_of_monomial(self, x: Form) -> Form:
        if leaf := self.atoms.single(x, "leaf"):
            if self.atoms.policy_of(leaf):
                return ONE
            if leaf.term.kind == "grad":
                self.uses.append(Use("score", x))
                return ZERO
        if step := self._as_step(x):
            index, f = step
            if (inner := self.atoms.single(f, "resolvent")) and inner.index == index:
                self.uses.append(Use("bellman", inner.argument, index, inner.discount))
                return _one_step_later(f, inner.argument, inner.discount)
        return self.atoms.applied("sum_a", Level.STATE, x)

    def _as_step(self, x: Form) -> tuple[Index, Form] | None:
        """The policy, the model and the f, if x is π·P(next(f)), whose sum over actions is T f."""
        atoms = self.atoms.within(x)
        if len(atoms) != 2 or x != atoms[0].form * atoms[1].form:
            return None
        chance, mean = sorted(atoms, key=lambda atom: atom.kind == "P")
        policy = self.atoms.policy_of(chance)
        f = self._before(mean.argument) if policy and mean.kind == "P" else None
        return None if not policy or f is None else (Index(policy, mean.index.model), f)

    def _resolvent(self, form: Form, index: Index, c: Form) -> Form:
        def of_monomial(x: Form) -> Form:
            if x == 1:
                return x
            summed = self.atoms.single(x, "sum_a")
            if summed and (step := self._as_step(summed.argument)) and step[0] == index:
                self.uses.append(Use("telescoping", step[1], index, c))
                return _one_step_later(self._resolvent(step[1], index, c), step[1], c)
            inner = self.atoms.single(x, "resolvent")
            if inner and inner.index == index and inner.discount != c:
                self.uses.append(Use("resolvent", inner.argument, index, c, inner.discount))
                return _composed(self._resolvent(inner.argument, index, c), c, x, inner.discount)
            return self.atoms.applied("resolvent", Level.STATE, x, index, c)

        return self._linear(form, Level.NUMBER, of_monomial) if c else form

    def _grad(self, form: Form) -> Form:
        terms = []
        for atom in self.atoms.within(form):
            if atom not in self._slopes:
                self._slopes[atom] = self._slope(atom)
            if slope := self._slopes[atom]:
                position = self.atoms.of_field(form.field).index(atom)
                terms.append(within_limit(_partial(form, position) * slope))
        return total(terms)

    def _slope(self, atom: Atom) -> Form:
        if atom.kind == "leaf":
            moves = atom.term.kind == "grad" or self.atoms.policy_of(atom) == "pi"
            return self.atoms.leaf(names.grad(atom.term)) if moves else ZERO
        slope = self._grad(atom.argument)
        if atom.kind != "resolvent":
            return self._operator(atom.kind, atom.index, slope)
        c = atom.discount
        if atom.index.policy == "pi":
            self.uses.append(Use("gradient", atom.argument, atom.index, c))
            later = self._outcomes(self._next(atom.form), atom.index.model)
            slope += c / (1 - c) * self._sum(self._grad(self._chance(atom.index)) * later)
        return self._resolvent(slope, atom.index, c)


def _power(base: Form, exponent: int) -> Form:
    power = ONE
    for _ in range(exponent):
        power = within_limit(power * base)
    return power


def _one_step_later(average: Form, f: Form, c: Form) -> Form:
    """Rule 3, given N_c f."""
    return (average - (1 - c) * f) / c


def _composed(first: Form, c: Form, second: Form, e: Form) -> Form:
    """Rule 4, given N_c f and N_e f."""
    return (c * (1 - e) * first - e * (1 - c) * second) / (c - e)


def _divided(above: Form, below: Form) -> tuple[Form, Form]:
    """The quotient and remainder of polynomials, so that x/(1 + x) and 1/(1 + x) share an atom."""
    if not isinstance(below, RationalFunction) or len(below.numerator) == 1:
        return ZERO, above
    field = common_field([above, below])
    assert field is not None
    whole, rest = divmod(parts(above, field)[0], parts(below, field)[0])
    return within_limit(as_form(whole, field)), within_limit(as_form(rest, field))


def _partial(form: RationalFunction, position: int) -> Form:
    above, below = form.numerator, form.denominator
    slope = above.derivative(position) * below - above * below.derivative(position)
    return quotient(form.field, slope, below * below)
