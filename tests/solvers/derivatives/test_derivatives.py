import tracemalloc
from fractions import Fraction

import numpy as np
import pytest
import sympy
from hypothesis import given
from hypothesis import strategies as st
from sympy import Matrix, Rational

from mvexact import MDP, SoftmaxPolicy, evaluate, examples
from mvexact.errors import Inaccurate, InvalidArgument, LimitExceeded, Undefined
from mvexact.solvers.derivatives import (
    compatible_critic,
    fisher,
    gradient,
    hessian,
    natural_gradient,
    probability_gradient,
)
from mvexact.testing import mdps
from tests.solvers.ladders import without_exact_step

QUANTITIES = "objective", "mean_reward", "expected_return", "volatility"
BANDIT = MDP([[[1], [1]]], [[0, 1]], discount=0.5)
STEPS = [
    [
        [("1/2", 0, 1, False), ("1/2", 1, -2, False)],
        [("1/3", 1, 3, True), ("2/3", 0, 0, False)],
        [],
    ],
    [[(1, 0, 2, False)], [("1/4", 1, 1, False), ("3/4", 1, -1, True)], [(1, 1, 0, True)]],
]
FEATURES = [[[1, 0], [0, 1], [5, 5]], [[0, 0], [1, -1], [0, 1]]]
θ = sympy.symbols("t0 t1")


def episodic(discount="1/2"):
    return MDP.from_outcomes(STEPS, discount, ["1/3", "2/3"])


@pytest.mark.parametrize(
    ("quantity", "discount"), [*((name, "1/2") for name in QUANTITIES), ("expected_return", 1)]
)
def test_symbolic_derivatives_equal_sympys_own(quantity, discount):
    mdp, policy = episodic(discount), SoftmaxPolicy(FEATURES, θ)
    risk_aversion = sympy.Symbol("lam")
    function = getattr(evaluate(mdp, policy, risk_aversion), quantity)
    first = gradient(mdp, policy, risk_aversion, quantity=quantity)
    second = hessian(mdp, policy, risk_aversion, quantity=quantity)
    # In x = exp(θ) all are rational functions, and ∂/∂θ is x·∂/∂x.
    field, *x, _ = sympy.field("x0, x1, lam", sympy.QQ)
    logarithms = {t: sympy.log(each.as_expr()) for t, each in zip(θ, x, strict=True)}

    def rational(expression):
        return field(expression.xreplace(logarithms))

    for i in range(2):
        slope = x[i] * rational(function).diff(x[i])
        assert rational(first[i]) == slope != 0
        assert [rational(entry) for entry in second[i]] == [y * slope.diff(y) for y in x]


def test_own_scores_of_a_policy_that_is_no_softmax():
    p, q = unknowns = sympy.symbols("p q")
    table = Matrix([[p * q, 1 - p * q, 0], [p**2, q / 2, 1 - p**2 - q / 2]])
    point = {p: Rational(1, 3), q: Rational(2, 5)}
    logs = np.array([[sympy.log(x or 1) for x in row] for row in table.tolist()])
    scores = [[[x.diff(u).subs(point) for u in unknowns] for x in row] for row in logs]
    bends = [[sympy.hessian(x, unknowns).subs(point).tolist() for x in row] for row in logs]
    mdp, policy = episodic(), table.subs(point).tolist()
    objective = evaluate(mdp, table.tolist(), 2).objective
    slopes = [objective.diff(u).subs(point) for u in unknowns]
    assert gradient(mdp, policy, 2, scores=scores).tolist() == slopes
    found = hessian(mdp, policy, 2, scores=scores, score_gradients=bends)
    assert Matrix(found) == sympy.hessian(objective, unknowns).subs(point)
    pulls = Matrix(probability_gradient(mdp, policy, 2))
    assert [sum(pulls.multiply_elementwise(table.diff(u).subs(point))) for u in unknowns] == slopes


def test_probability_gradient_covers_actions_that_are_never_taken():
    p = sympy.Symbol("p")
    objective = evaluate(episodic(), [[1 - p, p, 0], [1, 0, 0]], 1).objective
    assert probability_gradient(episodic(), [0, 0], 1)[0, 1] == objective.diff(p).subs(p, 0)


