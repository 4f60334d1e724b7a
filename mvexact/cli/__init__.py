"""Commands and terminal output."""

import io
import logging
import os
import sys
import traceback
from concurrent.futures import BrokenExecutor
from contextlib import suppress

from mvexact.cli.statuses import CLOSED_PIPE, UNFINISHED


def main() -> None:
    """The `mvexact` program. Whatever else goes wrong, only a failed check has status 1."""
    from mvexact.cli.app import app

    sys.set_int_max_str_digits(0)  # exact results are long; inputs have their own limit
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    notices = logging.getLogger("mvexact")
    notices.setLevel(logging.INFO)
    notices.addHandler(logging.StreamHandler())
    try:
        app(prog_name="mvexact")
    except SystemExit as stop:
        if isinstance(stop.__context__, BrokenPipeError):  # Typer and Rich make that status 1
            _give_up("", CLOSED_PIPE)
        raise
    except (OSError, MemoryError, BrokenExecutor) as error:
        _give_up(f"Error: the command could not finish: {str(error) or 'out of memory'}\n")
    except Exception:
        _give_up(traceback.format_exc())


def _give_up(message: str, status: int = UNFINISHED) -> None:
    with suppress(OSError):
        print(message, end="", file=sys.stderr, flush=True)
    # At exit Python would retry the output that failed, and replace the status with its own.
    for descriptor in 1, 2:
        os.dup2(os.open(os.devnull, os.O_WRONLY), descriptor)
    sys.exit(status)
