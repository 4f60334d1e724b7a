"""One whole figure for each command's `--plot`."""

from functools import partial
from typing import Any

from mvexact.core.evaluation import Evaluation
from mvexact.core.quantities import ALL_QUANTITIES
from mvexact.core.tables import OF_THE_CHAIN, usual_columns
from mvexact.io.atomic import PathLike
from mvexact.plots import risk, sampling, states
from mvexact.plots.canvas import documented, floats, panels, save, share_legend
from mvexact.plots.digits import decimal, entry_bound, stated_discount
from mvexact.plots.grids import fit_figure
from mvexact.plots.layouts import grid_of
from mvexact.solvers.control.frontiers import Frontier


@documented
def save_evaluation(result: Evaluation, path: PathLike) -> None:
    """V, W, V^λ and d, or what the criterion has in their place.

    At discount 1 that is V and the variance of the return. Under the average criterion it is the
    gain, the bias and the long-run distribution, and if nothing is ever paid only the last.

    Parameters
    ----------
    $result
    $path
    """
    states.require_single(result)
    if usual_columns(result) == list(OF_THE_CHAIN):
        _save_page(result, path, [states.distribution], title="")
        return
    if result.criterion == "average":
        names = ["gain", "bias"]
    elif _has_mean_reward(result):
        last = "transformed_value" if result.risk_aversion != 0 else "return_variance"
        names = ["value", "volatility_value", last]
    else:
        names = ["value", "return_variance"]
    drawings: list[Any] = [partial(states.values, quantity=name) for name in names]
    _save_page(result, path, drawings + [states.distribution] * _has_mean_reward(result))


@documented
def save_optimum(result: Evaluation, path: PathLike) -> None:
    """A policy, its value, and where it spends its time.

    Parameters
    ----------
    $result
    $path
    """
    states.require_single(result)
    drawings: list[Any] = [states.policy] * (grid_of(result.mdp) is None)
    drawings.append(
        partial(states.values, quantity="bias" if result.criterion == "average" else None)
    )
    _save_page(result, path, drawings + [states.distribution] * _has_mean_reward(result))


def _save_page(
    result: Evaluation, path: PathLike, drawings: list[Any], title: str | None = None
) -> None:
    rows = 2 if len(drawings) == 4 else 1
    grid, title = grid_of(result.mdp), _summary(result) if title is None else title
    figure, axes = panels(rows, len(drawings) // rows, title)
    if grid:
        fit_figure(figure, grid, *axes.shape)
    for draw, ax in zip(drawings, axes.flat, strict=True):
        draw(result, ax=ax)
    if grid:
        share_legend(figure)
    save(figure, path)


def _has_mean_reward(result: Evaluation) -> bool:
    return bool(result.certify.criterion.has_mean_reward)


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
    is_average, names = result.criterion == "average", ["expected_return"]
    parts = ["average reward" if is_average else f"γ = {stated_discount(result.mdp)}"]
    parts += [f"H = {result.horizon}"] * (result.horizon is not None)
    if _has_mean_reward(result):
        parts.append(f"λ = {floats(result.risk_aversion):.6g}")
        names = ["mean_reward", "volatility", "objective"]
    for name in names:
        value = getattr(result, name)
        shown = decimal(float(floats(value, name)), 6, entry_bound(result, name, value))
        parts.append(f"{ALL_QUANTITIES[name].symbol} = {shown}")
    return ",   ".join(parts)
