"""A finite horizon H: step t has the weight γᵗ / Σ_{k<H} γᵏ, and values are those of time 0.

Everything is a recursion over the steps, which keeps only the step at hand. On a small model, a
long *stretch* of times with one decision rule is crossed by repeated squaring.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from mvexact.arithmetic.numbers import Working
from mvexact.arithmetic.ordering import limits
from mvexact.arithmetic.systems import Floats, Mask, System
from mvexact.core.chain import PolicyChain
from mvexact.core.criteria import Criterion
from mvexact.core.formulas import Formulas
from mvexact.core.precision import DEFAULT_TOLERANCE
from mvexact.core.process import Process
from mvexact.core.signals import REWARD, squared_deviation
from mvexact.lazy import lazy
from mvexact.linalg.interface import Precision
from mvexact.linalg.powers import iterate_affine, iterate_in_floats
from mvexact.model.time_varying import TimeVaryingActions, TimeVaryingPolicy

_MOST_SQUARED_STATES = 1024
_STEP_OVERHEAD, _SQUARING_OVERHEAD = 2_000, 20_000
"""Python's time for each, in floats, as a number of outcomes that take as long to back up."""
_FEWEST_STEPS = 5
"""For which a rule's matrix is worth building."""
_ROUNDING_PER_STEP = 2.0**-51
"""In plain floats, a bound grows by more than this share of the values at each step."""
_RULES_AT_ONCE = 1024


class HorizonChain(PolicyChain):
    """The chain of time 0, which leads to those of the later times."""

    def __init__(self, process: Process, policy: Any) -> None:
        self._rules = policy if isinstance(policy, TimeVaryingPolicy) else None
        super().__init__(process, policy if self._rules is None else policy[0])

    def at_time(self, time: int) -> PolicyChain:
        if self._rules is None or time == 0:
            return self
        return PolicyChain(self.process, self._rules[time])

    def rule(self, time: int) -> Working:
        """The `policy` of the chain at that time."""
        if isinstance(self._rules, TimeVaryingActions):
            return self.numbers.lift(self.process.padded_policy(self._rules.chosen(time)))
        return self.at_time(time).policy

    def stretches(self, start: int, stop: int) -> list[range]:
        """The times from `start` up to `stop`, cut wherever the rule changes."""
        cuts = [time for time in self._changes if start < time < stop]
        return [range(*ends) for ends in pairwise([start, *cuts, stop])] if start < stop else []

    @lazy
    def _changes(self) -> list[int]:
        if (policy := self._rules) is None:
            return []
        rules = policy.positions if isinstance(policy, TimeVaryingActions) else policy.probabilities
        rules, changes = rules.reshape(len(rules), -1), []
        for first in range(0, len(rules), _RULES_AT_ONCE):
            some = rules[first : first + _RULES_AT_ONCE + 1]
            changes += (first + 1 + np.flatnonzero((some[1:] != some[:-1]).any(axis=1))).tolist()
        return changes


def chain_at(formulas: Formulas, time: int) -> PolicyChain:
    """The chain of that time's rule, under any criterion."""
    chain = formulas.chain
    return chain.at_time(time) if isinstance(chain, HorizonChain) else chain


def stretches(formulas: Formulas, steps: int) -> list[range]:
    """The first so many times, cut wherever the rule changes, under any criterion."""
    chain = formulas.chain
    return chain.stretches(0, steps) if isinstance(chain, HorizonChain) else [range(steps)]


def _squaring_pays(process: Process, size: int, steps: int, backups: int = 1) -> bool:
    """Whether squaring a matrix of this size is quicker than steps of so many backups each."""
    if size > _MOST_SQUARED_STATES or process.numbers.system is System.SYMBOLIC:
        return False
    step = len(process.table.reward) + _STEP_OVERHEAD * (not process.is_exact)
    squaring = size**3 / 4 + _SQUARING_OVERHEAD * (not process.is_exact)
    return steps * backups * step > (steps.bit_length() + 2) * squaring and steps >= _FEWEST_STEPS


def dense_matrix(chain: PolicyChain, factors: Working | int = 1) -> Working:
    """P, with each of the chain's `steps` multiplied by a factor."""
    steps, size = chain.steps, chain.process.size
    cells = steps.state * size + steps.next_state
    return chain.numbers.scatter(steps.probability * factors, cells, size**2).reshape(size, size)


