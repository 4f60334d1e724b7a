"""A model as a summary, and as the Python that rebuilds it."""

from fractions import Fraction
from typing import Any

import numpy as np

from mvexact.arithmetic.systems import Array, Scalar, has_symbols, show
from mvexact.model.table import Outcomes, OutcomeTable
from mvexact.model.validation import list_labels


def model_summary(mdp: Any) -> str:
    """A few lines, whatever the model's size."""
    table, ends = mdp.table, mdp.end_states
    rows = {
        "states": f"{mdp.n_states:,}: {list_labels(mdp.states)}",
        "grid": mdp.grid and "{} rows, {} columns".format(*mdp.grid),
        "end states": ends.any() and f"{ends.sum():,}: {list_labels(mdp.states, ends)}",
        "actions": f"{mdp.n_actions:,}: {list_labels(mdp.actions)}"
        + ", not all in every state" * (not mdp.available[~mdp.actionless].all()),
        "outcomes": f"{len(table.reward):,}"
        + f", of which {table.terminated.sum():,} terminate" * bool(table.terminated.any()),
        "rewards": _reward_range(table.reward),
        "discount": str(mdp.unrounded_discount),
        "start": describe_start(mdp.initial, mdp.states),
        "rounding": describe_rounding(mdp.row_rounding),
    }
    lines = (f"  {name:<10}  {text}" for name, text in rows.items() if text)
    return "\n".join([f"{mdp.system.value} MDP", *lines])


def describe_start(initial: Array, states: Any) -> str:
    possible = np.flatnonzero(initial != 0).tolist()
    if len(possible) == 1:
        return f"state {show(states[possible[0]])}"
    if np.all(initial == initial[0]):
        return "uniform"
    is_even = np.all(initial[possible] == initial[possible[0]])
    return f"{'uniform' if is_even else 'a distribution'} over {len(possible):,} states"


def describe_rounding(miss: float) -> str | None:
    """Nothing is said of a miss that the arithmetic of floats explains."""
    if miss < 1e-12:
        return None
    return f"rows of probabilities miss 1 by up to {miss:.2g}, and are divided by their sums"


def _reward_range(rewards: Array) -> str:
    if has_symbols(rewards):
        return "with symbols"
    low, high = show(rewards.min()), show(rewards.max())
    return f"always {low}" if low == high else f"from {low} to {high}"


def model_code(
    table: OutcomeTable, discount: Scalar, initial: Array, options: dict[str, Any]
) -> str:
    """A call of `MDP.from_outcomes`. Options that are None are left out."""
    lines = ["MDP.from_outcomes(["]
    for row in Outcomes(table, table.probability):
        listed = [[(_literal(p), s, _literal(r), end) for p, s, r, end in pair] for pair in row]
        lines.append(f"    {listed},")
    numbers = {"discount": _literal(discount), "initial": list(map(_literal, initial.tolist()))}
    given = (f"{key}={value!r}" for key, value in (numbers | options).items() if value is not None)
    return "\n".join([*lines, f"], {', '.join(given)})"])


def _literal(number: Any) -> Any:
    """A fraction as an integer or as text, so that the code needs no import."""
    if not isinstance(number, Fraction) and not getattr(number, "is_Rational", False):
        return number
    return int(number) if number.denominator == 1 else str(number)
