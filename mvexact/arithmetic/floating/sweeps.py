"""Modified policy iteration in plain floats, with a guaranteed bracket around the optimal values.

For any x, with y = Tx, the optimal values lie in y + γ/(1 − γ)·[min(y − x), max(y − x)] (MacQueen
1966). Only the spread of y − x has to shrink, which takes as long as the chain needs to mix,
however near 1 the discount is.
"""

from dataclasses import dataclass
from math import isqrt

import numpy as np

from mvexact.arithmetic.compiled import inlined, kernel
from mvexact.arithmetic.floating.balls import TINY, UP, U, add_in_any_order
from mvexact.arithmetic.floating.floats import FloatTransitions
from mvexact.arithmetic.systems import Array, Floats, Mask

_POLICY_SWEEPS = 30
_SHRINK = 0.05
"""A policy is followed until the spread has shrunk this much, or for `_POLICY_SWEEPS`."""
_SLOW = 0.8
_PATIENCE = 8
"""Slow rounds with no switch, after which a linear solve is the better way on."""


@dataclass(frozen=True)
class Bracket:
    """The optimal values are within `bound` of `values`, and those of `actions` within twice it."""

    values: Floats
    bound: float
    actions: Array


class Sweeper:
    def __init__(self, transitions: FloatTransitions, discount: float) -> None:
        self._states, self._actions = transitions.shape
        self._discount = discount
        self._rows = (
            transitions.offsets,
            transitions.successors,
            transitions.probabilities,
            transitions.full_rows,
            discount * transitions.scales[0],
        )
        self._roundings = (int(np.diff(transitions.offsets).max()) + 8) * U

    def backup(self, rewards: Floats, values: Floats) -> tuple[Floats, float]:
        """r + γPx for each state and action, flat, and a bound on its rounding."""
        return _backup(*self._rows, rewards, values), self._rounding(rewards, values)

    def _rounding(self, rewards: Floats, values: Floats) -> float:
        return self._roundings * (_largest(rewards) + _largest(values)) + TINY

    def bracket(
        self, rewards: Floats, actions: Array, values: Floats | None = None, tolerance: float = 0
    ) -> Bracket:
        """Sweep until the bound is within `tolerance`, or is no longer worth sweeping for."""
        with np.errstate(all="ignore"):
            return self._bracket(np.ravel(rewards), actions.astype(np.int64), values, tolerance)

    def _bracket(
        self, rewards: Floats, actions: Array, values: Floats | None, tolerance: float
    ) -> Bracket:
        discount, slack = self._discount, 1 - self._discount
        x = np.zeros(self._states) if values is None else values - values[0]
        y, size = np.empty_like(x), _largest(rewards)
        previous, idle, has_scouted = np.inf, 0, values is not None
        for left in range(100 + 2 * isqrt(self._states), -1, -1):
            rounding = self._roundings * (size + _largest(x)) + TINY
            low, high, switches = _improve(*self._rows, rewards, x, y, actions, rounding / 4, 1)
            shift, spread = discount / slack * (low + high) / 2, high - low
            bound = (discount * spread / 2 + 2 * rounding + 2 * U * max(high, -low)) / slack
            bound = (bound + 8 * U * (abs(shift) + _largest(y))) * UP
            is_slow = spread > _SLOW * previous
            idle = idle + 1 if is_slow and not switches else 0
            if bound <= tolerance or not spread > rounding or idle == _PATIENCE or not left:
                break
            if is_slow and not has_scouted:
                self._scout(rewards, y + discount / slack * low, actions)
                has_scouted = True
            goal = max(spread * _SHRINK, rounding / 2)
            _follow(*self._rows, rewards, y, x, actions, goal, _POLICY_SWEEPS)
            previous = spread
        return Bracket(y + shift, float(bound) if np.isfinite(y).all() else np.inf, actions)

    def _scout(self, rewards: Floats, below: Floats, actions: Array) -> None:
        """Sweeps in place, from below and in both directions, carry news of a far goal at once."""
        for direction in (-1, 1, -1, 1):
            _improve(*self._rows, rewards, below, below, actions, 0.0, direction)


def _largest(values: Floats) -> float:
    return float(max(values.max(), -values.min()))


@inlined
def _row_sum(
    offsets: Array, successors: Array, probabilities: Floats, full: Mask, row: np.uint64, x: Floats
) -> float:
    start, stop, total = np.uint64(offsets[row]), np.uint64(offsets[row + np.uint64(1)]), 0.0
    if stop - start > 16 and full[row]:
        for j in range(len(x)):
            total = add_in_any_order(total, probabilities[start + np.uint64(j)] * x[j])
        return total
    for k in range(start, stop):
        total += probabilities[k] * x[np.uint64(successors[k])]
    return total


@kernel
def _backup(
    offsets: Array,
    successors: Array,
    probabilities: Floats,
    full: Mask,
    weights: Floats,
    rewards: Floats,
    x: Floats,
) -> Floats:
    result = np.empty(len(rewards))
    for row in range(len(rewards)):
        later = _row_sum(offsets, successors, probabilities, full, np.uint64(row), x)
        result[row] = rewards[row] + weights[row] * later
    return result


@kernel
def _improve(
    offsets: Array,
    successors: Array,
    probabilities: Floats,
    full: Mask,
    weights: Floats,
    rewards: Floats,
    x: Floats,
    y: Floats,
    actions: Array,
    margin: float,
    direction: int,
) -> tuple[float, float, int]:
    """y ← Tx. An action is replaced if it loses by more than `margin`.

    Returns the least and the largest change, and the number of switches.
    """
    states = len(x)
    width = len(rewards) // states
    low, high, switches = np.inf, -np.inf, 0
    for turn in range(states):
        state = np.uint64(turn if direction > 0 else states - 1 - turn)
        best, current, choice = -np.inf, -np.inf, 0
        for action in range(width):
            row = state * np.uint64(width) + np.uint64(action)
            if offsets[row] < offsets[row + np.uint64(1)]:
                later = _row_sum(offsets, successors, probabilities, full, row, x)
                value = rewards[row] + weights[row] * later
                current = value if action == actions[state] else current
                choice = action if value > best else choice
                best = max(best, value)
        is_better = best > current + margin
        actions[state] = choice if is_better else actions[state]
        switches += is_better
        low, high = min(low, best - x[state]), max(high, best - x[state])
        y[state] = best
    return low, high, switches


@kernel
def _follow(
    offsets: Array,
    successors: Array,
    probabilities: Floats,
    full: Mask,
    weights: Floats,
    rewards: Floats,
    x: Floats,
    result: Floats,
    actions: Array,
    goal: float,
    sweeps: int,
) -> None:
    """Apply the policy's operator to x until the spread of the change is below `goal`.

    x is used up, and `result` has its first entry at 0, which keeps the rounding small.
    """
    states = len(x)
    width, y = len(rewards) // states, result
    for _ in range(sweeps):
        low, high = np.inf, -np.inf
        for state in range(states):
            row = np.uint64(state * width + actions[state])
            later = _row_sum(offsets, successors, probabilities, full, row, x)
            y[state] = rewards[row] + weights[row] * later
            low, high = min(low, y[state] - x[state]), max(high, y[state] - x[state])
        x, y = y, x
        if high - low <= goal:
            break
    origin = x[0]
    for state in range(states):
        result[state] = x[state] - origin
