"""Sparse elimination in double-double that never subtracts (Grassmann, Taksar and Heyman).

Refinement fails when episodes last longer than about 1e30 steps, and on the sparse route it bounds
only the whole vector. These factors need no refinement: they give every entry of the inverse to
about 25 digits, however ill-conditioned the system is. docs/accuracy.md has the argument.
"""

from heapq import heappop, heappush
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from mvexact.arithmetic.budget import spend
from mvexact.arithmetic.floating.ball_arrays import BallArray
from mvexact.arithmetic.floating.balls import TINY, U2, UP, Ball, add, divide, load, multiply, store
from mvexact.arithmetic.systems import Array, Floats, Mask
from mvexact.compiled import inlined, kernel, loop, one_blas_thread
from mvexact.linalg.floating.components.blocks import Block

_SECONDS_PER_UPDATE = 4e-9
_SECONDS_TO_ORDER_AN_ENTRY = 1e-6


class EntrywiseFactors:
    """Of I − γP, for the `entries` of a `FloatMatrix`."""

    def __init__(self, entries: Any, discount: Ball, leak: Ball, stopped: Mask) -> None:
        starts, columns, high, low, entry_error = entries
        states = len(stopped)
        if starts is None:
            filled = np.flatnonzero(high)
            starts = np.searchsorted(filled, np.arange(states + 1) * states).astype(np.int32)
            columns, high, low = (filled % states).astype(np.int32), high[filled], low[filled]
        self._order = _sparse_order(starts, columns, stopped)
        places = np.argsort(self._order)
        self._factors: list[Any]
        *self._factors, updates = _factorize(
            starts, columns, high, low, discount, leak, stopped, self._order, places
        )
        row_starts, _, factor_columns, *_ = self._factors
        longest_row = int(np.diff(row_starts).max())
        input_error = entry_error + 8 * U2 + _relative_radius(discount) + _relative_radius(leak)
        rounding = (2 * len(factor_columns) + 3 * states) * (4 * longest_row + 48) * U2
        self._error = 2 * (rounding + 2 * states * input_error)
        # Underflow changes the matrix, and so each value in proportion to its own episode's length.
        times = self._substituted(BallArray.of(np.ones(states)).balls, False)[0]
        self._underflows = 4 * float(updates + len(high) + states) * states * TINY * times

    def solve(self, known: BallArray, left: bool) -> BallArray:
        vectors = known.balls.reshape(3, -1, len(self._order))
        solutions = np.zeros(vectors.shape)
        largest = float(self._underflows.max())
        underflows = largest if left else self._underflows
        with np.errstate(all="ignore"):
            for index in np.flatnonzero(vectors.any(axis=(0, 2))):
                spend(2 * len(self._factors[2]) * _SECONDS_PER_UPDATE)
                high, low, radius = vectors[:, index]
                # The inverse has no negative entry, so its error can be put on the input.
                inflated = (radius + self._error * (np.abs(high) + radius)) * UP
                x = self._substituted(np.array([high, low, inflated]), left)
                x[2] += underflows * (1 + np.abs(x[0]).max() + x[2].max())
                x[2] = x[2] * UP if largest < 1e-3 else np.inf
                solutions[:, index] = x
        return BallArray(solutions.reshape(3, -1), known.shape)

    def _substituted(self, known: Floats, left: bool) -> Floats:
        x, solution = np.ascontiguousarray(known[:, self._order]), np.empty(known.shape)
        starts, flow_starts, columns, highs, lows, pivots = self._factors
        _substitute(starts, flow_starts, columns, highs, lows, pivots, left, x)
        solution[:, self._order] = x
        return solution


def _relative_radius(ball: Ball) -> float:
    return ball[2] / ball[0] if ball[0] else 0.0


def _sparse_order(starts: Array, columns: Array, stopped: Mask) -> Array:
    """The states in an order that fills in little: the stopped ones, SuperLU's order, the hubs."""
    spend(len(columns) * _SECONDS_TO_ORDER_AN_ENTRY)
    if stopped.all():
        return np.arange(len(stopped))
    block = pattern_of(starts, columns, np.flatnonzero(~stopped))
    hubs, is_plain = np.zeros((2, len(stopped)), dtype=bool)
    hubs[~stopped], is_plain[~stopped] = block.hubs, ~block.hubs
    plain = np.flatnonzero(is_plain)
    if len(plain):
        spend(ordering_seconds(block))
        with one_blas_thread():
            factors = pattern_of(starts, columns, plain).sparse_lu()
        below, beside = np.diff(factors.L.indptr), np.bincount(factors.U.indices)
        spend(float((below + hubs.sum()) @ (beside + hubs.sum())) * _SECONDS_PER_UPDATE)
        plain = plain[np.argsort(factors.perm_c)]
    return np.concatenate([np.flatnonzero(stopped), plain, np.flatnonzero(hubs)])


