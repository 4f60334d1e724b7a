"""What learns from samples, each beside its exact target.

Every estimator takes `runs` and `seed`, and run r is the same whatever the number of runs or
threads. With `path` (True, a number of checkpoints, or a list of counts) it also reports where
each run stood along the way.
"""

from mvexact.estimators.action_values import linear_sarsa, q_learning, sarsa
from mvexact.estimators.actor_critics import actor_critic, natural_actor_critic
from mvexact.estimators.actors import LearnedPolicy
from mvexact.estimators.auditing import Audit, Row, audit
from mvexact.estimators.least_squares import lstd
from mvexact.estimators.mean_reward import monte_carlo_mean_reward
from mvexact.estimators.mean_volatility_actor_critic import actor_gradient, mvac
from mvexact.estimators.methods import direct, factored
from mvexact.estimators.policy_gradient import (
    mean_volatility_policy_gradient,
    monte_carlo_gradient,
    reinforce,
)
from mvexact.estimators.results import Estimate, Prediction
from mvexact.estimators.returns import gradient_monte_carlo, monte_carlo
from mvexact.estimators.step_sizes import Decay
from mvexact.estimators.temporal_difference import residual_gradient, td
from mvexact.simulation.trajectories import Trajectories

__all__ = [
    "Audit",
    "Decay",
    "Estimate",
    "LearnedPolicy",
    "Prediction",
    "Row",
    "Trajectories",
    "actor_critic",
    "actor_gradient",
    "audit",
    "direct",
    "factored",
    "gradient_monte_carlo",
    "linear_sarsa",
    "lstd",
    "mean_volatility_policy_gradient",
    "monte_carlo",
    "monte_carlo_gradient",
    "monte_carlo_mean_reward",
    "mvac",
    "natural_actor_critic",
    "q_learning",
    "reinforce",
    "residual_gradient",
    "sarsa",
    "td",
]
