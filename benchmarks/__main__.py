"""`python -m benchmarks [GROUP ...]` prints a Markdown table for each group, or for all."""

import pkgutil
import sys
from importlib import import_module

import benchmarks
from benchmarks.harness import print_table


def main(groups: list[str]) -> None:
    modules = [module.name for module in pkgutil.iter_modules(benchmarks.__path__)]
    known = [name.removeprefix("time_") for name in modules if name.startswith("time_")]
    if set(groups) - set(known):
        sys.exit(f"the groups are {', '.join(known)}")
    for group in groups or known:
        print_table(group, import_module(f"benchmarks.time_{group}").comparisons())


main(sys.argv[1:])
