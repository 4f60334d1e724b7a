"""Published examples, hard numbers, every kind of input, and bad arguments."""

import pickle
import tracemalloc
from fractions import Fraction

import numpy as np
import pytest
import sympy
from scipy import sparse

import mvexact as mv
from mvexact import examples, features
from mvexact.errors import InvalidArgument, LimitExceeded, NotUnique, Undefined
from mvexact.linalg.floating import transitions
from mvexact.solvers.approximation import objectives
from tests.solvers.approximation.textbook import matrix
from tests.solvers.ladders import without_exact_step

literally = np.frompyfunc(Fraction, 1, 1)


def swap(rewards=(1, 0), discount="1/2"):
    return mv.MDP([[[0, 1]], [[1, 0]]], rewards, discount, start=0)


def walk(states, up, discount=0.99):
    here = np.arange(states)
    ahead = np.r_[np.minimum(here + 1, states - 1), np.maximum(here - 1, 0)]
    steps = sparse.csr_array((np.repeat([up, 1 - up], states), (np.tile(here, 2), ahead)))
    return mv.MDP(steps, np.round(np.sin(here / 3) * 64) / 64, discount, start=0)


def relative_error(found, truth):
    truth = np.array(truth, dtype=float)
    return np.abs(found - truth).max() / np.abs(truth).max()


@pytest.mark.parametrize("exact", [False, True])
@pytest.mark.parametrize("decay", [0, 0.5, 1])
def test_boyans_chain(exact, decay):
    result = mv.evaluate(examples.boyan(exact=exact))
    fit = mv.td_fixed_point(result, examples.boyan_features(), trace_decay=decay)
    assert fit.coefficients.tolist() == [-24, -16, -8, 0]
    assert fit.values.tolist() == [-2 * state for state in range(13)]
    assert mv.ended_states(result).tolist() == [True] + [False] * 12


def test_bairds_matrix_is_unstable_off_policy_only():
    mdp, (behaviour, target) = examples.baird(), examples.baird_policies()
    weights = mv.visit_weights(mv.evaluate(mdp, behaviour))

    def growth(policy):
        result = mv.evaluate(mdp, policy)
        A, b = mv.td_system(result, examples.baird_features(), state_weights=weights)
        assert not b.any()
        return np.linalg.eigvals(A).real.max()

    assert growth(target) == pytest.approx(0.2393, abs=1e-4)
    assert growth(behaviour) < 1e-14


def test_direct_and_factored_differ_without_a_constant_feature():
    result = mv.evaluate(swap(), risk_aversion=1)
    assert mv.td_fixed_point(result, [1, 2]).values.tolist() == [0, 0]
    fits = [mv.best_fit(result, [1, 2], e, quantity="value") for e in ("value", "bellman")]
    assert [fit.coefficients[0] for fit in fits] == [Fraction(8, 15), 0]


def test_the_td_bound_is_attained(monkeypatch):
    monkeypatch.setattr(objectives, "_ENTRIES_AT_ONCE", 1)  # one row of coefficients at a time
    result = mv.evaluate(swap(["14/5", "-13/5"], "4/5"))
    fits = mv.best_fit(result, [1, 2]), mv.td_fixed_point(result, [1, 2])
    errors = mv.approximation_errors(result, [1, 2], [fit.coefficients for fit in fits])
    assert errors.value.tolist() == [Fraction(5, 2), Fraction(125, 18)]
    assert errors.projected_bellman[1] == 0 != errors.projected_bellman[0]


@pytest.mark.parametrize("method", ["direct", "factored"])
def test_tabular_features_keep_the_tail_after_termination(method):
    steps = [
        [[("1/2", 1, 3, False), ("1/2", 0, 1, True)], []],
        [[(1, 0, 2, True)], [(1, 0, 0, False)]],
    ]
    result = mv.evaluate(mdp := mv.MDP.from_outcomes(steps, "3/4"), risk_aversion=2)
    table = features.tabular(mdp)
    fit = mv.td_fixed_point(result, table, method=method)
    assert (fit.values == result.transformed_value).all()
    errors = mv.approximation_errors(result, table, fit.coefficients, offset=fit.offset)
    assert errors[:3] == (0, 0, 0)
    pairs = mv.td_fixed_point(
        result, features.per_action(mdp, table), method=method, least_norm=True
    )
    assert (pairs.values == result.transformed_action_value).all()
    spread = mv.td_fixed_point(result, table, method=method, quantity="volatility_value")
    assert (spread.values == result.volatility_value).all()


