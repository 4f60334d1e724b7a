"""Results as a CSV file that a spreadsheet can open safely."""

from collections.abc import Hashable, Mapping, Sequence
from fractions import Fraction
from typing import Any

from mvexact.io.atomic import PathLike, write_text
from mvexact.io.cells import label_cell
from mvexact.io.csv_table import csv_text
from mvexact.io.plain import to_plain
from mvexact.model.frames import flat_columns


def write_csv(path: PathLike, columns: Mapping[str, Any], /, **axes: Sequence[Hashable]) -> None:
    """Write the table that `frame` would give, atomically and without pandas.

    Floats and fractions keep all their digits, a missing number is an empty cell, and no text can
    run as a formula.
    """
    flat = flat_columns(columns, axes)
    cells = (map(csv_cell, column.tolist()) for column in flat.values())
    write_text(path, csv_text(list(map(label_cell, flat)), zip(*cells, strict=True)))


def csv_cell(entry: Any) -> Any:
    if isinstance(entry, float):
        return "" if entry != entry else entry
    if entry is None or isinstance(entry, int | Fraction):
        return to_plain(entry)
    return label_cell(entry)
