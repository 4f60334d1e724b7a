"""The risk-neutral solver under a horizon: backward induction.

Its balls hold both the optimal values and those of the actions that it picks, so the optimality gap
is at most their width. Over a long horizon the actions settle, and then the rest is extrapolated.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from mvexact.arithmetic.numbers import Working
from mvexact.arithmetic.ordering import is_finite, magnitudes, middle, radius, widened, with_radius
from mvexact.arithmetic.systems import Array, Floats
from mvexact.core.horizon import FiniteHorizon
from mvexact.core.planning import GAP_SHARE, Candidate, Planner
from mvexact.core.precision import Undecided
from mvexact.core.signals import REWARD
from mvexact.errors import LimitExceeded
from mvexact.linalg.interface import Precision
from mvexact.model.time_varying import TimeVaryingActions, as_positions

MAX_DECISIONS = 2**32
"""Of the states times the horizon, in a policy that is read."""
_DECISIONS_PER_OUTCOME = 16
"""A policy this short takes no more memory than the model, and is kept though it is not read."""
_STEPS_BETWEEN_CHECKS = 128
_SETTLED_RADII = 16
_EXTRAPOLATION_SHARE = 2.0**-8
"""Of the tolerance, in each value."""


class HorizonPlanner(Planner):
    criterion: FiniteHorizon

    def solve(
        self,
        rewards: Working,
        actions: Array | None = None,
        values: Floats | None = None,
        *,
        gap_share: float = GAP_SHARE,
    ) -> Candidate:
        mdp, steps, process = self.mdp, self.criterion.steps, self.process
        is_short = steps * mdp.n_states <= _DECISIONS_PER_OUTCOME * len(mdp.table.reward)
        find: Callable[[], Array]
        if is_short or process.is_exact or rewards is not process.mean_of(REWARD):
            best, first, widest = self._induction(rewards, record := self._empty_record())
            find = record.view
        else:
            best, first, widest = self._induction(rewards, None)
            find = partial(self._recorded, rewards)
        if not is_finite(best):
            raise Undecided
        policy = TimeVaryingActions(mdp, steps, first[: mdp.n_states], find, mdp.system)
        candidate = Candidate(self, policy)
        candidate.keep(rewards, best)
        # The largest gap covers the later times too, whose values users can read.
        candidate.gaps = 2 * radius(best)
        candidate.gap = candidate.gaps[candidate.gaps.argmax()] = 2 * widest
        return candidate

    def _empty_record(self) -> Array:
        steps, states = self.criterion.steps, self.mdp.n_states
        if steps * states > MAX_DECISIONS:
            raise LimitExceeded(
                f"a policy for {states:,} states and {steps:,} steps has more than the limit of "
                f"{MAX_DECISIONS:,} decisions. At risk aversion 0, value and policy[0] need none "
                "of the later ones; or ask for fewer steps."
            )
        return np.empty((steps, states), as_positions(np.zeros(0), self.mdp).dtype)

    def _recorded(self, rewards: Working) -> Array:
        self._induction(rewards, record := self._empty_record())
        return record

    def _induction(self, rewards: Any, record: Array | None) -> tuple[Working, Array, float]:
        """Time 0's values and actions, and the largest radius. All actions go in `record`."""
        process: Any = self.process
        if self.precision is Precision.STANDARD:
            from mvexact.linalg.floating.sweeps import Sweeper

            if not self.criterion.suits_plain_floats(process, self.tolerance):
                raise Undecided
            sweeper = Sweeper(process.transitions, process.discount)
            found = sweeper.induction(rewards, self.criterion.steps, record)
            values = with_radius(self.numbers.lift(found.values), found.bound)
            return values, found.actions, found.bound
        values = self.numbers.lift(np.zeros(process.size, dtype=bool))
        widest = np.zeros(process.size)
        for done, time in enumerate(reversed(range(self.criterion.steps)), 1):
            may_settle = self.precision is Precision.EXTENDED and done % _STEPS_BETWEEN_CHECKS == 0
            settled = self._extrapolated(rewards, values, time + 1) if may_settle else None
            values, actions = settled or self._backup(rewards, values)
            np.maximum(widest, radius(values), out=widest)
            if record is not None:
                record[0 if settled else time : time + 1] = actions[: record.shape[1]]
            if settled:
                break
        return values, actions, float(widest.max())

    def _backup(self, rewards: Working, values: Working) -> tuple[Working, Array]:
        process = self.process
        return process.transitions.best_backup(rewards, process.discount, values, process.available)

    def _extrapolated(
        self, rewards: Working, values: Working, steps: int
    ) -> tuple[Working, Array] | None:
        """The values so many steps earlier, and actions for all those steps; None if not yet sharp.

        If one backup adds c ± e to every value, the k-th one after it adds γᵏ(c ± e), both at best
        and with the same actions again (MacQueen's bounds).
        """
        point, sizes = with_radius(values, 0.0), np.abs(middle(values))
        backup, actions = self._backup(rewards, point)
        changes = backup - point
        change = with_radius(changes[sizes.argmin()], 0.0)
        spread = magnitudes(changes - change)[1].max()
        if not spread <= _SETTLED_RADII * radius(changes).max():
            return None
        weight, is_zero = FiniteHorizon(steps).total_weight(self.process), sizes == 0
        error = magnitudes(weight * spread + radius(values).max())[1]
        enclosure = widened(point, error * ~is_zero)
        # A value of exactly 0 keeps no error, if it provably stays 0.
        for each in values, backup, self._backup(rewards, enclosure)[0]:
            if magnitudes(each)[1][is_zero].any():
                return None
        earliest = enclosure + weight * change
        allowed = _EXTRAPOLATION_SHARE * self.tolerance * np.abs(middle(earliest))
        return (earliest, actions) if (radius(earliest) <= allowed).all() else None
