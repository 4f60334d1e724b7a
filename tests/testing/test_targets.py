"""The checks of array functions catch and explain planted bugs, and pass correct code."""

from functools import partial

import numpy as np
import pytest

from mvexact import testing
from tests.testing import array_functions as user
from tests.testing.implementations import gae, td_update
from tests.testing.test_planted_bugs import check

GAE, N_STEP = check("advantages"), check("advantages", "n_step_return")
BY_TIME, BY_BATCH = (check("advantages", layout=each) for each in ("time_batch", "batch_time"))
PER_STEP = check("advantages", discount_per_step=True)
V_TRACE, RETRACE = check("off_policy_returns"), check("off_policy_returns", "retrace")
PER_DECISION = check("off_policy_returns", "per_decision")
Q, DOUBLE, MASKED = (
    check("q_target"),
    check("q_target", "double_q"),
    check("q_target", unavailable_actions=True),
)
SOFT, PROJECTION = check("q_target", "soft", temperature=0.2), check("categorical_projection")
double, soft = partial(user.q_target, kind="double"), partial(user.q_target, kind="soft", heat=0.2)

AS_BELOW = " when the other arguments are those below"

# The check, the function, its bug, a part of the cause, and the difference. None means none.
BUGS = [
    (GAE, gae, "truncation", "truncation treated", "−γ·next_values[0] when step 0 is truncated"),
    (GAE, gae, "decay", "trace decay alone", "ℓ(1 − γ)·δ[1]"),
    (GAE, gae, "leak", "truncation ignored", "γℓ·δ[1] when step 0 is truncated"),
    (GAE, user.cumulative, None, None, None),
    (GAE, user.backward, "chunks", None, "−γℓ·δ[32] at step 31"),
    (GAE, user.backward, "clipped", "clipped to ±10", None),
    (GAE, user.backward, "float16", "float16", None),
    (GAE, user.backward, "zeros_like", "integer type", None),
    (
        GAE,
        user.backward,
        "own value",
        "the state that it left",
        "−γ·next_values[0] + γ·values[0] when step 0 is truncated",
    ),
    (GAE, user.backward, "carry", "starts at the last next value", "γℓ·next_values[0]"),
    (GAE, user.backward, "fixed decay", None, "γ(0.95 − ℓ)·δ[1]"),
    (GAE, user.backward, "squared decay", None, "−γℓ(1 − ℓ)·δ[1]"),
    (GAE, user.backward, "discounted reward", None, "−(1 − γ)·rewards[0]"),
    (GAE, user.backward, "mask on the whole error", None, "−δ[0] when step 0 is terminated"),
    (GAE, user.backward, "normalised", "normalised", "−δ[0]"),
    (GAE, user.reading_ahead, None, "flags shifted", "−γ·next_values[0] when step 0 is truncated"),
    (
        PER_STEP,
        user.backward,
        "next discount",
        "discount of its neighbour",
        "(γ[1] − γ[0])·values[1] + ℓ(γ[1] − γ[0])·δ[1]",
    ),
    (BY_BATCH, user.flattened, None, "leaks from one environment", "γℓ·δ[1, 0]"),
    (
        BY_TIME,
        user.backward,
        "one end cuts all",
        "cuts the sums of all",
        "−γℓ·δ[1, 0] when step 0 of environment 1 is terminated",
    ),
    (N_STEP, user.n_step, "cap", None, "−γ⁵·δ[5] when n = 6"),
    (N_STEP, user.n_step, "once", "γ stands where γⁿ", "γ(1 − γ)·next_values[1] when n = 2"),
    (N_STEP, user.n_step, "always n", "fewer than n", "−γ(1 − γ)·next_values[0] when n = 2"),
    (
        V_TRACE,
        user.v_trace,
        "reward",
        "the reward alone",
        "γ(1 − ρ[0])·next_values[0] − (1 − ρ[0])·values[0] when ρ[0] < 1",
    ),
    (V_TRACE, user.v_trace, "squared", "applied twice", "−ρ[0](1 − ρ[0])·δ[0] when ρ[0] < 1"),
    (V_TRACE, user.v_trace, "max", "max stands where min", "(1 − ρ[0])·δ[0] when ρ[0] < 1"),
    (
        V_TRACE,
        user.v_trace,
        "shifted",
        "neighbouring step",
        "γℓ(1 − ρ[0])·δ[1] when ρ[0] < 1 and ρ[1] = 1",
    ),
    (V_TRACE, user.v_trace, "no baseline", None, "γℓ·values[1] when ρ[0] = 1 and ρ[1] = 1"),
    (
        RETRACE,
        user.retrace,
        "own ratio",
        "neighbouring step",
        "−γℓ(1 − ρ[0])·δ[1] when ρ[0] < 1 and ρ[1] = 1",
    ),
    (PER_DECISION, user.per_decision, "clipped", "clipped at 1", "(1 − ρ[0])·δ[0] when ρ[0] > 1"),
    (
        DOUBLE,
        double,
        "swapped",
        "networks are swapped",
        "−γ·target[argmax online] + γ·online[argmax target] when not terminated",
    ),
    (
        DOUBLE,
        double,
        "min",
        "min stands where max",
        "−γ·target[argmax online] + γ·target[argmin online] when not terminated",
    ),
    (
        DOUBLE,
        user.q_target,
        None,
        'quantity="q_learning"',
        "γ·max(target) − γ·target[argmax online] when not terminated",
    ),
    (
        Q,
        user.q_target,
        "min",
        "min stands where max",
        "−γ·max(target) + γ·min(target) when not terminated",
    ),
    (Q, user.q_target, "termination", "termination ignored", "γ·max(target) when terminated"),
    (
        Q,
        user.q_target,
        "half and half",
        None,
        "−0.5γ·max(target) + 0.5γ·max(online) when not terminated",
    ),
    (Q, user.q_target, "floor", None, None),
    (
        MASKED,
        user.q_target,
        "mask",
        "the mask is ignored",
        "−γ·max(target) + γ·max(target of all actions) when not terminated",
    ),
    (SOFT, soft, "entropy", "entropy is subtracted", "−0.4γ·entropy(π) when not terminated"),
    (
        PROJECTION,
        user.projection,
        "grid",
        "loses its mass",
        "−probabilities[0, 1] at projection[0, 1]",
    ),
    (
        PROJECTION,
        user.projection,
        "swapped",
        "weights are swapped",
        "0.5·probabilities[0, 1] at projection[0, 0]",
    ),
    (
        PROJECTION,
        user.projection,
        "ends",
        "not clipped",
        "−probabilities[0, 1] at projection[0, 1]",
    ),
    (
        PROJECTION,
        user.projection,
        "termination",
        "termination ignored",
        "0.5·probabilities[0, 0] at projection[0, 0]",
    ),
    (
        PROJECTION,
        user.projection,
        "halves",
        None,
        "0.25·probabilities[0, 1] at projection[0, 0]",
    ),
    (
        check("td_update"),
        td_update,
        "termination",
        "termination ignored",
        "γ·step_size·next_value·features when terminated",
    ),
]

