"""The learning bounds: their values, the certainty of their constants, and what they refuse."""

import pickle
from dataclasses import asdict, replace
from math import exp, log, sqrt

import numpy as np
import pytest

import mvexact as mv
from mvexact import theory
from mvexact.errors import HypothesisFails, InvalidArgument
from mvexact.theory import Certainty
from verify.cases import coin, swap
from verify.instances import REFERENCE, REFERENCE_FEATURES, SIGMOID, SMOOTH_SARSA

CRITIC = REFERENCE, None, REFERENCE_FEATURES, 0.5
ACTOR = REFERENCE, SIGMOID, REFERENCE_FEATURES, 0.5
SIZES = {"step_size": 43 / 288, "batch_size": 615, "updates": 1000, "episodes": 100, "horizon": 20}
ENDING = mv.MDP.from_outcomes([[[(0.5, 0, 1, False), (0.5, 0, 0, True)]]], 0.5)


def test_reference_constants():
    found = theory.critic_constants(*CRITIC)
    exact = {"λ_A": 43 / 64, "σ̄": 43 / 128, "C_A": 3 / 4, "C_b": 13 / 16, "Cφ": 1}
    sound = {"C_ω": 104 / 43, "κ": 1 / 2, "ρ": 1 / 4, "K": 7 / 6}
    for expected, certainty in ((exact, Certainty.EXACT), (sound, Certainty.SOUND)):
        for symbol, value in expected.items():
            assert found[symbol].value == pytest.approx(value, rel=1e-10), symbol
            assert found[symbol].certainty is certainty


def test_reference_bound_of_the_critic_beside_its_truth():
    assert theory.critic_bound(*CRITIC, **SIZES).value == pytest.approx(14.744, abs=5e-4)
    truth = theory.td_moments(REFERENCE.floating(), *CRITIC[1:], **SIZES).mean_square_error
    assert truth == pytest.approx(3.591e-5, abs=5e-9)


def test_reference_plan_of_the_critic():
    plan = theory.plan_critic(*CRITIC, accuracy=0.1)
    assert list(asdict(plan.prescribed).values())[1:] == [247, 517679, 12760, 9]
    assert plan.bound.value == pytest.approx(0.0392, abs=5e-5)
    assert repr(pickle.loads(pickle.dumps(plan))) == repr(plan)


