"""The exact mean and covariance of the actor's batch (Eldowa 2021, Algorithm 5.1, step 3).

The batch averages δψ along a chain that follows the policy with probability γ, and otherwise
restarts, so that its law tends to d. After termination it waits in the hidden state, where ψ = 0.
δ uses the state that the action led to. With `restart_in_td_error` it uses the state after the
possible restart, as Xu, Wang and Liang (2020) do, which over-weights the immediate reward.
"""

from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np

from mvexact.arithmetic.numbers import Working
from mvexact.arithmetic.systems import Array, Scalar, System, frozen
from mvexact.core.evaluation import Evaluation
from mvexact.core.formulas import Formulas
from mvexact.core.quantities import transformed_size
from mvexact.core.signals import REWARD, squared_deviation
from mvexact.errors import InvalidArgument
from mvexact.model.features import read_features, require_entries
from mvexact.model.mdp import MDP
from mvexact.model.softmax import SoftmaxPolicy
from mvexact.model.validation import read_coefficients, read_distribution, read_positive
from mvexact.solvers.approximation import td_fixed_point
from mvexact.solvers.derivatives import gradient
from mvexact.theory.sampling.arguments import evaluate_softmax, finest_formulas, read_size
from mvexact.theory.sampling.jumps import Jumps, Schedule
from mvexact.theory.sampling.moments import (
    MAX_STEP_ENTRIES,
    RECURSION_TOLERANCE,
    Moments,
    moments_of,
)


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

    The critic's `coefficients` are by default its fixed point, and `mean_reward` is by default J.
    """
    actor = _Actor.read(mdp, policy, features, risk_aversion, coefficients, mean_reward)
    return actor.direction(restart_in_td_error)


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

    Its first state is drawn from `first_distribution`, by default the model's start. Unless that is
    d, the mean misses `actor_direction` by O(1/batch_size). `tolerance` is as in `td_moments`.
    """
    actor = _Actor.read(mdp, policy, features, risk_aversion, coefficients, mean_reward)
    batch_size, tolerance = (
        read_size(batch_size, "batch_size"),
        read_positive(tolerance, "tolerance"),
    )
    evaluation, first = actor.evaluation, mdp.initial_weights
    if first_distribution is not None:
        first = evaluation.system.convert(first_distribution, "first_distribution")
        if first.shape != (mdp.n_states,):
            raise InvalidArgument(
                f"first_distribution has shape {first.shape}; give a probability for each of the "
                f"{mdp.n_states} states."
            )
        first = read_distribution(first, evaluation.system, "first_distribution")
    centre = actor.direction(restart_in_td_error)
    jumps = actor.jumps(centre, first, batch_size, restart_in_td_error)
    schedule = Schedule(batch_size, 1, np.arange(1 + len(centre)))
    target = gradient(mdp, policy, risk_aversion)
    return moments_of(jumps, schedule, centre, target, actor.natural_size(), tolerance)


