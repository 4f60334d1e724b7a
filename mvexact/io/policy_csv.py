"""Policies as text: a list of rows, a table under the actions' labels, or bare cells."""

import re
from collections.abc import Container, Hashable, Sequence

import numpy as np

from mvexact.arithmetic.systems import Array, System, show
from mvexact.errors import InvalidFile
from mvexact.io.cells import fold, is_comment, is_number, label_cell, label_cells, read_label
from mvexact.io.csv_table import (
    SEPARATORS,
    CsvTable,
    Header,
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
from mvexact.model.validation import list_labels, require_non_negative, require_unit_sums

COLUMNS = {
    "state": ("idstate", "idstatefrom", "state"),
    "action": ("idaction", "action"),
    "probability": ("probability", "prob"),
}


def read_policy_csv(mdp: MDP, text: str) -> Array:
    """(S, A) probabilities, or (S,) positions of actions."""
    return _PolicyText(mdp, text).read()


def policy_csv(mdp: MDP, probabilities: Array) -> str:
    """One row for each state and action that has a chance."""
    state, action = np.nonzero(probabilities)
    ids = label_cells(mdp.states, ".npy")[state], label_cells(mdp.actions, ".npy")[action]
    rows = zip(*ids, to_readable(probabilities[state, action]), strict=True)
    return csv_text(list(COLUMNS), rows)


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

    def in_column(self, table: CsvTable, column: int) -> Array:
        cells, (codes,) = table.distinct([column])
        positions: Array = np.array(list(map(self.find, cells)))[codes]
        if positions.min() < 0:
            raise self.unknown(table.quote(int(positions.argmin()), column))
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

    def read(self) -> Array:
        if header := find_header(self.text, lambda cells: "action" in self._named(cells)):
            return self._from_list(self._table(header))
        if header := find_header(self.text, self._names_each_action):
            return self._from_matrix(self._table(header), self._action_columns(header.names))
        return self._from_bare_cells()

    def _table(self, header: Header) -> CsvTable:
        return CsvTable(header, self.names).require_rows()

    def _named(self, cells: list[str]) -> dict[str, int]:
        columns = find_columns(cells, COLUMNS)
        # Split at its spaces, a title such as "best action" would pass for a header.
        return columns if len(columns) > 1 or not any(cells[:-1]) else {}

    def _action_columns(self, header: list[str]) -> list[int]:
        """The column of each action, or none unless each has just one."""
        found = list(map(self.actions.find, header))
        columns = sorted((action, column) for column, action in enumerate(found) if action >= 0)
        is_complete = [action for action, _ in columns] == list(range(self.mdp.n_actions))
        return [column for _, column in columns] if is_complete else []

    def _names_each_action(self, cells: list[str]) -> bool:
        columns = self._action_columns(cells)
        if not columns:
            return False
        if len(cells) > len(columns):
            return not cells[0] or "state" in find_columns(cells, COLUMNS)
        # A row of labels may be data instead: 0,1 as probabilities, or a list of actions.
        return len(self._bare_rows) > self.mdp.n_states and len(cells) > 1

    def _from_list(self, table: CsvTable) -> Array:
        columns = self._named(table.header.names)
        require_single(table.header.names, columns.values())
        _require_all_read(table, columns.values())
        state = self._row_states(table)
        action = self.actions.in_column(table, columns["action"])
        if "probability" not in columns:
            _require_once(table, state, columns["action"], "state, with no probability column")
            return self._filled(state, action, np.ones(len(state), dtype=int))
        _require_once(table, state * self.mdp.n_actions + action, columns["action"], "pair")
        return self._filled(state, action, self._numbers(table, [columns["probability"]])[0])

    def _from_matrix(self, table: CsvTable, columns: list[int]) -> Array:
        _require_all_read(table, [*columns, find_columns(table.header.names, COLUMNS).get("state")])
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
        """Each row's state: from its column, or a first column with no name, or else by order."""
        named = find_columns(table.header.names, COLUMNS)
        if "state" in named or (any(table.header.names) and not table.header.names[0]):
            return self.states.in_column(table, named.get("state", 0))
        if len(table) != self.mdp.n_states:
            raise InvalidFile(
                f"it has {len(table)} rows and no state column, but the model has "
                f"{self.mdp.n_states} states. Give one row for each, or add that column."
            )
        return np.arange(len(table))

    def _numbers(self, table: CsvTable, columns: list[int]) -> Array:
        numbers = table.numbers(columns, self.system is System.EXACT)
        require_non_negative(numbers, lambda at: table.place(at[1], columns[at[0]]))
        return numbers

    def _filled(self, state: Array, action: Array, probability: Array) -> Array:
        """(S, A). A state with only one action need not be listed."""
        mdp = self.mdp
        if self.system is System.EXACT:
            require_summable(probability, state)
        unlisted = np.bincount(state, minlength=mdp.n_states) == 0
        undecided = unlisted & (mdp.available.sum(axis=1) > 1)
        if undecided.any():
            raise InvalidFile(f"there is no row for {list_labels(mdp.states, undecided)}. Add one.")
        policy: Array = (mdp.available & unlisted[:, None]).astype(np.result_type(probability, int))
        policy[state, action] = probability
        require_unit_sums(
            self.system.convert(policy, "policy").sum(axis=1),
            self.system,
            lambda at: f"state {show(mdp.states[at[0]])}",
            policy.__getitem__,
        )
        return policy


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
