"""Risk of the return from the model's start, as a guaranteed interval of a requested width.

The quantile, CVaR and exponential utility are monotone and move with an added constant. So if the
return lies between Y + a and Y + b on every path, each lies between its value for Y plus a and b.
"""

from bisect import bisect_left
from fractions import Fraction
from math import fsum
from typing import Any

import numpy as np

from mvexact.arithmetic.systems import Floats, System
from mvexact.core.evaluation import Evaluation
from mvexact.errors import Inaccurate
from mvexact.model.validation import read_horizon, read_positive
from mvexact.solvers.risk.arguments import read_level, read_power, require_numbers
from mvexact.solvers.risk.docstrings import documented
from mvexact.solvers.risk.lattice import Lattice
from mvexact.solvers.risk.rounding import InputRounding
from mvexact.solvers.risk.truncation import Interval, Truncation, U, checked

# Shares of the width. What is left over is for rounding.
_TAIL_SHARE = 0.1
_LATTICE_SHARE = 0.85
_UNDERFLOW = 1e-280


def _law(result: Evaluation, width: float, horizon: Any) -> tuple[Truncation, Lattice]:
    truncation = Truncation(result, read_horizon(horizon, least=0), _TAIL_SHARE * width)
    return truncation, Lattice(truncation, _LATTICE_SHARE * width)


@documented
def return_quantile(
    result: Evaluation, level: Any, *, width: float, horizon: int | None = None
) -> Interval:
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
    level, rounding = read_level(level, result.system), InputRounding(result, level)
    width = read_positive(width, "width")
    truncation, lattice = _law(result, width, horizon)
    masses, top = lattice.masses, len(lattice.masses) - 1
    if level == 1:
        return truncation.enclosing(*lattice.returns(top, top), width)
    # Masses are summed from the nearer end, so that a level near 1 is as sharp as one near 0.
    is_low, share = 2 * level <= 1, float(min(level, 1 - level))
    slack = truncation.slack(share, rounding) + rounding.level * float(level)
    doubt = 4 * lattice.accuracy * share + slack + _UNDERFLOW
    sums = np.cumsum(masses[:-1] if is_low else masses[:0:-1])
    ends = np.searchsorted(sums, [share - doubt, share + doubt])
    first, final = (ends if is_low else top - ends[::-1]).tolist()

    if (final - first) * lattice.spacing > width / 50:  # the level falls on a gap in the law
        between = masses[first + 1 : final]
        if len(between) and np.median(between) * len(between) > doubt / 2:
            slack = 0.0  # no gap after all, but a smooth law: there is no tie to honour

        def reaches(cell: int) -> bool:
            if not rounding.is_rounded:
                mass = lattice.exact_mass_up_to(cell)
                return bool(Fraction(int(mass.numerator), int(mass.denominator)) >= level)
            tail = masses[: cell + 1] if is_low else masses[cell + 1 :]
            mass = fsum(tail[tail > 0])
            return mass >= share - slack if is_low else mass <= share + slack

        if rounding.is_rounded and share < _UNDERFLOW / U:
            raise Inaccurate(f"level is {level}, where masses underflow. Pass a larger level.")
        first = final = first + bisect_left(range(first, final), True, key=reaches)
    return truncation.enclosing(*lattice.returns(first, final), width)


@documented
def return_cvar(
    result: Evaluation, level: Any, *, width: float, horizon: int | None = None
) -> Interval:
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
    level, width = read_level(level, result.system), read_positive(width, "width")
    truncation, lattice = _law(result, width, horizon)
    cells, share = np.arange(len(lattice.masses)), System.FLOAT.scalar(level, "level")
    with np.errstate(over="ignore"):
        shortfalls = np.append(0, np.cumsum(np.cumsum(lattice.masses[:-1]))) / share
        lower = (cells - shortfalls * (1 + lattice.accuracy) - cells * (_UNDERFLOW / share)).max()
        upper = (cells - shortfalls * (1 - lattice.accuracy)).max()
    return truncation.enclosing(*lattice.returns(max(lower, 0), upper), width)


@documented
def return_semi_deviation(
    result: Evaluation, order: Any = 2, *, width: float, horizon: int | None = None
) -> Interval:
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
    power, width = read_power(order, System.FLOAT), read_positive(width, "width")
    truncation, lattice = _law(result, width / 2, horizon)
    masses, cells, slop = lattice.masses, np.arange(len(lattice.masses)), 1 + 2 * lattice.accuracy
    mean = float(masses @ cells)
    # The gaps as shares of the largest, the mean itself, so that no power overflows.
    moment = float(masses @ np.maximum(1 - cells / mean, 0) ** power) if mean > 0 else 0.0
    lower, upper = (
        mean * lattice.spacing * max(each, 0) ** (1 / power)
        for each in (moment / slop - _UNDERFLOW, moment * slop + _UNDERFLOW)
    )
    # Moving each path by between a and b moves the semi-deviation by at most b − a.
    reach = truncation.enclosing(*lattice.returns(0, 0), width).width
    reach += (lattice.accuracy + 2000 * U) * mean * lattice.spacing + _UNDERFLOW
    return checked(max(lower - reach, 0), upper + reach, width)


@documented
def return_exponential_utility(
    result: Evaluation, sensitivity: Any, *, width: float, horizon: int | None = None
) -> Interval:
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
    beta = float(System.FLOAT.scalar(sensitivity, "sensitivity"))
    width = read_positive(width, "width")
    truncation = Truncation(result, read_horizon(horizon, least=0), width / 2)
    if min(truncation.chance.min(), truncation.initial.min()) < _UNDERFLOW:
        raise Inaccurate(
            f"a step has a probability below {_UNDERFLOW}, which the exponential could magnify "
            "beyond what floats hold. Set such probabilities to 0."
        )
    utilities, sizes = np.zeros(len(truncation.starts) - 1), 0.0
    for factor in truncation.factors[::-1]:
        outcomes = factor * truncation.reward + utilities[truncation.next_state]
        utilities = _certainty_equivalents(outcomes, truncation.chance, truncation.starts, beta)
        sizes += np.abs(outcomes).max()
    starts = np.array([0, len(truncation.initial)])
    (utility,) = _certainty_equivalents(
        utilities[truncation.first_states], truncation.initial, starts, beta
    )
    # No step magnifies an earlier error, and each adds a few roundings for each of its terms.
    terms = sizes * (np.diff(truncation.starts).max() + 16) + truncation.size * (starts[1] + 16)
    return truncation.enclosing(utility - 8 * U * terms, utility + 8 * U * terms, width)


def _certainty_equivalents(outcomes: Floats, chances: Floats, starts: Any, beta: float) -> Floats:
    """ln(Σ chance·exp(β·outcome))/β over each run of outcomes."""
    firsts, spread = starts[:-1], abs(beta) * float(np.ptp(outcomes))
    if spread < U:
        return np.add.reduceat(chances * outcomes, firsts)
    anchors = (np.maximum if beta > 0 else np.minimum).reduceat(outcomes, firsts)
    with np.errstate(over="ignore"):
        exponents = beta * (outcomes - anchors.repeat(np.diff(starts)))
    if spread < 1:
        logarithms = np.log1p(np.add.reduceat(chances * np.expm1(exponents), firsts))
    else:
        logarithms = np.log(np.add.reduceat(chances * np.exp(exponents), firsts))
    return np.asarray(anchors + logarithms / beta)
