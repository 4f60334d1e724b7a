from decimal import Decimal
from fractions import Fraction

import numpy as np
import pytest

from mvexact.arithmetic.narrow_floats import rounding_in
from mvexact.arithmetic.systems import System, rationalize
from mvexact.errors import InvalidArgument


@pytest.mark.parametrize(
    ("number", "fraction"),
    [
        (0.33333333333333337, "1/3"),
        (0.09999999999999998, "1/10"),
        (1 / 9973, "1/9973"),
        (1 / 10007, repr(1 / 10007)),
        (1 / 3 + 5 * 2.0**-54, repr(1 / 3 + 5 * 2.0**-54)),
        (5e-324, "5e-324"),
        (-0.0, "0"),
    ],
)
def test_a_float_becomes_the_number_that_was_meant(number, fraction):
    assert rationalize(number) == Fraction(fraction)


def test_every_kind_of_number_is_read():
    given = [1, np.int8(2), np.float32(0.5), "1/3", " 2e-1 ", Decimal("0.1"), True, 10**30]
    expected = ["1", "2", "1/2", "1/3", "1/5", "1/10", "1", "1e30"]
    converted = System.EXACT.convert(given, "x")
    assert converted.tolist() == [Fraction(text) for text in expected]
    assert {type(entry) for entry in converted} == {Fraction}
    assert System.FLOAT.convert(given, "x").tolist() == [float(Fraction(t)) for t in expected]


@pytest.mark.parametrize("system", [System.FLOAT, System.EXACT])
@pytest.mark.parametrize(
    "bad", [np.nan, np.inf, "1e999999999", "1/0", "__import__('os')", "9" * 5000, None, 1j, ""]
)
def test_a_bad_number_is_refused_with_its_place(system, bad):
    with pytest.raises(InvalidArgument, match=r"rewards\[1, 0\] is "):
        system.convert([[1.5, 2], [bad, 3]], "rewards")


@pytest.mark.parametrize("text", ["1e400", "1e-400"])
def test_a_number_outside_the_range_of_floats_is_not_rounded_away(text):
    with pytest.raises(InvalidArgument, match="range of floats"):
        System.FLOAT.scalar(text, "reward")


def test_powers_that_float32_holds_exactly_only_at_first_are_float32():
    cubes = (np.arange(2000) / 8) ** 3
    assert rounding_in(cubes[:250]) == 2**-53
    assert rounding_in(cubes.astype(np.float32)) == 2**-24


@pytest.mark.parametrize("power", [1, 2])
@pytest.mark.parametrize("count", [4, 5, 6, 8, 20])
def test_a_rounded_multiple_is_float32_though_its_differences_may_be_equal(count, power):
    grid = np.arange(100, 100 + count, dtype=np.float32) ** power
    for slope in np.float32(np.arange(1, 100, 2) / 101):
        assert rounding_in(np.c_[grid, grid * slope]) == 2**-24


@pytest.mark.parametrize("scale", [1e-20, 1, 1e20])
def test_float32_is_told_from_the_values(scale):
    doubles = np.random.default_rng(0).normal(size=(5, 3)) * scale
    singles = doubles.astype(np.float32)
    assert rounding_in(singles) == rounding_in(np.c_[np.ones(5), singles].T) == 2**-24
    for others in doubles, np.r_[singles, doubles], np.arange(15.0) ** 6, [0.5, 0.375], []:
        assert rounding_in(others) == 2**-53
