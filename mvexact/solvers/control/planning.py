"""Policy iteration in which every switch is certain, and the precision that it needs.

An action replaces the current one only if its advantage is above 0 by more than its error radius.
So each round raises the true value, and ties cannot cycle. What is left undecided at the end bounds
how much better any policy could be; if that is too much, the work is redone more precisely.
"""

from collections import deque
from collections.abc import Callable, Iterator
from fractions import Fraction
from typing import Any, TypeVar

import numpy as np

from mvexact.arithmetic.lazy import lazy
from mvexact.arithmetic.numbers import Working
from mvexact.arithmetic.ordering import best_allowed, limits, middle
from mvexact.arithmetic.systems import Array, Floats, Mask, Scalar, System, frozen, has_symbols
from mvexact.errors import Inaccurate, Undefined
from mvexact.model.mdp import MDP
from mvexact.solvers.certification import is_small
from mvexact.solvers.control.endings import Endings
from mvexact.solvers.evaluation import Evaluation, require_model
from mvexact.solvers.formulas import Formulas
from mvexact.solvers.process import Process

Result = TypeVar("Result")

SWEEP_STATES = 64
"""Above this, float sweeps propose the policy, since each round of exact solving is dear."""
_SMALL_MODEL_DOUBT = 1e-20


class Undecided(Exception):
    """The error radii are too wide to settle a comparison that matters."""


def require_ordering(mdp: MDP, name: str, *arguments: Any) -> None:
    require_model(mdp)
    if mdp.system is System.SYMBOLIC or has_symbols(*arguments):
        raise Undefined(
            f"{name} compares numbers, which cannot be done with symbols. Substitute numbers for "
            "them, or evaluate each candidate policy with the symbols left in."
        )


def decided(mdp: MDP, tolerance: float, name: str, work: Callable[["Planner"], Result]) -> Result:
    """Do the work at the first precision that settles all of its comparisons."""
    process = Process.of(mdp)
    if mdp.system is not System.FLOAT:
        return work(Planner(mdp, "quick", tolerance))
    is_dense = process.transitions.is_dense  # type: ignore[attr-defined]
    for precision in ["quick"] * (not is_dense) + ["careful"] + ["exact"] * is_small(process):
        try:
            return work(Planner(mdp, precision, tolerance))
        except Undecided:
            continue
    raise Inaccurate(
        f"{name} cannot be decided in floats to a tolerance of {tolerance:.0e}: the policies' "
        "values are too close, or leave the range of floats. Pass a larger tolerance=, rescale the "
        "rewards, lower the discount, or use mdp.exact()."
    )


def last(items: Iterator[Result]) -> Result:
    return deque(items, maxlen=1).pop()


def deterministic(mdp: MDP, actions: Array) -> Array:
    """The stored (S, A) policy that takes these actions. The hidden state's is ignored."""
    policy, states = mdp.system.zeros(mdp.table.shape), np.arange(mdp.n_states)
    policy[states, actions[states]] = mdp.system.scalar(1, "")
    return frozen(policy)


class Plan:
    """A policy's evaluation, and its formulas at the planner's precision."""

    def __init__(self, planner: "Planner", policy: Array) -> None:
        mdp = planner.mdp
        zero = mdp.system.scalar(0, "")
        self.evaluation = Evaluation(mdp, policy, zero, mdp.system, planner.tolerance)
        self.formulas: Formulas = getattr(self.evaluation.certify, planner.precision)
        self.actions: Array = self.formulas.stored_policy.argmax(axis=1)
        self.played: Mask = self.formulas.stored_policy != 0
        self.values: Working = None
        """Of the rewards that it was last tried on."""
        self.doubt = 0.0
        """Once found optimal: a bound on how much any policy could add to any state's value."""

    @lazy
    def is_deterministic(self) -> bool:
        return np.count_nonzero(self.played) == len(self.played)


