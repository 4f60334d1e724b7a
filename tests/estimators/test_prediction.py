"""Prediction estimators against their exact targets and exact errors."""

import re
from functools import partial
from inspect import signature

import numpy as np
import pytest
from scipy.stats import chi2

import mvexact as mv
from mvexact import estimators, theory
from mvexact.errors import NotUnique, Undefined
from mvexact.estimators import Decay
from mvexact.solvers.approximation import best_fit
from tests.estimators.cases import (
    FALSE_ALARM_RATE,
    FEATURES,
    MODEL,
    POLICY,
    REFERENCE,
    RISK_AVERSION,
    agrees,
    assert_tells_apart,
)

TRUTH = mv.evaluate(MODEL, POLICY, RISK_AVERSION)
SLOWING = Decay(0.05, delay=1000)


def test_mean_reward_has_its_exact_mean_and_error():
    exact = theory.mean_reward_moments(MODEL, POLICY, episodes=20, horizon=6)
    run = partial(estimators.monte_carlo_mean_reward, episodes=20, horizon=6, runs=20_000)
    assert_tells_apart(lambda mdp: run(mdp, POLICY).estimates, exact.mean, exact.variance)
    found, moments = run(MODEL, POLICY), exact.error_moments
    assert agrees(found.errors**2, moments[2], moments[4] - moments[2] ** 2)
    assert found.target == TRUTH.mean_reward


def test_mean_reward_needs_no_horizon_when_episodes_end():
    found = estimators.monte_carlo_mean_reward(MODEL, POLICY, episodes=1, runs=50_000)
    assert agrees(found.estimates, found.target, TRUTH.total_return_variance * 0.2**2)


@pytest.mark.parametrize(("features", "batch_size"), [(None, 1), (FEATURES, 1), (FEATURES, 5)])
def test_mvtd_has_its_exact_mean_and_error(features, batch_size):
    rule = {"step_size": 0.3, "batch_size": batch_size}
    exact = theory.td_moments(
        MODEL, POLICY, features, RISK_AVERSION, updates=20, episodes=3, horizon=5, **rule
    )

    def run(mdp):
        sizes = {"mean_reward_episodes": 3, "mean_reward_horizon": 5, "steps": 20 * batch_size}
        return estimators.direct(
            estimators.td, mdp, POLICY, features, RISK_AVERSION, runs=20_000, **sizes, **rule
        )

    assert_tells_apart(lambda mdp: run(mdp).estimates, exact.mean, exact.covariance.diagonal())
    found = run(MODEL)
    assert found.target == pytest.approx(exact.target, rel=1e-12)
    assert agrees(np.square(found.errors).sum(axis=1), exact.mean_square_error)


@pytest.mark.parametrize(
    ("batch_size", "updates", "horizon", "bias", "mean_square_error"),
    [(2, 2, 2, -0.183188610905, 0.050581640347), (3, 20, 4, -0.0242628, 0.027451591046)],
)
def test_the_reference_critic(batch_size, updates, horizon, bias, mean_square_error):
    sizes = {"mean_reward_episodes": 2, "mean_reward_horizon": horizon, "runs": 100_000}
    rule = {"steps": batch_size * updates, "batch_size": batch_size, "step_size": 0.5}
    found = estimators.direct(estimators.td, REFERENCE, None, [1, 0.5], 0.5, **sizes, **rule)
    assert found.target == pytest.approx([13 / 43])
    assert agrees(found.errors, bias, mean_square_error - bias**2)
    assert agrees(found.errors**2, mean_square_error)


@pytest.mark.parametrize("pathwise", [False, True])
def test_lstd_has_its_asymptotic_covariance(pathwise):
    steps, runs = 5000, 400
    variances = theory.lstd_covariance(MODEL, POLICY, FEATURES, RISK_AVERSION).diagonal() / steps

    def run(mdp):
        return estimators.lstd(
            mdp, POLICY, FEATURES, RISK_AVERSION, steps=steps, runs=runs, pathwise=pathwise
        )

    found = run(MODEL)
    assert found.target == pytest.approx(mv.td_fixed_point(TRUTH, FEATURES).coefficients)
    assert_tells_apart(lambda mdp: run(mdp).estimates, found.target, variances)
    low, high = chi2.ppf([FALSE_ALARM_RATE / 4, 1 - FALSE_ALARM_RATE / 4], runs)
    statistics = np.square(found.errors).sum(axis=0) / variances
    assert ((low < statistics) & (statistics < high)).all()


