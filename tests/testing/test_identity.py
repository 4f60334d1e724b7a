"""`check_identity` passes what is true, and shrinks what is not."""

from fractions import Fraction

import numpy as np
import pytest

import mvexact as mv
from mvexact.errors import InvalidArgument
from mvexact.testing import Mismatch, check_identity


def gain(mdp, policy, other, weights):
    old, new = mv.evaluate(mdp, policy), mv.evaluate(mdp, other)
    occupancy = weights(old, new).discounted_distribution[:, None] * other
    return new.mean_reward - old.mean_reward, (occupancy * old.advantage).sum()


def test_a_true_identity_passes_on_two_different_policies():
    different = []

    def sides(mdp, policy, other):
        different.append((policy != other).any())
        return gain(mdp, policy, other, lambda old, new: new)

    check_identity(sides, policies=2, examples=10)
    assert any(different)


def test_the_wrong_occupancy_fails_on_a_small_case_that_replays():
    def sides(*given):
        return gain(*given, lambda old, new: old)

    with pytest.raises(Mismatch, match="The sides differ: the left is") as caught:
        check_identity(sides, policies=2)
    mdp, policy, other = caught.value.arguments.values()
    left, right = sides(mdp, policy, other)
    assert left != right and mdp.n_states <= 2 and mdp.n_actions == 2


def test_fractions_are_compared_exactly_and_floats_nearly():
    with pytest.raises(Mismatch, match=r"differ at \[0\]"):
        check_identity(lambda mdp: ([1], 1 + Fraction(1, 10**30)), policies=0)
    check_identity(lambda mdp: (np.exp(np.log(3.0)), 3), policies=0, examples=10)


def test_masked_entries_and_undefined_cases_are_left_out():
    def sides(mdp, policy):
        result = mv.evaluate(mdp, policy)
        assert result.stationary_distribution is not None
        return result.advantage, result.action_value.data - result.value[:, None]

    check_identity(sides, examples=10)
    with pytest.raises(InvalidArgument, match="nothing could be compared"):
        check_identity(lambda mdp, policy: (None, None), examples=10)


def test_positive_policies_can_be_divided_by():
    def sides(mdp, policy):
        return policy[mdp.available] / policy[mdp.available], 1

    check_identity(sides, kind="positive", examples=10)
    with pytest.raises(Mismatch, match="ZeroDivisionError"):
        check_identity(sides)


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        (True, "must return the tuple"),
        (np.zeros(2), "must return the tuple"),
        (([0, 0], [[0], [0]]), "shapes"),
        (("a", "a"), "must return numbers"),
        ((np.nan, np.nan), "differ"),
    ],
)
def test_what_cannot_be_compared_does_not_pass(answer, message):
    with pytest.raises(Mismatch, match=message):
        check_identity(lambda mdp, policy: answer)
