"""What the graph of a model's outcomes decides, in compiled loops that take linear time."""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from mvexact.arithmetic.systems import Array, frozen
from mvexact.compiled import kernel
from mvexact.linalg import closure

closed_part = kernel(closure.closed_part)


class Components(NamedTuple):
    """The strongly connected components, each before those that lead to it."""

    labels: Array
    """Each state's component."""
    order: Array
    """The states, component by component. Within one, a state tends to follow its successors."""
    bounds: Array
    """Where each component begins in `order`, and where the last ends."""

    @staticmethod
    def of(starts: Array, successors: Array) -> "Components":
        """From compressed sparse rows, cast to the one signature that is compiled."""
        columns = frozen(successors.astype(np.int32, copy=False)[:])
        return Components(*_tarjan(starts.astype(np.int64), columns))

    def stages(self, small: int) -> Iterator[tuple[Array, bool]]:
        """The states of each component above that size, and of each *run* of the others between.

        The flag marks a run.
        """
        labels, order, bounds = self
        is_large = np.diff(bounds) > small
        cuts = np.unique([0, len(order), *bounds[1:][is_large], *bounds[:-1][is_large]])
        for start, stop in pairwise(cuts.tolist()):
            members, is_run = order[start:stop], not is_large[labels[order[start]]]
            # A model's own order keeps neighbours close in memory.
            yield members if is_run else np.sort(members), is_run


@kernel
def _tarjan(starts: Array, successors: Array) -> tuple[Array, Array, Array]:
    size = len(starts) - 1
    components, order = np.full(size, -1, np.int32), np.empty(size, np.int32)
    bounds, lowest = np.zeros(size + 1, np.int32), np.zeros(size, np.int32)
    path, entered = np.empty(size, np.int32), np.empty(size, np.int32)
    edges, waiting = np.empty(size, np.int64), np.empty(size, np.int32)
    clock, count, placed, waits = 0, 0, 0, 0
    for root in range(size):
        if lowest[root]:
            continue
        depth, clock = 0, clock + 1
        path[0], edges[0], entered[0], lowest[root] = root, starts[root], clock, clock
        while depth >= 0:
            state, edge = np.uint32(path[depth]), np.uint64(edges[depth])
            stop, low = np.uint64(starts[state + np.uint32(1)]), lowest[state]
            while edge < stop:
                seen = lowest[np.uint32(successors[edge])]
                if not seen:
                    break
                low, edge = min(low, seen), edge + np.uint64(1)
            lowest[state] = low
            if edge < stop:
                edges[depth], successor = edge, successors[edge]
                depth, clock = depth + 1, clock + 1
                path[depth], edges[depth] = successor, starts[successor]
                entered[depth] = lowest[successor] = clock
                continue
            waiting[waits], waits = state, waits + 1
            if low == entered[depth]:
                first = waits - 1
                while first and lowest[waiting[first - 1]] >= low:
                    first -= 1
                for member in waiting[first:waits]:
                    components[member], lowest[member], order[placed] = count, size + 1, member
                    placed += 1
                waits, count = first, count + 1
                bounds[count] = placed
            depth -= 1
    return components, order, bounds[: count + 1]
