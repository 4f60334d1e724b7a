"""Policy iteration in which every switch is certain, and the precision that it needs.

An action replaces the current one only if its advantage is above 0 by more than its error radius.
So each round raises the true value, and ties cannot cycle. What is left undecided at the end bounds
how much better any policy could be; if that is too much, the work is redone more precisely.
"""

from collections import deque
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import numpy as np

from mvexact.arithmetic.numbers import Working
from mvexact.arithmetic.ordering import best_allowed, limits, middle, without_radius
from mvexact.arithmetic.systems import Array, Floats, Mask, Scalar, System, frozen, has_symbols
from mvexact.core.evaluation import Evaluation
from mvexact.core.formulas import Formulas
from mvexact.core.precision import is_small
from mvexact.core.process import Process
from mvexact.errors import Inaccurate, Undefined
from mvexact.lazy import lazy
from mvexact.model.mdp import MDP, require_model
from mvexact.solvers.control.endings import Endings

Result = TypeVar("Result")

SWEEP_STATES = 64
"""Above this, float sweeps propose the policy, since each round of exact solving is dear."""
_NEARLY_ONE = 1 - 2.0**-40
_MILD_SLACK = 0.1
_LEEWAY = 0.5
_REFINEMENTS = 4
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
    is_quick = not _is_dense(process) and not process.is_undiscounted
    for precision in ["quick"] * is_quick + ["careful"] + ["exact"] * is_small(process):
        try:
            return work(Planner(mdp, precision, tolerance))
        except Undecided:
            continue
    raise Inaccurate(
        f"{name} cannot be decided in floats to a tolerance of {tolerance:.0e}: the policies' "
        "values are too close, or leave the range of floats. Pass a larger tolerance=, rescale the "
        "rewards, lower the discount, or use mdp.exact()."
    )


def _is_dense(process: Process) -> bool:
    return bool(getattr(process.transitions, "is_dense", True))


def _first_best(lower: Array, upper: Array, allowed: Mask) -> Array:
    """In each row, the first allowed entry that is not surely beaten."""
    floor = np.take_along_axis(lower, best_allowed(lower, allowed)[:, None], axis=1)
    return np.asarray((allowed & (upper >= floor)).argmax(axis=1))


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
        self.played: Mask = self.formulas.stored_policy != 0
        self.actions: Array = self.played.argmax(axis=1)
        self.values: Working = None
        self.advantages: Working = None
        """Both are of the rewards that it was last tried on."""
        self.doubt: float = 0
        """Once found optimal: a bound on how much any policy could add to any state's value."""

    @lazy
    def is_deterministic(self) -> bool:
        return int(np.count_nonzero(self.played)) == len(self.played)


