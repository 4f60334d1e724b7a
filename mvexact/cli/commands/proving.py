"""Commands about claims."""

import os
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

import mvexact as mv
from mvexact.cli import options as o
from mvexact.cli.statuses import FAILED, UNDECIDED
from mvexact.errors import InvalidArgument


def prove(
    claim: Annotated[
        str,
        Argument(help='Such as "V[b] - V == value[b](A)", or a file with one step to a line.'),
    ],
    free: Annotated[
        list[str] | None,
        Option(metavar="NAMES", help='Any number or function, as in "y, f(s), q(s,a)".'),
    ] = None,
    seed: o.Seed = 0,
    json: o.Json = False,
    latex: o.Latex = False,
) -> None:
    """Prove or refute a claim about every finite MDP, or each step of a derivation.

    \b
    quantities  V Q A M W X Vlam Qlam Alam var J nu2 eta sigma2
    others      gamma lam Rmax R pi psi
    operators   next(f) P(x) E(x) sum_a(x) value(x) value(x, c) mean(x)
                start(f) grad(x) abs(x)
    V[b] is V under a policy b, and V[@m] is V in a model m.
    """
    from mvexact.cli import claims

    # Every claim has a relation, and few file names do.
    is_file = not set(claim) & set("=<>≤≥")
    if is_file and not os.path.exists(claim):
        raise InvalidArgument(
            f"{claim!r} is neither a file nor a claim, which needs ==, <=, >=, < or >."
        )
    given = Path(claim) if is_file else claim
    verdict = mv.symbolic.prove(given, free=", ".join(free or ()), seed=seed)
    claims.report_verdict(verdict, as_json=json, as_latex=latex)
    raise Exit({"proved": 0, "refuted": FAILED, "undecided": UNDECIDED}[verdict.verdict])


def claims(json: o.Json = False) -> None:
    """List the theory's claims, with verdicts and evidence."""
    from mvexact.cli.claims import report_claims

    report_claims(as_json=json)
