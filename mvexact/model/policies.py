"""Every way of giving a policy, read into one array of probabilities."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from mvexact.arithmetic.systems import (
    Array,
    System,
    as_array,
    first_index,
    frozen,
    has_symbols,
    is_pandas,
    show,
)
from mvexact.errors import InvalidArgument, InvalidPolicy
from mvexact.model.labelled import by_label, positions_among
from mvexact.model.mdp import MDP
from mvexact.model.validation import list_labels, masked_entries, read_distribution


class ParametricPolicy(ABC):
    """A policy that computes its own probabilities."""

    @abstractmethod
    def action_probabilities(self, mdp: MDP) -> Array:
        """(S, A), zero where an action is unavailable. Floats are read literally."""


def read_policy(
    mdp: MDP, policy: Any, system: System | None = None, *, batch: bool = False
) -> Array:
    """A read-only (S, A) array of probabilities in `system`, by default the model's.

    `policy` is None (uniform over the available actions), (S,) positions in `mdp.actions`, (S, A)
    probabilities, a `ParametricPolicy`, or with `batch` (B, S, A). A pandas object is matched by
    its labels. Symbols make the result symbolic. Float rows stay as given, within 1e-4 of 1.
    """
    try:
        return frozen(_probabilities(mdp, policy, system or mdp.system, batch))
    except InvalidArgument as error:
        raise InvalidPolicy(str(error)) from None


def _probabilities(mdp: MDP, policy: Any, system: System, batch: bool) -> Array:
    if policy is None:
        weights = system.convert(mdp.available, "policy")
        weights /= weights.sum(axis=1, keepdims=True)
        return weights
    literal = isinstance(policy, ParametricPolicy)
    given = policy.action_probabilities(mdp) if literal else policy
    array = as_array(by_label(given, "policy", mdp.states, mdp.actions), "policy")
    shape = mdp.table.shape
    if array.shape == shape[:1]:
        masked_entries(given, "policy")
        positions = _positions_in_series(array, mdp.actions) if is_pandas(given) else array
        probabilities = system.convert(_chosen_actions(positions, shape[1]), "policy")
    elif array.shape == shape or (batch and array.shape[1:] == shape and len(array)):
        if (masked := masked_entries(given, "policy", mdp.available)).any():
            array = np.where(masked, 0, array)
        if has_symbols(array):
            system = System.SYMBOLIC
        probabilities = read_distribution(array, system, "policy", literal=literal)
    else:
        raise InvalidPolicy(
            f"policy has shape {array.shape}; give {shape[:1]} action positions or {shape} "
            f"probabilities{', or a batch of those' if batch else ''}."
        )
    if not mdp.all_available:
        _require_available(mdp, probabilities)
    return probabilities


def _positions_in_series(chosen: Array, actions: Sequence[Hashable]) -> Array:
    """A Series may hold the actions' labels or their positions, if it is clear which."""
    entries = chosen.tolist()
    as_labels = positions_among(entries, actions)
    as_positions = positions_among(entries, range(len(actions)))
    fitting = [reading for reading in (as_labels, as_positions) if reading.min() >= 0]
    if not fitting:
        raise InvalidPolicy(
            f"policy holds {show(entries[as_labels.argmin()])}, but the actions are "
            f"{list_labels(actions)}. Give one of them for each state."
        )
    if not np.array_equal(fitting[0], fitting[-1]):
        raise InvalidPolicy(
            f"policy holds {show(entries)}, which may be labels or positions of the actions "
            f"{list_labels(actions)}. Give a DataFrame of probabilities, or an array of positions."
        )
    return fitting[0]


def _chosen_actions(positions: Array, actions: int) -> Array:
    chosen = positions[:, None] == np.arange(actions)
    if np.count_nonzero(chosen) < len(positions):
        state = int(chosen.any(axis=1).argmin())
        raise InvalidPolicy(
            f"policy[{state}] is {show(positions[state])}; it must be a position in mdp.actions, "
            f"from 0 to {actions - 1}."
        )
    return np.asarray(chosen)


def _require_available(mdp: MDP, probabilities: Array) -> None:
    forbidden = (probabilities != 0) & ~mdp.available
    if forbidden.any():
        *member, state, action = index = first_index(forbidden)
        raise InvalidPolicy(
            f"policy{member or ''} gives probability {show(probabilities[index])} to "
            f"{mdp.name_pair(state * mdp.n_actions + action)}, which is unavailable. "
            "Set it to 0; see mdp.available."
        )
