"""The examples give the values that are in print."""

from collections import Counter
from fractions import Fraction

import numpy as np
import pytest
import sympy
from scipy.stats import chisquare

import mvexact as mv
from mvexact import examples
from mvexact.errors import InvalidArgument, LimitExceeded

each_example = pytest.mark.parametrize("build", examples.EXAMPLES.values(), ids=examples.EXAMPLES)


def optimal_value(mdp):
    value = np.zeros(mdp.n_states)
    for _ in range(1000):
        value = (mdp.expected_rewards + mdp.discount * mdp.transitions @ value).max(axis=1)
    return value


@each_example
def test_the_float_and_the_exact_example_are_one_model(build):
    floating, exact = build(discount="1/2"), build(discount=0.5, exact=True)
    assert (floating.system.value, exact.system.value) == ("float", "exact")
    # Blackjack's denominators, up to 13¹⁰, are more than floats can give back.
    assert floating.exact() == exact or build is examples.blackjack
    assert exact.floating() == floating


@each_example
def test_a_symbolic_discount_makes_a_symbolic_model(build):
    mdp = build(discount=sympy.Symbol("gamma"))
    assert mdp.system.value == "symbolic"
    assert (mdp.table.probability == build(exact=True).table.probability).all()


def test_gridworld():
    grid = examples.gridworld()
    assert mv.evaluate(grid).value[:5].round(1).tolist() == [3.3, 8.8, 4.4, 5.3, 1.5]
    best = optimal_value(grid)
    assert best[:5].round(1).tolist() == [22.0, 24.4, 22.0, 19.4, 17.5]
    assert best[grid.states.index((0, 1))] == pytest.approx(1000000 / 40951, rel=1e-13)


def test_puterman():
    gamma = sympy.Symbol("gamma")
    value = mv.evaluate(examples.puterman(discount=gamma), [0, 0]).value
    printed = (10 - 11 * gamma) / ((2 - gamma) * (1 - gamma)), -1 / (1 - gamma)
    assert [sympy.cancel(a - b) for a, b in zip(value, printed, strict=True)] == [0, 0]
    tie = examples.puterman(discount="10/11", exact=True)
    assert mv.evaluate(tie, [0, 0]).value[0] == mv.evaluate(tie, [1, 0]).value[0]


def test_forest():
    assert optimal_value(examples.forest()) == pytest.approx([74.6496, 78.1056, 82.1056], rel=1e-13)


def test_forest_is_the_toolboxs():
    transitions, rewards = pytest.importorskip("mdptoolbox.example").forest(S=6, p=0.25)
    theirs, ours = mv.from_mdptoolbox(transitions, rewards, 0.96), examples.forest(6, 0.25)
    assert ours.outcomes == theirs.outcomes


def test_boyans_features_hold_its_values():
    value = mv.evaluate(examples.boyan(exact=True)).value.tolist()
    assert value == [-2 * state for state in range(13)]
    assert (examples.boyan_features() @ [-24, -16, -8, 0]).tolist() == value


def test_bairds_off_policy_update_is_unstable():
    mdp, features, policies = examples.baird(), examples.baird_features(), examples.baird_policies()
    weights = mv.evaluate(mdp, policies.behaviour).stationary_distribution
    assert weights == pytest.approx(np.full(7, 1 / 7))
    assert (features @ [1, 1, 1, 1, 1, 1, 10, 1]).tolist() == [3] * 6 + [12]
    chain = np.einsum("sa,sat->st", policies.target, mdp.transitions)
    update = features.T * weights @ (mdp.discount * chain @ features - features)
    assert np.linalg.eigvals(update).real.max() > 0.2


@pytest.mark.parametrize(
    ("rewards", "mean_reward", "volatility"), [("A", 0.986147, 33.49590), ("B", 1.159006, 32.32844)]
)
def test_chain_walk_under_its_risk_neutral_optimum(rewards, mean_reward, volatility):
    right_of_centre = [0, 1, 0, 0, 0, 0, 0]
    policy = [1 - action for action in reversed(right_of_centre)] + [0] + right_of_centre
    result = mv.evaluate(examples.chain_walk(rewards), policy)
    assert (round(result.mean_reward, 6), round(result.volatility, 5)) == (mean_reward, volatility)


def test_chain_walk_features():
    features = examples.chain_walk_features()
    assert features[1].tolist() == pytest.approx(np.exp([0, -1 / 36, -1, -169 / 36]))


def test_inventory_outcomes():
    quarter = Fraction(1, 4)
    assert examples.inventory(2, exact=True).outcomes[1] == [
        [(quarter, 1, -1, False), (3 * quarter, 0, 6, False)],
        [(quarter, 2, -7, False), (2 * quarter, 1, 0, False), (quarter, 0, 7, False)],
        [],
    ]


def test_slippery_grid_veers_sideways_and_stops_at_walls():
    grid = examples.slippery_grid(3)
    up, right = grid.actions.index("up"), grid.actions.index("right")
    assert grid.transitions[4, up].tolist() == [0, 0.8, 0, 0.1, 0, 0.1, 0, 0, 0]
    assert grid.transitions[2, right].tolist() == [0, 0, 0.9, 0, 0, 0.1, 0, 0, 0]
    assert grid.expected_rewards[:, up].tolist() == [-1] * 8 + [10]


@pytest.mark.parametrize(("states", "successors"), [(1, 1), (7, 7), (50, 3), (300, 200)])
def test_garnet_has_distinct_successors_and_follows_its_seed(states, successors):
    mdp = examples.garnet(states, 2, successors, seed=3)
    assert (np.count_nonzero(mdp.transitions, axis=2) == successors).all()
    assert mdp == examples.garnet(states, 2, successors, seed=3)
    assert mdp != examples.garnet(states, 2, successors, seed=4)


def test_garnet_draws_every_set_of_successors_evenly():
    rows = examples.garnet(6, 2000, 3).table.next_state.reshape(-1, 3)
    counts = Counter(map(tuple, rows.tolist()))
    assert len(counts) == 20
    assert chisquare(list(counts.values())).pvalue > 1e-4  # the false-alarm rate


@pytest.mark.parametrize(
    ("build", "error", "message"),
    [
        (lambda: examples.chain_walk("C"), InvalidArgument, "choose one of A, B"),
        (lambda: examples.garnet(3, 2, 4), InvalidArgument, "successors is 4"),
        (lambda: examples.garnet(seed=-1), InvalidArgument, "seed is -1"),
        (lambda: examples.forest(fire=2), InvalidArgument, "fire is 2"),
        (lambda: examples.garnet(10**12), LimitExceeded, "limits"),
        (lambda: examples.slippery_grid(10**6), LimitExceeded, "limits"),
        (lambda: examples.inventory(10**6), LimitExceeded, "limit is 200"),
    ],
)
def test_bad_arguments(build, error, message):
    with pytest.raises(error, match=message):
        build()
