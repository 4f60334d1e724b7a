"""The hull under any criterion, from nothing but its risk-neutral solver.

Between two points of the hull, the optimum for the slope of their chord is either a third point or
proof that the chord is an edge (the method of Eisner and Severance).
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from fractions import Fraction

import numpy as np

from mvexact.arithmetic.numbers import Working
from mvexact.arithmetic.ordering import is_sharp, magnitudes, surely_positive
from mvexact.arithmetic.systems import Array
from mvexact.core.planning import Candidate
from mvexact.core.precision import fraction_of
from mvexact.errors import LimitExceeded
from mvexact.lazy import lazy
from mvexact.solvers.control.hull import Hull, Vertex
from mvexact.solvers.control.search import least_volatile

_STEEP = 1024
"""Past this many times the range of the rewards, a chord's error counts as one in J."""
_CALMING_STEPS = 2
MAX_SECONDS = 60.0
"""For all the vertices. Estimated from counts, never from a clock."""
_SAMPLE = 16
"""So many vertices in a row say how many decisions change from one to the next."""
_OUTCOME_SECONDS, _STEP_SECONDS = 5e-8, 1e-4


@dataclass(frozen=True)
class Point:
    """A policy with its J and E R², for rewards less the hull's offset, and their errors."""

    actions: Array
    moments: Working
    mean: Fraction
    square: Fraction
    errors: tuple[Fraction, Fraction]
    slope: Fraction | None
    """A k for which it is optimal; None for the largest J."""
    gap: Fraction
    """How much any policy could add to the mean of kR − R²."""

    def height(self, slope: Fraction) -> Fraction:
        return slope * self.mean - self.square

    def error_at(self, slope: Fraction) -> Fraction:
        return abs(slope) * self.errors[0] + self.errors[1]

    @property
    def volatility(self) -> Working:
        return self.moments[1] - self.moments[0] * self.moments[0]


class ChordHull(Hull):
    @lazy
    def reward_range(self) -> Fraction:
        rewards = self._planner.process.table.reward
        return Fraction(rewards.max()) - Fraction(rewards.min())

    @lazy
    def calmest(self) -> Point:
        candidate, gap = least_volatile(self._planner)
        self._allow(1, gap)
        mean, error = fraction_of(candidate.formulas.mean_reward - self.offset)
        return self.point(candidate, 2 * mean, gap + 2 * error * self.reward_range)

    def point(self, candidate: Candidate, slope: Fraction | None, gap: Fraction) -> Point:
        formulas = candidate.formulas
        moments = formulas.mean_from(formulas.value_of(self._rewards))
        (mean, mean_error), (square, square_error) = map(fraction_of, (moments[0], moments[1]))
        errors = mean_error, square_error
        return Point(candidate.actions, moments, mean, square, errors, slope, gap)

    def _allow(self, moment: int, error: Fraction | float) -> None:
        self.errors_from_ties[moment] = max(self.errors_from_ties[moment], float(error))

    def points(
        self,
        skips: Callable[[Point, Point], bool] | None = None,
        calm_enough: Fraction | None = None,
    ) -> Iterator[Point]:
        """In order of falling J, but for those between two that `skips` has no use for.

        The last is the calmest, or maybe another whose ν² is below `calm_enough`.
        """
        self._allow(0, gap := self._planner.gap_in_mean(self.first))
        yield (right := self.point(self.first, None, gap))
        for point in () if skips else self._pivots(right):
            yield (right := point)
        waiting = [self._calm_point(right, calm_enough) if calm_enough else self.calmest]
        while waiting:
            left = waiting[-1]
            if not (skips and skips(left, right)) and (between := self._between(left, right)):
                waiting.append(between)
            else:
                yield (right := waiting.pop())

    def _pivots(self, top: Point) -> Iterator[Point]:
        """The points after the top, with their edges proved, as far as a quicker method goes."""
        return iter(())

    def _calm_point(self, point: Point, calm_enough: Fraction) -> Point:
        """Each step centres on the last J, which lowers ν² for far less than finding the least."""
        for _ in range(_CALMING_STEPS):
            point = self._best_for(2 * point.mean, point)
            volatility, error = fraction_of(point.volatility)
            if volatility + error < calm_enough:
                return point
        return self.calmest

    def _best_for(self, slope: Fraction, *known: Point) -> Point:
        """From the first of some known points. One that is the answer is not evaluated again."""
        planner = self._planner
        rewards = planner.numbers.lift(slope) * self._rewards[0] - self._rewards[1]
        best = planner.solve(rewards, known[0].actions, gap_share=0)
        gap = planner.gap_in_mean(best)
        for point in known:
            if np.array_equal(point.actions, best.actions):
                return replace(point, slope=slope, gap=gap)
        return self.point(best, slope, gap)

    def _between(self, left: Point, right: Point) -> Point | None:
        run, blur = right.mean - left.mean, left.errors[0] + right.errors[0]
        if run <= blur:
            self._allow(0, 2 * blur)
            return None
        slope = (right.square - left.square) / run
        point = self._best_for(slope, right, left)
        depth = point.height(slope) - left.height(slope)
        noise = sum(each.error_at(slope) for each in (left, point, right))
        if depth > 2 * noise and left.mean - blur <= point.mean <= right.mean + blur:
            return point
        self._allow_under_edge(slope, max(depth, Fraction(0)) + noise + point.gap)
        return None

    def _allow_under_edge(self, slope: Fraction, error: Fraction) -> None:
        if slope > _STEEP * self.reward_range:
            self._allow(0, error / slope)
        else:
            self._allow(1, error)

    @property
    def _vertex_seconds(self) -> float:
        outcomes = len(self._planner.process.table.reward)
        return (self._planner.criterion.steps or 1) * (_STEP_SECONDS + outcomes * _OUTCOME_SECONDS)

    def _within_limit(self, points: Iterator[Point]) -> Iterator[Point]:
        """Refuses as soon as the decisions that have yet to change would take too long."""
        yield (last := next(points))
        changes = 0
        for count, point in enumerate(points, 1):
            changes += int(np.count_nonzero(point.actions != last.actions))
            if count % _SAMPLE == 0:
                left = np.count_nonzero(point.actions != self.calmest.actions) * count / changes
                if (seconds := left * self._vertex_seconds) > MAX_SECONDS:
                    raise LimitExceeded(
                        f"the frontier has some {left:,.0f} more policies to compare, which would "
                        f"take about {seconds:,.0f} seconds; the limit is {MAX_SECONDS:.0f}. Call "
                        "optimize at the risk aversions you need."
                    )
            yield (last := point)

    def vertices(self) -> Iterator[Vertex]:
        """Those so close in J that floats cannot give the slope between them count as one."""
        points = self._within_limit(self.points())
        kept = top = next(points)
        yield Vertex(kept.actions, kept.moments[0], kept.volatility, None)
        is_top = True
        for point in points:
            change, slope = kept.moments - point.moments, None
            if surely_positive(change[0]) and is_sharp(change[0], self._planner.tolerance / 64):
                slope, is_top = change[1] / change[0], False
            elif is_top and point.square < kept.square:
                self._allow(0, float(magnitudes(top.moments[0] - point.moments[0])[1]))
            else:
                if is_top:
                    self._allow(0, float(magnitudes(change[0])[1]))
                elif not surely_positive(rise := point.volatility - kept.volatility):
                    self._allow(1, float(magnitudes(rise)[1]))
                continue
            yield Vertex(point.actions, point.moments[0], point.volatility, slope)
            kept = point
