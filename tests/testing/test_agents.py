"""`check_agent` on tabular learners with planted bugs."""

import pickle
import random
from functools import partial

import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

from mvexact import optimize
from mvexact.errors import InvalidArgument
from mvexact.testing import Mismatch, check_agent
from mvexact.testing.agents.faults import QLearner, faulty_learners
from mvexact.testing.agents.probes import PROBES
from tests.testing.test_targets import every


def q_learning(make_env, discount, seed, bug="", steps=1200, rate=None, give="action_value"):
    env, draw = make_env(), random.Random(seed)
    Q = [[0.0] * env.action_space.n for _ in range(env.observation_space.n)]
    counts, masks = np.zeros(np.shape(Q)).tolist(), np.ones(np.shape(Q), dtype=bool)
    discount = {"squared": discount**2, "fixed discount": 0.99, "myopic": 0}.get(bug, discount)

    def offered(state, info):
        masks[state] = info["action_mask"]
        return np.flatnonzero(masks[state] | (bug == "takes unavailable")).tolist()

    def learn(state, action, target):
        counts[state][action] += 1
        error = target - Q[state][action]
        error = min(max(error, -1), 1) if "huber" in bug else error
        Q[state][action] += (rate or counts[state][action] ** -0.6) * error

    state, info = env.reset(seed=seed)
    for _ in range(steps):
        action = draw.choice(offered(state, info))
        reached, reward, terminated, truncated, info = env.step(action)
        following, choices = reached, offered(reached, info)
        if terminated or (truncated and bug != "no reset"):
            following, info = env.reset()
            following = reached if bug == "stale" else following
            if bug == "reset step":
                learn(reached, draw.choice(choices), discount * max(Q[following]))
            reached = following if "reset state" in bug else state if bug == "own" else reached
        later = [Q[reached][a] for a in (range(2) if bug == "mask" else choices)]
        later = {"min": min, "sarsa": draw.choice}.get(bug, max)(later)
        ends = terminated or (truncated and "time limit" in bug)
        ends = ends and "termination" not in bug and not (truncated and bug == "both flags")
        reward = min(reward, 1) if "clipped" in bug else reward / 2 if bug == "halved" else reward
        learn(state, action, reward + discount * later * (not ends))
        state = following
    Q = np.where(masks, Q, -np.inf)
    return {"action_value": Q, "value": Q.max(axis=1), "policy": Q.argmax(axis=1)}[give]


CAUSES = {
    "time limit": "truncation treated as termination",
    "reset state": "the state after the automatic reset",
    "termination": "termination ignored",
    "both flags": "both terminated and truncated",
    "squared": "count too little",
    "fixed discount": "count too much",
    "sarsa": "averaged",
    "min": "min stands where max",
    "mask": "unavailable actions",
    "own": "the state that it left",
    "reset step": "reset is learned as a step",
    "myopic": "never added",
    "clipped": "clipped to ±1",
    "time limit, huber": "truncation treated as termination",
}
# The others leave a policy as it should be, or as several faults would.
SHOWN_BY_A_POLICY = list(CAUSES)[:9]
SEEDS = [[0], pytest.param(range(1, 10), marks=pytest.mark.campaign)]


def checked(quantity="action_value", seed=0, **settings):
    train = partial(q_learning, give=quantity, **settings)
    return check_agent(
        train, quantity, unavailable_actions=settings.get("bug") == "mask", seed=seed
    )


def failure(*arguments, **options):
    with pytest.raises(Mismatch) as raised:
        checked(*arguments, **options)
    return raised.value


@pytest.mark.parametrize("seeds", SEEDS)
@pytest.mark.parametrize("bug", every(4, CAUSES))
def test_a_planted_bug_is_named_and_nothing_else(bug, seeds):
    for seed in seeds:
        # Learning the reset mixes two targets in one state, whose noise takes longer to fade.
        cause = failure(bug=bug, seed=seed, steps=4000 if bug == "reset step" else 1200).cause
        assert CAUSES[bug] in cause and ". Or, " not in cause and ". Also, " not in cause


def test_an_agent_that_keeps_its_old_state_after_a_reset_is_named():
    cause = failure(bug="stale", steps=3000).cause
    assert cause.startswith("the observation from reset() is dropped") and ". Or, " not in cause
    assert ". Also, " not in str(failure("value", bug="stale", seed=8).cause)


@pytest.mark.parametrize("quantity", ["value", "policy"])
@pytest.mark.parametrize("bug", ["time limit"])
def test_values_and_policies_show_a_bug_too(bug, quantity):
    assert CAUSES[bug] in failure(quantity, bug=bug).cause


