"""Recorded data are accepted if the policy could have produced them on the model, and only then."""

from dataclasses import replace
from functools import partial
from itertools import product

import numpy as np
import pytest

import mvexact as mv
from mvexact import estimators
from mvexact.errors import InvalidArgument, Undefined
from mvexact.estimators import Trajectories
from mvexact.simulation import recordings
from mvexact.simulation.episodes import Episodes
from tests.estimators.cases import FEATURES, MODEL, POLICY

ESTIMATORS = {
    "td": partial(estimators.td, step_size=0.01),
    "lstd": estimators.lstd,
    "residual gradient": partial(estimators.residual_gradient, step_size=0.01, successors=1),
    "Monte Carlo": estimators.monte_carlo,
    "gradient Monte Carlo": partial(estimators.gradient_monte_carlo, step_size=0.01),
    "Ĵ": estimators.monte_carlo_mean_reward,
    "direct": partial(estimators.direct, estimators.lstd, shared=True),
    "factored": partial(estimators.factored, estimators.lstd, shared=True),
    "a user's": partial(estimators.direct, lambda data: np.zeros(7), shared=True),
}


def accepts(source, data):
    try:
        recordings.read_trajectories(source, data)
    except InvalidArgument:
        return False
    return True


@pytest.mark.parametrize("name", ESTIMATORS)
def test_data_of_another_policy_or_model_are_refused(name):
    baird, behaviour = mv.examples.baird(), [[6 / 7, 1 / 7]] * 7
    data = mv.sample(baird, behaviour, steps=500, horizon=10)
    run = partial(ESTIMATORS[name], baird)
    assert run(behaviour, trajectories=data).samples.tolist() == [500]
    with pytest.raises(InvalidArgument, match="which the policy never takes"):
        run([1] * 7, trajectories=data)
    with pytest.raises(InvalidArgument, match="do not follow the policy"):
        run([[0.1, 0.9]] * 7, trajectories=data)
    with pytest.raises(InvalidArgument, match=r"trajectories\[0\] .* no such outcome"):
        run(behaviour, trajectories=replace(data, rewards=data.rewards + 1))


@pytest.mark.parametrize("seed", range(5))
def test_a_step_is_accepted_exactly_if_it_is_listed(seed):
    random = np.random.default_rng(seed)
    draw = partial(random.integers, [0, -1, 0], [3, 2, 2])
    outcomes = [[[(1 / 3, *draw().tolist()) for _ in range(3)] for _ in range(2)] for _ in range(3)]
    policy = np.array([[1, 0], [0, 1], [0.5, 0.5]])[random.integers(3, size=3)]
    source = Episodes(mv.MDP.from_outcomes(outcomes, 0.9), policy, None)
    for step in product(range(3), range(2), range(-1, 2), range(3), range(2)):
        state, action, reward, successor, ends = step
        is_listed = policy[state, action] > 0 and any(
            (paid, terminated) == (reward, ends) and (ends or onward == successor)
            for _, onward, paid, terminated in outcomes[state][action]
        )
        assert accepts(source, Trajectories(*np.array([*step, 0])[:, None])) == is_listed


@pytest.mark.parametrize("share", [0.5, 0.1, 1e-3])
def test_the_false_alarm_rate_holds_over_every_run(share, monkeypatch):
    """The rate is raised until alarms happen; their chance is then summed over all counts."""
    from scipy.stats import binom

    monkeypatch.setattr(recordings, "FALSE_ALARM_RATE", 0.05)
    source, steps = Episodes(mv.MDP(np.ones((1, 2, 1)), [0], 0.5), [[1 - share, share]], None), 60
    zeros = np.zeros(steps)
    refused = [
        count
        for count in range(steps + 1)
        if not accepts(source, Trajectories(zeros, np.arange(steps) < count, *[zeros] * 4))
    ]
    assert 0 < binom.pmf(refused, steps, share).sum() <= 0.05


def test_rewards_may_be_logged_in_single_precision():
    mdp = mv.MDP([[[0.5, 0.5]]] * 2, [0.1, -1 / 3], 0.5)
    data = mv.sample(mdp, steps=100, horizon=20)
    run = partial(estimators.factored, estimators.lstd, mdp, risk_aversion=1, shared=True)
    logged = run(trajectories=replace(data, rewards=data.rewards.astype(np.float32)))
    assert logged.values == pytest.approx(run(trajectories=data).values, rel=1e-5)
    with pytest.raises(InvalidArgument, match="no such outcome"):
        run(trajectories=replace(data, rewards=data.rewards * 1.00001))


def test_at_discount_one_entering_an_end_need_not_be_flagged():
    source = Episodes(mv.MDP([[[0, 1]], [[0, 1]]], [-1, 0], 1.0, start=0), None, None)
    for flag in (False, True):
        assert accepts(source, Trajectories([0], [0], [-1], [1], [flag], [False]))