def test_a_class_that_pays_nothing_ends_the_run_only_at_discount_one():
    mdp = mv.MDP([[["1/2", "1/2"]], [[0, 1]]], [1, 0], 1, start=0)
    assert mv.visit_weights(mv.evaluate(mdp)).tolist() == [1, 0]
    assert mv.td_fixed_point(mv.evaluate(mdp), [1, 1]).values.tolist() == [2, 0]
    assert mv.visit_weights(mv.evaluate(mdp.replace(discount="1/2"))).tolist() == [0, 1]
    with pytest.raises(Undefined, match="before its first step"):
        mv.visit_weights(mv.evaluate(mdp.replace(start=1)))
    with pytest.raises(Undefined, match="no mean reward"):
        mv.td_fixed_point(mv.evaluate(mdp, risk_aversion=1), [1, 1], mean_reward=0)


def test_a_feature_that_lives_on_transient_states_is_not_determined():
    mdp = mv.MDP([[[0.1, 0.9, 0]], [[0, 0.3, 0.7]], [[0, 0.6, 0.4]]], [1, 2, 3], 0.9)
    with pytest.raises(NotUnique, match=r"rank 2. Drop columns \{0\}.*cover states \{0\}"):
        mv.td_fixed_point(mv.evaluate(mdp), features.tabular(mdp))
    fit = mv.td_fixed_point(mv.evaluate(mdp), features.tabular(mdp), least_norm=True)
    assert (fit.values[0], fit.condition_number) == (0, np.inf)


@pytest.mark.parametrize("exact", [False, True])
def test_off_policy_weights_can_make_independent_features_singular(exact):
    result = mv.evaluate(mv.MDP([[[0, 1]], [[0, 1]]], [1, 0], 0.75, exact=exact))
    with pytest.raises(NotUnique, match="singular"):
        mv.td_fixed_point(result, [1, 2], state_weights=[2, 1])


def test_symbols_in_any_argument():
    g, lam, decay, x, w = symbols = sympy.symbols("g lam decay x w")
    numbers = [sympy.Rational(n, 7) for n in (3, 5, 2, 9, 4)]

    def fit(g, lam, decay, x, w):
        result = mv.evaluate(swap(discount=g), risk_aversion=lam)
        return mv.td_fixed_point(result, [1, x], trace_decay=decay, state_weights=[1, w])

    found = sympy.Matrix(fit(g, lam, decay, x, w).values).subs(zip(symbols, numbers, strict=True))
    assert found == matrix(fit(*numbers).values)
    promoted = mv.td_fixed_point(mv.evaluate(swap(discount=0.5)), [1, x])
    assert sympy.cancel(promoted.coefficients[0] - 1 / (1 - x + x**2)) == 0
    with pytest.raises(Undefined, match="condition number"):
        _ = promoted.condition_number
    with pytest.raises(NotUnique):
        mv.td_fixed_point(mv.evaluate(swap()), [[1, x], [x + 1, x**2 + x]])


def test_batches_and_sweeps_lead_the_axes_and_fits_pickle():
    mdp, basis = examples.chain_walk(), examples.chain_walk_features()
    policies = np.random.default_rng(0).dirichlet([1, 1], (3, mdp.n_states))
    batch, one = mv.evaluate(mdp, policies, [0, 0.05]), mv.evaluate(mdp, policies[2], 0.05)
    fits, fit = (mv.td_fixed_point(each, basis, method="factored") for each in (batch, one))
    fits = pickle.loads(pickle.dumps(fits))
    assert fits.values.shape == (2, 3, mdp.n_states)
    assert (fits.coefficients[1, 2] == fit.coefficients).all()
    assert (fits.offset[1, 2], fits.condition_number[2]) == (fit.offset, fit.condition_number)
    assert (mv.td_system(batch, basis).vector[1, 2] == mv.td_system(one, basis).vector).all()
    assert (mv.projection(batch, basis)[2] == mv.projection(one, basis)).all()
    assert (mv.td_fixed_point(one, sparse.csr_array(basis)).values != 0).all()


