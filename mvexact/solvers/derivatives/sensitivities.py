"""What all derivatives are made of: state weights, advantages, and the policy's scores ψ.

For each quantity, ∇ = Σ w(s) π(a|s) A(s, a) ψ(s, a), where w is the discounted distribution and A
the advantage of the quantity's own reward: R, (R − J)² or R − λ(R − J)². J may be held fixed inside
that reward, because R − J has mean 0 (Eldowa 2021, equation 3.5).
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from mvexact.arithmetic.numbers import Working
from mvexact.arithmetic.systems import Array, Scalar, has_symbols, show
from mvexact.core.batches import largest_entry, read_evaluation
from mvexact.core.evaluation import Evaluation, evaluate
from mvexact.core.formulas import Formulas
from mvexact.core.quantities import QUANTITIES
from mvexact.errors import InvalidArgument, InvalidPolicy, Undefined
from mvexact.lazy import lazy
from mvexact.model.logits import LogitMap, logit_map
from mvexact.model.mdp import MDP
from mvexact.model.softmax import SoftmaxPolicy
from mvexact.model.validation import read_choice, without_mask

DIFFERENTIABLE = "objective", "mean_reward", "expected_return", "volatility"

_ENTRIES_AT_ONCE = 2**19


def read_scored_policy(
    mdp: MDP, policy: Any, risk_aversion: Any, scores: Any, tolerance: float, *others: Any
) -> tuple[Evaluation, Array | None]:
    """The evaluation, and the policy's stored features as `logit_map` takes them."""
    result = evaluate(mdp, policy, risk_aversion, tolerance=tolerance)
    result = read_evaluation(result, scores, *others)
    if scores is not None:
        scores = without_mask(scores, "scores", result.mdp.given_available, 1)
        scores = result.system.convert(scores, "scores")
        if scores.shape[:-1] != mdp.table.shape or not scores.size:
            raise InvalidArgument(
                f"scores has shape {scores.shape}; it must be ({mdp.n_states}, {mdp.n_actions}, K):"
                " the gradient of log π(a|s) for each pair."
            )
        return result, scores
    if not isinstance(policy, SoftmaxPolicy):
        raise InvalidPolicy(
            f"policy is {show(policy)}, which has no parameters. Pass a SoftmaxPolicy, or your "
            "own scores=, or use probability_gradient."
        )
    features = policy.compact_features
    result = read_evaluation(result, features)
    return result, None if features is None else result.system.convert(features, "features")


class Derivative:
    """One quantity, policy and risk aversion; with the policy's stored features."""

    def __init__(self, result: Evaluation, quantity: Any, features: Array | None = None) -> None:
        self.result, self.features = result, features
        self.quantity = read_choice(quantity, "quantity", DIFFERENTIABLE)
        self.feature_size = 1.0 if features is None else largest_entry(features)
        formulas = result.certify.formulas
        # Without features an action that is never taken counts too, and may lead anywhere.
        self.from_start = features is not None or np.array_equal(
            formulas.chain.played, formulas.process.available
        )
        self._levels: dict[Formulas, Sensitivity] = {}

    @property
    def count(self) -> int:
        """K."""
        states, actions = self.result.mdp.table.shape
        if self.features is None:
            return states * actions
        return int(self.features.shape[-1]) * (actions if self.features.ndim == 2 else 1)

    def at(self, formulas: Formulas) -> "Sensitivity":
        if formulas not in self._levels:
            self._levels[formulas] = Sensitivity(
                formulas, self.quantity, self.result.risk_aversion, self.features
            )
        return self._levels[formulas]

    def certify(self, name: str, formula: Callable[["Sensitivity"], Working], order: int) -> Array:
        """A formula whose size goes as this power of the features. A matrix is judged whole."""

        def natural_size(reward: float, horizon: float) -> float:
            size = QUANTITIES[self.quantity].natural_size(
                reward, horizon, self.result.risk_aversion
            )
            with np.errstate(all="ignore"):
                return float(size * np.float64(self.feature_size or 1) ** order)

        certified = self.result.certify(
            name,
            lambda formulas: formula(self.at(formulas)),
            natural_size,
            entrywise=order < 2,
            from_start=self.from_start,
        )
        return np.asarray(certified.result)


