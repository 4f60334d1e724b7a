"""The closed forms of policy evaluation, each written once for every number system and criterion.

Under discounting, with Z = (I − γP)⁻¹ and the initial distribution μ0:

    V = Z·E[R]            M = Z·E[R²]            W = Z·E[(R − J)²]          d = (1 − γ) μ0 Z
    J = (1 − γ) μ0·V      ν² = (1 − γ) μ0·W      V^λ = V − λW               η = J − λν²

Everything here is in working numbers and includes the hidden state.
"""

from collections.abc import Callable, Iterator

import numpy as np

from mvexact.arithmetic.numbers import Working
from mvexact.arithmetic.systems import Array, Floats, Mask, Scalar
from mvexact.core.chain import PolicyChain
from mvexact.core.criteria import Criterion, Discounted, criterion_of
from mvexact.core.process import Steps
from mvexact.core.signals import REWARD, SQUARED_REWARD, squared_deviation
from mvexact.lazy import lazy
from mvexact.linalg.interface import Resolvent


class Formulas:
    """The quantities of one policy's chain, at that chain's precision."""

    def __init__(self, chain: PolicyChain, criterion: Criterion | None = None) -> None:
        self.chain, self.process, self.numbers = chain, chain.process, chain.numbers
        self.criterion = criterion or criterion_of(chain.process.mdp)

    @property
    def from_start(self) -> "Formulas":
        """For what depends only on the states that the start reaches; other entries are junk."""
        return self._from_start or self

    def take_as_defined(self) -> None:
        """Spare a graph search, given that every state is known to have a value."""
        self._from_start = None

    @lazy
    def _from_start(self) -> "Formulas | None":
        # Leaving states out keeps their rewards out of the error bound, but takes a graph search.
        if not self.chain.is_refined and self.criterion.is_defined(self.chain):
            return None
        visited = self.visited
        return None if visited.all() else type(self)(self.chain.within(visited), self.criterion)

    @property
    def ended(self) -> Mask:
        """The states on entering which an episode is over."""
        return self.criterion.ended(self.chain)

    @property
    def visited(self) -> Mask:
        """The states whose weight from the start is above 0, however little."""
        return self.criterion.visited(self.chain)

    @property
    def resolvent(self) -> Resolvent:
        return self.criterion.resolvent(self.chain)

    def resolvent_at(self, discount: Working) -> Resolvent:
        """(I − discount·P)⁻¹ for a discount such as γℓ, stopped where episodes end."""
        return self.criterion.resolvent_at(self.chain, discount)

    def value_of(self, rewards: Working, *, power: int = 1, guess: Floats | None = None) -> Working:
        """The value of (..., S, A) mean rewards, at the discount to this power."""
        rewards = self._by_state(rewards)  # frees the larger array before the solve
        return self.criterion.resolvent(self.chain, power).solve(rewards, guess)

    def _by_state(self, rewards: Working) -> Working:
        means, scope = self.chain.average(rewards), self.chain.scope
        return means if scope is None else means * self.numbers.lift(scope)

    def _action_values(self, rewards: Working, values: Working) -> Working:
        """Of the (S, A) mean rewards that have these values."""
        return self.process.backup(rewards, values)

    def values_by_horizon(self, rewards: Working) -> Iterator[tuple[Working, Working]]:
        """The action values and values of (..., S, A) mean rewards over 1, 2, 3, ... steps."""
        action_values = rewards
        while True:
            values = self.chain.average(action_values)
            yield action_values, values
            action_values = self.process.backup(rewards, values)

    def mean_from(self, values: Working) -> Working:
        """The mean over time of the signal with these values; if discounted, (1 − γ) μ0·values."""
        self._require_mean_reward()
        return self.criterion.weighted_total(self.chain, values)

    def _require_mean_reward(self) -> None:
        self.criterion.require_mean_reward("Read value or expected_return at risk aversion 0")

    def advantage_of(self, action_values: Working) -> Working:
        """x(s, a) − Σ_b π(b|s) x(s, b); 0 for an unavailable action."""
        deviations = self._deviations(action_values, self.chain.policy, self.chain.stored_policy)
        return self.only_available(deviations)

    def only_available(self, per_action: Working) -> Working:
        return per_action * self.numbers.lift(self.process.available)

    def _deviations(self, values: Working, weights: Working, stored_weights: Array) -> Working:
        """Distances from the weighted mean, measured from the likeliest entry.

        Its own difference is exactly 0, so a nearly certain choice keeps its tiny deviation.
        """
        numbers = self.numbers
        ranks = stored_weights != 0 if stored_weights.dtype == object else stored_weights
        likeliest = ranks.argmax(axis=-1)[..., None] == np.arange(ranks.shape[-1])
        anchor = numbers.inner(values, numbers.lift(likeliest))
        differences = (values - numbers.with_axes(anchor, 1)) * numbers.lift(~likeliest)
        return differences - numbers.with_axes(numbers.inner(weights, differences), 1)

    @lazy
    def reward_offset(self) -> Working:
        """A constant to take from every reward before a spread is computed, so that a tiny spread
        survives a large J. It is 0 unless floats have already failed at the standard precision."""
        if not (self.chain.is_refined and self.criterion.has_mean_reward):
            return self.numbers.lift(0)
        return self.process.nearest_rewards(self.mean_reward)

    # Risk-neutral quantities

    @lazy
    def value(self) -> Working:
        return self.value_of(self.process.mean_of(REWARD))

    @lazy
    def second_moment_value(self) -> Working:
        return self.value_of(self.process.mean_of(SQUARED_REWARD))

    @lazy
    def absolute_value(self) -> Working:
        """The value of |R|: what the policy collects, before gains and losses cancel."""
        return self.value_of(self.process.mean_absolute_reward)

    @lazy
    def action_value(self) -> Working:
        return self._action_values(self.process.mean_of(REWARD), self.value)

    @lazy
    def advantage(self) -> Working:
        _, rewards, values = self._shaped
        return self.advantage_of(self._action_values(rewards, values))

    @lazy
    def expected_return(self) -> Working:
        return self.value @ self.process.initial

    @lazy
    def mean_reward(self) -> Working:
        self._require_mean_reward()  # before a solve that may fail for a lesser reason
        return self.criterion.weighted_total(self.chain, self.value)

    # Volatility

    @property
    def mean_squared_deviation(self) -> Working:
        """E[(R − J)² | s, a]."""
        if self.chain.is_refined:
            return self._squared_deviation_by_offset
        return self.process.mean_of(squared_deviation(self.mean_reward))

    @lazy
    def _squared_deviation_by_offset(self) -> Working:
        process, offset = self.process, self.reward_offset
        remainder = self.mean_from(self.value_of(process.expect(lambda step: step.reward - offset)))
        return process.expect(lambda step: (step.reward - offset - remainder) ** 2)

    @lazy
    def volatility_value(self) -> Working:
        return self.value_of(self.mean_squared_deviation)

    @lazy
    def action_volatility(self) -> Working:
        backup = self._action_values(self.mean_squared_deviation, self.volatility_value)
        return self.only_available(backup)

    @lazy
    def volatility(self) -> Working:
        return self.mean_from(self.volatility_value)

    @lazy
    def volatility_advantage(self) -> Working:
        return self.advantage_of(self.action_volatility)

    def _penalised(self, mean: Working, risk: Callable[[], Working], aversion: Scalar) -> Working:
        """mean − λ·risk, for a stored λ. At λ = 0 the risk, and with it J, is never computed."""
        return mean if aversion == 0 else mean - self.numbers.lift(aversion) * risk()

    def transformed_value(self, risk_aversion: Scalar) -> Working:
        return self._penalised(self.value, lambda: self.volatility_value, risk_aversion)

    def transformed_action_value(self, risk_aversion: Scalar) -> Working:
        return self._penalised(self.action_value, lambda: self.action_volatility, risk_aversion)

    def transformed_advantage(self, risk_aversion: Scalar) -> Working:
        return self._penalised(self.advantage, lambda: self.volatility_advantage, risk_aversion)

    def objective(self, risk_aversion: Scalar) -> Working:
        return self._penalised(self.mean_reward, lambda: self.volatility, risk_aversion)

    # The variance of the return

    @lazy
    def _shaped(self) -> tuple[Callable[[Steps], Working], Working, Working]:
        """Rewards with the same advantages and TD errors: per step, as (S, A) means, and as values.

        Above the standard precision they are shaped with the potential c(s)/(1 − γ), where c is the
        reward nearest to (1 − γ)V. That makes the values small, in each closed class on its own.
        """
        process = self.process
        if not (self.chain.is_refined and isinstance(self.criterion, Discounted)):
            return (lambda step: step.reward), process.mean_of(REWARD), self.value
        rate = process.nearest_rewards(process.one_minus_discount * self.value)
        later_weight = process.discount / process.one_minus_discount

        def shaped(step: Steps) -> Working:
            here = rate[step.state]
            return step.reward - here + later_weight * (rate[step.next_state] - here)

        rewards = process.expect(shaped)
        return shaped, rewards, self.value_of(rewards)

    @lazy
    def return_variance(self) -> Working:
        """(I − γ²P)⁻¹ E[δ²] with δ = R + γV(s') − V(s), which unlike E[G²] − V² cannot cancel."""
        reward, _, values = self._shaped
        squares = self._squared_td_errors(reward, values, self.process.discount * values)
        return self.value_of(squares, power=2)

    def _squared_td_errors(
        self, reward: Callable[[Steps], Working], values: Working, later: Working
    ) -> Working:
        """E[(reward + later(s') − values(s))² | s, a]."""
        return self.process.expect(
            lambda step: (reward(step) + later[..., step.next_state] - values[..., step.state]) ** 2
        )

    @lazy
    def total_return_variance(self) -> Working:
        process = self.process
        spread = self._deviations(self.value, process.initial, process.initial_weights)
        return (self.return_variance + spread * spread) @ process.initial

    # Distributions

    @lazy
    def state_weights(self) -> Working:
        """d; or at discount 1, the visits of one episode."""
        return self.criterion.state_weights(self.chain)

    @property
    def discounted_distribution(self) -> Working:
        self.criterion.require_mean_reward("Read long_run_distribution")
        return self.state_weights

    @lazy
    def occupancy(self) -> Working:
        return self.numbers.with_axes(self.discounted_distribution, 1) * self.chain.policy

    @property
    def stationary_distribution(self) -> Working:
        only_class = self.numbers.lift(self.chain.structure.only_class())
        return only_class * self.chain.class_distributions()

    @lazy
    def long_run_distribution(self) -> Working:
        return self.chain.long_run_distribution()
