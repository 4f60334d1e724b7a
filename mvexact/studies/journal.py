"""Finished runs on disk: a line of JSON that identifies the study, then a line for each run."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TextIO, TypeAlias

from mvexact.errors import InvalidFile
from mvexact.io.atomic import write_text

Block: TypeAlias = dict[str, list[Any]]
"""One run's rows, as columns."""


class Journal:
    """The results so far, by key. Each is handed to the operating system as soon as it is added."""

    def __init__(self, finished: dict[str, Block], file: TextIO | None = None) -> None:
        self.finished, self._file = finished, file

    def add(self, key: str, block: Block) -> None:
        self.finished[key] = block
        if self._file is not None:
            try:
                # A line begins with its break, so one that a kill cut short cannot spoil the next.
                self._file.write("\n" + json.dumps([key, block]))
                self._file.flush()
            except OSError as error:
                raise InvalidFile(f"cannot write {self._file.name}: {error.strerror}.") from None


@contextmanager
def open_journal(path: Path | None, identity: dict[str, str]) -> Iterator[Journal]:
    """The journal at `path`, made if absent, and refused if it is another study's."""
    if path is None:
        yield Journal({})
        return
    if not path.exists():
        write_text(path, json.dumps(identity))
    try:
        file = path.open("a+", encoding="utf-8", errors="replace")
    except OSError as error:
        raise InvalidFile(f"cannot open {path}: {error.strerror}. Choose another path.") from None
    with file:
        file.seek(0)
        _require_same(path, _parsed(file.readline()), identity)
        finished = {}
        for line in file:
            match _parsed(line):
                case [str(key), dict(block)]:
                    finished[key] = block
        yield Journal(finished, file)


def _parsed(line: str) -> Any:
    try:
        return json.loads(line)
    except (ValueError, RecursionError):
        return None


def _require_same(path: Path, found: Any, identity: dict[str, str]) -> None:
    if not isinstance(found, dict):
        raise InvalidFile(f"{path} is not a study's journal. Move it, or choose another path.")
    if changed := [name for name in identity | found if found.get(name) != identity.get(name)]:
        raise InvalidFile(
            f"{path} holds results from other settings ({', '.join(changed)} changed). "
            "Choose another path, or delete that file to start again."
        )
