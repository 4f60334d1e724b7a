"""The claims, their bounds, and exact sampling errors. Names are imported when first used."""

from typing import TYPE_CHECKING

from mvexact.exports import lazy_exports

if TYPE_CHECKING:
    from mvexact.theory.claims import CLAIMS as CLAIMS
    from mvexact.theory.claims import Claim as Claim
    from mvexact.theory.learning.actor import actor_bias_bound as actor_bias_bound
    from mvexact.theory.learning.actor import actor_critic_bound as actor_critic_bound
    from mvexact.theory.learning.actor import actor_noise_bound as actor_noise_bound
    from mvexact.theory.learning.actor import gradient_error_bound as gradient_error_bound
    from mvexact.theory.learning.critic import critic_bound as critic_bound
    from mvexact.theory.learning.critic import critic_constants as critic_constants
    from mvexact.theory.learning.critic import uniform_critic_constants as uniform_critic_constants
    from mvexact.theory.learning.mean_reward import mean_reward_mse_bound as mean_reward_mse_bound
    from mvexact.theory.learning.mean_reward import square_mse_bound as square_mse_bound
    from mvexact.theory.learning.mean_reward import (
        square_mse_moment_bound as square_mse_moment_bound,
    )
    from mvexact.theory.learning.plans import plan_actor_critic as plan_actor_critic
    from mvexact.theory.learning.plans import plan_critic as plan_critic
    from mvexact.theory.learning.sarsa import sarsa_constant_step_bound as sarsa_constant_step_bound
    from mvexact.theory.learning.sarsa import sarsa_constants as sarsa_constants
    from mvexact.theory.learning.sarsa import sarsa_decaying_step_bound as sarsa_decaying_step_bound
    from mvexact.theory.learning.smoothness import ascent_bound as ascent_bound
    from mvexact.theory.learning.smoothness import lipschitz_bound as lipschitz_bound
    from mvexact.theory.prediction.factored import cross_term_bound as cross_term_bound
    from mvexact.theory.prediction.factored import decomposition_bound as decomposition_bound
    from mvexact.theory.prediction.factored import factored_error_bound as factored_error_bound
    from mvexact.theory.prediction.mean_reward import episode_moment_bound as episode_moment_bound
    from mvexact.theory.prediction.mean_reward import (
        mean_reward_bias_bound as mean_reward_bias_bound,
    )
    from mvexact.theory.prediction.mean_reward import (
        mean_reward_error_bound as mean_reward_error_bound,
    )
    from mvexact.theory.prediction.mean_reward import square_bias_bound as square_bias_bound
    from mvexact.theory.prediction.mean_reward import square_error_bound as square_error_bound
    from mvexact.theory.prediction.mean_reward import square_variance_bound as square_variance_bound
    from mvexact.theory.prediction.mean_reward import (
        square_variance_expansion as square_variance_expansion,
    )
    from mvexact.theory.prediction.pathwise import pathwise_lstd_bound as pathwise_lstd_bound
    from mvexact.theory.prediction.values import residual_bound as residual_bound
    from mvexact.theory.prediction.values import return_variance_bound as return_variance_bound
    from mvexact.theory.prediction.values import td_error_bound as td_error_bound
    from mvexact.theory.records import Bound as Bound
    from mvexact.theory.records import Certainty as Certainty
    from mvexact.theory.records import Constant as Constant
    from mvexact.theory.sampling import MeanRewardMoments as MeanRewardMoments
    from mvexact.theory.sampling import Moments as Moments
    from mvexact.theory.sampling import actor_direction as actor_direction
    from mvexact.theory.sampling import actor_moments as actor_moments
    from mvexact.theory.sampling import lstd_covariance as lstd_covariance
    from mvexact.theory.sampling import mean_reward_moments as mean_reward_moments
    from mvexact.theory.sampling import monte_carlo_gradient_mean as monte_carlo_gradient_mean
    from mvexact.theory.sampling import sarsa_fixed_points as sarsa_fixed_points
    from mvexact.theory.sampling import sarsa_system as sarsa_system
    from mvexact.theory.sampling import td_moments as td_moments

_NAMES_BY_HOME = {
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

__getattr__ = lazy_exports(globals(), _NAMES_BY_HOME)
