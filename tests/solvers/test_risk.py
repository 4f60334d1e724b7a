"""Risk measures against enumerated paths, and against laws known in closed form."""

import math
import pickle
from collections import defaultdict
from fractions import Fraction as F
from itertools import accumulate
from unittest import mock

import numpy as np
import pytest
from flint import arb, arb_mat, ctx
from hypothesis import example, given
from hypothesis import strategies as st

import mvexact as mv
from mvexact import MDP, TimeVaryingPolicy, evaluate
from mvexact.arithmetic.floating.ball_arrays import BallArray
from mvexact.core import certification
from mvexact.errors import Inaccurate, InvalidArgument, LimitExceeded, Undefined
from mvexact.linalg.interface import Precision
from mvexact.solvers import risk
from mvexact.solvers.risk import moments
from tests.solvers.brute_force import random_model, return_law, solve

seeds = st.integers(0, 10**6)
levels = st.sampled_from([F(1, 64), F(1, 4), F(1, 2), F(3, 4), F(15, 16), F(1)])


def coin(discount, low=0, high=1, ends=False, **options):
    row = [(F(1, 2), 0, low, ends), (F(1, 2), 0, high, ends)]
    return evaluate(MDP.from_outcomes([[row]], discount, **options))


def both(mdp):
    """One dyadic policy on the exact model and on its float twin."""
    weights = mdp.available * F(1, 4)
    weights[np.arange(mdp.n_states), mdp.available.argmax(axis=1)] += 1 - weights.sum(axis=1)
    return evaluate(mdp, weights), evaluate(mdp.floating(), weights)


def close(floats, truth):
    return np.allclose(floats, np.array(truth, dtype=float), rtol=1e-12, atol=1e-22)


def mean(law, function=lambda y: y):
    return sum(mass * function(y) for y, mass in law.items())


def quantile(law, level):
    return next(y for y in law if sum(law[x] for x in law if x <= y) >= level)


def cvar(law, level):
    total, left = 0, level
    for y, mass in law.items():
        total, left = total + y * min(mass, left), left - min(mass, left)
    return total / level


def semi_deviation(law, order):
    centre = mean(law)
    return float(mean(law, lambda y: max(centre - y, 0) ** order)) ** (1 / order)


def utility(law, beta):
    return math.log(mean(law, lambda y: math.exp(beta * y))) / beta


def step_law(result):
    mdp, states = result.mdp, range(result.mdp.n_states)
    flow = np.array([result.policy[s] @ mdp.transitions[s] for s in states])
    matrix = np.eye(len(states), dtype=int) - mdp.discount * flow.T
    visits = solve(matrix.tolist(), (1 - mdp.discount) * mdp.initial)
    law = defaultdict(F, {0: 1 - sum(visits)})
    for s in states:
        for chance, row in zip(result.policy[s], mdp.outcomes[s], strict=True):
            for outcome in row:
                law[outcome.reward] += visits[s] * chance * outcome.probability
    return {y: mass for y, mass in sorted(law.items()) if mass}


@given(seeds, st.integers(0, 4), st.sampled_from([None, 1]))
def test_finite_moments_equal_path_enumeration(seed, horizon, discount):
    exact, floats = both(random_model(seed, discount))
    law = return_law(exact.mdp, exact.policy, horizon)
    centre = mean(law)
    for central in (False, True):
        truth = [mean(law, lambda y, k=k, c=central: (y - c * centre) ** k) for k in range(5)]
        assert risk.return_moments(exact, 4, horizon, central=central).tolist() == truth
        assert close(risk.return_moments(floats, 4, horizon, central=central), truth)
    cubes = mean(return_law(exact.mdp, exact.policy, horizon, start=0), lambda y: y**3)
    assert risk.return_moments(exact, 3, horizon, per_state=True)[3, 0] == cubes


@given(seeds)
@example(444482)  # the start is never paid
@example(6531)  # or only later, at discount 0
def test_infinite_moments_are_the_limit_and_agree_with_the_variance(seed):
    exact, floats = both(random_model(seed))
    central = risk.return_moments(exact, 3, central=True, per_state=True)
    assert central[2].tolist() == exact.return_variance.tolist()
    assert risk.return_moments(exact, 2, central=True)[2] == exact.total_return_variance
    assert close(risk.return_moments(floats, 4, 10**9), risk.return_moments(exact, 4))


