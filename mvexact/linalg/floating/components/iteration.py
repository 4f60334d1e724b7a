"""A component's equation w = max(constant + flows·w), in plain floats, by the method that suits it.

It sweeps while that makes quick progress. Otherwise it iterates over policies, and solves for each
by elimination; or, if that fills in, by BiCGSTAB with an elimination that leaves out small flows.
Nothing here needs to be right: the proof measures whatever it proposes.
"""

from math import log

import numpy as np

from mvexact.arithmetic.floating.balls import add_in_any_order
from mvexact.arithmetic.systems import Array, Floats
from mvexact.compiled import inlined, loop
from mvexact.linalg.floating.components.component import RARE_FLOW, Component, flow_of
from mvexact.linalg.floating.components.factors import Factors, factorize, substitute

SWEEPING, ELIMINATING, WITHOUT_RARE_FLOWS, WITH_MAIN_FLOWS = range(4)
"""The methods, in the order in which they are tried."""
_LEAST_FLOWS = 0.0, 0.0, RARE_FLOW, 0.5

_TIE, _SOLVED_TIE = 2.0**-48, 2.0**-43
_SWEEPS_PER_LOOK, _FEW_SWEEPS, _SWEEPS_PER_POLICY = 5, 40, 6
_SWEEPS_PER_ELIMINATION, _MOST_KRYLOV_STEPS, _MOST_SWEEPS = 8, 60, 4000
_ROUGH_REDUCTION, _USEFUL_REDUCTION, _MOST_STRICT = 1e-2, 0.1, 1e-4
_QUICK_PAIR = 0.7
"""While a sweep each way shrinks the change this much, sweeps gain more than BiCGSTAB would."""
_FIRST_DAMPING = 1 / 64
"""A poor policy can take for ever to leave. So while policies change, each is followed only for
about one over the damping's steps, which shrinks from round to round."""


@loop
def _sweep(
    component: Component,
    constants: Floats,
    w: Floats,
    policy: Array,
    ceiling: float,
    margin: float,
    is_backwards: bool,
) -> tuple[float, float, int]:
    """In place. A row takes over only by more than `margin`, and only if it could at w = `ceiling`.

    Returns the largest change, the largest |w|, and the number of switches.
    """
    change, size, switches, starts = 0.0, 0.0, 0, component.row_starts
    for turn in range(len(w)):
        state = np.uint32(len(w) - 1 - turn if is_backwards else turn)
        own = policy[state]
        best = constants[np.uint32(own)] + flow_of(component, own, w)
        first, stop = starts[state], starts[state + np.uint32(1)]
        if stop - first > 1:
            needed = best + margin + _TIE * (abs(best) + abs(constants[np.uint32(own)]))
            for row in range(first, stop):
                constant = constants[np.uint32(row)]
                if row != own and constant + ceiling > needed:
                    value = constant + flow_of(component, row, w)
                    if value > needed:
                        policy[state], best, needed = row, value, value
            switches += policy[state] != own
        change, size = max(change, abs(best - w[state])), max(size, abs(best))
        w[state] = best
    return change, size, switches


@inlined
def _dot(left: Floats, right: Floats) -> float:
    total = 0.0
    for node in range(len(left)):
        total = add_in_any_order(total, left[node] * right[node])
    return total


@inlined
def _largest(w: Floats) -> float:
    largest = 0.0
    for node in range(len(w)):
        largest = max(largest, abs(w[node]))
    return largest


@inlined
def _has_rare_flows(component: Component, size: int) -> bool:
    for flow in component.flows[: component.edge_starts[component.row_starts[size]]]:
        if flow < RARE_FLOW:
            return True
    return False


@loop
def _preconditioned(
    component: Component,
    factors: Factors,
    policy: Array,
    damping: float,
    x: Floats,
    step: Floats,
    effect: Floats,
) -> None:
    for node in range(len(x)):
        step[node] = x[node]
    substitute(factors, step)
    for node in range(len(x)):
        effect[node] = (1 + damping) * step[node] - flow_of(component, policy[node], step)


