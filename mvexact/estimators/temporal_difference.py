"""The learners that follow the TD error δ = R + γφ'·ω − φ·ω, all on one loop.

TD(ℓ)              z ← ρ(γℓz + φ),   ω += α · the mean of δz over a batch; on policy ρ = 1
emphatic TD(ℓ)     the same with (ℓ + (1 − ℓ)F)φ for φ, where F ← 1 + γF times the last step's ρ
residual gradient  ω += αδ(φ − γφ''), where φ'' is φ' or comes from a second step out of s
"""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from mvexact.arithmetic.systems import Array, Floats, System, show
from mvexact.compiled import inlined, loop
from mvexact.errors import InvalidArgument
from mvexact.estimators.linear import add, span
from mvexact.estimators.parameters import documented
from mvexact.estimators.results import Prediction
from mvexact.estimators.rewards import td_error
from mvexact.estimators.step_sizes import Schedule, next_rate, read_schedule
from mvexact.estimators.targets import Goal
from mvexact.estimators.task import PredictionTask, Runs, Sampling
from mvexact.model.mdp import MDP
from mvexact.model.validation import read_count, read_unit_interval
from mvexact.simulation.runner import Learner, read_length, repeated, scratch
from mvexact.simulation.streams import side_stream, uniform
from mvexact.simulation.tables import draw, ratio_of
from mvexact.simulation.trajectories import Trajectories
from mvexact.simulation.walking import Stop, proceeds, take_step

# One for each feature. The first so many `traced` and `pending` name the features that have a
# trace or a pending change, so that a step never visits the others.
_FEATURE_STATE = np.dtype(
    [
        ("trace", "f8"),
        ("change", "f8"),
        ("traced", "u4"),
        ("pending", "u4"),
        ("is_traced", "?"),
        ("is_pending", "?"),
    ],
    align=True,
)
_COUNTERS = np.dtype(
    [*((name, "i8") for name in ("updates", "batched", "traced", "pending")), ("follow_on", "f8")]
)