def _one_step_on(chain: PolicyChain, weights: Working, steps: int) -> Working:
    """weights·P, for one of so many steps. A dense matrix is not worth building for a few."""
    process = chain.process
    if process.transitions.is_dense and steps * len(process.table.reward) < process.size**2:
        flows = weights[chain.steps.state] * chain.steps.probability
        return chain.numbers.scatter(flows, chain.steps.next_state, process.size)
    return chain.matrix.advance(weights)


@dataclass(frozen=True)
class FiniteHorizon(Criterion):
    steps: int
    kind = "horizon"

    def total_weight(self, process: Process) -> Working:
        """Σ_{k<H} γᵏ, by doubling: with no division, it holds at γ = 1 and near it."""
        total, power = process.numbers.lift(0), process.numbers.lift(1)
        for bit in bin(self.steps)[2:]:
            total, power = total + total * power, power * power
            if bit == "1":
                total, power = total + power, power * process.discount
        return total

    def first_weight(self, process: Process) -> Working:
        return 1 / self.total_weight(process)

    def suits_plain_floats(self, process: Process, tolerance: float) -> bool:
        """False if the worst-case rounding of so many steps is sure to pass the tolerance."""
        return bool(limits(self.total_weight(process))[0] * _ROUNDING_PER_STEP <= tolerance)

    def visited(self, chain: PolicyChain) -> Mask:
        # Balls bound each entry apart, so nothing is gained by leaving states out.
        return np.ones(chain.process.size, dtype=bool)

    def occupancy_by_time(self, chain: Any) -> Iterator[Working]:
        """The weight of each state and action, for each time in turn."""
        process = chain.process
        weights = process.initial * self.first_weight(process)
        for stretch in chain.stretches(0, self.steps):
            now = chain.at_time(stretch.start)
            for _ in stretch:
                yield weights.reshape(-1, 1) * now.policy
                weights = process.discount * _one_step_on(now, weights, len(stretch))

    def occupancy(self, chain: Any) -> Working:
        """The sum of `occupancy_by_time`."""
        process, numbers, size = chain.process, chain.numbers, chain.process.size
        weights = process.initial * self.first_weight(process)
        occupancy: Working = numbers.lift(0)
        for stretch in chain.stretches(0, self.steps):
            now, count, total = chain.at_time(stretch.start), len(stretch), weights * 0
            if _squaring_pays(process, size, count):
                # With no shift the first row moves on; with that row as its shift, the second sums.
                rows = numbers.stack([weights, total])
                matrix = dense_matrix(now, process.discount)
                rows = iterate_affine(numbers, matrix, rows[::-1], rows, count)
                weights, total = rows[0], rows[1]
            else:
                for _ in stretch:
                    total = total + weights
                    weights = process.discount * _one_step_on(now, weights, count)
            occupancy = occupancy + total.reshape(-1, 1) * now.policy
        return occupancy

    def state_weights(self, chain: PolicyChain) -> Working:
        return self.occupancy(chain).sum(axis=-1)

    def horizon(self, chain: PolicyChain) -> float:
        return float(limits(self.total_weight(chain.process))[1])


