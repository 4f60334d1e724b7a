"""The exact errors: reference values, floats against fractions, and what they refuse."""

import pickle
import re
from fractions import Fraction
from functools import cache

import numpy as np
import pytest
import sympy

import mvexact as mv
from mvexact import theory
from mvexact.errors import (
    Diverged,
    Inaccurate,
    InvalidArgument,
    InvalidPolicy,
    LimitExceeded,
    NotUnique,
    Undefined,
)
from mvexact.linalg import jump_systems
from mvexact.theory.sampling.critic import CriticRecursion
from verify.instances import (
    REFERENCE,
    REFERENCE_FEATURES,
    REFERENCE_RISK_AVERSION,
    SIGMOID,
    SMOOTH_SARSA,
)

CRITIC = None, REFERENCE_FEATURES, REFERENCE_RISK_AVERSION
FLOATS = REFERENCE.floating()
EPISODIC = mv.MDP.from_outcomes(
    [
        [
            [("1/2", 1, 1, False), ("1/2", 1, -2, False)],
            [("1/4", 0, 3, True), ("3/4", 2, 0, False)],
        ],
        [[], [("1/2", 0, 1, False), ("1/2", 2, 2, True)]],
        [[(1, 0, -1, False)], [("1/8", 2, 4, False), ("7/8", 1, 0, False)]],
    ],
    "3/4",
    initial=["1/4", "3/4", 0],
)
TWO_FEATURES = [[1, 0], [1, 1], [0.5, -1]]
TILTED = mv.SoftmaxPolicy.per_action(TWO_FEATURES, [[0.5, 0], [0, -0.25]])
both_systems = pytest.mark.parametrize("mdp", [REFERENCE, FLOATS], ids=["exact", "float"])


@both_systems
@pytest.mark.parametrize(
    ("batch_size", "updates", "horizon", "bias", "error"),
    [(2, 2, 2, -0.183188610905, 0.050581640347), (3, 20, 4, -0.0242628, 0.027451591046)],
)
def test_reference_errors_of_the_critic(mdp, batch_size, updates, horizon, bias, error):
    sizes = {"batch_size": batch_size, "updates": updates, "episodes": 2, "horizon": horizon}
    found = theory.td_moments(mdp, *CRITIC, step_size=0.5, **sizes)
    assert float(found.target[0]) == pytest.approx(13 / 43, rel=1e-15)
    assert float(found.bias[0]) == pytest.approx(bias, abs=5e-8 if updates == 20 else 5e-13)
    assert float(found.mean_square_error) == pytest.approx(error, abs=5e-13)


def test_reference_covariance_of_lstd():
    assert theory.lstd_covariance(REFERENCE, *CRITIC).tolist() == [[Fraction(2891190, 3418801)]]


def test_reference_values_of_the_chain_walk():
    walk, features = mv.examples.chain_walk(), mv.examples.chain_walk_features
    sizes = {"batch_size": 10, "updates": 50, "episodes": 70, "horizon": 70}
    found = theory.td_moments(walk, None, features(), 0.05, step_size=0.1, **sizes)
    assert round(found.mean_square_error) == 4836
    gram = (features(6).T * mv.evaluate(walk).stationary_distribution) @ features(6)
    assert round(np.trace(gram @ theory.lstd_covariance(walk, None, features(6), 0.05))) == 1246


def test_reference_values_of_sarsa():
    [zero] = theory.sarsa_fixed_points(**SMOOTH_SARSA, starts=3)
    assert zero.stable
    assert zero.coefficients == pytest.approx([0.7510417, 1.2510417], abs=5e-8)
    mdp, features = SMOOTH_SARSA["mdp"], SMOOTH_SARSA["features"]
    found = theory.sarsa_system(mdp, features, zero.coefficients, temperature=100)
    expected = [-0.3743742, 0.1249992, 0.1249992, -0.3756242]
    assert found.matrix.ravel() == pytest.approx(expected, abs=5e-8)
    assert found.vector == pytest.approx([0.1247914, 0.3760419], abs=5e-8)