@pytest.mark.parametrize("width", [0.1, 0.3, 0.5, 1, 1.25])
@without_exact_step()
def test_nearly_collinear_features_keep_their_digits(width):
    mdp = walk(24, 0.625)
    basis = features.gaussian(mdp, 8, width * 23)
    fit = mv.td_fixed_point(mv.evaluate(mdp, risk_aversion=0.5), basis)
    exact = mv.evaluate(mdp.exact(literal=True), risk_aversion=0.5)
    truth = mv.td_fixed_point(exact, literally(basis))
    assert relative_error(fit.coefficients, truth.coefficients) < 1e-15
    assert relative_error(fit.values, truth.values) < 1e-15
    # The extreme eigenvalues of the exact Gram matrix and of its exact inverse are easy to find.
    columns = literally(basis)
    gram = matrix(columns.T * mv.visit_weights(exact) @ columns).to_DM()
    sizes = [np.linalg.norm(np.array(x.to_Matrix(), dtype=float), 2) for x in (gram, gram.inv())]
    assert fit.condition_number == pytest.approx(np.sqrt(np.prod(sizes)), rel=1e-6)


@pytest.mark.parametrize("scale", [1e-200, 1e200])
@without_exact_step()
def test_the_scale_of_a_feature_does_not_matter(scale):
    result = mv.evaluate(mdp := walk(12, 0.5, discount=1 - 2.0**-40))
    basis = features.polynomial(mdp, 2)
    scaled = mv.td_fixed_point(result, basis * [1, 2.0 ** np.frexp(scale)[1], 1])
    assert relative_error(scaled.values, mv.td_fixed_point(result, basis).values) < 1e-15


@without_exact_step()
def test_sparse_models_fit_states_of_tiny_weight(monkeypatch):
    monkeypatch.setattr(transitions, "ALWAYS_DENSE_STATES", 0)
    mdp = walk(120, 1 / 16, discount=0.875)
    result, exact = mv.evaluate(mdp), mv.evaluate(mdp.exact(literal=True))
    assert not result.certify.formulas.process.transitions.is_dense
    assert mv.visit_weights(exact)[-1] < 1e-130
    groups = features.aggregation(mdp, 6)
    for decay in 0, 0.5:
        fit, truth = (mv.td_fixed_point(x, groups, trace_decay=decay) for x in (result, exact))
        assert relative_error(fit.values, truth.values) < 1e-15


def test_large_sparse_model_against_plain_formulas():
    mdp = walk(20_000, 0.5, discount=0.9)
    result, basis = mv.evaluate(mdp), features.gaussian(mdp, 12)
    A = basis.T @ (basis - 0.9 * (mdp.transitions @ basis))  # the weights are uniform
    expected = np.linalg.solve(A, basis.T @ mdp.expected_rewards[:, 0])
    assert relative_error(mv.td_fixed_point(result, basis).coefficients, expected) < 1e-9


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"result": swap()}, r"pass evaluate\(mdp, policy\)"),
        ({"features": [1, 2, 3]}, r"features has shape \(3,\)"),
        ({"features": [[1], [np.nan]]}, r"features\[1, 0\] is nan"),
        ({"state_weights": [1, -1]}, r"state_weights\[1\] is -1"),
        ({"state_weights": [0, 0]}, "all 0"),
        ({"state_weights": [[1], [1]]}, r"state_weights has shape \(2, 1\)"),
        ({"trace_decay": 1.5}, "trace_decay is 1.5"),
        ({"method": "both"}, "direct, factored"),
        ({"quantity": "objective"}, "transformed_value, value"),
        ({"mean_reward": "high"}, "mean_reward is 'high'"),
    ],
)
def test_bad_arguments(arguments, message):
    with pytest.raises(InvalidArgument, match=message):
        mv.td_fixed_point(**{"result": mv.evaluate(swap()), "features": [1, 2], **arguments})


def normalised_gaussians_with_a_bias(mdp, count=4):
    bumps = features.gaussian(mdp, count)
    return np.c_[np.ones(mdp.n_states), bumps / bumps.sum(axis=1, keepdims=True)]


