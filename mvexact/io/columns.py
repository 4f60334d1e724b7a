"""Which column of a transition table, or of a log, holds what."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from heapq import nsmallest
from typing import Any, NamedTuple, TypeAlias

from mvexact.arithmetic.systems import show
from mvexact.errors import InvalidArgument
from mvexact.io.cells import fold, is_number, may_be_flags
from mvexact.io.csv_table import (
    Header,
    column_key,
    find_columns,
    find_header,
    is_index,
    require_single,
)

Columns: TypeAlias = Mapping[str, str | Sequence[str]]
"""From our name of a column to the file's, and from "ignore" to one or more of the file's."""

STANDARD_HEADER = "idstatefrom", "idaction", "idstateto", "probability", "reward"
_SPELLINGS = {
    "state": "idstatefrom statefrom fromstate state states from s",
    "action": "idaction action actions a",
    "next_state": "idstateto stateto tostate nextstate nextstates to next stateprime sprime",
    "probability": "probability probabilities prob probs p",
    "reward": "reward rewards r",
    "outcome": "idoutcome",
    "terminated": "terminated terminal terminals isterminal termination terminations done dones",
    "truncated": "truncated truncation truncations timeout timeouts",
}
# What a log that was grouped calls its counts. pandas leaves some under the name 0.
_WEIGHT = re.compile(r"prob.*|freq.*|(.*count|weight|visit|occurrence|total)s?|size|len|num|n|p|0")
_COUNTERS = "episode", "episodeid", "run", "step", "t", "time", "timestep"


class Layout(NamedTuple):
    """The columns that a kind of table must have, and those that it may."""

    required: tuple[str, ...]
    optional: tuple[str, ...]


TRANSITIONS = Layout(
    ("state", "next_state", "probability"), ("action", "reward", "terminated", "outcome")
)
LOG = Layout(("state", "next_state"), ("action", "reward", "terminated", "truncated"))
MATRIX = Layout((), ("reward",))


class ColumnChoice:
    """The user's `columns=`, and the usual names for what it leaves open."""

    def __init__(self, given: Columns | None, layout: Layout) -> None:
        if not isinstance(given, Mapping | None):
            raise InvalidArgument(
                f"columns is {show(given)}; give a dict such as {{'reward': 'r'}}."
            )
        self.layout = layout
        self.spellings = {x: _SPELLINGS[x].split() for x in (*layout.required, *layout.optional)}
        renamed: dict[str, Any] = dict(given or {})
        ignored = renamed.pop("ignore", [])
        self.ignored = list(ignored) if isinstance(ignored, list | tuple | set) else [ignored]
        self.renamed = {self._our_name(ours): theirs for ours, theirs in renamed.items()}
        self.named: list[str] = [*self.renamed.values(), *self.ignored]
        if not all(isinstance(name, str) for name in self.named):
            raise InvalidArgument(f"columns is {show(given)}; name each of the columns by text.")

    def _our_name(self, name: str) -> str:
        for ours, spellings in self.spellings.items():
            if column_key(str(name)) in (ours, *spellings):
                return ours
        raise InvalidArgument(
            f"columns has the key {show(name)}; choose among {', '.join(self.spellings)} and "
            "ignore, and give the table's header as the value."
        )

    def header_in(self, text: str) -> Header | None:
        """The line that names the required columns, or else one that tries to."""

        def is_complete(names: list[str]) -> bool:
            return self.find(names).keys() >= set(self.layout.required)

        def is_partial(names: list[str]) -> bool:
            # One letter may be a state of a matrix, which may have a column of rewards too.
            found = {x for x, at in self.find(names).items() if len(names[at]) > 1}
            return len((found | self.renamed.keys() if found else found) - {"reward"}) >= 2

        return find_header(text, is_complete) or find_header(text, is_partial)

    def positions(self, names: list[str], place: str) -> dict[str, int]:
        """The position of each column that is read. `place` names the header in a message."""
        positions = [_position(name, names) for name in self.named]
        for name, position in zip(self.named, positions, strict=True):
            if position is None:
                raise InvalidArgument(f"{place} has no column {show(name)}. Correct columns=.")
            if positions.count(position) > 1:
                raise InvalidArgument(f"columns= names {show(name)} twice. Give it one meaning.")
        columns = self.find(names)
        if missing := [name for name in self.layout.required if name not in columns]:
            raise InvalidArgument(
                f"{place} has no column {' or '.join(missing)}. Add one, or say which it is with "
                "columns=."
                + " If each row is one observed step, use MDP.from_samples."
                * (missing == ["probability"])
            )
        require_single(names, columns.values())
        return columns

    def unread(
        self, names: list[str], others: Iterable[tuple[int, set[str]]], read: Collection[str]
    ) -> list[str]:
        """The names of the other columns, given with their cells, unless one may matter."""
        titles, dismissed, unread, numeric = _titles(names), self.dismissed(names), [], []
        for column, cells in others:
            name = titles[column]
            is_known = self.layout is LOG and column_key(name) in _COUNTERS
            is_known |= self.layout is LOG and "terminated" in read and column_key(name) == "done"
            numbers_rows = is_index(names, column) and all(map(str.isdecimal, cells))
            if cells and not (column in dismissed or is_known or numbers_rows):
                self._require_harmless(name, cells, read)
                if self.layout is LOG and _holds_numbers(cells):
                    numeric.append(name)
            if cells or names[column]:
                unread.append(name)
        if numeric:
            raise InvalidArgument(
                f"the numbers in {numeric} would not be read, and may be part of the state, action "
                f"or reward. Merge them into that column, or give columns={{'ignore': {numeric}}}."
            )
        return unread

    def _require_harmless(self, name: str, cells: set[str], read: Collection[str]) -> None:
        if may_be_flags(name, cells):
            role, fault = "terminated", "looks like true and false, so it may end the episode"
        elif "reward" not in read and any(re.search(r"\d", cell) for cell in cells):
            role, fault = "reward", "holds numbers, and there is no column reward"
        elif "action" not in read:
            role, fault = "action", "would not be read, and there is no column action"
        elif self.layout is LOG and _WEIGHT.fullmatch(column_key(name)):
            raise InvalidArgument(
                f"the column {show(name)} would not be read: each row of a log counts once. If "
                f"that is right, give columns={{'ignore': {name!r}}}. A table of "
                "probabilities is no log, and is read as a model's file."
            )
        else:
            return
        raise InvalidArgument(
            f"the column {show(name)} {fault}. Give columns={{{role!r}: {name!r}}} to read it "
            f"so, or else columns={{'ignore': {name!r}}}."
        )

    def dismissed(self, names: list[str]) -> list[int | None]:
        """The positions of the columns that the user said to ignore."""
        return [_position(name, names) for name in self.ignored]

    def find(self, names: list[str]) -> dict[str, int]:
        taken = {name: _position(name, names) for name in self.named}
        free = ["" if column in taken.values() else name for column, name in enumerate(names)]
        given = {ours: at for ours, name in self.renamed.items() if (at := taken[name]) is not None}
        return find_columns(free, self.spellings) | given


def name_header(header: Header) -> str:
    return f"the header on line {header.line}, {show(header.names)},"


def _holds_numbers(cells: set[str]) -> bool:
    """Numbers sort before words, so the first few cells tell."""
    return any(map(is_number, nsmallest(20, cells)))


def _titles(names: list[str]) -> list[str]:
    return [name or f"column {number}" for number, name in enumerate(names, 1)]


def _position(name: str, names: list[str]) -> int | None:
    """The column with this name: as written, or else whatever its case and spaces."""
    titles = _titles(names)
    if name in titles:
        return titles.index(name)
    return next((at for at, title in enumerate(titles) if fold(title) == fold(name)), None)
