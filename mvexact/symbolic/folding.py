"""From forms back to terms, so that they can be read, in the user's own names where possible."""

import operator
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from contextlib import suppress
from fractions import Fraction
from functools import reduce
from typing import TypeAlias

from mvexact.arithmetic.exact.functions import count_terms
from mvexact.errors import LimitExceeded
from mvexact.symbolic import names
from mvexact.symbolic.forms import ONE, Atom, Form, Powers, above_and_below, factors_of
from mvexact.symbolic.normal_form import Rewriter
from mvexact.symbolic.sentences import Sentence, say
from mvexact.symbolic.terms import AVERAGES, Index, Level, Term, as_term, parts

MOST_TERMS_SHOWN = 150
_MOST_CANDIDATES = 150
_MOST_NAMED = 30
_TELLING_NAMES = "Q", "A", "Qlam", "Alam"

Vector: TypeAlias = dict[Powers, Form]
"""Each monomial's coefficient, which is a function of the discounts and λ."""


class Folder:
    def __init__(self, rewriter: Rewriter) -> None:
        self._rewriter, self._atoms = rewriter, rewriter.atoms
        self._folded: dict[Atom, tuple[Form, Term]] = {}
        self._vanishing: dict[Hashable, bool] = {}

    def term(self, form: Form) -> Term:
        """The form as it stands: a sum of monomials, each with its coefficient."""
        if count_terms(form) > MOST_TERMS_SHOWN:
            raise LimitExceeded(f"it has more than {MOST_TERMS_SHOWN} terms, too many to show")
        vector, divisor = self._vector(form)
        above = self._sum(self._scaled(vector))
        return above if divisor == 1 else above / self.term(divisor)

    def written(self, form: Form, sides: Sequence[Term] | None = None) -> Sentence:
        """For a sentence, and `short` if given `sides`. If it is too long, its size."""
        try:
            return say("{}", self.term(form) if sides is None else self.short(form, sides))
        except LimitExceeded:
            size = f"an expression of {count_terms(form):,} terms"
            return Sentence(f"({size})", rf"\text{{({size})}}")

    def times(self, coefficient: Form, term: Term) -> Term:
        return self._sum([(coefficient, term)])

    def unscaled(self, monomial: Form) -> tuple[Form, Term]:
        """The monomial as a coefficient times a term."""
        above, below = above_and_below(monomial)
        ((powers, constant),) = self._atoms.terms(above)
        scale, factors = self._factors(powers)
        divisors = [] if below == 1 else [self.term(below)]
        return constant * scale, _quotient(factors, divisors)

    def short(self, form: Form, sides: Sequence[Term]) -> Term:
        """The shortest term found, among those made of our names and the parts of the sides."""
        candidates = list(self._candidates(sides))
        options = [self._named(form, candidates)]
        scale, factors = factors_of(form)
        above: list[Term] = []
        below: list[Term] = []
        for factor, power in factors:
            if all(map(self._atoms.is_parameter, self._atoms.within(factor))):
                scale *= factor**power
                continue
            # A factor is known only up to a coefficient. Make its simplest one 1.
            own = min(
                (each for each, _ in self._scaled(self._vector(factor)[0])),
                key=lambda each: len(str(self._sum([(each, None)]))),
            )
            choices = [(unit, self._named(factor / unit, candidates)) for unit in (own, -own, ONE)]
            unit, term = min(choices, key=lambda each: len(str(each[1])))
            scale *= unit**power
            (above if power > 0 else below).append(raised(term, abs(power)))
        if above or below:
            options.append(self.times(scale, _quotient(above, below)))
        return self._best(options)

    def has_a_pole(self, term: Term) -> bool:
        """Whether it has a divisor such as γ or γ − c, which the rules may have brought in."""
        divisors = (part.operands[1] for part in parts([term]) if part.kind == "/")
        return any(self._can_vanish(self._rewriter.form(divisor)) for divisor in divisors)

    def _can_vanish(self, divisor: Form) -> bool:
        atoms, key = self._atoms, self._atoms.key(divisor)
        if key not in self._vanishing:
            self._vanishing[key] = any(
                all(map(atoms.is_parameter, atoms.within(x)))
                and not atoms.plain_sign(x, strict=True)
                for x, _ in factors_of(divisor)[1]
            )
        return self._vanishing[key]

    def _best(self, terms: Iterable[Term]) -> Term:
        return min(terms, key=lambda term: (self.has_a_pole(term), len(str(term))))

    def _vector(self, form: Form) -> tuple[Vector, Form]:
        """With the divisor that is left."""

        def is_kept(atom: Atom) -> bool:
            return not self._atoms.is_parameter(atom)

        above, divisor, rest = self._atoms.split(form, is_kept)
        collected = self._atoms.collected(above, is_kept) if above else {}
        return {powers: each / rest for powers, each in collected.items()}, divisor

    def _scaled(self, vector: Vector) -> Iterator[tuple[Form, Term | None]]:
        for powers, coefficient in vector.items():
            scale, factors = self._factors(powers)
            yield coefficient * scale, product(factors) if factors else None

    def _factors(self, powers: Powers) -> tuple[Form, list[Term]]:
        scale, factors = ONE, []
        for atom, power in sorted(powers, key=lambda each: each[0].level):
            own, term = self.atom(atom)
            scale *= own**power
            factors.append(raised(term, power))
        return scale, factors

    def _sum(self, pairs: Iterable[tuple[Form, Term | None]]) -> Term:
        """Of terms with coefficients. What is added comes before what is subtracted."""
        signed = [self._multiple(coefficient, term) for coefficient, term in pairs]
        return _signed_sum(signed)

    def _multiple(self, coefficient: Form, term: Term | None) -> tuple[bool, Term]:
        """Whether it is negative, and the term without its sign."""
        constant, factors = factors_of(coefficient)
        above: list[Term] = []
        below: list[Term] = []
        for factor, power in sorted(factors, key=lambda each: count_terms(each[0])):
            monomials = sorted(self._atoms.terms(factor), key=lambda x: sum(n for _, n in x[0]))
            sign = 1 if monomials[0][1] > 0 else -1  # 1 − γ, not γ − 1
            constant *= sign ** abs(power)
            polynomial = _signed_sum(
                (sign * c < 0, product([*number_factors(abs(c)), *self._factors(powers)[1]]))
                for powers, c in monomials
            )
            (above if power > 0 else below).append(raised(polynomial, abs(power)))
        above = [*number_factors(abs(constant.p)), *above, *([] if term is None else [term])]
        return constant < 0, _quotient(above, [*number_factors(constant.q), *below])

    def atom(self, atom: Atom) -> tuple[Form, Term]:
        """The atom as a coefficient times a term."""
        if atom not in self._folded:
            self._folded[atom] = self._fold(atom)
        return self._folded[atom]

    def _fold(self, atom: Atom) -> tuple[Form, Term]:
        if atom.kind == "leaf":
            is_opaque = atom.term.content in self._rewriter.opaque
            return (1 - self._rewriter.gamma) ** 2 if is_opaque else ONE, atom.term
        if atom.kind == "abs":
            return ONE, abs(self.term(atom.argument))
        if atom.kind == "sum_a":
            return self._over_actions(atom.argument)
        scale, inner = self.unscaled(atom.argument)
        if atom.kind == "resolvent":
            return scale * (1 - atom.discount), self.value(inner, atom.index, atom.discount)
        valued = inner if inner.definition is None else inner.definition
        if atom.kind == "start" and valued.kind == "value":
            discount = self._rewriter.form(names.discount_of(valued))
            return scale / (1 - discount), _by_name(
                Term("mean", valued.operands, index=valued.index)
            )
        return scale, Term(atom.kind, (inner,), index=atom.index)

    def value(self, f: Term, index: Index, discount: Form) -> Term:
        """value(f, discount), without an E that it implies."""
        if f.kind == "E" and f.index.policy == index.policy:
            (inside,) = f.operands
            f = inside if f.index == index or inside.level < Level.STEP else f
        given = None if discount == self._rewriter.gamma else self.term(discount)
        return _by_name(names.Operator("value", index)(f, given))

    def _over_actions(self, monomial: Form) -> tuple[Form, Term]:
        atoms = self._atoms
        above, below = above_and_below(monomial)
        ((powers, _),) = atoms.terms(above)
        scores = sum(power for atom, power in powers if str(atom.term) == "grad(pi)")
        factors = []
        if scores and "pi" in atoms.scope.positive:
            factors = [raised(names.psi, scores)]
            above, below = above_and_below(monomial / self._rewriter.form(names.psi) ** scores)
        ((powers, scale),) = atoms.terms(above)
        left = dict(powers)
        policy = next(filter(None, map(atoms.policy_of, left)), None)
        if policy:
            left[next(atom for atom in left if atoms.policy_of(atom))] -= 1
        means = [atom for atom, power in left.items() if atom.kind == "P" for _ in range(power)]
        model, last = "", []
        if policy and len(means) == 1:
            own, term = self.atom(means[0])
            scale, model, last = scale * own, term.index.model, [term.operands[0]]
            del left[means[0]]
        own, others = self._factors(tuple(each for each in left.items() if each[1]))
        inside = _quotient([*factors, *others, *last], [] if below == 1 else [self.term(below)])
        over = names.Operator("E", Index(policy, model)) if policy else names.sum_a
        return scale * own, over(inside)

    def _candidates(self, sides: Sequence[Term]) -> Iterator[tuple[Term, Vector]]:
        written, every = parts(sides), parts(sides, deep=True)
        indices = dict.fromkeys(term.index for term in every)
        terms = [x for x in written if x.kind in ("let", "**", "grad", "next", "sum_a", *AVERAGES)]
        terms += [names.quantity(name, index) for index in indices for name in names.INDEXED]
        operators = {(x.kind, x.index): None for x in every if x.kind in ("E", "value", "mean")}
        insides = [x for x in written if x.kind == "let" or x.content in _TELLING_NAMES]
        terms += [Term(kind, (x,), index=index) for kind, index in operators for x in insides]
        whole_sides = {str(side) for side in sides if side.operands}
        for text, term in list({str(term): term for term in terms}.items())[:_MOST_CANDIDATES]:
            with suppress(LimitExceeded, ZeroDivisionError):
                vector, divisor = self._vector(self._rewriter.form(term))
                if vector and divisor == 1 and text not in whole_sides:
                    yield term, vector

    def _named(self, form: Form, candidates: list[tuple[Term, Vector]]) -> Term:
        """Take out multiples of candidates, for as long as that shortens the text."""
        plain = self.term(form)
        vector, divisor = self._vector(form)
        taken: list[tuple[Form, Term | None]] = []
        for _ in range(_MOST_NAMED):
            poles = {x for x, each in vector.items() if self._can_vanish(above_and_below(each)[1])}
            moves = [x for each in candidates for x in self._savings(vector, poles, *each)]
            if not moves:
                break
            _, ratio, term, own = max(moves, key=operator.itemgetter(0))
            taken.append((ratio, term))
            changed = {powers: vector.get(powers, 0) - ratio * each for powers, each in own.items()}
            vector = {powers: each for powers, each in (vector | changed).items() if each}
        named = self._sum([*taken, *self._scaled(vector)])
        named = named if divisor == 1 else named / self.term(divisor)
        return self._best([plain, named])

    def _savings(
        self, vector: Vector, poles: set[Powers], term: Term, own: Vector
    ) -> Iterator[tuple[int, Form, Term, Vector]]:
        """About how many characters each multiple of a candidate saves, if any."""

        def length(powers: Powers) -> int:
            coefficient = 25 if powers in poles else 5
            return coefficient + sum(len(str(self.atom(atom)[1])) for atom, _ in powers)

        cost = 5 + len(str(term)) + sum(length(powers) for powers in own if powers not in vector)
        shared = [powers for powers in own if powers in vector]
        if sum(map(length, shared)) <= cost:
            return
        ratios: dict[Hashable, list[Powers]] = defaultdict(list)
        for powers in shared:
            ratios[self._atoms.key(vector[powers] / own[powers])].append(powers)
        for cancelled in ratios.values():
            if (saved := sum(map(length, cancelled)) - cost) > 0:
                yield saved, vector[cancelled[0]] / own[cancelled[0]], term, own