def assert_close(found, exact, tolerance):
    for name in ("mean", "bias", "covariance", "mean_square_error"):
        truth = np.array(getattr(exact, name), dtype=float)
        scale = float(exact.mean_square_error) if name == "covariance" else abs(truth).max()
        assert getattr(found, name) == pytest.approx(truth, abs=tolerance * scale), name


@pytest.fixture(params=["wide", "stepping", "sparse_stepping", "squaring"])
def route(request, monkeypatch):
    """Each way that floats can take through the recursion."""
    monkeypatch.setattr(jump_systems, "MAX_BALL_UNKNOWNS", 200 if request.param == "wide" else 0)
    if request.param != "wide":
        chosen = getattr(jump_systems.JumpSystem, f"_by_{request.param}")
        monkeypatch.setattr(jump_systems.JumpSystem, "_cheapest_route", lambda *_: chosen)


@pytest.mark.parametrize(("batch_size", "updates"), [(1, 13), (3, 5), (6, 1), (2, 0)])
def test_every_float_route_of_the_critic_matches_fractions(route, batch_size, updates):
    options = {"step_size": 0.25, "batch_size": batch_size, "updates": updates}
    options |= {"episodes": 3, "horizon": 4, "initial_coefficients": [1, -2]}
    exact, found = (
        theory.td_moments(mdp, None, TWO_FEATURES, 0.5, **options)
        for mdp in (EPISODIC, EPISODIC.floating())
    )
    assert_close(found, exact, 1e-13)


@pytest.mark.parametrize("variant", [False, True])
def test_every_float_route_of_the_actor_matches_fractions(route, variant):
    exact, found = (
        theory.actor_moments(
            mdp, TILTED, TWO_FEATURES, 0.5, batch_size=5, restart_in_td_error=variant
        )
        for mdp in (EPISODIC, EPISODIC.floating())
    )
    assert_close(found, exact, 1e-13)


def test_estimated_floats_keep_their_promise_over_a_billion_steps(monkeypatch):
    def run(**options):
        sizes = {"batch_size": 10**4, "updates": 10**5, "episodes": 10**6, "horizon": 40}
        return theory.td_moments(
            FLOATS, None, [[1, 0], [1, 1]], 0.5, step_size=0.1, **sizes, **options
        )

    wide = run(tolerance=1e-14)
    monkeypatch.setattr(jump_systems, "MAX_BALL_UNKNOWNS", 0)
    plain = run()
    assert plain.covariance == pytest.approx(wide.covariance, rel=1e-9)
    assert wide.error_bound < 1e-14 * wide.mean_square_error and "proved" not in repr(wide)
    assert plain.error_bound is None and "error_bound=None (not proved" in repr(plain)
    with pytest.raises(Inaccurate, match="Pass tolerance="):
        run(tolerance=1e-14)


def test_nearly_dependent_features_converge_to_the_error_that_they_had_long_before():
    """Seventy squarings widen the balls, though their centres keep the digits."""
    features, options = [[2, 1], [6, 4]], {"step_size": 1e-3, "batch_size": 10**9}
    late, later = (
        theory.td_moments(FLOATS, None, features, updates=updates, **options).mean_square_error
        for updates in (10**7, 10**12)
    )
    assert late == pytest.approx(later, rel=1e-9, abs=0)


def test_an_endless_batch_follows_the_direction():
    problem = EPISODIC.floating(), TILTED, TWO_FEATURES, 0.5
    batch = theory.actor_moments(*problem, batch_size=10**15)
    assert batch.mean == pytest.approx(theory.actor_direction(*problem), abs=1e-13)
    assert batch.target == pytest.approx(mv.gradient(*problem[:2], 0.5), rel=1e-12)
    shorter = theory.actor_moments(*problem, batch_size=10**12)
    assert 1000 * batch.covariance == pytest.approx(shorter.covariance, rel=1e-9)


