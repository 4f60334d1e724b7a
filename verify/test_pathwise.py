"""Theorem 4.2 of Eldowa (2021): three counterexamples to its printed form, and its corrections."""

import math
from fractions import Fraction
from itertools import pairwise
from random import Random

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from mvexact import estimators, theory
from mvexact.errors import HypothesisFails
from verify.cases import HALF, Case, cases, constant, model, padded, swap
from verify.inequalities import assert_tightening_is_caught, at_most, ball
from verify.referee import Step, eliminate, fractions, law, project, quantile

FALSE_ALARM = Fraction(1, 10**9)
"""The δ of the sampled properties, and so the most that one example fails by chance."""
ONE = fractions([[1]])
seeds = st.integers(0, 2**32)


def sample_path(referee, length, seed):
    """Steps from the initial distribution, which start afresh after a termination."""
    random, hidden, steps = Random(seed), referee.size - 1, []
    choices = [([step for _, step in row], [float(p) for p, _ in row]) for row in referee.taken]
    state = hidden
    for _ in range(length):
        if state == hidden:
            (state,) = random.choices(range(referee.size), referee.initial.astype(float))
        steps += random.choices(*choices[state])
        state = steps[-1].next_state
    return steps


class Fit:
    """Algorithm 4.1 on one path. The last step has no successor, like one that terminates."""

    def __init__(self, case, steps):
        self.case, self.features = case, padded(case.features)
        self.states = [step.state for step in steps]
        self.weights = fractions(np.bincount(self.states, minlength=len(self.features))) / len(
            steps
        )
        counts = {}
        for step in [*steps[:-1], steps[-1]._replace(next_state=-1)]:
            counts[id(step)] = step, counts.get(id(step), (step, 0))[1] + 1
        self._shares = [(step, Fraction(count, len(steps))) for step, count in counts.values()]

    def _correlation(self, function):
        """The path's mean of φ(s) function(step)ᵀ."""
        return sum(
            np.multiply.outer(self.features[step.state], function(step)) * share
            for step, share in self._shares
        )

    def estimate(self, order=1):
        """V̂, or M̂. All solutions of singular equations agree on the path."""
        phi, gamma = self.features, self.case.mdp.discount
        matrix = self._correlation(lambda s: phi[s.state] - gamma * phi[s.next_state])
        return phi @ eliminate(matrix, self._correlation(lambda s: s.reward**order))[0]

    def projected_noise(self):
        """Π̂(T̂V − V), as a function of the state."""
        phi, V, gamma = self.features, self.case.referee.value, self.case.mdp.discount
        noise = self._correlation(lambda s: s.reward + gamma * V[s.next_state] - V[s.state])
        return phi @ eliminate((phi.T * self.weights) @ phi, noise)[0]

    def norm(self, values):
        return ball(self.weights @ values**2).sqrt()

    def bound(self, chance, sharper=False, **options):
        case = self.case
        return theory.pathwise_lstd_bound(
            case.mdp,
            case.policy,
            case.features,
            case.risk_aversion,
            states=self.states,
            failure_probability=chance,
            sharper=sharper,
            **({"episodes": 1, "horizon": 1} | options),
        )


@pytest.mark.claim("pathwise-lstd-on-any-path")
@given(cases(with_features=True, independent=False), st.integers(1, 60), seeds)
@example(Case(constant(), features=ONE), 60, 0)
def test_error_on_any_path_is_approximation_plus_projected_noise(case, length, seed):
    fit, V = Fit(case, sample_path(case.referee, length, seed)), case.referee.value
    gamma = ball(case.mdp.discount)
    approximation = fit.norm(V - project(fit.features, fit.weights, V)) / (1 - gamma**2).sqrt()
    bound = approximation + fit.norm(fit.projected_noise()) / (1 - gamma)
    at_most("pathwise-lstd-on-any-path", fit.norm(V - fit.estimate()), bound)


