"""What is never negative, in any state of any finite MDP. Proofs of inequalities rest on these."""

from collections.abc import Iterator
from typing import NamedTuple

from mvexact.symbolic.terms import J, M, R, Rmax, Term, V, W, gamma, mean, nu2, sigma2, value

HIGHEST_ORDER = 8


class Fact(NamedTuple):
    term: Term
    reason: str


def facts(families: set[str], order: int) -> Iterator[Fact]:
    """The facts about these families of variables, and about moments up to this order."""
    if "Rmax" in families:
        yield Fact(Rmax, "it is an absolute value")
    if "sigma2" in families:
        yield Fact((1 - gamma) ** 2 * sigma2, "sigma2 is a variance")
        yield Fact(
            nu2 - (1 - gamma) ** 2 * sigma2,
            "(1 - gamma)*G is a weighted mean of the rewards, so Jensen's inequality applies",
        )
    orders = range(3, min(order, HIGHEST_ORDER) + 1)
    if families & {"mean", "sigma2"}:
        yield Fact(nu2, "it is a variance")
        yield from _moment_facts([J, mean(R**2), *(mean(R**k) for k in orders)], families)
    if "value" in families:
        values = [V, M, *(value(R**k) for k in orders)]
        yield from _moment_facts([(1 - gamma) * each for each in values], families)
        if "mean" in families:
            yield Fact((1 - gamma) * W, "W is the value of a square")
            yield Fact(((1 - gamma) * V - J) ** 2, "it is a square")
            yield Fact(((1 - gamma) * V + J) ** 2, "it is a square")


def _moment_facts(moments: list[Term], families: set[str]) -> Iterator[Fact]:
    """`moments` are E R, E R², ... of one distribution on [−Rmax, Rmax]."""
    bounded = "no reward is further than Rmax from 0"
    for order, moment in enumerate(moments, start=1):
        bound = Rmax**order if order > 1 else Rmax
        if "Rmax" in families:
            yield Fact(bound - moment, bounded)
        if order % 2:
            yield Fact(moment**2, "it is a square")
            if "Rmax" in families:
                yield Fact(bound + moment, bounded)
            continue
        yield Fact(moment, "it is the mean of a square")
        yield Fact(moment - moments[order // 2 - 1] ** 2, "it is a variance")
        if order > 2:
            lower = moments[order - 3]
            yield Fact(lower * moment - moments[order - 2] ** 2, "by the Cauchy-Schwarz inequality")
            if "Rmax" in families:
                yield Fact(Rmax**2 * lower - moment, bounded)


def facts_of(term: Term) -> Iterator[Fact]:
    """What a part of the claim shows by its shape alone, wherever it is defined."""
    if term.has_reward or term.kind not in ("**", "abs", "value", "mean"):
        return
    if _is_plainly_non_negative(term):
        yield Fact(term, "it is built of squares, absolute values and what is never negative")
    inner = term.operands[0]
    if term.kind in ("value", "mean") and inner.kind == "**" and inner.content % 2 == 0:
        root = Term(term.kind, (inner.operands[0] ** (inner.content // 2),))
        square = root**2 if term.kind == "mean" else (1 - gamma) * root**2
        yield Fact(term - square, "it is a multiple of a variance")


def _is_plainly_non_negative(term: Term) -> bool:
    if term.kind == "name":
        return term.content in ("gamma", "lam", "Rmax", "M", "W", "nu2", "sigma2")
    if term.kind in ("number", "abs") or (term.kind == "**" and term.content % 2 == 0):
        return True
    return term.kind not in ("-", "negative") and all(map(_is_plainly_non_negative, term.operands))