class HorizonFormulas(Formulas):
    chain: HorizonChain
    criterion: FiniteHorizon

    def _nothing(self, rewards: Working) -> Working:
        """The values of (..., S, A) mean rewards at time H."""
        return self.numbers.lift(np.zeros(rewards.shape[:-1], dtype=bool))

    def total_from(
        self, time: int, rewards: Working, discount: Working, stopped: Mask | None = None
    ) -> Working:
        """The values at that time of (..., S, A) mean rewards, which are 0 at `stopped` states."""
        values = self._nothing(rewards)
        running = None if stopped is None else self.numbers.lift(~stopped[:, None])
        for stretch in reversed(self.chain.stretches(time, self.criterion.steps)):
            values = self._back_over(stretch, rewards, discount, running, values)
        return values

    def _back_over(
        self,
        stretch: range,
        rewards: Working,
        discount: Working,
        running: Working | None,
        values: Working,
    ) -> Working:
        """The values at the start of a stretch, from those at its end."""
        process, numbers, size, count = self.process, self.numbers, self.process.size, len(stretch)
        rule = self.chain.rule(stretch.start)
        rule = rule if running is None else rule * running
        if _squaring_pays(process, size, count):
            matrix = dense_matrix(self.chain.at_time(stretch.start), discount)
            matrix = matrix if running is None else matrix * running
            means, rows = numbers.inner(rule, rewards).reshape(-1, size), values.reshape(-1, size)
            return iterate_affine(numbers, matrix.T, means, rows, count).reshape(values.shape)
        if self._floats_may_do and count >= _FEWEST_STEPS:
            means, moves = numbers.inner(rule, rewards), process.transitions.matrix(rule)
            return iterate_in_floats(numbers, moves, discount, means, values, count)
        for _ in stretch:
            values = process.transitions.policy_backup(rewards, discount, values, rule)
        return values

    @lazy
    def _floats_may_do(self) -> bool:
        return (
            self.chain.precision is Precision.STANDARD
            and not self.process.transitions.is_dense
            and self.criterion.suits_plain_floats(self.process, DEFAULT_TOLERANCE)
        )

    def value_of(self, rewards: Working, *, power: int = 1, guess: Floats | None = None) -> Working:
        return self.total_from(0, rewards, self.process.discount)

    def _action_values(self, rewards: Working, values: Working) -> Working:
        return self.process.backup(rewards, self.total_from(1, rewards, self.process.discount))

    @lazy
    def value_by_time(self) -> Working:
        process, rewards = self.process, self.process.mean_of(REWARD)
        backup, values = process.transitions.policy_backup, [self._nothing(rewards)]
        for stretch in reversed(self.chain.stretches(0, self.criterion.steps)):
            rule = self.chain.rule(stretch.start)
            for _ in stretch:
                values.append(backup(rewards, process.discount, values[-1], rule))
        return self.numbers.stack(values[::-1])

    @lazy
    def return_variance(self) -> Working:
        """A constant in every reward changes no variance, so `reward_offset` is taken off."""
        values = variance = self._nothing(self._offset_rewards)
        process = self.process
        may_cancel = self.chain.precision is not Precision.ENTRYWISE
        for stretch in reversed(self.chain.stretches(0, self.criterion.steps)):
            if may_cancel and _squaring_pays(process, 2 * process.size, len(stretch), backups=4):
                values, variance = self._variance_by_squaring(stretch, values, variance)
            else:
                values, variance = self._variance_by_steps(stretch, values, variance)
        return variance

    @lazy
    def _offset_rewards(self) -> Working:
        return self.process.expect(lambda step: step.reward - self.reward_offset)

    def _variance_by_steps(
        self, stretch: range, values: Working, variance: Working
    ) -> tuple[Working, Working]:
        """Var_t = E[δ_t² + γ²Var_{t+1}], in which nothing cancels."""
        backup, discount = self.process.transitions.policy_backup, self.process.discount
        rule, offset = self.chain.rule(stretch.start), self.reward_offset
        for _ in stretch:
            later, values = discount * values, backup(self._offset_rewards, discount, values, rule)
            squares = self._squared_td_errors(lambda step: step.reward - offset, values, later)
            variance = backup(squares, discount**2, variance, rule)
        return values, variance

    def _variance_by_squaring(
        self, stretch: range, values: Working, variance: Working
    ) -> tuple[Working, Working]:
        """E[G²] − V², since V and E[G²] together have a linear recursion."""
        chain, numbers, process = self.chain.at_time(stretch.start), self.numbers, self.process
        offset, discount = self.reward_offset, process.discount
        onward = dense_matrix(chain, discount).T
        cross = dense_matrix(chain, 2 * discount * (chain.steps.reward - offset)).T
        blocks = [onward, cross], [onward * 0, onward * discount]
        matrix = numbers.concatenate([numbers.concatenate(row, axis=1) for row in blocks])
        paid = numbers.stack([self._offset_rewards, process.mean_of(squared_deviation(offset))])
        means = chain.average(paid).reshape(1, -1)
        moments = numbers.concatenate([values, variance + values**2]).reshape(1, -1)
        moments = iterate_affine(numbers, matrix, means, moments, len(stretch)).reshape(2, -1)
        return moments[0], moments[1] - moments[0] ** 2

    @lazy
    def occupancy(self) -> Working:
        return self.criterion.occupancy(self.chain)
