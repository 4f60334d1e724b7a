"""A masked entry is irrelevant, or it is refused."""

import numpy as np
import pytest

import mvexact as mv
from mvexact.errors import InvalidModel, InvalidPolicy

MOVES, REWARDS, OFFERED = np.ones((1, 2, 1)), [[-1, 0]], [[True, False]]


def second_masked(values):
    return np.ma.array(values, mask=np.reshape([False, True], np.shape(values)))


@pytest.mark.parametrize("nest", [lambda array: array, list])
def test_a_model_may_mask_only_unavailable_actions(nest):
    for moves, rewards, place in [
        (MOVES, nest(second_masked(REWARDS)), r"rewards\[0, 1\]"),
        (MOVES, nest(second_masked([[[-1], [0]]])), r"rewards\[0, 1, 0\]"),
        (nest(second_masked(MOVES)), REWARDS, r"transitions\[0, 1, 0\]"),
    ]:
        with pytest.raises(InvalidModel, match=f"{place} is masked.*available="):
            mv.MDP(moves, rewards, 0.5)
        assert mv.optimize(mv.MDP(moves, rewards, 0.5, available=OFFERED)).value.tolist() == [-2]
    with pytest.raises(InvalidModel, match="is masked"):
        mv.from_mdptoolbox(nest(second_masked(np.ones((2, 1, 1)))), REWARDS, 0.5)
    with pytest.raises(InvalidModel, match="is masked"):
        mv.MDP(MOVES, [["1/2", np.ma.masked]], 0.5)
    with pytest.raises(InvalidModel, match=r"initial\[1\] is masked"):
        mv.MDP(np.eye(2)[:, None], [0, 1], 0.5, second_masked([0.5, 0.5]))


def test_a_policy_may_not_mask_an_available_action():
    for policy in [
        second_masked([[0.5, 0.5]]),
        [second_masked([[0.5, 0.5]])],
        np.ma.array([1], mask=True),
        mv.EpsilonGreedyPolicy(second_masked(REWARDS), 0),
    ]:
        with pytest.raises(InvalidPolicy, match="is masked"):
            mv.evaluate(mv.MDP(MOVES, REWARDS, 0.5), policy)


@pytest.mark.parametrize("exact", [False, True])
def test_masked_results_are_valid_inputs(exact):
    mdp = mv.MDP(MOVES, REWARDS, 0.5, available=OFFERED, exact=exact)
    values = mv.evaluate(mdp).action_value
    for policy in values / -2, second_masked([[1, 7]]), mv.EpsilonGreedyPolicy(values, 0):
        assert mv.evaluate(mdp, policy).value.tolist() == [-2]
    assert mv.evaluate(mv.MDP(MOVES, values, 0.5, available=OFFERED)).value.tolist() == [-4]
