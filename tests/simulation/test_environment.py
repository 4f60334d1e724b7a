"""`to_gymnasium`."""

import copy

import numpy as np
import pytest

import mvexact as mv
from mvexact.errors import InvalidArgument
from tests.estimators.cases import MODEL, POLICY, agrees

gymnasium = pytest.importorskip("gymnasium")


@pytest.mark.parametrize("mdp", [MODEL, mv.examples.gridworld(exact=True), mv.examples.boyan()])
@pytest.mark.parametrize("horizon", [None, 2])
@pytest.mark.filterwarnings("error", "ignore:.*not having a spec")
def test_gymnasiums_own_checks_pass(mdp, horizon):
    from gymnasium.utils.env_checker import check_env

    check_env(mv.to_gymnasium(mdp, horizon=horizon))


def test_an_agent_earns_the_exact_return():
    env, random, returns = mv.to_gymnasium(MODEL), np.random.default_rng(0), np.zeros(2000)
    env.reset(seed=0)
    for episode in range(len(returns)):
        (state, _), weight, terminated = env.reset(), 1, False
        while not terminated:
            state, reward, terminated, _, _ = env.step(int(random.random() < POLICY[state, 1]))
            returns[episode] += weight * reward
            weight *= MODEL.discount
    exact = mv.evaluate(MODEL, POLICY)
    assert agrees(returns, exact.expected_return, exact.total_return_variance)


def test_an_unavailable_action_stands_for_the_first_available_one():
    env = mv.to_gymnasium(MODEL.replace(start=1))
    assert env.reset(seed=3)[1]["action_mask"].tolist() == [1, 0]
    twin = copy.deepcopy(env)
    *outcome, info = env.step(1)
    assert (outcome, info["action"]) == (list(twin.step(0)[:4]), 0)
    assert env.P[1][1] == env.P[1][0]


def test_the_model_can_be_read_back():
    mdp = mv.examples.chain_walk()
    assert mv.evaluate(mv.from_gymnasium(mv.to_gymnasium(mdp), 0.9)).volatility == pytest.approx(
        mv.evaluate(mdp).volatility, rel=1e-12
    )


def test_truncation_and_misuse():
    env = mv.to_gymnasium(mv.examples.chain_walk(), horizon=2)
    with pytest.raises(gymnasium.error.ResetNeeded):
        env.step(0)
    env.reset(seed=0)
    assert [env.step(0)[2:4] for _ in range(2)] == [(False, False), (False, True)]
    with pytest.raises(InvalidArgument, match="action is 2"):
        env.step(2)
