"""Large sparse chains of each shape, against answers known by construction."""

from fractions import Fraction
from itertools import accumulate

import flint
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.sparse import csr_array

import mvexact as mv
from mvexact.errors import Inaccurate
from mvexact.linalg.floating.components.blocks import Block
from mvexact.linalg.floating.components.direct import Eliminated, sparse_lu
from mvexact.linalg.floating.components.methods import BlockSolver
from mvexact.linalg.interface import Precision
from tests.solvers.ladders import only

N = 20_000
RNG = np.random.default_rng


def model(successors, chances, rewards, discount, **options):
    states, width = successors.shape
    masses = np.broadcast_to(chances, successors.shape).ravel()
    rows = masses, successors.ravel(), np.arange(0, successors.size + 1, width)
    return mv.MDP(csr_array(rows, shape=(states, states)), rewards, discount, **options)


def random_graph():
    return RNG(0).integers(0, N, (N, 4)), 1 / 4


def acyclic():
    return (RNG(0).random((N, 4)) * np.arange(N)[:, None]).astype(int), 1 / 4


def core_with_a_long_loop():
    successors = RNG(0).integers(0, N // 2, (N, 4))
    successors[N // 2 :] = (np.arange(N // 2, N)[:, None] + 1) % N
    successors[0, 0] = N // 2
    shuffle = RNG(1).permutation(N)
    return shuffle[successors][np.argsort(shuffle)], 1 / 4


def weakly_joined_clusters():
    successors = (
        RNG(0).integers(0, N // 10, (N, 4)) + (np.arange(N) // (N // 10) * (N // 10))[:, None]
    )
    successors[:, 0] = RNG(1).integers(0, N, N)
    return successors, [2.0**-20, 1 / 2 - 2.0**-20, 1 / 4, 1 / 4]


def torus():
    return (np.arange(N)[:, None] + [1, -1, 141, -141]) % N, 1 / 4


def components_in_a_row():
    block = np.arange(N) // 500
    successors = RNG(0).integers(0, 500, (N, 4)) + 500 * block[:, None]
    successors[::50, 0] = (RNG(1).random(N // 50) * 500 * block[::50]).astype(int)
    return successors, 1 / 4


def ring_with_rare_jumps():
    steps = (np.arange(N)[:, None] + [1, -1, 0]) % N
    steps[:, 2] = RNG(0).integers(0, N, N)
    return steps, [7 / 8, 1 / 8 - 2.0**-10, 2.0**-10]


def small_cycles_in_layers():
    """Components of 8 states, each of which leads on to some of the 400 states before it."""
    first = np.arange(N)[:, None] // 8 * 8
    successors = first + RNG(0).integers(0, 8, (N, 4))
    successors[:, :1] = (first - RNG(1).integers(1, 400, (N, 1))).clip(0)
    return successors, [2.0**-12, 1 / 2 - 2.0**-12, 1 / 4, 1 / 4]


SHAPES = [
    ring_with_rare_jumps,
    small_cycles_in_layers,
    random_graph,
    acyclic,
    core_with_a_long_loop,
    weakly_joined_clusters,
    torus,
    components_in_a_row,
]


@pytest.mark.parametrize("shape", SHAPES)
def test_a_planted_value_is_recovered(shape):
    successors, chances = shape()
    discount = 1 - 2.0**-24
    planted = RNG(2).integers(0, 16, N).astype(float)
    # Every product and sum here is exact in floats.
    rewards = planted - discount * (planted[successors] * chances).sum(axis=1) + 1
    result = mv.evaluate(model(successors, chances, rewards, discount))
    truth = planted + 2.0**24
    assert np.abs(result.value - truth).max() <= result.error_bound("value") < 1e-12 * 2**24
    distribution = result.discounted_distribution
    assert distribution.min() >= 0
    assert distribution @ rewards == pytest.approx(truth.mean() / 2**24, rel=1e-11)


@pytest.mark.parametrize("left", [False, True])
@pytest.mark.parametrize("successors", [1, 2, 5])
def test_elimination_and_a_solve_of_its_core_invert_a_block(left, successors):
    """The first row is long, so it branches out through states that are added."""
    size, draw = 3000, RNG(successors)
    rows = np.append(np.arange(size).repeat(successors), np.zeros(size, int))
    columns = np.append(draw.integers(0, size, size * successors), np.arange(size))
    block = Block(csr_array((draw.random(len(rows)), (rows, columns))), draw.random(size) / 1000)
    eliminated, known = Eliminated(block), draw.normal(size=size)
    assert np.diff(block.with_short_rows().flows.indptr).max() <= 256
    assert (eliminated.core is None) == (successors == 1)
    x, _ = eliminated.solve(known, left, in_core=eliminated.core and sparse_lu(eliminated.core))
    found = block.diagonal * x - (x @ block.flows if left else block.flows @ x)
    assert_allclose(found, known, rtol=0, atol=1e-13 * np.abs(block.diagonal * x).max())


def tridiagonal_values(down, up, rewards, discount):
    """V of a walk that stays put at both ends, by the Thomas algorithm in 400 bits."""
    with flint.ctx.workprec(400):
        gamma, last = flint.arb(discount), len(rewards) - 1
        slopes, offsets = [flint.arb(0)], [flint.arb(0)]
        for state, reward in enumerate(rewards.tolist()):
            stay = down * (state == 0) + up * (state == last)
            pivot = 1 - gamma * (stay + down * slopes[-1])
            offsets.append(((reward + gamma * down * offsets[-1]) / pivot).mid())
            slopes.append((gamma * up * (state < last) / pivot).mid())
        values = [flint.arb(0)]
        for slope, offset in zip(slopes[:0:-1], offsets[:0:-1], strict=True):
            values.append(offset + slope * values[-1])
        return np.array([float(value) for value in values[:0:-1]])


def test_a_long_path_near_discount_one():
    states, discount = np.arange(100_000), 1 - 1e-10
    rewards = RNG(0).normal(size=len(states))
    successors = np.clip(states[:, None] + [-1, 1], 0, states[-1])
    result = mv.evaluate(model(successors, 1 / 2, rewards, discount))
    truth = tridiagonal_values(0.5, 0.5, rewards, discount)
    assert np.abs(result.value - truth).max() <= 1e-12 * np.abs(truth).max()
    # The walk is symmetric, so the uniform start is stationary.
    assert_allclose(result.discounted_distribution, 1e-5, rtol=1e-12)
    assert_allclose(result.stationary_distribution, 1e-5, rtol=1e-12)
    assert result.volatility == pytest.approx(rewards.var(), rel=1e-12)


def test_a_long_ring_near_discount_one():
    states, discount = np.arange(100_000), 1 - 1e-10
    result = mv.evaluate(
        model((states[:, None] + 1) % 100_000, 1.0, 1.0 * (states == 0), discount, start=0)
    )
    rate = np.log1p(discount - 1)
    lap = -np.expm1(100_000 * rate)
    assert_allclose(result.value, np.exp(-states % 100_000 * rate) / lap, rtol=1e-12)
    assert_allclose(
        result.discounted_distribution, (1 - discount) * np.exp(states * rate) / lap, rtol=1e-12
    )


def test_a_long_episode_at_discount_one():
    states = np.arange(5001)
    successors = np.where(states[:, None] % 5000 == 0, states[:, None], states[:, None] + [-1, 1])
    result = mv.evaluate(model(successors, 1 / 2, 1.0 * (states % 5000 > 0), 1, start=1000))
    assert np.array_equal(result.value, states * (5000 - states))
    assert result.long_run_distribution[[0, 1, 5000]] == pytest.approx([0.8, 0, 0.2], rel=1e-12)


def test_a_solver_that_stalls_raises_or_changes_route(monkeypatch):
    mdp = mv.examples.garnet(600, 1, 4)
    truth = mv.evaluate(mdp).value
    monkeypatch.setattr(BlockSolver, "solve", lambda self, known, *_: known / 100)
    monkeypatch.setattr(BlockSolver, "change_method", lambda self: False)
    assert mv.evaluate(mdp).value == pytest.approx(truth, rel=1e-12)
    with only(Precision.STANDARD, Precision.EXTENDED), pytest.raises(Inaccurate, match="value"):
        _ = mv.evaluate(mdp).value


@pytest.mark.parametrize("up", [0.499, 0.3, 0.7])
def test_the_stationary_distribution_of_a_long_queue(up):
    states = np.arange(N)
    successors = np.clip(states[:, None] + [-1, 1], 0, N - 1)
    found = mv.evaluate(model(successors, [1 - up, up], states, 0.9)).stationary_distribution
    logs = states * np.log1p((2 * up - 1) / (1 - up))
    weights = np.exp(logs - logs.max())
    assert_allclose(found, weights / weights.sum(), rtol=0, atol=1e-11 * found.max())


def test_a_deep_well_beside_a_component_that_fills_in():
    """Each of the queue's 200 places is 1.5 times as hard to pass as the last."""
    places, size = np.arange(200), 10_000
    queue = np.column_stack([places + 1, np.maximum(places - 1, 0)])
    graph = 200 + RNG(0).integers(0, size, (size, 2))
    successors = np.vstack([queue, graph, [[size + 200] * 2]])
    successors[200:-1:10, 0] = size + 200
    chances = np.vstack([np.tile([0.4, 0.6], (200, 1)), np.full((size + 1, 2), 0.5)])
    paid = np.arange(size + 201) < size + 200
    result = mv.evaluate(model(successors, chances, 1.0 * paid, 1, start=0))
    after = mv.evaluate(model(successors[200:] - 200, 0.5, 1.0 * paid[200:], 1)).value
    up, down = (Fraction(x) / (Fraction(0.4) + Fraction(0.6)) for x in (0.4, 0.6))
    climbs = list(accumulate([1 / up] * 200, lambda below, own: own + down / up * below))
    assert_allclose(result.value[:200], np.cumsum(climbs[::-1])[::-1].astype(float), rtol=1e-12)
    assert_allclose(result.value[200:], after, rtol=1e-12)
    chain = result.certify.at(Precision.ENTRYWISE).chain
    visits = chain.visits(chain.process.initial, ~paid).high
    assert visits[paid].sum() == pytest.approx(float(sum(climbs)), rel=1e-12)
    assert visits[200:-1].sum() == pytest.approx(after[0], rel=1e-12)
