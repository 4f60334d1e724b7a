"""A float result is right or refused, however long the episodes and deep the wells."""

import threading
from contextlib import nullcontext
from fractions import Fraction

import numpy as np
import pytest
from flint import ctx, fmpq
from threadpoolctl import threadpool_info, threadpool_limits

import mvexact as mv
from mvexact.arithmetic.budget import OverBudget, budget
from mvexact.arithmetic.elementary import flint_precision
from mvexact.errors import Inaccurate, Undefined
from mvexact.linalg.floating.components import krylov
from mvexact.linalg.interface import Precision
from tests.core import walks
from tests.solvers.ladders import only, without_exact_step

TOLERANCE = fmpq(1, 10**12)
SEEDS = [*range(10), *(pytest.param(seed, marks=pytest.mark.campaign) for seed in range(10, 300))]


def reflecting(ups):
    return walks.model([[(up, 1 - up, 0.0)] for up in ups], 0.9)


@pytest.mark.parametrize(
    ("ups", "first_mass"),
    [
        ([0.001] * 150 + [0.9] * 350, 998 / 999),
        ([0.45] * 257 + [0.55] * 257, 1 / 11),
        ([0.45] * 2500 + [0.55] * 2500, 1 / 11),
    ],
    ids=["a barrier beyond floats", "two wells", "two wells, too long for the exact step"],
)
def test_stationary_mass_across_a_barrier(ups, first_mass):
    result = mv.evaluate(reflecting(ups))
    for name in ("stationary_distribution", "long_run_distribution"):
        assert getattr(result, name)[0] == pytest.approx(first_mass, rel=1e-12)
        assert result.error_bound(name) < 1e-12


def test_a_barrier_beyond_floats_is_refused_without_the_exact_step():
    with without_exact_step(), pytest.raises(Inaccurate, match="stationary_distribution"):
        _ = mv.evaluate(reflecting([0.001] * 150 + [0.9] * 350)).stationary_distribution


@pytest.mark.parametrize("seed", SEEDS)
def test_distributions_of_deep_wells_equal_detailed_balance(seed):
    random = np.random.default_rng(seed)
    ups = walks.slopes(random, random.integers(80, 701))
    result, truth = mv.evaluate(reflecting(ups)), walks.stationary_distribution(ups)
    error = walks.largest_error(result.stationary_distribution, truth)
    assert (
        error
        <= walks.exact(result.error_bound("stationary_distribution"))
        <= TOLERANCE * max(truth)
    )


@pytest.mark.parametrize("seed", [*SEEDS, 126])  # a value of 1 beside those of 1e149
def test_elimination_in_double_double_bounds_every_entry(seed):
    random = np.random.default_rng(seed)
    ups = walks.slopes(random, random.integers(80, 240))
    walk = [[(up, 1 - up, random.random())] for up in ups] + [[(0, 0, 1.0)]]
    discount = [1, 0.5, 1 - 2.0**-50][seed % 3]
    balls = mv.evaluate(walks.model(walk, discount)).certify.at(Precision.ENTRYWISE).value
    truth = walks.values(walk, [0] * len(walk), discount)
    for (high, low, radius), true in zip(balls.parts.T, truth, strict=False):
        assert (
            abs(walks.exact(high) + walks.exact(low) - true) <= walks.exact(radius) <= true / 10**22
        )


@pytest.mark.parametrize("left", [False, True])
@pytest.mark.parametrize("seed", range(4))
def test_elimination_in_double_double_fills_in_correctly(seed, left):
    certify = mv.evaluate(mv.examples.garnet(25, 2, 3, seed=seed)).certify
    known = np.random.default_rng(seed).normal(size=25)
    rounded, exact = certify.at(Precision.ENTRYWISE), certify.at(Precision.EXACT)
    balls = rounded.resolvent._entrywise.solve(rounded.numbers.lift(known), left)
    truth = (exact.resolvent.solve_left if left else exact.resolvent.solve)(
        exact.numbers.lift(known)
    )
    high, low, radius = map(exact.numbers.lift, balls.parts)
    assert (abs(high + low - truth) <= radius).all() and balls.radius.max() < 1e-22


@pytest.mark.parametrize("ladder", [nullcontext, without_exact_step])
def test_a_far_reward_keeps_its_digits_at_the_start(ladder):
    walk = [[(0.5, 0.5, 0.0)]] * 599 + [[(0, 0, 1.0)]]
    with ladder():
        found = mv.evaluate(walks.model(walk, 0.9)).expected_return
    truth = walks.values(walk, [0] * 600, 0.9)[0]
    assert truth < fmpq(1, 10**100) and abs(walks.exact(found) - truth) <= TOLERANCE * truth


@pytest.mark.parametrize("states", [3, 600])
def test_a_huge_reward_that_is_not_collected_lifts_no_scale(states):
    # The last state pays 1e30, and so does an action that the policy does not take.
    table = [[[(1.0, s, 1 / 3, False)], [(1.0, s, 1e30, False)]] for s in range(states)]
    table[-1][0] = table[-1][1]
    with without_exact_step():
        result = mv.evaluate(mv.MDP.from_outcomes(table, 0.9, start=0), [0] * states)
        assert result.mean_reward == 1 / 3 and result.error_bound("mean_reward") < 1e-16
        assert result.volatility < 1e-24 and result.error_bound("volatility") < 1e-24


