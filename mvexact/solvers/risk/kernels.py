"""The compiled loops behind the law of the return."""

import numpy as np

from mvexact.arithmetic.systems import Array, Floats
from mvexact.compiled import kernel

_CELLS_AT_ONCE = 2048


@kernel
def mix(
    starts: Array,
    next_states: Array,
    chances: Floats,
    shifts: Array,
    later: Floats,
    later_offsets: Array,
    offsets: Array,
    laws: Floats,
) -> None:
    """One step back on a lattice: fill `laws` with mixtures of shifted `later` ones.

    State s has the cells offsets[s] to offsets[s + 1], and the moves from starts[s] on.
    A move adds its chance times the next state's later law, `shift` cells into the state's own.
    """
    for state in range(len(starts) - 1):
        cells = offsets[state + 1] - offsets[state]
        # A block of the sum stays in the fastest cache while all moves add to it.
        for low in range(0, cells, _CELLS_AT_ONCE):
            high = min(low + _CELLS_AT_ONCE, cells)
            for cell in range(offsets[state] + low, offsets[state] + high):
                laws[np.uint64(cell)] = 0.0
            for move in range(starts[state], starts[state + 1]):
                origin, shift, chance = (
                    later_offsets[next_states[move]],
                    shifts[move],
                    chances[move],
                )
                first = max(low, shift)
                stop = min(high, shift + later_offsets[next_states[move] + 1] - origin)
                target, source = (
                    np.uint64(offsets[state] + first),
                    np.uint64(origin + first - shift),
                )
                for k in range(stop - first):
                    laws[target + np.uint64(k)] += chance * later[source + np.uint64(k)]


@kernel
def visit_times(starts: Array, successors: Array, first_states: Array) -> tuple[Floats, Floats]:
    """The earliest and the latest time at which a run can be in each state of a graph.

    Both are infinite where no run comes, and the latest is so on or after a cycle.
    """
    size = len(starts) - 1
    earliest, latest, longest = np.full(size, np.inf), np.full(size, np.inf), np.zeros(size)
    queue, entries = np.empty(size, np.int64), np.zeros(size, np.int64)
    head, tail = 0, 0
    for state in first_states:
        earliest[state], queue[tail], tail = 0, state, tail + 1
    while head < tail:  # breadth first
        state, head = queue[head], head + 1
        for successor in successors[starts[state] : starts[state + 1]]:
            entries[successor] += 1
            if earliest[successor] == np.inf:
                earliest[successor], queue[tail], tail = earliest[state] + 1, successor, tail + 1
    head, tail = 0, 0
    for state in first_states:
        if entries[state] == 0:
            queue[tail], tail = state, tail + 1
    while head < tail:  # Kahn's topological order, which stops at the cycles
        state, head = queue[head], head + 1
        latest[state] = longest[state]
        for successor in successors[starts[state] : starts[state + 1]]:
            longest[successor] = max(longest[successor], longest[state] + 1)
            entries[successor] -= 1
            if entries[successor] == 0:
                queue[tail], tail = successor, tail + 1
    return earliest, latest
