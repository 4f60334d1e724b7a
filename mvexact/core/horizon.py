"""A finite horizon H: step t has the weight γᵗ / Σ_{k<H} γᵏ, and values are those of time 0.

Everything is a recursion over the steps, which keeps only the step at hand.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import reduce
from operator import add
from typing import Any

import numpy as np

from mvexact.arithmetic.numbers import Working
from mvexact.arithmetic.ordering import limits
from mvexact.arithmetic.systems import Floats, Mask
from mvexact.core.chain import PolicyChain
from mvexact.core.criteria import Criterion
from mvexact.core.formulas import Formulas
from mvexact.core.process import Process
from mvexact.core.signals import REWARD
from mvexact.lazy import last, lazy
from mvexact.model.time_varying import TimeVaryingActions, TimeVaryingPolicy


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


def chain_at(formulas: Formulas, time: int) -> PolicyChain:
    """The chain of that time's rule, under any criterion."""
    chain = formulas.chain
    return chain.at_time(time) if isinstance(chain, HorizonChain) else chain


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

    def visited(self, chain: PolicyChain) -> Mask:
        # Balls bound each entry apart, so nothing is gained by leaving states out.
        return np.ones(chain.process.size, dtype=bool)

    def occupancy_by_time(self, chain: Any) -> Iterator[Working]:
        """The weight of each state and action, for each time in turn."""
        process = chain.process
        weights = process.initial * self.first_weight(process)
        for time in range(self.steps):
            now = chain.at_time(time)
            yield weights.reshape(-1, 1) * now.policy
            weights = process.discount * now.matrix.advance(weights)

    def state_weights(self, chain: PolicyChain) -> Working:
        return reduce(add, self.occupancy_by_time(chain)).sum(axis=-1)

    def horizon(self, chain: PolicyChain) -> float:
        return float(limits(self.total_weight(chain.process))[1])


class HorizonFormulas(Formulas):
    chain: HorizonChain
    criterion: FiniteHorizon

    def _backwards(self, rewards: Working, until: int = 0) -> Iterator[Working]:
        """The values of (..., S, A) mean rewards at the times H, H − 1, ..., `until`."""
        process = self.process
        values = self.numbers.lift(np.zeros(rewards.shape[:-1], dtype=bool))
        yield values
        for time in reversed(range(until, self.criterion.steps)):
            rule = self.chain.rule(time)
            values = process.transitions.policy_backup(rewards, process.discount, values, rule)
            yield values

    def value_of(self, rewards: Working, *, power: int = 1, guess: Floats | None = None) -> Working:
        return last(self._backwards(rewards))

    def _action_values(self, rewards: Working, values: Working) -> Working:
        return self.process.backup(rewards, last(self._backwards(rewards, until=1)))

    @lazy
    def value_by_time(self) -> Working:
        return self.numbers.stack(list(self._backwards(self.process.mean_of(REWARD)))[::-1])

    @lazy
    def return_variance(self) -> Working:
        """Var_t = E[δ_t² + γ²Var_{t+1}]. A constant in every reward changes no δ."""
        process, offset = self.process, self.reward_offset
        by_time = self._backwards(process.expect(lambda step: step.reward - offset))
        variance = later = next(by_time)
        for time, values in zip(reversed(range(self.criterion.steps)), by_time, strict=True):
            squares = self._squared_td_errors(
                lambda step: step.reward - offset, values, process.discount * later
            )
            variance = process.transitions.policy_backup(
                squares, process.discount**2, variance, self.chain.rule(time)
            )
            later = values
        return variance

    @lazy
    def occupancy(self) -> Working:
        return reduce(add, self.criterion.occupancy_by_time(self.chain))
