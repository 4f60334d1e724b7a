"""From `table[state][action] = outcomes`, in lists or dicts, to an outcome table."""

import re
from collections.abc import Hashable, Iterable, Mapping, Sequence
from numbers import Integral
from operator import itemgetter
from typing import Any

import numpy as np

from mvexact.arithmetic.systems import show
from mvexact.errors import InvalidModel
from mvexact.model.table import OutcomeTable
from mvexact.model.validation import is_hashable

_WHOLE_NUMBER = re.compile(r"0|-?[1-9][0-9]{0,17}")
_FLAG_TYPES = bool, np.bool_, Integral


def table_from_nested(
    nested: Any, states: Sequence[Hashable] | None, actions: Sequence[Hashable] | None
) -> tuple[OutcomeTable, Sequence[Hashable] | None, Sequence[Hashable] | None]:
    """The outcomes of `nested[s][a]`, and the labels. Mappings go by label, lists by position."""
    by_state = _items(nested, "the table")
    by_action = [_items(row, "table[{}]", state) for state, row in by_state]
    rows = [
        (state, action, *read_outcome(outcome, "table[{}][{}] holds", state, action))
        for (state, _), choices in zip(by_state, by_action, strict=True)
        for action, outcomes in choices
        for outcome in (() if outcomes is None else outcomes if _is_list(outcomes) else [outcomes])
    ]
    if not rows:
        raise InvalidModel("the table has no outcomes; give a state at least one action.")
    columns = (tuple(map(itemgetter(at), rows)) for at in range(6))  # zip(*rows) is far slower
    state, action, probability, successor, reward, ended = columns
    state_keys = [key for key, _ in by_state]
    action_keys = list(dict.fromkeys(key for choices in by_action for key, _ in choices))
    if are_numerals(state_keys) and str not in map(type, successor):  # as JSON leaves them
        state_keys, state = list(map(int, state_keys)), tuple(map(int, state))
        if are_numerals(action_keys):
            action_keys, action = list(map(int, action_keys)), tuple(map(int, action))
    if isinstance(nested, Mapping) and states is None:
        state_keys += [
            x for x, end in zip(successor, ended, strict=True) if end and not is_blank(x)
        ]
    state_at, states = _positions([nested], state_keys, states)
    action_at, actions = _positions([row for _, row in by_state], action_keys, actions)
    origin, choice, target = (
        np.array([known.get(key, -1) for key in keys])
        for known, keys in ((state_at, state), (action_at, action), (state_at, successor))
    )
    if (unknown := (origin < 0) | (choice < 0) | ((target < 0) & ~np.array(ended))).any():
        row = rows[unknown.argmax()]
        raise InvalidModel(
            f"table[{show(row[0])}][{show(row[1])}] has the outcome {show(row[2:])}, whose state, "
            "action or next state is not in the model. Add it; an end state needs no actions."
        )
    table = OutcomeTable.from_rows(
        (len(state_at), len(action_at)),
        origin,
        choice,
        np.fromiter(probability, dtype=object),
        target,
        np.fromiter(reward, dtype=object),
        np.array(ended),
    )
    return table, states, actions


def read_outcome(outcome: Any, place: str, state: Any, action: Any) -> tuple[Any, Any, Any, bool]:
    """(probability, next state, reward, terminated). `place` has a {} for the state and action."""
    if _is_list(outcome) and len(outcome) in (3, 4):
        probability, successor, reward, terminated = (*outcome, False)[:4]
        is_flag = isinstance(terminated, _FLAG_TYPES) and terminated in (0, 1)
        if is_flag and is_hashable(successor):
            return probability, successor, reward, bool(terminated)
    raise InvalidModel(
        f"{place.format(show(state), show(action))} {show(outcome)}; it must be a list of "
        "(probability, next state, reward, terminated), with terminated True or False, and a next "
        "state such as a number, text or a tuple."
    )


def is_blank(successor: Any) -> bool:
    """Whether this is how people write that an episode's last step leads nowhere."""
    return successor in (None, -1, "") or successor != successor


def are_numerals(keys: Iterable[Any]) -> bool:
    return all(isinstance(key, str) and _WHOLE_NUMBER.fullmatch(key) for key in keys)


def _is_list(value: Any) -> bool:
    if type(value) in (tuple, list):
        return True
    if isinstance(value, np.ndarray):
        return value.ndim > 0
    return isinstance(value, Sequence) and not isinstance(value, str | bytes)


def _items(container: Any, place: str, state: Any = None) -> list[tuple[Any, Any]]:
    if container is None:
        return []
    if isinstance(container, Mapping):
        return list(container.items())
    if not _is_list(container):
        raise InvalidModel(
            f"{place.format(show(state))} is {show(container)}; it must be a list or a dict."
        )
    return list(enumerate(container))


def _positions(
    containers: list[Any], keys: list[Any], labels: Sequence[Hashable] | None
) -> tuple[dict[Any, int], Sequence[Hashable] | None]:
    """Each key's position, and the labels: as given, else sorted integers, else as first seen."""
    keys = list(dict.fromkeys(keys))
    if all(isinstance(key, Integral) for key in keys):
        keys.sort()
    if any(isinstance(container, Mapping) and container for container in containers):
        if labels is None:
            labels = keys
        elif isinstance(labels, Sequence | np.ndarray) and all(key in labels for key in keys[:1]):
            keys = list(labels)
    return {key: position for position, key in enumerate(keys)}, labels
