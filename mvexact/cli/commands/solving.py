"""Commands that evaluate and optimise policies."""

from pathlib import Path
from typing import Annotated

from typer import Option

import mvexact as mv
from mvexact.cli import options as o


def evaluate(
    model: o.Model,
    reading: o.Reading,
    risk_aversion: o.RiskAversion = "0",
    policy: o.Policy = "uniform",
    exact: o.Exact = False,
    quantities: o.Quantities = None,
    tolerance: o.Tolerance = 1e-12,
    json: o.Json = False,
    latex: o.Latex = False,
    plot: o.Plot = None,
) -> None:
    """Print a policy's values, volatility and distributions."""
    from mvexact.cli import evaluations, inputs

    problem = inputs.read_problem(model, reading, exact)
    problem = problem.with_policy(policy, risk_aversion)
    problem.check_outputs(plot=plot)
    result = mv.evaluate(problem.mdp, problem.policy, problem.risk_aversion, tolerance=tolerance)
    if plot:
        mv.plots.save_evaluation(result, plot)
    evaluations.report(problem, result, quantities, as_json=json, as_latex=latex)


def optimize(
    model: o.Model,
    reading: o.Reading,
    risk_aversion: o.RiskAversion = "0",
    exact: o.Exact = False,
    output: Annotated[
        Path | None,
        Option("--output", "-o", metavar="FILE", help="Write the policy, for --policy to read."),
    ] = None,
    quantities: o.Quantities = None,
    tolerance: o.Tolerance = 1e-12,
    json: o.Json = False,
    latex: o.Latex = False,
    plot: o.Plot = None,
) -> None:
    """Find a globally optimal policy, and evaluate it."""
    from dataclasses import replace

    from mvexact.cli import evaluations, inputs

    problem = inputs.read_problem(model, reading, exact)
    problem = problem.with_policy("uniform", risk_aversion)
    problem.check_outputs([output], plot)
    best = mv.optimize(problem.mdp, problem.risk_aversion, tolerance=tolerance)
    if output:
        mv.save_policy(problem.mdp, best.policy, output)
    if plot:
        mv.plots.save_optimum(best, plot)
    problem = replace(problem, policy_name="optimal")
    evaluations.report(problem, best, quantities, as_json=json, as_latex=latex)


def frontier(
    model: o.Model,
    reading: o.Reading,
    exact: o.Exact = False,
    json: o.Json = False,
    plot: o.Plot = None,
) -> None:
    """List the optimal policies for every risk aversion."""
    from mvexact.cli import frontiers, inputs

    problem = inputs.read_problem(model, reading, exact)
    problem.check_outputs(plot=plot)
    front = mv.frontier(problem.mdp)
    if plot:
        mv.plots.save_frontier(front, plot)
    frontiers.report(problem, front, as_json=json)
