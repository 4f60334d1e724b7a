"""A cap on the work that may be spent on a result which plain floats could not prove.

Costly steps `spend` their estimated time before they start. The estimates come from the sizes of
the numbers, never from a clock, so a result does not depend on the machine or on its load.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_seconds_left: ContextVar[float | None] = ContextVar("seconds_left", default=None)


class OverBudget(Exception):
    """The next step would cost more than is left."""


@contextmanager
def budget(seconds: float) -> Iterator[None]:
    token = _seconds_left.set(seconds)
    try:
        yield
    finally:
        _seconds_left.reset(token)


def has_budget() -> bool:
    """Whether a cap is in force. Without one, estimates need not be made."""
    return _seconds_left.get() is not None


def spend(seconds: float) -> None:
    left = _seconds_left.get()
    if left is not None:
        if seconds > left:
            raise OverBudget
        _seconds_left.set(left - seconds)


def fraction_seconds(bits: float, other_bits: float) -> float:
    """About how long it takes to add or multiply two fractions. Most of it goes to a gcd."""
    shorter, longer = sorted((1 + bits / 64, 1 + other_bits / 64))
    return 4e-7 + 2e-8 * float(longer * shorter**0.55)
