"""The report of `check`."""

from collections import Counter
from dataclasses import asdict
from textwrap import fill

from typer import echo

from mvexact.arithmetic.systems import Scalar
from mvexact.cli import evaluations
from mvexact.cli.inputs import Problem
from mvexact.cli.settings import print_settings
from mvexact.cli.terminal import print_json, print_table, printable
from mvexact.core.evaluation import Evaluation
from mvexact.core.quantities import QUANTITIES
from mvexact.estimators import Audit, Row
from mvexact.plots.digits import decimal


def report(
    problem: Problem,
    result: Evaluation,
    audit: Audit,
    seed: int,
    behaviour: str | None,
    *,
    as_json: bool,
) -> None:
    if as_json:
        fields = evaluations.evaluation_fields(
            problem, result, *evaluations.collect(result, list(QUANTITIES))
        )
        verdict = {"passed": audit.passed, "false_alarm_rate": audit.false_alarm_rate, "seed": seed}
        checks = {"checks": [asdict(row) for row in audit.rows], "method": audit.notes}
        print_json(fields | {"behaviour": behaviour} | verdict | checks)
        return
    print_settings(problem)
    evaluations.print_scalars(result, evaluations.collect(result, evaluations.SCALARS)[0])
    rows = [
        (
            row.name,
            row.quantity,
            _cell(row.estimate, 6),
            _cell(row.target, 6),
            _cell(row.standard_error, 2),
            _detectable(row),
            row.verdict.upper() if row.verdict == "failed" else row.verdict,
        )
        for row in audit.rows
    ]
    print_table(
        rows,
        ["check", "numbers", "estimate", "exact", "std. error", "would catch", "verdict"],
        range(2, 6),
    )
    details = [f"{row.name}: {row.detail}" for row in audit.rows if row.verdict != "passed"]
    if behaviour is not None:
        details.append(f"The off-policy rows learn from the behaviour {behaviour}.")
    for line in [*details, *audit.notes]:
        echo(fill(printable(line), 100, subsequent_indent="  "))
    counts = Counter(passed=0, failed=0, skipped=0)
    counts.update(row.verdict for row in audit.rows)
    tally = ", ".join(f"{count} {verdict}" for verdict, count in counts.items())
    echo(f"\nChecks: {tally} (seed {seed}).")


def _detectable(row: Row) -> str:
    """As a share of the exact value, where that is one worth reading."""
    error, size = row.detectable_error, abs(float(row.target or 0)) if row.standard_error else 0
    if error == 0:
        return "any"
    if error is None or not size:
        return _cell(error, 2)
    return f"{_cell(error, 2)} ({100 * error / size:.2g}%)"


def _cell(value: Scalar | None, digits: int) -> str:
    return "" if value is None else decimal(value, digits)
