"""What a container holds beside its numbers, such as masks, labels and units, is never dropped."""

import numpy as np
import pandas as pd
import pytest

import mvexact as mv
from mvexact import MDP, SoftmaxPolicy, evaluate
from mvexact.errors import InvalidArgument

MOVES = [[[0.5, 0.5], [1, 0]], [[0, 1], [0.25, 0.75]]]
MODEL = MDP(MOVES, [[1, 2], [3, 5]], 0.5, states="xy", actions="lr")
LACKING = MDP(MOVES, [[1, 2], [3, 5]], 0.5, available=[[1, 1], [1, 0]])
RESULT = evaluate(MODEL)


def normalised(weights):
    return weights / np.maximum(weights.sum(axis=1, keepdims=True), 1)


BY_ACTION = {
    "values": lambda mdp, x: mv.bellman_expectation(mdp, None, x),
    "logits": lambda mdp, x: evaluate(mdp, SoftmaxPolicy.tabular(x)).value,
    "softmax features": lambda mdp, x: evaluate(mdp, SoftmaxPolicy(x[..., None], [1])).value,
    "features": lambda mdp, x: mv.td_fixed_point(evaluate(mdp), x[..., None]).coefficients,
    "weights": lambda mdp, x: (
        mv.td_fixed_point(evaluate(mdp), np.ones((2, 2, 1)), state_weights=x).coefficients
    ),
    "parameters": lambda mdp, x: (
        evaluate(mdp, SoftmaxPolicy.tabular(np.zeros((2, 2))).with_parameters(x.ravel())).value
    ),
    "scores": lambda mdp, x: mv.gradient(mdp, None, scores=x[..., None]),
    "score gradients": lambda mdp, x: mv.hessian(
        mdp, None, scores=np.ones((2, 2, 1)), score_gradients=x[..., None, None]
    ),
    "coefficients": lambda mdp, x: (
        mv.approximation_errors(evaluate(mdp), np.eye(4).reshape(2, 2, 4), x.ravel()).value
    ),
    "rows of a policy": lambda mdp, x: (
        evaluate(mdp, dict(zip(mdp.states, normalised(x), strict=True))).value
    ),
    "rules in time": lambda mdp, x: evaluate(mdp, mv.TimeVaryingPolicy(normalised(x)[None])).value,
    "projected values": lambda mdp, x: mv.project(evaluate(mdp), np.ones((2, 2, 1)), x),
    "initial values": lambda mdp, x: (
        mv.estimators.q_learning(
            mdp, initial_values=x, step_size=0.5, steps=3, runs=2, seed=0
        ).estimates
    ),
}
OTHERS = {
    "features": lambda x: mv.td_fixed_point(RESULT, x),
    "rows of features": lambda x: mv.td_fixed_point(RESULT, [x, x]),
    "weights": lambda x: mv.td_fixed_point(RESULT, [1, 2], state_weights=x),
    "values": lambda x: mv.bellman_expectation(MODEL, None, x),
    "levels": lambda x: mv.risk.reward_quantile(RESULT, x),
    "risk aversions": lambda x: evaluate(MODEL, None, x),
    "parameters": lambda x: evaluate(MODEL, SoftmaxPolicy(np.ones((2, 2, 2)), x)),
    "an estimator's values": lambda x: mv.estimators.direct(
        lambda _: x, MODEL, None, None, 0.1, steps=5, mean_reward_episodes=2, mean_reward_horizon=2
    ),
    "a prediction's coefficients": lambda x: mv.estimators.td(
        MODEL, None, np.eye(2), steps=5, step_size=0.1
    ).values_of(x),
    "coefficients": lambda x: mv.theory.td_moments(
        MODEL, step_size=0.1, updates=1, initial_coefficients=x
    ),
}


@pytest.mark.parametrize("call", BY_ACTION.values(), ids=BY_ACTION)
def test_only_an_unavailable_action_may_be_masked(call):
    given = np.exp(evaluate(LACKING).action_value)  # which leaves 1 under the mask
    assert np.array_equal(call(LACKING, given), call(LACKING, given.filled(0)))
    with pytest.raises(InvalidArgument, match=r"(\[1, 1(, 0)*\]|\[3\]|state .y.\[1\]) is masked"):
        call(MODEL, given)


@pytest.mark.parametrize("call", BY_ACTION.values(), ids=BY_ACTION)
def test_a_state_that_was_given_no_action_may_be_all_masked(call):
    ending = MDP([[[1.0, 0]] * 2] * 2, [[1, 2], [0, 0]], 0.5, start=0, available=[[1, 1], [0, 0]])
    given = np.ma.array([[1.0, 3], [np.nan, np.nan]], mask=[[0, 0], [1, 1]])
    assert np.array_equal(call(ending, given), call(ending, given.filled(0)))


@pytest.mark.parametrize("call", OTHERS.values(), ids=OTHERS)
def test_a_mask_is_refused_where_there_are_no_actions(call):
    with pytest.raises(
        InvalidArgument, match=r"1\] is masked. Give it a number with .filled\(0\)\."
    ):
        call(np.ma.array([0.5, 0.25], mask=[0, 1]))


