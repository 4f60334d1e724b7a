"""The shortcuts over long horizons, against every step taken in 60-digit decimals."""

import math
from decimal import Decimal, localcontext

import numpy as np
import pytest

import mvexact as mv
from mvexact.core import horizon
from mvexact.core.horizon_planning import HorizonPlanner
from mvexact.linalg.floating import transitions
from verify.test_criteria import random_model

decimals = np.frompyfunc(Decimal, 1, 1)


@pytest.fixture(autouse=True)
def sixty_digits():
    with localcontext(prec=60):
        yield


class Steps:
    """A float model as arrays of decimals, with termination as a last state."""

    def __init__(self, mdp):
        self.discount, size = Decimal(mdp.discount), mdp.n_states + 1
        self.paid = np.full((3, size, mdp.n_actions, size), Decimal(0))  # E[Rᵏ; s']
        self.paid[0, -1, :, -1] = 1
        for state, action in np.argwhere(mdp.available):
            outcomes = mdp.outcomes[state][action]
            total = sum(Decimal(each[0]) for each in outcomes)
            for chance, after, reward, ends in outcomes:
                powers = np.array([1, Decimal(reward), Decimal(reward) ** 2])
                after = -1 if ends else after
                self.paid[:, state, action, after] += powers * Decimal(chance) / total
        self.available = np.vstack([mdp.available, np.ones(mdp.n_actions, bool)])
        self.start = np.append(rows_of(mdp.initial_weights), 0)

    def evaluate(self, policy, horizon):
        by_time = isinstance(policy, mv.TimeVaryingPolicy)
        rules = policy.probabilities if by_time else [policy] * horizon
        rules = [rows_of(np.vstack([rule, self.available[-1]])) for rule in rules]
        chains = [(self.paid * rule[..., None]).sum(axis=2) for rule in rules]
        mean = square = self.start * 0
        for P, R, R2 in reversed(chains):
            square = R2.sum(1) + 2 * self.discount * R @ mean + self.discount**2 * P @ square
            mean = R.sum(1) + self.discount * P @ mean
        mass, occupancy = self.start, 0
        for rule, (P, _, _) in zip(rules, chains, strict=True):
            occupancy, mass = occupancy + mass[:, None] * rule, self.discount * mass @ P
        occupancy /= occupancy.sum()
        return {"value": mean, "return_variance": square - mean**2, "occupancy": occupancy}

    def optimum(self, horizon):
        values, rewards = self.start * 0, self.paid[1].sum(axis=2)
        for _ in range(horizon):
            backups = rewards + self.discount * (self.paid[0] @ values)
            values = np.where(self.available, backups, Decimal("-inf")).max(axis=1)
        return values


def rows_of(weights):
    weights = decimals(np.asarray(weights, float))
    return weights / weights.sum(axis=-1, keepdims=True)


def assert_within_bound(result, name, truth):
    errors = abs(decimals(np.asarray(getattr(result, name))) - truth[:-1])
    assert errors.max() <= Decimal(result.error_bound(name)) + Decimal("1e-45")


def counted(monkeypatch, owner, name):
    """A list that grows by each result of the function other than None."""
    results, original = [], getattr(owner, name)

    def spy(*arguments):
        result = original(*arguments)
        results.extend([] if result is None else [result])
        return result

    monkeypatch.setattr(owner, name, spy)
    return results


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("route", ["iterate_affine", "iterate_in_floats"])
def test_long_stretches_of_one_rule(route, seed, monkeypatch):
    if route == "iterate_in_floats":
        monkeypatch.setattr(transitions, "ALWAYS_DENSE_STATES", 0)
        monkeypatch.setattr(transitions, "DENSE_FILL", math.inf)
        monkeypatch.setattr(horizon, "_MOST_SQUARED_STATES", 0)
    calls = counted(monkeypatch, horizon, route)
    mdp = random_model(seed, states=5, actions=2).floating()
    mdp = mdp.replace(discount=1 if seed % 2 else 0.99)
    uniform, first = mv.evaluate(mdp).policy, mdp.available.argmax(axis=1)
    changing = mv.TimeVaryingPolicy([uniform] * 171 + [first] * 2 + [uniform] + [first] * 159)
    for policy in uniform, changing:
        result = mv.evaluate(mdp, policy, horizon=333)
        for name, truth in Steps(mdp).evaluate(result.policy, 333).items():
            assert_within_bound(result, name, truth)
    assert calls


@pytest.mark.parametrize("seed", range(8))
def test_an_optimum_that_is_extrapolated(seed, monkeypatch):
    leaps = counted(monkeypatch, HorizonPlanner, "_extrapolated")
    mdp = random_model(seed, states=4, actions=2).floating()
    mdp = mdp.replace(discount=1 if seed % 2 else 0.9)
    best, steps = mv.optimize(mdp, horizon=1000), Steps(mdp)
    assert_within_bound(best, "value", steps.optimum(1000))
    assert_within_bound(best, "value", steps.evaluate(best.policy, 1000)["value"])
    assert leaps or seed % 2  # at discount 1, a period or a second gain keeps it from settling


def test_a_far_prize_is_not_missed_by_extrapolating():
    """For 500 steps no value moves, but for those on the way to the prize."""
    onward = [[[(1.0, s, 0.0, False)], [(1.0, s + 1, -1.0 * (s == 0), False)]] for s in range(500)]
    mdp = mv.MDP.from_outcomes([*onward, [[(1.0, 0, 2.0, True)]] * 2], discount=1, start=0)
    assert [mv.optimize(mdp, horizon=each).expected_return for each in (500, 10**6)] == [0, 1]


def test_a_million_steps_keep_the_digits_of_each_entry():
    lake = mv.from_gymnasium("FrozenLake-v1", discount=1)
    best = mv.optimize(lake, horizon=10**6)
    assert best.expected_return == pytest.approx(14 / 17, rel=1e-15)
    assert best.value[5] == 0 == best.noise_level("value")
    assert best.total_return_variance == pytest.approx(14 / 17 * 3 / 17, rel=1e-12)