def test_moments_of_known_laws():
    uniform = [F(2**k, k + 1) for k in range(13)]
    assert risk.return_moments(coin("1/2"), 12).tolist() == uniform
    walk = risk.return_moments(coin(1, -1, 1), 4, 10**6)
    assert walk.tolist() == [1, 0, 10**6, 0, 3 * 10**12 - 2 * 10**6]
    geometric = MDP.from_outcomes([[[("1/2", 0, 1, False), ("1/2", 0, 1, True)]]], 1)
    assert risk.return_moments(evaluate(geometric), 4).tolist() == [1, 2, 6, 26, 150]


def test_stepping_and_the_cut_tail_on_a_larger_model():
    result = evaluate(mv.examples.garnet(600, discount=0.5))
    assert close(risk.return_moments(result, 2, 70), risk.return_moments(result, 2, 10**12))
    assert close(risk.return_moments(result, 1, 10**12, per_state=True)[1], result.value)


def test_central_moments_survive_a_large_offset():
    moments = risk.return_moments(coin(0.5, 1e12, 1e12 + 1, exact=False), 6, central=True)
    assert close(moments, [1, 0, F(1, 3), 0, F(1, 5), 0, F(1, 7)])


def test_symbols_go_through_moments_and_roots_only():
    import sympy

    g = sympy.Symbol("g", positive=True)
    result = coin(g)
    assert sympy.cancel(risk.return_moments(result, 2, central=True)[2] - 1 / (4 - 4 * g**2)) == 0
    assert sympy.expand(risk.return_moments(result, 1, 3)[1] - (1 + g + g**2) / 2) == 0
    assert risk.sharpe_ratio(result).subs(g, sympy.Rational(1, 2)) == sympy.sqrt(3)
    assert risk.mean_minus_deviations(coin(1, 1, 5, ends=True, exact=False), g) == 3 - 2 * g
    with pytest.raises(Undefined, match="symbols"):
        risk.reward_cvar(result, 0.5)


@given(seeds, levels)
def test_step_measures_equal_their_definitions(seed, level):
    exact, floats = both(random_model(seed))
    law = step_law(exact)
    found = risk.reward_distribution(exact)
    assert dict(zip(found.values, found.probabilities, strict=True)) == law
    assert risk.reward_distribution(floats).values.tolist() == list(law)
    assert close(risk.reward_distribution(floats).probabilities, list(law.values()))
    assert risk.reward_cvar(exact, level) == cvar(law, level)
    assert close(risk.reward_cvar(floats, level), cvar(law, level))
    assert risk.reward_semi_deviation(exact, 1) == mean(law, lambda y: max(mean(law) - y, 0))
    for result in (exact, floats):
        assert risk.reward_quantile(result, level) == quantile(law, level)
        for order in (1, 2, 2.5):
            assert close(
                float(risk.reward_semi_deviation(result, order)), semi_deviation(law, order)
            )
        for beta in (-2, 0.125):
            assert risk.reward_exponential_utility(result, beta) == pytest.approx(
                utility(law, beta), abs=1e-13
            )


def test_cvar_splits_an_atom():
    for top in (2, 3):
        row = [("1/3", 0, reward, False) for reward in (0, 2, top)]
        assert risk.reward_cvar(evaluate(MDP.from_outcomes([[row]], 0)), "1/2") == F(2, 3)


@pytest.mark.parametrize("exact", [False, True])
def test_exponential_utility_at_extreme_sensitivities(exact):
    result = coin(0.5, exact=exact)
    assert close(risk.reward_exponential_utility(result, -1e6), math.log(2) / 1e6)
    assert close(risk.reward_exponential_utility(result, 1e300), 1)
    assert close(risk.reward_exponential_utility(coin(0.5, -1, 1, exact=exact), -1e-40), -5e-41)
    assert risk.reward_exponential_utility(result, 0) == 0.5
    for beta, truth in ((1e300, 2), (-1e-300, 1), (0, 1), (-1e4, math.log(2e4) / 1e4)):
        assert truth in risk.return_exponential_utility(result, beta, width=1e-10)


