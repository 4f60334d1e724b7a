"""An optimum is proved against all policies, however long the better one takes."""

import pickle
from contextlib import nullcontext

import numpy as np
import pytest
from flint import fmpq

import mvexact as mv
from mvexact.errors import Inaccurate, Undefined
from mvexact.linalg.interface import Precision
from tests.core import walks
from tests.solvers.ladders import only, without_exact_step

TOLERANCE = fmpq(1, 10**12)
SEEDS = [*range(10), *(pytest.param(seed, marks=pytest.mark.campaign) for seed in range(10, 300))]


def climb(states):
    """Quit for 0.1, or climb against the odds to a prize of 1."""
    return walks.model([[(0, 0, 0.1), (0.3, 0.7, 0.0)]] * states + [[(0, 0, 1.0)]], 1)


def haddad_monmege(n, chances):
    def step(x):
        if x in (0, 2 * n):
            return [[(1.0, x, float(x == 0), True)]]
        if x == n:
            return [[(p, n - 1, 0, False), (1 - p, n + 1, 0, False)] for p in chances]
        return [[(0.5, x + np.sign(x - n), 0, False), (0.5, n, 0, False)]]

    return mv.MDP.from_outcomes([step(x) for x in range(2 * n + 1)], 1, start=n)


def test_a_prize_beyond_1e36_steps_is_found():
    mdp = climb(100)
    for solve in mv.optimize, mv.policy_iteration, mv.value_iteration:
        assert solve(mdp).value[0] == 1
    with without_exact_step():
        assert mv.optimize(climb(600)).expected_return == 1


def test_floats_that_cannot_see_the_prize_refuse():
    with only(Precision.EXTENDED):
        for solve in mv.optimize, mv.policy_iteration, mv.value_iteration:
            with pytest.raises(Inaccurate):
                solve(climb(100))


def test_haddad_monmege():
    assert mv.optimize(haddad_monmege(100, [0.5, 0.75])).expected_return == 0.75
    assert mv.evaluate(haddad_monmege(300, [0.7])).expected_return == pytest.approx(0.7, rel=1e-15)


@pytest.mark.parametrize("ladder", [nullcontext, without_exact_step])
@pytest.mark.parametrize("seed", SEEDS)
def test_optima_of_long_walks_equal_exact_policy_iteration(seed, ladder):
    random = np.random.default_rng(seed)
    states = int(random.integers(80, 701))
    discount = [1, 0.5, 1, 1 - 2.0**-50, 1, 0.99][seed % 6]
    cost, payoff = random.choice([0, 0, 2.0**-200]), random.choice([0.1, 2.0**-300, -1])
    ups = walks.slopes(random, states), walks.slopes(random, states)
    walk = [
        [(0, 0, payoff), *((up, 1 - up, -cost) for up in pair)] for pair in zip(*ups, strict=True)
    ]
    walk.append([(0, 0, 1.0)])
    try:
        with ladder():
            found = mv.optimize(walks.model(walk, discount))
            value, at_start = found.value, found.expected_return
    except Inaccurate:
        assert ladder is without_exact_step
        return
    truth = walks.optimal_values(walk, found.policy.argmax(axis=1), discount)
    bound, start_bound = (walks.exact(found.error_bound(x)) for x in ("value", "expected_return"))
    assert walks.largest_error(value, truth) <= bound <= TOLERANCE * max(map(abs, truth))
    start_scale = max(abs(truth[0]), fmpq(1, 10**270))
    assert walks.largest_error([at_start], truth[:1]) <= start_bound <= TOLERANCE * start_scale


def test_ties_on_a_large_model_are_proved_in_floats_and_the_gap_is_kept():
    moves = mv.examples.slippery_grid(24).outcomes
    table = [[[(p, s, -1.0, s == 575) for p, s, *_ in row] for row in rows] for rows in moves]
    with only(Precision.EXTENDED):
        found = mv.optimize(mv.MDP.from_outcomes(table, 1, start=0))
    assert 0 < found.optimality_gaps["value"] < found.error_bound("value") < 1e-13
    assert pickle.loads(pickle.dumps(found)).error_bound("value") > found.optimality_gaps["value"]


def test_a_far_goal_is_reached_by_the_best_way_though_its_value_is_tiny():
    # Each state may stay, or go on slowly or quickly.
    table = [
        [
            [(1.0, s, 0.0, False)],
            *([(p, s + 1, 0.0, False), (1 - p, s, 0.0, False)] for p in (0.25, 0.5)),
        ]
        for s in range(700)
    ]
    found = mv.optimize(mv.MDP.from_outcomes([*table, [[(1.0, 700, 1.0, True)]]], 0.875, start=0))
    assert found.expected_return == pytest.approx(float(fmpq(7, 9) ** 700), rel=1e-14, abs=0)


