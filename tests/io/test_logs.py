"""The empirical model of a log."""

import random
from collections import Counter
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import mvexact as mv
from mvexact.errors import InvalidFile, InvalidModel, MvexactError
from tests.io.test_hostile_files import attempt, damaged, many

COLUMNS = ["state", "action", "reward", "next_state", "terminated"]
ROWS = [("a", "x", 1, "b", False), ("a", "x", 3, "b", False), ("b", "y", 2, None, True)]
LOG = pd.DataFrame(ROWS, columns=COLUMNS)
MODEL = mv.MDP.from_outcomes(
    {"a": {"x": [(0.5, "b", 1), (0.5, "b", 3)]}, "b": {"y": [(1, None, 2, True)]}}, 0.5
)


def shares(mdp):
    return {
        (str(state), str(action), r, str(mdp.states[s]), end): p
        for state, row, is_end in zip(mdp.states, mdp.outcomes, mdp.actionless, strict=True)
        for action, outcomes in zip(mdp.actions, row, strict=True)
        for p, s, r, end in (() if is_end else outcomes)
    }


@pytest.mark.parametrize("seed", range(20))
def test_probabilities_are_ratios_of_counts(write, seed):
    draw = random.Random(seed)
    states = draw.choice([[7, -1, 10**12], ["b", "=a", "c,d"], [(0, 1), (1, 0), (0, 0)]])
    rows = [
        (s, draw.choice("xy"), draw.choice([-1, 0.5]), draw.choice(states), draw.random() < 0.3)
        for s in states + draw.choices(states, k=60)
    ]
    tries = Counter(row[:2] for row in rows)
    expected = {
        (str(s), a, r, str(t), end): Fraction(count, tries[s, a])
        for (s, a, r, t, end), count in Counter(rows).items()
    }
    frame = pd.DataFrame(draw.sample(rows, len(rows)), columns=COLUMNS)
    for table in frame, frame.to_dict("list"), write(frame.to_csv()):
        assert shares(mv.MDP.from_samples(table, 0.9, exact=True)) == expected
        floats = shares(mv.MDP.from_samples(table, 0.9))
        assert floats == pytest.approx({key: float(p) for key, p in expected.items()}, rel=1e-15)


@pytest.mark.parametrize(
    "table",
    [
        LOG.convert_dtypes(),
        LOG.astype({"state": "category", "terminated": float}),
        LOG.set_axis(["s", "a", "r", "s'", "done"], axis=1),
        LOG.set_axis(["States", "Actions", "Rewards", "Next States", "terminals"], axis=1),
        LOG.assign(terminated=["F", "no", "T"], next_state=["b", "b", -1]),
        LOG.assign(episode=[0, 1, 1], step=[0, 0, 1], truncated=[True, False, False], note="ok"),
        LOG.drop(columns="terminated").assign(done=[1, 0, 1], truncated=[1, 0, 0]),
        LOG.assign(done=[1, 0, 1]),
        LOG.assign(when=pd.date_range("2024-01-01", periods=3, unit="ns"), user=["u1", "u2", "u3"]),
        LOG.set_axis([9, 9, 4]),
    ],
)
def test_every_way_of_keeping_a_log_gives_the_same_model(write, table):
    assert mv.MDP.from_samples(table, 0.5) == MODEL
    assert mv.MDP.from_samples(write(table.to_csv(index=False)), 0.5) == MODEL


def test_observations_may_be_rows_of_an_array_and_integers_may_have_gaps():
    log = {"obs": np.array([[0, 1], [1, 1]]), "after": [[1, 1], [0, 1]], "r": np.ones((2, 1))}
    mdp = mv.MDP.from_samples(log, 0.5, columns={"state": "obs", "next_state": "after"})
    assert (mdp.states, mv.evaluate(mdp).value.tolist()) == (((0, 1), (1, 1)), [2, 2])
    gaps = pd.DataFrame({"state": [2**60 + 1, 1], "next_state": [1, None], "done": [0, 1]})
    assert repr(mv.MDP.from_samples(gaps, 0.5).states) == repr((1, 2**60 + 1))


def test_our_own_trajectories():
    inventory = mv.examples.inventory(3)
    data = mv.sample(inventory, steps=500, runs=2, seed=1)
    mdp = mv.MDP.from_samples(data, 0.9)
    for state, action in zip(*np.nonzero(mdp.available), strict=True):
        rewards = data.rewards[(data.states == state) & (data.actions == action)]
        assert mdp.expected_rewards[state, action] == pytest.approx(rewards.mean())
    steps = mv.sample(mv.examples.gridworld(), steps=2000)
    for table in steps, steps.to_frame():
        grid = mv.MDP.from_samples(table, 0.9)
        assert mv.optimize(grid).value[grid.states.index((0, 1))] == pytest.approx(1000000 / 40951)


def test_a_state_that_is_never_left():
    rows = [(0, "stay", -1, 0), (0, "go", -1, 1), (1, "on", -1, 2), (3, "stay", 5, 0)]
    log = pd.DataFrame(rows, columns=COLUMNS[:4])
    with pytest.raises(InvalidModel, match=r"reaches \{2\}.*never leaves.*unexplored="):
        mv.MDP.from_samples(log, 0.5)
    resting = mv.MDP.from_samples(log, 0.5, unexplored="absorbing", exact=True)
    assert mv.optimize(resting).value.tolist() == [-1.5, -1, 0, 4.25]
    assert (3 * resting.initial).tolist() == [1, 1, 0, 1]
    cut = mv.MDP.from_samples(log, 0.5, unexplored="drop")
    assert (cut.states, cut.actions, mv.optimize(cut).value.tolist()) == (
        (0, 3),
        ("stay",),
        [-2, 4],
    )
    with pytest.raises(InvalidModel, match="every step"):
        mv.MDP.from_samples(log[1:3], 0.5, unexplored="drop")


