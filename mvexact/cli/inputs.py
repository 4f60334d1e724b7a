"""From the words of a command line to a model, a policy and a risk aversion."""

import json
import os
import re
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from inspect import signature
from pathlib import Path
from typing import Any

import mvexact as mv
from mvexact.arithmetic.systems import Scalar, System, has_symbols, show
from mvexact.cli.options import Reading, Timing
from mvexact.errors import InvalidArgument, InvalidFile
from mvexact.examples import EXAMPLES
from mvexact.io.atomic import read_path
from mvexact.io.environments import make_environment
from mvexact.io.logs import read_log
from mvexact.io.model_files import read_model
from mvexact.io.prism import MAX_STATES, SUFFIXES, read_prism
from mvexact.io.prism_queries import Query
from mvexact.model.mdp import MDP
from mvexact.model.validation import read_risk_aversion

_OWN_OPTIONS = "discount", "exact"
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
    timing: Timing = field(default_factory=Timing)
    max_volatility: str | None = None
    has_discount: bool = True
    """False if neither the model nor the command gave one."""
    time_limit: int | None = None
    """Where Gymnasium would cut an episode short."""
    query: Query | None = None
    """What a PRISM, JANI or DRN file was read for."""

    def with_policy(self, policy: str, risk_aversion: str) -> "Problem":
        """From the text of --policy and --risk-aversion."""
        number = _read_number(risk_aversion, "--risk-aversion")
        system = System.SYMBOLIC if has_symbols(number) else self.mdp.system
        known = replace(self, risk_aversion=read_risk_aversion(number, system), policy_name=policy)
        if policy == "uniform":
            return known
        if policy == "optimal":
            best = mv.optimize(self.mdp, known.risk_aversion, **vars(self.timing))
            return replace(known, policy=best.policy)
        loaded = mv.load_policy(policy, self.mdp)
        if isinstance(loaded, mv.TimeVaryingPolicy) and self.timing.horizon is None:
            known = replace(known, timing=replace(self.timing, horizon=len(loaded)))
        return replace(known, policy=loaded, files=[*self.files, _input_path(policy)])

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
    is_stream = word == "-" or Path(word).is_fifo()
    return is_stream or word in EXAMPLES or word.startswith("gym:") or bool(Path(word).suffix)


def read_problem(
    model: str, reading: Reading, timing: Timing, exact: bool, needs_discount: bool = True
) -> Problem:
    """Unless the question `needs_discount` under this timing, a model that has none gets 1."""
    problem = _read_model(model, reading, exact, needs_discount and timing.is_endless_sum)
    return replace(problem, timing=timing)


def read_problem_with_policy(
    model: str,
    reading: Reading,
    timing: Timing,
    exact: bool,
    policy: str,
    risk_aversion: str,
    needs_discount: bool = True,
) -> Problem:
    """The policy in a file may bring a horizon, and then needs no discount either."""
    is_file = policy not in ("uniform", "optimal")
    needs_discount |= policy == "optimal"
    problem = read_problem(model, reading, timing, exact, needs_discount and not is_file)
    problem = problem.with_policy(policy, risk_aversion)
    is_missing = not problem.has_discount and (problem.mdp.table.reward != 0).any()
    if needs_discount and problem.timing.is_endless_sum and is_missing:
        raise _lacks_discount(model)
    return problem


def _read_model(model: str, reading: Reading, exact: bool, needs_discount: bool) -> Problem:
    if not names_a_model(model) and not os.path.exists(model):
        raise InvalidArgument(
            f"MODEL is {show(model)}, which is no file and no example. Give a .csv or .json file, "
            f"gym:ID, or one of {', '.join(EXAMPLES)}."
        )
    discount = None if reading.discount is None else _read_number(reading.discount, "--discount")
    is_file = not model.startswith("gym:") and model not in EXAMPLES
    is_prism = is_file and (reading.query is not None or Path(model).suffix.lower() in SUFFIXES)
    _require_fitting_options(model, reading, is_file, is_prism)
    if is_prism:
        return _read_query(model, reading, discount, exact)
    if model in EXAMPLES:
        return _read_example(model, reading, discount, exact)
    default = None if needs_discount else 1
    if is_file and not reading.samples:
        mdp, ignored, has_discount = read_model(
            model,
            discount,
            None,
            reading.start,
            reading.outcome,
            exact or None,
            _read_columns(reading.columns or []),
            reading.as_written,
            default,
        )
        return Problem(model, mdp, ignored, [_input_path(model)], has_discount=has_discount)
    if discount is None and needs_discount:
        raise _lacks_discount(model)
    read = _read_log if is_file else _read_environment
    problem = read(model, reading, default if discount is None else discount, exact or None)
    return replace(problem, has_discount=discount is not None)


