"""The bounds on the actor (Eldowa 2021, equation 5.12, Proposition 5.4 and Theorem 5.2).

v̂ is the mean of δψ over a batch of B steps of the restart chain, and g its mean under d at the TD
fixed point. That chain mixes at rate γ under every policy, so its K is 1/(1 − γ).
"""

from typing import Any

import numpy as np

from mvexact.arithmetic.systems import System, show
from mvexact.errors import InvalidArgument
from mvexact.model.mdp import MDP
from mvexact.model.softmax import SoftmaxPolicy
from mvexact.model.validation import read_count
from mvexact.theory.arguments import MAX_TRIALS, evaluate_softmax, read_size
from mvexact.theory.learning.constants import Critic, UniformCritic
from mvexact.theory.learning.mean_reward import estimate_noise, exact_estimate_noise
from mvexact.theory.learning.smoothness import Smoothness, diameter, score_norm_of
from mvexact.theory.reals import Real, public_bound, real
from mvexact.theory.records import SOUND, Bound, Certainty
from mvexact.theory.setting import Setting

_WIDEST_SAMPLED_LOGITS = 30


@public_bound
def actor_bias_bound(
    mdp: MDP, policy: SoftmaxPolicy, features: Any, risk_aversion: Any = 0, *, sharper: bool = False
) -> Bound:
    """‖g − ∇η‖² ≤ 4Cψ²ξ(θ), with ξ(θ) = E_d(V^λ − Φω*)². The sharper form has γ/4 for 4.

    Parameters
    ----------
    $mdp
    $softmax
    $features
    $risk_aversion
    $sharper

    Returns
    -------
    $bound
    """
    critic, score_norm = _read_constants(mdp, policy, features, risk_aversion)
    bias = _bias(critic, score_norm, approximation_error(critic), sharper)
    terms = {"approximation": bias}
    return critic.setting.bound("‖g − ∇η‖²", "proof of Proposition 5.4", terms, sharper)


@public_bound
def actor_noise_bound(
    mdp: MDP,
    policy: SoftmaxPolicy,
    features: Any,
    risk_aversion: Any = 0,
    *,
    batch_size: int,
    sharper: bool = False,
) -> Bound:
    """Equation 5.12: E‖v̂ − g‖² ≤ 8Cψ²(Rλmax + 2CφC_ω)²/((1 − γ)B), at ω* and the true J.

    The sharper form has 4(1 + γ) for 8, and 1 + γ for 2.

    Parameters
    ----------
    $mdp
    $softmax
    $features
    $risk_aversion
    $batch_size
    $sharper

    Returns
    -------
    $bound
    """
    critic, score_norm = _read_constants(mdp, policy, features, risk_aversion)
    noise = actor_noise(critic, score_norm, sharper) / read_count(batch_size, "batch_size")
    return critic.setting.bound("E‖v̂ − g‖²", "equation 5.12", {"sampling": noise}, sharper)


@public_bound
def gradient_error_bound(
    mdp: MDP,
    policy: SoftmaxPolicy,
    features: Any,
    risk_aversion: Any = 0,
    *,
    batch_size: int,
    critic_error: Any = 0,
    episodes: int | None = None,
    horizon: int | None = None,
    sharper: bool = False,
) -> Bound:
    """Proposition 5.4 at this policy, given `critic_error` ≥ E‖ω − ω*‖²:

        E‖v̂ − ∇η‖² ≤ 3E‖v̂ − g‖² + 3‖g − ∇η‖²
                      + Cψ² (48λ²Rmax² E(Ĵ − J)² + 12λ² E(Ĵ² − J²)² + 24Cφ² E‖ω − ω*‖²).

    The first two are `actor_noise_bound` and `actor_bias_bound`, and Ĵ's moments are exact.

    Parameters
    ----------
    $mdp
    $softmax
    $features
    $risk_aversion
    $batch_size
    $critic_error
    $estimate_sizes
    $sharper

    Returns
    -------
    $bound
    """
    critic, score_norm = _read_constants(mdp, policy, features, risk_aversion)
    noise = exact_estimate_noise(critic.setting, episodes, horizon)
    terms = _error_terms(
        critic, score_norm, batch_size, noise, critic_error, approximation_error(critic), sharper
    )
    return critic.setting.bound("E‖v̂ − ∇η‖²", "Proposition 5.4", terms, sharper)


