"""The exact mean and covariance of the actor's batch (Eldowa 2021, Algorithm 5.1, step 3).

The batch averages δψ along a chain that follows the policy with probability γ, and otherwise
restarts, so that its law tends to d. After termination it waits in the hidden state, where ψ = 0.
δ uses the state that the action led to. With `restart_in_td_error` it uses the state after the
possible restart, as Xu, Wang and Liang (2020) do, which over-weights the immediate reward.
"""

from functools import partial
from typing import Any

import numpy as np

from mvexact.arithmetic.numbers import Working
from mvexact.arithmetic.systems import Array
from mvexact.core.criteria import tail_value
from mvexact.core.formulas import Formulas
from mvexact.core.signals import RewardSignal, transformed_reward
from mvexact.linalg.jump_systems import JumpSystem, Schedule
from mvexact.model.features import read_features, read_value_coefficients, require_entries
from mvexact.model.mdp import MDP
from mvexact.model.softmax import SoftmaxPolicy
from mvexact.model.validation import read_distribution, read_positive
from mvexact.theory.arguments import read_derivative, read_size, read_vector
from mvexact.theory.interface import public
from mvexact.theory.sampling.fixed_point import FixedPoint
from mvexact.theory.sampling.gradient import gradient_size
from mvexact.theory.sampling.moments import (
    MAX_STEP_ENTRIES,
    RECURSION_TOLERANCE,
    LinearEstimator,
    Moments,
    Recursion,
)
from mvexact.theory.sampling.rounding import Unrounded, certify_whole


@public
def actor_direction(
    mdp: MDP,
    policy: SoftmaxPolicy,
    features: Any,
    risk_aversion: Any = 0,
    *,
    coefficients: Any = None,
    mean_reward: Any = None,
    restart_in_td_error: bool = False,
) -> Array:
    """E_d[δψ]: where an endless batch points. With an exact critic and the true J, that is ∇η.

    Parameters
    ----------
    $mdp
    $softmax
    $features
    $risk_aversion
    $critic_estimates
    $restart_in_td_error

    Returns
    -------
    ndarray
        One entry for each parameter of the policy.
    """
    actor = _Actor(mdp, policy, features, risk_aversion, coefficients, mean_reward)
    return actor.direction(restart_in_td_error)


@public
def actor_moments(
    mdp: MDP,
    policy: SoftmaxPolicy,
    features: Any,
    risk_aversion: Any = 0,
    *,
    batch_size: int,
    coefficients: Any = None,
    mean_reward: Any = None,
    first_distribution: Any = None,
    restart_in_td_error: bool = False,
    tolerance: float = RECURSION_TOLERANCE,
) -> Moments:
    """The moments of one batch's estimate, with the target ∇η.

    Unless the first state is drawn from d, the mean misses `actor_direction` by O(1/batch_size).

    Parameters
    ----------
    $mdp
    $softmax
    $features
    $risk_aversion
    $batch_size
    $critic_estimates
    first_distribution : array_like, optional
        (S,): the distribution of the batch's first state. By default it is the model's start.
    $restart_in_td_error
    $recursion_tolerance

    Returns
    -------
    $moments
    """
    actor = _Actor(mdp, policy, features, risk_aversion, coefficients, mean_reward)
    batch_size = read_size(batch_size, "batch_size")
    tolerance = read_positive(tolerance, "tolerance")
    evaluation, first = actor.evaluation, mdp.initial_weights
    if first_distribution is not None:
        first = read_vector(evaluation, first_distribution, "first_distribution", "a probability")
        first = read_distribution(first, evaluation.system, "first_distribution")
    recursion = Recursion(partial(actor.jump_system, first, batch_size, restart_in_td_error))
    target = certify_whole(evaluation, "the gradient", actor.gradient, actor.natural_size)
    unrounded = Unrounded(evaluation, actor.gradient)
    estimator = LinearEstimator(evaluation, [recursion], target, unrounded, actor.natural_size)
    return estimator.moments(actor.direction(restart_in_td_error), tolerance)


def _given_values(features: Array, coefficients: Array, formulas: Formulas) -> Working:
    lift = formulas.numbers.lift
    return lift(formulas.process.padded(features, 0)) @ lift(coefficients)


