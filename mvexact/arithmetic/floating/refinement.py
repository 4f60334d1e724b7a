"""The one refinement loop. A route proposes corrections; their error bounds decide when to stop."""

from collections.abc import Iterator
from itertools import islice
from typing import TypeAlias

import numpy as np

from mvexact.arithmetic.compiled import kernel
from mvexact.arithmetic.floating.balls import UP, add, load, store
from mvexact.arithmetic.systems import Floats

Corrections: TypeAlias = Iterator[tuple[Floats, Floats]]
"""Steps, each with a bound on the error of the sum of all steps so far; (vectors, S) arrays."""

MAX_ROUNDS = 40
IDLE_ROUNDS = 2
DONE, IMPROVING, IDLE = range(3)


def refine(
    corrections: Corrections, size: int, target: float, entrywise: bool, underflow: float
) -> Floats:
    """Add up corrections until the relative error is below `target` or stops falling.

    Each entry keeps its best-bounded iterate, so a stall leaves a wide radius, never a wrong ball.
    """
    total, best = np.zeros((3, size)), np.empty((3, size))
    idle = 0
    for index, (steps, errors) in enumerate(islice(corrections, MAX_ROUNDS)):
        progress = _absorb(total, best, steps, errors, index == 0, target, entrywise, underflow)
        idle = idle + 1 if progress == IDLE else 0
        if progress == DONE or idle == IDLE_ROUNDS:
            break
    return best


@kernel
def _absorb(
    total: Floats,
    best: Floats,
    steps: Floats,
    errors: Floats,
    first: bool,
    target: float,
    entrywise: bool,
    underflow: float,
) -> int:
    vectors, states = steps.shape
    done, improving = True, first
    for vector in range(vectors):
        start, largest, is_zero = vector * states, 0.0, True
        for i in range(states):
            ball = (steps[vector, i], 0.0, 0.0)
            if not first:
                ball = add(load(total, start + i), ball)
            store(total, start + i, ball)
            largest = max(largest, abs(ball[0]))
            is_zero &= (ball[0] == 0) & (errors[vector, i] == 0)
        floor = 0.0 if is_zero else underflow * (1 + largest)
        for i in range(states):
            high, low, rounding = load(total, start + i)
            radius = (rounding + errors[vector, i] + floor) * UP
            if not radius + abs(high) < np.inf:
                radius = np.inf
            previous = np.inf if first else best[2, start + i]
            # At equal bounds the later iterate is the more accurate.
            if first or radius < 2 * previous:
                store(best, start + i, (high, low, radius))
            scale = abs(best[0, start + i]) if entrywise else largest
            if not best[2, start + i] <= target * scale + 2 * floor < np.inf:
                done = False
                improving |= radius < previous / 2
    return DONE if done else IMPROVING if improving else IDLE
