"""From a function that lists each step's outcomes to the table of the states that it reaches."""

import struct
import sys
from collections.abc import Callable, Hashable, Iterable, Sequence
from enum import EnumType
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from mvexact.arithmetic.containers import is_pandas
from mvexact.arithmetic.systems import Array, as_array, show
from mvexact.errors import InvalidModel, LimitExceeded
from mvexact.model.labelled import is_dict
from mvexact.model.nested import read_outcome
from mvexact.model.table import OutcomeTable, distinct_codes
from mvexact.model.validation import in_natural_order, is_hashable
from mvexact.progress import progress

MAX_STATES = 1_000_000
_OUTCOMES_PER_STATE, _BYTES_PER_STATE = 10, 256
_BLOCK_OUTCOMES = 4096
_PLACE = "step({}, {}) gave"


def read_starts(initial: Any, start: Hashable | None) -> list[Hashable]:
    """The states that the search begins from."""
    if initial is None and start is not None and is_hashable(start):
        return [start]
    if start is None and (is_dict(initial) or is_pandas(initial)) and len(initial):
        return list(dict.fromkeys(initial.keys()))
    raise InvalidModel(
        f"start is {show(start)} and initial is {show(initial)}. Give either start=, one state "
        "such as a number, text or a tuple, or initial=, a dict from states to probabilities."
    )


def explore(
    step: Callable[[Any, Any], Any], actions: Any, starts: list[Hashable], max_states: int
) -> tuple[OutcomeTable, list[Hashable], list[Hashable]]:
    """The outcomes, states and actions that a breadth-first search finds."""
    if not callable(step):
        raise InvalidModel(f"step is {show(step)}; give a function of a state and an action.")
    if is_dict(actions):
        raise InvalidModel(
            f"actions is the dict {show(actions)}. Pass lambda state: actions[state] if it gives "
            "each state's actions, or list(actions) if its keys are the actions."
        )
    if not callable(actions) or isinstance(actions, EnumType):
        actions = _listed(actions, "actions is")
    search = _Search(starts, max_states)
    with progress(max_states, f"states found, of at most {max_states:,}") as report:
        search.run(step, actions, report)
    return search.table(actions)


class _Block(NamedTuple):
    """Some thousands of outcomes, in the order found."""

    row_ends: Array
    probability: Array
    successor: Array
    reward: Array