@pytest.mark.parametrize(
    "compute",
    [
        lambda mdp: theory.lstd_covariance(mdp, None, TWO_FEATURES, 0.5),
        lambda mdp: theory.lstd_covariance(mdp.replace(discount=1), [0, 1, 0]),
        lambda mdp: theory.monte_carlo_gradient_mean(mdp, TILTED, 0.5, horizon=9),
        lambda mdp: theory.monte_carlo_gradient_mean(mdp, TILTED, 2, horizon=4, shared_episodes=3),
        lambda mdp: theory.mean_reward_moments(mdp, episodes=7, horizon=9).error_moments,
    ],
)
def test_floats_match_fractions(compute):
    assert compute(EPISODIC.floating()) == pytest.approx(compute(EPISODIC).astype(float), rel=1e-12)


def test_the_moments_of_a_nearly_constant_return_keep_their_digits():
    outcomes = [[[(0.25, 0, 1e6, False), (0.75, 0, 1e6 + 2**-10, False)]]]
    mdp = mv.MDP.from_outcomes(outcomes, 0.5)
    found, exact = (
        theory.mean_reward_moments(each, episodes=3, horizon=200)
        for each in (mdp, mdp.exact(literal=True))
    )
    assert found.bias == pytest.approx(float(exact.bias), rel=1e-12, abs=0)
    assert found.central_moments == pytest.approx(
        exact.central_moments.astype(float), rel=1e-12, abs=0
    )


def test_nothing_random_gives_a_variance_of_exactly_zero():
    swap = mv.MDP([[[0, 1.0]], [[1.0, 0]]], [1, 0.3], 0.9, start=0)
    assert theory.mean_reward_moments(swap, episodes=3, horizon=70).variance == 0
    assert not theory.td_moments(swap, step_size=0.3, updates=9).covariance.any()
    assert not theory.lstd_covariance(swap).any()


def test_a_symbolic_discount_gives_closed_forms():
    gamma = sympy.Symbol("gamma")
    coin = mv.MDP.from_outcomes([[[("1/2", 0, 0, False), ("1/2", 0, 2, False)]]], gamma)
    moments = theory.mean_reward_moments(coin, episodes=3, horizon=2)
    assert sympy.simplify(moments.variance - (1 - gamma) ** 2 * (1 + gamma**2) / 3) == 0
    assert sympy.simplify(theory.lstd_covariance(coin)[0, 0] - 1 / (1 - gamma) ** 2) == 0
    assert theory.td_moments(coin, step_size="1/2", updates=1).covariance == sympy.Rational(1, 4)


def test_records_pickle():
    moments = theory.td_moments(REFERENCE, *CRITIC, step_size=0.5, updates=2)
    assert pickle.loads(pickle.dumps(moments)).mean_square_error == moments.mean_square_error
    moments = theory.mean_reward_moments(REFERENCE, episodes=2, horizon=2)
    assert repr(pickle.loads(pickle.dumps(moments))) == repr(moments)


@pytest.mark.parametrize(
    ("mdp", "options", "error", "message"),
    [
        (FLOATS, {"step_size": 50, "updates": 10**6}, Diverged, "Lower the step size"),
        (FLOATS, {"step_size": 0}, InvalidArgument, "step_size is 0"),
        (FLOATS, {"episodes": 3}, InvalidArgument, "both, or neither"),
        (FLOATS, {"initial_coefficients": [1]}, InvalidArgument, "each of the 2 features"),
        (FLOATS, {"features": [[1, 2], [2, 4]]}, NotUnique, "rank 1"),
        (FLOATS, {"policy": np.full((3, 2, 2), 0.5)}, InvalidPolicy, "batch of 3"),
        (FLOATS, {"risk_aversion": [0, 1]}, InvalidArgument, "risk_aversion"),
        (FLOATS, {"batch_size": 10**400}, LimitExceeded, "batch_size"),
        (mv.MDP([[[1.0]]], [1e-170], 0.5), {}, Inaccurate, "below the range"),
        (FLOATS, {"batch_size": 10**30}, LimitExceeded, "steps are past"),
        (REFERENCE, {"updates": 10**4}, LimitExceeded, "floating"),
        (EPISODIC.replace(discount=1), {"risk_aversion": 1}, Undefined, "discount 1"),
        (mv.examples.garnet(60), {"updates": 10**7}, LimitExceeded, "fewer features"),
    ],
)
def test_the_critic_refuses(mdp, options, error, message):
    with pytest.raises(error, match=message):
        theory.td_moments(mdp, **({"step_size": 0.1, "updates": 3} | options))


