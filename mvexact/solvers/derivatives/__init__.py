"""Exact derivatives of J, ν², η and the expected return with respect to a policy."""

from mvexact.solvers.derivatives.gradients import gradient, hessian, probability_gradient
from mvexact.solvers.derivatives.natural import (
    CompatibleCritic,
    compatible_critic,
    fisher,
    natural_gradient,
)

__all__ = [
    "CompatibleCritic",
    "compatible_critic",
    "fisher",
    "gradient",
    "hessian",
    "natural_gradient",
    "probability_gradient",
]
