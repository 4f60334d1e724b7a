"""Finished runs on disk: a line of JSON that identifies the study, then a line for each run."""

import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from fractions import Fraction
from importlib.metadata import version
from pathlib import Path
from typing import Any, TextIO, TypeAlias

from mvexact.arithmetic.systems import show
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
                self._file.write("\n" + json.dumps([key, block], default=_written))
                self._file.flush()
            except OSError as error:
                raise InvalidFile(
                    f"cannot write {self._file.name}: {error.strerror}. Make room, and run the "
                    "study again to go on from the runs that it holds."
                ) from None


@contextmanager
def open_journal(path: Path, identity: dict[str, str]) -> Iterator[Journal]:
    """The journal at `path`, made if absent, and refused if it is another study's."""
    header = {"mvexact": version("mvexact"), "settings": identity}
    try:
        if not path.is_file():
            write_text(path, json.dumps(header))
        file = path.open("a+", encoding="utf-8", errors="replace")
    except OSError as error:
        raise InvalidFile(f"cannot open {path}: {error.strerror}. Choose another path.") from None
    try:
        file.seek(0)
        _require_same(path, _parsed(file.readline()), identity)
        finished = {}
        for line in file:
            match _parsed(line):
                case [str(key), dict(block)]:
                    finished[key] = block
        yield Journal(finished, file)
    finally:
        with suppress(OSError):  # closing retries a write whose failure has been reported
            file.close()


def _written(number: Fraction) -> dict[str, str]:
    """In hexadecimal, whose length Python does not limit."""
    return {"numerator": hex(number.numerator), "denominator": hex(number.denominator)}


def _fraction(read: dict[str, Any]) -> Any:
    match read:
        case {"numerator": str(numerator), "denominator": str(denominator)}:
            return Fraction(int(numerator, 16), int(denominator, 16))
    return read


def _parsed(line: str) -> Any:
    try:
        return json.loads(line, object_hook=_fraction)
    except (ValueError, ZeroDivisionError, RecursionError):
        return None


def _require_same(path: Path, header: Any, identity: dict[str, str]) -> None:
    match header:
        case {"mvexact": str(writer), "settings": dict(found)}:
            pass
        case {"the function": str()}:
            writer, found = "0.1.0", {}  # the one release whose journals do not name it
        case _:
            raise InvalidFile(f"{path} is not a study's journal. Move it, or choose another path.")
    way_out = "Choose another path, or move that file away to start again."
    if "mvexact" not in header or writer != version("mvexact"):
        raise InvalidFile(
            f"{path} was written by mvexact {show(writer)}, and this is {version('mvexact')}, "
            f"whose results can differ. {way_out}"
        )
    if changed := [name for name in identity | found if found.get(name) != identity.get(name)]:
        raise InvalidFile(
            f"{path} holds results from other settings ({', '.join(changed)} changed). {way_out}"
        )
