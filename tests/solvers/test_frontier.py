"""The frontier against the upper envelope of all deterministic policies."""

import math
import pickle
from fractions import Fraction as F

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import mvexact as mv
from mvexact import MDP, frontier
from mvexact.errors import LimitExceeded, Undefined
from tests.solvers import brute_force
from tests.solvers.brute_force import random_model
from tests.solvers.ladders import without_exact_step

seeds = st.integers(0, 10**6)


def pieces(front):
    return [(s.lowest_risk_aversion, s.mean_reward, s.volatility) for s in front.segments]


def assert_close(front, truth):
    np.testing.assert_allclose(pieces(front), np.array(truth, dtype=float), rtol=1e-12, atol=1e-24)


@given(seeds)
def test_it_equals_the_envelope(seed):
    mdp = random_model(seed)
    truth, front = brute_force.envelope(brute_force.all_points(mdp)), frontier(mdp)
    assert pieces(front) == truth
    assert [s.highest_risk_aversion for s in front.segments] == [*front.breakpoints, math.inf]
    for segment in front.segments:
        point = brute_force.mean_and_volatility(mdp, segment.policy.argmax(axis=1))
        assert point == (segment.mean_reward, segment.volatility)
        assert front.at(segment.lowest_risk_aversion).volatility == segment.volatility
    assert front.at(0).value.tolist() == mv.optimize(mdp).value.tolist()
    assert_close(frontier(mdp.floating()), truth)


@given(seeds, st.sampled_from([0.99, 1 - 1e-6, 1 - 1e-12]), st.sampled_from([0, 1e8]))
def test_hostile_floats_keep_every_breakpoint_and_add_none(seed, discount, offset):
    rewards = [offset + each for each in (-3, 0, 1, 2)]
    mdp = random_model(seed, discount, rewards=rewards, exact=False)
    truth = brute_force.envelope(brute_force.all_points(mdp.exact(literal=True)))
    assert_close(frontier(mdp), truth)


def test_the_chain_walk():
    expected = [0.02584656, 0.05169319, 0.06505594, 0.08347820, 0.09254248, 0.11715606]
    for exact in (False, True):
        front = frontier(mv.examples.chain_walk(exact=exact))
        assert front.breakpoints.astype(float) == pytest.approx(expected, abs=5e-9)
    assert pieces(pickle.loads(pickle.dumps(front))) == pieces(front)
    assert repr(front).startswith("<Frontier: 7 segments")


def test_updated_inverses_agree_with_exact_arithmetic():
    mdp = mv.examples.garnet(16, 4, discount=0.984375)
    assert_close(frontier(mdp), pieces(frontier(mdp.exact(literal=True))))


def test_a_long_walk_agrees_with_the_search_at_each_end_of_a_segment():
    mdp = mv.examples.garnet(200, 4, discount=0.99)
    segments = frontier(mdp).segments
    assert len(segments) > 40
    for segment in segments[1:-1:12]:
        ends = segment.lowest_risk_aversion * (1 + 1e-9), segment.highest_risk_aversion * (1 - 1e-9)
        for aversion in ends:
            assert np.array_equal(mv.optimize(mdp, aversion).policy, segment.policy)


def test_a_breakpoint_counts_however_rare_its_state_but_not_if_unreachable():
    gamble, safe = [(0.5, 0, -1, False), (0.5, 0, 5, False)], [(1, 0, 1, False)]
    for chance, expected in ((1e-60, [0.1]), (0, [])):
        rarely = [(1, 0, 1, False), (chance, 1, 1, False)]
        mdp = MDP.from_outcomes([[rarely, []], [gamble, safe]], 0.5, start=0, exact=False)
        assert frontier(mdp).breakpoints.tolist() == pytest.approx(expected, rel=1e-12)


def test_three_policies_that_tie_at_once_make_one_breakpoint():
    rows = [
        [("1/2", 0, mean - d, False), ("1/2", 0, mean + d, False)]
        for d, mean in ((0, 0), (1, 1), (2, 4))
    ]
    for exact in (False, True):
        front = frontier(MDP.from_outcomes([rows], "1/2", exact=exact))
        assert pieces(front) == [(0, 4, 4), (F(1), 0, 0)]


def test_refusals():
    with pytest.raises(Undefined, match="discount 1"):
        frontier(mv.examples.boyan())
    with pytest.raises(LimitExceeded, match="optimize"):
        frontier(mv.examples.slippery_grid(101))


def test_breakpoints_beyond_floats_are_left_out_and_at_still_finds_the_optimum():
    # Each action gives up 1 of J to make a loss of 1 far less likely.
    chances = [1e-3, 1e-30, 1e-40, 1e-50]
    actions = [[(1.0, 0, 9.0 - i, False), (p, 0, 8.0 - i, False)] for i, p in enumerate(chances)]
    actions[0][0] = (0.999, 0, 9.0, False)
    mdp = mv.MDP.from_outcomes([actions] * 300, 0.9, start=0)
    assert len(mv.frontier(mdp).segments) == 4
    with without_exact_step():
        front = mv.frontier(mdp)
    assert front.breakpoints[0] == pytest.approx(1000, rel=1e-9)
    assert 1e12 < front.complete_below < 1e30
    assert [front.at(each).policy[0].argmax() for each in (1e12, 1e33)] == [1, 2]


