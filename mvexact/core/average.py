"""Average reward: the limit of equal weights on all steps. The model's discount plays no part.

With P* the Cesàro limit of P, the gain is g = P*r, and the bias solves (I − P)h = r − g, P*h = 0.
A signal's gain stands in for its value, so J = μ0·g, and ν² and η follow as for any criterion.
"""

from dataclasses import dataclass

import numpy as np

from mvexact.arithmetic.numbers import Working
from mvexact.arithmetic.ordering import limits, magnitudes, middle
from mvexact.arithmetic.systems import Floats, Mask, System
from mvexact.core.chain import PolicyChain
from mvexact.core.criteria import Criterion
from mvexact.core.formulas import Formulas
from mvexact.core.precision import Infinite, Undecided
from mvexact.core.process import Process
from mvexact.lazy import lazy
from mvexact.linalg.interface import Resolvent
from mvexact.model.table import highest_in_each, mask_of

_ROUNDING = 2.0**-51
"""For each state of a class: the share of its mean |R| that rounding the inputs could move."""
_MOST_ROUNDING = 2.0**-44


@dataclass(frozen=True)
class Average(Criterion):
    kind = "average"

    def first_weight(self, process: Process) -> Working:
        return process.numbers.lift(1)

    def visited(self, chain: PolicyChain) -> Mask:
        return chain.structure.reachable

    def state_weights(self, chain: PolicyChain) -> Working:
        return chain.long_run_distribution()

    def horizon(self, chain: PolicyChain) -> float:
        return 1.0


class AverageFormulas(Formulas):
    def value_of(self, rewards: Working, *, power: int = 1, guess: Floats | None = None) -> Working:
        means = self._by_state(rewards)
        if means.ndim > 1:
            return self.numbers.stack([self._limit(means[row]) for row in range(len(means))])
        return self._limit(means)

    def class_gains(self, rewards: Working) -> Working:
        """The gain of (S, A) mean rewards in each closed class."""
        return self._class_means(self._by_state(rewards))

    def _class_means(self, per_state: Working) -> Working:
        structure, masses = self.chain.structure, self.chain.class_distributions() * per_state
        return self.numbers.scatter(masses, structure.classes.clip(0), structure.class_count)

    def _limit(self, per_state: Working) -> Working:
        """P*x."""
        structure = self.chain.structure
        means = self._class_means(per_state)[structure.classes.clip(0)]
        return means if structure.class_count == 1 else self._through_transient(means, 0)

    def _through_transient(self, on_arrival: Working, on_the_way: Working | int) -> Working:
        """`on_arrival` in closed classes; elsewhere its mean there, plus what the way pays."""
        closed, lift = self.chain.structure.closed, self.numbers.lift
        if closed.all():
            return on_arrival
        arrived = on_arrival * lift(closed)
        totals = self._until_closed.solve(arrived + on_the_way * lift(~closed))
        return arrived + totals * lift(~closed)

    @lazy
    def _until_closed(self) -> Resolvent:
        return self.chain.resolvent(self.numbers.lift(1), self.chain.structure.closed)

    @lazy
    def _anchors(self) -> Mask:
        """The most visited state of each closed class, to which a run soon returns."""
        classes = self.chain.structure.classes
        shares = np.zeros(len(classes))
        if not self.process.is_exact:
            shares = middle(self.chain.class_distributions())
        return mask_of(highest_in_each(classes, shares), len(classes)) & (classes >= 0)

    def bias_of(self, rewards: Working, gains: Working) -> Working:
        """Of the (S, A) mean rewards that have these gains."""
        structure, lift = self.chain.structure, self.numbers.lift
        excess, stopped = self._by_state(rewards) - gains, self._anchors | ~structure.closed
        relative = self.chain.resolvent(lift(1), stopped).solve(excess * lift(~stopped))
        centred = relative - self._class_means(relative)[structure.classes.clip(0)]
        return self._through_transient(centred, excess)

    @property
    def gain(self) -> Working:
        return self.value

    @lazy
    def _centred(self) -> tuple[Working, Working]:
        """The gain of R less `reward_offset`, and the bias, which that constant does not change."""
        rewards = self.process.expect(lambda step: step.reward - self.reward_offset)
        gains = self.value_of(rewards)
        return gains, self.bias_of(rewards, gains)

    @property
    def bias(self) -> Working:
        return self._centred[1]

    @lazy
    def asymptotic_variance(self) -> Working:
        """lim Var(Σ_{t<n} R)/n, which is E[(R − g + h(s') − h(s))²] in the long run."""
        self._require_one_gain()
        (gains, bias), offset = self._centred, self.reward_offset
        squares = self._squared_td_errors(lambda step: step.reward - offset, gains + bias, bias)
        return self.mean_from(self.value_of(squares))

    def _require_one_gain(self) -> None:
        """If the start can reach classes of different gain, the sum's variance grows as n²."""
        structure, process = self.chain.structure, self.process
        reached = np.unique(structure.classes[structure.reachable & structure.closed])
        if len(reached) == 1:
            return
        gains = self.class_gains(process.expect(lambda step: step.reward))[reached]
        differences = gains - gains[0]
        if process.mdp.system is not System.FLOAT:
            if np.any(self.numbers.export(differences) != 0):
                raise Infinite
            return
        # Gains that agree up to the rounding of the inputs were meant to be equal.
        sizes = np.bincount(structure.classes[structure.closed])[reached]
        collected = limits(self.class_gains(process.mean_absolute_reward)[reached])[1]
        rounding = np.fmin(_ROUNDING * sizes, _MOST_ROUNDING) * collected.astype(float)
        least, most = (np.asarray(each, float) for each in magnitudes(differences))
        if (least > rounding + rounding[0]).any():
            raise Infinite
        if not (most <= 2 * (rounding + rounding[0])).all():
            raise Undecided

    @lazy
    def occupancy(self) -> Working:
        return self.numbers.with_axes(self.long_run_distribution, 1) * self.chain.policy
