"""The law of the return, lists of levels and acyclic models, against episodes listed one by one."""

import math
from collections import Counter
from fractions import Fraction as F
from itertools import accumulate
from random import Random
from unittest import mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import mvexact as mv
from mvexact import MDP, evaluate, risk
from mvexact.errors import InvalidArgument, LimitExceeded, Undefined
from mvexact.solvers.risk import kernels
from tests.solvers.brute_force import random_model
from tests.solvers.test_risk import both, close, coin, cvar, quantile, semi_deviation, utility

seeds = st.integers(0, 10**6)
LEVELS = [F(1, 64), F(1, 4), F(1, 2), F(15, 16), F(1)]


def listed_episodes(mdp, rules):
    """Every episode on its own, under one (S, A) rule for each step."""
    law = Counter()

    def follow(state, time, total, mass):
        if state is None or time == len(rules):
            law[total] += mass
            return
        for chance, row in zip(rules[time][state], mdp.outcomes[state], strict=True):
            for p, following, reward, ends in row if chance else []:
                paid = total + mdp.discount**time * reward
                follow(None if ends else following, time + 1, paid, mass * chance * p)

    for state in np.flatnonzero(mdp.initial != 0):
        follow(state, 0, F(0), mdp.initial[state])
    return dict(sorted(law.items()))


def acyclic_model(seed):
    """Steps skip ahead, up to a pair of states that swap for nothing, or terminate."""
    random = Random(seed)
    size, names = 4, random.sample(range(7), 7)

    def row(s):
        return [
            (F(p, 4), names[random.randint(s + 1, size)], random.randint(-3, 3), ends)
            for p, ends in zip((1, 3), (random.random() < 0.2, False), strict=True)
        ]

    rows = [[row(s), row(s)] for s in range(size)]
    rows += [[[(1, names[s], reward)]] * 2 for s, reward in ((5, 0), (4, 0), (6, 9))]
    initial = [F(name in names[:2], 2) for name in range(7)]  # the loop that pays is out of reach
    table = [rows[names.index(name)] for name in range(7)]
    return MDP.from_outcomes(table, random.choice([1, 1, F(1, 2), 0]), initial)


def assert_within_width(found, law):
    """Some pairing of episodes with the values is so close just if all the quantiles are."""
    assert (np.diff(found.values) > 0).all()
    for y, mass in zip(law, accumulate(law.values()), strict=True):
        reach = found.width / 2
        assert found.probabilities[found.values <= y + reach].sum() >= mass - 1e-13
        assert found.probabilities[found.values < y - reach].sum() <= mass - law[y] + 1e-13


def check_law(exact, floats, law, **horizon):
    found = risk.return_distribution(exact, **horizon)
    assert list(zip(found.values, found.probabilities, strict=True)) == list(law.items())
    found = risk.return_distribution(floats, **horizon)
    assert found.values.tolist() == list(map(float, law))
    errors = [abs(F(p) - q) for p, q in zip(found.probabilities, law.values(), strict=True)]
    assert max(errors) <= found.error_bound < 1e-15
    cvars = [cvar(law, level) for level in LEVELS]
    quantiles = [quantile(law, level) for level in LEVELS]
    assert risk.return_cvar(exact, LEVELS, **horizon).tolist() == cvars
    assert close(risk.return_cvar(floats, LEVELS, **horizon), cvars)
    for result in exact, floats:
        assert risk.return_quantile(result, LEVELS, **horizon).tolist() == quantiles
        assert close(risk.return_semi_deviation(result, 3, **horizon), semi_deviation(law, 3))
        found = risk.return_exponential_utility(result, -0.5, **horizon)
        assert found == pytest.approx(utility(law, -0.5), abs=1e-13)
        options = {"width": 0.1, **horizon}
        assert found in risk.return_exponential_utility(result, -0.5, **options)
        for function, truths in (risk.return_cvar, cvars), (risk.return_quantile, quantiles):
            for interval, truth in zip(function(result, LEVELS, **options), truths, strict=True):
                assert truth in interval and interval.width <= 0.1
        coarse = risk.return_distribution(result, **options)
        assert coarse.width <= 0.1
        assert_within_width(coarse, law)


@given(seeds, st.integers(0, 3), st.sampled_from([None, 1]))
def test_the_law_under_a_horizon_is_that_of_the_listed_episodes(seed, horizon, discount):
    exact, floats = both(random_model(seed, discount))
    check_law(exact, floats, listed_episodes(exact.mdp, [exact.policy] * horizon), horizon=horizon)


@given(seeds)
def test_an_acyclic_model_needs_no_horizon(seed):
    exact, floats = both(acyclic_model(seed))
    check_law(exact, floats, listed_episodes(exact.mdp, [exact.policy] * 6))


