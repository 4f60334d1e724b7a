"""Classes, periods and first passages, against matrix powers, closed forms, QuantEcon and Storm."""

import math
import pickle
from fractions import Fraction as F
from random import Random

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from scipy.sparse import csr_array

from mvexact import MDP, evaluate
from mvexact.errors import InvalidArgument
from mvexact.solvers.chains import chain_structure, hitting
from tests.solvers.brute_force import idle_states, random_model, solve

seeds = st.integers(0, 10**6)


def sparse_chain(seed, ending=0.0):
    """Few steps a state, so that periods and several classes are common."""
    random = Random(seed)
    size = random.randint(1, 9)

    def row():
        shares = random.choice([[4], [4], [4], [1, 3], [2, 2]])
        return [(F(p, 4), random.randrange(size), 1, random.random() < ending) for p in shares]

    return MDP.from_outcomes([[row()] for _ in range(size)], random.choice([0, F(1, 2), 1]))


def walk(states, up, exact=False):
    """The gambler's ruin, absorbed at both ends."""
    rows = [[[(up, s + 1, 0), (1 - up, s - 1, 0)]] for s in range(1, states - 1)]
    rows = [[[(1, 0, 0)]], *rows, [[(1, states - 1, 0)]]]
    return evaluate(MDP.from_outcomes(rows, 1, start=1, exact=exact))


@given(seeds, st.sampled_from([0, 0.1]))
def test_classes_and_periods_equal_those_of_matrix_powers(seed, ending):
    mdp = sparse_chain(seed, ending)
    step, size = (mdp.transitions[:, 0] != 0).astype(int), mdp.n_states
    powers = [np.linalg.matrix_power(step, n) > 0 for n in range(1, 3 * size + 1)]
    reach, ends = np.any(powers, axis=0) | np.eye(size, dtype=bool), mdp.termination[:, 0] != 0
    recurrent = [s for s in range(size) if reach[reach[s], s].all() and not ends[reach[s]].any()]
    classes = sorted({tuple(np.flatnonzero(reach[s]).tolist()) for s in recurrent})
    returns = [[n for n, power in enumerate(powers, 1) if power[c[0], c[0]]] for c in classes]
    for model in mdp, mdp.floating():
        found = chain_structure(evaluate(model))
        assert found.recurrent_classes == tuple(classes)
        assert found.periods == tuple(math.gcd(*lengths) for lengths in returns)
        assert found.transient_states == tuple(s for s in range(size) if s not in recurrent)
        assert found.can_terminate == ends.any()


def test_classes_and_periods_equal_quantecons():
    quantecon = pytest.importorskip("quantecon")
    periods = set()
    for seed in range(60):
        mdp = sparse_chain(seed).floating()
        matrix, found = mdp.transitions[:, 0], chain_structure(evaluate(mdp))
        classes = sorted(map(tuple, quantecon.MarkovChain(matrix).recurrent_classes))
        assert list(found.recurrent_classes) == classes
        for members, period in zip(classes, found.periods, strict=True):
            assert quantecon.MarkovChain(matrix[np.ix_(members, members)]).period == period
        periods.update(found.periods)
    assert periods >= {1, 2, 3}


def test_only_the_actions_that_are_played_count_however_rarely():
    stay_or_swap = [[[1.0, 0], [0, 1]], [[0, 1], [1, 0]]]
    mdp = MDP(stay_or_swap, [0, 0], 0.9, states=["x", (1, 2)])
    assert chain_structure(evaluate(mdp, [0, 0])).recurrent_classes == (("x",), ((1, 2),))
    assert chain_structure(evaluate(mdp, [1, 1])).periods == (2,)
    assert chain_structure(evaluate(mdp, [[1e-300, 1], [0, 1]])).periods == (1,)


