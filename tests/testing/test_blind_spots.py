"""Bugs that show only with ties, sizes or side effects, and verdicts that claim no more."""

from functools import partial
from typing import Any, get_type_hints

import numpy as np
import pytest

from mvexact.testing import (
    Rollout,
    check_advantages,
    check_categorical_projection,
    check_off_policy_returns,
    check_optimal,
    check_q_target,
    check_td_update,
    rollouts,
)
from tests.testing import array_functions as user
from tests.testing.implementations import value_iteration
from tests.testing.test_checks import failure

SHORT = {"max_steps": 40}
SEEDS = [0, *(pytest.param(seed, marks=pytest.mark.campaign) for seed in range(1, 10))]


def double_q(weigh, rewards, terminated, discount, online, target, policy, available=True):
    """`weigh` turns the mask of the best actions into their weights."""
    online = np.where(available, online, -np.inf)
    weights = weigh(online == online.max(axis=1, keepdims=True))
    return rewards + discount * ~terminated * (weights * target).sum(axis=1)


def evenly(best):
    return best / best.sum(axis=1, keepdims=True)


def the_last(best):
    return best & (best.cumsum(axis=1) == best.sum(axis=1, keepdims=True))


@pytest.mark.parametrize("weigh", [evenly, the_last])
@pytest.mark.parametrize("masks", [False, True])
def test_any_mixture_of_tied_actions_passes(weigh, masks):
    fn = user.in_float32(partial(double_q, weigh))
    check_q_target(fn, "double_q", unavailable_actions=masks, examples=50)


def test_adding_up_tied_actions_is_caught():
    mismatch = failure(check_q_target, partial(double_q, np.asarray), "double_q")
    assert "tied actions are added up" in mismatch.cause
    assert "only when the online network's best actions tie" in mismatch.conditions


def test_a_way_of_breaking_ties_hides_no_other_cause():
    def endless(rewards, terminated, *others):
        return double_q(the_last, rewards, terminated & False, *others)

    assert "termination ignored" in failure(check_q_target, endless, "double_q").cause


@pytest.mark.parametrize("options", [SHORT, {"rollouts": rollouts(), "examples": 30}])
def test_an_overwritten_input_gets_one_warning_at_the_call(options):
    def bootstrapping(rewards, values, next_values, terminated, truncated, discount, decay):
        rewards += discount * next_values * (truncated & ~terminated)
        done = terminated | truncated
        return user.backward(rewards, values, next_values, done, done, discount, decay)

    with pytest.warns(UserWarning, match="overwrites its input rewards,") as caught:
        check_advantages(bootstrapping, **options)
    assert [each.filename for each in caught] == [__file__]


def test_a_bug_past_some_row_or_action_is_caught():
    def limited(rows, actions, rewards, terminated, discount, online, target, policy):
        goes_on = ~terminated & (np.arange(len(rewards)) < rows)
        return rewards + discount * goes_on * target[:, :actions].max(axis=1)

    mismatch = failure(check_q_target, partial(limited, 1024, None))
    assert "only past 1,024 transitions in a batch" in mismatch.conditions
    assert "only past 128 actions" in failure(check_q_target, partial(limited, 1e9, 128)).conditions


@pytest.mark.parametrize("seed", SEEDS)
def test_a_policy_from_too_few_sweeps_is_caught(seed):
    mismatch = failure(check_optimal, partial(value_iteration, sweeps=200), seed=seed)
    assert mismatch.arguments["mdp"].discount == 0.99


@pytest.mark.parametrize("seed", SEEDS)
def test_a_rare_failure_claims_no_condition_that_it_does_not_need(seed):
    mismatch = failure(check_optimal, partial(value_iteration, sweeps=10), seed=seed)
    assert "terminate" not in str(mismatch)


@pytest.mark.parametrize("precision", [user.in_float32, partial])
def test_an_unclamped_ceiling_is_caught(precision):
    fn = precision(partial(user.scattered, bug="unclamped"))
    assert "IndexError" in str(failure(check_categorical_projection, fn))


@pytest.mark.parametrize("side", ["lower", "upper", "both"])
def test_repeated_indices_are_named(side):
    fn = user.in_float32(partial(user.scattered, bug=side))
    assert "overwrite each other" in failure(check_categorical_projection, fn).cause


def test_a_support_and_a_discount_that_are_built_in_stay_in_a_failure():
    support = np.linspace(-10, 10, 51)
    options = {"support": np.float32(support), "discount": 0.99, "examples": 30}

    def built_in(_, probabilities, rewards, terminated, __, bug=None):
        return user.scattered(support, probabilities, rewards, terminated, 0.99, bug)

    check_categorical_projection(built_in, **options)
    mismatch = failure(check_categorical_projection, partial(built_in, bug="both"), **options)
    assert np.array_equal(mismatch.arguments["support"], support)
    assert mismatch.arguments["discount"] == 0.99 and mismatch.difference


