"""The moments of one episode's importance-sampled estimate of Σ γᵗ·signal(R_t).

Means follow a Bellman equation under π, and second moments one under K = (π²/b)·p. The rows of K
sum to 1 or more, so without a horizon its series may diverge.

The doubly robust estimate is G = v(s) + ρ(R + γG' − q(s, a)), and per-decision is its case q = 0.
Its variance is c + γ²K·Var(G'), where c ≥ 0 is the variance that the first step adds. The ordinary
estimate is WG, for the product W of all the ratios, so it needs m_k = E[W²Gᵏ] for k = 0, 1, 2.
"""

from collections.abc import Iterator
from itertools import islice

import numpy as np

from mvexact.arithmetic.costs import operation_seconds
from mvexact.arithmetic.numbers import Working
from mvexact.arithmetic.ordering import limits, radius, surely_positive
from mvexact.arithmetic.systems import Array, Mask
from mvexact.core.precision import Infinite, Undecided
from mvexact.core.process import Steps
from mvexact.core.signals import RewardSignal
from mvexact.errors import LimitExceeded, Undefined
from mvexact.lazy import lazy
from mvexact.linalg.series import Series, series_of
from mvexact.model.table import mask_of
from mvexact.solvers.off_policy.behaviour import Behaviour, episode_ends

MAX_SECONDS = 60.0
"""Estimated from the count and the length of the numbers, never from a clock."""
_SECONDS_OF_CALLS = 3e-4
_PRODUCTS_PER_OUTCOME = 20


