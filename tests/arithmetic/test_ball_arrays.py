import operator
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mvexact.arithmetic.floating.ball_arrays import BallArray

exactly = np.frompyfunc(Fraction, 1, 1)


def random_pair(rng, shape, spread):
    """A BallArray array with both parts in use, and a true value at the edge of each ball."""
    high = rng.normal(size=shape) * 2.0 ** rng.integers(-spread, spread + 1, shape)
    low = high * rng.uniform(-1, 1, shape) * 2.0**-54
    radius = abs(high) * rng.choice([0, 2.0**-90], shape)
    truth = exactly(high) + exactly(low) + exactly(radius * rng.choice([-1, 1], shape))
    return BallArray.from_parts([high, low, radius]), truth


def assert_encloses(wide, truth):
    high, low, radius = (exactly(part) for part in wide.parts)
    assert wide.shape == np.shape(truth)
    assert np.all(abs(high + low - truth) <= radius)


SHAPES = [((), (5,)), ((40,), (40,)), ((3, 1), (3, 4)), ((4,), (2, 3, 4)), ((2, 1, 4), (3, 1))]


@pytest.mark.parametrize("operation", [operator.add, operator.sub, operator.mul, operator.truediv])
@given(st.integers(0, 2**32), st.sampled_from(SHAPES), st.sampled_from([0, 30, 500]))
def test_a_ball_holds_the_true_result(operation, seed, shapes, spread):
    rng = np.random.default_rng(seed)
    (a, true_a), (b, true_b) = (random_pair(rng, shape, spread) for shape in shapes)
    assert_encloses(operation(a, b), operation(true_a, true_b))
    assert_encloses(operation(b, a), operation(true_b, true_a))


@given(st.integers(0, 2**32))
def test_sums_products_and_moves_agree_with_fractions(seed):
    rng = np.random.default_rng(seed)
    (a, true_a), (b, true_b) = random_pair(rng, (2, 3, 4), 5), random_pair(rng, (4, 3), 5)
    for formula in (
        lambda a, b: a @ b,
        lambda a, b: a @ b[:, 0],
        lambda a, b: (a * b.T).sum(1) - 3,
        lambda a, b: 1 - a.transpose(2, 0, 1).reshape(4, -1).sum() ** 3,
        lambda a, b: -a[[1, 0], :, [2, 3]] * 10**20,
    ):
        assert_encloses(formula(a, b), formula(true_a, true_b))
    assert_encloses(a.inner(b.T), (true_a * true_b.T).sum(-1))


def test_the_radius_stays_near_double_double_rounding():
    x = BallArray.of(np.random.default_rng(0).uniform(1, 2, 100))
    result = (x / 3 * x + 1) / x
    assert np.all(result.radius < 1e-29)


def test_underflow_is_paid_for_and_exact_zeros_stay_exact():
    tiny = BallArray.of([1e-200, 0.0])
    assert_encloses(tiny * tiny, exactly(tiny.high) ** 2)
    assert (tiny * tiny).radius[1] == 0


def test_dividing_by_a_ball_that_holds_zero_claims_nothing():
    assert not (1 / (BallArray.of(1) / 3 * 3 - 1)).radius < np.inf
