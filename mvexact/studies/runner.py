"""Run a function over a grid of settings and seeds."""

from collections.abc import Callable, Generator, Iterable, Mapping
from concurrent.futures import Executor, Future, as_completed
from contextlib import ExitStack, closing
from functools import partial
from itertools import product
from math import inf, prod
from numbers import Integral, Real
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from mvexact.arithmetic.systems import show
from mvexact.errors import Diverged, InvalidArgument, LimitExceeded
from mvexact.io.atomic import PathLike, read_path
from mvexact.model.mdp import MDP
from mvexact.model.validation import read_count
from mvexact.progress import progress as progress_bar
from mvexact.studies.blocks import as_block
from mvexact.studies.copies import Snapshot
from mvexact.studies.fingerprints import fingerprint
from mvexact.studies.journal import Block, Journal, open_journal
from mvexact.studies.table import Table

MAX_CALLS = 10_000_000
_MOST_SUBMISSIONS = 2000


class _Choice(NamedTuple):
    """One value of one setting."""

    label: Any
    """What the table shows. No two values of a setting share one, so it names their place."""
    value: Snapshot
    digest: str


class _Call(NamedTuple):
    key: str
    setting: dict[str, Snapshot]
    labels: dict[str, Any]


def run(
    function: Callable[..., Any],
    grid: Mapping[str, Iterable[Any]] | None = None,
    *,
    fixed: Mapping[str, Any] | None = None,
    runs: int = 1,
    seed: int = 0,
    path: PathLike | None = None,
    executor: Executor | None = None,
    progress: bool = True,
) -> Table:
    """Call `function(**fixed, **setting, seed=...)` `runs` times for each setting of the grid.

    Parameters
    ----------
    function : callable
        Returns a number, a dict of numbers, text and equally long lists, or the result of one of
        our estimators. It must take its randomness from `seed` alone. Each call gets its own copy
        of the arguments, which it may change.
    grid : dict, optional
        For each argument's name, a list of values, or a dict that gives the values names.
    fixed : dict, optional
        The arguments that are the same in every call.
    runs : int
        How many calls each setting gets.
    seed : int
        Decides the runs' seeds. Run r has the same seed in every setting.
    path : str or Path, optional
        Where to write the table as CSV. Each finished run is kept in a .journal file beside it. A
        later call does only the runs that are missing, so the grid and `runs` may grow.
    executor : concurrent.futures.Executor, optional
        Where the calls run. The table is the same on all of them.
    progress : bool
        Whether to show a bar on a terminal or in a notebook.

    Returns
    -------
    Table
        The settings, `run`, `seed` and the results, in the grid's order.

    Examples
    --------
    >>> run(lambda x, seed: {"square": x * x}, {"x": [2, 3]})
    x  run        seed  square
    2    0  2968811710       4
    3    0  2968811710       9
    """
    if not callable(function):
        raise InvalidArgument(f"function is {show(function)}; give one that takes seed=.")
    if executor is not None and not isinstance(executor, Executor):
        raise InvalidArgument(
            f"executor is {show(executor)}; give a concurrent.futures executor, such as a "
            "ProcessPoolExecutor or a Dask client's get_executor()."
        )
    fixed, seed = dict(fixed or {}), read_count(seed, "seed", 0)
    file = None if path is None else read_path(path)
    axes = _read_grid({} if grid is None else grid, fixed, with_digests=file is not None)
    calls = _calls(axes, read_count(runs, "runs"), seed)
    work = partial(_perform, Snapshot(partial(function, **fixed), "the function with fixed="))
    with ExitStack() as stack:
        journal, title = Journal({}), "runs"
        if file is not None:
            identity, title = _identity(function, axes, fixed, seed), file.stem
            journal = stack.enter_context(open_journal(Path(f"{file}.journal"), identity))
        missing = [call for call in calls if call.key not in journal.finished]
        results = stack.enter_context(closing(_results(work, missing, executor)))
        report = stack.enter_context(progress_bar(len(calls), title, delay=0 if progress else inf))
        report(already_done := len(calls) - len(missing))
        for done, (key, block) in enumerate(results, already_done + 1):
            journal.add(key, block)
            report(done)
    table = Table.stack(_rows(call, journal.finished[call.key]) for call in calls)
    if "diverged" in table:
        table["diverged"] = table["diverged"] == 1
    if file is not None:
        table.save(file)
    return table


