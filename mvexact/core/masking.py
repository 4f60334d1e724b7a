"""Results for each state and action, with the unavailable actions masked."""

from collections.abc import Callable
from typing import Any

import numpy as np

from mvexact.arithmetic.systems import Array
from mvexact.model.mdp import MDP


def mask_unavailable(mdp: MDP, per_action: Array) -> Array:
    """A (..., S, A) result whose maxima and sums skip the actions that a state does not offer.

    If every action is available it stays a plain array. Under the mask it holds what it held.
    """
    if mdp.all_available:
        return per_action
    kind = _MaskedObjects if per_action.dtype == object else np.ma.MaskedArray
    mask = np.broadcast_to(~mdp.available, per_action.shape).copy()
    mask.setflags(write=per_action.flags.writeable)
    return kind(per_action, mask, fill_value=0)


def _skipping_masked(name: str, filler: float) -> Any:
    def method(self: Any, axis: int | None = None, **options: Any) -> Any:
        return getattr(np.where(self.mask, filler, self.data), name)(axis, **options)

    return method


def _on_unmasked(operation: Callable[[Any, Any], Any]) -> Any:
    def method(self: Any, other: Any) -> Any:
        mask = np.ma.getmaskarray(self) | np.ma.getmaskarray(other)
        left, right, _ = np.broadcast_arrays(self.data, np.ma.getdata(other).astype(object), mask)
        result = np.zeros(mask.shape, dtype=object)
        result[~mask] = operation(left[~mask], right[~mask])
        return _MaskedObjects(result, mask, fill_value=0)

    return method


class _MaskedObjects(np.ma.MaskedArray[Any, Any]):
    """NumPy's own extremes, quotients and powers of masked arrays work only on floats."""

    max, argmax = _skipping_masked("max", -np.inf), _skipping_masked("argmax", -np.inf)
    min, argmin = _skipping_masked("min", np.inf), _skipping_masked("argmin", np.inf)
    __truediv__, __pow__ = _on_unmasked(np.true_divide), _on_unmasked(np.power)
    __rtruediv__ = _on_unmasked(lambda left, right: right / left)