CORRECT = {
    "GAE": (GAE, user.backward),
    "GAE by time": (BY_TIME, user.backward),
    "GAE by batch": (BY_BATCH, user.transposing(user.backward)),
    "GAE with discounts": (PER_STEP, user.backward),
    "n-step returns": (N_STEP, user.n_step),
    "V-trace": (V_TRACE, user.v_trace),
    "V-trace with every option": (
        check(
            "off_policy_returns",
            weight_clip=2,
            trace_clip=0.9,
            layout="batch_time",
            discount_per_step=True,
        ),
        user.transposing(partial(user.v_trace, clips=(2, 0.9))),
    ),
    "Retrace": (RETRACE, user.retrace),
    "per-decision": (PER_DECISION, user.per_decision),
    "Q-learning": (Q, user.q_target),
    "masked Q-learning": (MASKED, user.q_target),
    "masked double Q": (check("q_target", "double_q", unavailable_actions=True), double),
    "expected SARSA": (check("q_target", "expected_sarsa"), partial(user.q_target, kind="mean")),
    "soft": (SOFT, soft),
    "log-sum-exp": (
        check("q_target", "log_sum_exp", temperature=0.2, unavailable_actions=True),
        partial(user.q_target, kind="log_sum_exp", heat=0.2),
    ),
    "projection": (PROJECTION, user.projection),
    "projection on 201 atoms": (
        check("categorical_projection", support=np.linspace(-150, 250.1, 201), discount=0.99),
        user.scattered,
    ),
    "projection by indices": (PROJECTION, user.scattered),
}


def name_of(row):
    return f"{getattr(row[1], 'func', row[1]).__name__}-{row[2]}"


def every(step, rows):
    """The rest run only in a campaign."""
    return [
        pytest.param(row, marks=[pytest.mark.campaign] if k % step else [])
        for k, row in enumerate(rows)
    ]


def caught(row, **options):
    run, fn, bug, cause, _ = row
    with pytest.raises(testing.Mismatch) as raised, np.errstate(all="ignore"):
        run(partial(fn, bug=bug) if bug else fn, **options)
    mismatch = raised.value
    assert cause in mismatch.cause if cause else mismatch.cause is None
    assert ". Or, " not in str(mismatch)
    return mismatch


@pytest.mark.parametrize("row", every(2, BUGS), ids=name_of)
def test_a_planted_bug_is_caught_and_explained(row):
    mismatch = caught(row)
    assert str(mismatch.difference).removesuffix(AS_BELOW) == str(row[4])
    assert f"Yours minus right: {row[4]}" in str(mismatch) or not row[4]


@pytest.mark.parametrize("name", every(2, CORRECT))
def test_correct_code_passes_in_float32(name):
    run, fn = CORRECT[name]
    run(user.in_float32(fn))


@pytest.mark.campaign
@pytest.mark.parametrize("row", BUGS, ids=name_of)
def test_a_planted_bug_is_caught_and_explained_on_ten_seeds(row):
    for seed in range(10):
        assert bool(caught(row, seed=seed).difference) == bool(row[4])


@pytest.mark.campaign
@pytest.mark.parametrize("name", CORRECT)
def test_no_false_alarm_on_100_seeds(name):
    run, fn = CORRECT[name]
    for seed in range(100):
        run(fn, seed=seed)
        run(user.in_float32(fn), seed=seed)


@pytest.mark.parametrize("bug", ["full", "empty slots"])
def test_a_window_across_a_ring_buffers_write_position_is_named(bug):
    with pytest.raises(testing.Mismatch) as raised:
        N_STEP(partial(user.ring_buffer, bug=bug), max_steps=24)
    assert raised.value.cause.endswith("ring buffer's write position")
    assert ". Or, " not in raised.value.cause
