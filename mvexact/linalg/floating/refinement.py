"""Iterative refinement, for every float solver.

A solver proposes steps, each with a bound on the error of the sum of all steps so far. The loop
here adds them up in double-double, and decides from the bounds what to keep and when to stop.
"""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from mvexact.arithmetic.floating.balls import UP, add, load, store
from mvexact.arithmetic.systems import Floats
from mvexact.compiled import loop

RESIDUAL, SUM, BEST, STEP, SPARE = range(5)
"""The parts of the (5, 3, n) work array. A step's row 0 holds it, and row 1 the error bounds."""

NextStep: TypeAlias = Callable[[Any, int, Floats], bool]
"""Takes the solver's own data, the round's index and the work array, and fills `work[STEP]`.

It returns whether a further step could help.
"""

_MAX_ROUNDS = 40
_PATIENCE = 2
"""How many rounds in a row may pass without a bound halving."""


def refinement(next_step: NextStep) -> Callable[[Any, Floats, float, bool, float], None]:
    """The loop for one solver, which runs as it is in Python and can also be compiled.

    It refines `work[RESIDUAL]` into `work[BEST]`, until the bounds are within `target` of each
    entry if `entrywise`, and else of the largest.
    """

    def refine(solver: Any, work: Floats, target: float, entrywise: bool, underflow: float) -> None:
        patience = _PATIENCE
        for index in range(_MAX_ROUNDS):
            may_go_on = next_step(solver, index, work)
            is_done, is_improving = _add_step(work, index == 0, target, entrywise, underflow)
            patience = _PATIENCE if is_improving else patience - 1
            if is_done or not may_go_on or not patience:
                break

    return refine


def work_array(known: Floats) -> Floats:
    """For flat (3, n) balls as the right-hand side."""
    work = np.empty((5, *known.shape))
    work[RESIDUAL] = known
    return work


@loop
def _add_step(
    work: Floats, is_first: bool, target: float, entrywise: bool, underflow: float
) -> tuple[bool, bool]:
    """Whether all bounds now meet the target, and whether one that does not has halved.

    Each entry keeps an iterate with its own bound, so a stall leaves a wide ball, not a wrong one.
    """
    total, best, step, errors = work[SUM], work[BEST], work[STEP, 0], work[STEP, 1]
    largest, is_zero = 0.0, True
    for i in range(len(step)):
        ball = (step[i], 0.0, 0.0) if is_first else add(load(total, i), (step[i], 0.0, 0.0))
        store(total, i, ball)
        largest = max(largest, abs(ball[0]))
        is_zero &= (ball[0] == 0) & (errors[i] == 0)
    floor = 0.0 if is_zero else underflow * (1 + largest)
    is_done, is_improving = True, is_first
    for i in range(len(step)):
        high, low, rounding = load(total, i)
        radius = (rounding + errors[i] + floor) * UP
        if not radius + abs(high) < np.inf:
            radius = np.inf
        previous = np.inf if is_first else best[2, i]
        # The later iterate is the more accurate, unless its bound has doubled.
        if is_first or radius < 2 * previous:
            store(best, i, (high, low, radius))
        scale = abs(best[0, i]) if entrywise else largest
        if not best[2, i] <= target * scale + 2 * floor < np.inf:
            is_done = False
            is_improving |= radius < previous / 2
    return is_done, is_improving
