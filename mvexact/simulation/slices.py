"""Drive many runs in short slices, so that Ctrl-C works, progress shows and memory stays flat."""

import multiprocessing
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from math import prod
from typing import Any, NamedTuple

import numpy as np

from mvexact.arithmetic.systems import Array, Floats, show
from mvexact.compiled import map_on_threads, thread_count
from mvexact.errors import Diverged, InvalidArgument, LimitExceeded
from mvexact.model.validation import read_count
from mvexact.simulation.streams import run_keys
from mvexact.simulation.walking import BETWEEN_EPISODES, ENDLESS, WALKER, Stop

MAX_RESULT_ENTRIES = 2**28
PROGRESS_DELAY = 1.0
_WORK_IN_A_SLICE = 2**24
_WORK_WORTH_A_THREAD = 2**18
_RUNS_AT_ONCE = 2**14
_SCRATCH_AT_ONCE = 2**22
_CACHE_LINES = 256


@dataclass(frozen=True)
class Plan:
    """Each of `runs` goes on for `total` of a `unit`, a field of `Stop`, and is read at `times`."""

    runs: range
    seed: int
    unit: str
    total: int
    times: Array | None = None
    unit_steps: float = 1
    """Roughly the steps in a unit."""


def read_plan(
    unit: str, total: Any, runs: Any, seed: Any, path: Any = False, unit_steps: float = 1
) -> Plan:
    total, runs = read_length(total, unit), read_count(runs, "runs")
    require_room(runs, "runs")
    seed = read_count(seed, "seed", 0)
    return Plan(range(runs), seed, unit, total, _read_times(path, total), unit_steps)


def read_length(value: Any, name: str, limit: int = ENDLESS - 1) -> int:
    """A count that compiled loops can hold."""
    count = read_count(value, name)
    if count > limit:
        raise LimitExceeded(f"{name} is {show(value)}; it can be at most {limit:,}.")
    return count


def read_horizon(horizon: Any) -> int:
    return ENDLESS if horizon is None else read_length(horizon, "horizon")


def _read_times(path: Any, total: int) -> Array | None:
    if path is False or path is None:
        return None
    if path is True or np.ndim(path) == 0:
        count = total if path is True else min(read_count(path, "path"), total)
        require_room(count, "the path")
        numbers, (share, rest) = np.arange(1, count + 1), divmod(total, count)
        return numbers * share + numbers * rest // count
    times = [read_count(each, "a time in path", 0) for each in path]
    if not times or times != sorted(set(times)) or times[-1] > total:
        raise InvalidArgument(
            f"path is {show(path)}; give True, a number of checkpoints, or rising counts "
            f"up to {total}."
        )
    return np.array(times)


def require_room(entries: int, what: str) -> None:
    if entries > MAX_RESULT_ENTRIES:
        raise LimitExceeded(
            f"{what} would take {entries:,} numbers, and the limit is {MAX_RESULT_ENTRIES:,}. "
            "Ask for fewer runs, steps or checkpoints."
        )


