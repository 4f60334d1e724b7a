"""What is never negative, at any point of any finite MDP. Proofs of inequalities rest on these."""

from collections.abc import Iterator, Sequence
from itertools import combinations, pairwise
from typing import NamedTuple

from mvexact.symbolic.names import R, Rmax, Under, chance, discount_of, gamma, start, sum_a
from mvexact.symbolic.scope import Scope
from mvexact.symbolic.terms import AVERAGES, Index, Level, Term, as_term, parts

HIGHEST_ORDER = 8
_MOST_ROOTS = 6
_NON_NEGATIVE = "gamma", "lam", "Rmax", "M", "W", "X", "nu2", "sigma2", "var", "pi"
_BOUNDED = "no reward is further than Rmax from 0"
_SQUARE = "it is a square"
_TRIANGLE = "by the triangle inequality"


class Fact(NamedTuple):
    """That the term is at least 0, or if `is_strict`, above 0."""

    term: Term
    reason: str
    is_strict: bool = False


def basic_facts(atoms: Sequence[Term], scope: Scope) -> Iterator[Fact]:
    """About the atoms of a polynomial: its names, and the moments of the reward among them."""
    has_bound = any(atom.content == "Rmax" for atom in atoms)
    if has_bound:
        yield Fact(Rmax, "it is an absolute value")
    families: dict[Index, set[str]] = {}
    highest = 2
    for atom in atoms:
        if atom.kind == "free" and atom.content in scope.discounts:
            yield Fact(atom, "it is a discount")
            yield Fact(1 - atom, "a discount is below 1", is_strict=True)
        elif atom.content == "pi":
            yield Fact(atom, "it is a probability", is_strict=atom.index.policy in scope.positive)
            yield Fact(1 - atom, "no probability is above 1")
        elif atom.content in ("sigma2", "var"):
            families.setdefault(atom.index, set()).add(atom.content)
        elif moment := _as_moment(atom):
            families.setdefault(atom.index, set()).add(moment[0])
            highest = max(highest, min(moment[1], HIGHEST_ORDER))
    for index, family in families.items():
        yield from _policy_facts(Under(index), family, highest, has_bound)


def _as_moment(atom: Term) -> tuple[str, int] | None:
    """ "value" or "mean", and k, if the atom is that of R**k."""
    term = atom if atom.definition is None else atom.definition
    if term.kind not in ("value", "mean") or len(term.operands) > 1:
        return None
    (power,) = term.operands
    base, order = (power.operands[0], power.content) if power.kind == "**" else (power, 1)
    return (term.kind, order) if str(base) == "R" else None


def _policy_facts(x: Under, families: set[str], order: int, has_bound: bool) -> Iterator[Fact]:
    jensen = "the scaled return is a weighted mean of the rewards, so Jensen's inequality applies"
    if "sigma2" in families:
        yield Fact((1 - gamma) ** 2 * x.sigma2, "sigma2 is a variance")
        yield Fact(x.nu2 - (1 - gamma) ** 2 * x.sigma2, jensen)
    if "var" in families:
        yield Fact((1 - gamma) ** 2 * x.var, "var is a variance")
        yield Fact((1 - gamma) * x.M - (1 - gamma) ** 2 * (x.var + x.V**2), jensen)
    orders = range(3, order + 1)
    if families & {"mean", "sigma2"}:
        yield Fact(x.nu2, "it is a variance")
        yield from _moment_facts([x.J, x.mean(R**2), *(x.mean(R**k) for k in orders)], has_bound)
    if families & {"value", "var"}:
        values = [x.V, x.M, *(x.value(R**k) for k in orders)]
        yield from _moment_facts([(1 - gamma) * each for each in values], has_bound)
        if "mean" in families:
            yield Fact((1 - gamma) * x.W, "W is the value of a square")
            yield Fact(((1 - gamma) * x.V - x.J) ** 2, _SQUARE)
            yield Fact(((1 - gamma) * x.V + x.J) ** 2, _SQUARE)


