"""Risk measures of one policy's step reward and return. Each takes an evaluation."""

from mvexact.solvers.risk.atoms import Distribution
from mvexact.solvers.risk.moments import return_moments
from mvexact.solvers.risk.returns import (
    return_cvar,
    return_distribution,
    return_exponential_utility,
    return_quantile,
    return_semi_deviation,
)
from mvexact.solvers.risk.spread import mean_minus_deviations, sharpe_ratio
from mvexact.solvers.risk.step import (
    reward_cvar,
    reward_distribution,
    reward_exponential_utility,
    reward_quantile,
    reward_semi_deviation,
)
from mvexact.solvers.risk.truncation import Interval

__all__ = [
    "Distribution",
    "Interval",
    "mean_minus_deviations",
    "return_cvar",
    "return_distribution",
    "return_exponential_utility",
    "return_moments",
    "return_quantile",
    "return_semi_deviation",
    "reward_cvar",
    "reward_distribution",
    "reward_exponential_utility",
    "reward_quantile",
    "reward_semi_deviation",
    "sharpe_ratio",
]
