"""The closed forms of policy evaluation, each written once for every number system.

With Z = (I − γP)⁻¹ and the initial distribution μ0:

    V = Z·E[R]            M = Z·E[R²]            W = Z·E[(R − J)²]          d = (1 − γ) μ0 Z
    J = (1 − γ) μ0·V      ν² = (1 − γ) μ0·W      V^λ = V − λW               η = J − λν²

Everything here is in working numbers and includes the hidden state.
"""

from typing import Any

import numpy as np

from mvexact.arithmetic.numbers import Chain, Resolvent, Working
from mvexact.arithmetic.systems import Array, Mask, Scalar
from mvexact.core.process import Process, Steps
from mvexact.core.structure import Structure
from mvexact.errors import Undefined
from mvexact.lazy import lazy

_NEARLY_ONE = 1 - 2.0**-36


class Formulas:
    """One policy on one process; for a dense float model, maybe a batch along a leading axis.

    `careful` is the second try of a float computation whose error radius came out too wide: solves
    are refined to the end, and rewards are centred so that tiny spreads survive.
    """

    def __init__(self, process: Process, policy: Array, careful: bool = False) -> None:
        self.process = process
        self.numbers = process.numbers
        self.careful = careful
        self.stored_policy = process.padded_policy(policy)
        self.policy = self.numbers.distribution(self.stored_policy)

    def carefully(self) -> "Formulas":
        """The second try, on the same factors."""
        other = Formulas(self.process, self.process.visible(self.stored_policy, -2), careful=True)
        shared = vars(self).keys() & {"chain", "structure", "resolvent", "_square_resolvent"}
        vars(other).update({name: getattr(self, name) for name in shared})
        return other

    @lazy
    def chain(self) -> Chain:
        return self.process.transitions.chain(self.policy)

    @lazy
    def structure(self) -> Structure:
        return Structure(self.process, self.stored_policy != 0)

    def resolvent_at(self, discount: Working) -> Resolvent:
        """(I − discount·P)⁻¹ for a discount such as γ² or γℓ, stopped where episodes end."""
        ended = self.structure.ended if self.process.is_undiscounted else None
        return self.chain.resolvent(discount, ended)

    @lazy
    def resolvent(self) -> Resolvent:
        return self.resolvent_at(self.process.discount)

    @lazy
    def _square_resolvent(self) -> Resolvent:
        if self.process.is_undiscounted:
            return self.resolvent
        return self.resolvent_at(self.process.discount**2)

    def average(self, per_action: Working) -> Working:
        """Σ_a π(a|s) x(s, a)."""
        return self.numbers.inner(self.policy, per_action)

    def value_of(self, rewards: Working) -> Working:
        """The value of (..., S, A) mean rewards."""
        rewards = self.average(rewards)  # frees the larger array before the solve
        return self.resolvent.solve(rewards, self.careful)

    def backup(self, rewards: Working, values: Working) -> Working:
        """rewards(s, a) + γ E[values(s') | s, a]."""
        return rewards + self.process.discount * self.process.transitions.expect(values)

    def normalised_mean(self, values: Working) -> Working:
        """(1 − γ) μ0·values."""
        self._require_discount()
        return self.numbers.inner(values, self.process.discounted_start)

    def advantage_of(self, action_values: Working) -> Working:
        """x(s, a) − Σ_b π(b|s) x(s, b); 0 for an unavailable action."""
        deviations = self._deviations(action_values, self.policy, self.stored_policy)
        return self.only_available(deviations)

    def only_available(self, per_action: Working) -> Working:
        return per_action * self.numbers.lift(self.process.available)

    def _deviations(self, values: Working, weights: Working, stored_weights: Array) -> Working:
        """Distances from the weighted mean, measured from the likeliest entry.

        That entry's own gap is exactly 0, so a nearly certain choice keeps its tiny deviation.
        """
        numbers = self.numbers
        ranks = stored_weights != 0 if stored_weights.dtype == object else stored_weights
        likeliest = ranks.argmax(axis=-1)[..., None] == np.arange(ranks.shape[-1])
        anchor = numbers.inner(values, numbers.lift(likeliest))
        gaps = (values - numbers.with_axes(anchor, 1)) * numbers.lift(~likeliest)
        return gaps - numbers.with_axes(numbers.inner(weights, gaps), 1)

    def _require_discount(self) -> None:
        if self.process.is_undiscounted:
            raise Undefined(
                "at discount 1 there is no discounted distribution, so J, the volatility and all "
                "that is built on them are undefined. Read value or expected_return at risk "
                "aversion 0, or use a discount below 1."
            )

    # Risk-neutral quantities

    @lazy
    def value(self) -> Working:
        return self.value_of(self.process.mean_reward)

    @lazy
    def second_moment_value(self) -> Working:
        return self.value_of(self.process.mean_square_reward)

    @lazy
    def action_value(self) -> Working:
        return self.backup(self.process.mean_reward, self.value)

    @lazy
    def advantage(self) -> Working:
        _, rewards, values = self._levelled
        return self.advantage_of(self.backup(rewards, values))

    @lazy
    def expected_return(self) -> Working:
        return self.value @ self.process.initial

    @lazy
    def mean_reward(self) -> Working:
        return self.normalised_mean(self.value)

    # Volatility

    @property
    def square_deviation(self) -> Working:
        """E[(R − J)² | s, a]."""
        if self.careful:
            return self._centred_square_deviation
        return self.process.mean_square_deviation(self.mean_reward)

    @lazy
    def _centred_square_deviation(self) -> Working:
        process, J = self.process, self.mean_reward
        # R − c is exact for a reward c that occurs, and J − c is then found to its own last digit.
        centre = self.numbers.lift(process.nearest_rewards(self.numbers.export(J)))
        rest = self.normalised_mean(
            self.value_of(process.expect(lambda step: step.reward - centre))
        )
        return process.expect(lambda step: (step.reward - centre - rest) ** 2)

    @lazy
    def volatility_value(self) -> Working:
        return self.value_of(self.square_deviation)

    @lazy
    def action_volatility(self) -> Working:
        return self.only_available(self.backup(self.square_deviation, self.volatility_value))

    @lazy
    def volatility(self) -> Working:
        return self.normalised_mean(self.volatility_value)

    @lazy
    def volatility_advantage(self) -> Working:
        return self.advantage_of(self.action_volatility)

    def _penalised(self, gain: Working, risk: str, risk_aversion: Scalar) -> Working:
        """gain − λ·risk, for a stored λ. At λ = 0 the risk, and with it J, is never computed."""
        if risk_aversion == 0:
            return gain
        return gain - self.numbers.lift(risk_aversion) * getattr(self, risk)

    def transformed_value(self, risk_aversion: Scalar) -> Working:
        return self._penalised(self.value, "volatility_value", risk_aversion)

    def transformed_action_value(self, risk_aversion: Scalar) -> Working:
        return self._penalised(self.action_value, "action_volatility", risk_aversion)

    def transformed_advantage(self, risk_aversion: Scalar) -> Working:
        return self._penalised(self.advantage, "volatility_advantage", risk_aversion)

    def objective(self, risk_aversion: Scalar) -> Working:
        return self._penalised(self.mean_reward, "volatility", risk_aversion)

    # The variance of the return

    @lazy
    def _levelled(self) -> tuple[Any, Working, Working]:
        """Rewards shaped so that values are small: per step, their (S, A) means, and those values.

        Subtracting a potential c(s)/(1 − γ) from V changes neither advantages nor TD errors. With c
        the reward nearest to (1 − γ)V, each closed class is centred on its own.
        """
        process = self.process
        if not self.careful or process.is_undiscounted:
            return (lambda step: step.reward), process.mean_reward, self.value
        rates = self.numbers.export(process.slack * self.value)
        level = self.numbers.lift(process.nearest_rewards(rates))
        lever = process.discount / process.slack

        def shaped(step: Steps) -> Working:
            here = level[step.state]
            return step.reward - here + lever * (level[step.next_state] - here)

        rewards = process.expect(shaped)
        return shaped, rewards, self.value_of(rewards)

    @lazy
    def return_variance(self) -> Working:
        """(I − γ²P)⁻¹ E[δ²] with δ = R + γV(s') − V(s), which unlike E[G²] − V² cannot cancel."""
        reward, _, values = self._levelled
        later = self.process.discount * values
        squares = self.process.expect(
            lambda step: (reward(step) + later[..., step.next_state] - values[..., step.state]) ** 2
        )
        return self._square_resolvent.solve(self.average(squares), self.careful)

    @lazy
    def total_return_variance(self) -> Working:
        process = self.process
        spread = self._deviations(self.value, process.initial, process.initial_weights)
        return (self.return_variance + spread * spread) @ process.initial

    # Distributions

    @lazy
    def discounted_distribution(self) -> Working:
        self._require_discount()
        start = self.process.discounted_start
        if self.stored_policy.ndim > 2:
            start = start[np.indices(self.stored_policy.shape[:-1])[-1]]
        return self.resolvent.solve_left(start, self.careful)

    @lazy
    def occupancy(self) -> Working:
        return self.numbers.with_axes(self.discounted_distribution, 1) * self.policy

    def visits(self, start: Working, stopped: Mask) -> Working:
        """Mean visits to each state, up to and including the first stopped one."""
        resolvent = self.chain.resolvent(self.numbers.lift(1), stopped)
        return resolvent.solve_left(start, self.careful)

    @lazy
    def class_distributions(self) -> Working:
        """Each closed class's stationary distribution, all in one vector; 0 at transient states.

        Mass is proportional to the visits between two returns to one anchor state of the class.
        """
        numbers, classes = self.numbers, self.structure.classes
        anchors = self._anchors()
        first_step = self.chain.advance(numbers.lift(anchors))
        visits = self.visits(first_step, anchors | (classes < 0)) * numbers.lift(classes >= 0)
        groups = np.maximum(classes, 0)
        return visits / numbers.scatter(visits, groups, self.structure.class_count)[groups]

    def _anchors(self) -> Mask:
        """One state of each class. Floats need a common one, or the visits could overflow."""
        classes = self.structure.classes
        ranks = np.zeros(len(classes))
        if self.careful:
            resolvent = self.chain.resolvent(self.numbers.lift(_NEARLY_ONE))
            ranks = self.numbers.export(resolvent.solve_left(self.numbers.lift(classes >= 0)))
        order = np.argsort(-ranks, kind="stable")
        numbers, firsts = np.unique(classes[order], return_index=True)
        anchors = np.zeros(len(classes), dtype=bool)
        anchors[order[firsts[numbers >= 0]]] = True
        return anchors

    @lazy
    def stationary_distribution(self) -> Working:
        return self.numbers.lift(self.structure.only_class()) * self.class_distributions

    @lazy
    def long_run_distribution(self) -> Working:
        classes, count = self.structure.classes, self.structure.class_count
        if count == 1:
            return self.class_distributions
        arrivals = self.visits(self.process.initial, classes >= 0)
        shares = self.numbers.scatter(arrivals, classes + 1, count + 1)
        return shares[classes + 1] * self.class_distributions
