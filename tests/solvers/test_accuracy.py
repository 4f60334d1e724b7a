"""Floats against exact arithmetic on the same stored numbers."""

from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import mvexact as mv
from mvexact.core.quantities import QUANTITIES
from mvexact.errors import Inaccurate, NotUnique, Undefined
from mvexact.testing import mdps, policies

exactly = np.frompyfunc(Fraction, 1, 1)


@st.composite
def problems(draw):
    mdp = draw(mdps(structure="hostile", max_states=12) | mdps(max_states=7) | mdps(discount=1))
    policy = draw(policies(mdp, kind=draw(st.sampled_from(["any", "hostile"]))))
    return mdp, policy, draw(st.sampled_from([0, 0.3, 1e-9, 7]))


def pairs_of_results(mdp, policy, risk_aversion, allowed=()):
    """Each attribute that exists: the errors of its entries, their true sizes, and its bound."""
    rounded = mv.evaluate(mdp, policy, risk_aversion)
    fractions = exactly(policy) / exactly(policy).sum(axis=1, keepdims=True)
    exact = mv.evaluate(mdp.exact(literal=True), fractions, Fraction(risk_aversion))
    for name in QUANTITIES:
        try:
            truth = getattr(exact, name)
        except (NotUnique, Undefined) as error:
            with pytest.raises(type(error)):
                getattr(rounded, name)
            continue
        try:
            found = getattr(rounded, name)
        except allowed:
            continue
        found, truth = np.asarray(found), np.asarray(truth)  # what a mask hides must be 0 in both
        yield name, abs(exactly(found) - truth), abs(truth), Fraction(rounded.error_bound(name))


@settings(max_examples=4 * settings().max_examples)
@given(problems())
def test_each_entry_has_twelve_digits_and_lies_within_the_bound(problem):
    largest = Fraction(np.abs(problem[0].table.reward).max())
    for name, errors, sizes, bound in pairs_of_results(*problem):
        underflow = max(largest**2, 1) / 10**270
        assert np.all(errors <= sizes / 10**12 + underflow), name
        assert np.all(errors <= bound), name


def assert_bounds_hold(problem):
    for name, errors, _, bound in pairs_of_results(*problem, allowed=Inaccurate):
        assert np.all(errors <= bound), name


@pytest.mark.usefixtures("floats_alone")
class TestDenseRouteAlone:
    @settings(max_examples=2 * settings().max_examples)
    @given(problems())
    def test_the_bound_holds(self, problem):
        assert_bounds_hold(problem)

    @pytest.mark.parametrize("discount", [0.9, 1 - 2.0**-50])
    def test_blocked_elimination_keeps_tiny_entries(self, discount):
        states = np.arange(130)
        order = np.random.default_rng(0).permutation(130)
        transitions = np.zeros((130, 1, 130))
        transitions[order, 0, order[np.minimum(states + 1, 129)]] += 1 / 32
        transitions[order, 0, order[np.maximum(states - 1, 0)]] += 31 / 32
        mdp = mv.MDP(transitions, np.eye(130)[order[-1]], discount, start=order[0])
        rounded, exact = mv.evaluate(mdp), mv.evaluate(mdp.exact(literal=True))
        assert rounded.mean_reward < 1e-190
        for name in ("value", "volatility", "discounted_distribution", "stationary_distribution"):
            truth = np.array(getattr(exact, name), dtype=float)
            assert getattr(rounded, name) == pytest.approx(truth, rel=1e-14, abs=0)


@pytest.mark.usefixtures("sparse_routes")
class TestSparseRoutes:
    @settings(max_examples=2 * settings().max_examples)
    @given(problems())
    def test_the_bound_holds(self, problem):
        assert_bounds_hold(problem)

    @given(mdps(max_states=9))
    def test_an_ordinary_model_is_never_refused(self, mdp):
        uniform = mdp.available / mdp.available.sum(axis=1, keepdims=True)
        for name, errors, sizes, _ in pairs_of_results(mdp, uniform, 0.5):
            assert np.max(errors) <= max(np.max(sizes), Fraction(1, 10**7)) / 10**12, name


def test_a_result_that_overflows_is_refused():
    result = mv.evaluate(mv.MDP([[[1.0]]], [1e200], 0.5))
    assert result.value == 2e200
    with pytest.raises(Inaccurate, match=r"second_moment_value.*Rescale"):
        _ = result.second_moment_value


def test_a_tolerance_that_floats_cannot_meet_names_one_that_they_can():
    mdp = mv.MDP([[[1.0]]], [1], 0.25)
    with pytest.raises(Inaccurate, match="tolerance=") as refusal:
        _ = mv.evaluate(mdp, tolerance=1e-20).value
    offered = float(str(refusal.value).split("tolerance=")[1].split()[0])
    assert mv.evaluate(mdp, tolerance=offered).value == 4 / 3


@pytest.mark.parametrize("direction", [1, -1])
def test_stationary_mass_may_span_more_than_the_range_of_floats(direction):
    states = np.arange(200)
    transitions = np.zeros((200, 1, 200))
    transitions[states, 0, np.clip(states + direction, 0, 199)] += 0.99
    transitions[states, 0, np.clip(states - direction, 0, 199)] += 0.01
    found = mv.evaluate(mv.MDP(transitions, states, 0.5)).stationary_distribution[::-direction]
    ratio = Fraction(0.01) / Fraction(0.99)
    expected = [float((1 - ratio) * ratio**k) for k in range(140)]
    assert found[:140] == pytest.approx(expected, rel=1e-13, abs=0)
