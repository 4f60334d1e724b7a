"""Every way of giving a policy, read into one array of probabilities."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any

import numpy as np

from mvexact.arithmetic.containers import is_pandas
from mvexact.arithmetic.narrow_floats import NarrowNumbers, narrow_numbers
from mvexact.arithmetic.systems import (
    Array,
    System,
    as_array,
    first_index,
    frozen,
    has_symbols,
    masked_entries,
    show,
)
from mvexact.errors import InvalidArgument, InvalidPolicy
from mvexact.model.labelled import by_label, is_dict, lists_pandas, order_of, positions_among
from mvexact.model.layouts import is_scipy_sparse
from mvexact.model.mdp import MDP
from mvexact.model.validation import is_hashable, list_labels, read_distribution, without_mask


class ParametricPolicy(ABC):
    """A policy that computes its own probabilities."""

    @abstractmethod
    def action_probabilities(self, mdp: MDP) -> Array:
        """(S, A), zero where an action is unavailable. Floats are read literally."""


class NonStationaryPolicy:
    """A policy with a rule for each time step, which `read_policy` must not take for one rule."""


def read_policy(
    mdp: MDP, policy: Any, system: System | None = None, *, batch: bool = False
) -> Array:
    """A read-only (S, A) array of probabilities in `system`, by default the model's.

    `policy` is None (uniform over the available actions), (S,) positions in `mdp.actions`, (S, A)
    probabilities, a `ParametricPolicy`, or with `batch` a stack of either array. A pandas object,
    a dict or a function goes by label. An end state whose entry is no choice at all takes its first
    available action. Symbols make the result symbolic. Float rows stay as given, and may miss 1 by
    rounding.
    """
    return read_policy_and_precision(mdp, policy, system or mdp.system, batch=batch)[0]


def read_policy_and_precision(
    mdp: MDP, policy: Any, system: System, *, batch: bool = False
) -> tuple[Array, NarrowNumbers | None]:
    """`read_policy`, and which probabilities were given in a narrow type."""
    if policy is None:
        weights = system.convert(mdp.available, "policy")
        weights /= weights.sum(axis=1, keepdims=True)
        return frozen(weights), None
    literal = isinstance(policy, ParametricPolicy)
    try:
        given = policy.action_probabilities(mdp) if literal else _without_labels(mdp, policy)
        if batch and _is_batch_of_series(given, mdp.table.shape):
            given = np.array([read_policy(mdp, each, system) for each in given])
        array = _in_order(mdp, given)
        stored = frozen(_probabilities(mdp, given, array, system, batch, literal))
        return stored, narrow_numbers(array, system)
    except InvalidArgument as error:
        raise InvalidPolicy(str(error)) from None


def _is_batch_of_series(given: Any, shape: tuple[int, int]) -> bool:
    """Each with an action for each state, unless they may be the rows of one policy."""
    if not lists_pandas(given, 1):
        return False
    found = as_array(given, "policy", drops_mask=True).shape
    return found[1:] == shape[:1] and found != shape


def _in_order(mdp: MDP, given: Any) -> Array:
    is_batch = lists_pandas(given) and as_array(given, "policy", drops_mask=True).ndim == 3
    ordered = by_label(given, "policy", *[None] * is_batch, mdp.states, mdp.actions)
    array = as_array(ordered, "policy", drops_mask=True)
    holds_rows = array.dtype == object and array.shape == (mdp.n_states,)
    may_be_batch = isinstance(given, list | tuple)  # a dict in a list could be a whole policy
    if holds_rows and not may_be_batch and not is_hashable(tuple(array)):
        return _from_choices(mdp, array.tolist())
    return array


def _probabilities(
    mdp: MDP, given: Any, array: Array, system: System, batch: bool, literal: bool
) -> Array:
    """`array` is what was `given`, in the model's order."""
    shape = mdp.table.shape
    if array.shape == shape[:1] or (batch and _is_batch_of_positions(array, shape)):
        masked_entries(given, "policy")
        array = _chosen_actions(
            mdp, _positions_in_series(mdp, array, given.name) if is_pandas(given) else array
        )
        return _require_available(mdp, system.convert(array, "policy"))
    if array.shape != shape and not (batch and array.shape[1:] == shape and len(array)):
        raise InvalidPolicy(
            f"policy has shape {array.shape}; give {shape[:1]} action positions or {shape} "
            f"probabilities{', or a batch of either' if batch else ''}."
        )
    if (masked := masked_entries(given, "policy", mdp.given_available)).any():
        array = np.where(masked, 0, array)
    if has_symbols(array):
        system = System.SYMBOLIC
    try:
        return _require_available(mdp, read_distribution(array, system, "policy", literal=literal))
    except InvalidArgument:  # Finding the end states would slow every call that needs none.
        array = with_end_states(mdp, array)
    return _require_available(mdp, read_distribution(array, system, "policy", literal=literal))


