"""The command that audits the estimators."""

from typing import Annotated

from typer import Exit, Option

import mvexact as mv
from mvexact.cli import options as o
from mvexact.cli.statuses import FAILED


def check(
    model: o.Model,
    reading: o.Reading,
    risk_aversion: o.RiskAversion = "0",
    policy: o.Policy = "uniform",
    behaviour: Annotated[
        str | None,
        Option(metavar="FILE", help="Also learn off policy from this one, given like --policy."),
    ] = None,
    exact: o.Exact = False,
    seed: o.Seed = 0,
    json: o.Json = False,
    csv: o.Csv = None,
    plot: o.Plot = None,
) -> None:
    """Check the estimators and identities against the exact answers."""
    from mvexact.cli import audits, inputs
    from mvexact.io.results_csv import write_csv
    from mvexact.model.policies import read_policy

    given = inputs.read_problem(model, reading, o.Timing(), exact)
    problem = given.with_policy(policy, risk_aversion)
    acting = None
    if behaviour is not None:
        other = given.with_policy(behaviour, risk_aversion)
        other.check_outputs([csv], plot)
        acting = read_policy(other.mdp, other.policy)
    problem.check_outputs([csv], plot)
    result = mv.evaluate(problem.mdp, problem.policy, problem.risk_aversion)
    audit = mv.estimators.audit(
        problem.mdp, problem.policy, problem.risk_aversion, behaviour=acting, seed=seed
    )
    if csv:
        write_csv(csv, audit.columns)
    if plot:
        mv.plots.save_audit(audit, plot)
    audits.report(problem, result, audit, seed, behaviour, as_json=json)
    if not audit.passed:
        raise Exit(FAILED)
