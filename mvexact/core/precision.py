"""The precision ladder: the one way in which a float result gets out.

Work is attempted at each `Precision` in turn, until its error bound is narrow enough. The costly
levels are taken only as far as a budget allows. docs/accuracy.md has the argument.
"""

from collections.abc import Callable
from fractions import Fraction
from typing import Any, TypeVar

from mvexact.arithmetic.budget import OverBudget, budget
from mvexact.arithmetic.numbers import Working
from mvexact.arithmetic.ordering import as_fraction, is_finite
from mvexact.core.process import Process
from mvexact.errors import Inaccurate, LimitExceeded
from mvexact.linalg.interface import Precision

DEFAULT_TOLERANCE = 1e-12
SCALE_FLOOR = 1e-12
"""A result's scale is never taken to be below this share of what the policy collects."""

BRIEF_SECONDS, LONG_SECONDS = 1.5, 20.0
"""Budgets, in estimated time. The long one is only for work that would otherwise be refused."""
_EXACT_SECONDS_PER_OUTCOME = 5e-5

# On a small model a brief exact step settles everything, and compiles nothing, so it comes early.
# Sparse models take the levels in rising order.
LADDER = (
    (Precision.STANDARD, None),
    (Precision.EXTENDED, None),
    (Precision.EXACT, BRIEF_SECONDS),
    (Precision.ENTRYWISE, LONG_SECONDS),
    (Precision.EXACT, LONG_SECONDS),
)

Result = TypeVar("Result")


class Undecided(Exception):
    """The error bounds at this precision are too wide for something that matters.

    `acceptable` is a result that already keeps the promise, if only more digits were hoped for.
    """

    def __init__(self, acceptable: Any = None) -> None:
        self.acceptable = acceptable


def fraction_of(number: Working) -> tuple[Fraction, Fraction]:
    """One number as a fraction, and how far from that the truth may be, if that is known."""
    if not is_finite(number):
        raise Undecided
    return as_fraction(number)


class Infinite(Exception):
    """The quantity is infinite, which no working number can say."""


def escalate(
    process: Process,
    attempt: Callable[[Precision], Result],
    refusal: Callable[[], Inaccurate],
    lowest: Precision = Precision.STANDARD,
) -> Result:
    """The first result that `attempt` gives without raising `Undecided`, from `lowest` up."""
    if process.is_exact:
        return attempt(Precision.EXACT)
    acceptable: Result | None = None
    for precision, seconds in LADDER if process.transitions.is_dense else sorted(LADDER):
        if precision < lowest:
            continue
        try:
            if seconds is None:
                return attempt(precision)
            if acceptable is not None and seconds > BRIEF_SECONDS:
                if precision is Precision.EXACT:
                    break
                seconds = BRIEF_SECONDS
            return _within_budget(process, attempt, precision, seconds)
        except Undecided as doubt:
            acceptable = acceptable if doubt.acceptable is None else doubt.acceptable
    if acceptable is None:
        raise refusal()
    return acceptable


def _within_budget(
    process: Process, attempt: Callable[[Precision], Result], precision: Precision, seconds: float
) -> Result:
    least_cost = len(process.table.reward) * _EXACT_SECONDS_PER_OUTCOME
    if precision is Precision.EXACT and least_cost > seconds:
        raise Undecided
    try:
        with budget(seconds):
            return attempt(precision)
    except (OverBudget, LimitExceeded):
        raise Undecided from None