def _is_batch_of_positions(array: Array, shape: tuple[int, int]) -> bool:
    """(B, S) integers, unless they may be the probabilities of one policy, or their transpose."""
    if array.dtype.kind not in "iu" or array.shape[1:] != shape[:1] or not len(array):
        return False
    is_transposed = len(array) == shape[1] and (array.sum(axis=0) == 1).all()
    return array.shape != shape and not is_transposed


def with_end_states(mdp: MDP, probabilities: Array) -> Array:
    """With the first available action in each end state that has zeros, NaN or no such action."""
    chosen = (probabilities != 0) & (probabilities == probabilities)
    lacking = mdp.end_states & (~chosen.any(axis=-1) | (chosen & ~mdp.available).any(axis=-1))
    first = np.arange(mdp.n_actions) == mdp.available.argmax(axis=1)[:, None]
    return np.where(lacking[..., None], first.astype(np.int8), probabilities)


def _without_labels(mdp: MDP, policy: Any) -> Any:
    """A dict or a function as an array, and so a pandas object that leaves states out."""
    if isinstance(policy, np.ndarray):
        return policy
    if is_scipy_sparse(policy):
        return policy.toarray()
    if isinstance(policy, NonStationaryPolicy):
        raise InvalidPolicy(
            "policy depends on the time, and this needs one that does not. Use "
            "evaluate(..., horizon=), or pass policy[t] for the rule of one step."
        )
    if is_pandas(policy) and len(policy) < mdp.n_states and policy.index.is_unique:
        rows = by_label(policy, "policy", None, mdp.actions, fill=0)
        policy = dict(zip(policy.index, rows, strict=True))
    if is_dict(policy):
        entries = list(policy.values())
        default = getattr(policy, "default_factory", None)
        entries.append(default() if default else None)
        order = order_of(list(policy), mdp.states, "the keys of policy", complete=False)
        return _from_choices(mdp, [entries[at] for at in order.tolist()])
    if not is_pandas(policy) and hasattr(policy, "policy") and not callable(policy):
        raise InvalidPolicy(f"policy is the result {show(policy)}; pass its .policy.")
    if callable(policy) and not has_symbols(policy):
        asked = zip(mdp.states, mdp.actionless.tolist(), strict=True)
        return _from_choices(mdp, [None if is_end else policy(state) for state, is_end in asked])
    return policy