def first_passage(mdp, policy, targets, termination):
    """By dense elimination in fractions, on a chain with a state for a hit and one for a miss."""
    size = mdp.n_states
    hit, miss = size, size + 1
    P = np.full((size + 2, size + 2), F(0))
    for s in set(range(size)) - set(targets):
        for chance, row in zip(policy[s], mdp.outcomes[s], strict=True):
            for p, t, _, ends in row:
                wins = t in targets or (ends and termination)
                P[s, hit if wins else miss if ends else t] += chance * p
    live = np.linalg.matrix_power(np.eye(size + 2) + (P != 0), size + 2)[:, hit] > 0
    system = np.eye(size + 2, dtype=int) - P * live[:, None]
    chances = solve(system.tolist(), [F(s == hit) for s in range(size + 2)])
    times = solve(system.tolist(), [F(s != hit) for s in range(size + 2)])
    pairs = [
        (1, 0) if s in targets else (chances[s], times[s] if chances[s] == 1 else math.inf)
        for s in range(size)
    ]
    return map(list, zip(*pairs, strict=True))


def assert_within_bound(found, name, truth):
    for value, true in zip(np.ravel(getattr(found, name)), np.ravel(truth), strict=True):
        assert value == true or abs(F(value) - true) <= found.error_bound(name) < 1e-13


def check_first_passages(seed, termination):
    random = Random(seed)
    mdp = random.choice([random_model(seed, states=5), sparse_chain(seed, 0.1)])
    policy = mdp.available * np.array([[F(random.randint(0, 1), 4)] for _ in mdp.states])
    policy[np.arange(mdp.n_states), mdp.available.argmax(axis=1)] += 1 - policy.sum(axis=1)
    targets = random.choices(mdp.states, k=random.randint(1 - termination, 2))
    idle = idle_states(mdp) if termination else []
    chances, times = first_passage(mdp, policy, targets + idle, termination)
    exact, floats = (
        hitting(evaluate(model, policy), targets, termination=termination)
        for model in (mdp, mdp.floating())
    )
    assert (exact.probability.tolist(), exact.mean_time.tolist()) == (chances, times)
    assert exact.probability_from_start == mdp.initial @ chances
    assert exact.mean_time_from_start == sum(
        p * t for p, t in zip(mdp.initial, times, strict=True) if p
    )
    for name in "probability", "mean_time", "probability_from_start", "mean_time_from_start":
        assert_within_bound(floats, name, np.array(getattr(exact, name), dtype=object))
    assert [p in (0, 1) for p in floats.probability] == [p in (0, 1) for p in chances]


@given(seeds, st.booleans())
@example(264418, True)  # a state only stays and pays 0, which is an end
def test_first_passages_equal_dense_elimination(seed, termination):
    check_first_passages(seed, termination)


@pytest.mark.usefixtures("sparse_routes")
class TestOnSparseRoutes:
    @pytest.mark.parametrize("seed", range(30))
    def test_first_passages_equal_dense_elimination(self, seed):
        check_first_passages(seed, seed % 3 == 0)


def test_a_long_fair_walk_has_its_closed_forms():
    size = 20_000
    result, states = walk(size + 1, 0.5), np.arange(size + 1)
    top, either = hitting(result, size), hitting(result, [0, size])
    assert np.abs(top.probability - states / size).max() <= top.error_bound("probability") + 1e-16
    assert np.abs(either.mean_time - states * (size - states)).max() <= 1e-12 * size**2 / 4
    assert np.isinf(top.mean_time[:-1]).all() and top.mean_time[-1] == 0
    assert (either.probability == 1).all()


@pytest.mark.parametrize("size", [60, 600])
def test_a_rare_hit_keeps_its_digits(size):
    found = hitting(walk(size + 1, 0.375), [size])
    truth = (F(5, 3) - 1) / (F(5, 3) ** size - 1)
    bound = found.error_bound("probability_from_start")
    assert abs(F(found.probability_from_start) - truth) <= bound <= 1e-12 * truth


def test_a_miss_too_rare_for_floats_still_makes_the_time_infinite():
    moves = [[[0, 1.0, 1e-200]], [[0, 1, 0]], [[0, 0, 1]]]
    found = hitting(evaluate(MDP(moves, [0, 0, 0], 0.5, start=0)), [1])
    assert (found.probability[0], found.mean_time[0]) == (1, math.inf)


