"""Derivations by computer algebra. One on a generic model holds at that size, and only there."""

from itertools import product

import numpy as np
import pytest
import sympy
from sympy import QQ, Rational

import mvexact as mv
from mvexact.symbolic import generic_mdp, generic_policy, prove
from mvexact.theory import mean_reward_moments
from mvexact.theory.claims import CLAIMS, Method

RISK_AVERSION = sympy.Symbol("lam")


def polynomial_ring(*expressions):
    """SymPy's own sparse polynomials, which share no code with ours."""
    symbols = set().union(*(each.free_symbols for each in expressions))
    return sympy.ring(sorted(symbols, key=str), QQ)[0]


@pytest.mark.claim("gradient-of-mean-volatility")
@pytest.mark.parametrize(
    ("states", "rewards"),
    [(1, "action"), (2, "state"), pytest.param(2, "action", marks=pytest.mark.campaign)],
)
def test_the_gradient_theorem_on_a_generic_model(states, rewards):
    """Raising π(0|s) lowers π(1|s), so ∂η/∂π(0|s) = d(s)·(Q^λ(s, 0) − Q^λ(s, 1))."""
    mdp = generic_mdp(states, 2, rewards=rewards)
    policy = generic_policy(mdp)
    result = mv.evaluate(mdp, policy, RISK_AVERSION)
    Q, d = result.transformed_action_value, result.discounted_distribution
    ring = polynomial_ring(result.objective, *Q.flat, *policy.flat)

    def fraction(expression):
        return tuple(map(ring, sympy.fraction(expression)))

    top, bottom = fraction(result.objective)
    for state in range(states):
        x = ring(policy[state, 0])
        slope = top.diff(x) * bottom - top * bottom.diff(x), bottom**2
        (a, b), (c, e), (mass, scale) = map(fraction, (Q[state, 0], Q[state, 1], d[state]))
        shared, b, e = b.cofactors(e)
        wanted = mass * (a * e - c * b), scale * shared * b * e
        _, first, second = slope[1].cofactors(wanted[1])
        assert slope[0] and slope[0] * second == wanted[0] * first


@pytest.mark.claim("performance-difference")
def test_the_performance_difference_between_two_generic_policies():
    mdp = generic_mdp(1, 3)
    old, new = (mv.evaluate(mdp, generic_policy(mdp, name), RISK_AVERSION) for name in ("pi", "b"))
    gain = (new.occupancy * old.transformed_advantage).sum()
    missing = sympy.cancel(new.objective - old.objective - gain)
    assert missing != 0
    assert sympy.expand(missing - RISK_AVERSION * (new.mean_reward - old.mean_reward) ** 2) == 0


@pytest.mark.claim("variance-of-squared-estimate")
def test_the_variance_of_a_squared_mean_for_any_number_of_episodes():
    """From the cumulant generating function of a mean of L independent returns."""
    t, L, G, z2, z3, z4 = sympy.symbols("t L G zeta2 zeta3 zeta4")
    cumulants = G, z2, z3, z4 - 3 * z2**2
    generating = sympy.exp(
        L * sum(k * (t / L) ** n / sympy.factorial(n) for n, k in enumerate(cumulants, start=1))
    )
    second, fourth = (generating.diff(t, n).subs(t, 0) for n in (2, 4))
    lemma = 4 * G**2 * z2 / L + (2 * z2**2 + 4 * G * z3) / L**2 + (z4 - 3 * z2**2) / L**3
    assert sympy.expand(fourth - second**2 - lemma) == 0


@pytest.mark.claim("variance-of-squared-estimate")
def test_the_variance_of_a_squared_estimate_on_a_generic_model():
    """Against the list of all pairs of two-step episodes."""
    mdp = generic_mdp(2, 1, rewards="state")
    found = mean_reward_moments(mdp, episodes=2, horizon=2).square_variance
    ring = polynomial_ring(found)
    P, rewards, gamma = mdp.transitions[:, 0], mdp.expected_rewards[:, 0], mdp.discount
    episodes = [
        (ring(mdp.initial[s] * P[s, t]), ring((1 - gamma) * (rewards[s] + gamma * rewards[t])))
        for s, t in np.ndindex(2, 2)
    ]
    second, fourth = (
        sum(p * q * ((g + h) / 2) ** n for (p, g), (q, h) in product(episodes, repeat=2))
        for n in (2, 4)
    )
    assert ring(found) == fourth - second**2


