"""Planning on the precision ladder: an optimum leaves only once its gap is proved small."""

from collections.abc import Callable
from fractions import Fraction
from typing import Any, TypeVar

import numpy as np

from mvexact.arithmetic.numbers import Working
from mvexact.arithmetic.ordering import (
    NEAR_UNDERFLOW,
    Grade,
    limits,
    magnitudes,
    middle,
    radius,
    with_radius,
)
from mvexact.arithmetic.systems import Array, Floats, System, has_symbols
from mvexact.core.average_planning import AveragePlanner
from mvexact.core.certification import scale_floor
from mvexact.core.criteria import Criterion, criterion_of
from mvexact.core.decomposition import (
    PARTS_IN_A_ROW,
    may_sweep_quickly,
    solve_by_components,
)
from mvexact.core.evaluation import Evaluation, attach_gaps
from mvexact.core.gaps import gaps_by_state
from mvexact.core.horizon_planning import HorizonPlanner
from mvexact.core.planning import Candidate, DiscountedPlanner, Planner
from mvexact.core.precision import Undecided, escalate
from mvexact.core.process import Process
from mvexact.core.proposals import SWEEP_STATES, Proposer
from mvexact.core.signals import REWARD
from mvexact.core.structure import Structure
from mvexact.core.total_planning import TotalPlanner
from mvexact.errors import Inaccurate, Undefined
from mvexact.lazy import lazy
from mvexact.linalg.interface import Precision
from mvexact.model.mdp import MDP, require_model

Result = TypeVar("Result")

_PLANNERS: dict[str, type[Planner]] = {
    "discounted": DiscountedPlanner,
    "horizon": HorizonPlanner,
    "average": AveragePlanner,
}


def require_ordering(mdp: MDP, name: str, *arguments: Any) -> None:
    require_model(mdp)
    if mdp.system is System.SYMBOLIC or has_symbols(*arguments):
        raise Undefined(
            f"{name} compares numbers, which cannot be done with symbols. Substitute numbers for "
            "them, or evaluate each candidate policy with the symbols left in."
        )


def plan(
    mdp: MDP,
    tolerance: float,
    name: str,
    work: Callable[[Planner], Result],
    lowest: Precision = Precision.STANDARD,
    criterion: Criterion | None = None,
) -> Result:
    """Do the work with a planner at the first precision that settles all of its comparisons."""
    process, criterion = Process.of(mdp), criterion or criterion_of(mdp)
    kind = _PLANNERS[criterion.kind] if criterion.has_mean_reward else TotalPlanner
    if process.transitions.is_dense:
        # Dense solves get the extra digits cheaply.
        lowest = max(lowest, Precision.EXTENDED)
    hint = None

    def attempt(precision: Precision) -> Result:
        nonlocal hint
        planner = kind(mdp, precision, tolerance, criterion)
        planner.hint = hint
        try:
            return work(planner)
        finally:
            hint = planner.hint

    def refusal() -> Inaccurate:
        return Inaccurate(
            f"{name} cannot be decided in floats to a tolerance of {tolerance:.0e}: the policies' "
            "values are too close, or leave the range of floats. Pass a larger tolerance=, rescale "
            "the rewards, lower the discount, or use mdp.exact()."
        )

    return escalate(process, attempt, refusal, lowest)


def risk_neutral_optimum(planner: Planner) -> Evaluation:
    candidate = planner.solve(planner.process.mean_of(REWARD), planner.hint)
    require_optimal(planner, candidate, candidate.evaluation)
    return candidate.evaluation


def require_optimal(planner: Planner, candidate: Candidate, result: Evaluation) -> None:
    """Attach the candidate's optimality gaps to `result`; raise `Undecided` if they are too wide.

    The gap is held to the scale of the values, and at the start to that of the expected return.
    """
    if not candidate.gap:
        return
    scales, gaps = _Scales(planner, candidate), candidate.gaps
    if gaps is None:
        planner.hint, gaps = candidate.actions, np.full(planner.process.size, candidate.gap)
    grade, at_start = scales.grade(gaps)
    wanted = Grade.ENTRYWISE if planner.process.transitions.is_dense else Grade.NORMWISE
    # No gap is narrower than the values' own radius.
    if (
        grade < wanted
        and candidate.gaps is None
        and grade < scales.grade(2 * radius(candidate.values))[0]
    ):
        gaps = np.fmin(gaps, gaps_by_state(planner, candidate, scales.largest_allowed_gap))
        grade, at_start = scales.grade(gaps)
    if not grade:
        raise Undecided
    everywhere = float(gaps.max())
    per_step = at_start * float(limits(planner.criterion.first_weight(planner.process))[1])
    of_values = "value", "action_value", "transformed_value", "transformed_action_value"
    of_all_states = dict.fromkeys((*of_values, "gain", "value_by_time"), everywhere)
    of_start = {"expected_return": at_start, "mean_reward": per_step, "objective": per_step}
    gap_of = of_all_states | of_start
    attach_gaps(
        result,
        {name: gap_of[name] for name in result.quantities if name in gap_of},
        ("value", "transformed_value", "gain") if grade is Grade.ENTRYWISE else (),
    )
    if grade < wanted:
        raise Undecided(acceptable=result)


