"""A table of separated values, as people really save it."""

import csv
import io
import re
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from itertools import chain, islice
from typing import Any

import numpy as np

from mvexact.arithmetic.systems import Array, show
from mvexact.errors import InvalidFile
from mvexact.io.plain import DECIMAL, plain_floats, read_numbers
from mvexact.io.spelling import LARGEST_WHOLE_FLOAT, fold, is_number, read_label, respell_all
from mvexact.lazy import lazy

SEPARATORS = ";\t|, "
MAX_HEADER_LINE = 100

# A number that rounds to 0 without being 0 has one of these. Each begins with a literal, for speed.
_UNDERFLOW_SIGNS = [re.compile(rf"{e}-0*(?:[2-9]\d\d|1\d\d\d)") for e in "eE"]
_LONG_ZEROS = "0" * 100


class Sheet:
    """The rows under a header. Rows that are empty, rules, comments or the header again are none.

    Columns are read by NumPy's parser if the text is plain, and cell by cell otherwise.
    """

    def __init__(self, body: str, first_line: int, separator: str, header: Sequence[str]) -> None:
        self.body, self.first_line = body, first_line
        self.separator, self.header = separator, list(header)

    @staticmethod
    def under_header(text: str, is_header: Callable[[list[str]], bool]) -> "Sheet | None":
        """The table under the first line that passes as a header with some separator."""
        lines = [match[0] for match in islice(re.finditer("(?m)^.*", text), MAX_HEADER_LINE)]
        for number, line in enumerate(lines):
            for separator in [mark for mark in SEPARATORS if mark in line.strip(" ")] or ";":
                header = split(line.removeprefix("# "), separator)
                if header and is_header(header):
                    _require_no_data(lines[:number], separator, header)
                    start = sum(map(len, lines[: number + 1])) + number + 1
                    return Sheet(text[start:], number + 2, separator, header)
        return None

    def __len__(self) -> int:
        return len(self._columns[0])

    def place(self, row: int, column: int) -> str:
        name = self.header[column]
        return f"line {self._rows[0][row]}, column {show(name) if name else column + 1}"

    def cell(self, row: int, column: int) -> str:
        return self._rows[1][column][row].strip()

    def labels(self, column: int) -> tuple[list[Any], Array]:
        """A column's labels, and the index of each row's. Two spellings of one are listed twice."""
        cells = self._columns[column]
        if isinstance(cells, np.ndarray):
            if np.abs(cells).max() < LARGEST_WHOLE_FLOAT and (cells == np.rint(cells)).all():
                return _distinct(cells.astype(np.int64))
            cells = self._rows[1][column]
        index = {cell: code for code, cell in enumerate(dict.fromkeys(cells))}
        return list(map(read_label, index)), np.fromiter(map(index.get, cells), int, len(cells))

    def numbers(self, columns: Sequence[int], exact: bool | None) -> Array:
        """(columns, rows) stored numbers. By default they are exact if there is a fraction."""
        chosen = [self._columns[column] for column in columns]
        if not exact and (floats := self._plain_numbers(chosen)) is not None:
            return floats

        def place(position: int) -> str:
            column, row = divmod(position, len(self))
            return self.place(row, columns[column])

        cells = chain.from_iterable(
            self._rows[1][column] if isinstance(cells, np.ndarray) else cells
            for column, cells in zip(columns, chosen, strict=True)
        )
        texts = respell_all(list(cells), self.separator, place)
        if exact is None:
            exact = any("/" in text for text in texts)
        return read_numbers(texts, exact, place).reshape(len(columns), len(self))

    def _plain_numbers(self, chosen: list[Array | list[str]]) -> Array | None:
        """Floats, if every cell is a bare decimal and its mark cannot be one of thousands."""
        has_commas = self.separator != "," and "." not in self.body
        parts = []
        for cells in chosen:
            if has_commas and isinstance(cells, list):
                cells = [cell.replace(",", ".") for cell in cells]
            parts.append(plain_floats(cells) if isinstance(cells, list) else cells)
        if any(part is None for part in parts) or not np.isfinite(floats := np.array(parts)).all():
            return None
        if self.separator == "," or (has_commas and "," not in self.body):
            return floats
        # No number with thousands begins with 0.
        is_sure = ((floats > 0) & (floats < 1)).any() and re.search(r"\b0[.,]\d", self.body)
        return floats if is_sure else None

    @lazy
    def _columns(self) -> Sequence[Array | list[str]]:
        """Floats for a column of plain numbers, and otherwise the cells."""
        return self._plain_columns() or self._rows[1]

    def _plain_columns(self) -> list[Array | list[str]] | None:
        body, separator = self.body, self.separator
        if '"' in body or _LONG_ZEROS in body or any(s.search(body) for s in _UNDERFLOW_SIGNS):
            return None
        first = split(next(_lines(body), ""), separator)
        types = [float if DECIMAL.fullmatch(cell) else object for cell in first]
        # Without a column of numbers past the first, a row that is no data could pass as data.
        if len(first) != len(self.header) or float not in types[1:]:
            return None
        try:
            table = np.loadtxt(
                _lines(body),
                np.dtype([("", kind) for kind in types]),
                comments=None,
                delimiter=None if separator == " " else separator,
                ndmin=1,
            )
        except ValueError:
            return None
        columns = (table[name] for name in table.dtype.names or ())
        return [cells.tolist() if cells.dtype == object else cells for cells in columns]

    @lazy
    def _rows(self) -> tuple[list[int], list[list[str]]]:
        """Each row's line number, and each column's cells."""
        width = len(self.header)
        repeats = None if _is_numeric(self.header) else self.header
        lines: list[int] = []
        cells: list[str] = []
        for line, row in rows_of(self.body, self.separator, self.first_line):
            if len(row) != width:
                row = trimmed(row)
                if len(row) > width:
                    raise InvalidFile(
                        f"line {line} has {len(row)} cells, not {width}: {show(row)}. "
                        f"Quote any cell that holds {self.separator!r}, or name every column."
                    )
                if 2 * len(row) < width - 20:
                    raise InvalidFile(f"line {line} has {len(row)} of {width} cells. Fill it in.")
                row += [""] * (width - len(row))
            if row != repeats:
                lines.append(line)
                cells += row
        if not lines:
            raise InvalidFile("there are no rows under the header. Export the file again.")
        return lines, [cells[column::width] for column in range(width)]


