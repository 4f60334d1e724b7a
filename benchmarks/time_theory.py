"""Exact sampling errors, against measuring them with our own compiled estimators.

The peer takes 10,000 runs, which gives a mean-square error to about 1%. Its error is its distance
from the exact figure.
"""

from collections.abc import Iterator

import numpy as np

import mvexact as mv
from benchmarks.harness import Comparison, best_time

RUNS = 10_000


def comparisons() -> Iterator[Comparison]:
    walk, features = mv.examples.chain_walk(), mv.examples.chain_walk_features()
    policy = mv.SoftmaxPolicy.per_action(features, np.zeros((2, features.shape[1])))
    critic, actor = (walk, None, features, 0.05), (walk, policy, features, 0.05)
    works = {
        "error of Ĵ, 70 episodes of 70 steps": (
            lambda: mv.estimators.monte_carlo_mean_reward(walk, episodes=70, horizon=70, runs=RUNS),
            lambda: mv.theory.mean_reward_moments(walk, episodes=70, horizon=70),
        ),
        "error of linear TD, 10,000 steps": (
            lambda: mv.estimators.td(*critic, step_size=0.1, steps=10_000, runs=RUNS),
            lambda: mv.theory.td_moments(*critic, step_size=0.1, updates=10_000),
        ),
        "error of mini-batch TD, 50 batches of 10": (
            lambda: mv.estimators.td(*critic, step_size=0.1, steps=500, batch_size=10, runs=RUNS),
            lambda: mv.theory.td_moments(*critic, step_size=0.1, updates=50, batch_size=10),
        ),
        "error of the actor's batch of 30": (
            lambda: mv.estimators.actor_gradient(*actor, batch_size=30, runs=RUNS),
            lambda: mv.theory.actor_moments(*actor, batch_size=30),
        ),
    }
    for work, (simulate, recurse) in works.items():
        peer_seconds, estimate = best_time(simulate)
        our_seconds, moments = best_time(recurse)
        measured = np.sum(estimate.errors**2) / RUNS
        error = abs(measured / moments.mean_square_error - 1)
        yield Comparison(
            f"chain walk: {work}", "simulation", peer_seconds, our_seconds, None, error
        )
