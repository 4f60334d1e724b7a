"""Sparse elimination of one policy's rows, which never subtracts (Grassmann, Taksar and Heyman).

It takes the states that fill in least first, and stops where the rest would cost more than a few
sweeps. What it then leaves is the *core*: the same kind of system, on fewer states.
"""

from typing import NamedTuple

import numpy as np

from mvexact.arithmetic.systems import Array, Floats
from mvexact.compiled import inlined, loop
from mvexact.linalg.floating.components.component import Component

_LEAST_LEAK = 1e-40
"""A policy that never leaves gets a huge value in place of none, which the next policy mends."""
_WORK_PER_ENTRY, _LEAST_WORK = 16, 600_000
_MOST_GROWTH, _FREE_GROWTH = 1.5, 20_000
_FILL, _LEAST_ROOM, _MOST_ROOM = 24, 2**18, 2**26
_START, _LENGTH, _ROOM, _SOURCES, _SOURCE_COUNT, _PLACE, _ORDER, _LIVE, _ROW = range(9)


class Factors(NamedTuple):
    """Rows grow in one pool. Each state has a linked list of the rows that have stepped to it."""

    of_states: Array
    pivots: Floats
    columns: Array
    entries: Floats
    links: Array
    """(2, room): a row, and the next link."""
    multipliers: Floats
    """Beside each link, once its state is eliminated; 0 if its row had gone before."""
    counts: Array
    """How many states are eliminated; and how many, if that is all of them with no damping."""

    @property
    def fill(self) -> int:
        """The entries of the upper factor, with its diagonal."""
        return int(self.counts[0] + self.of_states[:, _LENGTH].sum())

    def core(self) -> tuple[Array, tuple[Floats, Array, Array], Floats]:
        """The states that are left, their flows as compressed sparse rows, and their leaks."""
        is_left = self.of_states[:, _ROOM] >= 0
        firsts, lengths = self.of_states[is_left, _START], self.of_states[is_left, _LENGTH]
        starts = np.append(0, lengths.cumsum()).astype(np.int32)
        entries = np.arange(starts[-1]) + (firsts - starts[:-1]).repeat(lengths)
        columns = (is_left.cumsum(dtype=np.int32) - 1)[self.columns[entries]]
        rows = self.entries[entries], columns, starts
        return np.flatnonzero(is_left), rows, self.pivots[is_left]

    @staticmethod
    def with_room(states: int, edges: int) -> "Factors":
        entries = edges + min(_FILL * edges + _LEAST_ROOM, 8 * edges**2, _MOST_ROOM)
        columns, links = np.empty(entries, np.int32), np.empty((2, entries), np.int32)
        of_states, count = np.empty((states, 9), np.int32), np.zeros(2, np.int32)
        return Factors(
            of_states, np.empty(states), columns, np.empty(entries), links, np.empty(entries), count
        )


@inlined
def _link(factors: Factors, link: int, row: int, column: int) -> None:
    of = factors.of_states
    factors.links[0, link], factors.links[1, link] = row, of[column, _SOURCES]
    of[column, _SOURCES] = link
    of[column, _SOURCE_COUNT] += 1


