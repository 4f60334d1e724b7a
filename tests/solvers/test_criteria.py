"""Horizons, average reward and the cap: known values, large models, and what is refused."""

import json
import math
import pickle
import re
import tracemalloc
from fractions import Fraction

import numpy as np
import pytest
from scipy import sparse
from typer.testing import CliRunner

import mvexact as mv
from mvexact.cli.app import app
from mvexact.errors import InvalidArgument, InvalidPolicy, LimitExceeded, Undefined
from mvexact.linalg.floating import transitions
from tests.solvers.ladders import without_exact_step
from verify import criteria as referee
from verify.test_criteria import random_model

AVERAGE = {"criterion": "average"}
CHAIN_WALK = mv.examples.chain_walk()


def queue(states):
    """Arrivals at 0.4; a slow server lets the queue fill, and two dearer ones drain it."""
    s = np.arange(states)
    rows = [
        sparse.csr_array((np.full(states, p), (s, to.clip(0, states - 1))), (states, states))
        for rate in (0.2, 0.45, 0.58)
        for to, p in ((s + 1, 0.4), (s - 1, rate), (s, 0.6 - rate))
    ]
    stacked = sparse.vstack([sum(rows[first : first + 3]) for first in (0, 3, 6)], "csr")
    by_state = stacked[(s[:, None] + states * np.arange(3)).ravel()]
    return mv.MDP(by_state, -(s[:, None] + np.array([0.0, 3, 12])), 0.99, start=0)


@pytest.mark.parametrize(
    ("name", "horizon", "chance"),
    [("FrozenLake-v1", 100, 0.7441902878292673), ("FrozenLake8x8-v1", 200, 0.9132201502016232)],
)
def test_the_chance_of_crossing_the_lake_in_time(name, horizon, chance):
    best = mv.optimize(mv.from_gymnasium(name, discount=1), horizon=horizon)
    assert best.expected_return == pytest.approx(chance, rel=1e-15)
    assert mv.evaluate(best.mdp, best.policy).expected_return == pytest.approx(chance, rel=1e-15)
    assert best.noise_level("value") == 0


@pytest.mark.parametrize("mdp", [CHAIN_WALK, CHAIN_WALK.exact()], ids=["float", "exact"])
def test_the_chain_walks_known_optima(mdp):
    objectives = [float(mv.optimize(mdp, each, **AVERAGE).objective) for each in (0, "0.05")]
    assert objectives == pytest.approx([1.93354272001, -0.20736346207], abs=1e-11)
    capped = mv.optimize(mdp, max_volatility=10)
    assert float(capped.mean_reward) == pytest.approx(-0.82533346027, abs=1e-11)
    assert 10 - 1e-11 < capped.volatility <= 10
    assert 0 < capped.error_bound("mean_reward") < 1e-12


def test_the_boundary_is_what_the_cap_attains():
    means, volatilities = mv.frontier(CHAIN_WALK).boundary(9)
    for mean, volatility in zip(means, volatilities, strict=True):
        assert referee.least_volatility(CHAIN_WALK, mean) == pytest.approx(volatility, 1e-6)


def test_a_cap_takes_the_largest_of_feasible_means_that_are_no_interval():
    """Sure rewards of 0 and 10, and a gamble on 11 ± 20. Mixing the first two is volatile too."""
    rows = [[(1, 0, 0, False)], [(1, 0, 10, False)], [("1/2", 0, r, False) for r in (-9, 31)]]
    mdp = mv.MDP.from_outcomes([rows], "1/2")
    assert mv.optimize(mdp, max_volatility=0).mean_reward == 10
    assert mv.optimize(mdp.floating(), max_volatility=0).mean_reward == 10
    rational = mv.optimize(mdp, max_volatility=Fraction(801, 4))
    assert (rational.mean_reward, rational.error_bound("mean_reward")) == (Fraction(21, 2), 0)


def test_a_cap_at_a_printed_volatility_is_met_by_that_policy():
    for options in {}, AVERAGE, {"horizon": 3}:
        for segment in mv.frontier(CHAIN_WALK, **options).segments[-2:]:
            best = mv.optimize(CHAIN_WALK, max_volatility=segment.volatility, **options)
            assert best.mean_reward == pytest.approx(segment.mean_reward, 1e-12)


def test_an_average_cap_that_needs_one_coin_toss_says_so():
    leave = [(1, 1, 0, False)]
    table = [[[(1, 0, 0, False)], leave], [[("1/2", 1, r, False) for r in (-2, 4)], []]]
    with pytest.raises(Undefined, match=r"is 0\.5, .* toss a coin"):
        mv.optimize(mv.MDP.from_outcomes(table, 1, start=0), max_volatility="19/4", **AVERAGE)


