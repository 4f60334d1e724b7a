"""A large float model's optimum, found and proved one strongly connected component at a time."""

from typing import Any

import numpy as np

from mvexact.arithmetic.numbers import Working
from mvexact.arithmetic.systems import Array, Floats
from mvexact.core.endings import end_components, towards
from mvexact.core.process import Process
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
    """Balls that hold both the optimal values and those of the actions.

    With `slack`, a component may stop at an absolute error of that size.

    None for a model that it does not suit: one with a component that both mixes slowly and fills in
    under elimination, or at discount 1 with a trap, a cycle that may gain, or endless near-ties.
    """
    transitions: Any = process.transitions
    discount: Any = process.discount
    derived, is_total = process.mdp.derived, process.mdp.discount == 1
    if transitions.is_dense or precision not in _TARGETS:
        return None
    if not (is_total or process.has_hidden_state) and _looks_random(process):
        return None
    from mvexact.linalg.floating.bellman.solver import ComponentSolver

    if ComponentSolver not in derived:
        derived[ComponentSolver] = ComponentSolver(transitions)
    if (solver := derived[ComponentSolver]) is None:
        return None
    nodes = None
    if is_total and (free := solver.free_cycles(rewards)) is not None:
        groups, inner = end_components(process, free)
        nodes = np.unique(groups, return_index=True)[1][groups].astype(np.int32)
    is_persistent = is_total or (
        process.has_hidden_state and process.discounted_horizon > _SHORT_HORIZON
    )
    found = solver.solve(rewards, discount, nodes, guess, _TARGETS[precision], slack, is_persistent)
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
