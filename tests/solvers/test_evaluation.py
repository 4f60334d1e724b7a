import pickle
from fractions import Fraction as F

import numpy as np
import pytest

import mvexact as mv
from mvexact.core import evaluation
from mvexact.core.quantities import QUANTITIES
from mvexact.errors import NotUnique, Undefined

C = [["1/2", "1/2"], ["1/4", "3/4"]]
FORK = [[0, "1/4", "3/4", 0], [0, 1, 0, 0], [0, 0, 0, 1], [0, 0, 1, 0]]


@pytest.fixture(params=[False, True], ids=["float", "exact"])
def chain(request):
    def evaluated(P, rewards, discount, **options):
        transitions = np.array(P, dtype=object)[:, None]
        return mv.evaluate(mv.MDP(transitions, rewards, discount, exact=request.param, **options))

    return evaluated


def assert_is(found, expected):
    if np.asarray(found).dtype == object:
        assert np.all(found == np.array(expected))
        assert {type(entry) for entry in np.ravel(found)} == {F}
    else:
        assert found == pytest.approx(np.array(expected, dtype=float), rel=1e-14, abs=0)


@pytest.mark.parametrize(
    ("P", "rewards", "discount", "value"),
    [
        pytest.param(C, [0, 2], 0.9, [F(360, 31), F(440, 31)], id="no early stop"),
        pytest.param([[1]], [1], 0.999, [1000], id="no iteration cap"),
        pytest.param([[0, 1], [1, 0]], [-1, -1], 0.9, [-10, -10], id="negative values"),
        pytest.param([[0, 1], [0, 1]], [-1, 0], 1, [-1, 0], id="absorbing at discount 1"),
    ],
)
def test_faults_of_other_solvers(chain, P, rewards, discount, value):
    assert_is(chain(P, rewards, discount).value, value)


def test_the_bound_covers_the_last_rounding(chain):
    result = chain([[1]], [1], 0.25)
    assert abs(F(result.value[0]) - F(4, 3)) <= result.error_bound("value") < 1e-15


def test_a_policy_that_never_ends_is_refused_by_state(chain):
    with pytest.raises(Undefined, match="from state 'trap'"):
        _ = chain([[0, 1], [0, 1]], [0, -1], 1, states=["start", "trap"]).value


def test_discount_one_has_values_but_no_mean_reward(chain):
    result = chain([["1/2", "1/2"], [0, 1]], [1, 0], 1, start=0)
    assert_is(result.transformed_value, [2, 0])
    assert_is(result.total_return_variance, 2)
    for name in ("mean_reward", "objective", "volatility_value", "occupancy"):
        with pytest.raises(Undefined, match="discount 1"):
            getattr(result, name)


def test_the_stationary_distribution_is_not_transposed(chain):
    assert_is(chain(C, [0, 2], 0.9).stationary_distribution, [F(1, 3), F(2, 3)])


def test_a_reducible_chain_follows_its_start(chain):
    result = chain(FORK, [1, 2, 3, 4], 1, start=0)
    assert_is(result.long_run_distribution, [0, F(1, 4), F(3, 8), F(3, 8)])
    with pytest.raises(NotUnique, match=r"\{1\}.*\{2, 3\}|\{2, 3\}.*\{1\}"):
        _ = result.stationary_distribution


def test_time_runs_on_after_termination():
    mdp = mv.MDP.from_outcomes([[[(1, 0, 1, True)], [(1, 0, 0, False)]]], "1/2")
    ending, staying = mv.evaluate(mdp, [0]), mv.evaluate(mdp, [1])
    assert_is(ending.volatility, F(1, 4))
    assert_is(ending.discounted_distribution, [F(1, 2)])
    assert_is(ending.stationary_distribution, [0])
    assert_is(staying.stationary_distribution, [1])


def test_a_sweep_over_risk_aversion_equals_separate_calls():
    mdp = mv.examples.chain_walk()
    sweep = mv.evaluate(mdp, risk_aversion=[0, 0.05, 2])
    for index, risk_aversion in enumerate([0, 0.05, 2]):
        single = mv.evaluate(mdp, risk_aversion=risk_aversion)
        assert sweep.objective[index] == single.objective
        assert np.array_equal(sweep.transformed_value[index], single.transformed_value)
        assert sweep.with_risk_aversion(risk_aversion).objective == single.objective
    assert sweep.value.shape == (15,)


def test_results_are_read_only_and_pickle():
    result = mv.evaluate(mv.examples.chain_walk(), risk_aversion=0.05)
    with pytest.raises(ValueError, match="read-only"):
        result.value[0] = 0
    assert pickle.loads(pickle.dumps(result)).objective == result.objective


@pytest.mark.parametrize("threads", ["1", "2"])
def test_a_batch_equals_its_members_bit_for_bit(threads, monkeypatch, set_threads):
    set_threads(threads)
    monkeypatch.setattr(evaluation, "_MOST_ENTRIES", 50)
    # Deterministic members have a return variance of exactly 0, which floats cannot settle.
    table = [
        [[(1, 1, 0.1, False)], [(1, 2, 0.7, True)]],
        [[(1, 2, 0.3, False)]],
        [[(1, 0, -1, False)], [(0.5, 1, 2, False), (0.5, 0, 0, False)]],
    ]
    mdp = mv.MDP.from_outcomes(table, 0.9)
    first = np.random.default_rng(0).choice([1, 0.3, 0.9], (11, 3, 1))
    first[:, 1], first[4] = 1, 1
    policies = np.concatenate([first, 1 - first], axis=2)
    batch = mv.evaluate(mdp, policies, 0.5)
    members = [mv.evaluate(mdp, policy, 0.5) for policy in policies]
    for name in QUANTITIES:
        assert np.array_equal(getattr(batch, name), [getattr(one, name) for one in members]), name
        assert np.array_equal(batch.error_bound(name), [one.error_bound(name) for one in members])
    assert not batch.return_variance[4].any()
