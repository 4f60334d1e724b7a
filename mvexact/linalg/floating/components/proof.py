"""The loop over the components, which leaves each value in a ball that is proved.

A state on no cycle takes one backup in balls. Elsewhere a vector x is refined, with residuals in
balls, and then enclosed: if T*(x + εt) ≤ x + εt and T_π(x − εt) ≥ x − εt, both the optimal values
and those of π lie between the two. Here t is about the largest mean time in the component over the
rows that nearly tie, so it falls along each of them. That shows that π leaves, and that any policy
which does not loses without bound.

A *node* is a state, or at discount 1 a set of states among which a run can move for nothing.
"""

from typing import NamedTuple

import numpy as np

from mvexact.arithmetic.floating.balls import (
    TINY,
    UP,
    Ball,
    U,
    add,
    divide,
    is_zero,
    load,
    multiply,
    store,
)
from mvexact.arithmetic.systems import Array, Floats, Mask
from mvexact.compiled import inlined, loop
from mvexact.linalg.floating.backup_kernels import covering_radius, is_above
from mvexact.linalg.floating.components.component import Component, flow_of
from mvexact.linalg.floating.components.factors import Factors
from mvexact.linalg.floating.components.iteration import ELIMINATING, SWEEPING, approximate

_ALWAYS_ELIMINATED = 48
_ROUGH_SHARE, _FIRST_SHARE, _LATER_SHARE, _LEAST_SHARE = 1e-5, 1e-9, 1e-12, 2.0**-92
_MOST_STAGES = 5
_TIE_WIDTH, _ROUGH_TIE_WIDTH = 2.0**20, 8.0
"""Rows tie if they lose at most this many times the error that a run gathers in the component."""


class Problem(NamedTuple):
    offsets: Array
    successors: Array
    probabilities: Floats
    scales: Floats
    rewards: Floats
    discount: Ball
    leak: Ball
    width: int
    nodes: Array
    """For each state, one state of its node."""


class Scratch(NamedTuple):
    places: Array
    """Of each state of the component at hand, its node's number; else −1."""
    origins: Array
    """The model's row for each of the component's."""
    of_rows: Floats
    of_nodes: Floats
    policies: Array


@inlined
def _backup(problem: Problem, row: int, node: int, values: Floats, with_radii: bool) -> Ball:
    """The value of taking a row until the run is out of its node, with the values' radii or not.

    If it never is, that is 0 if the row pays 0, −∞ if it surely loses, and otherwise NaN.
    """
    first, stop = np.uint64(problem.offsets[row]), np.uint64(problem.offsets[row + 1])
    total, has_loop, is_sure = (0.0, 0.0, 0.0), False, stop - first == 1
    for k in range(first, stop):
        successor = np.uint64(problem.successors[k])
        if problem.nodes[successor] == node:
            has_loop = True
            continue
        high, low, radius = load(values, successor)
        value = high, low, radius if with_radii else 0.0
        if is_sure:
            total = value
        elif not is_zero(value):
            total = add(total, multiply((problem.probabilities[k], 0.0, 0.0), value))
    weight, reward = problem.discount, load(problem.rewards, row)
    if not is_sure:
        scale = load(problem.scales, row)
        weight = scale if is_zero(problem.leak) else multiply(weight, scale)
    if not (is_sure and is_zero(problem.leak)):
        total = multiply(weight, total)
    if not is_zero(reward):
        total = add(reward, total)
    if not has_loop:
        return total
    away = (0.0, 0.0, 0.0)
    for k in range(first, stop):
        if problem.nodes[problem.successors[k]] != node:
            away = add(away, (problem.probabilities[k], 0.0, 0.0))
    leaving = add(problem.leak, multiply(weight, away))
    if not is_zero(leaving):
        return divide(total, leaving)
    return (0.0 if is_zero(reward) else -np.inf if reward[0] < -2 * reward[2] else np.nan), 0.0, 0.0


@inlined
def _solve_state(problem: Problem, state: int, values: Floats, actions: Array) -> bool:
    best, first = (-np.inf, 0.0, 0.0), state * problem.width
    for row in range(first, first + problem.width):
        if problem.offsets[row] < problem.offsets[row + 1]:
            other = _backup(problem, row, state, values, True)
            if not other[0] + other[2] < np.inf:
                return False
            if is_above(other, best):
                best, other, actions[state] = other, best, row - first
            if other[0] > -np.inf:
                best = best[0], best[1], covering_radius(best, other)
    store(values, state, best)
    return best[0] > -np.inf


