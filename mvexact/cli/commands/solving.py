"""Commands that evaluate and optimise policies."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

from typer import Option

import mvexact as mv
from mvexact.cli import options as o


def evaluate(
    model: o.Model,
    reading: o.Reading,
    timing: o.Timing,
    risk_aversion: o.RiskAversion = "0",
    policy: o.Policy = "uniform",
    exact: o.Exact = False,
    quantities: o.Quantities = None,
    tolerance: o.Tolerance = 1e-12,
    json: o.Json = False,
    latex: o.Latex = False,
    csv: o.Csv = None,
    plot: o.Plot = None,
) -> None:
    """Print a policy's values, volatility and distributions."""
    from mvexact.cli import evaluations, inputs
    from mvexact.core.tables import OF_THE_CHAIN

    names = evaluations.read_names(quantities)
    needs_discount = not (names and set(names) <= set(OF_THE_CHAIN))
    problem = inputs.read_problem_with_policy(
        model, reading, timing, exact, policy, risk_aversion, needs_discount
    )
    problem.check_outputs([csv], plot)
    result = mv.evaluate(
        problem.mdp,
        problem.policy,
        problem.risk_aversion,
        tolerance=tolerance,
        **vars(problem.timing),
    )
    if csv:
        evaluations.save_table(result, names, csv)
    if plot:
        mv.plots.save_evaluation(result, plot)
    evaluations.report(problem, result, names, as_json=json, as_latex=latex)


def optimize(
    model: o.Model,
    reading: o.Reading,
    timing: o.Timing,
    risk_aversion: o.RiskAversion = "0",
    max_volatility: Annotated[
        str | None,
        Option(metavar="NUMBER", help="Find the largest J with a volatility of at most this."),
    ] = None,
    exact: o.Exact = False,
    output: Annotated[
        Path | None,
        Option("--output", "-o", metavar="FILE", help="Write the policy, for --policy to read."),
    ] = None,
    quantities: o.Quantities = None,
    tolerance: o.Tolerance = 1e-12,
    json: o.Json = False,
    latex: o.Latex = False,
    csv: o.Csv = None,
    plot: o.Plot = None,
) -> None:
    """Find a globally optimal policy, and evaluate it. With --query, print the answer."""
    from mvexact.cli import evaluations, inputs, queries

    names = evaluations.read_names(quantities)
    problem = inputs.read_problem(model, reading, timing, exact)
    problem = problem.with_policy("uniform", risk_aversion)
    problem.check_outputs([output, csv], plot)
    best = mv.optimize(
        problem.mdp,
        problem.risk_aversion,
        max_volatility=max_volatility,
        tolerance=tolerance,
        **vars(problem.timing),
    )
    if csv:
        evaluations.save_table(best, names, csv)
    if output:
        mv.save_policy(problem.mdp, best.policy, output)
    if plot:
        mv.plots.save_optimum(best, plot)
    problem = replace(problem, policy_name="optimal", max_volatility=max_volatility)
    if (query := queries.answered_query(problem)) and not (names or latex):
        queries.report(problem, query, best, as_json=json)
    else:
        evaluations.report(problem, best, names, as_json=json, as_latex=latex)


def frontier(
    model: o.Model,
    reading: o.Reading,
    timing: o.Timing,
    exact: o.Exact = False,
    tolerance: o.Tolerance = 1e-12,
    json: o.Json = False,
    latex: o.Latex = False,
    csv: o.Csv = None,
    plot: o.Plot = None,
) -> None:
    """List the optimal policies for every risk aversion."""
    from mvexact.cli import frontiers, inputs
    from mvexact.io.results_csv import write_csv

    problem = inputs.read_problem(model, reading, timing, exact)
    problem.check_outputs([csv], plot)
    front = mv.frontier(problem.mdp, tolerance=tolerance, **vars(problem.timing))
    if csv:
        write_csv(csv, front.columns, segment=range(len(front.segments)))
    if plot:
        mv.plots.save_frontier(front, plot)
    frontiers.report(problem, front, as_json=json, as_latex=latex)