@given(seeds, levels, st.integers(0, 4), st.sampled_from([None, 1]))
def test_return_intervals_hold_the_enumerated_truth(seed, level, horizon, discount):
    results = both(random_model(seed, discount))
    law = return_law(results[0].mdp, results[0].policy, horizon)
    options = {"width": 0.01, "horizon": horizon}
    for result in results:
        for interval, truth in (
            (risk.return_quantile(result, level, **options), quantile(law, level)),
            (risk.return_cvar(result, level, **options), cvar(law, level)),
            (risk.return_semi_deviation(result, 3, **options), semi_deviation(law, 3)),
        ):
            assert truth in interval
            assert interval.width <= 0.01
        interval = risk.return_exponential_utility(result, -0.5, **options)
        assert interval.lower - 1e-15 <= utility(law, -0.5) <= interval.upper + 1e-15


@pytest.mark.parametrize("width", [3, 0.1, 1e-4])
def test_infinite_return_intervals_on_a_uniform_law(width):
    result = coin(0.5, -1.3, -0.3, exact=False)  # G is uniform on [−2.6, −0.6]
    for interval, truth in (
        (risk.return_quantile(result, 0.3, width=width), -2),
        (risk.return_quantile(result, 0.9, width=width), -0.8),
        (risk.return_quantile(result, 1, width=width), -0.6),
        (risk.return_cvar(result, 0.1, width=width), -2.5),
        (risk.return_semi_deviation(result, width=width), math.sqrt(1 / 6)),
        (risk.return_exponential_utility(result, 1, width=width), math.log(math.sinh(1)) - 1.6),
    ):
        assert truth in interval
        assert interval.width <= width
    assert pickle.loads(pickle.dumps(interval)) == interval


@given(seeds)
def test_cvar_of_all_the_mass_holds_the_expected_return(seed):
    exact, floats = both(random_model(seed, discount=0.75))
    assert exact.expected_return in risk.return_cvar(floats, 1, width=0.05)


def test_a_quantile_on_a_gap_is_settled_exactly():
    assert -1 in risk.return_quantile(coin(0.9, -1, 1, ends=True, exact=False), 0.5, width=0.01)
    assert F(1, 2) in risk.return_quantile(coin("1/3"), "1/2", width=1e-4)  # Cantor's law
    assert 1 in risk.return_quantile(coin("1/3"), F(1, 2) + F(1, 10**30), width=1e-4)


def test_spread_criteria():
    for exact in (False, True):
        assert close(risk.sharpe_ratio(coin(0.5, exact=exact)), math.sqrt(3))
        assert close(risk.mean_minus_deviations(coin(0.5, exact=exact), 2), 1 - 2 / math.sqrt(3))
        assert risk.mean_minus_deviations(coin(1, 1, 5, ends=True, exact=exact), 1.5) == 0
        assert risk.mean_minus_deviations(coin(0.5, 1, 1, exact=exact), 3) == 2
        with pytest.raises(Undefined, match="variance of 0"):
            risk.sharpe_ratio(coin(0.9, 1, 1, exact=exact))


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: risk.reward_cvar(coin(0.5), 0), InvalidArgument, "level is 0"),
        (lambda: risk.reward_cvar(coin(0.5).mdp, 1), InvalidArgument, "pass evaluate"),
        (lambda: risk.sharpe_ratio(evaluate(coin(0).mdp, [[[1]]])), InvalidArgument, "batch"),
        (lambda: risk.reward_semi_deviation(coin(0.5), 0.5), InvalidArgument, "order is 0.5"),
        (lambda: risk.reward_quantile(coin(1, ends=True), 1), Undefined, "discount 1"),
        (lambda: risk.return_cvar(coin(1), 1, width=1), Undefined, "horizon="),
        (lambda: risk.return_cvar(coin(0.5), 1, width=0), InvalidArgument, "width is 0"),
        (lambda: risk.return_cvar(coin(0.9), 1, width=1e-9), LimitExceeded, "times as large"),
        (lambda: risk.return_cvar(coin(1 - 1e-9), 1, width=1), LimitExceeded, "steps"),
        (lambda: risk.return_cvar(coin(0.5), 1, width=1e-30), Inaccurate, "larger width"),
        (lambda: risk.return_moments(coin(1), 2), Undefined, "never ends"),
        (lambda: risk.return_moments(coin(0.9), 4, 10**9), LimitExceeded, "float model"),
        (lambda: risk.return_moments(coin(0.9), 1000), LimitExceeded, "order"),
    ],
)
def test_refusals_say_why(call, error, message):
    with pytest.raises(error, match=message):
        call()


