"""One whole figure for each command's `--plot`."""

from typing import Any

from mvexact.core.criteria import criterion_of
from mvexact.core.evaluation import Evaluation
from mvexact.core.quantities import QUANTITIES
from mvexact.io.atomic import PathLike
from mvexact.plots import risk, sampling, states
from mvexact.plots.canvas import documented, floats, panels, save
from mvexact.plots.digits import decimal, entry_bound, stated_discount
from mvexact.solvers.control.frontiers import Frontier


@documented
def save_evaluation(result: Evaluation, path: PathLike) -> None:
    """V, W, V^λ and d; at discount 1, where only those exist, V and the variance of the return.

    Parameters
    ----------
    $result
    $path
    """
    if not criterion_of(result.mdp).has_mean_reward:
        figure, grid = panels(1, 2, _summary(result))
        states.values(result, "value", ax=grid[0, 0])
        states.values(result, "return_variance", ax=grid[0, 1])
    else:
        figure, grid = panels(2, 2, _summary(result))
        last = "transformed_value" if result.risk_aversion != 0 else "return_variance"
        for ax, quantity in zip(grid.flat, ["value", "volatility_value", last], strict=False):
            states.values(result, quantity, ax=ax)
        states.distribution(result, ax=grid[1, 1])
    save(figure, path)


@documented
def save_optimum(result: Evaluation, path: PathLike) -> None:
    """A policy, its value, and where it spends its time.

    Parameters
    ----------
    $result
    $path
    """
    is_discounted = criterion_of(result.mdp).has_mean_reward
    figure, (row,) = panels(1, 2 + is_discounted, _summary(result))
    states.policy(result, ax=row[0])
    states.values(result, "transformed_value" if result.risk_aversion != 0 else "value", ax=row[1])
    if is_discounted:
        states.distribution(result, ax=row[2])
    save(figure, path)


@documented
def save_frontier(front: Frontier, path: PathLike) -> None:
    """The risk-return frontier, with its breakpoints.

    Parameters
    ----------
    $front
    $path
    """
    figure, grid = panels(1, 1, scale=1.4)
    risk.frontier(front, ax=grid[0, 0])
    save(figure, path)


@documented
def save_audit(report: Any, path: PathLike) -> None:
    """The rows of `estimators.audit`.

    Parameters
    ----------
    $report
    $path
    """
    figure, grid = panels(1, 1)
    figure.set_size_inches(8, 1.2 + 0.28 * len(report.rows))
    sampling.audit(report, ax=grid[0, 0])
    save(figure, path)


def _summary(result: Evaluation) -> str:
    states.require_single(result)
    parts, names = [f"γ = {stated_discount(result.mdp)}"], ["expected_return"]
    if criterion_of(result.mdp).has_mean_reward:
        parts.append(f"λ = {floats(result.risk_aversion):.6g}")
        names = ["mean_reward", "volatility", "objective"]
    for name in names:
        value = getattr(result, name)
        shown = decimal(float(floats(value, name)), 6, entry_bound(result, name, value))
        parts.append(f"{QUANTITIES[name].symbol} = {shown}")
    return ",   ".join(parts)
