"""The report of `evaluate` and `optimize`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from typer import echo

from mvexact.arithmetic.systems import Array, System
from mvexact.cli.entries import entries
from mvexact.cli.inputs import Problem
from mvexact.cli.messages import in_options
from mvexact.cli.settings import note_ignored_columns, print_settings, settings_fields
from mvexact.cli.terminal import (
    ABRIDGED,
    GAP,
    TABLE_DIGITS,
    abridged,
    number,
    print_json,
    print_table,
)
from mvexact.core.evaluation import Evaluation
from mvexact.core.quantities import ALL_QUANTITIES, PER_STATE, SCALAR
from mvexact.core.tables import OF_THE_CHAIN, first_rule, table_of, usual_columns
from mvexact.errors import MvexactError
from mvexact.io.results_csv import write_csv
from mvexact.model.mdp import MDP
from mvexact.model.validation import read_choice
from mvexact.plots.digits import decimal

SCALARS = ["expected_return", "mean_reward", "volatility", "objective", "asymptotic_variance"]
_ESSENTIAL = ["value", "transformed_value", "gain"]

Results = dict[str, Any]


def read_names(asked: list[str] | None) -> list[str]:
    """Those of --quantity."""
    choices = list(ALL_QUANTITIES)
    return [read_choice(name.replace("-", "_"), "--quantity", choices) for name in asked or []]


def _usual_names(result: Evaluation, as_json: bool) -> list[str]:
    if as_json:
        return [name for name in result.quantities if name != "value_by_time"]
    columns = usual_columns(result)
    scalars = [] if columns == list(OF_THE_CHAIN) else SCALARS
    return [name for name in scalars if name in result.quantities] + columns


def save_table(result: Evaluation, names: list[str], path: Path) -> None:
    columns, axes = table_of(result, names)
    write_csv(path, columns, **axes)


def report(
    problem: Problem, result: Evaluation, names: list[str], *, as_json: bool, as_latex: bool
) -> None:
    results, notes = collect(result, names or _usual_names(result, as_json), names or _ESSENTIAL)
    if as_json:
        print_json(evaluation_fields(problem, result, results, notes))
    elif as_latex:
        from mvexact.cli.latex import aligned

        note_ignored_columns(problem)
        echo(aligned(result, results))
    else:
        print_settings(problem)
        print_scalars(result, results)
        _print_arrays(result, results, with_actions=problem.policy_name == "optimal")
    for reason in () if as_json else dict.fromkeys(notes.values()):
        missing = ", ".join(ALL_QUANTITIES[name].symbol for name in notes if notes[name] == reason)
        echo(f"{'% ' * as_latex}No {missing}: {reason}")


def collect(
    result: Evaluation, names: Sequence[str], essential: Sequence[str] = ()
) -> tuple[Results, dict[str, str]]:
    """The attributes that exist, and why each of the others does not."""
    results, notes = {}, {}
    for name in sorted(names, key=lambda name: name not in essential):
        try:
            results[name] = getattr(result, name)
        except MvexactError as error:
            if name in essential:
                raise
            notes[name] = in_options(error)
    return {name: results[name] for name in names if name in results}, notes


def evaluation_fields(
    problem: Problem, result: Evaluation, results: Results, notes: dict[str, str]
) -> Results:
    infinite = [name for name in _with_axes(results, SCALAR) if np.any(results[name] == np.inf)]
    return {
        **settings_fields(problem),
        "policy": result.policy,
        "risk_aversion": result.risk_aversion,
        **results,
        **dict.fromkeys(notes),
        "error_bound": {name: result.error_bound(name) for name in results},
        "notes": notes | dict.fromkeys(infinite, "it is infinite"),
    }


def print_scalars(result: Evaluation, results: Results) -> None:
    print_table(
        (name, ALL_QUANTITIES[name].symbol, number(value, bound=bound))
        for name in _with_axes(results, SCALAR)
        for _, value, bound in entries(result, name)
    )


def _with_axes(results: Results, axes: int) -> list[str]:
    return [name for name in results if ALL_QUANTITIES[name].axes == axes]


def _print_arrays(result: Evaluation, results: Results, with_actions: bool) -> None:
    """Floats by state share one table. Longer entries get a line each."""
    states = abridged(result.mdp.n_states)
    columns = _with_axes(results, PER_STATE) if result.system is System.FLOAT else []
    columns = [name for name in columns if name != "value_by_time"]
    listed = [name for name in results if name not in columns + _with_axes(results, SCALAR)]
    if columns or with_actions:
        _print_state_table(result, columns, states, with_actions)
    for name in listed:
        rows = []
        for state in states:
            if state is None:
                rows.append((GAP, ""))
                continue
            for label, value, bound in entries(result, name, [state]):
                rows.append((f"{ALL_QUANTITIES[name].symbol}({label})", number(value, bound=bound)))
        print_table(rows)
    if None in states and (columns or listed or with_actions):
        echo(ABRIDGED)
    if result.horizon and (columns or with_actions):
        echo("Values and actions are those of time 0." if with_actions else "Values are of time 0.")


def _print_state_table(
    result: Evaluation, columns: list[str], states: list[int | None], with_actions: bool
) -> None:
    mdp, rule = result.mdp, first_rule(result)
    headers = [
        "state",
        *["action"] * with_actions,
        *(ALL_QUANTITIES[name].symbol for name in columns),
    ]

    def row(state: int) -> list[object]:
        action = [_choice(mdp, rule[state])] if with_actions else []
        found = (entry for name in columns for entry in entries(result, name, [state]))
        cells = (number(value, TABLE_DIGITS, bound) for _, value, bound in found)
        return [mdp.states[state], *action, *cells]

    rows = ([GAP] * len(headers) if state is None else row(state) for state in states)
    print_table(rows, headers, right=range(1 + with_actions, len(headers)))


def _choice(mdp: MDP, probabilities: Array) -> str:
    """The action, or if there are several, each with its probability."""
    played = probabilities.nonzero()[0].tolist()
    if len(played) == 1:
        return str(mdp.actions[played[0]])
    return ", ".join(f"{mdp.actions[each]}: {decimal(probabilities[each], 6)}" for each in played)
