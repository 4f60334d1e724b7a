"""Measured errors beside their exact values and the published bounds.

The bounds on the critic and on SARSA have hypotheses that few models meet, so those panels use
two-state models on which every hypothesis holds.
"""

from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import numpy as np

from mvexact import estimators, plots, theory
from mvexact.core.evaluation import evaluate
from mvexact.errors import Inaccurate, NotUnique
from mvexact.model.mdp import MDP
from mvexact.studies.study import (
    CRITIC_BATCH_SIZE,
    CRITIC_STEP_SIZE,
    Study,
    gaussians,
    has_one_long_run,
)
from mvexact.studies.table import Table

if TYPE_CHECKING:
    from matplotlib.axes import Axes

RUNS = 100
MOST_STATES_PREDICTED = 20
_TWO_STATES = [[[0.75, 0.25], [0.5, 0.5]], [[0.5, 0.5], [0.25, 0.75]]]

Slope = dict[str, list[Any]]


def rates(study: Study) -> None:
    """Measured against claimed rates, for Ĵ, the critic, and SARSA under both step sizes."""
    figure, grid = plots.panels(2, 3, "Mean square errors, with two standard errors")
    slopes = [
        _mean_reward(study, grid[0, 0], 70),
        _mean_reward(study, grid[1, 0], 10),
        _critic(study, grid[0, 1]),
        _decaying_sarsa(study, grid[0, 2]),
        _constant_sarsa(study, grid[1, 2]),
    ]
    if has_one_long_run(evaluate(study.mdp)):
        _thesis_critic(study, grid[1, 1])
    else:
        grid[1, 1].remove()
    Table.stack(slopes).save(study.file("rates.csv"))
    study.save(figure, "rates")


def _panel(
    ax: "Axes",
    title: str,
    label: str,
    runs: tuple[Any, Any],
    **lines: Callable[[Any], Any],
) -> Slope:
    """Draw one estimator's errors, and return the slopes of their logarithms."""
    across, measured = runs
    curves = {name: [float(line(x)) for x in across.tolist()] for name, line in lines.items()}
    plots.errors(across, measured, ax=ax, predicted=curves.get("exact"), bound=curves.get("bound"))
    ax.set(title=title, xlabel=label)
    slopes: Slope = {"estimator": [title], "against": [label]}
    for name, heights in ({"measured": measured.mean(axis=0)} | curves).items():
        if min(heights) > 0:
            slopes[f"{name}_slope"] = [np.polyfit(np.log(across), np.log(heights), 1)[0]]
    if "bound" in curves and measured[:, -1].any():
        slopes["last_bound_over_measured"] = [curves["bound"][-1] / measured[:, -1].mean()]
    return slopes


def _mean_reward(study: Study, ax: "Axes", horizon: int) -> Slope:
    problem: dict[str, Any] = {"mdp": study.mdp, "horizon": horizon}
    counts = [4**power for power in range(7)]
    estimator, name = estimators.monte_carlo_mean_reward, f"rates-mean-reward-{horizon}"
    table = study.table(name, estimator, {}, RUNS, episodes=counts[-1], path=counts, **problem)
    return _panel(
        ax,
        f"Ĵ, episodes of {horizon} steps",
        "episodes",
        table.pivot("squared_error", "time"),
        exact=lambda n: theory.mean_reward_moments(episodes=n, **problem).mean_square_error,
        bound=lambda n: theory.mean_reward_mse_bound(episodes=n, **problem),
    )


def _critic(study: Study, ax: "Axes") -> Slope:
    problem: dict[str, Any] = {
        "mdp": MDP(_TWO_STATES, [[0, 0.5], [-0.5, 1]], 0.5, start=0),
        "policy": None,
        "features": [[1], [0.5]],
        "risk_aversion": 0.5,
        "step_size": 0.14,
    }
    grid = {"batch_size": [640, 1280, 2560, 5120]}
    table = study.table("rates-critic", _learn_critic, grid, RUNS, updates=300, **problem)

    def setting(size: int) -> dict[str, Any]:
        return problem | {"updates": 300, "batch_size": size, "episodes": size, "horizon": 20}

    return _panel(
        ax,
        "Critic, two states",
        "batch size, and episodes for Ĵ",
        table.pivot("squared_error", "batch_size"),
        exact=lambda size: theory.td_moments(**setting(size)).mean_square_error,
        bound=lambda size: theory.critic_bound(**setting(size)),
    )


