"""What the checks report, accept and refuse."""

import itertools
import pickle
import random
from fractions import Fraction
from functools import partial

import numpy as np
import pytest

from mvexact import MDP, SoftmaxPolicy, evaluate, examples, optimize
from mvexact.core.quantities import QUANTITIES
from mvexact.errors import InvalidArgument
from mvexact.testing import (
    Mismatch,
    Rollout,
    check_advantages,
    check_estimator,
    check_evaluation,
    check_gradient,
    check_optimal,
    check_td_update,
    mdps,
    rollouts,
)
from mvexact.testing.buggy_evaluator import BuggyEvaluator
from tests.testing import implementations as user

CHAIN = MDP([[[0.5, 0.5]], [[0.25, 0.75]]], [0, 2], 0.9)
COIN = MDP.from_outcomes([[[(0.5, 0, 0, False), (0.5, 0, 1, False)]]], 0.5)
NO, YES = False, True


def failure(check, fn, *arguments, **options):
    with pytest.raises(Mismatch) as raised:
        check(fn, *arguments, **options)
    return raised.value


@pytest.mark.parametrize(
    ("rollout", "bug", "right", "wrong", "cause"),
    [
        (
            Rollout([1, 2], [4, 8], [8, 16], [NO, NO], [NO, NO], 0.5, 0.5),
            *("early bootstrap", [1.5, 2], [0.5, -2], "one state early"),
        ),
        (
            Rollout([1, 2, 4], [0] * 3, [0] * 3, [NO, YES, NO], [NO] * 3, 0.5, 1),
            *("flags early", [2, 2, 4], [1, 4, 4], "flags shifted"),
        ),
        (
            Rollout([1], [2], [6], [NO], [YES], 0.5, 1),
            *("truncation", [2], [-1], "truncation treated as termination"),
        ),
    ],
)
def test_reported_advantage_faults(rollout, bug, right, wrong, cause):
    mismatch = failure(check_advantages, partial(user.gae, bug=bug), rollouts=[rollout])
    assert (mismatch.expected.tolist(), mismatch.found.tolist()) == (right, wrong)
    assert cause in mismatch.cause


def test_the_reported_gradient_fault():
    """An idle step, then reward 1 with chance sigmoid(θ): 1/8, or 1/4 without γᵗ."""
    table = [[[(1, 1, 0, NO)]] * 2, [[(1, 1, 0, YES)], [(1, 1, 1, YES)]]]
    mdp = MDP.from_outcomes(table, 0.5, start=0)
    mismatch = failure(check_gradient, partial(user.policy_gradient, bug="no discount"), models=mdp)
    policy = mismatch.arguments["policy"]
    assert policy.parameters.tolist() == [0] and np.ptp(policy.features[1]) == 1
    assert [*abs(mismatch.expected), *abs(mismatch.found)] == pytest.approx([1 / 8, 1 / 4])
    assert "γᵗ dropped" in mismatch.cause


def test_the_report_has_the_worst_entry_and_code_that_rebuilds_the_case():
    def off(mdp, policy):
        return user.value(mdp, policy) + np.array([0.5, 3])

    mismatch = failure(check_evaluation, off, models=[CHAIN])
    assert isinstance(mismatch, AssertionError)
    assert "value[1] is wrong: expected 14.1935483871, found 17.1935483871" in str(mismatch)
    code = "\n".join(line[4:] for line in str(mismatch).splitlines() if line.startswith("    "))
    namespace = {"MDP": MDP, "SoftmaxPolicy": SoftmaxPolicy, "np": np}
    exec(code, namespace)
    assert namespace["mdp"] == CHAIN and namespace["policy"].tolist() == [[1], [1]]
    assert pickle.loads(pickle.dumps(mismatch)).arguments["mdp"] == CHAIN


def scribble(mdp, policy):
    policy *= 2


def scribble_on_model(mdp, policy):
    mdp.transitions[0] = 0


