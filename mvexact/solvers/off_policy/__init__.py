"""`off_policy`: what one policy's episodes say about another, and how noisily."""

import math
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from mvexact.arithmetic.numbers import Working
from mvexact.arithmetic.systems import Array, System, as_array, frozen, masked_entries
from mvexact.core.batches import read_evaluation
from mvexact.core.choice import MAX_HORIZON
from mvexact.core.evaluation import Evaluation, evaluate
from mvexact.core.formulas import Formulas
from mvexact.core.horizon import FiniteHorizon
from mvexact.core.precision import DEFAULT_TOLERANCE, Infinite
from mvexact.core.signals import REWARD, SQUARED_REWARD
from mvexact.docstrings import documenter
from mvexact.errors import InvalidArgument, Undefined
from mvexact.lazy import lazy
from mvexact.model.labelled import by_label
from mvexact.model.mdp import MDP, require_model
from mvexact.model.policies import read_policy
from mvexact.model.validation import read_choice, read_horizon
from mvexact.solvers.off_policy.behaviour import Behaviour, read_behaviour
from mvexact.solvers.off_policy.doubly_robust import DoublyRobust
from mvexact.solvers.off_policy.ordinary import Ordinary

ESTIMATORS = "ordinary", "per_decision", "doubly_robust"
QUANTITIES = "expected_return", "mean_reward", "mean_square_reward"
PARAMETERS = {
    "two_policies": """
        target, behaviour : array_like, SoftmaxPolicy or EpsilonGreedyPolicy
            The policy π whose values are wanted, and the policy b that acts, in any form that
            `evaluate` takes. Wherever π can lead, b must take each action that π takes.""",
    "importance_sampler": """
        estimator : {"per_decision", "ordinary", "doubly_robust"}
            With ρ = π/b: G = ρ(R + γG'); the return times all of its episode's ratios; or
            G = v(s) + ρ(R + γG' − q(s, a)), where v is the mean of q under π.""",
    "control_values": """
        action_values : array_like, optional
            (S, A): the q of "doubly_robust". Any q leaves the mean as it is.""",
}
documented = documenter(**PARAMETERS)

_ROUNDING_OF_INPUTS = 2.0**-49


class MeanAndVariance(NamedTuple):
    """Of one estimate. An infinite variance is `math.inf`."""

    mean: Any
    variance: Any


@documented
def off_policy(
    mdp: MDP, target: Any, behaviour: Any, *, tolerance: float = DEFAULT_TOLERANCE
) -> "OffPolicy":
    """The truth about estimating one policy's return from the episodes of another.

    Parameters
    ----------
    $mdp
    $two_policies
    $tolerance

    Returns
    -------
    OffPolicy
        `ratios`, `density_ratio`, and the `moments` of each importance-sampling estimator.

    Examples
    --------
    >>> bandit = MDP([[[1], [1]]], [[0, 1]], discount="1/2")
    >>> off = off_policy(bandit, [["1/4", "3/4"]], [["1/2", "1/2"]])
    >>> off.moments("per_decision", horizon=2)
    MeanAndVariance(mean=Fraction(9, 8), variance=Fraction(135, 128))
    >>> off_policy(bandit, [1], [["3/4", "1/4"]]).moments("per_decision").variance
    inf
    """
    require_model(mdp)
    result = evaluate(mdp, read_policy(mdp, target), tolerance=tolerance)
    return OffPolicy(result, behaviour)


