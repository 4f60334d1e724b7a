"""The linear algebra of each number system, imported only when needed."""

from typing import Any

from mvexact.arithmetic.numbers import Numbers
from mvexact.arithmetic.systems import Array, System
from mvexact.linalg.interface import PolicyWalk, Transitions


def transitions_of(
    numbers: Numbers,
    offsets: Array,
    successors: Array,
    probabilities: Array,
    shape: tuple[int, int],
) -> Transitions:
    """The (S, A) rows of a model, from compressed sparse rows that may repeat a successor."""
    if numbers.system is System.FLOAT:
        from mvexact.linalg.floating.transitions import FloatTransitions

        return FloatTransitions(offsets, successors, probabilities, shape)
    from mvexact.linalg.exact.transitions import FieldTransitions

    return FieldTransitions(field_solvers(numbers), offsets, successors, probabilities, shape)


def field_solvers(numbers: Any) -> Any:
    """The `FieldSolvers` of exact or symbolic numbers."""
    if numbers.system is System.EXACT:
        from mvexact.linalg.exact.rational_solvers import RationalSolvers

        return RationalSolvers(numbers)
    from mvexact.linalg.exact.symbolic_solvers import SymbolicSolvers

    return SymbolicSolvers(numbers)


def policy_walk(
    numbers: Numbers, transitions: Any, discount: Any, rewards: Any
) -> PolicyWalk | None:
    """For a stack of (S, A) mean rewards; None where solving afresh for each policy is better."""
    if numbers.system is not System.FLOAT:
        return None
    from mvexact.linalg.floating.policy_walks import float_walk

    return float_walk(transitions, discount, rewards)
