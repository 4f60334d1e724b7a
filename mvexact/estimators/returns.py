"""Monte-Carlo prediction: move each visited state's value toward the return that followed."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from mvexact.arithmetic.systems import Array, Floats
from mvexact.compiled import inlined, loop
from mvexact.errors import InvalidArgument
from mvexact.estimators.linear import add, dot
from mvexact.estimators.mean_reward import MAX_HORIZON, read_episode_length
from mvexact.estimators.parameters import documented
from mvexact.estimators.results import Prediction
from mvexact.estimators.rewards import Objective, transformed, value_after
from mvexact.estimators.step_sizes import Decay, next_rate, read_schedule
from mvexact.estimators.targets import Goal
from mvexact.estimators.task import PredictionTask, Runs, Sampling
from mvexact.model.mdp import MDP
from mvexact.model.validation import read_choice
from mvexact.simulation.runner import Learner, repeated, scratch
from mvexact.simulation.trajectories import Trajectories
from mvexact.simulation.walking import ENDLESS, Stop, proceeds, take_step

SAMPLE_MEAN = Decay(1, per_visit=True)


@documented
def monte_carlo(
    mdp: MDP,
    policy: Any = None,
    risk_aversion: Any = 0,
    *,
    visits: str = "first",
    step_size: Any = SAMPLE_MEAN,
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
    """Average the returns that follow the `"first"` visit to a state in an episode, or `"every"`.

    Truncation is not termination: the return of a truncated episode ends with the current estimate
    of the state that it stopped in. So the target is V^λ at any horizon.

    Parameters
    ----------
    $mdp
    $policy
    $risk_aversion
    visits : {"first", "every"}
        Which visits to a state in an episode count.
    $step_size
        The default makes each value the plain mean of its returns.
    $initial_coefficients
    steps : None
        Refused: Monte Carlo needs whole episodes.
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
    >>> line = MDP.from_outcomes([[[(1, 1, 3, False)]], [[(1, 1, 2, True)]]], discount=0.5, start=0)
    >>> monte_carlo(line, episodes=1).values.tolist()
    [[4.0, 2.0]]
    """
    first_only = read_choice(visits, "visits", ["first", "every"]) == "first"
    sampling = Sampling(steps, episodes, trajectories, horizon, runs, seed, path)
    task = PredictionTask(mdp, policy, None, risk_aversion, mean_reward, sampling)
    return _learn(task, step_size, initial_coefficients, first_only)


@documented
def gradient_monte_carlo(
    mdp: MDP,
    policy: Any = None,
    features: Any = None,
    risk_aversion: Any = 0,
    *,
    step_size: Any,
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
    """ω += α(G − φ·ω)φ at every step of each episode, once it is over.

    The target is the projection of V^λ. Truncated returns end with the current estimate, and the
    target is then the fixed point of that.

    Parameters
    ----------
    $mdp
    $policy
    $state_features
    $risk_aversion
    $step_size
    $initial_coefficients
    steps : None
        Refused: Monte Carlo needs whole episodes.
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
    """
    sampling = Sampling(steps, episodes, trajectories, horizon, runs, seed, path)
    task = PredictionTask(mdp, policy, features, risk_aversion, mean_reward, sampling)
    return _learn(task, step_size, initial_coefficients, first_only=False)


class EpisodeBuffer(NamedTuple):
    """Room for one episode: its entries in the table, and the return from each step on."""

    entries: Array
    returns: Floats


def whole_episodes(objective: Objective) -> Objective:
    """With a horizon that bounds the memory of an episode."""
    horizon = MAX_HORIZON if objective.horizon == ENDLESS else objective.horizon
    return objective._replace(horizon=read_episode_length(horizon, "horizon"))


def new_buffer(horizon: int) -> EpisodeBuffer:
    """Memory is only claimed as far as episodes really reach."""
    return EpisodeBuffer(scratch(horizon, dtype=np.uint32), scratch(horizon))


@inlined
def fill_returns(
    table: Any, episode: Any, length: int, objective: Any, centre: float, later: float
) -> None:
    for time in range(length - 1, -1, -1):
        reward = table.entries[episode.entries[time]].reward
        later = transformed(objective, reward, centre) + objective.discount * later
        episode.returns[time] = later


def _learn(
    task: PredictionTask, step_size: Any, initial_coefficients: Any, first_only: bool
) -> Prediction:
    if task.spec.unit == "steps" and task.data is None:
        raise InvalidArgument(
            "Monte Carlo learns from whole episodes; give episodes= instead of steps=."
        )
    task.objective = whole_episodes(task.objective)
    schedule = read_schedule(step_size, "step_size", tabular=task.is_tabular)
    rows, initial = task.rows, task.read_initial(initial_coefficients)

    def begin(runs: Runs) -> Learner:
        episode = new_buffer(runs.objective.horizon)
        coefficients = repeated(initial, len(runs.walkers))
        visits = scratch(len(runs.walkers), rows.width * schedule.per_visit, dtype=np.int64)
        state = coefficients, visits, scratch(rows.width * first_only, dtype=bool)
        advance = partial(_follow_returns, runs, schedule, episode, state)
        return Learner(advance, lambda: coefficients)

    return task.run(begin, 2 * rows.width, rows.cost, initial, Goal(trace_decay=1))


@loop
def _follow_returns(runs: Runs, schedule: Any, episode: Any, state: Any, stop: Stop) -> None:
    table, walkers, objective, rows, centres = runs
    coefficients, visits, seen = state
    for run in range(len(walkers)):
        walker = walkers[run]
        while proceeds(walker, stop):
            length = 0
            while length == 0 or walker.time:
                take_step(table, walker, objective.horizon)
                episode.entries[length] = walker.entry
                length += 1
            last = table.entries[walker.entry]
            later = value_after(last, objective, centres[run], rows, coefficients, run)
            fill_returns(table, episode, length, objective, centres[run], later)
            for time in range(length):
                here = table.entries[episode.entries[time]].state
                if len(seen):
                    if seen[here]:
                        continue
                    seen[here] = True
                error = episode.returns[time] - dot(rows, here, coefficients, run)
                rate = next_rate(schedule, walker.iterations, visits, run, here)
                add(rows, here, rate * error, coefficients, run)
                walker.iterations += 1
            if len(seen):
                for time in range(length):
                    seen[table.entries[episode.entries[time]].state] = False
