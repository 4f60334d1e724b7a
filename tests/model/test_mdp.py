import pickle
from fractions import Fraction

import numpy as np
import pytest
import scipy.sparse
import sympy
from hypothesis import given
from hypothesis import strategies as st

import mvexact as mv
from mvexact.arithmetic.systems import System
from mvexact.errors import InvalidModel, InvalidPolicy, MvexactError
from mvexact.testing import mdps

P = np.array([[[0.5, 0.5], [1, 0]], [[0.25, 0.75], [0, 1]]])
R = np.array([[1.0, 2], [3, 4]])
SWAP = [[[0, 1]], [[1, 0]]]
ANY_MODEL = st.one_of(mdps(), mdps(exact=True))


@pytest.mark.parametrize(
    ("arguments", "options", "system"),
    [
        ((P, [1, "1/2"], Fraction(1, 2)), {}, System.FLOAT),
        ((SWAP, [1, 0], 0.9), {}, System.FLOAT),
        ((SWAP, [1, 0], "9/10"), {}, System.EXACT),
        ((SWAP, [1, Fraction(1, 2)], 0.9), {}, System.EXACT),
        ((SWAP, [1, 0], 0.9, ["1/3", "2/3"]), {}, System.EXACT),
        ((P, R, 0.9), {"exact": True}, System.EXACT),
        ((SWAP, [1, 0], "9/10"), {"exact": False}, System.FLOAT),
        ((P, R, sympy.Symbol("g")), {}, System.SYMBOLIC),
    ],
)
def test_the_model_sets_the_number_system(arguments, options, system):
    assert mv.MDP(*arguments, **options).system is system


def test_every_layout_gives_the_same_model():
    model = mv.MDP(P, R, 0.9)
    sparse = scipy.sparse.coo_array(P.reshape(4, 2))
    per_step = np.repeat(R[:, :, None], 2, axis=2)
    assert model == mv.MDP(P, per_step, 0.9) == mv.MDP(sparse, R, 0.9)
    assert model == mv.MDP(sparse, scipy.sparse.csr_array(per_step.reshape(4, 2)), 0.9)
    assert mv.MDP(P, [1, 3], 0.9) == mv.MDP(P, [[1, 1], [3, 3]], 0.9) != model
    assert np.array_equal(mv.MDP(sparse, R, 0.9).transitions.toarray(), P.reshape(4, 2))


def test_outcomes_keep_their_rewards_and_termination_leaves_the_transitions():
    table = {
        "a": {"x": [("1/4", "b", 1, False), ("1/4", "b", 3, False), ("1/2", "a", 0, True)]},
        "b": {"y": [(1, "b", 0, False)]},
    }
    model = mv.MDP.from_outcomes(table, 0.5, start="b")
    assert (model.states, model.actions) == (("a", "b"), ("x", "y"))
    assert [outcome.reward for outcome in model.outcomes[0][0]] == [1, 3, 0]
    assert model.transitions.tolist() == [[[0, 0.5], [0, 0]], [[0, 0], [0, 1]]]
    assert model.termination.tolist() == [[0.5, 0], [0, 0]]
    assert model.expected_rewards.tolist() == [[1, 0], [0, 0]]
    assert model.available.tolist() == [[True, False], [False, True]]
    assert model.initial.tolist() == [0, 1]


@given(ANY_MODEL)
def test_a_model_survives_pickling_its_code_and_its_outcomes(model):
    assert pickle.loads(pickle.dumps(model)) == model
    assert eval(model.code(), {"MDP": mv.MDP}) == model
    assert mv.MDP.from_outcomes(model.outcomes, model.discount, model.initial) == model


def test_a_model_cannot_be_changed():
    transitions, rewards, initial = P.copy(), R.copy(), np.array([0.5, 0.5])
    sparse = scipy.sparse.csr_array(P.reshape(4, 2))
    models = [mv.MDP(given, rewards, 0.9, initial) for given in (transitions, sparse)]
    transitions[:], rewards[:], initial[:], sparse.data[:], sparse.indices[:] = 0, 0, 0, 0, 0
    assert models == [mv.MDP(P, R, 0.9)] * 2
    with pytest.raises(AttributeError, match="immutable"):
        models[0].discount = 0.5
    with pytest.raises(ValueError, match="read-only"):
        models[0].transitions[0] = 0


def test_a_nearly_stochastic_row_is_divided_by_its_sum():
    model = mv.MDP(np.full((3, 1, 3), 0.3333), [1, 1, 1], 1 - 2.0**-40)
    assert mv.evaluate(model).value.tolist() == [2.0**40] * 3
    assert model.transitions == pytest.approx(1 / 3, rel=1e-15)
    assert set(model.exact().transitions.flat) == {Fraction(1, 3)}


def test_exact_never_rounds_the_discount_to_one_and_literal_keeps_the_bits():
    assert mv.MDP(P, R, 1 - 2.0**-53).exact().discount == Fraction("0.9999999999999999")
    assert mv.MDP(P, R, 0.9).exact(literal=True).discount == Fraction(0.9)


