"""The risk-neutral solver for average reward, on models with any classes and periods.

A run ends up in some maximal end component, where the best gain is the same from every state. For
any vector h, that gain is at most the largest r + Ph − h there (Odoni's bound), so the proof does
not rest on how h was found. Policy iteration solves all components at once. Which one to settle in
is then a problem of total reward, which pays a component's gain for stopping in it.
"""

from contextlib import suppress
from fractions import Fraction
from typing import Any

import numpy as np

from mvexact.arithmetic.numbers import Working
from mvexact.arithmetic.ordering import (
    best_allowed,
    is_finite,
    limits,
    magnitudes,
    maximum,
    middle,
    radius,
    with_radius,
)
from mvexact.arithmetic.systems import Array, Floats, Mask
from mvexact.core.endings import end_components, towards
from mvexact.core.gaps import gaps_by_state
from mvexact.core.planning import GAP_SHARE, Candidate, DiscountedPlanner, Planner
from mvexact.core.precision import Undecided
from mvexact.core.proposals import SWEEP_STATES, Proposer
from mvexact.core.structure import Structure
from mvexact.core.total_planning import TotalPlanner
from mvexact.lazy import lazy
from mvexact.linalg.interface import Precision
from mvexact.model.mdp import MDP
from mvexact.model.table import OutcomeTable, highest_in_each

_LEAK = Fraction(1, 2**60)
"""At a discount this near 1, sweeps in floats compute just what they would with no discount."""
_SWEEP_ROUNDS = 16
_PLAIN_ROUNDS = 2
"""Of policy iteration from given actions. Then a threshold is creeping, which suits sweeps."""
_FARSIGHTED_DISCOUNT = 1 - 2.0**-30


