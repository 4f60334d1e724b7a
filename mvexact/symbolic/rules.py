"""The definitions and the rules that a proof used, as sentences in the claim's own names."""

from collections.abc import Iterator, Sequence

from mvexact.symbolic.folding import Folder, product
from mvexact.symbolic.names import Under, grad, pi, sum_a
from mvexact.symbolic.normal_form import Use
from mvexact.symbolic.sentences import Sentence, joined, say
from mvexact.symbolic.terms import Term, parts

_MOST_INSTANCES = 4
_RULES = {
    "score": "Probabilities sum to 1, so {}.",
    "gradient": "Differentiating the Bellman equation gives {}.",
    "bellman": "By the Bellman equation, {}.",
    "telescoping": "The discounted sum telescopes: {}.",
    "resolvent": "By the resolvent identity for two discounts, {}.",
}


def definitions(sides: Sequence[Term], opaque: tuple[str, ...]) -> Iterator[Sentence]:
    def defined(terms: Sequence[Term]) -> Iterator[tuple[Term, Term]]:
        for term in parts(terms):
            if term.definition is not None and term.content not in opaque:
                yield term, term.definition
                yield from defined([term.definition])

    if equations := dict.fromkeys(say("${} = {}$", *each) for each in defined(sides)):
        yield say("By definition, {}.", joined(", ", equations))


def rules_used(uses: Sequence[Use], folder: Folder) -> Iterator[Sentence]:
    for rule, template in _RULES.items():
        pairs = (instance(use, folder) for use in uses if use.rule == rule)
        equations = list(dict.fromkeys(say("${} = {}$", *pair) for pair in pairs))
        if more := len(equations[_MOST_INSTANCES:]):
            equations[_MOST_INSTANCES:] = [say("and {} more of that kind", more)]
        if equations:
            yield say(template, joined("; ", equations))


def instance(use: Use, folder: Folder) -> tuple[Term, Term | int]:
    """The two sides of the rule, for the function that it was used on."""
    f, index, c = folder.unscaled(use.function)[1], use.steps, use.discount
    if use.rule == "score":
        return sum_a(f), 0
    under, discount, value = Under(index), folder.term(c), folder.value(f, index, c)
    if use.rule == "bellman":
        return value, f + product([discount, under.E(next(value))])
    if use.rule == "telescoping":
        return folder.value(f - product([discount, next(f)]), index, c), f
    if use.rule == "gradient":
        slope = product([discount, sum_a(grad(pi) * under.P(next(value)))])
        return grad(value), folder.value(grad(f) + slope, index, c)
    other = folder.value(f, index, use.other_discount)
    gap = discount - folder.term(use.other_discount)
    return value - other, gap * folder.value(next(other), index, c)
