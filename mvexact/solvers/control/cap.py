"""The largest J among the policies whose ν² is at most a cap.

The optimum lies on the lower hull of the pairs (J, E R²). Along an edge ν² is a concave parabola,
so the feasible J need not be an interval. But an edge has a feasible point only if it has a
feasible end. So from the largest J down, the optimum is just before the first feasible vertex.
"""

from collections.abc import Iterator
from contextlib import suppress
from decimal import ROUND_CEILING, Context
from fractions import Fraction
from itertools import chain
from math import inf, isqrt, nextafter
from typing import Any

from mvexact.arithmetic.systems import System, show
from mvexact.core.evaluation import Evaluation, attach_gaps, evaluate
from mvexact.core.mixtures import hybrids, mixtures, settling_like
from mvexact.core.planning import Planner
from mvexact.core.precision import Undecided, fraction_of
from mvexact.errors import Undefined
from mvexact.solvers.control.chords import ChordHull, Point

_ROUNDING = Fraction(1, 2**48)
"""In a float model, a vertex whose ν² passes the cap by no more than this share of it meets it."""
_ROOT_BITS = 256


def capped_optimum(planner: Planner, cap: Fraction) -> Evaluation:
    return _CappedSearch(planner, cap).optimum()


class _CappedSearch:
    def __init__(self, planner: Planner, cap: Fraction) -> None:
        self._planner, self._hull, self._cap = planner, ChordHull(planner), cap
        self._is_rounded = planner.mdp.system is System.FLOAT
        self._generous_cap = cap * (1 + _ROUNDING * self._is_rounded)

    def optimum(self, may_restrict: bool = True) -> Evaluation:
        passed: list[Point] = []
        for point in self._hull.points(self._is_all_too_volatile, self._cap):
            if self._is_feasible(point):
                break
            passed.append(point)
        else:
            self._require_clear_of_cap(passed)
            least = self._planner.candidate(self._hull.calmest.actions).evaluation.volatility
            raise Undefined(
                f"no policy has a volatility of at most {show(self._stored(self._cap))}: the least "
                f"is {_to_pass_back(least)}. Raise max_volatility= to at least that."
            )
        self._require_clear_of_cap(passed)
        edge = _Edge(point, passed[-1] if passed else point)
        weight = edge.weight_at(max(self._cap, edge.left_volatility) + self._margin(edge))[1]
        ceiling = point.mean + weight * edge.run + sum(each.errors[0] for each in edge.ends)
        offset, error = fraction_of(self._hull.offset)
        ceiling += offset + error + Fraction(self._hull.errors_from_ties[0])
        return self._on(edge, ceiling, may_restrict)

    def _stored(self, number: Fraction) -> object:
        return self._planner.mdp.system.scalar(number, "max_volatility")

    def _is_feasible(self, point: Point) -> bool:
        volatility, error = fraction_of(point.volatility)
        if abs(volatility - self._generous_cap) < error:  # as at a cap of 0
            formulas = self._planner.candidate(point.actions).formulas.from_start
            volatility, error = fraction_of(formulas.volatility)
        if volatility - error <= self._generous_cap < volatility + error:
            raise Undecided
        return volatility <= self._generous_cap

    @property
    def _hidden(self) -> Fraction:
        """By how much a policy that floats took for a tie could have a smaller ν²."""
        mean_error, square_error = map(Fraction, self._hull.errors_from_ties)
        return square_error + 2 * self._hull.reward_range * mean_error

    def _margin(self, edge: "_Edge") -> Fraction:
        return self._hidden + sum(each.error_at(2 * self._hull.reward_range) for each in edge.ends)

    def _require_clear_of_cap(self, passed: list[Point]) -> None:
        for point in passed:
            volatility, error = fraction_of(point.volatility)
            if volatility - error - self._hidden <= self._cap:
                raise Undecided

    def _is_all_too_volatile(self, left: Point, right: Point) -> bool:
        """The hull lies above the tangent at each point, and along a line ν² is least at an end."""
        assert left.slope is not None
        corner, slack = right.mean, left.gap + left.error_at(left.slope)
        if right.slope is not None and right.slope > left.slope:
            crossing = right.height(right.slope) - left.height(left.slope)
            corner = min(max(crossing / (right.slope - left.slope), left.mean), right.mean)
            slack += right.gap + right.error_at(right.slope)
        tangents = [(left, left.mean), (left, corner)]
        if corner < right.mean:
            tangents += [(right, corner), (right, right.mean)]
        least = min(
            each.square + (each.slope or 0) * (mean - each.mean) - mean * mean
            for each, mean in tangents
        )
        return least - slack - self._hidden > self._generous_cap

    def _on(self, edge: "_Edge", ceiling: Fraction, may_restrict: bool) -> Evaluation:
        """The best policy on the edge, given that no feasible J is above `ceiling`."""
        planner = self._planner
        if edge.left_volatility >= self._cap or edge.run <= 0:
            left = planner.candidate(edge.ends[0].actions)
            return self._proved(left.evaluation, ceiling) or self._refuse(ceiling, None)
        attempts, mixed = [], chain.from_iterable(map(self._mixtures, self._parts(edge)))
        options = planner.criterion.keywords
        for policy in chain(mixed, self._restricted_optima(edge) if may_restrict else ()):
            result = evaluate(planner.mdp, policy, tolerance=planner.tolerance, **options)
            if self._meets_cap(result) and (best := self._proved(result, ceiling)):
                return best
            attempts.append(result)
        return self._refuse(
            ceiling, min(attempts, key=lambda x: abs(Fraction(x.mean_reward) - ceiling))
        )

    def _parts(self, edge: "_Edge") -> Iterator["_Edge"]:
        """The edge, and then parts of it between policies that differ less in where they settle."""
        yield edge
        if self._planner.criterion.kind == "average":
            left, right = edge.ends
            for actions in hybrids(self._planner, left.actions, right.actions):
                point = self._hull.point(self._planner.candidate(actions), None, Fraction(0))
                part = _Edge(point, right) if self._is_feasible(point) else _Edge(left, point)
                if part.run > 0:
                    yield part

    def _restricted_optima(self, edge: "_Edge") -> Iterator[Any]:
        """The best policies that never leave where one end settles, and so choose on the way."""
        planner = self._planner
        for end in edge.ends if planner.criterion.kind == "average" else ():
            model = settling_like(planner.candidate(end.actions))
            within = type(planner)(model, planner.precision, planner.tolerance, planner.criterion)
            with suppress(Undefined, Undecided):
                yield _CappedSearch(within, self._cap).optimum(may_restrict=False).policy

    def _mixtures(self, edge: "_Edge") -> Iterator[Any]:
        """Rounding and rare moves change ν² a little, so they aim ever further below the cap."""
        planner = self._planner
        left, right = (planner.candidate(each.actions) for each in edge.ends)
        tolerance = Fraction(planner.tolerance)
        rarity = tolerance * min(self._cap / self._hull.reward_range**2, Fraction(1)) / 2**8
        shares = [0] * (not self._is_rounded) + [tolerance / 4**k for k in range(7, -1, -1)]
        # Where ν² is flat, each of those costs too much J, so the last try lowers the weight alone.
        for share, margin in [*((each, Fraction(0)) for each in shares), (Fraction(0), _ROUNDING)]:
            weight = edge.weight_at(self._cap * (1 - share))[0] * (1 - margin)
            yield from mixtures(planner, left, right, weight, rarity)

    def _meets_cap(self, mixture: Evaluation) -> bool:
        """A ν² that only rounds to the cap could buy a J above the best, outside the bound."""
        formulas = mixture.certify.at(self._planner.precision).from_start
        return sum(fraction_of(formulas.volatility)) <= self._cap

    def _proved(self, result: Evaluation, ceiling: Fraction) -> Evaluation | None:
        """J may cancel to 0 at some cap, so its gap is also measured against ν."""
        mean, error = fraction_of(result.certify.at(self._planner.precision).mean_reward)
        gap = max(ceiling - mean + error, Fraction(0))
        if (2 * gap / Fraction(self._planner.tolerance)) ** 2 > max(mean * mean, self._cap):
            return None
        bound = nextafter(float(gap), inf) if gap else 0
        attach_gaps(result, {"mean_reward": bound, "objective": bound})
        return result

    def _refuse(self, ceiling: Fraction, attempt: Evaluation | None) -> Evaluation:
        if attempt is None or self._planner.criterion.kind != "average":
            raise Undecided
        miss = abs(Fraction(attempt.mean_reward) - ceiling)
        if self._is_rounded and miss < self._hull.reward_range / 10**9:
            raise Undecided
        raise Undefined(
            f"the largest J under this cap is {float(ceiling):.12g}, for which a run can toss a "
            "coin once, and then keep to one of two policies that settle in different closed "
            "classes. No stationary policy was found that does as well. Use a horizon or a "
            "discount, or choose a policy of frontier(mdp, criterion='average')."
        )