def test_the_tail_after_termination_decides_the_sign():
    mdp = MDP.from_outcomes([[[(1, 0, 0, False)], [(1, 0, 1, True)]]], "1/2")
    assert gradient(mdp, [["1/2", "1/2"]], 4, scores=[[[-2], [2]]]) == [Fraction(-4, 27)]


def test_later_rewards_are_discounted():
    idle = [(1, 1, 0, False)]
    mdp = MDP.from_outcomes([[idle, idle], [[(1, 1, 0, True)], [(1, 1, 1, True)]]], 0.5, start=0)
    policy = SoftmaxPolicy([[[0], [0]], [[0], [1]]], [0])
    assert gradient(mdp, policy, quantity="expected_return") == [1 / 8]


@st.composite
def softmax_policies(draw, mdp):
    random = np.random.default_rng(draw(st.integers(0, 2**16)))
    states, actions = shape = mdp.table.shape
    scale = draw(st.sampled_from([1, 20]))
    match draw(st.sampled_from(["tabular", "per_action", "general"])):
        case "tabular":
            return SoftmaxPolicy.tabular(random.integers(-2, 3, shape) * scale)
        case "per_action":
            parameters = random.integers(-1, 2, (actions, 2)) * scale
            return SoftmaxPolicy.per_action(random.integers(-1, 3, (states, 2)), parameters)
    return SoftmaxPolicy(random.integers(-1, 3, (*shape, 3)), random.integers(-1, 2, 3) * scale)


@given(st.data(), st.sampled_from(QUANTITIES), st.sampled_from([0, "3/4"]))
def test_fisher_natural_gradient_and_critic_meet_their_definitions(data, quantity, discount):
    mdp = data.draw(mdps(max_states=3, exact=True, discount=discount))
    policy = data.draw(softmax_policies(mdp))
    given = {"risk_aversion": 1, "quantity": quantity}
    scores, occupancy = policy.scores(mdp), evaluate(mdp, policy).occupancy
    F, slope = fisher(mdp, policy), gradient(mdp, policy, **given)
    assert (np.einsum("sa,sai,saj->ij", occupancy, scores, scores) == F).all()
    general = SoftmaxPolicy(policy.features, policy.parameters)
    assert (hessian(mdp, policy, **given) == hessian(mdp, general, **given)).all()

    critic = compatible_critic(mdp, policy, **given)
    assert (F @ critic.coefficients == slope).all()
    assert (critic.values == scores @ critic.coefficients).all()
    for flat in Matrix(scores[occupancy != 0].tolist()).to_DM().nullspace().to_Matrix().tolist():
        assert critic.coefficients @ flat == 0
    damped = natural_gradient(mdp, policy, damping="1/3", **given)
    assert (F @ damped + damped / 3 == slope).all()


@given(st.data(), st.sampled_from(QUANTITIES))
def test_floats_match_exact_numbers_without_falling_back_on_them(data, quantity):
    mdp = data.draw(mdps(discount=0.875))
    policy = data.draw(softmax_policies(mdp))
    literal = np.frompyfunc(Fraction, 1, 1)(policy.action_probabilities(mdp))
    exact = mdp.exact(literal=True), literal / literal.sum(axis=1, keepdims=True), 0.25
    options = {"quantity": quantity, "scores": policy.features}
    truths = {
        gradient: gradient(*exact, **options),
        hessian: hessian(*exact, **options, score_gradients=0),
    }
    with without_exact_step():
        for function, truth in truths.items():
            error = np.abs(function(mdp, policy, 0.25, quantity=quantity) - truth).max()
            assert error <= 1e-12 * max(np.abs(truth).max(), 1e-12)
    truth = natural_gradient(*exact, **options).astype(float)
    found = natural_gradient(mdp, policy, 0.25, quantity=quantity)
    assert np.abs(found - truth).max() <= 1e-12 * max(np.abs(truth).max(), 1e-12)


@pytest.mark.parametrize("gap", [40, 600])
@without_exact_step()
def test_saturated_softmax_keeps_its_digits(gap):
    rare = np.exp(-gap)
    policy = SoftmaxPolicy.tabular([[800 - gap, 800]])
    close = {"rtol": 1e-14, "atol": 0}
    np.testing.assert_allclose(gradient(BANDIT, policy), [-rare, rare], **close)
    np.testing.assert_allclose(fisher(BANDIT, policy), [[rare, -rare], [-rare, rare]], **close)
    np.testing.assert_allclose(hessian(BANDIT, policy), -fisher(BANDIT, policy), **close)
    general = SoftmaxPolicy(policy.features, policy.parameters)
    np.testing.assert_allclose(natural_gradient(BANDIT, general), [-0.5, 0.5], **close)


