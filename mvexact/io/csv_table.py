"""A table of separated values, as people really save it."""

import csv
import io
import re
from collections.abc import Callable, Container, Hashable, Iterable, Iterator, Mapping, Sequence
from itertools import accumulate, chain, islice, repeat
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from mvexact.arithmetic.systems import Array, show
from mvexact.errors import InvalidFile
from mvexact.io.cells import fold, is_comment, is_number, respell_all
from mvexact.io.plain import plain_floats, read_numbers
from mvexact.model.table import distinct_codes, sorted_codes

SEPARATORS = ";\t|, "
MAX_HEADER_LINE = 100

Row: TypeAlias = tuple[int, list[str]]
"""The line on which a row begins, and its cells."""

_BLOCK_CELLS, _FEWEST_BLOCK_ROWS = 2**11, 64
_NO_DATA = re.compile(r"\0(?:[#`]|[\s:-]*\0)")
_BLANK = re.compile(r"\0 *[-–—]? *(?=\0|$)")
_DIGIT = re.compile("[0-9]")
_RULE = re.compile(r"[\s:-]*|```\w*\s*")


class Header(NamedTuple):
    """The columns' names, and the text under them."""

    names: list[str]
    separator: str
    line: int
    body: str


def find_header(text: str, is_header: Callable[[list[str]], bool]) -> Header | None:
    """The first line that passes as a header with some separator; a comment only if no other."""
    lines = first_lines(text)
    for number, line in sorted(enumerate(lines, 1), key=lambda item: item[1].startswith("# ")):
        for separator in [mark for mark in SEPARATORS if mark in line.strip(" ")] or ";":
            names = split(line.removeprefix("# "), separator)
            if names and is_header(names):
                _require_no_data(lines[: number - 1], separator, names)
                return Header(names, separator, number, below(text, number))
    return None


def first_lines(text: str) -> list[str]:
    return [match[0] for match in islice(re.finditer("(?m)^.*", text), MAX_HEADER_LINE)]


def below(text: str, line: int) -> str:
    """The text after so many lines."""
    return "".join(text.split("\n", line)[line:])


def find_columns(names: Sequence[str], spellings: Mapping[str, Sequence[str]]) -> dict[str, int]:
    """The position of each column that is present, under the first of its spellings that is."""
    # No spelling has a digit, and a wide matrix is tried as a header on each of its first lines.
    keys = ["" if _DIGIT.search(name) else column_key(name) for name in names]
    return {
        column: found[0]
        for column, options in spellings.items()
        if (found := [keys.index(key) for key in options if key in keys])
    }


