"""A table of separated values, as people really save it."""

import csv
import io
import re
from array import array
from collections import defaultdict
from collections.abc import Callable, Container, Hashable, Iterable, Iterator, Mapping, Sequence
from itertools import chain, count, islice
from typing import Any, NamedTuple

import numpy as np

from mvexact.arithmetic.systems import Array, show
from mvexact.errors import InvalidFile
from mvexact.io.cells import fold, is_comment, is_number, respell_all
from mvexact.io.plain import plain_floats, read_numbers

SEPARATORS = ";\t|, "
MAX_HEADER_LINE = 100

_BLOCK_CELLS = 2**12
_RULE = re.compile(r"[\s:-]*|```\w*\s*")


class Header(NamedTuple):
    """The columns' names, and the text under them."""

    names: list[str]
    separator: str
    line: int
    body: str


def find_header(text: str, is_header: Callable[[list[str]], bool]) -> Header | None:
    """The first line that passes as a header with some separator."""
    lines = [match[0] for match in islice(re.finditer("(?m)^.*", text), MAX_HEADER_LINE)]
    for number, line in enumerate(lines, 1):
        for separator in [mark for mark in SEPARATORS if mark in line.strip(" ")] or ";":
            names = split(line.removeprefix("# "), separator)
            if names and is_header(names):
                _require_no_data(lines[: number - 1], separator, names)
                return Header(
                    names, separator, number, text[sum(map(len, lines[:number])) + number :]
                )
    return None


def find_columns(names: Sequence[str], spellings: Mapping[str, Sequence[str]]) -> dict[str, int]:
    """The position of each column that is present, under the first of its spellings that is."""
    keys = list(map(column_key, names))
    return {
        column: found[0]
        for column, options in spellings.items()
        if (found := [keys.index(key) for key in options if key in keys])
    }


def column_key(name: str) -> str:
    """A column's name without case, spaces and punctuation."""
    return re.sub(r"[\W_]", "", str(fold(name)))


def is_index(names: Sequence[str], column: int) -> bool:
    """Whether this is the first column, and named as one that numbers the rows."""
    return column == 0 and column_key(names[0]) in ("", "unnamed0", "index", "id", "row")


def require_single(names: Sequence[str], columns: Iterable[int]) -> None:
    """Refuse a header that repeats the name of a column that is read."""
    folded: list[Hashable] = list(map(fold, names))
    for column in columns:
        if folded.count(folded[column]) > 1:
            raise InvalidFile(f"two columns are named {show(names[column])}. Rename one of them.")


