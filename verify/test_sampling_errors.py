"""The exact error recursions, against every path listed. All comparisons are equalities."""

from fractions import Fraction

import numpy as np
import pytest
from hypothesis import example, given, reject
from hypothesis import strategies as st

import mvexact as mv
from mvexact import theory
from mvexact.errors import NotUnique, Undefined
from mvexact.testing import softmax_policies
from verify import learners
from verify.cases import Case, cases, model, padded, same, vectors
from verify.instances import RESTART_TRAP, SIGMOID
from verify.referee import fractions

SMALL = {"with_features": True, "max_states": 3, "max_actions": 2}
undiscounted = cases(discount=1, **SMALL).map(lambda c: Case(c.mdp, c.policy, 0, c.features))
paths = cases(**SMALL) | undiscounted
_STEPS = [[[("1/2", 1, 1), ("1/2", 2, 3)]], [[("1/4", 0, -1), ("3/4", 2, 0)]], [(2, 0)]]
LATE_START = Case(
    model(_STEPS, 1, initial=["1/4", "1/2", "1/4"]), features=fractions([[1], [2], [3]])
)
"""Undiscounted, with a random start that may fall where the run has already ended."""
schedules = st.sampled_from([(1, 2), (2, 1), (1, 3), (3, 1), (2, 2), (1, 0)])


@st.composite
def actors(draw, **options):
    """A case whose policy is a softmax."""
    case = draw(cases(min_actions=2, **(SMALL | options)))
    policy = draw(softmax_policies(case.mdp, max_features=2))
    return Case(case.mdp, policy, case.risk_aversion, case.features)


def problem(case):
    return case.mdp, case.policy, case.features, case.risk_aversion


@pytest.mark.claim("critic-error-recursion")
@given(paths, schedules, vectors, st.booleans(), st.booleans())
@example(LATE_START, (2, 2), (1,), False, False)
def test_critic_moments_equal_those_of_its_listed_paths(case, schedule, start, noisy, tabular):
    (M, T), step_size, options, estimates = schedule, Fraction(1, 3), {}, {0: 1}
    if len(case.referee.steps) ** (M * T) > 3000:
        M, T = min(M, 2), 1
    if tabular:
        case = Case(case.mdp, case.policy, case.risk_aversion, np.eye(case.mdp.n_states, dtype=int))
    if case.risk_aversion:
        options = {"episodes": 2, "horizon": 1} if noisy else {}
        estimates = case.referee.estimate_law(2, 1) if noisy else {case.referee.mean_reward: 1}
    start = fractions(start[: case.features.shape[1]])
    try:
        found = theory.td_moments(
            case.mdp,
            case.policy,
            None if tabular else case.features,
            case.risk_aversion,
            step_size=step_size,
            batch_size=M,
            updates=T,
            initial_coefficients=start,
            **options,
        )
    except (NotUnique, Undefined):
        reject()
    atoms = learners.critic_law(case, step_size, M, T, start, estimates)
    mean, covariance = learners.mean_and_covariance(atoms)
    assert same(found.mean, mean)
    assert same(found.bias, mean - found.target)
    assert same(found.covariance, covariance)
    assert found.mean_square_error == learners.square_distance(atoms, found.target)


@pytest.mark.claim("lstd-covariance")
@given(paths)
@example(LATE_START)
def test_lstd_covariance_equals_the_sum_of_all_autocovariances(case):
    try:
        found = theory.lstd_covariance(*problem(case))
    except (NotUnique, Undefined):
        reject()
    assert same(found, learners.lstd_covariance(case))


@pytest.mark.claim("actor-batch-recursion")
@given(actors(max_states=2), st.integers(1, 2), vectors, st.booleans())
def test_actor_moments_equal_those_of_its_listed_paths(case, batch_size, numbers, variant):
    coefficients, centre = fractions(numbers[: case.features.shape[1]]), numbers[-1]
    first = case.weights((1, 2))
    found = theory.actor_moments(
        *problem(case),
        batch_size=batch_size,
        coefficients=coefficients,
        mean_reward=centre,
        first_distribution=first,
        restart_in_td_error=variant,
    )
    atoms = learners.actor_law(case, coefficients, centre, batch_size, first, variant)
    mean, covariance = learners.mean_and_covariance(atoms)
    assert same(found.mean, mean)
    assert same(found.covariance, covariance)
    assert found.mean_square_error == learners.square_distance(atoms, learners.gradient(case))


def listed_direction(case, coefficients, variant=False):
    """The mean of δψ over one step from d."""
    referee = case.referee
    first = referee.discounted_distribution
    atoms = learners.actor_law(case, coefficients, referee.mean_reward, 1, first, variant)
    return learners.mean_and_covariance(atoms)[0]


def with_exact_critic(case):
    features = np.eye(case.mdp.n_states, dtype=int)
    return Case(case.mdp, case.policy, case.risk_aversion, features), case.transformed_value[:-1]


def scored(case, per_action):
    """E_d[ψ x]."""
    weights = case.referee.discounted_distribution[:, None] * case.referee.policy * per_action
    return (weights[..., None] * learners.scores(case)).sum(axis=(0, 1))


@pytest.mark.claim("td-error-gives-the-gradient")
@given(actors(), vectors)
def test_the_actor_follows_the_gradient_up_to_the_error_of_its_critic(case, numbers):
    slope = mv.gradient(case.mdp, case.policy, case.risk_aversion)
    assert same(listed_direction(*with_exact_critic(case)), slope)
    coefficients = fractions(numbers[: case.features.shape[1]])
    found = theory.actor_direction(*problem(case), coefficients=coefficients)
    assert same(found, listed_direction(case, coefficients))
    gaps = padded(case.features @ coefficients - case.transformed_value[:-1])
    later = case.referee.per_action(lambda step: gaps[step.next_state])
    assert same(found - slope, case.mdp.discount * scored(case, later))


@pytest.mark.claim("restart-in-td-error")
@given(actors())
def test_the_restart_state_in_the_td_error_over_weights_the_reward(case):
    case, values = with_exact_critic(case)
    found = theory.actor_direction(*problem(case), coefficients=values, restart_in_td_error=True)
    assert same(found, listed_direction(case, values, variant=True))
    transform, discount = case.referee.transform(case.risk_aversion), case.mdp.discount
    greedy = scored(case, case.referee.per_action(lambda step: transform(step.reward)))
    assert same(found, discount * learners.gradient(case) + (1 - discount) * greedy)


@pytest.mark.counterexample("restart-in-td-error")
def test_the_restart_state_in_the_td_error_can_reverse_the_gradient():
    trap = RESTART_TRAP, SIGMOID, np.eye(2)
    assert mv.gradient(RESTART_TRAP, SIGMOID).tolist() == [Fraction(1, 32)]
    assert theory.actor_direction(*trap).tolist() == [Fraction(1, 32)]
    assert theory.actor_direction(*trap, restart_in_td_error=True).tolist() == [Fraction(-1, 32)]
    batch = theory.actor_moments(*trap, batch_size=30, restart_in_td_error=True)
    assert batch.mean.tolist() == [Fraction(-1, 32)]
