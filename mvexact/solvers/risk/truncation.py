"""The return cut off after T steps, in floats, with bounds on all that this changes."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from mvexact.arithmetic.systems import Array, Floats, System
from mvexact.core.evaluation import Evaluation
from mvexact.errors import Inaccurate, LimitExceeded, Undefined
from mvexact.linalg.interface import Precision
from mvexact.solvers.risk.rounding import InputRounding

U = 2.0**-53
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
    """One policy's outcomes among the states that it can reach, which are numbered afresh."""

    def __init__(self, result: Evaluation, horizon: int | None, allowance: float) -> None:
        """`allowance` is how wide a range the dropped tail may span."""
        formulas = result.certify.formulas
        process, outcomes = formulas.process, formulas.chain.steps
        self.result, self.discount = result, float(process.mdp.discount)
        reachable = formulas.chain.structure.reachable
        positions = np.cumsum(reachable) - 1
        self._kept = kept = reachable[outcomes.state]
        self._starting = process.initial_weights != 0
        self.state = positions[outcomes.state[kept]]
        self.next_state = positions[outcomes.next_state[kept]]
        self.starts = np.searchsorted(self.state, np.arange(positions[-1] + 2))
        self.first_states: Array = positions[self._starting]
        self.reward: Floats = System.FLOAT.convert(outcomes.stored_reward[kept], "a reward")
        chances = System.FLOAT.convert(
            formulas.numbers.export(outcomes.probability[kept]), "a chance"
        )
        initial = formulas.numbers.export(process.initial[self._starting])
        self.chance, self.initial = chances, System.FLOAT.convert(initial, "initial")
        self.steps, self.tail = self._cut(horizon, allowance)
        self.factors: Array = np.cumprod([1.0, *[self.discount] * self.steps])[:-1]
        largest = float(np.abs(self.reward).max())
        self.size = largest * float(self.factors.sum()) + max(map(abs, self.tail))
        """A bound on the return, and on each part of it."""
        # γᵗ R_t is computed with 2t + 2 roundings, those of the inputs among them.
        self.rounding = U * largest * float(self.factors @ (2 * np.arange(self.steps) + 8))
        if not self.rounding + 64 * U * self.size < allowance:
            raise too_narrow()

    def exact_chances(self) -> tuple[Array, Array]:
        """`chance` and `initial` as rationals."""
        formulas = self.result.certify.at(Precision.EXACT)
        chances, initial = formulas.chain.steps.probability, formulas.process.initial
        return np.asarray(chances[self._kept]), np.asarray(initial[self._starting])

    def slack(self, mass: float, rounding: InputRounding) -> float:
        """How far rounding can move a mass: that of the inputs, and that of each path's product."""
        if not rounding.is_rounded:
            return 0.0
        counts, firsts = np.diff(self.starts)[self.state], self.starts[:-1]
        steps, start = rounding.steps[self._kept], rounding.start[self._starting]
        means = np.add.reduceat(self.chance * steps, firsts)[self.state]
        # Three sums along the worst path. A step with one outcome adds nothing.
        own = np.stack([4 * U * (counts + 4), steps + means, means]) * (counts > 1)
        later = np.zeros((3, len(firsts)))
        for _ in range(self.steps):
            later = np.maximum.reduceat(own + later[:, self.next_state], firsts, axis=1)
        products, relative, absolute = later[:, self.first_states].max(axis=1)
        inputs = min(mass * (relative + 2 * start.max()), absolute + self.initial @ start)
        return float(mass * (products + 4 * U * (len(start) + 8)) + inputs)

    def _cut(self, horizon: int | None, allowance: float) -> tuple[int, tuple[float, float]]:
        """The steps to keep, and the least and the most that the later ones can add."""
        shrinkage = float(1 - self.result.mdp.unrounded_discount)
        if horizon is None and shrinkage == 0:
            raise Undefined(
                "at discount 1 the return has no bounded tail to cut off. Pass horizon=, or use a "
                "discount below 1; return_moments needs neither."
            )
        low, high = float(self.reward.min()), float(self.reward.max())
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
        if steps > MAX_STEPS or steps * len(self.reward) > MAX_MOVES:
            raise LimitExceeded(
                f"this interval needs {steps:,.0f} steps over {len(self.reward):,} outcomes; the "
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
