"""Criteria made of the return's mean and standard deviation σ, from the model's start."""

from collections.abc import Callable
from typing import Any

from mvexact.arithmetic.numbers import Working
from mvexact.arithmetic.systems import Scalar, System
from mvexact.core.evaluation import Evaluation
from mvexact.core.formulas import Formulas
from mvexact.errors import Undefined
from mvexact.solvers.arguments import read_single
from mvexact.solvers.risk.arguments import require_return
from mvexact.solvers.risk.docstrings import documented


@documented
def sharpe_ratio(result: Evaluation) -> Scalar:
    """The mean of the return over its standard deviation, E G / σ.

    Parameters
    ----------
    $result

    Returns
    -------
    float
        Or an expression, if the model has symbols.

    Examples
    --------
    >>> from mvexact import MDP, evaluate
    >>> coin = MDP.from_outcomes([[[(0.5, 0, 1, True), (0.5, 0, 5, True)]]], discount=1)
    >>> sharpe_ratio(evaluate(coin)), mean_minus_deviations(evaluate(coin), 1)
    (1.5, 1.0)
    """
    require_return(result := read_single(result))
    if result.total_return_variance == 0:
        raise Undefined(
            "the return has a variance of 0, so it has no Sharpe ratio. "
            "Compare policies by mean_minus_deviations instead."
        )
    return _combined(
        result, "the Sharpe ratio", lambda mean, sigma, _: mean / sigma, 0, lambda *_: 1.0
    )


@documented
def mean_minus_deviations(result: Evaluation, deviations: Any) -> Scalar:
    """The mean of the return less some standard deviations, E G − cσ.

    Parameters
    ----------
    $result
    deviations : number
        c, the number of standard deviations.

    Returns
    -------
    float
        Or an expression, if the model or c has symbols.
    """
    require_return(result := read_single(result, deviations))
    count = result.system.scalar(deviations, "deviations")
    return _combined(
        result,
        "the mean minus deviations",
        lambda mean, sigma, count: mean - count * sigma,
        count,
        lambda reward, horizon: reward * horizon * (1 + abs(float(count))),
    )


def _combined(
    result: Evaluation,
    name: str,
    combine: Callable[[Any, Any, Any], Any],
    constant: Scalar,
    natural_size: Callable[[float, float], float],
) -> Scalar:
    if result.system is System.SYMBOLIC:
        from sympy import sqrt

        return combine(result.expected_return, sqrt(result.total_return_variance), constant)
    from mvexact.arithmetic.elementary import elementary

    def on_balls(mean: Any, variance: Any, constant: Any) -> Any:
        return combine(mean, variance.nonnegative_part().sqrt(), constant)

    def formula(formulas: Formulas) -> Working:
        moments = formulas.expected_return, formulas.total_return_variance
        return elementary(formulas.numbers, on_balls, *moments, formulas.numbers.lift(constant))

    certified = result.certify(name, formula, natural_size, from_start=True)
    return System.FLOAT.scalar(certified.result, name)
