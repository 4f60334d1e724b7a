"""LSTD: ω = (Σ ρφ(φ − γφ')ᵀ)⁺ Σ ρφR, where ρ is 1 on policy."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from mvexact.arithmetic.systems import Floats
from mvexact.compiled import loop
from mvexact.errors import LimitExceeded
from mvexact.estimators.linear import add, rows_of, span
from mvexact.estimators.parameters import documented
from mvexact.estimators.results import Prediction
from mvexact.estimators.rewards import tail, transformed
from mvexact.estimators.task import PredictionTask, Runs, Sampling
from mvexact.model.mdp import MDP
from mvexact.model.validation import read_flag
from mvexact.simulation.runner import Learner, scratch
from mvexact.simulation.tables import ratio_of
from mvexact.simulation.trajectories import Trajectories
from mvexact.simulation.walking import Stop, proceeds, take_step

MAX_FEATURES = 2048
_MOST_BY_STATE = 2**20
_SINGULAR = 1e-12


@documented
def lstd(
    mdp: MDP,
    policy: Any = None,
    features: Any = None,
    risk_aversion: Any = 0,
    *,
    pathwise: bool = False,
    behaviour: Any = None,
    steps: int | None = None,
    episodes: int | None = None,
    trajectories: Trajectories | None = None,
    horizon: int | None = None,
    mean_reward: Any = None,
    runs: int = 1,
    seed: int = 0,
    path: Any = False,
) -> Prediction:
    """Least-squares TD; tabular without `features`. The target is the TD(0) fixed point.

    Where the data leave coefficients undetermined, the least ones are returned.

    Parameters
    ----------
    $mdp
    $policy
    $state_features
    $risk_aversion
    pathwise : bool
        Drop the successor term of the path's last step (Eldowa 2021, Algorithm 4.1).
    $behaviour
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
    >>> lstd(swap, steps=2).values.round(4).tolist()
    [[1.3333, 0.6667]]
    """
    sampling = Sampling(steps, episodes, trajectories, horizon, runs, seed, path, behaviour)
    task = PredictionTask(mdp, policy, features, risk_aversion, mean_reward, sampling)
    sums = _Sums(task, read_flag(pathwise, "pathwise"))
    return task.run(partial(sums.begin, _least_norm_solutions), sums.memory, sums.step_cost)


def lstd_sums(task: PredictionTask, pathwise: bool) -> Floats:
    """(runs, K, K + 1): the matrix and the vector that `lstd` solves on the same task."""
    sums, width = _Sums(task, pathwise), task.rows.width

    def joined(matrices: Floats, vectors: Floats, squares: Floats) -> Floats:
        return np.dstack([matrices, vectors]).reshape(len(vectors), -1)

    found = task.readings(
        partial(sums.begin, joined), width * (width + 1), sums.memory, sums.step_cost
    )
    return found.final.reshape(-1, width, width + 1)


class _Sums:
    """What LSTD adds up along each run."""

    def __init__(self, task: PredictionTask, pathwise: bool) -> None:
        rows, states, width = task.rows, task.source.mdp.n_states, task.rows.width
        if width > MAX_FEATURES:
            raise LimitExceeded(
                f"LSTD would solve for {width:,} coefficients, and the limit is {MAX_FEATURES:,}. "
                "Pass fewer features, or use td."
            )
        # Summing by state costs K a step instead of K², where a row for each state fits.
        is_few = states <= task.spec.total * task.spec.unit_steps
        self._features = task.features if is_few and states * width <= _MOST_BY_STATE else None
        self._tests = rows if self._features is None else rows_of(None, ~task.source.target_ended)
        self._pathwise, self.step_cost = pathwise, self._tests.cost * rows.cost
        self.memory = (self._tests.width + 5 * width) * width

    def begin(self, finish: Callable[[Floats, Floats, Floats], Floats], runs: Runs) -> Learner:
        """`finish` makes each run's reading from its matrix, vector and squares of the features."""
        shape, features = (len(runs.walkers), self._tests.width), self._features
        sums = scratch(*shape, runs.rows.width), scratch(*shape), scratch(*shape)

        def read() -> Floats:
            matrices, vectors, squares = sums
            if features is not None:
                with np.errstate(over="ignore", invalid="ignore"):
                    matrices, vectors = features.T @ matrices, features.T @ vectors[..., None]
                    vectors, squares = vectors[..., 0], (features.T**2 @ squares[..., None])[..., 0]
            return finish(matrices, vectors, squares)

        return Learner(partial(_accumulate, runs, self._tests, self._pathwise, sums), read)


@loop
def _accumulate(runs: Runs, tests: Any, pathwise: bool, sums: Any, stop: Stop) -> None:
    """Σ ρψ(φ − γφ')ᵀ, Σ ρψR and Σ ρψ², where ψ is a row of `tests`."""
    table, walkers, objective, rows, centres = runs
    matrices, vectors, squares = sums
    for run in range(len(walkers)):
        walker, matrix = walkers[run], matrices[run]
        while proceeds(walker, stop):
            earlier = table.entries[walker.entry]
            entry = take_step(table, walker, objective.horizon)
            reward = transformed(objective, entry.reward, centres[run])
            if entry.ended:
                reward += objective.discount * tail(objective, centres[run])
            ratio = ratio_of(table, entry)
            for position in span(tests, entry.state):
                row, value = tests.columns[position], ratio * tests.values[position]
                vectors[run, row] += value * reward
                squares[run, row] += value * tests.values[position]
                add(rows, entry.state, value, matrix, row)
            # A pathwise step is linked to its successor only once another step has followed.
            linked = earlier if pathwise else entry
            if linked.ended or (pathwise and walker.steps == 1):
                continue
            weight = -objective.discount * ratio_of(table, linked)
            for position in span(tests, linked.state):
                value = weight * tests.values[position]
                add(rows, linked.next_state, value, matrix, tests.columns[position])


def _least_norm_solutions(matrices: Floats, vectors: Floats, squares: Floats) -> Floats:
    """Â⁺b̂ for each run. Rank is judged with the features' scales and frequencies divided out."""
    if not np.isfinite(matrices).all() or not np.isfinite(vectors).all():
        return np.full(vectors.shape, np.inf)
    largest = squares.max(axis=1, keepdims=True)
    scales = np.where(squares > 0, squares, np.where(largest > 0, largest, 1)) ** -0.5
    left, sizes, right = np.linalg.svd(matrices * scales[:, :, None] * scales[:, None, :])
    kept = sizes > _SINGULAR * np.maximum(sizes[:, :1], 1)
    along = (left * (scales * vectors)[:, :, None]).sum(axis=1) / np.where(kept, sizes, np.inf)
    directions = right * scales[:, None, :]
    solutions: Floats = (directions * along[:, :, None]).sum(axis=1)
    lacking = ~kept.all(axis=1)
    if lacking.any():
        # Undetermined directions come last; reversed, they span the first columns of the basis.
        basis = np.linalg.qr(directions[lacking, ::-1].transpose(0, 2, 1)).Q
        basis = basis * ~kept[lacking, None, ::-1]
        excess = (basis * solutions[lacking, :, None]).sum(axis=1)
        solutions[lacking] -= (basis * excess[:, None, :]).sum(axis=2)
    return solutions
