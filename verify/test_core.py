"""Every attribute of `evaluate`, against routes that share no code with it."""

from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mvexact import evaluate
from mvexact.core.quantities import QUANTITIES
from mvexact.errors import NotUnique, Undefined
from verify.cases import Case, cases, padded, same
from verify.referee import Referee, deterministic_policies, fractions, law, mean


def truths(referee, risk_aversion):
    """For each attribute, a function that computes it, without the absorbing state."""
    available = referee.per_action(lambda step: 1)

    def square(reward):
        return (reward - referee.mean_reward) ** 2

    def advantage(transform):
        gaps = referee.action_value_of(transform) - referee.value_of(transform)[:, None]
        return (gaps * available)[:-1]

    def plain(reward):
        return reward

    def transformed():
        return referee.transform(risk_aversion)

    return {
        "value": lambda: referee.value[:-1],
        "action_value": lambda: referee.action_value_of(plain)[:-1],
        "advantage": lambda: advantage(plain),
        "second_moment_value": lambda: referee.second_moment_value[:-1],
        "volatility_value": lambda: referee.value_of(square)[:-1],
        "action_volatility": lambda: referee.action_value_of(square)[:-1],
        "transformed_value": lambda: referee.value_of(transformed())[:-1],
        "transformed_action_value": lambda: referee.action_value_of(transformed())[:-1],
        "transformed_advantage": lambda: advantage(transformed()),
        "mean_reward": lambda: referee.mean_reward,
        "expected_return": lambda: referee.initial @ referee.value,
        "volatility": lambda: referee.volatility,
        "objective": lambda: referee.objective(risk_aversion),
        "return_variance": lambda: (referee.return_square - referee.value**2)[:-1],
        "total_return_variance": lambda: (
            referee.initial @ referee.return_square - (referee.initial @ referee.value) ** 2
        ),
        "discounted_distribution": lambda: referee.discounted_distribution[:-1],
        "occupancy": lambda: (referee.discounted_distribution[:, None] * referee.policy)[:-1],
        "stationary_distribution": lambda: referee.stationary_distribution[:-1],
        "long_run_distribution": lambda: referee.long_run_distribution[:-1],
    }


def paid_only_within_reach(case):
    """What the start never reaches need not end."""
    reached = case.referee.initial > 0
    for _ in reached:
        reached = reached | (case.referee.matrix[reached] > 0).any(axis=0)
    outcomes = [
        [[each._replace(reward=each.reward * bool(is_reached)) for each in row] for row in rows]
        for rows, is_reached in zip(case.mdp.outcomes, reached, strict=False)
    ]
    mdp = type(case.mdp).from_outcomes(outcomes, case.mdp.unrounded_discount, case.mdp.initial)
    return Case(mdp, case.policy, case.risk_aversion)


def compared(case):
    """(name, found, truth) for what exists. Where the referee's equations fail, we must refuse."""
    expected = truths(case.referee, Fraction(case.result.risk_aversion))
    from_start = truths(paid_only_within_reach(case).referee, 0)
    expected |= {name: from_start[name] for name in ("expected_return", "total_return_variance")}
    assert expected.keys() == QUANTITIES.keys()
    for name, compute in expected.items():
        try:
            truth = compute()
        except ZeroDivisionError:
            with pytest.raises(NotUnique if name == "stationary_distribution" else Undefined):
                getattr(case.result, name)
        else:
            yield name, getattr(case.result, name), truth


def undiscounted(case):
    """At discount 1, whether or not the policy ends."""
    return Case(case.mdp.replace(discount=1), case.policy, case.risk_aversion)


FAMILIES = {
    "any": cases(),
    "periodic or reducible": cases(structure="periodic") | cases(structure="reducible"),
    "discount 0 or 1": cases(discount=0) | cases(discount=1) | cases().map(undiscounted),
}


@pytest.mark.claim("closed-forms")
@pytest.mark.parametrize("family", FAMILIES)
@given(data=st.data())
def test_exact_attributes_equal_gaussian_elimination(family, data):
    for name, found, truth in compared(data.draw(FAMILIES[family])):
        assert same(found, truth), name
        assert {type(entry) for entry in np.asarray(found).flat} == {Fraction}, name


@pytest.mark.claim("closed-forms")
@given(st.one_of(*FAMILIES.values()))
def test_float_attributes_lie_within_their_error_bounds(exact):
    case = Case(exact.mdp.floating(), exact.policy.astype(float), float(exact.risk_aversion))
    for name, found, truth in compared(case):
        assert np.max(abs(fractions(found) - truth)) <= case.result.error_bound(name), name


@pytest.mark.claim("closed-forms")
@given(cases(max_states=3, max_actions=2) | cases(max_states=3, discount=1), st.integers(1, 2))
def test_the_return_has_the_mean_and_variance_of_its_paths(case, length):
    """G is a path's discounted rewards, plus γⁿ times a fresh return from where it ends."""
    referee, result = case.referee, case.result
    value, variance = padded(result.value), padded(result.return_variance)
    later = referee.discount**length
    outlooks = law(
        (
            (
                referee.discounted_sum(step.reward for step in steps) + later * value[end],
                later**2 * variance[end],
            ),
            mass,
        )
        for mass, steps in referee.paths(length)
        for end in [steps[-1].next_state]
    )
    centre = result.expected_return
    assert mean(outlooks, lambda outlook: outlook[0]) == centre
    spread = mean(outlooks, lambda outlook: (outlook[0] - centre) ** 2 + outlook[1])
    assert spread == result.total_return_variance


@pytest.mark.claim("closed-forms")
@given(cases(max_states=3, max_actions=2))
def test_a_batch_of_all_deterministic_policies(case):
    batch = deterministic_policies(case.mdp)
    result = evaluate(case.mdp, batch, case.risk_aversion)
    referees = [Referee(case.mdp, policy) for policy in batch]
    assert same(result.value, [referee.value[:-1] for referee in referees])
    assert same(result.objective, [each.objective(case.risk_aversion) for each in referees])
