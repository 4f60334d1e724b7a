"""Bellman operators, policy improvement and exploration."""

from fractions import Fraction

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

import mvexact as mv
from mvexact.testing import policies
from verify.cases import Case, cases, constant, model, padded, same, shares, vectors
from verify.inequalities import assert_tightening_is_caught, at_most
from verify.referee import Referee, deterministic_policies, fractions, law

plannable = cases(max_states=3, max_actions=2) | cases(max_states=2)


def best_values(mdp):
    return np.max([Referee(mdp, policy).value[:-1] for policy in deterministic_policies(mdp)], 0)


def backups(case, values):
    later = case.mdp.discount * padded(values)
    return case.referee.per_action(lambda step: step.reward + later[step.next_state])[:-1]


def greedy(mdp, action_values):
    return [max(row[offered]) for row, offered in zip(action_values, mdp.available, strict=True)]


@pytest.mark.claim("bellman-equations")
@given(plannable)
def test_values_obey_their_bellman_equations(case):
    r, optimal = case.result, mv.optimize(case.mdp).value
    assert same(r.action_value, backups(case, r.value))
    assert same(r.value, (r.policy * r.action_value).sum(axis=1))
    assert same(optimal, greedy(case.mdp, backups(case, optimal)))
    assert same(optimal, best_values(case.mdp))


@pytest.mark.claim("bellman-operators-contract")
@given(cases(), vectors, vectors)
@example(Case(constant()), (0,), (1,))
def test_bellman_operators_are_monotone_contractions(case, f, g):
    mdp, f, g = case.mdp, case.vector(f), case.vector(g)
    operators = {
        "T^π": lambda values: mv.bellman_expectation(mdp, case.policy, values),
        "T*": lambda values: mv.bellman_optimality(mdp, values),
    }
    assert same(operators["T^π"](f), (case.result.policy * backups(case, f)).sum(axis=1))
    assert same(operators["T*"](f), greedy(mdp, backups(case, f)))
    for part, apply in operators.items():
        gap = max(abs(apply(f) - apply(g)))
        at_most("bellman-operators-contract", gap, mdp.discount * max(abs(f - g)), part=part)
        assert all(apply(np.minimum(f, g)) <= apply(f))


@pytest.mark.claim("bellman-operators-contract")
@given(plannable)
def test_a_policy_is_optimal_exactly_when_it_keeps_the_optimal_value(case):
    optimal = best_values(case.mdp)
    for policy in (case.policy, *deterministic_policies(case.mdp)):
        keeps = same(mv.bellman_expectation(case.mdp, policy, optimal), optimal)
        assert keeps == same(mv.evaluate(case.mdp, policy).value, optimal)


@pytest.mark.claim("policy-improvement")
@given(cases(), st.data())
def test_actions_that_are_no_worse_make_a_policy_that_is_no_worse(case, data):
    allowed = case.mdp.available & (case.result.advantage >= 0)
    actions = [data.draw(st.sampled_from(np.flatnonzero(row).tolist())) for row in allowed]
    assert all(mv.evaluate(case.mdp, actions).value >= case.referee.value[:-1])


@pytest.mark.claim("epsilon-greedy-improvement")
@given(cases(), shares, st.data())
def test_epsilon_greedy_improves_on_any_epsilon_soft_policy(case, epsilon, data):
    mdp = case.mdp
    soft = epsilon * mv.evaluate(mdp).policy + (1 - epsilon) * data.draw(policies(mdp))
    old = mv.evaluate(mdp, soft)
    new = mv.evaluate(mdp, mv.EpsilonGreedyPolicy(old.action_value, epsilon))
    assert all(new.value >= old.value)


@pytest.mark.claim("bellman-residual")
@given(cases(), vectors, st.integers(0, 3))
@example(Case(constant()), (5,), 0)
def test_the_bellman_residual_bounds_the_error(case, estimate, sweeps):
    f = estimate = case.vector(estimate)
    for _ in range(sweeps):
        f = (case.result.policy * backups(case, f)).sum(axis=1)
    bound = mv.theory.residual_bound(case.mdp, case.policy, value=estimate, sweeps=sweeps)
    at_most("bellman-residual", abs(f - case.referee.value[:-1]), bound)


@pytest.mark.tightening("bellman-operators-contract", "bellman-residual")
def test_tighter_bounds_are_caught():
    for part in ("T^π", "T*"):
        assert_tightening_is_caught(
            test_bellman_operators_are_monotone_contractions, "bellman-operators-contract", part
        )
    assert_tightening_is_caught(test_the_bellman_residual_bounds_the_error, "bellman-residual")


@pytest.mark.counterexample("decaying-exploration")
def test_exploration_that_decays_with_time_may_never_find_the_reward():
    """Q stays 0, and ties go to the first action, until the second is explored twice running."""
    mdp, steps = model([[(0, 0), (1, 0)], [(0, 0), (0, 1)]]), 100
    unpaid = {0: Fraction(1)}
    for t in range(1, steps + 1):
        policy = mv.EpsilonGreedyPolicy(np.zeros((2, 2)), Fraction(1, t)).action_probabilities(mdp)
        taken = Referee(mdp, policy).taken
        unpaid = law(
            (step.next_state, mass * chance)
            for state, mass in unpaid.items()
            for chance, step in taken[state]
            if not step.reward
        )
    paid = 1 - sum(unpaid.values())
    later = Fraction(1, 4 * steps)  # Σ 1/(4t(t + 1)) over t ≥ steps
    assert 0.2 < paid < paid + later < 0.21
    assert mv.evaluate(mdp, [0, 0]).expected_return < mv.optimize(mdp).expected_return


@pytest.mark.claim("decaying-exploration")
@given(st.integers(1, 4), st.lists(vectors, min_size=1, max_size=12))
def test_exploration_that_decays_with_visits_tries_every_action(actions, tables):
    """Whatever Q does, n visits all miss an action with probability at most (n + 1)^(−1/|A|)."""
    mdp, missed = model([[(0, 0)] * actions]), fractions([1] * actions)
    for visit, values in enumerate(tables, start=1):
        policy = mv.EpsilonGreedyPolicy([values[:actions]], Fraction(1, visit))
        missed *= 1 - policy.action_probabilities(mdp)[0]
    assert max(missed) ** actions <= Fraction(1, len(tables) + 1)
