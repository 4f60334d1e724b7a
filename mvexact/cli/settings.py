"""What every report about a model begins with: the model, discount, start and policy used."""

from typing import Any

from typer import echo

from mvexact.cli.inputs import Problem
from mvexact.cli.terminal import print_table, printable
from mvexact.model.mdp import MDP
from mvexact.model.printing import describe_rounding, describe_start
from mvexact.model.validation import list_labels
from mvexact.plots.digits import stated_discount


def print_settings(problem: Problem, *, with_policy: bool = True) -> None:
    mdp, is_average = problem.mdp, problem.timing.criterion == "average"
    size = f"{mdp.n_states:,} states, {mdp.n_actions:,} actions"
    discount = f"{stated_discount(mdp)}{'' if problem.has_discount else ' (none was given)'}"
    rows: dict[str, Any] = {
        "model": f"{problem.name} ({size}, {mdp.system.value})",
        "query": _query(problem),
        "ignored columns": ", ".join(problem.ignored_columns) or None,
        "end states": _actionless(mdp),
        "rounding": describe_rounding(mdp.row_rounding),
        "criterion": "average reward" if is_average else None,
        "discount": None if is_average else discount,
        "horizon": problem.timing.horizon,
        "time limit": _unused_time_limit(problem),
        "max volatility": problem.max_volatility,
        "start": describe_start(mdp.initial, mdp.states),
    }
    if with_policy:
        rows |= {"policy": problem.policy_name, "risk aversion": problem.risk_aversion}
    print_table(row for row in rows.items() if row[1] is not None)


def _query(problem: Problem) -> str | None:
    if problem.query is None:
        return None
    return problem.query.text + " (a minimum, so rewards are negated)" * (problem.query.sign < 0)


def _actionless(mdp: MDP) -> str | None:
    """A slip in a label, or a file cut short, looks just like an end state."""
    if not mdp.actionless.any():
        return None
    return f"{list_labels(mdp.states, mdp.actionless)}, given no action, stay and pay 0"


def _unused_time_limit(problem: Problem) -> str | None:
    limit = problem.time_limit
    if limit is None or not problem.timing.is_endless_sum:
        return None
    return f"Gymnasium stops after {limit} steps, and these results do not; see --horizon {limit}"


def note_ignored_columns(problem: Problem) -> None:
    """And rounded rows, on the standard error, for output that has no header."""
    if problem.ignored_columns:
        echo(f"Ignored columns: {printable(', '.join(problem.ignored_columns))}", err=True)
    if rounding := describe_rounding(problem.mdp.row_rounding):
        echo(f"Rounding: {rounding}", err=True)


def settings_fields(problem: Problem) -> dict[str, Any]:
    mdp = problem.mdp
    return {
        "states": mdp.states,
        "actions": mdp.actions,
        "discount": stated_discount(mdp),
        **vars(problem.timing),
        "initial": mdp.initial,
        "row_rounding": mdp.row_rounding,
        "ignored_columns": problem.ignored_columns,
    }