@loop
def _extract(
    problem: Problem, members: Array, values: Floats, component: Component, scratch: Scratch
) -> tuple[int, float, int]:
    """Returns the number of nodes, or 0 if the component cannot be solved; the largest radius of
    the values that it leads to; and the most outcomes in a row."""
    places, constants, nodes = scratch.places, scratch.of_rows[0], problem.nodes
    size, previous = 0, -1
    for state in members:
        size += nodes[state] != previous
        places[state], previous = size - 1, nodes[state]
    rows, edges, inherited, longest, can_leave = 0, 0, 0.0, 0, False
    component.row_starts[0] = component.edge_starts[0] = 0
    for state in members:
        place = places[state]
        for row in range(state * problem.width, (state + 1) * problem.width):
            first, stop = problem.offsets[row], problem.offsets[row + 1]
            if first == stop:
                continue
            weight, start = problem.discount[0] * problem.scales[0, row], edges
            constant, leak, onward = problem.rewards[0, row], problem.leak[0], 0.0
            for k in range(np.uint64(first), np.uint64(stop)):
                successor, flow = (
                    np.uint32(problem.successors[k]),
                    weight * problem.probabilities[k],
                )
                if places[successor] < 0:
                    constant, leak = constant + flow * values[0, successor], leak + flow
                    inherited = max(inherited, values[2, successor])
                elif places[successor] != place:
                    component.columns[edges], component.flows[edges] = places[successor], flow
                    edges, onward = edges + 1, onward + flow
            leaving = leak + onward
            if leaving < 1e-280:
                ball = _backup(problem, row, nodes[state], values, False)
                if ball[0] == -np.inf:
                    edges = start
                    continue
                if leaving > 0 or edges > start or not is_zero(ball):
                    return 0, 0.0, 0
                leak = leaving = 1.0  # it rests
            for k in range(start, edges):
                component.flows[k] /= leaving
            constants[rows], component.leaks[rows] = constant / leaving, leak / leaving
            scratch.origins[rows], rows = row, rows + 1
            component.edge_starts[rows], longest = edges, max(longest, stop - first)
            can_leave |= leak > 0
        component.row_starts[place + 1] = rows
    for node in range(size):
        can_leave &= component.row_starts[node] < component.row_starts[node + 1]
    return size * can_leave, inherited, longest


