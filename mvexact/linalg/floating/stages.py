"""The entrywise level of a sparse solve, one large component at a time.

The inverse is the product of those of its stages, in each of which all other states are stopped.
So a component that would fill in can be refined instead, while a deep well beside it is eliminated.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from mvexact.arithmetic.floating.ball_arrays import BallArray
from mvexact.arithmetic.floating.balls import Ball
from mvexact.arithmetic.systems import Array, Mask
from mvexact.linalg.floating.entrywise import EntrywiseFactors, ordering_seconds, pattern_of
from mvexact.linalg.graphs import Components
from mvexact.linalg.rows import gather_rows

_SMALL_COMPONENT = 400
_MOST_ORDERING_SECONDS = 0.5


Solve: TypeAlias = Callable[[BallArray, bool], BallArray]
"""Takes what is known, and whether to solve from the left."""


class _Stage(NamedTuple):
    states: Array
    """Its own, and then the `exits` that they step to."""
    exits: int
    solve: Solve


class StagedInverse:
    def __init__(
        self,
        entries: Any,
        discount: Ball,
        leak: Ball,
        stopped: Mask,
        components: Components,
        refined: Callable[[Any, Mask], Solve],
    ) -> None:
        """`refined` makes a solve that needs no elimination, for entries and stopped states."""
        self._stages: list[_Stage] = []
        for members, is_run in components.stages(_SMALL_COMPONENT):
            states, rows = _with_exits(entries, members, stopped)
            stops = stopped[states] | (np.arange(len(states)) >= len(members))
            # Refinement of the whole has failed, so it would gain nothing on a lone component.
            may_refine = not is_run and len(members) < np.count_nonzero(~stopped)
            if may_refine and _fills_in(rows, len(members)):
                solve = refined(rows, stops)
            else:
                solve = EntrywiseFactors(rows, discount, leak, stops).solve
            self._stages.append(_Stage(states, len(states) - len(members), solve))

    def solve(self, known: BallArray, left: bool) -> BallArray:
        x = known.parts.copy()
        for states, exits, solve in reversed(self._stages) if left else self._stages:
            own, given = len(states) - exits, x[..., states]
            if left:  # what has reached the exits already is no part of this stage
                waiting, given[..., own:] = BallArray.from_parts(list(given[..., own:])), 0
            solved = solve(BallArray.from_parts(list(given)), left)
            x[..., states[:own]] = solved[..., :own].parts
            if left:
                x[..., states[own:]] = (waiting + solved[..., own:]).parts
        return BallArray.from_parts(list(x))


def _with_exits(entries: Any, members: Array, stopped: Mask) -> tuple[Array, Any]:
    """A stage's states, and their entries among themselves. Stopped states and exits have none."""
    starts, columns, high, low, entry_error = entries
    counts = (starts[members + 1] - starts[members]) * ~stopped[members]
    offsets, taken = gather_rows(starts[members], counts)
    states = np.append(members, np.setdiff1d(columns[taken], members))
    order = np.argsort(states)
    places = order[np.searchsorted(states, columns[taken], sorter=order)].astype(np.int32)
    own_starts = np.pad(offsets, (0, len(states) - len(members)), "edge")
    return states, (own_starts.astype(np.int32), places, high[taken], low[taken], entry_error)


def _fills_in(rows: Any, size: int) -> bool:
    return ordering_seconds(pattern_of(rows[0], rows[1], np.arange(size))) > _MOST_ORDERING_SECONDS
