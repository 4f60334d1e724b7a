"""The columns that transition tables and logs share: states, actions and the flag that ends."""

import re
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

import numpy as np

from mvexact.arithmetic.systems import Array, Mask, show
from mvexact.errors import InvalidFile, LimitExceeded
from mvexact.io.cells import (
    flag_in,
    fold,
    is_missing,
    is_number,
    is_zero_padded,
    label_as_written,
    read_label,
)
from mvexact.io.columns import STANDARD_HEADER
from mvexact.io.csv_table import CsvTable, Header, column_key, trimmed
from mvexact.model.table import mask_of

# A model's arrays have an entry for each state and action, whether or not it is available.
MAX_UNUSED_PAIRS, MAX_PAIRS_PER_ROW = 10_000_000, 100
_GAPS = "none", "missing", "unknown", "error", "tbd"


class Steps(NamedTuple):
    """Each row's positions among the labels. A terminated row's successor may be −1."""

    states: list[Any]
    actions: list[Any]
    state: Array
    action: Array
    successor: Array
    terminated: Mask

    def require_size(self) -> "Steps":
        rows, states, actions = len(self.state), len(self.states), len(self.actions)
        if states * actions > MAX_UNUSED_PAIRS + MAX_PAIRS_PER_ROW * rows:
            raise LimitExceeded(
                f"{rows:,} rows name {states:,} states and {actions:,} actions, so nearly no pair "
                "is available. Number the actions from 0 in every state."
            )
        return self


class Log(NamedTuple):
    steps: Steps
    reward: Array
    ignored_columns: list[str]


def logged_endings(names: list[str], columns: dict[str, int], flags: Callable[[str], Mask]) -> Mask:
    """Beside a column of truncations, "done" means terminated or truncated."""
    ended = flags("terminated")
    if "terminated" in columns and column_key(names[columns["terminated"]]) in ("done", "dones"):
        return ended & ~flags("truncated")
    return ended


def read_steps(
    table: CsvTable,
    columns: dict[str, int],
    terminated: Mask,
    as_written: bool,
    rows: Mask | slice = slice(None),
) -> Steps:
    pair, ended = [columns["state"], columns["next_state"]], terminated[rows]
    cells, codes = table.distinct(pair)
    codes = without_blank_endings(
        codes, terminated, lambda code: _leads_nowhere(cells[code], as_written)
    )
    states, (state, successor) = _labelled(table, pair, cells, codes, rows, as_written)
    actions, action = [0], np.zeros(len(state), dtype=int)
    if "action" in columns:
        actions, action = read_ids(table, columns["action"], as_written, rows)
    return Steps(states, actions, state, action, successor, ended).require_size()


def without_blank_endings(codes: Array, ended: Mask, is_blank: Callable[[int], bool]) -> Array:
    """Codes of (states, successors), with −1 where a terminated row leads to a blank, no state."""
    state, successor = codes
    is_nowhere = mask_of(successor[ended], codes.max() + 1)
    is_nowhere[state] = False
    is_nowhere[is_nowhere] = list(map(is_blank, np.flatnonzero(is_nowhere).tolist()))
    return np.array([state, np.where(ended & is_nowhere[successor], -1, successor)])


def _leads_nowhere(cell: str, as_written: bool) -> bool:
    if as_written:
        return not cell.strip()
    return is_missing(cell) or fold(read_label(cell)) in (-1, "-", "none")


def read_ids(
    table: CsvTable, column: int, as_written: bool, rows: Mask | slice = slice(None)
) -> tuple[list[Any], Array]:
    """A column's labels, and each row's position among them."""
    cells, codes = table.distinct([column])
    labels, (positions,) = _labelled(table, [column], cells, codes, rows, as_written)
    return labels, positions


def _labelled(
    table: CsvTable,
    columns: list[int],
    cells: list[str],
    codes: Array,
    rows: Mask | slice,
    as_written: bool,
) -> tuple[list[Any], Array]:
    """The labels in these rows, and their positions. The code −1 stays."""
    chosen = codes[:, rows]
    used = np.flatnonzero(np.bincount(chosen.ravel() + 1)[1:]).tolist()
    read = label_as_written if as_written else read_label
    label_of: dict[str, Any] = {cells[code]: read(cells[code]) for code in used}
    blanks = ((cell, "which is missing. Fill it in") for cell, x in label_of.items() if x == "")
    if fault := next(blanks, None) or (None if as_written else label_fault(label_of)):
        column, row = np.argwhere(codes == cells.index(fault[0]))[0]
        way_out = ", or pass as_written=True" * bool(fault[0].strip())
        raise InvalidFile(f"{table.quote(row, columns[column])}, {fault[1]}{way_out}.")
    labels = list(dict.fromkeys(label_of.values()))
    are_numbers = not any(map(_is_name, labels))
    if are_numbers:
        labels.sort(key=lambda label: int(label) if isinstance(label, str) else label)
    position = {label: index for index, label in enumerate(labels)}
    positions = np.array([*(position.get(label_of.get(cell), -1) for cell in cells), -1])
    return with_padding(labels), positions[chosen]