def test_the_others_refuse():
    with pytest.raises(InvalidPolicy, match="SoftmaxPolicy"):
        theory.actor_direction(FLOATS, None, REFERENCE_FEATURES)
    with pytest.raises(InvalidArgument, match="first_distribution"):
        theory.actor_moments(FLOATS, SIGMOID, [1, 2], batch_size=2, first_distribution=[1])
    with pytest.raises(LimitExceeded, match="horizon"):
        theory.monte_carlo_gradient_mean(FLOATS, SIGMOID, horizon=10**9)
    with pytest.raises(Undefined, match="discount 1"):
        theory.mean_reward_moments(EPISODIC.replace(discount=1), episodes=1, horizon=1)
    with pytest.raises(InvalidArgument, match=r"\(S, A, K\)"):
        theory.sarsa_system(FLOATS, [1, 2], [0], temperature=1)
    with pytest.raises(NotUnique):
        theory.sarsa_fixed_points(FLOATS, np.ones((2, 2, 2)), temperature=1, radius=1)


def test_shared_squarings_give_the_moments_of_separate_calls(route):
    mdp = EPISODIC.floating()
    shared = CriticRecursion(mv.evaluate(mdp, None, 0.5), TWO_FEATURES, 1, is_search=True)
    names = "step_size", "updates", "batch_size", "episodes", "horizon"
    for sizes in [
        (0.1, 9, 1, 3, 4),
        (0.1, 70, 1, 5, 2),
        (0.1, 6, 1, None, None),
        (0.2, 6, 1, None, None),
        (0.2, 1, 3, None, None),
        (0.2, 7, 3, None, None),
        (0.2, 7, 2, None, None),
    ]:
        options = dict(zip(names, sizes, strict=True))
        alone = theory.td_moments(
            mdp, None, TWO_FEATURES, 0.5, initial_coefficients=[1, 1], **options
        )
        assert shared.moments(*sizes, 1e-9).covariance == pytest.approx(alone.covariance, rel=1e-11)


def test_a_state_given_as_a_distribution_and_an_endless_search_are_refused():
    with pytest.raises(InvalidArgument, match="a probability for each"):
        theory.actor_moments(FLOATS, SIGMOID, [1, 2], batch_size=2, first_distribution=1)
    with pytest.raises(LimitExceeded, match="starts"):
        theory.sarsa_fixed_points(FLOATS, SIGMOID.features, temperature=1, radius=1, starts=10**30)


def random_problem(seed):
    """Floats and their exact values, with features of mixed sizes and sometimes a far start."""
    generator = np.random.default_rng(seed)
    mdp = EPISODIC if seed % 2 else mv.examples.garnet(3, seed=seed)
    features = generator.normal(size=(3, 2)) * 10.0 ** generator.integers(-2, 1, 2)
    options = {
        "step_size": generator.uniform(0.01, 1),
        "batch_size": int(generator.integers(1, 3)),
        "updates": int(generator.integers(1, 9)),
        "initial_coefficients": generator.normal(size=2) * 10.0 ** generator.integers(0, 7),
    }
    return mdp.floating(), {"features": features, **options}


def literally(value):
    return value if isinstance(value, int) else np.frompyfunc(Fraction, 1, 1)(value)


