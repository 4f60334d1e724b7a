"""Features as people compute them: dependent up to rounding, pure noise, or merely small."""

from fractions import Fraction

import numpy as np
import pytest
import sympy
from scipy import sparse

import mvexact as mv
from mvexact.errors import Inaccurate, NotUnique
from tests.solvers.approximation.test_cases import literally, relative_error

WALK = mv.examples.chain_walk()
POLICY = np.tile([0.375, 0.625], (15, 1))
RESULT, N, ONES = mv.evaluate(WALK, POLICY), np.arange(15.0), np.ones(15)


def shares(count, width=None, dtype=float):
    bumps = mv.features.gaussian(WALK, count, width).astype(dtype)
    return bumps / bumps.sum(axis=1, keepdims=True)


def standardised(columns):
    return (columns - columns.mean(axis=0)) / columns.std(axis=0)


def principal_components(columns):
    centred = columns - columns.mean(axis=0)
    return centred @ np.linalg.svd(centred)[2].T


WIDE = mv.features.gaussian(WALK, 10, 7)
DEGREES = standardised(np.c_[15 + 0.7 * N, 15 + 0.7 * N + 273.15])
LAST_IS_SPARE = {
    "multiple": (np.c_[WIDE, 3 * WIDE[:, -1]], 1e-6),
    "sum": (np.c_[WIDE, WIDE[:, -1] + WIDE[:, -2]], 1e-6),
    "standardised shares": (standardised(shares(4, 20)), 1e-9),
    "two standardised shares": (standardised(shares(2, 28)), 1e-12),
    "Celsius and Kelvin": (DEGREES, 1e-12),
    "a constant, Celsius and Kelvin": (np.c_[ONES, DEGREES], 1e-12),
    "float32 beside float64": (np.c_[ONES, np.sin(N), shares(4, dtype="f4")], 1e-5),
}


@pytest.mark.parametrize("name", LAST_IS_SPARE)
def test_a_computed_column_is_dependent(name):
    basis, error = LAST_IS_SPARE[name]
    with pytest.raises(NotUnique, match=rf"Drop columns \{{{basis.shape[1] - 1}\}}.*literal=True"):
        mv.td_fixed_point(RESULT, basis)
    fit = mv.td_fixed_point(RESULT, basis, least_norm=True)
    assert relative_error(fit.values, mv.td_fixed_point(RESULT, basis[:, :-1]).values) < error


@pytest.mark.parametrize("width", [40, 60])
def test_very_wide_gaussians_are_fitted_only_as_fractions(width):
    basis = mv.features.gaussian(WALK, 8, width)
    with pytest.raises(NotUnique, match="up to rounding"):
        mv.td_fixed_point(RESULT, basis)
    exact = mv.evaluate(WALK.exact(literal=True), POLICY)
    fit, (A, b) = (each(exact, literally(basis)) for each in (mv.td_fixed_point, mv.td_system))
    assert not (A @ fit.coefficients + b).any() and fit.condition_number > 1e14


def test_least_norm_is_refused_if_it_would_lose_a_real_direction():
    basis = mv.features.gaussian(WALK, 60, 3.5)
    with pytest.raises(Inaccurate, match="rank open"):
        mv.td_fixed_point(RESULT, basis, least_norm=True)


@pytest.mark.parametrize(
    "basis",
    [
        np.vander(N + 1950.5, 3),
        np.vander(100 + N / 2, 4),
        np.vander((N[::-1] + 4000) / 4096, 3),
        np.c_[ONES, N + 4e6 + 0.5],
        np.c_[ONES, 1 + N * 2.0**-20],
        np.c_[N / 4, ONES, 1e8 * (1 + N) ** 2],
    ],
)
def test_exact_float64_that_fills_a_float32_is_judged_as_float64(basis):
    exact = mv.td_fixed_point(mv.evaluate(WALK.exact(literal=True), POLICY), literally(basis))
    found = mv.td_fixed_point(RESULT, basis, least_norm=True)
    assert relative_error(found.coefficients, exact.coefficients.astype(float)) < 1e-11


@pytest.mark.parametrize("column", [np.float32(N) + np.float32(273.15), np.float32(N + 100.5) ** 3])
@pytest.mark.parametrize("factor", [3, 10])
def test_a_grid_or_a_power_does_not_hide_its_rounded_multiple(column, factor):
    with pytest.raises(NotUnique, match=r"Drop columns \{1\}"):
        mv.td_fixed_point(RESULT, np.c_[column, np.float32(factor) * column])


def test_neighbouring_float32_are_noise_and_no_grid():
    noise = np.float32(0.7) + np.float32(N % 5) * np.spacing(np.float32(0.7))
    with pytest.raises(NotUnique, match=r"Drop columns \{1\}"):
        mv.td_fixed_point(RESULT, np.c_[ONES, noise])


@pytest.mark.parametrize("scale", [1e4, 1e6, 4e6, 1e8])
def test_large_float32_is_recognised_after_a_copy(scale):
    amounts = np.float32(np.random.default_rng(1).uniform(scale, 2 * scale, (len(N), 2)))
    basis = np.c_[amounts, amounts.sum(axis=1)]
    for given in basis, basis.astype(float), mv.features.per_action(WALK, basis):
        with pytest.raises(NotUnique, match=r"Drop columns \{2"):
            mv.td_fixed_point(mv.evaluate(WALK), given)