class _Search:
    """The loop must cost little more than `step` does, so it only appends to flat lists."""

    def __init__(self, starts: list[Hashable], max_states: int) -> None:
        self.states, self.max_states = list(starts), max_states
        self.position = {state: at for at, state in enumerate(starts)}
        self.room = max(max_states, MAX_STATES)
        """The number of states that the limits on outcomes and bytes allow for."""
        self.blocks: list[_Block] = []
        self.outcome_count = 0
        self.offered: list[Hashable] = []
        """Each state's actions in turn, if they are not the same for all."""
        self.offered_counts: list[int] = []
        self.endings: list[Hashable] = []
        """The successors of the terminated outcomes, which are not explored."""

    def run(self, step: Any, actions: Any, report: Callable[[int], None]) -> None:
        states, position, endings = self.states, self.position, self.endings
        lists: tuple[list[Any], ...] = [], [], [], []
        row_ends, probabilities, successors, rewards = lists
        offered, is_function = actions, callable(actions)
        for state in states:
            if is_function:
                offered = self._offer(actions(state), state)
            for action in offered:
                try:
                    outcomes = step(state, action)
                    if type(outcomes) is not list:
                        outcomes = self._drawn(outcomes, state, action)
                except Exception as error:
                    error.add_note(f"in step({show(state)}, {show(action)})")
                    raise
                for outcome in outcomes:
                    try:
                        if len(outcome) == 4:
                            probability, successor, reward, ended = outcome
                        else:
                            probability, successor, reward = outcome
                            ended = False
                        if not probability and probability == 0:
                            continue
                        if ended is not False and _ends(outcome, state, action):
                            endings.append(successor)
                            successors.append(-1)
                        elif (at := position.get(successor)) is not None:
                            successors.append(at)
                        elif successor is None:
                            raise _leads_nowhere(outcome, state, action)
                        else:
                            position[successor] = at = len(states)
                            successors.append(at)
                            states.append(successor)
                    except InvalidModel:
                        raise
                    except (TypeError, ValueError):
                        probability = read_outcome(outcome, _PLACE, state, action)[0]
                        raise _not_a_number(probability, "probability") from None
                    probabilities.append(probability)
                    rewards.append(reward)
                row_ends.append(len(rewards))
            if len(rewards) > _BLOCK_OUTCOMES or len(states) > self.max_states:
                self._store(lists)
                report(len(states))
        self._store(lists)

    def _store(self, lists: tuple[list[Any], ...]) -> None:
        """Move the lists into arrays, while they are still in the processor's cache."""
        row_ends, probabilities, successors, rewards = lists
        self.blocks.append(
            _Block(
                _packed(row_ends, "q") + self.outcome_count,
                _numbers(probabilities, "probability"),
                _packed(successors, "i"),
                _numbers(rewards, "reward"),
            )
        )
        self.outcome_count += len(rewards)
        for each in lists:
            each.clear()
        self._require_room()

    def _offer(self, actions: Any, state: Hashable) -> Sequence[Hashable]:
        listed = actions if type(actions) is range else _listed(actions, "actions({}) gave", state)
        self.offered += listed
        self.offered_counts.append(len(listed))
        return listed

    def _drawn(self, outcomes: Any, state: Hashable, action: Hashable) -> list[Any]:
        """The outcomes of a generator, which may have no end."""
        if not hasattr(outcomes, "__iter__") or isinstance(outcomes, dict):
            raise InvalidModel(
                f"{_PLACE.format(show(state), show(action))} {show(outcomes)}; it must give a list "
                "of (probability, next state, reward, terminated), which is empty if the action is "
                "unavailable."
            )
        drawn = list(islice(outcomes, self.room + 1))
        if len(drawn) > self.room:
            raise LimitExceeded(
                f"{_PLACE.format(show(state), show(action))} over {self.room:,} outcomes. Cut off "
                "the tail of its distribution, or raise max_states."
            )
        return drawn

    def _require_room(self) -> None:
        states, latest = len(self.states), self.states[-1]
        if states > self.max_states:
            found = f"over {self.max_states:,} states"
        elif self.outcome_count > _OUTCOMES_PER_STATE * self.room:
            found = f"over {_OUTCOMES_PER_STATE * self.room:,} outcomes in {states:,} states"
        elif sys.getsizeof(latest) * states > _BYTES_PER_STATE * self.room:
            found = f"{states:,} states of up to {sys.getsizeof(latest):,} bytes"
        else:
            return
        raise LimitExceeded(
            f"the search has found {found}, the latest {show(latest)}, so the model may be "
            "infinite. Bound each part of the state, or raise max_states."
        )

    def table(self, actions: Any) -> tuple[OutcomeTable, list[Hashable], list[Hashable]]:
        position, explored = self.position, len(self.states)
        if not self.outcome_count:
            raise InvalidModel(f"the start {show(self.states[0])} has no outcomes. Give it some.")
        row_ends, probability, successor, reward = map(_joined, zip(*self.blocks, strict=True))
        ended = successor < 0
        successor[ended] = [
            -1 if label is None else position.setdefault(label, len(position))
            for label in self.endings
        ]
        self.states += islice(position, explored, None)
        self._require_room()
        states, moved = in_natural_order(self.states)
        moved = np.append(moved, -1)  # for the successor −1 of an outcome that names none
        if callable(actions):
            seen, codes = distinct_codes(self.offered)
            actions, places = in_natural_order(seen)
            origin = moved[:explored].repeat(self.offered_counts)
            action = places[codes]
        else:
            origin = moved[:explored].repeat(len(actions))
            action = np.tile(np.arange(len(actions)), explored)
        counts = np.diff(row_ends, prepend=0)
        shape, columns = (len(states), len(actions)), (probability, moved[successor], reward, ended)
        table = OutcomeTable.from_runs(shape, origin * len(actions) + action, counts, *columns)
        return table, states, list(actions)


def _leads_nowhere(outcome: Any, state: Hashable, action: Hashable) -> InvalidModel:
    return InvalidModel(
        f"{_PLACE.format(show(state), show(action))} {show(outcome)}, with the next state None "
        "without terminated=True. Give one or the other."
    )


def _ends(outcome: Any, state: Hashable, action: Hashable) -> bool:
    if outcome[3] is True:
        hash(outcome[1])
        return True
    return False if outcome[3] is np.False_ else read_outcome(outcome, _PLACE, state, action)[3]


def _listed(actions: Any, place: str, state: Hashable = None) -> tuple[Hashable, ...]:
    listed = tuple(actions) if hasattr(actions, "__iter__") and type(actions) is not str else None
    if listed is None or not is_hashable(listed) or len(set(listed)) < len(listed):
        raise InvalidModel(
            f"{place.format(show(state))} {show(actions)}; it must be a list of distinct labels, "
            "such as numbers, text or tuples."
        )
    return listed


def _numbers(values: list[Any], name: str) -> Array:
    kinds = set(map(type, values))
    if kinds & {list, tuple}:
        raise _not_a_number(next(x for x in values if type(x) in (list, tuple)), name)
    if kinds <= {float, np.float64}:
        return _packed(values, "d")
    if kinds <= {int, float, bool, np.int64, np.float64, np.bool_}:
        return as_array(values, name)
    return np.fromiter(values, object, len(values))


def _packed(values: list[Any], code: str) -> Array:
    """An array of this C type. `struct` reads a list twice as fast as NumPy does."""
    return np.frombuffer(struct.pack(f"{len(values)}{code}", *values), code)


def _joined(blocks: Iterable[Array]) -> Array:
    """One array, in which no integer is rounded for standing beside a float."""
    filled = [block for block in blocks if len(block)]
    is_huge = any(x.dtype.kind in "iu" and abs(x).max() >= 2**53 for x in filled)
    return np.concatenate(filled, dtype=object if is_huge else None)


def _not_a_number(value: Any, name: str) -> InvalidModel:
    return InvalidModel(
        f"step gave the {name} {show(value)}; it must be a number. An outcome is (probability, "
        "next state, reward, terminated)."
    )
