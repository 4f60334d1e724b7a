"""The variance of ordinary importance sampling.

Its estimate is WG, for the product W of all the ratios, so it needs m_k = E[W²Gᵏ] for k = 0, 1, 2.
"""

import numpy as np

from mvexact.arithmetic.numbers import Working
from mvexact.arithmetic.ordering import radius, surely_positive
from mvexact.arithmetic.systems import Array, Mask
from mvexact.core.precision import Infinite, Undecided
from mvexact.core.process import Steps
from mvexact.lazy import lazy
from mvexact.linalg.series import Series
from mvexact.model.table import mask_of
from mvexact.solvers.off_policy.estimates import SampledReturn


class Ordinary(SampledReturn):
    def variance(self) -> Working:
        squares = self._for_ever() if self._horizon is None else self._up_to(self._horizon)
        return squares @ self._process.initial - self.mean**2

    @lazy
    def _after_payment(self) -> Mask:
        """The states that a run may be in once it has been paid."""
        steps, structure = self._chain.steps, self._chain.structure
        paying = (steps.stored_reward != 0) & self._formulas.visited[steps.state]
        return structure.reached_from(self._among(steps.next_state[paying]))

    def _up_to(self, horizon: int) -> Working:
        process = self._process
        moments = self._lift(np.eye(3, 1, dtype=bool).repeat(process.size, axis=1))
        # m_0 and m_1 count only after a payment, and elsewhere may overflow long before m_2.
        counts = np.stack([self._after_payment] * 2 + [np.ones(process.size, dtype=bool)])
        kernels = self._kernel * self._lift(counts[..., None])

        def earlier(step: Steps) -> Working:
            return self._shifted(moments[:, step.next_state], self._pays(step.reward))

        for done in range(1, horizon + 1):
            if process.has_random_rewards:
                by_action = process.expect(earlier)
            else:
                by_action = self._shifted(process.transitions.expect(moments), self._rewards)
            moments = self._numbers.inner(kernels, by_action)
            self._require_range(moments, done)
        return moments[2]

    def _shifted(self, later: Working, paid: Working) -> Working:
        """E[W²(paid + γG)ᵏ] for k = 0, 1, 2, from the rows E[W²Gᵏ]."""
        ahead = later[1] * self._discount
        first = paid * later[0] + ahead
        return self._numbers.stack(
            [later[0], first, paid * (first + ahead) + later[2] * self._discount**2]
        )

    def _for_ever(self) -> Working:
        """W² multiplies what has been paid with no discount, so from there m_0 must be finite."""
        steps, visited, lift = self._chain.steps, self._formulas.visited, self._lift
        rewards = self._pays(steps.reward)
        structure, paid = self._chain.structure, self._after_payment
        settled = structure.closed & ~np.isin(structure.classes, structure.classes[self._differs])
        endless = structure.closed & ~settled
        series = self._series(0, paid & ~settled)
        if (paid & endless).any() or not _converges(series):
            if self._process.mdp.discount != 0:
                rewards, paid = self._without_potential(rewards, paid)
            self._require_an_end(paid & endless, "ordinary")
            if not _converges(series := self._series(0, paid & ~settled)):
                raise Infinite
        weights = steps.probability * self._ratios[steps.state, steps.action]
        weights = weights * lift(paid[steps.next_state])
        moments = [series.sum(lift(settled)), *[lift(paid) * 0] * 2]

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
        sizes = self._pays(lift(abs(steps.stored_reward)))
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

    def _among(self, states: Array) -> Mask:
        return mask_of(states, self._process.size)


def _converges(series: Series) -> bool:
    if (verdict := series.converges()) is None:
        raise Undecided
    return verdict