def pattern_of(starts: Array, columns: Array, states: Array) -> Block:
    """The steps among some states, all of the same size."""
    shape = (len(starts) - 1,) * 2
    steps = csr_array((np.ones(len(columns)), columns.copy(), starts.copy()), shape=shape)
    return Block(steps[states][:, states], np.full(len(states), 1e-6)).without_loops()


def ordering_seconds(pattern: Block) -> float:
    """At least this long goes to finding the order of elimination."""
    return min(pattern.direct_flops, len(pattern.leak) ** 3) * _SECONDS_PER_UPDATE / 50


@inlined
def _point(highs: Floats, lows: Floats, index: int) -> Ball:
    return highs[index], lows[index], 0.0


@kernel
def _factorize(
    starts: Array,
    columns: Array,
    high: Floats,
    low: Floats,
    discount: Ball,
    leak: Ball,
    stopped: Mask,
    order: Array,
    places: Array,
) -> tuple[Array, Array, Array, Floats, Floats, Floats, int]:
    """Row by row: its multipliers, then its flows to later rows, and its pivot.

    All are kept positive. A pivot is the row's leak plus its flows, so nothing is subtracted.
    """
    states, updates = len(order), 0
    row_starts, flow_starts = np.zeros(states + 1, np.int64), np.zeros(states, np.int64)
    pivots, leaks, row = np.zeros((3, states)), np.zeros((3, states)), np.zeros((3, states))
    last_seen_in = np.full(states, -1)
    kept_columns, highs, lows = [0][:0], [0.0][:0], [0.0][:0]
    for i in range(states):
        state, pending = order[i], [0][:0]
        row_leak = (1.0, 0.0, 0.0) if stopped[state] else leak
        for k in range(starts[state], starts[state] if stopped[state] else starts[state + 1]):
            j = places[columns[k]]
            if j != i:
                store(row, j, multiply(discount, _point(high, low, k)))
                last_seen_in[j] = i
                heappush(pending, j)
        flow_starts[i], outflow = len(highs), (0.0, 0.0, 0.0)
        while pending:
            j = heappop(pending)
            entry = load(row, j)
            if j > i:
                outflow = add(outflow, entry)
            else:
                entry = divide(entry, load(pivots, j))
                row_leak = add(row_leak, multiply(entry, load(leaks, j)))
                flow_starts[i] += 1
                updates += row_starts[j + 1] - flow_starts[j] + 2
                for k in range(flow_starts[j], row_starts[j + 1]):
                    to = kept_columns[k]
                    if last_seen_in[to] != i and to != i:
                        store(row, to, (0.0, 0.0, 0.0))
                        last_seen_in[to] = i
                        heappush(pending, to)
                    flow = add(load(row, to), multiply(entry, (highs[k], lows[k], 0.0)))
                    store(row, to, (flow[0], flow[1], 0.0))
            kept_columns.append(j)
            highs.append(entry[0])
            lows.append(entry[1])
        row_starts[i + 1] = len(highs)
        store(leaks, i, row_leak)
        store(pivots, i, add(row_leak, outflow))
    return (
        row_starts,
        flow_starts,
        np.array(kept_columns),
        np.array(highs),
        np.array(lows),
        pivots,
        updates,
    )


@loop
def _substitute(
    starts: Array,
    flow_starts: Array,
    columns: Array,
    highs: Floats,
    lows: Floats,
    pivots: Floats,
    left: bool,
    x: Floats,
) -> None:
    """Solve in place and in balls, taking the factors as exact."""
    states = len(flow_starts)
    for turn in range(2 * states):
        is_forward = turn < states
        i = turn if is_forward else 2 * states - 1 - turn
        uses_flows = is_forward == left
        first, stop = (flow_starts[i], starts[i + 1]) if uses_flows else (starts[i], flow_starts[i])
        here = load(x, i)
        for k in range(first, first if left else stop):
            here = add(here, multiply(_point(highs, lows, k), load(x, columns[k])))
        if uses_flows:
            here = divide(here, _point(pivots[0], pivots[1], i))
        store(x, i, here)
        for k in range(first, stop if left else first):
            store(x, columns[k], add(load(x, columns[k]), multiply(_point(highs, lows, k), here)))
