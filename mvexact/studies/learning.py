"""Mean-volatility learners against the exact optimum (Eldowa 2021, section 6.1)."""

from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

import numpy as np

from mvexact import plots
from mvexact.model.mdp import MDP
from mvexact.plots.canvas import BLUE, label_ticks, quantity_label, share_legend
from mvexact.plots.sampling import LEARNED
from mvexact.solvers.control import frontier, mvpi, optimize
from mvexact.studies.study import ITERATIONS, RISK_AVERSIONS, Study, rescaled, train, visit_quantity

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_CHECKPOINTS = list(range(0, ITERATIONS + 1, 5))


def optimisation(study: Study) -> None:
    """MVAC's learning curves at three risk aversions, under the exact optimum."""
    mdp = study.mdp
    _draw_rewards(study)
    aversions = [rescaled(mdp, each) for each in RISK_AVERSIONS]
    table = study.table("optimisation", _learn, {"risk_aversion": aversions}, 200, mdp=mdp)
    title = f"MVAC: mean and 10th to 90th percentile of {table['run'].max() + 1} runs"
    figure, grid = plots.panels(len(aversions), 4, title, scale=0.8)
    learners = {}
    for aversion, row in zip(aversions, grid, strict=True):
        runs, best = table.where(risk_aversion=aversion), optimize(mdp, aversion)
        for ax, name in zip(row, LEARNED, strict=False):
            ax.set(title=f"λ = {aversion:g}", xlabel="iterations", ylabel=quantity_label(name))
            optimum = {"reference": getattr(best, name), "reference_label": "optimal policy"}
            plots.curves(*runs.pivot(name, "iteration"), label="MVAC", ax=ax, **optimum)
        ends = runs.where(iteration=ITERATIONS)
        _draw_bars(row[-1], mdp, *np.unique(ends["final_mode"], return_counts=True))
        row[-1].set(title=f"λ = {aversion:g}", xlabel="final most visited state", ylabel="runs")
        learners[f"MVAC, λ = {aversion:g}"] = SimpleNamespace(**ends)
    share_legend(figure)
    study.save(figure, "optimisation")
    figure, grid = plots.panels(1, 1, "Where each run ended", scale=1.5)
    plots.frontier(frontier(mdp), learners=learners, ax=grid[0, 0])
    study.save(figure, "optimisation-frontier")


def _learn(mdp: MDP, risk_aversion: float, seed: int) -> dict[str, Any]:
    learned = train(mdp, risk_aversion, seed=seed, path=_CHECKPOINTS)
    scores = {name: learned.curve(name)[0] for name in LEARNED}
    mode = getattr(learned.evaluation, visit_quantity(mdp))[0].argmax()
    return {"iteration": learned.times, **scores, "final_mode": mode}


def _draw_rewards(study: Study) -> None:
    mdp = study.mdp
    figure, grid = plots.panels(1, 1)
    means = mdp.expected_rewards.sum(axis=1) / mdp.available.sum(axis=1)
    _draw_bars(grid[0, 0], mdp, np.arange(mdp.n_states), means)
    grid[0, 0].set(xlabel="state", ylabel="mean reward of its actions")
    study.save(figure, "rewards")


def _draw_bars(ax: "Axes", mdp: MDP, states: Any, heights: Any) -> None:
    ax.vlines(states, 0, heights, BLUE, linewidth=np.clip(120 / mdp.n_states, 1, 12))
    ax.axhline(0, color="black", linewidth=0.8)
    ax.set_xlim(-0.5 - mdp.n_states / 50, mdp.n_states * 1.02 - 0.5)
    ax.spines[["top", "right"]].set_visible(False)
    label_ticks(ax.xaxis, mdp.states)


def optima(study: Study) -> None:
    """How far MVPI and MVAC end from the global optimum, over a range of risk aversions."""
    mdp = study.mdp
    aversions = [rescaled(mdp, step / 100) for step in range(15)]
    grid = {"method": {"MVPI": _improve, "MVAC": _ascend}, "risk_aversion": aversions}
    table = study.table("optima", _compare, grid, 20, mdp=mdp)
    title = f"Mean and 10th to 90th percentile of {table['run'].max() + 1} runs"
    figure, ((left, right),) = plots.panels(1, 2, title)
    best = table.where(method="MVPI").pivot("optimum", "risk_aversion")[1][0]
    left.plot(aversions, best, "k--", linewidth=1, label="global optimum", zorder=3)
    left.set(xlabel="risk aversion λ", ylabel=quantity_label("objective"))
    right.set(xlabel="risk aversion λ", ylabel="shortfall in η")
    for method in grid["method"]:
        for ax, name in (left, "objective"), (right, "shortfall"):
            runs = table.where(method=method).pivot(name, "risk_aversion")
            plots.curves(*runs, label=str(method), ax=ax)
    study.save(figure, "optima")


def _compare(mdp: MDP, method: Any, risk_aversion: float, seed: int) -> dict[str, float]:
    found, best = method(mdp, risk_aversion, seed), optimize(mdp, risk_aversion).objective
    return {"objective": found, "optimum": best, "shortfall": best - found}


def _improve(mdp: MDP, risk_aversion: float, seed: int) -> float:
    """MVPI from a random deterministic policy."""
    draws = np.random.default_rng(seed).random(mdp.table.shape)
    return float(mvpi(mdp, (draws + mdp.available).argmax(axis=1), risk_aversion).objective)


def _ascend(mdp: MDP, risk_aversion: float, seed: int) -> float:
    return float(train(mdp, risk_aversion, seed=seed).estimates[0])
