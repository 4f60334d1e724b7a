"""Policies as text: a list of rows, a table under the actions' labels, or bare cells."""

import re
from collections.abc import Container, Hashable, Sequence
from typing import Any

import numpy as np

from mvexact.arithmetic.systems import Array, Mask, System, show
from mvexact.errors import InvalidFile
from mvexact.io.cells import (
    fold,
    is_comment,
    is_number,
    label_cell,
    label_cells,
    read_label,
)
from mvexact.io.csv_table import (
    SEPARATORS,
    CsvTable,
    Header,
    below,
    column_key,
    csv_text,
    find_columns,
    find_header,
    is_index,
    require_single,
    rows_of,
    split,
    trimmed,
)
from mvexact.io.plain import require_summable, to_readable
from mvexact.lazy import lazy
from mvexact.model.mdp import MDP
from mvexact.model.policies import with_end_states
from mvexact.model.table import mask_of
from mvexact.model.time_varying import TimeVaryingPolicy
from mvexact.model.validation import list_labels, require_non_negative, require_unit_sums

COLUMNS = {
    "state": ("idstate", "idstatefrom", "state", "states", "s"),
    "action": ("idaction", "action", "actions"),
    "probability": ("probability", "probabilities", "prob"),
}
_TIME = {"time": ("time", "timestep", "t")}
# What the results of `evaluate` and `optimize` are called, so that their table can be read back.
_RESULT = re.compile("value|advantage|volatility|variance|distribution|occupancy|^bias$|^gain$")


def read_policy_csv(mdp: MDP, text: str) -> Array | TimeVaryingPolicy:
    """(S, A) probabilities, (S,) positions of actions, or a policy for each time."""
    return _PolicyText(mdp, text).read()


def policy_csv(mdp: MDP, policy: Array, has_time: bool) -> str:
    """One row for each action that has a chance, from probabilities or from actions' positions."""
    is_chosen = policy.ndim == 1 + has_time
    if is_chosen:
        *times, state = np.indices(policy.shape).reshape(policy.ndim, -1)
        action, chances = policy.ravel(), []
    else:
        *times, state, action = np.nonzero(policy)
        chances = [to_readable(policy[(*times, state, action)])]
    ids = label_cells(mdp.states, ".npy")[state], label_cells(mdp.actions, ".npy")[action]
    header = ["time"] * has_time + list(COLUMNS)[: 3 - is_chosen]
    return csv_text(header, zip(*(time.tolist() for time in times), *ids, *chances, strict=True))


class _Labels:
    """Finds a model's labels in cells: as written, or else whatever their case and spaces."""

    def __init__(self, labels: Sequence[Hashable], kind: str) -> None:
        self.labels, self.kind = labels, kind

    @lazy
    def _read(self) -> list[Hashable]:
        return [x if type(x) is int else read_label(label_cell(x)) for x in self.labels]

    @lazy
    def _written(self) -> dict[Hashable, int]:
        return _unique_positions(self._read)

    @lazy
    def _folded(self) -> dict[Hashable, int]:
        return _unique_positions(list(map(fold, self._read)))

    def find(self, cell: str) -> int:
        """The position of the one label that fits, or −1."""
        position = self._written.get(label := read_label(cell))
        return self._folded.get(fold(label), -1) if position is None else position

    def in_column(self, table: CsvTable, column: int, optional: Mask | bool = False) -> Array:
        """Each row's position; −1 where it is `optional` and names none."""
        cells, (codes,) = table.distinct([column])
        positions: Array = np.array(list(map(self.find, cells)))[codes]
        if (wrong := (positions < 0) & ~np.asarray(optional)).any():
            raise self.unknown(table.quote(int(wrong.argmax()), column))
        return positions

    @lazy
    def parts(self) -> int:
        """How many columns pandas spreads a label over: its length if all are such tuples."""
        lengths = {len(label) if isinstance(label, tuple) else 1 for label in self.labels}
        return max(lengths.pop(), 1) if len(lengths) == 1 else 1

    def in_first_columns(self, table: CsvTable) -> Array:
        tuples: Any = self.labels
        known = _unique_positions([tuple(read_label(label_cell(x)) for x in t) for t in tuples])
        rows = zip(*(map(read_label, table.cells(at)) for at in range(self.parts)), strict=True)
        positions = np.array([known.get(row, -1) for row in rows])
        if positions.min() < 0:
            raise self.unknown(f"{table.quote(int(positions.argmin()), 0)} and begins a tuple")
        return positions

    def unknown(self, quoted_cell: str) -> InvalidFile:
        return InvalidFile(
            f"{quoted_cell}, which does not name one of the model's {self.kind}, "
            f"{list_labels(self.labels)}. CSV files go by label, and .npy files by position."
        )


