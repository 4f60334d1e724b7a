"""Learners of policies against their exact targets."""

from functools import partial
from itertools import product

import numpy as np
import pytest
from scipy.stats import binomtest

import mvexact as mv
from mvexact import estimators, theory
from mvexact.errors import NotUnique
from mvexact.estimators import Decay
from tests.estimators.cases import (
    FALSE_ALARM_RATE,
    FEATURES,
    MODEL,
    POLICY,
    REFERENCE_TRANSITIONS,
    RISK_AVERSION,
    SOFTMAX,
    agrees,
    assert_tells_apart,
)

TINY = 1e-9
SLOWING = Decay(0.05, delay=200)
ONE_ITERATION = {"iterations": 1, "batch_size": 10, "critic_batch_size": 3, "critic_updates": 8}


def best_of_all_greedy_policies(exploration):
    evenly = MODEL.available / MODEL.available.sum(axis=1, keepdims=True)
    greedy = np.eye(2)[list(product([0, 1], [0], [0, 1]))]
    policies = (1 - exploration) * greedy + exploration * evenly
    return mv.evaluate(MODEL, policies).action_value.filled().max(0)


@pytest.mark.parametrize(
    ("learner", "exploration"), [(estimators.sarsa, 0.5), (estimators.q_learning, 0)]
)
def test_tabular_control_reaches_its_action_values(learner, exploration):
    rate = Decay(0.5, delay=20, per_visit=True)
    run = partial(learner, steps=50_000, step_size=rate, exploration=0.5, runs=30)
    target = run(MODEL).target
    assert target.filled() == pytest.approx(best_of_all_greedy_policies(exploration))
    assert_tells_apart(lambda mdp: run(mdp).estimates, target)


def test_sarsa_with_fading_exploration_nears_the_optimum():
    rate, fading = Decay(0.5, delay=20, per_visit=True), Decay(1, power=0.5, per_visit=True)
    found = estimators.sarsa(MODEL, steps=100_000, step_size=rate, exploration=fading, runs=10)
    assert found.target.filled() == pytest.approx(best_of_all_greedy_policies(0))
    errors = [
        abs(found.mean - best_of_all_greedy_policies(exploration)).max() for exploration in (0, 0.1)
    ]
    assert errors[0] < errors[1]


@pytest.mark.parametrize("step_size", [Decay(1, delay=30), 0.002], ids=["1/t", "constant"])
def test_linear_sarsa_reaches_its_fixed_point(step_size):
    features = mv.features.per_action(MODEL, FEATURES)
    rule = {"temperature": 5, "radius": 20, "exploration": 0.2, "step_size": step_size}
    run = partial(estimators.linear_sarsa, features=features, steps=60_000, runs=20, **rule)
    assert_tells_apart(lambda mdp: run(mdp).estimates, run(MODEL).target)


def test_linear_sarsa_where_every_assumption_holds():
    mdp = mv.MDP(REFERENCE_TRANSITIONS, [[0, 0.5], [0.5, 1]], 0.5, start=0)
    rule = {"temperature": 100, "radius": 2, "step_size": Decay(5)}
    found = estimators.linear_sarsa(mdp, [np.eye(2)] * 2, steps=5000, runs=200, path=[500], **rule)
    assert found.target == pytest.approx([0.7510417, 1.2510417], abs=1e-7)
    assert agrees(found.estimates, found.target)
    early = np.square(found.path[:, 0] - found.target).sum(axis=1)
    assert agrees(10 * np.square(found.errors).sum(axis=1) - early, 0)  # the rate 1/T


def test_linear_sarsa_splits_between_its_stable_fixed_points():
    mdp, features = mv.MDP(REFERENCE_TRANSITIONS, [1.0, 1.0], 0.5), [[[1], [-1]]] * 2
    rule = {"temperature": 0.5, "radius": 3}
    found = estimators.linear_sarsa(mdp, features, steps=5000, step_size=Decay(2), runs=200, **rule)
    points = [point.coefficients[0] for point in theory.sarsa_fixed_points(mdp, features, **rule)]
    assert points == pytest.approx([-1.9959160, 0, 1.9959160], abs=1e-7)
    nearest = abs(found.estimates - points).argmin(axis=1)
    assert set(nearest) == {0, 2}
    assert binomtest(int((nearest == 2).sum()), 200).pvalue > FALSE_ALARM_RATE
    with pytest.raises(NotUnique, match="3 fixed points"):
        _ = found.target


