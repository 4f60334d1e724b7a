"""Logs of observed steps, in a CSV file or in columns, and their empirical model."""

import os
from collections import deque
from collections.abc import Callable, Hashable, Mapping
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from mvexact.arithmetic.systems import Array, Mask, System, as_array, has_symbols, is_pandas, show
from mvexact.errors import InvalidFile, InvalidModel
from mvexact.io.atomic import read_path
from mvexact.io.cells import flag_in
from mvexact.io.columns import LOG, ColumnChoice, Columns, name_header
from mvexact.io.csv_table import column_key
from mvexact.io.reading import blamed_on, read_text
from mvexact.io.steps import Steps, read_flags, read_rows, read_steps, without_blank_endings
from mvexact.model.building import choose_system
from mvexact.model.frames import labels_at
from mvexact.model.mdp import MDP
from mvexact.model.nested import is_blank
from mvexact.model.table import OutcomeTable, distinct_codes, mask_of, require_size, sorted_codes
from mvexact.model.validation import (
    in_natural_order,
    is_hashable,
    list_labels,
    masked_entries,
    read_choice,
    read_flag,
    reported_as,
)

_TRAJECTORY_FIELDS = "states", "actions", "rewards", "next_states", "terminated"


class Log(NamedTuple):
    steps: Steps
    reward: Array
    ignored_columns: list[str]


def read_log(
    table: Any,
    discount: Any,
    initial: Any,
    start: Hashable | None,
    exact: bool | None,
    columns: Columns | None,
    unexplored: str,
    as_written: bool,
) -> tuple[MDP, list[str]]:
    """What `MDP.from_samples` gives, and the names of the columns that were not read."""
    read_choice(unexplored, "unexplored", ("error", "absorbing", "drop"))
    exact = None if exact is None else read_flag(exact, "exact")
    is_file = isinstance(table, str | os.PathLike)
    with blamed_on(read_path(table)) if is_file else reported_as(InvalidModel):
        if not is_file and isinstance(columns, Mapping):  # a DataFrame may number its columns
            columns = {role: str(x) if isinstance(x, int) else x for role, x in columns.items()}
        choice = ColumnChoice(columns, LOG)
        if is_file:
            text = read_text(read_path(table), "a log from a CSV file, or from a DataFrame")
            log = _from_csv(text, choice, exact, read_flag(as_written, "as_written"))
        else:
            log = _from_columns(_columns_of(table), choice)
        if has_symbols(discount, initial):
            exact = exact is not False
        is_exact = choose_system([log.reward], [], exact) is not System.FLOAT
        steps, reward = _explored(log, unexplored)
        if initial is None and start is None:
            is_left = mask_of(steps.state, len(steps.states))
            share: Any = Fraction(1, int(is_left.sum())) if is_exact else 1 / is_left.sum()
            initial = is_left * share
        mdp = MDP.from_outcomes(
            _counted(steps, reward, is_exact),
            discount,
            initial,
            start=start,
            states=steps.states,
            actions=steps.actions,
            exact=is_exact,
        )
    return mdp, log.ignored_columns


def _from_csv(text: str, choice: ColumnChoice, exact: bool | None, as_written: bool) -> Log:
    if (header := choice.header_in(text)) is None:
        raise InvalidFile(
            f"no header was found, and the file begins with {show(text.lstrip()[:200])}. Make "
            "state,action,reward,next_state its first line, or name its columns with columns= "
            "(--columns)."
        )
    columns = choice.positions(header.names, name_header(header))
    table = read_rows(header, columns)
    reward = np.zeros(len(table), dtype=int)
    if "reward" in columns:
        paid = [columns["reward"]]
        (reward,) = table.numbers(paid, table.has_fractions(paid) if exact is None else exact)
    ignored = choice.unread(header.names, table.other_columns(columns.values()), columns)
    ended = _ended(header.names, columns, lambda role: read_flags(table, columns.get(role)))
    return Log(read_steps(table, columns, ended, as_written), reward, ignored)


def _ended(names: list[str], columns: dict[str, int], flags: Callable[[str], Mask]) -> Mask:
    """Beside a column of truncations, "done" means terminated or truncated."""
    ended = flags("terminated")
    if "terminated" in columns and column_key(names[columns["terminated"]]) in ("done", "dones"):
        return ended & ~flags("truncated")
    return ended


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