@pytest.mark.parametrize(
    ("fn", "report"),
    [
        (lambda mdp, policy: 1 / 0, "raised ZeroDivisionError"),
        (lambda mdp: 0, "raised TypeError"),
        (lambda mdp, policy: [np.nan], "returned NaN, at result[0]"),
        (lambda mdp, policy: np.zeros((1, 1)), "returned shape (1, 1); expected shape (1,)"),
        (lambda mdp, policy: None, "returned None"),
        (lambda mdp, policy: np.zeros(1, complex), "of real numbers"),
        (lambda mdp, policy: (np.zeros(1), 7), "of real numbers"),
        (scribble, "changed its input `policy`"),
        (scribble_on_model, "changes its inputs"),
    ],
)
def test_a_function_that_gives_nothing_to_compare(fn, report):
    mismatch = failure(check_evaluation, fn)
    assert report in str(mismatch) and mismatch.arguments["mdp"].n_states == 1
    assert isinstance(mismatch.__cause__, Exception) == ("raised" in str(mismatch))


@pytest.mark.parametrize("returned", [lambda w: w, lambda w: w[:, None], lambda w: None])
def test_an_update_in_place_is_accepted(returned):
    def in_place(w, x, reward, next_x, terminated, discount, step_size):
        w += step_size * (reward + discount * ~terminated * next_x @ w - x @ w) * x
        return returned(w)

    check_td_update(in_place, examples=10)


def test_an_update_that_changes_the_features_is_reported():
    def zeroing(w, x, reward, next_x, terminated, *rates):
        next_x *= ~terminated
        return user.td_update(w, x, reward, next_x, terminated, *rates)

    assert "changed its input `next_features`" in str(failure(check_td_update, zeroing))


def test_a_shifted_softmax_policy_is_reported():
    def shifting(mdp, policy):
        policy.parameters = policy.parameters + 1e-6

    assert "changed its input `policy`" in str(failure(check_gradient, shifting))


def test_an_unavailable_action_is_no_policy():
    only_loss = MDP.from_outcomes([[[], [(1, 0, -1, NO)]]], 0.5)
    unmasked = partial(user.policy_iteration, bug="unmasked")
    assert "which is unavailable" in str(failure(check_optimal, unmasked, models=only_loss))


def test_a_function_with_hidden_state_still_fails():
    calls = itertools.count()
    failure(check_advantages, lambda *rollout: user.gae(*rollout) + (next(calls) == 3))


def test_a_seed_fixes_the_cases():
    def cases(seed):
        seen = []
        record = lambda mdp, policy: seen.append(mdp) or user.value(mdp, policy)  # noqa: E731
        check_evaluation(record, models=mdps(), examples=10, seed=seed)
        return seen

    assert cases(0) == cases(0) != cases(1)


def test_options_narrow_the_models():
    options = {"rewards": "action", "termination": False}
    check_evaluation(user.volatility_from_arrays, "volatility", examples=40, **options)
    check_advantages(partial(user.gae, bug="truncation"), truncation=False)
    check_td_update(partial(user.td_update, bug="termination"), termination=False, examples=20)


@pytest.mark.parametrize("end", ["truncation", "termination"])
def test_an_end_that_is_ruled_out_is_taken_from_given_rollouts(end):
    def without_that_end(rewards, values, next_values, terminated, truncated, *rates):
        within = ~(terminated | truncated)[:-1]
        assert np.array_equal(next_values[:-1][within], values[1:][within])
        return user.gae(rewards, values, next_values, terminated, truncated, *rates, bug=end)

    check_advantages(without_that_end, rollouts=rollouts(max_steps=64), **{end: False})
    failure(check_advantages, without_that_end, rollouts=rollouts(max_steps=64))


@pytest.mark.parametrize(
    "check", [check_evaluation, check_gradient, check_optimal, check_estimator]
)
def test_unavailable_actions_that_are_ruled_out_are_refused_in_given_models(check):
    with pytest.raises(InvalidArgument, match="a state lacks an action"):
        check(user.value, models=examples.puterman(), unavailable_actions=False)


