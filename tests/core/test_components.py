"""The solver by components: its balls hold the exact optimum, and the value of its own policy."""

import random
from collections import Counter
from fractions import Fraction

import numpy as np
import pytest

import mvexact as mv
from mvexact.core import decomposition, optimality
from mvexact.core.decomposition import solve_by_components
from mvexact.core.endings import Endings
from mvexact.core.planning import DiscountedPlanner
from mvexact.core.process import Process
from mvexact.core.signals import REWARD
from mvexact.core.total_planning import TotalPlanner
from mvexact.errors import Undefined
from mvexact.linalg import graphs
from mvexact.linalg.floating import transitions
from mvexact.linalg.floating.components import optimum, schedule
from mvexact.linalg.interface import Precision
from mvexact.model.table import OutcomeTable


@pytest.fixture(autouse=True)
def every_model_is_sparse(monkeypatch):
    monkeypatch.setattr(transitions, "ALWAYS_DENSE_STATES", 0)
    monkeypatch.setattr(transitions, "DENSE_FILL", float("inf"))


@pytest.fixture
def seeds(request):
    return range(3000 if request.config.getoption("--campaign") else 100)


def layered_model(seed):
    """Components of all sizes, with ties, free cycles, self-loops and rare steps."""
    draw = random.Random(seed)
    states, reach = draw.choice([(4, 4), (12, 2), (12, 12), (30, 3), (70, 3), (60, 60)])
    rewards = draw.choice([[0], [0, 0, 0, -1], [-1, -0.1, -3], [1, 0.3, -2], [0, 0, 1e-9]])
    weights = draw.choice([[1], [1, 2, 3], [1, 1, 1, 1e-7], [1, 1, 1, 1, 1e-30]])
    ending, back = draw.choice([0.03, 0.2]), draw.choice([0, 1, reach])
    signs = draw.choice([[1], [1], [1], [1, 1, -1]])

    def row(state):
        masses = [draw.choice(weights) for _ in range(draw.choice([1, 1, 2, 3]))]
        paid, outcomes = draw.choice(rewards), []
        for mass in masses:
            to = max(state + draw.randint(-back, reach), 0)
            ends = to >= states or draw.random() < ending
            prize = draw.choice([0, 1, 1, -0.5]) if ends and rewards == [0] else paid
            prize *= draw.choice(signs)
            outcomes.append((mass / sum(masses), to % states, float(prize), ends))
        return outcomes

    table = [
        [row(s) if a == 0 or draw.random() < 0.7 else [] for a in range(3)] for s in range(states)
    ]
    return mv.MDP.from_outcomes(table, draw.choice([1, 1, 1, 0.9, 1 - 2.0**-30]), start=0)


def distances(balls, truth):
    high, low, _ = (map(Fraction, part) for part in balls.parts.tolist())
    return [abs(a + b - true) for a, b, true in zip(high, low, truth, strict=False)]


def whole_model_optimum(exact):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(decomposition, "SWEEP_STATES", float("inf"))
        return mv.optimize(exact).value


@pytest.mark.parametrize("proposes", [True, False])
def test_in_fractions_it_finds_the_optimum_and_a_policy_that_has_it(seeds, proposes, monkeypatch):
    """Without a proposal, it starts from actions that merely end."""
    monkeypatch.setattr(decomposition, "SWEEP_STATES", 0)
    if not proposes:
        monkeypatch.setattr(decomposition, "_solve_in_floats", merely_ending)
    solved = defined = 0
    for seed in seeds[::2]:
        exact = layered_model(seed).exact(literal=True)
        process = Process.of(exact)
        try:
            best = whole_model_optimum(exact).tolist()
        except Undefined:
            with pytest.raises(Undefined):
                _ = mv.optimize(exact).value
            continue
        defined += 1
        if found := solve_by_components(process, process.mean_of(REWARD), Precision.EXACT, None):
            solved += 1
            assert process.numbers.export(found[0])[: exact.n_states].tolist() == best, seed
            assert mv.evaluate(exact, found[1][: exact.n_states]).value.tolist() == best, seed
    assert solved > 0.9 * defined > 0.25 * len(seeds)


