"""Each off-policy learner beside on-policy TD, and the exact variances beside plain NumPy.

Learners make one run of a million steps, on one thread, on the chain walk with its four features.
"""

from collections.abc import Iterator
from functools import partial

import numpy as np

import mvexact as mv
from benchmarks.harness import Comparison, best_time
from mvexact import estimators

EPISODES, HORIZON = 10_000, 100


def learners() -> Iterator[Comparison]:
    mdp, features = mv.examples.chain_walk(), mv.examples.chain_walk_features()
    target, behaviour = np.tile([0.4, 0.6], (15, 1)), np.full((15, 2), 0.5)
    sizes = {"episodes": EPISODES, "horizon": HORIZON}
    stepped, traced = {"features": features, "step_size": 1e-4}, {"trace_decay": 0.5}
    guess = {"estimator": "doubly_robust", "action_values": mdp.expected_rewards}
    rows = {
        "TD(0)": (estimators.td, stepped),
        "TD(1/2)": (estimators.td, stepped | traced),
        "emphatic TD(0)": (estimators.emphatic_td, stepped),
        "emphatic TD(1/2)": (estimators.emphatic_td, stepped | traced),
        "TDC": (estimators.tdc, stepped | {"correction_step_size": 1e-3}),
        "LSTD": (estimators.lstd, {"features": features}),
        "Monte-Carlo J": (estimators.monte_carlo_mean_reward, {}),
        "doubly robust return": (estimators.importance_sampling, guess),
    }
    for name, (estimator, options) in rows.items():
        decay = options.get("trace_decay", 0)
        peer = partial(estimators.td, mdp, target, trace_decay=decay, **stepped, **sizes)
        ours = partial(estimator, mdp, target, behaviour=behaviour, **options, **sizes)
        times = (best_time(each, 0.3)[0] for each in (peer, ours))
        yield Comparison(f"off-policy {name}", f"on-policy TD({decay:g})", *times, 0.5)


def variance(states: int) -> Comparison:
    random = np.random.default_rng(states)
    P, R = random.dirichlet(np.ones(states), (states, 2)), random.normal(size=(states, 2))
    target, discount = np.tile([0.4, 0.6], (states, 1)), 0.9

    def plain() -> float:
        kernel, identity = 2 * target**2, np.eye(states)
        chain, squares = (np.einsum("sa,sat->st", each, P) for each in (target, kernel))
        V = np.linalg.solve(identity - discount * chain, (target * R).sum(axis=1))
        known = (kernel * R * (R + 2 * discount * P @ V)).sum(axis=1)
        return np.linalg.solve(identity - discount**2 * squares, known).mean() - V.mean() ** 2

    def ours() -> float:
        return mv.off_policy(mdp, target, None).moments().variance

    mdp = mv.MDP(P, R, discount)
    (theirs, rough), (seconds, proved) = best_time(plain, 0.3), best_time(ours, 0.3)
    work = f"per-decision variance, {states:,} dense states"
    return Comparison(work, "NumPy, with no proof", theirs, seconds, None, abs(rough / proved - 1))


def recorded(runs: int) -> Comparison:
    """Half a million steps in episodes of ten. Only ours checks them against the model."""
    random, states, horizon = np.random.default_rng(0), 20, 10
    P, R = random.dirichlet(np.ones(states), (states, 3)), random.normal(size=(states, 3))
    mdp, (target, behaviour) = mv.MDP(P, R, 0.9), random.dirichlet([9] * 3, (2, states))
    data = mv.sample(mdp, behaviour, steps=500_000 // runs, horizon=horizon, runs=runs)

    def plain() -> float:
        ratios = (target / behaviour)[data.states, data.actions].reshape(-1, horizon)
        weighted = ratios.cumprod(axis=1) * data.rewards.reshape(-1, horizon)
        return (weighted @ 0.9 ** np.arange(horizon)).mean()

    def ours() -> float:
        return estimators.importance_sampling(mdp, target, behaviour, trajectories=data).mean

    (theirs, rough), (seconds, found) = best_time(plain, 0.3), best_time(ours, 0.3)
    work = f"importance sampling, {runs:,} × {500_000 // runs:,} recorded steps"
    return Comparison(work, "NumPy, with no checks", theirs, seconds, None, abs(rough / found - 1))


def comparisons() -> Iterator[Comparison]:
    yield from learners()
    yield from map(variance, (15, 1000))
    yield from map(recorded, (50_000, 1))
