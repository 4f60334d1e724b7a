"""What every reader does first and last: get the bytes, and put the file's name on an error."""

import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path

from mvexact.errors import InvalidArgument, InvalidFile, LimitExceeded, MvexactError

MAX_FILE_BYTES = 2**30

# How zip (so .npz and .xlsx), .npy, Arrow, Parquet, HDF5, MATLAB, gzip and pickle files begin.
_BINARY_FORMAT = re.compile(
    rb"PK\x03\x04|\x93NUMPY|ARROW1|PAR1|\x89HDF|MATLAB 5|\x1f\x8b|\x80[\x02-\x05]"
)
_WAYS_OUT = {
    suffix: way_out
    for suffixes, way_out in {
        ".npy .npz .mat .h5": "Load its arrays in Python, and pass them to MDP or MDP.from_chain",
        ".arrow .feather .parquet": "Open it with pandas, and write it with to_csv",
        ".xlsx .xls .ods": "Save the sheet as CSV",
        ".prism .pm .nm .jani .drn": "Read this one with from_prism and a query",
        ".gz .zip .bz2 .xz": "Unpack it first",
    }.items()
    for suffix in suffixes.split()
}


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
    _require_size(size)


def _require_size(size: int) -> None:
    if size > MAX_FILE_BYTES:
        raise LimitExceeded(
            f"it has over {MAX_FILE_BYTES:,} bytes, which is the limit. Pass arrays instead."
        )


def read_bytes(path: Path) -> bytes:
    """The content of a file or a pipe. The name - stands for the standard input."""
    is_standard_input = str(path) == "-"
    if not is_standard_input and not path.is_fifo():
        require_readable(path)
        return path.read_bytes()
    content = bytearray()
    with nullcontext(sys.stdin.buffer) if is_standard_input else path.open("rb") as pipe:
        while block := pipe.read(2**20):
            content += block
            _require_size(len(content))
    return bytes(content)


def read_text(path: Path, formats: str) -> str:
    """UTF-8 text, with every kind of line end as a newline. `formats` says what could be read."""
    content = read_bytes(path)
    if _BINARY_FORMAT.match(content):
        raise other_format(path, formats)
    try:
        text = content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        fault = f"line {line} has the byte {error.object[error.start]:#04x}, which is not UTF-8"
    else:
        text = text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text
        if not text or text.isspace():
            raise InvalidFile("the file is empty. Export it again.")
        if "\0" not in text:
            return text
        line = text.count("\n", 0, text.index("\0")) + 1
        fault = f"line {line} has the byte 0x00, which is not"
    if not may_be_table(path):
        raise other_format(path, formats)
    raise InvalidFile(f"{fault} text. Save the file as UTF-8 (in Excel: CSV UTF-8).")


def is_json(path: Path, text: str) -> bool:
    """By the name; or by the content, if it has no ending, as a pipe does not."""
    if path.suffix:
        return path.suffix.lower() == ".json"
    return re.match(r"\s*(\{|\[\s*[\[{\d])", text) is not None


def may_be_table(path: Path) -> bool:
    """Whether the name promises no other format."""
    return path.suffix.lower() in ("", ".csv", ".tsv", ".txt", ".json")


def other_format(path: Path, formats: str) -> InvalidFile:
    way_out = _WAYS_OUT.get(path.suffix.lower(), "Convert it to one of those")
    return InvalidFile(f"this is not a format that mvexact reads. It reads {formats}. {way_out}.")