def merely_ending(process, rewards, *_):
    actions = Endings(process).policy if process.mdp.discount == 1 else np.zeros(process.size, int)
    return rewards[:, 0] * 0, actions


def test_the_balls_hold_the_optimum_and_the_policys_value(seeds):
    solved = defined = 0
    for seed in seeds:
        mdp = layered_model(seed)
        process, exact = Process.of(mdp), mdp.exact(literal=True)
        precision, slack = (
            [Precision.STANDARD, Precision.EXTENDED][seed % 2],
            1e-3 * (seed % 3 == 0),
        )
        found = solve_by_components(process, process.mean_of(REWARD), precision, None, slack=slack)
        try:
            best = whole_model_optimum(exact)
        except Undefined:
            assert found is None, seed
            continue
        defined += 1
        if found is not None:
            solved += 1
            values, actions = found
            for truth in best, mv.evaluate(exact, actions[: mdp.n_states]).value:
                assert np.all(distances(values, truth) <= values.radius[: mdp.n_states]), seed
    assert solved > 0.9 * defined > 0.5 * len(seeds)


def test_components_that_are_solved_as_models_of_their_own_keep_the_guarantee(seeds, monkeypatch):
    """Two in three components with a cycle count as hard."""
    build, parts = optimum.ComponentSolver.__init__, []

    def with_hard_ones(solver, *arguments):
        build(solver, *arguments)
        solver._is_hard = np.arange(len(solver._is_hard)) % 3 > 0
        solver.is_nearly_one_component = False

    def recorded(*arguments, solve=decomposition._solve_as_part):
        parts.append(arguments)
        return solve(*arguments)

    monkeypatch.setattr(optimum.ComponentSolver, "__init__", with_hard_ones)
    monkeypatch.setattr(decomposition, "_solve_as_part", recorded)
    monkeypatch.setattr(optimality, "SWEEP_STATES", 0)
    with_parts = Counter()
    for seed in seeds:
        mdp = layered_model(seed).replace(discount=[0.5, 0.999, 1, 1, 1][seed % 5])
        process, exact, _ = Process.of(mdp), mdp.exact(literal=True), parts.clear()
        kind = TotalPlanner if mdp.discount == 1 else DiscountedPlanner
        solve_part = kind(mdp, Precision.STANDARD, 1e-12).solve_part
        rewards = process.mean_of(REWARD)
        found = solve_by_components(process, rewards, Precision.STANDARD, None, solve_part)
        if found is None:
            assert mdp.discount == 1, seed
            continue
        with_parts[kind] += bool(parts)
        (values, actions), best = found, whole_model_optimum(exact)
        for truth in best, mv.evaluate(exact, actions[: mdp.n_states]).value:
            assert np.all(distances(values, truth) <= values.radius[: mdp.n_states]), seed
        if mdp.discount < 1:
            loose = mv.value_iteration(mdp, 1e-2)
            assert abs([*map(Fraction, loose.value)] - best).max() <= loose.error_bound, seed
            assert max(best - mv.evaluate(exact, loose.policy).value) <= 2 * loose.error_bound, seed
    assert min(with_parts[TotalPlanner], with_parts[DiscountedPlanner]) > len(seeds) / 10


def test_the_number_of_cores_changes_no_digit(seeds, monkeypatch, set_threads):
    monkeypatch.setattr(schedule, "_WORTH_THREADS", 0)
    monkeypatch.setattr(schedule, "_WORTH_A_THREAD", 1)
    shared = 0
    for seed in seeds:
        results = []
        for threads in 1, 3:
            set_threads(threads)
            process = Process.of(side_by_side([layered_model(seed + k) for k in range(5)]))
            found = solve_by_components(process, process.mean_of(REWARD), Precision.STANDARD, None)
            results.append(found and (found[0].balls.tobytes(), found[1].tobytes()))
        assert results[0] == results[1], seed
        solver = process.mdp.derived.get(optimum.ComponentSolver)
        shared += bool(found) and max(map(len, solver._phases)) > 1
    assert shared > len(seeds) / 4