def _moment_facts(moments: list[Term], has_bound: bool) -> Iterator[Fact]:
    """`moments` are E R, E R², ... of one distribution on [−Rmax, Rmax]."""
    for order, moment in enumerate(moments, start=1):
        bound = Rmax**order if order > 1 else Rmax
        if has_bound:
            yield Fact(bound - moment, _BOUNDED)
        if order % 2:
            yield Fact(moment**2, _SQUARE)
            if has_bound:
                yield Fact(bound + moment, _BOUNDED)
            continue
        yield Fact(moment, "it is the mean of a square")
        yield Fact(moment - moments[order // 2 - 1] ** 2, "it is a variance")
        if order > 2:
            lower = moments[order - 3]
            yield Fact(lower * moment - moments[order - 2] ** 2, "by the Cauchy-Schwarz inequality")
            if has_bound:
                yield Fact(Rmax**2 * lower - moment, _BOUNDED)


def facts_of(term: Term) -> Iterator[Fact]:
    """What a part of the claim shows by its shape alone, wherever it is defined."""
    if term.kind not in ("**", "abs", "sum_a", *AVERAGES):
        return
    if _is_plainly_non_negative(term):
        yield Fact(term, "it is built of squares, absolute values and what is never negative")
    if term.kind in AVERAGES and (root := _root(term.operands[0])) is not None:
        rooted = term.applied_to(root)
        square = (1 - discount_of(term)) * rooted**2 if term.kind == "value" else rooted**2
        yield Fact(term - square, "it is a multiple of a variance")


def _unfolded(term: Term) -> Term:
    return (
        _unfolded(term.definition) if term.kind == "let" and term.definition is not None else term
    )


def _root(term: Term) -> Term | None:
    """The x, if the term is plainly x²."""
    term = _unfolded(term)
    if term.kind == "**" and term.content % 2 == 0:
        return term.operands[0] if term.content == 2 else term.operands[0] ** (term.content // 2)
    is_square = term.kind == "*" and str(term.operands[0]) == str(term.operands[1])
    return term.operands[0] if is_square else None


def _is_plainly_non_negative(term: Term) -> bool:
    term = _unfolded(term)
    if term.kind == "name":
        return term.content in _NON_NEGATIVE
    if term.kind in ("number", "abs") or _root(term) is not None:
        return True
    if term.kind in ("next", "sum_a", *AVERAGES):
        return _is_plainly_non_negative(term.operands[0])
    return term.kind in ("+", "*", "/", "**") and all(map(_is_plainly_non_negative, term.operands))


def further_facts(atoms: Sequence[Term], claimed: Sequence[Term], scope: Scope) -> Iterator[Fact]:
    """For when the others fall short. The `claimed` terms must be known to be always defined."""
    terms = parts(claimed, deep=True)
    averages: dict[str, list[Term]] = {}
    for term in reversed(terms):
        if term.kind in AVERAGES:
            averages.setdefault(str(_average(term, as_term(0))), []).append(term)
    for group in averages.values():
        yield from _jensen_facts(group)
    for term in filter(_is_plainly_non_negative, terms):
        yield from _parts_of_a_sum(term, scope)
    has_bound = any(atom.content == "Rmax" for atom in atoms)
    for term in terms:
        if term.kind == "sum_a" and _unfolded(term.operands[0]).kind == "abs":
            yield from _triangle_facts(term, terms, scope, has_bound)
    every = parts([*atoms, *claimed])
    yield from basic_facts([x for x in terms if x.content in ("sigma2", "var")], scope)
    for term in every:
        yield from facts_of(term)
        if term.kind in ("name", "next") and _is_plainly_non_negative(term):
            yield Fact(term, "it is never negative")
    if has_bound:
        for term in every:
            if term.kind in ("name", "next", *AVERAGES) and (bound := _bound(term)) is not None:
                yield from (Fact(bound - term, _BOUNDED), Fact(bound + term, _BOUNDED))
                yield Fact(bound**2 - term**2, _BOUNDED)
    for atom in atoms:
        yield Fact(atom**2, _SQUARE)
        if str(atom) == "sum_a(1)":
            yield Fact(atom - 1, "every state has an action")
    for first, second in combinations(atoms[:_MOST_ROOTS], 2):
        yield from (Fact((first - second) ** 2, _SQUARE), Fact((first + second) ** 2, _SQUARE))
    for below in scope.positive:
        for above in scope.policies:
            ratio = chance(above) / chance(below)
            yield Fact(Under(Index(below)).E(ratio**2) - 1, "it is the variance of a ratio")


def _parts_of_a_sum(term: Term, scope: Scope) -> Iterator[Fact]:
    """A sum of what is never negative is at least any part of it."""
    x, later = Under(term.index), "the steps after the first add nothing negative"
    if term.kind in ("value", "mean"):
        first = x.E(term.operands[0])
        first = first if term.kind == "value" else (1 - discount_of(term)) * start(first)
        yield from (
            Fact(term - first, later),
            Fact(first, "it is a mean of what is never negative"),
        )
    elif term.kind == "sum_a":
        for policy in scope.policies:
            yield Fact(term - Under(Index(policy)).E(term.operands[0]), "no probability is above 1")
    elif term.content == "var":
        errors = x.E((R + gamma * next(x.V) - x.V) ** 2)
        yield Fact(term - errors, f"in Sobel's equation, {later}")
        yield Fact(errors - x.E(x.A**2), "by Jensen's inequality")


def _triangle_facts(
    term: Term, terms: Sequence[Term], scope: Scope, has_bound: bool
) -> Iterator[Fact]:
    """For a sum_a(abs(x)), such as the distance of two policies, and the averages taken of it."""
    x = _unfolded(_unfolded(term.operands[0]).operands[0])
    facts = [Fact(term - sum_a(x), _TRIANGLE), Fact(term + sum_a(x), _TRIANGLE)]
    if x.kind == "-" and all(map(_is_plainly_non_negative, x.operands)):
        facts.append(Fact(sum_a(x.operands[0] + x.operands[1]) - term, _TRIANGLE))
    for policy in scope.policies if has_bound else ():
        weighted = (1 - gamma) * sum_a(x * Under(Index(policy)).Q)
        reason = f"{_TRIANGLE}, and as a scaled action value is a weighted mean of rewards"
        facts += [Fact(Rmax * term - weighted, reason), Fact(Rmax * term + weighted, reason)]
    yield from facts
    for outer in terms:
        if outer.kind in AVERAGES and str(term) in map(str, _pieces(outer.operands[0])):
            yield from (Fact(_average(outer, fact.term), fact.reason) for fact in facts)


def _average(like: Term, x: Term) -> Term:
    """The operator of `like` on x, scaled so that it leaves 1 as it is."""
    applied = like.applied_to(x)
    return (1 - discount_of(like)) * applied if like.kind == "value" else applied


def _ever_coarser(like: Term, x: Term) -> Iterator[tuple[Term | None, Term]]:
    """Conditional means of x, each with the operator, if any, that does the rest of the average."""
    under = Under(like.index)
    yield like, x
    if like.kind in ("E", "value", "mean") and x.level is Level.STEP:
        yield like, under.P(x)
    if like.kind in ("value", "mean") and x.level > Level.STATE:
        yield like, under.E(x)
    if like.kind == "mean":
        yield start(0), _average(Term("value", like.operands, index=like.index), x)
    yield None, _average(like, x)


def _jensen_facts(group: list[Term]) -> Iterator[Fact]:
    """For terms that have one operator, and what they square or take the size of."""
    like, insides = group[0], [term.operands[0] for term in group]
    pieces = [piece for inside in insides for piece in _pieces(inside)]
    squared = [root for piece in pieces if (root := _root(piece)) is not None]
    sized = [piece.operands[0] for piece in pieces if piece.kind == "abs"]
    plain = [inside for inside in insides if _root(inside) is None]
    if like.kind != "start":
        plain += [root.operands[0] for root in squared if root.kind in ("P", "E")]
    for roots, convex in ((squared + plain, lambda x: x**2), (sized, abs)):
        for root in _distinct(roots):
            stages = [
                convex(x) if rest is None else _average(rest, convex(x))
                for rest, x in _ever_coarser(like, root)
            ]
            if convex is abs:
                mean = _average(like, root)
                yield from (Fact(stages[-2] + x, "by Jensen's inequality") for x in (mean, -mean))
            else:
                yield Fact(stages[-1], _SQUARE)
            yield from (Fact(a - b, "by Jensen's inequality") for a, b in pairwise(stages))
    for root in _distinct(squared):
        spread = _average(like, root**2) - _average(like, abs(root)) ** 2
        yield Fact(spread, "it is the variance of an absolute value")
    for u, v in combinations(_distinct(squared), 2):
        yield from (
            Fact(_average(like, x**2), "it is the mean of a square") for x in (u - v, u + v)
        )
        products = _average(like, u**2) * _average(like, v**2) - _average(like, u * v) ** 2
        yield Fact(products, "by the Cauchy-Schwarz inequality")


def _pieces(term: Term) -> Iterator[Term]:
    """The term, and what it is made of by arithmetic alone."""
    term = _unfolded(term)
    yield term
    if term.precedence < 5:
        for operand in term.operands:
            yield from _pieces(operand)


def _distinct(terms: list[Term]) -> list[Term]:
    return list({str(x): x for x in terms if x.level > Level.NUMBER}.values())[:_MOST_ROOTS]


def _bound(term: Term) -> Term | None:
    """A number that the term's absolute value never passes, if one is plain."""
    kind = term.kind
    if term.definition is not None:
        return _bound(term.definition)
    if not term.operands:
        bounds = {"R": Rmax, "pi": as_term(1)} | dict.fromkeys(("gamma", "lam", "Rmax"), term)
        return term if kind == "number" else bounds.get(term.content)
    if kind in ("/", "grad", "sum_a") or (first := _bound(term.operands[0])) is None:
        return None
    if kind in ("+", "-", "*"):
        second = _bound(term.operands[1])
        return None if second is None else first * second if kind == "*" else first + second
    if kind == "**":
        return first ** int(term.content)
    return first / (1 - discount_of(term)) if kind == "value" else first
