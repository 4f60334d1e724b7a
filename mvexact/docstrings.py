"""Parameter descriptions that many public functions share, each written once."""

import re
from collections.abc import Callable
from textwrap import dedent, indent
from typing import TypeVar

Documented = TypeVar("Documented")

_PLACEHOLDER = re.compile(r"^( *)\$(\w+)$", re.MULTILINE)
_COMMON = {
    "mdp": """
        mdp : MDP
            The model.""",
    "policy": """
        policy : array_like, dict, function, SoftmaxPolicy or EpsilonGreedyPolicy
            (S, A) probabilities, or (S,) positions in `mdp.actions`. By label: a pandas object, or
            a dict or function from each state to an action or to its actions' probabilities. None
            is uniform over the available actions.""",
    "risk_aversion": """
        risk_aversion : number
            λ ≥ 0, the weight of the volatility in η = J − λν².""",
    "tolerance": """
        tolerance : float
            The largest error of a float result, as a share of the result's scale.""",
    "criterion": """
        horizon : int, optional
            H: count only the steps 0 to H − 1, with the weights γᵗ. Any discount up to 1 will do.
        criterion : {"discounted", "average"}
            "average" weights all steps alike, for ever, and does not use the model's discount.""",
    "result": """
        result : Evaluation
            The policy, as `evaluate` or `optimize` returns it.""",
    "features": """
        features : array_like
            (S, K): a row of K features for each state.""",
    "trace_decay": """
        trace_decay : number
            ℓ, from 0 for one-step TD to 1 for Monte Carlo.""",
    "seed": """
        seed : int
            The only source of randomness. It gives one result on any number of threads.""",
}


def documenter(**entries: str) -> Callable[[Documented], Documented]:
    """A decorator that replaces each docstring line `$name` by the common or given entry `name`."""
    texts = {name: dedent(text).strip() for name, text in (_COMMON | entries).items()}

    def fill(member: Documented) -> Documented:
        if member.__doc__:
            member.__doc__ = _PLACEHOLDER.sub(
                lambda line: indent(texts[line[2]], line[1]), member.__doc__
            )
        return member

    return fill


documented = documenter()
