"""Features as sparse rows, so that a table is a case of them and still costs one entry a step."""

from typing import Any, NamedTuple

import numpy as np

from mvexact.arithmetic.systems import Array, Floats, Mask
from mvexact.compiled import inlined
from mvexact.model.table import offsets_from

_VECTORISED_WIDTH = 16


class SparseRows(NamedTuple):
    """Row i has `values[offsets[i]:offsets[i + 1]]` in those `columns`, of `width` in all."""

    offsets: Array
    columns: Array
    values: Floats
    width: int

    @property
    def cost(self) -> float:
        """Roughly the work of an update, where a table's is 1."""
        return 1 + int(np.diff(self.offsets).max()) / 4

    @property
    def largest(self) -> float:
        return float(np.abs(self.values).max(initial=0)) or 1.0


def sparse_rows(counts: Array, columns: Array, values: Floats, width: int) -> SparseRows:
    return SparseRows(
        offsets_from(counts).astype(np.uint32), columns.astype(np.uint32), values, width
    )


def rows_of(features: Floats | None, used: Mask) -> SparseRows:
    """The rows of an (n, K) matrix, or of the identity if it is None; empty where not `used`."""
    if features is None:
        return sparse_rows(used, np.flatnonzero(used), np.ones(used.sum()), len(used))
    filled = (features != 0) & used[:, None]
    return sparse_rows(filled.sum(axis=1), filled.nonzero()[1], features[filled], filled.shape[1])


@inlined
def span(rows: Any, row: int) -> range:
    return range(rows.offsets[np.uint32(row)], rows.offsets[np.uint32(row + 1)])


@inlined
def dot(rows: Any, row: int, vectors: Any, run: int) -> float:
    total = 0.0
    for position in span(rows, row):
        total += rows.values[position] * vectors[run, rows.columns[position]]
    return total


@inlined
def add(rows: Any, row: int, scale: float, vectors: Any, run: int) -> None:
    first = rows.offsets[np.uint32(row)]
    if rows.width >= _VECTORISED_WIDTH and rows.offsets[np.uint32(row + 1)] - first == rows.width:
        for column in range(rows.width):  # with no lookup of columns, this is vectorised
            vectors[run, column] += scale * rows.values[first + column]
        return
    for position in span(rows, row):
        vectors[run, rows.columns[position]] += scale * rows.values[position]