class Sensitivity:
    """A `Derivative` at one precision level. (S, A) arrays include the hidden state."""

    def __init__(
        self, formulas: Formulas, quantity: str, risk_aversion: Scalar, features: Array | None
    ) -> None:
        self.formulas, self.process, self.numbers = formulas, formulas.process, formulas.numbers
        self._quantity, self._features = quantity, features
        self._risk_aversion = risk_aversion if quantity == "objective" else 0
        if quantity != "expected_return":
            formulas.criterion.require_mean_reward("Pass quantity='expected_return'")
        elif not formulas.criterion.has_mean_reward:
            self._require_lasting_end()

    @lazy
    def weights(self) -> Working:
        """d; or at discount 1, the visits of one episode."""
        weights, scope = self.formulas.state_weights, self.formulas.from_start.chain.scope
        return weights if scope is None else weights * self.numbers.lift(scope)

    def _require_lasting_end(self) -> None:
        """Where the policy rests for ever, no other action may pay or lead back into the run."""
        process, structure = self.process, self.formulas.chain.structure
        resting = self.formulas.ended & structure.reachable
        pairs = process.table.pairs
        steps = resting[pairs // process.n_actions]
        leaving = steps & (
            (process.table.reward != 0) | ~self.formulas.ended[process.table.next_state]
        )
        if leaving.any():
            raise Undefined(
                "at discount 1 the expected return has no derivative here: the policy stays for "
                f"ever where it could take {process.mdp.name_pair(pairs[leaving.argmax()])}. "
                "Give that action a probability above 0, or use a discount below 1."
            )

    @lazy
    def occupancy(self) -> Working:
        return self.numbers.with_axes(self.weights, 1) * self.formulas.chain.policy

    @lazy
    def advantages(self) -> Working:
        formulas = self.formulas
        if self._quantity == "volatility":
            return formulas.volatility_advantage
        if self._quantity == "expected_return" and formulas.criterion.has_mean_reward:
            return formulas.advantage / self.process.one_minus_discount
        return formulas.transformed_advantage(self._risk_aversion)

    @property
    def half_curvature(self) -> Scalar:
        """The stored c in the Hessian's term 2c·∇J∇Jᵀ, which holding J fixed leaves out."""
        return -1 if self._quantity == "volatility" else self._risk_aversion

    @lazy
    def logit_map(self) -> LogitMap:
        policy = self.formulas.chain.stored_policy[: self.process.mdp.n_states]
        ranks = policy != 0 if has_symbols(policy) else policy
        return logit_map(self.numbers, self._features, ranks.argmax(axis=1), policy.shape[1])

    def scores_along(self, directions: Working) -> Working:
        """ψ·v, from (n, K) directions v to (n, S, A)."""
        logits = self.logit_map.logits(directions)
        if self.process.has_hidden_state:
            hidden = self.numbers.lift(np.zeros((len(logits), 1, logits.shape[2]), dtype=bool))
            logits = self.numbers.concatenate([logits, hidden], axis=1)
        return self.formulas.advantage_of(logits)

    def mean_times_scores(self, centred: Working) -> Working:
        """Σ w π x ψ for (..., S, A) arrays x whose mean under the policy is 0; (..., K)."""
        changes = self.process.visible(self.occupancy * centred, -2)
        pulled = self.logit_map.pull_back(changes.reshape(-1, *changes.shape[-2:]))
        return pulled.reshape((*changes.shape[:-2], -1))

    @lazy
    def gradient(self) -> Working:
        return self.mean_times_scores(self.advantages)

    def matrix(self, count: int, rows: Callable[[Working], Working]) -> Working:
        """(K, K), from a function of the scores of a few parameters at a time, (n, S, A)."""
        length = max(_ENTRIES_AT_ONCE // max(self.process.size * self.process.n_actions, count), 1)
        parts = []
        for start in range(0, count, length):
            units = np.arange(start, min(start + length, count))[:, None] == np.arange(count)
            parts.append(rows(self.scores_along(self.numbers.lift(units))))
        return self.numbers.concatenate(parts)
