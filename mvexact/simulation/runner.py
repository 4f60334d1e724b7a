"""Carry out many runs in short slices: Ctrl-C works, progress shows and memory stays flat."""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from math import prod
from operator import methodcaller
from typing import Any, NamedTuple

import numpy as np

from mvexact.arithmetic.systems import Array, Floats, show
from mvexact.compiled import map_on_threads, thread_count
from mvexact.errors import Diverged, InvalidArgument, LimitExceeded
from mvexact.model.validation import read_count
from mvexact.progress import progress
from mvexact.simulation.streams import run_keys
from mvexact.simulation.walking import BETWEEN_EPISODES, ENDLESS, WALKER, Stop

MAX_RESULT_ENTRIES = 2**28
_WORK_IN_A_SLICE = 2**24
_WORK_WORTH_A_THREAD = 2**18
_RUNS_AT_ONCE = 2**14
_SCRATCH_AT_ONCE = 2**22
_PADDING_BYTES = 256


@dataclass(frozen=True)
class RunSpec:
    """Which runs to make. Each goes on for `total` of a `unit`, which is a field of `Stop`."""

    runs: range
    seed: int
    unit: str
    total: int
    path: int | tuple[int, ...] = 0
    """A number of evenly spaced checkpoints, or their counts."""
    unit_steps: float = 1
    """Roughly the steps in a unit."""

    @property
    def checkpoints(self) -> int:
        return self.path if isinstance(self.path, int) else len(self.path)

    def times(self) -> Array:
        if not self.path or isinstance(self.path, tuple):
            return np.array(self.path or ())
        numbers, (share, rest) = np.arange(1, self.path + 1), divmod(self.total, self.path)
        return numbers * share + numbers * rest // self.path

    def require_room(self, width: int) -> None:
        """For readings of `width` numbers each."""
        what = "the path" if self.path else "the result"
        require_room(len(self.runs) * width * (self.checkpoints + 1), what)


def read_run_spec(
    unit: str, total: Any, runs: Any, seed: Any, path: Any = False, unit_steps: float = 1
) -> RunSpec:
    total, runs = read_length(total, unit), read_count(runs, "runs", most=MAX_RESULT_ENTRIES)
    seed = read_count(seed, "seed", 0)
    return RunSpec(range(runs), seed, unit, total, _read_path(path, total), unit_steps)


def read_length(value: Any, name: str) -> int:
    """A count that compiled loops can hold."""
    return read_count(value, name, most=ENDLESS - 1)


def _read_path(path: Any, total: int) -> int | tuple[int, ...]:
    if path is None or isinstance(path, bool):
        return total if path else 0
    if np.ndim(path) == 0:
        return min(read_count(path, "path"), total)
    times = [read_count(each, "a time in path", 0) for each in path]
    if not times or times != sorted(set(times)) or times[-1] > total:
        raise InvalidArgument(
            f"path is {show(path)}; give True, a number of checkpoints, or rising counts "
            f"up to {total}."
        )
    return tuple(times)


def require_room(entries: int, what: str) -> None:
    if entries > MAX_RESULT_ENTRIES:
        raise LimitExceeded(
            f"{what} would take {entries:,} numbers, and the limit is {MAX_RESULT_ENTRIES:,}. "
            "Ask for fewer runs, steps or checkpoints."
        )


