"""Chains, end states, rounded rows and policies, as people write them in Python."""

import json
import pickle
import random
from collections import defaultdict
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import sympy

import mvexact as mv
from mvexact.errors import InvalidModel, InvalidPolicy
from mvexact.model.policies import read_policy

C = np.array([[0.5, 0.5], [0.25, 0.75]])
NAMES = ["sun", "rain"]
FOREST = mv.examples.forest()


@pytest.mark.parametrize(
    "matrix",
    [
        C,
        C.tolist(),
        scipy.sparse.csr_array(C),
        scipy.sparse.dok_array(C),
        pd.DataFrame(C),
        pd.DataFrame(C, columns=NAMES),
        pd.DataFrame(C, index=NAMES),
        pd.DataFrame(C, NAMES, NAMES).iloc[:, ::-1],
        {"sun": {"rain": 0.5, "sun": 0.5}, "rain": {"sun": 0.25, "rain": 0.75}},
    ],
)
def test_a_chain_in_any_form(matrix):
    assert mv.evaluate(mv.MDP.from_chain(matrix)).stationary_distribution == pytest.approx(
        [1 / 3, 2 / 3]
    )
    assert mv.evaluate(mv.MDP.from_chain(matrix, [0, 2])).value == pytest.approx(
        [360 / 31, 440 / 31]
    )


def test_a_chains_labels_and_rewards():
    frame = pd.DataFrame({"b": [1, 1]}, ["a", "b"])  # as crosstab gives, if nothing enters a
    chain = mv.MDP.from_chain(frame, {"b": 2, "a": 1}, 0.5, start="a")
    assert (chain.states, mv.evaluate(chain).value.tolist()) == (("a", "b"), [3, 4])
    for rewards in [[1, 2], [3, 4]], scipy.sparse.csr_array([[1, 2], [3, 4]]):
        for matrix in C, {s: dict(enumerate(C[s])) for s in (0, 1)}:
            assert mv.MDP.from_chain(matrix, rewards).table.reward.tolist() == [1, 2, 3, 4]
    for arguments, message in [
        ((C[:1],), "must be square"),
        ((C[:, None],), "must be square"),
        ((C, [1, 2, 3]), r"give \(2,\)"),
        (({"a": {"b": 1}},), "'b', which has no row"),
        ((pd.DataFrame({"a": [0], "b": [1]}, ["a"]),), "'b', which has no row"),
        (({"a": {"b": 1}, "b": {}}, [0, 5]), "state 'b'.*sums to 0"),
        (({"a": 1},), "a dict of its successors"),
    ]:
        with pytest.raises(InvalidModel, match=message):
            mv.MDP.from_chain(*arguments)


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("form", [np.array, scipy.sparse.csr_array])
def test_a_transposed_matrix_is_told_so(seed, form):
    matrix = np.random.default_rng(seed).dirichlet(np.ones(4), 4)
    with pytest.raises(InvalidModel, match="Transpose it") as caught:
        mv.MDP.from_chain(form(matrix.T))
    assert "divide" not in str(caught.value)
    with pytest.raises(InvalidModel, match="divide"):
        mv.MDP.from_chain(form(matrix / 2))


@pytest.mark.parametrize("exact", [False, True])
@pytest.mark.parametrize("sixth", [0.1667, 0.167, "0.1667", np.float32(0.167)])
def test_a_rounded_die(sixth, exact):
    die = mv.MDP.from_outcomes([[[(sixth, 0, face) for face in range(1, 7)]]], 0.9, exact=exact)
    assert mv.evaluate(die).mean_reward == pytest.approx(3.5, rel=1e-15)
    assert die.replace(start=0).row_rounding == pytest.approx(6 * float(sixth) - 1, rel=1e-4)
    assert "divided by their sums" in str(die)


@pytest.mark.parametrize("seed", range(12))
def test_rows_rounded_to_three_places_give_the_answer_of_the_divided_rows(seed):
    random = np.random.default_rng(seed)
    moves, policy, initial = (
        random.dirichlet(np.ones(shape[-1]), shape[:-1]).round(3 + seed % 2)
        for shape in ((8, 3, 8), (8, 3), (8,))
    )
    rewards = random.integers(-9, 9, (8, 3))
    given = scipy.sparse.csr_array(moves.reshape(24, 8)) if seed % 3 else moves
    result = mv.evaluate(mv.MDP(given, rewards, 0.999, initial), policy)
    moves, policy, initial = (x / x.sum(axis=-1, keepdims=True) for x in (moves, policy, initial))
    matrix = np.eye(8) - 0.999 * np.einsum("sa,sat->st", policy, moves)
    value = np.linalg.solve(matrix, (policy * rewards).sum(axis=1))
    assert result.expected_return == pytest.approx(initial @ value, rel=1e-9)


