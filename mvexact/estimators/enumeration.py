"""The mean of a TD update, from every transition that can happen instead of from samples."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from mvexact.arithmetic.systems import Array, Floats, System
from mvexact.core.chain import PolicyChain
from mvexact.core.evaluation import evaluate
from mvexact.model.mdp import MDP
from mvexact.simulation.trajectories import Trajectories
from mvexact.solvers.approximation import ended_states, td_system, visit_weights

_NUMBERS_AT_ONCE = 2**21


class MeanUpdate(NamedTuple):
    """The mean coefficients after one step: by enumeration, and as ω + α(Aω + b)."""

    found: Floats
    exact: Floats


def all_transitions(
    mdp: MDP, policy: Any = None, state_weights: Any = None
) -> tuple[Trajectories, Array]:
    """Each step that TD can take, as an episode of its own, and its probability.

    Numbers are the model's own. No step leaves a state where runs have ended.

    >>> coin = MDP([[["1/4", "3/4"]], [[0, 1]]], [1, 0], discount="1/2")
    >>> steps, probabilities = all_transitions(coin, state_weights=[1, 0])
    >>> steps.next_states.tolist(), probabilities.tolist()
    ([0, 1], [Fraction(1, 4), Fraction(3, 4)])
    """
    result, table = evaluate(mdp, policy), mdp.table
    ended, weights = ended_states(result), visit_weights(result, state_weights)
    states, actions = np.divmod(table.pairs, mdp.n_actions)
    probabilities = weights[states] * PolicyChain.outcome_probabilities(mdp, result.policy)
    next_states, terminated = table.next_state, table.terminated | ended[table.next_state]
    steps = Trajectories(states, actions, table.reward, next_states, terminated, ~terminated)
    possible = (probabilities != 0) & ~ended[states]
    return steps[possible], probabilities[possible]


def enumerate_td_update(
    mdp: MDP,
    policy: Any,
    features: Any,
    coefficients: Any,
    step_size: Any,
    update: Callable[[Trajectories], Any],
    *,
    state_weights: Any = None,
    risk_aversion: Any = 0,
) -> MeanUpdate:
    """`update` takes n unrelated transitions, and returns the (n, K) coefficients after each."""
    steps, probabilities = all_transitions(mdp, policy, state_weights)
    system = td_system(evaluate(mdp, policy, risk_aversion), features, state_weights=state_weights)
    matrix, vector, probabilities, before = (
        System.FLOAT.convert(array, "the update")
        for array in (*system, probabilities, coefficients)
    )
    change, length = np.zeros(len(before)), max(_NUMBERS_AT_ONCE // len(before), 1)
    for first in range(0, len(probabilities), length):
        part = slice(first, first + length)
        change += probabilities[part] @ (np.asarray(update(steps[part]), dtype=float) - before)
    rate = System.FLOAT.scalar(step_size, "step_size")
    return MeanUpdate(before + change, before + rate * (matrix @ before + vector))