@cache
def exact_moments(seed):
    mdp, options = random_problem(seed)
    options = {name: literally(each) for name, each in options.items()}
    return theory.td_moments(mdp.exact(literal=True), **options)


@pytest.mark.parametrize("seed", range(6))
def test_a_proved_bound_holds_against_fractions(route, request, seed):
    mdp, options = random_problem(seed)
    found, exact = theory.td_moments(mdp, **options, tolerance=1e-2), exact_moments(seed)
    assert exact.error_bound == 0
    assert_close(found, exact, 1e-9)
    if request.node.callspec.params["route"] == "squaring":
        assert found.error_bound is None
        return
    assert abs(literally(found.covariance) - exact.covariance).max() <= found.error_bound
    assert abs(Fraction(found.mean_square_error) - exact.mean_square_error) <= found.error_bound
    assert found.error_bound <= 1e-9 * found.mean_square_error


@pytest.mark.parametrize("method", ["stepping", "sparse_stepping"])
@pytest.mark.parametrize("seeds", [3, pytest.param(150, marks=pytest.mark.campaign)])
def test_the_bound_on_many_plain_steps_holds_against_balls(monkeypatch, method, seeds):
    chosen = getattr(jump_systems.JumpSystem, f"_by_{method}")
    monkeypatch.setattr(jump_systems.JumpSystem, "_cheapest_route", lambda _: chosen)
    for seed in range(seeds):
        mdp, options = random_problem(seed)
        options |= {"updates": 300, "risk_aversion": 0.5, "episodes": 3, "horizon": 5}
        options["step_size"] /= 1 + (options["features"] ** 2).sum()
        results = []
        for most_unknowns in (1000, 0):
            monkeypatch.setattr(jump_systems, "MAX_BALL_UNKNOWNS", most_unknowns)
            results.append(theory.td_moments(mdp, **options, tolerance=1e-2))
        balls, plain = results
        allowed = balls.error_estimate + plain.error_bound
        assert abs(plain.covariance - balls.covariance).max() <= allowed
        assert abs(plain.mean_square_error - balls.mean_square_error) <= allowed
        assert allowed <= 1e-8 * balls.mean_square_error


def test_a_covariance_far_below_the_squared_bias_keeps_its_digits(route):
    coin = mv.MDP.from_outcomes([[[(0.5, 0, 0, False), (0.5, 0, 2, False)]]], 0.0)
    found = theory.td_moments(coin, step_size=0.5, updates=2, initial_coefficients=1e20)
    assert found.covariance.item() == pytest.approx(5 / 16, rel=1e-9)


def test_the_bias_is_measured_from_the_target_before_it_is_rounded():
    mdp = mv.MDP([[[1.0]]], [1], 0.25)
    found = theory.td_moments(mdp, None, [1], step_size=1, updates=20)
    assert found.bias.item() == pytest.approx(-4 / 3 * 0.25**20, rel=1e-12, abs=0)


def test_a_reward_that_is_never_collected_does_not_widen_the_tolerance(monkeypatch):
    monkeypatch.setattr(jump_systems, "MAX_BALL_UNKNOWNS", 0)
    outcomes = [[[(0.3, 0, 0, False), (0.7, 0, 2, False)], [(1, 0, 1e30, False)]]]
    mdp = mv.MDP.from_outcomes(outcomes, 0.9)
    with pytest.raises(Inaccurate, match="known only to"):
        theory.td_moments(mdp, [0], step_size=1e-10, updates=10**12, tolerance=1e-12)


def test_a_paying_loop_that_the_start_never_reaches_is_harmless():
    ending = [[(0.5, 0, 0, True), (0.5, 0, 2, True)]]
    mdp = mv.MDP.from_outcomes([ending, [[(1, 1, 1, False)]]], 1.0, start=0)
    assert theory.td_moments(mdp, None, [1, 1], step_size=0.5, updates=2).mean_square_error == 3 / 8
    assert theory.lstd_covariance(mdp, None, [1, 1]).item() == pytest.approx(1, rel=1e-12)


