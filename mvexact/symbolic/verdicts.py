"""The verdict on one step or on a whole derivation, and the words for it."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, Literal

from mvexact.errors import LimitExceeded
from mvexact.symbolic import counterexamples
from mvexact.symbolic.counterexamples import (
    Counterexample,
    Search,
    described,
    search,
    shrunk,
    spot_check,
)
from mvexact.symbolic.derivations import Step
from mvexact.symbolic.folding import Folder
from mvexact.symbolic.names import chance, gamma, lam
from mvexact.symbolic.normal_form import Rewriter
from mvexact.symbolic.proofs import NoProof, proof
from mvexact.symbolic.scope import Scope
from mvexact.symbolic.sentences import Sentence, joined, listing, numbered, own_name, say
from mvexact.symbolic.terms import Claim, Term

_LONGEST_DIFFERENCE = 300
_POINTS = "state", "state", "state and action", "step"
_FREE_KINDS = "number", "function of the state", "function of the state and action"


@dataclass(frozen=True, eq=False)
class Verdict:
    """`steps` if it is proved; else what was `tried`, and a `counterexample` if it is refuted.

    A derivation has a verdict for each step in `parts`, and the other fields of its first step that
    is refuted, or else undecided. `str` gives the whole report, and `latex` the same in LaTeX.
    """

    claim: str
    verdict: Literal["proved", "refuted", "undecided"]
    steps: tuple[str, ...] = ()
    counterexample: Counterexample | None = None
    tried: tuple[str, ...] = ()
    assumptions: tuple[str, ...] = ()
    difference: str | None = None
    held_on: int = 0
    gap: float | None = None
    parts: tuple["Verdict", ...] = ()
    text: str = field(default="", repr=False)
    latex: str = field(default="", repr=False)

    def __bool__(self) -> bool:
        """Whether the claim is proved, so that `assert prove(...)` means what it says."""
        return self.verdict == "proved"

    def __repr__(self) -> str:
        return self.text


def _reported(claim: str, verdict: Any, report: Sequence[Sentence], **fields: Any) -> Verdict:
    text, latex = joined("\n", report).text, joined("\n\n", report).latex
    return Verdict(claim, verdict, text=text, latex=latex, **fields)


def decide(claim: Claim, scope: Scope, seed: int) -> Verdict:
    assumptions = list(_assumptions(scope))
    fields: dict[str, Any] = {"assumptions": tuple(each.text for each in assumptions)}
    failure = spot_check(claim, scope, seed)
    try:
        steps = proof(claim, scope, persists=failure is None)
    except NoProof as error:
        tried = [say("No proof: {}.", error.reason)]
    else:
        if failure is not None:
            raise AssertionError(f"{claim} has a proof and a counterexample: a bug in mvexact")
        report = [say("Proved: ${}$", claim), numbered(steps), _range(claim, scope), *assumptions]
        return _reported(str(claim), "proved", report, steps=tuple(x.text for x in steps), **fields)
    found = search(claim, scope, seed)
    failure = found.failure or failure
    example = None if failure is None else shrunk(claim, scope, failure)
    difference, remarks = _difference(claim, scope, is_refuted=example is not None)
    fields |= {"difference": None if difference is None else str(difference)}
    if example is not None:
        report = [say("Refuted: ${}$", claim), *(remarks or tried), described(example)]
        fields |= {"counterexample": example, "tried": (tried[0].text,)}
        return _reported(str(claim), "refuted", report, **fields)
    tried += _searched(found, seed)
    fields |= {"tried": tuple(each.text for each in tried), "held_on": found.held}
    fields |= {"gap": None if found.gap is None else float(found.gap)}
    report = [say("Undecided: ${}$", claim), tried[0], *remarks, *tried[1:], *assumptions]
    return _reported(str(claim), "undecided", report, **fields)


def of_derivation(steps: Sequence[Step], parts: Sequence[Verdict]) -> Verdict:
    labels = [
        f"{number} ({step.line})" if step.line else str(number)
        for number, step in enumerate(steps, start=1)
    ]
    open_steps = [n for n, part in enumerate(parts) if not part]
    first = min(open_steps, key=lambda n: parts[n].verdict != "refuted", default=None)
    if first is None:
        head = say("Proved: all {} steps.", len(parts))
        assumed = dict.fromkeys(each for part in parts for each in part.assumptions)
        fields = {
            "steps": tuple(x for part in parts for x in part.steps),
            "assumptions": (*assumed,),
        }
    else:
        which = "the first that fails" if parts[first].counterexample else "the first with no proof"
        outcome = parts[first].verdict.capitalize()
        head = say("{}: of {} steps, {} is step {}.", outcome, len(parts), which, labels[first])
        shared = "counterexample", "tried", "assumptions", "difference", "held_on", "gap"
        fields = {name: getattr(parts[first], name) for name in shared}
    overview = [
        say("{}: ${}$", x.verdict, step.claim) for step, x in zip(steps, parts, strict=True)
    ]
    details = [
        say("\nStep {}. {}", label, Sentence(part.text, part.latex))
        for label, part in zip(labels, parts, strict=True)
        if first is None or not part
    ]
    return _reported(
        "; ".join(part.claim for part in parts),
        "proved" if first is None else parts[first].verdict,
        [head, numbered(overview), *details],
        parts=tuple(parts),
        **fields,
    )


def _range(claim: Claim, scope: Scope) -> Sentence:
    point = _POINTS[max(claim.left.level, claim.right.level)]
    others = [say("every policy ${}$", own_name(policy)) for policy in scope.policies[1:]]
    others += [say("every model ${}$", own_name(model)) for model in scope.models[1:]]
    for term in scope.free:
        if term.content not in scope.discounts:
            others.append(say("every {} ${}$", _FREE_KINDS[term.level], term))
    return say(
        "It holds in every finite MDP{} {}, for every {}policy, {}.",
        "," if " " in point else " and",
        point,
        "smoothly parameterised " * bool(scope.derivatives),
        listing([*others, say("$0 <= {} < 1$", gamma), say("${} >= 0$", lam)]),
    )


def _assumptions(scope: Scope) -> Iterator[Sentence]:
    for policy in scope.positive:
        assumed = "Dividing by ${0}$ assumes that every available action has a chance: ${0} > 0$."
        yield say(assumed, chance(policy))
    for name in scope.discounts:
        yield say("As part of a discount, ${0}$ is taken to have $0 <= {0} < 1$.", own_name(name))
    if len(scope.models) > 1:
        yield say("The models share their states, available actions, start and discount.")


def _searched(found: Search, seed: int) -> Iterator[Sentence]:
    if not found.held:
        yield say("No counterexample: a side was undefined on every model, which proves nothing.")
        return
    yield say(
        "No counterexample: it held on {} exact models of 1 to {} states (seed {}), which proves "
        "nothing.",
        f"{found.held:,}",
        max(counterexamples.MODELS_BY_SIZE),
        seed,
    )
    if found.gap == 0:
        yield say("The sides were equal on one of them, where not every term was 0.")
    elif found.gap is not None:
        near = (
            "Steered towards equality, the gap between the sides fell to {} of their largest term."
        )
        yield say(near, f"{float(found.gap):.2g}")


def _difference(claim: Claim, scope: Scope, is_refuted: bool) -> tuple[Term | None, list[Sentence]]:
    """The left side minus the right, if it can be written down, and what to say of it."""
    rewriter = Rewriter(scope)
    folder, sides = Folder(rewriter), (claim.left, claim.right)
    with suppress(LimitExceeded, ZeroDivisionError):
        left, right = map(rewriter.form, sides)
        if left == right:
            return None, []
        difference = folder.short(left - right, sides)
        if folder.has_a_pole(difference):
            difference = claim.left - claim.right if right else claim.left
        if claim.relation != "==" or len(str(difference)) > _LONGEST_DIFFERENCE:
            return difference, []
        for name, side, form in (("left", claim.left, left), ("right", claim.right, right)):
            if not form and side.kind != "number":
                return difference, [say("The {} side is always 0.", name)]
        if not is_refuted:
            return difference, [say("The terms left over, which may be 0, are ${}$.", difference)]
        if (
            left
            and right
            and all(map(rewriter.atoms.is_parameter, rewriter.atoms.within(left / right)))
        ):
            return difference, [
                say("The right side lacks the factor ${}$.", folder.term(left / right))
            ]
        return difference, [say("The right side lacks the term ${}$.", difference)]
    return None, []