def lottery(chances, rewards, ends, states=1):
    rows = [
        [[(p, (s + 1) % states, r, ends) for p, r in zip(chances, rewards, strict=True)]]
        for s in range(states)
    ]
    return evaluate(MDP.from_outcomes(rows, 0.9, start=0))


@pytest.mark.parametrize("states", [1, 100, pytest.param(3000, marks=pytest.mark.campaign)])
@pytest.mark.parametrize(
    ("chances", "rewards", "level", "truth", "next_up"),
    [
        ([0.1, 0.9], [-100, 1], 0.1, -100, 1),
        ([0.05] * 20, range(1, 21), 0.05, 1, 2),
        ([0.05] * 20, range(1, 21), 1 - 0.95, 1, 2),
        ([0.05] * 20, range(1, 21), 0.9, 18, 19),
        ([0.5, 0.5], [0, 1], 0.5, 0, 1),
    ],
)
def test_a_mass_that_equals_the_level_reaches_it(states, chances, rewards, level, truth, next_up):
    steps, episode = (lottery(chances, rewards, ends, states) for ends in (False, True))
    for at, expected in (level, truth), (level + 1e-12, next_up):
        assert risk.reward_quantile(steps, at) == expected
        assert expected in risk.return_quantile(episode, at, width=0.1)


@pytest.mark.parametrize("seed", range(8))
def test_quantiles_at_every_jump_are_those_of_the_decimals_that_were_meant(seed):
    random = np.random.default_rng(seed)

    def row():
        tenths = random.multinomial(7, [1 / 3] * 3) + 1
        return [(F(int(n), 10), *random.integers(0, [3, 5]).tolist(), False) for n in tenths]

    discount = [F(9, 10), F(999_999, 10**6)][seed % 2]
    exact = evaluate(MDP.from_outcomes([[row()] for _ in range(3)], discount, start=0))
    floats = evaluate(exact.mdp.floating().replace(discount=float(discount)))
    for y, level in zip(law := step_law(exact), accumulate(law.values()), strict=True):
        assert risk.reward_quantile(floats, float(level)) == y
    law = return_law(exact.mdp, exact.policy, 2)
    for y, level in zip(law, accumulate(law.values()), strict=True):
        assert y in risk.return_quantile(floats, float(level), width=0.01, horizon=2)


def quantiles(result, level):
    """Of the first reward, by both routes. The rewards must be whole numbers."""
    interval = risk.return_quantile(result, level, width=0.1, horizon=1)
    return {risk.reward_quantile(result, level), round(interval.lower), round(interval.upper)}


@pytest.mark.parametrize("chance", [0.0005, 0.01, 0.1, 0.7, 0.999])
def test_a_mass_reaches_the_level_up_to_the_rounding_of_float32(chance):
    bandit, pair = MDP([[[1.0], [1.0]]], [[-100, 1]], 0.9), np.float32([chance, 1 - chance])
    starts = MDP([[[1.0, 0]], [[0, 1]]], [-100, 1], 0.9, initial=pair)
    for result in evaluate(bandit, [pair]), lottery(pair, [-100, 1], False), evaluate(starts):
        assert quantiles(result, chance) == {-100}
        assert quantiles(result, chance * (1 + 2e-6)) == {1}
    assert quantiles(evaluate(bandit, [[chance, 1 - chance]]), pair[0]) == {-100}


@pytest.mark.parametrize("large", ["0.967", "0.934", "0.901", "0.9993", "0.9986"])
def test_a_float32_that_ends_in_zero_bits_by_chance_keeps_its_slack(large):
    chances = np.float32([1 - np.float32(large), large]).tolist()
    assert quantiles(lottery(chances, [-100, 1], False), float(1 - F(large))) == {-100}


def test_a_model_given_in_float32_needs_no_simple_numbers_to_show_it():
    chances = np.float32([114, 251]) / np.float32(365)
    starts = MDP(np.eye(2)[:, None], [-100.0, 1], 0.5, initial=chances)
    moves = MDP(np.tile(chances, (2, 1, 1)), [[[-100.0, 1]]] * 2, 0.5)
    for mdp in starts, moves:
        assert quantiles(evaluate(mdp), 114 / 365) == {-100}
        assert quantiles(evaluate(mdp), 114.001 / 365) == {1}


