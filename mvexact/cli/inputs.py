"""From the words of a command line to a model, a policy and a risk aversion."""

import os
import re
from collections.abc import Iterable
from dataclasses import astuple, dataclass, replace
from pathlib import Path
from typing import Any

import mvexact as mv
from mvexact.arithmetic.systems import Scalar, System, has_symbols, show
from mvexact.cli.options import Reading
from mvexact.errors import InvalidArgument, InvalidFile
from mvexact.examples import EXAMPLES
from mvexact.io import load_with_ignored
from mvexact.io.atomic import read_path
from mvexact.model.mdp import MDP
from mvexact.model.validation import read_risk_aversion

_NOT_A_SYMBOL = re.compile(r"[\d\s.,/+\-eE]*|\s*[+-]?(?:nan|inf|infinity)\s*", re.IGNORECASE)


@dataclass(frozen=True)
class Problem:
    """What a command was asked about."""

    name: str
    mdp: MDP
    ignored_columns: list[str]
    files: list[Path]
    """Those that it was read from."""
    risk_aversion: Scalar = 0
    policy: Any = None
    policy_name: str = "uniform"
    horizon: int | None = None
    criterion: str = "discounted"
    max_volatility: str | None = None
    has_discount: bool = True
    """False if neither the model nor the command gave one."""
    time_limit: int | None = None
    """Where Gymnasium would cut an episode short."""

    def with_policy(self, policy: str, risk_aversion: str) -> "Problem":
        """From the text of --policy and --risk-aversion."""
        number = _read_number(risk_aversion, "--risk-aversion")
        system = System.SYMBOLIC if has_symbols(number) else self.mdp.system
        known = replace(self, risk_aversion=read_risk_aversion(number, system), policy_name=policy)
        if policy == "uniform":
            return known
        if policy == "optimal":
            return replace(known, policy=mv.optimize(self.mdp, known.risk_aversion).policy)
        files = [*self.files, read_path(policy)]
        return replace(known, policy=mv.load_policy(policy, self.mdp), files=files)

    def check_outputs(self, outputs: Iterable[Path | None] = (), plot: Path | None = None) -> None:
        """Before any long work, refuse an output that would replace an input or another output."""
        taken = dict.fromkeys(self.files, "reads")
        for output in map(read_path, filter(None, [*outputs, plot])):
            for file, use in taken.items():
                if _is_same_file(output, file):
                    raise InvalidFile(
                        f"writing {output} would replace {file}, which this command {use}. "
                        "Choose another place for the output."
                    )
            taken[output] = "also writes"
        if plot:
            mv.plots.check_path(plot)


def _is_same_file(one: Path, other: Path) -> bool:
    try:
        return one.samefile(other)
    except OSError:
        return os.path.realpath(one) == os.path.realpath(other)


def names_a_model(word: str) -> bool:
    return word in EXAMPLES or word.startswith("gym:") or bool(Path(word).suffix)


def read_problem(
    model: str, reading: Reading, exact: bool = False, needs_discount: bool = True
) -> Problem:
    """Unless the question `needs_discount`, a model that has none gets 1."""
    discount, start, outcome, columns = astuple(reading)
    if not needs_discount and model not in EXAMPLES and not model.endswith(".json"):
        discount = discount or "1"
    if not names_a_model(model) and not os.path.exists(model):
        raise InvalidArgument(
            f"MODEL is {show(model)}, which is no file and no example. Give a .csv or .json file, "
            f"gym:ID, or one of {', '.join(EXAMPLES)}."
        )
    given: dict[str, Any] = {"exact": True} if exact else {}
    if discount is not None:
        given["discount"] = _read_number(discount, "--discount")
    if not model.startswith("gym:") and model not in EXAMPLES:
        given |= {"start": start, "outcome": outcome, "columns": _read_columns(columns or [])}
        return Problem(model, *load_with_ignored(model, **given), [read_path(model)])
    if outcome is not None or columns:
        option = "--columns" if columns else "--outcome"
        raise InvalidArgument(f"{option} is for CSV files; leave it out for {show(model)}.")
    if model in EXAMPLES:
        mdp = EXAMPLES[model](**given)
        return Problem(model, mdp if start is None else mdp.replace(start=start), [], [])
    if discount is None:
        raise InvalidArgument(
            f"{show(model)} has no discount of its own; pass --discount 0.9, say."
        )
    mdp = mv.from_gymnasium(model.removeprefix("gym:"), start=start, **given)
    return Problem(model, mdp, [], [])


def _read_columns(pairs: list[str]) -> dict[str, Any] | None:
    columns: dict[str, Any] = {}
    for pair in pairs:
        role, _, header = pair.partition("=")
        if header and role == "ignore":
            columns.setdefault(role, []).append(header)
        elif header and role not in columns:
            columns[role] = header
        else:
            raise InvalidArgument(
                f"--columns is {show(pair)}; give ROLE=HEADER, such as terminated=is_last or "
                "ignore=notes, and each role but ignore only once."
            )
    return columns or None


def _read_number(text: str, option: str) -> "str | Scalar":
    """A numeral as it was typed, so that no digit is lost; or else an expression's value."""
    if _NOT_A_SYMBOL.fullmatch(text) and re.search(r"\d|^\s*$|[a-df-z]", text, re.IGNORECASE):
        System.EXACT.scalar(text, option)  # refuses a bad numeral under the option's name
        return text
    expression = mv.symbolic.parse_expression(text, option)
    return expression if expression.free_symbols else System.EXACT.scalar(expression, option)
