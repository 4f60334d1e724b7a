"""The law of the return from the model's start, and its risk: listed, or to within a width."""

import math
from contextlib import suppress
from typing import Any, TypeAlias

from mvexact.arithmetic.systems import System
from mvexact.core.evaluation import Evaluation
from mvexact.errors import LimitExceeded
from mvexact.model.validation import read_positive
from mvexact.solvers.risk.arguments import Levels, read_power, require_numbers
from mvexact.solvers.risk.atoms import Distribution
from mvexact.solvers.risk.docstrings import documented
from mvexact.solvers.risk.intervals import LatticeLaw
from mvexact.solvers.risk.listing import ListedLaw
from mvexact.solvers.risk.moments import return_moments
from mvexact.solvers.risk.timeline import Timeline

ReturnLaw: TypeAlias = ListedLaw | LatticeLaw

_BRIEF_SECONDS = 1.0
_EFFORTS = (0.5, 2e-3, 0.25), (2.0, 0.25, 2)
"""Estimated seconds, and the range of widths that is worth them, in deviations of the return."""


def _law(result: Evaluation, width: Any, horizon: Any) -> ReturnLaw:
    if width is None:
        return ListedLaw(Timeline(result, horizon))
    return LatticeLaw(Timeline(result, horizon), read_positive(width, "width"))


def law_to_show(result: Evaluation, width: Any, horizon: Any) -> ReturnLaw:
    """For a report or a figure, which choose a width themselves if none is given.

    The law is listed if that is brief. Otherwise the width is a small share of the return's
    deviation, or as much more as keeps the work brief, as long as the law still says something.
    """
    require_numbers(result, "the law of the return")
    if width is not None:
        return _law(result, width, horizon)
    timeline = Timeline(result, horizon)
    if timeline.steps is not None:
        with suppress(LimitExceeded):
            return ListedLaw(timeline, _BRIEF_SECONDS).prepared()
    variance = (
        result.total_return_variance
        if horizon is None
        else return_moments(result, 2, horizon, central=True)[2]
    )
    deviation, least = math.sqrt(variance), _rounding(timeline)
    for seconds, *shares in _EFFORTS:
        width, coarsest = (_rounded_up(max(deviation * share, least)) for share in shares)
        while width <= coarsest:
            law = LatticeLaw(timeline, width)
            growth = 2 if law.step_seconds > seconds else law.cell_seconds / seconds
            if growth <= 1:
                return law
            # Wider laws have fewer steps too, so the coarsest may do even if this passes it.
            wider = _rounded_up(width * max(growth, 1.1))
            width = min(wider, coarsest) if width < coarsest else wider
    raise LimitExceeded(
        f"the return has a deviation of {deviation:.3g}, and no law as fine as that is quick. Pass "
        "a width= and wait, or a shorter horizon=."
    )


def _rounding(timeline: Timeline) -> float:
    """A width that is safely above the rounding of a sum in floats."""
    shrinkage = 1 - float(timeline.result.mdp.discount)
    terms = min(timeline.steps or math.inf, 1 / shrinkage if shrinkage else math.inf)
    largest = float(abs(System.FLOAT.convert(timeline.rewards, "a reward")).max())
    return 1e-12 * largest * terms * (terms + 10)


def _rounded_up(width: float) -> float:
    """To one digit."""
    power = math.floor(math.log10(width))
    return next(each for lead in range(1, 11) if (each := float(f"{lead}e{power}")) >= width)


@documented
def return_distribution(
    result: Evaluation, *, width: float | None = None, horizon: int | None = None
) -> Distribution:
    """The law of the return.

    Parameters
    ----------
    $result
    width : float, optional
        How coarse the law may be: each episode counts at a value within half of this of its
        return. Without it every value is listed, which needs a horizon or an acyclic model.
    $horizon

    Returns
    -------
    Distribution
        The `values` in rising order and their `probabilities`, with the `width` that was reached
        and an `error_bound` on the probabilities. With a width, all are floats.

    Examples
    --------
    >>> from mvexact import MDP, evaluate
    >>> coin = MDP.from_outcomes([[[("1/2", 0, 0, False), ("1/2", 0, 1, False)]]], discount=1)
    >>> return_distribution(evaluate(coin), horizon=2).probabilities.tolist()
    [Fraction(1, 4), Fraction(1, 2), Fraction(1, 4)]
    """
    require_numbers(result, "return_distribution")
    return _law(result, width, horizon).distribution()


@documented
def return_quantile(
    result: Evaluation, level: Any, *, width: float | None = None, horizon: int | None = None
) -> Any:
    """The least y with Pr(G ≤ y) ≥ level: the return's value at risk.

    In a float model, a mass that equals the level up to the rounding of the inputs reaches it.

    Parameters
    ----------
    $result
    $level
    $width
    $horizon

    Returns
    -------
    $interval
    """
    require_numbers(result, "return_quantile")
    levels, law = Levels(level, result.system), _law(result, width, horizon)
    return levels.answer([law.quantile(each) for each in levels.each], as_list=bool(law.width))


@documented
def return_cvar(
    result: Evaluation, level: Any, *, width: float | None = None, horizon: int | None = None
) -> Any:
    """The mean of the worst `level` of the return's mass.

    Parameters
    ----------
    $result
    $level
    $width
    $horizon

    Returns
    -------
    $interval

    Examples
    --------
    >>> from mvexact import MDP, evaluate
    >>> coin = MDP.from_outcomes([[[(0.5, 0, 0, False), (0.5, 0, 1, False)]]], discount=0.5)
    >>> 0.25 in return_cvar(evaluate(coin), 0.25, width=1e-4)  # G is uniform on [0, 2]
    True
    """
    require_numbers(result, "return_cvar")
    levels, law = Levels(level, result.system), _law(result, width, horizon)
    return levels.answer([law.cvar(each) for each in levels.each], as_list=bool(law.width))


@documented
def return_semi_deviation(
    result: Evaluation, order: Any = 2, *, width: float | None = None, horizon: int | None = None
) -> Any:
    """The return's shortfall below its mean, (E max(E G − G, 0)^q)^(1/q).

    Parameters
    ----------
    $result
    $power
    $width
    $horizon

    Returns
    -------
    $interval
    """
    require_numbers(result, "return_semi_deviation")
    order = read_power(order, result.system)
    return _law(result, width, horizon).semi_deviation(order)


@documented
def return_exponential_utility(
    result: Evaluation, sensitivity: Any, *, width: float | None = None, horizon: int | None = None
) -> Any:
    """The return's certainty equivalent, ln(E exp(βG))/β.

    Parameters
    ----------
    $result
    $sensitivity
    $width
    $horizon

    Returns
    -------
    $interval
    """
    require_numbers(result, "return_exponential_utility")
    sensitivity = result.system.scalar(sensitivity, "sensitivity")
    return _law(result, width, horizon).exponential_utility(sensitivity)
