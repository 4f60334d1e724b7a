"""The arithmetic that formulas are written in, whatever the number system.

Users pass and get *stored* arrays. Formulas compute on *working* arrays: a `BallArray` for floats,
and otherwise an object array of FLINT's rationals or of rational functions. `lift` turns stored
numbers into working ones, and `export` rounds them back, once.

The state axis comes last, so leading axes hold several vectors at once.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, Protocol

from mvexact.arithmetic.systems import Array, System


class Working(Protocol):
    """What a formula may do with an array or a scalar of working numbers, in every system."""

    @property
    def shape(self) -> tuple[int, ...]: ...
    @property
    def ndim(self) -> int: ...
    @property
    def T(self) -> "Working": ...
    def reshape(self, *shape: Any) -> "Working": ...
    def transpose(self, *axes: int) -> "Working": ...
    def sum(self, axis: int | None = None) -> "Working": ...
    def __len__(self) -> int: ...
    def __getitem__(self, key: Any, /) -> "Working": ...
    def __neg__(self) -> "Working": ...
    def __pow__(self, exponent: int, /) -> "Working": ...
    def __add__(self, other: Any, /) -> "Working": ...
    def __radd__(self, other: Any, /) -> "Working": ...
    def __sub__(self, other: Any, /) -> "Working": ...
    def __rsub__(self, other: Any, /) -> "Working": ...
    def __mul__(self, other: Any, /) -> "Working": ...
    def __rmul__(self, other: Any, /) -> "Working": ...
    def __truediv__(self, other: Any, /) -> "Working": ...
    def __rtruediv__(self, other: Any, /) -> "Working": ...
    def __matmul__(self, other: Any, /) -> "Working": ...
    def __rmatmul__(self, other: Any, /) -> "Working": ...


class Numbers(ABC):
    """How one number system computes."""

    system: System

    @abstractmethod
    def lift(self, stored: Any) -> Working:
        """Stored numbers, fractions, integers or a mask. A float is the binary number it stores."""

    @abstractmethod
    def export(self, working: Working) -> Any:
        """Working numbers as a stored array or scalar. Floats are rounded, and not checked."""

    @abstractmethod
    def concatenate(self, parts: Sequence[Working], axis: int = 0) -> Working:
        """As `numpy.concatenate`."""

    @abstractmethod
    def scatter(self, values: Working, groups: Array, count: int) -> Working:
        """The sum of a vector's entries in each of `count` groups."""

    def inner(self, left: Working, right: Working) -> Working:
        """The sum of products along the last axis, with broadcasting."""
        return (left * right).sum(axis=-1)

    def squared_difference(self, left: Working, right: Working) -> Working:
        """(left − right)²."""
        return (left - right) ** 2

    def distribution(self, stored: Array) -> Working:
        """Stored probabilities, divided by their sums along the last axis."""
        weights = self.lift(stored)
        return weights / self.with_axes(weights.sum(axis=-1), 1)

    def stack(self, rows: Sequence[Working]) -> Working:
        """As `numpy.stack`."""
        return self.concatenate([row.reshape(1, *row.shape) for row in rows])

    def with_axes(self, working: Working, count: int) -> Working:
        """Append axes of length 1 for broadcasting. A scalar needs none."""
        if not getattr(working, "shape", ()):
            return working
        return working.reshape(working.shape + (1,) * count)
