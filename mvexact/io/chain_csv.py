"""A Markov chain as a square matrix, with labels above it, beside it, both or neither."""

import re
from collections.abc import Callable, Hashable
from itertools import compress, count, islice, takewhile
from operator import not_
from typing import Any

import numpy as np

from mvexact.arithmetic.systems import Array, show
from mvexact.errors import InvalidFile
from mvexact.io.cells import fold, is_comment, is_number, label_as_written, read_label
from mvexact.io.columns import MATRIX, ColumnChoice, Columns, name_header
from mvexact.io.csv_table import (
    MAX_HEADER_LINE,
    SEPARATORS,
    CsvTable,
    Header,
    below,
    column_key,
    first_lines,
    is_index,
    rows_of,
    split,
    trimmed,
)
from mvexact.io.model_csv import TransitionTable
from mvexact.io.plain import require_summable
from mvexact.io.steps import with_padding
from mvexact.model.table import OutcomeTable, offsets_from
from mvexact.model.validation import list_labels

_CELLS_SAMPLED = 20


class NoMatrix(InvalidFile):
    """The text is not even shaped like a matrix."""


def read_chain_csv(
    text: str, exact: bool | None, columns: Columns | None, as_written: bool
) -> TransitionTable:
    """By default the numbers are exact if one of them is a fraction."""
    matrix = _Matrix(_find_table(text), ColumnChoice(columns, MATRIX), as_written)
    table, size = matrix.table, len(matrix.table)
    states, entries = matrix.states_and_columns()
    numeric = entries + matrix.reward_column
    if matrix.has_header and matrix.label_column is not None:
        table.fill_blanks(entries, "0")  # the labels place each entry, and the sums check them
    exact = table.has_fractions(numeric) if exact is None else exact
    numbers = table.numbers(numeric, exact)
    chances = numbers[:size].T
    # The diagonal keeps a row of zeros from passing for an end state.
    state, successor = np.nonzero((chances != 0) | np.eye(size, dtype=bool))
    if exact:
        require_summable(chances[state, successor], state)
    outcomes = OutcomeTable(
        (size, 1),
        offsets_from(np.bincount(state)),
        chances[state, successor],
        successor,
        numbers[size][state] if matrix.reward_column else np.zeros_like(state),
        np.zeros(len(state), dtype=bool),
    )
    return TransitionTable(outcomes, states, [0], exact, matrix.ignored, len(numeric) > size)


def _find_table(text: str) -> CsvTable:
    """The rows of numbers, under their header, or under blank names if they have none."""
    lines = [line for line in first_lines(text) if not line.startswith("# ")]
    separator = max(SEPARATORS, key=lambda mark: _fit(lines, mark))
    rows = [
        (line, cells)
        for line, row in islice(rows_of(text, separator), MAX_HEADER_LINE)
        if (cells := trimmed([cell.strip() for cell in row]))
    ]
    hashed = {cell for _, row in rows for cell in row[1:] if is_comment(cell)}
    rows = [(line, row) for line, row in rows if row[0] in hashed or not is_comment(row[0])]
    rows = [(line, row) for line, row in rows if not _is_title(row)]
    first = next((at for at, (_, row) in enumerate(rows) if _has_numbers(row)), None)
    if first is None:
        raise NoMatrix("it has no row of numbers")
    wide = [row for _, row in rows[max(first - 1, 0) :] if len(row) >= len(rows[first][1])]
    if margin := min(len(list(takewhile(not_, row))) for row in wide):
        text = re.sub(rf"(?m)^(?: *{re.escape(separator)}){{{margin}}}", "", text)
        rows = [(line, row if any(row[:margin]) else row[margin:]) for line, row in rows]
    width = max(len(row) for _, row in rows[first:])

    def table_under(line: int, names: list[str]) -> CsvTable:
        is_cornerless = len(names) == width - 1 and _may_lack_corner(names, rows[-1][1][0])
        names = [""] * is_cornerless + names
        header = Header(names + [""] * (width - len(names)), separator, line, below(text, line))
        return CsvTable(header, hashed).require_rows()

    (line, top), second = rows[first], rows[min(first + 1, len(rows) - 1)][1]
    has_corner = not is_number(top[0]) and (is_number(second[0]) or second[0] in top[1:])
    are_labels = second[0] in top[1:] or _may_be_labels(top[1:])
    if top is not second and (has_corner or not top[0]) and are_labels:
        return table_under(line, top)
    if first and sum(map(bool, rows[first - 1][1])) >= max(width - 1, min(len(rows) - first, 2)):
        return table_under(*rows[first - 1])
    table = table_under(line - 1, [])
    # Numbers are a header if they make one row too many.
    labels = [cell for cell in top if not column_key(cell).startswith("reward")]
    is_header = len(table) == len(labels) + 1 > 2 and _may_be_labels(labels)
    return table_under(line, top) if is_header else table


def _may_be_labels(cells: list[str]) -> bool:
    """Whether these are distinct, and none is a number with a fractional part."""
    are_whole = all(re.fullmatch(r"-?\d+(\.0*)?", x.strip()) or not is_number(x) for x in cells)
    return are_whole and len(set(map(read_label, cells))) == len(cells)


def _fit(lines: list[str], separator: str) -> int:
    """How well a separator parts these lines into numbers."""
    rows = ([cell for cell in split(line, separator)[:_CELLS_SAMPLED] if cell] for line in lines)
    counts = ((sum(map(is_number, row)), len(row)) for row in rows)
    return sum(3 * numbers - cells for numbers, cells in counts if numbers)