def _learn_critic(updates: int, batch_size: int, **options: Any) -> estimators.Prediction:
    options |= {"mean_reward_episodes": batch_size, "mean_reward_horizon": 20}
    steps = updates * batch_size
    return estimators.direct(estimators.td, steps=steps, batch_size=batch_size, **options)


def _thesis_critic(study: Study, ax: "Axes") -> None:
    """The critic as the thesis runs it, far outside the hypotheses of its bound."""
    problem: dict[str, Any] = {
        "mdp": study.mdp,
        "features": gaussians(study.mdp, 3),
        "step_size": CRITIC_STEP_SIZE,
        "batch_size": CRITIC_BATCH_SIZE,
    }
    times = [CRITIC_BATCH_SIZE * 4**power for power in range(2, 9)]

    def exact(steps: int) -> Any:
        return theory.td_moments(updates=steps // CRITIC_BATCH_SIZE, **problem).mean_square_error

    name = "rates-thesis-critic"
    table = study.table(name, estimators.td, {}, RUNS, steps=times[-1], path=times, **problem)
    errors, predicted = table.pivot("squared_error", "time")[1], None
    if study.mdp.n_states <= MOST_STATES_PREDICTED:
        with suppress(Inaccurate, NotUnique):
            predicted = list(map(exact, times))
    plots.errors(times, errors, predicted=predicted, ax=ax)
    ax.set(title="Critic, the thesis's settings", xlabel="steps")


def _sarsa_problem() -> dict[str, Any]:
    mdp = MDP(_TWO_STATES, [[0, 0.5], [0.5, 1]], 0.5, start=0)
    return {"mdp": mdp, "features": np.array([np.eye(2)] * 2), "temperature": 100, "radius": 2}


def _sarsa_error(target: Any, step_size: Any, steps: int | None = None, **options: Any) -> Any:
    """A constant step size runs until the start is forgotten."""
    steps = steps or _settling_steps(step_size)
    found = estimators.linear_sarsa(step_size=step_size, steps=steps, **options).estimates[0]
    return {"squared_error": np.square(found - target).sum()}


def _settling_steps(step_size: float) -> int:
    return round(100 / step_size)


def _sarsa_table(study: Study, name: str, grid: dict[str, Any], **fixed: Any) -> tuple[Any, Any]:
    (point,) = theory.sarsa_fixed_points(**_sarsa_problem())
    fixed |= _sarsa_problem() | {"target": point.coefficients}
    return study.table(name, _sarsa_error, grid, RUNS, **fixed).pivot("squared_error", *grid)


def _decaying_sarsa(study: Study, ax: "Axes") -> Slope:
    grid = {"steps": [100, 1000, 10_000, 100_000]}
    return _panel(
        ax,
        "SARSA, step size 10/(t + 1)",
        "steps",
        _sarsa_table(study, "rates-sarsa-decaying", grid, step_size=estimators.Decay(10)),
        bound=lambda n: theory.sarsa_decaying_step_bound(steps=n, step_size=10, **_sarsa_problem()),
    )


def _constant_sarsa(study: Study, ax: "Axes") -> Slope:
    return _panel(
        ax,
        "SARSA, constant step size",
        "step size α, for 100/α steps",
        _sarsa_table(study, "rates-sarsa-constant", {"step_size": [0.001, 0.003, 0.01, 0.03, 0.1]}),
        bound=lambda size: theory.sarsa_constant_step_bound(
            steps=_settling_steps(size), step_size=size, **_sarsa_problem()
        ),
    )