@pytest.mark.parametrize(
    "row",
    [
        [0.33] * 3,
        [0.17] * 6,
        [0.05] * 19 + [0.04],
        [0.166] * 6,
        [0.1668] * 6,
        [0.5, 0.498],
        [0.001] * 700,
        [1 / 3, 1 / 3, 0.333],
        ["333/1000"] * 3,
    ],
)
@pytest.mark.parametrize("exact", [False, True])
def test_what_rounding_does_not_explain_is_refused(row, exact):
    with pytest.raises(InvalidModel, match="sums to"):
        mv.MDP.from_outcomes([[[(p, 0, 1) for p in row]]], 0.9, exact=exact)


@pytest.mark.parametrize("nowhere", [-1, None, "", float("nan"), np.int64(-1)])
def test_a_terminated_outcome_needs_no_successor(nowhere):
    rows = [[[(1, 1, 2)]], [[(1, nowhere, 4, True)]]]
    for table in rows, dict(enumerate(rows)):
        mdp = mv.MDP.from_outcomes(table, 0.5)
        assert mdp.outcomes[1] == [[(1, 1, 4, True)]]
        assert mv.evaluate(mdp).value.tolist() == [4, 4]
    with pytest.raises(InvalidModel, match="not in the model"):
        mv.MDP.from_outcomes([[[(1, nowhere, 4, False)]]], 0.5)


PLAY = {"play": {"go": [(1, "end", 3, True)], "wait": [(1, "play", 0)]}}


@pytest.mark.parametrize("end", [{"end": {}}, {"end": []}, {"end": None}, {"end": {"go": []}}, {}])
def test_an_end_state_needs_no_actions(end, tmp_path):
    mdp = mv.MDP.from_outcomes(PLAY | end, 1, start="play")
    assert (mdp.states, mdp.end_states.tolist()) == (("play", "end"), [False, True])
    assert mv.optimize(mdp).value.tolist() == [3, 0]
    mv.save(mdp, tmp_path / "model.json")
    copies = pickle.loads(pickle.dumps(mdp)), eval(mdp.code(), {"MDP": mv.MDP}), mdp.exact()
    for copy in *copies, mv.load(tmp_path / "model.json", 1):
        assert copy.map_rewards(lambda r: r - 1).table.reward.tolist() == [2, -1, 0]


def test_an_end_state_in_arrays():
    moves = [[[0, 1], [1, 0]], [[0, 0], [0, 0]]]
    mdp = mv.MDP(moves, [[3, 1], [7, 7]], 0.5, available=[[1, 1], [0, 0]])
    assert mv.optimize(mdp).value.tolist() == [3, 0]


@pytest.mark.parametrize(
    "policy",
    [
        [[1, 0], [0, 0]],
        [[1, 0], [np.nan, np.nan]],
        [[1, 0], [0.5, 0.5]],
        [0, -1],
        [0, 1],
        [0, None],
        {"play": "go"},
        {"play": {"go": 1}, "end": None},
        {"play": [1, 0], "end": [0, 0]},
        {"play": "go"}.__getitem__,
        pd.Series({"play": "go"}),
        pd.Series({"end": None, "play": "go"}),
        pd.DataFrame({"wait": [0], "go": [1]}, ["play"]),
    ],
)
@pytest.mark.parametrize("exact", [False, True])
def test_an_end_state_needs_no_policy(policy, exact):
    mdp = mv.MDP.from_outcomes(PLAY, 0.5, exact=exact)
    assert read_policy(mdp, policy).tolist() == [[1, 0], [1, 0]]


def test_gymnasiums_end_states_need_no_policy():
    for name, ends in ("FrozenLake-v1", [5, 7, 11, 12, 15]), ("CliffWalking-v1", [47]):
        mdp = mv.from_gymnasium(name, 0.9)
        assert np.flatnonzero(mdp.end_states).tolist() == ends
        policy = np.where(mdp.end_states[:, None], 0, np.full(4, 0.25))
        found = mv.evaluate(mdp, np.array([policy, policy])).expected_return
        assert found == pytest.approx(mv.evaluate(mdp).expected_return, rel=1e-12)
        policy[0] = 0
        with pytest.raises(InvalidPolicy, match=r"policy\[0\] sums to 0"):
            mv.evaluate(mdp, policy)


def test_a_table_that_went_through_json():
    import gymnasium

    table = gymnasium.make("FrozenLake-v1").unwrapped.P
    dumped = json.loads(json.dumps(table), object_pairs_hook=lambda items: dict(sorted(items)))
    assert mv.MDP.from_outcomes(dumped, 0.9) == mv.MDP.from_outcomes(table, 0.9)


