import numpy as np
import pytest

import mvexact as mv

markov = pytest.importorskip("quantecon.markov")


@pytest.mark.parametrize(("states", "exact"), [(12, True), (12, False), (300, False), (900, False)])
def test_values_and_the_stationary_distribution_agree(states, exact):
    mdp = mv.examples.garnet(states, 3, 6, seed=states, discount=0.95, exact=exact)
    rounded = mdp.floating()
    transitions = rounded.transitions.toarray() if rounded.is_sparse else rounded.transitions
    peer = markov.DiscreteDP(rounded.expected_rewards, transitions.reshape(states, 3, states), 0.95)
    actions = np.random.default_rng(0).integers(0, 3, states)
    result = mv.evaluate(mdp, actions)
    assert result.value.astype(float) == pytest.approx(peer.evaluate_policy(actions), rel=1e-11)
    (stationary,) = peer.controlled_mc(actions).stationary_distributions
    assert result.stationary_distribution.astype(float) == pytest.approx(stationary, abs=1e-13)
