"""The argument for a claim: it is defined everywhere, and its sides compare as it says."""

from collections.abc import Iterator
from itertools import product
from typing import Any

from mvexact.errors import LimitExceeded
from mvexact.symbolic.certificates import NormalisedFact, signs_of
from mvexact.symbolic.facts import facts_of
from mvexact.symbolic.normal_form import DEFINITIONS, normal_form, written
from mvexact.symbolic.terms import Claim, Term

MAX_ABSOLUTE_VALUES = 4


class NoProof(Exception):
    """Says where the argument stopped."""


def proof(claim: Claim) -> list[str]:
    """The steps. Each abs() is taken with either sign, and every such case has to hold."""
    terms = [*claim.left.walk(), *claim.right.walk()]
    absolute = {str(term): term.operands[0] for term in terms if term.kind == "abs"}
    if len(absolute) > MAX_ABSOLUTE_VALUES:
        raise NoProof(f"a proof takes at most {MAX_ABSOLUTE_VALUES} different abs()")
    steps = []
    if names := dict.fromkeys(_defined_names(terms)):
        definitions = ", ".join(f"{name} = {DEFINITIONS[name]}" for name in names)
        steps.append(f"By definition, {definitions}.")
    for choice in product((1, -1), repeat=len(absolute)):
        signs = dict(zip(absolute, choice, strict=True))
        if signs:
            cases = (f"{absolute[key]} {'>=' if signs[key] > 0 else '<='} 0" for key in signs)
            steps.append(f"Suppose {' and '.join(cases)}.")
        try:
            steps += dict.fromkeys(_case(claim, terms, signs))
        except ZeroDivisionError:
            raise NoProof("the claim divides by something that can be 0") from None
        except LimitExceeded as error:
            raise NoProof(f"the claim is too long for a proof: {error}") from None
    return steps


def _defined_names(terms: list[Term]) -> Iterator[str]:
    for term in terms:
        if term.kind == "name" and term.content in DEFINITIONS:
            yield term.content
            yield from _defined_names(list(DEFINITIONS[term.content].walk()))


def _case(claim: Claim, terms: list[Term], signs: dict[str, int]) -> Iterator[str]:
    # Parts come before wholes, so a fact is used only once its own divisors are known not to be 0.
    known: list[NormalisedFact] = []
    unsure, nonzero = [], set()
    for term in terms:
        if term.kind == "/" and str(divisor := term.operands[1]) not in nonzero:
            nonzero.add(str(divisor))
            found = signs_of(normal_form(divisor, signs), known, strict=True)
            if not found:
                unsure.append(str(divisor))
            elif any(part.kind == "name" for part in divisor.walk()):
                yield from found[max(found)]
                yield f"The divisor {divisor} is never 0."
        known += (NormalisedFact(fact, normal_form(fact.term, signs)) for fact in facts_of(term))
    left, right = normal_form(claim.left, signs), normal_form(claim.right, signs)
    yield f"Values and means are linear in the reward, so the left side is {written(left)}."
    yield f"The right side is {'the same' if left == right else written(right)}."
    yield from _comparison(left - right, claim.relation, known, has_cases=bool(signs))
    if unsure:
        raise NoProof(
            f"a proof needs the divisor {unsure[0]} never to be 0, and none was found for that; "
            "multiply both sides by it"
        )


def _comparison(
    difference: Any, relation: str, known: list[NormalisedFact], has_cases: bool
) -> Iterator[str]:
    strict = relation in ("<", ">")
    if not difference and not strict:
        return
    if relation == "==":
        found = signs_of(difference, known, strict) if has_cases else {}
        if len(found) < 2:
            raise NoProof(f"the normal forms of the sides differ by {_brief(difference)}")
        yield from found[1] + found[-1]
        yield f"So their difference, {written(difference)}, is at least 0 and at most 0."
        return
    larger, smaller = ("left", "right") if relation[0] == ">" else ("right", "left")
    margin = difference if larger == "left" else -difference
    wanted = "above 0" if strict else "at least 0"
    found = signs_of(margin, known, strict)
    if 1 not in found:
        raise NoProof(
            f"the {larger} side minus the {smaller} is {_brief(margin)}, and no sum of products of "
            f"known facts shows that it is {wanted}"
        )
    yield from found[1]
    yield f"So the {larger} side minus the {smaller}, {written(margin)}, is {wanted}."


def _brief(form: Any) -> str:
    text = written(form)
    return text if len(text) <= 200 else f"{text[:200]}..."
