"""What rationals and rational functions share: object arrays of exact field elements."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np
from flint import fmpq

from mvexact.arithmetic.numbers import Numbers
from mvexact.arithmetic.systems import Array

ZERO, ONE = fmpq(0), fmpq(1)
_ZERO_AND_ONE = np.array([ZERO, ONE], dtype=object)


class FieldNumbers(Numbers):
    """A constant is an `fmpq` in either field."""

    @abstractmethod
    def element(self, value: Any) -> Any:
        """One stored number or integer as a field element."""

    @abstractmethod
    def stored(self, element: Any) -> Any:
        """One field element as users see it."""

    def lift(self, stored: Any) -> Any:
        if isinstance(stored, np.ndarray) and stored.dtype == bool:
            return _ZERO_AND_ONE[stored.astype(np.intp)]
        return np.frompyfunc(self.element, 1, 1)(stored)

    def export(self, working: Any) -> Any:
        return np.frompyfunc(self.stored, 1, 1)(working)

    def adopt(self, elements: Array) -> Any:
        """An object array of field elements, such as a solver's, as a working array."""
        return elements

    def concatenate(self, parts: Sequence[Any], axis: int = 0) -> Any:
        return np.concatenate(parts, axis)

    def zeros(self, shape: int | tuple[int, ...]) -> Array:
        return np.full(shape, ZERO, dtype=object)

    def scatter(self, values: Any, groups: Array, count: int) -> Any:
        totals = self.zeros(count)
        np.add.at(totals, groups, values)
        return totals
