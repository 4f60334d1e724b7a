"""The constants of the bounds lie on the safe side of their true values."""

from fractions import Fraction

import numpy as np
import pytest
from flint import fmpq, fmpq_mat

import mvexact as mv
from mvexact import theory
from mvexact.errors import HypothesisFails, NotUnique
from mvexact.linalg import jump_systems
from mvexact.theory import Certainty
from mvexact.theory.reals import above, below, precisely
from mvexact.theory.spectra import least_eigenvalue, singular_value
from verify.instances import REFERENCE, SMOOTH_SARSA


def exactly(matrix):
    return fmpq_mat([[fmpq(*each.as_integer_ratio()) for each in row] for row in matrix.tolist()])


def exceeds(matrix, number):
    """Whether every eigenvalue does: then those of number − matrix are all negative."""
    shifted = exactly(np.diag([number] * matrix.nrows())) - matrix
    return all(coefficient > 0 for coefficient in shifted.charpoly().coeffs())


@pytest.mark.parametrize("seed", range(20))
@precisely
def test_spectra_are_enclosed(seed):
    generator = np.random.default_rng(seed)
    matrix = generator.normal(size=(7, 4)) * 10.0 ** generator.integers(-5, 5, 4)
    gram, least = exactly(matrix).transpose() * exactly(matrix), singular_value(matrix)
    assert exceeds(gram, Fraction(below(least)) ** 2)
    assert not exceeds(gram, Fraction(above(least)) ** 2)
    symmetric = matrix[:4] + matrix[:4].T
    least = least_eigenvalue(symmetric, 0)
    assert exceeds(exactly(symmetric), below(least))
    assert not exceeds(exactly(symmetric), above(least))


def test_lower_limits_are_rounded_down_and_a_wide_one_is_not_called_exact():
    features = np.array([[1, 1], [1, 1 + 2.0**-15]])
    constants = theory.critic_constants(REFERENCE.floating(), None, features)
    matrix = mv.td_system(mv.evaluate(REFERENCE), np.frompyfunc(Fraction, 1, 1)(features)).matrix
    assert exceeds(exactly(-matrix - matrix.T), constants["λ_A"].value)
    assert constants["λ_A"].certainty is Certainty.SOUND


def test_the_limits_that_are_reported_meet_the_hypotheses():
    problem = REFERENCE.floating(), None, [[1, 1], [1, 1 + 2.0**-15]]
    limit = theory.critic_constants(*problem)["β_max"].value
    assert theory.critic_bound(*problem, step_size=limit, batch_size=10**40, updates=1).value > 0
    with pytest.raises(HypothesisFails, match="β ≤"):
        theory.critic_bound(*problem, step_size=1.001 * limit, batch_size=10**40, updates=1)


def test_sarsa_constants_are_unconfirmed_if_the_fixed_point_cannot_be_enclosed():
    assert theory.sarsa_constants(**SMOOTH_SARSA)["w_s"].certainty is Certainty.SOUND
    greedy = theory.sarsa_constants(**SMOOTH_SARSA | {"temperature": 10})
    assert greedy["w_s"].value < 0 and greedy["w_l"].certainty is Certainty.UNCONFIRMED


def test_a_plan_says_when_its_errors_are_not_proved(monkeypatch):
    def plan():
        return theory.plan_critic(REFERENCE, None, [1, 0.5], accuracy=1e-3)

    assert plan().is_proved
    monkeypatch.setattr(jump_systems, "MAX_BALL_UNKNOWNS", 0)
    assert "is_proved=False" in repr(plan())


@pytest.mark.parametrize(("dtype", "digits"), [(np.float64, 1e-9), (np.float32, 1e-6)])
def test_features_that_are_dependent_up_to_rounding_count_as_dependent(dtype, digits):
    mdp, shares = mv.MDP(np.full((3, 1, 3), 1 / 3), [0, 1, 2], 0.5), np.array([0.1, 0.3, 0.7])
    features = np.column_stack([np.ones(3), shares, 1 - shares]).astype(dtype)
    sizes = {"episodes": 10, "horizon": 5, "failure_probability": 0.1}
    bound = theory.pathwise_lstd_bound(mdp, None, features, states=[0, 1, 2], **sizes)
    second = np.linalg.eigvalsh(features.T @ features.astype(float) / 3)[1]
    assert bound.constants["v_N"].value == pytest.approx(second, rel=digits)
    plain = theory.pathwise_lstd_bound(mdp, None, features[:, :2], states=[0, 1, 2], **sizes)
    assert bound.terms["approximation"] == plain.terms["approximation"] > 0.1
    with pytest.raises(NotUnique, match="rank 2"):
        theory.td_moments(mdp, None, features, step_size=0.1, updates=1)


@pytest.mark.parametrize("digits", range(1, 16))
def test_a_float_model_is_bounded_at_the_discount_that_it_was_given(digits):
    """Both bounds are attained here, so a discount rounded down would make them false."""
    slack = Fraction(1, 10**digits)
    exact = mv.MDP([[[1]]], [1], 1 - slack)
    bound = theory.residual_bound(exact.floating(), value=[0]).value
    assert 1 / slack <= bound <= (1 + 1e-14) / slack
    tail = theory.mean_reward_bias_bound(exact.floating(), horizon=20).value
    assert isinstance(tail, float) and (1 - slack) ** 20 <= tail <= (1 - slack) ** 20 * (1 + 1e-15)


def test_a_reward_out_of_reach_does_not_blur_an_ill_conditioned_target():
    def moments(prize):
        rarely_leaves = [(1.0, 0, 1.0, False), (2.0**-100, 1, 0.0, False)]
        outcomes = [[rarely_leaves], [[(1.0, 0, 2.0, False)]], [[(1.0, 0, prize, False)]]]
        mdp, features = mv.MDP.from_outcomes(outcomes, 0.5, start=0), [[1, 1], [1, 2], [1, 1]]
        return theory.td_moments(mdp, None, features, step_size=0.125, updates=2000, tolerance=1e-5)

    assert moments(1e40).mean_square_error == pytest.approx(moments(1.0).mean_square_error, 1e-5)
