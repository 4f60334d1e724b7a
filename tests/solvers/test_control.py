"""`optimize` against the enumeration of all deterministic policies, and published answers."""

from fractions import Fraction as F

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

import mvexact as mv
from mvexact import MDP, optimize
from mvexact.core.total_planning import TotalPlanner
from mvexact.errors import Inaccurate, InvalidArgument, Undefined
from tests.solvers import brute_force
from tests.solvers.brute_force import random_model
from tests.solvers.ladders import without_exact_step

seeds = st.integers(0, 10**6)


def sure(next_state, reward, ends=False):
    return [(1, next_state, reward, ends)]


def actions_of(result):
    return result.policy.argmax(axis=1)


def best_values(mdp):
    each = (brute_force.values(mdp, actions) for actions in brute_force.deterministic_policies(mdp))
    ending = [values for values in each if values is not None]
    return np.max(ending, axis=0).tolist() if ending else None


@given(seeds)
def test_the_optimum_equals_enumeration(seed):
    mdp = random_model(seed)
    points = brute_force.all_points(mdp)
    assert optimize(mdp).value.tolist() == best_values(mdp)
    for aversion in (0, F(1, 16), F(1, 2), 3, 1024):
        best = max(mean - aversion * volatility for mean, volatility in points)
        assert optimize(mdp, aversion).objective == best
        found = optimize(mdp.floating(), aversion)
        mean, volatility = brute_force.mean_and_volatility(mdp, actions_of(found))
        assert mean - aversion * volatility == best


@given(seeds, st.sampled_from([1 - 1e-6, 1 - 1e-10, 1 - 1e-14]), st.sampled_from([0, 1e8]))
def test_hostile_floats_get_the_exact_optimum(seed, discount, offset):
    rewards = [offset + each for each in (-2, 0, 1, 1 + 1e-7)]
    mdp = random_model(seed, discount, rewards=rewards, exact=False)
    literal = mdp.exact(literal=True)
    mean, volatility = brute_force.mean_and_volatility(literal, actions_of(optimize(mdp, 1)))
    assert mean - volatility == max(j - v for j, v in brute_force.all_points(literal))


@pytest.mark.parametrize("states", [8, 90])
@pytest.mark.parametrize(
    ("gap", "leak"), [(0, 0.1), (0, 1e-10), (1e-9, 1e-10), (1e-15, 1e-10), (1e-3, 1e-14)]
)
def test_ties_do_not_cycle_and_tiny_gaps_are_seen(states, gap, leak):
    """Rewards are shaped by a potential, so only the gaps tell the actions apart."""
    random = np.random.default_rng(states)
    potential = random.integers(0, 4, states)
    shares = random.multinomial(16, np.ones(states) / states, (states, 4)) / 16
    best = random.integers(0, 4, states)
    discount = 1 - 2.0 ** np.round(np.log2(leak))
    rewards = potential[:, None] - discount * (shares @ potential)
    rewards += gap * (np.arange(4) == best[:, None])
    mdp = MDP(shares, rewards, discount)
    for found in (optimize(mdp), mv.policy_iteration(mdp)):
        assert not gap or actions_of(found).tolist() == best.tolist()
        assert gap or np.allclose(found.value, potential, rtol=0, atol=1e-12)


def test_mvpi_stops_in_a_trap_that_optimize_escapes():
    mdp = MDP([[[1], [1]]], [[0, 1]], "1/2")
    assert mv.mvpi(mdp, [["4/5", "1/5"]], 2).objective == 0
    assert optimize(mdp, 2).objective == 1


def test_the_optimum_depends_on_the_start():
    table = [[sure(1, 0), []], [sure(1, 0), sure(1, 1)]]
    chosen = [actions_of(optimize(MDP.from_outcomes(table, "1/2", start=s), 3))[1] for s in (0, 1)]
    assert chosen == [0, 1]


def test_the_optimum_may_have_less_mean_and_more_square():
    mdp = MDP.from_outcomes([[sure(0, -1), sure(1, -1)], [sure(1, 0), []]], "1/2", start=0)
    best = optimize(mdp, 3)
    assert (best.objective, actions_of(best)[0]) == (-1, 0)