class CsvTable:
    """The rows under a header, without empty rows, rules, comments and repeats of the header.

    A row that begins with # is a comment, unless its first cell is among `labels`. Millions of
    strings would fill the memory, so each column is kept as blocks of joined cells.
    """

    def __init__(self, header: Header, labels: Container[str] = ()) -> None:
        self.header, self._lines = header, array("q")
        self.comments: dict[int, list[str]] = {}
        self._blocks: list[list[str]] = [[] for _ in header.names]
        for cells in self._read_blocks(labels):
            for column, blocks in enumerate(self._blocks):
                blocks.append("\0".join(cells[column :: len(header.names)]))

    def _read_blocks(self, labels: Container[str]) -> Iterator[list[str]]:
        """The cells row by row, a few thousand at a time."""
        names, separator, header_line, body = self.header
        width, cells = len(names), list[str]()
        repeat = None if all(not name or is_number(name) for name in names) else names
        for line, row in rows_of(body, separator, header_line + 1):
            if not row[0].isalnum() and is_comment(row[0]) and row[0] not in labels:
                self.comments[line] = row
                continue
            if len(row) != width:
                row = self._fitted(trimmed(row), line)
            if row != repeat:
                self._lines.append(line)
                cells += row
                if len(cells) >= _BLOCK_CELLS:
                    yield cells
                    cells = []
        if cells:
            yield cells

    def _fitted(self, row: list[str], line: int) -> list[str]:
        width = len(self.header.names)
        if len(row) > width:
            raise InvalidFile(
                f"line {line} has {len(row)} cells, not {width}: {show(row)}. "
                f"Quote any cell that holds {self.header.separator!r}, or name every column."
            )
        if 2 * len(row) < width - 20:  # or a small file could be padded to a huge one
            raise InvalidFile(f"line {line} has {len(row)} of {width} cells. Fill it in.")
        return row + [""] * (width - len(row))

    def __len__(self) -> int:
        return len(self._lines)

    def require_rows(self) -> "CsvTable":
        if not self._lines:
            raise InvalidFile("there are no rows under the header. Export the file again.")
        return self

    def place(self, row: int, column: int) -> str:
        name = self.header.names[column]
        return f"line {self._lines[row]}, column {show(name) if name else column + 1}"

    def quote(self, row: int, column: int) -> str:
        """A cell's place and content, for a message."""
        cell = next(islice(self.cells(column), row, None))
        return f"{self.place(row, column)} is {show(cell.strip())}"

    def cells(self, column: int) -> Iterator[str]:
        return chain.from_iterable(block.split("\0") for block in self._blocks[column])

    def distinct(self, columns: Sequence[int]) -> tuple[list[str], Array]:
        """These columns' distinct cells as they first appear, and (columns, rows) positions."""
        positions: dict[str, int] = defaultdict(count().__next__)
        cells = chain.from_iterable(map(self.cells, columns))
        codes = np.fromiter(map(positions.__getitem__, cells), int, len(columns) * len(self))
        return list(positions), codes.reshape(len(columns), -1)

    def numbers(self, columns: Sequence[int], exact: bool) -> Array:
        """(columns, rows) numbers, as `read_numbers` gives them."""

        def place(position: int) -> str:
            column, row = divmod(position, len(self))
            return self.place(row, columns[column])

        numbers = None if exact else self._bare_decimals(columns)
        if numbers is None:
            cells = list(chain.from_iterable(map(self.cells, columns)))
            numbers = read_numbers(respell_all(cells, self.header.separator, place), exact, place)
        return numbers.reshape(len(columns), len(self))

    def holds(self, text: str, columns: Sequence[int]) -> bool:
        return any(text in block for column in columns for block in self._blocks[column])

    def other_columns(self, read: Container[int | None]) -> Iterator[tuple[int, set[str]]]:
        """Each column that is not read, with its distinct cells other than empty ones."""
        for column in range(len(self.header.names)):
            if column not in read:
                yield column, set(map(str.strip, self.cells(column))) - {""}

    def _bare_decimals(self, columns: Sequence[int]) -> Array | None:
        """Floats, if every cell is a bare decimal and its mark cannot be one of thousands."""
        mark = "." if self.header.separator == "," or self.holds(".", columns) else ","
        blocks = [block.replace(mark, ".") for at in columns for block in self._blocks[at]]
        # No number with thousands begins with 0.
        is_sure = self.header.separator == "," or any("\0" + "0." in block for block in blocks)
        if not is_sure and self.holds(mark, columns):
            return None
        parts = [plain_floats(block.split("\0")) for block in blocks]
        floats = [part for part in parts if part is not None]
        return np.concatenate(floats) if len(floats) == len(parts) else None


def rows_of(text: str, separator: str, first_line: int = 1) -> Iterator[tuple[int, list[str]]]:
    """The rows that are neither empty nor rules, each with the line on which it begins."""
    lines = lines_of(text)
    reader = _reader(map(str.strip, lines) if separator == " " else lines, separator)
    line = first_line
    try:
        for row in reader:
            if row and (row[0].isalnum() or not _RULE.fullmatch("".join(row))):
                yield line, row
            line = first_line + reader.line_num
    except csv.Error as error:
        start = next(islice(lines_of(text), line - first_line, None), "")
        raise InvalidFile(
            f"line {line}, {show(start.strip())}, is not valid CSV ({error}). Check its quotes."
        ) from None


def split(line: str, separator: str) -> list[str]:
    """One line's cells, stripped, up to the last that is filled; none if it is malformed."""
    try:
        row: list[str] = next(_reader([line.strip(" ")], separator), [])
    except csv.Error:
        return []
    return [cell.strip() for cell in trimmed(row)]


def trimmed(row: list[str]) -> list[str]:
    """The row, with the empty cells at its end removed."""
    while row and not row[-1].strip():
        row.pop()
    return row


def csv_text(header: Sequence[str], rows: Iterable[Iterable[Any]]) -> str:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(chain([header], rows))
    return text.getvalue()


def _reader(lines: Iterable[str], separator: str) -> Any:
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)


def lines_of(text: str) -> Iterator[str]:
    return io.TextIOWrapper(io.BytesIO(text.encode()), "utf-8", newline="\n")


def _require_no_data(above: list[str], separator: str, header: list[str]) -> None:
    for number, line in enumerate(above, 1):
        cells = split(line, separator)
        is_full = sum(map(bool, cells)) == sum(map(bool, header)) and len(cells) == len(header)
        if is_full and any(map(is_number, cells)) and not line.startswith("#"):
            raise InvalidFile(
                f"line {number}, {show(line)}, looks like data but is above the header. "
                "Move the header up, or begin the line with #."
            )
