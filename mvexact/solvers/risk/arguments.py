"""What the risk measures accept."""

from typing import Any

from mvexact.arithmetic.systems import Scalar, System, show
from mvexact.core.batches import read_evaluation
from mvexact.core.evaluation import BatchEvaluation, Evaluation
from mvexact.errors import InvalidArgument, Undefined


def read_single(result: Any, *arguments: Any) -> Evaluation:
    """One policy's evaluation, made symbolic if any of the other arguments has a symbol."""
    if isinstance(result, BatchEvaluation):
        raise InvalidArgument("result is a batch; pass one member, such as result[0].")
    return read_evaluation(result, *arguments)


def require_numbers(result: Evaluation, name: str) -> None:
    if read_single(result).system is System.SYMBOLIC:
        raise Undefined(
            f"{name} orders or exponentiates rewards, which cannot be done with symbols. "
            "Substitute numbers for them; return_moments does take symbols."
        )


def read_level(level: Any, system: System) -> Scalar:
    converted = system.scalar(level, "level")
    if not 0 < converted <= 1:
        raise InvalidArgument(
            f"level is {show(level)}; it must be above 0 and at most 1, "
            "such as 0.05 for the worst 5%."
        )
    return converted


def read_power(order: Any, system: System) -> Scalar:
    """The order of a semi-deviation."""
    converted = system.scalar(order, "order")
    if converted < 1:
        raise InvalidArgument(f"order is {show(order)}; it must be 1 or more.")
    return converted
