"""Time mvexact beside a peer, in one process, and report the ratio."""

import gc
import time
from collections.abc import Callable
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
