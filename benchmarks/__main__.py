"""`python -m benchmarks [GROUP ...]` prints a Markdown table for each group, or for all."""

import pkgutil
import sys
from importlib import import_module

import benchmarks


def duration(seconds: float) -> str:
    for unit, size in (("s", 1), ("ms", 1e-3), ("µs", 1e-6)):
        if seconds >= size:
            return f"{seconds / size:.3g} {unit}"
    return f"{seconds * 1e9:.3g} ns"


def error(value: float | None) -> str:
    return "" if value is None else f"{value:.0e}" if value else "0"


def main(groups: list[str]) -> None:
    modules = [module.name for module in pkgutil.iter_modules(benchmarks.__path__)]
    known = [name.removeprefix("time_") for name in modules if name.startswith("time_")]
    if set(groups) - set(known):
        sys.exit(f"the groups are {', '.join(known)}")
    for group in groups or known:
        print(f"\n### {group}\n")
        print("| work | peer | peer's time | ours | ratio | target | peer's error | ours |")
        print("|---|---|--:|--:|--:|--:|--:|--:|")
        for row in import_module(f"benchmarks.time_{group}").comparisons():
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


main(sys.argv[1:])
