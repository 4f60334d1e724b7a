"""The risk-neutral solver under a horizon: backward induction.

Its balls hold both the optimal values and those of the actions that it picks, so the optimality gap
is at most their width.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from mvexact.arithmetic.numbers import Working
from mvexact.arithmetic.ordering import is_finite, radius, with_radius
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
        candidate.gaps = 2 * (radius(best) + max(widest - radius(best).max(), 0))
        candidate.gap = float(candidate.gaps.max())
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

            sweeper = Sweeper(process.transitions, process.discount)
            found = sweeper.induction(rewards, self.criterion.steps, record)
            values = with_radius(self.numbers.lift(found.values), found.bound)
            return values, found.actions, found.bound
        values = self.numbers.lift(np.zeros(process.size, dtype=bool))
        widest = 0.0
        for time in reversed(range(self.criterion.steps)):
            values, actions = process.transitions.best_backup(
                rewards, process.discount, values, process.available
            )
            widest = max(widest, radius(values).max())
            if record is not None:
                record[time] = actions[: record.shape[1]]
        return values, actions, widest
