"""Loading a large transition table, beside readers that only parse it."""

import csv
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

import mvexact as mv
from benchmarks.harness import Comparison, best_time


def read_rows(path: Path) -> list[tuple[int, int, int, float, float]]:
    with path.open(newline="") as file:
        rows = csv.reader(file)
        next(rows)
        return [(int(s), int(a), int(t), float(p), float(r)) for s, a, t, p, r in rows]


def comparisons() -> Iterator[Comparison]:
    random = np.random.default_rng(0)
    table = replace(
        mv.examples.garnet(50_000, 4, 5).table,
        probability=random.dirichlet(np.ones(5), 200_000).ravel(),
        reward=random.normal(size=1_000_000),
    )
    with TemporaryDirectory() as folder:
        mv.save(mv.MDP.from_outcomes(table, 0.9), path := Path(folder, "model.csv"))
        ours, _ = best_time(lambda: mv.load(path, 0.9))
        peers = {
            "Python's csv, parsing only": lambda: read_rows(path),
            "numpy.loadtxt, parsing only": lambda: np.loadtxt(path, delimiter=",", skiprows=1),
        }
        for peer, read in peers.items():
            yield Comparison("load a million-row table", peer, best_time(read)[0], ours, None)
