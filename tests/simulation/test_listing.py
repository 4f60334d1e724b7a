"""`expectation`, time-varying policies in `sample`, and samples as frames."""

from fractions import Fraction

import numpy as np
import pytest

import mvexact as mv
from mvexact.errors import InvalidArgument, LimitExceeded
from tests.estimators.cases import MODEL, POLICY, agrees

COIN = mv.MDP([[[1], [1]]], [[0, 1]], discount="1/2")


def rows(data):
    columns = data.states, data.actions, data.rewards, data.next_states, data.terminated
    return tuple(zip(*(each.tolist() for each in (*columns, data.truncated)), strict=True))


@pytest.mark.parametrize("mdp", [MODEL, mv.examples.boyan()], ids=["discounted", "discount 1"])
def test_the_listed_episodes_are_those_that_are_sampled(mdp):
    listed = set()
    mv.expectation(lambda episode: listed.add(rows(episode)) or 0, mdp, horizon=3)
    data = mv.sample(mdp, episodes=20_000, horizon=3)
    ends = np.flatnonzero(data.terminated | data.truncated) + 1
    assert {rows(data[a:b]) for a, b in zip([0, *ends], ends, strict=False)} == listed


def test_floats_agree_with_the_closed_forms():
    def returned(episode):
        return [episode.rewards @ 0.8 ** np.arange(len(episode.rewards)), 1]

    mean, variance = mv.expectation(returned, MODEL, POLICY, horizon=5)
    exact = mv.off_policy(MODEL, POLICY, POLICY).moments(horizon=5)
    assert (mean[0], variance[0]) == pytest.approx(exact, rel=1e-14)
    assert (mean[1], variance[1]) == pytest.approx((1, 0), abs=1e-15)


def test_the_bias_of_weighted_importance_sampling():
    def weighted(data):
        ratios = np.array([Fraction(1, 2), Fraction(3, 2)])[data.actions]
        return ratios @ data.rewards / ratios.sum()

    means = [mv.expectation(weighted, COIN, horizon=1, episodes=n).mean for n in (1, 2)]
    assert means == [Fraction(1, 2), Fraction(5, 8)]  # the truth is 3/4


def test_the_answer_has_the_numbers_that_went_in():
    assert type(mv.expectation(lambda e: 0.1 * len(e.states), COIN, horizon=2).mean) is float
    assert mv.expectation(lambda e: e.actions[0] == 1, COIN, horizon=1).mean == Fraction(1, 2)
    assert mv.expectation(lambda e: Fraction(1, 3), MODEL, horizon=1).mean == 1 / 3
    line = mv.MDP.from_outcomes(
        [[[("1/2", 1, 1, False), ("1/2", 0, 0, True)]], [[(1, 0, 1, True)]]], 1, start=0
    )
    assert mv.expectation(lambda e: sum(e.rewards), line) == (1, 1)


@pytest.mark.parametrize(
    ("fn", "options", "error", "words"),
    [
        (None, {"horizon": 1}, InvalidArgument, "pass the function"),
        (print, {"horizon": 40}, LimitExceeded, "lower horizon"),
        (print, {"horizon": 6, "episodes": 3}, LimitExceeded, "3 at a time"),
        (lambda e: e.rewards, {"horizon": 2}, InvalidArgument, "differ in length"),
        (lambda e: np.nan, {"horizon": 1}, InvalidArgument, r"for states \[\d\] and actions"),
        (lambda e: None, {"horizon": 1}, InvalidArgument, "what fn returned"),
    ],
)
def test_what_cannot_be_listed_is_refused(fn, options, error, words):
    with pytest.raises(error, match=words):
        mv.expectation(fn, MODEL, **options)


def test_a_time_varying_policy_is_followed_from_each_start():
    policy = mv.TimeVaryingPolicy([[0], [1], [1]])
    assert mv.sample(COIN, policy, episodes=2).actions.tolist() == [0, 1, 1] * 2
    assert mv.sample(COIN, policy, steps=5, horizon=2).actions.tolist() == [0, 1, 0, 1, 0]
    with pytest.raises(InvalidArgument, match="only 3 steps"):
        mv.sample(COIN, policy, steps=5, horizon=4)


def test_a_time_varying_policy_earns_its_exact_return():
    policy = mv.TimeVaryingPolicy([POLICY, [1, 0, 0], None, [0, 0, 1]])
    data = mv.sample(MODEL, policy, episodes=20_000)
    ends = np.flatnonzero(data.terminated | data.truncated) + 1
    firsts = np.append(0, ends[:-1])
    times = np.arange(ends[-1]) - firsts.repeat(ends - firsts)
    returns = np.add.reduceat(0.8**times * data.rewards, firsts)
    assert agrees(returns, mv.evaluate(MODEL, policy).expected_return)
    assert not agrees(returns, mv.evaluate(MODEL, POLICY, horizon=4).expected_return)


@pytest.mark.parametrize(
    "use",
    [
        lambda policy: mv.estimators.td(COIN, policy, steps=2, step_size=1),
        lambda policy: mv.estimators.lstd(COIN, behaviour=policy, steps=2),
        lambda policy: mv.estimators.audit(COIN, policy),
        lambda policy: mv.off_policy(COIN, policy, None),
        lambda policy: mv.expectation(len, COIN, policy, horizon=1),
        lambda policy: mv.theory.td_moments(COIN, policy, step_size=1, updates=1),
    ],
)
def test_the_rest_say_that_they_need_a_stationary_policy(use):
    with pytest.raises(InvalidArgument, match="time"):
        use(mv.TimeVaryingPolicy([[0], [1]]))


def test_samples_and_estimates_are_framed_by_label():
    pytest.importorskip("pandas")
    mdp = mv.MDP(
        [[[0, 1]], [[1, 0]]], [1, 0], 0.5, start="up", states=["up", "down"], actions=["go"]
    )
    frame = mv.sample(mdp, steps=3, runs=2).to_frame()
    assert frame.loc[1, 1].tolist() == ["down", "go", 0, "up", False, False]
    assert mv.sample(mdp, steps=3)[1:].to_frame()["state"].tolist() == ["down", "up"]
    found = mv.estimators.lstd(mdp, None, [[1, 1], [0, 1]], steps=4, runs=2)
    assert found.to_frame().loc["down"].tolist() == pytest.approx([2 / 3, 0, 2 / 3])
    assert found.to_frame(per_run=True).loc[(1, "up"), "estimate"] == pytest.approx(4 / 3)
    table = mv.estimators.q_learning(mdp, steps=500, step_size=0.5, exploration=1).to_frame()
    assert table.loc["up", "go"].tolist() == pytest.approx([4 / 3, 4 / 3])
    mean = mv.estimators.monte_carlo_mean_reward(mdp, episodes=1, horizon=1).to_frame()
    assert mean.to_dict("list") == {"mean": [0.5], "target": [2 / 3]}


@pytest.mark.parametrize("wrap", [lambda row: row, lambda row: [row, row], lambda row: row[1]])
def test_a_mask_is_never_dropped(wrap):
    with pytest.raises(InvalidArgument, match="masked entries"):
        mv.expectation(lambda _: wrap(np.ma.array([1.0, 99.0], mask=[0, 1])), COIN, horizon=1)
