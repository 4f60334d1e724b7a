"""What `frontier` returns: the optimal policy for every risk aversion at once."""

import math
from bisect import bisect_right
from dataclasses import dataclass, field
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np

from mvexact.arithmetic.numbers import Numbers, Working
from mvexact.arithmetic.ordering import limits, magnitudes, nearest_float
from mvexact.arithmetic.systems import Array, Floats, Scalar, frozen, has_symbols
from mvexact.core.evaluation import Evaluation, attach_gaps, evaluate
from mvexact.core.optimality import require_ordering
from mvexact.core.planning import deterministic
from mvexact.core.precision import SCALE_FLOOR
from mvexact.core.quantities import objective_size
from mvexact.docstrings import documented
from mvexact.model.frames import frame
from mvexact.model.mdp import MDP
from mvexact.model.validation import read_count, read_risk_aversion
from mvexact.solvers.control.optimum import optimize


@dataclass(frozen=True, eq=False)
class Segment:
    """One policy, with its J and ν², and the closed range of λ over which it is optimal."""

    mean_reward: Scalar
    volatility: Scalar
    lowest_risk_aversion: Scalar
    highest_risk_aversion: Scalar
    """`math.inf` for the last segment."""
    _mdp: MDP = field(repr=False)
    _actions: Array = field(repr=False)
    is_complete: bool = field(default=True, repr=False)
    """False if that range passes `complete_below`, beyond which another policy may be better."""

    @property
    def policy(self) -> Any:
        """(S, A), deterministic; under a horizon, a `TimeVaryingPolicy` of such rules."""
        return deterministic(self._mdp, self._actions)


def objective_scale(objective: Working, collected: float, aversion: float) -> float:
    """What an error in η is measured against, given the risk-neutral optimum's mean |R|."""
    floor = SCALE_FLOOR * objective_size(collected, 1, aversion)
    return max(nearest_float(magnitudes(objective)[0]), floor)


class Rivals(NamedTuple):
    """Of a float model, whose breakpoints are rounded: what could beat a segment's policy."""

    numbers: Numbers
    offset: Working
    means: Working
    """Of all the hull's vertices, less the offset."""
    volatilities: Working
    kept: list[int]
    """Which of them each segment has."""
    errors: tuple[float, float]
    """By how much a policy that floats passed over could have a better J, and a better ν²."""
    collected: float
    """The mean |R| of the risk-neutral optimum."""

    def scale(self, segment: int, aversion: float) -> float:
        """Of that segment's η."""
        own = self.kept[segment]
        penalty = self.volatilities[own] * self.numbers.lift(aversion)
        return objective_scale(self.means[own] + self.offset - penalty, self.collected, aversion)

    def gap(self, segment: int, aversion: float) -> float:
        """How much any policy could add to that segment's η."""
        own, (mean_error, square_error) = self.kept[segment], self.errors
        rises = self.volatilities - self.volatilities[own]
        leads = limits(self.means - self.means[own] - rises * self.numbers.lift(aversion))[1]
        lead = float(np.delete(leads, own).max(initial=0))
        return (lead + mean_error + aversion * square_error) * (1 + 2.0**-50)


@dataclass(frozen=True, eq=False)
class Frontier:
    """The optimal policies in order of rising λ, and so of falling J and ν²."""

    mdp: MDP
    segments: tuple[Segment, ...]
    tolerance: float
    complete_below: float = math.inf
    """From this λ on, floats may have missed breakpoints, so `at` calls `optimize`."""
    horizon: int | None = None
    criterion: str = "discounted"
    _corners: tuple[tuple[float, float], ...] = ()
    """About the J and ν² of each vertex of the hull, those that no λ picks included."""
    _rivals: Rivals | None = None

    @property
    def breakpoints(self) -> Array:
        """The λ > 0 where the optimum changes."""
        starts = [segment.lowest_risk_aversion for segment in self.segments]
        return frozen(np.array(starts)[1:])

    @documented
    def at(self, risk_aversion: Any) -> Evaluation:
        """The optimum at one risk aversion.

        Parameters
        ----------
        $risk_aversion

        Returns
        -------
        Evaluation
            Of the optimal policy; at a breakpoint, of the less volatile one. The error bound of its
            `objective` covers the true optimum too.
        """
        if has_symbols(risk_aversion):
            require_ordering(self.mdp, "Frontier.at", risk_aversion)
        aversion = read_risk_aversion(risk_aversion, self.mdp.system)
        options: Any = {name: getattr(self, name) for name in ("horizon", "criterion", "tolerance")}
        index = bisect_right(self.segments, aversion, key=attrgetter("lowest_risk_aversion")) - 1
        gap = self._proved_gap(index, aversion)
        if gap is None:
            return optimize(self.mdp, aversion, **options)
        result = evaluate(self.mdp, self.segments[index].policy, aversion, **options)
        attach_gaps(result, {"objective": gap})
        return result

    def _proved_gap(self, segment: int, aversion: Any) -> float | None:
        """How much any policy could add to the segment's η, if that is within the tolerance."""
        if aversion >= self.complete_below:
            return None
        if self._rivals is None:
            return 0
        gap = self._rivals.gap(segment, aversion)
        return gap if gap <= self.tolerance / 2 * self._rivals.scale(segment, aversion) else None

    @property
    def columns(self) -> dict[str, Array]:
        """Each number of a segment, for all the segments."""
        names = ["lowest_risk_aversion", "highest_risk_aversion", "mean_reward", "volatility"]
        names += ["is_complete"] * (self.complete_below < math.inf)
        return {name: np.array([getattr(each, name) for each in self.segments]) for name in names}

    def to_frame(self) -> Any:
        """The segments as a pandas DataFrame.

        Returns
        -------
        DataFrame
            A row for each of `segments`, with its range of λ, its J and its ν². If floats may
            have missed breakpoints, a column `is_complete` is False where they may.
        """
        return frame(self.columns, segment=range(len(self.segments)))

    def boundary(self, points: int = 400) -> tuple[Floats, Floats]:
        """The least ν² that policies attain at each J, for drawing: it has no error bound.

        It is a chain of arcs, from the largest J down to that of the least volatile policy.

        Parameters
        ----------
        points : int
            How many evenly spaced J to add to those of the arcs' ends.

        Returns
        -------
        mean_rewards, volatilities : ndarray
        """
        ends, volatilities = np.array(self._corners[::-1]).T
        means = np.union1d(ends, np.linspace(ends[0], ends[-1], read_count(points, "points", 0)))
        after = np.searchsorted(ends, means).clip(max=len(ends) - 1)
        bulge = (ends[after] - means) * (means - ends[(after - 1).clip(0)])
        return means[::-1], (np.interp(means, ends, volatilities) + bulge)[::-1]

    def __repr__(self) -> str:
        first, final = (float(self.segments[end].mean_reward) for end in (0, -1))
        is_complete = self.complete_below == math.inf
        caveat = "" if is_complete else f", complete below λ = {self.complete_below:.3g}"
        count = len(self.segments)
        return f"<Frontier: {count:,} segments, J from {first:.6g} to {final:.6g}{caveat}>"
