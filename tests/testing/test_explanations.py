"""What the checks of array functions accept, refuse and say beside the cause."""

import itertools
import pickle
from functools import partial

import numpy as np
import pytest

from mvexact.errors import InvalidArgument
from mvexact.testing import (
    check_advantages,
    check_categorical_projection,
    check_estimator,
    check_evaluation,
    check_off_policy_returns,
    check_q_target,
    mdps,
    rollouts,
)
from mvexact.testing.targets.rollout_subjects import _would_stall
from tests.testing import array_functions as user
from tests.testing import implementations
from tests.testing.test_checks import failure

SHORT = {"max_steps": 40}


def recorded(**options):
    seen = []
    check_advantages(lambda *case: seen.append(case) or user.backward(*case), **options)
    return seen


def test_the_default_rollouts_are_realistic():
    seen = recorded()
    flags = {(tuple(case[3]), tuple(case[4])) for case in seen if len(case[0]) <= 4}
    assert len(flags) == 4 + 4**2 + 4**3 + 4**4
    assert any(len(case[0]) == 4096 and not (case[3] | case[4]).any() for case in seen)
    assert {case[0].dtype.kind for case in seen} == {"f", "i"}
    for _, values, next_values, terminated, truncated, *_ in seen:
        within = ~(terminated | truncated)[:-1]
        assert np.array_equal(next_values[:-1][within], values[1:][within])


def test_one_variable_deepens_every_check(monkeypatch):
    def counts():
        models = []
        value = lambda *case: models.append(case) or implementations.value(*case)  # noqa: E731
        check_evaluation(value, models=mdps(min_states=3), examples=10)
        return np.array([len(recorded(max_steps=3)), len(models)])

    usual = counts()
    monkeypatch.setenv("MVEXACT_DEPTH", "3")
    assert np.all(counts() > 2 * usual)
    monkeypatch.setenv("MVEXACT_DEPTH", "deep")
    with pytest.raises(InvalidArgument, match="MVEXACT_DEPTH is 'deep'"):
        counts()


@pytest.mark.filterwarnings("error")
def test_columns_updates_in_place_and_a_refusal_of_integers_are_accepted():
    def in_place(rewards, *others):
        rewards += user.backward(rewards, *others) - rewards  # raises for integers

    check_advantages(in_place, **SHORT)
    check_advantages(lambda *case: user.backward(*case)[:, None], **SHORT)


def test_two_arguments_changed_in_place_are_no_answer():
    def both(rewards, values, *others):
        rewards += 1
        values += 1

    assert "changed rewards and values" in str(failure(check_advantages, both, **SHORT))


def test_digits_lost_before_a_nan_claim_no_length_of_their_own():
    with np.errstate(all="ignore"):
        mismatch = failure(check_advantages, user.cumulative, max_steps=1100)
    assert mismatch.found is not None and not mismatch.conditions
    assert any(each.conditions == ("only past 75 steps",) for each in mismatch.others)


def test_a_mean_over_the_actions_in_place_of_the_sum_is_named():
    averaged = partial(user.q_target, kind="mean", bug="averaged")
    assert "add them up" in failure(check_q_target, averaged, "expected_sarsa").cause


def test_a_rate_that_is_built_in_can_be_fixed():
    def plain(*case):
        return user.v_trace(*case[:-1], 1)

    assert "pass trace_decay=1" in failure(check_off_policy_returns, plain, **SHORT).cause
    check_off_policy_returns(plain, trace_decay=1, **SHORT)


def test_an_error_gets_its_condition_and_the_search_goes_on():
    def two_bugs(*case):
        return user.backward(*case, bug="chunks") * (case[-1] / case[-1])

    mismatch = failure(check_advantages, two_bugs, **SHORT)
    (error,) = pickle.loads(pickle.dumps(mismatch)).others
    assert mismatch.conditions == ("only past 32 steps",)
    assert error.conditions == ("only when trace_decay is 0",)
    assert "Another failure: The function raised ZeroDivisionError" in str(mismatch)


def test_two_ways_to_one_error_are_told_apart():
    def dividing(*case):
        return user.backward(*case) * (case[-1] * case[-2] / (case[-1] * case[-2]))

    text = str(failure(check_advantages, dividing, **SHORT))
    assert "fails when trace_decay is 0" in text and "fails when discount is 0" in text
    assert "only" not in text