class Planner:
    """Finds policies that are optimal from every state, for (size, A) rewards in working numbers.

    `precision` names the formulas of an evaluation's certifier: quick, careful or exact.
    """

    def __init__(self, mdp: MDP, precision: str, tolerance: float) -> None:
        self.mdp, self.precision, self.tolerance = mdp, precision, tolerance
        self.process = Process.of(mdp, System.EXACT if precision == "exact" else None)
        self.numbers = self.process.numbers
        self.is_float = self.numbers.system is System.FLOAT
        self._is_small = is_small(self.process)
        # A small model can afford to settle in exact arithmetic whatever floats leave in doubt.
        self._allowed_doubt = min(tolerance, _SMALL_MODEL_DOUBT) if self._is_small else tolerance

    def plan(self, actions: Array) -> Plan:
        """The plan that takes one action in each state."""
        return Plan(self, deterministic(self.mdp, actions))

    def solve(
        self, rewards: Working, actions: Array | None = None, values: Floats | None = None
    ) -> Plan:
        """An optimal plan, searched for from `actions` and a guess at the `values`."""
        process = self.process
        if process.is_undiscounted:
            actions = self.endings.policy
        elif actions is None:
            actions = best_allowed(middle(rewards), process.available)
        if process.size > SWEEP_STATES and not process.is_undiscounted:
            # Sweeps that stop early usually find the optimum. If not, they get one more turn.
            plan = self.plan(self._proposal(rewards, actions, values, until_settled=True))
            actions = self.improved(rewards, plan)
            if actions is None:
                return plan
            actions = self._proposal(rewards, actions, self.floats(plan), until_settled=False)
        return last(self.rounds(rewards, self.plan(actions)))

    def rounds(self, rewards: Working, plan: Plan) -> Iterator[Plan]:
        """The textbook's sequence of policies, from `plan` to an optimal one."""
        while True:
            yield plan
            actions = self.improved(rewards, plan)
            if actions is None:
                return
            plan = self.plan(actions)
            if self.process.is_undiscounted:
                self.endings.require_bounded(plan.formulas.structure, plan.played)

    def improved(self, rewards: Working, plan: Plan) -> Array | None:
        """Greedy actions that keep the current one on a tie; None if the plan is optimal."""
        process, formulas = self.process, plan.formulas
        is_own = rewards is process.mean_reward
        plan.values = values = formulas.value if is_own else formulas.value_of(rewards)
        advantages = formulas.backup(rewards, values) - values.reshape(-1, 1)
        if not plan.is_deterministic:
            self.require_finite(limits(advantages)[1])
            return best_allowed(middle(advantages), process.available)
        lower, upper = limits(advantages)
        rivals = process.available & ~plan.played
        better = rivals & (lower > 0)
        if better.any() and not self._is_close_enough(values, upper, rivals):
            # The first of the best, where rounding cannot tell several apart.
            states = np.flatnonzero(better.any(axis=1))
            floor = np.where(better, lower, 0)[states].max(axis=1, keepdims=True)
            actions = plan.actions.copy()
            actions[states] = (better[states] & (upper[states] >= floor)).argmax(axis=1)
            return actions
        if process.is_undiscounted:
            losing = self.endings.can_rest & (limits(values)[1] < 0)
            if losing.any():
                return np.where(losing, self.endings.policy, plan.actions)
        if self.is_float:
            plan.doubt = self._doubt(plan, values, upper[rivals].max(initial=0))
        return None

    def _is_close_enough(self, values: Working, advantages: Floats, rivals: Mask) -> bool:
        """Whether no policy could move a large sparse model's values by the tolerance.

        A large grid has advantages of every size, and each round that chases them is a full solve.
        """
        if not self.is_float or self.precision != "quick" or self.process.is_undiscounted:
            return False
        scale = np.abs(middle(values)).max()
        gain = advantages.max(where=rivals, initial=0) / (1 - self.mdp.discount)
        return bool(gain <= self._allowed_doubt * scale / 2)

    def require_finite(self, numbers: Array) -> None:
        if self.is_float and not np.isfinite(numbers).all():
            raise Undecided

    def _doubt(self, plan: Plan, values: Working, advantage: float) -> float:
        """Raises unless an undecided advantage, earned at every step, is too little to matter."""
        lower, upper = limits(values)
        self.require_finite(upper)
        if advantage == 0:
            return 0.0
        if self.process.is_undiscounted and (self._is_small or self.precision == "quick"):
            raise Undecided  # a tied action may last far longer than this plan's episodes
        horizon: float = plan.formulas.resolvent.horizon  # type: ignore[attr-defined]
        scale = max(lower.max(), -upper.min(), 1e-12 * self.process.largest_reward * horizon)
        self.require_negligible(float(advantage) * horizon, scale)
        return float(advantage) * horizon

    def require_negligible(self, doubt: Scalar, scale: Scalar) -> None:
        if doubt != 0 and not (scale > 0 and doubt / scale <= self._allowed_doubt):
            raise Undecided

    @lazy
    def endings(self) -> Endings:
        return Endings(self.process)

    @lazy
    def sweeper(self) -> Any:
        from mvexact.arithmetic.floating.sweeps import Sweeper

        if self.mdp.system is System.FLOAT:
            return Sweeper(Process.of(self.mdp).transitions, self.mdp.discount)
        from mvexact.arithmetic.floating.floats import FloatTransitions

        table = self.process.table
        chances = frozen(np.maximum(table.probability.astype(float), 1e-300))
        rows = FloatTransitions(table.offsets, table.next_state, chances, table.shape)
        return Sweeper(rows, min(float(self.mdp.discount), 1 - 2.0**-53))

    def floats(self, plan: Plan) -> Floats | None:
        """A float plan's values, as a start for sweeps."""
        return middle(plan.values) if self.is_float else None

    def _proposal(
        self, rewards: Working, actions: Array, values: Floats | None, until_settled: bool
    ) -> Array:
        """What float sweeps make of the actions. Nothing rests on it being right."""
        stored = self.numbers.export(rewards - rewards[0, actions[0]])  # an offset costs digits
        if not self.is_float:
            stored = (stored / (np.abs(stored).max() or Fraction(1))).astype(float)
        return np.asarray(self.sweeper.bracket(stored, actions, values, 0, until_settled).actions)