class Variances:
    """At one precision. `rounding` is how far the inputs may be from the numbers meant."""

    def __init__(
        self, behaviour: Behaviour, signal: RewardSignal, horizon: int | None, rounding: float
    ) -> None:
        self._behaviour, self._signal, self._horizon = behaviour, signal, horizon
        self._formulas = formulas = behaviour.target
        self._process, self._numbers, self._chain = (
            formulas.process,
            formulas.numbers,
            formulas.chain,
        )
        self._discount, self._lift = self._process.discount, self._numbers.lift
        self._rounding, self._ended = (
            self._lift(rounding),
            episode_ends(behaviour.formulas)[:, None],
        )
        self._ratios = behaviour.ratios * self._lift(~self._ended) + self._lift(self._ended)
        self._kernel = self._chain.policy * self._ratios
        self._rewards = self._process.mean_of(signal)

    @lazy
    def _values(self) -> Working:
        if self._horizon is None:
            return self._formulas.value_of(self._rewards)
        for _, values in self._backups():  # noqa: B007 (the last one is wanted)
            pass
        return values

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

    def doubly_robust(self, action_values: Array) -> Working:
        """For a stored (S, A) q."""
        process, numbers = self._process, self._numbers
        action_values = process.padded(action_values, 0)
        used = self._chain.played & ~self._ended & (action_values != 0)
        control = self._lift(action_values) * self._lift(used)
        if self._horizon is None:
            idle = self._formulas.ended & self._formulas.visited  # no discount fades q there
            self._require_an_end(idle & used.any(axis=1), "doubly_robust")
            backup = process.backup(self._rewards, self._values)
            added = self._added_variance(backup, self._values, control)
            steps = self._chain.steps
            noisy = used.any(axis=1) | self._among(steps.state[steps.stored_reward != 0])
            variances = self._sum_of_squares(
                added, self._formulas.visited & self._chain.structure.leading_to(noisy)
            )
        else:
            variances = later = process.initial * 0
            for backup, values in self._backups():
                inherited = numbers.inner(self._kernel, process.transitions.expect(variances))
                added = self._added_variance(backup, later, control)
                variances, later = added + self._discount**2 * inherited, values
        return (variances + (self._values - self.mean) ** 2) @ process.initial

    def _require_an_end(self, endless: Mask, estimator: str) -> None:
        if endless.any():
            structure = self._chain.structure
            place = structure.name_class(structure.classes[endless.argmax()])
            raise Undefined(
                f'the target may stay in {place} for ever, so the "{estimator}" estimate of a '
                "whole episode is biased or does not exist. Give a horizon, or choose "
                '"per_decision".'
            )

    def _added_variance(self, backup: Working, later: Working, control: Working) -> Working:
        """c: what the choice of the action adds, and then its outcome."""
        numbers, behaviour, ahead = self._numbers, self._behaviour.chain, later * self._discount

        def square(step: Steps) -> Working:
            paid: Working = self._signal.pays(step.reward)
            return (paid + ahead[step.next_state] - backup[step.state, step.action]) ** 2

        gains = self._ratios * (backup - control)
        choice = behaviour.average((gains - numbers.with_axes(behaviour.average(gains), 1)) ** 2)
        return choice + numbers.inner(self._kernel, self._process.expect(square))

    def ordinary(self) -> Working:
        squares = self._ordinary_for_ever() if self._horizon is None else self._ordinary_up_to()
        return squares @ self._process.initial - self.mean**2

    def _ordinary_up_to(self) -> Working:
        moments = self._lift(np.eye(3, 1, dtype=bool).repeat(self._process.size, axis=1))

        def earlier(step: Steps) -> Working:
            return self._shifted(moments[:, step.next_state], self._signal.pays(step.reward))

        for _ in self._backups():
            moments = self._numbers.inner(self._kernel, self._process.expect(earlier))
        return moments[2]

    def _shifted(self, later: Working, paid: Working) -> Working:
        """E[W²(paid + γG)ᵏ] for k = 0, 1, 2, from the rows E[W²Gᵏ]."""
        ahead = later[1] * self._discount
        first = paid * later[0] + ahead
        return self._numbers.stack(
            [later[0], first, paid * (first + ahead) + later[2] * self._discount**2]
        )

    def _ordinary_for_ever(self) -> Working:
        """W² multiplies what has been paid with no discount, so from there m_0 must be finite."""
        steps, visited, lift = self._chain.steps, self._formulas.visited, self._lift
        rewards = self._signal.pays(steps.reward)
        paying = (steps.stored_reward != 0) & visited[steps.state]
        paid = self._chain.structure.reached_from(self._among(steps.next_state[paying]))
        structure = self._chain.structure
        settled = structure.closed & ~np.isin(structure.classes, structure.classes[self._differs])
        endless = structure.closed & ~settled
        if (paid & endless).any() or not self._converges(0, paid & ~settled):
            if self._process.mdp.discount != 0:
                rewards, paid = self._without_potential(rewards, paid)
            self._require_an_end(paid & endless, "ordinary")
            if not self._converges(0, paid & ~settled):
                raise Infinite
        weights = steps.probability * self._ratios[steps.state, steps.action]
        weights = weights * lift(paid[steps.next_state])
        moments = [self._series(0, paid & ~settled).sum(lift(settled)), *[lift(paid) * 0] * 2]

        def backup(k: int) -> Working:
            terms = self._shifted(self._numbers.stack(moments)[:, steps.next_state], rewards)
            return self._numbers.scatter(weights * terms[k], steps.state, len(paid))

        live = paid & ~self._formulas.ended
        for k in (1, 2):
            moments[k] = self._series(k, live).sum(backup(k) * lift(live))
        unpaid = visited & ~paid & self._chain.structure.leading_to(paid)
        return moments[2] + self._sum_of_squares(backup(2), unpaid)

    def _without_potential(self, rewards: Working, paid: Mask) -> tuple[Working, Mask]:
        """Rewards with the same return, and the fewer states before which those pay anything.

        On some states, every way there has paid γᵗφ(s) by time t, as under potential-based shaping.
        Adding φ(s) − γφ(s') to each reward puts that payment off until a run leaves them.
        """
        steps, visited, lift = self._chain.steps, self._formulas.visited, self._lift
        roots = visited & ~paid | (self._process.initial_weights != 0)
        sizes = self._signal.pays(lift(abs(steps.stored_reward)))
        sums = self._along_a_tree(self._numbers.stack([rewards, sizes]), roots)
        gaps = sums[0][steps.state] + rewards - self._discount * sums[0][steps.next_state]
        noise = self._rounding * (sums[1][steps.state] + sizes + sums[1][steps.next_state])
        excess = gaps**2 - noise**2
        clashes = (surely_positive(excess) | ~np.isfinite(radius(excess))) & visited[steps.state]
        paid = (
            self._chain.structure.reached_from(self._among(steps.next_state[clashes]))
            | self._formulas.ended
        )
        potential = sums[0][np.where(paid, roots.argmax(), np.arange(len(paid)))]
        shaped = potential[steps.state] + rewards - self._discount * potential[steps.next_state]
        return shaped, paid & visited

    def _along_a_tree(self, rewards: Working, roots: Mask) -> Working:
        """φ with γφ(s') = φ(s) + reward along shortest ways from the roots, where it is 0."""
        steps, depths = self._chain.steps, self._chain.structure.steps_from(roots)
        inner = np.isfinite(depths) & ~roots
        onward = np.flatnonzero(depths[steps.state] + 1 == depths[steps.next_state])
        arrivals = np.zeros(len(roots), dtype=np.int64)
        arrivals[steps.next_state[onward]] = onward
        parents = np.where(inner, steps.state[arrivals], np.arange(len(roots)))
        factors = self._lift(inner) / self._discount
        sums = rewards[:, arrivals] * factors
        for _ in range(int(depths[inner].max(initial=0)).bit_length()):
            sums, factors = sums + factors * sums[:, parents], factors * factors[parents]
            parents = parents[parents]
        return sums

    def _sum_of_squares(self, squares: Working, among: Mask) -> Working:
        """Σ (γ²K)ⁿ of numbers that are 0 or more. Only what leads to one above 0 must converge."""
        lower, upper = (
            among & self._chain.structure.leading_to(among & (each > 0)) for each in limits(squares)
        )
        if self._verdict(2, upper):
            return self._series(2, upper).sum(squares * self._lift(upper))
        if self._verdict(2, lower) is False:
            raise Infinite
        raise Undecided

    @lazy
    def _differs(self) -> Mask:
        """The states in which the two policies were meant to differ."""
        apart = surely_positive((self._ratios - 1) ** 2 - self._rounding**2)
        return np.asarray((apart & self._chain.played).any(axis=1))

    def _series(self, power: int, among: Mask, margin: Working | int = 1) -> Series:
        """Of γᵏK for k = `power`, with no step out of the other states."""
        scales = self._lift(among) * margin * (self._discount**power if power else 1)
        weights = self._kernel * self._numbers.with_axes(scales, 1)
        return series_of(self._numbers, self._process.transitions, weights)

    def _verdict(self, power: int, among: Mask) -> bool | None:
        """Whether it converges. A spectral radius that is 1 up to rounding has reached 1."""
        margin = self._lift(self._differs) * self._rounding + 1
        return self._series(power, among, margin).converges()

    def _converges(self, power: int, among: Mask) -> bool:
        if (verdict := self._verdict(power, among)) is None:
            raise Undecided
        return verdict

    def _among(self, states: Array) -> Mask:
        return mask_of(states, self._process.size)
