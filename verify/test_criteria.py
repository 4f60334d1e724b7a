"""Finite horizons, average reward and the cap on volatility, against enumeration and LP."""

import math
import random
from fractions import Fraction

import numpy as np
import pytest
import sympy

import mvexact as mv
from mvexact.errors import Undefined
from verify import criteria as referee

CRITERIA = [{}, {"horizon": 3}, {"criterion": "average"}]


def pytest_generate_tests(metafunc):
    if "seed" in metafunc.fixturenames:
        metafunc.parametrize("seed", range(300 if metafunc.config.getoption("--campaign") else 8))


def weights(draw, count):
    tokens = [draw.randint(1, 4) for _ in range(count)]
    return [Fraction(token, sum(tokens)) for token in tokens]


def random_model(seed, states=3, actions=2, discounts=("0", "1/2", "9/10", "1", "1")):
    """Few successors, so that periods, several classes, ties and termination are all common."""
    draw = random.Random(seed)
    ending, width = draw.choice([0, 0, 0.15]), draw.choice([1, 2, 2, 3])

    def row(state):
        successors = draw.choice([range(states), range(state, states), range(states)])
        return [
            (p, draw.choice(successors), draw.randint(-2, 4), draw.random() < ending)
            for p in weights(draw, draw.randint(1, width))
        ]

    table = [
        [row(s) if a == 0 or draw.random() < 0.85 else [] for a in range(actions)]
        for s in range(states)
    ]
    initial = draw.choice([[1] + [0] * (states - 1), weights(draw, states)])
    return mv.MDP.from_outcomes(table, draw.choice(discounts), initial, exact=True)


def random_rule(mdp, draw):
    masses = np.array([[draw.randint(0, 2) for _ in row] for row in mdp.available])
    masses[:, 0] += (masses * mdp.available).sum(axis=1) == 0
    return [[Fraction(int(x), int(row.sum())) for x in row] for row in masses * mdp.available]


def assert_near(result, name, truth):
    found, truth = getattr(result, name), np.array(truth, dtype=object)
    scale = max(np.abs(truth.astype(float)).max(), 1)
    assert np.max(abs(np.ma.filled(found, 0) - truth.astype(float))) <= 2e-12 * scale, name


def test_a_horizon_agrees_with_listed_episodes(seed):
    mdp, draw, aversion = random_model(seed), random.Random(seed), Fraction(1, 3)
    rules = [random_rule(mdp, draw) for _ in range(draw.randint(1, 3))]
    result = mv.evaluate(mdp, mv.TimeVaryingPolicy(rules), aversion)
    J, square = referee.horizon_moments(mdp, rules)
    fades = [mdp.discount**time for time in range(len(rules))]

    def expect(function, start, rules=rules):
        runs = referee.episodes(mdp, rules, start)
        return sum(chance * function(steps) for chance, steps in runs)

    def total(pays):
        return lambda steps: sum(
            fade * pays(*step) for fade, step in zip(fades, steps, strict=False)
        )

    def per_state(function, rules=rules):
        return np.array([expect(function, s, rules) for s in range(mdp.n_states)], dtype=object)

    paid = total(lambda s, a, r: r)
    V, second = per_state(paid), per_state(lambda steps: paid(steps) ** 2)
    Q = np.zeros(mdp.available.shape, dtype=object)
    occupancy = Q.copy()
    for state, action in np.argwhere(mdp.available).tolist():
        forced = [np.eye(mdp.n_actions, dtype=int)[[action] * mdp.n_states].tolist(), *rules[1:]]
        Q[state, action] = expect(paid, state, forced)
        visits = total(lambda s, a, r, pair=(state, action): (s, a) == pair)
        occupancy[state, action] = mdp.initial @ per_state(visits) / sum(fades)
    truths = {
        "value": V,
        "action_value": Q,
        "advantage": (Q - V[:, None]) * mdp.available,
        "value_by_time": [per_state(paid, rules[time:]) for time in range(len(rules) + 1)],
        "second_moment_value": per_state(total(lambda s, a, r: r * r)),
        "volatility_value": per_state(total(lambda s, a, r: (r - J) ** 2)),
        "transformed_value": per_state(total(lambda s, a, r: r - aversion * (r - J) ** 2)),
        "return_variance": second - V * V,
        "total_return_variance": mdp.initial @ second - (mdp.initial @ V) ** 2,
        "mean_reward": J,
        "volatility": square - J * J,
        "objective": J - aversion * (square - J * J),
        "occupancy": occupancy,
        "discounted_distribution": occupancy.sum(axis=1),
    }
    rounded = mv.evaluate(mdp.floating(), mv.TimeVaryingPolicy(rules), aversion)
    for name, truth in truths.items():
        assert np.array_equal(np.asarray(getattr(result, name)), truth), name
        assert_near(rounded, name, truth)
    factored = result.second_moment_value - 2 * J * V + J * J * sum(fades)
    assert np.array_equal(result.volatility_value, factored)


def test_the_factorization_holds_under_a_horizon_in_symbols():
    gamma, x = sympy.symbols("gamma x")
    mdp = random_model(3).replace(discount=gamma)
    policy = np.where(mdp.available.all(axis=1)[:, None], [x, 1 - x], [1, 0])
    result = mv.evaluate(mdp, policy, horizon=3)
    J, steps = result.mean_reward, 1 + gamma + gamma**2
    factored = result.second_moment_value - 2 * J * result.value + J**2 * steps
    assert J.free_symbols == {gamma, x}
    assert not any(map(sympy.cancel, result.volatility_value - factored))


