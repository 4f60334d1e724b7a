"""Sparse elimination of one policy's rows, which never subtracts (Grassmann, Taksar and Heyman).

It takes the states that fill in least first, and stops where the rest would cost more than a few
sweeps. What it then leaves is the *core*: the same kind of system, on fewer states.
"""

from typing import NamedTuple

import numpy as np

from mvexact.arithmetic.systems import Array, Floats
from mvexact.compiled import inlined, loop
from mvexact.linalg.floating.components.component import Component
from mvexact.linalg.rows import gather_rows

_LEAST_LEAK = 1e-40
"""A policy that never leaves gets a huge value in place of none, which the next policy mends."""
_WORK_PER_ENTRY, _LEAST_WORK = 16, 600_000
_FREE_GROWTH = 20_000
"""The live entries may grow by half, and by this many more."""
_FILL, _LEAST_ROOM, _MOST_ROOM = 24, 2**18, 2**26
_START, _LENGTH, _ROOM, _SOURCES, _SOURCE_COUNT, _PLACE, _LIVE, _ROW = range(8)
_LOWER, _UPPER, _REUSABLE = range(3)


class Factors(NamedTuple):
    """While states are eliminated, rows grow in one pool, and each state has a linked list of the
    rows that have stepped to it. The factors are flat lists of terms, which stream from memory."""

    of_states: Array
    leaks: Floats
    columns: Array
    entries: Floats
    links: Array
    """(room, 2): a row, and the next link."""
    pivots: Floats
    """1 in the core."""
    ends: Array
    """(2, room, 2): the row and the column of each term of the lower factor, and of the upper."""
    weights: Floats
    """(2, room): the term over its pivot."""
    counts: Array
    """The terms in each factor; and the states, if all were eliminated with no damping, else 0."""

    @property
    def fill(self) -> int:
        """The entries of the upper factor, with its diagonal."""
        return len(self.pivots) + int(self.counts[_UPPER])

    def core(self) -> tuple[Array, tuple[Floats, Array, Array], Floats]:
        """The states that are left, their flows as compressed sparse rows, and their leaks."""
        is_left = self.of_states[:, _ROOM] >= 0
        firsts, lengths = self.of_states[is_left, _START], self.of_states[is_left, _LENGTH]
        starts, entries = gather_rows(firsts, lengths)
        columns = (is_left.cumsum(dtype=np.int32) - 1)[self.columns[entries]]
        rows = self.entries[entries], columns, starts.astype(np.int32)
        return np.flatnonzero(is_left), rows, self.leaks[is_left]

    @staticmethod
    def with_room(states: int, edges: int) -> "Factors":
        room = edges + min(_FILL * edges + _LEAST_ROOM, 8 * edges**2, _MOST_ROOM)
        return Factors(
            np.empty((states, 8), np.int32),
            np.empty(states),
            np.empty(room, np.int32),
            np.empty(room),
            np.empty((room, 2), np.int32),
            np.empty(states),
            np.empty((2, room, 2), np.int32),
            np.empty((2, room)),
            np.zeros(3, np.int64),
        )


@inlined
def _add_term(factors: Factors, factor: int, row: int, column: int, weight: float) -> None:
    term = factors.counts[factor]
    factors.ends[factor, term, 0], factors.ends[factor, term, 1] = row, column
    factors.weights[factor, term], factors.counts[factor] = weight, term + 1


@inlined
def _link(factors: Factors, link: int, row: int, column: int) -> None:
    of = factors.of_states
    factors.links[link, 0], factors.links[link, 1] = row, of[column, _SOURCES]
    of[column, _SOURCES] = link
    of[column, _SOURCE_COUNT] += 1


@inlined
def _copy_rows(
    component: Component, policy: Array, factors: Factors, least_flow: float, damping: float
) -> int:
    """Into the pool, with one link for each entry. Returns their number."""
    of, leaks, entries, used = factors.of_states, factors.leaks, factors.entries, 0
    for state in range(len(policy)):
        of[state, _SOURCES], of[state, _SOURCE_COUNT], of[state, _PLACE] = -1, 0, -1
        of[state, _LIVE], of[state, _ROW], factors.pivots[state] = state, policy[state], 1.0
    for state in range(len(policy)):
        row, start = policy[state], used
        leaks[state] = component.leaks[row] + damping + _LEAST_LEAK
        for k in range(component.edge_starts[row], component.edge_starts[row + 1]):
            column = component.columns[k]
            if column == state:
                continue
            if component.flows[k] < least_flow:
                leaks[state] += component.flows[k]
                continue
            if of[column, _PLACE] < start:
                of[column, _PLACE], factors.columns[used], entries[used] = used, column, 0.0
                _link(factors, used, state, column)
                used += 1
            entries[of[column, _PLACE]] += component.flows[k]
        of[state, _START], of[state, _LENGTH], of[state, _ROOM] = start, used - start, used - start
    return used


@inlined
def _move_row(factors: Factors, row: int, to: int, room: int) -> None:
    of, columns, entries = factors.of_states, factors.columns, factors.entries
    start = of[row, _START]
    for k in range(of[row, _LENGTH]):
        columns[to + k], entries[to + k] = columns[start + k], entries[start + k]
    of[row, _START], of[row, _ROOM] = to, room


