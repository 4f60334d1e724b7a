"""The argument for a claim: it is defined everywhere, and its sides compare as it says."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import product

from mvexact.errors import LimitExceeded
from mvexact.symbolic.certificates import SignProver
from mvexact.symbolic.folding import Folder
from mvexact.symbolic.forms import Form
from mvexact.symbolic.names import discount_of
from mvexact.symbolic.normal_form import Case, Rewriter
from mvexact.symbolic.rules import definitions, rules_used
from mvexact.symbolic.scope import Scope
from mvexact.symbolic.sentences import Sentence, joined, say
from mvexact.symbolic.terms import AVERAGES, FIXED, Claim, Level, Term, as_term, parts, summands

MAX_ABSOLUTE_VALUES = 4
_VARIANCES = "sigma2", "var"
_LONGEST_REASON = 200


class NoProof(Exception):
    """Says where the argument stopped."""

    def __init__(self, reason: Sentence) -> None:
        super().__init__(reason.text)
        self.reason = reason


def proof(claim: Claim, scope: Scope, *, persists: bool = True) -> list[Sentence]:
    """The steps of the first argument that works. Only if it `persists` are slow ones tried."""
    sides = claim.left, claim.right
    terms = parts(sides)
    # What is known of a variance is easier to use while it is one atom.
    has_variance = not scope.derivatives and any(term.content in _VARIANCES for term in terms)
    divisors = [term.operands[1] for term in terms if term.kind == "/"]
    absolute = {str(x): x for term in (*sides, *divisors) for x in _exposed(term, Level.STEP)}
    splits = [list(absolute.values())]
    if absolute and claim.relation == "==":
        splits.insert(0, [])
    choices = [_VARIANCES, ()] if has_variance else [()]
    failures = []
    for opaque, split in product(choices if persists else choices[:1], splits):
        try:
            return _Argument(claim, scope, opaque, persists).steps(split)
        except NoProof as failure:
            failures.append(failure)
    if persists and claim.relation != "==":
        with suppress(NoProof):
            return _by_monotonicity(claim, scope)
    raise failures[len(splits) - 1]


def _exposed(term: Term, fixed: Level) -> Iterator[Term]:
    """Each abs() that is taken at the claim's own point, and so has one sign to go by."""
    if term.kind == "let" and term.definition is not None:
        yield from _exposed(term.definition, fixed)
    for operand in term.operands:
        yield from _exposed(operand, min(fixed, FIXED.get(term.kind, fixed)))
    if term.kind == "abs" and term.level <= fixed:
        yield term


