"""Commands that evaluate and optimise policies."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

import mvexact as mv
from mvexact.cli import options as o

if TYPE_CHECKING:
    from mvexact.cli.inputs import Problem


@dataclass(frozen=True)
class Timing:
    """Which steps count, and how much."""

    horizon: Annotated[
        int | None, Option(metavar="STEPS", help="Count only so many steps. Needs no discount.")
    ] = None
    criterion: Annotated[
        str, Option(metavar="NAME", help="discounted, or average, which needs no discount.")
    ] = "discounted"

    def problem(
        self, model: str, reading: o.Reading, exact: bool, needs_discount: bool
    ) -> "Problem":
        from mvexact.cli.inputs import read_problem

        needs_discount &= self.horizon is None and self.criterion == "discounted"
        problem = read_problem(model, reading, exact, needs_discount=needs_discount)
        return replace(problem, horizon=self.horizon, criterion=self.criterion)

    def problem_with_policy(
        self,
        model: str,
        reading: o.Reading,
        exact: bool,
        policy: str,
        risk_aversion: str,
        needs_discount: bool,
    ) -> "Problem":
        """The policy in a file may bring a horizon, and then needs no discount either."""
        from mvexact.cli.inputs import lacks_discount

        is_file = policy not in ("uniform", "optimal")
        needs_discount |= policy == "optimal"
        problem = self.problem(model, reading, exact, needs_discount and not is_file)
        problem = problem.with_policy(policy, risk_aversion)
        is_discounted = problem.horizon is None and problem.criterion == "discounted"
        is_missing = not problem.has_discount and (problem.mdp.table.reward != 0).any()
        if needs_discount and is_discounted and is_missing:
            raise lacks_discount(model)
        return problem


def _keywords(problem: "Problem") -> dict[str, Any]:
    return {"horizon": problem.horizon, "criterion": problem.criterion}


def evaluate(
    model: o.Model,
    reading: o.Reading,
    timing: Timing,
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
    from mvexact.cli import evaluations
    from mvexact.core.tables import OF_THE_CHAIN

    names = evaluations.read_names(quantities)
    needs_discount = not (names and set(names) <= set(OF_THE_CHAIN))
    problem = timing.problem_with_policy(
        model, reading, exact, policy, risk_aversion, needs_discount
    )
    problem.check_outputs([csv], plot)
    result = mv.evaluate(
        problem.mdp,
        problem.policy,
        problem.risk_aversion,
        tolerance=tolerance,
        **_keywords(problem),
    )
    if csv:
        evaluations.save_table(result, names, csv)
    if plot:
        mv.plots.save_evaluation(result, plot)
    evaluations.report(problem, result, names, as_json=json, as_latex=latex)


def optimize(
    model: o.Model,
    reading: o.Reading,
    timing: Timing,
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
    from mvexact.cli import evaluations, queries

    names = evaluations.read_names(quantities)
    problem = timing.problem(model, reading, exact, needs_discount=True)
    problem = problem.with_policy("uniform", risk_aversion)
    problem.check_outputs([output, csv], plot)
    best = mv.optimize(
        problem.mdp,
        problem.risk_aversion,
        max_volatility=max_volatility,
        tolerance=tolerance,
        **_keywords(problem),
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
    timing: Timing,
    exact: o.Exact = False,
    json: o.Json = False,
    csv: o.Csv = None,
    plot: o.Plot = None,
) -> None:
    """List the optimal policies for every risk aversion."""
    from mvexact.cli import frontiers
    from mvexact.io.results_csv import write_csv

    problem = timing.problem(model, reading, exact, needs_discount=True)
    problem.check_outputs([csv], plot)
    front = mv.frontier(problem.mdp, **_keywords(problem))
    if csv:
        write_csv(csv, front.columns, segment=range(len(front.segments)))
    if plot:
        mv.plots.save_frontier(front, plot)
    frontiers.report(problem, front, as_json=json)