def _by_name(term: Term) -> Term:
    known = (names.quantity(name, term.index) for name in ("V", "M", "J"))
    return next((each for each in known if str(each.definition) == str(term)), term)


def number_factors(number: Form) -> list[Term]:
    """A constant as factors of a product: none if it is 1."""
    return [] if number == 1 else [as_term(Fraction(str(number)))]


def raised(term: Term, power: int) -> Term:
    return term if power == 1 else term**power


def product(factors: list[Term]) -> Term:
    def flat(term: Term) -> list[Term]:
        return [x for each in term.operands for x in flat(each)] if term.kind == "*" else [term]

    every = [each for factor in factors for each in flat(factor)]
    return reduce(operator.mul, every) if every else as_term(1)


def _quotient(above: list[Term], below: list[Term]) -> Term:
    return product(above) / product(below) if below else product(above)


def _negative(term: Term) -> Term:
    """-a*b rather than -(a*b)."""
    if term.kind not in ("*", "/"):
        return -term
    return Term(term.kind, (_negative(term.operands[0]), term.operands[1]))


def _signed_sum(signed: Iterable[tuple[bool, Term]]) -> Term:
    ordered = sorted(signed, key=operator.itemgetter(0))
    if not ordered:
        return as_term(0)
    is_negative, whole = ordered[0]
    whole = _negative(whole) if is_negative else whole
    for is_negative, term in ordered[1:]:
        whole = whole - term if is_negative else whole + term
    return whole
