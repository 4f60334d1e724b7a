"""Risk of the step reward: the reward at a time t drawn with probability (1 − γ)γᵗ.

Its mean is J and its variance ν². Time keeps running after termination, and pays 0.
"""

from bisect import bisect_left
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from mvexact.arithmetic.numbers import Working
from mvexact.arithmetic.ordering import limits, maximum, middle
from mvexact.arithmetic.systems import Array, Scalar, System, frozen
from mvexact.core.evaluation import Evaluation
from mvexact.core.formulas import Formulas
from mvexact.core.precision import Undecided
from mvexact.solvers.risk.arguments import input_rounding, read_level, read_power, require_numbers
from mvexact.solvers.risk.docstrings import documented


@dataclass(frozen=True, eq=False)
class Distribution:
    """The values that can occur, in rising order, and their probabilities."""

    values: Array
    probabilities: Array

    def __repr__(self) -> str:
        return (
            f"<Distribution: {len(self.values):,} values "
            f"from {self.values[0]} to {self.values[-1]}>"
        )


class _Atoms:
    """The distinct rewards that can occur, which the graph decides, and their masses."""

    def __init__(self, formulas: Formulas) -> None:
        self._formulas, numbers, steps = formulas, formulas.numbers, formulas.chain.steps
        self._flows = formulas.discounted_distribution[steps.state] * steps.probability
        kept = np.flatnonzero(formulas.visited[steps.state])
        self.stored, groups = np.unique(steps.stored_reward[kept], return_inverse=True)
        self.values = numbers.lift(self.stored)
        self.masses = numbers.scatter(self._flows[kept], groups, len(self.stored))

    def _excess(self, atom: int, level: Working) -> Working:
        """Pr(R ≤ the atom) − level, from both tails, to be as sharp near 1 as near 0."""
        below, above = self.masses[: atom + 1].sum(), self.masses[atom + 1 :].sum()
        return below * (1 - level) - above * level

    def _first(self, level: Working, reaches: Callable[[int], bool]) -> int:
        top = len(self.stored) - 1
        return bisect_left(range(top), True, key=reaches) if limits(1 - level)[1] > 0 else top

    def around(self, level: Working) -> range:
        """The atoms at which the mass may first reach the level, given the error bounds."""
        first = self._first(level, lambda atom: limits(self._excess(atom, level))[1] >= 0)
        final = self._first(level, lambda atom: limits(self._excess(atom, level))[0] >= 0)
        return range(min(first, final), max(first, final) + 1)

    def quantile(self, level: Working, rounding: float) -> Working:
        """The first atom at which the mass reaches the level, up to this rounding of the inputs."""
        share = self._formulas.numbers.lift(rounding)
        most_slack = 8 * share / self._formulas.process.one_minus_discount

        def reaches(atom: int) -> bool:
            excess = self._excess(atom, level)
            if limits(excess)[0] >= 0:
                return True
            if limits(excess + most_slack)[1] < 0:
                return False
            lower, upper = limits(excess + share * self._sensitivity(atom, level))
            if lower < 0 <= upper:
                raise Undecided
            return bool(lower >= 0)

        return self.values[self._first(level, reaches)]

    def _sensitivity(self, atom: int, level: Working) -> Working:
        """Σ |x ∂excess/∂x| over the inputs x: the probabilities, start, discount and level.

        The excess is the mean reward J of the signal [R ≤ the atom] − level.
        """
        formulas = self._formulas
        process, numbers, steps = formulas.process, formulas.numbers, formulas.chain.steps
        signal = numbers.lift(steps.stored_reward <= self.stored[atom]) - level
        means = numbers.scatter(steps.probability * signal, steps.state, process.size)
        values = formulas.resolvent.solve(means)
        start, later = values @ process.initial, values[steps.next_state]

        def absolute(working: Working) -> Working:
            return working * numbers.lift(np.where(middle(working) < 0, -1, 1))

        return (
            self._flows @ absolute(signal + process.discount * later - values[steps.state])
            + process.discounted_start @ absolute(values - start)
            + process.discount * absolute(self._flows @ later - start)
            + level
        )


def _measure(
    result: Evaluation, name: str, formula: Callable[[Formulas, _Atoms], Working]
) -> Scalar:
    return result.certify(
        name, lambda formulas: formula(formulas, _Atoms(formulas)), lambda reward, _: reward
    ).result


@documented
def reward_distribution(result: Evaluation) -> Distribution:
    """The law of the step reward.

    Parameters
    ----------
    $result

    Returns
    -------
    Distribution
        The `values` that can occur, in rising order, and their `probabilities`.

    Examples
    --------
    >>> from mvexact import MDP, evaluate
    >>> swap = evaluate(MDP([[[0, 1]], [[1, 0]]], [1, 0], discount="1/2", start=0))
    >>> reward_distribution(swap).probabilities.tolist()
    [Fraction(1, 3), Fraction(2, 3)]
    """
    require_numbers(result, "reward_distribution")
    atoms = cache(_Atoms)
    masses, *_ = result.certify(
        "the step reward's distribution", lambda formulas: atoms(formulas).masses, lambda *_: 1.0
    )
    values = atoms(result.certify.formulas).stored
    return Distribution(frozen(result.system.convert(values, "")), frozen(masses))


