"""One Bellman backup in balls, for the states from `first` up to `stop`."""

import numpy as np

from mvexact.arithmetic.floating.balls import UP, Ball, add, is_zero, load, multiply, store
from mvexact.arithmetic.systems import Array, Floats
from mvexact.compiled import inlined, loop


@inlined
def _later(
    offsets: Array,
    successors: Array,
    probabilities: Floats,
    scales: Floats,
    row: int,
    discount: Ball,
    values: Floats,
    origin: int,
) -> Ball:
    total = (0.0, 0.0, 0.0)
    for k in range(np.uint64(offsets[row]), np.uint64(offsets[row + 1])):
        value = load(values, np.uint64(origin + successors[k]))
        total = add(total, multiply((probabilities[k], 0.0, 0.0), value))
    return multiply(discount, multiply(total, load(scales, row)))


@loop
def policy_backup(
    offsets: Array,
    successors: Array,
    probabilities: Floats,
    scales: Floats,
    rewards: Floats,
    discount: Floats,
    values: Floats,
    policy: Floats,
    result: Floats,
    first: int,
    stop: int,
) -> None:
    """Actions that the policy never takes cost nothing."""
    pairs, gamma = policy.shape[1], load(discount, 0)
    vectors = rewards.shape[1] // pairs
    states = values.shape[1] // vectors
    width = pairs // states
    for vector in range(vectors):
        origin = vector * states
        for state in range(first, stop):
            total = (0.0, 0.0, 0.0)
            for row in range(state * width, (state + 1) * width):
                if not is_zero(load(policy, row)):
                    later = _later(
                        offsets, successors, probabilities, scales, row, gamma, values, origin
                    )
                    backup = add(load(rewards, vector * pairs + row), later)
                    total = add(total, multiply(load(policy, row), backup))
            store(result, origin + state, total)


@loop
def best_backup(
    offsets: Array,
    successors: Array,
    probabilities: Floats,
    scales: Floats,
    rewards: Floats,
    discount: Floats,
    values: Floats,
    actions: Array,
    result: Floats,
    first: int,
    stop: int,
) -> None:
    """The ball with the highest middle, widened to reach as high as any other."""
    width, gamma = rewards.shape[1] // len(actions), load(discount, 0)
    for state in range(first, stop):
        best, is_first = (0.0, 0.0, 0.0), True
        for row in range(state * width, (state + 1) * width):
            if offsets[row] == offsets[row + 1]:
                continue
            later = _later(offsets, successors, probabilities, scales, row, gamma, values, 0)
            other = add(load(rewards, row), later)
            if is_first or is_above(other, best):
                best, other, actions[state] = other, best, row - state * width
            if not is_first:
                best = best[0], best[1], covering_radius(best, other)
            is_first = False
        store(result, state, best)


@inlined
def is_above(one: Ball, other: Ball) -> bool:
    return one[0] > other[0] or (one[0] == other[0] and one[1] > other[1])


@inlined
def covering_radius(best: Ball, lower: Ball) -> float:
    """A radius for the ball with the higher middle, with which it reaches as high as the other."""
    lead = add((best[0], best[1], 0.0), (-lower[0], -lower[1], 0.0))
    if lead[0] > 2 * lower[2]:
        return best[2]
    if not lead[0] >= 0:  # NaN, after an overflow
        return np.inf
    return max(best[2], lower[2] * UP) + 0 * lower[2]
