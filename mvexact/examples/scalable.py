"""Models of any size, built from whole arrays."""

from typing import Any

import numpy as np

from mvexact.arithmetic.systems import Array
from mvexact.errors import InvalidArgument
from mvexact.examples.building import build, read_chance, regular_table, system_for
from mvexact.examples.textbook import MOVES
from mvexact.model.docstrings import documented
from mvexact.model.mdp import MDP
from mvexact.model.table import require_size
from mvexact.model.validation import read_count


@documented
def garnet(
    states: int = 30,
    actions: int = 4,
    successors: int | None = None,
    *,
    seed: int = 0,
    discount: Any = 0.9,
    exact: bool = False,
) -> MDP:
    """A Garnet random model: each action leads to a few distinct states.

    Their probabilities are the gaps between random cuts of [0, 1], and each state and action has a
    uniform reward in [0, 1]. All are short decimals, so the float and the exact model of one seed
    are the same model.

    Parameters
    ----------
    states, actions : int
        How many of each.
    successors : int, optional
        How many states each action leads to; 5 by default, or all if there are fewer.
    $seed
    $example

    Returns
    -------
    MDP
        With a uniform start.

    Examples
    --------
    >>> garnet(100, 2, 3, seed=1).exact() == garnet(100, 2, 3, seed=1, exact=True)
    True
    """
    shape = read_count(states, "states"), read_count(actions, "actions")
    count = min(5, shape[0]) if successors is None else read_count(successors, "successors")
    if count > shape[0]:
        raise InvalidArgument(f"successors is {count}; it must not exceed the {shape[0]} states.")
    pairs = shape[0] * shape[1]
    require_size(shape, pairs * count)
    random = np.random.default_rng(read_count(seed, "seed", 0))
    table = regular_table(
        _random_partitions(random, pairs, count).reshape(*shape, count),
        _random_subsets(random, pairs, count, shape[0]).reshape(*shape, count),
        random.integers(0, 1001, (*shape, 1)) / 1000,
    )
    return build(table, discount, exact)


def _random_partitions(random: np.random.Generator, rows: int, parts: int) -> Array:
    """Rows of positive decimals that sum to 1."""
    whole = 10 ** (len(str(parts)) + 2)
    cuts = random.integers(0, whole - parts + 1, (rows, parts), dtype=np.int32)
    cuts[:, -1] = whole - parts
    cuts.sort(axis=1)
    return np.asarray((np.diff(cuts, prepend=np.int32(0)) + 1) / whole)


def _random_subsets(random: np.random.Generator, rows: int, size: int, among: int) -> Array:
    """Sorted rows of `size` distinct numbers below `among`, each set equally likely."""
    if size**2 > 100 * among:
        chosen = np.empty((rows, size), dtype=np.int32)
        for row in chosen:
            row[:] = random.choice(among, size, replace=False, shuffle=False)
    else:
        # Floyd's algorithm, on all rows at once.
        columns = np.empty((size, rows), dtype=np.int32)
        for done, top in enumerate(range(among - size, among)):
            drawn = random.integers(0, top + 1, rows, dtype=np.int32)
            columns[done] = np.where((columns[:done] == drawn).any(axis=0), top, drawn)
        chosen = np.ascontiguousarray(columns.T)
    chosen.sort(axis=1)
    return chosen


@documented
def slippery_grid(
    size: int = 10, slip: Any = 0.2, *, discount: Any = 0.99, exact: bool = False
) -> MDP:
    """A size × size grid that never ends. Cell (row, column) is state row · size + column.

    A move veers to either side with probability slip/2 each, and a wall stops it. A step costs 1,
    except from the last cell, where it pays 10. The start is uniform.

    Parameters
    ----------
    size : int
        The length of a side.
    slip : number
        The probability of veering.
    $example

    Returns
    -------
    MDP
        size² states, and the actions "up", "down", "left" and "right".
    """
    size, veer = read_count(size, "size"), read_chance(slip, "slip") / 2
    require_size((size**2, 4), 12 * size**2)
    system = system_for(discount, exact)
    ahead = np.array(list(MOVES.values()), dtype=np.int32)
    moves = np.stack([ahead, ahead[:, ::-1], -ahead[:, ::-1]], axis=1)
    state = np.arange(size**2, dtype=np.int32)[:, None, None]
    row, column = (
        np.clip(coordinate + moves[..., axis], 0, size - 1)
        for axis, coordinate in enumerate(np.divmod(state, size))
    )
    table = regular_table(
        system.convert([1 - 2 * veer, veer, veer], "slip"),
        row * size + column,
        np.where(state == size**2 - 1, 10, -1),
    )
    return build(table, discount, exact, actions=tuple(MOVES), grid=(size, size))