@loop
def _bicgstab(
    component: Component,
    factors: Factors,
    constants: Floats,
    w: Floats,
    policy: Array,
    damping: float,
    goal: float,
    reduction: float,
) -> int:
    """Bring the policy's residual down to `goal`, or by `reduction`, and count the steps taken.

    The count is negative, and w is left as it was, if that made no headway.
    """
    size, spare = len(w), component.spare
    residual, shadow, change = spare[0, :size], spare[1, :size], spare[2, :size]
    direction, effect = spare[3, :size], spare[4, :size]
    step, other = spare[5, :size], spare[6, :size]
    for node in range(size):
        left = constants[policy[node]] + flow_of(component, policy[node], w) - w[node]
        residual[node] = direction[node] = left
        shadow[node], change[node] = left * (1 + node % 7 / 7), 0.0
    first = now = _largest(residual)
    overlap, steps = _dot(shadow, residual), 0
    while now > max(goal, reduction * first) and steps < _MOST_KRYLOV_STEPS:
        _preconditioned(component, factors, policy, damping, direction, step, effect)
        alpha = overlap / _dot(shadow, effect)
        for node in range(size):
            change[node] += alpha * step[node]
            residual[node] -= alpha * effect[node]
        _preconditioned(component, factors, policy, damping, residual, step, other)
        square = _dot(other, other)
        omega = _dot(other, residual) / square if square else 0.0
        for node in range(size):
            change[node] += omega * step[node]
            residual[node] -= omega * other[node]
        earlier, overlap = overlap, _dot(shadow, residual)
        beta = overlap / earlier * alpha / omega
        for node in range(size):
            direction[node] = residual[node] + beta * (direction[node] - omega * effect[node])
        now, steps = _largest(residual) + 0 * overlap, steps + 1
    if not now <= max(goal, _USEFUL_REDUCTION * first):
        return -steps - 1
    for node in range(size):
        w[node] += change[node]
    return steps


@loop
def approximate(
    component: Component,
    factors: Factors,
    constants: Floats,
    w: Floats,
    policy: Array,
    share: float,
    enough: float,
    method: int,
    last_method: int,
) -> int:
    """Improve w and the policy until changes are below `enough`, or `share` of the largest |w|.

    Returns the method that worked, or −1 if none did, up to `last_method`.
    """
    size, earlier, sweeps = 1e300, np.inf, 0
    while method == SWEEPING:
        change, size, _ = _sweep(component, constants, w, policy, 2 * size, enough / 4, False)
        goal, sweeps = max(enough, share * size), sweeps + 1
        if change <= goal:
            return method
        if sweeps % _SWEEPS_PER_LOOK == 0:
            is_quick = log(earlier / change) * _FEW_SWEEPS > log(change / goal) * _SWEEPS_PER_LOOK
            method, earlier = SWEEPING if is_quick else ELIMINATING, change
    switches, damping, strictness = sweeps, _FIRST_DAMPING * (sweeps > 0), 0.5
    while sweeps < _MOST_SWEEPS:
        while not factorize(
            component, policy, factors, _LEAST_FLOWS[method], damping * (method == WITH_MAIN_FLOWS)
        ):
            method += 1
            method += method == WITHOUT_RARE_FLOWS and not _has_rare_flows(component, len(w))
            if method > last_method:
                return -1
        sweeps, goal = sweeps + _SWEEPS_PER_ELIMINATION, 0.0
        if method == ELIMINATING:
            for node in range(len(w)):
                w[node] = constants[policy[node]]
            substitute(factors, w)
        else:
            goal, used = max(enough, share * _largest(w)), damping * (method == WITH_MAIN_FLOWS)
            reduction = _ROUGH_REDUCTION if switches or used else share
            steps = _bicgstab(
                component, factors, constants, w, policy, used, goal * strictness, reduction
            )
            sweeps += 2 * abs(steps)
            damping = max(8 * damping, _FIRST_DAMPING / 64) if steps < 0 else damping / 4
        margin, switches = max(enough / 4, _SOLVED_TIE * _largest(w)), 0
        earlier = previous = np.inf
        for turn in range(_MOST_SWEEPS):
            change, size, count = _sweep(
                component, constants, w, policy, 1e300, margin, turn % 2 == 1
            )
            sweeps, switches = sweeps + 1, switches + count
            is_quick = method != ELIMINATING and goal < change < _QUICK_PAIR * earlier
            if not is_quick and (not count or turn + 1 >= _SWEEPS_PER_POLICY):
                break
            earlier, previous = previous, change
        if change <= goal or (method == ELIMINATING and not switches):
            return method
        if not switches:  # a sweep adds up the residuals along a path, so they must be smaller
            strictness = max(strictness * goal / change, _MOST_STRICT)
    return -1