def scratch(*shape: int, dtype: Any = np.float64) -> Array:
    """Zeros that share no cache line with what another thread writes."""
    size = prod(shape)
    margin = -(-_PADDING_BYTES // np.dtype(dtype).itemsize)
    return np.zeros(size + 2 * margin, dtype)[margin : margin + size].reshape(shape)


def repeated(initial: Any, runs: int) -> Floats:
    """Scratch that holds the same numbers for each run."""
    copies = scratch(runs, *np.shape(initial))
    copies[:] = initial
    return copies


class Learner(NamedTuple):
    """One thread's runs: `advance` continues them, and `read` gives a row of numbers for each."""

    advance: Callable[[Stop], None]
    read: Callable[[], Floats]


class Job(NamedTuple):
    """An algorithm, as the runner sees it."""

    begin: Callable[[Array, slice], Learner]
    """Sets up these walkers, which are this part of the spec's runs."""
    width: int
    """The length of a row of `read`."""
    memory: int
    """Roughly the numbers that one run keeps."""
    step_cost: float = 1
    """Roughly the work of a step, in tabular updates."""
    limit: Any = None
    """A run has diverged if it ends with a number past this size. Overflow is an error at once."""


class Readings(NamedTuple):
    """What the runs gave: the first fields of an `Estimate`."""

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


def run_job(job: Job, spec: RunSpec) -> Readings:
    """Carry out the runs. Neither pauses nor threads have any effect on a run's numbers."""
    spec.require_room(job.width)
    runs, times = len(spec.runs), spec.times()
    final, samples = np.empty((runs, job.width)), np.empty(runs, np.int64)
    path = np.empty((runs, len(times), job.width))
    # Some loops can pause only between units, so one unit of every run must fit in a slice.
    fitting = _SCRATCH_AT_ONCE // job.memory, _WORK_IN_A_SLICE / job.step_cost / spec.unit_steps
    at_once = max(int(min(*fitting, _RUNS_AT_ONCE)), thread_count())
    with progress(runs * spec.total, "sampling") as report:
        for first in range(0, runs, at_once):
            members = slice(first, min(first + at_once, runs))
            group = _RunGroup(job, spec, members, report)
            for position, mark in enumerate(times.tolist()):
                path[members, position] = group.read_at(mark)
            final[members] = group.read_at(spec.total, job.limit)
            samples[members] = group.counts("steps")
    return (
        Readings(final, samples, times, path) if spec.path else Readings(final, samples, None, None)
    )


class _RunGroup:
    """The runs that are in memory together, split among the threads."""

    def __init__(
        self, job: Job, spec: RunSpec, members: slice, report: Callable[[int], None]
    ) -> None:
        self._job, self._spec, self._first, self._report = job, spec, members.start, report
        size = members.stop - members.start
        self._slice_steps = max(int(_WORK_IN_A_SLICE / job.step_cost / size), 1)
        stretch = spec.total / max(spec.checkpoints, 1)
        is_heavy = size * stretch * spec.unit_steps * job.step_cost > _WORK_WORTH_A_THREAD
        threads = min(thread_count(), size) if is_heavy else 1
        parts = [
            slice(members.start + size * k // threads, members.start + size * (k + 1) // threads)
            for k in range(threads)
        ]
        self._walkers = [new_walkers(spec.seed, spec.runs[part]) for part in parts]
        self._learners = list(map(job.begin, self._walkers, parts))

    def counts(self, unit: str) -> Array:
        return np.concatenate([walkers[unit] for walkers in self._walkers])

    def read_at(self, mark: int, limit: Any = None) -> Floats:
        spec = self._spec
        behind = self.counts(spec.unit) < mark
        while behind.any():
            pause = int(self.counts("steps")[behind].min()) + self._slice_steps
            stop = Stop(**{spec.unit: mark})
            stop = stop._replace(steps=min(stop.steps, pause))
            map_on_threads(methodcaller("advance", stop), self._learners)
            done = self.counts(spec.unit)
            self._report(self._first * spec.total + int(done.sum()))
            behind = done < mark
            if self._job.limit is not None and behind.any():
                self._read()
        return self._read(limit)

    def _read(self, limit: Any = None) -> Floats:
        rows = np.concatenate([learner.read() for learner in self._learners])
        limit = sys.float_info.max if limit is None else limit
        lost = ~(np.abs(rows) <= limit).all(axis=1)
        if lost.any():
            run = int(lost.argmax())
            raise Diverged(
                f"run {self._spec.runs[self._first + run]} diverged within "
                f"{self.counts('steps')[run]:,} steps: its numbers grew past anything that the "
                "rewards allow. Lower the step size, or scale down the features or rewards. Off "
                "policy, TD may diverge at any step size: see td_fixed_point(...).stable, and tdc."
            )
        return rows
