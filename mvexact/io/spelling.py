"""Numbers and labels as people and spreadsheets write them in cells."""

import re
import unicodedata
from collections.abc import Callable, Hashable, Sequence
from itertools import takewhile

from mvexact.arithmetic.systems import MAX_DIGITS, show
from mvexact.errors import InvalidFile
from mvexact.io.plain import DECIMAL

LARGEST_WHOLE_FLOAT = 2**53

# Unicode's own normal form would not do: it turns 10² into 102.
_TO_ASCII = {wide: wide - 0xFEE0 for wide in range(0xFF01, 0xFF5F)} | str.maketrans(
    "−–\u00a0\u2009\u202f’'", "--     "
)
_FRACTION = re.compile(r"[+-]?\d+ ?/ ?\d+", re.ASCII)
_INTEGER = re.compile(r"([+-]?\d+)(?:\.0*)?", re.ASCII)
_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}([, ])\d{3}(?:\1\d{3})*(?:\.\d*)?", re.ASCII)
_SWAP_MARKS = str.maketrans(".,", ",.")
_NEEDS_ESCAPE = ("=", "+", "-", "@", "'")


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
    """A number if the cell holds one, and otherwise its text.

    >>> read_label(" 3.0"), read_label("0.5"), read_label("'=left")
    (3, 0.5, '=left')
    """
    cell = cell.strip()
    if cell.startswith("'") and cell[1:].startswith(_NEEDS_ESCAPE):
        cell = cell[1:]
    text = cell if cell.isascii() else cell.translate(_TO_ASCII)
    if len(text) <= MAX_DIGITS and (integer := _INTEGER.fullmatch(text)):
        return int(integer[1])
    if DECIMAL.fullmatch(text) and abs(number := float(text)) < LARGEST_WHOLE_FLOAT:
        return int(number) if number.is_integer() else number
    return unicodedata.normalize("NFC", cell).replace("\u00a0", " ")


def label_cell(label: Hashable) -> str:
    """A label as a cell. An apostrophe keeps a spreadsheet from running text as a formula."""
    text = str(label).strip()
    return "'" + text if text.startswith(_NEEDS_ESCAPE) and not DECIMAL.fullmatch(text) else text


def fold(label: Hashable) -> Hashable:
    """What is left of a label when letter case, width and spaces are ignored."""
    if not isinstance(label, str):
        return label
    return "".join(unicodedata.normalize("NFKC", label).casefold().split())