class _Actor:
    """Checked, stored arguments."""

    def __init__(
        self,
        mdp: MDP,
        policy: Any,
        features: Any,
        risk_aversion: Any,
        coefficients: Any,
        mean_reward: Any,
    ) -> None:
        self.derivative = read_derivative(mdp, policy, risk_aversion)
        self.evaluation = self.derivative.result
        self.natural_size = partial(gradient_size, self.derivative)
        system = self.evaluation.system
        stored = read_features(mdp, features, system)
        if coefficients is None:
            self._values = FixedPoint(self.evaluation, features).values
        else:
            coefficients = read_value_coefficients(
                mdp, stored, coefficients, "coefficients", system
            )
            self._values = partial(_given_values, stored, coefficients)
        self.estimate = None if mean_reward is None else system.scalar(mean_reward, "mean_reward")
        """Ĵ, or None for the true J."""

    def _critic(self, formulas: Formulas) -> tuple[RewardSignal, Working]:
        """The reward transformed with Ĵ, and the critic's values; the hidden state's is known."""
        process, lift = formulas.process, formulas.numbers.lift
        centre = formulas.mean_reward if self.estimate is None else lift(self.estimate)
        signal = transformed_reward(lift(self.evaluation.risk_aversion), centre)
        tail = tail_value(signal.after_termination(), process.discount)
        return signal, self._values(formulas) + lift(process.hidden) * tail

    def gradient(self, formulas: Formulas) -> Working:
        return self.derivative.at(formulas).gradient

    def direction(self, restart_in_td_error: bool) -> Array:
        def formula(formulas: Formulas) -> Working:
            process, (signal, values) = formulas.process, self._critic(formulas)
            # A restart state does not depend on the action, so it drops out like φ(s)·ω.
            later = process.discount * values if restart_in_td_error else values
            backup = process.backup(process.mean_of(signal), later)
            return self.derivative.at(formulas).mean_times_scores(formulas.advantage_of(backup))

        return certify_whole(self.evaluation, "the actor's direction", formula, self.natural_size)

    def jump_system(
        self,
        first: Array,
        batch_size: int,
        restart_in_td_error: bool,
        formulas: Formulas,
        centre: Array,
    ) -> JumpSystem:
        """z = (1, the running sum of (δψ − centre)/B)."""
        process, numbers, steps = formulas.process, formulas.numbers, formulas.chain.steps
        lift, count = numbers.lift, len(steps.state)
        # Each step comes once as itself, and once for each restart that δ can tell apart.
        restarts = np.array([process.size])
        shares = process.one_minus_discount * lift(np.ones(1, dtype=int))
        if restart_in_td_error:
            restarts = np.flatnonzero(process.initial_weights != 0)
            shares = process.one_minus_discount * process.initial[restarts]
        require_entries((count, len(restarts), len(centre)), "the steps", MAX_STEP_ENTRIES)
        step = np.concatenate([np.arange(count), np.arange(count).repeat(len(restarts))])
        state, next_state = steps.state[step], np.append(steps.next_state, np.tile(restarts, count))
        restarting = (steps.probability[:, None] * shares).reshape(-1)

        signal, values = self._critic(formulas)
        seen = next_state if restart_in_td_error else steps.next_state[step]
        errors = signal.pays(steps.reward)[step] + process.discount * values[seen] - values[state]
        scores = self.derivative.at(formulas).scores_along(lift(np.eye(len(centre), dtype=bool)))
        scores = scores[:, state, steps.action[step]].T
        push = (errors[:, None] * scores - lift(centre)) / lift(batch_size)
        constant = lift(np.arange(1 + len(centre)) == 0)
        return JumpSystem(
            numbers,
            Schedule(batch_size, 1, np.arange(len(constant))),
            state,
            next_state,
            numbers.concatenate([process.discount * steps.probability, restarting]),
            restart=process.initial,
            push=numbers.concatenate([0 * push[:, :1], push], 1),
            pull=constant[None],
            first_state=numbers.distribution(process.padded(first)),
            first_moments=constant[:, None] * constant,
        )
