"""The command that audits the estimators."""

from typer import Exit

import mvexact as mv
from mvexact.cli import options as o
from mvexact.cli.statuses import FAILED


def check(
    model: o.Model,
    reading: o.Reading,
    risk_aversion: o.RiskAversion = "0",
    policy: o.Policy = "uniform",
    exact: o.Exact = False,
    seed: o.Seed = 0,
    json: o.Json = False,
    plot: o.Plot = None,
) -> None:
    """Check the estimators and identities against the exact answers."""
    from mvexact.cli import audits, inputs

    problem = inputs.read_problem(model, reading, exact)
    problem = problem.with_policy(policy, risk_aversion)
    problem.check_outputs(plot=plot)
    result = mv.evaluate(problem.mdp, problem.policy, problem.risk_aversion)
    audit = mv.estimators.audit(problem.mdp, problem.policy, problem.risk_aversion, seed=seed)
    if plot:
        mv.plots.save_audit(audit, plot)
    audits.report(problem, result, audit, seed, as_json=json)
    if not audit.passed:
        raise Exit(FAILED)
