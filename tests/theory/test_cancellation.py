"""Small errors keep their digits beside large values."""

from fractions import Fraction
from functools import partial

import numpy as np
import pytest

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
    ("offset", "spread"), [(1e4, 1), (1e14, 0), (1e14, 1), (2.0**26, 2.0**-20)]
)
def test_noise_that_rounding_hides_along_dependent_features_is_refused(offset, spread):
    """The value's error moves 5/16 of the way to the noise, so E‖ω − ω*‖² tends to spread²/27."""
    coin = [(0.5, 0, offset - spread, False), (0.5, 0, offset + spread, False)]
    problem = mv.MDP.from_outcomes([[coin]], 0.0), None, [[1.0, 2.0]]
    run = partial(theory.td_moments, *problem, step_size=1 / 16, updates=2000, least_norm=True)
    if 0 < spread < offset / 1e13:
        with pytest.raises(Inaccurate):
            run()
    else:
        assert run().mean_square_error == pytest.approx(spread**2 / 27, rel=1e-9, abs=1e-30)
