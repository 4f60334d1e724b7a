"""Classes, periods and mean hitting times, on a random chain with four successors."""

from collections.abc import Iterator

import numpy as np
import quantecon
from scipy.sparse import csr_array

import mvexact as mv
from benchmarks.harness import Comparison, best_time
from benchmarks.storm import StormChain

STATES, TARGETS = 100_000, 1000


def comparisons() -> Iterator[Comparison]:
    successors = np.random.default_rng(0).integers(0, STATES, 4 * STATES)
    entries = np.full(4 * STATES, 0.25), (np.arange(STATES).repeat(4), successors)
    P = csr_array(entries, (STATES, STATES))
    mdp = mv.MDP(P, np.zeros(STATES), 1)

    def classes_and_period() -> tuple[object, int]:
        chain = quantecon.MarkovChain(P)
        return chain.recurrent_classes, chain.period

    peer_seconds, (_, period) = best_time(classes_and_period)
    our_seconds, structure = best_time(lambda: mv.chain_structure(mv.evaluate(mdp)))
    assert structure.periods == (period,)
    work = f"classes and period, {STATES:,} states"
    yield Comparison(work, "QuantEcon", peer_seconds, our_seconds, None)

    is_other = np.arange(STATES) >= TARGETS
    storm = StormChain(csr_array(P * is_other[:, None]), is_other * 1.0, 1.0)
    peer_seconds, checked = best_time(storm.check)
    our_seconds, times = best_time(lambda: mv.hitting(mv.evaluate(mdp), range(TARGETS)).mean_time)
    theirs = np.array([entry.value for entry in storm.entries(checked)])
    error = float(np.abs(theirs - times).max() / times.max())
    work = f"mean hitting times, {STATES:,} states"
    yield Comparison(work, "Storm", peer_seconds, our_seconds, None, error)
