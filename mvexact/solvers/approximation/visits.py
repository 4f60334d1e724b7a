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


def visit_weights(result: Evaluation, state_weights: Any = None) -> Array:
    """(S,): the weights that `td_fixed_point` gives to the states, which sum to 1.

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
        certified = member.certify("state_weights", formula, lambda *_: 1.0, never_cancels=True)
        weights = certified.result
        return (np.maximum(weights, 0) if weights.dtype != object else weights,)

    return np.asarray(over_policies(result, compute)[0])


def visited_states(result: Evaluation) -> Mask:
    """(S,): the states whose default weight is above 0, however little."""
    return _visible_mask(result, visited)


def ended_states(result: Evaluation) -> Mask:
    """(S,): the states where a run has ended, whose features count as 0; none below discount 1."""
    return _visible_mask(result, ended)


def _visible_mask(result: Evaluation, mask_of: Callable[[Formulas], Mask]) -> Mask:
    def compute(member: Evaluation) -> tuple[Mask]:
        return (mask_of(member.certify.quick)[: member.mdp.n_states].copy(),)

    return np.asarray(over_policies(read_evaluation(result), compute)[0])


def ended(formulas: Formulas) -> Mask:
    """The states, the hidden one included, on entering which a run restarts."""
    process = formulas.process
    if process.is_undiscounted:
        return formulas.structure.ended
    return np.asarray(np.arange(process.size) == process.mdp.n_states)


def visited(formulas: Formulas) -> Mask:
    structure = formulas.structure
    live = structure.reachable & ~ended(formulas)
    continuing = np.unique(structure.classes[live & (structure.classes >= 0)])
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
    numbers, initial = formulas.numbers, formulas.process.initial
    support, closed = visited(formulas), formulas.structure.classes >= 0
    mask, one = numbers.lift(support), numbers.lift(1)
    if not closed[support].any():
        visits = formulas.visits(initial, closed) * mask
        visits = each_to_itself(formulas, one, initial, visits, support)
    elif _is_careful_and_sparse(formulas):
        visits = formulas.class_distributions * mask
        others = support & (np.arange(len(support)) != visits.high.argmax())
        visits = each_to_itself(formulas, one, initial * 0, visits, others)
    else:
        return formulas.class_distributions * mask
    return visits / visits.sum()


def each_to_itself(
    formulas: Formulas, discount: Working, source: Working, visits: Working, unknown: Mask
) -> Working:
    """Visits with x = source + γxP on the `unknown` states, and none that are inexact elsewhere.

    The sparse route bounds them all against the largest, so its careful try goes on from there.
    """
    if not _is_careful_and_sparse(formulas):
        return visits
    from mvexact.linalg.floating.rare_visits import sharpened

    sharper = sharpened(formulas.chain, discount, source, visits, unknown)  # type: ignore[arg-type]
    return visits if sharper is None else sharper


def _is_careful_and_sparse(formulas: Formulas) -> bool:
    return formulas.careful and not getattr(formulas.process.transitions, "is_dense", True)
