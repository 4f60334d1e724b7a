"""Termination given beside arrays of transitions."""

from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import mvexact as mv
from mvexact.errors import InvalidModel

RNG = np.random.default_rng(0)
MASS = RNG.random((4, 3, 5)) * (RNG.random((4, 3, 5)) < 0.6) + [0, 0, 0, 0, 0.1]
MASS[0, 0], MASS[1, 0] = [0, 0, 0, 0, 1], [1, 0, 0, 0, 0]
MASS /= MASS.sum(axis=2, keepdims=True)
P, ENDS = MASS[..., :4], MASS[..., 4]


@pytest.mark.parametrize("shape", [(4,), (4, 3), (4, 3, 4)])
@pytest.mark.parametrize("is_sparse", [False, True])
def test_the_missing_mass_ends_the_episode(shape, is_sparse):
    rewards = np.random.default_rng(1).normal(size=shape)
    paid = (P * rewards).sum(axis=2) if len(shape) == 3 else rewards.reshape(4, -1)
    truth = np.linalg.solve(np.eye(4) - P.mean(axis=1), paid.mean(axis=1))
    if is_sparse:
        rewards = sparse.csr_array(rewards.reshape(12, 4)) if len(shape) == 3 else rewards
        mdp = mv.MDP(sparse.csr_array(P.reshape(12, 4)), rewards, 1, termination=ENDS.ravel())
    else:
        mdp = mv.MDP(P, rewards, 1, termination=ENDS)
    np.testing.assert_allclose(mv.evaluate(mdp).value, truth, rtol=1e-12)
    np.testing.assert_allclose(mdp.termination, ENDS, rtol=1e-15)


def test_fractions_flags_and_labels():
    exact = mv.MDP([[["2/3"]]], [1], 1, termination=[["1/3"]])
    assert mv.evaluate(exact).value.tolist() == [Fraction(3)]
    moves = sparse.csr_array([[0, 1], [0, 0]])
    flagged = mv.MDP(moves, [1, 2], 1, termination=np.array([False, True]))
    assert mv.evaluate(flagged).value.tolist() == [3, 2]
    ends = pd.DataFrame({0: {"b": 1, "a": 0}})
    labelled = mv.MDP(moves, [1, 2], 1, states=["a", "b"], termination=ends)
    assert labelled.termination.tolist() == [[0], [1]]


def test_an_unavailable_action_is_ignored():
    mdp = mv.MDP([[[0.5], [0]]], [[1, 9]], 1, available=[[1, 0]], termination=[[0.5, np.nan]])
    assert mdp.outcomes[0] == [[(0.5, 0, 1, False), (0.5, 0, 1, True)], []]


@pytest.mark.parametrize(
    ("ends", "message"),
    [
        (ENDS.T, r"termination has shape \(3, 4\)"),
        (ENDS / 2, "sums to"),
        (-ENDS, "negative"),
        (ENDS * np.nan, r"termination\[0, 0\]"),
        (np.ma.masked_equal(ENDS, 1), "masked"),
    ],
)
def test_wrong_termination_is_refused(ends, message):
    with pytest.raises(InvalidModel, match=message):
        mv.MDP(P, np.ones(4), 1, termination=ends)
