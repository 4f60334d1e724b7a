"""Every radius must hold the exact answer."""

from fractions import Fraction

import numpy as np
import pytest
from scipy import sparse

from mvexact import MDP, evaluate
from mvexact.arithmetic.backends import numbers_of
from mvexact.arithmetic.floating.ball_arrays import BallArray
from mvexact.arithmetic.systems import System
from mvexact.linalg.dense import solve, solve_tested
from mvexact.linalg.floating import bases, transitions
from mvexact.linalg.interface import Precision

FLOAT, EXACT = numbers_of(System.FLOAT), numbers_of(System.EXACT)


def assert_holds(ball, exact, tightness=None):
    high, low, radius = map(EXACT.lift, ball.parts)
    assert (abs(high + low - exact) <= radius).all()
    if tightness is not None:
        assert ball.radius.max() <= tightness * np.abs(ball.high).max()


def blurred(random, centres, width):
    """A ball, and a corner of it."""
    radii = np.abs(centres) * width
    corner = EXACT.lift(centres) + EXACT.lift(radii * random.choice([-1, 1], centres.shape))
    return BallArray.from_parts([centres, 0 * centres, radii]), corner


@pytest.mark.parametrize(("size", "tightness"), [(4, 1e-24), (10, 1e-15), (14, 1e-9)])
def test_hilbert_matrices(size, tightness):
    hilbert = 1 / (np.arange(size)[:, None] + np.arange(size) + Fraction(1))
    known = np.eye(size)[:2]
    exact = solve(EXACT, EXACT.lift(hilbert), EXACT.lift(known))
    assert_holds(solve(FLOAT, FLOAT.lift(hilbert), BallArray.of(known)), exact, tightness)


@pytest.mark.parametrize("seed", range(20))
def test_the_radii_of_badly_scaled_inputs_carry_through(seed):
    random = np.random.default_rng(seed)
    size, width = 1 + seed % 5, [1e-20, 1e-3][seed % 2]
    scales = 10.0 ** random.integers(-40, 40, (2, size, 1))
    centres = [*(random.normal(size=(2, size, 30)) * scales), random.normal(size=(2, 30))]
    centres[1] += centres[0] * scales[1] / scales[0]
    balls, corners = zip(*(blurred(random, each, width) for each in centres), strict=True)
    assert_holds(solve_tested(FLOAT, *balls), solve_tested(EXACT, *corners), 1e4 * width)


def test_a_singular_matrix_gives_no_bound():
    singular = BallArray.of([[1.0, 2, 3], [4, 5, 6], [7, 8, 9]])
    for known in [[1, 1, 1]], [[0, 0, 0]]:
        assert np.isinf(solve(FLOAT, singular, BallArray.of(known)).radius).all()


def test_a_change_of_basis_is_exact_to_double_double_however_much_cancels():
    vectors = np.exp(-(((np.arange(600) / 600 - np.linspace(0, 1, 8)[:, None]) / 4) ** 2))
    basis, changes = bases.well_conditioned(BallArray.of(vectors), np.ones(600))
    exact = EXACT.lift(vectors)
    for change in reversed(changes):
        exact = EXACT.lift(change.high) @ exact
    assert_holds(basis, exact, 1e-26)
    assert np.linalg.cond(basis.high) < 30


def test_chain_products_and_rare_visits(monkeypatch):
    monkeypatch.setattr(transitions, "ALWAYS_DENSE_STATES", 0)
    steps = sparse.diags_array([0.9, 0.1], offsets=[-1, 1], shape=(60, 60)).tolil()
    steps[0, 0], steps[-1, -1] = 0.9, 0.1
    certify = evaluate(MDP(steps.tocsr(), np.ones(60), 0.7, start=0)).certify
    rounded, exact = certify.formulas, certify.at(Precision.EXACT)
    process, random = rounded.process, np.random.default_rng(0)
    ball, corner = blurred(random, random.normal(size=(2, 60)), 1e-20)
    later = exact.chain.average(exact.process.transitions.expect(corner)) * exact.process.discount
    assert_holds(
        rounded.chain.matrix.discounted_difference(process.discount, ball), corner - later, 1e-19
    )
    visits = certify.at(Precision.ENTRYWISE).discounted_distribution
    assert_holds(visits, exact.discounted_distribution)
    assert visits.high[-1] < 1e-60
    assert (visits.radius < 1e-25 * visits.high).all()
