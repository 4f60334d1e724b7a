"""The variance of the doubly robust estimate, G = v(s) + ρ(R + γG' − q(s, a)).

It is c + γ²K·Var(G'), where c ≥ 0 is the variance that the first step adds. Per-decision importance
sampling is the case q = 0.
"""

from collections.abc import Iterator
from itertools import islice

import numpy as np

from mvexact.arithmetic.numbers import Working
from mvexact.arithmetic.systems import Array
from mvexact.core.process import Steps
from mvexact.model.table import mask_of
from mvexact.solvers.off_policy.estimates import SampledReturn

_OUTCOMES_AT_ONCE = 2**14


class DoublyRobust(SampledReturn):
    def variance(self, action_values: Array) -> Working:
        """For a stored (S, A) q."""
        process = self._process
        action_values = process.padded(action_values, 0)
        used = self._chain.played & ~self._ended & (action_values != 0)
        control = self._lift(action_values) * self._lift(used)
        if self._horizon is None:
            idle = self._formulas.ended & self._formulas.visited  # no discount fades q there
            self._require_an_end(idle & used.any(axis=1), "doubly_robust")
            backup = process.backup(self._rewards, self._values)
            added = self._added_variance(backup, self._values, control)
            paying = mask_of(process.table.pairs[process.table.reward != 0], used.size)
            noisy = np.asarray((used | paying.reshape(used.shape) & self._chain.played).any(axis=1))
            variances = self._sum_of_squares(
                added, self._formulas.visited & self._chain.structure.leading_to(noisy)
            )
        else:
            variances = nothing = process.initial * 0
            no_rewards, discount = self._kernel * 0, self._discount**2
            for done, added in enumerate(self._added_by_time(nothing, control), 1):
                variances = added + process.transitions.policy_backup(
                    no_rewards, discount, variances, self._kernel
                )
                self._require_range(variances, done)
        return (variances + (self._values - self.mean) ** 2) @ process.initial

    def _added_by_time(self, later: Working, control: Working) -> Iterator[Working]:
        """c with 1, 2, ... steps to go. A small model takes many times in one call."""
        stack, backups = self._numbers.stack, self._backups()
        count = max(_OUTCOMES_AT_ONCE // len(self._process.table.reward), 1)
        while some := list(islice(backups, count)):
            action_values, values = zip(*some, strict=True)
            laters = stack([later, *values[:-1]])
            added = self._added_variance(stack(action_values), laters, control)
            yield from (added[row] for row in range(len(some)))
            later = values[-1]

    def _added_variance(self, backup: Working, later: Working, control: Working) -> Working:
        """c: what the choice of the action adds, and then its outcome."""
        numbers, behaviour, ahead = self._numbers, self._behaviour.chain, later * self._discount

        def square(step: Steps) -> Working:
            sampled = self._pays(step.reward) + ahead[..., step.next_state]
            return numbers.squared_difference(sampled, backup[..., step.state, step.action])

        gains = self._ratios * (backup - control)
        choice = behaviour.average((gains - numbers.with_axes(behaviour.average(gains), 1)) ** 2)
        return choice + numbers.inner(self._kernel, self._process.expect(square))
