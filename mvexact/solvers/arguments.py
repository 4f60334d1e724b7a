"""The one evaluation that the risk measures and the questions about a chain take."""

from typing import Any

from mvexact.core.batches import read_evaluation
from mvexact.core.evaluation import BatchEvaluation, Evaluation
from mvexact.errors import InvalidArgument
from mvexact.model.time_varying import TimeVaryingPolicy


def read_single(result: Any, *arguments: Any) -> Evaluation:
    """One policy's evaluation, made symbolic if any of the other arguments has a symbol."""
    if isinstance(result, BatchEvaluation):
        raise InvalidArgument("result is a batch; pass one member, such as result[0].")
    return read_evaluation(result, *arguments, any_criterion=True)


def is_time_varying(result: Evaluation) -> bool:
    return isinstance(result.policy, TimeVaryingPolicy)