@inlined
def _bypass(factors: Factors, row: int, state: int, linked: int) -> int:
    """Replace a row's step to this state by the state's own steps. Returns the links in use."""
    of, columns, entries = factors.of_states, factors.columns, factors.entries
    start = of[row, _START]
    stop = start + of[row, _LENGTH] - 1
    for k in range(start, stop + 1):
        of[columns[k], _PLACE] = k
    at = of[state, _PLACE]
    share = entries[at] / factors.pivots[state]
    _add_term(factors, _LOWER, row, state, share)
    columns[at], entries[at], of[columns[stop], _PLACE] = columns[stop], entries[stop], at
    factors.leaks[row] += share * factors.leaks[state]
    for k in range(of[state, _START], of[state, _START] + of[state, _LENGTH]):
        column = columns[k]
        at = of[column, _PLACE]
        if start <= at < stop and columns[at] == column:
            entries[at] += share * entries[k]
        elif column != row:
            columns[stop], entries[stop] = column, share * entries[k]
            _link(factors, linked, row, column)
            stop, linked = stop + 1, linked + 1
    of[row, _LENGTH] = stop - start
    return linked


@inlined
def _has_room(factors: Factors, state: int, used: int, linked: int) -> bool:
    """Whether the pool and the links would do even if all rows that step here had to move."""
    of, link = factors.of_states, factors.of_states[state, _SOURCES]
    while link >= 0:
        used += 2 * (of[factors.links[link, 0], _LENGTH] + of[state, _LENGTH])
        linked, link = linked + of[state, _LENGTH], factors.links[link, 1]
    return bool(max(used, linked) <= len(factors.columns))


@loop
def factorize(
    component: Component, policy: Array, factors: Factors, least_flow: float, damping: float
) -> bool:
    """With `damping` added to each leak, and flows below `least_flow` taken for leaks.

    False if it leaves a core. Undamped factors of the last policy are kept.
    """
    size, of, links = len(policy), factors.of_states, factors.links
    columns, entries = factors.columns, factors.entries
    is_same = factors.counts[_REUSABLE] == size and not damping
    for state in range(size if is_same else 0):
        is_same &= of[state, _ROW] == policy[state]
    if is_same:
        return True
    factors.counts[:] = 0
    used = linked = _copy_rows(component, policy, factors, least_flow, damping)
    work, growth = _WORK_PER_ENTRY * (used + size) + _LEAST_WORK, used // 2 + _FREE_GROWTH
    live, most_fill = size, 1
    while live:
        kept, least_fill = 0, 2**62
        for turn in range(live):
            state = of[turn, _LIVE]
            first, length = of[state, _START], of[state, _LENGTH]
            fill = np.int64(length) * of[state, _SOURCE_COUNT]
            if fill > most_fill:
                of[kept, _LIVE], kept, least_fill = state, kept + 1, min(least_fill, fill)
                continue
            # No row is longer than `size`, which mostly spares the look at each.
            may_fit = max(used, linked) + 4 * size * of[state, _SOURCE_COUNT] <= len(columns)
            is_cheap = fill * (live - turn + kept) <= work and growth >= 0
            if not (is_cheap and (may_fit or _has_room(factors, state, used, linked))):
                return False
            pivot = factors.leaks[state]
            for k in range(first, first + length):
                pivot += entries[k]
                of[columns[k], _SOURCE_COUNT] -= 1
            for k in range(first, first + length):
                _add_term(factors, _UPPER, state, columns[k], entries[k] / pivot)
            factors.pivots[state], of[state, _ROOM], growth = pivot, -1, growth + length
            link = of[state, _SOURCES]
            while link >= 0:
                row, link = links[link, 0], links[link, 1]
                if of[row, _ROOM] >= 0:
                    count = of[row, _LENGTH]
                    if count - 1 + length > of[row, _ROOM]:
                        _move_row(factors, row, used, 2 * (count + length))
                        used += 2 * (count + length)
                    linked = _bypass(factors, row, state, linked)
                    work, growth = work - count - length, growth + count - of[row, _LENGTH]
        if 8 * (live - kept) < live:
            most_fill = max(most_fill + 1 + most_fill // 3, least_fill)
        live, work = kept, work - live
    factors.counts[_REUSABLE] = 0 if damping else size
    return True


@inlined
def _apply_terms(factors: Factors, factor: int, w: Floats, left: bool, backwards: bool) -> None:
    ends, weights, count = factors.ends[factor], factors.weights[factor], factors.counts[factor]
    for turn in range(count):
        term = np.uint64(count - 1 - turn if backwards else turn)
        row, column = np.uint32(ends[term, 0]), np.uint32(ends[term, 1])
        target, source = (column, row) if left else (row, column)
        w[target] += weights[term] * w[source]


@loop
def substitute_forward(factors: Factors, w: Floats, left: bool) -> None:
    """Pass what is known of the eliminated states on to later ones and the core, in place."""
    _apply_terms(factors, _UPPER if left else _LOWER, w, left, False)
    for state in range(len(w)):
        w[state] /= factors.pivots[state]


@loop
def substitute_back(factors: Factors, w: Floats, left: bool) -> None:
    """Solve for the eliminated states in place, once the core is solved."""
    _apply_terms(factors, _LOWER if left else _UPPER, w, left, True)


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