@pytest.mark.claim("fenchel-form")
def test_the_fenchel_form_on_a_generic_model():
    mdp, y = generic_mdp(2, 2), sympy.Symbol("y")
    policy, r = generic_policy(mdp), mdp.expected_rewards
    shaped = r - RISK_AVERSION * r**2 + 2 * RISK_AVERSION * y * r
    neutral = mv.evaluate(mv.MDP(mdp.transitions, shaped, mdp.discount, mdp.initial), policy)
    result = mv.evaluate(mdp, policy, RISK_AVERSION)
    ring = polynomial_ring(neutral.mean_reward)
    (inner, D), (mean_reward, same), (objective, square) = (
        map(ring, sympy.fraction(each))
        for each in (neutral.mean_reward, result.mean_reward, result.objective)
    )
    assert (same, square) == (D, D**2)
    weight, y = ring(RISK_AVERSION), ring(y)
    assert (inner - weight * y**2 * D) * D == objective - weight * (mean_reward - y * D) ** 2


def test_what_the_table_calls_proved_is_proved():
    for claim in CLAIMS.values():
        is_marked = Method.PROVED in claim.methods or Method.PARTLY_PROVED in claim.methods
        assert is_marked == bool(claim.lemmas), claim.name
        for lemma in claim.lemmas:
            assert prove(lemma)


def test_enough_steps_shrink_a_geometric_term():
    """(1 − x)^T ≤ exp(−xT) turns the corollaries' logarithms into the values used below."""
    x, ratio = sympy.symbols("x ratio", positive=True)
    assert sympy.simplify(sympy.exp(-x * (sympy.log(ratio) / x))) == 1 / ratio
    gap = sympy.exp(-x) - (1 - x)
    assert gap.subs(x, 0) == gap.diff(x).subs(x, 0) == 0 and gap.diff(x, 2).is_positive


def estimation_term(size, tail, episodes):
    """ξ_J with size = λ²Rmax⁴ and tail = γ^(2T_J), where 8/L + 7/L² + 5/L³ is at most 20/L."""
    extra = sympy.Symbol("extra", nonnegative=True)
    L = 1 + extra
    assert sympy.factor(20 / L - (8 / L + 7 / L**2 + 5 / L**3)).is_nonnegative
    return 2 * size * (8 * tail + 20 / episodes)


@pytest.mark.claim("critic-sample-size")
def test_the_critics_sizes_spend_less_than_the_allowed_error():
    """Corollary 5.1.1, whose contraction q is also at most 1/2."""
    eps, start, noise, size, sigma = sympy.symbols("eps start noise size sigma", positive=True)
    k = size / sigma**2
    q, batch_size, tail, episodes = (
        eps / (24 * start),
        2304 * noise / eps,
        eps / (192 * k),
        576 * k / eps,
    )
    terms = [
        4 * start * q,
        384 * noise / batch_size,
        2 / sigma**2 * (1 + 2 * Rational(1, 2)) * estimation_term(size, tail, episodes),
    ]
    assert [sympy.cancel(term / eps) for term in terms] == [Rational(n, 18) for n in (3, 3, 11)]


@pytest.mark.claim("actor-critic-sample-size")
def test_the_actors_sizes_spend_exactly_the_allowed_error():
    """Corollary 5.2.1."""
    eps, smoothness, noise, size = sympy.symbols("eps smoothness noise size", positive=True)
    iterations, batch_size = 320 * smoothness / eps, 360 * noise / eps
    terms = [
        64 * smoothness / iterations,
        72 * noise / batch_size,
        18 * estimation_term(size, eps / (1440 * size), 3600 * size / eps),
        72 * eps / 360,
    ]
    assert [sympy.cancel(term / eps) for term in terms] == [Rational(n, 5) for n in (1, 1, 2, 1)]
