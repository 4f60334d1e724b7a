"""The commands. Each imports its work only when it runs, so that --help is quick."""

from collections.abc import Callable
from functools import wraps
from importlib import import_module
from pathlib import Path
from typing import Annotated, ParamSpec

from typer import Argument, Exit, Option, Typer, echo

import mvexact as mv
from mvexact.cli import options as o

FAILED, BAD_INPUT, UNDECIDED = 1, 2, 3

Parameters = ParamSpec("Parameters")

app = Typer(
    help="The ground truth for finite MDPs.\n\n"
    "Exit status: 0 fine, 1 a check or claim failed, 2 bad input or a file that cannot be "
    "written, 3 a claim is undecided, 4 the command could not finish.",
    add_completion=False,
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)


def _command(run: Callable[Parameters, None]) -> Callable[Parameters, None]:
    @wraps(run)
    def reporting_errors(*arguments: Parameters.args, **options: Parameters.kwargs) -> None:
        try:
            run(*arguments, **options)
        except mv.MvexactError as error:
            from mvexact.cli.terminal import printable

            echo(f"Error: {printable(error)}", err=True)
            raise Exit(BAD_INPUT) from None

    return app.command()(reporting_errors)


def _show_version(asked: bool) -> None:
    if asked:
        echo(f"mvexact {import_module('importlib.metadata').version('mvexact')}")
        raise Exit


@app.callback()
def _main(
    version: Annotated[
        bool, Option("--version", callback=_show_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    pass


@_command
def evaluate(
    model: o.Model,
    discount: o.Discount = None,
    risk_aversion: o.RiskAversion = "0",
    start: o.Start = None,
    outcome: o.Outcome = None,
    columns: o.Columns = None,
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

    problem = inputs.read_problem(model, discount, start, outcome, columns, exact)
    problem = problem.with_policy(policy, risk_aversion)
    problem.check_outputs(plot=plot)
    result = mv.evaluate(problem.mdp, problem.policy, problem.risk_aversion, tolerance=tolerance)
    if plot:
        mv.plots.save_evaluation(result, plot)
    evaluations.report(problem, result, quantities, as_json=json, as_latex=latex)


@_command
def check(
    model: o.Model,
    discount: o.Discount = None,
    risk_aversion: o.RiskAversion = "0",
    start: o.Start = None,
    outcome: o.Outcome = None,
    columns: o.Columns = None,
    policy: o.Policy = "uniform",
    exact: o.Exact = False,
    seed: o.Seed = 0,
    json: o.Json = False,
    plot: o.Plot = None,
) -> None:
    """Check the estimators and identities against the exact answers."""
    from mvexact.cli import audits, inputs

    problem = inputs.read_problem(model, discount, start, outcome, columns, exact)
    problem = problem.with_policy(policy, risk_aversion)
    problem.check_outputs(plot=plot)
    result = mv.evaluate(problem.mdp, problem.policy, problem.risk_aversion)
    audit = mv.estimators.audit(problem.mdp, problem.policy, problem.risk_aversion, seed=seed)
    if plot:
        mv.plots.save_audit(audit, plot)
    audits.report(problem, result, audit, seed, as_json=json)
    if not audit.passed:
        raise Exit(FAILED)


@_command
def optimize(
    model: o.Model,
    discount: o.Discount = None,
    risk_aversion: o.RiskAversion = "0",
    start: o.Start = None,
    outcome: o.Outcome = None,
    columns: o.Columns = None,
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

    problem = inputs.read_problem(model, discount, start, outcome, columns, exact)
    problem = problem.with_policy("uniform", risk_aversion)
    problem.check_outputs([output], plot)
    best = mv.optimize(problem.mdp, problem.risk_aversion, tolerance=tolerance)
    if output:
        mv.save_policy(problem.mdp, best.policy, output)
    if plot:
        mv.plots.save_optimum(best, plot)
    problem = replace(problem, policy_name="optimal")
    evaluations.report(problem, best, quantities, as_json=json, as_latex=latex)


@_command
def frontier(
    model: o.Model,
    discount: o.Discount = None,
    start: o.Start = None,
    outcome: o.Outcome = None,
    columns: o.Columns = None,
    exact: o.Exact = False,
    json: o.Json = False,
    plot: o.Plot = None,
) -> None:
    """List the optimal policies for every risk aversion."""
    from mvexact.cli import frontiers, inputs

    problem = inputs.read_problem(model, discount, start, outcome, columns, exact)
    problem.check_outputs(plot=plot)
    front = mv.frontier(problem.mdp)
    if plot:
        mv.plots.save_frontier(front, plot)
    frontiers.report(problem, front, as_json=json)


@_command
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


app.registered_commands[-1].context_settings = {"ignore_unknown_options": True}  # "-J <= Rmax"


@_command
def claims(json: o.Json = False) -> None:
    """List the theory's claims, with verdicts and evidence."""
    from mvexact.cli.claims import report_claims

    report_claims(as_json=json)


@_command
def vectors(
    file: Annotated[Path, Argument(help="Where to write.")] = Path("vectors.json"),
    count: Annotated[int, Option(help="How many cases.")] = 100,
    seed: o.Seed = 0,
    exact: o.Exact = False,
) -> None:
    """Write test cases as JSON, for other languages."""
    from mvexact.testing.vectors import write_vectors

    write_vectors(file, count=count, seed=seed, exact=exact)
    echo(f"Wrote {count} cases to {file}")


@_command
def study(
    name: Annotated[
        str, Argument(help="chapter-6, optimisation, evaluation, rates, optima or all; or a MODEL.")
    ] = "chapter-6",
    model: Annotated[str | None, Argument(metavar="[MODEL]", help=o.MODEL_HELP)] = None,
    discount: o.Discount = None,
    start: o.Start = None,
    outcome: o.Outcome = None,
    columns: o.Columns = None,
    folder: Annotated[
        Path, Option("--folder", "--output", "-o", help="Where figures and tables go.")
    ] = Path("study"),
    runs: Annotated[
        int | None, Option(help="Runs of each setting. Default: the study's own.")
    ] = None,
    workers: Annotated[int, Option(help="How many processes.")] = 1,
    seed: o.Seed = 0,
) -> None:
    """Run or resume an experiment; write figures and tables."""
    from mvexact.cli import inputs, settings
    from mvexact.studies.built_in import tables_in

    if model is None:
        name, model = ("chapter-6", name) if inputs.names_a_model(name) else (name, "chain-walk")
    problem = inputs.read_problem(model, discount, start, outcome, columns)
    problem.check_outputs(tables_in(folder))
    settings.note_ignored_columns(problem)
    for path in mv.studies.run_built_in(
        name, problem.mdp, folder=folder, seed=seed, runs=runs, workers=workers
    ):
        echo(path)
