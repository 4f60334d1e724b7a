"""LSTD by the direct and the factored method, against the truth (Eldowa 2021, section 6.2)."""

from typing import TYPE_CHECKING, Any

import numpy as np

from mvexact import estimators, plots
from mvexact.arithmetic.systems import Floats
from mvexact.core.evaluation import Evaluation, evaluate
from mvexact.errors import Undefined
from mvexact.plots.canvas import share_legend
from mvexact.solvers.approximation import project, visit_weights
from mvexact.studies.study import (
    ITERATIONS,
    RISK_AVERSIONS,
    Study,
    gaussians,
    has_one_long_run,
    rescaled,
    train,
    visit_quantity,
)
from mvexact.studies.table import Table

if TYPE_CHECKING:
    from matplotlib.axes import Axes

STEPS = 100, 200, 500, 1000, 2000, 5000, 10_000, 20_000, 50_000
HORIZON = 100
# Each estimate's title, and the attribute that it aims at.
ESTIMATES = {
    "value": ("V", "value"),
    "second_moment_value": ("M", "second_moment_value"),
    "factored": (r"V$^\lambda$, factored", "transformed_value"),
    "direct": (r"V$^\lambda$, direct", "transformed_value"),
}


def evaluation(study: Study) -> None:
    """LSTD's estimates of V, M, J and V^λ, direct and factored, for three learned policies."""
    mdp = study.mdp
    if not has_one_long_run(evaluate(mdp)):
        raise Undefined(
            "the evaluation study follows one long path, and on this model chance decides which "
            "states that path ends up in. Mark the ends as terminated, or choose another study."
        )
    basis = gaussians(mdp, 6)
    aversions = [rescaled(mdp, each) for each in RISK_AVERSIONS]
    results = {aversion: _typical_policy(study, aversion) for aversion in aversions}
    grid = {"risk_aversion": aversions}
    table = study.table("evaluation", _measure, grid, 30, results=results, basis=basis)
    figure, (row,) = plots.panels(1, len(results), "The policies that are evaluated", scale=0.9)
    for ax, (aversion, result) in zip(row, results.items(), strict=True):
        plots.distribution(result, visit_quantity(mdp), ax=ax).set_title(f"λ = {aversion:g}")
    study.save(figure, "evaluation-policies")
    for aversion, result in results.items():
        _draw(study, result, basis, table.where(risk_aversion=aversion))


def _typical_policy(study: Study, risk_aversion: float) -> Evaluation:
    """The median of 11 runs by η, halfway through training, when it still explores."""
    learned = train(study.mdp, risk_aversion, ITERATIONS // 2, runs=11, seed=study.seed)
    return evaluate(study.mdp, learned.policies[np.argsort(learned.estimates)[5]], risk_aversion)


def _estimates(result: Evaluation, basis: Floats, seed: int) -> dict[str, Floats]:
    """One run's estimates at each sample size. Ĵ has as many steps again, in its own episodes."""
    rows = []
    for steps in STEPS:
        problem = estimators.lstd, result.mdp, result.policy, basis, result.risk_aversion
        options: dict[str, Any] = {"steps": steps, "seed": seed}
        options |= {"mean_reward_episodes": steps // HORIZON, "mean_reward_horizon": HORIZON}
        factored = estimators.factored(*problem, pathwise=True, **options)
        found = {**factored.parts, "factored": factored}
        found["direct"] = estimators.direct(*problem, **options)
        rows.append({name: getattr(x, "values", x.estimates)[0] for name, x in found.items()})
    return {name: np.array([row[name] for row in rows]) for name in rows[0]}


def _measure(
    results: dict[float, Evaluation], risk_aversion: float, basis: Floats, seed: int
) -> dict[str, Any]:
    result = results[risk_aversion]
    found = _estimates(result, basis, seed)
    errors = {
        f"{name}_error": _norm(result, found[name] - getattr(result, quantity))
        for name, (_, quantity) in ESTIMATES.items()
    }
    error = abs(found["mean_reward"] - float(result.mean_reward))
    return {
        "steps": STEPS,
        "mean_reward": found["mean_reward"],
        "mean_reward_error": error,
    } | errors


def _norm(result: Evaluation, differences: Floats) -> Any:
    return np.sqrt((differences**2 * visit_weights(result)).sum(axis=-1))


def _draw(study: Study, result: Evaluation, basis: Floats, table: Table) -> None:
    # With no risk aversion, V^λ is V.
    names = list(ESTIMATES) if result.risk_aversion else ["value"]
    title = f"LSTD at λ = {result.risk_aversion:g}: one run, and {table['run'].max() + 1} runs"
    figure, grid = plots.panels(len(names) + (len(names) > 1), 2, title, scale=0.9)
    first = _estimates(result, basis, int(table["seed"][0]))
    for name, (left, right) in zip(names, grid, strict=False):
        heading, quantity = ESTIMATES[name]
        truth = getattr(result, quantity)
        plots.values(
            result, quantity, features=basis, estimates=first[name], samples=STEPS, ax=left
        )
        least = _norm(result, project(result, basis, truth, least_norm=True) - truth)
        right.set(xscale="log", ylabel="error in the μ-norm", title=heading)
        runs = table.pivot(f"{name}_error", "steps")
        plots.curves(*runs, reference=least, reference_label="projection", ax=right)
        left.set_title(heading)
        _log_errors(right, runs[1], least)
    if len(names) > 1:
        left, right = grid[-1]
        left.set(xscale="log", ylabel="estimate of J")
        runs = table.pivot("mean_reward", "steps")
        plots.curves(*runs, reference=result.mean_reward, reference_label="_", ax=left)
        left.set_title("J (dashed: exact)")
        right.set(xscale="log", ylabel="absolute error", title="J")
        runs = table.pivot("mean_reward_error", "steps")
        _log_errors(plots.curves(*runs, ax=right), runs[1], 1)
    share_legend(figure)
    study.save(figure, f"evaluation-{result.risk_aversion:g}")


def _log_errors(ax: "Axes", errors: Floats, least: float) -> None:
    """A log axis, unless an error is 0 but for rounding, as a table's projection error is."""
    if min(least, errors.mean(axis=0).min()) > 1e-9 * errors.max():
        ax.set_yscale("log")