@public_bound
def actor_critic_bound(
    mdp: MDP,
    policy: SoftmaxPolicy,
    features: Any,
    risk_aversion: Any = 0,
    *,
    iterations: int,
    batch_size: int,
    critic_error: Any,
    episodes: int | None = None,
    horizon: int | None = None,
    sharper: bool = False,
    sampled_policies: int = 0,
    seed: int = 0,
) -> Bound:
    """Theorem 5.2: the mean of E‖∇η(θ_t)‖² over t < T, with the step size α = 1/(8L_η).

    It is 64L_η Rλmax/T plus three times Proposition 5.4, with constants that hold for every θ.
    `critic_error` bounds the mean of E‖ω_t − ω*(θ_t)‖². Unless the features span all vectors, the
    sound ξ_appr is crude.

    Parameters
    ----------
    $mdp
    $softmax
    $features
    $risk_aversion
    iterations : int
        T, the number of the actor's updates.
    $batch_size
    $critic_error
    $estimate_sizes
    $sharper
    sampled_policies : int
        If above 0, ξ_appr is the worst of this many random policies. That is no longer a sound
        bound, and the result's `certainty` says so.
    $seed

    Returns
    -------
    $bound
    """
    smoothness = Smoothness(mdp, policy, risk_aversion, sharper)
    setting, R = smoothness.setting, smoothness.setting.reward_limit
    critic = UniformCritic(setting, features)
    noise = estimate_noise(setting, episodes, horizon, sharper)
    samples = read_size(sampled_policies, "sampled_policies", 0, MAX_TRIALS)
    worst = worst_approximation_error(critic, policy, samples, read_count(seed, "seed", 0))
    errors = _error_terms(
        critic, smoothness.score_norm, batch_size, noise, critic_error, worst, sharper
    )
    span = 2 * R + setting.risk_aversion * R * R if sharper else 2 * setting.transformed_limit
    setting.note("α", 1 / (8 * smoothness.gradient))
    terms = {"start": 32 * smoothness.gradient * span / read_count(iterations, "iterations")}
    terms |= {name: 3 * error for name, error in errors.items()}
    return setting.bound("E‖∇η‖²", "Theorem 5.2", terms, sharper)


def _read_constants(
    mdp: MDP, policy: SoftmaxPolicy, features: Any, risk_aversion: Any
) -> tuple[Critic, Real]:
    """The critic of this very policy, and Cψ."""
    evaluate_softmax(mdp, policy, risk_aversion)  # refuses any other policy
    critic = Critic(Setting(mdp, policy, risk_aversion), features)
    return critic, score_norm_of(critic.setting, policy)


def _error_terms(
    critic: Critic,
    score_norm: Real,
    batch_size: int,
    estimate_noise: Real,
    critic_error: Any,
    approximation: Real,
    sharper: bool,
) -> dict[str, Real]:
    error = System.FLOAT.scalar(critic_error, "critic_error")
    if error < 0:
        raise InvalidArgument(f"critic_error is {show(critic_error)}; it must be 0 or more.")
    noise = actor_noise(critic, score_norm, sharper) / read_count(batch_size, "batch_size")
    return {
        "sampling": 3 * noise,
        "estimate of J": 6 * score_norm**2 * estimate_noise,
        "critic": 6 * (score_norm * _slope(critic, sharper)) ** 2 * real(error),
        "approximation": 3 * _bias(critic, score_norm, approximation, sharper),
    }


def _slope(critic: Critic, sharper: bool) -> Real:
    """A bound on ‖γφ(s') − φ(s)‖."""
    return (1 + critic.setting.discount if sharper else 2) * critic.feature_norm


def _bias(critic: Critic, score_norm: Real, approximation: Real, sharper: bool) -> Real:
    # The next state's law is at most d/γ, and a softmax's scores vary by at most D²/4 in any line.
    return (critic.setting.discount / 4 if sharper else 4) * score_norm**2 * approximation


def actor_noise(critic: Critic, score_norm: Real, sharper: bool) -> Real:
    """Equation 5.12, times B."""
    setting = critic.setting
    largest = setting.transformed_limit + _slope(critic, sharper) * critic.coefficient_norm
    factor = 4 * (1 + setting.discount) if sharper else 8
    return factor * (score_norm * largest) ** 2 / setting.one_minus_discount


def approximation_error(critic: Critic) -> Real:
    """ξ(θ) = E_d(V^λ − Φω*)²."""
    setting = critic.setting
    fit = critic.fixed_point("values")
    gaps = setting.truth("transformed_value") - fit
    return setting.note("ξ(θ)", setting.truth("discounted_distribution") @ (gaps * gaps))


def worst_approximation_error(
    critic: UniformCritic, policy: SoftmaxPolicy, samples: int, seed: int
) -> Real:
    """ξ_appr = sup ξ(θ)."""
    setting, mdp = critic.setting, critic.mdp
    critic.curvature  # noqa: B018 (with it, the features are independent)
    if critic.features.shape[1] == mdp.n_states:
        return setting.note("ξ_appr", real(0))
    if not samples:
        largest_gap = setting.transformed_limit / setting.one_minus_discount
        largest_gap += critic.feature_norm * critic.coefficient_norm
        return setting.note("ξ_appr", largest_gap**2, SOUND)
    generator, floating = np.random.default_rng(seed), mdp.floating()
    width = float(diameter(floating, policy.features.astype(float))) or 1
    errors = []
    for length in np.geomspace(0.1, _WIDEST_SAMPLED_LOGITS, samples) / width:
        other = policy.with_parameters(length * generator.standard_normal(len(policy.parameters)))
        sampled = Setting(floating, other, setting.result.risk_aversion)
        errors.append(approximation_error(Critic(sampled, critic.features)))
    return setting.note("ξ_appr", max(errors, key=float), Certainty.SAMPLED)
