"""From an evaluation, which may hold many policies and risk aversions, to one of each."""

from collections.abc import Callable
from typing import Any

import numpy as np

from mvexact.arithmetic.systems import Array, System, has_symbols, show
from mvexact.core.evaluation import BatchEvaluation, Evaluation
from mvexact.errors import InvalidArgument
from mvexact.model.policies import read_policy
from mvexact.model.time_varying import TimeVaryingPolicy, read_time_varying


def read_evaluation(result: Any, *arguments: Any, any_criterion: bool = False) -> Evaluation:
    """The evaluation, made symbolic if any of the other arguments has a symbol.

    One with a horizon or of average reward is refused, unless the caller takes `any_criterion`.
    """
    if not isinstance(result, Evaluation):
        raise InvalidArgument(f"result is {show(result)}; pass evaluate(mdp, policy).")
    if not any_criterion:
        result.certify.criterion.require_discounted()
    if result.system is System.SYMBOLIC or not has_symbols(*arguments):
        return result
    mdp, system = result.mdp.exact(), System.SYMBOLIC
    policy: Any = result.policy
    if isinstance(policy, TimeVaryingPolicy):
        policy = read_time_varying(mdp, policy, system)[0]
    else:
        policy = read_policy(mdp, policy, system, batch=True)
    risk_aversion = system.convert(result.risk_aversion, "risk_aversion")[()]
    return type(result)(
        mdp, policy, risk_aversion, system, result.tolerance, result.certify.criterion
    )


def largest_entry(stored: Array) -> float:
    """The size of an argument, for a natural size. Only floats need one, so others count as 1."""
    return 1.0 if stored.dtype == object else float(np.abs(stored).max())


def over_policies(
    result: Evaluation, compute: Callable[[Evaluation], tuple[Any, ...]]
) -> tuple[Any, ...]:
    """Each of the answers, with a leading axis over a batch's policies."""
    if isinstance(result, BatchEvaluation):
        return _stacked([compute(member) for member in result])
    return compute(result)


def over_members(
    result: Evaluation, compute: Callable[[Evaluation], tuple[Any, ...]]
) -> tuple[Any, ...]:
    """Each of the answers, with the leading axes of the evaluation's own attributes."""
    if not isinstance(result.risk_aversion, np.ndarray):
        return over_policies(result, compute)
    sweep = map(result.with_risk_aversion, result.risk_aversion.tolist())
    return _stacked([over_policies(each, compute) for each in sweep])


def _stacked(answers: list[tuple[Any, ...]]) -> tuple[Any, ...]:
    return tuple(map(np.array, zip(*answers, strict=True)))
