"""Files that appear whole or not at all."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, TypeAlias

from mvexact.arithmetic.systems import show
from mvexact.errors import InvalidFile

PathLike: TypeAlias = str | os.PathLike[str]


def read_path(path: PathLike, call: str = "") -> Path:
    """A user's path, with ~ expanded. `call` shows the order of the arguments."""
    name = os.fspath(path) if isinstance(path, os.PathLike) else path
    if not isinstance(name, str) or not name or "\0" in name:
        order = f", as in {call}" if call else ""
        raise InvalidFile(f"the path is {show(path)}; give a file's name{order}.")
    return Path(os.path.expanduser(name))


@contextmanager
def open_atomically(path: PathLike) -> Iterator[BinaryIO]:
    """A binary file that replaces `path` when the block ends, unless the block raises.

    A rename would replace a read-only file too, so such a file is refused.
    """
    target = Path(os.path.realpath(read_path(path)))
    draft = target.parent / f".{secrets.token_hex(8)}.tmp"
    try:
        if target.exists() and not target.is_file():
            raise InvalidFile(f"cannot write {path}: it is not a regular file. Choose another.")
        if target.exists() and not (os.access(target, os.W_OK) and target.stat().st_mode & 0o222):
            raise InvalidFile(f"cannot write {path}: it is read-only. Choose another.")
        with draft.open("xb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)
    except OSError as error:
        raise InvalidFile(f"cannot write {path}: {error.strerror}. Choose another.") from None
    finally:
        with suppress(OSError):
            draft.unlink()


def write_text(path: PathLike, text: str) -> None:
    """Write UTF-8 atomically."""
    with open_atomically(path) as file:
        file.write(text.encode())