def test_a_condition_that_another_failure_lacks_is_not_claimed():
    def defaulting(*case):
        return user.backward(*case[:-2], case[-2] or 0.99, case[-1] or 0.95)

    mismatch = failure(check_advantages, defaulting, **SHORT)
    differences = {each.difference for each in (mismatch, *mismatch.others)}
    assert differences == {"0.99·next_values[0] when γ = 0", "0.95γ·δ[1] when ℓ = 0"}
    assert not any("is 0" in text for text in mismatch.conditions)


def test_code_that_is_not_linear_or_not_repeatable_is_told_so():
    clipped = failure(check_advantages, partial(user.backward, bug="clipped"), **SHORT)
    assert "not linear" in str(clipped) and clipped.conditions == ("only with a reward beyond ±10",)
    calls = itertools.count(1)
    drifting = failure(check_advantages, lambda *case: user.backward(*case) + next(calls), **SHORT)
    assert drifting.difference is None and "keeps state" in str(drifting)


def test_the_printed_case_fails_in_the_layout_given():
    fn = user.transposing(partial(user.backward, bug="chunks"))
    mismatch = failure(check_advantages, fn, layout="batch_time", **SHORT)
    code = "\n".join(line[4:] for line in str(mismatch).splitlines() if line.startswith("    "))
    exec(code, {"np": np}, case := {})
    assert "np.repeat" in code and case["rewards"].shape == (1, 33)
    assert np.array_equal(fn(*case.values()), mismatch.found)


def test_given_rollouts_may_be_long_and_keep_their_rates_in_a_formula():
    long = rollouts(min_steps=1024, max_steps=1024)
    failure(check_advantages, partial(user.backward, bug="chunks"), rollouts=long)
    given = rollouts(max_steps=1024, discount=0.99)
    mismatch = failure(check_advantages, partial(user.backward, bug="chunks"), rollouts=given)
    assert mismatch.difference == "−0.99ℓ·δ[32] at step 31 when γ = 0.99"


def test_only_slow_code_that_is_worse_than_linear_is_spared_long_rollouts():
    assert _would_stall({300: 0.02, 1100: 0.27}, 4096)
    assert not _would_stall({300: 0.2, 1100: 0.74}, 4096)
    assert not _would_stall({300: 0.0002, 1100: 0.0027}, 4096)


def test_a_failure_on_models_gets_its_conditions():
    def positive(mdp, policy):
        return abs(implementations.value(mdp, policy))

    assert failure(check_evaluation, positive).conditions == ("only with a negative reward",)


@pytest.mark.parametrize(
    "seed", [0, *(pytest.param(k, marks=pytest.mark.campaign) for k in range(1, 10))]
)
def test_the_last_ratio_in_place_of_the_product_is_caught(seed):
    estimator = partial(implementations.weighted_by_ratios, horizon=25)
    options = {"seed": seed, "bias": lambda mdp: 6 * mdp.discount**25}
    mismatch = failure(check_estimator, partial(estimator, bug="last ratio"), **options)
    assert "own step's importance ratio" in mismatch.cause
    check_estimator(estimator, **options)


@pytest.mark.parametrize(
    ("check", "options", "message"),
    [
        (check_advantages, {"layout": "batch"}, "time_batch"),
        (check_advantages, {"layout": "time_batch", "rollouts": rollouts()}, "replaces those"),
        (check_advantages, {"discount": 0.9, "discount_per_step": True}, "Leave one out"),
        (check_advantages, {"quantity": "n_step_return", "trace_decay": 1}, "no trace_decay"),
        (check_advantages, {"max_steps": 0}, "max_steps is 0"),
        (check_off_policy_returns, {"quantity": "retrace", "weight_clip": 2}, "retrace has none"),
        (check_off_policy_returns, {"trace_clip": 0}, "above 0"),
        (check_q_target, {"temperature": 0.1}, "q_learning has none"),
        (check_q_target, {"discount": 2}, "between 0 and 1"),
        (check_advantages, {"steps": 3}, "pass max_steps="),
        (check_advantages, {"quantity": "n_step_return", "steps": 0}, "steps is 0"),
        (check_categorical_projection, {"support": [0, 1, 3]}, "evenly spaced"),
        (check_categorical_projection, {"support": [1, 0]}, "from the lowest up"),
        (check_categorical_projection, {"support": 51}, "two or more"),
    ],
)
def test_an_option_is_honoured_or_refused(check, options, message):
    with pytest.raises(InvalidArgument, match=message):
        check(user.backward, **options)
