"""Numbers and labels as people and spreadsheets write them in cells."""

import re
import unicodedata
from collections.abc import Callable, Collection, Hashable, Sequence
from itertools import takewhile

import numpy as np

from mvexact.arithmetic.systems import MAX_DIGITS, Array, show
from mvexact.errors import InvalidFile
from mvexact.io.plain import DECIMAL

LARGEST_WHOLE_FLOAT = 2**53
MAX_LABEL_LENGTH = 1000
_MAX_FLAG_SPELLINGS = 20

# Unicode's own normal form would not do: it turns 10² into 102.
_TO_ASCII = {wide: wide - 0xFEE0 for wide in range(0xFF01, 0xFF5F)} | str.maketrans(
    "−–\u00a0\u2009\u202f’'", "--     "
)
_FRACTION = re.compile(r"[+-]?\d+ ?/ ?\d+", re.ASCII)
_INTEGER = re.compile(r"([+-]?\d+)(?:\.0*)?", re.ASCII)
_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}([, ])\d{3}(?:\1\d{3})*(?:\.\d*)?", re.ASCII)
_SWAP_MARKS = str.maketrans(".,", ",.")
_ZERO_PADDED = re.compile(rf"[+-]?0\d{{1,{MAX_LABEL_LENGTH}}}", re.ASCII)
_NEEDS_ESCAPE = ("=", "+", "-", "@", "'", "#")
_MISSING = {"", "nan", "na", "n/a", "null", "inf", "-inf", "infinity"}
_SPREADSHEET_ERRORS = {"#n/a", "#ref!", "#value!", "#div/0!", "#name?", "#num!", "#null!"}
_FLAGS: dict[Hashable, bool] = {0: False, "false": False, "no": False, "f": False, "n": False}
_FLAGS |= {1: True, "true": True, "yes": True, "t": True, "y": True}
_LIKE_A_FLAG = re.compile(
    r"([\w.]*\()?\[?([-+]?[01]([.,]0*)?(e\+00)?|[tfynx✓✔]|true|false|yes|no"
    r"|wahr|falsch|vrai|faux|verdadero|vero|falso)\]?\)?"
)


def respell(cell: str, mark: str = ".") -> str | None:
    """A number with this decimal mark, in Python's spelling; None if the cell is no such number.

    >>> respell("(1.234,5)", ","), respell("12.5 %"), respell("0,5")
    ('-1234.5', '12.5e-2', None)
    """
    if mark == ",":
        cell = cell.translate(_SWAP_MARKS)
    if DECIMAL.fullmatch(cell):
        return cell
    text = cell.translate(_TO_ASCII).strip()
    if text.startswith("(") and text.endswith(")"):
        text = "-" + text[1:-1]
    elif text.endswith("-"):
        text = "-" + text[:-1]
    if _FRACTION.fullmatch(text):
        return text.replace(" ", "")
    text, exponent = (text[:-1].rstrip(), "e-2") if text.endswith("%") else (text, "")
    if grouped := _THOUSANDS.fullmatch(text):
        text = text.replace(grouped[1], "")
    return text + exponent if DECIMAL.fullmatch(text + exponent) else None


def is_number(cell: str) -> bool:
    return bool(respell(cell) or respell(cell, ","))


def is_comment(first_cell: str) -> bool:
    return first_cell.startswith("#") and fold(first_cell) not in _SPREADSHEET_ERRORS


def is_missing(name: str) -> bool:
    return fold(name) in _MISSING or fold(name) in _SPREADSHEET_ERRORS


def is_zero_padded(name: str) -> bool:
    return _ZERO_PADDED.fullmatch(name) is not None


def flag_in(cell: str) -> bool | None:
    """True or False, in any usual spelling; None if the cell is neither."""
    return _FLAGS.get(fold(read_label(cell)))


def may_be_flags(name: str, cells: Collection[str]) -> bool:
    """Whether a column with these distinct cells may mean true and false, if not readably."""
    if len(cells) > _MAX_FLAG_SPELLINGS:
        return False
    filled = {str(fold(cell)) for cell in cells if not is_missing(cell)}
    odd = [cell for cell in filled if not _LIKE_A_FLAG.fullmatch(cell)]
    is_named = 0 < len(filled) <= 2 and re.search("(?i)done|termina", name)
    is_most = 2 * len(odd) < len(filled) and not any(map(is_number, odd))
    return bool(is_named or is_most or filled & {"true", "false"})