@loop
def factorize(
    component: Component, policy: Array, factors: Factors, least_flow: float, damping: float
) -> bool:
    """With `damping` added to each leak, and flows below `least_flow` taken for leaks.

    False if it leaves a core; or runs out of room, and then no state counts as eliminated.
    Undamped factors of the last policy are kept.
    """
    size, of, pivots = len(policy), factors.of_states, factors.pivots
    columns, entries, links = factors.columns, factors.entries, factors.links
    is_same = factors.counts[1] == size and not damping
    for state in range(size if is_same else 0):
        is_same &= of[state, _ROW] == policy[state]
    if is_same:
        return True
    factors.counts[:], used, linked = 0, 0, 0
    for state in range(size):
        of[state, _SOURCES], of[state, _SOURCE_COUNT], of[state, _PLACE] = -1, 0, -1
        of[state, _LIVE], of[state, _ROW] = state, policy[state]
    for state in range(size):
        row, start = policy[state], used
        pivots[state] = component.leaks[row] + damping + _LEAST_LEAK  # until it is eliminated
        for k in range(component.edge_starts[row], component.edge_starts[row + 1]):
            column = component.columns[k]
            if column == state:
                continue
            if component.flows[k] < least_flow:
                pivots[state] += component.flows[k]
                continue
            if of[column, _PLACE] < start:
                of[column, _PLACE], columns[used], entries[used] = used, column, 0.0
                _link(factors, linked, state, column)
                used, linked = used + 1, linked + 1
            entries[of[column, _PLACE]] += component.flows[k]
        of[state, _START], of[state, _LENGTH], of[state, _ROOM] = start, used - start, used - start
    for state in range(size):
        of[state, _PLACE] = -1
    live, most_fill, work = size, 1, _WORK_PER_ENTRY * (used + size) + _LEAST_WORK
    turns, growth = 0, (_MOST_GROWTH - 1) * used + _FREE_GROWTH
    while live:
        kept, least_fill = 0, 2**62
        for turn in range(live):
            state = of[turn, _LIVE]
            first, length = of[state, _START], of[state, _LENGTH]
            fill = np.int64(length) * of[state, _SOURCE_COUNT]
            if fill > most_fill:
                of[kept, _LIVE], kept, least_fill = state, kept + 1, min(least_fill, fill)
                continue
            if fill * (size - turns) > work or growth < 0:
                factors.counts[0] = turns
                return False
            leak = pivot = pivots[state]
            for k in range(first, first + length):
                pivot += entries[k]
                of[columns[k], _SOURCE_COUNT] -= 1
            link = of[state, _SOURCES]
            while link >= 0:
                row, factors.multipliers[link] = links[0, link], 0.0
                start, count = of[row, _START], of[row, _LENGTH]
                if of[row, _ROOM] >= 0:
                    work -= count + length
                    if max(used + 2 * (count + length), linked + length) > len(columns):
                        return False
                    if count - 1 + length > of[row, _ROOM]:
                        for k in range(count):
                            columns[used + k], entries[used + k] = (
                                columns[start + k],
                                entries[start + k],
                            )
                        start, of[row, _START], of[row, _ROOM] = used, used, 2 * (count + length)
                        used += 2 * (count + length)
                    stop = start + count - 1
                    for k in range(start, stop + 1):
                        of[columns[k], _PLACE] = k
                    at = of[state, _PLACE]
                    share = factors.multipliers[link] = entries[at] / pivot
                    columns[at], entries[at], of[columns[stop], _PLACE] = (
                        columns[stop],
                        entries[stop],
                        at,
                    )
                    pivots[row] += share * leak
                    for k in range(first, first + length):
                        column = columns[k]
                        at = of[column, _PLACE]
                        if start <= at < stop and columns[at] == column:
                            entries[at] += share * entries[k]
                        elif column != row:
                            columns[stop], entries[stop] = column, share * entries[k]
                            _link(factors, linked, row, column)
                            stop, linked = stop + 1, linked + 1
                    of[row, _LENGTH], growth = stop - start, growth + count - (stop - start)
                link = links[1, link]
            pivots[state], of[state, _ROOM], of[turns, _ORDER] = pivot, -1, state
            turns, growth = turns + 1, growth + length
        if 8 * (live - kept) < live:
            most_fill = max(most_fill + 1 + most_fill // 3, least_fill)
        live, work = kept, work - live
    factors.counts[0], factors.counts[1] = size, 0 if damping else size
    return True


@loop
def substitute_forward(factors: Factors, w: Floats, left: bool) -> None:
    """Pass what is known of the eliminated states on to later ones and the core, in place."""
    of, links = factors.of_states, factors.links
    for turn in range(factors.counts[0]):
        state = of[turn, _ORDER]
        if left:
            w[state] /= factors.pivots[state]
            for k in range(of[state, _START], of[state, _START] + of[state, _LENGTH]):
                w[factors.columns[k]] += factors.entries[k] * w[state]
        else:
            link = of[state, _SOURCES]
            while link >= 0:
                w[links[0, link]] += factors.multipliers[link] * w[state]
                link = links[1, link]


@loop
def substitute_back(factors: Factors, w: Floats, left: bool) -> None:
    """Solve for the eliminated states in place, once the core is solved."""
    of, links = factors.of_states, factors.links
    for turn in range(factors.counts[0] - 1, -1, -1):
        state = of[turn, _ORDER]
        total = w[state]
        if left:
            link = of[state, _SOURCES]
            while link >= 0:
                total += factors.multipliers[link] * w[links[0, link]]
                link = links[1, link]
        else:
            for k in range(of[state, _START], of[state, _START] + of[state, _LENGTH]):
                total += factors.entries[k] * w[factors.columns[k]]
            total /= factors.pivots[state]
        w[state] = total


@loop
def substitute(factors: Factors, w: Floats) -> None:
    """From the policy's constants to its values, in place, if there is no core."""
    left = len(w) < 0  # a literal False would compile both halves once more
    substitute_forward(factors, w, left)
    substitute_back(factors, w, left)


def factorize_chain(
    starts: Array, columns: Array, flows: Floats, leaks: Floats, factors: Factors
) -> bool:
    """Of diag(leaks + row sums) − flows, from its sparse rows."""
    states, factors.counts[:] = np.arange(len(leaks), dtype=np.int32), 0
    rows = starts.astype(np.int32), columns.astype(np.int32), flows.copy(), leaks.copy()
    return factorize(Component(states, *rows, np.empty((0, 0))), states, factors, 0.0, 0.0)
