"""The variance of each importance-sampling estimator against the horizon, exact and measured."""

from typing import Any

import numpy as np

from mvexact import estimators, plots
from mvexact.arithmetic.systems import Floats
from mvexact.core.evaluation import evaluate
from mvexact.model.mdp import MDP
from mvexact.solvers.control import optimize
from mvexact.solvers.off_policy import ESTIMATORS, off_policy
from mvexact.studies.study import Study
from mvexact.studies.table import Table

HORIZONS = 1, 2, 4, 8, 16, 32, 64
GREEDY_SHARES = 0.2, 0.5
"""Of the optimal policy in each target. The rest is the uniform policy, which is the behaviour."""
EPISODES, RUNS = 5000, 20


def importance_sampling(study: Study) -> None:
    """Where the variance is large it comes from rare episodes, so measurements fall short of it."""
    mdp, uniform = study.mdp, evaluate(study.mdp)
    greedy = optimize(mdp).policy
    targets = {share: share * greedy + (1 - share) * uniform.policy for share in GREEDY_SHARES}
    # The doubly robust estimator gets a fair guess, but not the truth: the behaviour's own Q.
    guess = np.asarray(uniform.action_value)
    grid = {"greedy_share": GREEDY_SHARES, "estimator": ESTIMATORS, "horizon": HORIZONS}
    table = study.table(
        "off-policy-runs", _measure, grid, RUNS, mdp=mdp, targets=targets, guess=guess
    )
    title = "One episode's variance: exact, and measured with two standard errors"
    figure, (row,) = plots.panels(1, len(targets), title)
    summaries: list[dict[str, Any]] = []
    for ax, (share, target) in zip(row, targets.items(), strict=True):
        truth = off_policy(mdp, target, None)
        for name in ESTIMATORS:
            runs = table.where(greedy_share=share, estimator=name).pivot("variance", "horizon")
            exact = [
                truth.moments(name, each, **_options(name, guess)).variance for each in HORIZONS
            ]
            plots.errors(*runs, predicted=exact, label=name.replace("_", " "), ax=ax)
            labels = {"greedy_share": [share] * len(exact), "estimator": [name] * len(exact)}
            found = {"horizon": runs[0], "exact": exact, "measured": runs[1].mean(axis=0)}
            summaries.append(labels | found)
        ax.set_xticks([], minor=True)
        ax.set_xticks(HORIZONS, list(map(str, HORIZONS)))
        ax.set(title=f"target {share:.0%} optimal", xlabel="horizon", ylabel="variance")
    Table.stack(summaries).save(study.file("off-policy.csv"))
    study.save(figure, "off-policy")


def _options(estimator: str, guess: Floats) -> dict[str, Any]:
    return {"action_values": guess} if estimator == "doubly_robust" else {}


def _measure(
    mdp: MDP,
    targets: dict[float, Floats],
    guess: Floats,
    greedy_share: float,
    estimator: str,
    horizon: int,
    seed: int,
) -> dict[str, float]:
    """The sample variance of single episodes' estimates."""
    sampling: dict[str, Any] = {"episodes": 1, "horizon": horizon, "runs": EPISODES, "seed": seed}
    found = estimators.importance_sampling(
        mdp, targets[greedy_share], None, estimator, **_options(estimator, guess), **sampling
    )
    return {"variance": float(found.estimates.var(ddof=1))}