@pytest.mark.campaign
def test_a_large_inventory_has_a_frontier():
    mdp = mv.examples.inventory(80)
    front = mv.frontier(mdp)
    for aversion in (0.01, 1e6, 1e14):
        assert front.at(aversion).objective == pytest.approx(mv.optimize(mdp, aversion).objective)


@pytest.mark.parametrize("options", [{}, {"horizon": 6}, {"criterion": "average"}])
def test_the_bound_beside_a_rounded_breakpoint_covers_the_true_optimum(options):
    mdp = mv.examples.garnet(6, discount=0.9)
    front, exact = frontier(mdp, **options), frontier(mdp.exact(literal=True), **options)
    assert len(front.breakpoints) > 1
    for point in front.breakpoints:
        for aversion in math.nextafter(point, 0), point:
            result = pickle.loads(pickle.dumps(front)).at(aversion)
            error = abs(exact.at(F(aversion)).objective - F(result.objective))
            assert error <= result.error_bound("objective") < 1e-14


@pytest.mark.parametrize("options", [{}, {"horizon": 6}, {"criterion": "average"}])
@pytest.mark.parametrize("sure, prize", [(1e-9, 2e6), (1e-9, 6.0), (0.0, 6.0), (0.0, 4.0)])
def test_an_objective_near_0_keeps_its_digits_beside_a_breakpoint(sure, prize, options):
    gamble = [(0.5, 0, 0.0, False), (0.5, 0, prize, False)]
    front = frontier(MDP.from_outcomes([[[(1.0, 0, sure, False)], gamble]], 0.5), **options)
    (point,) = front.breakpoints
    assert front.at(point).volatility == 0
    for aversion in math.nextafter(point, 0), point, math.nextafter(point, 1):
        best = max(F(sure), F(prize) / 2 - F(aversion) * F(prize) ** 2 / 4)
        assert abs(F(front.at(aversion).objective) - best) <= best / 10**12


@pytest.mark.parametrize("discount", [0.9999, 1 - 1e-8, 1 - 1e-12])
def test_a_breakpoint_with_a_wide_bound_gives_the_less_volatile_policy(discount):
    gamble = [(0.7, 0, 5.0, False), (0.3, 0, 1.0, False)]
    front = frontier(MDP.from_outcomes([[[(1.0, 0, 0.0, False)], gamble]], discount))
    assert front.breakpoints == pytest.approx([3.8 / 3.36], rel=1e-14)
    assert front.at(front.breakpoints[0]).volatility == 0


def test_a_breakpoint_is_the_nearest_float_where_that_costs_no_digit():
    gamble = [(0.5, 0, 2.0, False), (0.5, 0, 12.0, False)]
    front = frontier(MDP.from_outcomes([[[(1.0, 0, -0.5, False)], gamble]], 0.5))
    assert front.breakpoints.tolist() == [0.3] and F(0.3) < F(3, 10)
    assert front.at(0.3).volatility == 0


def test_at_finds_a_policy_between_two_breakpoints_that_count_as_one():
    """η is near 0 there, so that the middle policy's lead of 1e-14 is all of it."""

    def coin(mean, spread):
        return [(0.5, 0, mean - spread, False), (0.5, 0, mean + spread, False)]

    lead = 2.0**-46
    for calm in 0, 1:  # the last policy's spread; at λ = 1, its η is 0 either way
        actions = [coin(calm, calm), coin(4 + lead, 2), coin(9, 3)]
        front = frontier(MDP.from_outcomes([actions], 0.5))
        assert len(front.segments) == 2
        assert front.at(1).objective == lead


def idle_or_gamble(*others):
    gamble = [(0.7, 0, 3.0, False), (0.3, 0, -1.0, False)]
    return MDP.from_outcomes([[[(1.0, 0, 0.0, False)], gamble, *others]], 0.9)


@pytest.mark.parametrize("options", [{}, {"horizon": 6}, {"criterion": "average"}])
def test_floats_prove_that_idling_is_the_last_segment(options):
    with without_exact_step():
        front = frontier(idle_or_gamble(), **options)
    assert front.breakpoints == pytest.approx([1.8 / 3.36], rel=1e-14)
    assert front.complete_below == math.inf and "is_complete" not in front.columns


@pytest.mark.parametrize("options", [{}, {"horizon": 6}, {"criterion": "average"}])
def test_a_rare_tiny_reward_is_not_taken_for_idling(options):
    """Rarely paid 0.001, it beats idling up to λ = 1000, with a J that rounding hides."""
    mdp = idle_or_gamble([(1.0, 0, 0.0, False), (1e-40, 0, 1e-3, False)])
    assert frontier(mdp.exact(), **options).breakpoints[-1] == pytest.approx(1000)
    with without_exact_step():
        front = frontier(mdp, **options)
    assert front.complete_below <= 1000
    assert front.columns["is_complete"][[0, -1]].tolist() == [True, False]
