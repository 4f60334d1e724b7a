"""The learners that follow the TD error δ = R + γφ'·ω − φ·ω, all on one loop.

TD(ℓ)              z ← γℓz + φ,   ω += α · the mean of δz over a batch
residual gradient  ω += αδ(φ − γφ''), where φ'' is φ' or comes from a second step out of s
"""

from typing import Any, NamedTuple, Unpack

import numpy as np

from mvexact.arithmetic.systems import Array, Floats, System, show
from mvexact.compiled import inlined, loop
from mvexact.errors import InvalidArgument
from mvexact.estimators.linear import add, span
from mvexact.estimators.results import Prediction
from mvexact.estimators.rewards import td_error
from mvexact.estimators.step_sizes import Schedule, next_rate, read_schedule
from mvexact.estimators.task import Sampling, Task
from mvexact.model.mdp import MDP
from mvexact.model.validation import read_count, read_unit_interval
from mvexact.simulation.slices import Job, Learner, read_length, repeated, scratch
from mvexact.simulation.streams import aside, uniform
from mvexact.simulation.tables import draw
from mvexact.simulation.walking import Stop, proceeds, take_step

# One for each feature. The first so many `fading` and `waiting` name the features that have a
# trace or a pending change, so that a step never visits the others.
_CELL = np.dtype(
    [
        ("trace", "f8"),
        ("change", "f8"),
        ("fading", "u4"),
        ("waiting", "u4"),
        ("is_fading", "?"),
        ("is_waiting", "?"),
    ],
    align=True,
)
_TALLY = np.dtype([(name, "i8") for name in ("updates", "batched", "fading", "waiting")])


def td(
    mdp: MDP,
    policy: Any = None,
    features: Any = None,
    risk_aversion: Any = 0,
    *,
    step_size: Any,
    trace_decay: Any = 0,
    batch_size: int = 1,
    initial_coefficients: Any = None,
    **sampling: Unpack[Sampling],
) -> Prediction:
    """TD(0), or TD(ℓ) with accumulating traces; tabular without `features`.

    With `batch_size`, ω is frozen for that many consecutive steps and then moves by their mean
    update (Eldowa 2021, Algorithm 5.2); steps left over at the end change nothing. The target is
    the TD(ℓ) fixed point.

    >>> swap = MDP([[[0, 1]], [[1, 0]]], [1, 0], discount=0.5)
    >>> td(swap, steps=1000, step_size=0.1).values.round(4).tolist()
    [[1.3333, 0.6667]]
    """
    task = Task(mdp, policy, features, risk_aversion, **sampling)
    trace_decay = read_unit_interval(trace_decay, "trace_decay", System.FLOAT)
    rule = Rule(
        read_schedule(step_size, "step_size", tabular=task.is_tabular),
        read_length(batch_size, "batch_size"),
        trace_decay * task.objective.discount,
        2.0**-60 * float(np.abs(task.rows.values).min(initial=1)),
    )
    if task.plan.unit == "steps" and task.plan.total < rule.batch_size:
        raise InvalidArgument(
            f"batch_size is {batch_size}, more than the {task.plan.total} steps, so nothing would "
            "be learnt. Give batch_size times the number of updates as steps."
        )
    return task.run(_job(task, rule, initial_coefficients), trace_decay=trace_decay)


def residual_gradient(
    mdp: MDP,
    policy: Any = None,
    features: Any = None,
    risk_aversion: Any = 0,
    *,
    step_size: Any,
    successors: int = 2,
    initial_coefficients: Any = None,
    **sampling: Unpack[Sampling],
) -> Prediction:
    """Gradient descent on the Bellman error, with two independent `successors` of each state.

    With one, it descends the mean square TD error instead, whose minimiser is the target then. That
    can miss the true values even with a table.
    """
    task = Task(mdp, policy, features, risk_aversion, **sampling)
    if read_count(successors, "successors") > 2:
        raise InvalidArgument(f"successors is {show(successors)}; it must be 1 or 2.")
    if successors == 2 and task.data is not None:
        raise InvalidArgument(
            "trajectories hold one successor of each state. Pass successors=1, or give steps= to "
            "sample the model."
        )
    rule = Rule(read_schedule(step_size, "step_size"), successors=int(successors))
    found = task.run(_job(task, rule, initial_coefficients), "td" if successors == 1 else "bellman")
    found.samples[:] *= rule.successors
    return found


class Rule(NamedTuple):
    schedule: Schedule
    batch_size: int = 1
    fading: float = 0.0
    """γℓ."""
    negligible_trace: float = 0.0
    successors: int = 0
    """Those of residual gradient; 0 for TD."""