def check_theorem(claim, case, length, seed, sharper):
    """Ĵ stands at the worse end of the interval that Proposition 4.1 allows it."""
    fit = Fit(case, sample_path(case.referee, length, seed))
    sizes = {"episodes": 10**16, "horizon": 2000}
    reach = theory.mean_reward_error_bound(
        case.mdp, case.policy, failure_probability=FALSE_ALARM / 3, sharper=True, **sizes
    ).value
    J, R = case.referee.mean_reward, case.largest_reward
    V_hat, M_hat = fit.estimate(1), fit.estimate(2)
    errors = [
        fit.norm(case.transformed_value - case.factored(J_hat, V_hat, M_hat))
        for J_hat in (max(J - Fraction(reach), -R), min(J + Fraction(reach), R))
    ]
    bound = fit.bound(FALSE_ALARM, sharper, **sizes)
    is_representable = bound.terms["approximation"] < 1e-9
    at_most(claim, errors, bound, part="exact features" if is_representable else "coarse features")


fixed_rewards = cases(with_features=True, independent=False, rewards="state") | cases(
    with_features=True, rewards="action", policy="deterministic"
)
MYOPIC = Case(swap(discount=0), features=fractions([[1], [2]]))


@pytest.mark.claim("pathwise-lstd-error")
@given(fixed_rewards, st.integers(1, 3000), seeds)
@example(MYOPIC, 10, 0)
def test_corrected_theorem_holds_when_the_state_fixes_the_reward(case, length, seed):
    check_theorem("pathwise-lstd-error", case, length, seed, sharper=False)


@pytest.mark.claim("pathwise-lstd-error-sharper")
@given(cases(with_features=True, independent=False) | fixed_rewards, st.integers(1, 3000), seeds)
@example(MYOPIC, 10, 0)
def test_sharper_theorem_holds_for_any_policy_and_rewards(case, length, seed):
    check_theorem("pathwise-lstd-error-sharper", case, length, seed, sharper=True)


@pytest.mark.tightening(
    "pathwise-lstd-on-any-path", "pathwise-lstd-error", "pathwise-lstd-error-sharper"
)
def test_tighter_bounds_are_caught():
    assert_tightening_is_caught(
        test_error_on_any_path_is_approximation_plus_projected_noise, "pathwise-lstd-on-any-path"
    )
    for test, claim in (
        (test_corrected_theorem_holds_when_the_state_fixes_the_reward, "pathwise-lstd-error"),
        (test_sharper_theorem_holds_for_any_policy_and_rewards, "pathwise-lstd-error-sharper"),
    ):
        assert_tightening_is_caught(test, claim, "coarse features")


@pytest.mark.counterexample("pathwise-lstd-error")
def test_the_approximation_term_alone_is_no_bound():
    """The print has ≤ for the first +."""
    case = Case(constant(), features=ONE)
    fit = Fit(case, sample_path(case.referee, 3, seed=0))
    assert (case.referee.value[0], fit.estimate()[0]) == (2, Fraction(3, 2))
    bound = fit.bound(Fraction(1, 10))
    assert bound.terms["approximation"] < 1e-14
    assert bound.value >= HALF


@pytest.mark.counterexample("pathwise-lstd-error")
def test_the_bound_fails_in_the_stationary_norm():
    leave, length = Fraction(1, 10**6), 10_000
    moves = [[[(1 - leave, s, reward), (leave, 1 - s, reward)]] for s, reward in enumerate((1, -1))]
    case = Case(model(moves), features=fractions([[1], [1]]))
    assert (1 - ball(leave)) ** length > 0.99  # the chance that the path never moves
    fit = Fit(case, [Step(0, 0, 1 - leave, 0, Fraction(1))] * length)
    errors = case.referee.value - fit.estimate()
    assert math.sqrt(case.referee.stationary_distribution @ errors**2) > 2.82
    assert fit.norm(errors) < 0.0002
    assert round(fit.bound(Fraction(1, 10)).value, 3) == 0.119