def is_negligible(planner: Planner, doubt: float | Fraction, scale: float | Fraction) -> bool:
    """Whether an error is within half the tolerance of a scale."""
    return doubt == 0 or (scale > 0 and doubt / scale <= planner.tolerance / 2)


class _Scales:
    """What the gaps of a risk-neutral optimum are measured against."""

    def __init__(self, planner: Planner, candidate: Candidate) -> None:
        self._planner, self._formulas = planner, candidate.formulas
        self._share, self._initial = planner.tolerance / 2, planner.process.initial
        self._sizes = magnitudes(candidate.values)[0]
        self._start = float(magnitudes(candidate.values @ self._initial)[0])

    @lazy
    def largest_allowed_gap(self) -> float:
        """The largest gap that the promise allows in any state."""
        return self._share * max(float(self._sizes.max()), self._floor(from_start=False))

    def grade(self, gaps: Floats) -> tuple[Grade, float]:
        """How narrow they are, and the gap at the start."""
        at_start = float(limits(self._planner.numbers.lift(gaps) @ self._initial)[1])
        return self._grade(gaps, at_start), at_start

    def _grade(self, gaps: Floats, at_start: float) -> Grade:
        largest = float(self._sizes.max())
        underflow = NEAR_UNDERFLOW * min(largest, 1)
        if at_start <= self._share * self._start + underflow:
            if (gaps <= self._share * self._sizes + underflow).all():
                return Grade.ENTRYWISE
        elif not (at_start <= self._share * self._floor(True) or self._start_has_nothing_to_gain):
            return Grade.TOO_WIDE
        is_narrow = gaps.max() <= self._share * largest or gaps.max() <= self.largest_allowed_gap
        return Grade.NORMWISE if is_narrow else Grade.TOO_WIDE

    def _floor(self, from_start: bool) -> float:
        return scale_floor(self._formulas, lambda reward, horizon: reward * horizon, from_start)

    @lazy
    def _start_has_nothing_to_gain(self) -> bool:
        """Whether the candidate loses nothing from the start, and no policy could be paid there."""
        process = self._planner.process
        entered = Structure(process, process.available).reachable
        rewards = process.table.reward[entered[process.table.pairs // process.n_actions]]
        return bool(
            rewards.max() <= 0 and limits(self._formulas.from_start.expected_return)[0] >= 0
        )


def swept_values(
    mdp: MDP, initial: Working | None, tolerance: float
) -> tuple[Floats, Array, float] | None:
    """V*, greedy actions and an error bound from float sweeps alone, if they reach `tolerance`."""
    process = Process.of(mdp)
    is_large = process.size > SWEEP_STATES
    if mdp.system is not System.FLOAT or not is_large:
        return None
    rewards, guess = process.mean_of(REWARD), None if initial is None else middle(initial)
    is_discounted = criterion_of(mdp).has_mean_reward
    if may_sweep_quickly(process, is_rough=True):
        values, actions, bound = _bracket(process, rewards, guess, tolerance, only_if_quick=True)
        if bound <= tolerance:
            return values[: mdp.n_states], actions, bound
    slack = tolerance / PARTS_IN_A_ROW

    def solve_part(part: Process, rewards: Working) -> tuple[Working, Array]:
        values, actions, bound = _bracket(part, rewards, None, slack)
        return with_radius(process.numbers.lift(values), 4 * bound), actions

    found = solve_by_components(
        process, rewards, Precision.STANDARD, guess, solve_part if is_discounted else None, slack
    )
    if found is not None:
        balls, actions = found
        values = middle(balls) + 0.0
        bound = float(magnitudes(balls - process.numbers.lift(values))[1].max())
    elif is_discounted:
        values, actions, bound = _bracket(process, rewards, guess, tolerance)
    else:
        return None
    return (values[: mdp.n_states], actions, bound) if bound <= tolerance else None


def _bracket(
    process: Process,
    rewards: Working,
    guess: Floats | None,
    tolerance: float,
    only_if_quick: bool = False,
) -> tuple[Floats, Array, float]:
    """V* to within the bound, and actions whose values are within twice it of V*."""
    inherited = 2 * float(radius(rewards).max()) / float(middle(process.one_minus_discount))
    found = Proposer(process).sweeper.bracket(
        middle(rewards),
        process.available.argmax(axis=1),
        guess,
        tolerance - inherited,
        only_if_quick=only_if_quick,
    )
    return found.values, found.actions, found.bound + inherited