class Planner:
    """Finds policies that are optimal from every state, for (size, A) rewards in working numbers.

    `precision` names the formulas of an evaluation's certifier: quick, careful or exact.
    """

    def __init__(self, mdp: MDP, precision: str, tolerance: float) -> None:
        self.mdp, self.precision, self.tolerance = mdp, precision, tolerance
        self.process = Process.of(mdp, System.EXACT if precision == "exact" else None)
        self.numbers = self.process.numbers
        self.is_float = self.numbers.system is System.FLOAT
        self._is_small, self._is_dense = is_small(self.process), _is_dense(self.process)
        # A small model can afford to settle in exact arithmetic whatever floats leave in doubt.
        self._allowed_doubt = min(tolerance, _SMALL_MODEL_DOUBT) if self._is_small else tolerance

    def plan(self, actions: Array) -> Plan:
        """The plan that takes one action in each state."""
        return Plan(self, deterministic(self.mdp, actions))

    def solve(
        self,
        rewards: Working,
        actions: Array | None = None,
        values: Floats | None = None,
        *,
        leeway: float = _LEEWAY,
    ) -> Plan:
        """An optimal plan, searched for from `actions` and a guess at the `values`.

        `leeway` is the share of the tolerance by which a sparse model's values may fall short.
        """
        process = self.process
        if process.is_undiscounted:
            return self._solve_undiscounted(rewards)
        if actions is None:
            actions = best_allowed(middle(rewards), process.available)
        if process.size > SWEEP_STATES:
            actions, guess = self._proposal(rewards, actions, values)
            for _ in range(_REFINEMENTS if self.is_float else 0):
                plan = self.plan(actions)
                improved = self.improved(rewards, plan, leeway, guess)
                if improved is None:
                    return plan
                actions, gains = self._refined(plan, improved)
                guess = middle(plan.values) + gains
        return last(self.rounds(rewards, self.plan(actions), leeway))

    def _solve_undiscounted(self, rewards: Working) -> Plan:
        """From a policy that surely ends, through those that the sweeps propose while they do."""
        plan = self.plan(self.endings.policy)
        if self.process.size > SWEEP_STATES:
            # A mild discount first: it converges fast, and breaks ties towards short episodes.
            mild = self._sweeper_at(1 - _MILD_SLACK / self.process.size)
            actions = mild.bracket(self._floats(rewards), plan.actions, until_settled=True).actions
            for _ in range(_REFINEMENTS):
                proposed = self.plan(actions)
                if not proposed.formulas.structure.surely_ends:
                    break
                plan, improved = proposed, self.improved(rewards, proposed, _LEEWAY)
                if improved is None:
                    return plan
                actions = self._refined(plan, improved)[0]
        return last(self.rounds(rewards, plan))

    def _floats(self, rewards: Working) -> Floats:
        """For the sweeps. Exact rewards are rescaled, since they may be beyond any float."""
        stored = self.numbers.export(rewards)
        return np.asarray(stored if self.is_float else stored / (np.abs(stored).max() or 1), float)

    def _proposal(
        self, rewards: Working, actions: Array, values: Floats | None
    ) -> tuple[Array, Floats]:
        """What float sweeps make of the actions and values. Nothing rests on its being right."""
        # Rewards less a constant have the same optimum, and floats keep more of their digits.
        offset = rewards[0, actions[0]]
        shifted = self._floats(rewards - offset)
        found = self._sweeper.bracket(shifted, actions, values, until_settled=True)
        if not self.is_float:
            return found.actions, found.values
        return found.actions, found.values + middle(offset / self.process.slack)

    def _refined(self, plan: Plan, actions: Array) -> tuple[Array, Floats]:
        """Better actions, and about what they add to the plan's values.

        Advantages, as rewards, have the same optimum too, and show floats the next digits.
        """
        process, advantages = self.process, self._floats(plan.advantages)
        steps = process.size if process.is_undiscounted else 1 / (1 - self.mdp.discount)
        gain = float(advantages.max(where=process.available, initial=0)) * steps
        if not 0 < 2 * gain < np.inf:
            return actions, np.zeros(len(actions))
        rewards = np.maximum(advantages, -2 * gain) / gain  # one that loses more is never the best
        found = self._sweeper.bracket(rewards, actions, np.zeros(len(actions)), 1e-6)
        return found.actions, gain * found.values

    def rounds(self, rewards: Working, plan: Plan, leeway: float = _LEEWAY) -> Iterator[Plan]:
        """The textbook's sequence of policies, from `plan` to an optimal one."""
        while True:
            yield plan
            actions = self.improved(rewards, plan, leeway)
            if actions is None:
                return
            plan = self.plan(actions)
            if self.process.is_undiscounted:
                self.endings.require_bounded(plan.formulas.structure, plan.played)

    def improved(
        self, rewards: Working, plan: Plan, leeway: float, guess: Floats | None = None
    ) -> Array | None:
        """Greedy actions that keep the current one on a tie; None if the plan is optimal."""
        process, formulas = self.process, plan.formulas
        if guess is not None and np.isfinite(guess).all():
            values = formulas.resolvent.solve_from(
                guess, formulas.average(rewards), formulas.careful
            )
        else:
            values = formulas.value_of(rewards)
        if rewards is process.mean_reward:
            formulas.value = values  # spares the evaluation that solve
        plan.values = values
        if guess is not None and self._sweeper.leads_clearly(rewards, plan.actions, values):
            return None
        plan.advantages = advantages = formulas.backup(rewards, values) - values.reshape(-1, 1)
        lower, upper = limits(advantages)
        self.require_finite(upper)
        if not plan.is_deterministic:
            return _first_best(lower, upper, process.available)
        rivals = process.available & ~plan.played
        better = rivals & (lower > 0)
        if better.any() and not self._is_close_enough(values, upper[better].max(), leeway):
            states, actions = np.flatnonzero(better.any(axis=1)), plan.actions.copy()
            actions[states] = _first_best(lower[states], upper[states], better[states])
            return actions
        if process.is_undiscounted:
            losing = self.endings.can_rest & (limits(values)[1] < 0)
            if losing.any():
                return np.where(losing, self.endings.policy, plan.actions)
        if self.is_float:
            plan.doubt = self._doubt(rewards, plan, upper[rivals].max(initial=0))
        return None

    def _is_close_enough(self, values: Working, advantage: float, leeway: float) -> bool:
        """Whether no policy could move a large sparse model's values by the tolerance.

        A large grid has advantages of every size, and each round that chases them is a full solve.
        """
        if not self.is_float or self.process.is_undiscounted or self._is_dense:
            return False
        scale = np.abs(middle(values)).max()
        allowed = self._allowed_doubt * leeway * (1 if self.precision == "quick" else 1e-12)
        return bool(advantage <= allowed * scale * (1 - self.mdp.discount))

    def require_finite(self, numbers: Array) -> None:
        if self.is_float and not np.isfinite(numbers).all():
            raise Undecided

    def _doubt(self, rewards: Working, plan: Plan, advantage: float) -> float:
        """Raises unless an undecided advantage, earned at every step, is too little to matter."""
        if advantage == 0:
            return 0.0
        if self.process.is_undiscounted and self._is_small:
            raise Undecided  # a tied action may last far longer than this plan's episodes
        horizon: float = plan.formulas.resolvent.horizon  # type: ignore[attr-defined]
        lower, upper = limits(plan.values)
        scale = max(lower.max(), -upper.min(), 1e-12 * self.process.largest_reward * horizon)
        doubt = advantage * horizon
        if not doubt <= self._allowed_doubt * scale:
            # The radius of the values need not be earned at every step: any vector bounds V*.
            point = without_radius(plan.values)
            excess = limits(plan.formulas.backup(rewards, point) - point.reshape(-1, 1))[1]
            doubt = excess.max(where=self.process.available, initial=0) * horizon
            doubt += 2 * plan.values.radius.max()
        self.require_negligible(float(doubt), float(scale))
        return float(doubt)

    def require_negligible(self, doubt: Scalar, scale: Scalar) -> None:
        if doubt != 0 and not (scale > 0 and doubt / scale <= self._allowed_doubt):
            raise Undecided

    @lazy
    def endings(self) -> Endings:
        return Endings(self.process)

    @lazy
    def _sweeper(self) -> Any:
        discount = float(self.mdp.discount)
        return self._sweeper_at(discount if discount < 1 else _NEARLY_ONE)

    def _sweeper_at(self, discount: float) -> Any:
        from mvexact.arithmetic.floating.floats import FloatTransitions
        from mvexact.linalg.floating.sweeps import Sweeper

        rows, table = self.process.transitions, self.process.table
        if not isinstance(rows, FloatTransitions):
            chances = frozen(np.maximum(table.probability.astype(float), 1e-300))
            rows = FloatTransitions(table.offsets, table.next_state, chances, table.shape)
        return Sweeper(rows, discount)