@pytest.mark.parametrize(
    ("exact", "dtype", "error"), [(False, float, 1e-12), (True, float, 1e-12), (False, "f4", 1e-5)]
)
def test_features_that_are_dependent_up_to_rounding_are_dependent(exact, dtype, error):
    mdp = examples.chain_walk(exact=exact)
    result, basis = mv.evaluate(mdp), normalised_gaussians_with_a_bias(mdp).astype(dtype)
    for fit in mv.td_fixed_point, mv.best_fit:
        with pytest.raises(NotUnique, match=r"rank 4. Drop columns \{4\}"):
            fit(result, basis)
        shortest, truth = fit(result, basis, least_norm=True), fit(result, basis[:, 1:])
        assert relative_error(shortest.values, truth.values) < error
        bias = truth.coefficients.sum() / 5
        assert relative_error(shortest.coefficients, [bias, *(truth.coefficients - bias)]) < error
    assert relative_error(mv.project(result, basis, result.value), truth.values) < error


@pytest.mark.parametrize("seed", range(16))
def test_least_norm_of_rounded_features_is_that_of_the_fractions_at_any_scale(seed):
    random, mdp = np.random.default_rng(seed), walk(9, 0.625, discount=0.875)
    free = random.integers(-9, 10, (9, 3))
    scales = [Fraction(3, 7) ** power for power in random.integers(-60, 60, 5).tolist()]
    meant = np.c_[free, free @ random.integers(-1, 2, (3, 2))] * np.array(scales)
    truth = mv.td_fixed_point(mv.evaluate(mdp.exact(literal=True)), meant, least_norm=True)
    if seed in (1, 2, 8, 14):  # one column happens to be as small as the rounding of another
        with pytest.raises(NotUnique, match="rescale it"):
            mv.td_fixed_point(mv.evaluate(mdp), meant.astype(float), least_norm=True)
        return
    fit = mv.td_fixed_point(mv.evaluate(mdp), meant.astype(float), least_norm=True)
    assert relative_error(fit.values, truth.values) < 1e-12
    assert relative_error(fit.coefficients, truth.coefficients) < 1e-12


@pytest.mark.parametrize("exact", [False, True])
def test_a_fit_says_whether_td_is_stable(exact):
    mdp, (behaviour, target) = examples.baird(exact=exact), examples.baird_policies()
    options = {"state_weights": mv.visit_weights(mv.evaluate(mdp, behaviour)), "least_norm": True}
    for policy, stable in (target, False), (behaviour, True):
        fit = mv.td_fixed_point(mv.evaluate(mdp, policy), examples.baird_features(), **options)
        assert fit.stable is stable
        assert f"stable={stable}" in repr(fit)
    assert "stable=unknown" in repr(
        mv.td_fixed_point(mv.evaluate(swap()), [1, sympy.Symbol("x")], state_weights=[1, 2])
    )


def test_stability_agrees_with_the_eigenvalues_of_the_textbook_matrix():
    random, verdicts = np.random.default_rng(0), []
    for _ in range(40):
        P = np.eye(5)[random.integers(0, 5, 5)]
        basis = random.integers(1, 9, (5, 3)) * random.choice([1, 3.0]) ** np.arange(5)[:, None]
        basis[:, 2] = basis[:, 0] + basis[:, 1] if len(verdicts) % 2 else basis[:, 2]
        weights, decay = random.choice([1, 16.0]) ** -np.arange(5), random.choice([0, 0.25])
        traces = np.linalg.inv(np.eye(5) - 0.875 * decay * P)
        eigenvalues = np.linalg.eigvals(-basis.T * weights @ traces @ (basis - 0.875 * P @ basis))
        largest = eigenvalues[np.argsort(-abs(eigenvalues))[: np.linalg.matrix_rank(basis)]]
        verdicts.append(bool(largest.real.max() < 0))
        for exact in False, True:
            result = mv.evaluate(mv.MDP(P[:, None], np.ones(5), 0.875, exact=exact))
            options = {"state_weights": weights, "trace_decay": decay, "least_norm": True}
            assert mv.td_fixed_point(result, basis, **options).stable is verdicts[-1]
    assert 5 < sum(verdicts) < 35


def test_weights_in_a_deep_well():
    up = np.repeat([0.001, 0.9], [150, 350])
    steps = np.diag(up[:-1], 1) + np.diag(1 - up[1:], -1)
    steps[0, 0], steps[-1, -1] = 1 - up[0], up[-1]
    masses = np.cumprod([Fraction(1), *(literally(up[:-1]) / literally(1 - up[1:]))])
    weights = mv.visit_weights(mv.evaluate(mv.MDP(steps[:, None], np.zeros(500), 0.9)))
    assert weights[0] == pytest.approx(0.998999, abs=1e-6)
    assert relative_error(weights, masses / masses.sum()) < 1e-12


