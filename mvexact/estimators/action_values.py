"""SARSA and Q-learning, on one loop: θ += α(R + γQ(s', a') − Q(s, a))φ(s, a)."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from mvexact.arithmetic.systems import Array, Floats, Mask, System, as_array, show
from mvexact.compiled import inlined, loop
from mvexact.core.masking import mask_unavailable
from mvexact.errors import InvalidArgument
from mvexact.estimators import targets
from mvexact.estimators.linear import SparseRows, add, dot, rows_of
from mvexact.estimators.parameters import documented
from mvexact.estimators.results import Estimate
from mvexact.estimators.rewards import Objective
from mvexact.estimators.softmax import apply_softmax, fill_logits
from mvexact.estimators.step_sizes import Schedule, next_rate, read_schedule
from mvexact.estimators.task import divergence_limit
from mvexact.model.features import read_features
from mvexact.model.labelled import by_label
from mvexact.model.mdp import MDP
from mvexact.model.validation import (
    read_coefficients,
    read_positive,
    read_unit_interval,
)
from mvexact.simulation.episodes import Episodes
from mvexact.simulation.runner import Job, Learner, RunSpec, repeated, run_job, scratch
from mvexact.simulation.tables import action_table, choose
from mvexact.simulation.walking import Stop, follow, locate, next_uniform, proceeds


@documented
def sarsa(
    mdp: MDP,
    *,
    step_size: Any,
    exploration: Any = 0.1,
    steps: int | None = None,
    episodes: int | None = None,
    horizon: int | None = None,
    initial_values: Any = None,
    runs: int = 1,
    seed: int = 0,
    path: Any = False,
) -> Estimate:
    """Tabular SARSA under an ε-greedy policy, in which tied actions share the greedy probability.

    With a constant `exploration` the target is the action value of the best ε-greedy policy; with a
    `Decay` it is Q*, which needs `per_visit` to explore enough.

    Parameters
    ----------
    $mdp
    $step_size
    $exploration
    $steps
    $episodes
    $horizon
    $initial_values
    $runs
    $seed
    $path

    Returns
    -------
    Estimate
        (runs, S, A) action values, masked where an action is unavailable.
    """
    source, config = Episodes(mdp, None, horizon), _greedy_config(step_size, exploration, False)
    spec = source.run_spec(steps, episodes, runs, seed, path)
    return _learn_table(source, spec, config, initial_values)


@documented
def q_learning(
    mdp: MDP,
    *,
    step_size: Any,
    exploration: Any = 0.1,
    steps: int | None = None,
    episodes: int | None = None,
    horizon: int | None = None,
    initial_values: Any = None,
    runs: int = 1,
    seed: int = 0,
    path: Any = False,
) -> Estimate:
    """Tabular Q-learning, behaving as `sarsa` does. The target is Q*.

    Parameters
    ----------
    $mdp
    $step_size
    $exploration
    $steps
    $episodes
    $horizon
    $initial_values
    $runs
    $seed
    $path

    Returns
    -------
    Estimate
        (runs, S, A) action values, masked where an action is unavailable.

    Examples
    --------
    >>> bandit = MDP([[[1], [1]]], [[0, 1]], discount=0.5)
    >>> q_learning(bandit, steps=2000, step_size=0.5).estimates.round(6).tolist()
    [[[1.0, 2.0]]]
    """
    source, config = Episodes(mdp, None, horizon), _greedy_config(step_size, exploration, True)
    spec = source.run_spec(steps, episodes, runs, seed, path)
    return _learn_table(source, spec, config, initial_values)


@documented
def linear_sarsa(
    mdp: MDP,
    features: Any,
    *,
    steps: int,
    step_size: Any,
    temperature: Any,
    radius: Any,
    exploration: Any = 0,
    initial_coefficients: Any = None,
    runs: int = 1,
    seed: int = 0,
    path: Any = False,
) -> Estimate:
    """Projected SARSA with (S, A, K) features (Zou, Xu and Liang 2019).

    The target is the fixed point in the ball. Reading it raises unless exactly one is found, and
    `theory.sarsa_fixed_points` lists them.

    Parameters
    ----------
    $mdp
    features : array_like
        (S, A, K): K features for each state and action.
    $steps
    $step_size
        The paper's 1/(2w(t + 1)) is `Decay(1/(2w))`.
    temperature : number
        The policy is softmax(Q/temperature).
    radius : number
        Each iterate is projected on the ball of this radius.
    exploration : number
        The share of the uniform policy that is mixed in.
    $initial_coefficients
    $runs
    $seed
    $path

    Returns
    -------
    Estimate
        (runs, K) coefficients.
    """
    source = Episodes(mdp, None, None)
    model, shape = source.mdp, as_array(features, "features", drops_mask=True).shape
    if shape[:-1] != model.table.shape:
        raise InvalidArgument(
            f"features has shape {shape}; it must be ({model.n_states}, {model.n_actions}, K). "
            "features.per_action makes those from state features."
        )
    features = read_features(model, features, pairs=True)
    config = _ControlConfig(
        read_schedule(step_size, "step_size"),
        Schedule(float(read_unit_interval(exploration, "exploration", System.FLOAT))),
        read_positive(temperature, "temperature"),
        read_positive(radius, "radius"),
    )
    rows = rows_of(features.reshape(-1, shape[-1]), _live_pairs(source).ravel())
    initial = read_coefficients(
        initial_coefficients, shape[-1:], "initial_coefficients", model.given_available
    )
    target = partial(
        targets.sarsa_fixed_point,
        model,
        features,
        config.temperature,
        config.exploration.initial,
        config.radius,
    )
    spec = source.run_spec(steps, None, runs, seed, path)
    return _learn(source, spec, config, rows, initial, target)


class _ControlConfig(NamedTuple):
    schedule: Schedule
    exploration: Schedule
    temperature: float = 0.0
    """0 for a greedy policy."""
    radius: float = math.inf
    off_policy: bool = False


def _greedy_config(step_size: Any, exploration: Any, off_policy: bool) -> _ControlConfig:
    share = read_schedule(exploration, "exploration", tabular=True, may_be_zero=True)
    if share.initial > 1:
        raise InvalidArgument(f"exploration is {show(exploration)}; it must be between 0 and 1.")
    return _ControlConfig(
        read_schedule(step_size, "step_size", tabular=True), share, off_policy=off_policy
    )


class _Agent(NamedTuple):
    """The action values of some runs, and what each run remembers between steps."""

    rows: SparseRows
    available: Mask
    coefficients: Floats
    chosen: Array
    pair_visits: Array
    state_visits: Array


def _live_pairs(source: Episodes) -> Array:
    return np.asarray(source.mdp.available & ~source.ended[:, None])


def _learn_table(
    source: Episodes, spec: RunSpec, config: _ControlConfig, initial_values: Any
) -> Estimate:
    mdp, shape = source.mdp, source.mdp.table.shape
    initial_values = by_label(initial_values, "initial_values", mdp.states, mdp.actions)
    initial = read_coefficients(
        initial_values, shape, "initial_values", mdp.given_available
    ).reshape(shape)
    lasting = 0 if config.off_policy or config.exploration.power else config.exploration.initial
    live = _live_pairs(source)
    rows, initial = rows_of(None, live.ravel()), np.where(live, initial, 0)
    target = partial(targets.control_target, source, lasting, initial)
    found = _learn(source, spec, config, rows, initial, target)
    path = None if found.path is None else mask_unavailable(mdp, found.path)
    return replace(found, estimates=mask_unavailable(mdp, found.estimates), path=path)


def _learn(
    source: Episodes,
    spec: RunSpec,
    config: _ControlConfig,
    rows: SparseRows,
    initial: Floats,
    target: Callable[[], Floats],
) -> Estimate:
    mdp = source.mdp
    table, available = action_table(mdp, source.ended), mdp.available.copy()
    objective = Objective(float(mdp.discount), 0.0, source.horizon)

    def begin(walkers: Array, part: slice) -> Learner:
        runs, own = len(walkers), table._replace(choices=scratch(*available.shape))
        coefficients = repeated(initial.ravel(), runs)
        agent = _Agent(
            rows,
            available,
            coefficients,
            scratch(runs, dtype=np.int64),
            scratch(runs, rows.width * config.schedule.per_visit, dtype=np.int64),
            scratch(runs, mdp.n_states * config.exploration.per_visit, dtype=np.int64),
        )
        advance = partial(_improve, own, walkers, objective, config, agent)
        return Learner(advance, lambda: coefficients)

    is_projected = config.radius < math.inf
    limit = None if is_projected else divergence_limit(objective, mdp.table.reward, rows, initial)
    cost = rows.cost * mdp.n_actions + is_projected * rows.width / 4
    job = Job(begin, rows.width, 3 * rows.width, cost, limit)
    axes = {"state": mdp.states, "action": mdp.actions} if initial.ndim == 2 else {}
    return Estimate(*run_job(job, spec).columns(slice(None), initial.shape), target, axes=axes)


@loop
def _improve(table: Any, walkers: Any, objective: Any, config: Any, agent: Any, stop: Stop) -> None:
    rows, available, coefficients, chosen, pair_visits, _ = agent
    actions = available.shape[1]
    for run in range(len(walkers)):
        walker = walkers[run]
        while proceeds(walker, stop):
            here = locate(table, walker)
            if config.off_policy or walker.time == 0:
                chosen[run] = _act(table.choices, walker, here, config, agent, run)
            pair, updates = here * actions + chosen[run], walker.steps
            entry = follow(table, walker, pair, objective.horizon)
            there, later = entry.next_state, 0.0
            if not entry.ended and config.off_policy:
                later = fill_logits(table.choices, there, rows, available, coefficients, run)
            elif not entry.ended:
                chosen[run] = _act(table.choices, walker, there, config, agent, run)
                later = dot(rows, there * actions + chosen[run], coefficients, run)
            error = entry.reward + objective.discount * later - dot(rows, pair, coefficients, run)
            rate = next_rate(config.schedule, updates, pair_visits, run, pair)
            add(rows, pair, rate * error, coefficients, run)
            if config.radius < math.inf:
                _project(coefficients, run, config.radius)


@inlined
def _act(choices: Any, walker: Any, here: int, config: Any, agent: Any, run: int) -> int:
    rows, available, coefficients, _, _, state_visits = agent
    best = fill_logits(choices, here, rows, available, coefficients, run)
    apply_softmax(choices, here, best, config.temperature)
    exploration = next_rate(config.exploration, walker.steps, state_visits, run, here)
    if exploration:
        count = 0
        for action in range(choices.shape[1]):
            count += available[here, action]
        for action in range(choices.shape[1]):
            evenly = available[here, action] / count
            choices[here, action] += exploration * (evenly - choices[here, action])
    return choose(choices, here, next_uniform(walker))


@inlined
def _project(coefficients: Any, run: int, radius: float) -> None:
    square = 0.0
    for column in range(coefficients.shape[1]):
        square += coefficients[run, column] * coefficients[run, column]
    if square > radius * radius:
        # An overflow must show as divergence, not shrink the coefficients to 0.
        shrinkage = radius / math.sqrt(square) if square < math.inf else math.nan
        for column in range(coefficients.shape[1]):
            coefficients[run, column] *= shrinkage
