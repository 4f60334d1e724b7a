"""The actions that can go on for ever. Plain Python, so that small models compile nothing."""

import numpy as np

from mvexact.arithmetic.systems import Array, Mask


def closed_part(offsets: Array, successors: Array, states: int, chosen: Mask) -> Mask:
    """The largest subset of the chosen rows that lead only to states which have one of them."""
    width, kept = len(chosen) // states, chosen.copy()
    choices, ends = np.zeros(states, np.int32), np.zeros(states + 2, np.int64)
    rows = np.flatnonzero(chosen)
    for row in rows:
        choices[row // width] += 1
        for k in range(offsets[row], offsets[row + 1]):
            ends[successors[k] + 2] += 1
    ends = np.cumsum(ends)
    entering = np.empty(ends[-1], np.int32)
    for row in rows:
        for k in range(offsets[row], offsets[row + 1]):
            entering[ends[successors[k] + 1]] = row
            ends[successors[k] + 1] += 1
    lost, count = np.empty(states, np.int32), 0
    for state in range(states):
        lost[count] = state
        count += choices[state] == 0
    while count:
        count -= 1
        state = lost[count]
        for row in entering[ends[state] : ends[state + 1]]:
            if kept[row]:
                kept[row] = False
                choices[row // width] -= 1
                if choices[row // width] == 0:
                    lost[count], count = row // width, count + 1
    return kept
