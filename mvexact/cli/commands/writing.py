"""Commands that write test vectors and studies."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option, echo

import mvexact as mv
from mvexact.cli import options as o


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


def study(
    name: Annotated[
        str,
        Argument(
            help="chapter-6, optimisation, evaluation, rates, optima, off-policy, all, or a MODEL."
        ),
    ] = "chapter-6",
    model: Annotated[str | None, Argument(metavar="[MODEL]", help=o.MODEL_HELP)] = None,
    *,
    reading: o.Reading,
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
    problem = inputs.read_problem(model, reading, o.Timing(), exact=False)
    problem.check_outputs(tables_in(folder))
    settings.note_ignored_columns(problem)
    for path in mv.studies.run_built_in(
        name, problem.mdp, folder=folder, seed=seed, runs=runs, workers=workers
    ):
        echo(path)
