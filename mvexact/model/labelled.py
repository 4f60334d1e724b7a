"""pandas objects, put in a model's order by their labels. pandas is never imported here."""

import sys
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from mvexact.arithmetic.systems import Array, is_pandas, show
from mvexact.errors import InvalidArgument
from mvexact.model.validation import list_labels


def holds_pandas(values: Any, depth: int = 2) -> bool:
    """Whether this is a pandas object, or lists nested up to `depth` deep hold one."""
    if depth > 0 and isinstance(values, list | tuple) and "pandas" in sys.modules:
        return any(holds_pandas(row, depth - 1) for row in values)
    return is_pandas(values)


def by_label(values: Any, name: str, *axes: Sequence[Hashable] | None) -> Any:
    """A Series or DataFrame as an array whose axes have these labels; anything else as it is.

    Call it as `by_label(values, "policy", mdp.states, mdp.actions)` before any conversion. An axis
    that is None or left out keeps its order. A list may hold pandas objects as its rows, or as
    the members of a batch.
    """
    if is_pandas(values):
        array = values.to_numpy()
        for axis, (given, wanted) in enumerate(zip(values.axes, axes, strict=False)):
            if wanted is not None:
                place = f"the {'columns' if axis else 'index'} of {name}"
                array = array.take(_order(list(given), wanted, place), axis)
        return array
    if holds_pandas(values, len(axes) - 1):
        return [
            by_label(row, name, *(axes if getattr(row, "ndim", 0) >= len(axes) else axes[1:]))
            for row in values
        ]
    return values


def positions_among(given: Sequence[Any], labels: Sequence[Hashable]) -> Array:
    """Where each given label stands, or −1. Text, as read from a file, also matches a number."""
    known = {str(label): at for at, label in enumerate(labels)} if str in map(type, given) else {}
    position: dict[Any, int] = known | {label: at for at, label in enumerate(labels)}
    return np.array([position.get(x, -1) if isinstance(x, Hashable) else -1 for x in given], int)


def _order(given: list[Hashable], wanted: Sequence[Hashable], place: str) -> Array:
    """Where each wanted label stands among the given ones."""
    positions = positions_among(given, wanted)
    if (positions < 0).all() and given == list(range(len(given))):
        return np.arange(len(given))  # pandas' own numbering, which names nothing in the model
    counts = np.bincount(positions[positions >= 0], minlength=len(wanted))
    if (positions < 0).any():
        fault = f"{show(given[positions.argmin()])} is not among {list_labels(wanted)}"
    elif (counts != 1).any():
        at = int((counts != 1).argmax())
        fault = f"{show(wanted[at])} is {'repeated' if counts[at] else 'missing'}"
    else:
        return np.argsort(positions)
    raise InvalidArgument(
        f"in {place}, {fault}. Use each of the model's labels once, or pass .to_numpy() to go "
        "by position."
    )