@pytest.mark.parametrize("exact", [False, True])
def test_an_average_cap_whose_coin_can_be_tossed_on_the_way(exact):
    """A run that reaches state 1 with chance p and stays has J = p, and ν² = 2p − p²."""
    start = [[(1, 1, 0, False)], [("1/2", 1, 0, False), ("1/2", 0, 0, True)]]
    gamble = [[("1/2", 1, 0, False), ("1/2", 1, 2, False)], [(1, 1, 0, True)]]
    mdp = mv.MDP.from_outcomes([start, gamble], 1, start=0, exact=exact)
    best = mv.optimize(mdp, max_volatility="99/100", **AVERAGE)
    assert best.mean_reward == pytest.approx(0.9, 1e-12)
    assert best.policy.astype(float) == pytest.approx(np.array([[0.8, 0.2], [1, 0]]), abs=1e-11)


def moves(table, **options):
    rows = [[[(1, to, paid, False)] for to, paid in row] for row in table]
    return mv.MDP.from_outcomes(rows, 1, **options)


@pytest.mark.parametrize("exact", [False, True])
def test_an_average_cap_when_two_policies_tie_in_where_they_settle(exact):
    """Every reward that lasts is ±1, so ν² = 1 − J²."""
    table = [[(2, 0), (0, 1)], [(1, -1), (1, 3)], [(2, 1), (2, -1)]]
    mdp = moves(table, initial=[0.375, 0.625, 0], exact=exact)
    best = mv.optimize(mdp, max_volatility="15/32", **AVERAGE)
    assert best.mean_reward == pytest.approx(-math.sqrt(17 / 32), 1e-12)


@pytest.mark.parametrize("exact", [False, True])
@pytest.mark.parametrize("cap", [1, 0.01, 1e-9])
def test_a_small_average_cap_between_two_classes(exact, cap):
    """Every reward is 0 or 4, so ν² = 4J − J²."""
    mdp = moves([[(0, 0), (1, 0)], [(2, 4)], [(1, 0), (0, 0)]], start=0, exact=exact)
    best = mv.optimize(mdp, max_volatility=cap, **AVERAGE)
    assert best.mean_reward == pytest.approx(cap / (2 + math.sqrt(4 - cap)), 1e-11)


def test_an_impossible_cap_names_one_that_can_be_passed_back():
    mdp = mv.examples.chain_walk(exact=True).replace(discount="9999/10007")
    coin = mdp.map_rewards(
        lambda state, action, reward, following: reward + following % 2, with_labels=True
    )
    with pytest.raises(Undefined, match="just under") as refusal:
        mv.optimize(coin, max_volatility=0)
    least = re.search(r"just under (\S+)\. ", str(refusal.value))[1]
    assert mv.optimize(coin, max_volatility=least).volatility <= Fraction(least)


def test_a_cap_is_met_where_the_volatility_is_flat():
    """Paying 1 with probability J has ν² = J(1 − J), which peaks at the other action's J = 1/2."""
    coin = [(0.5, 0, 0.0, False), (0.5, 0, 1.0, False)]
    mdp = mv.MDP.from_outcomes([[[(1.0, 0, 0.0, False)], coin]], 0.5)
    best = mv.optimize(mdp, max_volatility=0.25 - 2.0**-44)
    assert abs(best.mean_reward - (0.5 - 2.0**-22)) <= best.error_bound("mean_reward") < 1e-14


def test_a_float_mixture_does_not_pass_the_cap_by_a_rounding():
    """Gambling with probability w has J = 1 + w and ν² = 5w − w², which rise together."""
    gamble = [(0.5, 0, 0.0, False), (0.5, 0, 4.0, False)]
    mdp = mv.MDP.from_outcomes([[[(1.0, 0, 1.0, False)], gamble]], 0.5)
    for cap in np.arange(1, 40) / 100:
        safe, risky = map(Fraction, mv.optimize(mdp, max_volatility=cap).policy[0])
        share = risky / (safe + risky)
        assert cap * (1 - 1e-12) < 5 * share - share**2 <= Fraction(cap)


@pytest.mark.campaign
def test_a_risk_averse_optimum_in_a_deep_double_well():
    def outcomes(s, a):
        up, down = (0.25, 0.5 + a / 8) if s < 300 else (0.5 + a / 8, 0.25)
        steps = (up, min(s + 1, 599)), (down, max(s - 1, 0)), (1 - up - down, s)
        return [(chance, to, (s >= 300) - a / 64, False) for chance, to in steps]

    mdp = mv.MDP.from_outcomes([[outcomes(s, a) for a in (0, 1)] for s in range(600)], 1, start=0)
    assert mv.optimize(mdp, 1, **AVERAGE).objective == pytest.approx(1, 1e-9)


def test_an_end_state_ends_the_episode():
    table = {"a": {"go": [("1/4", "end", 1, False), ("3/4", "a", 0, False)]}, "end": {}}
    result = mv.evaluate(mv.MDP.from_outcomes(table, 1, start="a"))
    assert mv.hitting(result, termination=True).mean_time.tolist() == [4, 0]


