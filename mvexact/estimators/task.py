"""The arguments that all prediction estimators share, checked once."""

import sys
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from mvexact.arithmetic.systems import Array, Floats, System
from mvexact.errors import InvalidArgument
from mvexact.estimators import targets
from mvexact.estimators.linear import SparseRows, rows_of
from mvexact.estimators.results import Axes, Prediction
from mvexact.estimators.rewards import Objective, read_objective
from mvexact.model.features import read_features, read_value_coefficients
from mvexact.model.mdp import MDP
from mvexact.simulation.episodes import Episodes, episodes_of
from mvexact.simulation.recordings import read_trajectories, replay_table
from mvexact.simulation.runner import Job, Learner, Readings, RunSpec, read_run_spec, run_job
from mvexact.simulation.tables import AliasTable
from mvexact.simulation.trajectories import Trajectories as Trajectories  # this package exports it

_DIVERGENCE_FACTOR = 1e6
_LONGEST_HORIZON = 1e9


class Sampling(NamedTuple):
    """The unchecked arguments that say where a prediction estimator's data come from."""

    steps: Any = None
    episodes: Any = None
    trajectories: Any = None
    horizon: Any = None
    runs: Any = 1
    seed: Any = 0
    path: Any = False
    behaviour: Any = None

    def source(self, mdp: MDP, policy: Any) -> Episodes:
        return episodes_of(mdp, policy, self.behaviour, self.horizon)

    def read(self, source: Episodes) -> tuple[RunSpec, Trajectories | None]:
        """The runs to make, and the recorded data if there are any."""
        steps, episodes, trajectories, horizon, runs, seed, path, _ = self
        if trajectories is None:
            return source.run_spec(steps, episodes, runs, seed, path), None
        if (steps, episodes, horizon, runs) != (None, None, None, 1):
            raise InvalidArgument(
                "trajectories fix the data; leave out steps, episodes, horizon and runs."
            )
        data = read_trajectories(source, trajectories)
        runs, steps = data.states.shape
        return read_run_spec("steps", steps, runs, seed, path), data


class Runs(NamedTuple):
    """One thread's runs, as each kernel that learns the values of states sees them."""

    table: AliasTable
    walkers: Array
    objective: Objective
    rows: SparseRows
    """The features of the states."""
    centres: Floats
    """Each run's Ĵ."""


class PredictionTask:
    """Estimate V^λ of one policy, from sampled or recorded transitions."""

    def __init__(
        self,
        mdp: MDP,
        policy: Any,
        features: Any,
        risk_aversion: Any,
        mean_reward: Any,
        sampling: Sampling,
    ) -> None:
        self.source = source = sampling.source(mdp, policy)
        self.objective = read_objective(source.mdp, risk_aversion, source.horizon)
        self.features, self.rows = read_state_features(source, features)
        self.spec, self.data = sampling.read(source)
        self.spec.require_room(self.rows.width)
        self.table = source.table if self.data is None else replay_table(source, self.data)
        source.require_coverage(np.zeros(0, int) if self.data is None else self.data.states)
        self.centres = read_centres(source, self.objective, mean_reward, len(self.spec.runs))
        self.is_tabular = self.features is None

    def read_initial(self, initial_coefficients: Any) -> Floats:
        initial = read_value_coefficients(self.source.mdp, self.features, initial_coefficients)
        if self.is_tabular:
            initial[self.source.target_ended] = 0
        return initial

    def run(
        self,
        begin: Callable[[Runs], Learner],
        memory: int,
        step_cost: float,
        initial: Floats | None = None,
        goal: targets.Goal = targets.ONE_STEP,
    ) -> Prediction:
        """Carry out a `Job` whose target is `targets.prediction_target`.

        A learner that steps from `initial` coefficients is watched for divergence.
        """
        objective, rows, limit = self.objective, self.rows, None
        if initial is not None:
            rewards = self.table.entries["reward"]
            limit = divergence_limit(objective, rewards, rows, initial, self.centres)
        find_target = partial(
            targets.prediction_target,
            self.source,
            self.features,
            objective,
            goal,
            self.data,
            initial,
        )
        readings = self.readings(begin, rows.width, memory, step_cost, limit)
        return Prediction(*readings, find_target, self.features, axes=self.axes)

    def readings(self, begin: Callable[[Runs], Learner], *sizes: Any) -> Readings:
        """Of a `Job` with these fields after its first."""

        def begin_part(walkers: Array, part: slice) -> Learner:
            if self.data is not None:  # each walker starts at its own recording
                walkers["row"] = np.arange(part.start, part.stop) * self.spec.total
            return begin(Runs(self.table, walkers, self.objective, self.rows, self.centres[part]))

        return run_job(Job(begin_part, *sizes), self.spec)

    @property
    def axes(self) -> Axes:
        return {"state": self.source.mdp.states}


def read_state_features(source: Episodes, features: Any) -> tuple[Floats | None, SparseRows]:
    """None for a table, or (S, K) floats with 0 where episodes have ended; and their rows."""
    if features is not None:
        features = read_features(source.mdp, features) * ~source.target_ended[:, None]
    return features, rows_of(features, ~source.target_ended)


def read_centres(source: Episodes, objective: Objective, mean_reward: Any, runs: int) -> Floats:
    """Each run's Ĵ."""
    if mean_reward is None and objective.risk_aversion:
        mean_reward = source.target.mean_reward
    centres = System.FLOAT.convert(0 if mean_reward is None else mean_reward, "mean_reward")
    if centres.shape not in ((), (runs,)):
        raise InvalidArgument(
            f"mean_reward has shape {centres.shape}; give one number, or one for each of the "
            f"{runs} runs."
        )
    return np.full(runs, centres)


def divergence_limit(
    objective: Objective, rewards: Floats, rows: SparseRows, initial: Floats, centres: Any = 0
) -> float:
    """A million times the largest coefficient that the rewards or the start could explain."""
    reward = float(np.abs(rewards).max())
    gap = 2 * reward + float(np.abs(centres).max())
    horizon = 1 / max(1 - objective.discount, 1 / _LONGEST_HORIZON)
    value = (reward + objective.risk_aversion * gap * gap) * horizon
    size = value / rows.largest + float(np.abs(initial).max())
    return min(_DIVERGENCE_FACTOR * size, sys.float_info.max)