def scratch(*shape: int, dtype: Any = np.float64) -> Array:
    """Zeros that share no cache line with what another thread writes."""
    size = prod(shape)
    margin = -(-_CACHE_LINES // np.dtype(dtype).itemsize)
    return np.zeros(size + 2 * margin, dtype)[margin : margin + size].reshape(shape)


def repeated(initial: Any, runs: int) -> Floats:
    """Scratch that holds the same numbers for each run."""
    copies = scratch(runs, *np.shape(initial))
    copies[:] = initial
    return copies


class Learner(NamedTuple):
    """Some of the runs: how to move them on, and a row of numbers for where each stands."""

    advance: Callable[[Stop], None]
    read: Callable[[], Floats]


class Job(NamedTuple):
    begin: Callable[[Array, slice], Learner]
    """Sets up these walkers, which are this part of the plan's runs."""
    width: int
    """The length of a row of `read`."""
    memory: int
    """Roughly the numbers that one run keeps."""
    step_cost: float = 1
    """Roughly the work of a step, in tabular updates."""
    limit: Any = None
    """A run has diverged if it ends with a number past this size. Overflow is an error at once."""


class Readings(NamedTuple):
    final: Floats
    samples: Array
    times: Array | None
    path: Floats | None

    def columns(self, chosen: slice, shape: tuple[int, ...]) -> "Readings":
        """Part of each row, in the shape that users see."""

        def cut(rows: Floats) -> Floats:
            return rows[..., chosen].reshape(rows.shape[:-1] + shape)

        path = None if self.path is None else cut(self.path)
        return self._replace(final=cut(self.final), path=path)


def new_walkers(seed: int, runs: range) -> Array:
    walkers = scratch(len(runs), dtype=WALKER)
    walkers["key"], walkers["row"] = run_keys(seed, runs), BETWEEN_EPISODES
    return walkers


def drive(job: Job, plan: Plan) -> Readings:
    """Carry out the runs. Neither pauses nor threads have any effect on a run's numbers."""
    runs, times = len(plan.runs), [] if plan.times is None else plan.times.tolist()
    require_room(runs * job.width * (len(times) + 1), "the result")
    final, samples = np.empty((runs, job.width)), np.empty(runs, np.int64)
    path = np.empty((runs, len(times), job.width))
    # Some loops can pause only between units, so one unit of every run must fit in a slice.
    fitting = _SCRATCH_AT_ONCE // job.memory, _WORK_IN_A_SLICE / job.step_cost / plan.unit_steps
    at_once = max(int(min(*fitting, _RUNS_AT_ONCE)), thread_count())
    with progress(runs * plan.total) as report:
        for first in range(0, runs, at_once):
            members = slice(first, min(first + at_once, runs))
            wave = _Wave(job, plan, members, report)
            for position, mark in enumerate(times):
                path[members, position] = wave.read_at(mark)
            final[members] = wave.read_at(plan.total, job.limit)
            samples[members] = wave.counts("steps")
    return Readings(final, samples, plan.times, path if times else None)


class _Wave:
    """The runs that are in memory together, dealt out to the threads."""

    def __init__(self, job: Job, plan: Plan, members: slice, report: Callable[[int], None]) -> None:
        self._job, self._plan, self._first, self._report = job, plan, members.start, report
        size = members.stop - members.start
        self._slice_steps = max(int(_WORK_IN_A_SLICE / job.step_cost / size), 1)
        stretch = plan.total / (1 if plan.times is None else len(plan.times))
        is_heavy = size * stretch * plan.unit_steps * job.step_cost > _WORK_WORTH_A_THREAD
        threads = min(thread_count(), size) if is_heavy else 1
        parts = [
            slice(members.start + size * k // threads, members.start + size * (k + 1) // threads)
            for k in range(threads)
        ]
        self._walkers = [new_walkers(plan.seed, plan.runs[part]) for part in parts]
        self._learners = list(map(job.begin, self._walkers, parts))

    def counts(self, unit: str) -> Array:
        return np.concatenate([walkers[unit] for walkers in self._walkers])

    def read_at(self, mark: int, limit: Any = None) -> Floats:
        plan = self._plan
        behind = self.counts(plan.unit) < mark
        while behind.any():
            pause = int(self.counts("steps")[behind].min()) + self._slice_steps
            stop = Stop(**{plan.unit: mark})
            self._advance(stop._replace(steps=min(stop.steps, pause)))
            done = self.counts(plan.unit)
            self._report(self._first * plan.total + int(done.sum()))
            behind = done < mark
            if self._job.limit is not None and behind.any():
                self._read()
        return self._read(limit)

    def _advance(self, stop: Stop) -> None:
        map_on_threads(lambda learner: learner.advance(stop), self._learners)

    def _read(self, limit: Any = None) -> Floats:
        rows = np.concatenate([learner.read() for learner in self._learners])
        limit = sys.float_info.max if limit is None else limit
        lost = ~(np.abs(rows) <= limit).all(axis=1)
        if lost.any():
            run = int(lost.argmax())
            raise Diverged(
                f"run {self._plan.runs[self._first + run]} diverged within "
                f"{self.counts('steps')[run]:,} steps: its numbers grew past anything that the "
                "rewards allow. Lower the step size, or scale down the features or rewards."
            )
        return rows


@contextmanager
def progress(total: int) -> Iterator[Callable[[int], None]]:
    """A function that reports how much is done. A bar appears on a terminal if that takes long."""
    started = time.monotonic()
    bars: list[tuple[Any, Any]] = []

    def report(done: int) -> None:
        if not bars and time.monotonic() - started >= PROGRESS_DELAY and _owns_terminal():
            from rich.console import Console
            from rich.progress import Progress

            bar = stack.enter_context(Progress(console=Console(stderr=True), transient=True))
            bars.append((bar, bar.add_task("sampling", total=total)))
        for bar, task in bars:
            bar.update(task, completed=done)

    with ExitStack() as stack:
        yield report


def _owns_terminal() -> bool:
    is_worker = multiprocessing.parent_process() or (
        threading.current_thread() is not threading.main_thread()
    )
    return not is_worker and sys.stderr is not None and sys.stderr.isatty()
