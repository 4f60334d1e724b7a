"""The report of `frontier`."""

import math
from typing import Any

import numpy as np
from typer import echo

from mvexact.arithmetic.systems import Scalar
from mvexact.cli.inputs import Problem
from mvexact.cli.settings import print_settings, settings_fields
from mvexact.cli.terminal import GAP, abridged, number, print_json, print_table
from mvexact.core.evaluation import evaluate
from mvexact.model.mdp import MDP
from mvexact.plots.digits import decimal, entry_bound
from mvexact.solvers.control.frontiers import Frontier, Segment

_CHANGES_SHOWN = 3


def report(problem: Problem, front: Frontier, *, as_json: bool) -> None:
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
    print_settings(problem, with_policy=False)
    rows = []
    for index in abridged(len(segments)):
        if index is None:
            rows.append([GAP] * 4)
            continue
        segment = segments[index]
        changes = _changes(problem.mdp, segments[index - 1].policy, segment.policy) if index else ""
        rows.append([*_figures(front, segment), changes])
    print_table(rows, ["optimal from λ", "J", "ν²", "changes (state: action)"], right=range(3))
    echo(f"Optimal policies: {len(segments):,}. --json prints them; `optimize` evaluates one.")
    if math.isfinite(front.complete_below):
        echo(f"From λ = {front.complete_below:.3g} on, floats leave breakpoints out; use --exact.")


def _figures(front: Frontier, segment: Segment) -> list[str]:
    """λ, J and ν². A segment keeps no bounds, so floats come from evaluating its policy."""
    figures = [_figure(segment.lowest_risk_aversion)]
    if not isinstance(segment.mean_reward, float):
        return [*figures, _figure(segment.mean_reward), _figure(segment.volatility)]
    result = evaluate(
        front.mdp,
        segment.policy,
        tolerance=front.tolerance,
        horizon=front.horizon,
        criterion=front.criterion,
    )
    for name in "mean_reward", "volatility":
        value = getattr(result, name)
        figures.append(decimal(value, 10, entry_bound(result, name, value)))
    return figures


def _figure(value: Scalar) -> str:
    """A fraction only if it is short enough for a table."""
    text = number(value, 10)
    return text if len(text) <= 32 else f"≈ {decimal(value, 10)}"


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