def test_an_optimum_of_zero_is_found_at_a_long_horizon():
    # Each way to the exit's prize costs more in volatility than it brings in mean.
    best = optimize(grid_with_an_exit(20, 0, 1, discount=0.99999), 10)
    assert abs(best.objective) < 1e-24


def test_time_after_termination_counts_as_volatility():
    mdp = MDP.from_outcomes([[sure(0, 1), sure(0, 4, ends=True)]], "1/2")
    assert [optimize(mdp, aversion).objective for aversion in ("1/8", 1)] == [F(3, 2), 1]


def test_a_state_that_is_hardly_ever_visited_gets_its_best_action():
    rarely = [(1, 0, 1, False), (1e-60, 1, 1, False)]
    gamble = [(0.5, 0, -9, False), (0.5, 0, 13, False)]
    mdp = MDP.from_outcomes([[rarely, []], [gamble, sure(0, 1)]], 0.5, start=0)
    assert [actions_of(optimize(mdp, aversion))[1] for aversion in (0.005, 0.02)] == [0, 1]


@given(seeds)
@example(908162)  # only a state that the start never reaches has no end
@example(565819)  # or can gain without bound
def test_at_discount_one_it_is_the_best_of_the_policies_that_end(seed):
    mdp = random_model(seed, 1, rewards=(-2, -1, 0, 0, 0, 1))
    best = best_values(mdp)
    try:
        found = optimize(mdp)
    except Undefined as error:
        assert ("no policy ends" if best is None else "no maximum") in str(error)
        # Either way some value grows without bound, or has no limit, as the discount nears 1.
        if best is not None:
            assert optimize(mdp.replace(discount=1 - F(1, 10**12))).value.max() > 10**6
        return
    if best is None or optimize(mdp.replace(discount=1 - F(1, 10**12))).value.max() > 10**6:
        with pytest.raises(Undefined, match="The start never leads there"):
            _ = found.value
        return
    assert found.value.tolist() == best
    assert mv.policy_iteration(mdp).value.tolist() == best
    assert brute_force.values(mdp, actions_of(optimize(mdp.floating()))) == best


def grid_with_an_exit(size, step, prize, discount=1):
    moves = mv.examples.slippery_grid(size).outcomes
    last = size * size - 1
    table = [
        [[(p, s, step + prize * (s == last), s == last) for p, s, *_ in row] for row in rows]
        for rows in moves
    ]
    return MDP.from_outcomes(table, discount, start=0)


def test_a_large_shortest_path_problem_takes_few_solves(monkeypatch):
    mdp, plans, build = grid_with_an_exit(40, -1, 0), [], TotalPlanner.candidate
    monkeypatch.setattr(TotalPlanner, "candidate", lambda *both: plans.append(1) or build(*both))
    value = optimize(mdp).value
    backed_up = mdp.expected_rewards + (mdp.transitions @ value).reshape(-1, 4)
    assert backed_up.max(axis=1) == pytest.approx(value, rel=1e-13)
    assert len(plans) <= 6


def test_ties_at_discount_one_do_not_lead_to_endless_episodes():
    assert optimize(grid_with_an_exit(50, 0, 1)).value == pytest.approx(1, rel=1e-12)


def test_the_likeliest_step_forward_may_take_longer_than_floats_hold():
    size = 2000
    table = [
        [
            [(0.6, (s + 1) % size, -1, s == size - 1), (0.4, 0, -1, False)],
            [(0.5, (s + 1) % size, -1, s == size - 1), (0.5, s, -1, False)],
        ]
        for s in range(size)
    ]
    value = optimize(MDP.from_outcomes(table, 1)).value
    assert value[1:] == pytest.approx(-2 * np.arange(size - 1, 0, -1), rel=1e-12)


def test_resting_for_nothing_beats_paying_to_end():
    mdp = MDP.from_outcomes([[sure(0, -1, ends=True), sure(0, 0)]], 1, exact=True)
    assert optimize(mdp).value[0] == mv.policy_iteration(mdp, [0]).value[0] == 0


