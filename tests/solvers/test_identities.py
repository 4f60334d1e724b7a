"""One suite of identities, through the public attributes, over every route and number system."""

from fractions import Fraction

import numpy as np
import pytest
import sympy

import mvexact as mv

GAMMA, LAM, P = sympy.symbols("gamma lam p")


def episodic(discount, chance, exact):
    table = [
        [[(chance, 1, 3, False), (1 - chance, 0, -1, False)], [(1, 2, 2, True)]],
        [[("1/3", 2, 0, False), ("2/3", 2, 5, False)]],
        [[(1, 0, -2, False)], [("1/2", 1, 1, False), ("1/2", 2, 4, True)]],
    ]
    return mv.MDP.from_outcomes(table, discount, ["1/2", "1/3", "1/6"], exact=exact)


def batch_of(mdp):
    weights = np.random.default_rng(0).random((3, *mdp.available.shape)) * mdp.available
    return weights / weights.sum(axis=2, keepdims=True)


EVALUATIONS = {
    "dense": lambda: mv.evaluate(episodic(0.9, 0.25, False), None, 0.3),
    "blocked": lambda: mv.evaluate(mv.examples.garnet(150, 2, 40), None, 0.3),
    "iterative": lambda: mv.evaluate(mv.examples.garnet(3000, 2, 4), None, 0.3),
    "sparse direct": lambda: mv.evaluate(mv.examples.slippery_grid(40, discount=0.999), None, 0.3),
    "batch": lambda: mv.evaluate(mdp := episodic(0.9, 0.25, False), batch_of(mdp), 0.3),
    "sparse batch": lambda: mv.evaluate(mdp := mv.examples.garnet(900, 2, 4), batch_of(mdp), 0.3),
    "exact": lambda: mv.evaluate(episodic("9/10", Fraction(1, 4), True), None, 0.3),
    "exact batch": lambda: mv.evaluate(
        mdp := episodic("9/10", Fraction(1, 4), True), batch_of(mdp), 0.3
    ),
    "symbolic": lambda: mv.evaluate(episodic(GAMMA, P, None), None, LAM),
}


@pytest.fixture(scope="module", params=EVALUATIONS)
def result(request):
    return EVALUATIONS[request.param]()


def assert_same(left, right):
    gaps = np.ma.compressed(left - right)
    if gaps.dtype != object:
        assert np.abs(gaps).max() <= 1e-12 * max(np.abs(left).max(), 1)
    else:
        assert not any(sympy.QQ[GAMMA, LAM, P].get_field().from_sympy(sympy.S(gap)) for gap in gaps)


def column(scalars):
    return np.asarray(scalars)[..., None]


def next_mean(mdp, values):
    flat = mdp.transitions.reshape(-1, mdp.n_states)
    return (flat @ values.T).T.reshape(values.shape[:-1] + mdp.available.shape)


def test_bellman_equation(result):
    mdp = result.mdp
    assert_same(
        result.action_value, mdp.expected_rewards + mdp.discount * next_mean(mdp, result.value)
    )
    assert_same(result.value, (result.policy * result.action_value).sum(-1))
    assert_same(result.volatility_value, (result.policy * result.action_volatility).sum(-1))


def test_advantages(result):
    available = result.mdp.available.astype(int)
    assert_same(result.advantage, (result.action_value - column(result.value)) * available)
    transformed = result.transformed_action_value - column(result.transformed_value)
    assert_same(result.transformed_advantage, transformed * available)


def test_factorization_of_the_transformed_value(result):
    J, lam, gamma = column(result.mean_reward), result.risk_aversion, result.mdp.discount
    factored = (1 + 2 * lam * J) * result.value - lam * result.second_moment_value
    assert_same(factored - lam * J**2 / (1 - gamma), result.transformed_value)


def test_occupancy_and_path_forms_agree(result):
    mdp = result.mdp
    assert_same(result.mean_reward, (result.occupancy * mdp.expected_rewards).sum((-1, -2)))
    assert_same(result.objective, (1 - mdp.discount) * (result.transformed_value @ mdp.initial))


def test_total_variance_splits_by_start(result):
    second = (result.return_variance + result.value**2) @ result.mdp.initial
    assert_same(second, result.total_return_variance + result.expected_return**2)
