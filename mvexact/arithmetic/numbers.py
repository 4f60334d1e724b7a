"""The seam between the formulas and the number systems.

Formulas compute on *working* arrays: `BallArray` (double-double with an error radius) for floats,
and object arrays of FLINT rationals or rational functions otherwise. Numbers are rounded once, by `export`.

The state axis comes last, so leading axes hold several vectors at once.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cache
from typing import Any, Protocol

from mvexact.arithmetic.systems import Array, Mask, System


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


class Resolvent(ABC):
    """(I − γP)⁻¹ for one chain and discount. It owns the factors, which all solves share.

    With `careful`, floats are refined as far as double-double goes.
    """

    @abstractmethod
    def solve(self, rewards: Working, careful: bool = False) -> Working:
        """The x with x = rewards + γPx; (..., S)."""

    @abstractmethod
    def solve_left(self, initial: Working, careful: bool = False) -> Working:
        """The x with x = initial + γxP; (..., S)."""

    def solve_from(self, guess: Array, rewards: Working, careful: bool = False) -> Working:
        """`solve` for one vector, given floats near the answer, which only iteration can use."""
        return self.solve(rewards, careful)


class Chain(ABC):
    """The matrix P of one policy."""

    @abstractmethod
    def advance(self, distribution: Working) -> Working:
        """xP: the distribution one step later; (..., S)."""

    @abstractmethod
    def resolvent(self, discount: Working, stopped: Mask | None = None) -> Resolvent:
        """(I − γP)⁻¹, with the rows of P at `stopped` states set to zero.

        At discount 1, every state must lead to a stopped one.
        """


class Transitions(ABC):
    """The outcomes' probabilities and successors. Row s·A + a is divided by its sum."""

    @abstractmethod
    def expect(self, values: Working) -> Working:
        """E[values(s') | s, a], from (..., S) to (..., S, A); 0 for an unavailable action."""

    @abstractmethod
    def average(self, per_outcome: Working, rows: slice) -> Working:
        """The mean in each of a run of rows, from (..., their outcomes) to (..., rows)."""

    @abstractmethod
    def chain(self, policy: Working) -> Chain:
        """The chain of an (S, A) policy."""


class Numbers(ABC):
    """How one number system computes."""

    system: System

    @abstractmethod
    def lift(self, stored: Any) -> Working:
        """A stored array or scalar, integers or a mask, as working numbers. Floats are literal."""

    @abstractmethod
    def export(self, working: Working) -> Any:
        """Working numbers as a stored array or scalar. Floats are rounded, and not checked."""

    @abstractmethod
    def concatenate(self, parts: Sequence[Working], axis: int = 0) -> Working:
        """As `numpy.concatenate`."""

    @abstractmethod
    def scatter(self, values: Working, groups: Array, count: int) -> Working:
        """The sum of a vector's entries in each of `count` groups."""

    @abstractmethod
    def transitions(
        self, offsets: Array, successors: Array, probabilities: Array, shape: tuple[int, int]
    ) -> Transitions:
        """The (S, A) rows of a model, from compressed sparse rows that may repeat a successor."""

    def inner(self, left: Working, right: Working) -> Working:
        """The sum of products along the last axis, with broadcasting."""
        return (left * right).sum(axis=-1)

    def square_gap(self, left: Working, right: Working) -> Working:
        """(left − right)²."""
        return (left - right) ** 2

    def distribution(self, stored: Array) -> Working:
        """Stored probabilities, divided by their sums along the last axis."""
        weights = self.lift(stored)
        return weights / self.with_axes(weights.sum(axis=-1), 1)

    def with_axes(self, working: Working, count: int) -> Working:
        """Append axes of length 1 for broadcasting. A scalar needs none."""
        if not getattr(working, "shape", ()):
            return working
        return working.reshape(working.shape + (1,) * count)


@cache
def numbers_of(system: System) -> Numbers:
    """The arithmetic of a system. Only now are Numba, FLINT or SymPy imported."""
    if system is System.FLOAT:
        from mvexact.arithmetic.floating.floats import FloatNumbers

        return FloatNumbers()
    if system is System.EXACT:
        from mvexact.arithmetic.exact.rationals import RationalNumbers

        return RationalNumbers()
    from mvexact.arithmetic.exact.symbols import SymbolicNumbers

    return SymbolicNumbers()
