"""Modified policy iteration in plain floats, with a guaranteed bracket around the optimal values.

For any x, with y = Tx, the optimal values lie in y + γ/(1 − γ)·[min(y − x), max(y − x)] (MacQueen's
bounds). So how x is found is only a matter of speed, and only the spread of y − x has to shrink.
Plain sweeps shrink it as fast as the chain mixes, however near 1 the discount is. A chain that
instead drains slowly to one goal is swept in place, outwards from the goal.
"""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import reduce
from math import isqrt
from typing import Any, TypeAlias

import numpy as np

from mvexact.arithmetic.floating.ball_arrays import BallArray
from mvexact.arithmetic.floating.balls import TINY, UP, U
from mvexact.arithmetic.systems import Array, Floats
from mvexact.compiled import range_team, thread_count
from mvexact.linalg.floating.sweep_kernels import (
    count_without_step_back,
    gather,
    improve,
    sweep_policy,
)
from mvexact.linalg.floating.transitions import FloatTransitions

_QUICK_ROUNDS = 20
_PLAIN_SWEEPS = 24
_OUTWARD_SWEEPS = 40
_DRIFT_SWEEPS = 4
_LEAST_SHRINK, _MOST_SHRINK = 0.1, 2e-6
"""A policy is followed until the spread has shrunk by a factor between these."""
_SETTLED = 1e-5
_SLOW = 0.8
_MOST_GOALS = 8
_PATIENCE = 8
"""Slow rounds with no switch, after which a linear solve is the better way on."""
_OUTCOMES_PER_THREAD = 500_000

_OnThreads: TypeAlias = Callable[..., list[Any]]
"""Calls a kernel on several ranges of states at once, one on each thread."""


@dataclass(frozen=True)
class Bracket:
    """The optimal values are within `bound` of `values`, and those of `actions` within twice it."""

    values: Floats
    bound: float
    actions: Array
    has_converged: bool = True
    """False if it ran out of rounds or patience."""


