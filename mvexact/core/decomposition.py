"""A large model's optimum, found and proved one strongly connected component at a time."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any, TypeAlias, cast

import numpy as np

from mvexact.arithmetic.backends import numbers_of
from mvexact.arithmetic.numbers import Working
from mvexact.arithmetic.ordering import limits, surely_positive
from mvexact.arithmetic.systems import Array, Floats, System
from mvexact.core.endings import end_components, resting_actions, towards
from mvexact.core.process import Process
from mvexact.core.proposals import SWEEP_STATES, float_rewards, float_transitions
from mvexact.core.structure import Structure
from mvexact.linalg.interface import Precision
from mvexact.model.mdp import MDP
from mvexact.model.table import OutcomeTable

if TYPE_CHECKING:
    from mvexact.linalg.floating.components.optimum import ComponentSolver

_TARGETS = {Precision.STANDARD: 2.0**-50, Precision.EXTENDED: 2.0**-88}
_SHORT_HORIZON = 1000
"""Up to this 1/(1 − γ), a `PartSolver` is quicker than BiCGSTAB on a component such as a grid.

With no termination it is so at any discount: a constant in the values costs its sweeps nothing."""
_MANY_OUTCOMES, _SAMPLED = 4, 200
PARTS_IN_A_ROW = 64
"""The errors of components add up along a run, so each gets only this share of a tolerance."""

PartSolver: TypeAlias = Callable[[Process, Working], tuple[Working, Array] | None]
"""Solves a component, given as a model of its own with these mean rewards; None if it cannot.

Its balls hold both the optimal values and those of its actions."""


def solve_by_components(
    process: Process,
    rewards: Any,
    precision: Precision,
    guess: Floats | None,
    solve_part: PartSolver | None = None,
    slack: float = 0.0,
) -> tuple[Working, Array] | None:
    """The optimal values and actions. In floats, balls that hold the actions' own values too.

    With `slack`, a component may stop at an absolute error of that size. One that both mixes slowly
    and fills in under elimination goes to `solve_part`.

    None if the model is dense, or is little more than one such component, and so its own part.
    At discount 1, also if it has a trap, a cycle that may gain, or endless near-ties.
    """
    if process.mdp.system is System.EXACT:
        return _solve_exactly(process, rewards) if process.size > SWEEP_STATES else None
    if precision not in _TARGETS or process.transitions.is_dense:
        return None
    return _solve_in_floats(process, rewards, _TARGETS[precision], guess, solve_part, slack)


def _solve_exactly(process: Process, rewards: Any) -> tuple[Working, Array] | None:
    from mvexact.linalg.exact.bellman import REST, ExactComponentSolver
    from mvexact.linalg.graphs import Components

    is_total, table = process.mdp.discount == 1, process.table
    resting = resting_actions(process) if is_total else np.zeros(table.shape, dtype=bool)

    def propose() -> Array | None:
        if process.n_actions == 1:
            return np.where(resting[:, 0], REST, 0)
        balls = numbers_of(System.FLOAT).lift(float_rewards(process, rewards))
        found = _solve_in_floats(process, balls, _TARGETS[Precision.STANDARD], None, None, 0.0)
        if found is None:
            return None
        return np.where(resting.any(axis=1) & ~surely_positive(found[0]), REST, found[1])

    _, order, bounds = Components.of(table.offsets[:: table.shape[1]], table.next_state)
    transitions: Any = process.transitions
    solver = ExactComponentSolver(transitions, rewards, process.discount, resting)
    return cast("tuple[Working, Array] | None", solver.solve(order, bounds, propose))


def _solve_in_floats(
    process: Process,
    rewards: Any,
    target: float,
    guess: Floats | None,
    solve_part: PartSolver | None,
    slack: float,
) -> tuple[Working, Array] | None:
    is_total = process.mdp.discount == 1
    solver = _float_solver(process)
    nodes = None
    if is_total and (free := solver.free_cycles(rewards)) is not None:
        groups, inner = end_components(process, free)
        nodes = np.unique(groups, return_index=True)[1][groups].astype(np.int32)
    discount: Any = numbers_of(System.FLOAT).lift(process.mdp.unrounded_discount)
    solve_hard = solve_part and partial(_solve_as_part, process, rewards, solve_part)
    found = solver.solve(
        rewards, discount, nodes, guess, target, slack, _is_long(process), solve_hard
    )
    if found is None:
        return None
    values, actions = found
    if nodes is not None:
        steps = Structure(process, inner).steps_to(actions >= 0)
        actions = np.where(actions >= 0, actions, towards(process, inner, steps))
    return values, actions


def _solve_as_part(
    process: Process, rewards: Any, solve_part: PartSolver, members: Array, values: Any
) -> tuple[Any, Array] | None:
    """A step out of the component ends the run, and pays the value of the state it leads to."""
    numbers, table, size = process.numbers, process.table, len(members)
    pairs = (members[:, None] * process.n_actions + np.arange(process.n_actions)).ravel()
    offsets, outcomes = process.outcomes_of(pairs)
    successors = table.next_state[outcomes]
    places = np.searchsorted(members, successors) % size
    leaves = members[places] != successors
    onward, listed = process.discount * values[successors], table.reward[outcomes]
    # The planner gets the rewards as balls. From the table it only bounds what a run can earn.
    listed = np.where(leaves, limits(onward + numbers.lift(listed))[1], listed)
    if not np.isfinite(listed).all():
        return None
    columns = table.probability[outcomes], places, listed, leaves
    rows = OutcomeTable((size, process.n_actions), offsets, *columns)
    part = Process.of(MDP.from_outcomes(rows, process.mdp.unrounded_discount))
    paid = rewards[members] + part.transitions.average(onward, slice(0, len(pairs))).reshape(
        rows.shape
    )
    hidden = numbers.lift(np.zeros((part.size - size, process.n_actions)))
    found = solve_part(part, numbers.concatenate([paid, hidden], axis=0))
    return found and (part.visible(found[0]), found[1][:size])


def _float_solver(process: Process) -> "ComponentSolver":
    from mvexact.linalg.floating.components.optimum import ComponentSolver

    if ComponentSolver not in process.mdp.derived:
        process.mdp.derived[ComponentSolver] = ComponentSolver(float_transitions(process))
    return cast(ComponentSolver, process.mdp.derived[ComponentSolver])


def _is_long(process: Process) -> bool:
    discount = process.mdp.discount
    return bool(discount == 1 or (process.has_hidden_state and discount > 1 - 1 / _SHORT_HORIZON))


def may_sweep_quickly(process: Process, is_rough: bool = False) -> bool:
    """Whether a discounted float model looks like one component that a few sweeps will settle.

    If many steps jump far, that spares even the search for components. If the answer `is_rough`,
    sweeps of any large component reach it in about the time that its elimination takes to fail.
    """
    if process.is_exact or process.transitions.is_dense or _is_long(process):
        return False
    table = process.table
    if not process.has_hidden_state and len(table.reward) >= _MANY_OUTCOMES * process.size:
        outcomes = np.arange(_SAMPLED) * (len(table.reward) - 1) // (_SAMPLED - 1)
        states = (np.searchsorted(table.offsets, outcomes, side="right") - 1) // process.n_actions
        if np.mean(abs(table.next_state[outcomes] - states) > process.size / 10) > 0.5:
            return True
    return is_rough and _float_solver(process).is_nearly_one_component
