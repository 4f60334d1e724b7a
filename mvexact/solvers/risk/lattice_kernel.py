"""One step back for laws on a lattice: each state's law is a mixture of shifted later ones."""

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
    """Fill `laws`. State s has the cells offsets[s] to offsets[s + 1], and moves starts[s] on.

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
