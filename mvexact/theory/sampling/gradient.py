"""The exact mean of the Monte-Carlo mean-volatility gradient (Eldowa 2021, Algorithm 3.2).

The estimate is (1 − γ) Σ_t ψ_t Σ_{t≤k<T} γᵏ (R_k − λ(R_k − Ĵ)²). Since E[ψ | s] = 0, an independent
Ĵ enters only through its mean Ḡ. If Ĵ comes from the same L paths, and Δ is one path's normalised
return minus Ḡ, the mean gains (2λ/L) E[Δ·ĝ[R − Ḡ]] − (λ/L²) E[Δ²·ĝ[1]], where ĝ[f] has rewards f.
"""

from collections.abc import Iterator
from functools import partial
from itertools import islice
from typing import Any

from mvexact.arithmetic.numbers import Working
from mvexact.arithmetic.systems import Array, System
from mvexact.core.evaluation import Evaluation
from mvexact.core.formulas import Formulas
from mvexact.core.process import Steps
from mvexact.core.quantities import transformed_size
from mvexact.core.signals import RewardSignal, transformed_reward
from mvexact.errors import InvalidArgument, LimitExceeded
from mvexact.linalg.jump_systems import MAX_EXACT_STEPS
from mvexact.model.mdp import MDP
from mvexact.model.softmax import SoftmaxPolicy
from mvexact.solvers.derivatives.sensitivities import Derivative
from mvexact.solvers.risk.moments import start_moments
from mvexact.theory.arguments import read_derivative, read_size
from mvexact.theory.interface import public
from mvexact.theory.sampling.rounding import certify_whole

MAX_HORIZON = 100_000
MAX_HORIZON_TIMES_STATES = 10**7


@public
def monte_carlo_gradient_mean(
    mdp: MDP,
    policy: SoftmaxPolicy,
    risk_aversion: Any = 0,
    *,
    horizon: int,
    mean_reward_horizon: int | None = None,
    shared_episodes: int | None = None,
) -> Array:
    """The mean of the estimate from paths of `horizon` steps, which tends to ∇η as they lengthen.

    Parameters
    ----------
    $mdp
    $softmax
    $risk_aversion
    $horizon
    mean_reward_horizon : int, optional
        The steps in each of Ĵ's separate episodes, whose number does not matter. By default it
        is `horizon`.
    shared_episodes : int, optional
        If given, this many episodes give both Ĵ and the gradient.

    Returns
    -------
    ndarray
        One entry for each parameter of the policy.

    Examples
    --------
    >>> bandit = MDP([[[1], [1]]], [[0, 1]], discount="1/2")
    >>> monte_carlo_gradient_mean(bandit, SoftmaxPolicy([[[0], [1]]], [0]), horizon=2)
    array([Fraction(3, 16)], dtype=object)
    """
    derivative = read_derivative(mdp, policy, risk_aversion)
    horizon = first_horizon = read_size(horizon, "horizon")
    if mean_reward_horizon is not None:
        first_horizon = read_size(mean_reward_horizon, "mean_reward_horizon")
    if shared_episodes is not None:
        shared_episodes = read_size(shared_episodes, "shared_episodes")
        if first_horizon != horizon:
            raise InvalidArgument(
                f"mean_reward_horizon is {first_horizon}, but shared paths have {horizon} steps. "
                "Leave it out."
            )
    _require_short(derivative.result, horizon)

    def formula(formulas: Formulas) -> Working:
        process, logit_map = formulas.process, derivative.at(formulas).logit_map
        aversion = formulas.numbers.lift(derivative.result.risk_aversion)
        centre = process.one_minus_discount * start_moments(formulas, 1, first_horizon)[0]
        credit = _credit(formulas, aversion, centre, horizon, shared_episodes)
        changes = process.visible(formulas.chain.policy * formulas.advantage_of(credit), -2)
        return process.one_minus_discount * logit_map.pull_back(changes[None])[0]

    size = partial(gradient_size, derivative)
    return certify_whole(derivative.result, "the gradient's mean", formula, size)


