"""Risk of the step reward: the reward at a time t drawn with probability (1 − γ)γᵗ.

Its mean is J and its variance ν². Time keeps running after termination, and pays 0.
"""

from collections.abc import Callable, Iterator
from functools import cache
from typing import Any

import numpy as np

from mvexact.arithmetic.budget import spend
from mvexact.arithmetic.numbers import Working
from mvexact.arithmetic.ordering import limits, middle, radius
from mvexact.arithmetic.systems import Floats, Mask, Scalar, System, frozen
from mvexact.core.certification import Certified
from mvexact.core.evaluation import Evaluation
from mvexact.core.formulas import Formulas
from mvexact.lazy import lazy
from mvexact.solvers.risk.arguments import Level, Levels, read_power, require_numbers
from mvexact.solvers.risk.atoms import Atoms, Distribution, exponential_utility
from mvexact.solvers.risk.docstrings import documented
from mvexact.solvers.risk.rounding import rounding_of, step_rounding

_LAYER_BITS = 600
"""A weight below 2 to the minus this is near enough to underflow to be solved for again."""
_LAYER_SECONDS_PER_STEP = 3e-6


class _Rewards(Atoms):
    """The distinct rewards that can occur, which the graph decides, and their masses."""

    def __init__(self, formulas: Formulas, layer: tuple[Working, Mask] | None = None) -> None:
        """A `layer` has other weights for the states, and says which of them count."""
        self._formulas, steps = formulas, formulas.chain.steps
        self.numbers = numbers = formulas.numbers
        weights, states = layer or (formulas.discounted_distribution, formulas.visited)
        self._flows = weights[steps.state] * steps.probability
        kept = np.flatnonzero(states[steps.state])
        self.stored, groups = np.unique(steps.stored_reward[kept], return_inverse=True)
        self.values = numbers.lift(self.stored)
        self.masses = numbers.scatter(self._flows[kept], groups, len(self.stored))

    @lazy
    def _roundings(self) -> list[Floats]:
        """Of the steps' probabilities, the start and the discount."""
        process, mdp = self._formulas.process, self._formulas.process.mdp
        others = (rounding_of(each, mdp.system) for each in (process.initial_weights, mdp.discount))
        return [step_rounding(self._formulas.chain), *others]

    def quantile_as_meant(self, level: Level) -> Working:
        largest = max(level.rounding, *(float(each.max()) for each in self._roundings))
        most_slack = 8 * self.numbers.lift(largest) / self._formulas.process.one_minus_discount
        return self.quantile(level.value, most_slack, lambda atom: self._slack(atom, level))

    def _slack(self, atom: int, level: Level) -> Working:
        """Σ |x ∂excess/∂x| times x's rounding, over the probabilities, start, discount and level.

        The excess is the mean reward J of the signal [R ≤ the atom] − level.
        """
        formulas, (of_steps, of_start, of_discount) = self._formulas, self._roundings
        process, numbers, steps = formulas.process, formulas.numbers, formulas.chain.steps
        signal = numbers.lift(steps.stored_reward <= self.stored[atom]) - numbers.lift(level.value)
        means = numbers.scatter(steps.probability * signal, steps.state, process.size)
        values = formulas.resolvent.solve(means)
        start, later = values @ process.initial, values[steps.next_state]

        def moved(slope: Working, share: Any) -> Working:
            return slope * numbers.lift(np.where(middle(slope) < 0, -share, share))

        advantages = signal + process.discount * later - values[steps.state]
        return (
            self._flows @ moved(advantages, of_steps)
            + process.discounted_start @ moved(values - start, of_start)
            + process.discount * moved(self._flows @ later - start, of_discount)
            + moved(numbers.lift(level.value), level.rounding)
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


def _measures(
    result: Evaluation, name: str, measure: Callable[[_Rewards, Any], Working], arguments: list[Any]
) -> list[Scalar]:
    """A measure at each of the arguments, all from one law."""
    rewards = cache(_Rewards)

    def certified(argument: Any) -> Certified:
        return result.certify(
            f"the step reward's {name}",
            lambda formulas: measure(rewards(formulas), argument),
            lambda reward, _: reward,
        )

    return [certified(argument).result for argument in arguments]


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
    atoms = cache(_Rewards)
    masses, bound, _ = result.certify(
        "the step reward's distribution", lambda formulas: atoms(formulas).masses, lambda *_: 1.0
    )
    values = atoms(result.certify.formulas).stored
    return Distribution(frozen(result.system.convert(values, "")), frozen(masses), 0.0, bound)


@documented
def reward_quantile(result: Evaluation, level: Any) -> Any:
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
    levels = Levels(level, result.system)
    return levels.answer(_measures(result, "quantile", _Rewards.quantile_as_meant, levels.each))


@documented
def reward_cvar(result: Evaluation, level: Any) -> Any:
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
    levels = Levels(level, result.system)
    values = [each.value for each in levels.each]
    return levels.answer(_measures(result, "CVaR", _Rewards.cvar, values))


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
    (found,) = _measures(result, "semi-deviation", _Rewards.semi_deviation, [order])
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

    def formula(formulas: Formulas) -> Working:
        if sensitivity == 0:
            return formulas.mean_reward
        layers = [_Rewards(formulas, layer) for layer in _layers(formulas, sensitivity)]
        return exponential_utility(layers, sensitivity, _LAYER_BITS)

    name = "the step reward's exponential utility"
    found = result.certify(name, formula, lambda reward, _: reward).result
    return float(System.FLOAT.scalar(found, "the exponential utility"))
