"""The reports of `claims` and `prove`."""

from collections import Counter
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

from rich.console import Console
from rich.table import Table
from rich.text import Text
from typer import echo

import mvexact as mv
from mvexact.cli.terminal import print_json
from mvexact.io import model_to_plain

if TYPE_CHECKING:
    from mvexact.symbolic import Verdict


def report_claims(*, as_json: bool) -> None:
    claims = mv.theory.CLAIMS.values()
    if as_json:
        rows = [asdict(claim) | {"tightest_ratios": claim.tightest_ratios} for claim in claims]
        print_json({"claims": rows})
        return
    table = Table(show_lines=True)
    columns = ["source", "verdict", "checked", "tightest ratio"]
    for header in ["statement", *columns]:
        table.add_column(header, overflow="fold", max_width=None if header == "statement" else 16)
    for claim in claims:
        row = claim.row()
        note = f"\n{claim.note}" if claim.note else ""
        proved = "".join(f"\nproved: {lemma}" for lemma in claim.lemmas)
        statement = Text.assemble(
            (claim.name, "bold"), f"\n{claim.statement}", (note + proved, "dim")
        )
        table.add_row(statement, *(Text(row[column]) for column in columns))
    console = Console()
    (console if console.is_terminal else Console(width=140)).print(table)
    counts = Counter(claim.verdict for claim in claims)
    echo("; ".join(f"{verdict}: {count}" for verdict, count in counts.most_common()))


def report_verdict(verdict: "Verdict", *, as_json: bool, as_latex: bool) -> None:
    if as_json:
        print_json(_plain_verdict(verdict))
    else:
        echo(verdict.latex if as_latex else verdict.text)


def _plain_verdict(verdict: "Verdict") -> dict[str, Any]:
    fields = vars(verdict) | {"parts": list(map(_plain_verdict, verdict.parts))}
    if example := verdict.counterexample:
        models = {name: model_to_plain(model) for name, model in example.models.items()}
        shown = {"mdp": model_to_plain(example.mdp), "models": models}
        fields["counterexample"] = vars(example) | shown
    return fields
