"""An evaluation's quantities as columns, for a frame, a CSV file or a report."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from mvexact.arithmetic.systems import Array
from mvexact.core.quantities import ALL_QUANTITIES, PER_ACTION, PER_STATE, SCALAR
from mvexact.errors import InvalidArgument, NotUnique, Undefined
from mvexact.model.frames import labels_at
from mvexact.model.time_varying import TimeVaryingPolicy
from mvexact.model.validation import read_choice

OF_THE_CHAIN = "stationary_distribution", "long_run_distribution"
"""These depend on neither the rewards nor the discount."""
_DISCOUNTED = "value", "second_moment_value", "volatility_value", "transformed_value"


class Table(NamedTuple):
    columns: dict[str, Any]
    axes: dict[str, Sequence[Any]]


def usual_columns(result: Any) -> list[str]:
    """The quantities by state that are shown unless others are asked for."""
    if result.criterion == "average":
        return ["gain", "bias", "long_run_distribution"]
    if not result.horizon and not np.any(result.mdp.table.reward != 0):
        return list(OF_THE_CHAIN)
    is_averse = np.any(result.risk_aversion != 0)
    return [*_DISCOUNTED[: 3 + is_averse], "discounted_distribution"]


def first_rule(result: Any) -> Array:
    """The policy's probabilities; if it varies with time, those of time 0."""
    policy = result.policy
    return np.asarray(policy[0] if isinstance(policy, TimeVaryingPolicy) else policy)


def table_of(result: Any, names: Sequence[str]) -> Table:
    """Those quantities, which may include "policy"; or the usual ones that exist."""
    mdp, rule = result.mdp, first_rule(result)
    prefix = "first_" * isinstance(result.policy, TimeVaryingPolicy)
    found: dict[str, tuple[Any, int]] = {}
    for name in names or usual_columns(result):
        if read_choice(name, "a column", [*ALL_QUANTITIES, "policy"]) == "policy":
            found[f"{prefix}probability"] = rule, PER_ACTION
            continue
        try:
            found[name] = getattr(result, name), ALL_QUANTITIES[name].axes
        except (Undefined, NotUnique):
            if names or name == "value":
                raise
    depth = max(axes for _, axes in found.values())
    axes: dict[str, Sequence[Any]] = {}
    is_by_aversion = any(
        ALL_QUANTITIES[x].takes_risk_aversion for x in found if x in ALL_QUANTITIES
    )
    if is_by_aversion and isinstance(result.risk_aversion, np.ndarray):
        axes["risk_aversion"] = result.risk_aversion.tolist()
    if rule.ndim > 2:
        axes["policy"] = range(len(rule))
    if "value_by_time" in found:
        if len(found) > 1:
            raise InvalidArgument("value_by_time has a row for each time; ask for it alone.")
        axes["time"] = range(result.horizon + 1)
    elif not names and mdp.n_actions > 1 and ((rule != 0).sum(axis=-1) == 1).all():
        found = {f"{prefix}action": (labels_at(mdp.actions, rule.argmax(-1)), PER_STATE), **found}
    if depth > SCALAR:
        axes["state"] = mdp.states
    if depth > PER_STATE:
        axes["action"] = mdp.actions
    columns = {
        name: np.asanyarray(array)[(..., *[None] * (depth - own))]
        for name, (array, own) in found.items()
    }
    return Table(columns, axes)