@pytest.mark.parametrize("exact", [False, True])
def test_masked_answers_are_compared_where_actions_are_available(exact):
    mdp = examples.puterman().exact() if exact else examples.puterman().floating()

    def action_value(mdp, policy):
        return evaluate(mdp, policy).action_value

    assert np.ma.is_masked(action_value(mdp, None))
    check_evaluation(action_value, "action_value", models=mdp, examples=10)
    check_optimal(lambda mdp: optimize(mdp).action_value, "action_value", models=mdp, examples=10)
    mismatch = failure(check_evaluation, action_value, "advantage", models=mdp)
    assert mismatch.cause == "this is action_value, not advantage"
    assert type(mismatch.expected) is np.ndarray and not mismatch.expected[~mdp.available].any()
    hiding = failure(check_evaluation, lambda *_: np.ma.masked_all((2, 2)), "advantage", models=mdp)
    assert "of real numbers" in str(hiding)


@pytest.mark.parametrize(("quantity", "wrong"), [("value", [3]), ("action_value", [[3, 1 - 1e9]])])
def test_a_penalty_that_is_never_paid_hides_no_error(quantity, wrong):
    mdp = MDP.from_outcomes([[[(1, 0, 1, NO)], [(1, 0, -1e9, NO)]]], 0.5)
    mismatch = failure(check_optimal, lambda mdp: wrong, quantity, models=mdp)
    assert mismatch.expected.flat[0] == 2


def test_the_tolerance_can_be_changed():
    check_evaluation(partial(user.value, bug="slightly off"), models=CHAIN, tolerance=2e-3)
    failure(check_evaluation, user.float32_value, models=CHAIN, tolerance=1e-10)
    check_evaluation(user.fraction_value, models=mdps(exact=True), tolerance=0, examples=10)


def test_lost_digits_are_not_blamed_on_a_bug():
    nearly_undiscounted = MDP([[[1 / 3] * 3]] * 3, [0, 1, 2], 1 - 1e-15)
    assert "rounding" in failure(check_evaluation, user.value, models=nearly_undiscounted).cause


def test_every_listed_model_is_tried():
    models = [CHAIN.replace(discount=Fraction(k, 20)) for k in range(15)] + [COIN]

    def wrong_on_the_last(mdp, policy):
        return user.value(mdp, policy) + (mdp is COIN)

    assert failure(check_evaluation, wrong_on_the_last, models=models).arguments["mdp"] is COIN


@pytest.mark.parametrize(
    ("run", "message"),
    [
        (lambda: check_evaluation([1, 2]), "pass the function itself"),
        (lambda: check_evaluation(user.value, "V"), "choose one of value"),
        (lambda: check_evaluation(user.value, models=[]), "models is empty"),
        (lambda: check_evaluation(user.value, models=["chain"]), "models holds 'chain'"),
        (lambda: check_evaluation(user.value, tolerance=-1), "0 or more"),
        (lambda: check_evaluation(user.value, examples=0), "examples is 0"),
        (lambda: check_evaluation(user.value, models=CHAIN.replace(discount=1)), "nothing could"),
        (lambda: check_evaluation(user.value, models=CHAIN, termination=False), "mdps\\(\\)"),
        (lambda: check_evaluation(user.value, risk_aversion=1), "does not depend on it"),
        (lambda: check_gradient(user.policy_gradient, risk_aversion=1), "does not depend on it"),
        (lambda: check_estimator(user.monte_carlo, risk_aversion=1), "does not depend on it"),
        (lambda: check_evaluation(user.value, termination="no"), "True or False"),
        (lambda: check_td_update(user.td_update, termination="no"), "True or False"),
        (
            lambda: check_advantages(
                user.gae, truncation=False, rollouts=Rollout([1], [2], [6], [NO], [YES], 1, 1)
            ),
            "has a truncation at step 0",
        ),
        (lambda: check_optimal(user.all_ties, "value", risk_aversion=1), "may differ"),
        (
            lambda: check_advantages(user.gae, rollouts=[Rollout([1], [], *[[0]] * 3, 1, 1)]),
            "shapes",
        ),
        (lambda: check_estimator(user.monte_carlo, bounds=(1, 0)), "lowest, highest"),
        (lambda: check_estimator(user.monte_carlo, false_alarm_rate=2), "below 1"),
    ],
)
def test_bad_arguments_are_refused(run, message):
    with pytest.raises(InvalidArgument, match=message):
        run()


