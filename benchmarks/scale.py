"""`python -m benchmarks.scale`: time and peak memory of large sparse models, built from SciPy."""

import resource
import time
from concurrent.futures import ProcessPoolExecutor

import numpy as np
from scipy.sparse import csr_array

import mvexact as mv

ACTIONS, SUCCESSORS = 4, 5


def measure(states):
    """The caller's own arrays stay alive, and count towards the peak."""
    rng, pairs = np.random.default_rng(0), states * ACTIONS
    rows = (
        rng.dirichlet(np.ones(SUCCESSORS), pairs).ravel(),
        rng.integers(0, states, pairs * SUCCESSORS, dtype=np.int32),
        np.arange(0, pairs * SUCCESSORS + 1, SUCCESSORS, dtype=np.int32),
    )
    transitions, rewards = csr_array(rows, shape=(pairs, states)), rng.random((states, ACTIONS))
    start = time.perf_counter()
    mdp = mv.MDP(transitions, rewards, 0.99)
    built = time.perf_counter()
    result = mv.evaluate(mdp)
    for name in ("value", "second_moment_value", "volatility_value", "discounted_distribution"):
        getattr(result, name)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    return built - start, time.perf_counter() - built, peak


if __name__ == "__main__":
    print("| states | building | all four, uniform policy | peak memory |\n|--:|--:|--:|--:|")
    for states in (100_000, 1_000_000):
        with ProcessPoolExecutor(1) as process:
            process.submit(measure, 2000).result()
            building, solving, peak = process.submit(measure, states).result()
        print(f"| {states:,} | {building:.2f} s | {solving:.2f} s | {peak / 1e9:.2f} GB |")