def _unique_positions(keys: list[Hashable]) -> dict[Hashable, int]:
    positions: dict[Hashable, int] = {}
    for position, key in enumerate(keys):
        positions[key] = -1 if key in positions else position
    return positions


class _PolicyText:
    """The layouts of a policy's CSV file."""

    def __init__(self, mdp: MDP, text: str) -> None:
        self.mdp, self.text = mdp, text
        self.states, self.actions = _Labels(mdp.states, "states"), _Labels(mdp.actions, "actions")
        self.system = System.FLOAT if mdp.system is System.FLOAT else System.EXACT
        self.names = {label for label in mdp.states + mdp.actions if isinstance(label, str)}

    def read(self) -> Array | TimeVaryingPolicy:
        if header := find_header(self.text, lambda cells: "action" in self._named(cells)):
            return self._from_list(self._table(header))
        if header := find_header(self.text, self._names_each_action):
            return self._from_matrix(self._table(header), self._action_columns(header.names))
        if header := self._series_header():
            return self._from_list(self._table(header))
        return self._from_bare_cells()

    def _table(self, header: Header) -> CsvTable:
        return CsvTable(header, self.names).require_rows()

    def _named(self, cells: list[str]) -> dict[str, int]:
        columns = find_columns(cells, COLUMNS)
        # Split at its spaces, a title such as "best action" would pass for a header.
        is_header = len(columns) > 1 or not any(cells[:-1]) or len(self._state_columns(cells)) > 1
        return columns if is_header else {}

    def _state_columns(self, names: list[str]) -> list[int]:
        """The column that is named so; or the first ones, if they are the index of a frame."""
        if (named := find_columns(names, COLUMNS).get("state")) is not None:
            return [named]
        keys = list(map(column_key, names[: self.states.parts]))
        fields = getattr(self.mdp.states[0], "_fields", ())
        if 1 < len(keys) < len(names) and any(names):
            usual = [""] * len(keys), [f"state{at}" for at in range(len(keys))], ["row", "column"]
            if keys in (*usual, list(map(column_key, fields))):
                return list(range(len(keys)))
        return [0] if any(names) and not names[0] else []

    def _action_columns(self, header: list[str]) -> list[int]:
        """The column of each action, or none unless each has just one."""
        found = list(map(self.actions.find, header))
        columns = sorted((action, column) for column, action in enumerate(found) if action >= 0)
        if [action for action, _ in columns] == list(range(self.mdp.n_actions)):
            return [column for _, column in columns]
        keys = list(map(column_key, header))
        # R counts columns as V1 or X1, and pandas from 0, which only an index tells from data.
        for mark, first in [("v", 1), ("x", 1)] + [("", 0)] * bool(self._state_columns(header)):
            counted = [f"{mark}{first + action}" for action in range(self.mdp.n_actions)]
            if not columns and all(keys.count(key) == 1 for key in counted):
                return list(map(keys.index, counted))
        return []

    def _names_each_action(self, cells: list[str]) -> bool:
        columns = self._action_columns(cells)
        if not columns:
            return False
        if len(cells) > len(columns):
            return bool(self._state_columns(cells))
        # A row of labels may be data instead: 0,1 as probabilities, or a list of actions.
        is_numeric = is_number(cells[0]) or self._is_action(cells[0])
        return len(cells) > 1 and (not is_numeric or len(self._bare_rows) > self.mdp.n_states)

    def _series_header(self) -> Header | None:
        """Of states beside one more column under any name, as a Series or an R vector is saved."""

        def is_series(cells: list[str]) -> bool:
            is_name = cells[-1] == "0" or not is_number(cells[-1])
            return is_name and self._state_columns(cells) == list(range(len(cells) - 1)) != []

        if header := find_header(self.text, is_series):
            return header._replace(names=[*header.names[:-1], "action"])
        rows = [(line, trimmed(row)) for line, row in rows_of(self.text, self._separator)]
        pairs = [(line, row) for line, row in rows if len(row) == 2 and self._is_action(row[1])]
        states = {self.states.find(row[0]) for _, row in pairs}
        are_chances = self.mdp.n_actions == 2 and all(
            {read_label(cell) for cell in row} == {0, 1} for _, row in pairs
        )
        if len(states - {-1}) < max(len(pairs), self.mdp.n_states) or are_chances:
            return None
        line = pairs[0][0] - 1
        return Header(["state", "action"], self._separator, line, below(self.text, line))

    def _from_list(self, table: CsvTable) -> Array | TimeVaryingPolicy:
        mdp, names = self.mdp, table.header.names
        columns = self._named(names) | find_columns(names, _TIME)
        require_single(names, columns.values())
        results = [at for at, name in enumerate(names) if _RESULT.search(column_key(name))]
        _require_all_read(table, [*columns.values(), *self._state_columns(names), *results])
        state = self._row_states(table)
        action = self.actions.in_column(table, columns["action"], mdp.end_states[state])
        time = _times(table, columns["time"]) if "time" in columns else np.zeros_like(state)
        key = time * mdp.n_states + state
        if "probability" in columns:
            _require_once(table, key * (mdp.n_actions + 1) + action + 1, columns["action"], "pair")
            probability = self._numbers(table, [columns["probability"]])[0]
        else:
            _require_once(table, key, columns["action"], "state, with no probability column")
            probability = np.ones(len(state), dtype=int)
        rules = []
        order = np.argsort(time, kind="stable")
        for now, rows in enumerate(np.split(order, np.cumsum(np.bincount(time))[:-1])):
            rows, when = rows[action[rows] >= 0], f" at time {now}" * ("time" in columns)
            rule = self._filled(state[rows], action[rows], probability[rows], when)
            rules.append(rule if "probability" in columns else rule.argmax(axis=1))
        return TimeVaryingPolicy(rules) if "time" in columns else rules[0]

    def _from_matrix(self, table: CsvTable, columns: list[int]) -> Array:
        _require_all_read(table, [*columns, *self._state_columns(table.header.names)])
        state = self._row_states(table)
        _require_once(table, state, 0, "state")
        action, state = np.meshgrid(np.arange(len(columns)), state, indexing="ij")
        return self._filled(state.ravel(), action.ravel(), self._numbers(table, columns).ravel())

    @lazy
    def _separator(self) -> str:
        last = self.text.rstrip("`\n\t ,;|").rpartition("\n")[2]
        if not self._is_action(last.strip('"')):
            for mark in SEPARATORS:
                if len(split(last, mark)) > 1:
                    return mark
        # One column: its separator can only trail, and a name may hold commas.
        return "," if re.search(r"(?m), *$", self.text) else ";"

    def _is_action(self, cell: str) -> bool:
        return self.actions.find(cell) >= 0

    @lazy
    def _bare_rows(self) -> list[tuple[int, list[str]]]:
        """The rows from the first that begins with a number or an action."""
        rows = [
            (line, row)
            for line, row in rows_of(self.text, self._separator)
            if row[0] in self.names or not is_comment(row[0])
        ]
        for start, (_, row) in enumerate(rows):
            if row == ["0"] and len(rows) - start > self.mdp.n_states and not self._is_action("0"):
                continue  # what pandas calls a Series that has no name
            if is_number(row[0]) or self._is_action(row[0]):
                # If a row is lacking, the one above is no title, and its bad cell should be named.
                is_short = start > 0 and len(rows) - start == self.mdp.n_states - 1 > 1
                return rows[start - is_short :]
        return []

    def _from_bare_cells(self) -> Array:
        (states, actions), rows = self.mdp.table.shape, self._bare_rows
        line, first = rows[0] if rows else (1, [])
        cells = trimmed(first)
        if len(rows) == 1 and len(cells) == states > 1:
            chosen = np.array(list(map(self.actions.find, cells)))
            if chosen.min() < 0:
                raise self.actions.unknown(
                    f"a cell on line {line} is {show(cells[chosen.argmin()])}"
                )
            return chosen
        # An action's name may have remarks beside it.
        has_remarks = not any(map(is_number, cells)) and not any(map(self._is_action, cells[1:]))
        is_list = len(cells) == 1 or has_remarks
        if len(rows) != states or not (is_list or len(cells) == actions):
            raise InvalidFile(
                f"from line {line} on it has {len(rows)} rows of {len(cells)} cells, and no header "
                f"that fits. Give {states} rows of {actions} probabilities or of one action, or "
                "the header state,action,probability, or one that names each action."
            )
        *above, body = self.text.split("\n", line - 1)
        if not is_list and any(len(split(x, self._separator)) == actions for x in above[-1:]):
            self._require_no_other_header(above[-1], line - 1)
        table = self._table(Header([""] * len(cells), self._separator, line - 1, body))
        if not is_list or (actions == 1 and not self._is_action(cells[0])):
            return self._from_matrix(table, list(range(actions)))
        return self.actions.in_column(table, 0)

    def _require_no_other_header(self, text: str, line: int) -> None:
        if not text.startswith("#") and text.strip(f"- {self._separator}"):
            raise InvalidFile(
                f"line {line}, {show(text)}, does not name the model's actions, "
                f"{list_labels(self.mdp.actions)}. Name them, or delete the line."
            )

    def _row_states(self, table: CsvTable) -> Array:
        """Each row's state: from its columns, or else by order."""
        columns = self._state_columns(table.header.names)
        if len(columns) > 1:
            return self.states.in_first_columns(table)
        if columns and (table.header.names[columns[0]] or not self._only_counts_rows(table)):
            return self.states.in_column(table, columns[0])
        if len(table) != self.mdp.n_states:
            raise InvalidFile(
                f"it has {len(table)} rows and no state column, but the model has "
                f"{self.mdp.n_states} states. Give one row for each, or add that column."
            )
        return np.arange(len(table))

    def _only_counts_rows(self, table: CsvTable) -> bool:
        """Whether the first column has pandas' or R's row numbers, which are not the states."""
        counts: Any = [list(range(first, first + self.mdp.n_states)) for first in (0, 1)]
        is_count = list(map(read_label, table.cells(0))) in counts
        return is_count and min(map(self.states.find, table.cells(0))) < 0

    def _numbers(self, table: CsvTable, columns: list[int]) -> Array:
        numbers = table.numbers(columns, self.system is System.EXACT)
        require_non_negative(numbers, lambda at: table.place(at[1], columns[at[0]]))
        return numbers

    def _filled(self, state: Array, action: Array, probability: Array, when: str = "") -> Array:
        """(S, A). An end state, or a state with only one action, need not be listed."""
        mdp = self.mdp
        if self.system is System.EXACT:
            require_summable(probability, state)
        unlisted = ~mask_of(state, mdp.n_states)
        undecided = unlisted & (mdp.available.sum(axis=1) > 1) & ~mdp.end_states
        if undecided.any():
            lacking = list_labels(mdp.states, undecided)
            raise InvalidFile(f"there is no row for {lacking}{when}. Add one.")
        policy = np.zeros(mdp.table.shape, np.result_type(probability, int))
        policy[unlisted, mdp.available[unlisted].argmax(axis=1)] = 1
        policy[state, action] = probability
        policy = with_end_states(mdp, policy)
        require_unit_sums(
            self.system.convert(policy, "policy").sum(axis=1),
            self.system,
            lambda at: f"state {show(mdp.states[at[0]])}{when}",
            policy,
        )
        return policy


