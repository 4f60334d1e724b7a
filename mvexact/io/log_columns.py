"""A log that is in memory: a DataFrame, a dict of columns, or Trajectories."""

from collections import deque
from collections.abc import Hashable, Mapping
from numbers import Number
from typing import Any, NamedTuple

import numpy as np

from mvexact.arithmetic.containers import is_pandas
from mvexact.arithmetic.systems import Array, Mask, as_array, show
from mvexact.errors import InvalidModel
from mvexact.io.cells import flag_in
from mvexact.io.columns import ColumnChoice
from mvexact.io.steps import (
    Log,
    Steps,
    logged_endings,
    without_blank_endings,
)
from mvexact.model.building import choose_system
from mvexact.model.frames import labels_at
from mvexact.model.nested import is_blank
from mvexact.model.table import distinct_codes, sorted_codes
from mvexact.model.validation import (
    in_natural_order,
    is_hashable,
)

_TRAJECTORY_FIELDS = "states", "actions", "rewards", "next_states", "terminated"


def _columns_of(table: Any) -> list[tuple[str, Any]]:
    if is_pandas(table) and table.ndim == 2:
        levels = [x for x in table.index.names if x is not None and x not in table.columns]
        named = [(name, table.index.get_level_values(name)) for name in levels]
        return [(str(name), column) for name, column in (*table.items(), *named)]
    if isinstance(table, Mapping):
        _require_one_order([column.index for column in table.values() if is_pandas(column)])
        return [(str(name), column) for name, column in table.items()]
    if not all(hasattr(table, name) for name in _TRAJECTORY_FIELDS):
        raise InvalidModel(
            f"table is {show(table)}; give a DataFrame, a dict of columns, Trajectories or the "
            "path of a CSV file."
        )
    columns: dict[str, Any] = {name: np.ravel(getattr(table, name)) for name in _TRAJECTORY_FIELDS}
    if labels := getattr(table, "labels", None):
        for name, axis in ("states", 0), ("actions", 1), ("next_states", 0):
            columns[name] = _Positions(labels[axis], columns[name])
    return list(columns.items())


def _require_one_order(indexes: list[Any]) -> None:
    """Series that are shifted go by position, but shuffled ones were meant to be aligned."""
    for index in indexes[1:]:
        if not index.equals(indexes[0]) and set(index) == set(indexes[0]):
            raise InvalidModel(
                "the table's Series have one index in different orders. Pass "
                "pandas.DataFrame(table) to align them, or .to_numpy() of each to go by position."
            )


class _Positions(NamedTuple):
    """A column of labels whose order is known."""

    labels: Any
    positions: Array


def log_from_columns(table: Any, choice: ColumnChoice) -> Log:
    given = _columns_of(table)
    names = [name for name, _ in given]
    columns = choice.positions(names, f"the table, with the columns {show(names)},")
    known = {x: given[at][1] for x, at in columns.items() if isinstance(given[at][1], _Positions)}
    read = {role: _column(*given[at]) for role, at in columns.items()}
    if not (rows := len(read["state"])):
        raise InvalidModel("the table has no rows. Give it one for each step.")
    for role, column in read.items():
        if len(column) != rows:
            raise InvalidModel(
                f"the column {show(names[columns[role]])} has {len(column):,} rows, and "
                f"{show(names[columns['state']])} {rows:,}. Give each an entry for every step."
            )
    others = ((at, _sampled_cells(given[at][1])) for at in range(len(names)))
    ignored = choice.unread(names, (x for x in others if x[0] not in columns.values()), columns)

    def refuse(role: str, wrong: Mask, way_out: str) -> None:
        if wrong.any():
            row = int(wrong.argmax())
            raise InvalidModel(
                f"row {row} of the column {show(names[columns[role]])} is "
                f"{show(read[role][row])}; {way_out}."
            )

    def flags(role: str) -> Mask:
        values, codes = distinct_entries(read.get(role, np.zeros(rows, dtype=bool)))
        meant = [flag_in(str(value)) for value in values]
        refuse(role, np.array([x is None for x in meant])[codes], "it must be True or False")
        return np.asarray(np.array(meant, dtype=bool)[codes])

    def labelled(*roles: str) -> tuple[list[Any], Array]:
        kind = None if len({read[role].dtype for role in roles}) == 1 else object
        for role in roles if kind else ():
            if read[role].dtype.kind == "f":
                way_out = "a float rounds so large an id. Use pandas' Int64, which may have gaps"
                refuse(role, abs(read[role]) >= 2**53, way_out)
        values, codes = distinct_entries(np.concatenate([read[role] for role in roles], dtype=kind))
        codes = codes.reshape(len(roles), rows)
        if len(roles) == 2:
            codes = without_blank_endings(
                codes, ended, lambda code: _is_missing(values[code]) or is_blank(values[code])
            )
        is_missing = np.array([*map(_is_missing, values), False])
        for role, column in zip(roles, codes, strict=True):
            refuse(role, is_missing[column], "only a terminated step's next state may be missing")
        used = np.flatnonzero(np.bincount(codes.ravel() + 1)[1:]).tolist()
        positions = np.full(len(values) + 1, -1)
        labels, positions[used] = in_natural_order([values[code] for code in used])
        _require_one_spelling(labels, [names[columns[role]] for role in roles])
        if roles[0] in known:
            return labels_at(known[roles[0]].labels, labels).tolist(), positions[codes]
        return [_whole(label) for label in labels], positions[codes]

    ended = logged_endings(names, columns, flags)
    states, (state, successor) = labelled("state", "next_state")
    actions, (action,) = labelled("action") if "action" in read else ([0], [np.zeros_like(state)])
    reward = read.get("reward", np.zeros_like(state))
    if reward.dtype == object or not np.isfinite(reward).all():
        system = choose_system([reward], [], None)
        place = f"the column {show(names[columns['reward']])}"
        reward = system.convert(reward, lambda index: f"row {index[0]} of {place}")
    steps = Steps(states, actions, state, action, successor, ended)
    return Log(steps.require_size(), reward, ignored)


