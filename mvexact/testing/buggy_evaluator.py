"""Policy evaluation as users write it, in plain float64, with a switch for each usual mistake.

Nothing here is ever used as the truth. It builds its own matrices because several of the mistakes,
such as a transposed P, give something that is no model.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mvexact.arithmetic.systems import Floats
from mvexact.core.evaluation import evaluate
from mvexact.errors import LimitExceeded, Undefined
from mvexact.lazy import lazy
from mvexact.model.mdp import MDP
from mvexact.model.policies import read_policy
from mvexact.testing.truth import truth_of, without_kernels

MAX_STATES = 600
_TINY_END_CHANCE = 1e-9


@dataclass
class BuggyEvaluator:
    mdp: MDP
    given_policy: Any
    risk_aversion: float

    transposed: bool = False
    swaps_state_axes: bool = False
    averages_outcomes: bool = False
    averages_actions: bool = False
    ignores_termination: bool = False
    cuts_tail: bool = False
    drops_last_reward: bool = False
    overwrites_repeats: bool = False
    ignores_policy: bool = False
    moves_uniformly: bool = False
    starts_uniformly: bool = False
    starts_first: bool = False
    discounts_twice: bool = False
    centres_on_return: bool = False

    def __post_init__(self) -> None:
        mdp = self.mdp = self.mdp.floating()
        if mdp.n_states > MAX_STATES:
            raise LimitExceeded(f"known bugs are tried on up to {MAX_STATES} states.")
        self.policy = read_policy(mdp, None if self.ignores_policy else self.given_policy)
        self.discount = np.float64(mdp.discount) ** (2 if self.discounts_twice else 1)
        self.initial = mdp.initial
        if self.starts_uniformly:
            self.initial = np.full(mdp.n_states, 1 / mdp.n_states)
        if self.starts_first:
            self.initial = np.eye(mdp.n_states)[0]
        self.ends = mdp.table.terminated & (not self.ignores_termination)

    def quantity(self, name: str) -> Floats:
        """An attribute of `evaluate`. One with no formula here gets the mistakes that only
        change the model or the policy, and is otherwise computed rightly."""
        if name in _FORMULAS:
            return np.asarray(_FORMULAS[name](self))
        table = replace(self.mdp.table, reward=self.rewards, terminated=self.ends)
        mdp = without_kernels(MDP.from_outcomes(table, self.discount, self.initial))
        return truth_of(evaluate(mdp, self.policy, self.risk_aversion), name)

    @lazy
    def transitions(self) -> Floats:
        table, goes_on = self.mdp.table, ~self.ends
        dense = np.zeros((len(table.counts), self.mdp.n_states))
        where = table.pairs[goes_on], table.next_state[goes_on]
        if self.overwrites_repeats:
            dense[where] = self.mdp.probabilities[goes_on]
        else:
            np.add.at(dense, where, self.mdp.probabilities[goes_on])
        cube = dense.reshape(*table.shape, -1)
        return cube.transpose(2, 1, 0) if self.swaps_state_axes else cube

    @lazy
    def chain(self) -> Floats:
        policy = read_policy(self.mdp, None) if self.moves_uniformly else self.policy
        chain: Floats = np.einsum("sa,sat->st", policy, self.transitions)
        return chain.T if self.transposed else chain

    def mean(self, per_outcome: Floats) -> Floats:
        table = self.mdp.table
        weighted = self.mdp.probabilities * per_outcome
        sums = np.bincount(table.pairs, weighted, len(table.counts))
        return np.asarray(sums, dtype=float).reshape(table.shape)

    def average(self, per_action: Floats) -> Floats:
        return np.asarray((self.policy * per_action).sum(axis=1))

    def solve(self, matrix: Floats, vector: Floats) -> Floats:
        return np.asarray(np.linalg.solve(np.eye(len(vector)) - matrix, vector), dtype=float)

    @lazy
    def rewards(self) -> Floats:
        table = self.mdp.table
        if self.averages_actions:
            return self.average(self.mean(table.reward)).take(table.origins)
        if self.averages_outcomes:
            return self.mean(table.reward).take(table.pairs)
        return np.asarray(table.reward * ~(table.terminated & self.drops_last_reward))

    def values(self, per_outcome: Floats) -> Floats:
        return self.solve(self.discount * self.chain, self.average(self.mean(per_outcome)))

    def action_values(self, per_outcome: Floats) -> Floats:
        later = self.transitions @ self.values(per_outcome)
        return np.asarray(self.mean(per_outcome) + self.discount * later)

    def advantages(self, per_outcome: Floats) -> Floats:
        gaps = self.action_values(per_outcome) - self.values(per_outcome)[:, None]
        return gaps * self.mdp.available

    def normalised(self, per_outcome: Floats) -> Any:
        return (1 - self.discount) * self.initial @ self.values(per_outcome)

    @lazy
    def deviations(self) -> Floats:
        """(R − J)², and on termination all that the hidden state goes on to add."""
        centre = self.normalised(self.rewards)
        if self.centres_on_return:
            centre /= 1 - self.discount
        tail = 0 if self.cuts_tail else self.discount * centre**2 / (1 - self.discount)
        return np.asarray((self.rewards - centre) ** 2 + self.ends * tail)

    @property
    def transformed(self) -> Floats:
        if not self.risk_aversion:
            return self.rewards
        return self.rewards - self.risk_aversion * self.deviations

    def return_variance(self) -> Floats:
        table, values = self.mdp.table, self.values(self.rewards)
        later = self.discount * values[table.next_state] * ~self.ends
        errors = self.rewards + later - values[table.origins]
        return self.solve(self.discount**2 * self.chain, self.average(self.mean(errors**2)))

    def total_return_variance(self) -> Any:
        values = self.values(self.rewards)
        return self.initial @ (self.return_variance() + (values - self.initial @ values) ** 2)

    def distribution(self) -> Floats:
        return (1 - self.discount) * self.solve(self.discount * self.chain.T, self.initial)

    def stationary(self) -> Floats:
        eigenvalues, vectors = np.linalg.eig(self.chain.T)
        nearest = np.abs(eigenvalues - 1) < 1e-9
        if nearest.sum() != 1:
            raise Undefined("the chain has no single stationary distribution.")
        vector = vectors[:, nearest.argmax()].real
        return np.asarray(vector / vector.sum())

    def visits(self) -> Floats:
        """Mean visits to each state, kept finite by a tiny chance of ending at each step."""
        return self.solve((1 - _TINY_END_CHANCE) * self.chain.T, self.initial)

    def long_run(self) -> Floats:
        return _TINY_END_CHANCE * self.visits()


_FORMULAS: dict[str, Callable[[BuggyEvaluator], Any]] = {
    "value": lambda t: t.values(t.rewards),
    "action_value": lambda t: t.action_values(t.rewards),
    "advantage": lambda t: t.advantages(t.rewards),
    "second_moment_value": lambda t: t.values(t.rewards**2),
    "volatility_value": lambda t: t.values(t.deviations),
    "action_volatility": lambda t: t.action_values(t.deviations),
    "transformed_value": lambda t: t.values(t.transformed),
    "transformed_action_value": lambda t: t.action_values(t.transformed),
    "transformed_advantage": lambda t: t.advantages(t.transformed),
    "mean_reward": lambda t: t.normalised(t.rewards),
    "expected_return": lambda t: t.initial @ t.values(t.rewards),
    "volatility": lambda t: t.normalised(t.deviations),
    "objective": lambda t: t.normalised(t.transformed),
    "return_variance": BuggyEvaluator.return_variance,
    "total_return_variance": BuggyEvaluator.total_return_variance,
    "discounted_distribution": BuggyEvaluator.distribution,
    "occupancy": lambda t: t.distribution()[:, None] * t.policy,
    "stationary_distribution": BuggyEvaluator.stationary,
    "long_run_distribution": BuggyEvaluator.long_run,
}