@pytest.mark.campaign
def test_groups_whose_weights_underflow():
    mdp = examples.forest(1000)
    groups = features.aggregation(mdp, 10)
    truth = mv.td_fixed_point(mv.evaluate(mdp.exact()), groups).coefficients
    assert relative_error(mv.td_fixed_point(mv.evaluate(mdp), groups).coefficients, truth) < 1e-12


def test_too_many_features_are_refused_before_they_are_copied():
    result, table = mv.evaluate(walk(11_500, 0.5)), np.broadcast_to(1.0, (11_500, 11_500))
    tracemalloc.start()
    with pytest.raises(LimitExceeded, match="the matrix A"):
        mv.td_fixed_point(result, table)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1e6


@pytest.mark.parametrize("exact", [False, True])
def test_a_paying_loop_out_of_reach_does_no_harm(exact):
    steps = [[[(1, 0, -1, False)], [(1, 0, -2, True)]], [[(1, 1, 5, False)], [(1, 1, 5, False)]]]
    mdp = mv.MDP.from_outcomes(steps, 1, start=0, exact=exact)
    result, policy = mv.evaluate(mdp), mv.SoftmaxPolicy.tabular([[0, 0], [0, 0]])
    assert mv.visit_weights(result).tolist() == [1, 0]
    assert not mv.ended_states(result).any()
    assert mv.td_fixed_point(result, [1, 2], trace_decay=0.5).values.tolist() == [-3, -6]
    assert mv.gradient(mdp, policy, quantity="expected_return").tolist() == [-1, 1, 0, 0]
    assert mv.natural_gradient(mdp, policy, quantity="expected_return").tolist() == [-1, 1, 0, 0]
    assert mv.fisher(mdp, policy)[0, 0] == 0.5


def test_an_unavailable_action_is_never_the_best():
    mdp = mv.MDP.from_outcomes([[[], [(1, 0, -1, False)]]], 0.5)
    result, pairs = mv.evaluate(mdp), [[[1], [1]]]
    for values in (
        mv.td_fixed_point(result, pairs).values,
        mv.project(result, pairs, result.action_value),
        mv.probability_gradient(mdp),
        mv.compatible_critic(mdp, mv.SoftmaxPolicy(pairs, [0])).values,
    ):
        assert values.argmax(axis=1).tolist() == [1]


@pytest.mark.parametrize("exact", [False, True])
def test_the_natural_gradient_of_features_that_are_dependent_up_to_rounding(exact):
    mdp = examples.chain_walk(exact=exact)
    basis = normalised_gaussians_with_a_bias(mdp)
    critic, truth = (
        mv.compatible_critic(mdp, mv.SoftmaxPolicy.per_action(x, np.zeros((2, x.shape[1]))), 0.1)
        for x in (basis, basis[:, 1:])
    )
    assert relative_error(critic.values, truth.values) < 1e-12
    blocks = truth.coefficients.reshape(2, 4)
    bias = blocks.sum(axis=1, keepdims=True) / 5
    assert relative_error(critic.coefficients, np.c_[bias, blocks - bias].ravel()) < 1e-12


def test_pandas_features_and_values_go_by_label():
    pd = pytest.importorskip("pandas")
    result = mv.evaluate(mv.MDP([[[0, 1]], [[1, 0]]], [1, 0], 0.5, states=["a", "b"]))
    backwards = pd.Series({"b": 2, "a": 1})
    assert mv.project(result, [1, 2], backwards).tolist() == [1, 2]
    assert mv.project(result, backwards, [1, 2]).tolist() == [1, 2]


@pytest.mark.parametrize(("discount", "weights"), [(5 / 6, [1, 1]), (0.9, [0.1, 0.2])])
def test_weights_that_are_singular_up_to_rounding_are_singular(discount, weights):
    mdp = mv.MDP([[[0, 1]], [[0, 1]]], [1, 0], discount)
    with pytest.raises(NotUnique, match="singular"):
        mv.td_fixed_point(mv.evaluate(mdp), [1, 2], state_weights=weights)
    for nearby in discount - 1e-13, 1 - 2.0**-52:
        result = mv.evaluate(mdp.replace(discount=nearby))
        fit = mv.td_fixed_point(result, [1, 2], state_weights=weights)
        assert fit.stable is (nearby < discount)
    assert mv.td_fixed_point(result, [1, 1], state_weights=weights).stable
