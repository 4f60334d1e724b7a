"""A walk along the lower hull of the pairs (J, E R²), from the largest J down.

The policy at a vertex is optimal for the reward kR − R² over a range of slopes k. As k falls, it
stays so until some action's advantage k·A₁ − A₂ reaches 0; switching to that action gives the next
vertex (the parametric simplex method). Each switch surely lowers V, so the walk cannot cycle.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from mvexact.arithmetic.numbers import Working
from mvexact.arithmetic.ordering import as_fraction, limits, surely_positive
from mvexact.arithmetic.systems import Array, Mask
from mvexact.solvers.control.optimum import least_volatile
from mvexact.solvers.control.planning import Planner, Undecided

_SHARP = 1e-19
_ROWS_ONE_BY_ONE = 8


@dataclass(frozen=True)
class Vertex:
    """A policy with its J, less the hull's centre, and its ν²."""

    actions: Array
    mean: Working
    volatility: Working
    slope: Working | None
    """The k at which it ties with the vertex before. With None it takes that vertex's place."""


class _Pivot(NamedTuple):
    """The flat (s, a) to switch to, and the slope; None if they lower E R² at no cost in J."""

    pairs: Array
    slope: Working | None


class Hull:
    def __init__(self, planner: Planner) -> None:
        self._planner = planner
        process, numbers = planner.process, planner.numbers
        self._first = planner.solve(process.mean_reward, leeway=0)
        # Rewards are measured from one that occurs, so that a large offset costs no digits.
        self.centre: Working = numbers.lift(0)
        if planner.is_float:
            mean = numbers.export(self._first.formulas.mean_reward)
            self.centre = numbers.lift(process.nearest_rewards(mean))
        both = process.mean_reward - self.centre, process.mean_square_deviation(self.centre)
        self._rewards = numbers.concatenate([each.reshape(1, *each.shape) for each in both])
        self._start = process.slack * process.initial
        self._reachable: Mask | None = None
        """Of the last vertex, once needed. A switch elsewhere leaves it as it is."""
        self._pivoter: Any = None
        if planner.is_float:
            from mvexact.linalg.floating.pivoting import Pivoter

            rows: Any = process.transitions
            if Pivoter.suits(rows, planner.mdp.discount):
                self._pivoter = Pivoter(rows, planner.mdp.discount, self._rewards)

    def vertices(self) -> Iterator[Vertex]:
        """From the risk-neutral optimum to the least volatile policy, whose slope is 2J."""
        planner, process = self._planner, self._planner.process
        least_slope = 2 * (least_volatile(planner).formulas.mean_reward - self.centre)
        actions = self._first.actions.astype(np.min_scalar_type(process.n_actions))
        slope, changed, previous, seen = None, None, None, set()
        while (key := hash(actions.tobytes())) not in seen:
            seen.add(key)
            values, pivot = self._quick_step(actions) or self._careful_step(actions)
            means = values @ self._start
            mean = means[0]
            if slope is None or surely_positive(previous - mean) or self._meets(actions, changed):
                self._reachable = None
                yield Vertex(actions, mean, means[1] - mean * mean, slope)
            if pivot is None:
                return
            pairs, slope = pivot
            if slope is not None and surely_positive(least_slope - slope):
                return
            changed, choices = np.divmod(pairs[::-1], process.n_actions)
            actions, previous = actions.copy(), mean
            actions[changed] = choices
        raise Undecided

    def _meets(self, actions: Array, states: Any) -> bool:
        """Whether a run from the start can visit one of the states while its rewards count."""
        planner = self._planner
        if not planner.is_float:
            return False  # J would have shown it
        if planner.mdp.discount == 0:
            return bool((planner.mdp.initial_weights[states] != 0).any())
        if self._reachable is None:
            self._reachable = planner.plan(actions).formulas.structure.reachable
        return bool(self._reachable[states].any())

    def _rivals(self, actions: Array) -> Mask:
        rivals = self._planner.process.available.copy()
        rivals[np.arange(len(actions)), actions] = False
        return rivals.ravel()

    def _careful_step(self, actions: Array) -> tuple[Working, _Pivot | None]:
        values = self._planner.plan(actions).formulas.value_of(self._rewards)
        self._planner.require_finite(limits(values)[1])
        pairs = np.flatnonzero(self._rivals(actions))
        return values, _next_pivot(pairs, self._advantages(values, pairs))

    def _quick_step(self, actions: Array) -> tuple[Working, _Pivot] | None:
        """With an updated inverse, and advantages screened in floats; None if they leave doubt."""
        if self._pivoter is None:
            return None
        with np.errstate(all="ignore"):
            values = self._pivoter.values(actions)
            advantages, (gain_error, cost_error) = self._pivoter.rough_advantages(values)
            gains, costs = advantages.reshape(2, -1)
            rivals = self._rivals(actions)
            falling = np.flatnonzero(rivals & ~(gains > gain_error))
            gains = np.abs(gains[falling])
            slopes = -costs[falling] / gains
            errors = 2 * (cost_error + np.abs(slopes) * gain_error) / np.fmax(gains - gain_error, 0)
            pairs = falling[~(slopes + errors < np.fmax.reduce(slopes - errors, initial=-np.inf))]
        if not 0 < len(pairs) <= _ROWS_ONE_BY_ONE or not np.isfinite(errors).all():
            return None
        pivot = _next_pivot(pairs, self._advantages(values, pairs))
        if pivot is None or pivot.slope is None:
            return None
        slope, radius = as_fraction(pivot.slope)
        return (values, pivot) if float(radius) <= _SHARP * abs(float(slope)) else None

    def _advantages(self, values: Working, pairs: Array) -> Working:
        """(2, pairs): A₁ and A₂, the advantages for R and for R², times one positive number."""
        process = self._planner.process
        table, transitions = process.table, process.transitions
        rewards = self._rewards.reshape(2, -1)[:, pairs]
        if not self._planner.is_float:
            # Sums of whole numbers need no long greatest common divisors.
            scale = reduce(lambda so_far, each: so_far.lcm(each), (v.q for v in values.flat))
            values, rewards = values * scale, rewards * scale
        if 0 < len(pairs) <= _ROWS_ONE_BY_ONE:
            rows = [
                transitions.average(
                    values[:, table.next_state[table.offsets[pair] : table.offsets[pair + 1]]],
                    slice(pair, pair + 1),
                )
                for pair in pairs.tolist()
            ]
            later = process.numbers.concatenate(rows, axis=-1)
        else:
            later = transitions.expect(values).reshape(2, -1)[:, pairs]
        here = values[:, pairs // process.n_actions]
        return rewards + process.discount * later - here


def _next_pivot(pairs: Array, advantages: Working) -> _Pivot | None:
    """The actions that are the first to draw level as the slope falls."""
    (least_gain, _), (most_gain, most_cost) = limits(advantages)
    falling = most_gain < 0
    free = ~falling & (least_gain <= 0) & (most_cost < 0)
    if free.any():
        return _Pivot(pairs[free], None)
    if not falling.any():
        return None
    slopes = advantages[1, falling] / advantages[0, falling]
    if len(slopes) == 1:
        return _Pivot(pairs[falling], slopes[0])
    slope = slopes[limits(slopes)[0].argmax()]
    slope = slopes[limits(slopes - slope)[0].argmax()]
    return _Pivot(pairs[falling][limits(slopes - slope)[1] >= 0], slope)
