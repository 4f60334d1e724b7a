"""The risk-neutral solver: policy iteration for any reward signal, in which every switch is sure.

An action replaces the current one only if its advantage is above 0 by more than its error radius.
So each round raises the true value, and ties cannot cycle. What floats leave undecided at the end
is an *optimality gap*: a bound on how much any policy could add to a value.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from mvexact.arithmetic.numbers import Working
from mvexact.arithmetic.ordering import (
    as_fraction,
    best_allowed,
    is_finite,
    limits,
    middle,
    radius,
    surely_positive,
    widened,
    with_radius,
)
from mvexact.arithmetic.systems import Array, Floats, Mask, System, frozen
from mvexact.core.criteria import Criterion, criterion_of
from mvexact.core.decomposition import (
    PARTS_IN_A_ROW,
    PartSolver,
    may_sweep_quickly,
    solve_by_components,
)
from mvexact.core.evaluation import Evaluation
from mvexact.core.formulas import Formulas
from mvexact.core.precision import Undecided
from mvexact.core.process import Process
from mvexact.core.proposals import SWEEP_STATES, Proposer
from mvexact.core.signals import REWARD
from mvexact.lazy import last, lazy
from mvexact.linalg.interface import Precision
from mvexact.model.mdp import MDP
from mvexact.model.time_varying import TimeVaryingActions

GAP_SHARE = 0.45
"""Of the tolerance. An optimum's gap may take half, and its evaluation the other half."""
PROPOSALS = 4
"""How many times sweeps may propose a policy before plain policy iteration takes over."""


def deterministic(mdp: MDP, actions: Array) -> Any:
    """The stored policy that takes these (S,) or (H, S) actions. The hidden state's is ignored."""
    if actions.ndim == 2:
        return TimeVaryingActions.of(mdp, actions)
    policy, states = mdp.system.zeros(mdp.table.shape), np.arange(mdp.n_states)
    policy[states, actions[states]] = mdp.system.scalar(1, "")
    return frozen(policy)


class Candidate:
    """A policy that may be optimal, with what the planner last found out about it."""

    rewards: Working
    """The (size, A) mean rewards that it was last tried on, of which these are the values."""
    values: Working
    advantages: Working
    gap: float = 0
    """A bound for all states on the optimality gap; set when no action surely improves on it."""
    gaps: Floats | None = None
    """One for each state, if the planner has them."""

    def __init__(self, planner: "Planner", policy: Any, scope: Mask | None = None) -> None:
        mdp = planner.mdp
        zero = mdp.system.scalar(0, "")
        self.evaluation = Evaluation(
            mdp, policy, zero, mdp.system, planner.tolerance, planner.criterion
        )
        self._process, self._precision, self._scope = planner.process, planner.precision, scope

    @lazy
    def played(self) -> Mask:
        return np.asarray(self._process.padded_policy(self.evaluation.policy) != 0)

    @lazy
    def actions(self) -> Array:
        """(size,), or (H, S) if they vary with time."""
        policy: Any = self.evaluation.policy
        if isinstance(policy, TimeVaryingActions):
            return policy.positions
        return np.asarray(self.played.argmax(axis=1))

    @property
    def key(self) -> bytes:
        """The same for the same policy."""
        return (self.actions if self.evaluation.horizon else self.played).tobytes()

    def keep(self, rewards: Working, values: Working) -> None:
        """Record the values of these rewards. If those are the model's, no one solves again."""
        self.rewards, self.values = rewards, values
        if rewards is self._process.mean_of(REWARD):
            self.formulas.value = values
            if self._scope is None and not self._process.is_exact:
                self.evaluation.certify.formulas.value = values

    def keep_optimal(self, rewards: Working, values: Working) -> None:
        """`keep` balls that hold the optimal values too."""
        self.keep(rewards, values)
        if not self._process.is_exact:
            self.gaps = 2 * radius(values)
            self.gap = float(np.max(self.gaps))
        self.evaluation.certify.formulas.take_as_defined()

    @lazy
    def formulas(self) -> Formulas:
        """At the planner's precision."""
        formulas = self.evaluation.certify.at(self._precision)
        return formulas if self._scope is None else Formulas(formulas.chain.within(self._scope))

    @lazy
    def is_deterministic(self) -> bool:
        return int(np.count_nonzero(self.played)) == len(self.played)


class Ties(NamedTuple):
    """End components within which a run can move about for nothing."""

    components: Array
    """The number of each state's, which is its own if it is in none."""
    inner: Mask
    """(size, A): the actions that move within them."""
    can_rest: Mask
    """The states of those among them that pay 0 at every step, where a run may stay for ever."""
    width: float
    """0 if they all pay 0 at every step. If not, how far rounding could move an advantage."""


