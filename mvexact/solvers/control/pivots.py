"""The hull under discounting, where one switch of action leads from a vertex to the next.

A vertex's policy is optimal for the reward kR − R² at some slope k. As k falls, it stays so until
some action's advantage k·A₁ − A₂ reaches 0; switching to that action gives the next vertex (the
parametric simplex method). Each switch surely lowers V, so the walk cannot cycle.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from mvexact.arithmetic.numbers import Working
from mvexact.arithmetic.ordering import as_fraction, is_finite, limits, radius, surely_positive
from mvexact.arithmetic.systems import Array, Mask
from mvexact.core.planning import Planner
from mvexact.core.precision import Undecided
from mvexact.linalg.backends import policy_walk
from mvexact.linalg.dense import without_denominators
from mvexact.solvers.control.hull import Hull, Vertex
from mvexact.solvers.control.search import least_volatile

_SHARP = 1e-19
"""The relative error of a slope above which it is computed again, by a fresh solve."""
_ROWS_ONE_BY_ONE = 8


class _Switch(NamedTuple):
    """The flat (s, a) to switch to, and the slope: None if the switch keeps J and lowers E R²."""

    pairs: Array
    slope: Working | None


class PivotingHull(Hull):
    def __init__(self, planner: Planner) -> None:
        super().__init__(planner)
        process, numbers = planner.process, planner.numbers
        self._walk = policy_walk(numbers, process.transitions, process.discount, self._rewards)
        self._visited: Mask | None = None
        """Of the last vertex, once needed. A switch elsewhere leaves it as it is."""

    def vertices(self) -> Iterator[Vertex]:
        planner, process = self._planner, self._planner.process
        calmest, gap = least_volatile(planner)
        self.errors_from_ties[1] = float(gap)
        least_slope = 2 * (calmest.formulas.mean_reward - self.offset)
        actions = self.first.actions.astype(np.min_scalar_type(process.n_actions))
        slope: Working | None = None
        changed, previous, seen = None, self.offset, set()
        while (key := hash(actions.tobytes())) not in seen:
            seen.add(key)
            values, switch = self._step_by_updating(actions) or self._step_by_solving(actions)
            means = values @ process.discounted_start
            mean = means[0]
            if slope is None or self._changed_mean(actions, changed, previous - mean):
                self._visited = None
                yield Vertex(actions, mean, means[1] - mean * mean, slope)
            if switch is None:
                return
            pairs, slope = switch
            if slope is not None and surely_positive(least_slope - slope):
                return
            changed, choices = np.divmod(pairs[::-1], process.n_actions)
            actions, previous = actions.copy(), mean
            actions[changed] = choices
        raise Undecided

    def _changed_mean(self, actions: Array, states: Any, drop: Working) -> bool:
        """Whether a switch in these states changed J, given the `drop` in J that was computed."""
        if surely_positive(drop) or not radius(drop):
            return bool(surely_positive(drop))
        if self._visited is None:
            self._visited = self._planner.candidate(actions).formulas.visited
        return bool(self._visited[states].any())

    def _rivals(self, actions: Array) -> Mask:
        rivals = self._planner.process.available.copy()
        rivals[np.arange(len(actions)), actions] = False
        return rivals.ravel()

    def _step_by_solving(self, actions: Array) -> tuple[Working, _Switch | None]:
        values = self._planner.candidate(actions).formulas.value_of(self._rewards)
        if not is_finite(values):
            raise Undecided
        pairs = np.flatnonzero(self._rivals(actions))
        return values, self._next_switch(pairs, self._advantages(values, pairs))

    def _step_by_updating(self, actions: Array) -> tuple[Working, _Switch] | None:
        """With an updated inverse, and advantages screened in floats; None if they leave doubt."""
        if self._walk is None:
            return None
        with np.errstate(all="ignore"):
            values = self._walk.values(actions)
            advantages, (mean_error, square_error) = self._walk.rough_advantages(values)
            mean_changes, square_changes = advantages.reshape(2, -1)
            rivals = self._rivals(actions)
            falling = np.flatnonzero(rivals & ~(mean_changes > mean_error))
            mean_changes = np.abs(mean_changes[falling])
            slopes = -square_changes[falling] / mean_changes
            errors = (
                2
                * (square_error + np.abs(slopes) * mean_error)
                / np.fmax(mean_changes - mean_error, 0)
            )
            pairs = falling[~(slopes + errors < np.fmax.reduce(slopes - errors, initial=-np.inf))]
        if not 0 < len(pairs) <= _ROWS_ONE_BY_ONE or not np.isfinite(errors).all():
            return None
        switch = self._next_switch(pairs, self._advantages(values, pairs))
        if switch is None or switch.slope is None:
            return None
        slope, error = as_fraction(switch.slope)
        return (values, switch) if float(error) <= _SHARP * abs(float(slope)) else None

    def _advantages(self, values: Working, pairs: Array) -> Working:
        """(2, pairs): A₁ and A₂, the advantages of R − offset and its square, times one factor."""
        process = self._planner.process
        table, transitions = process.table, process.transitions
        rewards = self._rewards.reshape(2, -1)[:, pairs]
        values, rewards = without_denominators(process.numbers, values, rewards)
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

    def _next_switch(self, pairs: Array, advantages: Working) -> _Switch | None:
        """The actions that are the first to draw level as the slope falls."""
        (least_mean_change, least_square_change), (most_mean_change, most_square_change) = limits(
            advantages
        )
        falling = most_mean_change < 0
        tied = ~falling & (least_mean_change <= 0)
        same_mean = tied & (most_square_change < 0)
        if tied.any():
            same_both = tied & ~same_mean & (least_square_change <= 0)
            widths = (
                (most_mean_change - least_mean_change)[tied],
                (most_square_change - least_square_change)[same_both],
            )
            for moment, width in enumerate(widths):
                self.errors_from_ties[moment] = max(
                    self.errors_from_ties[moment], float(width.max(initial=0))
                )
        if same_mean.any():
            return _Switch(pairs[same_mean], None)
        if not falling.any():
            return None
        slopes = advantages[1, falling] / advantages[0, falling]
        if len(slopes) == 1:
            return _Switch(pairs[falling], slopes[0])
        slope = slopes[limits(slopes)[0].argmax()]
        slope = slopes[limits(slopes - slope)[0].argmax()]
        return _Switch(pairs[falling][limits(slopes - slope)[1] >= 0], slope)
