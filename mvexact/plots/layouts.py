"""How a model's states lie: on a grid, along a line, or in no order."""

import re
from collections.abc import Hashable
from itertools import pairwise
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np

from mvexact.arithmetic.systems import Array, Floats, Mask
from mvexact.model.mdp import MDP
from mvexact.model.table import mask_of, sorted_codes

_CELL = re.compile(r"[(\[] *(-?\d{1,9}) *, *(-?\d{1,9}) *[)\]]")
_NEIGHBOURS = np.array([(down, across) for down in (-1, 0, 1) for across in (-1, 0, 1)])
_CELLS_PER_STATE = 4


class Grid(NamedTuple):
    states: Array
    """The positions of the states that have a cell. An end state need not."""
    cells: Array
    """(len(states), 2): their rows and columns."""

    @property
    def shape(self) -> Array:
        return np.asarray(np.ptp(self.cells, axis=0) + 1)


def grid_of(mdp: MDP) -> Grid | None:
    """The model's own `grid`, or that of labels such as (2, 3) if they fill enough of it."""
    if mdp.grid:
        states = np.arange(mdp.n_states)
        return Grid(states, np.column_stack(np.divmod(states, mdp.grid[1])))
    cells = {}
    for state, label in enumerate(mdp.states):
        if cell := _cell(label):
            cells[state] = cell
        elif not mdp.end_states[state]:
            return None
    if len(set(cells.values())) < max(len(cells), 2):
        return None
    grid = Grid(np.array(list(cells)), np.array(list(cells.values())))
    return grid if grid.shape.prod(dtype=float) <= _CELLS_PER_STATE * len(cells) else None


def _cell(label: Hashable) -> tuple[int, int] | None:
    """A pair of integers, or its text as a CSV file holds it."""
    if isinstance(label, str) and (found := _CELL.fullmatch(label)):
        return int(found[1]), int(found[2])
    match label:
        case (Integral() as row, Integral() as column) if abs(int(row)) + abs(int(column)) < 2**31:
            return int(row), int(column)
    return None


def directions(mdp: MDP, grid: Grid) -> Floats | None:
    """(A, 2): the step down and across that each action aims at; None unless they all differ.

    They come from the transitions, so that they are true to the picture whatever the names.
    """
    table = mdp.table
    place = np.full((mdp.n_states, 2), np.nan)
    place[grid.states] = grid.cells
    origins, steps = table.origins, place[table.next_state] - place[table.origins]
    is_near = (abs(steps).max(axis=1) == 1) & ~mdp.end_states[origins]
    neighbour = ((steps[is_near] + 1) @ [3, 1]).astype(int)
    action, chance = table.pairs[is_near] % mdp.n_actions, mdp.probabilities[is_near].astype(float)
    totals = np.bincount(action * 9 + neighbour, chance, 9 * mdp.n_actions).reshape(-1, 9)
    # A wall hides a tendency, so each one is averaged over the states where that way is open,
    # unless those are so few that it is an accident, such as a jump to a start next door.
    is_open = mask_of(origins[is_near] * 9 + neighbour, 9 * mdp.n_states)
    open_ways = is_open.reshape(-1, 9).sum(axis=0)
    drift = totals / np.maximum(open_ways, 1 + open_ways.max() // 3) @ _NEIGHBOURS
    least = np.maximum(0.6 * abs(drift).max(axis=1, keepdims=True), 0.2 * abs(drift).max())
    aims = np.sign(drift) * (abs(drift) > least)
    return aims if aims.any() and len(np.unique(aims, axis=0)) == len(aims) else None


def rewarded_on_entry(mdp: MDP) -> Mask:
    """The states that some other state leads to with a reward above 0."""
    table = mdp.table
    paid = table.next_state[(table.next_state != table.origins) & (table.reward > 0)]
    return mask_of(paid, mdp.n_states)


def never_entered(mdp: MDP) -> Mask:
    """The states that are no start, and that no other state leads to."""
    table = mdp.table
    is_entered = mask_of(table.next_state[table.next_state != table.origins], mdp.n_states)
    return np.asarray(~is_entered & (mdp.initial_weights == 0))


def is_ordered(mdp: MDP) -> bool:
    """Whether the labels are rising numbers, and the moves show that neighbours are alike."""
    labels, table = mdp.states, mdp.table
    numbers: list[Any] = [label for label in labels if isinstance(label, Real)]
    if len(numbers) < max(len(labels), 5) or any(a >= b for a, b in pairwise(numbers)):
        return False
    origins, targets = table.origins, table.next_state
    links = np.minimum(origins, targets)[abs(targets - origins) == 1]
    if not mask_of(links, mdp.n_states - 1).all():
        return False
    moves = sorted_codes(origins * mdp.n_states + targets)[0]
    lengths = abs(np.subtract(*np.divmod(moves, mdp.n_states)))
    return bool(2 * (lengths == 1).sum() >= (lengths > 0).sum())
