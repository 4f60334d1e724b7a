"""The global optimum of η = J − λν².

For any centre y, the reward R − λ(R − y)² gives a policy the mean η − λ(J − y)². So with f(y) the
best such mean, an ordinary MDP, the optimum is the maximum of f, reached where y is its own
policy's J. f + λy² is convex and that J never falls as y rises. These two facts bound f between
any two centres that have been solved, and the search splits only spans that could beat the best.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction
from math import ceil
from typing import Any, NamedTuple

from mvexact.arithmetic.numbers import Working
from mvexact.arithmetic.ordering import as_fraction, from_fraction, limits, middle
from mvexact.arithmetic.systems import Array, Floats, Scalar
from mvexact.core.evaluation import Evaluation
from mvexact.core.precision import DEFAULT_TOLERANCE
from mvexact.errors import Undefined
from mvexact.model.mdp import MDP
from mvexact.model.validation import read_positive, read_risk_aversion
from mvexact.solvers.control.planning import (
    Plan,
    Planner,
    Undecided,
    decided,
    last,
    require_ordering,
)

_LEEWAY = 5e-4  # η may be far smaller than the values


def optimize(
    mdp: MDP, risk_aversion: Any = 0, *, tolerance: float = DEFAULT_TOLERANCE
) -> Evaluation:
    """The evaluation of a deterministic policy with the largest η = J − λν² of all policies.

    At λ = 0 it is optimal from every state, and at discount 1 among the policies that surely end.
    At λ > 0 it is optimal from the model's start.

    >>> gamble = [[[(1, 0, 1, False)], [("1/2", 0, 0, False), ("1/2", 0, 4, False)]]]
    >>> mdp = MDP.from_outcomes(gamble, discount="1/2")
    >>> optimize(mdp).objective, optimize(mdp, risk_aversion=1).objective
    (Fraction(2, 1), Fraction(1, 1))
    """
    require_ordering(mdp, "optimize", risk_aversion)
    aversion = read_risk_aversion(risk_aversion, mdp.system)
    if aversion != 0:
        require_discount(mdp)

    def work(planner: Planner) -> Plan:
        if aversion == 0:
            return planner.solve(planner.process.mean_reward)
        return _Search(planner, aversion).run()

    plan = decided(mdp, read_positive(tolerance, "tolerance"), "the optimal policy", work)
    return plan.evaluation.with_risk_aversion(aversion)


def require_discount(mdp: MDP) -> None:
    if mdp.discount == 1:
        raise Undefined(
            "at discount 1 the volatility is undefined, so there is no risk to trade off. "
            "Use optimize at risk aversion 0, or a discount below 1."
        )


def least_volatile(planner: Planner) -> Plan:
    """The optimum as λ grows without bound: a plan with the least ν²."""
    return _Search(planner, None).run()


def centred_reward(planner: Planner, aversion: Working | None, centre: Working) -> Working:
    """E[R − λ(R − centre)² | s, a]; with no λ, the penalty alone."""
    process = planner.process
    if aversion is None:
        return -process.mean_square_deviation(centre)
    return process.mean_reward - aversion * process.mean_square_deviation(centre)


def mvpi_rounds(planner: Planner, aversion: Working, plan: Plan) -> Iterator[Plan]:
    """MVPI's policies from `plan` on: each is optimal for the centre J of the one before."""
    seen = set()
    while (key := plan.played.tobytes()) not in seen:
        seen.add(key)
        yield plan
        rewards = centred_reward(planner, aversion, plan.formulas.mean_reward)
        actions = planner.improved(rewards, plan, _LEEWAY)
        if actions is not None:
            plan = planner.solve(rewards, actions, leeway=_LEEWAY)


@dataclass(frozen=True)
class _Probe:
    """A centre y, with the J and η of a policy that is optimal for it."""

    centre: Fraction
    mean: Fraction
    objective: Fraction
    actions: Array
    values: Floats | None


class _Span(NamedTuple):
    """A bound on f between two probes, and the centre to try next there."""

    bound: Fraction
    centre: Fraction
    left: _Probe
    right: _Probe


