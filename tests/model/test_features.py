from fractions import Fraction

import numpy as np
import pytest

from mvexact import MDP, examples, features
from mvexact.errors import InvalidArgument, LimitExceeded


def line(states=None, count=5, **options):
    return MDP(
        np.stack([np.eye(count, dtype=int)] * 2, 1), [0] * count, 0.5, states=states, **options
    )


def test_aggregation_by_count_or_by_label():
    assert features.aggregation(line(), 2).argmax(axis=1).tolist() == [0, 0, 0, 1, 1]
    assert features.aggregation(line(), list("bacab")).argmax(axis=1).tolist() == [1, 0, 2, 0, 1]
    assert {type(x) for x in features.aggregation(line(exact=True), 2).flat} == {Fraction}


def test_gaussians_follow_numeric_labels_and_else_the_order():
    bumps = features.gaussian(line([0, 1, 2, 4, 8]), 3, constant=True)
    assert bumps[3].tolist() == [1, np.exp(-1), 1, np.exp(-1)]
    assert features.gaussian(line("abcde"), [1], 2)[3] == np.exp(-1)
    assert features.gaussian(line(), 1)[2] == 1


def test_grids_have_two_axes():
    grid = examples.gridworld()
    state = grid.states.index((2, 3))
    assert features.polynomial(grid, 2)[state].tolist() == [1, 2, 3, 4, 6, 9]
    assert features.gaussian(grid, 2)[state, 1] == np.exp(-5 / 16)


def test_polynomials_of_an_exact_model_are_exact():
    powers = features.polynomial(line(exact=True), 2, positions=["1/3", 0, 1, 2, 3])
    assert powers[0].tolist() == [1, Fraction(1, 3), Fraction(1, 9)]


def test_per_action_blocks():
    blocks = features.per_action(line(), features.polynomial(line(), 1))
    assert blocks[3].tolist() == [[1, 3, 0, 0], [0, 0, 1, 3]]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: features.tabular(5), "mdp is 5"),
        (lambda: features.tabular(line(), [0, 1]), "mask of 5"),
        (lambda: features.aggregation(line(), 6), "at most the 5"),
        (lambda: features.aggregation(line(), [1, "a", 2, 3, 4]), "labels that sort"),
        (lambda: features.gaussian(line(), [1, 2]), "width is missing"),
        (lambda: features.gaussian(line(), 2, 0), "width is 0"),
        (lambda: features.gaussian(line(), [[1, 2]], 1), "centres has shape"),
        (lambda: features.polynomial(line(), -1), "degree is -1"),
        (lambda: features.polynomial(line(), 600), "overflow"),
        (lambda: features.polynomial(line(), 1, positions=[1, 2]), "positions has shape"),
    ],
)
def test_bad_arguments(call, message):
    with pytest.raises(InvalidArgument, match=message):
        call()


def test_huge_matrices_are_refused():
    with pytest.raises(LimitExceeded):
        features.gaussian(examples.gridworld(), 10**6)
