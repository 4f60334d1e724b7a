"""The global optimum of η, against all deterministic policies."""

from fractions import Fraction
from itertools import combinations, pairwise

import pytest
from hypothesis import example, given

import mvexact as mv
from verify.cases import HALF, Case, cases, model, same
from verify.inequalities import assert_tightening_is_caught, at_most
from verify.referee import Referee, deterministic_policies

choices = cases(min_actions=2, max_states=3, max_actions=2) | cases(min_actions=2, max_states=2)
ZERO_OR_ONE = model([[(0, 0), (0, 1)]])


def points(mdp):
    """(J, ν²) of every deterministic policy."""
    referees = (Referee(mdp, policy) for policy in deterministic_policies(mdp))
    return {(referee.mean_reward, referee.volatility) for referee in referees}


def envelope(points, risk_aversion):
    return max(J - risk_aversion * volatility for J, volatility in points)


@pytest.mark.claim("deterministic-optimum")
@given(choices)
def test_a_deterministic_policy_on_the_lower_hull_is_optimal(case):
    aversion, corners = case.risk_aversion, points(case.mdp)
    best = mv.optimize(case.mdp, aversion)
    assert set(best.policy.flat) <= {0, 1}
    assert best.objective == envelope(corners, aversion) >= case.referee.objective(aversion)

    def height(J, volatility):
        """λ times the height in E[R²] over a line of slope 1/λ + 2J*."""
        return aversion * (volatility + J**2) - (1 + 2 * aversion * best.mean_reward) * J

    assert height(best.mean_reward, best.volatility) == min(height(*each) for each in corners)


@pytest.mark.claim("frontier-is-an-envelope")
@given(choices)
def test_the_frontier_is_the_upper_envelope_of_all_policies(case):
    front, corners = mv.frontier(case.mdp), points(case.mdp)
    crossings = {
        crossing
        for (J, v), (K, w) in combinations(corners, 2)
        if v != w and (crossing := (J - K) / (v - w)) > 0
        if J - crossing * v == envelope(corners, crossing)
    }
    assert list(front.breakpoints) == sorted(crossings)
    for aversion in (0, case.risk_aversion, *crossings, max(crossings, default=0) + 1):
        assert front.at(aversion).objective == envelope(corners, aversion)
    for earlier, later in pairwise(front.segments):
        assert later.mean_reward < earlier.mean_reward
        assert later.volatility < earlier.volatility


@pytest.mark.claim("mvpi-improves")
@given(cases(min_actions=2))
@example(Case(ZERO_OR_ONE, [["3/4", "1/4"]], 2))
def test_each_round_of_mvpi_gains_the_square_of_its_move(case):
    aversion = case.risk_aversion
    rounds = mv.mvpi(case.mdp, case.policy, aversion, iterates=True).iterates
    assert same(rounds[0].policy, case.result.policy)
    for old, new in pairwise(Referee(case.mdp, each.policy) for each in rounds):
        move, gain = (
            new.mean_reward - old.mean_reward,
            new.objective(aversion) - old.objective(aversion),
        )
        at_most("mvpi-improves", aversion * move**2, gain)


@pytest.mark.tightening("mvpi-improves")
def test_a_larger_gain_is_caught():
    assert_tightening_is_caught(
        test_each_round_of_mvpi_gains_the_square_of_its_move, "mvpi-improves"
    )


@pytest.mark.counterexample("mvpi-improves")
def test_mvpi_is_not_global():
    assert mv.mvpi(ZERO_OR_ONE, [0], risk_aversion=2).objective == 0
    assert mv.optimize(ZERO_OR_ONE, risk_aversion=2).objective == 1
    for p in (Fraction(n, 8) for n in range(9)):
        assert mv.evaluate(ZERO_OR_ONE, [[1 - p, p]], 2).objective == 2 * p**2 - p


@pytest.mark.counterexample("deterministic-optimum")
def test_no_policy_need_be_optimal_from_every_start():
    mdp = model([[(1, 0), (1, 0)], [(1, 0), (1, 1)]])
    for start, scores, best in ((0, [0, Fraction(-1, 4)], 0), (1, [0, 1], 1)):
        started = mdp.replace(start=start)
        assert [mv.evaluate(started, [0, action], 3).objective for action in (0, 1)] == scores
        assert mv.optimize(started, 3).policy[1, best] == 1


@pytest.mark.counterexample("deterministic-optimum")
def test_the_optimum_can_have_a_lower_mean_and_a_higher_mean_square():
    mdp = model([[(0, -1), (1, -1)], [(1, 0), (1, 0)]])
    stay, go = mv.optimize(mdp, 3), mv.evaluate(mdp, [1, 0], 3)
    found = [(r.mean_reward, r.volatility + r.mean_reward**2, r.objective) for r in (stay, go)]
    assert found == [(-1, 1, -1), (-HALF, HALF, Fraction(-5, 4))]
