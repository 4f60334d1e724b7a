"""The hull where one switch of action leads from a vertex to the next.

A vertex's policy is optimal for the reward kR − R² at some slope k. As k falls, it stays so until
some action's advantage k·A₁ − A₂ reaches 0; switching to that action gives the next vertex (the
parametric simplex method). Under discounting each switch surely lowers V, so the walk cannot cycle.
"""

from collections.abc import Iterator
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from mvexact.arithmetic.numbers import Working
from mvexact.arithmetic.ordering import (
    as_fraction,
    is_finite,
    limits,
    magnitudes,
    middle,
    radius,
    surely_positive,
    widened,
    with_radius,
)
from mvexact.arithmetic.systems import Array, Floats, Mask
from mvexact.compiled import one_blas_thread
from mvexact.core.planning import Planner
from mvexact.core.precision import Undecided, fraction_of
from mvexact.linalg.backends import policy_walk
from mvexact.linalg.dense import without_denominators
from mvexact.linalg.interface import Precision
from mvexact.solvers.control.chords import ChordHull, Point
from mvexact.solvers.control.hull import Hull, Vertex
from mvexact.solvers.control.search import least_volatile

_SHARP = 1e-19
"""The relative error of a slope above which it is computed again, by a fresh solve."""
_ROWS_ONE_BY_ONE = 8
_GAIN_STATES = range(50, 3001)
"""Below these, chords are quick. Above them, a dense inverse is too slow."""
_NOISE = 1e-26
"""The largest error to accept, as a share of the rewards: about what chords would leave."""
_REFINEMENTS = 4
_INVERSE_SECONDS = 3e-9
_CHORD_STEPS = 100
"""A vertex by chords costs about as much as so many steps of a horizon."""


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


class GainHull(ChordHull):
    """Under average reward, pivots go as far as floats can prove them, and chords find the rest.

    For any vector h, a policy's gain lies between the least and the largest r + Ph − h of its
    actions (Odoni's bounds). So an updated inverse only proposes h. It fails on a policy with two
    closed classes.
    """

    _inverse: Floats
    """Of I − P with 1 added to its first column, so that the gain is the solution's first entry."""
    _is_pivoting = False

    @property
    def _vertex_seconds(self) -> float:
        process = self._planner.process
        if self._is_pivoting:
            return 2 * super()._vertex_seconds + _INVERSE_SECONDS * process.size**2
        return _CHORD_STEPS * super()._vertex_seconds

    def _pivots(self, top: Point) -> Iterator[Point]:
        planner = self._planner
        is_suited = planner.precision is Precision.EXTENDED and planner.process.size in _GAIN_STATES
        if is_suited and self._between(self.calmest, top):
            self._is_pivoting = True
            yield from self._walk(top)
            self._is_pivoting = False

    def _walk(self, top: Point) -> Iterator[Point]:
        process = self._planner.process
        noise = _NOISE * float(self.reward_range) ** np.array([1, 2])
        right, actions, slope, seen = top, top.actions, None, set()
        self._invert(actions)
        while (key := hash(actions.tobytes())) not in seen:
            seen.add(key)
            if (found := self._evaluate(actions, noise) or self._afresh(actions, noise)) is None:
                return
            gains, advantages = found
            if slope is not None:
                k = fraction_of(slope)[0]
                (mean, mean_error), (square, square_error) = map(fraction_of, (gains[0], gains[1]))
                errors, is_on = (mean_error, square_error), process.available.ravel()
                gap = Fraction(limits(slope * advantages[0] - advantages[1])[1][is_on].max())
                point = Point(actions, gains, mean, square, errors, k, max(gap, Fraction(0)))
                error = point.gap + abs(point.height(k) - right.height(k))
                error += point.error_at(k) + right.error_at(k)
                if error > 8 * (abs(k) * noise[0] + noise[1]):
                    return
                if mean - mean_error <= self.calmest.mean + self.calmest.errors[0]:
                    return
                if right.mean - mean > mean_error + right.errors[0]:  # or the state is transient
                    self._allow_under_edge(k, error)
                    yield (right := point)
            mean_changes, square_changes = middle(advantages)
            falling = np.flatnonzero(process.available.ravel() & (mean_changes < -4 * noise[0]))
            if not len(falling):
                return
            # Floats pick the steepest few, and double-doubles the steepest.
            rough = square_changes[falling] / mean_changes[falling]
            falling = falling[rough >= rough.max() - 1e-14 * abs(rough.max())]
            slopes = advantages[1, falling] / advantages[0, falling]
            steepest = middle(slopes - slopes[0]).argmax()
            slope = with_radius(slopes[steepest], 0.0)
            actions = self._switched(actions, *divmod(falling[steepest], process.n_actions))

    def _row(self, state: int, action: int) -> Array:
        process = self._planner.process
        table, pair = process.table, state * process.n_actions + action
        outcomes = slice(table.offsets[pair], table.offsets[pair + 1])
        chances = table.probability[outcomes]
        return np.bincount(table.next_state[outcomes], chances / chances.sum(), process.size)

    def _invert(self, actions: Array) -> None:
        from scipy.linalg.lapack import dgesv

        identity = np.eye(len(actions))
        matrix = identity - [self._row(*pair) for pair in enumerate(actions.tolist())]
        matrix[:, 0] += 1
        self._inverse = dgesv(matrix, identity)[2]

    @one_blas_thread()
    def _switched(self, actions: Array, state: int, action: int) -> Array:
        """The inverse follows in O(S²) (Sherman and Morrison)."""
        from scipy.linalg.blas import dger

        change = self._row(state, action) - self._row(state, actions[state])
        moved = np.flatnonzero(change)
        effect = change[moved] @ self._inverse[moved]
        with np.errstate(all="ignore"):
            column = self._inverse[:, state] / (1 - effect[state])
        self._inverse = dger(1.0, column, effect, a=self._inverse, overwrite_a=True)
        return np.where(np.arange(len(actions)) == state, action, actions)

    def _afresh(self, actions: Array, noise: Floats) -> tuple[Working, Working] | None:
        self._invert(actions)
        return self._evaluate(actions, noise)

    @one_blas_thread()
    def _evaluate(self, actions: Array, noise: Floats) -> tuple[Working, Working] | None:
        """The two gains, and (2, pairs) r + Ph − h less their middles; None if not within noise."""
        from scipy.linalg.blas import dgemv

        process, states = self._planner.process, np.arange(len(actions))
        played = states * process.n_actions + actions
        residuals = self._rewards.reshape(2, -1)[:, played]
        bias = process.numbers.lift(np.zeros((2, len(states)), dtype=bool))
        for _ in range(_REFINEMENTS):
            step = np.array([dgemv(1.0, self._inverse, row) for row in middle(residuals)])
            if not np.isfinite(step).all():
                return None
            bias = with_radius(bias + process.numbers.lift(step), 0.0)
            offsets = (bias + bias[:, :1]).reshape(2, -1, 1)
            advantages = (self._rewards + process.transitions.expect(bias) - offsets).reshape(2, -1)
            residuals = advantages[:, played]
            if ((errors := magnitudes(residuals)[1].max(axis=1)) <= noise).all():
                return widened(bias[:, 0], errors), advantages
        return None
