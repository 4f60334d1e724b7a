"""A model in working numbers, with termination spelled out as one more state.

If any outcome terminates, state S is the hidden absorbing state: it has one action, pays 0, and
time keeps running in it. So every chain is stochastic, and no formula treats termination apart.
"""

from collections.abc import Callable
from copy import copy
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from mvexact.arithmetic.backends import numbers_of
from mvexact.arithmetic.numbers import Numbers, Working
from mvexact.arithmetic.ordering import limits
from mvexact.arithmetic.systems import Array, Floats, Mask, System
from mvexact.core.signals import REWARD, RewardSignal
from mvexact.lazy import lazy
from mvexact.linalg.backends import transitions_of
from mvexact.linalg.rows import gather_rows
from mvexact.model.mdp import MDP
from mvexact.model.table import OutcomeTable

_OUTCOMES_AT_ONCE = 2**16


@dataclass(frozen=True)
class Steps:
    """A run of outcomes: where each starts and ends, and what it pays in working numbers."""

    state: Array
    action: Array
    next_state: Array
    reward: Working


class Process:
    """Vectors have `size` entries: the model's states, then the hidden one if there is one."""

    def __init__(self, mdp: MDP, numbers: Numbers) -> None:
        self.mdp = copy(mdp)  # the model caches this object, and a cycle would delay freeing both
        self.numbers = numbers
        self.has_hidden_state = bool(mdp.table.terminated.any())
        self.table = table = _with_hidden_state(mdp) if self.has_hidden_state else mdp.table
        self.size, self.n_actions = table.shape
        self.transitions = transitions_of(
            numbers, table.offsets, table.next_state, table.probability, table.shape
        )
        self.discount = numbers.lift(mdp.unrounded_discount)
        self.one_minus_discount = 1 - self.discount
        self.initial_weights = self.padded(mdp.initial_weights)
        self.is_exact = numbers.system is not System.FLOAT  # as symbols are too

    @staticmethod
    def of(mdp: MDP, system: System | None = None) -> "Process":
        """The model's process, built once. A float is read as the binary number that it stores."""
        key = Process, system or mdp.system
        if key not in mdp.derived:
            numbers = numbers_of(key[1])
            if (mdp.system, system) == (System.FLOAT, System.EXACT):
                from mvexact.arithmetic.exact.metered import MeteredRationals

                numbers = MeteredRationals()
            mdp.derived[key] = Process(mdp, numbers)
        process: Process = mdp.derived[key]
        return process

    @lazy
    def hidden(self) -> Mask:
        """True at the hidden state alone."""
        return np.asarray(np.arange(self.size) == self.mdp.n_states)

    def padded(self, stored: Array, axis: int = -1) -> Array:
        """A stored array with zeros for the hidden state along its state axis."""
        if not self.has_hidden_state:
            return stored
        return np.concatenate([stored, np.zeros_like(stored.take([0], axis))], axis)

    def padded_policy(self, policy: Array) -> Array:
        """Stored (..., S, A) probabilities with a row for the hidden state."""
        padded = self.padded(policy, -2)
        if self.has_hidden_state:
            padded[..., -1, 0] = 1
        return padded

    def visible(self, working: Working, axis: int = -1) -> Working:
        """Without the hidden state, whose axis is counted from the end."""
        if not self.has_hidden_state:
            return working
        return working[(..., slice(-1)) + (slice(None),) * (-1 - axis)]

    def expect(self, function: Callable[[Steps], Working]) -> Working:
        """E[function(step) | s, a], (..., size, A), taking the outcomes a block at a time."""
        table, blocks = self.table, []
        for first, last in self._blocks:
            offsets = table.offsets[first : last + 1]
            span = slice(offsets[0], offsets[-1])
            state, action = np.divmod(
                np.arange(first, last).repeat(np.diff(offsets)), self.n_actions
            )
            steps = Steps(
                state, action, table.next_state[span], self.numbers.lift(table.reward[span])
            )
            blocks.append(self.transitions.average(function(steps), slice(first, last)))
        means = self.numbers.concatenate(blocks, axis=-1)
        return means.reshape(means.shape[:-1] + table.shape)

    @lazy
    def _blocks(self) -> list[tuple[int, int]]:
        offsets = self.table.offsets
        cuts = np.searchsorted(
            offsets, np.arange(_OUTCOMES_AT_ONCE, offsets[-1], _OUTCOMES_AT_ONCE)
        )
        return list(pairwise(np.unique([0, *cuts, len(offsets) - 1]).tolist()))

    @lazy
    def initial(self) -> Working:
        return self.numbers.distribution(self.initial_weights)

    @lazy
    def discounted_start(self) -> Working:
        """(1 − γ) μ0."""
        return self.one_minus_discount * self.numbers.distribution(self.initial_weights)

    @lazy
    def discounted_horizon(self) -> float:
        """For floats, at least 1/(1 − γ). `limits` rounds outwards, by enough for one product."""
        return float(limits(1 / self.one_minus_discount)[1])

    def negligible_tail(self, horizon: int) -> float | None:
        """At least γ to this power, if that is far below what balls resolve; else None."""
        if self.is_exact:
            return None
        tail = min(float(limits(self.discount)[1]), 1.0) ** min(horizon, 2**1000)
        return max(tail, 2.0**-1000) if tail < 2.0**-200 else None

    @lazy
    def available(self) -> Mask:
        offsets = self.table.offsets
        return np.asarray(offsets[1:] > offsets[:-1]).reshape(self.table.shape)

    @property
    def _first_reward(self) -> Array:
        """A stored reward of each (s, a), flat; 0 if it is unavailable."""
        firsts = self.table.reward.take(self.table.offsets[:-1], mode="clip")
        return np.where(self.available.ravel(), firsts, 0)

    @lazy
    def has_random_rewards(self) -> bool:
        rewards, follows = self.table.reward, np.ones(len(self.table.reward) + 1, dtype=bool)
        follows[self.table.offsets] = False
        changes = follows[1:-1]
        if rewards.dtype == object:  # lists skip the entries that are one object
            return bool(rewards[1:][changes].tolist() != rewards[:-1][changes].tolist())
        return bool(np.not_equal(rewards[1:], rewards[:-1], out=changes, where=changes).any())

    @lazy
    def _mean_reward(self) -> Working:
        if self.has_random_rewards:
            return self.expect(lambda step: step.reward)
        return self.numbers.lift(self._first_reward.reshape(self.table.shape))

    @lazy
    def _reward_variance(self) -> Working:
        mean = self._mean_reward
        return self.expect(lambda step: (step.reward - mean[step.state, step.action]) ** 2)

    def mean_of(self, signal: RewardSignal) -> Working:
        """E[signal | s, a], (..., size, A); meaningless for an unavailable action.

        The square's mean is (E R − centre)² + Var R, in which nothing cancels.
        """
        if signal is REWARD:
            return self._mean_reward
        (linear, square, centre, constant), mean = signal, self._mean_reward
        if square == 0:
            means = mean * linear
        else:
            means = self.numbers.squared_difference(mean, self.numbers.with_axes(centre, 2))
            if self.has_random_rewards:
                means = means + self._reward_variance
            if square != 1:
                means = means * square
            if linear != 0:
                means = means + (mean if linear == 1 else mean * linear)
        total: Working = means if constant == 0 else means + constant
        return total

    @lazy
    def mean_absolute_reward(self) -> Working:
        """E[|R| | s, a]."""
        return self.expect(lambda step: self.numbers.lift(abs(self.numbers.export(step.reward))))

    def outcomes_of(self, pairs: Array) -> tuple[Array, Array]:
        """For a table of these rows s·A + a alone: its offsets, and where its outcomes are here."""
        firsts = self.table.offsets[pairs]
        return gather_rows(firsts, self.table.offsets[pairs + 1] - firsts)

    def backup(self, rewards: Working, values: Working) -> Working:
        """rewards(s, a) + γ E[values(s') | s, a]."""
        return rewards + self.discount * self.transitions.expect(values)

    def bellman_residuals(self, rewards: Working, values: Working) -> Working:
        """The backup less values(s): the advantages, if these are a policy's values."""
        return self.backup(rewards, values) - values.reshape(-1, 1)

    def nearest_rewards(self, targets: Working) -> Working:
        """For floats, the rewards that lie nearest to the targets; 0 for exact numbers.

        Subtracting such a reward from the others is exact, so a large offset costs no digits.
        """
        if self.is_exact:
            return self.numbers.lift(0)
        rewards = self._distinct_rewards
        places = np.searchsorted(rewards[:-1] / 2 + rewards[1:] / 2, self.numbers.export(targets))
        return self.numbers.lift(rewards[places])

    @lazy
    def _distinct_rewards(self) -> Floats:
        return np.unique(self.table.reward if self.has_random_rewards else self._first_reward)


def _with_hidden_state(mdp: MDP) -> OutcomeTable:
    table, hidden = mdp.table, mdp.n_states
    numbers = mdp.system.convert([1, 0], "")
    successors = np.full(len(table.next_state) + 1, hidden, dtype=table.next_state.dtype)
    np.copyto(successors[:-1], table.next_state, where=~table.terminated)
    return OutcomeTable(
        (hidden + 1, mdp.n_actions),
        np.concatenate([table.offsets, np.full(mdp.n_actions, table.offsets[-1] + 1)]),
        np.concatenate([table.probability, numbers[:1]]),
        successors,
        np.concatenate([table.reward, numbers[1:]]),
        np.zeros(len(table.reward) + 1, dtype=bool),
    ).sealed()
