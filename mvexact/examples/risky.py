"""Models in which the best policy depends on the risk aversion."""

from fractions import Fraction
from math import comb
from typing import Any

import numpy as np

from mvexact.arithmetic.systems import Floats
from mvexact.examples.building import build, regular_table
from mvexact.model.docstrings import documented
from mvexact.model.features import gaussian
from mvexact.model.mdp import MDP
from mvexact.model.validation import read_choice, read_count

MAX_CAPACITY = 200

# From the centre outwards.
_CHAIN_REWARDS = {
    "A": (10, -4, -4, 7, -3, -4, -2, -1),
    "B": (10, -4, -4, 7, -3, -2, -0.5, -0.5),
}


@documented
def chain_walk(rewards: str = "A", *, discount: Any = 0.9, exact: bool = False) -> MDP:
    """The risky chain walk of Eldowa (2021), chapter 6: 15 states in a row, and a uniform start.

    A step goes as intended with probability 0.85 and the other way otherwise; a step off the end
    stays. The centre pays most and varies most, and the ends pay and vary least.

    The thesis does not list its rewards, so both vectors are reconstructions from its text. "A"
    suits the learning experiment. Under "B" the optimum is at the centre, at the 7s and at the
    ends for λ = 0, 0.05 and 0.07.

    Parameters
    ----------
    rewards : {"A", "B"}
        Which reward vector.
    $example

    Returns
    -------
    MDP
        15 states, and the actions "left" and "right".

    Examples
    --------
    >>> chain_walk().outcomes[7][1][0]
    Outcome(probability=0.85, next_state=8, reward=10.0, terminated=False)
    """
    outwards = np.array(_CHAIN_REWARDS[read_choice(rewards, "rewards", list(_CHAIN_REWARDS))])
    state = np.arange(15)[:, None, None]
    next_state = np.clip(state + np.array([[-1, 1], [1, -1]]), 0, 14)
    table = regular_table(np.array([0.85, 0.15]), next_state, outwards[abs(state - 7)])
    return build(table, discount, exact, actions=("left", "right"))


def chain_walk_features(centres: int = 3, width: float = 6) -> Floats:
    """The chain walk's features: a constant, and exp(−((s − c)/width)²) for each centre c.

    The thesis learns with 3 centres and evaluates with 6.

    Parameters
    ----------
    centres : int
        How many, spaced evenly from end to end.
    width : float
        The width of each, in states.

    Returns
    -------
    ndarray
        (15, 1 + centres).
    """
    return gaussian(chain_walk(), centres, width, constant=True)


@documented
def inventory(capacity: int = 10, *, discount: Any = 0.9, exact: bool = False) -> MDP:
    """A shop that starts empty. The state is its stock, and the action the number of units ordered.

    An order arrives at once, must fit the shelf, and costs 3 plus 2 a unit. Demand is binomial
    with `capacity` trials of chance 1/2. A sale brings 6, unmet demand is lost, and each unit left
    over costs 1. So rewards are random, and the action sets differ by state.

    Parameters
    ----------
    capacity : int
        The size of the shelf, up to 200.
    $example

    Returns
    -------
    MDP
        capacity + 1 states, and as many actions.

    Examples
    --------
    >>> inventory(2).available.sum(axis=1).tolist()
    [3, 2, 1]
    """
    capacity = read_count(capacity, "capacity", most=MAX_CAPACITY)
    demand = [Fraction(comb(capacity, units), 2**capacity) for units in range(capacity + 1)]
    sales = [[*demand[:shelf], sum(demand[shelf:])] for shelf in range(capacity + 1)]

    def outcomes(stock: int, order: int) -> list[tuple[Any, int, int]]:
        shelf, cost = stock + order, 3 + 2 * order if order else 0
        return [
            (chance, shelf - sold, 6 * sold - cost - (shelf - sold))
            for sold, chance in enumerate(sales[shelf])
        ]

    table = [
        [outcomes(stock, order) for order in range(capacity - stock + 1)]
        for stock in range(capacity + 1)
    ]
    return build(table, discount, exact, start=0)