def _from_choices(mdp: MDP, choices: list[Any]) -> Array:
    """(S, A), from each state's action, or its actions' probabilities, or None."""
    actions = mdp.actions
    choices = [x.item() if getattr(x, "shape", None) == () else x for x in choices]
    positions = positions_among(choices, actions)
    has_no_choice = mdp.end_states | (mdp.available.sum(axis=1) == 1)
    entries: list[tuple[int, Any, Any]] = []  # a state's position, an action and its probability
    for at in np.flatnonzero(positions < 0).tolist():
        choice = choices[at]
        if is_pandas(choice):
            choice = by_label(choice, f"policy at state {show(mdp.states[at])}", actions, fill=0)
        elif np.ma.is_masked(choice):
            place = f"policy at state {show(mdp.states[at])}"
            choice = without_mask(choice, place, mdp.given_available[at : at + 1])
        is_row = isinstance(choice, list | tuple) or getattr(choice, "ndim", 0) == 1
        if isinstance(choice, Mapping):
            entries += ((at, action, chance) for action, chance in choice.items())
        elif is_row and len(choice) == len(actions):
            entries += (
                (at, action, chance) for action, chance in zip(actions, choice, strict=True)
            )
        elif mdp.end_states[at] or (choice is None and has_no_choice[at]):
            positions[at] = mdp.available[at].argmax()
        else:
            raise _no_action(mdp, at, choice)
    states, labels, chances = zip(*entries, strict=True) if entries else ((), (), ())
    if (chosen := positions_among(labels, actions)).min(initial=0) < 0:
        raise _no_action(mdp, states[chosen.argmin()], labels[chosen.argmin()])
    is_plain = set(map(type, chances)) <= {float, np.float64}
    probabilities = np.zeros(mdp.table.shape, float if is_plain else object)
    probabilities[positions[:, None] == np.arange(len(actions))] = 1
    probabilities[list(states), chosen] = np.fromiter(chances, probabilities.dtype, len(chances))
    return probabilities


def _no_action(mdp: MDP, state: int, choice: Any) -> InvalidPolicy:
    return InvalidPolicy(
        f"policy gives {'nothing' if choice is None else show(choice)} for state "
        f"{show(mdp.states[state])}. Give one of the actions {list_labels(mdp.actions)}, or a dict "
        "or list of their probabilities."
    )


def _positions_in_series(mdp: MDP, chosen: Array, name: Any) -> Array:
    """A Series may hold the actions' labels or positions, if that or its name makes clear which."""
    entries, actions = chosen.tolist(), mdp.actions
    as_labels = positions_among(entries, actions)
    as_positions = positions_among(entries, range(len(actions)))
    is_blank = mdp.end_states & (as_labels < 0) & (as_positions < 0)
    fitting = [reading for reading in (as_labels, as_positions) if (reading[~is_blank] >= 0).all()]
    if not fitting:
        raise InvalidPolicy(
            f"policy holds {show(entries[(as_labels + is_blank).argmin()])}, but the actions are "
            f"{list_labels(actions)}. Give one of them for each state."
        )
    if name not in ("action", "first_action") and not np.array_equal(fitting[0], fitting[-1]):
        raise InvalidPolicy(
            f"policy holds {show(entries)}, which may be labels or positions of the actions "
            f"{list_labels(actions)}. Give a dict of labels, or an array of positions."
        )
    return fitting[0]


def _chosen_actions(mdp: MDP, positions: Array) -> Array:
    chosen = positions[..., None] == np.arange(mdp.n_actions)
    if np.count_nonzero(chosen & mdp.available) < positions.size:
        chosen = with_end_states(mdp, chosen)
    if np.count_nonzero(chosen) < positions.size:
        index = first_index(~chosen.any(axis=-1))
        raise InvalidPolicy(
            f"policy{list(index)} is {show(positions[index])}; it must be a position in "
            f"mdp.actions, from 0 to {mdp.n_actions - 1}. To go by label, give a dict."
        )
    return np.asarray(chosen)


def _require_available(mdp: MDP, probabilities: Array) -> Array:
    if not mdp.all_available and (forbidden := (probabilities != 0) & ~mdp.available).any():
        *member, state, action = index = first_index(forbidden)
        raise InvalidPolicy(
            f"policy{member or ''} gives probability {show(probabilities[index])} to "
            f"{mdp.name_pair(state * mdp.n_actions + action)}, which is unavailable. "
            "Set it to 0; see mdp.available."
        )
    return probabilities
