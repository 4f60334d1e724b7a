"""The claims, their bounds, and exact sampling errors. Names are imported when first used."""

from importlib import import_module
from typing import Any

_EXPORTS = {
    "claims": ("CLAIMS", "Claim"),
    "prediction.factored": ("cross_term_bound", "decomposition_bound", "factored_error_bound"),
    "prediction.mean_reward": (
        "episode_moment_bound",
        "mean_reward_bias_bound",
        "mean_reward_error_bound",
        "square_bias_bound",
        "square_error_bound",
        "square_variance_bound",
        "square_variance_expansion",
    ),
    "prediction.pathwise": ("pathwise_lstd_bound",),
    "prediction.values": ("residual_bound", "return_variance_bound", "td_error_bound"),
    "learning.actor": (
        "actor_bias_bound",
        "actor_critic_bound",
        "actor_noise_bound",
        "gradient_error_bound",
    ),
    "learning.critic": ("critic_bound", "critic_constants", "uniform_critic_constants"),
    "learning.mean_reward": (
        "mean_reward_mse_bound",
        "square_mse_bound",
        "square_mse_moment_bound",
    ),
    "learning.plans": ("plan_actor_critic", "plan_critic"),
    "learning.sarsa": ("sarsa_constant_step_bound", "sarsa_constants", "sarsa_decaying_step_bound"),
    "learning.smoothness": ("ascent_bound", "lipschitz_bound"),
    "sampling": (
        "MeanRewardMoments",
        "Moments",
        "actor_direction",
        "actor_moments",
        "lstd_covariance",
        "mean_reward_moments",
        "monte_carlo_gradient_mean",
        "sarsa_fixed_points",
        "sarsa_system",
        "td_moments",
    ),
    "records": ("Bound", "Certainty", "Constant"),
}
_HOMES = {name: home for home, names in _EXPORTS.items() for name in names}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