def test_symbols():
    import sympy

    p = sympy.Symbol("p", positive=True)
    result = walk(4, p, exact=None)
    top, either = hitting(result, [3]), hitting(result, [0, 3])
    assert sympy.cancel(top.probability[1] - p**2 / (1 - p + p**2)) == 0
    assert sympy.cancel(either.mean_time_from_start - (1 + p) / (1 - p + p**2)) == 0
    assert top.mean_time[1] is top.mean_time_from_start is sympy.oo
    assert chain_structure(result).recurrent_classes == ((0,), (3,))


def test_an_outcome_that_terminates_in_a_target_hits_it():
    pytest.importorskip("gymnasium")
    from mvexact import from_gymnasium, optimize

    best = optimize(from_gymnasium("FrozenLake-v1", discount=1, exact=True))
    assert hitting(best, [15]).probability_from_start == F(14, 17)
    assert hitting(best, [5, 7, 11, 12]).probability_from_start == F(3, 17)
    assert (
        hitting(best, termination=True).mean_time[0]
        == (hitting(best, [5, 7, 11, 12, 15]).mean_time[0])
    )
    assert chain_structure(best).recurrent_classes == ()


def test_hitting_equals_storms_reachability():
    pytest.importorskip("stormpy")
    from benchmarks.storm import StormChain

    random, size = np.random.default_rng(0), 700
    rows = np.arange(size).repeat(3)
    P = csr_array((np.tile([0.5, 0.25, 0.25], size), (rows, random.integers(0, size, 3 * size))))
    P.resize(size, size)
    result, is_other = evaluate(MDP(P, np.zeros(size), 0.5)), np.arange(size) >= 20
    # Storm's reward until the rows that were emptied is the time; paid on entry, the chance.
    stopped = csr_array(P * is_other[:, None])
    for rewards, found in (
        (is_other * 1.0, hitting(result, range(20)).mean_time),
        (np.arange(size) < 5, hitting(evaluate(absorbing(P, is_other)), range(5)).probability),
    ):
        storm = StormChain(stopped, rewards, 1.0)
        truth = [entry.value for entry in storm.entries(storm.check())]
        assert np.allclose(found, truth, rtol=1e-5, atol=0)


def absorbing(P, moving):
    rows = np.where(moving[:, None], P.toarray(), np.eye(len(moving)))
    return MDP(csr_array(rows), np.zeros(len(moving)), 1)


def test_targets_go_by_label():
    ring = np.roll(np.eye(3), 1, axis=1)[:, None]
    result = evaluate(MDP(ring, [1, 1, 1], 1, states=[2, "home", (2, "home")]))
    for targets, times in (
        ([2], [0, 2, 1]),
        (np.array([2]), [0, 2, 1]),
        ("home", [1, 0, 2]),
        ((2, "home"), [2, 1, 0]),
        ({2, "home"}, [0, 0, 1]),
    ):
        assert hitting(result, targets).mean_time.tolist() == times
    found = hitting(result, "home")
    assert not found.mean_time.flags.writeable
    assert pickle.loads(pickle.dumps(found)).mean_time.tolist() == [1, 0, 2]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda result: hitting(result, []), "targets is empty"),
        (lambda result: hitting(result, [7]), r"a target is 7, but the labels are \{0, 1, 2\}"),
        (lambda result: hitting(result, [[0, 1]]), r"a target is \[0, 1\]"),
        (lambda result: hitting(result, np.arange(3) > 1), "not a mask"),
        (lambda result: hitting(result, {0: False, 2: True}), "not a mask"),
        (lambda result: hitting(result, [0]).error_bound("value"), "choose one of probability"),
        (lambda result: hitting(result.mdp, [0]), "pass evaluate"),
        (lambda result: chain_structure(evaluate(result.mdp, [result.policy])), "batch"),
    ],
)
def test_refusals_say_why(call, message):
    with pytest.raises(InvalidArgument, match=message):
        call(walk(3, 0.5))


@pytest.mark.parametrize("start", [0, 1])
def test_a_state_that_stays_and_pays_has_not_ended(start):
    mdp = MDP.from_outcomes([[[(1, 1, 0, True)]], [[(1, 1, 1, False)]]], "1/2", start=start)
    assert hitting(evaluate(mdp), termination=True).mean_time.tolist() == [1, np.inf]
