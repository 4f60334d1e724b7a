"""The report of `frontier`."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from typer import echo

from mvexact.arithmetic.systems import Scalar
from mvexact.cli.inputs import Problem
from mvexact.cli.settings import note_ignored_columns, print_settings, settings_fields
from mvexact.cli.terminal import GAP, MAX_CELL_LENGTH, abridged, number, print_json, print_table
from mvexact.core.evaluation import evaluate
from mvexact.model.mdp import MDP
from mvexact.plots.digits import decimal, entry_bound
from mvexact.solvers.control.frontiers import Frontier, Segment

_CHANGES_SHOWN, _DIGITS = 3, 10


def report(problem: Problem, front: Frontier, *, as_json: bool, as_latex: bool) -> None:
    segments = front.segments
    if as_json:
        names = [*front.columns, "policy"]
        listed = [{name: getattr(each, name) for name in names} for each in segments]
        fields = {
            "breakpoints": front.breakpoints,
            "segments": listed,
            "complete_below": front.complete_below,
            "tolerance": front.tolerance,
        }
        print_json(settings_fields(problem) | fields)
        return
    if as_latex:
        from mvexact.cli import latex

        note_ignored_columns(problem)
        cells = (_figures(front, segment, latex.cell) for segment in segments)
        echo(latex.tabular([r"optimal from $\lambda$", "$J$", r"$\nu^2$"], cells, "rrr"))
    else:
        print_settings(problem, with_policy=False)
        _print_segments(front)
    if math.isfinite(front.complete_below):
        note = f"From λ = {front.complete_below:.3g} on, floats leave breakpoints out; use --exact."
        echo("% " * as_latex + note)


def _print_segments(front: Frontier) -> None:
    segments, rows = front.segments, []
    for index in abridged(len(segments)):
        if index is None:
            rows.append([GAP] * 4)
            continue
        segment = segments[index]
        changes = _changes(front.mdp, segments[index - 1].policy, segment.policy) if index else ""
        rows.append([*_figures(front, segment, _cell), changes])
    print_table(rows, ["optimal from λ", "J", "ν²", "changes (state: action)"], right=range(3))
    echo(f"Optimal policies: {len(segments):,}. --json prints them; `optimize` evaluates one.")


def _figures(front: Frontier, segment: Segment, cell: Callable[..., str]) -> list[str]:
    """λ, J and ν². A segment keeps no bounds, so floats come from evaluating its policy."""
    figures = [cell(segment.lowest_risk_aversion, _DIGITS)]
    if not isinstance(segment.mean_reward, float):
        return [*figures, cell(segment.mean_reward, _DIGITS), cell(segment.volatility, _DIGITS)]
    result = evaluate(
        front.mdp,
        segment.policy,
        tolerance=front.tolerance,
        horizon=front.horizon,
        criterion=front.criterion,
    )
    for name in "mean_reward", "volatility":
        value = getattr(result, name)
        figures.append(cell(value, _DIGITS, entry_bound(result, name, value)))
    return figures


def _cell(value: Scalar, digits: int, bound: float = 0.0) -> str:
    """A fraction only if it is short enough for a table."""
    text = number(value, digits, bound)
    return text if len(text) <= MAX_CELL_LENGTH else f"≈ {decimal(value, digits)}"


def _changes(mdp: MDP, before: Any, after: Any) -> str:
    old, new = (getattr(each, "positions", None) for each in (before, after))
    if old is None or new is None:
        old, new = before.argmax(axis=1), after.argmax(axis=1)
    places = np.argwhere(old != new).tolist()
    named = [
        f"{mdp.states[place[-1]]}{f' at t = {place[0]}' * (len(place) - 1)}: "
        f"{mdp.actions[new[tuple(place)]]}"
        for place in places[:_CHANGES_SHOWN]
    ]
    rest = len(places) - len(named)
    return ", ".join(named) + (f" and {rest:,} more" if rest else "")