class Sweeper:
    """Sweeps of one model at one discount, which for a `bracket` must be below 1."""

    def __init__(self, transitions: FloatTransitions, discount: BallArray) -> None:
        self.states = transitions.shape[0]
        self._discount, self._leak = float(discount.high), float((1 - discount).high)
        offsets, successors = transitions.offsets, transitions.successors
        self.rows = (
            offsets,
            successors,
            transitions.probabilities,
            self._discount * transitions.scales[0],
        )
        self.longest_rows = reduce(np.maximum, np.diff(offsets).reshape(transitions.shape).T)
        self._roundings = (int(self.longest_rows.max()) + 9) * U
        self._both_ways = (self.states - 1, -1), (0, self.states)
        last_steps = successors[offsets[-1 - transitions.shape[1]] :]
        self._has_sink = bool((last_steps == self.states - 1).all())

    def bracket(
        self,
        rewards: Floats,
        actions: Array,
        values: Floats | None = None,
        tolerance: float = 0,
        until_settled: bool = False,
        rounds: int | None = None,
        only_if_quick: bool = False,
    ) -> Bracket:
        """Sweep until the bound is within `tolerance`, or is no longer worth sweeping for.

        With `until_settled`, stop as soon as the actions look final. With `only_if_quick`, stop
        once plain sweeps have been slow twice.
        """
        discount, leak = self._discount, self._leak
        rewards, actions = np.ravel(rewards), actions.astype(np.int64)
        y, size, policy_rows = np.empty(self.states), _largest(rewards), _PolicyRows(self, None)
        previous, idle, has_tried_outward, is_outward = np.inf, 0, False, False
        with np.errstate(all="ignore"), _thread_pool(self.states, len(self.rows[1])) as on_threads:
            x = np.zeros(self.states) if values is None else values.copy()
            rounds = _QUICK_ROUNDS if only_if_quick else rounds or 100 + 2 * isqrt(self.states)
            for rounds_left in range(rounds, -1, -1):
                x -= x[0]  # a constant changes nothing but the rounding
                rounding = self._roundings * (size + _largest(x)) + TINY
                parts = on_threads(
                    improve, *self.rows, rewards, 0.0, x, y, actions, rounding / 16, False
                )
                lows, highs, counts = zip(*parts, strict=True)
                low, high, switches = min(lows), max(highs), sum(counts)
                shift, spread = discount / leak * (low + high) / 2, high - low
                bound = (discount * spread / 2 + 2 * rounding + 2 * U * max(high, -low)) / leak
                bound = (bound + 8 * U * (abs(shift) + _largest(y))) * UP
                is_slow, previous = spread > _SLOW * previous, spread
                idle = idle + 1 if is_slow and not switches else 0
                is_settled = until_settled and not switches and spread <= _SETTLED * size
                is_done = bound <= tolerance or is_settled or not spread > rounding
                has_failed = only_if_quick and is_slow and has_tried_outward and not is_outward
                if is_done or idle == _PATIENCE or not rounds_left or has_failed:
                    break
                if is_slow and not has_tried_outward:
                    has_tried_outward = True
                    if outward := self._ordered_from_goal(rewards, x, actions, values is None):
                        policy_rows, is_outward = outward, True
                        continue
                if is_outward:
                    drift = policy_rows.sweep_outwards(actions, x, y, spread)
                    for ends in self._both_ways:
                        improve(
                            *self.rows, rewards, drift, x, x, actions, rounding / 16, False, *ends
                        )
                else:
                    # The fewer actions still change, the further it pays to follow them.
                    shrink = min(_LEAST_SHRINK, max(_MOST_SHRINK, switches / self.states))
                    enough = max(rounding / 2, tolerance * leak) / spread
                    policy_rows.sweep_plainly(
                        on_threads, actions, x, y, spread, max(shrink, enough)
                    )
            bound = float(bound) if np.isfinite(y).all() else np.inf
            return Bracket(y + shift, bound, actions, bool(is_done))

    def induction(self, rewards: BallArray, horizon: int, record: Array | None) -> Bracket:
        """Backward induction. The bound holds for the optimal values and those of the actions.

        The actions are those of time 0; all of them go in `record`, which is (horizon, S).
        """
        means, x, y = np.ravel(rewards.high), np.zeros(self.states), np.empty(self.states)
        actions = (np.diff(self.rows[0]) > 0).reshape(self.states, -1).argmax(axis=1)
        from_rewards = self._roundings * _largest(means) + float(rewards.radius.max()) + TINY
        bound = size = 0.0
        with _thread_pool(self.states, len(self.rows[1])) as on_threads:
            for time in reversed(range(horizon)):
                parts = on_threads(improve, *self.rows, means, 0.0, x, y, actions, 0.0, False)
                bound = (self._discount * bound + self._roundings * size + from_rewards) * UP
                size = (size + max(max(-low, high) for low, high, _ in parts)) * UP
                x, y = y, x
                size = _largest(x) if time % 16 == 0 else size
                if record is not None:
                    record[time] = actions[: record.shape[1]]
        return Bracket(x, bound if size < np.inf else np.inf, actions)

    def sweep_in_place(self, rewards: Floats, actions: Array, values: Floats) -> Array:
        """The actions of Gauss-Seidel value iteration from `values`, once they stop changing.

        `bracket` shifts the values, and so is blind to those far below the largest. This is not.
        """
        rewards, x, actions = np.ravel(rewards), values.copy(), actions.astype(np.int64)
        for _ in range(100 + 2 * isqrt(self.states)):
            sweeps = [
                improve(*self.rows, rewards, 0.0, x, x, actions, 0.0, False, *ends)
                for ends in self._both_ways
            ]
            if not any(switches for _, _, switches in sweeps):
                break
        return actions

    def leads_clearly(self, rewards: BallArray, actions: Array, values: BallArray) -> bool:
        """Whether plain floats already show every other action's advantage to be below 0."""
        rivals, x = rewards.high.copy(), values.high.copy()
        error = self._roundings * (_largest(rivals) + _largest(x)) + TINY
        error += float(rewards.radius.max() + 2 * values.radius.max())
        rivals[np.arange(self.states), actions] = -np.inf
        scratch = np.empty_like(x), actions.astype(np.int64)
        with _thread_pool(self.states, len(self.rows[1])) as on_threads:
            parts = on_threads(improve, *self.rows, rivals.ravel(), 0.0, x, *scratch, 0.0, False)
        return all(high + 2 * error < 0 for _, high, _ in parts)

    def _ordered_from_goal(
        self, rewards: Floats, x: Floats, actions: Array, is_cold: bool
    ) -> "_PolicyRows | None":
        """If the best policy seems to drain to one goal: its rows in order of falling value.

        Then x and the actions are set to that policy's.
        """
        values, choices = x.copy(), actions.copy()
        if is_cold:
            # From 0, with no reward below 0, even a tiny value from a far goal is not rounded away.
            values[:], above = 0, rewards - rewards[np.diff(self.rows[0]) > 0].min()
            for ends in self._both_ways:
                improve(*self.rows, above, 0.0, values, values, choices, 0.0, True, *ends)
        # In order of falling value, but with termination first.
        ranks = -values
        ranks[-1] = -np.inf if self._has_sink else ranks[-1]
        policy_rows = _PolicyRows(self, np.argsort(ranks))
        policy_rows.copy_rows(choices, 0, self.states)
        if count_without_step_back(*policy_rows.rows[:3]) > _MOST_GOALS:
            return None
        x[:], actions[:] = values, choices
        return policy_rows