@loop
def _residuals(
    problem: Problem, size: int, values: Floats, component: Component, scratch: Scratch
) -> None:
    """Each row's backup less its node's value, and a bound on the error of that float."""
    for node in range(size):
        state = problem.nodes[scratch.origins[component.row_starts[node]] // problem.width]
        here = -values[0, state], -values[1, state], 0.0
        for row in range(component.row_starts[node], component.row_starts[node + 1]):
            high, low, radius = add(
                _backup(problem, scratch.origins[row], state, values, False), here
            )
            scratch.of_rows[0, row], scratch.of_rows[1, row] = high, (abs(low) + radius) * UP


@loop
def _measure(
    component: Component, w: Floats, policy: Array, scratch: Scratch, rounding: float
) -> float:
    """Put in `of_rows[1]` how far each row's inequality is from holding for x + w, at most.

    For the policy's rows that covers both directions. Returns the largest.
    """
    residuals, excesses, sizes = scratch.of_rows[0], scratch.of_rows[1], scratch.of_nodes[1]
    largest = worst = 0.0
    for node in range(len(w)):
        sizes[node] = abs(w[node])
        largest = max(largest, sizes[node])
    underflow = (largest > 0) * (1 + largest) * rounding / U * TINY
    for node in range(len(w)):
        for row in range(component.row_starts[node], component.row_starts[node + 1]):
            excess = residuals[row] + flow_of(component, row, w) - w[node]
            error = excesses[row] + rounding * (abs(residuals[row]) + 2 * largest) + underflow
            excesses[row] = (abs(excess) if row == policy[node] else excess) + error * UP
            worst = max(worst, excesses[row]) if excesses[row] == excesses[row] else np.inf
    return worst


@loop
def _least_multiple(
    component: Component, times: Floats, policy: Array, excesses: Floats, rounding: float
) -> float:
    """The least ε that makes up for every excess; infinite if there is none."""
    least, most, longest = 0.0, np.inf, 0.0
    for time in times:
        longest = max(longest, time) if time >= 0 else np.inf
    for node in range(len(times)):
        for row in range(component.row_starts[node], component.row_starts[node + 1]):
            fall = times[node] - flow_of(component, row, times) - 2 * rounding * longest
            if fall > 0:
                least = max(least, excesses[row] / fall)
            elif row == policy[node] or not (excesses[row] < 0 and fall > -np.inf):
                return np.inf
            else:
                most = min(most, excesses[row] / (fall - U))
    least = least * UP + (least > 0) * TINY
    return least if least * UP < most else np.inf


@loop
def _solve_component(
    problem: Problem,
    members: Array,
    values: Floats,
    actions: Array,
    component: Component,
    factors: Factors,
    scratch: Scratch,
    aim: tuple[float, float],
    last_method: int,
) -> bool:
    size, inherited, longest = _extract(problem, members, values, component, scratch)
    if not size:
        return False
    constants, excesses, places = scratch.of_rows[0], scratch.of_rows[1], scratch.places
    w, times = scratch.of_nodes[0, :size], scratch.of_nodes[1, :size]
    policy, slowest = scratch.policies[0, :size], scratch.policies[1, :size]
    for state in members:
        w[places[state]] = values[0, state]
        policy[places[state]] = component.row_starts[places[state]]
        store(values, state, (0.0, 0.0, 0.0))
    factors.counts[:], rounding = 0, (3 * longest + 16) * U
    method = ELIMINATING if size <= _ALWAYS_ELIMINATED else SWEEPING
    (target, slack), allowed, duration, bound = aim, 0.0, 64.0, np.inf
    share, width = (_ROUGH_SHARE, _ROUGH_TIE_WIDTH) if slack else (_FIRST_SHARE, _TIE_WIDTH)
    for stage in range(_MOST_STAGES):
        enough = allowed / duration * (method != ELIMINATING)
        method = approximate(
            component, factors, constants, w, policy, share, enough, method, last_method
        )
        if method < 0:
            return False
        multiple = np.inf
        if stage:
            tied = -width * duration * _measure(component, w, policy, scratch, rounding)
            for row in range(component.row_starts[size]):
                constants[row] = 1.0 if excesses[row] >= tied else -np.inf
            for node in range(size):
                times[node], slowest[node] = 0.0, policy[node]
            arguments = component, factors, constants, times, slowest, 0.0, 0.5, method, last_method
            if not tied > -np.inf or approximate(*arguments) < 0:
                return False
            multiple = _least_multiple(component, times, policy, excesses, rounding)
            for time in times:
                duration = max(duration, 2 * time)
        smallest, largest, earlier, bound = np.inf, 0.0, bound, 0.0
        for state in members:
            node = places[state]
            high, low, radius = add((values[0, state], values[1, state], 0.0), (w[node], 0.0, 0.0))
            radius += multiple * times[node] if stage else np.inf
            store(values, state, (high, low, (radius + inherited) * UP * UP))
            smallest, largest = min(smallest, abs(high)), max(largest, abs(high))
            bound = max(bound, radius) if radius == radius else np.inf
        allowed = max(target * smallest, _LEAST_SHARE * largest, slack)
        if bound <= max(allowed, inherited) or (bound < np.inf and not 4 * bound < earlier):
            break
        _residuals(problem, size, values, component, scratch)
        share, w[:] = _LATER_SHARE, 0.0
    for state in members:
        row = scratch.origins[policy[places[state]]]
        actions[state] = row % problem.width if row // problem.width == state else -1
    return bound < np.inf


@loop
def solve_components(
    problem: Problem,
    order: Array,
    bounds: Array,
    chosen: Array,
    is_hard: Mask,
    values: Floats,
    actions: Array,
    component: Component,
    factors: Factors,
    scratch: Scratch,
    aim: tuple[float, float],
    last_method: int,
) -> int:
    """Fill in `values`, which hold a guess. One state of a node gets its action, the others −1.

    Returns how many of the chosen components came before the first that it cannot solve.
    """
    for turn, index in enumerate(chosen):
        first, stop = bounds[index], bounds[index + 1]
        if stop - first == 1:
            is_solved = _solve_state(problem, order[first], values, actions)
        else:
            members, rest = order[first:stop], (component, factors, scratch, aim, last_method)
            is_solved = not is_hard[index] and _solve_component(
                problem, members, values, actions, *rest
            )
            for state in members:
                scratch.places[state] = -1
        if not is_solved:
            return turn
    return len(chosen)
