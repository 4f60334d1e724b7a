"""Numbers, labels and tables as text. Nothing that a user wrote is read as markup."""

import json
from collections.abc import Iterable, Sequence
from fractions import Fraction
from typing import Any

from rich.console import Console
from rich.table import Table
from rich.text import Text
from typer import echo

from mvexact.arithmetic.systems import Scalar
from mvexact.io import to_plain
from mvexact.plots.digits import decimal

MAX_ROWS = 40
MAX_FRACTION_LENGTH, MAX_CELL_LENGTH = 200, 32
TABLE_DIGITS = 9
GAP = "..."
ABRIDGED = "Long tables are abridged; --json prints every state."

_UNBOUNDED_WIDTH = 1_000_000  # a number that wraps or is cut short reads as another number


def printable(value: Any) -> str:
    """Text with control characters spelled out, so that a label cannot drive the terminal."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in str(value))


def number(value: Scalar, digits: int = 12, bound: float = 0.0) -> str:
    """A float's digits, a fraction with its decimal, or an expression."""
    if isinstance(value, float):
        return decimal(value, digits, bound)
    if not isinstance(value, Fraction):
        return str(value)
    text = str(to_plain(value))
    if len(text) > MAX_FRACTION_LENGTH:
        return f"≈ {decimal(value, digits)} (--json prints all {len(text):,} characters)"
    return text if len(text) < 8 else f"{text} ≈ {decimal(value, digits)}"


def abridged(count: int) -> list[int | None]:
    """The rows to show of a long table; None marks the gap."""
    if count <= MAX_ROWS:
        return list(range(count))
    return [*range(10), None, *range(count - 10, count)]


def print_table(
    rows: Iterable[Sequence[Any]], headers: Sequence[str] = (), right: Iterable[int] = ()
) -> None:
    """Columns numbered in `right` are aligned to the right."""
    rows, right = list(rows), set(right)
    if not rows:
        return
    table = Table(box=None, pad_edge=False, show_header=bool(headers))
    for index, header in enumerate(headers or [""] * len(rows[0])):
        table.add_column(Text(printable(header)), justify="right" if index in right else "left")
    for row in rows:
        table.add_row(*(Text(printable(cell)) for cell in row))
    console = Console(width=_UNBOUNDED_WIDTH)
    with console.capture() as captured:
        console.print(table)
    echo("".join(f"{line.rstrip()}\n" for line in captured.get().splitlines()))


def print_json(fields: dict[str, Any]) -> None:
    echo(json.dumps(to_plain(fields)))