@pytest.mark.parametrize("seed", range(20))
def test_dropping_is_the_repeated_removal_of_steps_into_the_unknown(seed):
    draw = random.Random(seed)
    rows = [(draw.randrange(12), 0, 1, draw.randrange(16), draw.random() < 0.1) for _ in range(16)]
    kept = rows = [*rows, (0, 0, 1, 0, False)]
    for _ in rows:
        kept = [row for row in kept if row[4] or row[3] in {other[0] for other in kept}]
    dropped = mv.MDP.from_samples(pd.DataFrame(rows, columns=COLUMNS), 0.9, unexplored="drop")
    assert dropped == mv.MDP.from_samples(pd.DataFrame(kept, columns=COLUMNS), 0.9)


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (LOG.drop(columns="next_state"), "no column next_state"),
        (LOG.rename(columns={"reward": "cost"}), "'cost' holds numbers.*no column reward"),
        (
            LOG.drop(columns="action").assign(move="up"),
            "'move' would not be read.*no column action",
        ),
        (LOG.assign(over=[True, False, False]), "'over' looks like true and false"),
        (LOG.assign(size=[5, 2, 9]), "each row of a log counts once"),
        (LOG.drop(columns="reward").assign(pay=["$5", "$7", "$5"]), "'pay'.*no column reward"),
        (LOG.assign(count=[5, 2, 9]), "each row of a log counts once"),
        (LOG.assign(row_y=[5, 2, 9], cost=[0.5, None, 3]), r"'ignore': \['row_y', 'cost'\]"),
        (LOG.assign(bonus=[Fraction(1, 3)] * 3), r"numbers in \['bonus'\] would not be read"),
        (LOG.assign(reward=[1, np.nan, 2]), "(row 1|line 3).*'reward'"),
        (LOG.assign(state=["a", None, "b"]), "(row 1|line 3).*'state'"),
        (LOG.assign(next_state=["b", None, None]), "(row 1|line 3).*'next_state'"),
        (LOG.assign(next_state=[None, None, "a"], terminated=[1, 0, 0]), "(row 1|line 3).*'next"),
        (LOG.assign(terminated=[0, 2, 1]), "(row 1|line 3).*'terminated' is .?2"),
        (LOG[:0], "0 rows|no rows"),
    ],
)
def test_a_fault_is_named(write, table, message):
    with pytest.raises(InvalidModel, match=message):
        mv.MDP.from_samples(table, 0.5)
    with pytest.raises(InvalidFile, match=f"model.csv: .*{message}"):
        mv.MDP.from_samples(write(table.to_csv(index=False)), 0.5)


def test_a_column_of_numbers_is_ignored_by_name():
    table = LOG.assign(cost=[0.5, 2, 3])
    assert mv.MDP.from_samples(table, 0.5, columns={"ignore": "cost"}) == MODEL


def test_named_levels_of_the_index_are_columns():
    for levels in "action", ["terminated", "reward"]:
        assert mv.MDP.from_samples(LOG.set_index(levels), 0.5) == MODEL


def test_columns_that_do_not_fit_together_are_refused():
    with pytest.raises(InvalidModel, match="different orders"):
        mv.MDP.from_samples(dict(LOG) | {"reward": LOG["reward"][::-1]}, 0.5)
    with pytest.raises(InvalidModel, match="both 1 and the text '1'"):
        mv.MDP.from_samples({"state": [0, 1], "next_state": ["1", "end"]}, 0.5)


def test_a_log_given_to_load_is_pointed_here(write):
    with pytest.raises(InvalidFile, match="from_samples"):
        mv.load(write(LOG.to_csv()), 0.5)


@many
@given(damaged(LOG.to_csv()), st.booleans(), st.sampled_from(["error", "drop", "absorbing"]))
def test_damaged_logs_are_refused_or_read_alike_as_fractions(write, text, as_written, unexplored):
    options = {"as_written": as_written, "unexplored": unexplored}
    floats = attempt(mv.MDP.from_samples, write(text), 0.9, exact=False, **options)
    exact = attempt(mv.MDP.from_samples, write(text), 0.9, exact=True, **options)
    if floats and exact:
        assert (floats.states, floats.actions) == (exact.states, exact.actions)


ODD = [
    None,
    np.nan,
    pd.NA,
    -1,
    0,
    1,
    2.5,
    True,
    "",
    "a",
    "1/2",
    (0, 1),
    [0],
    {},
    10**30,
    np.inf,
    1j,
]
ODD_COLUMNS = st.lists(st.sampled_from(ODD), min_size=2, max_size=3) | st.sampled_from(ODD)


@many
@given(st.dictionaries(st.sampled_from([*COLUMNS, "other"]), ODD_COLUMNS, max_size=2))
def test_odd_columns_give_a_model_or_one_of_our_errors(changes):
    try:
        mdp = mv.MDP.from_samples(LOG.to_dict("list") | changes, 0.5, unexplored="absorbing")
    except MvexactError:
        return
    assert mdp.table.probability.astype(float).sum() == pytest.approx(mdp.available.sum())