class _Search:
    """Branch and bound, in fractions. For floats, `_noise` bounds the error of every f and η."""

    def __init__(self, planner: Planner, aversion: Scalar | None) -> None:
        self._planner = planner
        self._aversion = Fraction(1 if aversion is None else aversion)
        self._working_aversion = None if aversion is None else planner.numbers.lift(aversion)
        rewards = planner.process.table.reward
        self._least = Fraction(rewards.min())
        self._reach = Fraction(rewards.max()) - self._least
        self._noise = Fraction(0)
        self._best: tuple[Fraction, Plan] | None = None

    def run(self) -> Plan:
        try:
            return self._within(self._least, self._least + self._reach)
        except Undecided:
            if self._planner.precision == "quick":
                raise
        # Centres far from every J have large values, whose rounding can drown an η near 0.
        self._noise, self._best = Fraction(0), None
        return self._within(-self._largest_mean(-1), self._largest_mean(1))

    def _largest_mean(self, sign: int) -> Fraction:
        """At least every policy's sign·J."""
        planner = self._planner
        plan = planner.solve(planner.process.mean_reward * sign)
        mean, error = as_fraction(plan.formulas.normalised_mean(plan.values))
        return mean + error + self._shortfall(plan)

    def _shortfall(self, plan: Plan) -> Fraction:
        """The most by which another policy's mean could beat that of an optimal plan."""
        return Fraction(plan.doubt) * (1 - Fraction(self._planner.mdp.discount))

    def _within(self, lowest: Fraction, highest: Fraction) -> Plan:
        """The best plan, given that every policy's J lies between these centres."""
        planner = self._planner
        spans = self._span(self._probe(lowest), self._probe(highest), True)
        assert self._best is not None
        while spans := [span for span in spans if span.bound > self._best[0] + 4 * self._noise]:
            spans.sort(key=lambda span: span.bound)
            _, centre, left, right = spans.pop()
            probe = self._between(left, right, centre)
            is_new = left.mean < probe.mean < right.mean
            spans += self._span(left, probe, is_new) + self._span(probe, right, is_new)
        objective, plan = self._best
        if not planner.is_float:
            return plan
        if self._working_aversion is None:
            planner.require_negligible(8 * self._noise if self._reach else 0, self._reach**2)
            return plan
        size = Fraction(planner.process.largest_reward)
        floor = size * (1 + self._aversion * size) / 10**12
        planner.require_negligible(8 * self._noise, max(abs(objective), floor))
        # A state that is hardly ever visited moves η by less than the noise, but has a best action.
        return last(mvpi_rounds(planner, self._working_aversion, plan))

    def _between(self, left: _Probe, right: _Probe, centre: Fraction) -> _Probe:
        share = (centre - left.centre) / (right.centre - left.centre)
        values = None
        if left.values is not None and right.values is not None:
            values = left.values + float(share) * (right.values - left.values)
        return self._probe(centre, (left if 2 * share < 1 else right).actions, values)

    def _probe(
        self, centre: Fraction, actions: Array | None = None, values: Floats | None = None
    ) -> _Probe:
        planner, aversion = self._planner, self._working_aversion
        y = from_fraction(planner.numbers, centre)
        plan = planner.solve(centred_reward(planner, aversion, y), actions, values, leeway=_LEEWAY)
        J = plan.formulas.mean_reward
        penalty = (J - y) * (J - y) * (1 if aversion is None else aversion)
        eta = plan.formulas.normalised_mean(plan.values) + penalty
        planner.require_finite(limits(eta)[1])
        (mean, mean_error), (objective, error) = as_fraction(J), as_fraction(eta)
        error += 2 * self._aversion * self._reach * mean_error + self._shortfall(plan)
        self._noise = max(self._noise, error)
        if self._best is None or objective > self._best[0]:
            self._best = objective, plan
        floats = middle(plan.values) if planner.is_float else None
        return _Probe(centre, mean, objective, plan.actions, floats)

    def _height(self, probe: _Probe, centre: Fraction) -> Fraction:
        return probe.objective - self._aversion * (probe.mean - centre) ** 2

    def _span(self, left: _Probe, right: _Probe, is_fruitful: bool) -> list[_Span]:
        """The span between two probes, unless no centre in it can be its own policy's J."""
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
