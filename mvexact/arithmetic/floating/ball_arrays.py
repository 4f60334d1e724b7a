"""Arrays of double-double numbers, each with a guaranteed error radius."""

from collections.abc import Callable, Sequence
from fractions import Fraction
from functools import lru_cache
from math import prod
from typing import Any, TypeAlias

import numpy as np

from mvexact.arithmetic.floating import array_kernels
from mvexact.arithmetic.floating.array_kernels import (
    ADD,
    DIVIDE,
    MULTIPLY,
    SQUARED_DIFFERENCE,
    SUBTRACT,
)
from mvexact.arithmetic.floating.balls import Ball
from mvexact.arithmetic.systems import Array, Floats

Shape: TypeAlias = tuple[int, ...]

_NEGATION = np.array([[-1.0], [-1.0], [1.0]])


def _operator(operation: int, reflected: bool = False) -> Callable[["BallArray", Any], "BallArray"]:
    def apply(left: "BallArray", right: Any) -> "BallArray":
        if type(right) is not BallArray:
            right = _integer(right) if type(right) is int else BallArray.of(right)
        if reflected:
            left, right = right, left
        shape, size, left_repeat, right_repeat = _broadcast_plan(left.shape, right.shape)
        if not left_repeat:
            left = left.rearranged(lambda part: np.broadcast_to(part, shape))
        if not right_repeat:
            right = right.rearranged(lambda part: np.broadcast_to(part, shape))
        balls = np.empty((3, size))
        array_kernels.elementwise(
            operation, left.balls, left_repeat, right.balls, right_repeat, balls
        )
        return BallArray(balls, shape)

    return apply


