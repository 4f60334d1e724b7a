"""Iterative refinement. A route proposes steps, each with a bound on the error of all steps so
far, and one rule decides from those bounds what to keep and when to stop."""

import numpy as np

from mvexact.arithmetic.floating.balls import UP, Ball, add, load, store
from mvexact.arithmetic.systems import Floats, Mask
from mvexact.compiled import loop
from mvexact.linalg.floating import residuals
from mvexact.linalg.floating.elimination import substitute

MAX_ROUNDS = 40
PATIENCE = 2
"""How many rounds in a row may pass without a bound halving."""


@loop
def absorb(
    total: Floats,
    best: Floats,
    step: Floats,
    errors: Floats,
    index: int,
    patience: int,
    target: float,
    entrywise: bool,
    underflow: float,
) -> int:
    """Add round `index`'s step to `total`, and return the patience left: 0 means stop.

    Each entry of `best` keeps its best-bounded iterate, so a stall leaves a wide radius, never a
    wrong ball.
    """
    first, largest, is_zero = index == 0, 0.0, True
    for i in range(len(step)):
        ball = (step[i], 0.0, 0.0) if first else add(load(total, i), (step[i], 0.0, 0.0))
        store(total, i, ball)
        largest = max(largest, abs(ball[0]))
        is_zero &= (ball[0] == 0) & (errors[i] == 0)
    floor = 0.0 if is_zero else underflow * (1 + largest)
    done, improving = True, first
    for i in range(len(step)):
        high, low, rounding = load(total, i)
        radius = (rounding + errors[i] + floor) * UP
        if not radius + abs(high) < np.inf:
            radius = np.inf
        previous = np.inf if first else best[2, i]
        # At equal bounds the later iterate is the more accurate.
        if first or radius < 2 * previous:
            store(best, i, (high, low, radius))
        scale = abs(best[0, i]) if entrywise else largest
        if not best[2, i] <= target * scale + 2 * floor < np.inf:
            done = False
            improving |= radius < previous / 2
    return 0 if done or index + 1 == MAX_ROUNDS else PATIENCE if improving else patience - 1


@loop
def refine_dense(
    factors: Floats,
    highs: Floats,
    lows: Floats,
    stopped: Mask,
    settings: Floats,
    known: Floats,
    left: bool,
    target: float,
    work: Floats,
    solution: Floats,
) -> None:
    """Solve for each vector of `known`; the vectors are shared evenly among the stacked matrices.

    `settings` holds the discount's ball, the slack's ball, and the three error constants.
    `work` is (5, 3, S) scratch space.
    """
    discount: Ball = settings[0], settings[1], settings[2]
    slack: Ball = settings[3], settings[4], settings[5]
    entry_error, accuracy, underflow = settings[6], settings[7], settings[8]
    members, states, _ = factors.shape
    vectors = known.shape[1] // states
    residual, total, best, advanced = work[0], work[1], work[2], work[3]
    steps, step, errors = work[4][:1], work[4, 0], work[4, 1]
    for vector in range(vectors):
        member = vector // (vectors // members)
        matrix, high, low = factors[member], highs[member], lows[member]
        for i in range(states):
            store(residual, i, load(known, vector * states + i))
        patience = PATIENCE
        for index in range(MAX_ROUNDS):
            substitute(matrix, left, residual, accuracy, step, errors)
            patience = absorb(total, best, step, errors, index, patience, target, True, underflow)
            if not patience:
                break
            if left:
                residuals.advance(None, None, high, low, entry_error, stopped, step, advanced)
                residuals.subtract_left(discount, step, advanced, residual)
            else:
                residuals.subtract_right(
                    None, None, high, low, entry_error, discount, slack, stopped, steps, residual
                )
        for i in range(states):
            store(solution, vector * states + i, load(best, i))
