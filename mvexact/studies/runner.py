"""Run a function over a grid of settings and seeds."""

from collections.abc import Callable, Generator, Iterable, Iterator, Mapping
from concurrent.futures import Executor, Future, as_completed
from contextlib import closing
from functools import partial
from itertools import product
from math import prod
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np

from mvexact.arithmetic.systems import show
from mvexact.errors import Diverged, InvalidArgument, LimitExceeded
from mvexact.io.atomic import PathLike, read_path
from mvexact.model.validation import read_count
from mvexact.studies.blocks import as_block
from mvexact.studies.fingerprints import fingerprint
from mvexact.studies.journal import Block, Journal, open_journal
from mvexact.studies.table import Table

MAX_CALLS = 10_000_000
_MOST_SUBMISSIONS = 2000


class _Choice(NamedTuple):
    """One value of one setting."""

    cell: Any
    value: Any
    digest: str


class _Call(NamedTuple):
    key: str
    arguments: dict[str, Any]
    cells: dict[str, Any]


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

    `grid` gives each name a list of values, or a dict that names them. The function returns a
    number, a dict of numbers and equally long lists, or the result of one of our estimators. Run r
    has the same seed in every setting, and the table is the same on any `executor`.

    With `path`, the table is written there as CSV, and each finished run is kept in a .journal file
    beside it. A later call does only the runs that are missing, so the grid and `runs` may grow.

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
    axes = _read_grid({} if grid is None else grid, fixed)
    calls = _calls(axes, read_count(runs, "runs"), seed)
    file = None if path is None else read_path(path)
    identity = {} if file is None else _identity(function, axes, fixed, seed)
    with open_journal(file and file.with_name(file.name + ".journal"), identity) as journal:
        missing = [call for call in calls if call.key not in journal.finished]
        work = partial(_perform, partial(function, **fixed))
        with closing(_results(work, missing, executor)) as results:
            title = file.stem if file else "runs"
            _record(results, journal, len(calls) - len(missing), len(calls), progress and title)
    table = Table.stack(_rows(call, journal.finished[call.key]) for call in calls)
    if "diverged" in table:
        table["diverged"] = table["diverged"] == 1
    if file is not None:
        table.save(file)
    return table


def _read_grid(grid: Any, fixed: dict[str, Any]) -> dict[str, list[_Choice]]:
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
        axes[name] = [_Choice(_cell(shown), value, fingerprint(value)) for shown, value in named]
        cells = [choice.cell for choice in axes[name]]
        if not cells or None in cells or len(set(cells)) < len(cells):
            raise InvalidArgument(
                f"grid[{name!r}] is {show(values)}; give a list of distinct numbers, names or "
                "functions, or a dict that gives each value a name."
            )
    return axes


def _cell(value: Any) -> Any:
    """How a setting shows in the table; None if it needs a name."""
    if isinstance(value, bool | str):
        return value
    if isinstance(value, Real):
        return int(value) if isinstance(value, Integral) else float(value)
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
        key = fingerprint(sorted((name, choice.digest) for name, choice in setting.items()))
        values = {name: choice.value for name, choice in setting.items()}
        cells = {name: choice.cell for name, choice in setting.items()}
        for number in range(runs):
            own = {"seed": (first + number) % 2**32}
            calls.append(_Call(f"{key} {number}", values | own, cells | {"run": number} | own))
    return calls


def _identity(
    function: Callable[..., Any], names: Iterable[str], fixed: dict[str, Any], seed: int
) -> dict[str, str]:
    parts = {"the function": function, "the grid's names": sorted(names), "seed": seed} | fixed
    return {name: fingerprint(part) for name, part in parts.items()}


def _perform(function: Callable[..., Any], calls: list[_Call]) -> list[tuple[str, Block]]:
    results = []
    for call in calls:
        try:
            block = as_block(function(**call.arguments))
        except Diverged:
            block = {"diverged": [True]}
        except Exception as error:
            error.add_note(f"in the study's call with {call.cells}")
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
    futures: list[Future[list[tuple[str, Block]]]] = []
    try:
        for start in range(0, len(calls), size):
            futures.append(executor.submit(work, calls[start : start + size]))
        for future in as_completed(futures):
            if future.exception() is not None:
                # Keep what has already succeeded.
                for other in futures:
                    if other.done() and not other.cancelled() and other.exception() is None:
                        yield from other.result()
            yield from future.result()
    finally:
        for future in futures:
            future.cancel()


def _record(
    results: Iterator[tuple[str, Block]], journal: Journal, done: int, total: int, title: str | bool
) -> None:
    from rich.console import Console
    from rich.markup import escape
    from rich.progress import MofNCompleteColumn, Progress

    console = Console(stderr=True)
    is_shown = bool(title) and (console.is_terminal or console.is_jupyter)
    columns = *Progress.get_default_columns(), MofNCompleteColumn()
    with Progress(*columns, console=console, disable=not is_shown, redirect_stdout=False) as bar:
        task = bar.add_task(escape(str(title)), total=total, completed=done)
        for key, block in results:
            if key not in journal.finished:
                journal.add(key, block)
            bar.advance(task)


def _rows(call: _Call, block: Block) -> Block:
    """The block after its settings. A result with a setting's name gets a prefix."""
    count = len(next(iter(block.values())))
    results = {"result_" * (name in call.cells) + name: cells for name, cells in block.items()}
    return {name: [cell] * count for name, cell in call.cells.items()} | results