def test_no_needed_count_can_be_lowered():
    def error(sizes):
        return theory.td_moments(
            REFERENCE.floating(), *CRITIC[1:], **asdict(sizes)
        ).mean_square_error

    needed = theory.plan_critic(*CRITIC, accuracy=1e-3).needed
    assert error(needed) <= 1e-3
    for name in ("updates", "batch_size", "episodes", "horizon"):
        count = getattr(needed, name)
        assert error(replace(needed, **{name: count - max(count // 100, 1)})) > 1e-3


def test_the_needed_batch_of_the_actor_is_the_least_within_its_share():
    plan, floats = (
        theory.plan_actor_critic(*ACTOR, accuracy=0.1),
        (REFERENCE.floating(), *ACTOR[1:]),
    )

    def noise(batch_size):
        batch = theory.actor_moments(*floats, batch_size=batch_size, first_distribution=[0.5, 0.5])
        return batch.covariance.trace() + sum((batch.mean - theory.actor_direction(*floats)) ** 2)

    assert noise(plan.needed.batch_size) <= 0.1 / 45 < noise(plan.needed.batch_size - 1)


def test_the_terms_of_the_actor_follow_the_theorem():
    """Here D = Cφ = Rmax = 1, Rλmax = 3, C_d = 1/2, L_J = 3/2, L_Q = 12 and C_ω = 3.9."""
    sizes = {"iterations": 7, "batch_size": 5, "episodes": 3, "horizon": 2, "critic_error": 0.25}
    bound = theory.actor_critic_bound(*ACTOR, **sizes)
    expected = {
        "start": 64 * (6 + 12 + 1.5) * 3 / 7,
        "sampling": 72 * (3 + 2 * 3.9) ** 2 * 2 / 5,
        "estimate of J": 18 * 2 / 4 * (8 / 16 + 8 / 3 + 7 / 9 + 5 / 27),
        "critic": 72 / 4,
        "approximation": 36 * (6 + 3.9) ** 2,
    }
    assert bound.terms == pytest.approx(expected, rel=1e-9)
    assert bound.certainty is Certainty.SOUND
    sampled = theory.actor_critic_bound(*ACTOR, **sizes, sampled_policies=5)
    assert sampled.certainty is Certainty.SAMPLED
    assert 0 < sampled.terms["approximation"] < bound.terms["approximation"]
    assert not theory.actor_critic_bound(REFERENCE, SIGMOID, np.eye(2), **sizes).terms[
        "approximation"
    ]


def test_rescaling_the_features_only_changes_units():
    sizes = {"batch_size": 5, "episodes": 3, "horizon": 2}
    plain = theory.gradient_error_bound(*ACTOR, critic_error=1, **sizes)
    policy = mv.SoftmaxPolicy(3 * SIGMOID.features, [0])
    scaled = REFERENCE, policy, 10 * REFERENCE_FEATURES, 0.5
    found = theory.gradient_error_bound(*scaled, critic_error=0.01, **sizes)
    assert found.terms == pytest.approx({name: 9 * term for name, term in plain.terms.items()})


def test_reference_bounds_of_sarsa():
    constants = {key: float(value) for key, value in theory.sarsa_constants(**SMOOTH_SARSA).items()}
    C, w_s = sqrt(2) / 400, 0.0732217
    expected = {"Rmax": 1, "G": 5, "C": C, "κ": 1, "ρ": 0.5, "Λ": 50, "w_l": 0.2499984, "w_s": w_s}
    assert constants == pytest.approx(expected, abs=5e-8)

    def drift(lag):
        return 25 * (4 * C * 2 * 5 * lag**2 + (12 + 2 * 50 * C) * lag + 1)

    found = theory.sarsa_decaying_step_bound(**SMOOTH_SARSA, steps=1000, step_size=10)
    w, lag = 0.05, 7
    expected = drift(lag) * (log(1000) + 1) / 4 + 50 * (lag * w + w + 2)
    assert found.value == pytest.approx(expected / w**2 / 1000)
    found = theory.sarsa_constant_step_bound(**SMOOTH_SARSA, steps=600, step_size=0.1)
    start = exp(-120 * w_s) * (0.7510417**2 + 1.2510417**2)
    assert found.value == pytest.approx(start + 0.1 * (drift(4) + 25 * 16) / (2 * w_s))


@pytest.mark.parametrize(
    ("problem", "options", "hypothesis"),
    [
        (CRITIC, {"step_size": 0.15}, "β ≤"),
        (CRITIC, {"batch_size": 614}, "M ≥"),
        ((swap(), None, [1, 2]), {"step_size": 1e-3}, "geometric mixing"),
        ((coin(), None, [1, 2]), {}, "one stationary distribution"),
        ((REFERENCE, None, [[1, 2], [2, 4]]), {}, "negative definite"),
        ((ENDING, None, [1]), {}, "continuing"),
        ((ENDING.replace(discount=1), None, [1]), {}, "γ < 1"),
    ],
)
def test_the_critic_names_the_hypothesis_that_fails(problem, options, hypothesis):
    with pytest.raises(HypothesisFails, match=hypothesis):
        theory.critic_bound(*problem, **(SIZES | options))


@pytest.mark.parametrize(
    ("options", "hypothesis"),
    [
        ({"temperature": 10}, "smoothness"),
        ({"radius": 1}, r"‖θ\*‖ ≤ R"),
        ({"features": [2 * np.eye(2)] * 2}, "‖φ‖ ≤ 1"),
        ({"step_size": 7}, "α <"),
        ({"initial_coefficients": [2, 2]}, "‖θ_0‖ ≤ R"),
        ({"mdp": mv.MDP([[[1, 0], [0, 1]]] * 2, [0, 1], 0.5)}, "all policies mix"),
    ],
)
def test_sarsa_names_the_hypothesis_that_fails(options, hypothesis):
    with pytest.raises(HypothesisFails, match=hypothesis):
        theory.sarsa_constant_step_bound(**(SMOOTH_SARSA | {"steps": 9, "step_size": 1} | options))


def test_the_others_refuse():
    with pytest.raises(HypothesisFails, match="w ≤ w_s"):
        theory.sarsa_decaying_step_bound(**SMOOTH_SARSA, steps=9, step_size=5)
    with pytest.raises(InvalidArgument, match="critic_error"):
        theory.gradient_error_bound(*ACTOR, batch_size=1, critic_error=-1)
    with pytest.raises(InvalidArgument, match="quantity"):
        theory.lipschitz_bound(REFERENCE, SIGMOID, quantity="value")
    with pytest.raises(InvalidArgument, match="accuracy"):
        theory.plan_critic(*CRITIC, accuracy=0)
