"""The risk-neutral solver at discount 1, where only policies that surely end have a value."""

import numpy as np

from mvexact.arithmetic.numbers import Working
from mvexact.arithmetic.ordering import is_finite, limits, magnitudes, radius, widened
from mvexact.arithmetic.systems import Array, Floats, Mask, System
from mvexact.core.decomposition import PARTS_IN_A_ROW
from mvexact.core.endings import Endings, end_components
from mvexact.core.gaps import gaps_by_state
from mvexact.core.planning import (
    GAP_SHARE,
    PROPOSALS,
    Candidate,
    Planner,
    Ties,
    deterministic,
)
from mvexact.core.precision import Undecided
from mvexact.core.process import Process
from mvexact.core.proposals import SWEEP_STATES, Proposer
from mvexact.errors import Undefined
from mvexact.lazy import last, lazy
from mvexact.linalg.interface import Precision

_ROUNDING = 2.0**-50
"""The share of a reward that is put down to the rounding of the inputs."""
_MILD_LEAK = 0.1


class TotalPlanner(Planner):
    """Improving a policy that ends gives one that does not only if some cycle gains.

    Rewards such as 0.1, 0.2 and −0.3 gain by rounding alone. So on meeting such a cycle in a float
    model, it lowers the rewards in that end component by their rounding, and tries again. The
    policy that it finds must then be proved optimal for the rewards as they were given.
    """

    _deduction: Working | None = None
    _tie_width = 0.0
    """Once rewards are lowered: how far their rounding could move an advantage."""

    @lazy
    def _is_lowered(self) -> Mask:
        return np.zeros(self.process.size, dtype=bool)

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

    def ties(self, candidate: Candidate) -> Ties:
        components, inner = end_components(self.process, self._endings.resting & self.allowed)
        can_rest = np.asarray(inner.any(axis=1))
        if self._tie_width:
            residuals = self.process.bellman_residuals(candidate.rewards, candidate.values)
            tied = self.allowed & (magnitudes(residuals)[0] <= self._tie_width)
            components, inner = end_components(self.process, tied)
        return Ties(components, inner, can_rest, self._tie_width)

    def solve(
        self,
        rewards: Working,
        actions: Array | None = None,
        values: Floats | None = None,
        *,
        gap_share: float = GAP_SHARE,
    ) -> Candidate:
        if solved := self._by_components(rewards, values, self.solve_part):
            return solved
        if self.precision is Precision.STANDARD:  # near-ties need more digits here
            raise Undecided
        return self._solve_as_one(rewards, actions, gap_share)

    def solve_part(self, part: Process, rewards: Working) -> tuple[Working, Array] | None:
        """A `PartSolver`. What a trap or a gaining cycle means depends on the whole model."""
        planner = TotalPlanner(part.mdp, Precision.EXTENDED, self.tolerance)
        try:
            best = planner._solve_as_one(rewards, None, GAP_SHARE)
        except (Undefined, Undecided):
            return None
        limit = self.tolerance / PARTS_IN_A_ROW * float(magnitudes(best.values)[1].max())
        gaps = gaps_by_state(planner, best, limit) if best.gap else 0.0
        values = widened(best.values, gaps)
        return (values, best.actions) if is_finite(values) else None

    def _solve_as_one(self, rewards: Working, actions: Array | None, gap_share: float) -> Candidate:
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
        return self._has_sharp_values(proposed)

    def _has_sharp_values(self, candidate: Candidate) -> bool:
        error = radius(candidate.values).max()
        return bool(error == 0 or error / self.tolerance < magnitudes(candidate.values)[0].max())

    def _lowered(self, rewards: Working) -> Working:
        return rewards if self._deduction is None else rewards - self._deduction

    def improved(
        self, rewards: Working, candidate: Candidate, gap_share: float
    ) -> Candidate | None:
        actions = self._better_actions(self._lowered(rewards), candidate)
        if actions is None:
            if self._deduction is not None and self._is_lowered[self._endings.scope].any():
                self._restore_rewards(rewards, candidate, self._deduction)
            return None
        better = self.candidate(actions)
        payment = better.formulas.chain.structure.endless_payment(self._endings.scope)
        if payment is None:
            return better
        if not candidate.is_deterministic:
            # This one step took the first of actions that may tie, so its cycle need not gain.
            if not self._has_sharp_values(candidate):
                raise Undecided
            return self.candidate(self._endings.policy)
        if self.mdp.system is System.FLOAT and not self._is_lowered[payment.state]:
            self._lower_rewards_around(payment.state)
            return self.improved(rewards, candidate, gap_share)
        # The cycle stays in the policy, so that no value is reported for the states that reach it.
        self._endings.leave_out_gaining(payment.state)
        return self.candidate(np.where(self._endings.scope, candidate.actions, actions))

    def _lower_rewards_around(self, state: int) -> None:
        process, table = self.process, self.process.table
        components, inner = end_components(process, self.allowed)
        self._is_lowered[components == components[state]] = True
        pairs, owners = table.pairs, components[table.pairs // process.n_actions]
        on_cycles = (inner & self._is_lowered[:, None]).ravel()[pairs]
        # A rounded probability, unless it is tiny, reweights all the rewards of its component.
        is_weighty = on_cycles & _looks_rounded(table.probability) & (table.probability > 2.0**-30)
        is_rounded = _looks_rounded(table.reward) | np.isin(owners, owners[is_weighty])
        amounts = self.numbers.lift(_ROUNDING * np.abs(table.reward) * (on_cycles & is_rounded))
        means = process.transitions.average(amounts, slice(0, inner.size))
        self._deduction = means.reshape(inner.shape)

    def _restore_rewards(self, rewards: Working, candidate: Candidate, deduction: Working) -> None:
        """The lowered rewards may have hidden a better policy that takes very many steps."""
        if self.process.is_exact:
            raise Undecided  # only balls can bound the gap
        lowered_values = candidate.values
        self._evaluate(rewards, candidate)
        moved = magnitudes(candidate.values - lowered_values)[1].max()
        self._tie_width = 2 * float(moved + magnitudes(deduction)[1].max())
        candidate.gap = np.inf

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


def _looks_rounded(floats: Floats) -> Mask:
    """All but whole numbers that floats hold exactly, and those with at most 32 bits."""
    is_whole = (floats % 1 == 0) & (np.abs(floats) < 2.0**53)
    return np.asarray(~is_whole & (np.frexp(floats)[0] * 2.0**32 % 1 != 0))
