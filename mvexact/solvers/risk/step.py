"""Risk of the step reward: the reward at a time t drawn with probability (1 − γ)γᵗ.

Its mean is J and its variance ν². Time keeps running after termination, and pays 0.
"""

from bisect import bisect_left
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from mvexact.arithmetic.budget import spend
from mvexact.arithmetic.numbers import Working
from mvexact.arithmetic.ordering import limits, maximum, middle, radius, widened
from mvexact.arithmetic.systems import Array, Mask, Scalar, System, frozen
from mvexact.core.evaluation import Evaluation
from mvexact.core.formulas import Formulas
from mvexact.core.precision import Undecided
from mvexact.solvers.risk.arguments import read_level, read_power, require_numbers
from mvexact.solvers.risk.docstrings import documented
from mvexact.solvers.risk.rounding import InputRounding

_LAYER_BITS = 600
"""A weight below 2 to the minus this is near enough to underflow to be solved for again."""
_LAYER_SECONDS_PER_STEP = 3e-6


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

    def __init__(self, formulas: Formulas, layer: tuple[Working, Mask] | None = None) -> None:
        """A `layer` has other weights for the states, and says which of them count."""
        self._formulas, numbers, steps = formulas, formulas.numbers, formulas.chain.steps
        weights, states = layer or (formulas.discounted_distribution, formulas.visited)
        self._flows = weights[steps.state] * steps.probability
        kept = np.flatnonzero(states[steps.state])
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

    def cvar(self, level: Working) -> Working:
        """t − E max(t − R, 0)/level at its peak, which is at the quantile."""
        first = self._first(level, lambda atom: limits(self._excess(atom, level))[1] >= 0)
        final = self._first(level, lambda atom: limits(self._excess(atom, level))[0] >= 0)
        values = self.values[: first + 1]
        shortfall = (self.masses[: first + 1] * (values[first] - values)).sum()
        # The quantile lies between the two atoms, and past the first the slope only falls.
        rise = (values[first] - self.values[final]) * self._excess(first, level) / level
        doubt = max(float(limits(rise)[1]), 0) if final > first else 0
        return widened(values[first] - shortfall / level, doubt)

    def quantile(self, level: Working, rounding: InputRounding) -> Working:
        """The first atom at which the mass reaches the level, up to the rounding of the inputs."""
        share = self._formulas.numbers.lift(rounding.largest)
        most_slack = 8 * share / self._formulas.process.one_minus_discount

        def reaches(atom: int) -> bool:
            excess = self._excess(atom, level)
            if limits(excess)[0] >= 0:
                return True
            if limits(excess + most_slack)[1] < 0:
                return False
            lower, upper = limits(excess + self._slack(atom, level, rounding))
            if lower < 0 <= upper:
                raise Undecided
            return bool(lower >= 0)

        return self.values[self._first(level, reaches)]

    def _slack(self, atom: int, level: Working, rounding: InputRounding) -> Working:
        """Σ |x ∂excess/∂x| times x's rounding, over the probabilities, start, discount and level.

        The excess is the mean reward J of the signal [R ≤ the atom] − level.
        """
        formulas = self._formulas
        process, numbers, steps = formulas.process, formulas.numbers, formulas.chain.steps
        signal = numbers.lift(steps.stored_reward <= self.stored[atom]) - level
        means = numbers.scatter(steps.probability * signal, steps.state, process.size)
        values = formulas.resolvent.solve(means)
        start, later = values @ process.initial, values[steps.next_state]

        def moved(slope: Working, share: Any) -> Working:
            return slope * numbers.lift(np.where(middle(slope) < 0, -share, share))

        advantages = signal + process.discount * later - values[steps.state]
        return (
            self._flows @ moved(advantages, rounding.steps)
            + process.discounted_start @ moved(values - start, rounding.start)
            + process.discount * moved(self._flows @ later - start, rounding.discount)
            + moved(level, rounding.level)
        )


def _layers(formulas: Formulas, sensitivity: Scalar) -> Iterator[tuple[Working, Mask]]:
    """The visited states in layers, and their weights, scaled up by `_LAYER_BITS` more in each.

    exp(βR) can make a weight matter that floats cannot hold. The weights of such faint states
    follow from the flow into them, which can be scaled up first.
    """
    process, numbers, steps = formulas.process, formulas.numbers, formulas.chain.steps
    weights, left = formulas.discounted_distribution, formulas.visited
    inflow, is_entered = process.discounted_start, process.initial_weights != 0
    usual, bits = steps.stored_reward[middle(weights)[steps.state].argmax()], 0
    while radius(weights).any():
        faint = left & (limits(weights)[1] < 2.0**-_LAYER_BITS)
        rewards = steps.stored_reward[faint[steps.state]]
        with np.errstate(over="ignore"):
            if not ((rewards - usual) * sensitivity > (bits + _LAYER_BITS) * np.log(2)).any():
                break
        spend(len(steps.state) * _LAYER_SECONDS_PER_STEP)
        yield weights, (layer := left & ~faint)
        leaving = np.flatnonzero(layer[steps.state])
        flows = weights[steps.state[leaving]] * steps.probability[leaving] * process.discount
        inflow = inflow + numbers.scatter(flows, steps.next_state[leaving], process.size)
        is_entered[steps.next_state[leaving]] = True
        inflow = inflow * numbers.lift((is_entered & faint) * 2.0**_LAYER_BITS)
        weights = formulas.chain.resolvent(process.discount, ~faint).solve_left(inflow)
        left, bits = faint, bits + _LAYER_BITS
    yield weights, left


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
    level, rounding = read_level(level, result.system), InputRounding(result, level)

    def formula(formulas: Formulas, atoms: _Atoms) -> Working:
        return atoms.quantile(formulas.numbers.lift(level), rounding)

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
        return atoms.cvar(formulas.numbers.lift(level))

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

    def utility(masses: Any, values: Any, depths: Any, beta: Any) -> Any:
        if depths[-1] > 0:
            masses = masses * 2 ** (-_LAYER_BITS * depths)
        anchor = max(values) if sensitivity > 0 else min(values)
        exponents = (values - anchor) * beta
        if min(exponents) > -1:
            return anchor + (masses @ [each.expm1() for each in exponents]).log1p() / beta
        return anchor + (masses @ [each.exp() for each in exponents]).log() / beta

    def formula(formulas: Formulas) -> Working:
        from mvexact.arithmetic.elementary import elementary

        if sensitivity == 0:
            return formulas.mean_reward
        numbers = formulas.numbers
        layers = [_Atoms(formulas, layer) for layer in _layers(formulas, sensitivity)]
        masses = numbers.concatenate([atoms.masses for atoms in layers])
        values = numbers.concatenate([atoms.values for atoms in layers])
        depths = numbers.lift(np.arange(len(layers)).repeat([len(each.stored) for each in layers]))
        return elementary(numbers, utility, masses, values, depths, numbers.lift(sensitivity))

    name = "the step reward's exponential utility"
    found = result.certify(name, formula, lambda reward, _: reward).result
    return float(System.FLOAT.scalar(found, "the exponential utility"))
