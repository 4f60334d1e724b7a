"""Passes over a chain's matrix in double-double, each adding its own rounding to the radius.

Every kernel takes flat `high` and `low` parts with row `starts` and `columns`. A dense matrix has
None for both, and Numba compiles the other branch away.
"""

import numpy as np

from mvexact.arithmetic.floating.balls import (
    TINY,
    U2,
    Ball,
    U,
    add,
    add_in_any_order,
    fma,
    load,
    multiply,
    store,
    two_sum,
)
from mvexact.arithmetic.systems import Array, Floats, Mask
from mvexact.compiled import inlined, loop


@inlined
def _row_span(starts: Array | None, states: int, state: int) -> tuple[int, int]:
    if starts is None:
        return state * states, states
    return int(starts[state]), starts[state + 1] - starts[state]


@inlined
def _column(columns: Array | None, first: int, k: int) -> np.uint64:
    if columns is None:
        return np.uint64(k)
    return np.uint64(columns[np.uint64(first + k)])


@inlined
def _mean_change(
    columns: Array | None,
    high: Floats,
    low: Floats,
    first: int,
    count: int,
    x: Floats,
    here: float,
    entry_error: float,
) -> Ball:
    """Σ P(s, s')·(x(s') − x(s)). In this form a row sums to 1 exactly, whatever its rounding."""
    size = 0.0
    for k in range(count):
        change = x[_column(columns, first, k)] - here
        size = add_in_any_order(size, abs(high[np.uint64(first + k)] * change))
    # Cut at one binary place, the terms' upper pieces add up exactly in any order.
    cut, upper, lower = 4 * size, 0.0, 0.0
    for k in range(count):
        entry = np.uint64(first + k)
        change, change_low = two_sum(x[_column(columns, first, k)], -here)
        term = high[entry] * change
        remainder = fma(
            low[entry], change, fma(high[entry], change_low, fma(high[entry], change, -term))
        )
        piece = (cut + term) - cut
        upper = add_in_any_order(upper, piece)
        lower = add_in_any_order(lower, (term - piece) + remainder)
    upper, lower = two_sum(upper, lower)
    return upper, lower, (8.0 * (count + 2) * (count + 2) * U2 + 2 * entry_error) * size


@loop
def subtract_right(
    starts: Array | None,
    columns: Array | None,
    high: Floats,
    low: Floats,
    entry_error: float,
    discount: Ball,
    leak: Ball,
    stopped: Mask,
    steps: Floats,
    residual: Floats,
) -> None:
    """residual −= (I − γP)·step, for each row of `steps`."""
    vectors, states = steps.shape
    for vector in range(vectors):
        x = steps[vector]
        for state in range(states):
            effect = (-x[state], 0.0, 0.0)
            if not stopped[state]:
                first, count = _row_span(starts, states, state)
                change = _mean_change(columns, high, low, first, count, x, x[state], entry_error)
                effect = add(multiply(discount, change), multiply(leak, effect))
            index = vector * states + state
            store(residual, index, add(load(residual, index), effect))


@loop
def advance(
    starts: Array | None,
    columns: Array | None,
    high: Floats,
    low: Floats,
    entry_error: float,
    stopped: Mask,
    masses: Floats,
    result: Floats,
) -> None:
    """result = masses·P, leaving out the rows of stopped states."""
    states = len(masses)
    upper, lower, radius = result[0], result[1], result[2]
    for j in range(states):
        upper[j] = lower[j] = radius[j] = 0.0
    for state in range(states):
        mass = masses[state]
        if stopped[state] or mass == 0:
            continue
        first, count = _row_span(starts, states, state)
        for k in range(count):
            entry, to = np.uint64(first + k), _column(columns, first, k)
            term = high[entry] * mass
            upper[to], carry = two_sum(upper[to], term)
            remainder = carry + fma(low[entry], mass, fma(high[entry], mass, -term))
            lower[to] += remainder
            radius[to] += U * (abs(lower[to]) + abs(remainder)) + 2 * entry_error * abs(term)
    for j in range(states):
        upper[j], lower[j] = two_sum(upper[j], lower[j])
        radius[j] = 2 * radius[j] + (states * TINY if upper[j] != 0 else 0.0)


@loop
def subtract_left(discount: Ball, step: Floats, advanced: Floats, residual: Floats) -> None:
    """residual −= step·(I − γP), given step·P."""
    for i in range(len(step)):
        effect = add(multiply(discount, load(advanced, i)), (-step[i], 0.0, 0.0))
        store(residual, i, add(load(residual, i), effect))
