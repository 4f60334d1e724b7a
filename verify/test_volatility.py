"""The identities of the mean-volatility objective, and the slips that they invite."""

from fractions import Fraction

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from mvexact import MDP, evaluate, from_gymnasium, theory
from mvexact.testing import policies
from verify.cases import HALF, Case, cases, coin, model, numbers, padded, same, swap
from verify.inequalities import assert_tightening_is_caught, at_most
from verify.referee import Referee, mean


def with_tail(case, values, reward):
    """The values, and that of the absorbing state, which pays `reward` for ever."""
    return padded(values, reward / (1 - case.mdp.discount))


@pytest.mark.claim("factorisation")
@given(cases())
def test_transformed_value_factorises(case):
    r, aversion, J = case.result, case.risk_aversion, case.result.mean_reward
    V, M, tail = r.value, r.second_moment_value, J**2 / (1 - case.mdp.discount)
    assert same(r.volatility_value, M - 2 * J * V + tail)
    assert same(r.transformed_value, (1 + 2 * aversion * J) * V - aversion * (M + tail))


@pytest.mark.claim("path-and-occupancy-forms")
@given(cases(max_states=3, max_actions=2), st.integers(0, 3))
def test_paths_and_occupancy_give_one_mean_and_volatility(case, length):
    """Σ_t γᵗ f(R_t) is summed along each path, and by the value of f from there on."""
    r, referee, gamma = case.result, case.referee, case.mdp.discount
    J, occupancy = r.mean_reward, padded(r.occupancy)
    occupancy[-1, 0] = 1 - occupancy.sum()
    paths = referee.paths(length + 1)

    def forms(f, values):
        later = gamma ** (length + 1) * with_tail(case, values, f(0))
        along_paths = sum(
            mass
            * (referee.discounted_sum(f(s.reward) for s in steps) + later[steps[-1].next_state])
            for mass, steps in paths
        )
        at_rest = (occupancy * referee.per_action(lambda step: f(step.reward))).sum()
        return {(1 - gamma) * along_paths, at_rest}

    assert forms(lambda R: R, r.value) == {J}
    assert forms(lambda R: R**2, r.second_moment_value) == {r.volatility + J**2}
    assert forms(lambda R: (R - J) ** 2, r.volatility_value) == {r.volatility}
    assert forms(referee.transform(case.risk_aversion, J), r.transformed_value) == {r.objective}


@pytest.mark.claim("volatility-bellman-equations")
@given(cases())
def test_volatility_and_transformed_value_obey_bellman_equations(case):
    r, referee, J = case.result, case.referee, case.result.mean_reward
    for f, values, action_values in (
        (lambda R: (R - J) ** 2, r.volatility_value, r.action_volatility),
        (referee.transform(case.risk_aversion, J), r.transformed_value, r.transformed_action_value),
    ):
        later = case.mdp.discount * with_tail(case, values, f(0))
        backups = referee.per_action(lambda s, f=f, later=later: f(s.reward) + later[s.next_state])
        assert same(action_values, backups[:-1])
        assert same(values, (r.policy * action_values).sum(axis=1))


@pytest.mark.claim("restart-chain")
@given(cases())
def test_discounted_distribution_is_stationary_for_the_restart_chain(case):
    referee, gamma, d = case.referee, case.mdp.discount, case.result.discounted_distribution
    d = padded(d, 1 - d.sum())
    assert same(d @ (gamma * referee.matrix + (1 - gamma) * referee.initial), d)


@pytest.mark.claim("performance-difference")
@given(cases(), st.data())
def test_performance_difference(case, data):
    old, aversion = case.result, case.risk_aversion
    new = Referee(case.mdp, data.draw(policies(case.mdp)))
    occupancy = (new.discounted_distribution[:, None] * new.policy)[:-1]
    gain = (occupancy * old.transformed_advantage).sum()
    shift = new.mean_reward - old.mean_reward
    assert new.objective(aversion) - old.objective == gain + aversion * shift**2


@pytest.mark.claim("fenchel-form")
@given(cases(), numbers)
def test_objective_is_the_maximum_of_its_fenchel_form(case, y):
    r, referee, aversion = case.result, case.referee, case.risk_aversion
    rewards = referee.per_state(lambda s: s.reward * (1 - aversion * s.reward + 2 * aversion * y))
    form = referee.discounted_distribution @ rewards - aversion * y**2
    assert form == r.objective - aversion * (r.mean_reward - y) ** 2


@pytest.mark.claim("volatility-bounds-return-variance")
@given(cases())
@example(Case(coin(Fraction(1, 5))))
def test_volatility_bounds_the_variance_of_the_return(case):
    bound = theory.return_variance_bound(case.mdp, case.policy)
    assert bound.value == case.referee.volatility / (1 - case.mdp.discount) ** 2
    at_most("volatility-bounds-return-variance", case.result.total_return_variance, bound)


@pytest.mark.tightening("volatility-bounds-return-variance")
def test_a_tighter_bound_on_the_variance_is_caught():
    assert_tightening_is_caught(
        test_volatility_bounds_the_variance_of_the_return, "volatility-bounds-return-variance"
    )


@pytest.mark.counterexample("volatility-bounds-return-variance")
def test_the_variance_of_the_return_does_not_bound_the_volatility():
    result = evaluate(swap())
    assert (result.total_return_variance, result.volatility) == (0, Fraction(2, 9))


@pytest.mark.counterexample("factorisation")
def test_averaging_rewards_before_squaring_them_is_wrong():
    def summary(first_rewards):
        mdp = model([[[(HALF, 0, first_rewards[0]), (HALF, 1, first_rewards[1])]], [(1, 0)]])
        r = evaluate(mdp)
        assert (r.value[0], r.mean_reward) == (Fraction(2, 3), Fraction(1, 3))
        square = r.return_variance[0] + r.value[0] ** 2
        found = r.second_moment_value[0], r.volatility, square, r.total_return_variance
        return " ".join(map(str, found))

    assert summary((0, 1)) == "2/3 2/9 4/7 8/63"
    assert summary((HALF, HALF)) == "1/3 1/18 10/21 2/63"


@pytest.mark.counterexample("factorisation")
def test_averaging_first_loses_two_thirds_of_the_second_moment_on_frozen_lake():
    pytest.importorskip("gymnasium")
    r = evaluate(from_gymnasium("FrozenLake-v1", "9/10", exact=True))
    assert f"{float(r.mean_reward):.5e}" == "4.47726e-04"
    assert r.volatility + r.mean_reward**2 == r.mean_reward
    assert (r.occupancy * r.mdp.expected_rewards**2).sum() == r.mean_reward / 3


@pytest.mark.counterexample("volatility-bellman-equations")
def test_volatility_keeps_growing_after_termination():
    ending = Case(MDP.from_outcomes([[[(1, 0, 1, True)]]], HALF))
    absorbing = evaluate(model([[(1, 1)], [(1, 0)]]))
    assert same(absorbing.volatility_value, [HALF, HALF])
    for r in (ending.result, absorbing):
        assert (r.mean_reward, r.volatility, r.total_return_variance) == (HALF, Fraction(1, 4), 0)
    cut_off = mean(ending.referee.return_law(1), lambda reward: (reward - HALF) ** 2)
    assert (cut_off, ending.result.volatility_value[0]) == (Fraction(1, 4), HALF)
