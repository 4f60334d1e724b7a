"""The errors of the estimators, computed exactly and with no sampling."""

from mvexact.theory.sampling.gradient import monte_carlo_gradient_mean
from mvexact.theory.sampling.mean_reward import MeanRewardMoments, mean_reward_moments
from mvexact.theory.sampling.moments import Moments

__all__ = ["MeanRewardMoments", "Moments", "mean_reward_moments", "monte_carlo_gradient_mean"]