class Planner(ABC):
    """Finds policies that are optimal from every state, for (size, A) mean rewards.

    On a large sparse model each round is a costly solve, so it stops once what is left to gain is
    negligible. Where a method takes `gap_share`, that is the share of the tolerance left to this.
    """

    hint: Array | None = None
    """Actions for the planner at the next precision to start from."""

    def __init__(
        self, mdp: MDP, precision: Precision, tolerance: float, criterion: Criterion | None = None
    ) -> None:
        self.criterion = criterion or criterion_of(mdp)
        self.mdp, self.precision, self.tolerance = mdp, precision, tolerance
        is_exact_step = precision is Precision.EXACT and mdp.system is System.FLOAT
        self.process = Process.of(mdp, System.EXACT if is_exact_step else None)
        self.numbers = self.process.numbers

    @property
    def allowed(self) -> Mask:
        """(size, A): the actions among which it chooses."""
        return self.process.available

    @abstractmethod
    def solve(
        self,
        rewards: Working,
        actions: Array | None = None,
        values: Floats | None = None,
        *,
        gap_share: float = GAP_SHARE,
    ) -> Candidate:
        """A policy that no action surely improves, from `actions` and a guess at the `values`."""

    def first_candidate(self, policy: Array, is_default: bool) -> Candidate:
        """Where the textbook's iteration starts, given a stored policy or the uniform default."""
        return Candidate(self, policy)

    def ties(self, candidate: Candidate) -> Ties:
        """The cycles that neither gain nor lose, for the proof that this candidate is optimal."""
        size = self.process.size
        return Ties(np.arange(size), np.zeros_like(self.allowed), np.zeros(size, dtype=bool), 0.0)

    def improved(
        self, rewards: Working, candidate: Candidate, gap_share: float
    ) -> Candidate | None:
        """A policy that is surely better from some state; None if there is none.

        For policy iteration it is the greedy one, which keeps the current action on a tie.
        """
        self._evaluate(rewards, candidate)
        best = self.solve(rewards, candidate.actions, gap_share=gap_share)
        return best if surely_positive(best.values - candidate.values).any() else None

    def gap_in_mean(self, candidate: Candidate) -> Fraction:
        """How much any policy could add to the mean over time of the candidate's rewards."""
        if not candidate.gap < np.inf:
            raise Undecided
        return Fraction(candidate.gap) * sum(as_fraction(self._first_weight))

    @lazy
    def _first_weight(self) -> Working:
        return self.criterion.first_weight(self.process)

    def candidate(self, actions: Array) -> Candidate:
        return Candidate(self, deterministic(self.mdp, actions))

    def _by_components(
        self, rewards: Working, guess: Floats | None, solve_part: PartSolver
    ) -> Candidate | None:
        found = solve_by_components(self.process, rewards, self.precision, guess, solve_part)
        if found is None:
            return None
        values, actions = found
        candidate = Candidate(self, deterministic(self.mdp, actions))  # every state has a value
        candidate.actions = actions
        candidate.keep_optimal(rewards, values)
        return candidate

    def rounds(
        self, rewards: Working, candidate: Candidate, gap_share: float = GAP_SHARE
    ) -> Iterator[Candidate]:
        """The textbook's sequence of policies, from `candidate` on."""
        following: Candidate | None = candidate
        while following is not None:
            yield following
            following = self.improved(rewards, following, gap_share)

    def _evaluate(
        self, rewards: Working, candidate: Candidate, guess: Floats | None = None
    ) -> None:
        candidate.keep(rewards, candidate.formulas.value_of(rewards, guess=guess))

    def _greedy(self, candidate: Candidate, negligible: float = 0) -> tuple[Array | None, Any]:
        """Surely better actions, if any gains more than `negligible`; and the most that one may."""
        values, allowed = candidate.values, self.allowed
        advantages = self.process.bellman_residuals(candidate.rewards, values)
        candidate.advantages = advantages
        if not is_finite(advantages):
            raise Undecided
        lower, upper = limits(advantages)
        rivals = allowed & ~candidate.played
        most = upper[rivals].max(initial=0)
        choices = rivals & (lower > 0) if candidate.is_deterministic else allowed
        if not choices.any() or (candidate.is_deterministic and most <= negligible):
            return None, most
        states, actions = np.flatnonzero(choices.any(axis=1)), candidate.actions.copy()
        actions[states] = _first_unbeaten(lower[states], upper[states], choices[states])
        return actions, most

    @lazy
    def proposer(self) -> Proposer:
        return Proposer(self.process)


