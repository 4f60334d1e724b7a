"""What the risk measures accept."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from mvexact.arithmetic.narrow_floats import narrow_numbers
from mvexact.arithmetic.systems import Scalar, System, as_array, frozen, show
from mvexact.core.evaluation import Evaluation
from mvexact.errors import InvalidArgument, Undefined
from mvexact.model.validation import read_count
from mvexact.solvers.arguments import is_time_varying, read_single
from mvexact.solvers.risk.rounding import relative_rounding


def require_return(result: Evaluation) -> None:
    if result.criterion == "average":
        raise Undefined(
            "this result has criterion='average', under which the rewards add up to no return. "
            "Measure the step reward, or evaluate the policy with a discount or a horizon."
        )


def read_return_horizon(result: Evaluation, horizon: Any) -> int | None:
    """The number of steps that the return sums, which is by default the result's own."""
    require_return(result)
    steps = result.horizon if horizon is None else read_count(horizon, "horizon", 0)
    if is_time_varying(result) and (steps or 0) > len(result.policy):
        raise InvalidArgument(
            f"horizon is {show(horizon)}, but the time-varying policy has rules for only "
            f"{len(result.policy):,} steps. Leave the horizon out, or shorten it."
        )
    return steps


def require_numbers(result: Evaluation, name: str) -> None:
    if read_single(result).system is System.SYMBOLIC:
        raise Undefined(
            f"{name} orders or exponentiates rewards, which cannot be done with symbols. "
            "Substitute numbers for them; return_moments does take symbols."
        )


class Level(NamedTuple):
    value: Scalar
    rounding: float
    """How far the value may be from the one that was meant, as a share of it."""


class Levels:
    """One level or a list of them, and the shape in which their answers go back."""

    def __init__(self, given: Any, system: System) -> None:
        self._is_list = as_array(given, "level").ndim > 0
        listed = list(as_array(given, "level")) if self._is_list else [given]
        if not listed:
            raise InvalidArgument("level is empty; give a number or a list of them.")
        self.each = [_read_level(level, system) for level in listed]

    def answer(self, found: Sequence[Any], *, as_list: bool = False) -> Any:
        if not self._is_list:
            return found[0]
        return list(found) if as_list else frozen(np.array(found))


def _read_level(level: Any, system: System) -> Level:
    converted = system.scalar(level, "level")
    if not 0 < converted <= 1:
        raise InvalidArgument(
            f"level is {show(level)}; it must be above 0 and at most 1, "
            "such as 0.05 for the worst 5%."
        )
    rounding = relative_rounding(converted, system, narrow_numbers(level, system))
    return Level(converted, float(rounding))


def read_power(order: Any, system: System) -> Scalar:
    """The order of a semi-deviation."""
    converted = system.scalar(order, "order")
    if converted < 1:
        raise InvalidArgument(f"order is {show(order)}; it must be 1 or more.")
    return converted