@pytest.mark.parametrize("seed", range(6))
def test_cycles_that_gain_only_by_rounding_pay_nothing(seed):
    random = np.random.default_rng(seed)
    size = [3, 40, 600][seed % 3]
    potential, prizes = random.random(size), random.random(size)
    table = [
        [[(1.0, s, prizes[s], True)]]
        + [
            [(1.0, to, potential[to] - potential[s], False)]
            for to in ((s + 1) % size, random.integers(size))
        ]
        for s in range(size)
    ]
    found = mv.optimize(mv.MDP.from_outcomes(table, 1)).value
    assert found == pytest.approx((potential + prizes).max() - potential, rel=1e-12)


@pytest.mark.parametrize(("last", "value"), [(-0.3, [0.3, 0.2, 0]), (-0.2999999, None)])
def test_a_cycle_of_decimals(last, value):
    table = [
        [[(1, (s + 1) % 3, r, False)], [(1, s, 0, True)]] for s, r in enumerate((0.1, 0.2, last))
    ]
    with pytest.raises(Undefined, match="gains on average") if value is None else nullcontext():
        assert mv.optimize(mv.MDP.from_outcomes(table, 1)).value == pytest.approx(value, rel=1e-15)


@pytest.mark.parametrize("exact", [False, True])
@pytest.mark.parametrize(
    ("loop", "way_in", "way_out"),
    [(-1, [], []), (1, [], []), (1, [], [(1, 0, 0, False)]), (-1, [(1, 1, 5, False)], [])],
)
def test_a_loop_that_the_optimum_never_enters_does_not_matter(loop, way_in, way_out, exact):
    table = [[[(1, 0, -2, True)], [(1, 0, -1, True)], way_in], [[(1, 1, loop, False)], way_out]]
    mdp = mv.MDP.from_outcomes(table, 1, start=0, exact=exact)
    for found in mv.optimize(mdp), mv.policy_iteration(mdp):
        assert found.expected_return == -1
        with pytest.raises(Undefined, match="from state 1 "):
            _ = found.value


@pytest.mark.parametrize("is_connected", [False, True])
def test_a_cycle_of_decimals_costs_other_rewards_no_digit(is_connected):
    prize = -1e6 + 1 + 1e-9
    link = [[(1.0, 2, -9.0, False)]] * is_connected, [[(1.0, 0, -9.0, False)]] * is_connected
    table = [
        [[(1.0, 0, 1.0, True)], [(1.0, 1, 1e6, False)], *link[0]],
        [[(1.0, 1, prize, True)], [(1.0, 0, -2e6, False)]],
        [[(1.0, 2, 0.0, True)], [(1.0, 3, 0.1, False)], *link[1]],
        [[(1.0, 3, 0.0, True)], [(1.0, 4, 0.2, False)]],
        [[(1.0, 4, 0.0, True)], [(1.0, 2, -0.3, False)]],
    ]
    assert mv.optimize(mv.MDP.from_outcomes(table, 1, start=0)).expected_return == 1e6 + prize > 1


def test_a_trap_that_pays_is_not_avoided_in_silence():
    table = [[[(1, 0, 1, True)], [(1, 1, 0, False)]], [[(1, 1, 1, False)]]]
    with pytest.raises(Undefined, match="no policy ends from state 1"):
        mv.optimize(mv.MDP.from_outcomes(table, 1, start=0))


def test_a_cliff_walk_that_is_right_only_on_its_own_path():
    gymnasium = pytest.importorskip("gymnasium")
    mdp = mv.from_gymnasium(gymnasium.make("CliffWalking-v1"), discount=1)
    policy = np.zeros(48, dtype=int)  # up, and so into the wall for ever
    policy[24:35], policy[35] = 1, 2
    assert mv.evaluate(mdp, policy).expected_return == mv.optimize(mdp).expected_return == -13


def queue(states):
    def outcomes(s, service, cost):
        moves = (0.3, min(s + 1, states - 1)), (service, s - 1), (0.7 - service, s)
        return [(p, to, -cost - 10 * s / states, False) for p, to in moves]

    servers = (0.25, 0), (0.35, 0.5), (0.5, 2)
    table = [[outcomes(s, *server) for server in servers] for s in range(1, states)]
    return mv.MDP.from_outcomes([[[(1.0, 0, 0.0, True)]], *table], 1)


@pytest.mark.parametrize("states", [2000, pytest.param(50_000, marks=pytest.mark.campaign)])
def test_a_queue_whose_cheapest_policy_takes_for_ever(states):
    mdp = queue(states)
    assert mv.optimize(mdp).value == pytest.approx(mv.policy_iteration(mdp).value, rel=1e-12)


