"""No silent wrong digits: a float result leaves only once its error radius is small enough.

A formula is tried quickly, then carefully, and then, if the model is small, in exact arithmetic on
the same floats. docs/accuracy.md has the argument.
"""

import math
import sys
from collections.abc import Callable
from contextlib import suppress
from fractions import Fraction
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from mvexact.arithmetic.numbers import Working
from mvexact.arithmetic.systems import Array, Floats, System
from mvexact.core.formulas import Formulas
from mvexact.core.process import Process
from mvexact.errors import Inaccurate, LimitExceeded
from mvexact.lazy import lazy

DEFAULT_TOLERANCE = 1e-12
EXACT_RESCUE_STATES = 80
EXACT_RESCUE_OUTCOMES = 8000

Formula: TypeAlias = Callable[[Formulas], Working]
NaturalSize: TypeAlias = Callable[[float, float], float]
"""How large a quantity could be, given Rmax and the horizon 1/(1 − γ)."""


class Certified(NamedTuple):
    """A stored array or scalar, and a bound on its largest absolute error."""

    result: Any
    bound: Any


def is_small(process: Process) -> bool:
    """Whether exact arithmetic may settle what floats cannot."""
    return (
        process.size <= EXACT_RESCUE_STATES and len(process.table.reward) <= EXACT_RESCUE_OUTCOMES
    )


class Certifier:
    """Computes formulas for one policy, keeping the work of every try for the next formula."""

    def __init__(self, process: Process, policy: Array, tolerance: float) -> None:
        self._process, self._policy, self._tolerance = process, policy, tolerance

    @lazy
    def quick(self) -> Formulas:
        return Formulas(self._process, self._policy)

    @lazy
    def careful(self) -> Formulas:
        return self.quick.carefully()

    @lazy
    def exact(self) -> Formulas:
        return Formulas(Process.of(self._process.mdp, System.EXACT), self._policy)

    @property
    def is_dense(self) -> bool:
        """Whether a float model takes the route that gets each entry right on its own."""
        return bool(self._process.transitions.is_dense)  # type: ignore[attr-defined]

    def __call__(
        self,
        name: str,
        formula: Formula,
        natural_size: NaturalSize,
        *,
        entrywise: bool = True,
        never_cancels: bool = False,
    ) -> Certified:
        """The formula's result, good to the tolerance; `name` is for the error if it cannot be.

        On the dense route each entry is judged against itself, unless not `entrywise`.
        `never_cancels` marks a subtraction-free formula. The dense route gets each of its entries
        to a few roundings even where the worst-case radius cannot show that.
        """
        process = self._process
        if process.numbers.system is not System.FLOAT:
            return Certified(process.numbers.export(formula(self.quick)), 0)
        entrywise = entrywise and self.is_dense
        result, bounds, short = self.judge(formula(self.quick), natural_size, entrywise)
        if not short:
            return Certified(result, float(bounds[0]))
        working = formula(self.careful)
        result, bounds, short = self.judge(working, natural_size, entrywise)
        if short and is_small(process):
            with suppress(LimitExceeded):
                return self._rescued(name, formula, natural_size)
        if short:
            result, bounds, short = self.judge(working, natural_size, entrywise=False)
        if short and not (never_cancels and self.is_dense and np.isfinite(result).all()):
            raise self._refusal(name, result, -bounds[0])
        return Certified(result, abs(float(bounds[0])))

    def judge(
        self, working: Working, natural_size: NaturalSize, entrywise: bool, members: int = 1
    ) -> tuple[Any, Floats, int]:
        """Rounded floats; each member's bound, negative if too wide; and how many are."""
        process = self._process
        size = natural_size(process.largest_reward, self._horizon)
        size = float(size) if size < sys.float_info.max else sys.float_info.max
        return working.rounded(members, self._tolerance, size, entrywise)  # type: ignore[no-any-return]

    @lazy
    def _horizon(self) -> float:
        if not self._process.is_undiscounted:
            return float(1 / (1 - self._process.mdp.discount))
        # Only a bound that has been verified may lift the floor of the scale.
        if not self.quick.structure.surely_ends:
            return 1.0
        horizon: float = self.quick.resolvent.horizon  # type: ignore[attr-defined]
        return horizon if math.isfinite(horizon) else 1.0

    def _rescued(self, name: str, formula: Formula, natural_size: NaturalSize) -> Certified:
        fractions = np.asarray(self.exact.numbers.export(formula(self.exact)), dtype=object)
        if max(map(abs, fractions.flat), default=0) > Fraction(sys.float_info.max):
            raise self._refusal(name, math.inf, math.inf)
        nearest = fractions.astype(float)
        working = self._process.numbers.lift(nearest)
        working.balls[2] = [
            0.0 if fraction == number else max(math.ulp(number) / 2, math.ulp(0))
            for fraction, number in zip(fractions.flat, nearest.ravel().tolist(), strict=True)
        ]
        result, bounds, short = self.judge(working, natural_size, entrywise=False)
        if short:
            raise self._refusal(name, result, -bounds[0])
        return Certified(result, float(bounds[0]))

    def _refusal(self, name: str, result: Any, bound: float) -> Inaccurate:
        largest = float(np.max(np.abs(result)))
        if not math.isfinite(largest + bound) or largest < sys.float_info.min:
            return Inaccurate(
                f"{name} cannot be bounded in floats: it leaves their range, or the solver "
                "stalled. Rescale the rewards, lower the discount, or evaluate mdp.exact()."
            )
        return Inaccurate(
            f"{name} is known only to within {bound:.1e}, against a largest entry of "
            f"{largest:.1e} and a tolerance of {self._tolerance:.0e}. Pass "
            f"tolerance={2 * bound / largest:.1e} to accept that, or evaluate mdp.exact()."
        )
