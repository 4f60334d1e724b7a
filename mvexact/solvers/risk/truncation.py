"""The return cut off after T steps, in floats, with bounds on all that this changes."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from mvexact.arithmetic.systems import Array, Floats, System
from mvexact.errors import Inaccurate, LimitExceeded
from mvexact.solvers.risk.timeline import Timeline, U

MAX_STEPS = 200_000
MAX_MOVES = 5e8
"""Steps times the outcomes that the policy can draw."""


@dataclass(frozen=True)
class Interval:
    """The true value lies between `lower` and `upper`, rounding included."""

    lower: float
    upper: float

    @property
    def width(self) -> float:
        return self.upper - self.lower

    def __contains__(self, number: Any) -> bool:
        return bool(self.lower <= number <= self.upper)


class Truncation:
    """The steps to keep, their discount `factors`, and the range of the `tail` after them."""

    def __init__(self, timeline: Timeline, allowance: float) -> None:
        """`allowance` is how wide a range the dropped tail may span."""
        self.timeline, self.discount = timeline, float(timeline.result.mdp.discount)
        self.rewards: Floats = System.FLOAT.convert(timeline.rewards, "a reward")
        self.steps, self.tail = self._cut(timeline.steps, allowance)
        self.factors: Array = np.cumprod([1.0, *[self.discount] * self.steps])[:-1]
        largest = float(np.abs(self.rewards).max())
        self.size = largest * float(self.factors.sum()) + max(map(abs, self.tail))
        """A bound on the return, and on each part of it."""
        # γᵗ R_t is computed with 2t + 2 roundings, those of the inputs among them.
        self.rounding = U * largest * float(self.factors @ (2 * np.arange(self.steps) + 8))
        if not self.rounding + 64 * U * self.size < allowance:
            raise too_narrow()

    def _cut(self, horizon: int | None, allowance: float) -> tuple[int, tuple[float, float]]:
        """The steps to keep, and the least and the most that the later ones can add."""
        shrinkage = float(1 - self.timeline.result.mdp.unrounded_discount)
        low, high = float(self.rewards[0]), float(self.rewards[-1])
        if horizon is not None:
            low, high = min(low, 0), max(high, 0)
        needed = math.inf
        if shrinkage > 0 and (high - low) / shrinkage <= allowance:
            needed = 0
        elif shrinkage == 1:
            needed = 1
        elif shrinkage > 0:
            share = math.log(allowance) + math.log(shrinkage) - math.log(high - low)
            needed = share / math.log1p(-shrinkage)
        is_whole = horizon is not None and horizon <= needed + 1
        steps = horizon if is_whole and horizon is not None else needed
        outcomes = int(self.timeline.outcomes.sum())
        if steps > MAX_STEPS or steps * outcomes > MAX_MOVES:
            raise LimitExceeded(
                f"this interval needs {steps:,.0f} steps over {outcomes:,} outcomes; the "
                f"limits are {MAX_STEPS:,} steps and {MAX_MOVES:.0e} for the product. Pass a "
                "larger width= or a shorter horizon=."
            )
        steps = math.ceil(steps)
        if is_whole:
            return steps, (0.0, 0.0)
        weight, error = self.discount**steps / shrinkage, (steps + 8) * U
        reach = weight * error * max(high, -low) + 2.0**-1000
        return steps, (weight * low - reach, weight * high + reach)

    def enclosing(self, lower: float, upper: float, width: float) -> Interval:
        """An interval for the return, from one for a monotone measure of the steps kept."""
        reach = self.rounding + 16 * U * self.size
        return checked(lower + self.tail[0] - reach, upper + self.tail[1] + reach, width)


def checked(lower: float, upper: float, width: float) -> Interval:
    if not upper - lower <= width:
        raise too_narrow()
    return Interval(float(lower), float(upper))


def too_narrow() -> Inaccurate:
    return Inaccurate(
        "rounding in floats keeps the interval wider than asked. Pass a larger width=, or subtract "
        "a constant from the rewards."
    )
