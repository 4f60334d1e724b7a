"""The studies behind `mvexact study`."""

import os
import re
import threading
from collections.abc import Callable
from concurrent.futures import Executor, ProcessPoolExecutor
from contextlib import ExitStack
from multiprocessing import get_context, parent_process
from pathlib import Path

from mvexact.core.criteria import criterion_of
from mvexact.errors import InvalidArgument, InvalidFile, import_extra
from mvexact.examples import chain_walk
from mvexact.io.atomic import PathLike, read_path
from mvexact.model.mdp import MDP, require_model
from mvexact.model.validation import read_choice, read_count
from mvexact.studies.importance import importance_sampling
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
    for part in rates, optima, importance_sampling, chapter_6:
        part(study)


STUDIES: dict[str, Callable[[Study], None]] = {
    "chapter-6": chapter_6,
    "optimisation": optimisation,
    "evaluation": evaluation,
    "rates": rates,
    "optima": optima,
    "off-policy": importance_sampling,
    "all": everything,
}
_TABLE_NAME = re.compile(
    r"(optimisation|evaluation|optima|off-policy(-runs)?|rates(-.+)?)\.csv", re.IGNORECASE
)


def tables_in(folder: PathLike) -> list[Path]:
    """The files of a folder that a built-in study would take for its own tables, and replace."""
    return [file for file in read_path(folder).glob("*") if _TABLE_NAME.fullmatch(file.name)]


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
    """Run one of `STUDIES`, and write its tables and figures.

    Parameters
    ----------
    name : str
        "chapter-6", "optimisation", "evaluation", "rates", "optima", "off-policy" or "all".
    mdp : MDP, optional
        A model with a discount below 1; by default the chain walk.
    folder : str or Path
        Where the files go. Runs that it already holds are not repeated.
    seed : int
        The only source of randomness. It gives one result on any number of workers.
    runs : int, optional
        Replaces each study's own number of runs.
    executor : concurrent.futures.Executor, optional
        Where the runs go, in place of `workers`.
    workers : int
        How many processes to use on this machine. They end when this one does.

    Returns
    -------
    list of Path
        The tables and figures written.
    """
    perform = STUDIES[read_choice(name, "the study's name", list(STUDIES))]
    mdp = chain_walk() if mdp is None else mdp
    require_model(mdp)
    mdp, seed, workers = mdp.floating(), read_count(seed, "seed", 0), read_count(workers, "workers")
    runs = None if runs is None else read_count(runs, "runs")
    criterion_of(mdp).require_mean_reward("The studies are about J. Study another model")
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
            pool = ProcessPoolExecutor(workers, get_context("spawn"), _end_with_parent)
            executor = stack.enter_context(pool)
        study = Study(mdp, place, seed, runs, executor)
        perform(study)
    return study.written


def _end_with_parent() -> None:
    """A pool's workers would otherwise wait for ever once a signal has killed their parent."""

    def watch() -> None:
        if parent := parent_process():
            parent.join()
            os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