def column_key(name: str) -> str:
    """A column's name without case, spaces and punctuation. The prime of s' is spelled out."""
    return re.sub(r"[\W_]", "", re.sub(r"^(s|state)['’′]$", r"\1prime", str(fold(name))))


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
        self.header = header
        self._lines: list[Sequence[int]] = []
        self.comments: dict[int, list[str]] = {}
        self._blocks: list[list[str]] = [[] for _ in header.names]
        width = len(header.names)
        size = max(_BLOCK_CELLS // width, _FEWEST_BLOCK_ROWS)
        for lines, rows in _row_blocks(header.body, header.separator, header.line + 1, size):
            columns = list(zip(*rows, strict=True)) if set(map(len, rows)) == {width} else []
            if not columns or header.names[0] in columns[0] or _may_hold_no_data(columns[0]):
                kept = dict(self._data_rows(_filled_rows(lines, rows), labels))
                lines, columns = list(kept), list(zip(*kept.values(), strict=True))
            self._lines.append(lines)
            for blocks, cells in zip(self._blocks, columns, strict=False):
                blocks.append("\0".join(cells))
        self._length = sum(map(len, self._lines))

    def _data_rows(self, rows: Iterable[Row], labels: Container[str]) -> Iterator[Row]:
        names = self.header.names
        heading = None if all(not name or is_number(name) for name in names) else names
        for line, row in rows:
            if is_comment(row[0]) and row[0] not in labels:
                self.comments[line] = row
                continue
            if len(row) != len(names):
                row = self._fitted(trimmed(row), line)
            if row != heading:
                yield line, row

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
        return self._length

    def require_rows(self) -> "CsvTable":
        if not self._length:
            raise InvalidFile("there are no rows under the header. Export the file again.")
        return self

    def place(self, row: int, column: int) -> str:
        name = self.header.names[column]
        line = next(islice(chain.from_iterable(self._lines), row, None))
        return f"line {line}, column {show(name) if name else column + 1}"

    def quote(self, row: int, column: int) -> str:
        """A cell's place and content, for a message."""
        cell = next(islice(self.cells(column), row, None))
        return f"{self.place(row, column)} is {show(cell.strip())}"

    def cells(self, column: int) -> Iterator[str]:
        return chain.from_iterable(block.split("\0") for block in self._blocks[column])

    def distinct(self, columns: Sequence[int]) -> tuple[list[str], Array]:
        """These columns' distinct cells, and (columns, rows) positions among them.

        They are in order if all are plain integers, and otherwise as they first appear.
        """
        if (integers := self._bare_integers(columns)) is not None:
            values, codes = sorted_codes(integers)
            return list(map(str, values.tolist())), codes.reshape(len(columns), -1)
        cells, codes = distinct_codes(chain.from_iterable(map(self.cells, columns)))
        return cells, codes.reshape(len(columns), -1)

    def numbers(self, columns: Sequence[int], exact: bool) -> Array:
        """(columns, rows) numbers, as `read_numbers` gives them."""
        if not exact and (floats := self._bare_decimals(columns)) is not None:
            return floats.reshape(len(columns), len(self))
        cells, codes = distinct_codes(chain.from_iterable(map(self.cells, columns)))

        def place(code: int) -> str:
            column, row = divmod(int(np.argmax(codes == code)), len(self))
            return self.place(row, columns[column])

        numbers = read_numbers(respell_all(cells, self.header.separator, place), exact, place)
        return numbers[codes.reshape(len(columns), len(self))]

    def holds(self, text: str, columns: Sequence[int]) -> bool:
        return any(text in block for column in columns for block in self._blocks[column])

    def fill_blanks(self, columns: Sequence[int], filler: str) -> None:
        """Replace the cells of these columns that are empty or a dash."""
        for column in columns:
            blocks = (_BLANK.sub("\0" + filler, "\0" + block)[1:] for block in self._blocks[column])
            self._blocks[column] = list(blocks)

    def has_fractions(self, columns: Sequence[int]) -> bool:
        return self.holds("/", columns) or self.holds("／", columns)

    def other_columns(self, read: Container[int | None]) -> Iterator[tuple[int, set[str]]]:
        """Each column that is not read, with its distinct cells other than empty ones."""
        for column in range(len(self.header.names)):
            if column not in read:
                yield column, set(map(str.strip, self.cells(column))) - {""}

    def _bare_integers(self, columns: Sequence[int]) -> Array | None:
        """Integers, if each cell is just what `str` makes of one from 0 up."""
        text = "\0".join(block for column in columns for block in self._blocks[column]).encode()
        if text.translate(None, b"0123456789\0") or not text.strip(b"\0"):
            return None
        integers = np.fromstring(text.replace(b"\0", b" "), np.int64, sep=" ")
        if len(integers) != len(columns) * len(self) or integers.max() >= 10**18:
            return None
        lengths = np.searchsorted(10 ** np.arange(1, 18, dtype=np.int64), integers, "right") + 1
        return integers if lengths.sum() + len(integers) - 1 == len(text) else None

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


def rows_of(text: str, separator: str) -> Iterator[Row]:
    """The rows that are neither empty nor rules."""
    for lines, rows in _row_blocks(text, separator, 1, _FEWEST_BLOCK_ROWS):
        yield from _filled_rows(lines, rows)


def _row_blocks(
    text: str, separator: str, first_line: int, size: int
) -> Iterator[tuple[Sequence[int], list[list[str]]]]:
    """So many rows at a time, and the lines on which they begin. Python never loops over them."""
    source = lines_of(text)
    if '"' in text and "#" in text:
        source = map(_closed_comment, source, repeat(separator))
    reader = _reader(map(str.strip, source) if separator == " " else source, separator)
    while True:
        line, rows = first_line + reader.line_num, list[list[str]]()
        try:
            rows.extend(islice(reader, size))
        except csv.Error as error:
            line = _first_lines(line, rows)[-1]
            start = next(islice(lines_of(text), line - first_line, None), "")
            raise InvalidFile(
                f"line {line}, {show(start.strip())}, is not valid CSV ({error}). Check its quotes."
            ) from None
        if not rows:
            return
        lines = range(line, first_line + reader.line_num)
        yield lines if len(lines) == len(rows) else _first_lines(line, rows)[:-1], rows


def _first_lines(line: int, rows: list[list[str]]) -> list[int]:
    """The line on which each row begins, and then the next one. A quoted cell may span lines."""
    return list(accumulate((1 + "".join(row).count("\n") for row in rows), initial=line))


def _closed_comment(line: str, separator: str) -> str:
    """A comment is prose, so its quotes need not pair up."""
    return "#\n" if line.startswith("# ") and not split(line, separator) else line


def _filled_rows(lines: Iterable[int], rows: list[list[str]]) -> Iterator[Row]:
    pairs = zip(lines, rows, strict=True)
    return ((line, row) for line, row in pairs if not _RULE.fullmatch("".join(row)))


def _may_hold_no_data(first_cells: Iterable[str]) -> bool:
    """Whether a row that begins with one of these may be empty, a rule or a comment."""
    return _NO_DATA.search("\0".join(["", *first_cells, ""])) is not None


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
