"""Small errors keep their digits beside large values."""

from fractions import Fraction
from functools import partial

import numpy as np
import pytest
from flint import arb, arb_mat, ctx

import mvexact as mv
from mvexact import theory
from mvexact.errors import Inaccurate

OFFSET = 2.0**33
COIN = [(0.25, 0, OFFSET, False), (0.75, 0, OFFSET + 4, False)]
"""Its deviations are −3 and 1, so its central moments are 3, −6 and 21."""


def test_higher_moments_of_an_estimate_survive_an_unplayed_action_that_pays_nothing():
    mdp = mv.MDP.from_outcomes([[COIN, [(1.0, 0, 0.0, False)]]], discount=0)
    found = theory.mean_reward_moments(mdp, [0], episodes=1, horizon=3)
    for moments in (found.episode_moments, found.central_moments, found.error_moments):
        assert moments.tolist() == pytest.approx([1, 0, 3, -6, 21], rel=1e-12)


def test_the_covariance_of_lstd_survives_a_long_horizon():
    """The reward does not depend on the state, so each value tends to a plain mean over 1 − γ."""
    rows = [[(0.25, state, OFFSET, False), (0.75, state, OFFSET + 4, False)] for state in (1, 0)]
    mdp = mv.MDP.from_outcomes([[row] for row in rows], discount=1 - 2.0**-40)
    # With λ = 2 the transformed rewards are −21 and −1 from J, so their variance is 75.
    found = theory.lstd_covariance(mdp, None, None, 2)
    assert found.ravel().tolist() == pytest.approx([75 * 2.0**80] * 4, rel=1e-11)


def test_a_least_norm_target_is_followed_up_to_fractions():
    """Each update leaves a quarter of the error, so the bias ends far below its rounding."""
    mdp = mv.MDP([[[1.0]]], [1.0], discount=0.25)
    found = theory.td_moments(mdp, None, [[2, 2]], step_size=0.125, updates=30, least_norm=True)
    bias = -Fraction(1, 3) * Fraction(1, 4) ** 30
    assert found.bias.tolist() == pytest.approx([bias] * 2, rel=1e-12, abs=0)


def test_the_noise_of_an_actor_survives_an_offset_that_its_critic_takes_off():
    """Features that span all values leave δ the same at any offset."""
    moves = [[[9, 7, 0], [0, 2, 14]], [[0, 0, 16], [0, 0, 16]], [[9, 0, 7], [16, 0, 0]]]
    mdp = mv.MDP(np.divide(moves, 16), [[1, 2], [1, -2], [-2, 0]], 1 - 1e-13, start=0)
    learner = mv.SoftmaxPolicy.tabular(np.zeros((3, 2))), [[1, 2, 1], [1, 2, 1.25], [1, 3, 4]]
    plain, shifted = (
        theory.actor_moments(each, *learner, batch_size=2).mean_square_error
        for each in (mdp, mdp.map_rewards(lambda reward: reward + 1e14))
    )
    assert shifted == pytest.approx(plain, rel=1e-9)


@pytest.mark.parametrize(
    ("offset", "spread"), [(1e4, 1), (1e14, 0), (1e14, 1), (1e14, 2.0**-6), (2.0**26, 2.0**-20)]
)
@pytest.mark.parametrize("across", [0, 8])
def test_noise_survives_an_offset_along_dependent_features(offset, spread, across):
    """The value's error moves 5/16 of the way to the noise, so its variance tends to 5·spread²/27.

    What starts across the features stays there.
    """
    coin = [(0.5, 0, offset - spread, False), (0.5, 0, offset + spread, False)]
    problem, start = (
        (mv.MDP.from_outcomes([[coin]], 0.0), None, [[1.0, 2.0]]),
        [2 * across, -across],
    )
    found = theory.td_moments(
        *problem, step_size=1 / 16, updates=2000, least_norm=True, initial_coefficients=start
    )
    close = partial(pytest.approx, rel=1e-9, abs=1e-30)
    assert found.mean_square_error == close(spread**2 / 27 + 5 * across**2)
    assert found.covariance == close(np.array([[1, 2], [2, 4]]) * spread**2 / 135)
    assert found.bias == pytest.approx(start, abs=1e-9 * spread)


def covariance_in_300_bits(moves, rewards, discount, features, step_size, updates):
    """From a power of the matrix that moves E[z ⊗ z; state], for z = (1, ω) and a uniform start."""
    states, size, balls = len(moves), features.shape[1] + 1, np.vectorize(arb, otypes=[object])
    with ctx.workprec(300):
        features, step = balls(features), np.empty((states, size**2, states, size**2), object)
        for here, there in np.ndindex(states, states):
            error = np.r_[rewards[here, 0, there], discount * features[there] - features[here]]
            update = np.eye(size) + step_size * np.outer(np.r_[0, features[here]], error)
            step[there, :, here] = moves[here, 0, there] * np.kron(update, update)
        start = arb_mat([[int(at % size**2 == 0)] for at in range(states * size**2)])
        end = arb_mat(step.reshape(states * size**2, -1).tolist()) ** updates * start / states
        second = np.array(end.entries()).reshape(states, size, size).sum(axis=0)
        return (second[1:, 1:] - np.outer(second[0, 1:], second[0, 1:])).astype(float)


