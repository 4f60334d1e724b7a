"""Risk and hitting under a horizon, a time-varying policy and average reward."""

import math
from collections import Counter
from fractions import Fraction as F
from itertools import accumulate
from random import Random

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

import mvexact as mv
from mvexact import MDP, TimeVaryingPolicy, evaluate, risk
from mvexact.errors import InvalidArgument, Undefined
from tests.solvers.brute_force import idle_states, random_model
from tests.solvers.test_chains import assert_within_bound
from tests.solvers.test_return_laws import LEVELS, check_law, listed_episodes
from tests.solvers.test_risk import close, coin, cvar, mean, quantile, semi_deviation, utility

seeds = st.integers(0, 10**6)


def timed_case(seed):
    """An exact result and its float twin, and their rule for each step."""
    random = Random(seed)
    mdp, horizon = random_model(seed, random.choice([None, 1])), random.randint(1, 4)

    def rule():
        weights = np.full(mdp.available.shape, F(0))
        for state, offered in enumerate(mdp.available):
            for action in random.choices(np.flatnonzero(offered), k=2):
                weights[state, action] += F(1, 2)
        return weights

    varies = random.random() < 0.7
    rules = [rule() for _ in range(horizon)] if varies else [rule()] * horizon
    policy = TimeVaryingPolicy(rules) if varies else rules[0]
    return *(evaluate(each, policy, horizon=horizon) for each in (mdp, mdp.floating())), rules


def histories(mdp, rules, state):
    """Each episode from a state, as its probability and its outcomes."""
    if not rules:
        yield F(1), []
        return
    for chance, row in zip(rules[0][state], mdp.outcomes[state], strict=True):
        for outcome in row if chance else []:
            later = [] if outcome.terminated else rules[1:]
            for mass, rest in histories(mdp, later, outcome.next_state):
                yield chance * outcome.probability * mass, [outcome, *rest]


def check_step_reward(exact, floats, law):
    law = {y: mass for y, mass in sorted(law.items()) if mass}
    found = risk.reward_distribution(exact)
    assert dict(zip(found.values, found.probabilities, strict=True)) == law
    assert risk.reward_distribution(floats).values.tolist() == list(law)
    assert risk.reward_cvar(exact, LEVELS).tolist() == [cvar(law, level) for level in LEVELS]
    assert close(risk.reward_cvar(floats, LEVELS), [cvar(law, level) for level in LEVELS])
    for result in exact, floats:
        assert risk.reward_quantile(result, LEVELS).tolist() == [quantile(law, x) for x in LEVELS]
        assert risk.reward_quantile(result, list(accumulate(law.values()))).tolist() == list(law)
        assert close(risk.reward_semi_deviation(result), semi_deviation(law, 2))
        found = risk.reward_exponential_utility(result, -1)
        assert found == pytest.approx(utility(law, -1), abs=1e-13)


@given(seeds)
def test_the_return_is_that_of_the_results_own_horizon_and_rules(seed):
    exact, floats, rules = timed_case(seed)
    law = listed_episodes(exact.mdp, rules)
    check_law(exact, floats, law)
    moments = [mean(law, lambda y, k=k: y**k) for k in range(4)]
    assert risk.return_moments(exact, 3).tolist() == moments
    variance = moments[2] - moments[1] ** 2
    assert close(risk.return_moments(floats, 2, central=True)[2], variance)
    assert risk.mean_minus_deviations(floats, 1) == pytest.approx(moments[1] - math.sqrt(variance))
    shorter = listed_episodes(exact.mdp, rules[:-1])
    assert risk.return_distribution(exact, horizon=len(rules) - 1).values.tolist() == list(shorter)
    assert risk.return_moments(exact, 1, len(rules) - 1)[1] == mean(shorter)


@given(seeds)
def test_the_step_reward_under_a_horizon_is_that_of_the_listed_episodes(seed):
    exact, floats, rules = timed_case(seed)
    mdp, law = exact.mdp, Counter()
    weights = [mdp.discount**time for time in range(len(rules))]
    for state, chance in enumerate(mdp.initial):
        for mass, outcomes in histories(mdp, rules, state):
            for time, weight in enumerate(weights):
                reward = outcomes[time].reward if time < len(outcomes) else 0
                law[reward] += chance * mass * weight / sum(weights)
    check_step_reward(exact, floats, law)


