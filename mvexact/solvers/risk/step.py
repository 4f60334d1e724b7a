"""Risk of the step reward: the reward at a time drawn with the weights of the result's criterion.

Its mean is J and its variance ν². Time keeps running after termination, and pays 0.
"""

from collections.abc import Callable, Iterator
from functools import cache
from typing import Any

import numpy as np

from mvexact.arithmetic.budget import spend
from mvexact.arithmetic.numbers import Working
from mvexact.arithmetic.ordering import limits, middle, radius
from mvexact.arithmetic.systems import Mask, Scalar, System, frozen
from mvexact.core.certification import Certified
from mvexact.core.evaluation import Evaluation
from mvexact.core.formulas import Formulas
from mvexact.core.horizon import chain_at, stretches
from mvexact.model.table import mask_of
from mvexact.solvers.risk.arguments import Level, Levels, read_power, require_numbers
from mvexact.solvers.risk.atoms import Atoms, Distribution, exponential_utility
from mvexact.solvers.risk.docstrings import documented
from mvexact.solvers.risk.slack import StepSlack

_WAY_OUT = "Measure the return, or evaluate with a horizon"
_LAYER_BITS = 600
"""A weight below 2 to the minus this is near enough to underflow to be solved for again."""
_LAYER_SECONDS_PER_STEP = 3e-6


class _Rewards(Atoms):
    """The distinct rewards that can occur, which the graph decides, and their masses."""

    def __init__(self, formulas: Formulas, layer: tuple[Working, Mask] | None = None) -> None:
        """A `layer` has other weights for the states, and says which of them count."""
        self.formulas, table = formulas, formulas.process.table
        self.numbers = numbers = formulas.numbers
        if layer is None:
            formulas.criterion.require_mean_reward(_WAY_OUT)
            occupancy, taken = formulas.occupancy, _taken(formulas)
        else:
            occupancy = layer[0].reshape(-1, 1) * formulas.chain.policy
            taken = layer[1][:, None] & formulas.chain.played
        table = table.select(taken.ravel().repeat(table.counts))
        pairs, weights = table.pairs, numbers.lift(table.probability)
        flows = (
            occupancy.reshape(-1)[pairs]
            * weights
            / numbers.scatter(weights, pairs, taken.size)[pairs]
        )
        self.stored, groups = np.unique(table.reward, return_inverse=True)
        self.values = numbers.lift(self.stored)
        self.masses = numbers.scatter(flows, groups, len(self.stored))


def _taken(formulas: Formulas) -> Mask:
    """(S, A): the actions that are taken at some time that has weight, however little."""
    process, chain, horizon = formulas.process, formulas.chain, formulas.criterion.steps
    if horizon is None:
        lasting = chain.structure.closed if formulas.criterion.kind == "average" else True
        return np.asarray((formulas.visited & lasting)[:, None] & chain.played)
    table, pairs = process.table, process.table.pairs
    taken, states = np.zeros_like(chain.played), process.initial_weights != 0
    for stretch in stretches(formulas, 1 if process.mdp.discount == 0 else horizon):
        played = chain_at(formulas, stretch.start).played
        for _ in stretch:
            taken |= (now := states[:, None] & played)
            states, earlier = mask_of(table.next_state[now.ravel()[pairs]], process.size), states
            if np.array_equal(states, earlier):
                break
    return taken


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
    levels, slack = Levels(level, result.system), StepSlack(result)

    def quantile(rewards: _Rewards, level: Level) -> Working:
        return rewards.quantile(
            level.value,
            slack.bound(rewards.formulas, level),
            lambda atom: slack.at(rewards.formulas, rewards.stored[atom], level),
        )

    return levels.answer(_measures(result, "quantile", quantile, levels.each))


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
        formulas.criterion.require_mean_reward(_WAY_OUT)
        if sensitivity == 0:
            return formulas.mean_reward
        if formulas.criterion.kind != "discounted":
            return exponential_utility([_Rewards(formulas)], sensitivity)
        layers = [_Rewards(formulas, layer) for layer in _layers(formulas, sensitivity)]
        return exponential_utility(layers, sensitivity, _LAYER_BITS)

    name = "the step reward's exponential utility"
    found = result.certify(name, formula, lambda reward, _: reward).result
    return float(System.FLOAT.scalar(found, "the exponential utility"))
