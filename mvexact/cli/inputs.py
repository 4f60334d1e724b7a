"""From the words of a command line to a model, a policy and a risk aversion."""

import re
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from typing import Any

import mvexact as mv
from mvexact.arithmetic.systems import Scalar, System, show
from mvexact.errors import InvalidArgument
from mvexact.examples import EXAMPLES
from mvexact.model.mdp import MDP
from mvexact.model.validation import read_risk_aversion

_NOT_A_SYMBOL = re.compile(r"[\d\s.,/+\-eE]*|\s*[+-]?(?:nan|inf|infinity)\s*", re.IGNORECASE)


@dataclass(frozen=True)
class Problem:
    """What a command was asked about."""

    name: str
    mdp: MDP
    risk_aversion: Scalar
    policy: Any
    policy_name: str


def read_problem(
    model: str,
    discount: str | None,
    start: str | None,
    outcome: str | None,
    exact: bool,
    risk_aversion: str = "0",
    policy: str = "uniform",
) -> Problem:
    mdp = _read_model(model, discount, start, outcome, exact)
    aversion = _read_number(risk_aversion, "--risk-aversion")
    aversion = read_risk_aversion(
        aversion, mdp.system if isinstance(aversion, Fraction) else System.SYMBOLIC
    )
    if policy == "uniform":
        chosen = None
    elif policy == "optimal":
        chosen = mv.optimize(mdp, aversion).policy
    else:
        chosen = mv.load_policy(policy, mdp)
    return Problem(model, mdp, aversion, chosen, policy)


def names_a_model(word: str) -> bool:
    return word in EXAMPLES or word.startswith("gym:") or bool(Path(word).suffix)


def _read_model(
    model: str, discount: str | None, start: str | None, outcome: str | None, exact: bool
) -> MDP:
    if not names_a_model(model) and not Path(model).is_file():
        raise InvalidArgument(
            f"MODEL is {show(model)}, which is no file and no example. Give a .csv or .json file, "
            f"gym:ID, or one of {', '.join(EXAMPLES)}."
        )
    given: dict[str, Any] = {"exact": True} if exact else {}
    if discount is not None:
        number = given["discount"] = _read_number(discount, "--discount")
        # As in Python, a short decimal is a float.
        if (
            isinstance(number, Fraction)
            and not exact
            and "/" not in discount
            and len(discount) < 17
        ):
            given["discount"] = System.FLOAT.scalar(discount, "--discount")
    if not model.startswith("gym:") and model not in EXAMPLES:
        return mv.load(model, start=start, outcome=outcome, **given)
    if outcome is not None:
        raise InvalidArgument(
            f"--outcome is for stacked CSV files; leave it out for {show(model)}."
        )
    if model in EXAMPLES:
        mdp = EXAMPLES[model](**given)
        return mdp if start is None else mdp.replace(start=start)
    if discount is None:
        raise InvalidArgument(
            f"{show(model)} has no discount of its own; pass --discount 0.9, say."
        )
    return mv.from_gymnasium(model.removeprefix("gym:"), start=start, **given)


def _read_number(text: str, option: str) -> Scalar:
    """A fraction, or an expression in symbols."""
    if _NOT_A_SYMBOL.fullmatch(text) and re.search(r"\d|^\s*$|[a-df-z]", text, re.IGNORECASE):
        return System.EXACT.scalar(text, option)
    expression = mv.symbolic.parse_expression(text, option)
    return expression if expression.free_symbols else System.EXACT.scalar(expression, option)