def random_sign_errors(length):
    """One state and two equally likely actions that pay ±1: the law of |V̂ − V|, and a fit."""
    case = Case(model([[(0, 1), (0, -1)]], Fraction(1, 100)), features=ONE)
    up, down = (step for _, step in case.referee.taken[0])
    fit = Fit(case, [up] * (length // 2 + 1) + [down] * (length // 2))
    unit = fit.estimate()[0]  # V̂ is proportional to the sum of the rewards, which is 1 here
    ways = [1]
    for heads in range(length):
        ways.append(ways[-1] * (length - heads) // (heads + 1))
    return law((abs(2 * heads - length) * unit, n) for heads, n in enumerate(ways)), fit


@pytest.mark.counterexample("pathwise-lstd-error")
@pytest.mark.parametrize(("length", "failure"), [(101, 1), (10_001, 0.95)])
def test_the_bound_fails_for_a_random_policy(length, failure):
    ways, fit = random_sign_errors(length)
    with pytest.raises(HypothesisFails, match="the state fixes the reward"):
        fit.bound(Fraction(1, 10))
    # The printed bound sees only γ, Rmax and the features, which this model shares.
    twin = Case(constant(Fraction(1, 100)), features=ONE)
    printed = Fit(twin, sample_path(twin.referee, length, seed=0)).bound(Fraction(1, 10)).value
    assert sum(n for error, n in ways.items() if error > printed) / 2**length >= failure


@pytest.mark.claim("pathwise-lstd-error-sharper")
@pytest.mark.parametrize("chance", [HALF, Fraction(1, 10), Fraction(1, 10**9)], ids=str)
def test_the_sharper_bound_covers_that_random_policy(chance):
    ways, fit = random_sign_errors(1001)
    truth = quantile(ways, (1 - chance) * 2**1001)
    bound = fit.bound(chance, sharper=True)
    at_most("pathwise-lstd-error-sharper", truth, bound, part="exact features")


@pytest.mark.claim("pathwise-lstd-error-sharper")
def test_the_sharper_bound_covers_our_own_estimator():
    """With one state, all paths have one bound. By Hoeffding's inequality, the share of runs that
    break it exceeds δ by `margin` with probability at most FALSE_ALARM."""
    case = Case(model([[(0, 1), (0, -1)]], Fraction(1, 100)), None, Fraction(1, 20), ONE)
    runs, chance, length, episodes, horizon = 4000, Fraction(1, 5), 200, 200, 4
    found = estimators.factored(
        estimators.lstd,
        case.mdp,
        features=ONE,
        risk_aversion=case.risk_aversion,
        pathwise=True,
        steps=length,
        mean_reward_episodes=episodes,
        mean_reward_horizon=horizon,
        runs=runs,
        seed=0,
    )
    errors = abs(found.values[:, 0] - float(case.transformed_value[0]))
    margin = math.sqrt(math.log(1 / FALSE_ALARM) / (2 * runs))
    fit = Fit(case, sample_path(case.referee, length, seed=0))
    bound = fit.bound(chance, sharper=True, episodes=episodes, horizon=horizon)
    truth = np.quantile(errors, 1 - chance - margin, method="lower")
    at_most("pathwise-lstd-error-sharper", truth, bound, part="exact features")


@pytest.mark.claim("pathwise-lstd-sample-size")
@given(cases(with_features=True, rewards="state"), st.integers(1, 12))
def test_the_terms_that_samples_reduce_fall_at_the_claimed_rate(case, digits):
    """With N and L in proportion to ε⁻² and T to ln(1/ε), each term is at most a constant times ε.

    The path repeats one round of the states, which holds v_N fixed as the corrected claim asks.
    """
    gamma, states = case.mdp.discount, list(range(case.mdp.n_states))

    def terms(scale):
        return theory.pathwise_lstd_bound(
            case.mdp,
            case.policy,
            case.features,
            case.risk_aversion,
            states=states * scale**2,
            episodes=scale**2,
            horizon=1 + math.ceil(math.log(scale) / (1 - gamma)),
            failure_probability=HALF,
        ).terms

    scales = (1, digits, 4 * digits)
    for (few, coarse), (many, fine) in pairwise(zip(scales, map(terms, scales), strict=True)):
        assert fine["approximation"] == pytest.approx(coarse["approximation"], abs=1e-9)
        for name in ("estimation", "Ĵ's sampling"):
            assert fine[name] * many <= coarse[name] * few * (1 + 1e-12)
        limit = 4 * case.risk_aversion * case.largest_reward**2 / (1 - gamma)
        assert fine["Ĵ's truncation"] * many <= limit


@pytest.mark.counterexample("pathwise-lstd-sample-size")
def test_no_sample_size_removes_the_approximation_error():
    """The one feature is 0, so every estimate is 0."""
    case = Case(constant(), features=fractions([[0]]))
    fit = Fit(case, sample_path(case.referee, 1000, seed=0))
    assert fit.norm(case.referee.value - fit.estimate()) == 2 <= fit.bound(HALF).value
