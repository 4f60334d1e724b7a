"""The studies behind `mvexact study`."""

from collections.abc import Callable
from concurrent.futures import Executor, ProcessPoolExecutor
from contextlib import ExitStack
from multiprocessing import get_context
from pathlib import Path

from mvexact.errors import InvalidArgument, InvalidFile, Undefined, import_extra
from mvexact.examples import chain_walk
from mvexact.io.atomic import PathLike, read_path
from mvexact.model.mdp import MDP, require_model
from mvexact.model.validation import read_choice, read_count
from mvexact.studies.learning import optima, optimisation
from mvexact.studies.prediction import evaluation
from mvexact.studies.rates import rates
from mvexact.studies.study import Study


def chapter_6(study: Study) -> None:
    """The experiments of Eldowa (2021), chapter 6: optimisation, then evaluation."""
    optimisation(study)
    evaluation(study)


def everything(study: Study) -> None:
    """All of the studies."""
    for part in rates, optima, chapter_6:
        part(study)


STUDIES: dict[str, Callable[[Study], None]] = {
    "chapter-6": chapter_6,
    "optimisation": optimisation,
    "evaluation": evaluation,
    "rates": rates,
    "optima": optima,
    "all": everything,
}


def run_built_in(
    name: str = "chapter-6",
    mdp: MDP | None = None,
    *,
    folder: PathLike = "study",
    seed: int = 0,
    runs: int | None = None,
    executor: Executor | None = None,
    workers: int = 1,
) -> list[Path]:
    """Run one of `STUDIES`, by default on the chain walk. Returns the tables and figures written.

    `runs` replaces each study's own number. The work goes to `executor`, or else to that many
    `workers` on this machine. Runs that `folder` already holds are not repeated.
    """
    perform = STUDIES[read_choice(name, "the study's name", list(STUDIES))]
    mdp = chain_walk() if mdp is None else mdp
    require_model(mdp)
    mdp, seed, workers = mdp.floating(), read_count(seed, "seed", 0), read_count(workers, "workers")
    runs = None if runs is None else read_count(runs, "runs")
    if mdp.discount == 1:
        raise Undefined("the studies are about J, which needs a discount below 1. Give one.")
    if executor is not None and workers > 1:
        raise InvalidArgument("both executor and workers are given; pass only one of them.")
    import_extra("matplotlib", "plot")
    place = read_path(folder)
    try:
        place.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InvalidFile(f"cannot make {place}: {error.strerror}. Choose another.") from None
    with ExitStack() as stack:
        if workers > 1:
            executor = stack.enter_context(ProcessPoolExecutor(workers, get_context("spawn")))
        study = Study(mdp, place, seed, runs, executor)
        perform(study)
    return study.written