@pytest.mark.parametrize("exact", [False, True])
def test_float32_is_recognised_after_a_copy(exact):
    mdp, basis = mv.examples.chain_walk(exact=exact), np.c_[ONES, shares(4, dtype="f4")]
    for given in basis, sparse.csr_array(basis.astype("f4")), mv.features.per_action(WALK, basis):
        with pytest.raises(NotUnique, match=r"Drop columns \{4"):
            mv.td_fixed_point(mv.evaluate(mdp), given)
    step, truth = (
        mv.natural_gradient(mdp, mv.SoftmaxPolicy.per_action(x, np.zeros((2, 5))))
        for x in (basis, np.c_[ONES, shares(4)])
    )
    assert relative_error(step, truth) < 1e-5


@pytest.mark.parametrize("least_norm", [False, True])
@pytest.mark.parametrize(
    "basis",
    [
        np.c_[ONES, np.cos(np.pi * N), np.sin(np.pi * N)],
        np.c_[ONES, principal_components(shares(4))],
        np.c_[ONES, principal_components(shares(4, dtype="f4"))],
    ],
)
def test_a_column_of_noise_is_refused_until_it_is_rescaled(basis, least_norm):
    last = basis.shape[1] - 1
    with pytest.raises(NotUnique, match=f"feature {last} is at most.*rescale"):
        mv.td_fixed_point(RESULT, basis, least_norm=least_norm)
    with pytest.raises(NotUnique, match="rescale"):
        mv.natural_gradient(WALK, mv.SoftmaxPolicy.per_action(basis, np.zeros((2, last + 1))))
    rescaled = basis / np.abs(basis).max(axis=0)
    assert mv.td_fixed_point(RESULT, rescaled, least_norm=least_norm).condition_number < 100


@pytest.mark.parametrize(
    "basis",
    [
        np.c_[ONES, 1e-10 * np.sin(N)],
        np.c_[ONES, 1e-20 * np.sin(N)],
        np.c_[ONES / 3, N**13],
        np.c_[N % 2, N**13],
        np.vander(N, 14),
        np.vander(N * 1e-6, 5),
    ],
)
def test_a_small_column_is_a_feature(basis):
    truth = mv.td_fixed_point(mv.evaluate(WALK.exact(literal=True), POLICY), literally(basis))
    assert relative_error(mv.td_fixed_point(RESULT, basis).values, truth.values) < 1e-12


def test_floats_beside_symbols_are_exact():
    result = mv.evaluate(mv.MDP([[[0, 1]], [[1, 0]]], [1, 0], "1/2"))
    fit = mv.td_fixed_point(result, [0.5, sympy.Symbol("x")])
    assert fit.coefficients[0].subs("x", 1) == Fraction(2, 3)


@pytest.mark.parametrize("offset", [1, 100, 1000])
def test_centred_scores_forget_a_term_of_the_state_alone(offset):
    random = np.random.default_rng(0)
    mdp = mv.MDP(random.dirichlet(np.ones(4), (4, 3)), random.normal(size=(4, 3)), 0.9)
    policy, u = random.dirichlet(np.ones(3), 4), random.normal(size=(4, 3))
    x = np.stack([u, u + offset * random.normal(size=(4, 1))], axis=2)
    scores = x - (policy[..., None] * x).sum(axis=1, keepdims=True)
    (whole,) = mv.natural_gradient(mdp, policy, scores=u[..., None])
    assert relative_error(mv.natural_gradient(mdp, policy, scores=scores), [whole / 2] * 2) < 1e-12


def test_weights_of_any_range_are_not_singular():
    random = np.random.default_rng(0)
    for _ in range(40):
        steps = (random.multinomial(11, np.ones(5) / 5, (5, 1)) + 1) / 16
        mdp, basis = mv.MDP(steps, random.normal(size=5), 0.5), random.normal(size=(5, 3))
        weights = 10.0 ** -random.uniform(0, 100, 5)
        fit = mv.td_fixed_point(mv.evaluate(mdp), basis, state_weights=weights)
        exact = mv.evaluate(mdp.exact(literal=True))
        truth = mv.td_fixed_point(exact, literally(basis), state_weights=literally(weights))
        assert relative_error(fit.coefficients, truth.coefficients) < 1e-12


@pytest.mark.parametrize("seed", range(10))
def test_singular_weights_are_found_among_several_mixed_features(seed):
    random, steps = np.random.default_rng(seed), np.eye(4)[[1, 1, 3, 2], None]
    basis = np.array([[1, 0], [2, 0], [0, 1], [0, 3]]) @ random.normal(size=(2, 2))
    result = mv.evaluate(mv.MDP(steps, [1, 0, 2, 3], 0.9))
    with pytest.raises(NotUnique, match="singular"):
        mv.td_fixed_point(result, basis, state_weights=[0.1, 0.2, *random.random(2)])
