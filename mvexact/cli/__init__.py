"""Commands and terminal output."""

import io
import logging
import sys


def main() -> None:
    """The `mvexact` program."""
    from mvexact.cli.app import app

    sys.set_int_max_str_digits(0)  # exact results are long; inputs have their own limit
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    notices = logging.getLogger("mvexact")
    notices.setLevel(logging.INFO)
    notices.addHandler(logging.StreamHandler())
    app(prog_name="mvexact")
