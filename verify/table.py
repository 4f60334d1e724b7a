"""The table of docs/claims.md. After editing a claim, run `python -m verify.table`."""

from pathlib import Path

from mvexact.io.atomic import write_text
from mvexact.theory.claims import CLAIMS

PAGE = Path(__file__).parent.parent / "docs" / "claims.md"
START = "<!-- The rest of this page is written by `python -m verify.table`. -->\n"


def current_page():
    def line(cells):
        escapes = str.maketrans({mark: f"\\{mark}" for mark in "|*<"})
        shown = (cell if cell.startswith("`") else cell.translate(escapes) for cell in cells)
        return f"| {' | '.join(shown)} |\n"

    rows = [claim.row() for claim in CLAIMS.values()]
    head = line(rows[0]) + line("---" for _ in rows[0])
    prose = PAGE.read_text(encoding="utf-8").partition(START)[0]
    return f"{prose}{START}\n{head}{''.join(line(row.values()) for row in rows)}"


def write_table():
    write_text(PAGE, current_page())


if __name__ == "__main__":
    write_table()