@pytest.mark.parametrize("seed", range(10))
def test_dicts_and_functions_go_by_label(seed):
    draw, random_numbers = random.Random(seed), np.random.default_rng(seed)
    states, actions = draw.sample([2, 0, (0, 1), "a"], 4), draw.sample([1, 0, (0, 1)], 3)
    mdp = mv.MDP(np.full((4, 3, 4), 0.25), np.ones(4), 0.9, states=states, actions=actions)
    mixed, chosen = random_numbers.dirichlet(np.ones(3), 4), random_numbers.integers(0, 3, 4)
    order = draw.sample(range(4), 4)
    for expected, entry in [
        (np.eye(3)[chosen], lambda s: actions[chosen[s]]),
        (np.eye(3)[chosen], lambda s: {actions[chosen[s]]: 1}),
        (mixed, lambda s: mixed[s]),
        (mixed, lambda s: {actions[a]: mixed[s, a] for a in (2, 0, 1)}),
    ]:
        policy = {states[s]: entry(s) for s in order}
        assert np.array_equal(read_policy(mdp, policy), expected)
        assert np.array_equal(read_policy(mdp, policy.get), expected)
    initial = {states[order[0]]: 0.25, states[order[1]]: 0.75}
    for given in initial, pd.Series(initial), lambda state: initial.get(state, 0):
        assert mdp.replace(initial=given).initial[order].tolist() == [0.25, 0.75, 0, 0]


@pytest.mark.parametrize(
    ("chance", "system"),
    [(0.5, "float"), (Fraction(1, 2), "exact"), (sympy.Symbol("p"), "symbolic")],
)
def test_the_numbers_in_a_dict_choose_the_system(chance, system):
    initial = {0: chance, 1: 1 - chance}
    for given in initial, initial.get:
        assert mv.MDP.from_chain([[0, 1], [1, 0]], initial=given).system.value == system
    swap = mv.MDP.from_function(lambda s, a: [(1, 1 - s, s)], [0], 0.9, initial)
    assert swap.system.value == system


def test_a_dict_may_have_a_default_fractions_or_symbols():
    policy = defaultdict(lambda: "cut", {1: {"wait": "1/3", "cut": Fraction(2, 3)}})
    assert read_policy(FOREST.exact(), policy)[:, 1].tolist() == [1, Fraction(2, 3), 1]
    assert list(policy) == [1]
    p = sympy.Symbol("p")
    assert read_policy(FOREST, lambda age: {"cut": p, "wait": 1 - p})[0, 1] == p


@pytest.mark.parametrize(
    ("policy", "message"),
    [
        ({0: "cut", 1: "cut"}, "nothing for state 2"),
        ({0: "cut", 1: "cut", 2: "cut", 3: "cut"}, "3 is not among"),
        (lambda age: 1, "gives 1 for state 0.*'wait', 'cut'"),
        (lambda age: {"burn": 1}, "gives 'burn' for state 0"),
        (lambda age: [1, 0, 0], r"gives \[1, 0, 0\]"),
        (lambda age: {"cut": 0.5}, "sums to 0.5"),
        (mv.TimeVaryingPolicy([[0, 0, 0]]), r"evaluate\(\.\.\., horizon=\).*policy\[t\]"),
    ],
)
def test_a_bad_policy_by_label_is_named(policy, message):
    with pytest.raises(InvalidPolicy, match=message):
        read_policy(FOREST, policy)


def test_rewards_are_mapped_before_they_are_averaged():
    coin = mv.MDP.from_outcomes([[[("1/2", 0, 1), ("1/2", 0, 3)]]], "1/2")
    assert mv.evaluate(coin.map_rewards(lambda r: r * r)).mean_reward == 5
    assert coin.floating().map_rewards(np.sign).table.reward.tolist() == [1, 1]
    c = sympy.Symbol("c")
    assert mv.evaluate(coin.map_rewards(lambda r: r - c)).mean_reward == 2 - c
    with pytest.raises(InvalidModel, match=r"reward of state 0, action 0.* is None"):
        coin.map_rewards(lambda r: None)


def test_shaping_shifts_the_values_by_the_potential():
    grid = mv.examples.gridworld(exact=True)
    shaped = grid.map_rewards(
        lambda s, a, r, t: r + grid.discount * sum(t) - sum(s), with_labels=True
    )
    gaps = mv.evaluate(grid).value - mv.evaluate(shaped).value
    assert gaps.tolist() == list(map(sum, grid.states))


def test_a_summary_is_short_and_keeps_labels_as_text():
    assert len(str(mv.examples.garnet(5000))) < 300
    assert "\x1b" not in str(mv.MDP([[[1]]], [0], 0.5, states=["\x1b[2J"]))
    assert "with symbols" in str(mv.MDP([[[1]]], [sympy.Symbol("r")], 0.5))