def _lacks_discount(model: str) -> InvalidArgument:
    return InvalidArgument(f"{show(model)} has no discount of its own; pass --discount 0.9, say.")


def _require_fitting_options(model: str, reading: Reading, is_file: bool, is_prism: bool) -> None:
    is_table = is_file and not is_prism
    for option, value, fits, use in [
        ("--option", reading.options, not is_file, "examples and gym: models"),
        ("--columns", reading.columns, is_table, "CSV files"),
        ("--as-written", reading.as_written, is_table, "CSV files"),
        ("--samples", reading.samples, is_table, "CSV files"),
        ("--outcome", reading.outcome, is_table and not reading.samples, "transition tables"),
        ("--unexplored", reading.unexplored, reading.samples, "logs, with --samples"),
        ("--query", reading.query, is_prism, "PRISM, JANI and DRN files"),
        ("--constants", reading.constants, is_prism, "PRISM and JANI files"),
        ("--max-states", reading.max_states, is_prism, "PRISM, JANI and DRN files"),
    ]:
        if value and not fits:
            raise InvalidArgument(f"{option} is for {use}; leave it out for {show(model)}.")


def _input_path(name: str) -> Path:
    """The standard input may be a file too, which no output must replace."""
    return read_path("/dev/stdin" if name == "-" else name)


def _read_example(model: str, reading: Reading, discount: Any, exact: bool) -> Problem:
    options = _read_options(reading.options or [])
    known = [name for name in signature(EXAMPLES[model]).parameters if name not in _OWN_OPTIONS]
    if unknown := [name for name in options if name not in known]:
        raise InvalidArgument(
            f"--option names {show(unknown[0])}, but {model} takes {', '.join(known) or 'none'}."
        )
    given = {} if discount is None else {"discount": discount}
    mdp = EXAMPLES[model](**options, **given, exact=exact)
    mdp = mdp if reading.start is None else mdp.replace(start=reading.start)
    return Problem(" ".join([model, *(reading.options or [])]), mdp, [], [])


def _read_log(model: str, reading: Reading, discount: Any, exact: bool | None) -> Problem:
    columns, unexplored = _read_columns(reading.columns or []), reading.unexplored or "error"
    mdp, ignored = read_log(
        model, discount, None, reading.start, exact, columns, unexplored, reading.as_written
    )
    return Problem(f"the empirical model of {model}", mdp, ignored, [_input_path(model)])


def _read_query(model: str, reading: Reading, discount: Any, exact: bool) -> Problem:
    if reading.query is None:
        raise InvalidArgument(
            f"{show(model)} needs a query to say what pays; add --query 'Pmax=? [F \"goal\"]', say."
        )
    constants = reading.constants or []
    limit = MAX_STATES if reading.max_states is None else reading.max_states
    mdp, query = read_prism(model, reading.query, ",".join(constants), exact, limit)
    if discount is not None or reading.start is not None:
        mdp = mdp.replace(discount=discount, start=reading.start)
    return Problem(" ".join([model, *constants]), mdp, [], [_input_path(model)], query=query)


def _read_environment(model: str, reading: Reading, discount: Any, exact: bool | None) -> Problem:
    env = make_environment(model.removeprefix("gym:"), _read_options(reading.options or []))
    mdp = mv.from_gymnasium(env, discount, start=reading.start, exact=exact)
    name = " ".join([model, *(reading.options or [])])
    return Problem(name, mdp, [], [], time_limit=env.spec.max_episode_steps)


def _read_options(pairs: list[str]) -> dict[str, Any]:
    """A value is JSON, or True, False or None in any case, or else text."""
    options: dict[str, Any] = {}
    for pair in pairs:
        name, _, text = pair.partition("=")
        if not text or (name := name.replace("-", "_")) in options:
            raise InvalidArgument(
                f"--option is {show(pair)}; give NAME=VALUE, such as map_name=8x8, and each name "
                "only once."
            )
        try:
            options[name] = json.loads(text)
        except (ValueError, RecursionError):
            options[name] = {"true": True, "false": False, "none": None}.get(text.lower(), text)
    return options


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
