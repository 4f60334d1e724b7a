"""Optimal policies: the global optimum, its frontier over λ, and the textbook iterations."""

from mvexact.solvers.control.envelope import frontier
from mvexact.solvers.control.frontiers import Frontier, Segment
from mvexact.solvers.control.improvement import Improvement, mvpi, policy_iteration
from mvexact.solvers.control.iteration import Solution, policy_evaluation, value_iteration
from mvexact.solvers.control.operators import bellman_expectation, bellman_optimality
from mvexact.solvers.control.optimum import optimize

__all__ = [
    "Frontier",
    "Improvement",
    "Segment",
    "Solution",
    "bellman_expectation",
    "bellman_optimality",
    "frontier",
    "mvpi",
    "optimize",
    "policy_evaluation",
    "policy_iteration",
    "value_iteration",
]
