"""One strongly connected component, in compact arrays of plain floats.

A state's steps to itself are folded into its rows, and all else that a row loses is its leak.
"""

from typing import NamedTuple

import numpy as np

from mvexact.arithmetic.floating.balls import fma
from mvexact.arithmetic.systems import Array, Floats
from mvexact.compiled import inlined

RARE_FLOW = 0.02
"""Flows below this share of their row may be left out of an elimination that would fill in."""


class Component(NamedTuple):
    """Arrays with room for the largest component. Rows and states are numbered within it."""

    row_starts: Array
    edge_starts: Array
    columns: Array
    flows: Floats
    leaks: Floats
    spare: Floats
    """Vectors for iteration."""


@inlined
def flow_of(component: Component, row: int, w: Floats) -> float:
    total, starts = 0.0, component.edge_starts
    for k in range(np.uint32(starts[np.uint32(row)]), np.uint32(starts[np.uint32(row + 1)])):
        total = fma(component.flows[k], w[np.uint32(component.columns[k])], total)
    return total
