"""Values agree with Storm's in floats, rationals and symbols."""

from fractions import Fraction

import numpy as np
import pytest
import sympy

import mvexact as mv

pytest.importorskip("stormpy")

from benchmarks.storm import StormChain
from benchmarks.time_exact import DISCOUNT, chain, random_sparse, uniform_chain

MODELS = {
    "random": lambda: random_sparse(16, seed=1),
    "chain": lambda: chain(15),
    "terminating": lambda: mv.from_gymnasium("FrozenLake-v1", DISCOUNT, exact=True),
}


@pytest.fixture(params=MODELS)
def mdp(request):
    return MODELS[request.param]()


def test_exact_values(mdp):
    storm = StormChain(*uniform_chain(mdp), DISCOUNT)
    assert mv.evaluate(mdp).value.tolist() == storm.fractions(storm.check())


def test_float_values_lie_within_storms_bounds(mdp):
    storm = StormChain(*uniform_chain(mdp), float(DISCOUNT))
    lower, upper = np.array([(each.lower, each.upper) for each in storm.entries(storm.check())]).T
    value = mv.evaluate(mdp.floating()).value
    rounding = 1e-12 * value.max()  # Storm's bounds leave its own rounding out
    assert (upper - lower).max() < 1e-4 * value.max()
    assert np.all((lower - rounding <= value) & (value <= upper + rounding))


def test_values_as_functions_of_the_discount(mdp):
    gamma, storm = sympy.Symbol("gamma"), StormChain(*uniform_chain(mdp), discount=None)
    ours, theirs = mv.evaluate(mdp.replace(discount=gamma)).value, storm.check()
    for discount in (Fraction(1, 7), Fraction(99, 100)):
        found = [Fraction(each.xreplace({gamma: sympy.Rational(discount)})) for each in ours]
        assert found == storm.fractions(theirs, at=discount)