class _Argument:
    def __init__(self, claim: Claim, scope: Scope, opaque: tuple[str, ...], persists: bool) -> None:
        self._claim, self._persists = claim, persists
        self._rewriter = Rewriter(scope, opaque)
        self._folder = Folder(self._rewriter)
        self._terms = parts([claim.left, claim.right])

    def steps(self, absolute: Sequence[Term]) -> list[Sentence]:
        """Each of these abs() is taken with either sign, and every such case has to hold."""
        if len(absolute) > MAX_ABSOLUTE_VALUES:
            raise NoProof(say("a proof takes at most {} different abs()", MAX_ABSOLUTE_VALUES))
        steps = list(definitions([self._claim.left, self._claim.right], self._rewriter.opaque))
        for signs in product((1, -1), repeat=len(absolute)):
            if pairs := list(zip(absolute, signs, strict=True)):
                cases = (say("${} >= 0$" if s > 0 else "${} <= 0$", *x.operands) for x, s in pairs)
                steps.append(say("Suppose {}.", joined(" and ", cases)))
            try:
                steps += dict.fromkeys(self._case({str(term): sign for term, sign in pairs}))
            except ZeroDivisionError:
                raise NoProof(say("the claim divides by something that can be 0")) from None
            except LimitExceeded as error:
                raise NoProof(say("the claim is too long for a proof: {}", str(error))) from None
        return steps

    def _sign_prover(self, case: Case, count: int) -> SignProver:
        return SignProver(self._rewriter, self._folder, case, self._terms[:count], self._persists)

    def _case(self, case: Case) -> Iterator[Sentence]:
        rewriter, written = self._rewriter, self._folder.written
        yield from self._discounts()
        known = len(rewriter.uses)
        left, right = (rewriter.form(side, case) for side in (self._claim.left, self._claim.right))
        rules = list(rules_used(rewriter.uses[known:], self._folder))
        yield from self._divisors(case)
        yield from rules
        if not case:
            yield from self._term_by_term()
        yield say("Sums and means are linear, so the left side is ${}$.", written(left))
        if left == right:
            yield say("The right side is the same.")
        else:
            yield say("The right side is ${}$.", written(right))
        yield from self._comparison(left - right, case)

    def _term_by_term(self) -> Iterator[Sentence]:
        """The form of each summand that the rules or the definitions change."""
        sides = (summands(side) for side in (self._claim.left, self._claim.right))
        changed = (
            (term, self._folder.written(self._rewriter.form(term)))
            for terms in sides
            for term in terms * (len(terms) > 1)
            if any(part.kind in (*FIXED, "grad", "let") for part in parts([term]))
        )
        if equations := [say("${} = {}$", a, b) for a, b in changed if str(a) != b.text]:
            yield say("Term by term, {}.", joined("; ", equations))

    def _discounts(self) -> Iterator[Sentence]:
        given = [
            term.operands[1]
            for term in self._terms
            if len(term.operands) > 1 and term.kind in AVERAGES
        ]
        for discount in {str(each): each for each in given}.values():
            form, prover = self._rewriter.form(discount), self._sign_prover({}, 0)
            for margin, strict in ((form, False), (1 - form, True)):
                found = prover.signs(margin, strict=strict, wanted=(1,))
                if 1 not in found:
                    needed = "a proof needs the discount ${}$ to be at least 0 and below 1"
                    raise NoProof(say(needed + ", and none was found for that", discount))
                yield from found[1]

    def _divisors(self, case: Case) -> Iterator[Sentence]:
        # Parts come before wholes, so a fact is used only once its own divisors are not 0.
        nonzero = set()
        for position, term in enumerate(self._terms):
            if term.kind != "/" or str(divisor := term.operands[1]) in nonzero:
                continue
            nonzero.add(str(divisor))
            form = self._rewriter.form(divisor, case)
            found = self._sign_prover(case, position).signs(form, strict=True)
            if not found:
                needed = "a proof needs the divisor ${}$ never to be 0, and none was found for that"
                raise NoProof(say(needed + "; multiply both sides by it", divisor))
            if any(part.kind in ("name", "free") for part in parts([divisor])):
                yield from found[max(found)]
                yield say("The divisor ${}$ is never 0.", divisor)

    def _comparison(self, difference: Form, case: Case) -> Iterator[Sentence]:
        relation, prover = self._claim.relation, self._sign_prover(case, len(self._terms))
        strict = relation in ("<", ">")
        if not difference and not strict:
            return
        if relation == "==":
            found = prover.signs(difference, strict=False, wanted=(1, -1)) if case else {}
            if len(found) < 2:
                raise NoProof(say("the normal forms of the sides differ"))
            yield from found[1] + found[-1]
            written = self._folder.written(difference)
            yield say("So their difference, ${}$, is at least 0 and at most 0.", written)
            return
        larger, smaller = ("left", "right") if relation[0] == ">" else ("right", "left")
        margin = difference if larger == "left" else -difference
        wanted = "above 0" if strict else "at least 0"
        found = prover.signs(margin, strict=strict, wanted=(1,))
        written = self._folder.written(
            margin, None if case else [self._claim.left, self._claim.right]
        )
        if 1 not in found:
            shown = say(", ${}$,", written) if len(written.text) <= _LONGEST_REASON else ""
            reason = "no sum of products of known facts shows that the {} side minus the {}{} is {}"
            raise NoProof(say(reason, larger, smaller, shown, wanted))
        yield from found[1]
        yield say("So the {} side minus the {}, ${}$, is {}.", larger, smaller, written, wanted)


def _by_monotonicity(claim: Claim, scope: Scope) -> list[Sentence]:
    """If the margin is an average of some x, it is enough that x has the sign at every point."""
    left, right = claim.left, claim.right
    margin = left - right if claim.relation[0] == ">" else right - left
    for like in _outermost(margin):
        inside = _without(margin, like)
        if like.kind == "value":
            inside = (1 - discount_of(like)) * inside
        if like.kind == "start" and inside.level > Level.STATE:
            continue
        whole = like.applied_to(inside)
        try:
            steps = proof(Claim(margin, "==", whole), scope)
        except NoProof:
            continue
        pointwise = Claim(inside, claim.relation.replace("<", ">"), as_term(0))
        return [
            say("First, ${}$.", Claim(margin, "==", whole)),
            *steps,
            say("That has the sign of what it averages, so it remains to show ${}$.", pointwise),
            *proof(pointwise, scope),
        ]
    raise NoProof(say("the margin is no average"))


def _outermost(term: Term) -> Iterator[Term]:
    """The first average of each kind that is inside no other operator."""
    found: dict[str, Term] = {}

    def visit(part: Term) -> None:
        if part.kind in AVERAGES:
            found.setdefault(_operator_of(part), part)
        elif part.precedence < 4:
            for operand in part.operands:
                visit(operand)

    visit(term)
    yield from found.values()


def _operator_of(term: Term) -> str:
    return f"{term.kind}{term.index}{term.operands[1:]}"


def _without(term: Term, like: Term) -> Term:
    """The term with its outermost averages of this kind left out. It is only a guess."""
    if _operator_of(term) == _operator_of(like):
        inside = term.operands[0]
        return inside / (1 - discount_of(term)) if term.kind == "value" else inside
    if term.precedence >= 4 or not term.operands:
        return term
    return Term(term.kind, tuple(_without(operand, like) for operand in term.operands))
