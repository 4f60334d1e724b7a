"""Commands about one policy's chain, and about the risk of what it earns."""

from typing import Annotated

from typer import Option

import mvexact as mv
from mvexact.cli import options as o


def chain(
    model: o.Model,
    reading: o.Reading,
    timing: o.Timing,
    policy: o.Policy = "uniform",
    risk_aversion: o.RiskAversion = "0",
    targets: Annotated[
        list[str] | None,
        Option("--target", metavar="LABEL", help="A state to hit; may be repeated."),
    ] = None,
    termination: Annotated[
        bool, Option("--termination", help="Count every end of the episode as a hit.")
    ] = False,
    exact: o.Exact = False,
    tolerance: o.Tolerance = 1e-12,
    json: o.Json = False,
    csv: o.Csv = None,
) -> None:
    """Print a policy's classes, periods, long-run distribution and hitting times.

    Only --policy optimal needs a discount. With --horizon, only a hit within it counts.
    """
    from mvexact.cli import chains, inputs

    problem = inputs.read_problem_with_policy(
        model, reading, timing, exact, policy, risk_aversion, needs_discount=False
    )
    problem.check_outputs([csv])
    result = mv.evaluate(problem.mdp, problem.policy, tolerance=tolerance, **vars(problem.timing))
    chains.report(problem, result, targets or [], termination, csv, as_json=json)


def risk(
    model: o.Model,
    reading: o.Reading,
    timing: o.Timing,
    policy: o.Policy = "uniform",
    risk_aversion: o.RiskAversion = "0",
    levels: Annotated[
        list[str] | None,
        Option(
            "--level",
            metavar="NUMBER",
            help="The worst share of the mass; may be repeated. Default: 0.05.",
        ),
    ] = None,
    width: Annotated[
        float | None,
        Option(
            metavar="NUMBER",
            help="The widest interval for the return. Default: none if its values are few, "
            "and else one that keeps the work brief.",
        ),
    ] = None,
    order: Annotated[
        str | None, Option(metavar="NUMBER", help="Add the semi-deviation of this order.")
    ] = None,
    sensitivity: Annotated[
        str | None,
        Option(metavar="NUMBER", help="Add the exponential utility; below 0 is risk-averse."),
    ] = None,
    exact: o.Exact = False,
    tolerance: o.Tolerance = 1e-12,
    json: o.Json = False,
    latex: o.Latex = False,
    plot: o.Plot = None,
) -> None:
    """Print the quantiles and CVaR of a policy's return and step reward."""
    from mvexact.cli import inputs, risks

    problem = inputs.read_problem_with_policy(model, reading, timing, exact, policy, risk_aversion)
    problem.check_outputs(plot=plot)
    result = mv.evaluate(problem.mdp, problem.policy, tolerance=tolerance, **vars(problem.timing))
    asked = risks.Asked(levels or ["0.05"], width, order, sensitivity)
    risks.report(problem, result, asked, plot, as_json=json, as_latex=latex)
