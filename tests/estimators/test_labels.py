"""Tables of values go by their labels, and labels on other coefficients are refused."""

from functools import partial

import numpy as np
import pytest

import mvexact as mv
from mvexact import estimators
from mvexact.errors import InvalidArgument

pd = pytest.importorskip("pandas")

STATES, ACTIONS = ["a", "b", "c"], ["x", "y"]
TABLE = np.arange(6.0).reshape(3, 2)
MODEL = mv.MDP(np.full((3, 2, 3), 1 / 3), TABLE, 0.5, states=STATES, actions=ACTIONS)
SOFTMAX = mv.SoftmaxPolicy.tabular(np.zeros((3, 2)))
VALUES = pd.Series([10.0, 20.0, 40.0], STATES)
SHORT = {"episodes": 2, "horizon": 3, "step_size": 0.1}


@pytest.mark.parametrize("learn", [estimators.sarsa, estimators.q_learning])
def test_initial_action_values_go_by_label(learn):
    frame, run = pd.DataFrame(TABLE, STATES, ACTIONS), partial(learn, MODEL, **SHORT)
    found = run(initial_values=frame.iloc[::-1, ::-1])
    assert np.array_equal(found.estimates, run(initial_values=TABLE).estimates)
    with pytest.raises(InvalidArgument, match="columns of initial_values, 'z' is not among"):
        run(initial_values=frame.rename(columns={"y": "z"}))


@pytest.mark.parametrize(
    "run",
    [
        lambda v: estimators.td(MODEL, initial_coefficients=v, **SHORT),
        lambda v: estimators.monte_carlo(MODEL, initial_coefficients=v, **SHORT),
        lambda v: estimators.actor_critic(
            MODEL, SOFTMAX, initial_coefficients=v, critic_step_size=0.1, **SHORT
        ),
        lambda v: estimators.actor_gradient(MODEL, SOFTMAX, coefficients=v, batch_size=9),
        lambda v: estimators.direct(lambda data: v, MODEL, episodes=2, horizon=3, shared=True),
    ],
    ids=["td", "monte_carlo", "actor_critic", "actor_gradient", "own estimator"],
)
def test_a_table_of_state_values_goes_by_label(run):
    assert np.array_equal(run(VALUES.iloc[::-1]).estimates, run(VALUES.to_numpy()).estimates)
    with pytest.raises(InvalidArgument, match="'d' is not among"):
        run(VALUES.rename({"c": "d"}))


def test_coefficients_of_features_go_by_position_and_so_refuse_labels():
    run, given = partial(estimators.td, MODEL, None, np.tri(3), **SHORT), VALUES.iloc[::-1]
    with pytest.raises(InvalidArgument, match="cannot be matched"):
        run(initial_coefficients=given)
    found = run(initial_coefficients=given.reset_index(drop=True))
    assert np.array_equal(found.estimates, run(initial_coefficients=given.to_numpy()).estimates)


@pytest.mark.parametrize("states", [STATES, [2, 0, 1]])
def test_both_halves_of_the_factored_method_read_the_same_labels(states):
    mdp = mv.MDP(MODEL.transitions, TABLE, 0.5, states=states)
    features = pd.DataFrame(TABLE / 5, states).iloc[::-1]
    run = partial(estimators.factored, estimators.td, mdp, risk_aversion=1, shared=True, **SHORT)
    assert np.array_equal(run(features=features).values, run(features=TABLE / 5).values)