def test_gain_and_bias_solve_the_evaluation_equations(seed):
    mdp = random_model(seed, states=5)
    rule = random_rule(mdp, random.Random(seed))
    gain, bias = referee.gain_and_bias(mdp, rule)
    J, square = referee.average_moments(mdp, rule)
    result, rounded = (
        mv.evaluate(each, rule, 2, criterion="average") for each in (mdp, mdp.floating())
    )
    truths = {"gain": gain, "bias": bias, "mean_reward": J, "objective": J - 2 * (square - J * J)}
    for name, truth in truths.items():
        assert np.array_equal(getattr(result, name), truth), name
        assert_near(rounded, name, truth)
    assert rounded.asymptotic_variance == pytest.approx(
        float(result.asymptotic_variance), 1e-11, 1e-20
    )


def test_average_reward_is_the_limit_of_the_discounted_answer(seed):
    """V = g/(1 − γ) + h + O(1 − γ); and (1 − γ²)σ² tends to the asymptotic variance."""
    mdp, leak = random_model(seed), sympy.Symbol("e")
    rule = random_rule(mdp, random.Random(seed))
    average = mv.evaluate(mdp, rule, 2, criterion="average")
    discounted = mv.evaluate(mdp.replace(discount=1 - leak), rule, 2)

    def limit(expression):
        value = sympy.cancel(expression).subs(leak, 0)
        return Fraction(value.p, value.q) if value.is_finite else math.inf

    for name in "mean_reward", "volatility", "objective":
        assert limit(getattr(discounted, name)) == getattr(average, name)
    for value, gain, bias in zip(discounted.value, average.gain, average.bias, strict=True):
        assert (limit(leak * value), limit(value - gain / leak)) == (gain, bias)
    assert limit(2 * leak * discounted.total_return_variance) == average.asymptotic_variance


def frontier_of(moments):
    """The breakpoints and the (J, ν²) between them, by trying every crossing."""
    points = {(J, square - J * J) for J, square in moments}
    chosen, breakpoints = [max(points, key=lambda p: (p[0], -p[1]))], []
    while calmer := [p for p in points if p[1] < chosen[-1][1]]:
        J, volatility = chosen[-1]
        crossing, _, point = min(((J - p[0]) / (volatility - p[1]), p[1], p) for p in calmer)
        breakpoints.append(crossing)
        chosen.append(point)
    return breakpoints, chosen


@pytest.mark.parametrize("horizon", [3, None])
def test_optima_and_frontiers_agree_with_enumeration(seed, horizon):
    mdp = random_model(seed, *((3, 2) if horizon else (4 + seed % 2, 3 - seed % 2)))
    options = {"horizon": horizon} if horizon else {"criterion": "average"}
    moments = referee.all_moments(mdp, horizon)
    for aversion in 0, Fraction(1, 8), 1, 50:
        truth = max(J - aversion * (square - J * J) for J, square in moments)
        best = mv.optimize(mdp, aversion, **options)
        assert best.objective == truth
        assert mv.evaluate(mdp, best.policy, aversion, **options).objective == truth
        rounded = mv.optimize(mdp.floating(), aversion, **options)
        assert_near(rounded, "objective", truth)
        assert_near(
            mv.evaluate(mdp.floating(), rounded.policy, aversion, **options), "objective", truth
        )
    breakpoints, points = frontier_of(moments)
    front, rounded = (mv.frontier(each, **options) for each in (mdp, mdp.floating()))
    assert list(front.breakpoints) == breakpoints
    assert [(each.mean_reward, each.volatility) for each in front.segments] == points
    for aversion in (*breakpoints, Fraction(1, 100), 1000):
        assert_near(rounded.at(aversion), "objective", front.at(aversion).objective)


def test_the_average_optimum_is_best_from_every_state(seed):
    mdp = random_model(seed, states=6)
    gains = [referee.gain_and_bias(mdp, rule)[0] for rule in referee.deterministic_rules(mdp)]
    assert np.array_equal(mv.optimize(mdp, criterion="average").gain, np.max(gains, axis=0))
    assert_near(mv.optimize(mdp.floating(), criterion="average"), "gain", np.max(gains, axis=0))


@pytest.mark.parametrize("options", CRITERIA, ids=str)
def test_the_cap_agrees_with_linear_programming(seed, options):
    exact = random_model(seed, 4, 3, discounts=("1/2", "9/10"))
    segments = mv.frontier(exact, **options).segments
    calmest, boldest = segments[-1], segments[0]
    for share in 0, Fraction(1, 3), Fraction(9, 10), 1:
        cap = calmest.volatility + share * (boldest.volatility - calmest.volatility)
        means = []
        for mdp in exact, exact.floating():
            try:
                best = mv.optimize(mdp, max_volatility=cap, **options)
                again = mv.evaluate(mdp, best.policy, **options)
                assert again.volatility <= (cap if mdp is exact else float(cap) * (1 + 1e-14))
                means.append(float(again.mean_reward))
            except Undefined as error:
                assert options.get("criterion") and "toss a coin" in str(error)
                means.append(float(str(error).split(" is ")[1].split(",")[0]))
        assert means[0] == pytest.approx(means[1], 1e-11, 1e-11)
        assert referee.least_volatility(exact, means[0], **options) <= cap + 1e-6
        for mean in np.linspace(means[0], float(boldest.mean_reward), 6)[1:]:
            least = referee.least_volatility(exact, mean, **options)
            assert mean < means[0] + 1e-6 or least is None or least > cap
        if 0 < share < 1 and calmest is not boldest:
            assert referee.least_volatility(exact, means[0] + 1e-6, **options) > cap
    if calmest.volatility:
        with pytest.raises(Undefined, match=f"least is {calmest.volatility}"):
            mv.optimize(exact, max_volatility=calmest.volatility * Fraction(999, 1000), **options)
