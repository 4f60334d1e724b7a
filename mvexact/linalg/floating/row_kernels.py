"""Loops over a model's outcomes: means, and the matrix of a policy in double-double."""

import numpy as np

from mvexact.arithmetic.floating.balls import (
    Ball,
    add,
    divide,
    fma,
    is_zero,
    load,
    multiply,
    renormalise,
    store,
    two_sum,
)
from mvexact.arithmetic.systems import Array, Floats, Mask
from mvexact.compiled import inlined, kernel, loop

_LANES = 32


@loop
def row_scales(
    offsets: Array,
    successors: Array,
    probabilities: Floats,
    states: int,
    scales: Floats,
    full: Mask,
    first_row: int,
    last_row: int,
) -> None:
    """Over zeros: each row's reciprocal sum, and whether it lists every state once, in order."""
    for row in range(first_row, last_row):
        start, stop = offsets[row], offsets[row + 1]
        if stop - start == 1 and probabilities[start] == 1 and states > 1:
            scales[0, row] = 1.0
            continue
        total, in_order = (0.0, 0.0, 0.0), stop - start == states
        for k in range(start, stop):
            total = add(total, (probabilities[k], 0.0, 0.0))
            in_order &= successors[k] == k - start
        if stop > start:
            store(scales, row, divide((1.0, 0.0, 0.0), total))
        full[row] = in_order


@loop
def _add_products(totals: Floats, weights: Floats, values: Floats) -> None:
    for k in range(len(weights)):
        store(totals, k, add(load(totals, k), multiply((weights[k], 0.0, 0.0), load(values, k))))


@kernel
def row_means(
    offsets: Array,
    probabilities: Floats,
    scales: Floats,
    first_row: int,
    last_row: int,
    positions: Array,
    values: Floats,
    vectors: int,
) -> Floats:
    """Average `values[positions]` over each row; `positions` starts at the first row's outcomes."""
    rows, length = last_row - first_row, values.shape[1] // max(vectors, 1)
    result = np.empty((3, vectors * rows))
    base, lanes, gathered = offsets[first_row], np.empty((3, _LANES)), np.empty((3, _LANES))
    for vector in range(vectors):
        for row in range(first_row, last_row):
            total, start, stop = (0.0, 0.0, 0.0), offsets[row], offsets[row + 1]
            rest = stop - (stop - start) % _LANES
            if rest > start:
                # A running sum waits for each addition, but separate ones are vectorised.
                lanes[:] = 0.0
                for first in range(start, rest, _LANES):
                    for k in range(_LANES):
                        at = vector * length + positions[np.uint64(first - base + k)]
                        store(gathered, k, load(values, np.uint64(at)))
                    _add_products(lanes, probabilities[first : first + _LANES], gathered)
                for k in range(_LANES):
                    total = add(total, load(lanes, k))
            for k in range(rest, stop):
                value = load(values, vector * length + positions[k - base])
                if not is_zero(value):
                    total = add(total, multiply((probabilities[k], 0.0, 0.0), value))
            store(result, vector * rows + row - first_row, multiply(total, load(scales, row)))
    return result


@inlined
def _add_mass(high: float, low: float, weight: Ball, probability: float) -> tuple[float, float]:
    """(high, low) + weight · probability. Nothing is negative, so the short sum is accurate."""
    mass = weight[0] * probability
    rest = fma(weight[1], probability, fma(weight[0], probability, -mass))
    high, carry = two_sum(high, mass)
    return renormalise(high, carry + (low + rest))


@loop
def dense_matrices(
    offsets: Array,
    successors: Array,
    probabilities: Floats,
    scales: Floats,
    full: Mask,
    policies: Floats,
    states: int,
    highs: Floats,
    lows: Floats,
) -> None:
    """Add each policy's matrix to a flat row of `highs` and `lows`."""
    members, actions = len(highs), len(full) // states
    for member in range(members):
        high, low = highs[member], lows[member]
        for state in range(states):
            origin = np.uint64(state * states)
            for row in range(state * actions, (state + 1) * actions):
                choice = load(policies, member * states * actions + row)
                if choice[0] == 0:
                    continue
                weight = multiply(choice, load(scales, row))
                first = np.uint64(offsets[row])
                if full[row]:
                    for k in range(states):
                        j, mass = origin + np.uint64(k), probabilities[first + np.uint64(k)]
                        high[j], low[j] = _add_mass(high[j], low[j], weight, mass)
                else:
                    for k in range(offsets[row], offsets[row + 1]):
                        j = origin + np.uint64(successors[k])
                        high[j], low[j] = _add_mass(high[j], low[j], weight, probabilities[k])


@loop
def dense_rows(
    offsets: Array,
    successors: Array,
    probabilities: Floats,
    scales: Floats,
    states: int,
    high: Floats,
    low: Floats,
) -> None:
    """Add each state and action's distribution of next states to flat (S·A, S) arrays."""
    for row in range(len(offsets) - 1):
        for k in range(offsets[row], offsets[row + 1]):
            j = row * states + successors[k]
            high[j], low[j] = _add_mass(high[j], low[j], load(scales, row), probabilities[k])


@kernel
def sparse_matrix(
    offsets: Array,
    successors: Array,
    probabilities: Floats,
    scales: Floats,
    policy: Floats,
    states: int,
    actions: int,
) -> tuple[Array, Array, Floats, Floats]:
    """A policy's matrix as compressed sparse rows: starts, columns, high and low parts."""
    room = 0
    for row in range(states * actions):
        if policy[0, row] != 0:
            room += offsets[row + 1] - offsets[row]
    starts, columns = np.zeros(states + 1, np.int32), np.empty(room, np.int32)
    high, low = np.empty(room), np.empty(room)
    slots, count = np.zeros(states, np.int32), 0
    for state in range(states):
        for row in range(state * actions, (state + 1) * actions):
            if policy[0, row] == 0:
                continue
            weight = multiply(load(policy, row), load(scales, row))
            for k in range(offsets[row], offsets[row + 1]):
                column = successors[k]
                if slots[column] <= starts[state]:
                    columns[count], high[count], low[count] = column, 0.0, 0.0
                    count += 1
                    slots[column] = count
                j = slots[column] - 1
                high[j], low[j] = _add_mass(high[j], low[j], weight, probabilities[k])
        starts[state + 1] = count
    return starts, columns[:count], high[:count], low[:count]