def test_only_the_mean_reward_needs_the_models_starts():
    data, model = mv.sample(MODEL.replace(start=1), POLICY, episodes=9), MODEL.replace(start=0)
    estimators.lstd(model, POLICY, trajectories=data)
    with pytest.raises(InvalidArgument, match="begins in state 1"):
        estimators.monte_carlo_mean_reward(model, POLICY, trajectories=data)


def test_traces_have_no_target_on_episodes_with_different_time_limits():
    data = mv.sample(MODEL, POLICY, steps=200)
    data.truncated[::7] = True
    run = partial(estimators.td, MODEL, POLICY, FEATURES, trajectories=data, step_size=0.1)
    assert run().target.shape == (2,)
    with pytest.raises(Undefined, match="one time limit"):
        _ = run(trace_decay=0.5).target


BANDIT = mv.MDP.from_outcomes([[[(0.5, 0, 0, False), (0.5, 0, 1, False)]] * 2], 0.9)


@pytest.mark.parametrize(("logger", "steps"), [([0], 30), ([[0.7, 0.3]], 100)])
def test_evidence_is_pooled_over_runs(logger, steps):
    data = mv.sample(BANDIT, logger, steps=steps, runs=1000)
    assert accepts(Episodes(BANDIT, logger, None), data)
    assert accepts(Episodes(BANDIT, None, None), data[:1])
    with pytest.raises(InvalidArgument, match="do not follow the policy"):
        estimators.lstd(BANDIT, trajectories=data)


def test_evidence_is_pooled_over_states():
    size = 2000
    ring = mv.MDP.from_outcomes([[[(1, (s + 1) % size, 0, False)]] * 2 for s in range(size)], 0.9)
    policy = np.random.default_rng(0).dirichlet([5, 5], size)
    source = Episodes(ring, policy, None)
    assert accepts(source, mv.sample(ring, policy, steps=size))
    for logger, kind in ([0] * size, "action ."), (policy.argmax(axis=1), "the likeliest action"):
        with pytest.raises(InvalidArgument, match=f"{kind} is taken on .* of 2,000 steps"):
            recordings.read_trajectories(source, mv.sample(ring, logger, steps=size))


@pytest.mark.parametrize("copies", [(1, 1), (50, 50), (200, 1)])
def test_the_false_alarm_rate_holds_for_pooled_and_copied_runs(copies, monkeypatch):
    """Two independent runs of 4 steps, each passed some times; summed over all their actions."""
    monkeypatch.setattr(recordings, "FALSE_ALARM_RATE", 0.05)
    source, chance = Episodes(BANDIT, [[0.9, 0.1]], None), 0
    for bits in product(range(2), repeat=8):
        actions = np.reshape(bits, (2, 4)).repeat(copies, axis=0)
        if not accepts(source, Trajectories(0 * actions, actions, *[0 * actions] * 4)):
            chance += 0.1 ** sum(bits) * 0.9 ** (8 - sum(bits))
    assert 0 < chance <= 0.05


def test_runs_of_different_lengths_are_replayed_as_each_is_alone():
    data = mv.sample(MODEL, POLICY, steps=25, horizon=4, runs=9)
    run = partial(estimators.monte_carlo_mean_reward, MODEL, POLICY, horizon=3)
    together, alone = run(trajectories=data), [run(trajectories=data[k]) for k in range(9)]
    assert len(set(together.samples)) > 1
    assert together.samples.tolist() == [each.samples[0] for each in alone]
    assert together.estimates.tolist() == [each.estimates[0] for each in alone]


@pytest.mark.parametrize("method", [estimators.direct, estimators.factored])
def test_a_shared_mean_reward_takes_a_horizon_with_recorded_data(method):
    run = partial(method, estimators.lstd, MODEL, POLICY, None, 1, shared=True)
    data = mv.sample(MODEL, POLICY, episodes=30, horizon=5)
    sampled = run(episodes=30, horizon=5)
    assert run(trajectories=data, horizon=5).values == pytest.approx(sampled.values, rel=1e-12)
    cut = estimators.monte_carlo_mean_reward(MODEL, POLICY, trajectories=data, horizon=2)
    assert run(trajectories=data, horizon=2).parts["mean_reward"].estimates == cut.estimates


@pytest.mark.parametrize(("steps", "is_refused"), [(17, False), (18, True)])
def test_one_stray_run_among_many_is_refused(steps, is_refused):
    """Always taking an action of chance 0.1 has a log ratio of 33.6 or 35.9; the limit is 35.6."""
    policy = [[0.9, 0.1]]
    source, data = Episodes(BANDIT, policy, None), mv.sample(BANDIT, policy, steps=steps, runs=1000)
    assert accepts(source, data)
    data.actions[700] = 1
    assert accepts(source, data) != is_refused