def test_the_iterate_is_projected_and_not_the_step():
    mdp = mv.MDP([[[0.9, 0.1]]] * 2, [0, 1], 0.5)
    rule = {"temperature": 1, "radius": 0.25, "step_size": Decay(4), "path": 50}
    found = estimators.linear_sarsa(mdp, np.ones((2, 1, 1)), steps=20_000, runs=30, **rule)
    assert abs(found.path).max() <= 0.25 * (1 + 1e-15)
    assert agrees(found.estimates, 0.2)  # 1/18 if steps were projected


@pytest.mark.parametrize(
    "learner",
    [
        estimators.reinforce,
        partial(estimators.reinforce, features=FEATURES, baseline_step_size=0.5),
        partial(
            estimators.actor_critic,
            critic_step_size=0,
            initial_coefficients=mv.evaluate(MODEL, POLICY).value,
        ),
    ],
    ids=["REINFORCE", "with a baseline", "actor-critic"],
)
def test_small_steps_follow_the_gradient(learner):
    def direction(mdp):
        found = learner(mdp, SOFTMAX, episodes=50, horizon=60, step_size=TINY, runs=1000)
        return (found.parameters - SOFTMAX.parameters) / (50 * TINY)

    assert_tells_apart(direction, mv.gradient(MODEL, SOFTMAX, quantity="expected_return"))


def test_a_baseline_lowers_the_variance():
    run = partial(estimators.reinforce, MODEL, SOFTMAX, episodes=200, step_size=TINY, runs=500)
    assert run(baseline_step_size=0.05).parameters.var(axis=0).sum() < run().parameters.var(0).sum()


def test_the_compatible_critic_finds_the_natural_gradient():
    def fit(mdp):
        rates = {"critic_step_size": SLOWING, "compatible_step_size": SLOWING, "step_size": 0}
        found = estimators.natural_actor_critic(
            mdp, SOFTMAX, episodes=6000, horizon=40, runs=20, **rates
        )
        return found.parts["compatible"]

    assert_tells_apart(fit, mv.natural_gradient(MODEL, SOFTMAX, quantity="mean_reward"))


@pytest.mark.parametrize("shared", [False, True])
def test_the_monte_carlo_gradient_has_its_exact_mean(shared):
    sizes = {"shared": True} if shared else {"mean_reward_episodes": 2, "mean_reward_horizon": 2}

    def run(mdp):
        return estimators.monte_carlo_gradient(
            mdp, SOFTMAX, 2, horizon=5, episodes=2, runs=100_000, **sizes
        )

    mean = partial(theory.monte_carlo_gradient_mean, MODEL, SOFTMAX, 2, horizon=5)
    exact = mean(shared_episodes=2) if shared else mean(mean_reward_horizon=2)
    assert_tells_apart(lambda mdp: run(mdp).estimates, exact)
    found = run(MODEL)
    assert not agrees(found.estimates, mean())
    assert (found.target == mv.gradient(MODEL, SOFTMAX, 2)).all()


def test_the_actors_batch_has_its_exact_mean_and_error():
    given = {"batch_size": 8, "coefficients": [3.0, -1.0], "mean_reward": 1.0}

    def run(mdp, **variant):
        return estimators.actor_gradient(
            mdp, SOFTMAX, FEATURES, RISK_AVERSION, runs=50_000, **given, **variant
        )

    exact = partial(theory.actor_moments, MODEL, SOFTMAX, FEATURES, RISK_AVERSION, **given)
    plain, variant = exact(), exact(restart_in_td_error=True)
    assert_tells_apart(lambda mdp: run(mdp).estimates, plain.mean, plain.covariance.diagonal())
    assert agrees(np.square(run(MODEL).errors).sum(axis=1), plain.mean_square_error)
    restarted = run(MODEL, restart_in_td_error=True).estimates
    assert agrees(restarted, variant.mean, variant.covariance.diagonal())
    assert not agrees(restarted, plain.mean, plain.covariance.diagonal())


