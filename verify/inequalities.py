"""Check an inequality, steer Hypothesis toward equality, and remember how close it came."""

from contextlib import suppress
from fractions import Fraction

import flint
import hypothesis
import numpy as np
import pytest

from mvexact.theory.claims import CLAIMS

PRECISION = 256
"""Bits of the `arb` intervals in verify/; conftest.py sets it for every test."""

closest = {}
"""claim -> part -> the largest ratio so far, and the number of cases."""
_tightened = {}


class Violation(AssertionError):
    """An inequality does not hold."""


def ball(number):
    """An interval around a fraction, or exactly a float or an integer."""
    if isinstance(number, flint.arb):
        return number
    number = Fraction(number)
    return flint.arb(flint.fmpq(int(number.numerator), int(number.denominator)))


def at_most(claim, truth, bound, *, part="", squared=False, rounding=0):
    """Assert truth ≤ bound, entry by entry, for a claim of the registry.

    Fractions and floats are compared exactly. `arb` intervals fail once they are disjoint, so a
    bound that is attained passes. `part` tells a claim's inequalities apart. With `squared`, both
    sides are the squares of the claim's. `rounding` is the absolute error allowed to a float truth.
    """
    assert CLAIMS[claim].tightness, f"{claim} needs a tightness in the registry"
    factor = _tightened.get((claim, part), 1) ** (2 if squared else 1)
    sides = (np.asarray(getattr(side, "value", side), dtype=object) for side in (truth, bound))
    ratio = 0.0
    for left, right in np.broadcast(*sides):
        exact = ball if flint.arb in (type(left), type(right)) else Fraction
        if right == np.inf:
            continue
        left, right = exact(left) - exact(rounding), exact(right) * exact(factor)
        assert exact is Fraction or (left - right).rad() <= 1e-30 * (1 + abs(right)), "too wide"
        if left > right:
            raise Violation(f"{claim} {part}: {float(left)} exceeds {float(right)}")
        if left > 0 and right > 0:
            ratio = max(ratio, float(left / right) ** (0.5 if squared else 1))
    if hypothesis.currently_in_test_context():
        with suppress(hypothesis.errors.InvalidArgument):  # only a case's first call can steer
            hypothesis.target(ratio, label=f"{claim} {part}")
    if not _tightened:
        seen = closest.setdefault(claim, {}).setdefault(part, {"ratio": 0.0, "cases": 0})
        seen.update(ratio=max(seen["ratio"], ratio), cases=seen["cases"] + 1)


def assert_tightening_is_caught(test, claim, part=""):
    """With this one bound cut by 10%, `test()` must fail. Give it an extremal `@example`."""
    _tightened[claim, part] = Fraction(9, 10)
    try:
        with pytest.raises((Violation, ExceptionGroup)) as caught:
            test()
        failures = getattr(caught.value, "exceptions", [caught.value])
        assert all(isinstance(each, Violation) for each in failures)
    finally:
        _tightened.clear()
