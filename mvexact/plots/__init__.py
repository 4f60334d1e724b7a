"""Figures. Each drawing function takes `ax=` and returns it; the `save_` functions write files."""

from mvexact.plots.canvas import check_path, panels, save
from mvexact.plots.pages import save_audit, save_evaluation, save_frontier, save_optimum
from mvexact.plots.risk import frontier, rewards
from mvexact.plots.sampling import audit, curves, errors, learning_curve
from mvexact.plots.states import distribution, policy, values

__all__ = [
    "audit",
    "check_path",
    "curves",
    "distribution",
    "errors",
    "frontier",
    "learning_curve",
    "panels",
    "policy",
    "rewards",
    "save",
    "save_audit",
    "save_evaluation",
    "save_frontier",
    "save_optimum",
    "values",
]
