"""A large model's optimum, found and proved one strongly connected component at a time."""

from typing import Any, cast

import numpy as np

from mvexact.arithmetic.backends import numbers_of
from mvexact.arithmetic.numbers import Working
from mvexact.arithmetic.ordering import surely_positive
from mvexact.arithmetic.systems import Array, Floats, System
from mvexact.core.endings import end_components, resting_actions, towards
from mvexact.core.process import Process
from mvexact.core.proposals import SWEEP_STATES, float_rewards, float_transitions
from mvexact.core.structure import Structure
from mvexact.linalg.interface import Precision

_TARGETS = {Precision.STANDARD: 2.0**-50, Precision.EXTENDED: 2.0**-88}
_SHORT_HORIZON = 1000
"""Up to this 1/(1 − γ), sweeps of the whole model are quicker on a component such as a grid.

With no termination they are so at any discount: a constant in the values costs them nothing."""
_MANY_OUTCOMES, _SAMPLED = 4, 200


def solve_by_components(
    process: Process, rewards: Any, precision: Precision, guess: Floats | None, slack: float = 0.0
) -> tuple[Working, Array] | None:
    """The optimal values and actions. In floats, balls that hold the actions' own values too.

    With `slack`, a component may stop at an absolute error of that size.

    None for a model that it does not suit: one with a component that both mixes slowly and fills in
    under elimination, or at discount 1 with a trap, a cycle that may gain, or endless near-ties.
    """
    if process.mdp.system is System.EXACT:
        return _solve_exactly(process, rewards) if process.size > SWEEP_STATES else None
    if precision not in _TARGETS or process.transitions.is_dense:
        return None
    return _solve_in_floats(process, rewards, _TARGETS[precision], guess, slack)


def _solve_exactly(process: Process, rewards: Any) -> tuple[Working, Array] | None:
    from mvexact.linalg.exact.bellman import REST, ExactComponentSolver
    from mvexact.linalg.graphs import strong_components

    is_total, table = process.mdp.discount == 1, process.table
    resting = resting_actions(process) if is_total else np.zeros(table.shape, dtype=bool)

    def propose() -> Array | None:
        if process.n_actions == 1:
            return np.where(resting[:, 0], REST, 0)
        balls = numbers_of(System.FLOAT).lift(float_rewards(process, rewards))
        found = _solve_in_floats(process, balls, _TARGETS[Precision.STANDARD], None, 0.0)
        if found is None:
            return None
        return np.where(resting.any(axis=1) & ~surely_positive(found[0]), REST, found[1])

    _, order, bounds = strong_components(table.offsets[:: table.shape[1]].copy(), table.next_state)
    transitions: Any = process.transitions
    solver = ExactComponentSolver(transitions, rewards, process.discount, resting)
    return cast("tuple[Working, Array] | None", solver.solve(order, bounds, propose))


def _solve_in_floats(
    process: Process, rewards: Any, target: float, guess: Floats | None, slack: float
) -> tuple[Working, Array] | None:
    derived, is_total = process.mdp.derived, process.mdp.discount == 1
    if not (is_total or process.has_hidden_state) and _looks_random(process):
        return None
    from mvexact.linalg.floating.bellman.solver import ComponentSolver

    if ComponentSolver not in derived:
        derived[ComponentSolver] = ComponentSolver(float_transitions(process))
    if (solver := derived[ComponentSolver]) is None:
        return None
    nodes = None
    if is_total and (free := solver.free_cycles(rewards)) is not None:
        groups, inner = end_components(process, free)
        nodes = np.unique(groups, return_index=True)[1][groups].astype(np.int32)
    discount: Any = numbers_of(System.FLOAT).lift(process.mdp.unrounded_discount)
    is_long = process.has_hidden_state and process.mdp.discount > 1 - 1 / _SHORT_HORIZON
    found = solver.solve(rewards, discount, nodes, guess, target, slack, is_total or is_long)
    if found is None:
        derived[ComponentSolver] = None  # other rewards would fare no better
        return None
    values, actions = found
    if nodes is not None:
        steps = Structure(process, inner).steps_to(actions >= 0)
        actions = np.where(actions >= 0, actions, towards(process, inner, steps))
    return values, actions


def _looks_random(process: Process) -> bool:
    """Many steps that jump far make one component, which sweeps of the whole model suit best."""
    table = process.table
    if len(table.reward) < _MANY_OUTCOMES * process.size:
        return False
    outcomes = np.linspace(0, len(table.reward) - 1, _SAMPLED).astype(int)
    states = (np.searchsorted(table.offsets, outcomes, side="right") - 1) // process.n_actions
    return bool(np.median(abs(table.next_state[outcomes] - states)) > process.size / 10)