def test_a_policy_given_in_float32_needs_no_simple_numbers_to_show_it():
    rule, bandit = (
        np.float32([[114, 251]]) / np.float32(365),
        MDP([[[1.0], [1.0]]], [[-100, 1]], 0.5),
    )
    forms = rule, list(rule), {0: dict(enumerate(rule[0]))}, TimeVaryingPolicy([rule] * 2)
    for result in *(evaluate(bandit, each) for each in forms), evaluate(bandit, [rule] * 2)[1]:
        assert quantiles(pickle.loads(pickle.dumps(result)), 114 / 365) == {-100}
        assert quantiles(result, 114.001 / 365) == {1}


def test_float32_does_not_move_a_quantile_where_the_law_has_no_jump():
    chances = np.float32([0.4999, 0.5001])
    outcomes = [(p, 0, reward, False) for reward, p in enumerate(chances)]
    result = evaluate(MDP.from_outcomes([[outcomes]], 0.5))
    # G is below 1 just if the first reward is 0, and is nearly uniform on [0, 2].
    level = float(chances[0]) / chances.sum(dtype=float)
    assert 1 in risk.return_quantile(result, level + 1e-12, width=4e-6)


def test_a_float32_discount_reaches_the_level_but_blurs_no_long_horizon():
    def first_loses(discount):
        return evaluate(MDP([[[0.0, 1]], [[0, 1]]], [-100, 1], discount, start=0))

    assert risk.reward_quantile(first_loses(np.float32(0.99)), 0.01) == -100
    assert risk.reward_quantile(first_loses(1 - 2.0**-22), 1.01 * 2.0**-22) == 1


@pytest.mark.parametrize("digits", range(2, 11))
def test_a_complement_inherits_the_rounding_of_what_was_taken_from_1(digits):
    for small in (F(n, 10**digits) for n in (1, 5)):
        large, small = float(1 - small), float(small)
        for chance, level in (1 - large, small), (small, 1 - large):
            result = lottery([chance, large], [-100, 1], False)
            assert quantiles(result, level) == {-100}
            assert quantiles(result, level + 1e-15 + level * 1e-13) == {1}


@pytest.mark.parametrize("chance", [1e-20, 1e-16, 2.0**-53])
def test_a_tiny_mass_does_not_reach_twice_itself(chance):
    result = lottery([chance, 1 - chance], [-100, 1], False)
    assert (quantiles(result, chance), quantiles(result, 2 * chance)) == ({-100}, {1})


@pytest.mark.parametrize("chance", [2.0**-30, 2.0**-40, 2.0**-48, 3 * 2.0**-48, 27 * 2.0**-40])
def test_a_short_binary_mass_is_not_taken_for_a_complement(chance):
    first_loses = evaluate(MDP([[[0.0, 1]], [[0, 1]]], [-100, 1], 1 - chance, start=0))
    above, below = chance * (1 + 1e-12), chance * (1 - 1e-12)
    result = lottery([chance, 1 - chance], [-100, 1], False)
    assert (quantiles(result, chance), quantiles(result, above)) == ({-100}, {1})
    assert quantiles(lottery([below, 1 - below], [-100, 1], False), chance) == {1}
    assert risk.reward_quantile(first_loses, [chance, above]).tolist() == [-100, 1]


def queue(states):
    """A chain that drifts to state 0, and pays −s in state s."""
    rows = [
        [[(0.1, min(s + 1, states - 1), -s, False), (0.9, max(s - 1, 0), -s, False)]]
        for s in range(states)
    ]
    return evaluate(MDP.from_outcomes(rows, 0.9, start=0))


def test_cvar_far_in_the_tail_does_not_sum_once_for_each_atom():
    with mock.patch.object(BallArray, "sum", autospec=True, side_effect=BallArray.sum) as spy:
        found = risk.reward_cvar(queue(5000), 1e-40)
    assert close(found, risk.reward_cvar(evaluate(queue(100).mdp.exact()), F(1, 10**40)))
    assert 0 < spy.call_count < 500


@pytest.mark.parametrize("beta", [-1, -2.3125, -5])
def test_exponential_utility_counts_masses_that_underflow(beta):
    with ctx.workprec(200):  # the balance of each state, from the far end
        up, down = (arb(0.9) * p / (arb(0.1) + 0.9) for p in (0.1, 0.9))
        masses = [arb(1), (1 - up) / up]
        while len(masses) < 2000:
            masses.append(((masses[-1] - down * masses[-2]) / up).mid())
        total = sum(mass * (arb(-s) * beta).exp() for s, mass in enumerate(masses[::-1]))
        truth = float((total / sum(masses)).log() / beta)
    assert close(risk.reward_exponential_utility(queue(2000), beta), truth)


