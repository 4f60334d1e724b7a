"""What the importance samplers share: one episode's estimate of Σ γᵗ·signal(R_t).

Means follow a Bellman equation under π, and second moments one under K = (π²/b)·p. The rows of K
sum to 1 or more, so without a horizon its series may diverge.
"""

from collections.abc import Iterator
from itertools import islice

import numpy as np

from mvexact.arithmetic.costs import operation_seconds
from mvexact.arithmetic.numbers import Working
from mvexact.arithmetic.ordering import is_finite, limits, surely_positive
from mvexact.arithmetic.systems import Mask
from mvexact.core.precision import Infinite, Undecided
from mvexact.core.signals import REWARD, RewardSignal
from mvexact.errors import Inaccurate, LimitExceeded, Undefined
from mvexact.lazy import last, lazy
from mvexact.linalg.series import Series, series_of
from mvexact.solvers.off_policy.behaviour import Behaviour, episode_ends

MAX_SECONDS = 60.0
"""Estimated from the count and the length of the numbers, never from a clock."""
_SECONDS_OF_CALLS = 3e-4
_PRODUCTS_PER_OUTCOME = 20
_STEPS_BETWEEN_CHECKS = 128
"""Of the range of floats. Over fewer steps, the ladder's fractions can afford to go beyond it."""


class SampledReturn:
    """At one precision. `rounding` is how far the inputs may be from the numbers meant."""

    def __init__(
        self, behaviour: Behaviour, signal: RewardSignal, horizon: int | None, rounding: float
    ) -> None:
        self._behaviour, self._signal, self._horizon = behaviour, signal, horizon
        self._formulas = formulas = behaviour.target
        self._process, self._numbers = formulas.process, formulas.numbers
        self._chain, self._discount = formulas.chain, formulas.process.discount
        self._lift = lift = formulas.numbers.lift
        self._rounding = lift(rounding)
        self._has_rounding = rounding > 0
        self._ended = episode_ends(behaviour.formulas)[:, None]
        self._ratios = behaviour.ratios * lift(~self._ended) + lift(self._ended)
        reachable = self._chain.structure.reachable[:, None]  # elsewhere an overflow is harmless
        self._kernel = self._chain.policy * self._ratios * lift(reachable)
        self._rewards = self._process.mean_of(signal)

    def _pays(self, reward: Working) -> Working:
        paid: Working = reward if self._signal is REWARD else self._signal.pays(reward)
        return paid

    @lazy
    def _values(self) -> Working:
        if self._horizon is None:
            return self._formulas.value_of(self._rewards)
        return last(self._backups())[1]

    @property
    def mean(self) -> Working:
        return self._values @ self._process.initial

    def _backups(self) -> Iterator[tuple[Working, Working]]:
        """The action values and values over 1, 2, ... steps, up to the horizon."""
        assert self._horizon is not None
        steps = islice(self._formulas.values_by_horizon(self._rewards), self._horizon)
        for done, (action_values, values) in enumerate(steps, 1):
            if not done & (done - 1):
                self._require_time(values, self._horizon, done)
            yield action_values, values

    def _require_time(self, latest: Working, horizon: int, done: int) -> None:
        each = operation_seconds(self._numbers, latest, 2 * horizon / done)
        products = _PRODUCTS_PER_OUTCOME * len(self._process.table.reward)
        if horizon * (products * each + _SECONDS_OF_CALLS) > MAX_SECONDS:
            raise LimitExceeded(
                f"horizon is {horizon:,}, and so many steps would take more than about "
                f"{MAX_SECONDS:.0f} seconds on this model. Shorten it or leave it out, or use a "
                "float model."
            )

    def _require_range(self, moments: Working, done: int) -> None:
        """Refuse at once if the start's moments have overflowed within so many steps."""
        if done % _STEPS_BETWEEN_CHECKS or is_finite(moments @ self._process.initial):
            return
        raise Inaccurate(
            f"second moments leave the range of floats within {done:,} steps. Shorten the horizon, "
            "bring the behaviour nearer to the target, or use mdp.exact()."
        )

    def _require_an_end(self, endless: Mask, estimator: str) -> None:
        if endless.any():
            structure = self._chain.structure
            place = structure.name_class(structure.classes[endless.argmax()])
            raise Undefined(
                f'the target may stay in {place} for ever, so the "{estimator}" estimate of a '
                "whole episode is biased or does not exist. Give a horizon, or choose "
                '"per_decision".'
            )

    def _sum_of_squares(self, squares: Working, among: Mask) -> Working:
        """Σ (γ²K)ⁿ of numbers that are 0 or more. Only what leads to one above 0 must converge."""
        lower, upper = (
            among & self._chain.structure.leading_to(among & (each > 0)) for each in limits(squares)
        )
        if (series := self._series(2, upper)).converges():
            return series.sum(squares * self._lift(upper))
        if self._series(2, lower).converges() is False:
            raise Infinite
        raise Undecided

    @lazy
    def _differs(self) -> Mask:
        """The states in which the two policies were meant to differ."""
        apart = surely_positive((self._ratios - 1) ** 2 - self._rounding**2)
        return np.asarray((apart & self._chain.played).any(axis=1))

    def _series(self, power: int, among: Mask) -> Series:
        """Of γᵏK for k = `power`, with no step out of the other states.

        A spectral radius that is 1 up to rounding has reached 1.
        """
        numbers, raised = self._numbers, None
        scales = self._lift(among[:, None]) * (self._discount**power if power else 1)
        weights = self._kernel * scales
        if self._has_rounding:
            raised = weights * (self._lift(self._differs[:, None]) * self._rounding + 1)
        return series_of(numbers, self._process.transitions, weights, self._chain.precision, raised)
