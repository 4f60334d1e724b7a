"""Moments of the return, and risk measures of the step reward and of the return."""

from fractions import Fraction
from math import comb

import pytest
from hypothesis import given
from hypothesis import strategies as st

import mvexact as mv
from mvexact.solvers import risk
from verify.cases import HALF, Case, cases, model, numbers, padded, same, shares
from verify.designs import small_cases
from verify.inequalities import ball
from verify.referee import central_moment, fractions, law, mean, quantile

levels = shares.filter(bool)
joint_outcomes = st.lists(st.tuples(st.integers(1, 4), numbers, numbers), min_size=1, max_size=5)
"""Two variables on one space: (weight, first, second)."""


def variables(outcomes):
    weights, first, second = fractions(outcomes).T
    return weights / sum(weights), first, second


def paying(masses, values):
    """An evaluation whose step reward has this law."""
    return mv.evaluate(model([[[(p, 0, y) for p, y in zip(masses, values, strict=True)]]]))


def cvar(distribution, level):
    """The mean of the worst mass, taken atom by atom."""
    total, left = 0, level
    for value in sorted(distribution):
        taken = min(left, distribution[value])
        total, left = total + taken * value, left - taken
    return total / level


def semi_variance(distribution):
    centre = mean(distribution)
    return mean(distribution, lambda value: max(centre - value, 0) ** 2)


def utility(distribution, beta):
    return sum(ball(p) * ball(beta * y).exp() for y, p in distribution.items()).log() / ball(beta)


@pytest.mark.claim("second-moment-of-the-return")
@given(cases(rewards="state"))
def test_second_moment_equation_for_state_rewards(case):
    referee, gamma, V = case.referee, case.mdp.discount, padded(case.result.value)
    r, P = referee.per_state(lambda step: step.reward), referee.matrix
    square = padded(case.result.return_variance) + V**2
    assert same(square, r**2 + 2 * gamma * r * (P @ V) + gamma**2 * P @ square)


@pytest.mark.counterexample("second-moment-of-the-return")
def test_the_cross_term_does_not_factor_for_rewards_on_transitions():
    case = Case(model([[[(HALF, 0, 0), (HALF, 1, 1)]], [(1, 0)]]))
    referee = case.referee
    r1, r2 = (referee.per_state(lambda step, k=k: step.reward**k) for k in (1, 2))
    factored = referee.accumulate(r2 + 2 * HALF * r1 * (referee.matrix @ referee.value), HALF**2)
    assert (risk.return_moments(case.result, 2)[2], factored[0]) == (
        Fraction(4, 7),
        Fraction(16, 21),
    )


@pytest.mark.claim("moments-of-the-return")
@given(small_cases, st.integers(1, 4))
def test_moments_equal_those_of_the_paths_and_obey_their_recursion(case, horizon):
    returns, gamma = case.referee.return_law(horizon), case.mdp.discount
    listed = [mean(returns, lambda G, k=k: G**k) for k in range(5)]
    assert same(risk.return_moments(case.result, 4, horizon), listed)
    endless = risk.return_moments(case.result, 4, per_state=True)
    endless = [padded(row, k == 0) for k, row in enumerate(endless)]
    for k, moments in enumerate(endless):

        def expanded(step, k=k):
            return sum(
                comb(k, j) * gamma**j * step.reward ** (k - j) * endless[j][step.next_state]
                for j in range(k + 1)
            )

        assert same(moments, case.referee.per_state(expanded))


@pytest.mark.claim("conditional-value-at-risk")
@given(joint_outcomes, levels, numbers)
def test_the_corrected_cvar_is_coherent(outcomes, level, shift):
    masses, Y, Z = variables(outcomes)

    def measure(values):
        return risk.reward_cvar(paying(masses, values), level)

    of_Y = measure(Y)
    assert of_Y == cvar(law(zip(Y, masses, strict=True)), level)
    assert of_Y == max(t - masses @ (t - Y).clip(0) / level for t in Y)
    assert measure(abs(shift) * Y + shift) == abs(shift) * of_Y + shift
    assert measure(Y + abs(Z)) >= of_Y
    assert measure(Y + Z) >= of_Y + measure(Z)


@pytest.mark.counterexample("conditional-value-at-risk")
def test_the_conditional_tail_mean_is_not_monotone():
    thirds = [Fraction(1, 3)] * 3
    for values, printed in (([0, 2, 2], Fraction(4, 3)), ([0, 2, 3], 1)):
        result = paying(thirds, values)
        tail = [y for y in values if y <= risk.reward_quantile(result, HALF)]
        assert Fraction(sum(tail), len(tail)) == printed
        assert risk.reward_cvar(result, HALF) == Fraction(2, 3)


