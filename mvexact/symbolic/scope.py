"""What a claim is about: all that "every" ranges over, and what is assumed of it."""

from collections.abc import Sequence
from dataclasses import dataclass

from mvexact.errors import InvalidArgument, LimitExceeded
from mvexact.symbolic.terms import Level, Term, parts

MAX_POLICIES = 12
MAX_MODELS = 6


@dataclass(frozen=True, eq=False)
class Scope:
    """The default policy, "pi", and the default model, "", come first."""

    policies: tuple[str, ...]
    models: tuple[str, ...]
    free: tuple[Term, ...]
    discounts: tuple[str, ...]
    """The free numbers that are part of a discount. They lie in [0, 1)."""
    positive: tuple[str, ...]
    """The policies that are divided by. They give every available action a chance."""
    derivatives: int
    has_actions: bool
    """Whether an action can be told from the outcomes that it mixes."""

    @classmethod
    def of(cls, sides: Sequence[Term]) -> "Scope":
        terms = parts([side.within_limits() for side in sides], deep=True)
        free = tuple(term for term in terms if term.kind == "free")
        policies = tuple(dict.fromkeys(["pi", *(term.index.policy for term in terms)]))
        models = tuple(dict.fromkeys(["", *(term.index.model for term in terms)]))
        names = [*(term.content for term in free), *policies, *models]
        if twice := [name for name in names if names.count(name) > 1]:
            raise InvalidArgument(
                f"{twice[0]} is declared in two ways, as a policy, a model or a free name. Give "
                "each its own name."
            )
        if len(policies) > MAX_POLICIES or len(models) > MAX_MODELS:
            raise LimitExceeded(
                f"a claim has {len(policies)} policies and {len(models)} models, and the limits "
                f"are {MAX_POLICIES} and {MAX_MODELS}. Split it up."
            )
        discounts = [each for x in terms if x.kind in ("value", "mean") for each in x.operands[1:]]
        divided = {each for x in terms if x.kind == "/" for each in _vanishes_with(x.operands[1])}
        derivatives = max(side.derivatives for side in sides)
        sees_actions = any(term.level is Level.PAIR or term.kind == "sum_a" for term in terms)
        return cls(
            policies,
            models,
            free,
            tuple(term.content for term in parts(discounts) if term.kind == "free"),
            tuple(policy for policy in policies if policy in divided),
            derivatives,
            has_actions=sees_actions or len(policies) > 1 or derivatives > 0,
        )


def _vanishes_with(term: Term) -> set[str]:
    """Policies such that the term is plainly 0 at an action that none of them takes."""
    if term.kind == "let" and term.definition is not None:
        return _vanishes_with(term.definition)
    if term.kind == "name" and term.content == "pi":
        return {term.index.policy}
    if term.kind in ("/", "negative", "abs") or (term.kind == "**" and term.content):
        return _vanishes_with(term.operands[0])
    if term.kind not in ("+", "-", "*"):
        return set()
    left, right = map(_vanishes_with, term.operands)
    return left | right if term.kind == "*" or (left and right) else set()
