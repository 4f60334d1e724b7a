"""The report of `risk`."""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, is_dataclass
from decimal import MAX_PREC, ROUND_CEILING, ROUND_FLOOR, Context, Decimal
from pathlib import Path
from typing import Any

from typer import echo

from mvexact.cli.inputs import Problem
from mvexact.cli.messages import in_options
from mvexact.cli.settings import note_ignored_columns, print_settings, settings_fields
from mvexact.cli.terminal import number, print_json, print_table
from mvexact.core.evaluation import Evaluation
from mvexact.core.precision import SCALE_FLOOR
from mvexact.errors import LimitExceeded, Undefined
from mvexact.solvers import risk
from mvexact.solvers.risk.arguments import Levels, read_power, require_numbers
from mvexact.solvers.risk.intervals import bounds_from_moments
from mvexact.solvers.risk.returns import law_to_show

_DIGITS = 10
_TITLES = {"return": "return G", "reward": "step reward R"}

Measures = dict[str, Any]


@dataclass(frozen=True)
class Asked:
    """The options as they were typed."""

    levels: list[str]
    width: float | None
    order: str | None
    sensitivity: str | None


def report(
    problem: Problem,
    result: Evaluation,
    asked: Asked,
    plot: Path | None,
    *,
    as_json: bool,
    as_latex: bool,
) -> None:
    """The return, its law or the step reward may be missing. Then a note says why."""
    require_numbers(result, "the risk command")
    levels, found, errors = Levels(asked.levels, result.system), {}, {}
    try:
        found["return"] = _of_return(result, asked, levels, plot)
    except (Undefined, LimitExceeded) as error:
        if asked.width is not None or (plot and isinstance(error, Undefined)):
            option = "--plot" if plot else "--width"
            raise type(error)(f"{option} is about the return, but {error}") from None
        errors["return"] = error
        with suppress(Undefined):
            found["return"] = _without_law(result, levels)
    try:
        found["reward"] = _of_reward(result, asked)
    except Undefined as error:
        if not found:
            raise errors["return"] from None
        errors["reward"] = error
    if as_json:
        fields = {**settings_fields(problem), "policy": result.policy}
        fields["level"] = [level.value for level in levels.each]
        fields |= {side: _plain(found.get(side)) for side in _TITLES}
        print_json(fields | {"notes": {side: in_options(error) for side, error in errors.items()}})
    else:
        _print(problem, result, asked, found, errors, as_latex)
    if plot and "return" in errors:
        raise LimitExceeded("--plot has no law of the return to draw. Pass width=.")


def _print(
    problem: Problem,
    result: Evaluation,
    asked: Asked,
    found: dict[str, Measures],
    errors: dict[str, Any],
    as_latex: bool,
) -> None:
    headers = ["", *(_TITLES[side] for side in found)]
    if as_latex:
        from mvexact.cli import latex

        note_ignored_columns(problem)
        rows = _rows(
            result, found, asked, latex.cell, lambda x: f"${latex.decimals(_interval(x))}$"
        )
        echo(latex.tabular(headers, rows, "l" + "r" * len(found)))
    else:
        print_settings(problem)
        print_table(_rows(result, found, asked, number, _interval), headers)
    mark = "% " * as_latex
    if width := found.get("return", {}).get("width"):
        echo(f"{mark}Each interval holds the true value, and is no wider than --width {width:g}.")
    if "return" in found and "return" in errors:
        echo(f"{mark}Each interval holds the true value, but rests on the mean and variance alone.")
    for side, reason in errors.items():
        echo(f"{mark}No {'law of the ' * (side in found)}{_TITLES[side]}: {in_options(reason)}")


def _moments(result: Evaluation) -> Measures:
    return {"mean": result.expected_return, "variance": result.total_return_variance}


def _without_law(result: Evaluation, levels: Levels) -> Measures:
    measures = _moments(result) | {"width": None, "distribution": None}
    quantiles, cvars = zip(
        *(bounds_from_moments(result, each) for each in levels.each), strict=True
    )
    return measures | {"quantile": list(quantiles), "cvar": list(cvars)}