def with_dependent_features(states, mixture):
    random = np.random.default_rng(states)
    moves = (random.multinomial(32 - states, [1 / states] * states, (states, 1)) + 1) / 32
    features = np.c_[np.ones(states), np.linspace(-1, 1, states)]
    features = np.c_[features[:, :1] * 3, features, features @ mixture]
    return moves, random.integers(-4, 5, moves.shape) / 8, features


@pytest.mark.parametrize(("states", "mixture"), [(3, [2, -1]), (3, [0.3, 0.7]), (11, [0.3, 0.7])])
def test_features_that_are_dependent_up_to_rounding_are_followed_as_stored(states, mixture):
    """Three states are followed in double-double, and eleven in plain floats."""
    moves, rewards, features = with_dependent_features(states, mixture)
    mdp, sizes = mv.MDP(moves, rewards + 1e12, 0.5), {"step_size": 1 / 16, "updates": 2**14}
    found = theory.td_moments(mdp, None, features, least_norm=True, **sizes)
    expected = covariance_in_300_bits(moves, rewards + 1e12, 0.5, features, **sizes)
    assert found.covariance == pytest.approx(expected, abs=1e-9 * expected.trace())


def test_an_offset_in_the_span_leaves_the_limit_of_batches():
    moves, rewards, features = with_dependent_features(3, [2, -1])
    sizes = {"step_size": 1 / 16, "updates": 10**6, "batch_size": 2, "least_norm": True}
    plain, shifted = (
        theory.td_moments(mv.MDP(moves, rewards + offset, 0.5), None, features, **sizes)
        for offset in (0, 1e14)
    )
    assert shifted.covariance == pytest.approx(plain.covariance, abs=2e-9 * plain.mean_square_error)


def test_noise_that_loses_digits_between_nearly_equal_features_is_refused():
    """They are independent, but the error across them is too slow to fade its rounding."""
    moves, rewards = np.full((2, 1, 2), 0.5), np.array([[[1e14 - 1, 1e14 + 1]]] * 2)
    features, sizes = 1 + 2.0**-36 * np.eye(2), {"step_size": 1 / 8, "updates": 5000}
    run = partial(theory.td_moments, mv.MDP(moves, rewards, 0.0), None, features, **sizes)
    with pytest.raises(Inaccurate, match="Pass tolerance="):
        run()
    expected = covariance_in_300_bits(moves, rewards, 0, features, **sizes)
    assert run(tolerance=1e-5).covariance == pytest.approx(expected, rel=2e-5)


@pytest.mark.parametrize("risk_aversion", [0, 2.0**-10])
@pytest.mark.parametrize("offset", [1e3, 1e12])
def test_a_target_that_floats_know_poorly_is_taken_from_fractions(offset, risk_aversion):
    """Dependent features of mixed scale cost ω* most of the digits of double-double."""
    moves, rewards, _ = with_dependent_features(3, [0, 0])
    features = np.array([[0.1, 0.25, -5e3], [0.1, 0.125, 2.5e3], [0.1, 0.125, 2.5e3]])
    mdp, fractions = mv.MDP(moves, rewards + offset, 1 - 2.0**-13), np.vectorize(Fraction)
    exact = mv.evaluate(mdp.exact(literal=True), None, risk_aversion)
    target = mv.td_fixed_point(exact, fractions(features), least_norm=True).coefficients
    sizes = {"step_size": 4e-9, "updates": 10**5, "initial_coefficients": target.astype(float)}
    found = theory.td_moments(mdp, None, features, risk_aversion, least_norm=True, **sizes)
    assert found.error_bound < 1e-9 * found.mean_square_error
    # The features leave this direction alone, so the rounding of the start stays in it.
    across = np.cross(*fractions(features[:2])) / Fraction(750)
    stays = float(across @ (fractions(sizes["initial_coefficients"]) - target))
    assert across @ found.bias == pytest.approx(stays, abs=1e-9 * found.mean_square_error**0.5)


def test_without_rewards_an_error_that_has_faded_is_judged_against_the_start():
    moves, features = with_dependent_features(3, [0, 0])[0], [[1, -5, -5], [1, 1, 1], [1, -3, -3]]
    sizes = {"step_size": 0.01, "updates": 10**6, "initial_coefficients": 1}
    found = theory.td_moments(
        mv.MDP(moves, [0.0] * 3, 0.9), None, features, least_norm=True, **sizes
    )
    assert found.mean_square_error == 0 < found.error_bound < 1e-21


def test_a_known_bias_stays_in_a_mean_square_error_whose_covariance_is_all_rounding():
    mdp, error = mv.MDP([[[1.0]]], [1.0], 0.25), Fraction(4, 3) * Fraction(125, 128) ** 2450
    found = theory.td_moments(mdp, step_size=1 / 32, updates=2450)
    assert found.error_bound > found.mean_square_error == pytest.approx(error**2, rel=1e-4, abs=0)


def test_a_bias_that_is_all_rounding_is_given_as_0():
    mdp = mv.MDP([[[1.0]]], [1.0], 0.7)
    found = theory.td_moments(mdp, step_size=0.5, updates=10**5)
    assert found.bias.tolist() == [0]
    assert found.mean_square_error == 0 < found.error_bound < 1e-40
