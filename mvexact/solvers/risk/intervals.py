"""Risk of the return as guaranteed intervals, for laws with too many values to list.

The quantile, CVaR and exponential utility are monotone and move with an added constant. So if the
return lies between Y + a and Y + b on every path, each lies between its value for Y plus a and b.
"""

from bisect import bisect_left
from fractions import Fraction
from math import fsum, inf, sqrt
from typing import Any

import numpy as np

from mvexact.arithmetic.systems import Floats, Scalar, System, frozen
from mvexact.core.evaluation import Evaluation
from mvexact.errors import Inaccurate, LimitExceeded
from mvexact.lazy import lazy
from mvexact.solvers.risk.arguments import Level
from mvexact.solvers.risk.atoms import Distribution
from mvexact.solvers.risk.lattice import SECONDS_AT_FULL_LOAD, Lattice
from mvexact.solvers.risk.timeline import Timeline, U
from mvexact.solvers.risk.truncation import Interval, Truncation, checked

# Shares of the width. What is left over is for rounding.
_TAIL_SHARE = 0.1
_LATTICE_SHARE = 0.85
_MERGING_SHARE = 0.04
_UNDERFLOW = 1e-280
_STEP_SECONDS, _MOVE_SECONDS = 1e-4, 5e-8


class LatticeLaw:
    """The measures of the return, each in an interval of at most `width`."""

    def __init__(self, timeline: Timeline, width: float) -> None:
        self.timeline, self.width = timeline, width

    @lazy
    def _truncation(self) -> Truncation:
        return Truncation(self.timeline, _TAIL_SHARE * self.width)

    @lazy
    def lattice(self) -> Lattice:
        return Lattice(self._truncation, _LATTICE_SHARE * self.width)

    @property
    def cell_seconds(self) -> float:
        """An estimate of the work that falls in proportion as the width grows."""
        return self.lattice.load * SECONDS_AT_FULL_LOAD

    @property
    def step_seconds(self) -> float:
        """The same for the rest, which hardly falls. It is known without laying out the lattice."""
        try:
            steps = self._truncation.steps
        except LimitExceeded:
            return inf
        return steps * (_STEP_SECONDS + _MOVE_SECONDS * int(self.timeline.outcomes.sum()))

    def distribution(self) -> Distribution:
        """The cells are far finer than the width, so neighbours are merged."""
        lattice, truncation = self.lattice, self._truncation
        cells = np.flatnonzero(lattice.masses)
        together = int(min(_MERGING_SHARE * self.width / lattice.spacing, cells[-1])) + 1
        firsts = np.flatnonzero(np.diff(cells // together, prepend=-1))
        lowest, highest = cells[firsts], np.maximum.reduceat(cells, firsts)
        values = lattice.centres((lowest + highest) / 2) + sum(truncation.tail) / 2
        widest = truncation.enclosing(*lattice.returns(0, (highest - lowest).max()), self.width)
        masses = np.add.reduceat(lattice.masses[cells], firsts)
        bound = (lattice.mass_accuracy + 2 * U * together) * masses.max() + _UNDERFLOW
        return Distribution(frozen(values), frozen(masses.clip(max=1)), widest.width, float(bound))

    def quantile(self, level: Level) -> Interval:
        lattice, truncation, width, value = self.lattice, self._truncation, self.width, level.value
        masses, top = lattice.masses, len(lattice.masses) - 1
        if value == 1:
            return truncation.enclosing(*lattice.returns(top, top), width)
        is_rounded = self.timeline.result.system is System.FLOAT
        # Masses are summed from the nearer end, so that a level near 1 is as sharp as one near 0.
        is_low, share = 2 * value <= 1, float(min(value, 1 - value))
        slack = truncation.timeline.slack(level, truncation.steps)
        doubt = 4 * lattice.accuracy * share + slack + _UNDERFLOW
        sums = np.cumsum(masses[:-1] if is_low else masses[:0:-1])
        ends = np.searchsorted(sums, [share - doubt, share + doubt])
        first, final = (ends if is_low else top - ends[::-1]).tolist()

        if (final - first) * lattice.spacing > width / 50:  # the level falls on a gap in the law
            between = masses[first + 1 : final]
            if len(between) and np.median(between) * len(between) > doubt / 2:
                slack = 0.0  # no gap after all, but a smooth law: there is no tie to honour

            def reaches(cell: int) -> bool:
                if not is_rounded:
                    mass = lattice.exact_mass_up_to(cell)
                    return bool(Fraction(int(mass.numerator), int(mass.denominator)) >= value)
                tail = masses[: cell + 1] if is_low else masses[cell + 1 :]
                mass = fsum(tail[tail > 0])
                return mass >= share - slack if is_low else mass <= share + slack

            if is_rounded and share < _UNDERFLOW / U:
                raise Inaccurate(f"level is {value}, where masses underflow. Pass a larger level.")
            first = final = first + bisect_left(range(first, final), True, key=reaches)
        return truncation.enclosing(*lattice.returns(first, final), width)

    def cvar(self, level: Level) -> Interval:
        lattice, share = self.lattice, System.FLOAT.scalar(level.value, "level")
        cells = np.arange(len(lattice.masses))
        with np.errstate(over="ignore"):
            shortfalls = np.append(0, np.cumsum(np.cumsum(lattice.masses[:-1]))) / share
            most = shortfalls * (1 + lattice.accuracy) + cells * (_UNDERFLOW / share)
            lower = (cells - most).max()
            upper = (cells - shortfalls * (1 - lattice.accuracy)).max()
        return self._truncation.enclosing(*lattice.returns(max(lower, 0), upper), self.width)

    def semi_deviation(self, order: Scalar) -> Interval:
        width, power = self.width, System.FLOAT.scalar(order, "order")
        finer = LatticeLaw(self.timeline, width / 2)
        lattice, truncation, masses = finer.lattice, finer._truncation, finer.lattice.masses
        cells, slop = np.arange(len(masses)), 1 + 2 * lattice.accuracy
        mean = float(masses @ cells)
        # The gaps as shares of the largest, the mean itself, so that no power overflows.
        moment = float(masses @ np.maximum(1 - cells / mean, 0) ** power) if mean > 0 else 0.0
        lower, upper = (
            mean * lattice.spacing * max(each, 0) ** (1 / power)
            for each in (moment / slop - _UNDERFLOW, moment * slop + _UNDERFLOW)
        )
        # Moving each path by between a and b moves the semi-deviation by at most b − a.
        reach = truncation.enclosing(*lattice.returns(0, 0), width).width
        reach += (lattice.accuracy + 2000 * U) * mean * lattice.spacing + _UNDERFLOW
        return checked(max(lower - reach, 0), upper + reach, width)

    def exponential_utility(self, sensitivity: Scalar) -> Interval:
        """By a recursion that needs no lattice."""
        beta, timeline = float(System.FLOAT.scalar(sensitivity, "sensitivity")), self.timeline
        truncation = Truncation(timeline, self.width / 2)
        utilities, sizes = np.zeros(timeline.size), 0.0
        for time in reversed(range(truncation.steps)):
            moves, factor = timeline.moves(time), truncation.factors[time]
            outcomes = factor * truncation.rewards[moves.kind] + utilities[moves.next_state]
            utilities = _certainty_equivalents(outcomes, moves.chance, moves.starts, beta)
            sizes += np.abs(outcomes).max()
        starts = np.array([0, len(timeline.initial)])
        (utility,) = _certainty_equivalents(
            utilities[timeline.first_states], timeline.initial, starts, beta
        )
        # No step magnifies an earlier error, and each adds a few roundings for each of its terms.
        terms = sizes * (timeline.outcomes.max() + 16) + truncation.size * (starts[1] + 16)
        return truncation.enclosing(utility - 8 * U * terms, utility + 8 * U * terms, self.width)


def bounds_from_moments(result: Evaluation, level: Level) -> tuple[Interval, Interval]:
    """The return's quantile and CVaR with no law: by Cantelli's inequality, and the rewards."""
    mean, error = float(result.expected_return), result.error_bound("expected_return")
    variance = float(result.total_return_variance) + result.error_bound("total_return_variance")
    shrinkage, rewards = float(1 - result.mdp.unrounded_discount), result.mdp.table.reward
    terms = min(result.horizon or inf, 1 / shrinkage if shrinkage else inf) * (1 + 64 * U)
    least = float(rewards.min()) * terms if rewards.min() < 0 else 0.0
    most = float(rewards.max()) * terms if rewards.max() > 0 else 0.0
    odds = sqrt(System.FLOAT.scalar(1 - level.value, "level") / float(level.value))
    deviation, error = sqrt(variance) * (1 + 64 * U), error + 64 * U * abs(mean)
    lower = max(mean - error - deviation * odds, least)
    upper = min(mean + error + deviation / odds if odds else inf, most)
    return Interval(lower, upper), Interval(lower, min(mean + error, most))


def _certainty_equivalents(outcomes: Floats, chances: Floats, starts: Any, beta: float) -> Floats:
    """ln(Σ chance·exp(β·outcome))/β over each run of outcomes."""
    if chances.min() < _UNDERFLOW:
        raise Inaccurate(
            f"a step has a probability below {_UNDERFLOW}, which the exponential could magnify "
            "beyond what floats hold. Set such probabilities to 0."
        )
    firsts, spread = starts[:-1], abs(beta) * float(np.ptp(outcomes))
    if spread < U:
        return np.add.reduceat(chances * outcomes, firsts)
    anchors = (np.maximum if beta > 0 else np.minimum).reduceat(outcomes, firsts)
    with np.errstate(over="ignore"):
        exponents = beta * (outcomes - anchors.repeat(np.diff(starts)))
    if spread < 1:
        logarithms = np.log1p(np.add.reduceat(chances * np.expm1(exponents), firsts))
    else:
        logarithms = np.log(np.add.reduceat(chances * np.exp(exponents), firsts))
    return np.asarray(anchors + logarithms / beta)