def _has_numbers(row: list[str]) -> bool:
    """Whether most cells after the first are numbers."""
    filled = list(islice(filter(None, row[len(row) > 1 :]), _CELLS_SAMPLED))
    return 2 * sum(map(is_number, filled)) >= len(filled)


def _is_title(row: list[str]) -> bool:
    """Such as Year,2024."""
    return len(row) == 2 and not is_number(row[0]) and bool(re.fullmatch(r"\d{4,}", row[1]))


def _may_lack_corner(names: list[str], last_label: str) -> bool:
    """R's write.table puts nothing above the rows' labels."""
    return any(names[:1]) and (last_label in names or not is_number(last_label) or "V1" in names)


class _Matrix:
    """Which columns of a table are the matrix, its labels, its rewards and remarks."""

    def __init__(self, table: CsvTable, choice: ColumnChoice, as_written: bool) -> None:
        self.table, names = table, table.header.names
        self.read: Callable[[str], Hashable] = label_as_written if as_written else read_label
        self.has_header = any(names)
        first = self._likeliest_label_column()
        beside = set(map(str.strip, table.cells(first)))
        self.reward_column = [
            at
            for at in choice.positions(names, name_header(table.header)).values()
            if choice.renamed or (len(names[at]) > 1 and names[at] not in beside)
        ]
        later = [at for at in range(len(names)) if at != first]
        unread = {at for at in later if names[at] not in beside and self._is_text(at)}
        unread |= {0} if first and is_index(names, 0) else set()
        unread |= {at for at in choice.dismissed(names) if at is not None}
        self.ignored = [names[at] for at in sorted(unread) if names[at]]
        unread.update(self.reward_column)
        self.entries = [at for at in (first, *later) if at not in unread]
        self.label_column = self.entries.pop(0) if self._begins_with_labels() else None

    def _likeliest_label_column(self) -> int:
        """The column of text whose cells the header repeats, or else the first."""
        names = self.table.header.names
        above = set(map(fold, names)) - {""}
        is_named = (
            self._is_text(at) and any(fold(cell) in above for cell in self.table.cells(at))
            for at in range(len(names))
        )
        return next(compress(count(), is_named), 0)

    def _is_text(self, column: int) -> bool:
        return not any(map(is_number, self.table.cells(column)))

    def _begins_with_labels(self) -> bool:
        if not self.entries:
            return False
        first, names = self.entries[0], self.table.header.names
        if self._is_text(first) or (self.has_header and not names[first]):
            return True
        cells = list(self.table.cells(first))
        is_named = set(map(read_label, cells)) <= set(map(read_label, names[first + 1 :]))
        spare = len(self.entries) - len(cells)
        return (spare > 0 and is_named) or (spare == 1 and _may_be_labels(cells))

    def states_and_columns(self) -> tuple[list[Any], list[int]]:
        """The states in the order of the rows, and the column of each."""
        table, size = self.table, len(self.table)
        above = [table.header.names[at] for at in self.entries] if self.has_header else []
        beside = [] if self.label_column is None else list(table.cells(self.label_column))
        across, down = self._labels(above, "header"), self._labels(beside, "first column")
        if across and down and not _only_count(across, down) and not _only_count(down, across):
            return with_padding(down), [self.entries[at] for at in _matched(down, across)]
        if len(self.entries) != size:
            raise NoMatrix(f"it has {size:,} rows of {len(self.entries):,} numbers")
        _require_one_order(down, across)
        is_beside = down and (not across or _only_count(across, down))
        return with_padding(down if is_beside else across or list(range(size))), self.entries

    def _labels(self, cells: list[str], place: str) -> list[Hashable]:
        seen: dict[Hashable, None] = {}
        for label in map(self.read, cells):
            if label == "" or label in seen:
                fault = f"repeats {show(label)}" if label in seen else "has an empty cell"
                raise NoMatrix(f"its {place} {fault}")
            seen[label] = None
        return list(seen)


def _only_count(labels: list[Hashable], others: list[Hashable]) -> bool:
    """Whether these only count the others, as pandas' 0, 1, ... and R's V1, V2, ... do."""
    counts = [re.sub(r"^[VX]", "", str(label)) for label in labels]
    is_count = any(counts == [str(at + first) for at in range(len(others))] for first in (0, 1))
    return is_count and set(labels).isdisjoint(others)


def _require_one_order(down: list[Hashable], across: list[Hashable]) -> None:
    """Rows 1, 2 under columns X2, X1 may go by position or by those numbers."""
    rows, columns = ([re.sub(r"\D", "", str(x)) for x in labels] for labels in (down, across))
    if rows != columns and sorted(rows) == sorted(columns):
        raise InvalidFile(
            f"the rows {list_labels(down)} and the columns {list_labels(across)} are numbered in "
            "different orders. Give them the same labels."
        )


def _matched(down: list[Hashable], across: list[Hashable]) -> Array:
    """The position above of each label beside: as written, or else whatever its case and spaces."""
    for key in (lambda label: label), fold:
        position = {key(label): at for at, label in enumerate(across)}
        found = np.array([position.get(key(label), -1) for label in down])
        if sorted(found) == list(range(len(across))):
            return found
    if (found < 0).any():
        raise InvalidFile(
            f"the row {show(down[found.argmin()])} has no column among {list_labels(across)}. "
            "Give the rows and the columns the same labels."
        )
    lacking = across[min(set(range(len(across))) - set(found.tolist()), default=0)]
    raise InvalidFile(
        f"the column {show(lacking)} has no row. Add one, with a 1 on the diagonal if that state "
        f"is never left; or if it is no state, give columns={{'ignore': {show(str(lacking))}}}."
    )