class Critic(NamedTuple):
    """All that the loop keeps, with a row for each run."""

    coefficients: Floats
    cells: Array
    tallies: Array
    visits: Array


def new_critic(coefficients: Floats, rule: Rule) -> Critic:
    runs, width = coefficients.shape
    needs_cells = rule.fading > 0 or rule.batch_size > 1
    return Critic(
        coefficients,
        scratch(runs, width * needs_cells, dtype=_CELL),
        scratch(runs, dtype=_TALLY),
        scratch(runs, width * rule.schedule.per_visit, dtype=np.int64),
    )


def _job(task: Task, rule: Rule, initial_coefficients: Any) -> Job:
    table, rows, objective = task.table, task.rows, task.objective
    initial, limit = task.start(initial_coefficients)

    def begin(walkers: Array, part: slice) -> Learner:
        centres, runs = task.place(walkers, part), len(walkers)
        critic = new_critic(repeated(initial, runs), rule)

        def advance(stop: Stop) -> None:
            learn_values(table, walkers, 0, runs, stop, rows, objective, centres, rule, critic)

        return Learner(advance, lambda: critic.coefficients)

    traced = min(rows.width, 40 / max(1 - rule.fading, 1e-9)) if rule.fading else 0
    return Job(begin, rows.width, 6 * rows.width, rows.cost + traced / 4, limit=limit)


@loop
def learn_values(
    table: Any,
    walkers: Any,
    first: int,
    last: int,
    stop: Any,
    rows: Any,
    objective: Any,
    centres: Any,
    rule: Any,
    critic: Any,
) -> None:
    """Move the runs from `first` up to `last` on, until the stop."""
    coefficients, cells, tallies, visits = critic
    for run in range(first, last):
        walker, tally = walkers[run], tallies[run]
        while proceeds(walker, stop):
            entry = take_step(table, walker, objective.horizon)
            error = td_error(entry, objective, centres[run], rows, coefficients, run)
            scale = error * next_rate(rule.schedule, tally.updates, visits, run, entry.state)
            if rule.fading == 0 and rule.batch_size == 1:
                add(rows, entry.state, scale, coefficients, run)
                tally.updates += 1
                if rule.successors == 2:
                    entry = table.entries[draw(table, entry.state, uniform(aside(walker.stream)))]
                if rule.successors and not entry.ended:
                    add(rows, entry.next_state, -objective.discount * scale, coefficients, run)
                continue

            if rule.fading == 0:
                for position in span(rows, entry.state):
                    _postpone(
                        cells, run, tally, rows.columns[position], scale * rows.values[position]
                    )
            else:
                _extend_trace(cells, run, tally, rows, entry.state)
                fading = rule.fading if walker.time else 0.0
                _follow_trace(cells, run, tally, scale, fading, rule.negligible_trace)
            tally.batched += 1
            if tally.batched == rule.batch_size:
                share = 1 / rule.batch_size
                for member in range(tally.waiting):
                    column = cells[run, member].waiting
                    cell = cells[run, column]
                    coefficients[run, column] += share * cell.change
                    cell.change, cell.is_waiting = 0.0, False
                tally.waiting = tally.batched = 0
                tally.updates += 1


@inlined
def _postpone(cells: Any, run: int, tally: Any, column: int, change: float) -> None:
    cell = cells[run, column]
    cell.change += change
    if not cell.is_waiting:
        cell.is_waiting = True
        cells[run, tally.waiting].waiting = column
        tally.waiting += 1


@inlined
def _extend_trace(cells: Any, run: int, tally: Any, rows: Any, state: int) -> None:
    for position in span(rows, state):
        cell = cells[run, rows.columns[position]]
        cell.trace += rows.values[position]
        if not cell.is_fading:
            cell.is_fading = True
            cells[run, tally.fading].fading = rows.columns[position]
            tally.fading += 1


@inlined
def _follow_trace(
    cells: Any, run: int, tally: Any, scale: float, fading: float, negligible: float
) -> None:
    """Add scale·z to the pending change, then let z fade."""
    kept = 0
    for member in range(tally.fading):
        column = cells[run, member].fading
        cell = cells[run, column]
        _postpone(cells, run, tally, column, scale * cell.trace)
        cell.trace *= fading
        if abs(cell.trace) > negligible:
            cells[run, kept].fading = column
            kept += 1
        else:
            cell.trace, cell.is_fading = 0.0, False
    tally.fading = kept