@pytest.mark.parametrize(("restart_in_td_error", "slope"), [(False, 1 / 32), (True, -1 / 32)])
def test_the_restart_state_in_the_td_error_reverses_the_gradient(restart_in_td_error, slope):
    mdp = mv.MDP([np.eye(2)] * 2, [[3 / 8, 0], [11 / 8, 1]], 0.5, start=0)
    policy, variant = mv.SoftmaxPolicy([[[0], [1]]] * 2, [0]), {}
    variant["restart_in_td_error"] = restart_in_td_error
    assert theory.actor_direction(mdp, policy, np.eye(2), **variant) == pytest.approx([slope])
    found = estimators.actor_gradient(mdp, policy, batch_size=5000, runs=100, **variant)
    assert found.target == pytest.approx([1 / 32])
    assert agrees(found.estimates, slope)
    assert not agrees(found.estimates, 0)


def test_mvacs_critic_has_its_exact_mean():
    sizes = {"mean_reward_episodes": 2, "mean_reward_horizon": 3, "runs": 20_000, **ONE_ITERATION}
    arguments = SOFTMAX, FEATURES, RISK_AVERSION
    exact = theory.td_moments(
        MODEL, *arguments, step_size=0.4, updates=8, batch_size=3, episodes=2, horizon=3
    )

    def critic(mdp):
        found = estimators.mvac(mdp, *arguments, step_size=1, critic_step_size=0.4, **sizes)
        return found.parts["critic"]

    assert_tells_apart(critic, exact.mean, exact.covariance.diagonal())


def test_mvac_returns_a_uniform_iterate_before_the_last():
    sizes = ONE_ITERATION | {"iterations": 4, "runs": 2000, "path": [0, 1, 2, 3, 4]}
    found = estimators.mvac(MODEL, SOFTMAX, step_size=0.1, critic_step_size=0.1, **sizes)
    matches = (found.path == found.parts["random_iterate"][:, None]).all(axis=2)
    clear = matches[matches.sum(axis=1) == 1]
    assert matches.any(axis=1).all()
    assert agrees(clear * 1.0, [0.25, 0.25, 0.25, 0.25, 0])


@pytest.mark.parametrize(
    "learner",
    [
        partial(estimators.reinforce, episodes=3000),
        partial(estimators.actor_critic, episodes=3000, critic_step_size=0.1),
        *(
            partial(
                estimators.natural_actor_critic,
                episodes=3000,
                critic_step_size=0.1,
                compatible_step_size=0.05,
                natural=natural,
            )
            for natural in (True, False)
        ),
        partial(
            estimators.mean_volatility_policy_gradient,
            risk_aversion=RISK_AVERSION,
            iterations=3000,
            horizon=30,
            mean_reward_episodes=10,
        ),
        partial(
            estimators.mvac,
            risk_aversion=RISK_AVERSION,
            critic_step_size=0.1,
            mean_reward_episodes=10,
            mean_reward_horizon=30,
            **ONE_ITERATION | {"iterations": 10_000},
        ),
    ],
)
def test_learners_close_most_of_the_gap_to_the_optimum(learner):
    found = learner(
        MODEL, mv.SoftmaxPolicy.tabular(np.zeros((3, 2))), step_size=0.05, runs=8, path=2
    )
    first = mv.evaluate(MODEL, None, found.risk_aversion).objective
    assert found.target == mv.optimize(MODEL, found.risk_aversion).objective
    assert (found.estimates <= found.target).all()
    assert found.target - found.estimates.mean() < 0.2 * (found.target - first)
    assert found.curve()[:, -1] == pytest.approx(found.estimates)
    assert found.curve("value").shape == (8, 2, 3)
    assert found.policies[:, 1].tolist() == [[1, 0]] * 8


@pytest.mark.parametrize("learner", [estimators.sarsa, estimators.q_learning])
def test_no_maximum_picks_an_unavailable_action(learner):
    mdp = mv.MDP.from_outcomes([[[], [(1.0, 0, -1, False)]]], discount=0.9)
    found = learner(mdp, steps=1000, step_size=0.5, runs=2, path=[900])
    for table in (found.estimates, found.target, found.mean, found.path):
        assert np.allclose(table.max(axis=-1), -10)
        assert (table.argmax(axis=-1) == 1).all()
    assert found.errors.mask[..., 0].all()
    softmax = mv.SoftmaxPolicy.tabular(np.zeros((1, 2)))
    learnt = estimators.reinforce(mdp, softmax, episodes=1, horizon=2, step_size=0.1, path=True)
    assert np.allclose(learnt.curve("action_value").max(axis=-1), -10)