class _PolicyRows:
    """One policy's rows, close together in memory. Its sweeps correct x, given y = Tx."""

    def __init__(self, sweeper: Sweeper, order: Array | None) -> None:
        self._source, self._order = sweeper.rows, order
        self._places, longest_rows = np.arange(sweeper.states, dtype=np.int32), sweeper.longest_rows
        if order is not None:
            self._places[order], longest_rows = self._places.copy(), longest_rows[order]
        stops = np.cumsum(longest_rows, dtype=np.int32)
        entries = np.empty(stops[-1], dtype=np.int32), np.empty(stops[-1], dtype=np.float32)
        self.rows = (stops - longest_rows).astype(np.int32), stops, *entries
        self._copied_actions = np.full(sweeper.states, -1)

    def copy_rows(self, actions: Array, first: int, stop: int) -> None:
        gather(*self._source, actions, self._places, self._copied_actions, *self.rows, first, stop)

    def sweep_plainly(
        self,
        on_threads: _OnThreads,
        actions: Array,
        x: Floats,
        y: Floats,
        spread: float,
        shrink: float,
    ) -> None:
        on_threads(self.copy_rows, actions)
        y -= x
        y -= y[0]
        y /= spread
        known = y.astype(np.float32)
        step, other = known.copy(), np.empty_like(known)
        for _ in range(_PLAIN_SWEEPS // 2):
            on_threads(sweep_policy, *self.rows, known, step, other)
            on_threads(sweep_policy, *self.rows, known, other, step)
            other -= step
            if other.max() - other.min() <= shrink:
                break
        x += np.multiply(step, spread, out=y, dtype=float)

    def sweep_outwards(self, actions: Array, x: Floats, y: Floats, spread: float) -> float:
        """Solve step = y − x − drift + γP·step, with the goal's step at 0, and return the drift."""
        self.copy_rows(actions, 0, len(actions))
        residual = (y - x)[self._order]
        known = ((residual - residual[0]) / spread).astype(np.float32)
        step, wait, ones = np.zeros_like(known), np.zeros_like(known), np.ones_like(known)
        starts, stops, columns, masses = self.rows
        after, chances = columns[starts[0] : stops[0]], masses[starts[0] : stops[0]]
        for _ in range(_DRIFT_SWEEPS):
            sweep_policy(*self.rows, ones, wait, wait, 1, len(x))
        # The goal's own equation sets the drift, which counts once for each step until it returns.
        cycle, drift = 1 + chances @ wait[after], 0.0
        for _ in range(_OUTWARD_SWEEPS):
            sweep_policy(*self.rows, known, step, step, 1, len(x))
            change = (known[0] + chances @ step[after]) / cycle / 2
            known -= change
            drift += float(change)
        x += spread * step[self._places].astype(float)
        return float(residual[0] + spread * drift)


def _thread_pool(states: int, outcomes: int) -> AbstractContextManager[_OnThreads]:
    return range_team(states, max(min(thread_count(), states, outcomes // _OUTCOMES_PER_THREAD), 1))


def _largest(values: Floats) -> float:
    return float(max(values.max(), -values.min()))
