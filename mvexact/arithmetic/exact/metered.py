"""Rationals whose array operations spend from the budget, by the length of their operands."""

from collections.abc import Sequence
from math import prod
from typing import Any

import numpy as np

from mvexact.arithmetic.budget import fraction_seconds, spend
from mvexact.arithmetic.exact.rationals import RationalNumbers, typical_bits

_CONVERSION_SECONDS = 2e-6


class MeteredRationals(RationalNumbers):
    """For the exact step of a float model, which is taken only while it is cheap."""

    def lift(self, stored: Any) -> Any:
        spend(np.size(stored) * _CONVERSION_SECONDS)
        return self.adopt(super().lift(stored))

    def concatenate(self, parts: Sequence[Any], axis: int = 0) -> Any:
        return self.adopt(super().concatenate(parts, axis))

    def zeros(self, shape: int | tuple[int, ...]) -> Any:
        return self.adopt(super().zeros(shape))

    def export(self, working: Any) -> Any:
        return super().export(_unmetered(working))

    def adopt(self, elements: Any) -> Any:
        return _metered(elements)


class _MeteredArray(np.ndarray[Any, Any]):
    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: Any, **options: Any) -> Any:
        operands = tuple(map(_unmetered, operands))
        if "out" in options:
            options["out"] = tuple(map(_unmetered, options["out"]))
        spend(_seconds(ufunc, method, operands))
        return _metered(getattr(ufunc, method)(*operands, **options))


def _seconds(ufunc: np.ufunc, method: str, operands: tuple[Any, ...]) -> float:
    if method != "__call__":
        # A sum adds up entries of one operand, which is the last for `ufunc.at`.
        operands = (operands[-1 if method == "at" else 0],) * 2
    left, right = np.asarray(operands[0]), np.asarray(operands[-1])
    bits = typical_bits(left), typical_bits(right)
    if ufunc is np.matmul:
        return left.size * prod(right.shape[1:]) * 2 * fraction_seconds(max(bits), max(bits))
    return prod(np.broadcast_shapes(left.shape, right.shape)) * fraction_seconds(*bits)


def _metered(value: Any) -> Any:
    is_array = isinstance(value, np.ndarray) and value.dtype == object
    return value.view(_MeteredArray) if is_array else value


def _unmetered(value: Any) -> Any:
    return value.view(np.ndarray) if isinstance(value, _MeteredArray) else value
