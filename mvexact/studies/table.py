"""A tidy table of results."""

import html
from collections.abc import Iterable, Mapping, Sequence
from fractions import Fraction
from itertools import takewhile
from typing import Any

import numpy as np

from mvexact.arithmetic.systems import Array, show
from mvexact.errors import InvalidArgument
from mvexact.io.atomic import PathLike
from mvexact.io.plain import to_plain
from mvexact.io.results_csv import csv_cell, write_csv

_ROWS_SHOWN = 10


class Table(dict[str, Array]):
    """Columns of one length, by name. `pandas.DataFrame(table)` converts it.

    >>> table = Table.stack([{"steps": [10, 10], "error": [0.5, 0.25]}, {"steps": [99]}])
    >>> table
    steps  error
       10    0.5
       10   0.25
       99    nan
    >>> table.where(steps=10)["error"]
    array([0.5 , 0.25])
    """

    @staticmethod
    def stack(parts: Iterable[Mapping[str, Sequence[Any]]]) -> "Table":
        """Blocks of rows, one under another.

        Parameters
        ----------
        parts : iterable of dict
            Each maps names to equally long columns.

        Returns
        -------
        Table
            Where a block lacks a column, that holds NaN.
        """
        blocks = list(parts)
        columns: dict[str, list[Any]] = {name: [] for block in blocks for name in block}
        for block in blocks:
            gap = [np.nan] * len(next(iter(block.values())))
            for name, cells in columns.items():
                cells.extend(block.get(name, gap))
        return Table({name: _column(cells) for name, cells in columns.items()})

    @property
    def n_rows(self) -> int:
        return len(next(iter(self.values()), ()))

    def where(self, /, **wanted: Any) -> "Table":
        """The rows that have these values.

        Parameters
        ----------
        **wanted : object
            A value for each column named, as in `where(horizon=70)`.

        Returns
        -------
        Table
        """
        kept = np.ones(self.n_rows, dtype=bool)
        for name, value in wanted.items():
            is_exact = self[name].dtype == object and Fraction in map(type, self[name])
            is_rounded = isinstance(value, Fraction) and not is_exact  # as a setting's label is
            kept &= self[name] == (float(value) if is_rounded else value)
        return Table({name: column[kept] for name, column in self.items()})

    def pivot(self, name: str, across: str) -> tuple[Array, Array]:
        """One column as a matrix, for `plots.curves` and `plots.errors`.

        Parameters
        ----------
        name : str
            The column to arrange.
        across : str
            The column to group by. Each of its values needs equally many rows, and they must be
            runs of one setting: choose among the others with `where` first.

        Returns
        -------
        values : ndarray
            The n values of `across`, as they first come.
        cells : ndarray
            (runs, n): those of `name` at each.
        """
        if "run" in self:
            self._require_one_setting(across)
        groups: dict[Any, list[Any]] = {}
        for key, cell in zip(self[across].tolist(), self[name].tolist(), strict=True):
            groups.setdefault(key, []).append(cell)
        if len(sizes := set(map(len, groups.values()))) != 1:
            raise InvalidArgument(
                f"the values of {across} have {show(sorted(sizes))} rows each; they need equally "
                "many. Select the rows with where() first."
            )
        return np.array(list(groups)), np.array(list(groups.values())).T

    def _require_one_setting(self, across: str) -> None:
        """A study's settings are the columns before "run", and an estimator's path adds "time"."""
        runs = list(zip(self[across].tolist(), self["run"].tolist(), strict=True))
        settings = [*takewhile(lambda column: column != "run", self), *self.keys() & {"time"}]
        for setting in settings:
            values = self[setting].tolist()
            if setting != across and len(set(zip(runs, values, strict=True))) > len(set(runs)):
                raise InvalidArgument(
                    f"{setting} varies at one value of {across}, and its rows would pass for more "
                    f"runs. Choose one first, as with where({setting}={show(values[0])})."
                )

    def save(self, path: PathLike) -> None:
        """Write a CSV file, with every digit of the floats, and nothing in place of NaN.

        Parameters
        ----------
        path : str or Path
            The file, which appears whole or not at all.
        """
        write_csv(path, self)

    def __missing__(self, name: str) -> Array:
        raise KeyError(f"there is no column {name!r}; the columns are {', '.join(self)}")

    def __eq__(self, other: object) -> bool:
        def cells(table: Table) -> list[Any]:
            return [(name, list(map(csv_cell, table[name].tolist()))) for name in table]

        return isinstance(other, Table) and cells(self) == cells(other)

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __repr__(self) -> str:
        columns = []
        for name, column in self.items():
            top = column[:_ROWS_SHOWN].tolist()
            cells = [name, *(f"{x:.6g}" if isinstance(x, float) else str(to_plain(x)) for x in top)]
            columns.append([cell.rjust(max(map(len, cells))) for cell in cells])
        footer = f"\n... {self.n_rows:,} rows in all" * (self.n_rows > _ROWS_SHOWN)
        return "\n".join(map("  ".join, zip(*columns, strict=True))) + footer

    def _repr_html_(self) -> str:
        return f"<pre>{html.escape(repr(self))}</pre>"


def _column(cells: list[Any]) -> Array:
    is_numeric = all(isinstance(cell, int | float) for cell in cells)
    column = np.array(cells, dtype=None if is_numeric else object)
    is_rounded = column.dtype == float and any(type(x) is int and float(x) != x for x in cells)
    return np.array(cells, dtype=object) if is_rounded else column
