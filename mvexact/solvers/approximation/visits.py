"""TD's default state weights: the long-run visits of a run that restarts whenever it ends.

A run ends by termination, and at discount 1 also on entering a closed class, which then pays 0.
Any other closed class is *continuing*. If the run can reach one, it stays there in the end, and the
weights are that class's stationary distribution; if it can reach none, they are the visits of one
episode, divided by their sum.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from mvexact.arithmetic.numbers import Working
from mvexact.arithmetic.systems import Array, Mask
from mvexact.core.batches import over_policies, read_evaluation
from mvexact.core.evaluation import Evaluation
from mvexact.core.formulas import Formulas
from mvexact.errors import NotUnique, Undefined
from mvexact.model.features import read_state_weights
from mvexact.solvers.approximation.docstrings import documented


@documented
def visit_weights(result: Evaluation, state_weights: Any = None) -> Array:
    """The weights that `td_fixed_point` gives to the states.

    Parameters
    ----------
    $result
    state_weights : array_like, optional
        (S,) weights of your own, which are checked and divided by their sum.

    Returns
    -------
    ndarray
        (S,), summing to 1: by default, the long-run visits of a run that restarts when it ends.

    Examples
    --------
    >>> from mvexact import MDP, evaluate
    >>> steps = [[[(1, 1, 0, False)]], [[("1/2", 1, 1, False), ("1/2", 1, 1, True)]]]
    >>> visit_weights(evaluate(MDP.from_outcomes(steps, discount=1, start=0)))
    array([Fraction(1, 3), Fraction(2, 3)], dtype=object)
    """
    result = read_evaluation(result, state_weights)
    given = state_weights
    if given is not None:
        given = read_state_weights(result.mdp, given, result.system)

    def formula(formulas: Formulas) -> Working:
        if given is not None:
            return formulas.numbers.distribution(given)
        return formulas.process.visible(default_weights(formulas))

    def compute(member: Evaluation) -> tuple[Array]:
        weights, *_ = member.certify(
            "state_weights", formula, lambda *_: 1.0, from_start=True, non_negative=True
        )
        return (weights,)

    return np.asarray(over_policies(result, compute)[0])


@documented
def visited_states(result: Evaluation) -> Mask:
    """The states whose default weight is above 0, however little.

    Parameters
    ----------
    $result

    Returns
    -------
    ndarray
        (S,) booleans.
    """
    return _visible_mask(result, visited)


@documented
def ended_states(result: Evaluation) -> Mask:
    """The states where a run has ended, whose features count as 0.

    Parameters
    ----------
    $result

    Returns
    -------
    ndarray
        (S,) booleans: at discount 1 the closed classes that pay nothing, and below it none.
    """
    return _visible_mask(result, ended)


def _visible_mask(result: Evaluation, mask_of: Callable[[Formulas], Mask]) -> Mask:
    def compute(member: Evaluation) -> tuple[Mask]:
        return (mask_of(member.certify.formulas.from_start)[: member.mdp.n_states].copy(),)

    return np.asarray(over_policies(read_evaluation(result), compute)[0])


def ended(formulas: Formulas) -> Mask:
    """`formulas.ended`, less the loops that keep paying out of the start's reach."""
    chain = formulas.chain
    if chain.scope is None:
        return formulas.ended
    classes, steps = chain.structure.classes, chain.steps
    paying = classes[steps.state[steps.stored_reward != 0]]
    return formulas.ended & ~np.isin(classes, paying)


def visited(formulas: Formulas) -> Mask:
    """The states whose default weight is above 0."""
    structure = formulas.chain.structure
    live = structure.reachable & ~formulas.ended
    continuing = np.flatnonzero(np.bincount(structure.classes[live & structure.closed]))
    if len(continuing) > 1:
        first, second = map(structure.name_class, continuing[:2])
        raise NotUnique(
            f"a run may stay for ever in {first} or in {second}, so its long-run visits depend on "
            "chance. Pass state_weights=, such as the evaluation's discounted_distribution."
        )
    if not live.any():
        raise Undefined(
            "every run has ended before its first step, so no state is visited. Pass "
            "state_weights=, or give the model another start."
        )
    return np.asarray(structure.classes == continuing[0] if len(continuing) else live)


def default_weights(formulas: Formulas) -> Working:
    """In working numbers, and exactly 0 outside `visited`."""
    chain, support = formulas.chain, visited(formulas)
    mask = formulas.numbers.lift(support)
    if chain.structure.closed[support].any():
        return chain.class_distributions() * mask
    visits = chain.visits(formulas.process.initial, chain.structure.closed) * mask
    return visits / visits.sum()