def _from_columns(given: list[tuple[str, Any]], choice: ColumnChoice) -> Log:
    names = [name for name, _ in given]
    columns = choice.positions(names, f"the table, with the columns {show(names)},")
    known = {x: given[at][1] for x, at in columns.items() if isinstance(given[at][1], _Positions)}
    read = {role: _column(*given[at]) for role, at in columns.items()}
    rows = len(read["state"])
    for role, column in read.items():
        if len(column) != rows or not rows:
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
        values, codes = _distinct(read.get(role, np.zeros(rows, dtype=bool)))
        meant = [flag_in(str(value)) for value in values]
        refuse(role, np.array([x is None for x in meant])[codes], "it must be True or False")
        return np.asarray(np.array(meant, dtype=bool)[codes])

    def labelled(*roles: str) -> tuple[list[Any], Array]:
        kind = None if len({read[role].dtype for role in roles}) == 1 else object
        values, codes = _distinct(np.concatenate([read[role] for role in roles], dtype=kind))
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

    ended = _ended(names, columns, flags)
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
        masked_entries(values, f"the column {show(name)}")
        array = as_array(np.asarray(values), name)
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
        return set(map(str, np.unique(array)[:100].tolist())) - {"nan", ""}
    entries = column if array is None else array.ravel().tolist()
    scalars = str | int | float | np.generic
    is_column = isinstance(entries, list | tuple | range)
    return {str(x) for x in entries if isinstance(x, scalars)} - {"nan", ""} if is_column else set()


def _distinct(column: Array) -> tuple[list[Any], Array]:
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


def _explored(log: Log, unexplored: str) -> tuple[Steps, Array]:
    """The steps and rewards to count, given what to do about states that are never left."""
    steps = log.steps
    is_open = np.zeros(len(steps.states), dtype=bool)
    is_open[steps.successor[~steps.terminated]] = True
    is_open[steps.state] = False
    if not is_open.any() or unexplored == "absorbing":
        return steps, log.reward
    if unexplored == "error":
        raise InvalidModel(
            f"the log reaches {list_labels(steps.states, is_open)} without terminating, and never "
            "leaves, so what follows there is unknown. If episodes end there, mark those steps as "
            "terminated. Otherwise pass unexplored='drop' (--unexplored) to leave them out, or "
            "'absorbing' to stay there and pay 0, which may make it the best place to be."
        )
    kept = steps.terminated | _can_go_on(steps)[steps.successor]
    if not kept.any():
        raise InvalidModel("every step leads to a state that is never left. Log more steps.")
    state, action, successor, ended = (column[kept] for column in steps[2:])
    used, codes = sorted_codes(np.concatenate([state, successor, [-1]]) + 1)
    tried, action = sorted_codes(action)
    states = [steps.states[at - 1] for at in used[1:].tolist()]
    actions = [steps.actions[at] for at in tried.tolist()]
    state, successor = codes[:-1].reshape(2, -1) - 1
    return Steps(states, actions, state, action, successor, ended), log.reward[kept]


def _can_go_on(steps: Steps) -> Mask:
    """The states from which the log's steps lead to a cycle or to termination."""
    from scipy.sparse import csr_array
    from scipy.sparse.csgraph import connected_components, dijkstra

    size, goes_on = len(steps.states), ~steps.terminated
    edges = steps.successor[goes_on].astype(np.int32), steps.state[goes_on].astype(np.int32)
    backwards = csr_array((np.ones(len(edges[0])), edges), (size, size))
    components = connected_components(backwards, connection="strong")[1]
    is_safe = (np.bincount(components)[components] > 1) | (backwards.diagonal() > 0)
    is_safe[steps.state[steps.terminated]] = True
    if not is_safe.any():
        return np.asarray(is_safe)
    return np.asarray(np.isfinite(dijkstra(backwards, indices=is_safe.nonzero()[0], min_only=True)))


def _counted(steps: Steps, reward: Array, is_exact: bool) -> OutcomeTable:
    """One outcome for each distinct row. Rewards are never averaged."""
    shape = len(steps.states), len(steps.actions)
    require_size(shape, len(reward))
    pair = steps.state * shape[1] + steps.action
    move = sorted_codes((pair * (shape[0] + 1) + steps.successor + 1) * 2 + steps.terminated)[1]
    paid = _distinct(reward)[1] if reward.dtype == object else sorted_codes(reward)[1]
    outcome = sorted_codes(move * (paid.max() + 1) + paid)[1]
    counts = np.bincount(outcome)
    row = np.empty(len(counts), dtype=int)
    row[outcome] = np.arange(len(outcome))
    tries = np.bincount(pair)[pair[row]]
    if is_exact:
        shares = np.fromiter(map(Fraction, counts.tolist(), tries.tolist()), object, len(row))
    else:
        shares = counts / tries
    state, action, successor, ended = (column[row] for column in steps[2:])
    return OutcomeTable.from_rows(shape, state, action, shares, successor, reward[row], ended)
