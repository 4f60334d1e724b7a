"""A verdict says no more than was shown."""

import random
from functools import partial

import numpy as np
import pytest

import mvexact as mv
from mvexact.testing import check_advantages, check_estimator, check_evaluation, check_optimal, mdps
from tests.testing import implementations as user
from tests.testing.test_checks import COIN, failure, flip


def at_a_geometric_time(mdp):
    """The unbiased estimator of J that returns one reward. It reads the model only once."""
    outcomes = [list(choices) for choices in mdp.outcomes]

    def estimate(mdp, policy, seed):
        draw = random.Random(seed)
        (s,) = draw.choices(range(mdp.n_states), mdp.initial.tolist())
        while True:
            (row,) = draw.choices(outcomes[s], policy[s].tolist())
            ((_, s, reward, ends),) = draw.choices(row, [outcome[0] for outcome in row])
            if draw.random() > mdp.discount:
                return reward
            if ends:
                return 0

    return estimate


@pytest.mark.parametrize(
    "seeds", [range(4), pytest.param(range(4, 100), marks=pytest.mark.campaign)]
)
def test_an_unbiased_estimator_does_not_fail_on_frozen_lake(seeds):
    lake = mv.from_gymnasium("FrozenLake-v1", discount=0.9)
    estimate = at_a_geometric_time(lake)
    reports = [check_estimator(estimate, models=lake, seed=seed) for seed in seeds]
    undecided = [report for report in reports if report.verdict == "inconclusive"]
    assert undecided and undecided[0].inconclusive == (lake,)
    assert repr(undecided[0]).startswith("<inconclusive on 1 of 1 models")


@pytest.mark.parametrize("seed", range(8))
def test_no_rare_reward_fails_an_unbiased_estimator(seed):
    """Each check has a false-alarm rate of 1e-6, since estimates are rewards of the model."""
    draw = random.Random(seed)
    chance, usual = 10 ** draw.uniform(-3.8, -2.5), draw.choice([0, 1])
    prize = draw.choice([-1, 1]) * 10 ** draw.uniform(2, 8)
    row = [(chance, 0, prize, False), *[((1 - chance) / 2, 0, r, False) for r in (0, usual)]]
    mdp = mv.MDP.from_outcomes([[row]], 0.25)
    check_estimator(at_a_geometric_time(mdp), models=mdp, runs=20, seed=seed)


def test_a_rare_long_episode_does_not_fail_an_unbiased_estimator():
    """One episode in 100,000 goes on to collect a million small rewards on average."""
    start = [(1e-5, 1, 0, False), (1 - 1e-5, 0, 0, True)]
    later = [(1 - 1e-6, 1, 1, False), (1e-6, 1, 1, True)]
    mdp = mv.MDP.from_outcomes([[start], [later]], 1, start=0)

    def total(mdp, policy, seed):
        return flip(mdp, policy, seed, 1e-5) and np.random.default_rng(seed).geometric(1e-6)

    report = check_estimator(total, "expected_return", models=mdp)
    assert report.verdict == "inconclusive"


def test_missing_a_common_reward_fails_and_states_the_range_assumed():
    mismatch = failure(check_estimator, lambda mdp, policy, seed: 0, models=COIN)
    assert mismatch.cause == "the answer is always 0" and "more than 5 apart" in str(mismatch)


def test_the_stated_detectable_error_is_caught_without_bounds():
    error = check_estimator(flip, models=COIN).detectable_error
    failure(check_estimator, partial(flip, chance=0.5 - error), models=COIN)


def ratio_applied_twice(mdp, policy, seed):
    """It follows the policy itself, and yet weights each reward by the ratio to a uniform one."""
    draw, total = random.Random(seed).choices, 0
    (s,) = draw(range(mdp.n_states), mdp.initial)
    for t in range(12):
        (a,) = draw(range(mdp.n_actions), policy[s])
        ratio, row = policy[s, a] * mdp.available[s].sum(), mdp.outcomes[s][a]
        ((_, s, reward, ends),) = draw(row, [outcome[0] for outcome in row])
        total += mdp.discount**t * ratio * reward
        if ends:
            break
    return (1 - mdp.discount) * total


def test_an_importance_ratio_applied_twice_gets_no_other_cause():
    def tail(mdp):
        return 9 * mdp.discount**12

    assert failure(check_estimator, ratio_applied_twice, bias=tail, runs=50).cause is None


@pytest.mark.parametrize("seed", range(6))
def test_a_noisy_mean_near_some_known_bug_is_given_no_cause(seed):
    """On this model, a wrong factor of γ or 1 − γ happens to give the mean that is planted."""
    mean = (0.25, 1)[seed % 2]

    def shifted(mdp, policy, seed):
        return mean + random.Random(seed).uniform(-0.2, 0.2)

    assert failure(check_estimator, shifted, models=COIN, seed=seed).cause is None


@pytest.mark.parametrize("models", [None, mv.examples.forest()], ids=["default", "forest"])
def test_relative_values_are_not_called_unconverged(models):
    def relative(mdp):
        values = user.value(mdp, user.all_ties(mdp))
        return values - values[0]

    assert "relative values" in failure(check_optimal, relative, "value", models=models).cause


def test_one_policy_on_one_model_shows_no_cause():
    gain_or_loss = mv.MDP.from_outcomes([[[(1, 0, -1, False)], [(1, 0, 1, False)]]], 0.5)
    assert failure(check_optimal, lambda mdp: [0], models=gain_or_loss).cause is None


@pytest.mark.parametrize("seed", range(3))
def test_a_bug_that_misses_even_one_answer_is_not_named(seed):
    calls = []

    def nearly_always_normalised(mdp, policy):
        calls.append(mdp)
        return user.value(mdp, policy, "normalised") + (len(calls) == 12 + 5 * seed)

    assert failure(check_evaluation, nearly_always_normalised, seed=seed).cause is None
    assert len(calls) > 12 + 5 * seed


@pytest.mark.parametrize("unseen", ["termination", "truncation"])
def test_an_end_that_never_came_is_not_blamed(unseen):
    def endless(rewards, values, next_values, terminated, truncated, *rates):
        never = np.zeros_like(terminated)
        return user.gae(rewards, values, next_values, never, never, *rates)

    seen = "truncation" if unseen == "termination" else "termination"
    cause = failure(check_advantages, endless, **{unseen: False}).cause
    assert f"{seen} ignored" in cause and unseen not in cause
    cause = failure(check_advantages, endless).cause
    assert f"{seen} ignored" in cause and f"{unseen} ignored" in cause


def test_bugs_that_the_cases_cannot_tell_apart_are_all_named():
    def late(mdp, policy):
        return mdp.discount * user.value(mdp, policy)

    first, second = failure(check_evaluation, late, models=mdps(discount=0.5)).cause.split(". Or, ")
    assert "an extra factor 1−γ" in first and "an extra factor γ" in second
    assert failure(check_evaluation, late).cause == second


@pytest.mark.parametrize("seed", range(3))
def test_noise_that_hides_a_gross_error_is_no_pass(seed):
    def wild(mdp, policy, seed):
        return 50 + random.Random(seed).lognormvariate(0, 5)

    assert check_estimator(wild, models=COIN, runs=20, seed=seed).verdict == "inconclusive"


def test_a_noisy_estimator_is_sampled_until_its_pass_means_something():
    def noisy(mdp, policy, seed):
        return random.Random(seed).gauss(0.5, 1)

    report = check_estimator(noisy, models=COIN, runs=50)
    assert report.verdict == "passed" and report.calls > 5000
