"""Commands about claims."""

from typing import Annotated

from typer import Argument, Exit

import mvexact as mv
from mvexact.cli import options as o
from mvexact.cli.statuses import FAILED, UNDECIDED


def prove(
    claim: Annotated[str, Argument(help='Such as "sigma2 <= nu2/(1 - gamma)**2".')],
    seed: o.Seed = 0,
    json: o.Json = False,
) -> None:
    """Prove or refute a claim about every finite MDP.

    It may use V, M, W, Vlam, J, nu2, eta, sigma2, gamma, lam and Rmax.
    """
    from mvexact.cli import claims

    verdict = mv.symbolic.prove(claim, seed=seed)
    claims.report_verdict(verdict, as_json=json)
    raise Exit({"proved": 0, "refuted": FAILED, "undecided": UNDECIDED}[verdict.verdict])


def claims(json: o.Json = False) -> None:
    """List the theory's claims, with verdicts and evidence."""
    from mvexact.cli.claims import report_claims

    report_claims(as_json=json)
