"""Which components can be solved at the same time."""

from itertools import pairwise

import numpy as np

from mvexact.arithmetic.systems import Array
from mvexact.compiled import loop
from mvexact.linalg.graphs import Components

_WORTH_THREADS, _WORTH_A_THREAD = 30_000, 1_500
"""Outcomes in components with cycles: in all but the largest, and in one thread's share."""


def outcome_counts(starts: Array, components: Components) -> Array:
    """Of each component; 0 for a single state, which costs next to nothing."""
    counts = np.zeros(len(components.bounds) - 1, dtype=np.int64)
    _count_outcomes(starts, components.order, components.bounds, counts)
    return counts


def phases(
    starts: Array, successors: Array, components: Components, counts: Array, threads: int
) -> list[list[Array]]:
    """Each phase is shares of the components, which lead only to earlier phases and to themselves.

    A component's result depends only on those that it leads to, so not on the number of cores.
    """
    if threads == 1 or counts.sum() - counts.max() < _WORTH_THREADS:
        return [[np.arange(len(counts))]]
    levels = np.zeros(len(counts), dtype=np.int64)
    _find_levels(starts, successors, *components, levels)
    # NumPy sorts the narrowest integers in linear time.
    order = np.argsort(levels.astype(np.min_scalar_type(levels.max())), kind="stable")
    bounds, work = np.append(0, np.bincount(levels).cumsum()), np.append(0, counts[order].cumsum())
    is_shared = (np.diff(work[bounds]) >= 2 * _WORTH_A_THREAD) & (np.diff(bounds) > 1)
    found, done = [], 0
    for level in np.flatnonzero(is_shared):
        first, stop = bounds[level : level + 2]
        shares = min(threads, stop - first, (work[stop] - work[first]) // _WORTH_A_THREAD)
        middles = (work[first:stop] + work[first + 1 : stop + 1]) / 2
        cuts = first + np.searchsorted(middles, np.linspace(work[first], work[stop], shares + 1))
        found += [[order[done:first]], [order[a:b] for a, b in pairwise(cuts)]]
        done = stop
    return [*found, [order[done:]]]


@loop
def _count_outcomes(starts: Array, order: Array, bounds: Array, counts: Array) -> None:
    for index in range(len(counts)):
        if bounds[index + 1] - bounds[index] > 1:
            for state in order[bounds[index] : bounds[index + 1]]:
                counts[index] += starts[state + 1] - starts[state]


@loop
def _find_levels(
    starts: Array, successors: Array, labels: Array, order: Array, bounds: Array, levels: Array
) -> None:
    """Components with cycles get odd levels, each above all that it leads to.

    Single states get the even levels between, where they may lead to each other.
    """
    for index in range(len(levels)):
        highest = 0
        for state in order[bounds[index] : bounds[index + 1]]:
            for k in range(starts[state], starts[state + 1]):
                highest = max(highest, levels[labels[successors[k]]])
        levels[index] = highest + highest % 2 + (bounds[index + 1] - bounds[index] > 1)
