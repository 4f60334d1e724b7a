"""Time mvexact beside a peer, in one process, and report the ratio."""

import gc
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Comparison:
    """One row of the table. Errors are relative to the largest entry of the truth."""

    work: str
    peer: str
    peer_seconds: float
    our_seconds: float
    target: float | None
    peer_error: float | None = None
    our_error: float | None = None

    @property
    def ratio(self) -> float:
        return self.peer_seconds / self.our_seconds


def best_time(work: Callable[[], Any], budget: float = 2.0) -> tuple[float, Any]:
    """The shortest of repeated runs, and the result. The first run warms up, unless it is long."""
    time.sleep(0.3)  # lets the other side's BLAS threads stop spinning
    gc.collect()
    times: list[float] = []
    while len(times) < 2 or sum(times[1:]) < budget:
        start = time.perf_counter()
        result = work()
        times.append(time.perf_counter() - start)
        if times[0] > 10 * budget:
            break
    return min(times), result


def duration(seconds: float) -> str:
    for unit, size in (("s", 1), ("ms", 1e-3), ("µs", 1e-6)):
        if seconds >= size:
            return f"{seconds / size:.3g} {unit}"
    return f"{seconds * 1e9:.3g} ns"


def error(value: float | None) -> str:
    return "" if value is None else f"{value:.0e}" if value else "0"


def print_table(title: str, rows: Iterable[Comparison]) -> list[Comparison]:
    """In Markdown, each row as soon as it is measured."""
    print(f"\n### {title}\n")
    print("| work | peer | peer's time | ours | ratio | target | peer's error | ours |")
    print("|---|---|--:|--:|--:|--:|--:|--:|")
    printed = []
    for row in rows:
        verdict = "" if row.target is None or row.ratio >= row.target else ", missed"
        cells = [
            row.work,
            row.peer,
            duration(row.peer_seconds),
            duration(row.our_seconds),
            f"{row.ratio:,.0f}x" if row.ratio >= 100 else f"{row.ratio:.3g}x",
            "" if row.target is None else f"{row.target:g}x{verdict}",
            error(row.peer_error),
            error(row.our_error),
        ]
        print(f"| {' | '.join(cells)} |", flush=True)
        printed.append(row)
    return printed
