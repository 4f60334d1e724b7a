"""Laws with finitely many values, and their risk measures in working numbers."""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from mvexact.arithmetic.numbers import Numbers, Working
from mvexact.arithmetic.ordering import limits, maximum, widened
from mvexact.arithmetic.systems import Array, Scalar
from mvexact.core.precision import Undecided


@dataclass(frozen=True, eq=False)
class Distribution:
    """The values that can occur, in rising order, and their probabilities."""

    values: Array
    probabilities: Array
    width: float = 0.0
    """If above 0, each value stands for true ones in an interval of this width around it."""
    error_bound: float = 0.0
    """A guaranteed bound on the absolute error of each probability."""

    def __repr__(self) -> str:
        spread = f", each to within {self.width / 2:.2g}" if self.width else ""
        return (
            f"<Distribution: {len(self.values):,} values "
            f"from {self.values[0]} to {self.values[-1]}{spread}>"
        )


class Atoms:
    """Rising `values` and their `masses`."""

    numbers: Numbers
    values: Working
    masses: Working

    def _excess(self, atom: int, level: Working) -> Working:
        """Pr(Y ≤ the atom) − level, from both tails, to be as sharp near 1 as near 0."""
        below, above = self.masses[: atom + 1].sum(), self.masses[atom + 1 :].sum()
        return below * (1 - level) - above * level

    def _first(self, level: Working, reaches: Callable[[int], bool]) -> int:
        top = len(self.masses) - 1
        return bisect_left(range(top), True, key=reaches) if limits(1 - level)[1] > 0 else top

    def quantile(
        self, stored_level: Scalar, most_slack: Any, slack: Callable[[int], Any]
    ) -> Working:
        """The first atom whose mass reaches the level, up to the `slack` left by rounding."""
        level = self.numbers.lift(stored_level)

        def reaches(atom: int) -> bool:
            excess = self._excess(atom, level)
            if limits(excess)[0] >= 0:
                return True
            if limits(excess + most_slack)[1] < 0:
                return False
            lower, upper = limits(excess + slack(atom))
            if lower < 0 <= upper:
                raise Undecided
            return bool(lower >= 0)

        return self.values[self._first(level, reaches)]

    def cvar(self, stored_level: Scalar) -> Working:
        """t − E max(t − Y, 0)/level at its peak, which is at the quantile."""
        level = self.numbers.lift(stored_level)
        first = self._first(level, lambda atom: limits(self._excess(atom, level))[1] >= 0)
        final = self._first(level, lambda atom: limits(self._excess(atom, level))[0] >= 0)
        values = self.values[: first + 1]
        shortfall = (self.masses[: first + 1] * (values[first] - values)).sum()
        # The quantile lies between the two atoms, and past the first the slope only falls.
        rise = (values[first] - self.values[final]) * self._excess(first, level) / level
        doubt = max(float(limits(rise)[1]), 0) if final > first else 0
        return widened(values[first] - shortfall / level, doubt)

    def semi_deviation(self, order: Scalar) -> Working:
        # Measured from the least value, a constant has a gap of exactly 0.
        rises = self.values - self.values[0]
        gaps = self.masses @ rises - rises
        if order == 1:
            pairs = self.numbers.stack([gaps, gaps * 0]).T
            return self.masses @ maximum(pairs, np.ones(pairs.shape, dtype=bool))[0]
        from mvexact.arithmetic.elementary import elementary

        return elementary(self.numbers, _norm, self.masses, gaps, self.numbers.lift(order))


def _norm(masses: Any, gaps: Any, power: Any) -> Any:
    def raised(ball: Any, exponent: Any) -> Any:
        if ball > 0:
            return ball**exponent
        return ball * 0 if ball <= 0 else (ball.upper() ** exponent).union(0)

    return raised(masses @ [raised(gap, power) for gap in gaps], 1 / power)


def exponential_utility(
    layers: Sequence[Atoms], sensitivity: Scalar, layer_bits: int = 0
) -> Working:
    """Of a law in layers, whose masses are scaled up by `layer_bits` more in each."""
    from mvexact.arithmetic.elementary import elementary

    def utility(masses: Any, values: Any, depths: Any, beta: Any) -> Any:
        if depths[-1] > 0:
            masses = masses * 2 ** (-layer_bits * depths)
        anchor = max(values) if sensitivity > 0 else min(values)
        exponents = (values - anchor) * beta
        if min(exponents) > -1:
            return anchor + (masses @ [each.expm1() for each in exponents]).log1p() / beta
        return anchor + (masses @ [each.exp() for each in exponents]).log() / beta

    numbers = layers[0].numbers
    masses = numbers.concatenate([atoms.masses for atoms in layers])
    values = numbers.concatenate([atoms.values for atoms in layers])
    if sensitivity == 0:
        return masses @ values
    depths = numbers.lift(np.arange(len(layers)).repeat([len(atoms.masses) for atoms in layers]))
    return elementary(numbers, utility, masses, values, depths, numbers.lift(sensitivity))
