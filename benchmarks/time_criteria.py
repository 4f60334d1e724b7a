"""Backward induction beside QuantEcon, and the average-reward optimum beside mdpsolver and Storm.

Neither side's time includes building its model. Ours includes all that we derive from the model.
"""

import time
from collections.abc import Iterator

import numpy as np

import mvexact as mv
from benchmarks.harness import Comparison, best_time
from benchmarks.storm import long_run_query
from benchmarks.time_control import TOLERANCE, afresh, discrete_dp, mdpsolver_model
from tests.solvers.test_criteria import queue

HORIZON = 100


def backward_induction() -> Comparison:
    from quantecon.markov import backward_induction

    mdp = mv.examples.garnet(100_000, discount=0.99)
    model = discrete_dp(mdp)
    seconds, values = best_time(lambda: backward_induction(model, HORIZON)[0][0])

    def with_policy(mdp):
        best = mv.optimize(mdp, horizon=HORIZON)
        return best.value, best.policy.positions

    ours, (found, _) = afresh(mdp, with_policy)
    truth = mv.optimize(mdp, horizon=HORIZON, tolerance=1e-15).value
    errors = (np.abs(each - truth).max() / truth.max() for each in (values, found))
    work = f"backward induction, 100,000 random states, {HORIZON} steps"
    return Comparison(work, "QuantEcon", seconds, ours, 2, *errors)


def long_horizon() -> Comparison:
    from quantecon.markov import DiscreteDP, backward_induction

    mdp, steps = mv.examples.garnet(50, discount=0.99), 100_000
    model = DiscreteDP(mdp.expected_rewards.copy(), mdp.transitions.copy(), mdp.discount)
    seconds, values = best_time(lambda: backward_induction(model, steps)[0][0])
    ours, found = afresh(mdp, lambda mdp: mv.optimize(mdp, horizon=steps).value)
    truth = mv.optimize(mdp.exact(literal=True)).value.astype(float)  # the tail is below 1e-400
    errors = (np.abs(each - truth).max() / truth.max() for each in (values, found))
    work = f"backward induction, 50 random states, {steps:,} steps"
    return Comparison(work, "QuantEcon", seconds, ours, None, *errors)


def mdpsolver(mdp):
    """It reports no gain, so its error is that of its policy."""
    times = []
    for parallel in (False, True):
        model = mdpsolver_model(mdp)
        start = time.perf_counter()
        model.solve("mpi", TOLERANCE, criterion="average", parallel=parallel)
        times.append(time.perf_counter() - start)
    return min(times), mv.evaluate(mdp, model.getPolicy(), criterion="average").gain[0]


def average(name, mdp, with_storm=False) -> Comparison:
    ours, found = afresh(mdp, lambda mdp: mv.optimize(mdp, criterion="average").gain[0])
    truth = mv.optimize(mdp, criterion="average", tolerance=1e-15).gain[0]
    peers = {"mdpsolver MPI": mdpsolver(mdp)}
    if with_storm:
        peers["Storm"] = best_time(long_run_query(mdp), budget=0.5)
    peer = min(peers, key=lambda each: peers[each][0])
    seconds, gain = peers[peer]
    errors = (abs(float(each) / truth - 1) for each in (gain, found))
    return Comparison(f"average-reward optimum, {name}", peer, seconds, ours, 2, *errors)


def comparisons() -> Iterator[Comparison]:
    yield backward_induction()
    yield long_horizon()
    yield average("100,000 random states", mv.examples.garnet(100_000), with_storm=True)
    # Storm had not finished a queue of 100 states after ten seconds, nor mdpsolver one of 3,000.
    yield average("queue of 300 states", queue(300))
    yield average("queue of 1,000 states", queue(1_000))
