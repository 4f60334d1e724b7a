"""The hull under any criterion, from nothing but its risk-neutral solver.

Between two points of the hull, the optimum for the slope of their chord is either a third point or
proof that the chord is an edge (the method of Eisner and Severance).
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from fractions import Fraction

from mvexact.arithmetic.numbers import Working
from mvexact.arithmetic.ordering import is_sharp, magnitudes, surely_positive
from mvexact.arithmetic.systems import Array
from mvexact.core.planning import Candidate
from mvexact.core.precision import fraction_of
from mvexact.lazy import lazy
from mvexact.solvers.control.hull import Hull, Vertex
from mvexact.solvers.control.search import least_volatile

_STEEP = 1024
"""Past this many times the range of the rewards, a chord's error counts as one in J."""
_CALMING_STEPS = 2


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
        waiting = [self._calm_point(right, calm_enough) if calm_enough else self.calmest]
        while waiting:
            left = waiting[-1]
            if not (skips and skips(left, right)) and (between := self._between(left, right)):
                waiting.append(between)
            else:
                yield (right := waiting.pop())

    def _calm_point(self, point: Point, calm_enough: Fraction) -> Point:
        """Each step centres on the last J, which lowers ν² for far less than finding the least."""
        for _ in range(_CALMING_STEPS):
            point = self._best_for(2 * point.mean, point.actions)
            volatility, error = fraction_of(point.volatility)
            if volatility + error < calm_enough:
                return point
        return self.calmest

    def _best_for(self, slope: Fraction, actions: Array) -> Point:
        planner = self._planner
        rewards = planner.numbers.lift(slope) * self._rewards[0] - self._rewards[1]
        best = planner.solve(rewards, actions, gap_share=0)
        return self.point(best, slope, planner.gap_in_mean(best))

    def _between(self, left: Point, right: Point) -> Point | None:
        run, blur = right.mean - left.mean, left.errors[0] + right.errors[0]
        if run <= blur:
            self._allow(0, 2 * blur)
            return None
        slope = (right.square - left.square) / run
        point = self._best_for(slope, right.actions)
        depth = point.height(slope) - left.height(slope)
        noise = sum(each.error_at(slope) for each in (left, point, right))
        if depth > 2 * noise and left.mean - blur <= point.mean <= right.mean + blur:
            return point
        error = max(depth, Fraction(0)) + noise + point.gap
        if slope > _STEEP * self.reward_range:
            self._allow(0, error / slope)
        else:
            self._allow(1, error)
        return None

    def vertices(self) -> Iterator[Vertex]:
        """Those so close in J that floats cannot give the slope between them count as one."""
        points = self.points()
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