TWO_ENDS = mv.MDP([[[1.0, 0]], [[0, 1.0]]], [0, 1], 0.5, initial=[0.5, 0.5])


@pytest.mark.parametrize(
    ("mdp", "features", "advice"),
    [(FLOATS, [[1, 2], [2, 4]], "independent"), (TWO_ENDS, np.eye(2), "a start")],
)
def test_errors_advise_only_arguments_that_the_function_takes(mdp, features, advice):
    softmax = mv.SoftmaxPolicy(np.ones((2, mdp.n_actions, 1)), [0])
    pairs = np.repeat(np.array(features)[:, None], mdp.n_actions, axis=1)
    for call in (
        lambda: theory.lstd_covariance(mdp, None, features),
        lambda: theory.actor_moments(mdp, softmax, features, batch_size=1),
        lambda: theory.sarsa_fixed_points(mdp, pairs, temperature=1, radius=1),
    ):
        with pytest.raises(NotUnique, match=advice) as raised:
            call()
        assert not re.search("least_norm|state_weights", str(raised.value))


def test_a_symbolic_step_size_makes_the_moments_symbolic():
    """Two updates on rewards 1 ± 1: the bias is −(1 − α)², and the variance α²(1 + (1 − α)²)."""
    coin = mv.MDP.from_outcomes([[[(0.5, 0, 0, False), (0.5, 0, 2, False)]]], discount=0)
    found = theory.td_moments(coin, step_size=(step := sympy.Symbol("alpha")), updates=2)
    expected = (1 - step) ** 4 + step**2 * (1 + (1 - step) ** 2)
    assert sympy.expand(found.mean_square_error - expected) == 0


def test_dependent_features_on_baird_get_advice_that_can_be_followed():
    mdp, features = mv.examples.baird(), mv.examples.baird_features()
    with pytest.raises(NotUnique, match=r"rank 7\..* or pass least_norm=True"):
        theory.td_moments(mdp, None, features, step_size=0.1, updates=5)
    with pytest.raises(NotUnique, match="a start"):
        theory.td_moments(TWO_ENDS, None, np.eye(2), step_size=0.1, updates=5)


def test_sarsa_claims_no_bound_and_no_stability_at_a_bifurcation():
    """ḡ(θ) = tanh(θ/T)(1 + γθ·tanh(θ/T)) − θ has the slope 1/T − 1 at 0."""
    mdp = mv.MDP([[[1.0], [1.0]]], [1], 0.5)
    verdicts = []
    for temperature in (0.9, 1 + 1e-11, 1.1):
        [zero] = theory.sarsa_fixed_points(
            mdp, [[[1], [-1]]], temperature=temperature, radius=1, starts=1
        )
        assert "error_bound=None" in repr(zero)
        verdicts.append(zero.stable)
    assert verdicts == [False, None, True]


@pytest.mark.parametrize("offset", [0, 2**26, 10**12, 2**50])
@pytest.mark.parametrize("seed", range(3))
def test_the_actors_bound_holds_for_the_unrounded_fixed_point(seed, offset):
    random = np.random.default_rng(seed)
    rewards = (random.integers(-3, 6, (2, 2)) + offset).tolist()
    steps = [[[("1/4", 0, r, False), ("3/4", 1, r + 1, False)] for r in row] for row in rewards]
    exact = mv.MDP.from_outcomes(steps, "7/8", start=0)
    policy = mv.SoftmaxPolicy([[[0], [1]], [[2], [-1]]], [0])
    truth, found = (
        theory.actor_moments(mdp, policy, [3, 3], seed, batch_size=5)
        for mdp in (exact, exact.floating())
    )
    assert abs(Fraction(found.mean_square_error) - truth.mean_square_error) <= found.error_bound
    assert abs(Fraction(found.covariance[0, 0]) - truth.covariance[0, 0]) <= found.error_bound
