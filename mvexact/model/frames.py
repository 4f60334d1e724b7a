"""Results as columns under the model's labels, and as pandas frames."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np

from mvexact.arithmetic.systems import Array
from mvexact.errors import import_extra


def labels_at(labels: Sequence[Hashable], positions: Any) -> Array:
    """The labels at these positions. Tuples stay whole, and numbers are not turned into text."""
    is_whole = all(type(label) is int and abs(label) < 2**63 for label in labels)
    return np.asarray(np.fromiter(labels, np.int64 if is_whole else object, len(labels))[positions])


def flat_columns(
    columns: Mapping[str, Any], axes: Mapping[str, Sequence[Hashable]]
) -> dict[str, Array]:
    """A column for each axis, then the others, with one row for each combination of labels.

    Each column is broadcast to the shape of the axes. Masked entries become NaN, or None among
    objects.
    """
    arrays = {name: _filled(column) for name, column in columns.items()}
    shape = tuple(map(len, axes.values())) or np.broadcast_shapes(*map(np.shape, arrays.values()))
    positions = np.indices(shape, sparse=True)
    keys = {name: labels_at(axes[name], at) for name, at in zip(axes, positions, strict=False)}
    return {
        name: np.broadcast_to(array, shape).flatten() for name, array in (keys | arrays).items()
    }


def _filled(column: Any) -> Array:
    if not np.ma.is_masked(column):
        return np.asarray(column)
    blank: Any = np.nan if column.dtype.kind == "f" else None
    return np.asarray(np.where(column.mask, blank, column.data))


def frame(columns: Mapping[str, Any], /, **axes: Sequence[Hashable]) -> Any:
    """A DataFrame of `flat_columns`, indexed by the axes; with none, its rows are numbered.

    One axis whose labels are all tuples of one length is a MultiIndex, as pandas would make it.

    >>> frame({"value": [[1, 2], [3, 4]]}, state=["a", "b"], action=[0, 1])["value"]["b", 0].item()
    3
    """
    pandas = import_extra("pandas", "pandas")
    flat = flat_columns(columns, axes)
    for name in axes:
        del flat[name]
    levels = [_index(pandas, labels, name) for name, labels in axes.items()]
    if len(levels) > 1:
        codes = np.indices(tuple(map(len, levels))).reshape(len(levels), -1)
        return pandas.DataFrame(flat, pandas.MultiIndex(levels, codes, names=list(axes)))
    return pandas.DataFrame(flat, _split_tuples(pandas, levels[0]) if levels else None)


def _index(pandas: Any, labels: Sequence[Hashable], name: str) -> Any:
    is_of_one_type = len(set(map(type, labels))) == 1
    kind = None if is_of_one_type else object
    return pandas.Index(list(labels), kind, name=name, tupleize_cols=False)


def _split_tuples(pandas: Any, index: Any) -> Any:
    lengths = {len(x) if isinstance(x, tuple) and None not in x else 0 for x in index}
    if len(lengths) != 1 or (length := lengths.pop()) < 2:
        return index
    names = getattr(index[0], "_fields", [f"{index.name}_{part}" for part in range(length)])
    return pandas.MultiIndex.from_tuples(list(index), names=names)