@given(seeds)
def test_the_average_step_reward_is_that_of_the_long_run(seed):
    mdp = random_model(seed)
    exact, floats = (evaluate(each, criterion="average") for each in (mdp, mdp.floating()))
    shares = evaluate(mdp).long_run_distribution
    law = Counter({0: 1 - shares.sum()})
    for state, share in enumerate(shares):
        for mass, (outcome,) in histories(mdp, [exact.policy], state):
            law[outcome.reward] += share * mass
    check_step_reward(exact, floats, law)


@pytest.mark.parametrize("kind", [np.float64, np.float32])
@pytest.mark.parametrize("options", [{"horizon": 1}, {"horizon": 300}, {"criterion": "average"}])
def test_a_mass_reaches_the_level_up_to_rounding_that_does_not_grow_with_time(options, kind):
    loss = [(kind(0.7), 0, -100), (kind(0.3), 0, 1)]
    fork = [[[(kind(0.7), 1, -100), (kind(0.3), 2, 1)]], [[(1, 1, -100)]], [[(1, 2, 1)]]]
    stay = [[[(1, 0, -100)]], [[(1, 1, 1)]]]
    for table, initial in ([[loss]], [1]), (fork, [1, 0, 0]), (stay, kind([0.7, 0.3])):
        result = evaluate(MDP.from_outcomes(table, 1, initial, exact=False), **options)
        rounding = np.finfo(kind).eps
        levels = [0.7, 0.7 + 0.2 * float(rounding), 0.7 + 40 * float(rounding)]
        assert risk.reward_quantile(result, levels).tolist() == [-100, -100, 1]


@given(seeds, st.booleans())
@example(958278, True)  # a state only stays and pays 0, which is an end
def test_only_a_hit_within_the_horizon_counts(seed, termination):
    exact, floats, rules = timed_case(seed)
    mdp, chances, times = exact.mdp, [], []
    target = seed % mdp.n_states
    targets = {target, *(idle_states(mdp) if termination else [])}
    for state in mdp.states:
        hits = Counter()
        for mass, outcomes in histories(mdp, rules, state):
            path = [state in targets]
            path += [o.next_state in targets or (termination and o.terminated) for o in outcomes]
            hits[path.index(True) if any(path) else math.inf] += mass
        chances.append(1 - hits.get(math.inf, 0))
        times.append(mean(hits))
    exact, floats = (mv.hitting(each, target, termination=termination) for each in (exact, floats))
    assert (exact.probability.tolist(), exact.mean_time.tolist()) == (chances, times)
    for name in "probability", "mean_time", "probability_from_start", "mean_time_from_start":
        assert_within_bound(floats, name, np.array(getattr(exact, name), dtype=object))


def test_frozen_lake_within_its_time_limit():
    pytest.importorskip("gymnasium")
    best = mv.optimize(mv.from_gymnasium("FrozenLake-v1", discount=1), horizon=100)
    law, success = risk.return_distribution(best), 0.7441902878292673
    assert law.values.tolist() == [0, 1]
    assert close(law.probabilities[1], success)
    assert close(mv.hitting(best, 15).probability_from_start, success)


def test_a_long_horizon_of_a_stationary_policy_has_cheap_moments():
    result = evaluate(coin(0.5, exact=False).mdp, horizon=10**6)
    assert close(risk.return_moments(result, 2), [1, 1, F(4, 3)])
    assert 0.25 in risk.return_cvar(result, 0.25, width=1e-3)


@pytest.mark.parametrize(
    "call",
    [
        lambda result: risk.return_distribution(result, horizon=2),
        lambda result: risk.return_cvar(result, 0.5, width=1),
        lambda result: risk.return_moments(result, 2),
        lambda result: risk.mean_minus_deviations(result, 1),
        risk.sharpe_ratio,
    ],
)
def test_average_reward_has_no_return(call):
    with pytest.raises(Undefined, match="criterion='average'"):
        call(evaluate(coin(0.5).mdp, criterion="average"))


def test_what_a_time_varying_policy_lacks_is_refused_by_name():
    result = evaluate(coin(0.5).mdp, TimeVaryingPolicy([[0], [0]]))
    with pytest.raises(InvalidArgument, match="rules for only 2 steps"):
        risk.return_cvar(result, 0.5, horizon=3)
    with pytest.raises(Undefined, match="time-varying"):
        mv.chain_structure(result)