@pytest.mark.parametrize("kind", [np.uint8, np.float32, object])
@pytest.mark.parametrize("steps", [1, 6])
def test_columns_of_any_type_and_order_are_read_alike_and_left_unchanged(kind, steps):
    data = mv.sample(MODEL, POLICY, steps=steps, runs=40)
    data.truncated[:, -1] = False
    names = "states", "actions", "next_states", "terminated", "truncated"
    stored = replace(
        data, **{name: np.array(getattr(data, name), kind, order="F") for name in names}
    )
    run = partial(estimators.direct, estimators.td, MODEL, POLICY, None, 1, step_size=0.1)
    found = [run(trajectories=each, shared=True).values for each in (data, stored)]
    assert np.array_equal(*found)
    assert not data.truncated[:, -1].any() and not stored.truncated[:, -1].any()


def test_a_method_checks_its_data_once_and_no_one_else_is_spared(monkeypatch):
    checks, handed = [], []
    monkeypatch.setattr(recordings, "_require_unbroken", checks.append)

    def own(data):
        handed.append(data)
        return np.zeros(MODEL.n_states)

    data = mv.sample(MODEL, POLICY, steps=50, horizon=5)
    estimators.factored(own, MODEL, POLICY, None, 1, shared=True, trajectories=data)
    assert len(checks) == 1
    with pytest.raises(InvalidArgument, match="no such outcome"):
        estimators.lstd(
            MODEL, POLICY, trajectories=replace(handed[0], rewards=data.rewards + 0.123)
        )


CORRIDOR = mv.MDP.from_outcomes(
    [[[(1.0, min(state + 1, 4), float(state == 4), state == 4)]] for state in range(5)],
    0.5,
    start=0,
)


def corridor_log(*lengths):
    states = np.concatenate([np.arange(length) for length in lengths])
    ends = states == 4
    cut = (np.roll(states, -1) == 0) & ~ends
    return estimators.Trajectories(
        states, 0 * states, 1.0 * ends, np.where(ends, -1, states + 1), ends, cut
    )


@pytest.mark.parametrize("lengths", [(5, 2, 5, 2), (5, 2, 4, 4), (4, 2, 4)])
@pytest.mark.parametrize("horizon", [None, 4])
def test_the_unfinished_end_of_a_joined_log_is_not_taken_for_a_time_limit(lengths, horizon):
    options = {"trajectories": corridor_log(*lengths), "horizon": horizon}
    place = rf"trajectories\[{lengths[0] + 1}\] truncates an episode of length 2.*horizon=2"
    with pytest.raises(InvalidArgument, match=place):
        estimators.monte_carlo_mean_reward(CORRIDOR, **options)
    with pytest.raises(InvalidArgument, match=place):
        estimators.importance_sampling(CORRIDOR, None, None, **options)
    assert estimators.monte_carlo_mean_reward(CORRIDOR, **options | {"horizon": 2}).mean == 0


def test_a_terminated_step_needs_no_next_state():
    data = corridor_log(5, 5, 2)
    assert estimators.monte_carlo_mean_reward(CORRIDOR, trajectories=data).mean == 1 / 32
    assert data.next_states[4] == -1
    with pytest.raises(InvalidArgument, match=r"next_states\[4\] is -1"):
        estimators.td(CORRIDOR, trajectories=replace(data, terminated=0 * data.states), step_size=1)


def test_an_impossible_step_is_shown_beside_the_outcomes_of_its_pair():
    mdp = mv.MDP.from_outcomes([[[(1 / 6, 0, float(paid), paid == 1) for paid in range(6)]]], 0.5)
    data = estimators.Trajectories([0], [0], [1], [0], [False], [True])
    with pytest.raises(InvalidArgument, match=r"0, or pays 1.0 and terminates, or .*, or \.\.\."):
        estimators.lstd(mdp, trajectories=data)


@pytest.mark.parametrize("limit", [None, 4])
@pytest.mark.parametrize("horizon", [2, 3, 4])
def test_short_runs_are_unbiased_at_any_horizon(limit, horizon):
    """Each step pays 1 and terminates by a fair coin, so all 2⁹ runs are equally likely."""
    mdp = mv.MDP.from_outcomes([[[(0.5, 0, 1.0, False), (0.5, 0, 1.0, True)]]], 1)
    ends = np.array(list(product([False, True], repeat=9)))
    zeros, cut, times = np.zeros(ends.shape), np.zeros_like(ends), 0
    for step in range(9):
        cut[:, step] = (times := times + 1) == limit
        times = times * ~(ends[:, step] | cut[:, step])
    data = estimators.Trajectories(zeros, zeros, zeros + 1, zeros, ends, cut)
    found = estimators.importance_sampling(mdp, None, None, trajectories=data, horizon=horizon)
    assert found.mean == pytest.approx(2 - 2 / 2**horizon, rel=1e-12)