def test_features_are_not_taken_for_actions_by_their_count():
    with pytest.raises(InvalidArgument, match=r"features\[1, 1\] is masked"):
        mv.td_fixed_point(evaluate(LACKING), evaluate(LACKING).action_value)


def test_a_masked_number_without_axes_is_refused():
    with pytest.raises(InvalidArgument, match="give a number in its place"):
        MODEL.map_rewards(lambda reward: np.ma.masked_less(reward, 2))


def test_a_check_takes_a_policy_that_is_masked_where_it_has_no_choice():
    def greedy(mdp):
        values = mv.optimize(mdp).action_value
        return normalised(values == values.max(axis=1, keepdims=True))

    mv.testing.check_optimal(greedy, models=[LACKING])
    with pytest.raises(mv.testing.Mismatch):
        mv.testing.check_optimal(lambda _: greedy(LACKING), models=[MODEL])


def test_each_series_in_a_batch_goes_by_the_states():
    mdp = MDP(np.eye(3)[[[0, 1], [1, 2], [2, 0]]], [1, 2, 3], 0.5, states=[2, 0, 1], actions="lr")
    policy = pd.Series(["l", "r", "r"], index=[0, 1, 2])
    for each in policy, policy.map({"l": 0, "r": 1}):
        assert evaluate(mdp, [each, each]).policy.argmax(axis=2).tolist() == [[1, 0, 1]] * 2


@pytest.mark.parametrize("rows", [[np.array([0.25, 0.75]), "l"], [{"r": 0.75, "l": 0.25}, [1, 0]]])
def test_a_series_may_hold_rows(rows):
    policy = pd.Series(rows, index=["y", "x"])
    assert evaluate(MODEL, policy).policy.tolist() == [[1, 0], [0.25, 0.75]]


def test_a_list_of_dicts_is_not_taken_for_rows():
    with pytest.raises(InvalidArgument, match=r"policy\[0\] is"):
        evaluate(MDP(MOVES, [1, 2], 0.5), [{0: 0, 1: 1}, {0: 1, 1: 0}])


def test_rows_go_by_label_at_any_depth():
    policy = [pd.Series({"r": 0.9, "l": 0.1})] * 2
    assert evaluate(MODEL, [policy]).policy.tolist() == [[[0.1, 0.9]] * 2]
    rows = [pd.Series({1: 0.75, 0: 0.25})] * 2
    assert mv.from_mdptoolbox([rows], [0, 1], 0.5).transitions[0, 0].tolist() == [0.25, 0.75]


def test_rows_of_features_must_agree_in_their_labels():
    first, second = pd.Series({"u": 1, "v": 0}), pd.Series({"v": 2, "u": 1})
    with pytest.raises(InvalidArgument, match=r"labels \['u', 'v'\] and \['v', 'u'\]"):
        mv.td_fixed_point(RESULT, [first, second])
    found = mv.td_fixed_point(RESULT, [first, second[first.index]]).coefficients
    assert np.array_equal(found, mv.td_fixed_point(RESULT, [[1, 0], [1, 2]]).coefficients)


@pytest.mark.parametrize("unit", ["m8[ns]", "M8[ns]", "m8[s]"])
def test_a_time_is_no_number(unit):
    times = np.array([[1, 2], [3, 4]]).astype(unit)
    for rewards in times, list(times), pd.DataFrame(times), pd.DataFrame({0: 1.0, 1: times[0]}):
        with pytest.raises(InvalidArgument, match=r"rewards\[0, \d\] is"):
            MDP(MOVES, rewards, 0.5)


def test_text_may_stand_beside_float_features():
    found, expected = (mv.td_fixed_point(RESULT, [1.0, half]) for half in ("1/2", 0.5))
    assert found.coefficients == expected.coefficients


def test_rows_in_a_series_of_rewards_are_named():
    with pytest.raises(InvalidArgument, match=r"rewards\[0\] is array"):
        MDP(MOVES, pd.Series([np.ones(2), np.ones(2)]), 0.5)


def logged(first, dtype):
    states = [first, first, first + 1, first + 1]
    successors = pd.array([first, first + 1, None, first + 1], dtype=dtype)
    columns = {"state": states, "reward": [1, 2, 7, 7], "next_state": successors}
    return pd.DataFrame(columns | {"terminated": [False, False, True, False]})


def test_a_gap_in_a_log_rounds_no_id():
    small, large = (MDP.from_samples(logged(first, "Int64"), 0.5) for first in (0, 2**60))
    assert large.states == (2**60, 2**60 + 1)
    assert large.outcomes == small.outcomes
    with pytest.raises(InvalidArgument, match="a float rounds so large an id"):
        MDP.from_samples(logged(2**60, "float64"), 0.5)


def test_an_empty_log_is_named():
    with pytest.raises(InvalidArgument, match="has no rows"):
        MDP.from_samples(logged(0, "Int64")[:0], 0.5)
