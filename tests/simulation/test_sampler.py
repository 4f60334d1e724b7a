"""The alias tables, the random streams, and `sample`."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import chisquare

import mvexact as mv
from mvexact.errors import InvalidArgument, LimitExceeded
from mvexact.simulation.episodes import Episodes
from tests.estimators.cases import FALSE_ALARM_RATE, MODEL, POLICY

WEIGHTS = st.one_of(st.sampled_from([0, 1, 1 / 3, 1e-9]), st.floats(1e-3, 1))


@given(st.lists(WEIGHTS, min_size=1, max_size=40).filter(any))
def test_an_alias_table_holds_its_weights(weights):
    policy = np.array([weights]) / sum(weights)
    table = Episodes(mv.MDP(np.ones((1, len(weights), 1)), [0], 0.5), policy, None).table
    entries = table.entries[: len(weights)]
    kept = entries["threshold"].clip(0, 1)
    masses = (kept + np.bincount(entries["alias"], 1 - kept, len(weights))) / len(weights)
    assert masses == pytest.approx(policy[0], abs=1e-14)
    assert not masses[policy[0] == 0].any()


def test_pairs_of_steps_come_as_often_as_the_model_says():
    """One count for each first and second outcome, so dependence between them would show."""
    table = MODEL.table
    states, actions = np.divmod(table.pairs, 2)
    chances = POLICY[states, actions] * MODEL.probabilities
    onward = np.where(
        table.terminated[:, None], MODEL.initial[states], table.next_state[:, None] == states
    )
    expected = ((MODEL.initial[states] * chances)[:, None] * onward * chances).ravel()

    data = mv.sample(MODEL, POLICY, steps=2, runs=200_000)
    outcomes = np.ones((*data.states.shape, len(states)), dtype=bool)
    drawn = data.states, data.actions, data.next_states, data.rewards, data.terminated
    listed = states, actions, table.next_state, table.reward, table.terminated
    for column, possible in zip(drawn, listed, strict=True):
        outcomes &= column[..., None] == possible
    assert (outcomes.sum(axis=-1) == 1).all()
    counts = np.bincount(outcomes.argmax(axis=-1) @ [len(states), 1], minlength=len(expected))
    assert not counts[expected == 0].any()
    test = chisquare(counts[expected > 0], 200_000 * expected[expected > 0])
    assert test.pvalue > FALSE_ALARM_RATE


def test_truncation_is_not_termination():
    line = mv.MDP.from_outcomes([[[(1, 1, 1, False)]], [[(1, 0, 2, True)]]], discount=0.5, start=0)
    data = mv.sample(line, steps=5, horizon=2)
    assert data.terminated.tolist() == [False, True, False, True, False]
    assert data.truncated.tolist() == [False, False, False, False, True]
    cut = mv.sample(line, episodes=2, horizon=1)
    assert (cut.states.tolist(), cut.next_states.tolist()) == ([0, 0], [1, 1])
    assert cut.truncated.all()


def test_only_at_discount_one_does_a_closed_class_end_an_episode():
    ruin = mv.MDP([[[0, 1]], [[0, 1]]], [-1, 0], discount=1.0, start=0)
    assert mv.sample(ruin, steps=3).terminated.all()
    assert mv.sample(ruin.replace(discount=0.9), steps=3).states.tolist() == [0, 1, 1]


def test_a_seed_fixes_each_run():
    few, many = (mv.sample(MODEL, steps=50, runs=runs, seed=2**100) for runs in (2, 5))
    assert (few.rewards == many.rewards[:2]).all()
    others = mv.sample(MODEL, steps=50, runs=5, seed=2**100 + 1).rewards
    assert len(np.unique(np.vstack([many.rewards, others]), axis=0)) == 10


def test_another_policy_on_the_same_model_gets_its_own_table():
    for action in (0, 1, 0):
        data = mv.sample(MODEL, [action, 0, action], steps=50)
        assert (data.actions[data.states != 1] == action).all()


@pytest.mark.parametrize(
    ("options", "error", "words"),
    [
        ({}, InvalidArgument, "exactly one"),
        ({"steps": 3, "episodes": 3}, InvalidArgument, "exactly one"),
        ({"episodes": 3, "runs": 2}, InvalidArgument, "differ in length"),
        (
            {"episodes": 3, "policy": [0, 0, 0], "mdp": mv.examples.forest()},
            InvalidArgument,
            "for ever",
        ),
        ({"steps": 3, "seed": -1}, InvalidArgument, "seed is -1"),
        ({"steps": 3, "horizon": 0}, InvalidArgument, "horizon is 0"),
        ({"steps": 3, "mdp": "grid"}, InvalidArgument, "mdp is 'grid'"),
        ({"steps": 10**12}, LimitExceeded, "trajectories"),
        ({"steps": 10**30}, LimitExceeded, "steps is"),
    ],
)
def test_bad_requests(options, error, words):
    with pytest.raises(error, match=words):
        mv.sample(**{"mdp": MODEL} | options)
