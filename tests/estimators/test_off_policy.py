"""The learners that take a behaviour policy. `test_audit` has their exact finite-time laws."""

import pickle
from functools import partial

import numpy as np
import pytest

import mvexact as mv
from mvexact import estimators, theory
from mvexact.errors import InvalidArgument, InvalidPolicy
from tests.estimators.cases import BEHAVIOUR, FEATURES, MODEL, POLICY, RISK_AVERSION, agrees

SLOWING = estimators.Decay(0.05, delay=200)
LEARNERS = {
    "td": partial(estimators.td, step_size=SLOWING),
    "traces": partial(estimators.td, step_size=SLOWING, trace_decay=0.6),
    "emphatic": partial(estimators.emphatic_td, step_size=SLOWING),
    "emphatic traces": partial(estimators.emphatic_td, step_size=SLOWING, trace_decay=0.3),
    "tdc": partial(
        estimators.tdc,
        step_size=estimators.Decay(0.1, delay=2000),
        correction_step_size=estimators.Decay(0.1, 0.7, 200),
    ),
    "lstd": estimators.lstd,
}
BAIRD = mv.examples.baird(), mv.examples.baird_policies().target, mv.examples.baird_features()
BAIRD_START = {
    "behaviour": mv.examples.baird_policies().behaviour,
    "initial_coefficients": [1, 1, 1, 1, 1, 1, 10, 1],
}


@pytest.mark.parametrize("horizon", [None, 3])
@pytest.mark.parametrize("name", LEARNERS)
def test_long_runs_arrive_at_their_target(name, horizon):
    run = partial(LEARNERS[name], MODEL, POLICY, FEATURES, RISK_AVERSION, horizon=horizon)
    if name != "lstd":  # so that what is left of the start is far below the noise
        run = partial(run, initial_coefficients=run(behaviour=BEHAVIOUR, steps=1).target)
    found = pickle.loads(pickle.dumps(run(behaviour=BEHAVIOUR, steps=100_000, runs=20)))
    assert agrees(found.estimates, found.target)
    assert not agrees(
        found.estimates,
        estimators.lstd(MODEL, BEHAVIOUR, FEATURES, RISK_AVERSION, steps=1, horizon=horizon).target,
    )


@pytest.mark.parametrize("name", LEARNERS)
def test_recordings_and_the_policy_as_its_own_behaviour_change_nothing(name):
    run = partial(LEARNERS[name], MODEL, POLICY, FEATURES, RISK_AVERSION)
    data = mv.sample(MODEL, BEHAVIOUR, steps=3000, horizon=5, runs=2)
    recorded = run(behaviour=BEHAVIOUR, trajectories=data)
    sampled = run(behaviour=BEHAVIOUR, steps=3000, horizon=5, runs=2, path=7)
    assert (recorded.estimates == sampled.estimates).all()
    assert recorded.target == pytest.approx(sampled.target, rel=0.05)
    assert (run(behaviour=POLICY, steps=99).estimates == run(steps=99).estimates).all()
    with pytest.raises(InvalidArgument, match="as behaviour="):
        LEARNERS[name](MODEL, [0, 0, 0], trajectories=data)


@pytest.mark.parametrize("estimator", ["ordinary", "per_decision", "doubly_robust"])
def test_importance_sampling_has_its_exact_mean_and_variance(estimator):
    options = {"action_values": [[1, 2], [3, 0], [0, 4]]} if estimator == "doubly_robust" else {}
    run = partial(estimators.importance_sampling, MODEL, POLICY, BEHAVIOUR, estimator, **options)
    found = run(episodes=1, horizon=4, runs=200_000)
    mean, variance = mv.off_policy(MODEL, POLICY, BEHAVIOUR).moments(estimator, 4, **options)
    assert found.target == pytest.approx(mean, rel=1e-14)
    assert agrees(found.estimates, mean, variance) and agrees(found.errors**2, variance)
    recorded = run(trajectories=mv.sample(MODEL, BEHAVIOUR, episodes=500, horizon=4))
    assert (recorded.estimates == run(episodes=500, horizon=4).estimates).all()
    assert recorded.target == found.target


@pytest.mark.parametrize("method", [estimators.direct, estimators.factored])
def test_both_methods_estimate_j_off_policy_too(method):
    data = mv.sample(MODEL, BEHAVIOUR, episodes=2000, horizon=40)
    run = partial(
        method, estimators.lstd, MODEL, POLICY, None, 0.2, behaviour=BEHAVIOUR, shared=True
    )
    found = run(episodes=2000, horizon=40, runs=30)
    truth = mv.evaluate(MODEL, POLICY, 0.2)
    assert found.target == pytest.approx(truth.transformed_value)
    assert agrees(found.estimates, found.target)
    assert agrees(found.parts["mean_reward"].estimates, truth.mean_reward)
    assert run(trajectories=data).estimates[0] == pytest.approx(found.estimates[0])


def test_on_baird_td_diverges_as_its_exact_mean_predicts():
    found = estimators.td(*BAIRD, step_size=0.01, steps=1000, runs=10_000, **BAIRD_START)
    exact = theory.td_moments(*BAIRD, step_size=0.01, updates=1000, least_norm=True, **BAIRD_START)
    assert exact.mean.max() > 300
    assert agrees(found.estimates, exact.mean, exact.covariance.diagonal())
    assert not agrees(found.estimates, 1.02 * exact.mean, exact.covariance.diagonal())


def test_on_baird_tdc_converges():
    """Its last mode shrinks by only about 3e-5·α a step, as γ is 0.99."""
    sizes = {"step_size": 0.02, "correction_step_size": 0.05}
    found = estimators.tdc(*BAIRD, steps=30_000_000, **sizes, **BAIRD_START)
    assert found.target_values == pytest.approx(np.zeros(7), abs=1e-14)
    assert found.estimates[0] == pytest.approx(found.target, abs=1e-4)


def test_at_discount_one_the_behaviour_may_go_on_where_the_target_has_ended():
    rows = [[[(1, 1, 3, False)], [(1, 0, 1, False)]], [[(1, 1, 0, False)], [(1, 0, 5, True)]]]
    mdp = mv.MDP.from_outcomes(rows, 1.0, start=0)
    for features in None, [[2.0], [1.0]]:
        found = estimators.lstd(mdp, [0, 0], features, behaviour=[[0.5, 0.5]] * 2, episodes=20)
        assert found.values[0].tolist() == pytest.approx([3, 0])
        assert found.target_values.tolist() == [3, 0]


def test_a_behaviour_must_cover_the_target():
    with pytest.raises(InvalidPolicy, match="never takes state 0, action 1"):
        estimators.td(MODEL, POLICY, behaviour=[0, 0, 0], steps=9, step_size=0.1)


def test_whole_episodes_say_nothing_of_a_target_that_never_ends_them():
    mdp = mv.MDP.from_outcomes([[[(1, 0, 1, False)], [(1, 0, 0, True)]]], 0.5)
    run = partial(estimators.importance_sampling, mdp, [0], None, episodes=1, runs=10_000)
    with pytest.raises(InvalidArgument, match="Pass horizon="):
        run("ordinary")
    assert agrees(run("ordinary", horizon=2).estimates, 1.5)
    assert agrees(
        run("per_decision").estimates, 2, mv.off_policy(mdp, [0], None).moments().variance
    )
