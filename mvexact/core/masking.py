"""Results for each state and action, with the unavailable actions masked."""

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


class _MaskedObjects(np.ma.MaskedArray[Any, Any]):
    """NumPy cannot take the extremes of masked fractions, since it knows no infinite one."""

    max, argmax = _skipping_masked("max", -np.inf), _skipping_masked("argmax", -np.inf)
    min, argmin = _skipping_masked("min", np.inf), _skipping_masked("argmin", np.inf)
