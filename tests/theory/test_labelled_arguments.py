"""A vector over the states is matched by its labels, if pandas holds it."""

from fractions import Fraction
from functools import partial

import pytest

import mvexact as mv
from mvexact import theory
from mvexact.errors import InvalidArgument

pd = pytest.importorskip("pandas")

MODEL = mv.MDP([[[0, 1], [1, 0]], [[1, 0], [0, 1]]], [3, -1], "1/2", states=["low", "high"])
SOFTMAX = mv.SoftmaxPolicy([[[0], [1]], [[0], [2]]], [0])
DECOMPOSITION = partial(theory.decomposition_bound, MODEL, None, 1, mean_reward=1)
USES = {
    "residual": lambda given: theory.residual_bound(MODEL, value=given).value,
    "cross term": lambda given: theory.cross_term_bound(MODEL, mean_reward=1, value=given).value,
    "value": lambda given: DECOMPOSITION(value=given, second_moment_value=[0, 0]).value,
    "second moment": lambda given: DECOMPOSITION(value=[0, 0], second_moment_value=given).value,
    "first state": lambda given: (
        theory.actor_moments(
            MODEL, SOFTMAX, [1, 2], batch_size=2, first_distribution=given
        ).mean_square_error
    ),
}


@pytest.mark.parametrize("use", USES.values(), ids=USES)
def test_a_series_goes_by_its_labels(use):
    low, high = Fraction(1, 4), Fraction(3, 4)
    assert use(pd.Series({"high": high, "low": low})) == use([low, high]) != use([high, low])
    with pytest.raises(InvalidArgument, match="'middle' is not among"):
        use(pd.Series({"middle": high, "low": low}))
