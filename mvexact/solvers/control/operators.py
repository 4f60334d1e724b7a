"""The Bellman operators, on state values or action values. After termination the value is 0."""

from collections.abc import Callable
from typing import Any

import numpy as np

from mvexact.arithmetic.numbers import Working
from mvexact.arithmetic.ordering import maximum
from mvexact.arithmetic.systems import Array, System, has_symbols
from mvexact.core.formulas import Formulas
from mvexact.core.process import Process
from mvexact.errors import Inaccurate, InvalidArgument
from mvexact.model.mdp import MDP, require_model
from mvexact.model.policies import read_policy
from mvexact.solvers.control.planning import require_ordering


def bellman_expectation(mdp: MDP, policy: Any, values: Any) -> Array:
    """T^π, applied once: E[R + γ·values(s') | s] to (S,) values, or its like to (S, A) values.

    >>> mdp = MDP([[[1, 0], [0, 1]], [[0, 1], [0, 1]]], [[1, 0], [2, 2]], discount="1/2")
    >>> bellman_expectation(mdp, None, [0, 4]).tolist()
    [Fraction(3, 2), Fraction(4, 1)]
    """
    require_model(mdp)
    probabilities = read_policy(mdp, policy, System.SYMBOLIC if has_symbols(values) else None)
    system = System.SYMBOLIC if has_symbols(values, probabilities) else mdp.system
    process = Process.of(mdp if system is mdp.system else mdp.exact(), system)
    return _applied(process, values, Formulas(process, probabilities).average)


def bellman_optimality(mdp: MDP, values: Any) -> Array:
    """T*, applied once: max_a E[R + γ·values(s') | s, a] to (S,) values, or its like to (S, A).

    >>> mdp = MDP([[[1, 0], [0, 1]], [[0, 1], [0, 1]]], [[1, 0], [2, 2]], discount="1/2")
    >>> bellman_optimality(mdp, [0, 4]).tolist()
    [Fraction(2, 1), Fraction(4, 1)]
    """
    require_ordering(mdp, "bellman_optimality", values)
    process = Process.of(mdp)
    return _applied(process, values, lambda each: maximum(each, process.available)[0])


def backup(process: Process, values: Working) -> Working:
    """E[R + γ·values(s') | s, a]; 0 for an unavailable action."""
    return process.mean_reward + process.discount * process.transitions.expect(values)


def read_values(process: Process, values: Any, name: str, *shapes: tuple[int, ...]) -> Working:
    """Values of one of these shapes, in working numbers and with the hidden state's."""
    stored = process.numbers.system.convert(values, name)
    if stored.shape not in shapes:
        raise InvalidArgument(
            f"{name} has shape {stored.shape}; give {' or '.join(map(str, shapes))} numbers."
        )
    return process.numbers.lift(process.padded(stored, axis=0))


def _applied(process: Process, values: Any, choose: Callable[[Working], Working]) -> Array:
    shape = process.mdp.table.shape
    working = read_values(process, values, "values", shape[:1], shape)
    if len(working.shape) == 1:
        result = choose(backup(process, working))
    else:
        result = backup(process, choose(working))
    return exported(process, result[: shape[0]])


def exported(process: Process, working: Working) -> Array:
    stored = np.asarray(process.numbers.export(working))
    if stored.dtype != object and not np.isfinite(stored).all():
        raise Inaccurate("the values leave the range of floats. Rescale them, or use mdp.exact().")
    return stored