LINEAR = {
    "TD(0)": (estimators.td, "projected_bellman"),
    "TD(1)": (partial(estimators.td, trace_decay=1), "value"),
    "TD(0.6)": (partial(estimators.td, trace_decay=0.6), None),
    "batches of TD(0.6)": (partial(estimators.td, trace_decay=0.6, batch_size=2), None),
    "two successors": (estimators.residual_gradient, "bellman"),
    "one successor": (partial(estimators.residual_gradient, successors=1), "td"),
    "gradient Monte Carlo": (estimators.gradient_monte_carlo, "value"),
}


@pytest.mark.parametrize("horizon", [None, 3])
@pytest.mark.parametrize("name", LINEAR)
def test_linear_learners_reach_their_own_targets(name, horizon):
    estimator, error = LINEAR[name]

    def run(mdp):
        # Without its endings, a model needs some horizon.
        sizes = {
            "episodes": 10_000,
            "horizon": horizon or (None if mdp is MODEL else 8),
            "runs": 30,
        }
        return estimator(mdp, POLICY, FEATURES, RISK_AVERSION, step_size=SLOWING, **sizes)

    target = run(MODEL).target
    assert_tells_apart(lambda mdp: run(mdp).estimates, target)
    if error and not horizon:
        assert target == pytest.approx(best_fit(TRUTH, FEATURES, error).coefficients)


def test_truncation_moves_the_target_of_traces():
    features = [1.0, -1.0, 0.25]
    run = partial(estimators.td, MODEL, POLICY, features, trace_decay=1, step_size=SLOWING)
    found = run(steps=50_000, horizon=2, runs=30)
    visits = np.bincount(mv.sample(MODEL, POLICY, steps=100_000, horizon=2).states)
    untruncated = mv.td_fixed_point(
        mv.evaluate(MODEL, POLICY), features, state_weights=visits, trace_decay=1
    )
    assert agrees(found.estimates, found.target)
    assert not agrees(found.estimates, untruncated.coefficients)
    recorded = run(trajectories=mv.sample(MODEL, POLICY, steps=100_000, horizon=2))
    assert agrees(found.estimates, recorded.target)


@pytest.mark.parametrize(
    "estimator",
    [
        partial(estimators.monte_carlo, visits="first"),
        partial(estimators.monte_carlo, visits="every"),
        partial(estimators.td, trace_decay=0.7, step_size=Decay(0.2, delay=50, per_visit=True)),
    ],
    ids=["first visit", "every visit", "TD(0.7)"],
)
def test_tables_reach_the_true_values_at_any_horizon(estimator):
    def run(mdp):
        return estimator(
            mdp, POLICY, risk_aversion=RISK_AVERSION, episodes=8000, horizon=8, runs=30
        )

    assert (run(MODEL).target == TRUTH.transformed_value).all()
    assert_tells_apart(lambda mdp: run(mdp).estimates, TRUTH.transformed_value)


def test_a_first_visit_has_the_variance_of_the_return():
    found = estimators.monte_carlo(MODEL.replace(start=0), POLICY, episodes=5, runs=10_000)
    variance = TRUTH.return_variance[0] / 5
    assert agrees(found.estimates[:, 0], TRUTH.value[0], variance)
    assert agrees(found.errors[:, 0] ** 2, variance)


@pytest.mark.parametrize("shared", [False, True])
@pytest.mark.parametrize("method", ["direct", "factored"])
def test_both_methods_reach_their_own_fixed_points(method, shared):
    sizes = {} if shared else {"mean_reward_episodes": 2000, "mean_reward_horizon": 80}

    def run(mdp):
        data = {"episodes": 2000, "horizon": None if mdp is MODEL else 12, "runs": 30, **sizes}
        return getattr(estimators, method)(
            estimators.lstd, mdp, POLICY, FEATURES, RISK_AVERSION, shared=shared, **data
        )

    found, exact = run(MODEL), mv.td_fixed_point(TRUTH, FEATURES, method=method).values
    assert found.target_values == pytest.approx(exact, rel=1e-12)
    assert_tells_apart(lambda mdp: run(mdp).values, exact)
    other = mv.td_fixed_point(TRUTH, FEATURES, method=({"direct", "factored"} - {method}).pop())
    assert not agrees(found.values, other.values)


