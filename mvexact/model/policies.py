"""Every way of giving a policy, read into one array of probabilities."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from mvexact.arithmetic.systems import (
    Array,
    System,
    as_array,
    first_index,
    frozen,
    has_symbols,
    show,
)
from mvexact.errors import InvalidArgument, InvalidPolicy
from mvexact.model.mdp import MDP
from mvexact.model.validation import read_distribution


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
    probabilities, a `ParametricPolicy`, or with `batch` (B, S, A). Symbols in it make the result
    symbolic. Float rows stay as given, within 1e-4 of 1.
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
    array = as_array(policy.action_probabilities(mdp) if literal else policy, "policy")
    shape = mdp.table.shape
    if array.shape == shape[:1]:
        probabilities = _chosen_actions(array, shape[1])
        is_float = system is System.FLOAT
        probabilities = (
            probabilities.astype(float) if is_float else system.convert(probabilities, "policy")
        )
    elif array.shape == shape or (batch and array.shape[1:] == shape and len(array)):
        if array.dtype == object and has_symbols(array):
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
