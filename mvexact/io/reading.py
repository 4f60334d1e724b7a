"""What every reader does first and last: get the bytes, and put the file's name on an error."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from mvexact.errors import InvalidArgument, InvalidFile, LimitExceeded, MvexactError

MAX_FILE_BYTES = 2**30


@contextmanager
def blamed_on(path: Path) -> Iterator[None]:
    """Begin any error with the file's name."""
    try:
        yield
    except MvexactError as error:
        kind = InvalidFile if type(error) is InvalidArgument else type(error)
        raise kind(f"{path}: {error}") from None
    except OSError as error:
        raise InvalidFile(f"cannot read {path}: {error.strerror}. Check the path.") from None


def require_readable(path: Path) -> None:
    size = path.stat().st_size
    if not path.is_file():
        raise InvalidFile("it is not a regular file. Give a file's path.")
    if size > MAX_FILE_BYTES:
        raise LimitExceeded(
            f"it has {size:,} bytes, and the limit is {MAX_FILE_BYTES:,}. Pass arrays instead."
        )


def read_text(path: Path) -> str:
    """UTF-8 text, with every kind of line end as a newline."""
    require_readable(path)
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InvalidFile(
            f"line {line} has the byte {error.object[error.start]:#04x}, which is not UTF-8 text. "
            "Save the file as UTF-8, uncompressed (in Excel: CSV UTF-8)."
        ) from None
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise InvalidFile(f"line {line} has the byte 0x00, which is not text. Save it as UTF-8.")
    if not text or text.isspace():
        raise InvalidFile("the file is empty. Export it again.")
    return text
