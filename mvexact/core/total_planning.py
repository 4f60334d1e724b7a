"""The risk-neutral solver at discount 1, where only policies that surely end have a value."""

import numpy as np

from mvexact.arithmetic.numbers import Working
from mvexact.arithmetic.ordering import limits, magnitudes, radius
from mvexact.arithmetic.systems import Array, Floats, Mask, System
from mvexact.core.endings import Endings, end_components
from mvexact.core.planning import PROPOSALS, Candidate, Planner, deterministic, last
from mvexact.core.process import Steps
from mvexact.core.proposals import SWEEP_STATES, Proposer
from mvexact.lazy import lazy

_DEDUCTIONS = np.array([[0, 0], [0, 2.0**-52], [2.0**-48, 2.0**-48]])
"""For each attempt, the share of a reward that is put down to rounding: if it is short, and if not.

The first covers the rounding of rewards; the second also that of their sums and of probabilities.
"""
_SHORT_BITS = 32
"""A float with no more bits than this, such as an integer, was not rounded."""
_MILD_LEAK = 0.1


class TotalPlanner(Planner):
    """Improving a policy that ends gives one that does not only if some cycle gains.

    Rewards such as 0.1, 0.2 and −0.3 gain by rounding alone. So on meeting such a cycle in a float
    model, it lowers the rewards in that end component by their rounding, and tries again.
    """

    _deduction: Working | None = None

    @lazy
    def _attempts(self) -> Array:
        """How often each state's end component has had its rewards lowered."""
        return np.zeros(self.process.size, dtype=int)

    @lazy
    def _endings(self) -> Endings:
        return Endings(self.process)

    @property
    def allowed(self) -> Mask:
        return self._endings.allowed

    def candidate(self, actions: Array) -> Candidate:
        return self.first_candidate(deterministic(self.mdp, actions), is_default=False)

    def first_candidate(self, policy: Array, is_default: bool) -> Candidate:
        if is_default:
            return self.candidate(self._endings.policy)
        scope, played = self._endings.scope, self.process.padded_policy(policy) != 0
        is_whole = scope.all() or (played & ~self.allowed)[scope].any()
        return Candidate(self, policy, None if is_whole else scope)

    def resting_components(self) -> tuple[Array, Mask]:
        return end_components(self.process, self._endings.resting & self.allowed)

    def solve(
        self,
        rewards: Working,
        actions: Array | None = None,
        values: Floats | None = None,
        *,
        gap_share: float = 0.25,
    ) -> Candidate:
        """From a policy that surely ends, through the proposals of sweeps while those end too."""
        candidate, is_large = self.candidate(self._endings.policy), self.process.size > SWEEP_STATES
        if actions is None and is_large:
            # A mild discount first: it converges fast, and breaks ties towards short episodes.
            mild = Proposer(self.process, 1 - _MILD_LEAK / self.process.size)
            found = mild.sweeper.bracket(
                mild.floats(rewards), candidate.actions, until_settled=True
            )
            actions = found.actions
        for _ in range(PROPOSALS):
            if actions is None or not self._evaluate_if_it_ends(
                rewards, proposed := self.candidate(actions)
            ):
                break
            if (better := self.improved(rewards, proposed, gap_share)) is None:
                return proposed
            candidate, actions = better, None
            if is_large:
                actions = self.proposer.next(
                    proposed.advantages, better.actions, len(better.actions)
                )[0]
        return last(self.rounds(rewards, candidate))

    def _evaluate_if_it_ends(self, rewards: Working, proposed: Candidate) -> bool:
        """Evaluate a proposal. False unless it ends, and soon enough for its values to be known."""
        formulas = proposed.formulas
        if not formulas.criterion.is_defined(formulas.chain):
            return False
        self._evaluate(self._lowered(rewards), proposed)
        error = radius(proposed.values).max()
        return bool(error == 0 or error / self.tolerance < magnitudes(proposed.values)[0].max())

    def _lowered(self, rewards: Working) -> Working:
        return rewards if self._deduction is None else rewards - self._deduction

    def improved(
        self, rewards: Working, candidate: Candidate, gap_share: float
    ) -> Candidate | None:
        actions = self._better_actions(self._lowered(rewards), candidate)
        if actions is None:
            return None
        better = self.candidate(actions)
        payment = better.formulas.chain.structure.endless_payment(self._endings.scope)
        if payment is None:
            return better
        if self.mdp.system is System.FLOAT and self._attempts[payment.state] + 1 < len(_DEDUCTIONS):
            self._lower_rewards_around(payment.state)
            return self.improved(rewards, candidate, gap_share)
        # The cycle stays in the policy, so that no value is reported for the states that reach it.
        self._endings.leave_out_gaining(payment.state)
        return self.candidate(np.where(self._endings.scope, candidate.actions, actions))

    def _lower_rewards_around(self, state: int) -> None:
        process, numbers = self.process, self.numbers
        components, inner = end_components(process, self.allowed)
        self._attempts[components == components[state]] += 1

        def deduction(step: Steps) -> Working:
            sizes = np.abs(numbers.export(step.reward)).astype(float)
            is_long = np.frexp(sizes)[0] * 2.0**_SHORT_BITS % 1 != 0
            shares = _DEDUCTIONS[self._attempts[step.state], is_long.astype(int)]
            return numbers.lift(sizes * shares * inner[step.state, step.action])

        self._deduction = process.expect(deduction)

    def _better_actions(self, rewards: Working, candidate: Candidate) -> Array | None:
        if vars(candidate).get("rewards") is not rewards:
            self._evaluate(rewards, candidate)
        actions, most = self._greedy(candidate)
        if actions is not None:
            return actions
        # Resting is no single action's advantage, so it is compared apart.
        endings, (lower, upper) = self._endings, limits(candidate.values)
        could_rest = endings.can_rest & endings.scope & ~candidate.formulas.ended
        if (losing := could_rest & (upper < 0)).any():
            return np.where(losing, endings.policy, candidate.actions)
        # However small an undecided advantage is, another policy may earn it for far longer.
        candidate.gap = np.inf if most > 0 or (could_rest & (lower < 0)).any() else 0
        return None