def respell_all(cells: Sequence[str], separator: str, place: Callable[[int], str]) -> list[str]:
    """A file's numbers in Python's spelling, under the one decimal mark that fits them all."""
    points, commas = (
        list(takewhile(bool, (respell(cell, mark) or "" for cell in cells))) for mark in ".,"
    )

    def quote(position: int) -> str:
        return f"{place(position)} is {show(cells[position])}"

    if len(points) == len(commas) == len(cells):
        for position, cell in enumerate(cells):
            if points[position] != commas[position] and (separator != "," or "," in cell):
                raise InvalidFile(
                    f"{quote(position)}, which may mean {points[position]} or {commas[position]}. "
                    "Remove the thousands separators, or give this number a fourth decimal."
                )
    for reading in points, commas:
        if len(reading) == len(cells):
            return reading
    first, second = sorted([len(points), len(commas)])
    if is_number(cells[second]):
        raise InvalidFile(f"{quote(first)}, but {quote(second)}. Use one decimal mark throughout.")
    raise InvalidFile(f"{quote(second)}; write a finite number, such as 0.9, 1e-3 or 9/10.")


def read_label(cell: str) -> Hashable:
    """A number if the cell holds one, and otherwise its text. Leading zeros make it text.

    >>> read_label(" 3.0"), read_label("0.5"), read_label("01"), read_label("'=left")
    (3, 0.5, '01', '=left')
    """
    if cell.isdecimal() and cell.isascii() and cell[0] != "0" and len(cell) <= MAX_DIGITS:
        return int(cell)
    cell = _unescaped(cell)
    text = cell if cell.isascii() else cell.translate(_TO_ASCII)
    if is_zero_padded(text):
        return text
    if len(text) <= MAX_DIGITS and (integer := _INTEGER.fullmatch(text)):
        return int(integer[1])
    if DECIMAL.fullmatch(text) and abs(number := float(text)) < LARGEST_WHOLE_FLOAT:
        return int(number) if number.is_integer() else number
    return unicodedata.normalize("NFC", cell).replace("\u00a0", " ")


def label_as_written(cell: str) -> Hashable:
    """A number only if Python prints it just so, and otherwise the text.

    >>> label_as_written("3"), label_as_written("3.0"), label_as_written("1.10")
    (3, '3.0', '1.10')
    """
    label, text = read_label(cell), _unescaped(cell)
    return label if str(label) == text else text


def _unescaped(cell: str) -> str:
    cell = cell.strip()
    return cell[1:] if cell.startswith("'") and cell[1:].startswith(_NEEDS_ESCAPE) else cell


def label_cell(label: Hashable) -> str:
    """A label as a cell. An apostrophe keeps a spreadsheet from running text as a formula,
    and a reader from taking it for a comment.
    """
    text = str(label).strip()
    return "'" + text if text.startswith(_NEEDS_ESCAPE) and not DECIMAL.fullmatch(text) else text


def label_cells(labels: Sequence[Hashable], other_format: str) -> Array:
    """The labels as cells, provided that a reader can tell them apart."""
    cells = list(map(label_cell, labels))
    seen: dict[Hashable, Hashable] = {}
    for label, cell in zip(labels, cells, strict=True):
        twin = seen.setdefault(read_label(cell), label)
        if twin is not label:
            reason = f"the labels {show(twin)} and {show(label)} would be the same"
        elif not cell.isprintable() or len(cell) > MAX_LABEL_LENGTH:
            reason = f"the label {show(label)} is too long or not printable"
        else:
            continue
        raise InvalidFile(f"{reason} in a CSV file. Rename it, or save as {other_format}.")
    return np.array(cells, dtype=object)


def fold(label: Hashable) -> Hashable:
    """What is left of a label when letter case, width and spaces are ignored."""
    if not isinstance(label, str):
        return label
    return "".join(unicodedata.normalize("NFKC", label).casefold().split())