def test_a_tie_that_floats_cannot_see_may_be_worth_a_lot():
    patient = [(1, 0, 0, False), (1e-40, 0, 2, True)]
    assert optimize(MDP.from_outcomes([[sure(0, 1, ends=True), patient]], 1)).value[0] == 2


@pytest.mark.parametrize(
    ("table", "aversion", "message"),
    [
        ({"pit": {"stay": sure("pit", -1)}}, 0, "no policy ends from state 'pit'"),
        ({"mint": {0: sure("mint", 0, True), 1: sure("mint", 1)}}, 0, "no maximum.*'mint'"),
        ([[sure(0, 1, True)]], 1, "volatility is undefined"),
    ],
)
def test_discount_one_refusals(table, aversion, message):
    with pytest.raises(Undefined, match=message):
        optimize(MDP.from_outcomes(table, 1), aversion)


def test_other_refusals():
    import sympy

    symbol = sympy.Symbol("g")
    with pytest.raises(Undefined, match="symbols"):
        optimize(mv.examples.puterman(discount=symbol))
    with pytest.raises(Undefined, match="symbols"):
        optimize(mv.examples.puterman(), symbol)
    with pytest.raises(InvalidArgument, match="risk_aversion is -1"):
        optimize(mv.examples.puterman(), -1)
    huge = MDP(np.ones((90, 2, 90)) / 90, np.outer(np.ones(90), [1e200, -1e200]), 0.9)
    assert optimize(huge, 1).objective == 1e200  # floats overflow, but the exact step is cheap
    with without_exact_step(), pytest.raises(Inaccurate, match="range of floats"):
        optimize(huge, 1)


@pytest.mark.parametrize(
    ("name", "start", "aversion", "expected"),
    [
        ("inventory", 10, 0, (24.5017668275, 205.360843068, 24.5017668275)),
        ("inventory", 10, 0.05, (22.2086827702, 100.349430248, 17.1912112578)),
        ("machine", 1, 1, (-0.238504448831, 1.50935018645, -1.74785463528)),
        ("machine", 1, 5, (-2, 0, -2)),
    ],
)
def test_public_benchmarks(public_data, name, start, aversion, expected):
    best = optimize(mv.load(public_data / f"{name}.csv", discount=0.9, start=start), aversion)
    assert (best.mean_reward, best.volatility, best.objective) == pytest.approx(expected, rel=1e-11)


def test_textbook_optima():
    grid = optimize(mv.examples.gridworld(exact=True)).value
    assert grid[1] == F(1000000, 40951)
    assert grid[:5].astype(float).round(1).tolist() == [22.0, 24.4, 22.0, 19.4, 17.5]
    forest = optimize(mv.examples.forest(discount=0.96)).value
    assert forest == pytest.approx([74.6496, 78.1056, 82.1056], rel=1e-12)
    for discount, action in ((F(10, 11) + F(1, 10**30), 0), (F(10, 11) - F(1, 10**30), 1)):
        assert (
            actions_of(optimize(mv.examples.puterman(discount=discount, exact=True)))[0] == action
        )


def test_gymnasium_optima():
    pytest.importorskip("gymnasium")
    for name, expected in (("CliffWalking-v1", -7.458134), ("Taxi-v4", -1.263323)):
        best = optimize(mv.from_gymnasium(name, 0.9))
        assert best.expected_return == pytest.approx(expected, abs=1e-6)
    lake = mv.from_gymnasium("FrozenLake-v1", 1)
    assert optimize(lake.exact()).expected_return == F(14, 17)


def test_sweeps_propose_for_exact_models_too():
    mdp = mv.examples.garnet(70, 2, 2, exact=True)
    assert optimize(mdp).advantage.max() == 0
    found = optimize(mdp, 2)
    assert actions_of(found).tolist() == actions_of(mv.frontier(mdp.floating()).at(2)).tolist()


@pytest.mark.parametrize(
    "model", [lambda: mv.examples.garnet(530, 2), lambda: mv.examples.slippery_grid(24)]
)
def test_sparse_optima_lie_on_the_frontier(model):
    mdp = model()
    front = mv.frontier(mdp)
    for aversion in (0, 0.05, 2):
        assert optimize(mdp, aversion).objective == pytest.approx(
            front.at(aversion).objective, rel=1e-12
        )
