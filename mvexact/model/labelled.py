"""pandas objects and dicts, put in a model's order. pandas is never imported here."""

import sys
from collections.abc import Hashable, Mapping, Sequence
from itertools import chain
from typing import Any

import numpy as np

from mvexact.arithmetic.containers import is_pandas
from mvexact.arithmetic.systems import Array, as_array, show
from mvexact.errors import InvalidArgument
from mvexact.model.validation import is_hashable, list_labels


def holds_pandas(values: Any, depth: int = 2) -> bool:
    """Whether this is a pandas object, or lists nested up to `depth` deep hold one."""
    if depth <= 0 or not isinstance(values, list | tuple) or "pandas" not in sys.modules:
        return is_pandas(values)
    one_of_each_type = dict(zip(map(type, values), values, strict=True)).values()
    rows = (row for row in values if isinstance(row, list | tuple)) if depth > 1 else ()
    inner = list(chain.from_iterable(rows))
    return any(map(is_pandas, one_of_each_type)) or (bool(inner) and holds_pandas(inner, depth - 1))


def lists_pandas(values: Any, depth: int = 2) -> bool:
    """Whether this is a list that `holds_pandas`."""
    return isinstance(values, list | tuple) and holds_pandas(values, depth)


def by_label(
    values: Any, name: str, *axes: Sequence[Hashable] | None, fill: int | None = None
) -> Any:
    """A Series, DataFrame or dict in the order of these labels; anything else as it is.

    Call it as `by_label(values, "policy", mdp.states, mdp.actions)` before any conversion. An axis
    that is None or left out keeps its order. A list may hold pandas objects as its rows, or as
    the members of a batch. A label may be missing only if there is a `fill` for it.
    """
    if values is None or type(values) is np.ndarray:
        return values
    if is_pandas(values):
        array = as_array(values, name)
        for axis, (given, wanted) in enumerate(zip(values.axes, axes, strict=False)):
            if wanted is not None:
                place = f"the {'columns' if axis else 'index'} of {name}"
                order = _order(list(given), wanted, place, fill is None)
                if fill is not None:
                    array = np.insert(array, len(given), fill, axis)
                array = array.take(order, axis)
        return array
    if is_dict(values) and axes and axes[0] is not None:
        rows = [by_label(row, name, *axes[1:], fill=fill) for row in values.values()]
        order = order_of(list(values), axes[0], f"the keys of {name}", fill is None)
        return [rows[at] if at >= 0 else fill for at in order.tolist()]
    if holds_pandas(values, len(axes) - 1):
        if axes[-1] is None:
            _require_same_columns(values, name)
        return [
            by_label(row, name, *(axes if getattr(row, "ndim", 0) >= len(axes) else axes[1:]))
            for row in values
        ]
    return values


def _require_same_columns(rows: Sequence[Any], name: str) -> None:
    """An axis that the model has no labels for goes by position, so its labels must agree."""
    columns = [row.axes[-1] for row in rows if is_pandas(row)]
    if other := next((list(each) for each in columns if not each.equals(columns[0])), None):
        raise InvalidArgument(
            f"the rows of {name} have the labels {show(list(columns[0]))} and {show(other)}. "
            "Give each the same labels in the same order."
        )


def is_dict(values: Any) -> bool:
    """Whether this is a mapping, and no SciPy DOK matrix."""
    return isinstance(values, Mapping) and not hasattr(values, "shape")


def positions_among(given: Sequence[Any], labels: Sequence[Hashable]) -> Array:
    """Where each given label stands, or −1. Text, as read from a file, also matches a number."""
    known = {str(label): at for at, label in enumerate(labels)} if str in map(type, given) else {}
    position: dict[Any, int] = known | {label: at for at, label in enumerate(labels)}
    return np.array([position.get(x, -1) if is_hashable(x) else -1 for x in given], int)


def _order(given: list[Hashable], wanted: Sequence[Hashable], place: str, complete: bool) -> Array:
    if given == list(range(len(given))) and (positions_among(given, wanted) < 0).all():
        return np.arange(len(given))  # pandas' own numbering, which names nothing in the model
    return order_of(given, wanted, place, complete, ", or pass .to_numpy() to go by position")


def order_of(
    given: list[Hashable], wanted: Sequence[Hashable], place: str, complete: bool, hint: str = ""
) -> Array:
    """Where each wanted label stands among the given ones; −1 if they need not be `complete`."""
    positions = positions_among(given, wanted)
    counts = np.bincount(positions[positions >= 0], minlength=len(wanted))
    if (positions < 0).any():
        fault = f"{show(given[positions.argmin()])} is not among {list_labels(wanted)}"
    elif (wrong := (counts > 1) | (counts < complete)).any():
        at = int(wrong.argmax())
        fault = f"{show(wanted[at])} is {'repeated' if counts[at] else 'missing'}"
    else:
        order = np.full(len(wanted), -1)
        order[positions] = np.arange(len(given))
        return order
    raise InvalidArgument(f"in {place}, {fault}. Use each of the model's labels once{hint}.")
