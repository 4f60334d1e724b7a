"""The Bellman operators and the textbook iterations, with the faults that other libraries have."""

import pickle
from dataclasses import replace
from fractions import Fraction as F
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import mvexact as mv
from mvexact import MDP
from mvexact.errors import Inaccurate, InvalidArgument, LimitExceeded, Undefined
from mvexact.solvers.control import (
    bellman_expectation,
    bellman_optimality,
    mvpi,
    policy_evaluation,
    policy_iteration,
    value_iteration,
)
from tests.solvers.brute_force import random_model

seeds = st.integers(0, 10**6)
solvers = pytest.mark.parametrize("solve", [value_iteration, policy_evaluation])
routes = pytest.mark.parametrize("iterates", [False, True])


def look_ahead(mdp, values):
    """One list for each state, with None for an unavailable action."""
    return [
        [
            sum(p * (r + (0 if ends else mdp.discount * values[t])) for p, t, r, ends in row)
            if row
            else None
            for row in rows
        ]
        for rows in mdp.outcomes
    ]


def best(rows):
    return [max(q for q in row if q is not None) for row in rows]


def mean(rows):
    return [F(sum(filter(None, row)), sum(q is not None for q in row)) for row in rows]


def assert_within_bound(solution, truth, tolerance):
    error = max(abs(F(found) - true) for found, true in zip(solution.value, truth, strict=True))
    assert error <= solution.error_bound <= tolerance


@given(seeds)
def test_operators_equal_their_definitions(seed):
    mdp = random_model(seed)
    values = np.random.default_rng(seed).integers(-9, 0, mdp.n_states).tolist()
    ahead = look_ahead(mdp, values)
    action_values = [[q or 0 for q in row] for row in ahead]
    for model in (mdp, mdp.floating()):
        assert bellman_optimality(model, values).tolist() == best(ahead)
        twice = look_ahead(mdp, best(ahead))  # None, as is masked, where an action is unavailable
        assert bellman_optimality(model, action_values).tolist() == twice
    assert bellman_expectation(mdp, None, values).tolist() == mean(ahead)
    truth = mv.evaluate(mdp).action_value
    assert np.array_equal(bellman_expectation(mdp, None, truth), truth)


def test_only_the_expectation_takes_symbols():
    import sympy

    v, mdp = sympy.Symbol("v"), MDP([[[1.0], [1.0]]], [[0, 1]], 0.5)
    assert sympy.expand(bellman_expectation(mdp, None, [v])[0] - (v + 1) / 2) == 0
    for call in (
        lambda: bellman_optimality(mdp, [v]),
        lambda: policy_evaluation(mdp, [[v, 1 - v]]),
    ):
        with pytest.raises(Undefined, match="symbols"):
            call()
    with pytest.raises(InvalidArgument, match="values has shape"):
        bellman_optimality(mdp, [1, 2])


@given(seeds, st.sampled_from([0, 0.25, 0.75]))
def test_iterates_are_the_plain_ones_and_end_within_the_tolerance(seed, discount):
    mdp = random_model(seed, discount)
    for solve, choose, truth in (
        (value_iteration, best, mv.optimize(mdp).value),
        (policy_evaluation, mean, mv.evaluate(mdp).value),
    ):
        run = solve(mdp, tolerance=0.01, iterates=True, initial_values=[5] * mdp.n_states)
        assert run.iterates[0].tolist() == [5] * mdp.n_states
        for before, after in pairwise(run.iterates):
            assert after.tolist() == choose(look_ahead(mdp, before))
        for found in (run, solve(mdp.floating(), tolerance=0.01, iterates=True)):
            assert_within_bound(found, truth, 0.01)
            assert (truth - mv.evaluate(mdp, found.policy).value).max() <= 0.02


@solvers
@routes
@pytest.mark.parametrize(
    ("transitions", "rewards", "discount"),
    [
        pytest.param([[[0.5, 0.5]], [[0.25, 0.75]]], [0, 2], 0.9, id="the policy settles early"),
        pytest.param([[[1.0]]], [1], 0.99, id="many steps"),
        pytest.param([[[0, 1.0]], [[1.0, 0]]], [-1, -1], 0.9, id="negative values"),
        pytest.param([[[1.0]]], [1], 0.25, id="rounding"),
        pytest.param([[[0, 1.0]], [[0, 1.0]]], [-1, 0], 1, id="singular at discount 1"),
    ],
)
def test_known_faults(solve, iterates, transitions, rewards, discount):
    mdp = MDP(transitions, rewards, discount)
    truth = mv.evaluate(mdp.exact(literal=True)).value
    tolerance = 1e-15 if discount == 0.25 else 1e-8
    assert_within_bound(solve(mdp, tolerance=tolerance, iterates=iterates), truth, tolerance)


