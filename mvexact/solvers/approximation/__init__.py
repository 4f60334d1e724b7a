"""Linear approximation: TD fixed points, projections, and the errors of any coefficients."""

from mvexact.solvers.approximation.fixed_points import (
    LinearFit,
    TDSystem,
    td_fixed_point,
    td_system,
)
from mvexact.solvers.approximation.objectives import (
    ApproximationErrors,
    approximation_errors,
    best_fit,
    project,
    projection,
)
from mvexact.solvers.approximation.visits import ended_states, visit_weights, visited_states

__all__ = [
    "ApproximationErrors",
    "LinearFit",
    "TDSystem",
    "approximation_errors",
    "best_fit",
    "ended_states",
    "project",
    "projection",
    "td_fixed_point",
    "td_system",
    "visit_weights",
    "visited_states",
]
