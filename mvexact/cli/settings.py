"""What every report about a model begins with: the model, discount, start and policy used."""

from typing import Any

import numpy as np

from mvexact.cli.inputs import Problem
from mvexact.cli.terminal import print_table
from mvexact.model.mdp import MDP


def print_settings(problem: Problem, *, with_policy: bool = True) -> None:
    mdp = problem.mdp
    size = f"{mdp.n_states:,} states, {mdp.n_actions:,} actions"
    rows = [
        ("model", f"{problem.name} ({size}, {mdp.system.value})"),
        ("discount", mdp.discount),
        ("start", _start(mdp)),
    ]
    if with_policy:
        rows += [("policy", problem.policy_name), ("risk aversion", problem.risk_aversion)]
    print_table(rows)


def settings_fields(mdp: MDP) -> dict[str, Any]:
    return {name: getattr(mdp, name) for name in ("states", "actions", "discount", "initial")}


def _start(mdp: MDP) -> str:
    possible = np.flatnonzero(mdp.initial != 0).tolist()
    if len(possible) == 1:
        return f"state {mdp.states[possible[0]]}"
    if np.all(mdp.initial == mdp.initial[0]):
        return "uniform"
    return f"the model's own distribution, over {len(possible):,} states"