def _to_pass_back(volatility: Any) -> str:
    if "..." not in (text := show(volatility)) and " " not in text:
        return text
    upwards = Context(prec=17, rounding=ROUND_CEILING)
    return f"just under {upwards.divide(volatility.numerator, volatility.denominator)}"


class _Edge:
    """From a feasible point to one of larger J that is not; `weight` is the share of the latter."""

    def __init__(self, left: Point, right: Point) -> None:
        self.ends, self.run = (left, right), right.mean - left.mean
        self.left_volatility = left.square - left.mean**2
        self._right_volatility = right.square - right.mean**2

    def weight_at(self, volatility: Fraction) -> tuple[Fraction, Fraction]:
        """Short fractions below and above the weight at which ν² first reaches that."""
        room, curvature = volatility - self.left_volatility, self.run**2
        if volatility >= self._right_volatility or room <= 0:
            return (Fraction(room > 0),) * 2
        rise = self._right_volatility - self.left_volatility + curvature
        low, high = _roots(rise * rise - 4 * curvature * room)
        least, most = 2 * room / (rise + high), 2 * room / (rise + low)
        if low == high:
            return least, most
        grain = 2 ** (_ROOT_BITS // 4 + (1 // least).bit_length())
        return Fraction(least * grain // 1, grain), most


def _roots(number: Fraction) -> tuple[Fraction, Fraction]:
    """Fractions below and above the square root, which are equal if it is rational."""
    square = number.numerator * number.denominator << 2 * _ROOT_BITS
    root, scale = isqrt(square), number.denominator << _ROOT_BITS
    return Fraction(root, scale), Fraction(root + (root * root != square), scale)
