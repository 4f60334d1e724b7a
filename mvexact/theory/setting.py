"""The constants that every bound takes from the model, and the hypotheses that all share."""

from collections.abc import Callable
from typing import Any

import numpy as np

from mvexact.arithmetic.systems import Array, Mask, Scalar, System, show
from mvexact.core.criteria import criterion_of
from mvexact.core.precision import DEFAULT_TOLERANCE, SCALE_FLOOR
from mvexact.core.quantities import transformed_size
from mvexact.errors import HypothesisFails, InvalidArgument, Undefined
from mvexact.model.features import read_state_weights
from mvexact.model.mdp import MDP
from mvexact.model.validation import read_count
from mvexact.solvers.approximation import visit_weights
from mvexact.theory.arguments import evaluate_one
from mvexact.theory.reals import Real, above, interval, is_narrow, power, real, reals
from mvexact.theory.records import SOUND, Bound, Certainty, Constant


class Setting:
    """One policy on one model. Nothing is solved until a bound asks for a true value."""

    def __init__(self, mdp: MDP, policy: Any, risk_aversion: Any = 0) -> None:
        self.mdp = mdp
        self.result = result = evaluate_one(mdp, policy, risk_aversion)
        if result.system is System.SYMBOLIC:
            raise Undefined("a bound compares numbers; substitute a number for each symbol.")
        if not criterion_of(mdp).has_mean_reward:
            raise HypothesisFails(
                "the hypothesis γ < 1 fails: the discount is 1, and these bounds divide by 1 − γ. "
                "Use mdp.replace(discount=...)."
            )
        self.taken: Mask = (result.policy != 0).ravel().repeat(mdp.table.counts)
        """The outcomes of the actions that the policy may take."""
        self.largest_reward = real(abs(mdp.table.reward[self.taken]).max())
        self.discount = real(mdp.unrounded_discount)
        if isinstance(mdp.discount, float):  # so that a float model's constants are all floats
            self.discount = interval(self.discount)
        self.one_minus_discount = 1 - self.discount
        self.risk_aversion = real(result.risk_aversion)
        self.constants: dict[str, Constant] = {}

    def note(
        self,
        symbol: str,
        number: Real,
        certainty: Certainty = Certainty.EXACT,
        rounded: Callable[[Real], Scalar] = above,
    ) -> Real:
        """Show a constant with the bound, `rounded` to the side on which the bound stays true."""
        if certainty is Certainty.EXACT and not is_narrow(number):
            certainty = SOUND
        self.constants[symbol] = Constant(rounded(number), certainty)
        return number

    def note_moment(self, symbol: str, moment: Scalar, degree: int) -> Real:
        """Show one of `mean_reward_moments`, of that degree in the rewards, with its error."""
        return self.note(symbol, real(moment, promised_error(moment, self.largest_reward**degree)))

    @property
    def largest_value(self) -> Real:
        """At least the natural size of V^λ."""
        limits = self.largest_reward, 1 / self.one_minus_discount, self.risk_aversion
        return real(transformed_size(*(float(interval(each)) for each in limits)))

    @property
    def reward_limit(self) -> Real:
        """Rmax, over the rewards that can occur and not over their means."""
        return self.note("Rmax", self.largest_reward)

    @property
    def transformed_limit(self) -> Real:
        """Rλmax = Rmax + 4λRmax², which bounds |R − λ(R − y)²| for every |y| ≤ Rmax."""
        R = self.reward_limit
        return self.note("Rλmax", R + 4 * self.risk_aversion * R * R)

    def require_continuing(self) -> None:
        table = self.mdp.table
        if (ends := table.terminated & self.taken).any():
            raise HypothesisFails(
                "the hypothesis of a continuing task fails: "
                f"{self.mdp.name_pair(table.pairs[ends.argmax()])} can end the episode, and the "
                "stationary distribution then lies outside the model's states. td_moments and "
                "actor_moments give exact errors for episodic tasks too."
            )

    def tail(self, horizon: Any) -> Real:
        """u = γ^horizon: the share of the return that truncation drops."""
        return self.note("γ^T", power(self.discount, read_count(horizon, "horizon")))

    def truth(self, name: str) -> Any:
        """An attribute of the evaluation, as reals that surely hold its true value."""
        stored, error = getattr(self.result, name), self.result.error_bound(name)
        return reals(stored, error) if np.ndim(stored) else real(stored, error)

    def read_number(self, value: Any, name: str) -> Real:
        return real(self.mdp.system.scalar(value, name))

    def read_weights(self, state_weights: Any) -> Array:
        """Stored weights that need not sum to 1; by default those of TD."""
        if state_weights is not None:
            return read_state_weights(self.mdp, state_weights)
        return visit_weights(self.result)

    def read_failure_probability(self, value: Any) -> Scalar:
        chance = self.mdp.system.scalar(value, "failure_probability")
        if not 0 < chance <= 1:
            raise InvalidArgument(
                f"failure_probability is {show(value)}; it must be above 0 and at most 1."
            )
        return chance

    def bound(
        self,
        quantity: str,
        source: str,
        terms: dict[str, Real],
        sharper: bool = False,
        chance: Scalar = 0,
        authors: str = "Eldowa 2021",
    ) -> Bound:
        credit = f"{'sharper than ' if sharper else ''}{authors}, {source}"
        stored = {name: above(term) for name, term in terms.items()}
        return Bound(quantity, stored, credit, dict(self.constants), chance)


def promised_error(stored: Any, natural_size: Real) -> float:
    """The most that a solver's result can be off, given a limit on its natural size."""
    if np.asarray(stored).dtype == object:
        return 0
    return DEFAULT_TOLERANCE * max(
        float(np.abs(stored).max()), SCALE_FLOOR * float(interval(natural_size))
    )


def normalised(weights: Array) -> Array:
    """Stored weights as reals that sum to 1."""
    shares = reals(weights)
    return np.asarray(shares / shares.sum())