def test_a_horizon_past_the_end_of_an_acyclic_model_costs_nothing():
    boyan = evaluate(mv.examples.boyan(exact=True))
    assert risk.return_cvar(boyan, 1, horizon=10**400) == -24
    assert -24 in risk.return_cvar(boyan, 1, width=1e-6, horizon=10**9)


def test_a_deep_acyclic_model_has_the_binomial_law():
    depth = 300
    rows = [[[(0.5, s + 1, 0), (0.5, s + 1, 1)]] for s in range(depth)] + [[[(1, 0, 0, True)]]]
    result = evaluate(MDP.from_outcomes(rows, 1, start=0))
    truth = [math.comb(depth, k) / 2**depth for k in range(depth + 1)]
    for found in risk.return_distribution(result), risk.return_distribution(result, width=0.01):
        assert found.values.tolist() == list(range(depth + 1))
        assert np.allclose(found.probabilities, truth, rtol=1e-13, atol=0)


@pytest.mark.parametrize("width", [0.5, 1e-3])
def test_an_endless_law_is_within_its_width_of_the_uniform_one(width):
    found = risk.return_distribution(coin(0.5, -1.3, -0.3, exact=False), width=width)
    assert 0 < found.width <= width and len(found.values) <= 60 / width
    below = np.cumsum(found.probabilities)
    for ends in below, below - found.probabilities:  # G is uniform on [−2.6, −0.6]
        assert np.abs(-2.6 + 2 * ends - found.values).max() <= found.width / 2
    assert abs(below[-1] - 1) <= len(below) * found.error_bound < 1e-12


def test_returns_are_equal_if_they_were_meant_to_be_but_smooth_measures_read_the_floats():
    rows = [[[(0.5, 1, 0.1), (0.5, 0, 0.3, True)]], [[(1, 0, 0.2, True)]]]
    result = evaluate(MDP.from_outcomes(rows, 1, start=0))
    assert risk.return_distribution(result).values.tolist() == [0.3]
    rows = [[[(1, 1, 1e8 + 0.1)]], [[(1, 0, -1e8, True)]]]
    result = evaluate(MDP.from_outcomes(rows, 1, start=0))
    assert risk.return_cvar(result, 1) == result.expected_return != 0.1


def test_returns_that_round_to_one_float_are_one_value():
    found = risk.return_distribution(coin(1e-20, 1, 2, exact=False), horizon=3)
    assert (found.values.tolist(), found.probabilities.tolist()) == ([1, 2], [0.5, 0.5])


def test_a_listed_mass_that_equals_the_level_reaches_it():
    result = evaluate(MDP.from_outcomes([[[(0.1, 0, -1), (0.9, 0, 0)]]], 1))
    levels = [0.001, 0.028, 0.271, 0.271 + 1e-12]
    assert risk.return_quantile(result, levels, horizon=3).tolist() == [-3, -2, -1, 0]


@pytest.mark.parametrize("function", [risk.reward_quantile, risk.reward_cvar])
def test_a_list_of_levels_gives_each_ones_answer(function):
    for result in both(random_model(5)):
        for levels in LEVELS, ("1/3", 0.5), np.float32([0.1, 0.7]), [1]:
            assert function(result, levels).tolist() == [function(result, x) for x in levels]


def test_levels_share_one_lattice():
    with mock.patch.object(kernels, "mix", wraps=kernels.mix) as spy:
        risk.return_cvar(coin(0.5), [0.1, 0.2, 0.3], width=0.01, horizon=5)
    assert spy.call_count == 5 + 1


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: risk.return_distribution(coin(0.5)), Undefined, "pass width="),
        (lambda: risk.return_distribution(coin(1), width=1), Undefined, "Pass horizon="),
        (lambda: risk.return_distribution(coin(1), horizon=10**9), LimitExceeded, "Pass width="),
        (lambda: risk.return_cvar(coin(1), 1, horizon=-1), InvalidArgument, "horizon is -1"),
        (lambda: risk.reward_cvar(coin(0.5), []), InvalidArgument, "level is empty"),
        (lambda: risk.reward_cvar(coin(0.5), [0.5, 5]), InvalidArgument, "level is 5"),
        (lambda: risk.reward_cvar(coin(0.5), [[0.5]]), InvalidArgument, "level"),
        (
            lambda: risk.return_distribution(coin(0.9, exact=False), horizon=100),
            LimitExceeded,
            "too many values",
        ),
    ],
)
def test_refusals_say_why(call, error, message):
    with pytest.raises(error, match=message):
        call()