class OffPolicy:
    """A target and a behaviour policy on one model. `target` is the target's `Evaluation`."""

    def __init__(self, target: Evaluation, behaviour: Any) -> None:
        behaviour = read_behaviour(target.mdp, behaviour, target.system)
        self.target = read_evaluation(target, behaviour)
        self.behaviour = read_behaviour(self.target.mdp, behaviour, self.target.system)
        formulas = self.target.certify.formulas
        self._beside(formulas).require_coverage(formulas.chain.structure.reachable)

    def __reduce__(self) -> tuple[Any, ...]:
        return OffPolicy, (self.target, self.behaviour)

    def _beside(self, formulas: Formulas) -> Behaviour:
        return Behaviour(formulas, self.behaviour)

    @lazy
    def ratios(self) -> Array:
        """(S, A): ρ = π/b, and 0 for an action that the behaviour never takes."""

        def formula(formulas: Formulas) -> Working:
            return formulas.process.visible(self._beside(formulas).ratios, -2)

        return frozen(self.target.certify("ratios", formula, lambda *_: 1.0).result)

    @lazy
    def density_ratio(self) -> Array:
        """(S, A): the target's occupancy over the behaviour's, and 0 where that is 0.

        At discount 1 it compares the visits of an episode.
        """

        def formula(formulas: Formulas) -> Working:
            behaviour, lift = self._beside(formulas), formulas.numbers.lift
            acting = behaviour.formulas.from_start
            seen = acting.visited & ~acting.ended
            weights = formulas.state_weights * lift(seen & formulas.visited)
            states = weights / (acting.state_weights * lift(seen) + lift(~seen))
            return formulas.process.visible(states.reshape(-1, 1) * behaviour.ratios, -2)

        found = self.target.certify(
            "density_ratio", formula, lambda *_: 1.0, from_start=True, non_negative=True
        )
        return frozen(found.result)

    @documented
    def moments(
        self,
        estimator: str = "per_decision",
        horizon: int | None = None,
        *,
        action_values: Any = None,
        quantity: str = "expected_return",
    ) -> MeanAndVariance:
        """The exact mean and variance of the estimate from one episode of the behaviour.

        The mean of n episodes has the same mean, and the variance over n.

        Parameters
        ----------
        $importance_sampler
        horizon : int, optional
            The most steps in an episode. Without one, the estimate sums the whole episode.
        $control_values
        quantity : {"expected_return", "mean_reward", "mean_square_reward"}
            What is estimated: Σ γᵗR; that over Σ γᵗ, which is J; or the same for R², which is
            ν² + J². The `action_values` guess at the sums of R or R², before any division.

        Returns
        -------
        MeanAndVariance
            `mean`, and `variance`, which is `math.inf` if it is infinite.
        """
        result = self.target
        control = read_control_values(result.mdp, estimator, action_values, result.system)
        is_square = read_choice(quantity, "quantity", QUANTITIES) == "mean_square_reward"
        is_total, horizon = quantity == "expected_return", read_horizon(horizon, most=MAX_HORIZON)
        if horizon is None:
            self._require_limit(is_total)
        rounding = _ROUNDING_OF_INPUTS * (result.system is System.FLOAT)

        kind = Ordinary if estimator == "ordinary" else DoublyRobust
        signal = SQUARED_REWARD if is_square else REWARD
        estimate = cache(lambda formulas: kind(self._beside(formulas), signal, horizon, rounding))

        def share(formulas: Formulas) -> Working | int:
            """1/Σ γᵗ, unless the total is wanted."""
            criterion = formulas.criterion if horizon is None else FiniteHorizon(horizon)
            return 1 if is_total else criterion.first_weight(formulas.process)

        def mean(formulas: Formulas) -> Working:
            return estimate(formulas).mean * share(formulas)

        def variance(formulas: Formulas) -> Working:
            known = estimate(formulas)
            total = known.variance() if isinstance(known, Ordinary) else known.variance(control)
            return total * share(formulas) ** 2

        def size(reward: float, steps: float) -> float:
            paid = reward * reward if is_square else reward
            return paid * min(steps, horizon or steps) if is_total else paid

        first = result.certify("the mean", mean, size, from_start=True).result
        try:
            second = result.certify(
                "the variance",
                variance,
                lambda *at: size(*at) * size(*at),
                from_start=True,
                non_negative=True,
            ).result
        except Infinite:
            second = math.inf
        return MeanAndVariance(first, second)

    def _require_limit(self, is_total: bool) -> None:
        if self.target.system is System.SYMBOLIC:
            raise Undefined(
                "without a horizon, whether the variance is finite depends on the symbols. Give a "
                "horizon, or substitute numbers for them."
            )
        if not is_total:
            self.target.certify.formulas.criterion.require_mean_reward("Give a horizon")

    def __repr__(self) -> str:
        mdp = self.target.mdp
        return f"<OffPolicy: two policies on {mdp.n_states:,} states and {mdp.n_actions:,} actions>"


def read_control_values(mdp: MDP, estimator: Any, action_values: Any, system: System) -> Array:
    """The stored (S, A) q of an estimator, which is 0 unless it is the doubly robust one."""
    try:
        needs_values = read_choice(estimator, "estimator", ESTIMATORS) == "doubly_robust"
    except InvalidArgument as error:
        raise InvalidArgument(
            f"{error} For any other, such as weighted or marginalised importance sampling, write "
            "it as a function of episodes: mv.expectation gives its exact mean and variance."
        ) from None
    if needs_values and action_values is None:
        raise InvalidArgument(
            'the "doubly_robust" estimator needs action_values=, an (S, A) guess at Q.'
        )
    if action_values is None:
        return system.zeros(mdp.table.shape)
    if not needs_values:
        raise InvalidArgument(
            f'the "{estimator}" estimator uses no action_values. Leave them out, or choose '
            '"doubly_robust".'
        )
    given = by_label(action_values, "action_values", mdp.states, mdp.actions)
    values = as_array(given, "action_values", drops_mask=True)
    if values.shape != mdp.table.shape:
        raise InvalidArgument(
            f"action_values has shape {values.shape}; give {mdp.table.shape}, one for each state "
            "and action."
        )
    masked = masked_entries(given, "action_values", mdp.given_available)
    return system.convert(np.where(mdp.available & ~masked, values, 0), "action_values")
