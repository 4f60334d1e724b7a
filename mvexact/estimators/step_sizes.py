"""Step sizes and exploration rates that stay constant or decay."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from mvexact.arithmetic.systems import System, show
from mvexact.compiled import inlined
from mvexact.errors import InvalidArgument
from mvexact.model.validation import read_positive


@dataclass(frozen=True)
class Decay:
    """The rate initial/(1 + t/delay)^power, after t earlier updates. `Decay(c)` is c/(t + 1).

    Parameters
    ----------
    initial : number
        The first rate.
    power : number
        The exponent of the decay.
    delay : number
        The updates after which the rate has fallen by the factor 2^power.
    per_visit : bool
        For a table: t counts the updates of that state, or state and action, alone.
    """

    initial: float
    power: float = 1
    delay: float = 1
    per_visit: bool = False


class Schedule(NamedTuple):
    """A checked `Decay`; a constant has power 0."""

    initial: float
    power: float = 0.0
    delay: float = 1.0
    per_visit: bool = False


def read_schedule(
    rate: Any, name: str, *, tabular: bool = False, may_be_zero: bool = False
) -> Schedule:
    if not isinstance(rate, Decay):
        if may_be_zero and System.FLOAT.scalar(rate, name) == 0:
            return Schedule(0.0)
        return Schedule(read_positive(rate, name))
    if rate.per_visit and not tabular:
        raise InvalidArgument(
            f"{name} is {show(rate)}, but only a table of values counts visits. "
            "Leave per_visit out."
        )
    initial, power, delay = (
        read_positive(getattr(rate, part), f"{name}.{part}")
        for part in ("initial", "power", "delay")
    )
    return Schedule(initial, power, delay, bool(rate.per_visit))


@inlined
def rate_after(schedule: Any, count: int) -> Any:
    if schedule.power == 0:
        return schedule.initial
    age = 1 + count / schedule.delay
    return schedule.initial / (age if schedule.power == 1 else age**schedule.power)


@inlined
def next_rate(schedule: Any, updates: int, visits: Any, run: int, place: int) -> Any:
    """The rate of an update at a place, which counts as a visit to it."""
    if schedule.per_visit:
        updates = visits[run, place]
        visits[run, place] += 1
    return rate_after(schedule, updates)
