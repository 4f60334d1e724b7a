"""Sweeps in plain floats, over all of a model's rows or over a compact copy of one policy's.

`weights` holds γ over each row's sum. The copy is in single precision, which halves the memory that
a sweep reads: it only computes corrections, and those need few digits.
Each kernel covers the states from `first` up, or down, to `stop`.
"""

import numpy as np

from mvexact.arithmetic.floating.balls import fma
from mvexact.arithmetic.systems import Array, Floats
from mvexact.compiled import inlined, loop

_ONE = np.uint64(1)


@inlined
def _row_sum(successors: Array, probabilities: Floats, start: int, stop: int, x: Floats) -> float:
    total = 0.0
    for k in range(np.uint64(start), np.uint64(stop)):
        total = fma(probabilities[k], x[np.uint64(successors[k])], total)
    return total


@loop
def improve(
    offsets: Array,
    successors: Array,
    probabilities: Floats,
    weights: Floats,
    rewards: Floats,
    drift: float,
    x: Floats,
    y: Floats,
    actions: Array,
    margin: float,
    solves_loops: bool,
    first: int,
    stop: int,
) -> tuple[float, float, int]:
    """y ← Tx − drift, maybe in place. An action is replaced if it loses by more than `margin`.

    With `solves_loops`, an action that surely stays put gets its whole value at once.
    Returns the least and the largest change, and the number of switches.
    """
    width, direction = len(rewards) // len(x), 1 if first < stop else -1
    low, high, switches = np.inf, -np.inf, 0
    for turn in range(abs(stop - first)):
        state = np.uint64(first + turn * direction)
        best, current, choice = -np.inf, -np.inf, 0
        for action in range(width):
            row = state * np.uint64(width) + np.uint64(action)
            if offsets[row] < offsets[row + _ONE]:
                later = _row_sum(successors, probabilities, offsets[row], offsets[row + _ONE], x)
                value = rewards[row] + weights[row] * later
                if solves_loops and offsets[row + _ONE] - offsets[row] == 1:
                    stay = weights[row] * probabilities[offsets[row]]
                    value = (
                        rewards[row] / (1 - stay) if successors[offsets[row]] == state else value
                    )
                current = value if action == actions[state] else current
                choice = action if value > best else choice
                best = max(best, value)
        is_better = best > current + margin
        actions[state] = choice if is_better else actions[state]
        switches += is_better
        low, high = min(low, best - x[state]), max(high, best - x[state])
        y[state] = best - drift
    return low, high, switches


@loop
def gather(
    offsets: Array,
    successors: Array,
    probabilities: Floats,
    weights: Floats,
    actions: Array,
    places: Array,
    copied_actions: Array,
    starts: Array,
    stops: Array,
    columns: Array,
    masses: Array,
    first: int,
    stop: int,
) -> None:
    """Copy the rows of the actions that are not copied yet, with states renumbered by `places`."""
    width = len(weights) // len(actions)
    for state in range(first, stop):
        if copied_actions[state] != actions[state]:
            row, to = np.uint64(state * width + actions[state]), np.uint64(starts[places[state]])
            for k in range(np.uint64(offsets[row]), np.uint64(offsets[row + _ONE])):
                columns[to] = places[np.uint64(successors[k])]
                masses[to] = weights[row] * probabilities[k]
                to += _ONE
            copied_actions[state], stops[places[state]] = actions[state], to


@loop
def sweep_policy(
    starts: Array,
    stops: Array,
    columns: Array,
    masses: Array,
    known: Array,
    x: Array,
    y: Array,
    first: int,
    stop: int,
) -> None:
    """y ← known + γPx, maybe in place."""
    for state in range(first, stop):
        total = known[np.uint64(state)]
        for k in range(np.uint64(starts[np.uint64(state)]), np.uint64(stops[np.uint64(state)])):
            total += masses[k] * x[np.uint64(columns[k])]
        y[np.uint64(state)] = total


@loop
def count_without_step_back(starts: Array, stops: Array, columns: Array) -> int:
    """The states that have no step to a state before them."""
    count = 0
    for state in range(len(starts)):
        has_none = True
        for k in range(starts[state], stops[state]):
            has_none &= columns[k] >= state
        count += has_none
    return count
