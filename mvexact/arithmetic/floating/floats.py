"""The arithmetic of float models, on ball arrays."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from mvexact.arithmetic.floating import array_kernels, comparisons  # noqa: F401 (it registers)
from mvexact.arithmetic.floating.ball_arrays import BallArray
from mvexact.arithmetic.numbers import Numbers
from mvexact.arithmetic.systems import Array, System, frozen


class FloatNumbers(Numbers):
    system = System.FLOAT

    def lift(self, stored: Any) -> BallArray:
        return BallArray.of(stored)

    def export(self, working: Any) -> Any:
        return working.high + 0.0 if working.shape else float(working.high)

    def concatenate(self, parts: Sequence[Any], axis: int = 0) -> BallArray:
        joined = np.concatenate([part.parts for part in parts], axis if axis < 0 else axis + 1)
        return BallArray(joined.reshape(3, -1), joined.shape[1:])

    def inner(self, left: Any, right: Any) -> Any:
        return left.inner(right)

    def squared_difference(self, left: Any, right: Any) -> Any:
        return left.squared_difference(right)

    def distribution(self, stored: Array) -> BallArray:
        balls = np.empty((3, stored.size))
        array_kernels.normalise(
            frozen(stored.ravel().astype(float, copy=False)), stored.shape[-1], balls
        )
        return BallArray(balls, stored.shape)

    def scatter(self, values: Any, groups: Array, count: int) -> BallArray:
        return BallArray(
            array_kernels.scatter(values.balls, groups.astype(np.int64), count), (count,)
        )
