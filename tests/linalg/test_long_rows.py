"""Rows that are long enough to be summed in lanes, and to be sorted by a change of layout."""

from fractions import Fraction

import numpy as np
import pytest

from mvexact import MDP, evaluate
from mvexact.arithmetic.floating.ball_arrays import BallArray

exactly = np.frompyfunc(Fraction, 1, 1)


def ragged_model(states=100):
    """The first action of state s reaches s + 1 states, so that every length occurs."""
    random = np.random.default_rng(0)
    masses = random.random((states, 2, states))
    masses[:, 0] *= random.permuted(np.tri(states), axis=1)
    masses[:, 1] *= random.random((states, states)) < 0.5
    return MDP(masses / masses.sum(axis=2, keepdims=True), np.zeros((states, 2)), 0.5)


@pytest.mark.parametrize("spread", [0, 1e-20])
def test_the_mean_over_a_row_of_any_length_is_within_its_narrow_radius(spread):
    mdp, highs = ragged_model(), np.random.default_rng(1).normal(size=(2, 100))
    values = BallArray.from_parts([highs, highs * 2.0**-60, np.full(highs.shape, spread, float)])
    means = evaluate(mdp).certify.formulas.process.transitions.expect(values)
    masses = exactly(mdp.transitions)
    farthest = exactly(values.parts).sum(axis=0)
    truth = np.moveaxis(masses @ farthest.T / masses.sum(axis=2, keepdims=True), -1, 0)
    high, low, radius = exactly(means.parts)
    assert (abs(high + low - truth) <= radius).all()
    assert means.radius.max() < 1.01 * spread + 1e-28


def test_the_graph_of_long_rows_has_each_edge_once():
    mdp = ragged_model()
    graph = evaluate(mdp).certify.formulas.chain.structure.graph
    assert graph.has_canonical_format
    assert np.array_equal(graph.toarray(), mdp.transitions.any(axis=1))