@pytest.mark.campaign
@pytest.mark.parametrize("quantity", ["value", "policy"])
@pytest.mark.parametrize("bug", SHOWN_BY_A_POLICY)
def test_values_and_policies_never_get_a_false_cause(bug, quantity):
    for seed in range(10):
        mismatch = failure(quantity, bug=bug, seed=seed)
        assert mismatch.cause is None or CAUSES[bug] in mismatch.cause


@pytest.mark.parametrize("seeds", [[0], pytest.param(range(100), marks=pytest.mark.campaign)])
@pytest.mark.parametrize("quantity", ["action_value", "value", "policy"])
def test_a_correct_learner_passes(quantity, seeds):
    for seed in seeds:
        report = check_agent(
            partial(q_learning, give=quantity), quantity, unavailable_actions=True, seed=seed
        )
        assert report.verdict == "passed" and not report.notes
        assert len(report.errors) == 6 + (quantity != "policy")


def test_each_fault_moves_some_value_far_and_no_fault_moves_none():
    truths = {probe.name: optimize(probe.mdp.exact()).action_value for probe in PROBES}

    def moved(learner):
        errors = (learner.action_values(probe) - np.float64(truths[probe.name]) for probe in PROBES)
        return max(abs(each).max() for each in errors)

    assert moved(QLearner()) < 1e-9
    assert min(moved(learner) for _, learner in faulty_learners(1)) >= 0.5


@pytest.mark.campaign
def test_two_bugs_are_both_named():
    first, second = failure(bug="time limit, clipped").cause.split(". Also, ")
    assert "truncation treated" in first and "clipped" in second


def test_a_huber_loss_is_reported_and_not_failed():
    with pytest.warns(UserWarning, match="A Huber loss gives 0.67"):
        report = checked(bug="huber")
    assert report.verdict == "passed" and "too low" in repr(report)
    assert report.errors["random_rewards"] > 1 > report.errors["discount"]


def test_noise_under_random_rewards_is_inconclusive():
    def noisy(make_env, discount, seed):
        Q = q_learning(make_env, discount, seed)
        return Q + [3, -1.5] * np.ones_like(Q) * (len(Q) == 5)

    with pytest.warns(UserWarning, match="too noisily"):
        assert check_agent(noisy).verdict == "inconclusive"


@pytest.mark.parametrize("seeds", SEEDS)
@pytest.mark.parametrize(
    "settings", every(3, [{"steps": 60, "rate": 0.1}, {"bug": "halved"}, {"steps": 0}])
)
def test_an_unknown_bug_or_too_little_training_gets_no_cause(settings, seeds):
    for seed in seeds:
        mismatch = failure(seed=seed, **settings)
        assert mismatch.cause is None and "Too little training" in str(mismatch)
        assert "Huber" not in str(mismatch)


def test_the_report_names_the_probe():
    mismatch = failure(bug="time limit")
    assert mismatch.conditions == ("only on the probe 'time_limit'",)
    assert mismatch.arguments["time_limit"] == 1 and "MDP.from_outcomes" in str(mismatch)
    check_agent(partial(q_learning, bug="time limit"), probes=["rewards", "discount"])


def test_a_collector_that_breaks_the_rules_is_told():
    assert "call reset()" in str(failure(bug="no reset"))
    with pytest.raises(Mismatch, match="offers only"):
        check_agent(partial(q_learning, bug="takes unavailable"), unavailable_actions=True)


@pytest.mark.parametrize("observations", ["discrete", "one_hot"])
def test_the_environments_follow_gymnasium_and_can_be_pickled(observations):
    seen = []

    def inspect(make_env, discount, seed):
        env = pickle.loads(pickle.dumps(make_env))()
        check_env(env, skip_render_check=True)
        seen.extend([env.reset()[0] for _ in range(9)] for env in (make_env(), make_env()))
        return [[0, 0], [0, 0], [1, 1]]

    check_agent(inspect, observations=observations, probes="termination")
    assert np.shape(seen) == ((2, 9, 3) if observations == "one_hot" else (2, 9))
    assert not np.array_equal(*seen)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"probes": ["masks"]}, "choose one of rewards"),
        ({"probes": []}, "probes is empty"),
        ({"observations": "pixels"}, "one_hot"),
        ({"tolerance": 0}, "above 0"),
    ],
)
def test_bad_arguments_are_refused(options, message):
    with pytest.raises(InvalidArgument, match=message):
        check_agent(q_learning, **options)
