"""Getting large models in: from a table, a log and a function."""

import csv
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

import mvexact as mv
from benchmarks.harness import Comparison, best_time
from mvexact.io.results_csv import write_csv


def read_rows(path: Path) -> list[tuple[int, int, int, float, float]]:
    with path.open(newline="") as file:
        rows = csv.reader(file)
        next(rows)
        return [(int(s), int(a), int(t), float(p), float(r)) for s, a, t, p, r in rows]


SIDE = 316
MOVES = {"up": (-1, 0), "down": (1, 0), "left": (0, -1), "right": (0, 1)}


def grid_step(cell: tuple[int, int], action: str) -> list[tuple[float, object, float, bool]]:
    down, across = MOVES[action]
    outcomes = []
    for chance, (dr, dc) in (0.8, (down, across)), (0.1, (across, down)), (0.1, (-across, -down)):
        target = min(max(cell[0] + dr, 0), SIDE - 1), min(max(cell[1] + dc, 0), SIDE - 1)
        outcomes.append((chance, target, -1.0, target == (SIDE - 1, SIDE - 1)))
    return outcomes


def queue_step(length: int, speed: int) -> list[tuple[float, int, float]]:
    served, cost = (0.25, 0.35, 0.5)[speed], length / 10_000 + speed
    longer, shorter = min(length + 1, 99_999), max(length - 1, 0)
    return [(0.3, longer, -cost), (served, shorter, -cost), (0.7 - served, length, -cost)]


def exploring(name: str, step: Callable[..., object], actions: list, start: object) -> Comparison:
    ours, mdp = best_time(lambda: mv.MDP.from_function(step, actions, 0.9, start=start))

    def calls_alone() -> None:
        for state in mdp.states:
            for action in actions:
                step(state, action)

    work = f"from_function, {name} of 100,000 states"
    return Comparison(work, "its step calls alone", best_time(calls_alone)[0], ours, 1 / 3)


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

        state, successor = random.integers(0, 50_000, (2, 1_000_000))
        log = {
            "state": state,
            "action": random.integers(0, 4, 1_000_000),
            "reward": table.reward,
            "next_state": successor,
            "terminated": random.random(1_000_000) < 0.01,
        }
        write_csv(path, log)
        logged, _ = best_time(lambda: mv.MDP.from_samples(path, 0.9))
        yield Comparison("load a million-row log", "our million-row table", ours, logged, 0.8)
    yield exploring("a slippery grid", grid_step, list(MOVES), (0, 0))
    yield exploring("a queue", queue_step, [0, 1, 2], 0)