def rows_of(text: str, separator: str, first_line: int = 1) -> Iterator[tuple[int, list[str]]]:
    """The rows that hold something, each with the number of the line on which it begins."""
    lines = _lines(text)
    reader = _reader(map(str.strip, lines) if separator == " " else lines, separator)
    line = first_line
    try:
        for row in reader:
            if row and (row[0][:1].isalnum() or not _is_filler(row, separator)):
                yield line, row
            line = first_line + reader.line_num
    except csv.Error as error:
        start = next(islice(_lines(text), line - first_line, None), "")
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


def find_columns(header: Sequence[str], names: Mapping[str, Sequence[str]]) -> dict[str, int]:
    """The position of each column that is present, under the first of its names that is."""
    keys = [re.sub(r"[\W_]", "", str(fold(cell))) for cell in header]
    found = {}
    for column, spellings in names.items():
        key = next((key for key in spellings if key in keys), None)
        if key is not None:
            found[column] = keys.index(key)
    return found


def require_single(header: Sequence[str], columns: Iterable[int]) -> None:
    """Refuse a header that repeats the name of a column that is read."""
    names: list[Hashable] = [fold(cell) for cell in header]
    for column in columns:
        if names.count(names[column]) > 1:
            raise InvalidFile(f"two columns are named {show(header[column])}. Rename one of them.")


def csv_text(header: Sequence[str], rows: Iterable[Iterable[Any]]) -> str:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(chain([header], rows))
    return text.getvalue()


def _distinct(ids: Array) -> tuple[list[int], Array]:
    """As `numpy.unique` with the inverse, but with no sort if the ids are close together."""
    least = ids.min()
    if ids.max() - least > 4 * len(ids):
        distinct, codes = np.unique(ids, return_inverse=True)
        return distinct.tolist(), codes
    present = np.bincount(ids - least) > 0
    return (np.flatnonzero(present) + least).tolist(), (np.cumsum(present) - 1)[ids - least]


def _reader(lines: Iterable[str], separator: str) -> Any:
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)


def _lines(text: str) -> Iterator[str]:
    """The lines with their ends, a piece at a time, so that they never all exist at once."""

    def pieces() -> Iterator[io.StringIO]:
        start = 0
        while start < len(text):
            stop = text.find("\n", start + 2**16) + 1 or len(text)
            yield io.StringIO(text[start:stop])
            start = stop

    return chain.from_iterable(pieces())


def trimmed(row: list[str]) -> list[str]:
    while row and not row[-1].strip():
        row.pop()
    return row


def _is_filler(row: list[str], separator: str) -> bool:
    if row[0].startswith(("#", "```")):
        return not "".join(row[1:]).strip() or (separator, row[0]) == (" ", "#")
    return re.fullmatch(r"[\s:-]*", "".join(row)) is not None


def _is_numeric(header: Sequence[str]) -> bool:
    return all(not cell or is_number(cell) for cell in header)


def _require_no_data(above: list[str], separator: str, header: list[str]) -> None:
    for number, line in enumerate(above, 1):
        cells = split(line, separator)
        is_full = sum(map(bool, cells)) == sum(map(bool, header)) and len(cells) == len(header)
        if is_full and any(map(is_number, cells)) and not line.startswith("#"):
            raise InvalidFile(
                f"line {number}, {show(line)}, looks like data but is above the header. "
                "Move the header up, or begin the line with #."
            )