def _first_unbeaten(lower: Array, upper: Array, allowed: Mask) -> Array:
    """In each row, the first allowed entry that no other surely exceeds."""
    floor = np.take_along_axis(lower, best_allowed(lower, allowed)[:, None], axis=1)
    return np.asarray((allowed & (upper >= floor)).argmax(axis=1))


class DiscountedPlanner(Planner):
    def solve(
        self,
        rewards: Working,
        actions: Array | None = None,
        values: Floats | None = None,
        *,
        gap_share: float = GAP_SHARE,
    ) -> Candidate:
        if actions is None:
            actions = best_allowed(middle(rewards), self.allowed)
        if self._sweeps_come_first:
            if proposal := self.proposer.first(rewards, actions, values, only_if_quick=True):
                return self._from_proposal(rewards, *proposal, gap_share)
            self._sweeps_come_first = False
        found = self._by_components(rewards, values, self.solve_part)
        return found or self._solve_as_one(rewards, actions, values, gap_share)

    @lazy
    def _sweeps_come_first(self) -> bool:
        return self.precision < Precision.ENTRYWISE and may_sweep_quickly(self.process)

    def solve_part(self, part: Process, rewards: Working) -> tuple[Working, Array]:
        """A `PartSolver`."""
        planner = DiscountedPlanner(part.mdp, self.precision, self.tolerance)
        actions = best_allowed(middle(rewards), planner.allowed)
        best = planner._solve_as_one(rewards, actions, None, GAP_SHARE / PARTS_IN_A_ROW)
        return widened(best.values, best.gap), best.actions

    def _solve_as_one(
        self, rewards: Working, actions: Array, values: Floats | None, gap_share: float
    ) -> Candidate:
        if self.process.size > SWEEP_STATES and (
            proposal := self.proposer.first(rewards, actions, values)
        ):
            return self._from_proposal(rewards, *proposal, gap_share)
        return last(self.rounds(rewards, self.candidate(actions), gap_share))

    def _from_proposal(
        self, rewards: Working, actions: Array, guess: Floats, gap_share: float
    ) -> Candidate:
        """Sweeps propose policies, whose linear equations are then solved."""
        if self.precision is Precision.ENTRYWISE:
            self._evaluate(rewards, candidate := self.candidate(actions))
            floats = middle(rewards), actions, middle(candidate.values)
            actions = self.proposer.sweeper.sweep_in_place(*floats)
        for _ in range(PROPOSALS if self.precision < Precision.ENTRYWISE else 0):
            candidate = self.candidate(actions)
            self._evaluate(rewards, candidate, guess if np.isfinite(guess).all() else None)
            balls: Any = rewards, actions, candidate.values
            if self.proposer.sweeper.leads_clearly(*balls):
                return candidate
            if (better := self._better_actions(candidate, gap_share)) is None:
                return candidate
            actions, gains = self.proposer.next(
                candidate.advantages, better, self.process.discounted_horizon
            )
            guess = middle(candidate.values) + gains
        return last(self.rounds(rewards, self.candidate(actions), gap_share))

    def improved(
        self, rewards: Working, candidate: Candidate, gap_share: float
    ) -> Candidate | None:
        self._evaluate(rewards, candidate)
        actions = self._better_actions(candidate, gap_share)
        return None if actions is None else self.candidate(actions)

    def _better_actions(self, candidate: Candidate, gap_share: float) -> Array | None:
        if self.precision is Precision.EXACT:
            return self._greedy(candidate)[0]
        # The gap is held to the start's value too; if that is tiny, only a higher level can do so.
        values = middle(candidate.values)
        largest, at_start = np.abs(values).max(), abs(values @ self.process.initial_weights)
        allowed_gap = gap_share * self.tolerance * float(max(at_start, 1e-4 * largest))
        negligible = 0.0
        if not self.process.transitions.is_dense and self.precision < Precision.ENTRYWISE:
            is_standard = self.precision is Precision.STANDARD
            negligible = (
                allowed_gap / self.process.discounted_horizon * (1 if is_standard else 1e-12)
            )
        actions, most = self._greedy(candidate, negligible)
        if actions is None:
            candidate.gap = (
                float(most) * self.process.discounted_horizon
            )  # an advantage, earned at every step
            if candidate.gap > allowed_gap:
                candidate.gap = min(candidate.gap, self._gap_by_residual(candidate))
        return actions

    def _gap_by_residual(self, candidate: Candidate) -> float:
        """Any vector x has V* ≤ x + max(T*x − x)/(1 − γ), where V's own radius counts only once."""
        point = with_radius(candidate.values, 0.0)
        residuals = limits(self.process.bellman_residuals(candidate.rewards, point))[1]
        most = float(residuals.max(where=self.allowed, initial=0))
        return most * self.process.discounted_horizon + 2 * float(radius(candidate.values).max())
