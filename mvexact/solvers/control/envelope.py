"""`frontier`: the upper envelope over λ of the lines η = J − λν² of the hull's vertices.

Two policies tie at 1/λ = Δν²/ΔJ. For neighbours on the hull, joined by a slope k, that is
k − J − J', which stays accurate however little they differ. The frontier keeps the vertices along
which 1/λ falls and stays above 0.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from mvexact.arithmetic.numbers import Working
from mvexact.arithmetic.ordering import (
    NEAR_UNDERFLOW,
    is_sharp,
    limits,
    magnitudes,
    middle,
    nearest_float,
    radius,
    surely_positive,
)
from mvexact.arithmetic.systems import Scalar, System
from mvexact.core.choice import read_criterion
from mvexact.core.gaps import gaps_by_state
from mvexact.core.optimality import is_negligible, plan, require_ordering
from mvexact.core.planning import Planner
from mvexact.core.precision import DEFAULT_TOLERANCE, SCALE_FLOOR, Undecided
from mvexact.core.signals import REWARD, RewardSignal
from mvexact.docstrings import documented
from mvexact.errors import LimitExceeded
from mvexact.lazy import lazy
from mvexact.linalg.interface import Precision
from mvexact.model.mdp import MDP
from mvexact.model.validation import read_positive
from mvexact.solvers.control.chords import ChordHull
from mvexact.solvers.control.frontiers import Frontier, Rivals, Segment, objective_scale
from mvexact.solvers.control.hull import Hull, Vertex
from mvexact.solvers.control.optimum import require_volatility
from mvexact.solvers.control.pivots import GainHull, PivotingHull

MAX_STATES = 10_000
MAX_DECISIONS = 20_000
"""Of the states times the horizon."""
_HULLS: dict[str, Callable[[Planner], Hull]] = {
    "discounted": PivotingHull,
    "average": GainHull,
    "horizon": ChordHull,
}


@documented
def frontier(
    mdp: MDP,
    *,
    horizon: int | None = None,
    criterion: str = "discounted",
    tolerance: float = DEFAULT_TOLERANCE,
) -> Frontier:
    """Every policy that maximises η = J − λν² over some range of λ, from the model's start.

    Parameters
    ----------
    $mdp
    $criterion
    $tolerance
        Each breakpoint is within it of its own size.

    Returns
    -------
    Frontier
        The `breakpoints` in λ, and the `segments` between them, each with its policy, J and ν².

    Examples
    --------
    >>> gamble = [[[(1, 0, 1, False)], [("1/2", 0, 0, False), ("1/2", 0, 4, False)]]]
    >>> frontier(MDP.from_outcomes(gamble, discount="1/2")).breakpoints
    array([Fraction(1, 4)], dtype=object)
    """
    require_ordering(mdp, "frontier")
    chosen = read_criterion(mdp, horizon, criterion, mdp.system)
    require_volatility(chosen)
    tolerance = read_positive(tolerance, "tolerance")
    if mdp.n_states > MAX_STATES:
        raise LimitExceeded(
            f"the model has {mdp.n_states:,} states, and a frontier, which has about as many "
            f"segments, is limited to {MAX_STATES:,}. Call optimize at the risk aversions you need."
        )
    if chosen.steps and chosen.steps * mdp.n_states > MAX_DECISIONS:
        raise LimitExceeded(
            f"{mdp.n_states:,} states at each of {chosen.steps:,} steps pass the limit of "
            f"{MAX_DECISIONS:,} for a frontier, which has about as many segments. Call optimize at "
            "the risk aversions you need."
        )
    # A breakpoint is a ratio of small differences, which the standard precision cannot place.
    return plan(
        mdp,
        tolerance,
        "the frontier",
        lambda planner: _Envelope(planner).frontier(),
        Precision.EXTENDED,
        chosen,
    )


class _Envelope:
    """The vertices kept so far, and the inverse 1/λ of the breakpoint between each and the next."""

    def __init__(self, planner: Planner) -> None:
        self._planner, self._hull = planner, _HULLS[planner.criterion.kind](planner)
        self._vertices: list[Vertex] = []
        self._inverses: list[Working] = []
        self._complete_below, self._dropped_mean = math.inf, 0.0

    def frontier(self) -> Frontier:
        corners: list[Vertex] = []
        for vertex in self._hull.vertices():
            corners[len(corners) - (vertex.slope is None) :] = [vertex]
            if vertex.slope is None:
                self._vertices[-1:] = [vertex]
            else:
                self._add(vertex)
        planner, kept = self._planner, self._vertices[:1]
        ends = [planner.mdp.system.scalar(0, "")]
        for before, vertex, inverse in zip(
            self._vertices, self._vertices[1:], self._inverses, strict=False
        ):
            if limits(inverse)[1] <= 0:
                break
            if is_sharp(inverse, planner.tolerance / 2):
                kept.append(vertex)
                ends.append(self._breakpoint(before, vertex, 1 / inverse))
            else:
                self._leave_out(before, vertex, inverse)
        segments = tuple(map(self._segment, kept, ends, [*ends[1:], math.inf]))
        for moment, error in enumerate(self._errors, start=1):
            self._require_negligible(error, moment)
        doubts = list(map(self._doubtful_from, segments))
        if doubts[-1] < math.inf and self._idling_is_best(segments[-1], corners):
            doubts[-1] = math.inf
        complete_below = min(self._complete_below, *doubts)
        found = Frontier(
            planner.mdp,
            tuple(
                replace(each, is_complete=bool(each.highest_risk_aversion <= complete_below))
                for each in segments
            ),
            planner.tolerance,
            float(complete_below),
            _corners=tuple(map(self._rough_moments, corners)),
            _rivals=self._rivals(corners, kept),
            **planner.criterion.keywords,
        )
        if complete_below < math.inf:
            raise Undecided(acceptable=found)
        return found

    def _breakpoint(self, before: Vertex, after: Vertex, tie: Working) -> Scalar:
        """The stored number nearest to the tie, or one above if `after` may not be optimal there.

        Beside an η near 0, one rounding of λ can cost more than the tolerance.
        """
        nearest: Any = self._stored(tie)
        aversion = self._planner.numbers.lift(nearest)
        if (early := limits(tie - aversion)[1]) <= 0:
            return nearest
        loss = nearest_float(early * magnitudes(before.volatility - after.volatility)[1])
        objective = after.centred_mean + self._hull.offset - aversion * after.volatility
        scale = objective_scale(objective, self._scales[0], nearest)
        if is_negligible(self._planner, 2 * loss, scale):
            return nearest
        return math.nextafter(nearest + float(early), math.inf)

    def _rivals(self, corners: list[Vertex], kept: list[Vertex]) -> Rivals | None:
        planner, numbers = self._planner, self._planner.numbers
        if planner.mdp.system is not System.FLOAT:
            return None
        one = numbers.lift(np.ones(1, dtype=bool))  # a scalar times this is a vector
        means = numbers.concatenate([one * each.centred_mean for each in corners])
        volatilities = numbers.concatenate([one * each.volatility for each in corners])
        places = {id(vertex): place for place, vertex in enumerate(corners)}
        mean_error, square_error = self._hull.errors_from_ties
        if mean_error:  # ν² = E R² − J²
            square_error += 2 * float(np.ptp(planner.process.table.reward)) * mean_error
        positions = [places[id(vertex)] for vertex in kept]
        errors, collected = (mean_error, square_error), self._scales[0]
        return Rivals(numbers, self._hull.offset, means, volatilities, positions, errors, collected)

    def _rough_moments(self, vertex: Vertex) -> tuple[float, float]:
        mean = middle(vertex.centred_mean) + middle(self._hull.offset)
        return nearest_float(mean), nearest_float(middle(vertex.volatility))

    @property
    def _errors(self) -> list[float]:
        """By how much a policy that floats passed over could have a better J, and a better ν²."""
        mean_error, square_error = self._hull.errors_from_ties
        return [max(mean_error, self._dropped_mean), square_error]

    def _doubtful_from(self, segment: Segment) -> Any:
        """The λ from which those errors matter beside a segment's own J and ν²; ∞ if they don't."""
        (mean_error, square_error), planner = self._errors, self._planner
        if not (mean_error or square_error):
            return math.inf
        lowest, volatility = segment.lowest_risk_aversion, float(segment.volatility)
        scale = min(max(abs(float(segment.mean_reward)), volatility**0.5), self._reward_range)
        if not is_negligible(planner, mean_error, scale):
            return lowest
        if is_negligible(planner, square_error, volatility):
            return math.inf
        # A policy with a hidden, smaller ν² could have a noticeably different J from here on.
        first = planner.tolerance / 2 * scale / square_error
        is_harmless = first > (segment.highest_risk_aversion if volatility else lowest)
        return math.inf if is_harmless else max(lowest, first)

    def _idling_is_best(self, final: Segment, corners: list[Vertex]) -> bool:
        """Whether the last policy is paid nothing, and provably hides none with a tiny J above 0.

        That holds if no policy has a mean kR − R² above 0, for k just under the last edge's slope.
        """
        planner, signal = self._planner, REWARD
        if final.mean_reward or final.volatility:
            return False
        if len(corners) > 1:
            mean = corners[-2].centred_mean + self._hull.offset
            least = float(limits(mean)[0])
            scales = least, least / (final.lowest_risk_aversion or math.inf)
            if not (least > 0 and all(map(partial(is_negligible, planner), self._errors, scales))):
                return False
            inverse = corners[-2].volatility / mean
            slope = mean + inverse * planner.numbers.lift(1 - planner.tolerance / 8)
            signal = RewardSignal(linear=slope, square=-1)
        best = planner.solve(planner.process.mean_of(signal), corners[-1].actions, gap_share=0)
        if best.gaps is None and best.gap:
            best.gaps = gaps_by_state(planner, best, math.inf)
        most = best.values if best.gaps is None else best.values + planner.numbers.lift(best.gaps)
        underflow = NEAR_UNDERFLOW * min(self._scales[1], 1)
        return bool(limits(most)[1][planner.process.initial_weights != 0].max() <= underflow)

    @lazy
    def _reward_range(self) -> float:
        return float(np.ptp(self._planner.process.table.reward)) or math.inf

    def _add(self, vertex: Vertex) -> None:
        vertices, inverses = self._vertices, self._inverses
        assert vertex.slope is not None
        inverse = vertex.slope - vertices[-1].centred_mean - vertex.centred_mean
        while inverses:
            fall = inverses[-1] - inverse
            if self._is_imperceptible(fall, inverse):
                vertices[-1] = vertex
                return
            if surely_positive(fall):
                break
            if limits(fall)[1] > 0:
                self._drop_doubtful(vertices[-2], vertices[-1], vertex)
            del vertices[-1], inverses[-1]
            inverse = (vertices[-1].volatility - vertex.volatility) / (
                vertices[-1].centred_mean - vertex.centred_mean
            )
        vertices.append(vertex)
        inverses.append(inverse)

    def _is_imperceptible(self, fall: Working, inverse: Working) -> bool:
        """Whether two float breakpoints agree to the tolerance, and so are one."""
        return bool(radius(fall)) and is_negligible(
            self._planner, magnitudes(fall)[1], magnitudes(inverse)[0]
        )

    def _drop_doubtful(self, before: Vertex, doubtful: Vertex, after: Vertex) -> None:
        """Allow a vertex to go though floats cannot tell whether it is optimal for some λ.

        If its J is next to a neighbour's, then so is its η wherever it is optimal.
        """
        try:
            drops = (
                before.centred_mean - doubtful.centred_mean,
                doubtful.centred_mean - after.centred_mean,
            )
            self._require_negligible(least := float(min(magnitudes(drop)[1] for drop in drops)), 1)
            self._dropped_mean = max(self._dropped_mean, least)
        except Undecided:
            if is_sharp(self._inverses[-1], self._planner.tolerance / 2):
                raise
            self._leave_out(before, doubtful, self._inverses[-1])

    def _leave_out(self, before: Vertex, after: Vertex, inverse: Working) -> None:
        """A breakpoint that floats cannot place. A large enough λ magnifies any change in ν²."""
        self._require_negligible(magnitudes(before.volatility - after.volatility)[1], 2)
        if (most := float(limits(inverse)[1])) > 0:
            self._complete_below = min(self._complete_below, 1 / most)

    def _require_negligible(self, error: float, moment: int) -> None:
        """An error in J, or with `moment` 2 in ν², must be next to nothing."""
        if error and not is_negligible(self._planner, float(error), self._scales[moment - 1]):
            raise Undecided

    @lazy
    def _scales(self) -> tuple[float, float]:
        """The mean |R| of the risk-neutral optimum, and its ν², which is the frontier's largest."""
        formulas = self._hull.first.formulas
        collected = float(magnitudes(formulas.mean_from(formulas.absolute_value))[0])
        volatility = float(magnitudes(formulas.volatility)[0])
        return collected, max(volatility, SCALE_FLOOR * collected * collected)

    def _stored(self, number: Working) -> Scalar:
        planner = self._planner
        return planner.mdp.system.scalar(planner.numbers.export(number), "a number of the frontier")

    def _segment(self, vertex: Vertex, lowest: Scalar, highest: Scalar) -> Segment:
        planner = self._planner
        moments = vertex.centred_mean + self._hull.offset, vertex.volatility
        if all(is_sharp(number, planner.tolerance) for number in moments):
            mean, volatility = map(self._stored, moments)
        else:
            result = planner.candidate(vertex.actions).evaluation
            mean, volatility = result.mean_reward, result.volatility
        return Segment(mean, volatility, lowest, highest, planner.mdp, vertex.actions)
