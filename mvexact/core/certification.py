"""One policy's formulas, taken up the precision ladder until each result's bound is proved."""

import math
import sys
from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from mvexact.arithmetic.numbers import Working
from mvexact.arithmetic.ordering import NEAR_UNDERFLOW, Grade, limits
from mvexact.arithmetic.systems import System
from mvexact.core.choice import chain_of, formulas_of
from mvexact.core.criteria import Criterion, criterion_of
from mvexact.core.formulas import Formulas
from mvexact.core.precision import SCALE_FLOOR, Undecided, escalate
from mvexact.core.process import Process
from mvexact.errors import Inaccurate, Undefined
from mvexact.lazy import lazy
from mvexact.linalg.interface import Precision

Formula: TypeAlias = Callable[[Formulas], Working]
NaturalSize: TypeAlias = Callable[[float, float], float]
"""How large a quantity would be if nothing in it cancelled, given a reward and a horizon.

The horizon is 1/(1 − γ), or at discount 1 the longest mean episode. The reward is the policy's own
mean |R|, so that the two multiply to the value of |R|.
"""


class Certified(NamedTuple):
    """A stored array or scalar, and a bound on its largest absolute error."""

    result: Any
    bound: Any
    noise: Any = 0
    """An entry no larger than this may be all rounding. It is 0 if each has digits of its own."""


_STANDARD, _ENTRYWISE = Precision.STANDARD, Grade.ENTRYWISE  # a global is quicker to look up
_NO_RESULT = Certified(math.inf, math.inf)


class Certifier:
    """Computes formulas for one policy, keeping the work at each precision for the next formula."""

    def __init__(
        self, process: Process, policy: Any, tolerance: float, criterion: Criterion | None = None
    ) -> None:
        self.criterion = criterion or criterion_of(process.mdp)
        self._process, self._policy, self.tolerance = process, policy, tolerance
        self._higher: dict[Precision, Formulas] = {}

    @lazy
    def formulas(self) -> Formulas:
        """At the model's own lowest precision. What they give has not been checked."""
        return formulas_of(chain_of(self._process, self._policy, self.criterion), self.criterion)

    def at(self, precision: Precision) -> Formulas:
        if precision is _STANDARD or self._process.is_exact:
            return self.formulas
        if precision not in self._higher:
            if precision is Precision.EXACT:
                exact = Process.of(self._process.mdp, System.EXACT)
                chain = chain_of(exact, self._policy, self.criterion)
            else:
                chain = self.formulas.chain.at(precision)
            self._higher[precision] = formulas_of(chain, self.criterion)
        return self._higher[precision]

    def __call__(
        self,
        name: str,
        formula: Formula,
        natural_size: NaturalSize,
        *,
        entrywise: bool = True,
        from_start: bool = False,
        non_negative: bool = False,
    ) -> Certified:
        """The formula's result, good to the tolerance; `name` is for the error if it cannot be.

        With `entrywise`, the dense route tries to give each entry digits of its own. `from_start`
        says that only the states which the start reaches matter, and `non_negative` that rounding
        below 0 may be cut off.
        """
        process = self._process
        if process.is_exact:
            formulas = self.formulas.from_start if from_start else self.formulas
            return Certified(process.numbers.export(formula(formulas)), 0)
        nearest_miss = _NO_RESULT

        def attempt(precision: Precision) -> Certified:
            nonlocal nearest_miss
            formulas = self.at(precision)
            balls: Any = formula(formulas.from_start if from_start else formulas)
            if is_exact := formulas.process.is_exact:
                balls, formulas = self._rounded_fractions(balls, formulas), self.formulas
            result, bound, grade = balls.rounded(self.tolerance, 0.0)
            if not grade:
                floor = scale_floor(formulas, natural_size, from_start)
                result, bound, grade = balls.rounded(self.tolerance, floor)
            if grade == _ENTRYWISE:
                return Certified(result, bound)
            if not grade:
                nearest_miss = (
                    Certified(result, bound) if bound < nearest_miss.bound else nearest_miss
                )
                raise Undecided
            certified = Certified(
                result * (result > 0) + 0.0 if non_negative else result, bound, bound
            )
            if entrywise and process.transitions.is_dense and not is_exact:
                raise Undecided(acceptable=certified)
            return certified

        return escalate(process, attempt, lambda: self._refusal(name, nearest_miss))

    def _rounded_fractions(self, exact: Working, formulas: Formulas) -> Working:
        try:
            return self._process.numbers.lift(np.asarray(formulas.numbers.export(exact), object))
        except OverflowError:
            raise Undecided from None

    def _refusal(self, name: str, miss: Certified) -> Inaccurate:
        largest = float(np.max(np.abs(miss.result)))
        if not sys.float_info.min < largest < math.inf or not miss.bound < largest / 4:
            return Inaccurate(
                f"{name} cannot be bounded in floats: it leaves their range, or the solver "
                "stalled. Rescale the rewards, lower the discount, or use mdp.exact()."
            )
        return Inaccurate(
            f"{name} is known only to within {miss.bound:.1e}, against a largest entry of "
            f"{largest:.1e} and a tolerance of {self.tolerance:.0e}. Pass "
            f"tolerance={2 * miss.bound / largest:.1e} to accept that share, or use mdp.exact()."
        )


def scale_floor(formulas: Formulas, natural_size: NaturalSize, from_start: bool) -> float:
    """The least scale of a float result, from what the policy is proved to collect."""
    formulas = formulas.from_start if from_start else formulas
    try:
        totals, horizon = formulas.absolute_value, formulas.criterion.horizon(formulas.chain)
    except Undefined:  # then the quantity is one that no reward enters
        return SCALE_FLOOR * natural_size(0.0, 1.0)

    # However long the rewards cancel for, a value's floor stays below what one step can pay.
    is_long = horizon * SCALE_FLOOR > 1
    most = _largest_reward(formulas, from_start) / SCALE_FLOOR if is_long else math.inf

    def size(totals: Working) -> float:
        collected = max(float(limits(totals)[0].max()), 0)
        counted = horizon if collected <= most else horizon * (most / collected)
        arguments = (collected / horizon, counted) if horizon < math.inf else (0, 1)
        return min(float(natural_size(*arguments)), sys.float_info.max)

    if not from_start:
        return SCALE_FLOOR * size(totals)
    # A reward may be so far from the start that its share underflows, and 0 is the nearest float.
    underflow = NEAR_UNDERFLOW * min(size(totals), 1)
    return max(SCALE_FLOOR * size(totals @ formulas.process.initial), underflow)


def _largest_reward(formulas: Formulas, from_start: bool) -> float:
    steps = formulas.chain.steps
    drawn = formulas.chain.structure.reachable[steps.state] if from_start else True
    return float(np.abs(steps.stored_reward).max(where=drawn, initial=0))