def side_by_side(models):
    """One model in which each of these ends by going on to the first one's states, but that one."""
    tables, firsts = [each.table for each in models], np.cumsum([0] + [m.n_states for m in models])
    columns = [
        (
            table.origins + first,
            table.pairs % 3,
            table.probability,
            np.where(table.terminated, table.next_state % firsts[1], table.next_state + first),
            table.reward,
            table.terminated & (first == 0),
        )
        for table, first in zip(tables, firsts, strict=False)
    ]
    table = OutcomeTable.from_rows(
        (int(firsts[-1]), 3), *map(np.concatenate, zip(*columns, strict=True))
    )
    return mv.MDP.from_outcomes(table, min(models[0].discount, models[1].discount))


def test_a_hard_component_leaves_the_rest_to_be_solved_in_order():
    """A grid that fills in under elimination, behind a corridor with more outcomes than it has."""
    grid, length = mv.examples.slippery_grid(120, discount=0.99), 200_000
    table, size = grid.table, grid.n_states
    corridor = np.arange(size, size + length)
    rows = (
        (table.origins, corridor),
        (table.pairs % 4, np.zeros(length, int)),
        (table.probability, np.ones(length)),
        (table.next_state, np.where(corridor == size, size // 2, corridor - 1)),
        (table.reward, np.zeros(length)),
        (table.terminated, np.zeros(length, bool)),
    )
    whole = OutcomeTable.from_rows((size + length, 4), *map(np.concatenate, rows))
    best, alone = mv.optimize(mdp := mv.MDP.from_outcomes(whole, 0.99)), mv.optimize(grid).value
    assert Process.of(mdp).mdp.derived[optimum.ComponentSolver]._is_hard.sum() == 1
    assert best.value[:size] == pytest.approx(alone, abs=1e-12 * abs(alone).max(), rel=0)
    # Far below the largest value, which sweeps of the whole model would not resolve.
    far = alone[size // 2] * 0.99 ** np.arange(1.0, 20_001)
    assert best.value[size : size + 20_000] == pytest.approx(far, rel=1e-11, abs=0)


def test_components_come_before_those_that_lead_to_them(seeds):
    from scipy.sparse import csr_array
    from scipy.sparse.csgraph import connected_components

    for seed in seeds:
        draw = np.random.default_rng(seed)
        graph = csr_array(draw.random((40, 40)) < draw.choice([0.01, 0.03, 0.06]))
        labels, order, bounds = graphs.Components.of(graph.indptr, graph.indices)
        theirs = connected_components(graph, connection="strong")[1]
        assert np.array_equal(labels[:, None] == labels, theirs[:, None] == theirs)
        assert np.array_equal(labels[order], np.arange(len(bounds) - 1).repeat(np.diff(bounds)))
        sources, targets = graph.nonzero()
        assert (labels[sources] >= labels[targets]).all()


def test_a_long_queue_at_discount_1_and_a_loose_tolerance():
    """Served at 5/8 against arrivals at 3/8, each place in the queue takes 4 steps to clear."""
    states, state = 50_000, np.arange(50_000)
    moves = np.repeat(state, 4), np.tile([0, 0, 1, 1], states)
    successors = (state[:, None] + [1, -1, 1, -1]).ravel()
    table = OutcomeTable.from_rows(
        (states, 2),
        *moves,
        np.tile([0.375, 0.625, 0.4375, 0.5625], states),
        successors.clip(0, states - 1),
        np.full(4 * states, -1.0),
        successors < 0,
    )
    mdp, truth = mv.MDP.from_outcomes(table, 1), -4.0 * (state[:40_000] + 1)
    assert np.array_equal(mv.optimize(mdp).value[:40_000], truth)
    loose = mv.value_iteration(mdp, tolerance=1e-3)
    assert abs(loose.value[:40_000] - truth).max() <= loose.error_bound <= 1e-3
