"""Check that two sides, computed in Python, are equal on exact random models."""

import math
from collections.abc import Callable
from fractions import Fraction
from functools import partial
from typing import Any

import numpy as np
from hypothesis import strategies as st

from mvexact.arithmetic.systems import Array, System, show
from mvexact.errors import InvalidArgument, NotUnique, Undefined
from mvexact.model.mdp import MDP
from mvexact.model.validation import read_choice, read_count
from mvexact.testing import strategies
from mvexact.testing.calls import UnusableAnswer, call
from mvexact.testing.options import (
    Models,
    SupportedModels,
    documented_check,
    read_tolerance,
    require_function,
)
from mvexact.testing.search import run_check
from mvexact.testing.trials import Arguments, Trial


@documented_check
def check_identity(
    fn: Callable[..., Any],
    *,
    policies: int = 1,
    kind: str = "any",
    models: Models = None,
    rewards: str = "random",
    termination: bool = True,
    unavailable_actions: bool = True,
    tolerance: float = 1e-9,
    examples: int = 200,
    seed: int = 0,
) -> None:
    """Test an identity that `mvexact.symbolic.prove` cannot state. Passing is no proof.

    Parameters
    ----------
    fn : callable
        `fn(mdp, *policies)` gets an exact model and (S, A) arrays of fractions. It returns the
        tuple `(left, right)`: numbers, arrays of one shape, or an array and a number. Masked
        entries are left out, and so is a case in which it raises `Undefined` or `NotUnique`.
    policies : int
        How many independent policies `fn` takes, from 0 up.
    kind : {"any", "positive", "deterministic"}
        Of the policies. A positive one takes every available action, so that it can be divided by.
    $models
    $unavailable_actions
    tolerance : float
        Only for floats: the allowed difference, as a share of the larger side or of 1. Fractions
        have to be equal.
    $search

    Raises
    ------
    Mismatch
        With both sides and the smallest failing case.

    Examples
    --------
    >>> import mvexact as mv
    >>> def performance_difference(mdp, policy, other):
    ...     old, new = mv.evaluate(mdp, policy), mv.evaluate(mdp, other)
    ...     return new.mean_reward - old.mean_reward, (new.occupancy * old.advantage).sum()
    >>> check_identity(performance_difference, policies=2, examples=20)
    """
    __tracebackhide__ = True
    require_function(fn)
    count = read_count(policies, "policies", least=0)
    read_choice(kind, "kind", ("any", "positive", "deterministic"))

    def cases(mdp: MDP) -> st.SearchStrategy[Arguments]:
        names = (f"policy_{n + 1}" if n else "policy" for n in range(count))
        drawn = dict.fromkeys(names, strategies.policies(mdp, kind=kind))
        return st.tuples(*drawn.values()).map(
            lambda x: {"mdp": mdp, **dict(zip(drawn, x, strict=True))}
        )

    supported = SupportedModels(rewards, termination, unavailable_actions)
    sources = [each.map(MDP.exact).flatmap(cases) for each in supported.sources(models, exact=True)]
    run_check(sources, partial(_compare, fn, read_tolerance(tolerance)), [], examples, seed)


def _compare(fn: Callable[..., Any], tolerance: float, arguments: Arguments) -> Trial:
    left, right = _sides(fn, arguments)
    places = [x for x in np.ndindex(left.shape) if left[x] is not None and right[x] is not None]
    if not places:
        raise Undefined("no entry has a number on both sides.")
    for place in places:
        if not _are_equal(left[place], right[place], tolerance):
            where = f" at {list(place)}" if place else ""
            raise UnusableAnswer(
                "unequal",
                f"The sides differ{where}: the left is {show(left[place])} and the right is "
                f"{show(right[place])}.",
            )
    return Trial("the difference", arguments, np.zeros(1), np.zeros(1), 0)


def _sides(fn: Callable[..., Any], arguments: Arguments) -> tuple[Array, ...]:
    def as_pair(*given: Any) -> Any:
        result = fn(*given)
        return result if isinstance(result, tuple) and len(result) == 2 else ()

    try:
        sides = [np.array(side, dtype=object) for side in call(as_pair, arguments)]
    except UnusableAnswer as fault:
        if isinstance(fault.__cause__, Undefined | NotUnique):
            raise fault.__cause__ from None
        raise
    if not sides:
        raise UnusableAnswer("type", "The function must return the tuple (left, right).")
    left, right = sides
    if left.ndim and right.ndim and left.shape != right.shape:
        raise UnusableAnswer("shape", f"The sides have the shapes {left.shape} and {right.shape}.")
    return tuple(np.broadcast_arrays(left, right))


def _are_equal(left: Any, right: Any, tolerance: float) -> bool:
    try:
        a, b = (
            x if isinstance(x, float) else Fraction(System.EXACT.scalar(x, "a side"))
            for x in (left, right)
        )
    except InvalidArgument as error:
        raise UnusableAnswer("type", f"The function must return numbers, but {error}") from None
    if isinstance(a, float) or isinstance(b, float):
        return math.isclose(a, b, rel_tol=tolerance, abs_tol=tolerance)
    return a == b