@pytest.mark.claim("semi-deviation-is-coherent")
@given(joint_outcomes, shares, numbers, st.sampled_from([1, 2]))
def test_mean_less_a_share_of_the_semi_deviation_is_coherent(outcomes, share, shift, order):
    masses, Y, Z = variables(outcomes)

    def deviation(values):
        return ball(masses @ (masses @ values - values).clip(0) ** order).root(order)

    def measure(values):
        return ball(masses @ values) - ball(share) * deviation(values)

    found = risk.reward_semi_deviation(paying(masses, Y), order)
    assert abs(ball(found) - deviation(Y)) <= 1e-12 * (1 + deviation(Y))
    assert measure(abs(shift) * Y + shift).overlaps(ball(abs(shift)) * measure(Y) + ball(shift))
    assert not measure(Y + abs(Z)) < measure(Y)
    assert not measure(Y + Z) < measure(Y) + measure(Z)


@pytest.mark.counterexample("semi-deviation-is-coherent")
def test_the_semi_deviation_ignores_a_sure_gain_and_is_not_monotone():
    def deviation(*values):
        return risk.reward_semi_deviation(paying([HALF, HALF], values), 1)

    assert deviation(0, 4) == deviation(10, 14) == 1
    assert deviation(0, 0) == deviation(4, 4) == 0


@pytest.mark.claim("exponential-utility-expansion")
def test_the_series_of_the_exponential_utility():
    import sympy

    beta, first, second, third = sympy.symbols("beta m1:4")
    generating = 1 + beta * first + beta**2 * second / 2 + beta**3 * third / 6
    slopes = [sympy.log(generating).diff(beta, k).subs(beta, 0) for k in range(3)]
    assert slopes == [0, first, second - first**2]  # so ln(E exp(βY))/β = m1 + (β/2) Var + O(β²)


@pytest.mark.claim("exponential-utility-expansion")
@given(cases(), numbers.filter(bool), st.integers(0, 4))
def test_the_remainder_of_that_series_is_of_second_order(case, beta, digits):
    """It is β²/6 times a third cumulant, and none exceeds the cube of the range over 6√3."""
    referee, beta = case.referee, beta / 10**digits
    rewards = law(
        (step.reward, visits * chance)
        for visits, row in zip(referee.discounted_distribution, referee.taken, strict=True)
        for chance, step in row
        if visits
    )
    true = utility(rewards, beta)
    found = risk.reward_exponential_utility(case.result, beta)
    assert abs(found - true) <= 1e-12 * (1 + abs(true))
    assert (mean(rewards), central_moment(rewards, 2)) == (
        case.result.mean_reward,
        case.result.volatility,
    )
    remainder = true - ball(case.result.mean_reward + beta / 2 * case.result.volatility)
    assert not abs(remainder) > ball(beta**2 * (max(rewards) - min(rewards)) ** 3 / 62)


@pytest.mark.claim("truncation-encloses-risk")
@given(
    cases(max_states=3, max_actions=2, discount=st.sampled_from(["1/2", "1/10"])),
    levels,
    numbers.filter(bool),
)
def test_longer_returns_stay_inside_the_enclosures_of_shorter_ones(case, level, beta):
    gamma, width = case.mdp.discount, 0.05
    rewards = [0, *(step.reward for step in case.referee.steps)]
    short, long = (case.referee.return_law(horizon) for horizon in (1, 4))

    def enclosure(measure, returns, horizon):
        low, high = (ball(gamma**horizon * R / (1 - gamma)) for R in (min(rewards), max(rewards)))
        if measure is deviation:
            low, high = low - high, high - low
        return ball(measure(returns)) + low, ball(measure(returns)) + high

    def deviation(returns):
        return ball(semi_variance(returns)).sqrt()

    for measure, ours, argument in (
        (lambda returns: quantile(returns, level), risk.return_quantile, level),
        (lambda returns: cvar(returns, level), risk.return_cvar, level),
        (lambda returns: utility(returns, beta), risk.return_exponential_utility, beta),
        (deviation, risk.return_semi_deviation, 2),
    ):
        outer, inner = enclosure(measure, short, 1), enclosure(measure, long, 4)
        assert not (inner[0] < outer[0] or inner[1] > outer[1])
        cut, true = ours(case.result, argument, width=width, horizon=4), ball(measure(long))
        assert not (true < cut.lower or true > cut.upper)
        endless = ours(case.result, argument, width=width)
        assert not (inner[1] < endless.lower or inner[0] > endless.upper)
