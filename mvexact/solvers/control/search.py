"""The global optimum of η = J − λν².

For any centre y, the reward R − λ(R − y)² gives a policy the mean η − λ(J − y)². So with f(y) the
best such mean, an ordinary MDP, the optimum is the maximum of f, reached where y is its own
policy's J. f + λy² is convex and that J never falls as y rises. These two facts bound f between
any two centres that have been solved, and the search splits only spans that could beat the best.
"""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from fractions import Fraction
from functools import partial
from math import ceil, inf, nextafter
from typing import Any, NamedTuple

from mvexact.arithmetic.numbers import Working
from mvexact.arithmetic.ordering import middle
from mvexact.arithmetic.systems import Array
from mvexact.core.certification import scale_floor
from mvexact.core.evaluation import Evaluation, attach_gaps
from mvexact.core.optimality import is_negligible
from mvexact.core.planning import Candidate, Planner
from mvexact.core.precision import Undecided, fraction_of
from mvexact.core.quantities import objective_size
from mvexact.core.signals import REWARD, RewardSignal, transformed_reward
from mvexact.lazy import last
from mvexact.linalg.interface import Precision

_GAP_SHARE = 5e-4  # η may be far smaller than the values


def mean_volatility_optimum(planner: Planner, aversion: Any) -> Evaluation:
    """For a stored λ above 0."""
    return _Search(planner, aversion).optimum()


def least_volatile(planner: Planner) -> tuple[Candidate, Fraction]:
    """A policy with the least ν², and a bound on how much less another's could be."""
    return _Search(planner, aversion=None).over_all_rewards()


def mvpi_rounds(planner: Planner, aversion: Working, candidate: Candidate) -> Iterator[Candidate]:
    """MVPI's policies from `candidate` on: each is optimal for the centre J of the one before."""
    seen = set()
    while (key := candidate.key) not in seen:
        seen.add(key)
        yield candidate
        signal = transformed_reward(aversion, candidate.formulas.mean_reward)
        rewards = planner.process.mean_of(signal)
        if better := planner.improved(rewards, candidate, _GAP_SHARE):
            candidate = planner.solve(rewards, better.actions, gap_share=_GAP_SHARE)


@dataclass(frozen=True)
class _Probe:
    """A centre y, with the J and η of a policy that is optimal for it."""

    centre: Fraction
    mean: Fraction
    objective: Fraction
    actions: Array
    values: Array


class _Span(NamedTuple):
    """A bound on f between two probes, and the centre to try next there."""

    bound: Fraction
    next_centre: Fraction
    left: _Probe
    right: _Probe


