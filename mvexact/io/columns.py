"""Which column of a transition table holds what."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

from mvexact.arithmetic.systems import show
from mvexact.errors import InvalidFile
from mvexact.io.cells import fold, may_be_flags
from mvexact.io.csv_table import (
    CsvTable,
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
_REQUIRED = {
    "state": ("idstatefrom", "statefrom", "fromstate", "state", "from"),
    "action": ("idaction", "action"),
    "next_state": ("idstateto", "stateto", "tostate", "nextstate", "to"),
    "probability": ("probability", "prob"),
    "reward": ("reward",),
}
_SPELLINGS = _REQUIRED | {
    "outcome": ("idoutcome",),
    "terminated": ("terminated", "done", "terminal", "isterminal", "dones", "termination"),
}


class ColumnChoice:
    """The user's `columns=`, and the usual names for what it leaves open."""

    def __init__(self, given: Columns | None) -> None:
        if not isinstance(given, Mapping | None):
            raise InvalidFile(f"columns is {show(given)}; give a dict such as {{'reward': 'r'}}.")
        renamed: dict[str, Any] = dict(given or {})
        ignored = renamed.pop("ignore", [])
        self.ignored = list(ignored) if isinstance(ignored, list | tuple | set) else [ignored]
        self.renamed = {_our_name(ours): theirs for ours, theirs in renamed.items()}
        self.named: list[str] = [*self.renamed.values(), *self.ignored]
        if not all(isinstance(name, str) for name in self.named):
            raise InvalidFile(f"columns is {show(given)}; name each of the file's columns by text.")

    def header_in(self, text: str) -> tuple[Header, dict[str, int]]:
        """The header, and the position of each column that is read."""
        header = find_header(text, lambda names: self._matches(names) >= len(_REQUIRED))
        header = header or find_header(text, lambda names: self._matches(names) >= 2)
        if header is None:
            first = text.lstrip()[:200].partition("\n")[0]
            raise InvalidFile(
                f"no header was found, and the file begins with {show(first)}. Make "
                f"{','.join(STANDARD_HEADER)} its first line, or name its columns with columns= "
                "(--columns)."
            )
        place = f"the header on line {header.line}, {show(header.names)},"
        positions = [_position(name, header.names) for name in self.named]
        for name, position in zip(self.named, positions, strict=True):
            if position is None:
                raise InvalidFile(f"{place} has no column {show(name)}. Correct columns=.")
            if positions.count(position) > 1:
                raise InvalidFile(f"columns= names {show(name)} twice. Give it one meaning.")
        columns = self._find(header.names)
        if missing := [name for name in _REQUIRED if name not in columns]:
            raise InvalidFile(
                f"{place} has no column {' or '.join(missing)}. Add one, or say which it is with "
                "columns= (--columns)."
            )
        require_single(header.names, columns.values())
        return header, columns

    def unread(self, table: CsvTable, columns: dict[str, int]) -> list[str]:
        """The names of the other columns. One of flags may end episodes, so it is refused."""
        names = table.header.names
        dismissed = [_position(name, names) for name in self.ignored]
        titles, unread = _titles(names), []
        for column, cells in table.other_columns(columns.values()):
            name, numbers_rows = titles[column], is_index(names, column) and cells <= {"0", "1"}
            if may_be_flags(name, cells) and not numbers_rows and column not in dismissed:
                raise InvalidFile(
                    f"the column {show(name)} looks like true and false, so it may say which rows "
                    f"end the episode. Give columns={{'terminated': {show(name)}}} if it does, "
                    f"and columns={{'ignore': {show(name)}}} if not (--columns)."
                )
            if cells or names[column]:
                unread.append(name)
        return unread

    def _find(self, names: list[str]) -> dict[str, int]:
        taken = {name: _position(name, names) for name in self.named}
        free = ["" if column in taken.values() else name for column, name in enumerate(names)]
        given = {ours: at for ours, name in self.renamed.items() if (at := taken[name]) is not None}
        return find_columns(free, _SPELLINGS) | given

    def _matches(self, names: list[str]) -> int:
        return len(self._find(names).keys() & _REQUIRED.keys())


def _our_name(name: str) -> str:
    key = column_key(str(name))
    for ours, spellings in _SPELLINGS.items():
        if key in (ours, *spellings):
            return ours
    raise InvalidFile(
        f"columns has the key {show(name)}; choose among {', '.join(_SPELLINGS)} and ignore, "
        "and give the file's header as the value."
    )


def _titles(names: list[str]) -> list[str]:
    return [name or f"column {number}" for number, name in enumerate(names, 1)]


def _position(name: str, names: list[str]) -> int | None:
    """The column with this name: as written, or else whatever its case and spaces."""
    titles = _titles(names)
    if name in titles:
        return titles.index(name)
    return next((at for at, title in enumerate(titles) if fold(title) == fold(name)), None)
