"""From a function that lists each step's outcomes to the table of the states that it reaches."""

import sys
from collections.abc import Callable, Hashable, Iterable, Sequence
from itertools import chain, islice
from typing import Any

import numpy as np

from mvexact.arithmetic.systems import Array, as_array, is_pandas, show
from mvexact.errors import InvalidModel, LimitExceeded
from mvexact.model.labelled import is_dict
from mvexact.model.nested import read_outcome
from mvexact.model.table import OutcomeTable
from mvexact.model.validation import in_natural_order, is_hashable
from mvexact.progress import progress

MAX_STATES = 1_000_000
_OUTCOMES_PER_STATE, _BYTES_PER_STATE = 10, 256
_OUTCOMES_BETWEEN_REPORTS = 4096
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
    search = _Search(starts, max_states)
    with progress(max_states, f"states found, of at most {max_states:,}") as report:
        search.run(step, actions if callable(actions) else _listed(actions, "actions is"), report)
    return search.table(sorts_actions=callable(actions))


class _Search:
    """Outcomes are kept in flat lists, since the loop must cost little more than `step` does."""

    def __init__(self, starts: list[Hashable], max_states: int) -> None:
        self.states, self.max_states = list(starts), max_states
        self.position = {state: at for at, state in enumerate(starts)}
        self.most_outcomes = _OUTCOMES_PER_STATE * max(max_states, MAX_STATES)
        self.offered: list[Sequence[Hashable]] = []
        """Each state's actions."""
        self.row_ends: list[int] = []
        """How many outcomes had been found after each of those."""
        self.columns: tuple[list[Any], list[int], list[Any]] = [], [], []
        self.endings: dict[int, Hashable] = {}
        """The successor of each terminated outcome, which is not explored."""

    def run(self, step: Any, actions: Any, report: Callable[[int], None]) -> None:
        states, position, endings = self.states, self.position, self.endings
        probabilities, successors, rewards = self.columns
        row_ends, is_function, due = self.row_ends, callable(actions), 0
        for state in states:
            offered = _listed(actions(state), "actions({}) gave", state) if is_function else actions
            self.offered.append(offered)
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
                        if len(outcome) == 3:
                            (probability, successor, reward), ended = outcome, False
                        else:
                            probability, successor, reward, ended = outcome
                        if ended is not False and ended is not True:
                            ended = read_outcome(outcome, _PLACE, state, action)[3]
                        at = position.get(successor)
                        if not probability and probability == 0:
                            continue
                    except (TypeError, ValueError):
                        read_outcome(outcome, _PLACE, state, action)
                        raise _not_a_number(probability, "probability") from None
                    if ended:
                        endings[len(rewards)], at = successor, -1
                    elif at is None:
                        at = position[successor] = len(states)
                        states.append(successor)
                    probabilities.append(probability)
                    successors.append(at)
                    rewards.append(reward)
                row_ends.append(len(rewards))
            if len(rewards) >= due:
                due = len(rewards) + _OUTCOMES_BETWEEN_REPORTS
                self._require_room()
                report(len(states))

    def _drawn(self, outcomes: Any, state: Hashable, action: Hashable) -> list[Any]:
        """The outcomes of a generator, which may have no end."""
        if not isinstance(outcomes, Iterable) or is_dict(outcomes):
            raise InvalidModel(
                f"step gave {show(outcomes)}; it must give a list of (probability, next state, "
                "reward, terminated), which is empty if the action is unavailable."
            )
        most = max(self.max_states, MAX_STATES)
        if len(drawn := list(islice(outcomes, most + 1))) > most:
            raise LimitExceeded(
                f"{_PLACE.format(show(state), show(action))} over {most:,} outcomes. Cut off the "
                "tail of its distribution, or raise max_states."
            )
        return drawn

    def _require_room(self) -> None:
        count, latest = len(self.states), self.states[-1]
        if count > self.max_states:
            found = f"over {self.max_states:,} states"
        elif len(self.columns[0]) > self.most_outcomes:
            found = f"over {self.most_outcomes:,} outcomes in {count:,} states"
        elif sys.getsizeof(latest) * count > _BYTES_PER_STATE * max(self.max_states, MAX_STATES):
            found = f"{count:,} states of up to {sys.getsizeof(latest):,} bytes"
        else:
            return
        raise LimitExceeded(
            f"the search has found {found}, the latest {show(latest)}, so the model may be "
            "infinite. Bound each part of the state, or raise max_states."
        )

    def table(self, sorts_actions: bool) -> tuple[OutcomeTable, list[Hashable], list[Hashable]]:
        probabilities, successors, rewards = self.columns
        if None in self.position:
            raise InvalidModel("step gave the next state None without terminated=True. Add that.")
        if not rewards:
            raise InvalidModel(f"the start {show(self.states[0])} has no outcomes. Give it some.")
        for outcome, label in self.endings.items():
            if label is not None:
                successors[outcome] = self.position.setdefault(label, len(self.position))
        self.states = list(self.position)
        self._require_room()
        ended = np.zeros(len(rewards), dtype=bool)
        ended[list(self.endings)] = True
        offered = list(chain.from_iterable(self.offered))
        actions = in_natural_order(offered) if sorts_actions else list(self.offered[0])
        states = in_natural_order(self.states)
        # The last entry is for the successor −1 of an outcome that names none.
        moved = np.append(_positions(self.states, states), -1)
        counts = np.diff(self.row_ends, prepend=0)
        origin = moved[: len(self.offered)].repeat(list(map(len, self.offered)))
        table = OutcomeTable.from_rows(
            (len(states), len(actions)),
            origin.repeat(counts),
            _positions(offered, actions).repeat(counts),
            _numbers(probabilities, "probability"),
            moved[np.fromiter(successors, int, len(successors))],
            _numbers(rewards, "reward"),
            ended,
        )
        return table, states, actions


def _listed(actions: Any, place: str, state: Hashable = None) -> tuple[Hashable, ...]:
    listed = tuple(actions) if hasattr(actions, "__iter__") and type(actions) is not str else None
    if listed is None or not is_hashable(listed) or len(set(listed)) < len(listed):
        raise InvalidModel(
            f"{place.format(show(state))} {show(actions)}; it must be a list of distinct labels, "
            "such as numbers, text or tuples."
        )
    return listed


def _positions(labels: list[Hashable], among: list[Hashable]) -> Array:
    if labels == among:
        return np.arange(len(labels))
    position = {label: at for at, label in enumerate(among)}
    return np.fromiter(map(position.__getitem__, labels), int, len(labels))


def _numbers(values: list[Any], name: str) -> Array:
    kinds = set(map(type, values))
    if any(issubclass(kind, list | tuple) for kind in kinds):
        raise _not_a_number(next(x for x in values if isinstance(x, list | tuple)), name)
    if kinds <= {float, np.float64}:
        return np.fromiter(values, float, len(values))
    return as_array(values, name) if np.ndarray not in kinds else np.fromiter(values, object)


def _not_a_number(value: Any, name: str) -> InvalidModel:
    return InvalidModel(
        f"step gave the {name} {show(value)}; it must be a number. An outcome is (probability, "
        "next state, reward, terminated)."
    )
