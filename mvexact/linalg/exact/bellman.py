"""The optimality equations in rationals, one strongly connected component at a time.

A state on no cycle takes one backup, and any other component policy iteration. At discount 1, to
rest is one more action, which pays 0 and ends the run. A policy that ends then leads only to others
that do, unless some cycle gains.
"""

from collections.abc import Callable
from itertools import pairwise
from typing import Any

import numpy as np

from mvexact.arithmetic.exact.fields import ONE, ZERO
from mvexact.arithmetic.systems import Array, Mask
from mvexact.linalg.exact.elimination import Row
from mvexact.linalg.exact.rational_solvers import is_too_long
from mvexact.linalg.exact.transitions import FieldTransitions

REST = -1
_CHECKED_EVERY = 64


class _Unsolved(Exception):
    """A state has no value, or the answers grow too long."""


class ExactComponentSolver:
    def __init__(
        self, transitions: FieldTransitions, rewards: Array, discount: Any, resting: Mask
    ) -> None:
        """`resting` is (S, A): at discount 1, the actions that can go on paying 0 for ever."""
        self._transitions, self._resting = transitions, resting
        self._offsets, self._successors, self._flows = transitions.discounted_rows(discount)
        self._rewards = rewards.ravel().tolist()
        self._can_rest: list[bool] = np.asarray(resting.any(axis=1)).tolist()
        self._size, self._width = resting.shape
        self._values, self._choices = [ZERO] * self._size, [REST] * self._size
        rows = np.flatnonzero(np.diff(self._offsets))
        self._rows = rows.tolist()
        self._firsts = np.searchsorted(rows, self._width * np.arange(self._size + 1)).tolist()

    def solve(
        self, order: Array, bounds: Array, propose: Callable[[], Array | None]
    ) -> tuple[Array, Array] | None:
        """The optimal values and actions, given the components in order; None if it fails.

        `propose` gives a policy that ends, to start from on cycles. It may hold `REST`.
        """
        states, proposal = order.tolist(), None
        if len(bounds) <= self._size:
            if (actions := propose()) is None:
                return None
            rows = actions + self._width * np.arange(self._size)
            proposal = np.where(actions == REST, REST, rows).tolist()
        try:
            for first, stop in pairwise(bounds.tolist()):
                if proposal is None or stop - first == 1:
                    self._solve_state(states[first])
                else:
                    self._solve_component(states[first:stop], proposal)
                if not first % _CHECKED_EVERY and is_too_long(
                    self._values[states[first]], self._size - stop
                ):
                    raise _Unsolved
        except (_Unsolved, ZeroDivisionError):
            return None
        values, actions = np.array(self._values, dtype=object), np.array(self._choices)
        # Had only some of these rested, the others might lead back to them over steps that pay.
        resting = np.flatnonzero(self._can_rest)
        resting = resting[~values[resting].astype(bool)]
        actions[resting] = self._resting[resting].argmax(axis=1)
        return values, actions % self._width

    def _backup(self, row: int) -> Any:
        values, successors, flows = self._values, self._successors, self._flows
        total = self._rewards[row]
        for k in range(self._offsets[row], self._offsets[row + 1]):
            if value := values[successors[k]]:
                if flows[k] is not ONE:
                    value = flows[k] * value
                total = total + value if total else value
        return total

    def _solve_state(self, state: int) -> None:
        best, choice = ZERO if self._can_rest[state] else None, REST
        for row in self._rows[self._firsts[state] : self._firsts[state + 1]]:
            value, first, stop = self._backup(row), self._offsets[row], self._offsets[row + 1]
            if state in self._successors[first:stop]:
                staying = sum(
                    self._flows[k] for k in range(first, stop) if self._successors[k] == state
                )
                if staying == 1 and value <= 0:
                    continue
                value /= 1 - staying
            if best is None or value > best:
                best, choice = value, row
        if best is None:
            raise _Unsolved
        self._values[state], self._choices[state] = best, choice

    def _solve_component(self, states: list[int], proposal: list[int]) -> None:
        values, choices, is_stable = self._values, self._choices, False
        for state in states:
            choices[state] = proposal[state]
        while not is_stable:
            self._evaluate(states)
            is_stable = True
            for state in states:
                best, current = values[state], choices[state]
                if self._can_rest[state] and best < 0:
                    best, choices[state], is_stable = ZERO, REST, False
                for row in self._rows[self._firsts[state] : self._firsts[state + 1]]:
                    if row != current and (value := self._backup(row)) > best:
                        best, choices[state], is_stable = value, row, False

    def _evaluate(self, states: list[int]) -> None:
        """Raises ZeroDivisionError if the choices do not end."""
        for state in states:
            self._values[state] = ZERO
        states = [state for state in states if self._choices[state] != REST]
        places = {state: place for place, state in enumerate(states)}
        rows: list[Row] = []
        known = []
        for state in states:
            choice, row = self._choices[state], dict[int, Any]()
            for k in range(self._offsets[choice], self._offsets[choice + 1]):
                if (place := places.get(self._successors[k])) is not None:
                    row[place] = row[place] + self._flows[k] if place in row else self._flows[k]
            rows.append(row)
            known.append(self._backup(choice))
        if states:
            solved = self._transitions.resolvent_of(rows).solve(np.array(known, dtype=object))
            for state, value in zip(states, solved.tolist(), strict=True):
                self._values[state] = value
