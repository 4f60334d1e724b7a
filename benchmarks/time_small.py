"""What a property test pays for each example: a new small model, with nothing cached."""

from collections.abc import Iterator

import numpy as np
from hypothesis import HealthCheck, given, seed, settings
from hypothesis import strategies as st
from quantecon.markov import DiscreteDP

import mvexact as mv
from benchmarks.harness import Comparison, best_time
from benchmarks.time_evaluation import FOUR, QuantEcon, errors, read
from mvexact.testing import mdps, policies

STATES, ACTIONS, DISCOUNT = 9, 3, 0.95
SEEDS, EXAMPLES = 5, 100


def seconds_per_example(test, *strategies):
    """Over several seeds, since most examples of one run are variations of a few."""
    configure = settings(
        max_examples=EXAMPLES, database=None, deadline=None, suppress_health_check=list(HealthCheck)
    )
    runs = [seed(number)(configure(given(*strategies)(test))) for number in range(SEEDS)]
    return best_time(lambda: [run() for run in runs])[0] / (SEEDS * EXAMPLES)


def property_row():
    def adds(numbers):
        assert sum(numbers) >= 0

    def evaluates(mdp, data):
        assert np.isfinite(mv.evaluate(mdp, data.draw(policies(mdp))).value).all()

    return Comparison(
        "one example of a property that draws `mdps()` and a policy, and evaluates",
        "Hypothesis drawing 25 integers",
        seconds_per_example(adds, st.lists(st.integers(0, 100), min_size=25, max_size=25)),
        seconds_per_example(evaluates, mdps(), st.data()),
        0.4,
    )


def building_rows():
    random = np.random.default_rng(STATES)
    transitions = random.dirichlet(np.ones(STATES), (STATES, ACTIONS))
    rewards, actions = random.random((STATES, ACTIONS)), random.integers(0, ACTIONS, STATES)

    def build():
        return mv.MDP(transitions, rewards, DISCOUNT)

    mdp = build()
    peer = QuantEcon(mdp)

    def peer_evaluation():
        peer.problem = DiscreteDP(rewards.copy(), transitions, DISCOUNT)
        return peer.all_four(actions)

    peer_seconds, theirs = best_time(peer_evaluation)
    our_seconds, ours = best_time(lambda: read(build(), actions, FOUR))
    found = errors(mdp, actions, FOUR, theirs, ours)
    work = f"build a {STATES}-state model and"
    yield Comparison(f"{work} read V, M, W, d", "QuantEcon", peer_seconds, our_seconds, 0.7, *found)

    peer_seconds, theirs = best_time(lambda: DiscreteDP(rewards, transitions, DISCOUNT).solve())
    our_seconds, ours = best_time(lambda: mv.optimize(build()).value)
    found = errors(mdp, theirs.sigma, ["value"], [theirs.v], [ours])
    yield Comparison(f"{work} `optimize`", "QuantEcon", peer_seconds, our_seconds, 0.5, *found)


def comparisons() -> Iterator[Comparison]:
    yield from building_rows()
    yield property_row()