def test_high_orders_share_one_climb_of_the_ladder():
    with mock.patch.object(moments, "raw_moments", wraps=moments.raw_moments) as spy:
        found = risk.return_moments(coin(0.5, -1, 1, exact=False), 200)  # uniform on [−2, 2]
    sizes = np.array([2.0**k / (k + 1) for k in range(201)])
    assert (abs(found - sizes * (np.arange(201) % 2 == 0)) <= 1e-12 * sizes).all()
    assert sum(call.args[1] == 200 for call in spy.call_args_list) <= len(Precision)


def test_high_moments_of_the_chain_walk_are_answered_or_refused_at_once():
    walk = mv.examples.chain_walk()
    with ctx.workprec(300):  # each state's reward is sure, and the policy is uniform
        rows = [[arb(p) for p in row] for row in walk.transitions.sum(axis=1).tolist()]
        P = arb_mat([[p / sum(row) for p in row] for row in rows])
        rewards, truth = [arb(row[0][0].reward) for row in walk.outcomes], [1.0]
        later = [arb_mat([[1]] * 15)]
        for k in range(1, 51):
            known = [
                [sum(math.comb(k, j) * r ** (k - j) * later[j][s, 0] for j in range(k))]
                for s, r in enumerate(rewards)
            ]
            step = P * arb(0.9) ** k
            moment = (P**0 - step).solve(arb_mat(known))
            later.append(step * moment)
            truth.append(float(sum(moment.entries()) / 15))
    assert close(risk.return_moments(evaluate(walk), 45), truth[:46])
    assert close(risk.return_moments(evaluate(walk, tolerance=1e-11), 50), truth)
    with pytest.raises(Inaccurate, match="moment 200"):
        risk.return_moments(evaluate(walk), 200)
    with pytest.raises(LimitExceeded, match="float model"):
        risk.return_moments(evaluate(walk.exact()), 200)


def test_a_reward_beyond_the_horizon_does_not_raise_the_floor():
    rows = [
        [[(0.1, 1, 2, False), (0.2, 1, -1, False), (0.7, 1, 0, False)]],
        [[(1, 1, 1e30, False)]],
    ]
    result = evaluate(MDP.from_outcomes(rows, 0.5, start=0))
    with mock.patch.object(certification, "scale_floor", wraps=certification.scale_floor) as spy:
        risk.return_moments(result, 1, 1)
    floors = [certification.scale_floor(*call.args) for call in spy.call_args_list]
    assert floors and max(floors) < 1e-11


@pytest.mark.parametrize("exact", [False, True])
def test_a_paying_loop_out_of_reach_does_no_harm(exact):
    rows = [[[(0.5, 0, 1, True), (0.5, 0, 5, True)]], [[(1, 1, 1, False)]]]
    result = evaluate(MDP.from_outcomes(rows, 1, start=0, exact=exact))
    assert risk.return_moments(result, 2).tolist() == [1, 3, 13]
    assert risk.sharpe_ratio(result) == 1.5
    with pytest.raises(Undefined, match="never ends"):
        risk.return_moments(result, 2, per_state=True)


def test_exact_numbers_with_the_bits_of_float32_get_none_of_its_slack():
    chances = [math.comb(12, k) * 3 ** (12 - k) / 4**12 for k in range(13)]
    losses, tail = [-k for k in range(13)], 37 / 4**12
    bandit = MDP([[[1.0]] * 13], [losses], 0.9)
    starts = MDP(np.eye(13)[:, None], losses, 0.9, initial=chances)
    for result in lottery(chances, losses, False), evaluate(bandit, [chances]), evaluate(starts):
        assert quantiles(result, tail) == {-11}
        assert quantiles(result, tail * (1 + 1e-8)) == {-10}
    level = 3**14 / 2**23
    assert quantiles(lottery([level - 1e-9, 1 - level + 1e-9], [-100, 1], False), level) == {1}


@pytest.mark.parametrize("meant", [[1 / 3, 2 / 3], [1 / math.pi, 0.5, 0.5 - 1 / math.pi]])
def test_float32_keeps_its_slack_in_a_list(meant):
    chances = np.float32(meant).tolist()
    result = lottery(chances, range(len(meant)), False)
    assert quantiles(result, chances[0] * (1 + 2e-8)) == {0}
