"""TDC (Sutton and others 2009): TD with a correction that keeps it stable off policy.

ω += αρ(δφ − γφ'(φ·h))        h += β(ρδ − φ·h)φ
"""

from functools import partial
from typing import Any

import numpy as np

from mvexact.compiled import loop
from mvexact.estimators.linear import add, dot
from mvexact.estimators.parameters import documented
from mvexact.estimators.results import Prediction
from mvexact.estimators.rewards import td_error
from mvexact.estimators.step_sizes import rate_after, read_schedule
from mvexact.estimators.task import PredictionTask, Runs, Sampling
from mvexact.model.mdp import MDP
from mvexact.simulation.runner import Learner, repeated, scratch
from mvexact.simulation.tables import ratio_of
from mvexact.simulation.trajectories import Trajectories
from mvexact.simulation.walking import Stop, proceeds, take_step


@documented
def tdc(
    mdp: MDP,
    policy: Any = None,
    features: Any = None,
    risk_aversion: Any = 0,
    *,
    step_size: Any,
    correction_step_size: Any,
    behaviour: Any = None,
    initial_coefficients: Any = None,
    steps: int | None = None,
    episodes: int | None = None,
    trajectories: Trajectories | None = None,
    horizon: int | None = None,
    mean_reward: Any = None,
    runs: int = 1,
    seed: int = 0,
    path: Any = False,
) -> Prediction:
    """TD(0) with gradient correction, which descends the projected Bellman error.

    The target is the TD(0) fixed point, which it reaches even where TD itself diverges.

    Parameters
    ----------
    $mdp
    $policy
    $state_features
    $risk_aversion
    $step_size
    correction_step_size : number or Decay
        β, of the second coefficients h, which start at 0 and fit the mean TD error. Convergence
        is proved for an α that is small beside it.
    $behaviour
    $initial_coefficients
    $steps
    $episodes
    $trajectories
    $horizon
    $mean_reward
    $runs
    $seed
    $path

    Returns
    -------
    Prediction
        Each run's coefficients and values, beside their exact target.

    Examples
    --------
    >>> swap = MDP([[[0, 1]], [[1, 0]]], [1, 0], discount=0.5)
    >>> tdc(swap, steps=5000, step_size=0.1, correction_step_size=0.5).values.round(4).tolist()
    [[1.3333, 0.6667]]
    """
    sampling = Sampling(steps, episodes, trajectories, horizon, runs, seed, path, behaviour)
    task = PredictionTask(mdp, policy, features, risk_aversion, mean_reward, sampling)
    schedules = (
        read_schedule(step_size, "step_size"),
        read_schedule(correction_step_size, "correction_step_size"),
    )
    rows, initial = task.rows, task.read_initial(initial_coefficients)

    def begin(runs: Runs) -> Learner:
        coefficients = repeated(initial, len(runs.walkers))
        advance = partial(_descend, runs, schedules, coefficients, scratch(*np.shape(coefficients)))
        return Learner(advance, lambda: coefficients)

    return task.run(begin, 2 * rows.width, 2 * rows.cost, initial)


@loop
def _descend(runs: Runs, schedules: Any, coefficients: Any, corrections: Any, stop: Stop) -> None:
    table, walkers, objective, rows, centres = runs
    for run in range(len(walkers)):
        walker = walkers[run]
        while proceeds(walker, stop):
            rate = rate_after(schedules[0], walker.steps)
            correction_rate = rate_after(schedules[1], walker.steps)
            entry = take_step(table, walker, objective.horizon)
            ratio = ratio_of(table, entry)
            error = ratio * td_error(entry, objective, centres[run], rows, coefficients, run)
            expected = dot(rows, entry.state, corrections, run)
            add(rows, entry.state, rate * error, coefficients, run)
            add(rows, entry.state, correction_rate * (error - expected), corrections, run)
            if not entry.ended:
                pull = -rate * ratio * objective.discount * expected
                add(rows, entry.next_state, pull, coefficients, run)
