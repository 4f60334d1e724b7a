"""The errors of the estimators, computed exactly and with no sampling."""

from mvexact.theory.sampling.actor import actor_direction, actor_moments
from mvexact.theory.sampling.critic import lstd_covariance, td_moments
from mvexact.theory.sampling.gradient import monte_carlo_gradient_mean
from mvexact.theory.sampling.mean_reward import MeanRewardMoments, mean_reward_moments
from mvexact.theory.sampling.moments import Moments
from mvexact.theory.sampling.sarsa import sarsa_fixed_points, sarsa_system

__all__ = [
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
]