def _times(table: CsvTable, column: int) -> Array:
    """Each row's time. Every one from 0 to the last must have rows."""
    cells, (codes,) = table.distinct([column])
    times = list(map(read_label, cells))
    valid = range(len(set(times)))
    if wrong := [code for code, time in enumerate(times) if time not in valid]:
        raise InvalidFile(
            f"{table.quote(int(np.argmax(codes == wrong[0])), column)}; number the times from 0, "
            "and leave none out."
        )
    return np.asarray(np.array(times)[codes])


def _require_all_read(table: CsvTable, read: Container[int | None]) -> None:
    """Another column may hold remarks, but its numbers could be the probabilities."""
    names = table.header.names
    for column, cells in table.other_columns(read):
        if any(map(is_number, cells)) and not is_index(names, column):
            raise InvalidFile(
                f"the column {show(names[column] or column + 1)} would not be read. Delete it, or "
                "use the header state,action,probability."
            )


def _require_once(table: CsvTable, keys: Array, column: int, what: str) -> None:
    repeated = np.ones(len(keys), dtype=bool)
    repeated[np.unique(keys, return_index=True)[1]] = False
    if repeated.any():
        quoted = table.quote(int(repeated.argmax()), column)
        raise InvalidFile(f"{quoted}, in a second row for its {what}. Keep one.")