def _column(name: str, values: Any) -> Array:
    """A vector. The rows of a matrix, and entries that are lists, become tuples."""
    if isinstance(values, _Positions):
        return values.positions
    if not isinstance(values, list | tuple | range | deque) and not getattr(values, "ndim", 0):
        raise InvalidModel(f"the column {show(name)} is {show(values)}; give a list or an array.")
    if hasattr(values, "__array__"):
        array = as_array(values, f"the column {show(name)}")
        array = array[:, 0] if array.shape[1:] == (1,) else array
        if array.ndim == 1 and array.dtype != object:
            return array
        values = array.tolist()
    if set(map(type, values)) in ({int}, {float}, {bool}):
        return as_array(values, name)
    if not is_hashable(tuple(values)):
        values = list(map(_as_label, values))
    return np.fromiter(values, object, len(values))


def _as_label(value: Any) -> Hashable:
    value = value.tolist() if hasattr(value, "tolist") else value
    label = tuple(map(_as_label, value)) if isinstance(value, list | tuple) else value
    if not is_hashable(label):
        raise InvalidModel(f"the table holds {show(value)}; a label is a number, text or a tuple.")
    return label


def _sampled_cells(column: Any) -> set[str]:
    """Enough of an unread column's distinct entries, as text, to tell what it holds."""
    array = np.asarray(column) if hasattr(column, "__array__") else None
    if array is not None and array.dtype != object:
        return set(sorted_codes(array.ravel())[0][:100].astype(str).tolist()) - {"nan", ""}
    entries = column if array is None else array.ravel().tolist()
    scalars = str | Number | np.generic
    is_column = isinstance(entries, list | tuple | range)
    return {str(x) for x in entries if isinstance(x, scalars)} - {"nan", ""} if is_column else set()


def distinct_entries(column: Array) -> tuple[list[Any], Array]:
    """The distinct entries, and each entry's position among them."""
    if column.dtype == object:
        return distinct_codes(column.tolist())
    values, codes = sorted_codes(column)
    return values.tolist(), codes


def _is_missing(value: Any) -> bool:
    """None, NaN, or pandas' NA, which is neither equal nor unequal to itself."""
    return value is None or not isinstance(same := value == value, bool | np.bool_) or not same


def _require_one_spelling(labels: list[Any], names: list[str]) -> None:
    texts = {label for label in labels if isinstance(label, str)}
    for label in labels if texts else ():
        if not isinstance(label, str) and str(_whole(label)) in texts:
            raise InvalidModel(
                f"the labels in {show(names)} include both {show(label)} and the text "
                f"{show(str(_whole(label)))}. Give them one type, as with .astype(str)."
            )


def _whole(label: Any) -> Any:
    """A gap in a column of integers makes pandas hold them as floats."""
    return int(label) if isinstance(label, float) and label.is_integer() else label