class AveragePlanner(Planner):
    def solve(
        self,
        rewards: Working,
        actions: Array | None = None,
        values: Floats | None = None,
        *,
        gap_share: float = GAP_SHARE,
    ) -> Candidate:
        plain_rounds = 0 if actions is None else _PLAIN_ROUNDS
        if actions is None:
            actions = best_allowed(middle(rewards), self.allowed)
        if self.precision is Precision.STANDARD:
            return self._by_sweeps(rewards, actions, gap_share)
        if self.process.size > SWEEP_STATES and self.precision is not Precision.EXACT:
            actions = self._farsighted_actions(rewards, actions, plain_rounds)
        candidate, ceilings = self._within_components(rewards, actions)
        if self._component_count > 1:
            candidate, ceilings = self._across_components(rewards, candidate, ceilings)
        if not self.process.is_exact:
            # Nor does a gain pass every reward that can recur, which is sharp where gains are 0.
            most = self.numbers.lift(limits(rewards)[1][self._end_components[1]].max())
            gaps = (limits(each - candidate.values)[1] for each in (ceilings, most))
            candidate.gaps = np.fmin(*gaps).clip(0)
            candidate.gap = float(np.max(candidate.gaps))
        return candidate

    @lazy
    def proposer(self) -> Proposer:
        return Proposer(self.process, 1 - _LEAK)

    @lazy
    def _farsighted(self) -> DiscountedPlanner:
        mdp = self.mdp.replace(discount=_FARSIGHTED_DISCOUNT)
        return DiscountedPlanner(mdp, Precision.STANDARD, self.tolerance)

    def _farsighted_actions(self, rewards: Working, actions: Array, plain_rounds: int) -> Array:
        """Policy iteration meets policies with wells that take 1e100 steps to leave, whose bias
        floats cannot hold. A discount bounds their values, and leads to all but the same policy."""
        planner = self._farsighted
        with suppress(Undecided):
            for count, candidate in enumerate(planner.rounds(rewards, planner.candidate(actions))):
                actions = candidate.actions
                if count == plain_rounds:
                    return planner.solve(rewards, actions).actions
        return actions

    def _by_sweeps(self, rewards: Working, actions: Array, gap_share: float) -> Candidate:
        """Where the best gain is one number and the chain mixes fast, Odoni's bounds soon meet."""
        start = np.zeros(len(actions))
        found = self.proposer.sweeper.bracket(middle(rewards), actions, start, rounds=_SWEEP_ROUNDS)
        self.hint, gains = found.actions, found.values * float(_LEAK)
        error = found.bound * float(_LEAK) + float(np.ptp(gains) + radius(rewards).max())
        if not 4 * error <= self.tolerance * np.abs(gains).max():
            raise Undecided
        candidate = self.candidate(found.actions)
        candidate.keep(rewards, with_radius(self.numbers.lift(gains), 2 * error))
        candidate.gap, candidate.gaps = 2 * error, np.full(len(gains), 2 * error)
        return candidate

    @lazy
    def _end_components(self) -> tuple[Array, Mask]:
        return end_components(self.process, self.allowed)

    @lazy
    def _components(self) -> tuple[Array, Mask]:
        """Each state's maximal end component, from 0, or else −1; and the actions that keep to it.

        If there is only one, every run ends up there, and all states count as part of it.
        """
        labels, inner = self._end_components
        is_inside = inner.any(axis=1)
        components = np.full(len(labels), -1)
        components[is_inside] = np.unique(labels[is_inside], return_inverse=True)[1]
        if components.max() == 0:
            return np.zeros_like(components), self.allowed
        return components, inner

    @lazy
    def _component_count(self) -> int:
        return int(self._components[0].max()) + 1

    def _within_components(self, rewards: Working, actions: Array) -> tuple[Candidate, Working]:
        """A policy that is best in each component, and in each state a ceiling on that gain."""
        process, (components, inner) = self.process, self._components
        states, is_inside = np.arange(process.size), components >= 0
        actions = np.where(is_inside & ~inner[states, actions], inner.argmax(axis=1), actions)
        switched, seen = np.zeros(process.size, dtype=bool), set()
        while True:
            candidate = self._with_one_class_each(rewards, actions, switched)
            self._evaluate(rewards, candidate)
            formulas: Any = candidate.formulas
            self.hint, bias = candidate.actions, formulas.bias_of(rewards, candidate.values)
            bias, gains = with_radius(bias, 0.0), with_radius(candidate.values, 0.0)
            residuals = rewards + process.transitions.expect(bias) - (bias + gains).reshape(-1, 1)
            if not is_finite(residuals):
                raise Undecided
            lower = limits(residuals)[0]
            # What the played action leaves over is the error of the solve, so less is noise.
            noise = magnitudes(residuals[states, candidate.actions])[1]
            better = inner & (lower > 4 * noise[:, None])
            switched = better.any(axis=1)
            if not switched.any() or candidate.key in seen:
                break
            seen.add(candidate.key)
            actions = np.where(switched, best_allowed(lower, better), candidate.actions)
        if process.is_exact:
            return candidate, gains
        # A component's gains differ only by rounding, so those of any one state will do.
        groups = components.clip(0)
        common = gains[highest_in_each(groups, is_inside)]
        excess = limits(residuals + (gains - common[groups]).reshape(-1, 1))[1]
        most = np.zeros(len(common))
        np.maximum.at(most, groups, np.where(inner, excess, 0).max(axis=1))
        return candidate, (common + self.numbers.lift(most))[groups]

    def _with_one_class_each(self, rewards: Working, actions: Array, switched: Mask) -> Candidate:
        """In each component, all states are led to the best closed class.

        A class that a switch has made gains more than the old one, even if floats cannot show it.
        """
        candidate, (components, inner) = self.candidate(actions), self._components
        formulas: Any = candidate.formulas
        structure = formulas.chain.structure
        if structure.class_count == self._component_count:
            return candidate
        classes, closed = structure.classes, structure.closed
        owners, is_new = np.empty(structure.class_count, int), np.zeros(structure.class_count, bool)
        owners[classes[closed]], is_new[classes[closed & switched]] = components[closed], True
        ranks = np.argsort(np.argsort(middle(formulas.class_gains(rewards)), kind="stable"))
        kept = np.isin(classes, highest_in_each(owners, is_new, ranks))
        arrives = structure.leading_to(kept)
        nearer = towards(self.process, inner, Structure(self.process, inner).steps_to(arrives))
        return self.candidate(np.where(arrives | (components < 0), actions, nearer))

    @lazy
    def _settling(self) -> TotalPlanner:
        """For the model with no rewards but one more action, the last: to settle where it is."""
        table, system = self.process.table, self.mdp.system
        inside = np.flatnonzero(self._components[0] >= 0)
        states, actions = np.divmod(table.pairs, table.shape[1])
        ones = system.convert(np.ones(len(inside), dtype=int), "")
        rows = OutcomeTable.from_rows(
            (table.shape[0], table.shape[1] + 1),
            np.append(states, inside),
            np.append(actions, np.full(len(inside), table.shape[1])),
            np.append(table.probability, ones),
            np.append(table.next_state, inside),
            np.append(system.zeros(len(states)), ones),
            np.arange(len(states) + len(inside)) >= len(states),
        )
        return TotalPlanner(MDP.from_outcomes(rows, 1), self.precision, self.tolerance)

    def _across_components(
        self, rewards: Working, within: Candidate, ceilings: Working
    ) -> tuple[Candidate, Working]:
        """The policy that also settles in the best components, and ceilings on every gain."""
        planner, (components, _), lift = self._settling, self._components, self.numbers.lift
        size, settle, is_inside = self.process.size, self.process.n_actions, components >= 0
        ceilings = with_radius(ceilings + lift(2 * radius(ceilings)), 0.0)
        top = maximum(ceilings.reshape(1, -1), is_inside[None])[0][0]
        # Prizes from 1/2 to 1, so that settling anywhere beats never settling.
        span = 2 * limits(top - ceilings)[1][is_inside].max() or 1
        prizes = self.numbers.concatenate([1 - (top - ceilings) / span, lift(np.zeros(1, bool))])
        is_settling = planner.process.available & (np.arange(settle + 1) == settle)
        best = planner.solve(prizes.reshape(-1, 1) * lift(is_settling))
        choices = best.actions[:size]
        stays = is_inside & np.isin(components, components[choices == settle])
        candidate = self.candidate(np.where(stays, within.actions, choices))
        self._evaluate(rewards, candidate)
        if self.process.is_exact:
            return candidate, candidate.values
        gaps = gaps_by_state(planner, best, 1.0)[:size] if best.gap else np.zeros(size)
        shortfalls = 1 - best.values[:size] - lift(np.fmin(gaps, 1.0))
        return candidate, top - span * shortfalls * lift(limits(shortfalls)[0] > 0)