def test_a_start_that_collects_nothing_has_exactly_nothing():
    table = [[[(1.0, s, float(s > 0), False)]] for s in range(600)]
    with only(Precision.STANDARD, Precision.EXTENDED):
        result = mv.evaluate(mv.MDP.from_outcomes(table, 0.9, start=0))
        assert (result.mean_reward, result.volatility, result.error_bound("volatility")) == (
            0,
            0,
            0,
        )


def test_the_exact_step_spends_by_the_length_of_its_numbers():
    numbers = mv.evaluate(mv.examples.chain_walk()).certify.at(Precision.EXACT).numbers
    with budget(1e-3):
        thirds = numbers.lift(np.full(10, Fraction(1, 3)))
        assert (thirds * thirds).sum() == fmpq(10, 9)
        long = numbers.lift(np.full(10, Fraction(2**200_000, 3**100_000)))
        with pytest.raises(OverBudget):
            long + long


def test_true_zeros_of_a_model_of_80_states_and_8000_outcomes_are_zero():
    random = np.random.default_rng(0)
    rows = random.dirichlet(np.ones(50), (80, 1)).repeat(2, axis=1)
    transitions = np.concatenate([rows, np.zeros((80, 2, 30))], axis=2)
    rewards = random.normal(size=(80, 2))
    rewards[0] = rewards[0, 0]
    assert mv.evaluate(mv.MDP(transitions, rewards, 0.9)).advantage[0].tolist() == [0, 0]


def test_a_loop_out_of_reach_does_not_spoil_the_start():
    table = [[[(0.5, 0, -1.0, False), (0.5, 0, -1.0, True)]], [[(1.0, 1, -1.0, False)]]]
    for mdp in (
        mv.MDP.from_outcomes(table, 1, start=0),
        mv.MDP.from_outcomes(table, 1, start=0, exact=True),
    ):
        result = mv.evaluate(mdp)
        assert (result.expected_return, result.total_return_variance) == (-2, 2)
        with pytest.raises(Undefined, match=r"from state 1 .* read expected_return"):
            _ = result.value
        with pytest.raises(Undefined, match="from state 1 "):
            _ = mv.evaluate(mdp.replace(start=1)).expected_return


@pytest.mark.parametrize("discount", [0.9, "9/10"])
def test_no_maximum_picks_an_unavailable_action(discount):
    result = mv.evaluate(mv.MDP([[[1], [0]]], [[-1, 0]], discount, available=[[True, False]]))
    Q = result.action_value
    assert Q.max(1) == pytest.approx(-10) and np.argmax(Q, axis=1) == 0 and (-Q).min() > 0
    assert (Q * result.policy).sum(1) == pytest.approx(-10) and (Q**2 / 4).max() == pytest.approx(
        25
    )
    assert mv.bellman_optimality(result.mdp, Q).max(1) == pytest.approx(-10)
    assert result.occupancy.tolist() == [[1, 0]]


def test_iteration_runs_on_one_blas_thread_and_gives_the_others_back(monkeypatch):
    def counts():
        return [pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"]

    seen, solve = [], krylov.bicgstab
    monkeypatch.setattr(krylov, "bicgstab", lambda *a, **k: seen.append(counts()) or solve(*a, **k))
    with threadpool_limits(2):
        _ = mv.evaluate(mv.examples.garnet(600, 1, 4)).value
        assert set(counts()) == {2}
    assert set(np.ravel(seen)) == {1}


def test_threads_leave_the_precision_of_flint_as_it_was():
    before, inside, release = ctx.prec, threading.Event(), threading.Event()

    def hold():
        with flint_precision(300):
            inside.set()
            release.wait(0.2)

    other = threading.Thread(target=hold)
    other.start()
    inside.wait()
    with flint_precision(400):  # without turns, the other would leave first
        release.set()
        other.join()
        assert ctx.prec == 400
    assert ctx.prec == before


@pytest.mark.parametrize("states", [1, 100, 600])
def test_every_solver_is_for_the_discount_as_given(states):
    table = [
        [[(1.0, (s + 1) % states, reward, False)] for reward in (1.0, 0.5)] for s in range(states)
    ]
    mdp = mv.MDP.from_outcomes(table, Fraction(999_999, 10**6))
    assert mv.evaluate(mdp, [0] * states).value[0] == mv.optimize(mdp).value[0] == 10**6
    iterated = mv.value_iteration(mdp, 1e-7)
    assert abs(iterated.value[0] - 10**6) <= iterated.error_bound


@pytest.mark.parametrize("solve", [mv.evaluate, mv.optimize])
@pytest.mark.parametrize(("states", "up"), [(512, 0.5625), (600, 0.5625), (600, 0.75)])
def test_rewards_that_cancel_over_an_astronomical_episode(solve, states, up):
    """Each step pays its change of state, so the return from s is −s."""
    last = states - 1
    table = [
        [[(up, min(s + 1, last), s < last, False), (1 - up, max(s - 1, 0), -(s > 0), s == 0)]]
        for s in range(states)
    ]
    result = solve(mv.MDP.from_outcomes(table, 1, start=10))
    assert result.expected_return == pytest.approx(-10, rel=1e-12)
    assert result.value == pytest.approx(-np.arange(states), abs=1e-12 * states)