def test_a_probability_that_underflows_is_not_taken_for_a_missing_direction():
    policy = SoftmaxPolicy.tabular([[0, 800]])
    assert natural_gradient(BANDIT, policy).tolist() == [-0.5, 0.5]
    with pytest.raises(Inaccurate, match="damping="):
        natural_gradient(BANDIT, SoftmaxPolicy(policy.features, policy.parameters))


def test_large_sparse_models_stay_sparse_and_match_differences():
    mdp, random = examples.garnet(3000, 3, 3, seed=1), np.random.default_rng(0)
    tabular = SoftmaxPolicy.tabular(random.normal(size=(3000, 3)))
    blocks = SoftmaxPolicy.per_action(random.normal(size=(3000, 2)), random.normal(size=(3, 2)))
    hessian(mdp, blocks, 0.5)  # compiles, which tracemalloc would count and slow down
    tracemalloc.start()
    slope, curvature = gradient(mdp, tabular, 0.5), hessian(mdp, blocks, 0.5)
    natural_gradient(mdp, tabular, 0.5)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 3000**2 * 8 / 2

    def difference(function, policy, direction, step=1e-5):
        ahead, behind = (policy.parameters + sign * step * direction for sign in (1, -1))
        change = function(policy.with_parameters(ahead)) - function(policy.with_parameters(behind))
        return change / (2 * step)

    direction = np.sign(slope)
    expected = difference(lambda at: evaluate(mdp, at, 0.5).objective, tabular, direction)
    assert slope @ direction == pytest.approx(expected, rel=1e-8)
    direction = random.normal(size=6)
    expected = difference(lambda at: gradient(mdp, at, 0.5), blocks, direction)
    assert np.abs(curvature @ direction - expected).max() < 1e-7 * np.abs(expected).max()
    with pytest.raises(LimitExceeded, match="Hessian"):
        hessian(mdp, tabular)


def test_batches_and_sweeps_lead_the_axes():
    mdp, thetas = episodic().floating(), [[0.5, 1], [2, -1], [0, 0]]
    for function in gradient, hessian, natural_gradient:
        found = function(mdp, SoftmaxPolicy(FEATURES, thetas), [0, 2])
        assert found.shape[:3] == (2, 3, 2)
        assert (found[1, 1] == function(mdp, SoftmaxPolicy(FEATURES, thetas[1]), 2)).all()


def test_at_discount_one_the_fisher_matrix_sums_over_an_episode():
    mdp = MDP.from_outcomes([[[(1, 0, -1, False)], [(1, 0, 0, True)]]], 1, exact=True)
    policy = SoftmaxPolicy([[[0], [1]]], [0])
    assert fisher(mdp, policy).tolist() == [[Fraction(1, 2)]]
    assert natural_gradient(mdp, policy, quantity="expected_return") == [2]
    with pytest.raises(Undefined, match="discount 1"):
        gradient(mdp, policy)
    idle = MDP.from_outcomes([[[(1, 0, 0, False)], [(1, 0, 1, True)]]], 1)
    with pytest.raises(Undefined, match="state 0, action 1"):
        probability_gradient(idle, [0], quantity="expected_return")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: gradient(BANDIT, [[0.5, 0.5]]), "no parameters"),
        (lambda: gradient(BANDIT, None, scores=[[1, 2]]), r"scores has shape \(1, 2\)"),
        (lambda: gradient(BANDIT, None, scores=[[[1], [np.nan]]]), r"scores\[0, 1, 0\] is nan"),
        (lambda: probability_gradient(BANDIT, quantity="value"), "choose one of objective"),
        (lambda: hessian(BANDIT, None, scores=[[[1], [0]]]), "score_gradients=0"),
        (lambda: hessian(BANDIT, None, scores=[[[1], [0]]], score_gradients=1), "has shape"),
        (lambda: natural_gradient(BANDIT, None, scores=[[[1], [0]]], damping=-1), "damping is -1"),
    ],
)
def test_bad_arguments(call, message):
    with pytest.raises(InvalidArgument, match=message):
        call()