@pytest.mark.parametrize("seed", range(12))
def test_the_sparse_routes_bounds_hold(seed, monkeypatch):
    monkeypatch.setattr(transitions, "ALWAYS_DENSE_STATES", 0)
    monkeypatch.setattr(transitions, "DENSE_FILL", math.inf)
    mdp = random_model(seed, states=70 if seed % 2 else 9, actions=3).floating()
    for options, name in ({"horizon": 30}, "value"), (AVERAGE, "gain"):
        for aversion, read in (0, name), (0.25, "objective"):
            best = mv.optimize(mdp, aversion, **options)
            truth = getattr(mv.optimize(mdp.exact(literal=True), aversion, **options), read)
            errors = np.frompyfunc(Fraction, 1, 1)(getattr(best, read)) - truth
            assert np.max(abs(errors)) <= best.error_bound(read) < 1e-9


def test_backward_induction_agrees_with_quantecon():
    markov = pytest.importorskip("quantecon.markov")
    mdp = mv.examples.garnet(600, discount=0.95)
    pairs = np.divmod(np.arange(mdp.available.size), mdp.n_actions)
    rows, rewards = (
        sparse.csr_matrix(mdp.transitions.reshape(-1, 600), copy=True),
        mdp.expected_rewards.flatten(),
    )
    values, actions = markov.backward_induction(markov.DiscreteDP(rewards, rows, 0.95, *pairs), 25)
    best = mv.optimize(mdp, horizon=25)
    np.testing.assert_allclose(best.value_by_time, values, 1e-13)
    assert np.array_equal(best.policy.positions, actions)


def test_values_alone_take_memory_that_does_not_grow_with_the_horizon():
    mdp = mv.examples.garnet(1000, 2, 2, discount=0.9)

    def peak(horizon):
        tracemalloc.start()
        try:
            assert mv.optimize(mdp, horizon=horizon).value.min() > 0
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    peak(100)
    assert peak(2000) < 1.2 * peak(100) < 1000 * 2000 / 2
    best = mv.optimize(mdp, horizon=100)
    np.testing.assert_allclose(mv.evaluate(mdp, best.policy).value, best.value, 1e-12)


def test_a_long_queue_has_the_gain_of_its_best_thresholds():
    """A birth and death chain's masses are products, so every pair of thresholds can be tried."""
    states, lengths = 600, np.arange(600)

    def gain(medium, fast):
        actions = (lengths >= medium).astype(int) + (lengths >= fast)
        masses = np.cumprod(np.r_[1, 0.4 / np.array([0.2, 0.45, 0.58])[actions[1:]]])
        return -masses @ (lengths + np.array([0, 3, 12])[actions]) / masses.sum()

    truth = max(gain(medium, fast) for fast in range(20) for medium in range(fast + 1))
    np.testing.assert_allclose(mv.optimize(queue(states), **AVERAGE).gain, truth, 1e-13)


def test_a_better_class_behind_an_astronomically_long_wait_is_found():
    wait = [(1e-40, 2, 0.0, False), (1.0, 0, 0.0, False)]
    table = [
        [[(1.0, 1, 5.0, False)], wait],
        [[(1.0, 1, 1.0, False)], []],
        [[(1.0, 2, 2.0, False)], []],
    ]
    assert mv.optimize(mv.MDP.from_outcomes(table, 1), **AVERAGE).gain.tolist() == [2, 1, 2]


@pytest.mark.parametrize(("other", "variance"), [(0.1 + 0.2, 0), (0.3 + 1e-12, math.inf)])
def test_classes_have_one_gain_if_that_was_meant(other, variance):
    mdp = mv.MDP(np.eye(2)[:, None], [0.3, other], 1)
    assert mv.evaluate(mdp, **AVERAGE).asymptotic_variance == variance


def test_a_large_offset_costs_the_bias_no_digits():
    mdp = mv.MDP([[[0.5, 0.5]], [[0.25, 0.75]]], [1e15, 1e15 + 2], 1)
    result = mv.evaluate(mdp, **AVERAGE)
    assert (*result.bias, result.asymptotic_variance) == (-16 / 9, 8 / 9, 40 / 27)


@pytest.mark.parametrize("options", [{"horizon": 4}, AVERAGE], ids=str)
def test_batches_lists_of_aversions_and_pickles_keep_the_criterion(options):
    policies = np.array([np.full((15, 2), 0.5), np.tile([0.25, 0.75], (15, 1))])
    batch = mv.evaluate(CHAIN_WALK, policies, [0, 1], **options)
    single = mv.evaluate(CHAIN_WALK, policies[1], 1, **options)
    assert batch.objective[1, 1] == batch[1].with_risk_aversion(1).objective == single.objective
    assert single.objective != mv.evaluate(CHAIN_WALK, policies[1], 1).objective
    best = mv.optimize(CHAIN_WALK, 0.05, **options)
    assert pickle.loads(pickle.dumps(best)).objective == best.objective


