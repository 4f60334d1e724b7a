"""Risk of the step reward: the reward at a time t drawn with probability (1 − γ)γᵗ.

Its mean is J and its variance ν². Time keeps running after termination, and pays 0.
"""

from bisect import bisect_left
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from mvexact.arithmetic.numbers import Working
from mvexact.arithmetic.ordering import limits, maximum, surely_positive, widened
from mvexact.arithmetic.systems import Array, Scalar, System, frozen
from mvexact.core.evaluation import Evaluation
from mvexact.core.formulas import Formulas
from mvexact.solvers.risk.arguments import read_level, read_power, require_numbers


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
        process, numbers = formulas.process, formulas.numbers
        visits, moves = formulas.discounted_distribution, formulas.chain.steps
        visited = process.padded(process.mdp.initial_weights) != 0
        if process.mdp.discount != 0:
            visited = formulas.chain.structure.reachable
        kept = np.flatnonzero(visited[moves.state])
        self.stored, groups = np.unique(moves.stored_reward[kept], return_inverse=True)
        self.values = numbers.lift(self.stored)
        masses = visits[moves.state[kept]] * moves.probability[kept]
        self.masses = numbers.scatter(masses, groups, len(self.stored))

    def around(self, level: Working) -> range:
        """The atoms that may be the quantile; more than one only if rounding hides which."""

        def excess(atom: int) -> Working:
            # Summing both tails keeps a level near 1 as sharp as one near 0.
            below, above = self.masses[: atom + 1].sum(), self.masses[atom + 1 :].sum()
            return below * (1 - level) - above * level

        lower_atoms = range(len(self.stored) - 1)
        if not limits(1 - level)[1] > 0:
            return range(len(lower_atoms), len(self.stored))
        first = bisect_left(lower_atoms, True, key=lambda atom: limits(excess(atom))[1] >= 0)
        final = bisect_left(lower_atoms, True, key=lambda atom: limits(excess(atom))[0] >= 0)
        return range(min(first, final), max(first, final) + 1)


def _measure(
    result: Evaluation, name: str, formula: Callable[[Formulas, _Atoms], Working]
) -> Scalar:
    return result.certify(
        name, lambda formulas: formula(formulas, _Atoms(formulas)), lambda reward, _: reward
    ).result


def reward_distribution(result: Evaluation) -> Distribution:
    """The law of the step reward.

    >>> from mvexact import MDP, evaluate
    >>> swap = evaluate(MDP([[[0, 1]], [[1, 0]]], [1, 0], discount="1/2", start=0))
    >>> reward_distribution(swap).probabilities.tolist()
    [Fraction(1, 3), Fraction(2, 3)]
    """
    require_numbers(result, "reward_distribution")
    quick = result.certify.formulas
    atoms = _Atoms(quick)
    masses = result.certify(
        "the step reward's distribution",
        lambda formulas: (atoms if formulas is quick else _Atoms(formulas)).masses,
        lambda reward, horizon: 1.0,
    ).result
    return Distribution(frozen(result.system.convert(atoms.stored, "")), frozen(masses))


def reward_quantile(result: Evaluation, level: Any) -> Scalar:
    """The least y with Pr(R ≤ y) ≥ level: the value at risk."""
    require_numbers(result, "reward_quantile")
    level = read_level(level, result.system)

    def formula(formulas: Formulas, atoms: _Atoms) -> Working:
        first, *others = atoms.around(formulas.numbers.lift(level))
        if not others:
            return atoms.values[first]
        return widened(atoms.values[first], atoms.stored[others[-1]] - atoms.stored[first])

    return _measure(result, "the step reward's quantile", formula)


def reward_cvar(result: Evaluation, level: Any) -> Scalar:
    """The mean of the worst `level` of the mass, max_t t − E max(t − R, 0)/level.

    An atom that straddles the quantile counts in part.

    >>> from mvexact import MDP, evaluate
    >>> swap = evaluate(MDP([[[0, 1]], [[1, 0]]], [1, 0], discount="1/2", start=0))
    >>> reward_cvar(swap, "1/2")
    Fraction(1, 3)
    """
    require_numbers(result, "reward_cvar")
    level = read_level(level, result.system)

    def formula(formulas: Formulas, atoms: _Atoms) -> Working:
        numbers, share = formulas.numbers, formulas.numbers.lift(level)
        tries = []
        for atom in atoms.around(share):
            values = atoms.values[: atom + 1]
            shortfall = (atoms.masses[: atom + 1] * (values[atom] - values)).sum()
            tries.append(values[atom:] - shortfall / share)
        every = np.ones((1, len(tries)), dtype=bool)
        return maximum(numbers.concatenate(tries).reshape(1, -1), every)[0][0]

    return _measure(result, "the step reward's CVaR", formula)


def reward_semi_deviation(result: Evaluation, order: Any = 2) -> Scalar:
    """(E max(J − R, 0)^order)^(1/order). A float, except for an exact model at order 1."""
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
        if order == 1 and result.system is System.EXACT:
            return atoms.masses @ (gaps * surely_positive(gaps).astype(int))
        from mvexact.arithmetic.elementary import elementary

        return elementary(formulas.numbers, norm, atoms.masses, gaps, formulas.numbers.lift(order))

    found = _measure(result, "the step reward's semi-deviation", formula)
    return found if order == 1 else System.FLOAT.scalar(found, "the semi-deviation")


def reward_exponential_utility(result: Evaluation, sensitivity: Any) -> float:
    """ln(E exp(βR))/β, for β = `sensitivity`. Below 0 is risk-averse, and 0 gives J."""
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
        return elementary(
            formulas.numbers,
            utility,
            atoms.masses,
            atoms.values,
            formulas.numbers.lift(sensitivity),
        )

    found = _measure(result, "the step reward's exponential utility", formula)
    return float(System.FLOAT.scalar(found, "the exponential utility"))
