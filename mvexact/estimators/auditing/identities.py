"""Identities between the closed forms, restated on the model's outcomes in its own numbers."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from mvexact.arithmetic.systems import Array, System
from mvexact.core.chain import PolicyChain
from mvexact.core.criteria import tail_value
from mvexact.core.evaluation import Evaluation
from mvexact.core.signals import REWARD, SQUARED_REWARD, RewardSignal, squared_deviation
from mvexact.estimators.auditing.rows import (
    Row,
    Skipped,
    attempt,
    compared,
    skip_without_mean_reward,
)
from mvexact.lazy import lazy

_ROUNDING = {System.FLOAT: 1e-12, System.EXACT: 0, System.SYMBOLIC: 0}
"""What these checks, which compute in stored numbers, may lose as a share of their terms."""


def check_identities(result: Evaluation) -> list[Row]:
    identities = _Identities(result)
    checks: dict[str, Callable[[str], Row]] = {
        "Bellman equation of V": partial(identities.bellman, "value", REWARD),
        "Bellman equation of M": partial(identities.bellman, "second_moment_value", SQUARED_REWARD),
        "Bellman equation of W": identities.volatility_bellman,
        "V^λ = (1+2λJ)V − λM − λJ²/(1−γ)": identities.factorization,
        "J = E_d[R]": identities.mean_reward,
        "ν² = E_d[(R − J)²]": identities.volatility,
        "σ² ≤ ν²/(1−γ)²": identities.variance_bound,
    }
    return [attempt(name, check) for name, check in checks.items()]


class _Identities:
    def __init__(self, result: Evaluation) -> None:
        self.result, self.mdp, self.table = result, result.mdp, result.mdp.table
        self._rounding = _ROUNDING[result.system]
        self._probabilities = PolicyChain.outcome_probabilities(result.mdp, result.policy)

    @lazy
    def J(self) -> Any:
        skip_without_mean_reward(self.mdp)
        return self.result.mean_reward

    def _mean(self, per_outcome: Array) -> Array:
        """E[· | s]."""
        firsts = self.table.offsets[: -1 : self.mdp.n_actions]
        return np.add.reduceat(self._probabilities * per_outcome, firsts)

    def _bound(self, name: str) -> Any:
        return self.result.error_bound(name)

    def _equal(self, name: str, left: Any, right: Any, size: Any, known_to: Any) -> Row:
        """Floats may differ by their error bounds, and by rounding in terms of that size."""
        tolerance = float(known_to + self._rounding * np.max(size))
        return compared(
            name, left, right, tolerance, "to rounding" if tolerance else "compared exactly"
        )

    def bellman(self, quantity: str, signal: RewardSignal, name: str, known_to: Any = 0) -> Row:
        values, table = getattr(self.result, quantity), self.table
        paid = signal.pays(table.reward)
        tail = tail_value(signal.after_termination(), self.mdp.discount)
        later = self.mdp.discount * np.where(table.terminated, tail, values[table.next_state])
        size = self._mean(np.abs(paid) + np.abs(later))
        known_to += 2 * self._bound(quantity)
        return self._equal(name, values, self._mean(paid + later), size, known_to)

    @lazy
    def _square_error(self) -> Any:
        """How far the error of J can move (R − J)²."""
        bound = self._bound("mean_reward")
        return bound * (2 * (np.abs(self.table.reward).max() + abs(self.J)) + bound)

    def volatility_bellman(self, name: str) -> Row:
        signal, known_to = squared_deviation(self.J), self._square_error / (1 - self.mdp.discount)
        return self.bellman("volatility_value", signal, name, known_to)

    def factorization(self, name: str) -> Row:
        result, J, slack = self.result, self.J, 1 - self.mdp.discount
        risk_aversion, V, M = result.risk_aversion, result.value, result.second_moment_value
        if not risk_aversion:
            raise Skipped("at risk aversion 0 it says only that V = V")
        terms = V, 2 * risk_aversion * J * V, -risk_aversion * M, -risk_aversion * J * J / slack
        known_to = (
            self._bound("transformed_value")
            + self._bound("value") * (1 + 2 * risk_aversion * abs(J))
            + risk_aversion * (self._bound("second_moment_value") + 2 * self._square_error / slack)
        )
        return self._equal(
            name, result.transformed_value, sum(terms), sum(map(abs, terms)), known_to
        )

    def _occupancy_form(self, name: str, quantity: str, signal: RewardSignal, known_to: Any) -> Row:
        """The mass that d lacks is that of the time after termination."""
        paid, idle = signal.pays(self.table.reward), signal.after_termination()
        d, means = self.result.discounted_distribution, self._mean(paid)
        sizes = self._mean(np.abs(paid)) + idle
        known_to += self._bound(quantity) + self._bound("discounted_distribution") * sizes.sum()
        right = d @ means + (1 - d.sum()) * idle
        return self._equal(name, getattr(self.result, quantity), right, d @ sizes + idle, known_to)

    def mean_reward(self, name: str) -> Row:
        skip_without_mean_reward(self.mdp)
        return self._occupancy_form(name, "mean_reward", REWARD, 0)

    def volatility(self, name: str) -> Row:
        return self._occupancy_form(
            name, "volatility", squared_deviation(self.J), self._square_error
        )

    def variance_bound(self, name: str) -> Row:
        skip_without_mean_reward(self.mdp)
        result, square = self.result, (1 - self.mdp.discount) ** 2
        variance, limit = result.total_return_variance, result.volatility / square
        known_to = self._bound("total_return_variance") + self._bound("volatility") / square
        slack = known_to + self._rounding * limit
        verdict = "passed" if variance <= limit + slack else "failed"
        room = float(max(limit + slack - variance, slack))
        return Row(
            name, variance, limit, None, room, verdict, "an upper bound, so only an excess shows"
        )
