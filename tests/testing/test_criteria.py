"""The checks under a horizon and under average reward."""

import itertools
from functools import partial

import numpy as np
import pytest

import mvexact as mv
from mvexact.errors import InvalidArgument
from mvexact.testing import check_evaluation, check_optimal, mdps
from tests.testing import implementations as user
from tests.testing.test_checks import failure

FEW = {"examples": 10}


def backups(mdp, choose, steps=3, bug=None):
    """Q at the times 0 to H − 1."""
    (P, R), values, found = user.arrays(mdp, bug), np.zeros(mdp.n_states), []
    for _ in range(steps):
        found.insert(0, R + (1 if bug == "undiscounted" else mdp.discount) * P @ values)
        values = choose(found[0])
    return np.array(found)


def value(mdp, policy, **options):
    return (policy * backups(mdp, lambda Q: (policy * Q).sum(axis=1), **options)[0]).sum(axis=1)


def best(mdp, **options):
    masked = partial(np.where, mdp.available)
    return masked(backups(mdp, lambda Q: masked(Q, -np.inf).max(axis=1), **options), -np.inf)


def gain_and_bias(mdp, policy):
    """From the limit of the lazy chain, with termination as one more state."""
    P = np.pad(np.einsum("sa,sat->st", policy, mdp.transitions), (0, 1))
    P[:, -1], limit = 1 - P.sum(axis=1), np.eye(len(P))
    rewards, limit = np.append((policy * mdp.expected_rewards).sum(axis=1), 0), (limit + P) / 2
    for _ in range(25):
        limit = limit @ limit
        limit /= limit.sum(axis=1, keepdims=True)
    bias = np.linalg.solve(np.eye(len(P)) - P + limit, rewards - limit @ rewards)
    return (limit @ rewards)[:-1], bias[:-1]


def best_gain(mdp):
    choices = itertools.product(*map(np.flatnonzero, mdp.available))
    return max(choices, key=lambda a: gain_and_bias(mdp, np.eye(mdp.n_actions)[list(a)])[0].sum())


def test_backward_induction_passes():
    check_evaluation(value, horizon=3, **FEW)
    check_optimal(lambda mdp: best(mdp).argmax(axis=2), horizon=3, **FEW)
    by_time = lambda mdp: [*best(mdp).max(axis=2), [0] * mdp.n_states]  # noqa: E731
    check_optimal(by_time, "value_by_time", horizon=3, models=mdps(), **FEW)
    own = lambda mdp: mv.optimize(mdp, 1, horizon=3).policy  # noqa: E731
    check_optimal(own, risk_aversion=1, horizon=3, models=mdps(exact=True), **FEW)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"steps": 4}, "the horizon is off by one"),
        pytest.param({"bug": "undiscounted"}, "the discount is", marks=pytest.mark.campaign),
        pytest.param({"bug": "termination"}, "termination ignored", marks=pytest.mark.campaign),
    ],
)
def test_a_bug_under_a_horizon_is_named(options, cause):
    assert failure(check_evaluation, partial(value, **options), horizon=3).cause.startswith(cause)


@pytest.mark.campaign
def test_a_plan_that_ignores_the_time_fails():
    failure(check_optimal, lambda mdp: [best(mdp)[0].argmax(axis=1)] * 3, horizon=3)
    longer = failure(check_optimal, lambda mdp: best(mdp, steps=4)[0].max(1), "value", horizon=3)
    assert "off by one" in longer.cause


def test_average_reward_passes():
    check_evaluation(lambda *case: gain_and_bias(*case)[1], "bias", criterion="average", **FEW)
    check_optimal(best_gain, criterion="average", **FEW)


@pytest.mark.campaign
def test_bugs_under_average_reward_are_caught():
    def relative(mdp, policy):
        bias = gain_and_bias(mdp, policy)[1]
        return bias - bias[0]

    assert (
        "relative values" in failure(check_evaluation, relative, "bias", criterion="average").cause
    )
    failure(check_optimal, user.policy_iteration, criterion="average")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"criterion": "average"}, "choose one of .*gain"),
        ({"quantity": "gain"}, "choose one of value"),
        ({"criterion": "average", "horizon": 3}, "choose one"),
        ({"horizon": 0}, "horizon is 0"),
    ],
)
def test_a_quantity_or_criterion_that_does_not_exist_is_refused(options, message):
    with pytest.raises(InvalidArgument, match=message):
        check_evaluation(value, **options)