@solvers
def test_a_cap_is_never_silent(solve):
    mdp = MDP([[[1.0]]], [1], 0.999)
    assert solve(mdp, max_iterations=250).value[0] == pytest.approx(1000, abs=1e-8)
    with pytest.raises(LimitExceeded, match="after 250 steps"):
        solve(mdp, iterates=True, max_iterations=250)


@solvers
@routes
def test_what_cannot_be_had_is_refused(solve, iterates):
    with pytest.raises(Inaccurate, match="larger tolerance"):
        solve(MDP([[[1.0]]], [1], 0.25), tolerance=1e-20, iterates=iterates)
    with pytest.raises(Undefined, match="'pit'"):
        solve(MDP([[[1.0]]], [-1], 1, states=["pit"]), iterates=iterates)


def test_plain_iterates_that_settle_on_a_wrong_value_are_refused():
    borrow = [[[(1, 0, 0, False)], [(1, 1, 1, False)]], [[(1, 1, -2, True)], []]]
    mdp = MDP.from_outcomes(borrow, 1)
    assert value_iteration(mdp).value.tolist() == [0, -2]
    with pytest.raises(LimitExceeded, match="need not converge"):
        value_iteration(mdp, iterates=True)


def large_models():
    grid, random = mv.examples.slippery_grid(30).table, mv.examples.garnet(800).table
    states = np.arange(900).repeat(12)
    yield "mixing", random, 0.99
    yield "hostile discount", replace(random, reward=random.reward * 1e-9), 1 - 1e-12
    yield "rarely ending", replace(random, terminated=random.next_state == 0), 0.999
    yield "unavailable", replace(random, reward=-random.reward).select(random.pairs % 3 > 0), 0.9
    yield "one goal", grid, 0.99
    yield "ending at a goal", replace(grid, terminated=states == 465), 0.9999
    yield "many goals", replace(grid, reward=np.sin(states**2)), 0.9999


@pytest.mark.parametrize("name", [name for name, *_ in large_models()])
def test_sweeps_keep_their_guarantee(name):
    table, discount = next(rest for each, *rest in large_models() if each == name)
    mdp = MDP.from_outcomes(table, discount)
    truth = policy_iteration(mdp).value  # takes no sweeps
    size = np.abs(truth).max()
    assert np.abs(mv.optimize(mdp).value - truth).max() <= 1e-12 * size
    for tolerance in (1, 1e-3, 1e-8):
        found = value_iteration(mdp, tolerance)
        assert np.abs(found.value - truth).max() - 1e-12 * size <= found.error_bound <= tolerance
        assert (truth - mv.evaluate(mdp, found.policy).value).max() <= 2 * tolerance


def test_threads_change_nothing(monkeypatch, set_threads):
    from mvexact.linalg.floating import sweeps

    mdp = mv.examples.garnet(800)
    alone = value_iteration(mdp).value
    monkeypatch.setattr(sweeps, "_OUTCOMES_PER_THREAD", 1)
    set_threads(3)
    assert np.array_equal(value_iteration(mdp).value, alone)


@given(seeds)
def test_policy_iteration_is_greedy_at_each_step_and_keeps_ties(seed):
    mdp = random_model(seed)
    run = policy_iteration(mdp, iterates=True)
    assert np.array_equal(run.iterates[0].policy, mv.evaluate(mdp).policy)
    assert np.array_equal(run.iterates[-1].policy, run.policy)
    for index, (before, after) in enumerate(pairwise([*run.iterates, run])):
        ahead = look_ahead(mdp, before.value)
        for row, top, old, new in zip(ahead, best(ahead), before.policy, after.policy, strict=True):
            assert row[new.argmax()] == top
            if index and row[old.argmax()] == top:
                assert new.argmax() == old.argmax()


@given(seeds)
def test_mvpi_climbs_to_a_fixed_point(seed):
    mdp = random_model(seed)
    run = mvpi(mdp, None, 2, iterates=True)
    for before, after in pairwise(run.iterates):
        assert (
            after.objective - before.objective >= 2 * (after.mean_reward - before.mean_reward) ** 2
        )
    assert run.transformed_advantage.max() == 0
    assert run.objective <= mv.optimize(mdp, 2).objective
    assert mvpi(mdp.floating(), run.policy, 2).objective == pytest.approx(run.objective, abs=1e-12)


def test_results_pickle_and_print_briefly():
    mdp = mv.examples.forest()
    run = pickle.loads(pickle.dumps(policy_iteration(mdp, iterates=True)))
    assert np.array_equal(run.iterates[-1].value, run.value)
    assert policy_iteration(mdp).iterates is None
    solution = pickle.loads(pickle.dumps(value_iteration(mdp, iterates=True)))
    assert repr(solution).startswith("<Solution: 3 values ±")