def _of_return(result: Evaluation, asked: Asked, levels: Levels, plot: Path | None) -> Measures:
    order, sensitivity = _arguments(result, asked)
    law = law_to_show(result, asked.width, None)
    measures = _moments(result) | {
        "quantile": [law.quantile(level) for level in levels.each],
        "cvar": [law.cvar(level) for level in levels.each],
    }
    if order is not None:
        measures["semi_deviation"] = law.semi_deviation(order)
    if sensitivity is not None:
        measures["exponential_utility"] = law.exponential_utility(sensitivity)
    if plot:
        from mvexact.plots.returns import save_law

        save_law(law, levels, plot)
    return measures | {"width": law.width, "distribution": law.distribution()}


def _of_reward(result: Evaluation, asked: Asked) -> Measures:
    order, sensitivity = _arguments(result, asked)
    distribution = risk.reward_distribution(result)  # first, as it says best why there is none
    measures = {
        "mean": result.mean_reward,
        "variance": result.volatility,
        "quantile": risk.reward_quantile(result, asked.levels).tolist(),
        "cvar": risk.reward_cvar(result, asked.levels).tolist(),
    }
    if order is not None:
        measures["semi_deviation"] = risk.reward_semi_deviation(result, order)
    if sensitivity is not None:
        measures["exponential_utility"] = risk.reward_exponential_utility(result, sensitivity)
    return measures | {"distribution": distribution}


def _arguments(result: Evaluation, asked: Asked) -> tuple[Any, Any]:
    """The order and the sensitivity, or None for one that was not given."""
    order, sensitivity, system = asked.order, asked.sensitivity, result.system
    return (
        None if order is None else read_power(order, system),
        None if sensitivity is None else system.scalar(sensitivity, "sensitivity"),
    )


def _plain(value: Any) -> Any:
    """With intervals and distributions as dictionaries."""
    if isinstance(value, dict):
        return {name: _plain(each) for name, each in value.items()}
    if isinstance(value, list):
        return list(map(_plain, value))
    return vars(value) if is_dataclass(value) else value


def _rows(
    result: Evaluation,
    found: dict[str, Measures],
    asked: Asked,
    write_number: Callable[..., str],
    write_interval: Callable[[risk.Interval], str],
) -> list[tuple[str, ...]]:
    titles = {
        "mean": ["mean"],
        "variance": ["variance"],
        "quantile": [f"quantile at {level}" for level in asked.levels],
        "cvar": [f"CVaR at {level}" for level in asked.levels],
    }
    if asked.order is not None:
        titles["semi_deviation"] = [f"semi-deviation of order {asked.order}"]
    if asked.sensitivity is not None:
        titles["exponential_utility"] = [f"exponential utility at {asked.sensitivity}"]
    columns = [[title for each in titles.values() for title in each]]
    for measures in found.values():
        law = measures["distribution"]
        largest = abs(law.values[[0, -1]]).max() if law else _size_of_return(result)
        columns.append([])
        for name in titles:
            if name not in measures:
                columns[-1].append("")
                continue
            values = measures[name] if isinstance(measures[name], list) else [measures[name]]
            size = largest**2 if name == "variance" else largest
            columns[-1] += [
                write_interval(value)
                if isinstance(value, risk.Interval)
                else write_number(value, _DIGITS, _bound(value, size, result.tolerance))
                for value in values
            ]
    return list(zip(*columns, strict=True))


def _size_of_return(result: Evaluation) -> float:
    """Enough for `_bound` to cover the errors of its mean and its variance."""
    mean, variance = map(result.error_bound, ("expected_return", "total_return_variance"))
    share = result.tolerance * SCALE_FLOOR
    return max(mean / share, math.sqrt(variance / share))


def _bound(value: Any, size: Any, tolerance: float) -> float:
    """`size` is at least the value's natural size, a tiny share of which may be only rounding."""
    if not isinstance(value, float) or value == 0:
        return 0.0
    return tolerance * max(abs(value), SCALE_FLOOR * float(size))


def _interval(interval: risk.Interval) -> str:
    """Rounded outwards, two digits past its width, and to no more digits than other numbers."""
    if math.isinf(interval.width):
        return "unbounded"
    largest = max(abs(interval.lower), abs(interval.upper))
    place = math.floor(math.log10(max(interval.width, largest * 10.0**-_DIGITS, 1e-300))) - 1
    lower, upper = (
        Decimal(end).quantize(Decimal(f"1e{place}"), rounding, Context(MAX_PREC))
        for end, rounding in ((interval.lower, ROUND_FLOOR), (interval.upper, ROUND_CEILING))
    )
    return f"[{lower:g}, {upper:g}]"
