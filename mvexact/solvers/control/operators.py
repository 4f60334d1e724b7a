"""The Bellman operators, on state values or action values. After termination the value is 0."""

from collections.abc import Callable
from typing import Any

import numpy as np

from mvexact.arithmetic.numbers import Working
from mvexact.arithmetic.ordering import maximum
from mvexact.arithmetic.systems import Array
from mvexact.core.batches import read_evaluation
from mvexact.core.evaluation import Evaluation, evaluate
from mvexact.core.formulas import Formulas
from mvexact.core.masking import mask_unavailable
from mvexact.core.optimality import require_ordering
from mvexact.core.signals import REWARD
from mvexact.docstrings import documenter
from mvexact.errors import InvalidArgument
from mvexact.model.labelled import by_label
from mvexact.model.mdp import MDP, require_model
from mvexact.model.policies import read_policy
from mvexact.model.validation import without_mask

documented = documenter(
    values="""
        values : array_like
            (S,) state values, or (S, A) action values.""",
    applied="""
        ndarray
            Of the same shape as `values`, with any unavailable action masked.""",
)


@documented
def bellman_expectation(mdp: MDP, policy: Any, values: Any) -> Array:
    """T^π, applied once: E[R + γ·values(s') | s] to (S,) values, or its like to (S, A) values.

    Parameters
    ----------
    $mdp
    $policy
    $values

    Returns
    -------
    $applied

    Examples
    --------
    >>> mdp = MDP([[[1, 0], [0, 1]], [[0, 1], [0, 1]]], [[1, 0], [2, 2]], discount="1/2")
    >>> bellman_expectation(mdp, None, [0, 4]).tolist()
    [Fraction(3, 2), Fraction(4, 1)]
    """
    require_model(mdp)
    result = read_evaluation(evaluate(mdp, read_policy(mdp, policy)), values)
    return _applied(result, values, lambda formulas, each: formulas.chain.average(each))


@documented
def bellman_optimality(mdp: MDP, values: Any) -> Array:
    """T*, applied once: max_a E[R + γ·values(s') | s, a] to (S,) values, or its like to (S, A).

    Parameters
    ----------
    $mdp
    $values

    Returns
    -------
    $applied

    Examples
    --------
    >>> mdp = MDP([[[1, 0], [0, 1]], [[0, 1], [0, 1]]], [[1, 0], [2, 2]], discount="1/2")
    >>> bellman_optimality(mdp, [0, 4]).tolist()
    [Fraction(2, 1), Fraction(4, 1)]
    """
    require_ordering(mdp, "bellman_optimality", values)
    return _applied(
        evaluate(mdp), values, lambda formulas, each: maximum(each, formulas.process.available)[0]
    )


def read_values(result: Evaluation, values: Any, name: str, *shapes: tuple[int, ...]) -> Array:
    """Stored values of one of these shapes, with the hidden state's."""
    values = by_label(values, name, result.mdp.states, result.mdp.actions)
    stored = result.system.convert(without_mask(values, name, result.mdp.given_available), name)
    if stored.shape not in shapes:
        raise InvalidArgument(
            f"{name} has shape {stored.shape}; give {' or '.join(map(str, shapes))} numbers."
        )
    return result.certify.formulas.process.padded(stored, axis=0)


def _applied(
    result: Evaluation, values: Any, choose: Callable[[Formulas, Working], Working]
) -> Array:
    shape = result.mdp.table.shape
    stored = read_values(result, values, "values", shape[:1], shape)

    def formula(formulas: Formulas) -> Working:
        process, working = formulas.process, formulas.numbers.lift(stored)
        rewards = process.mean_of(REWARD)
        if stored.ndim == 1:
            return process.visible(choose(formulas, process.backup(rewards, working)))
        return process.visible(process.backup(rewards, choose(formulas, working)), -2)

    applied = result.certify("the backup", formula, lambda *_: np.abs(stored).max()).result
    return np.asarray(applied) if stored.ndim == 1 else mask_unavailable(result.mdp, applied)
