"""The average-reward frontier by pivots, and the limit on the work of a frontier."""

import numpy as np
import pytest
from scipy.optimize import linprog

import mvexact as mv
from mvexact.errors import LimitExceeded
from mvexact.solvers.control import chords, pivots


@pytest.fixture
def chords_drawn(monkeypatch):
    drawn, between = [], chords.ChordHull._between
    monkeypatch.setattr(
        chords.ChordHull, "_between", lambda *each: drawn.append(1) or between(*each)
    )
    return drawn


def best_gain(mdp, rewards):
    """Of any closed class, by the linear program over stationary frequencies."""
    table, (states, actions) = mdp.table, mdp.table.shape
    flows = np.repeat(np.eye(states), actions, axis=1)
    np.subtract.at(flows, (table.next_state, table.pairs), table.probability)
    means = np.bincount(table.pairs, table.probability * rewards)
    known = np.append(np.zeros(states), 1)
    return -linprog(-means, A_eq=np.vstack([flows, np.ones(len(means))]), b_eq=known).fun


def test_pivots_find_the_optimum_of_the_linear_program(chords_drawn):
    mdp = mv.examples.garnet(60, seed=3)
    front, reward = mv.frontier(mdp, criterion="average"), mdp.table.reward
    assert len(front.segments) > 10 > len(chords_drawn)
    for segment in front.segments:
        mean, aversion = segment.mean_reward, segment.lowest_risk_aversion
        best = best_gain(mdp, reward - aversion * (reward - mean) ** 2)
        assert mean - aversion * segment.volatility == pytest.approx(best, abs=1e-8)


@pytest.mark.parametrize(("actions", "successors"), [(4, 5), (2, 2), (3, 2), (3, 1)])
@pytest.mark.parametrize("seed", range(3))
def test_pivots_agree_with_exact_chords(monkeypatch, actions, successors, seed):
    """With few successors, states are transient and policies have several closed classes."""
    monkeypatch.setattr(pivots, "_GAIN_STATES", range(100))
    mdp = mv.examples.garnet(20, actions, successors, seed=seed)
    found = mv.frontier(mdp, criterion="average")
    exact = mv.frontier(mdp.exact(), criterion="average")
    assert found.columns.keys() == exact.columns.keys()
    for name, column in exact.columns.items():
        assert found.columns[name] == pytest.approx(column.astype(float), rel=1e-11)


def test_too_much_work_is_refused_after_a_few_vertices(monkeypatch, chords_drawn):
    monkeypatch.setattr(chords, "MAX_SECONDS", 0.1)
    with pytest.raises(LimitExceeded, match=r"more policies.*Call optimize"):
        mv.frontier(mv.examples.garnet(100), horizon=10)
    assert len(chords_drawn) < 60