@documented
def td(
    mdp: MDP,
    policy: Any = None,
    features: Any = None,
    risk_aversion: Any = 0,
    *,
    step_size: Any,
    trace_decay: Any = 0,
    batch_size: int = 1,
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
    """TD(0), or TD(ℓ) with accumulating traces; tabular without `features`.

    The target is the TD(ℓ) fixed point. Off policy and with features, runs may move away from it.

    Parameters
    ----------
    $mdp
    $policy
    $state_features
    $risk_aversion
    $step_size
    $trace_decay
    batch_size : int
        ω is frozen for this many consecutive steps, and then moves by their mean update (Eldowa
        2021, Algorithm 5.2). Steps left over at the end change nothing.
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
    >>> td(swap, steps=1000, step_size=0.1).values.round(4).tolist()
    [[1.3333, 0.6667]]
    """
    sampling = Sampling(steps, episodes, trajectories, horizon, runs, seed, path, behaviour)
    task = PredictionTask(mdp, policy, features, risk_aversion, mean_reward, sampling)
    config = _read_config(task, step_size, trace_decay)
    config = config._replace(batch_size=read_length(batch_size, "batch_size"))
    if task.spec.unit == "steps" and task.spec.total < config.batch_size:
        raise InvalidArgument(
            f"batch_size is {batch_size}, more than the {task.spec.total} steps, so nothing would "
            "be learnt. Give batch_size times the number of updates as steps."
        )
    return _learn(task, config, initial_coefficients)


@documented
def emphatic_td(
    mdp: MDP,
    policy: Any = None,
    features: Any = None,
    risk_aversion: Any = 0,
    *,
    step_size: Any,
    trace_decay: Any = 0,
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
    """Emphatic TD(ℓ) (Sutton, Mahmood and White 2016), with an interest of 1 in every state.

    The target is the emphatic fixed point. Its mean step is stable off policy if episodes are not
    truncated, but the emphasis may have an infinite variance.

    Parameters
    ----------
    $mdp
    $policy
    $state_features
    $risk_aversion
    $step_size
    $trace_decay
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
    """
    sampling = Sampling(steps, episodes, trajectories, horizon, runs, seed, path, behaviour)
    task = PredictionTask(mdp, policy, features, risk_aversion, mean_reward, sampling)
    config = _read_config(task, step_size, trace_decay)._replace(is_emphatic=True)
    return _learn(task, config, initial_coefficients)


@documented
def residual_gradient(
    mdp: MDP,
    policy: Any = None,
    features: Any = None,
    risk_aversion: Any = 0,
    *,
    step_size: Any,
    successors: int = 2,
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
    """Gradient descent on the Bellman error, whose minimiser is the target.

    Parameters
    ----------
    $mdp
    $policy
    $state_features
    $risk_aversion
    $step_size
    successors : {1, 2}
        The independent successors drawn from each state. With one, it descends the mean square TD
        error instead, whose minimiser is then the target and can miss the true values even with a
        table.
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
    """
    sampling = Sampling(steps, episodes, trajectories, horizon, runs, seed, path)
    task = PredictionTask(mdp, policy, features, risk_aversion, mean_reward, sampling)
    if read_count(successors, "successors") > 2:
        raise InvalidArgument(f"successors is {show(successors)}; it must be 1 or 2.")
    if successors == 2 and task.data is not None:
        raise InvalidArgument(
            "trajectories hold one successor of each state. Pass successors=1, or give steps= to "
            "sample the model."
        )
    config = TDConfig(read_schedule(step_size, "step_size"), successors=int(successors))
    found = _learn(task, config, initial_coefficients)
    found.samples[:] *= config.successors
    return found


class TDConfig(NamedTuple):
    schedule: Schedule
    batch_size: int = 1
    trace_decay: float = 0.0
    negligible_trace: float = 0.0
    successors: int = 0
    """Those of residual gradient; 0 for TD."""
    is_emphatic: bool = False


def _read_config(task: PredictionTask, step_size: Any, trace_decay: Any) -> TDConfig:
    return TDConfig(
        read_schedule(step_size, "step_size", tabular=task.is_tabular),
        trace_decay=float(read_unit_interval(trace_decay, "trace_decay", System.FLOAT)),
        negligible_trace=2.0**-60 * float(np.abs(task.rows.values).min(initial=1)),
    )


class Critic(NamedTuple):
    """All that the loop keeps, with a row for each run."""

    coefficients: Floats
    cells: Array
    counters: Array
    visits: Array


def new_critic(coefficients: Floats, config: TDConfig) -> Critic:
    runs, width = coefficients.shape
    needs_cells = config.trace_decay > 0 or config.batch_size > 1
    return Critic(
        coefficients,
        scratch(runs, width * needs_cells, dtype=_FEATURE_STATE),
        scratch(runs, dtype=_COUNTERS),
        scratch(runs, width * config.schedule.per_visit, dtype=np.int64),
    )


def _learn(task: PredictionTask, config: TDConfig, initial_coefficients: Any) -> Prediction:
    rows, initial = task.rows, task.read_initial(initial_coefficients)

    def begin(runs: Runs) -> Learner:
        count = len(runs.walkers)
        critic = new_critic(repeated(initial, count), config)
        advance = partial(learn_values, runs, config, critic, 0, count)
        return Learner(advance, lambda: critic.coefficients)

    decay = config.trace_decay * task.objective.discount
    traced = min(rows.width, 40 / max(1 - decay, 1e-9)) if decay else 0
    error = {1: "td", 2: "bellman"}.get(config.successors)
    goal = Goal(error, config.trace_decay, config.is_emphatic)
    return task.run(begin, 6 * rows.width, rows.cost + traced / 4, initial, goal)


@loop
def learn_values(runs: Runs, config: Any, critic: Any, first: int, last: int, stop: Stop) -> None:
    """Move the runs from `first` up to `last` on, until the stop."""
    table, walkers, objective, rows, centres = runs
    coefficients, cells, counters, visits = critic
    decay = config.trace_decay * objective.discount
    for run in range(first, last):
        walker, counts = walkers[run], counters[run]
        while proceeds(walker, stop):
            entry = take_step(table, walker, objective.horizon)
            error = td_error(entry, objective, centres[run], rows, coefficients, run)
            ratio, emphasis = ratio_of(table, entry), 1.0
            rate = next_rate(config.schedule, counts.updates, visits, run, entry.state)
            if config.is_emphatic:
                emphasis += (1 - config.trace_decay) * counts.follow_on
                follow_on = objective.discount * ratio * (1 + counts.follow_on)
                counts.follow_on = follow_on if walker.time else 0.0
            scale = error * (rate * ratio * (emphasis if decay == 0 else 1.0))
            if decay == 0 and config.batch_size == 1:
                add(rows, entry.state, scale, coefficients, run)
                counts.updates += 1
                if config.successors == 2:
                    entry = table.entries[
                        draw(table, entry.state, uniform(side_stream(walker.stream)))
                    ]
                if config.successors and not entry.ended:
                    add(rows, entry.next_state, -objective.discount * scale, coefficients, run)
                continue

            if decay == 0:
                for position in span(rows, entry.state):
                    _add_pending(
                        cells, run, counts, rows.columns[position], scale * rows.values[position]
                    )
            else:
                _extend_trace(cells, run, counts, rows, entry.state, emphasis)
                fading = decay * ratio if walker.time else 0.0
                _follow_trace(cells, run, counts, scale, fading, config.negligible_trace)
            counts.batched += 1
            if counts.batched == config.batch_size:
                share = 1 / config.batch_size
                for member in range(counts.pending):
                    column = cells[run, member].pending
                    cell = cells[run, column]
                    coefficients[run, column] += share * cell.change
                    cell.change, cell.is_pending = 0.0, False
                counts.pending = counts.batched = 0
                counts.updates += 1


@inlined
def _add_pending(cells: Any, run: int, counts: Any, column: int, change: float) -> None:
    cell = cells[run, column]
    cell.change += change
    if not cell.is_pending:
        cell.is_pending = True
        cells[run, counts.pending].pending = column
        counts.pending += 1


@inlined
def _extend_trace(cells: Any, run: int, counts: Any, rows: Any, state: int, weight: float) -> None:
    for position in span(rows, state):
        cell = cells[run, rows.columns[position]]
        cell.trace += weight * rows.values[position]
        if not cell.is_traced:
            cell.is_traced = True
            cells[run, counts.traced].traced = rows.columns[position]
            counts.traced += 1


@inlined
def _follow_trace(
    cells: Any, run: int, counts: Any, scale: float, decay: float, negligible: float
) -> None:
    """Add scale·z to the pending change, then let z fade."""
    kept = 0
    for member in range(counts.traced):
        column = cells[run, member].traced
        cell = cells[run, column]
        _add_pending(cells, run, counts, column, scale * cell.trace)
        cell.trace *= decay
        if abs(cell.trace) > negligible:
            cells[run, kept].traced = column
            kept += 1
        else:
            cell.trace, cell.is_traced = 0.0, False
    counts.traced = kept