def test_what_a_criterion_lacks_says_so():
    for options, name, way_out in [
        (AVERAGE, "value", "Read gain"),
        ({"horizon": 3}, "stationary_distribution", "neither horizon="),
        ({"horizon": 3}, "gain", "criterion='average'"),
        ({}, "value_by_time", "with horizon="),
    ]:
        with pytest.raises(Undefined, match=f"no {name}.*{way_out}"):
            getattr(mv.evaluate(CHAIN_WALK, **options), name)


@pytest.mark.parametrize("options", [{"horizon": 3}, AVERAGE], ids=str)
def test_discounted_closed_forms_refuse_other_criteria(options):
    result, features = mv.evaluate(CHAIN_WALK, **options), np.eye(15)
    for ask in mv.ended_states, mv.visit_weights, lambda r: mv.td_fixed_point(r, features):
        with pytest.raises(Undefined, match="only for the discounted sum"):
            ask(result)


@pytest.mark.parametrize(
    ("options", "error", "text"),
    [
        ({"horizon": 0}, InvalidArgument, "from 1 up"),
        ({"horizon": 10**9}, LimitExceeded, "1,000,000"),
        ({"horizon": 10**6}, LimitExceeded, "floating"),
        ({"horizon": 3, **AVERAGE}, InvalidArgument, "choose one"),
        ({"criterion": "total"}, InvalidArgument, "discounted, average"),
        ({"max_volatility": -1}, InvalidArgument, "0 or more"),
        ({"max_volatility": 9, "risk_aversion": 1}, InvalidArgument, "choose one"),
        ({"max_volatility": 1}, Undefined, "the least is"),
    ],
)
def test_bad_options_are_refused(options, error, text):
    with pytest.raises(error, match=text):
        mv.optimize(CHAIN_WALK.exact(), **options)


def test_a_time_varying_policy_must_fit_the_horizon_and_the_model():
    policy = mv.TimeVaryingPolicy([[0] * 15, [2] * 15])
    with pytest.raises(InvalidPolicy, match="rules for 2 steps"):
        mv.evaluate(CHAIN_WALK, policy, horizon=3)
    with pytest.raises(InvalidPolicy, match="at time 1"):
        mv.evaluate(CHAIN_WALK, policy)


def test_frames_are_indexed_by_label():
    best = mv.optimize(CHAIN_WALK, horizon=3)
    assert best.to_frame()["first_action"][4] == CHAIN_WALK.actions[best.policy[0][4].argmax()]
    assert best.to_frame("value_by_time")["value_by_time"][1, 4] == best.value_by_time[1, 4]
    sweep = mv.evaluate(CHAIN_WALK, risk_aversion=[0, 2])
    frame = sweep.to_frame("objective", "value", "transformed_advantage", "policy")
    row = sweep.objective[1], sweep.value[3], sweep.transformed_advantage[1, 3, 1], 0.5
    assert tuple(frame.loc[2, 3, "right"]) == row
    front = mv.frontier(CHAIN_WALK)
    assert np.array_equal(front.to_frame()["lowest_risk_aversion"][1:], front.breakpoints)


def test_the_commands_take_the_criteria(tmp_path):
    def run(*words):
        ran = CliRunner().invoke(app, [*map(str, words), "--json"])
        assert ran.exit_code == 0, ran.output
        return json.loads(ran.stdout)

    lake, saved = "gym:FrozenLake-v1", tmp_path / "policy.csv"
    best = run("optimize", lake, "--horizon", 100, "-o", saved, "--csv", tmp_path / "values.csv")
    assert run("evaluate", lake, "--policy", saved)["value"] == best["value"]
    assert (tmp_path / "values.csv").read_text().splitlines()[1].startswith("0,0,0.74419028782926")
    assert run("optimize", "chain-walk", "--max-volatility", 10)["volatility"] <= 10
    assert run("evaluate", "chain-walk", "--criterion", "average", "--exact")["gain"][0] == "-4/5"
    front = run("frontier", "chain-walk", "--horizon", 2)
    assert front["breakpoints"] == mv.frontier(CHAIN_WALK, horizon=2).breakpoints.tolist()


def test_floats_prove_a_best_gain_of_zero():
    ring = [[[(0.3, (s + 1) % 3, 1.0 + s, False), (0.7, s, 0.1, True)]] * 2 for s in range(3)]
    with without_exact_step():
        best = mv.optimize(mv.MDP.from_outcomes(ring, 1), **AVERAGE)
    assert not best.gain.any() and best.error_bound("gain") == 0