class _Search:
    """Branch and bound over the centre y, in fractions. With no λ, it minimises ν² alone."""

    _best: Any
    """The largest η so far, and its candidate."""

    def __init__(self, planner: Planner, aversion: Any) -> None:
        self._planner, self._stored_aversion = planner, aversion
        self._aversion = Fraction(1 if aversion is None else aversion)
        self._working_aversion = planner.numbers.lift(1 if aversion is None else aversion)
        rewards = planner.process.table.reward
        self._least_reward, self._most_reward = Fraction(rewards.min()), Fraction(rewards.max())

    def optimum(self) -> Evaluation:
        planner = self._planner
        gap = None
        with suppress(Undecided):
            candidate, gap = self.over_all_rewards()
        if gap is None or not self._is_proved(gap):
            if planner.precision is Precision.STANDARD:
                raise Undecided
            # Centres far from every J have large values, whose rounding can drown an η near 0.
            candidate, gap = self._between_means(-self._largest_mean(-1), self._largest_mean(1))
        if not (self._is_proved(gap) or is_negligible(planner, gap, self._floor())):
            raise Undecided
        if gap:  # a state that is hardly ever visited moves η by less, but has a best action
            candidate = last(mvpi_rounds(planner, self._working_aversion, candidate))
        result = candidate.evaluation.with_risk_aversion(self._stored_aversion)
        attach_gaps(result, {"objective": nextafter(float(gap), inf) if gap else 0})
        if not self._is_proved(gap):
            raise Undecided(acceptable=result)
        return result

    def over_all_rewards(self) -> tuple[Candidate, Fraction]:
        return self._between_means(self._least_reward, self._most_reward)

    def _is_proved(self, gap: Fraction) -> bool:
        return is_negligible(self._planner, gap, abs(self._best[0]))

    def _floor(self) -> Fraction:
        """For an η near 0: from what this policy or the risk-neutral optimum collects."""
        planner, aversion = self._planner, float(self._aversion)
        optima = self._best[1], planner.solve(planner.process.mean_of(REWARD))
        size = partial(objective_size, risk_aversion=aversion)
        return Fraction(max(scale_floor(each.formulas, size, from_start=True) for each in optima))

    def _largest_mean(self, sign: int) -> Fraction:
        """At least every policy's sign·J."""
        optimum = self._planner.solve(self._planner.process.mean_of(RewardSignal(linear=sign)))
        mean, error = fraction_of(optimum.formulas.mean_from(optimum.values))
        return mean + error + self._planner.gap_in_mean(optimum)

    def _between_means(self, lowest: Fraction, highest: Fraction) -> tuple[Candidate, Fraction]:
        """The best policy, given that every J lies between these centres, and its gap in η."""
        self._error = Fraction(0)  # bounds that of every f and η met so far
        self._best = -inf, None
        spans = self._span(self._probe(lowest), self._probe(highest), True)
        while spans := [span for span in spans if span.bound > self._best[0] + 4 * self._error]:
            spans.sort(key=lambda span: span.bound)
            _, centre, left, right = spans.pop()
            probe = self._probe_between(left, right, centre)
            is_new = left.mean < probe.mean < right.mean
            spans += self._span(left, probe, is_new) + self._span(probe, right, is_new)
        # With only one reward, all policies are alike.
        return self._best[1], 8 * self._error * (self._least_reward < self._most_reward)

    def _probe_between(self, left: _Probe, right: _Probe, centre: Fraction) -> _Probe:
        share = (centre - left.centre) / (right.centre - left.centre)
        values = None
        if left.values.dtype != object:  # only float solves can start from a guess
            values = left.values + float(share) * (right.values - left.values)
        return self._probe(centre, (left if 2 * share < 1 else right).actions, values)

    def _probe(
        self, centre: Fraction, actions: Array | None = None, values: Array | None = None
    ) -> _Probe:
        planner, aversion = self._planner, self._working_aversion
        y = planner.numbers.lift(centre)
        signal = transformed_reward(aversion, y)._replace(
            linear=int(self._stored_aversion is not None)
        )
        found = planner.solve(
            planner.process.mean_of(signal), actions, values, gap_share=_GAP_SHARE
        )
        J = found.formulas.mean_reward
        eta = found.formulas.mean_from(found.values) + aversion * (J - y) * (J - y)
        (mean, mean_error), (objective, error) = fraction_of(J), fraction_of(eta)
        error += 2 * self._aversion * (self._most_reward - self._least_reward) * mean_error
        self._error = max(self._error, error + self._planner.gap_in_mean(found))
        if objective > self._best[0]:
            self._best = objective, found
        return _Probe(centre, mean, objective, found.actions, middle(found.values))

    def _height(self, probe: _Probe, centre: Fraction) -> Fraction:
        """The mean of R − λ(R − centre)² under the probe's policy."""
        return probe.objective - self._aversion * (probe.mean - centre) ** 2

    def _span(self, left: _Probe, right: _Probe, is_fruitful: bool) -> list[_Span]:
        """The span between two probes, unless no centre in it can be its own policy's J.

        `is_fruitful` says that the last split found a new policy, so that the peak is worth a try.
        """
        a, b, aversion = left.centre, right.centre, self._aversion
        low, high = max(a, left.mean), min(b, right.mean)
        if low >= high:
            return []
        slope = (self._height(right, b) - self._height(left, a)) / (b - a)
        peak = min(max((a + b + slope / aversion) / 2, low), high)
        bound = self._height(left, a) + (peak - a) * (slope + aversion * (b - peak))
        # A short fraction near the peak homes in fast, and keeps exact numbers small.
        grain = 2 ** max(ceil(64 / (high - low)).bit_length(), 1)
        centre = Fraction(round(peak * grain), grain)
        if not (is_fruitful and a < centre < b):
            # Where the two policies tie: either a third beats both, or the span is closed.
            lead = self._height(left, a) - self._height(right, a)
            centre = a + lead / (2 * aversion * (right.mean - left.mean))
        return [_Span(bound, centre, left, right)] if a < centre < b else []