def _read_grid(grid: Any, fixed: dict[str, Any], with_digests: bool) -> dict[str, list[_Choice]]:
    if not isinstance(grid, Mapping):
        raise InvalidArgument(f"grid is {show(grid)}; give a dict from names to lists of values.")
    if "seed" in fixed:
        raise InvalidArgument("fixed has a seed, but each run gets its own. Pass seed= to run.")
    axes = {}
    for name, values in grid.items():
        if not isinstance(name, str) or name in ("run", "seed", *fixed):
            raise InvalidArgument(
                f"grid has the name {show(name)}; use text other than run, seed and fixed's names."
            )
        is_list = isinstance(values, Iterable) and not isinstance(values, str | set | frozenset)
        listed = ((value, value) for value in (values if is_list else ()))
        named = values.items() if isinstance(values, Mapping) else listed
        axes[name] = [
            _Choice(
                _label(shown),
                Snapshot(value, f"a value of grid[{name!r}]"),
                fingerprint(value, f"a value of grid[{name!r}]") if with_digests else "",
            )
            for shown, value in named
        ]
        labels = [choice.label for choice in axes[name]]
        distinct = min(len(set(labels)), len(set(map(repr, labels))))  # 1 == 1.0, and nan != nan
        if not labels or None in labels or distinct < len(labels):
            raise InvalidArgument(
                f"grid[{name!r}] is {show(values)}; give a list of distinct numbers, names or "
                "functions, or a dict that gives each value a name."
            )
    return axes


def _label(value: Any) -> Any:
    """How a setting shows in the table; None if it needs a name."""
    if isinstance(value, bool | str):
        return value
    if isinstance(value, Real):
        return int(value) if isinstance(value, Integral) else float(value)
    if isinstance(value, MDP):  # its summary fits many models
        return None
    text = getattr(value, "__name__", None) or repr(value)
    return text if len(text) <= 80 and text.isprintable() and " at 0x" not in text else None


def _calls(axes: dict[str, list[_Choice]], runs: int, seed: int) -> list[_Call]:
    if (count := runs * prod(map(len, axes.values()))) > MAX_CALLS:
        raise LimitExceeded(
            f"the study has {count:,} calls, and the limit is {MAX_CALLS:,}. "
            "Let each call do many runs."
        )
    # Consecutive seeds cannot collide, and 32 bits suit every library's generator.
    first = int(np.random.SeedSequence(seed).generate_state(1)[0])
    calls = []
    for choices in product(*axes.values()):
        setting = dict(zip(axes, choices, strict=True))
        values = {name: choice.value for name, choice in setting.items()}
        labels = {name: choice.label for name, choice in setting.items()}
        key = repr([(labels[name], setting[name].digest) for name in sorted(setting)])
        for number in range(runs):
            own = {"run": number, "seed": (first + number) % 2**32}
            calls.append(_Call(f"{key} {number}", values, labels | own))
    return calls


def _identity(
    function: Callable[..., Any], names: Iterable[str], fixed: dict[str, Any], seed: int
) -> dict[str, str]:
    parts = {"the function": function, "the grid's names": sorted(names), "seed": seed}
    parts |= {f"the fixed {name}": value for name, value in fixed.items()}
    return {name: fingerprint(part, name) for name, part in parts.items()}


def _perform(function: Snapshot, calls: list[_Call]) -> list[tuple[str, Block]]:
    results = []
    for call in calls:
        try:
            arguments = {name: each.copy() for name, each in call.setting.items()}
            block = as_block(function.copy()(**arguments, seed=call.labels["seed"]))
        except Diverged:
            block = {"diverged": [True]}
        except Exception as error:
            error.add_note(f"in the study's call with {call.labels}")
            raise
        results.append((call.key, block))
    return results


def _results(
    work: Callable[[list[_Call]], list[tuple[str, Block]]],
    calls: list[_Call],
    executor: Executor | None,
) -> Generator[tuple[str, Block], None, None]:
    """Results as they finish. Closing this cancels the calls that have not begun."""
    if executor is None:
        for call in calls:
            yield from work([call])
        return
    size = len(calls) // _MOST_SUBMISSIONS + 1
    pending: set[Future[list[tuple[str, Block]]]] = set()
    try:
        for start in range(0, len(calls), size):
            pending.add(executor.submit(work, calls[start : start + size]))
        for future in as_completed(pending):
            pending.remove(future)
            if future.exception() is not None:
                # Keep what has already succeeded.
                for other in pending:
                    if other.done() and not other.cancelled() and other.exception() is None:
                        yield from other.result()
            yield from future.result()
    finally:
        for future in pending:
            future.cancel()


def _rows(call: _Call, block: Block) -> Block:
    """The block after its settings. A result with a setting's name gets a prefix."""
    count = len(next(iter(block.values())))
    rows = {name: [label] * count for name, label in call.labels.items()}
    for name, cells in block.items():
        column = name
        while column in rows or (column != name and column in block):
            column = f"result_{column}"
        rows[column] = cells
    return rows
