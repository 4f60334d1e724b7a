"""Tables of short ids and decimals between commas, which NumPy splits twice as fast as `csv`."""

import re
from collections.abc import Sequence
from typing import TypeAlias

import numpy as np

from mvexact.arithmetic.systems import Array
from mvexact.io.csv_table import CsvTable, Header, lines_of

# A number that rounds to 0 without being 0 has one of these. Each begins with a literal, for speed.
_UNDERFLOW_SIGNS = r"e-0*(?:[2-9]\d\d|1\d\d\d)", r"E-0*(?:[2-9]\d\d|1\d\d\d)", "0" * 100
_ID = np.dtype("S8")


class BareTable:
    """The cells and floats that a `CsvTable` would give, for text with nothing to interpret."""

    def __init__(self, header: Header, columns: list[Array]) -> None:
        self.header, self._columns = header, columns

    @staticmethod
    def of(header: Header, numeric: Sequence[int]) -> "BareTable | None":
        """None unless each row is full, with floats in these columns and short ids elsewhere."""
        body = header.body
        if header.separator != "," or '"' in body or "#" in body or not body.isascii():
            return None
        if not body or body.isspace():
            return None
        kinds = [("", float if column in numeric else _ID) for column in range(len(header.names))]
        try:
            rows = np.loadtxt(lines_of(body), np.dtype(kinds), None, ",", ndmin=1)
        except ValueError:
            return None
        table = BareTable(header, [rows[name] for name in rows.dtype.names or ()])
        return table if all(map(table._is_faithful, table._columns)) else None

    def _is_faithful(self, column: Array) -> bool:
        """Whether no id was cut short, and no number became 0, infinite or NaN."""
        if column.dtype == _ID:
            return not column[:, None].view(np.uint8)[:, -1].any()
        return bool(np.isfinite(column).all()) and (
            bool(column.all()) or not any(re.search(s, self.header.body) for s in _UNDERFLOW_SIGNS)
        )

    def __len__(self) -> int:
        return len(self._columns[0])

    def quote(self, row: int, column: int) -> str:
        return CsvTable(self.header).quote(row, column)

    def floats(self, columns: Sequence[int]) -> list[Array]:
        return [self._columns[column] for column in columns]

    def distinct(self, columns: Sequence[int]) -> tuple[list[str], Array]:
        """As `CsvTable.distinct`."""
        ids = np.concatenate([self._columns[column] for column in columns])
        keys, codes = np.unique(ids.view(np.uint64), return_inverse=True)
        first = np.full(len(keys), len(ids))
        np.minimum.at(first, codes, np.arange(len(ids)))
        order = np.argsort(first)
        cells = keys[order].view(_ID).astype(str).tolist()
        return cells, np.argsort(order)[codes].reshape(len(columns), -1)


Table: TypeAlias = BareTable | CsvTable