@dataclass(frozen=True)
class _Actor:
    """Checked, stored arguments."""

    evaluation: Evaluation
    policy_features: Array
    features: Array
    coefficients: Array
    mean_reward: Scalar | None

    @staticmethod
    def read(
        mdp: MDP,
        policy: Any,
        features: Any,
        risk_aversion: Any,
        coefficients: Any,
        mean_reward: Any,
    ) -> "_Actor":
        evaluation = evaluate_softmax(mdp, policy, risk_aversion)
        system = evaluation.system
        evaluation.mean_reward  # noqa: B018 (refuses a discount of 1)
        features = read_features(mdp, features, system)
        if coefficients is None:
            coefficients = td_fixed_point(evaluation, features).coefficients
        return _Actor(
            evaluation,
            system.convert(policy.features, "features"),
            features,
            read_coefficients(coefficients, (features.shape[1],), "coefficients", system),
            None if mean_reward is None else system.scalar(mean_reward, "mean_reward"),
        )

    def natural_size(self, *_: float) -> float:
        """Of δψ, for a float model."""
        evaluation = self.evaluation
        if evaluation.system is not System.FLOAT:
            return 0
        reward = float(abs(evaluation.mdp.table.reward).max())
        values = float(abs(self.features @ self.coefficients).max())
        error = transformed_size(reward, 1, evaluation.risk_aversion) + values
        return error * float(abs(self.policy_features).max())

    def _critic(self, formulas: Formulas) -> tuple[Working, Working]:
        """Ĵ, and the critic's values; the hidden state's is the known −λĴ²/(1 − γ)."""
        process, lift = formulas.process, formulas.numbers.lift
        centre = formulas.mean_reward if self.mean_reward is None else lift(self.mean_reward)
        values = lift(process.padded(self.features, 0)) @ lift(self.coefficients)
        tail = lift(self.evaluation.risk_aversion) * centre**2 / process.one_minus_discount
        return centre, values - lift(np.arange(process.size) >= len(self.features)) * tail

    def _scores(self, formulas: Formulas) -> Working:
        """(K, size, A)."""
        padded = formulas.process.padded(self.policy_features, 0)
        return formulas.advantage_of(formulas.numbers.lift(padded.transpose(2, 0, 1)))

    def direction(self, restart_in_td_error: bool) -> Array:
        def formula(formulas: Formulas) -> Working:
            process, (centre, values) = formulas.process, self._critic(formulas)
            weight = formulas.numbers.lift(self.evaluation.risk_aversion)
            rewards = process.mean_of(REWARD) - weight * process.mean_of(squared_deviation(centre))
            # A restart state does not depend on the action, so it drops out like φ(s)·ω.
            later = process.discount * values if restart_in_td_error else values
            shares = formulas.occupancy * formulas.process.backup(rewards, later)
            return self._scores(formulas).reshape(-1, prod(shares.shape)) @ shares.reshape(-1)

        certify = self.evaluation.certify
        found = certify("the actor's direction", formula, self.natural_size, entrywise=False)
        return frozen(found.result)

    def jumps(
        self, centre: Array, first: Array, batch_size: int, restart_in_td_error: bool
    ) -> Jumps:
        """z = (1, the running sum of (δψ − centre)/B)."""
        formulas = finest_formulas(self.evaluation)
        process, numbers, moves = formulas.process, formulas.numbers, formulas.chain.steps
        lift, count = numbers.lift, len(moves.state)
        # Each move comes once as itself, and once for each restart that δ can tell apart.
        restarts = np.array([process.size])
        shares = process.one_minus_discount * lift(np.ones(1, dtype=int))
        if restart_in_td_error:
            restarts = np.flatnonzero(process.mdp.initial_weights != 0)
            shares = process.one_minus_discount * process.initial[restarts]
        require_entries((count, len(restarts), len(centre)), "the steps", MAX_STEP_ENTRIES)
        move = np.concatenate([np.arange(count), np.arange(count).repeat(len(restarts))])
        state, next_state = moves.state[move], np.append(moves.next_state, np.tile(restarts, count))
        chances = [
            process.discount * moves.probability,
            (moves.probability[:, None] * shares).reshape(-1),
        ]

        mean_reward, values = self._critic(formulas)
        reward = lift(moves.stored_reward[move])
        reward = reward - lift(self.evaluation.risk_aversion) * (reward - mean_reward) ** 2
        seen = next_state if restart_in_td_error else moves.next_state[move]
        errors = reward + process.discount * values[seen] - values[state]
        pairs = process.table.pairs
        played = pairs[(formulas.chain.stored_policy != 0).ravel()[pairs]]
        scores = self._scores(formulas).reshape(len(centre), -1)[:, played[move]].T
        push = (errors[:, None] * scores - lift(centre)) / lift(batch_size)
        constant = lift(np.arange(1 + len(centre)) == 0)
        return Jumps(
            numbers,
            state,
            next_state,
            numbers.concatenate(chances),
            restart=process.initial,
            push=numbers.concatenate([0 * push[:, :1], push], 1),
            pull=constant[None],
            first_state=numbers.distribution(process.padded(first)),
            first_moments=constant[:, None] * constant,
        )
