"""One component in compact arrays, and its equation w = max(constant + flows·w) in plain floats.

A state's steps to itself are folded into its rows, and all else that a row loses is its leak.
Nothing here needs to be right: the proof measures whatever it proposes.
"""

from math import log
from typing import NamedTuple

import numpy as np

from mvexact.arithmetic.floating.balls import fma
from mvexact.arithmetic.systems import Array, Floats
from mvexact.compiled import inlined, loop
from mvexact.linalg.floating.bellman.factors import Factors, factorize, substitute

SWEEPING, STUCK_SWEEPING, ELIMINATING = range(3)
"""Methods. The second is for a component whose elimination has proved too dear."""

_TIE, _SOLVED_TIE = 2.0**-48, 2.0**-43
_SWEEPS_PER_LOOK, _FEW_SWEEPS = 8, 40
_MOST_POLICIES, _SWEEPS_PER_POLICY = 200, 6
_LEAST_WORK = 200_000


class Component(NamedTuple):
    """Arrays with room for the largest component. Rows and states are numbered within it."""

    row_starts: Array
    edge_starts: Array
    columns: Array
    flows: Floats
    leaks: Floats


@inlined
def flow_of(component: Component, row: int, w: Floats) -> float:
    total, starts = 0.0, component.edge_starts
    for k in range(np.uint32(starts[np.uint32(row)]), np.uint32(starts[np.uint32(row + 1)])):
        total = fma(component.flows[k], w[np.uint32(component.columns[k])], total)
    return total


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
    most_sweeps: int,
) -> int:
    """Improve w and the policy until changes are below `enough`, or that `share` of the largest |w|.

    It sweeps while that makes quick progress, and else iterates over policies with elimination.
    Returns the method that worked, or −1 if none would within the work of `most_sweeps` sweeps.
    """
    edges = component.edge_starts[component.row_starts[len(w)]] + len(w)
    most_work = most_sweeps * edges / 25 + 4 * _LEAST_WORK
    size, earlier, needed, sweeps = 1e300, np.inf, float(most_sweeps), 0
    while method != ELIMINATING:
        change, size, _ = _sweep(component, constants, w, policy, 2 * size, enough / 4, False)
        goal, sweeps = max(enough, share * size), sweeps + 1
        if change <= goal:
            return method
        if sweeps % _SWEEPS_PER_LOOK == 0:
            rate = log(earlier / change) / _SWEEPS_PER_LOOK
            needed, earlier = log(change / goal) / rate if rate > 0 else np.inf, change
            if method == SWEEPING and not needed < _FEW_SWEEPS:
                work = min(needed * edges / 4 + _LEAST_WORK, most_work / 2)
                method = (
                    ELIMINATING if factorize(component, policy, factors, work) else STUCK_SWEEPING
                )
            elif sweeps > most_sweeps or (sweeps > most_sweeps / 32 and not needed < most_sweeps):
                return -1
    for _ in range(_MOST_POLICIES):
        if not factorize(component, policy, factors, most_work):
            return -1
        for state in range(len(w)):
            w[state] = constants[policy[state]]
        substitute(factors, w)
        sweeps, margin = 0, enough / 4
        for value in w:
            margin = max(margin, _SOLVED_TIE * abs(value))
        while sweeps < _SWEEPS_PER_POLICY:
            if not _sweep(component, constants, w, policy, 1e300, margin, sweeps % 2 == 1)[2]:
                break
            sweeps += 1
        if not sweeps:
            return method
    return -1
