"""The one recursion behind advantages, λ-returns, n-step returns and off-policy returns."""

from typing import Any, NamedTuple

import numpy as np

from mvexact.arithmetic.systems import Array, Mask


class Steps(NamedTuple):
    """Arrays of floats or fractions with time on axis 0. The fields after the flags may be scalars.

    `weights` multiply the TD errors, and `traces[t]` what step t takes over from step t + 1.
    """

    rewards: Array
    values: Array
    next_values: Array
    terminated: Mask
    truncated: Mask
    discount: Any
    trace_decay: Any = 1
    weights: Any = 1
    traces: Any = 1

    @property
    def ended(self) -> Mask:
        return self.terminated | self.truncated

    def carried(self) -> Array:
        """The share of the next step's sum that each step takes over."""
        return np.asarray(self.discount * self.trace_decay * self.traces * ~self.ended)

    def targets(self) -> Array:
        return np.asarray(self.rewards + self.discount * self.next_values * ~self.terminated)

    def advantages(self) -> Array:
        """The weighted TD errors, added up to the end of the episode or of the rollout."""
        sums = np.asarray(self.weights * (self.targets() - self.values))
        carried = self.carried()
        span = 1  # each sum holds this many steps so far
        while span < len(sums):
            sums[:-span] = sums[:-span] + carried[:-span] * sums[span:]
            carried[:-span] = carried[:-span] * carried[span:]
            span *= 2
        return sums

    def n_step_returns(self, count: int) -> Array:
        returns, goes_on = self.targets(), ~self.ended[:-1]
        discounts = np.broadcast_to(self.discount, returns.shape)[:-1]
        for _ in range(min(count, len(returns)) - 1):
            longer = self.rewards[:-1] + discounts * returns[1:]
            returns[:-1] = np.where(goes_on, longer, returns[:-1])
        return returns


def joined(values: Array, next_values: Array, ended: Mask) -> Array:
    """The next values, made equal to the following step's value within each episode."""
    return np.concatenate([np.where(ended[:-1], next_values[:-1], values[1:]), next_values[-1:]])