def test_a_frontier_over_very_many_actions():
    table = [[[(0.5, 0, -a, False), (0.5, 0, a + 2.0 * (a == 1), False)] for a in range(100_000)]]
    assert mv.frontier(mv.MDP.from_outcomes(table, 0.9)).breakpoints == pytest.approx([0.25])


@pytest.mark.parametrize("seed", SEEDS)
def test_gaps_cover_the_exact_optimum_among_ties_and_free_cycles(seed):
    """Half of the rewards are 0 and the rest alike, so that most actions tie."""
    random = np.random.default_rng(seed)
    states, discount = int(random.integers(3, 30)), [1, 1, 0.9][seed % 3]

    def action(state):
        reward, chance = random.choice([0, 0, 0, -0.1]), random.choice([1, 0.3, 2.0**-40])
        near = (state + random.integers(-2, 3, 2)).clip(0, states - 1)
        return [(chance, near[0], reward, False), (1 - chance, near[1], reward, False)]

    exits = random.choice([0.7, 0.7, -1], states)
    table = [[action(s), action(s), [(1.0, s, exits[s], True)]] for s in range(states)]
    mdp = mv.MDP.from_outcomes(table, discount, start=0)
    truth = mv.optimize(mdp.exact(literal=True)).value
    try:
        with without_exact_step():
            found = mv.optimize(mdp)
    except Inaccurate:
        found = mv.optimize(mdp)
    attained = mv.evaluate(mdp.exact(literal=True), found.policy).value
    assert max(truth - attained) <= found.optimality_gaps.get("value", 0) < 1e-12


def step(next_state, reward, ends=False):
    return [(1.0, next_state, float(reward), ends)]


def test_rounding_on_a_cycle_that_could_decide_the_optimum_is_refused():
    # Going round until the jackpot earns 1.3 as meant, but each of the 1e20 rounds is rounded.
    jackpot = [(1.0, 0, -0.3, False), (1e-20, 0, 1.0, True)]
    table = [[step(0, 0.5, True), step(1, 0.1)], [step(2, 0.2)], [step(0, -0.3), jackpot]]
    mdp = mv.MDP.from_outcomes(table, 1, start=0)
    assert float(mv.optimize(mdp.exact()).expected_return) == 1.3
    with pytest.raises(Inaccurate, match=r"mdp\.exact"):
        mv.optimize(mdp)


@pytest.mark.parametrize(
    ("out", "back"),
    [(1, [(1.0, 0, -1.0, False), (1e-18, 0, 5.0, False)]), (-1e15, step(0, 1e15 + 1))],
)
def test_a_gain_that_no_rounding_explains_is_unbounded_however_small(out, back):
    with pytest.raises(Undefined, match="gains on average"):
        mv.optimize(mv.MDP.from_outcomes([[step(0, 0, True), step(1, out)], [back]], 1))


def test_a_stochastic_first_policy_finds_no_gain_where_all_rewards_lose():
    leave = [(1e-29, 0, -1.0, True), (1.0, 1, -1.0, False)]
    mdp = mv.MDP.from_outcomes([[step(0, -1), leave], [step(1, -1), step(0, 0)]], 1)
    assert mv.policy_iteration(mdp, np.full((2, 2), 0.5)).value == pytest.approx(-1e29)


@pytest.mark.parametrize(("prize", "discount"), [(1e20, 0.999999), (1e12, 1 - 1e-12)])
def test_a_frontier_keeps_or_owns_up_to_breakpoints_far_below_its_scale(prize, discount):
    table = [[step(0, 0, True), step(1, 1)], [step(0, prize), step(0, 0)]]
    mdp = mv.MDP.from_outcomes(table, discount, start=0)
    truth = mv.frontier(mdp.exact(literal=True)).breakpoints.astype(float)
    assert len(truth) == 2 and mv.frontier(mdp).breakpoints == pytest.approx(truth, rel=1e-12)
    with without_exact_step():
        assert mv.frontier(mdp).complete_below < truth[1]


def test_a_goal_that_is_all_but_sure_is_proved_though_safe_actions_tie_for_ages():
    # Starting again is safe for about 1e35 steps, and going on is as safe.
    table = [
        [
            [(1.0, s + 1, 0.0, False), (1e-40, s, 0.0, True)],
            [(1.0, 0, 0.0, False), (1e-35, s, 0.0, True)],
        ]
        for s in range(5)
    ]
    with without_exact_step():
        assert (
            mv.optimize(mv.MDP.from_outcomes([*table, [step(5, 1, True)]], 1)).value.tolist()
            == [1] * 6
        )