def test_a_support_on_which_rounding_decides_the_grid_gets_no_false_cause():
    unclipped, support = partial(user.projection, bug="ends"), np.linspace(-1, 1, 11)
    cause = failure(check_categorical_projection, unclipped, support=support).cause
    assert cause is None or cause.startswith("atoms are not clipped")


def test_a_q_target_may_have_its_discount_built_in():
    def built_in(rewards, terminated, _, *others, bug=None):
        return user.q_target(rewards, terminated, 0.99, *others, bug=bug)

    check_q_target(built_in, discount=0.99, examples=30)
    mismatch = failure(check_q_target, partial(built_in, bug="termination"), discount=0.99)
    assert mismatch.difference == "0.99·max(target) when terminated"
    assert mismatch.conditions == ("only when a transition is terminated",)


@pytest.mark.parametrize("options", [SHORT, {"rollouts": rollouts(), "examples": 30}])
def test_an_n_step_return_may_have_its_n_built_in(options):
    def built_in(*case, bug=None):
        return user.n_step(*case[:-1], 3, bug)

    check = partial(check_advantages, quantity="n_step_return", steps=3, **options)
    check(built_in)
    mismatch = failure(check, partial(built_in, bug="once"))
    assert mismatch.arguments["steps"] == 3 and "γ stands where γⁿ" in mismatch.cause


@pytest.mark.parametrize("seed", SEEDS)
def test_a_high_clip_on_per_decision_ratios_is_caught(seed):
    clipped = partial(user.v_trace, clips=(100, 100))
    mismatch = failure(check_off_policy_returns, clipped, "per_decision", seed=seed, **SHORT)
    assert mismatch.cause == "a ratio is clipped at 100"


def test_retrace_has_no_two_clips_to_swap():
    unclipped = partial(user.retrace, bug="unclipped")
    mismatch = failure(check_off_policy_returns, unclipped, "retrace", **SHORT)
    assert mismatch.cause == "a ratio is not clipped"


@pytest.mark.parametrize(
    ("bug", "cause", "factor"),
    [
        ("sarsa", "the TD error bootstraps from values[t + 1]", "γ"),
        ("subtracts the mean", "the trace subtracts next_values[t]", "γℓ"),
    ],
)
def test_retrace_tells_the_next_action_value_from_its_mean(bug, cause, factor):
    mismatch = failure(check_off_policy_returns, partial(user.retrace, bug=bug), "retrace", **SHORT)
    assert mismatch.cause.startswith(cause)
    assert mismatch.difference.startswith(f"−{factor}·next_values[0] + {factor}·values[1] when")


def test_a_td_update_that_clips_large_rewards_fails():
    def update(w, x, reward, next_x, terminated, discount, step_size, limit):
        target = np.clip(reward, -limit, limit) + discount * next_x @ w * ~terminated
        return np.float32(w) + np.float32(step_size * (target - x @ w) * x)

    check_td_update(partial(update, limit=np.inf))
    mismatch = failure(check_td_update, partial(update, limit=100))
    assert abs(mismatch.arguments["mdp"].table.reward).max() > 100


def test_a_float16_buffer_is_named_and_gets_no_false_condition():
    with np.errstate(over="ignore"):
        mismatch = failure(
            check_advantages, lambda *case: np.float16(user.in_float32(user.backward)(*case))
        )
    assert "float16" in mismatch.cause and "beyond ±1," not in str(mismatch)


@pytest.mark.parametrize("epsilon", [1e-8, 1e-5])
def test_advantages_normalised_only_when_there_are_several_are_named(epsilon):
    def normalised(*case):
        found = user.backward(*case)
        return (found - found.mean()) / (found.std(ddof=1) + epsilon) if found.size > 1 else found

    assert "normalised" in failure(check_advantages, normalised, **SHORT).cause


def test_a_wrong_signature_or_a_pair_of_results_is_explained():
    short = failure(check_q_target, lambda rewards, terminated: rewards)
    assert "passes it (rewards, terminated, discount, next_action_values," in str(short)
    pair = failure(check_advantages, lambda *case: (user.backward(*case), case[1]), **SHORT)
    assert "pick one: lambda *args: fn(*args)[0]" in str(pair)
    square = failure(check_advantages, lambda *a: user.backward(*a) + 0 * a[1][:, None], **SHORT)
    assert "returned shape (2, 2)" in str(square) and "pick one" not in str(square)


def test_a_rollouts_rates_need_no_conversion_in_typed_code():
    hints = get_type_hints(Rollout)
    assert hints["discount"] is hints["trace_decay"] is Any