@pytest.mark.parametrize("method", [estimators.direct, estimators.factored])
def test_the_tail_after_termination_is_kept(method):
    once = mv.MDP.from_outcomes([[[(1, 0, 1, True)]]], discount=0.5)
    for estimator in (estimators.lstd, estimators.monte_carlo, lambda data: [data.rewards.mean()]):
        found = method(estimator, once, risk_aversion=1, episodes=3, shared=True)
        assert found.values == pytest.approx(np.array([[0.5]]))  # 0.75 without the tail


def test_pathwise_lstd_drops_only_the_last_link():
    forever = mv.MDP([[[1.0]]], [1.0], 0.5)
    found = estimators.lstd(forever, steps=3, pathwise=True, path=True)
    assert found.path.ravel() == pytest.approx([1, 4 / 3, 3 / 2])


def test_lstd_gives_the_least_solution_whatever_the_scales():
    dependent = np.hstack([FEATURES, FEATURES @ [[2.0], [-1.0]]])
    found = estimators.lstd(MODEL, POLICY, dependent, steps=5000)
    plain = estimators.lstd(MODEL, POLICY, FEATURES, steps=5000)
    assert found.estimates[0] == pytest.approx(np.linalg.pinv(dependent) @ plain.values[0])
    scaled = estimators.lstd(MODEL, POLICY, FEATURES * [1e-12, 1e9], steps=5000)
    assert scaled.values == pytest.approx(plain.values, rel=1e-9)


def test_at_discount_one_a_closed_class_that_pays_nothing_ends_the_run():
    ruin = mv.MDP([[[0.5, 0.5]], [[0, 1]]], [-1, 0], discount=1.0)
    for features in (None, [[1.0], [1.0]]):
        found = estimators.lstd(ruin, None, features, steps=4000, runs=40)
        assert found.target_values.tolist() == [-2, 0]
        assert agrees(found.values, [-2, 0])


def test_exact_models_are_sampled_in_floats():
    exact, floats = (
        estimators.td(mdp, None, [1, "1/2"], "1/2", steps=50, step_size="1/10")
        for mdp in (REFERENCE.exact(), REFERENCE)
    )
    assert (exact.estimates == floats.estimates).all()
    assert exact.target.dtype == float


def test_at_discount_one_a_paying_loop_that_no_run_reaches_does_not_matter():
    mdp = mv.MDP(np.eye(3)[[1, 1, 2], None], [-1, 0, 5], discount=1.0, start=0)
    assert mv.sample(mdp, episodes=2).terminated.tolist() == [True, True]
    assert estimators.monte_carlo(mdp, episodes=2).values[0, 0] == -1


BAIRD = mv.examples.baird(), [1] * 7, mv.examples.baird_features()
FORK = mv.MDP([[[0, 0.5, 0.5]], [[0, 1, 0]], [[0, 0, 1]]], [0, 1, 2], 0.5, start=0)


@pytest.mark.parametrize(
    ("problem", "options", "words"),
    [
        (BAIRD, {"initial_coefficients": 1}, "its first steps. Pass horizon="),
        ((FORK, None, np.ones(3)), {}, "closed classes.*Pass horizon="),
        ((FORK.replace(start=1), None, [1, 0, 0]), {}, "every feature is 0"),
    ],
)
def test_a_missing_target_advises_only_what_the_estimator_takes(problem, options, words):
    found = estimators.td(*problem, steps=9, step_size=0.01, **options)
    with pytest.raises((NotUnique, Undefined), match=words) as error:
        _ = found.target
    assert set(re.findall(r"(\w+)=", str(error.value))) <= set(signature(estimators.td).parameters)


def test_a_state_that_runs_leave_for_good_cannot_spoil_the_target():
    """Its one update moves the coefficients in a direction that no later one corrects."""
    mdp, features = mv.MDP([[[0, 1]], [[0, 1]]], [8, 1], 0.5, start=0), [[1, 0], [1, 1]]
    run = partial(estimators.td, mdp, None, features, steps=2000, step_size=0.25)
    assert run().estimates[0] == pytest.approx([2, 0])  # the least solution is (1, 1)
    with pytest.raises(NotUnique, match="horizon="):
        _ = run().target
    assert run(horizon=2).estimates[0] == pytest.approx(run(horizon=2).target)