def gradient_size(derivative: Derivative, reward: float, horizon: float) -> float:
    """The natural size of a transformed value times a score."""
    value = transformed_size(reward, horizon, derivative.result.risk_aversion)
    return value * derivative.feature_size


def _credit(
    formulas: Formulas, risk_aversion: Working, centre: Working, horizon: int, shared: int | None
) -> Working:
    """Σ_t γᵗ E[what multiplies ψ_t; s_t = s | a_t = a], up to terms that do not depend on a."""
    process = formulas.process
    rewards = process.mean_of(transformed_reward(risk_aversion, centre))
    masses = list(islice(_discounted_distributions(formulas), horizon))
    credit = 0 * rewards
    for mass, (later, _) in zip(
        reversed(masses), formulas.values_by_horizon(rewards), strict=False
    ):
        credit = credit + mass[:, None] * later
    if shared is None:
        return credit
    return credit + risk_aversion / shared * _credit_of_sharing(formulas, centre, masses, shared)


def _discounted_distributions(formulas: Formulas) -> Iterator[Working]:
    """γᵗ times the distribution of the state, for t = 0, 1, 2, ..."""
    fade = formulas.numbers.lift(1)
    for distribution in formulas.chain.distributions(formulas.process.initial):
        yield fade * distribution
        fade = fade * formulas.process.discount


def _credit_of_sharing(
    formulas: Formulas, centre: Working, masses: list[Working], shared: int
) -> Working:
    """What shared paths add to the credit, over λ/L.

    With F = Σ γᵏ(R − Ḡ) over the steps that remain at time t, Δ is its settled part + (1 − γ)γᵗF.
    """
    process, numbers, discount = formulas.process, formulas.numbers, formulas.process.discount

    def squared(first: Working, second: Working, step: Steps) -> Working:
        """E[F²] after a step, given the first two moments of F from the next state."""
        gap, later = step.reward - centre, step.next_state
        return gap * (gap + 2 * discount * first[later]) + discount**2 * second[later]

    first = second = 0 * process.initial
    credit = length = numbers.lift(0)
    means = formulas.values_by_horizon(process.mean_of(RewardSignal(constant=-centre)))
    history = list(zip(masses, _settled_parts(formulas, centre, masses), strict=True))
    for (mass, (fade, settled)), (mean, values) in zip(reversed(history), means, strict=False):
        square = process.expect(partial(squared, first, second))
        first, second, length = values, formulas.chain.average(square), 1 + discount * length
        linear = settled[:, None] * mean
        quadratic = (process.one_minus_discount * mass)[:, None] * square
        weight = length * process.one_minus_discount * fade / shared
        credit = credit + fade * (2 * (linear + quadratic) - weight * (2 * linear + quadratic))
    return credit


def _settled_parts(
    formulas: Formulas, centre: Working, masses: list[Working]
) -> Iterator[tuple[Working, Working]]:
    """At each time: γᵗ, and E[the part of Δ that is settled; s_t = s]."""
    process, numbers, steps = formulas.process, formulas.numbers, formulas.chain.steps
    gains = process.one_minus_discount * steps.probability * (steps.reward - centre)
    fade, settled = numbers.lift(1), -(process.discount ** len(masses) * centre) * process.initial
    for mass in masses:
        yield fade, settled
        earned = numbers.scatter(gains * mass[steps.state], steps.next_state, process.size)
        fade, settled = fade * process.discount, formulas.chain.matrix.advance(settled) + earned


def _require_short(evaluation: Evaluation, horizon: int) -> None:
    most = MAX_HORIZON if evaluation.system is System.FLOAT else MAX_EXACT_STEPS
    if horizon > (limit := min(most, MAX_HORIZON_TIMES_STATES // evaluation.mdp.n_states)):
        raise LimitExceeded(
            f"horizon is {horizon:,}, past the limit of {limit:,} for this model in "
            f"{evaluation.system.value} numbers. `gradient` gives the mean for endless paths."
        )
