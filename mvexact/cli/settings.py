"""What every report about a model begins with: the model, discount, start and policy used."""

from typing import Any

import numpy as np
from typer import echo

from mvexact.cli.inputs import Problem
from mvexact.cli.terminal import print_table, printable
from mvexact.model.mdp import MDP
from mvexact.plots.digits import stated_discount


def print_settings(problem: Problem, *, with_policy: bool = True) -> None:
    mdp = problem.mdp
    size = f"{mdp.n_states:,} states, {mdp.n_actions:,} actions"
    rows = [
        ("model", f"{problem.name} ({size}, {mdp.system.value})"),
        ("discount", stated_discount(mdp)),
        ("start", _start(mdp)),
    ]
    if problem.ignored_columns:
        rows.insert(1, ("ignored columns", ", ".join(problem.ignored_columns)))
    if with_policy:
        rows += [("policy", problem.policy_name), ("risk aversion", problem.risk_aversion)]
    print_table(rows)


def note_ignored_columns(problem: Problem) -> None:
    """On the standard error, for output that has no header."""
    if problem.ignored_columns:
        echo(f"Ignored columns: {printable(', '.join(problem.ignored_columns))}", err=True)


def settings_fields(problem: Problem) -> dict[str, Any]:
    mdp = problem.mdp
    return {
        "states": mdp.states,
        "actions": mdp.actions,
        "discount": stated_discount(mdp),
        "initial": mdp.initial,
        "ignored_columns": problem.ignored_columns,
    }


def _start(mdp: MDP) -> str:
    possible = np.flatnonzero(mdp.initial != 0).tolist()
    if len(possible) == 1:
        return f"state {mdp.states[possible[0]]}"
    if np.all(mdp.initial == mdp.initial[0]):
        return "uniform"
    return f"the model's own distribution, over {len(possible):,} states"