@pytest.mark.parametrize("quantity", QUANTITIES)
def test_the_known_bugs_start_from_right_formulas(quantity):
    ends = quantity != "stationary_distribution"
    table = [
        [[(0.5, 0, 1, NO), (0.5, 1, -2, ends)], [(0.25, 1, 3, NO), (0.75, 1, 0, NO)]],
        [[(0.5, 0, 4, NO), (0.5, 1, 1, NO)], []],
    ]
    mdp, policy = MDP.from_outcomes(table, 0.75, [0.25, 0.75]), [[0.25, 0.75], [1, 0]]
    truth = getattr(evaluate(mdp, policy, 0.5), quantity)
    assert BuggyEvaluator(mdp, policy, 0.5).quantity(quantity) == pytest.approx(
        np.asarray(truth), abs=1e-7
    )


def flip(mdp, policy, seed, chance=0.5):
    return random.Random(seed).random() < chance


def test_a_declared_bias_is_allowed_for():
    short = partial(user.monte_carlo, horizon=10)
    check_estimator(short, bias=lambda mdp: abs(mdp.table.reward).max() * mdp.discount**10)
    failure(check_estimator, short, bias=0.01)


def test_the_report_states_what_could_have_been_seen():
    report = check_estimator(flip, models=COIN, bounds=(0, 1))
    assert report.guaranteed and "false-alarm rate 1e-06 (guaranteed)" in repr(report)
    assert "approximate" in repr(check_estimator(flip, models=COIN))
    assert check_estimator(flip, models=COIN, runs=1600).detectable_error < 0.06
    off = partial(flip, chance=0.5 + report.detectable_error)
    assert "(guaranteed)" in str(failure(check_estimator, off, models=COIN, bounds=(0, 1)))


def test_bounds_protect_an_estimator_with_rare_large_values():
    def rare(mdp, policy, seed):
        return 1e5 * flip(mdp, policy, seed, 0.5e-5)

    report = check_estimator(rare, models=COIN, bounds=(0, 1e5))
    assert report.verdict == "inconclusive" and report.detectable_error > 0.5
    assert "outside bounds" in str(failure(check_estimator, flip, models=COIN, bounds=(0, 0.5)))


def test_an_estimator_that_ignores_its_seed_is_told_so():
    stuck = failure(check_estimator, lambda mdp, policy, seed: user.monte_carlo(mdp, policy, 0))
    assert "use its seed" in str(stuck)


def test_an_estimator_of_an_array_on_drawn_models():
    def noisy(mdp, policy, seed):
        return user.action_value_with_gaps(mdp, policy) + random.Random(seed).gauss()

    check_estimator(noisy, "action_value", models=mdps(max_states=2), runs=20)
    failure(check_estimator, noisy, "advantage", models=examples.puterman(), runs=20)


@pytest.mark.campaign
@pytest.mark.parametrize("bounds", [None, (0, 1)])
def test_false_alarms_are_as_rare_as_stated(bounds):
    """At a rate of 0.01, over 28 alarms in 1,000 have a chance below 1e-6."""
    alarms = 0
    for seed in range(1000):
        try:
            check_estimator(flip, models=COIN, bounds=bounds, false_alarm_rate=0.01, seed=seed)
        except Mismatch:
            alarms += 1
    assert alarms <= 28


@pytest.mark.campaign
@pytest.mark.parametrize("library", ["torch", "jax"])
def test_tensors_are_read(library):
    module = pytest.importorskip(library)
    if library == "torch":
        convert = partial(module.tensor, dtype=module.float32, requires_grad=True)
    else:
        convert = module.numpy.asarray
    check_evaluation(lambda *case: convert(user.value(*case)))
    check_evaluation(lambda *case: [convert(entry) for entry in user.value(*case)])
    check_evaluation(lambda *case: convert(user.mean_reward(*case)), "mean_reward")
