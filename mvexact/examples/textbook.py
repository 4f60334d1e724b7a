"""Small models whose answers are in print."""

from fractions import Fraction
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from mvexact.arithmetic.systems import Floats
from mvexact.examples.building import build, read_chance, regular_table, system_for
from mvexact.model.docstrings import documented
from mvexact.model.mdp import MDP
from mvexact.model.table import require_size
from mvexact.model.validation import read_count

MOVES = {"up": (-1, 0), "down": (1, 0), "left": (0, -1), "right": (0, 1)}


@documented
def gridworld(*, discount: Any = 0.9, exact: bool = False) -> MDP:
    """Sutton and Barto's 5×5 grid (figures 3.2 and 3.5). States are (row, column).

    Walking into a wall costs 1. Every action takes (0, 1) to (4, 1) for 10, and (0, 3) to (2, 3)
    for 5.

    Parameters
    ----------
    $example

    Returns
    -------
    MDP
        25 states, and the actions "up", "down", "left" and "right".
    """
    cells = list(product(range(5), range(5)))
    jumps = {(0, 1): ((4, 1), 10), (0, 3): ((2, 3), 5)}

    def step(cell: tuple[int, int], move: tuple[int, int]) -> tuple[tuple[int, int], int]:
        target = cell[0] + move[0], cell[1] + move[1]
        return jumps.get(cell, (target, 0) if target in cells else (cell, -1))

    table = {
        cell: {name: [(1, *step(cell, move))] for name, move in MOVES.items()} for cell in cells
    }
    return build(table, discount, exact)


@documented
def puterman(*, discount: Any = 0.95, exact: bool = False) -> MDP:
    """Puterman's example 6.2.1, in which "a" is optimal for discounts above 10/11.

    In state 0, "a" pays 5 and moves to either state evenly, and "b" pays 10 and moves to state 1,
    which pays −1 for ever.

    Parameters
    ----------
    $example

    Returns
    -------
    MDP
        2 states. State 1 offers only "a".
    """
    table = {0: {"a": [(0.5, 0, 5), (0.5, 1, 5)], "b": [(1, 1, 10)]}, 1: {"a": [(1, 1, -1)]}}
    return build(table, discount, exact)


@documented
def forest(states: int = 3, fire: Any = 0.1, *, discount: Any = 0.96, exact: bool = False) -> MDP:
    """The MDP toolbox's forest. The state is its age, which a fire or a cut resets to 0.

    Waiting pays 4 at the oldest age. Cutting pays 2 there, 0 at age 0, and 1 in between.

    Parameters
    ----------
    states : int
        The number of ages, from 2 up.
    fire : number
        The probability of a fire while waiting.
    $example

    Returns
    -------
    MDP
        With the actions "wait" and "cut".
    """
    states, burns = read_count(states, "states", 2), read_chance(fire, "fire")
    require_size((states, 2), 4 * states)
    system = system_for(discount, exact)
    older = np.minimum(np.arange(1, states + 1, dtype=np.int32), states - 1)
    rewards = np.tile([[0], [1]], (states, 1, 1))
    rewards[0, 1], rewards[-1] = 0, [[4], [2]]
    table = regular_table(
        system.convert([[burns, 1 - burns], [1, 0]], "fire"),
        older[:, None, None] * np.array([[0, 1], [0, 0]], dtype=np.int32),
        rewards,
    )
    return build(table, discount, exact, actions=("wait", "cut"))


@documented
def boyan(*, discount: Any = 1, exact: bool = False) -> MDP:
    """Boyan's chain, which starts in state 12 and has V(s) = −2s at discount 1.

    From s ≥ 2 it goes down one or two for −3, and from 1 to the absorbing state 0 for −2.

    Parameters
    ----------
    $example

    Returns
    -------
    MDP
        13 states and one action.
    """
    descents = [[[(0.5, state - 1, -3), (0.5, state - 2, -3)]] for state in range(2, 13)]
    return build([[[(1, 0, 0)]], [[(1, 0, -2)]], *descents], discount, exact, start=12)


def boyan_features() -> Floats:
    """Boyan's features: triangles that peak at states 12, 8, 4 and 0.

    Returns
    -------
    ndarray
        (13, 4).
    """
    distance = np.abs(np.arange(13)[:, None] - np.array([12, 8, 4, 0]))
    return np.asarray(np.maximum(1 - distance / 4, 0))


@documented
def baird(*, discount: Any = 0.99, exact: bool = False) -> MDP:
    """Baird's counterexample (Sutton and Barto, figure 11.1), on which off-policy TD diverges.

    "dashed" goes to one of states 0 to 5 evenly, and "solid" to state 6. Nothing pays.

    Parameters
    ----------
    $example

    Returns
    -------
    MDP
        7 states and two actions.
    """
    choices = [[(Fraction(1, 6), state, 0) for state in range(6)], [(1, 6, 0)]]
    return build([choices] * 7, discount, exact, actions=("dashed", "solid"))


def baird_features() -> Floats:
    """Baird's features: the value is 2w[s] + w[7] in states 0 to 5, and w[6] + 2w[7] in state 6.

    Returns
    -------
    ndarray
        (7, 8).
    """
    return np.column_stack([np.diag([2.0] * 6 + [1.0]), [1.0] * 6 + [2.0]])


class OffPolicyPair(NamedTuple):
    """The (S, A) policy that acts, and the one whose value is wanted."""

    behaviour: Floats
    target: Floats


def baird_policies() -> OffPolicyPair:
    """The target always takes "solid". The behaviour does one time in 7, so its μ is uniform.

    Returns
    -------
    OffPolicyPair
        `.behaviour` and `.target`, each (7, 2).
    """
    return OffPolicyPair(np.tile([6 / 7, 1 / 7], (7, 1)), np.tile([0.0, 1.0], (7, 1)))