class BallArray:
    """An immutable array in which each true value lies within `radius` of `high + low`.

    `balls` is (3, size): the high parts, low parts and radii, flat. `parts` is (3, *shape).

    >>> third = BallArray.of(1) / 3
    >>> bool(abs((3 * third - 1).high) <= (3 * third - 1).radius < 1e-30)
    True
    """

    __slots__ = ("balls", "shape")
    __array_ufunc__ = None  # so that `ndarray * BallArray` comes here

    def __init__(self, balls: Floats, shape: Shape) -> None:
        self.balls = balls
        self.shape = shape

    @staticmethod
    def of(values: Any) -> "BallArray":
        """Floats, integers or a mask, exactly; fractions to double-double precision."""
        is_long = type(values) is int and abs(values) > 2**53
        array = np.asarray(values, object if is_long else None)
        if array.dtype == object:
            return _around_fractions(array)
        balls = np.zeros((3, array.size))
        balls[0] = array.ravel()
        return BallArray(balls, array.shape)

    @staticmethod
    def from_parts(parts: Sequence[Array]) -> "BallArray":
        """From the high parts, the low parts and the radii."""
        stacked = np.array(parts, order="C")
        return BallArray(stacked.reshape(3, -1), stacked.shape[1:])

    @property
    def parts(self) -> Floats:
        return self.balls.reshape(3, *self.shape)

    @property
    def high(self) -> Floats:
        """The nearest floats."""
        return self.balls[0, :].reshape(self.shape)

    @property
    def radius(self) -> Floats:
        return self.balls[2, :].reshape(self.shape)

    @property
    def ball(self) -> Ball:
        """A scalar's high part, low part and radius."""
        high, low, radius = self.balls.ravel().tolist()
        return high, low, radius

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def T(self) -> "BallArray":
        return self.transpose(*reversed(range(self.ndim)))

    def rearranged(self, move: Callable[[Array], Array]) -> "BallArray":
        """Apply a function that only selects, copies or moves entries."""
        parts = self.parts
        return BallArray.from_parts([move(parts[index, ...]) for index in range(3)])

    def transpose(self, *axes: int) -> "BallArray":
        parts = self.parts.transpose(0, *[axis + 1 for axis in axes]).copy()
        return BallArray(parts.reshape(3, -1), parts.shape[1:])

    def reshape(self, *shape: Any) -> "BallArray":
        return BallArray(self.balls, self.balls[0].reshape(*shape).shape)

    def sum(self, axis: int | None = None) -> "BallArray":
        if axis is None:
            return self.reshape(-1).sum(0)
        shape, outer, count, inner = _sum_plan(self.shape, axis)
        return BallArray(array_kernels.sum_middle(self.balls, outer, count, inner), shape)

    def inner(self, other: "BallArray") -> "BallArray":
        """`(self * other).sum(-1)`, in one pass where one shape ends in the other."""
        plan = _inner_plan(self.shape, other.shape)
        if plan is None:
            return (self * other).sum(-1)
        shape, rows = plan
        balls = np.empty((3, rows))
        array_kernels.inner_products(self.balls, other.balls, self.shape[-1], balls)
        return BallArray(balls, shape)

    def rounded(self, tolerance: float, floor: float) -> tuple[Any, float, int]:
        """The nearest floats, a bound on their errors, and its `Grade` at a scale of `floor` up."""
        floats = np.empty(self.balls.shape[1])
        bound, grade = array_kernels.round_and_grade(self.balls, 0, tolerance, floor, floats)
        if len(self.shape) == 1:
            return floats, bound, grade
        return floats.reshape(self.shape) if self.shape else floats.item(), bound, grade

    def rounded_rows(self, tolerance: float) -> tuple[Floats, Floats, Floats]:
        """`rounded` for each member of a batch along the first axis, with no floor."""
        floats, reports = np.empty(self.shape), np.empty((2, len(self)))
        rows = floats.reshape(len(self), -1)
        array_kernels.round_and_grade_rows(self.balls, tolerance, rows, reports)
        return floats, reports[0], reports[1]

    def __getitem__(self, key: Any) -> "BallArray":
        high, low, radius = self.parts
        return BallArray.from_parts([high[key], low[key], radius[key]])

    def __len__(self) -> int:
        return self.shape[0]

    def __bool__(self) -> bool:
        raise TypeError("a BallArray number has no truth value; compare .high and .radius")

    __add__ = __radd__ = _operator(ADD)
    __mul__ = __rmul__ = _operator(MULTIPLY)
    __sub__, __rsub__ = _operator(SUBTRACT), _operator(SUBTRACT, reflected=True)
    squared_difference = _operator(SQUARED_DIFFERENCE)
    __truediv__, __rtruediv__ = _operator(DIVIDE), _operator(DIVIDE, reflected=True)

    def __neg__(self) -> "BallArray":
        return BallArray(self.balls * _NEGATION, self.shape)

    def __pow__(self, exponent: int) -> "BallArray":
        if exponent < 0:
            return 1 / self**-exponent
        if exponent <= 1:
            return self if exponent else BallArray.of(np.ones(self.shape))
        half = self ** (exponent // 2)
        return half * half * self if exponent % 2 else half * half

    def __matmul__(self, other: Any) -> "BallArray":
        """(..., n) times a vector or an (n, m) matrix."""
        right = other if type(other) is BallArray else BallArray.of(other)
        if right.ndim > 2 or self.shape[-1] != right.shape[0]:
            raise ValueError(f"cannot multiply shapes {self.shape} and {right.shape}")
        if right.ndim == 1:
            return self.inner(right)
        leading = self.shape[:-1]
        balls = array_kernels.matrix_product(self.balls, right.balls, prod(leading), *right.shape)
        return BallArray(balls, (*leading, right.shape[1]))

    def __rmatmul__(self, other: Any) -> "BallArray":
        return BallArray.of(other) @ self

    def __repr__(self) -> str:
        return f"BallArray({self.high!r} ± {self.radius.max(initial=0):.1e})"


@lru_cache(maxsize=64)
def _integer(constant: int) -> BallArray:
    """Formulas use the same few again and again."""
    return BallArray.of(constant)


def _around_fractions(fractions: Array) -> BallArray:
    parts, filled = np.zeros((3, fractions.size)), fractions.ravel() != 0
    exact = fractions.ravel()[filled]
    high = exact.astype(float)
    rest = exact - np.frompyfunc(Fraction, 1, 1)(high)
    low = rest.astype(float)
    parts[:, filled] = high, low, np.where(rest != 0, np.spacing(np.abs(low)), 0)
    return BallArray(parts, fractions.shape)


@lru_cache(maxsize=1024)
def _broadcast_plan(left: Shape, right: Shape) -> tuple[Shape, int, int, int]:
    shape = np.broadcast_shapes(left, right)
    return shape, prod(shape), _repeat(left, shape), _repeat(right, shape)


def _repeat(operand: Shape, shape: Shape) -> int:
    """How often to repeat each entry before tiling; 0 if that cannot give the broadcast."""
    padded = (1,) * (len(shape) - len(operand)) + operand
    real_axes = [axis for axis, length in enumerate(padded) if length != 1]
    if not real_axes:
        return prod(shape)
    start, stop = real_axes[0], real_axes[-1] + 1
    return prod(shape[stop:]) if padded[start:stop] == shape[start:stop] else 0


@lru_cache(maxsize=1024)
def _inner_plan(left: Shape, right: Shape) -> tuple[Shape, int] | None:
    shorter, longer = sorted((left, right), key=len)
    if not shorter or not shorter[-1] or longer[-len(shorter) :] != shorter:
        return None
    return longer[:-1], prod(longer[:-1])


@lru_cache(maxsize=1024)
def _sum_plan(shape: Shape, axis: int) -> tuple[Shape, int, int, int]:
    axis = range(len(shape))[axis]
    before, after = shape[:axis], shape[axis + 1 :]
    return before + after, prod(before), shape[axis], prod(after)