def test_replace_changes_only_what_it_is_given():
    model = mv.MDP(P, R, 0.9, start="b", states="ab")
    assert model.replace(discount=0.5) == mv.MDP(P, R, 0.5, start="b", states="ab")
    assert model.replace(start="a") == mv.MDP(P, R, 0.9, start="a", states="ab")


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.parametrize("kind", [scipy.sparse.coo_array, scipy.sparse.csr_matrix])
def test_sparse_entries_that_repeat_are_separate_outcomes(seed, kind):
    random = np.random.default_rng(seed)
    successors, rewards = random.integers(0, 2, (4, 4)), random.integers(1, 9, (4, 4))
    moves, pay = (
        kind(
            scipy.sparse.csr_array((data.ravel(), successors.ravel(), np.arange(0, 17, 4)), (4, 2))
        )
        for data in (np.full((4, 4), 0.25), rewards)
    )
    outcomes = np.stack([np.full((4, 4), 0.25), successors, rewards], axis=-1).reshape(2, 2, 4, 3)
    assert mv.MDP(moves, pay, 0.9) == mv.MDP.from_outcomes(outcomes.tolist(), 0.9)
    with pytest.raises(InvalidModel, match="lists an entry twice"):
        mv.MDP(moves.toarray().reshape(2, 2, 2), pay, 0.9)


def changed(array, index, value):
    array = array.copy()
    array[index] = value
    return array


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"transitions": P[0]}, r"shape \(2, 2\)"),
        ({"transitions": [[[1], [0, 1]]]}, "not a rectangular"),
        ({"transitions": changed(P, (1, 0), 0.25)}, "state 1, action 0 sums to 0.5"),
        ({"transitions": changed(P, (1, 0), 0)}, "sums to 0.0.*available="),
        ({"transitions": changed(P, (1, 0), [-1, 2])}, "state 1, action 0, next state 0 is -1"),
        ({"transitions": changed(P, (0, 1, 1), np.nan)}, "state 0, action 1, next state 1 is nan"),
        ({"rewards": [1, 2, 3]}, r"shape \(3,\)"),
        ({"rewards": changed(R, (1, 1), np.nan)}, r"rewards\[1, 1\] is nan"),
        ({"rewards": changed(R, (1, 1), -np.inf)}, "available="),
        ({"rewards": [0, "1e999999999"]}, r"rewards\[1\] is '1e999999999'"),
        ({"discount": 1.5}, "discount is 1.5"),
        ({"discount": -0.1}, "discount is -0.1"),
        ({"discount": None}, "discount is None"),
        ({"discount": 1 - Fraction(1, 10**20)}, "rounds to 1"),
        ({"exact": np.array([True, False])}, "exact is array.*True or False"),
        ({"initial": [0.5, 0.4]}, "initial sums to 0.9"),
        ({"initial": 1}, "start="),
        ({"initial": [1, 0], "start": 0}, "only one"),
        ({"start": 7}, r"start is 7.*\{0, 1\}"),
        ({"states": ["a", "a"]}, "repeats the label 'a'"),
        ({"actions": ["a"]}, "1 labels"),
        ({"available": [[0, 0], [0, 0]]}, "no state has an available action"),
        ({"available": [[1, 1], [0, 0]], "rewards": [0, 5]}, r"rewards\[1\] is 5.*never be paid"),
    ],
)
def test_a_bad_model_is_refused_by_place_and_value(options, message):
    with pytest.raises(InvalidModel, match=message):
        mv.MDP(**{"transitions": P, "rewards": R, "discount": 0.9} | options)


@pytest.mark.parametrize(
    "table",
    [
        [],
        3,
        [[[]]],
        [[[(1, 5, 0, False)]]],
        [[[(1, 0)]]],
        [[(1, 0, 0, False)]],
        [[[(1, 0, 0, "no")]]],
        [[[(1, [0], 0, False)]]],
    ],
)
def test_a_bad_table_is_refused(table):
    with pytest.raises(InvalidModel):
        mv.MDP.from_outcomes(table, 0.9)


@pytest.mark.parametrize(
    ("policy", "message"),
    [
        ([0, 1], "state 1, action 1, which is unavailable"),
        ([[[1, 0], [1, 0]], [[1, 0], [0.5, 0.5]]], r"policy\[1\] gives probability 0.5"),
        ([0, 2], r"policy\[1\] is 2"),
        ([0.5, 0], r"policy\[0\] is 0.5"),
        (["left", "right"], "position in mdp.actions"),
        ([[0.5, 0.4], [1, 0]], r"policy\[0\] sums to 0.9"),
        ([[1.5, -0.5], [1, 0]], r"policy\[0, 1\] is -0.5"),
        ([[np.nan, 1], [1, 0]], r"policy\[0, 0\] is nan"),
        ([1, 0, 0], r"shape \(3,\)"),
        ("uniform", r"shape \(\)"),
    ],
)
def test_a_bad_policy_is_refused_by_place_and_value(policy, message):
    with pytest.raises(InvalidPolicy, match=message):
        mv.evaluate(mv.MDP(P, R, 0.9, available=[[1, 1], [1, 0]]), policy)


@pytest.mark.parametrize(
    "options",
    [{"risk_aversion": -1}, {"risk_aversion": np.nan}, {"risk_aversion": []}, {"tolerance": 0}],
)
def test_other_bad_arguments_are_named(options):
    with pytest.raises(MvexactError, match=next(iter(options))):
        mv.evaluate(mv.MDP(P, R, 0.9), **options)


def test_a_symbolic_discount_that_is_identically_one_counts_as_one():
    x = sympy.Symbol("x")
    with pytest.raises(MvexactError, match="at discount 1"):
        _ = mv.evaluate(mv.MDP(SWAP, [1, 0], (x + 1) ** 2 - x**2 - 2 * x)).value