@documented
def reward_quantile(result: Evaluation, level: Any) -> Scalar:
    """The least y with Pr(R ≤ y) ≥ level: the step reward's value at risk.

    In a float model, a mass that equals the level up to the rounding of the inputs reaches it.

    Parameters
    ----------
    $result
    $level

    Returns
    -------
    number
        One of the model's rewards, or the 0 that follows termination.
    """
    require_numbers(result, "reward_quantile")
    level = read_level(level, result.system)

    def formula(formulas: Formulas, atoms: _Atoms) -> Working:
        return atoms.quantile(formulas.numbers.lift(level), input_rounding(result))

    return _measure(result, "the step reward's quantile", formula)


@documented
def reward_cvar(result: Evaluation, level: Any) -> Scalar:
    """The mean of the worst `level` of the step reward's mass, max_t t − E max(t − R, 0)/level.

    An atom that straddles the quantile counts in part.

    Parameters
    ----------
    $result
    $level

    Returns
    -------
    number
        A float, or for an exact model a fraction.

    Examples
    --------
    >>> from mvexact import MDP, evaluate
    >>> swap = evaluate(MDP([[[0, 1]], [[1, 0]]], [1, 0], discount="1/2", start=0))
    >>> reward_cvar(swap, "1/2")
    Fraction(1, 3)
    """
    require_numbers(result, "reward_cvar")
    level = read_level(level, result.system)

    def formula(formulas: Formulas, atoms: _Atoms) -> Working:
        numbers, share = formulas.numbers, formulas.numbers.lift(level)
        candidates = []
        for atom in atoms.around(share):
            values = atoms.values[: atom + 1]
            shortfall = (atoms.masses[: atom + 1] * (values[atom] - values)).sum()
            candidates.append(values[atom:] - shortfall / share)
        every = np.ones((1, len(candidates)), dtype=bool)
        return maximum(numbers.concatenate(candidates).reshape(1, -1), every)[0][0]

    return _measure(result, "the step reward's CVaR", formula)


@documented
def reward_semi_deviation(result: Evaluation, order: Any = 2) -> Scalar:
    """The step reward's shortfall below its mean, (E max(J − R, 0)^q)^(1/q).

    Parameters
    ----------
    $result
    $power

    Returns
    -------
    number
        A float, except for an exact model at order 1.
    """
    require_numbers(result, "reward_semi_deviation")
    order = read_power(order, result.system)

    def norm(masses: Any, gaps: Any, power: Any) -> Any:
        def raised(ball: Any, exponent: Any) -> Any:
            if ball > 0:
                return ball**exponent
            return ball * 0 if ball <= 0 else (ball.upper() ** exponent).union(0)

        return raised(masses @ [raised(gap, power) for gap in gaps], 1 / power)

    def formula(formulas: Formulas, atoms: _Atoms) -> Working:
        # Measured from the least reward, a constant reward has a gap of exactly 0.
        rises = atoms.values - atoms.values[0]
        gaps = atoms.masses @ rises - rises
        if order == 1:
            pairs = formulas.numbers.stack([gaps, gaps * 0]).T
            return atoms.masses @ maximum(pairs, np.ones(pairs.shape, dtype=bool))[0]
        from mvexact.arithmetic.elementary import elementary

        return elementary(formulas.numbers, norm, atoms.masses, gaps, formulas.numbers.lift(order))

    found = _measure(result, "the step reward's semi-deviation", formula)
    return found if order == 1 else System.FLOAT.scalar(found, "the semi-deviation")


@documented
def reward_exponential_utility(result: Evaluation, sensitivity: Any) -> float:
    """The step reward's certainty equivalent, ln(E exp(βR))/β.

    Parameters
    ----------
    $result
    $sensitivity

    Returns
    -------
    float
    """
    require_numbers(result, "reward_exponential_utility")
    sensitivity = result.system.scalar(sensitivity, "sensitivity")

    def utility(masses: Any, values: Any, beta: Any) -> Any:
        anchor = values[-1] if sensitivity > 0 else values[0]
        exponents = (values - anchor) * beta
        if abs(exponents[0] + exponents[-1]) < 1:
            return anchor + (masses @ [each.expm1() for each in exponents]).log1p() / beta
        return anchor + (masses @ [each.exp() for each in exponents]).log() / beta

    def formula(formulas: Formulas, atoms: _Atoms) -> Working:
        from mvexact.arithmetic.elementary import elementary

        if sensitivity == 0:
            return formulas.mean_reward
        beta = formulas.numbers.lift(sensitivity)
        return elementary(formulas.numbers, utility, atoms.masses, atoms.values, beta)

    found = _measure(result, "the step reward's exponential utility", formula)
    return float(System.FLOAT.scalar(found, "the exponential utility"))