def with_padding(labels: list[Any]) -> list[Any]:
    """Beside 01, the id 10 is text too."""
    is_padded = any(isinstance(label, str) and is_zero_padded(label) for label in labels)
    return list(map(str, labels)) if is_padded else labels


def _is_name(label: Hashable) -> bool:
    return isinstance(label, str) and not is_zero_padded(label)


def label_fault(label_of: dict[str, Any]) -> tuple[str, str] | None:
    """A cell that is more likely a slip than a state or action of its own, and why."""
    names: dict[str, str] = {}
    numbers: dict[Hashable, str] = {}
    for cell, label in label_of.items():
        if not _is_name(label):
            twin = numbers.setdefault(label, cell)
            if twin is not cell and _digits(twin) != _digits(cell):
                return cell, f"the same number as {show(twin)}. Spell them alike"
        elif is_missing(label):
            return cell, "which marks a missing value. Fill it in"
        elif (near := label_of[names.setdefault(str(fold(label)).strip("."), cell)]) != label:
            return cell, f"which is nearly {show(near)}. Spell them alike"
    # A word among numbers, such as end, is no slip of the hand.
    slips = [cell for key, cell in names.items() if not re.fullmatch(r"[^\W\d]{3,}", key)]
    slips += [names[gap] for gap in _GAPS if gap in names]
    if slips and numbers:
        kinds = slips, list(numbers.values())
        (odd, *_), (usual, *_) = kinds if len(names) <= len(numbers) else kinds[::-1]
        return odd, f"among ids such as {show(label_of[usual])}. Use only numbers or only names"
    return None


def _digits(number: str) -> str:
    """What tells two ids apart. 1.0 is 1, but 1.1 and 1.10, or 1e1 and 10, may well be two."""
    return re.sub(r"\.0*(e\+00)?$", "", str(fold(number)).replace("−", "-"))


def read_flags(table: CsvTable, column: int | None) -> Mask:
    if column is None:
        return np.zeros(len(table), dtype=bool)
    cells, (codes,) = table.distinct([column])
    flags = list(map(flag_in, cells))
    if None in flags:
        row = int(np.argmax(codes == flags.index(None)))
        raise InvalidFile(f"{table.quote(row, column)}; write true or false.")
    return np.asarray(np.array(flags)[codes])


def read_rows(header: Header, columns: dict[str, int]) -> CsvTable:
    table = _with_hashed_rows(header, columns).require_rows()
    _require_no_remark(table, columns)
    return table


def _with_hashed_rows(header: Header, columns: dict[str, int]) -> CsvTable:
    """A complete row that begins with # is data or a comment, as the other rows show."""
    table = CsvTable(header)
    complete = {
        line: row
        for line, row in table.comments.items()
        if max(columns.values()) < len(trimmed(row)) <= len(header.names)
        and all(is_number(row[columns[x]]) for x in ("probability", "reward") if x in columns)
    }
    if not complete:
        return table
    states, quoted = [columns["state"], columns["next_state"]], _quoted_cells(header)
    alike = states if 0 in states else [0] if 0 in columns.values() else []
    ids = {read_label(cell) for column in alike for cell in set(table.cells(column))}
    if columns["state"] == 0:
        ids |= {read_label(row[columns["next_state"]]) for row in complete.values()}
    are_numbers = bool(ids) and not any(map(_is_name, ids))
    has_hashes = any(str(label).startswith("#") for label in ids)
    data = set()
    for line, row in complete.items():
        bare = read_label(row[0].strip('# "'))
        # Files were once saved with a leading # bare, but never with a bare 1 as a probability.
        is_saved = tuple(header.names) == STANDARD_HEADER and not row[3].isdigit()
        if row[0] in quoted or read_label(row[0]) in ids:
            data.add(row[0])
        elif bare in ids or (are_numbers and not _is_name(bare)):
            continue
        elif has_hashes or is_saved:
            data.add(row[0])
        else:
            raise InvalidFile(
                f"line {line} begins with {show(row[0])}, and may be data or a comment. Put that "
                "cell in double quotes to keep the row, or else delete the line."
            )
    return CsvTable(header, data) if data else table


def _require_no_remark(table: CsvTable, columns: dict[str, int]) -> None:
    """Refuse an id such as `a # loop` at the end of a row, unless it is quoted or known."""
    last = len(table.header.names) - 1
    ids = [columns[role] for role in ("state", "action", "next_state") if role in columns]
    if last in ids and table.holds("#", [last]):
        known = _quoted_cells(table.header).union(*(table.cells(at) for at in ids if at != last))
        for row, cell in enumerate(table.cells(last)):
            if "#" in cell.lstrip("'#") and cell not in known:
                raise InvalidFile(
                    f"{table.quote(row, last)}, which may end in a comment. Put the cell in "
                    "double quotes if it is all one id, or else give the comment its own line."
                )


def _quoted_cells(header: Header) -> set[str]:
    return {cell.replace('""', '"') for cell in re.findall(r'"((?:[^"\n]|"")*)"', header.body)}
