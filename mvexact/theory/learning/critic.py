"""The bound on the mini-batch TD critic (Eldowa 2021, Theorem 5.1)."""

from typing import Any

from mvexact.arithmetic.systems import show
from mvexact.errors import HypothesisFails
from mvexact.model.features import read_value_coefficients
from mvexact.model.mdp import MDP
from mvexact.model.validation import read_count, read_positive
from mvexact.theory.learning.constants import Critic, UniformCritic
from mvexact.theory.learning.mean_reward import estimate_noise
from mvexact.theory.reals import (
    Real,
    below,
    exp,
    interval,
    is_at_most,
    public_bound,
    real,
    reals,
)
from mvexact.theory.records import Bound, Constant
from mvexact.theory.setting import Setting


@public_bound
def critic_constants(
    mdp: MDP, policy: Any, features: Any, risk_aversion: Any = 0
) -> dict[str, Constant]:
    """Cφ, κ, ρ, K, λ_A, σ̄, C_A, C_b and C_ω for one policy, and the limits β_max and M_min.

    Parameters
    ----------
    $mdp
    $policy
    $features
    $risk_aversion

    Returns
    -------
    $constants
    """
    return _constants(Critic(Setting(mdp, policy, risk_aversion), features))


@public_bound
def uniform_critic_constants(
    mdp: MDP, features: Any, risk_aversion: Any = 0
) -> dict[str, Constant]:
    """`critic_constants` that are sound for every policy at once.

    Parameters
    ----------
    $mdp
    $features
    $risk_aversion

    Returns
    -------
    $constants
    """
    return _constants(UniformCritic(Setting(mdp, None, risk_aversion), features))


def _constants(critic: Critic) -> dict[str, Constant]:
    least_batch_size(critic, largest_step_size(critic))
    _noise_size(critic)
    return critic.setting.constants


@public_bound
def critic_bound(
    mdp: MDP,
    policy: Any,
    features: Any,
    risk_aversion: Any = 0,
    *,
    step_size: Any,
    updates: int,
    batch_size: int,
    initial_coefficients: Any = None,
    episodes: int | None = None,
    horizon: int | None = None,
    sharper: bool = False,
) -> Bound:
    """Theorem 5.1, which bounds the `mean_square_error` of `td_moments` with the same arguments:

        4‖ω_0 − ω*‖² q + (2/λ_A + 2β) 384 (C_A²C_ω² + C_b²) K/(λ_A M) + 2(1 + 2q) Cφ² ξ_J/σ̄²,

    with q = (1 − λ_A β/8)^updates. The sharper form has the sharper ξ_J; if Ĵ plays no part, it
    also drops the factors 4 and 2 that the proof spends on splitting Ĵ off.

    Parameters
    ----------
    $mdp
    $policy
    $features
    $risk_aversion
    $step_size
    $updates
    $batch_size
    $initial_coefficients
    $estimate_sizes
    $sharper

    Returns
    -------
    $bound
    """
    critic = Critic(Setting(mdp, policy, risk_aversion), features)
    step = real(read_positive(step_size, "step_size"))
    updates, batch_size = read_count(updates, "updates", 0), read_count(batch_size, "batch_size")
    noise = estimate_noise(critic.setting, episodes, horizon, sharper)
    if not is_at_most(step, largest := largest_step_size(critic)):
        raise HypothesisFails(
            f"the hypothesis β ≤ λ_A/(8C_A²) fails: step_size is {show(step_size)}, and the limit "
            f"is {float(largest):.6g}. Lower it, or ask td_moments for the exact error."
        )
    if not is_at_most(least := least_batch_size(critic, step), batch_size):
        raise HypothesisFails(
            f"the hypothesis M ≥ (2/λ_A + 2β)·192·C_A²K/λ_A fails: batch_size is {batch_size:,}, "
            f"and the limit is {float(least):.6g}. Raise it, or ask td_moments for the exact error."
        )
    start = start_error(critic, initial_coefficients)
    q = exp(interval(-critic.curvature * step / 8).log1p() * updates)
    amplification = critic.feature_norm / critic.singular_value
    is_split = not sharper or noise != 0
    terms = {
        "start": (4 if is_split else 1) * start * q,
        "sampling": critic_noise(critic, step) / (batch_size if is_split else 2 * batch_size),
        "estimate of J": 2 * (1 + 2 * q) * noise * amplification**2,
    }
    return critic.setting.bound("E‖ω − ω*‖²", "Theorem 5.1", terms, sharper)


def largest_step_size(critic: Critic) -> Real:
    """The source also asks for β ≤ 4/λ_A, which follows, as λ_A ≤ 2C_A."""
    largest = critic.curvature / (8 * critic.step_matrix_norm**2)
    return critic.setting.note("β_max", largest, critic.certainty, below)


def least_batch_size(critic: Critic, step: Real) -> Real:
    least = 192 * critic.step_matrix_norm**2 * _gain(critic, step)
    return critic.setting.note("M_min", least, critic.setting.constants["K"].certainty)


def critic_noise(critic: Critic, step: Real) -> Real:
    """The sampling term, times M."""
    return 384 * _noise_size(critic) * _gain(critic, step)


def start_error(critic: Critic, initial_coefficients: Any) -> Real:
    """‖ω_0 − ω*‖²."""
    mdp = critic.mdp
    start = read_value_coefficients(mdp, critic.features, initial_coefficients, system=mdp.system)
    gaps = reals(start) - critic.fixed_point("coefficients")
    return critic.setting.note("‖ω_0 − ω*‖²", (gaps * gaps).sum())


def _gain(critic: Critic, step: Real) -> Real:
    return (2 / critic.curvature + 2 * step) * critic.correlation_time / critic.curvature


def _noise_size(critic: Critic) -> Real:
    return (critic.step_matrix_norm * critic.coefficient_norm) ** 2 + critic.step_vector_norm**2
