"""QuantEcon's `DiscreteDP` has no termination. An unavailable action has a reward of −∞."""

import numpy as np
import pytest
from quantecon.markov import DiscreteDP

from mvexact.testing import Mismatch, check_optimal


def problem(mdp):
    rewards = np.where(mdp.available, mdp.expected_rewards, -np.inf)
    return DiscreteDP(rewards, mdp.transitions, mdp.discount)


check_optimal(lambda mdp: problem(mdp).solve().sigma, termination=False)
check_optimal(lambda mdp: problem(mdp).solve().v, "value", termination=False)


def iterated(mdp):
    return problem(mdp).solve("value_iteration", epsilon=1e-6).v


with pytest.raises(Mismatch) as caught:
    check_optimal(iterated, "value", termination=False)
assert caught.value.arguments["mdp"].discount == 0.99
