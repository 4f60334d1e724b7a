import pickle
from fractions import Fraction

import numpy as np
import pytest
import sympy

from mvexact import MDP, EpsilonGreedyPolicy, SoftmaxPolicy, evaluate
from mvexact.errors import InvalidPolicy


def bandit(available=(True, True, True), exact=False):
    return MDP([[[1]] * 3], [[0, 1, 2]], 0.5, available=[available], exact=exact)


@pytest.mark.parametrize("exact", [False, True])
def test_large_logits_lose_no_digits(exact):
    features, parameters = [[[1e9 + 0.1, 7.0], [1e9, 0.3], [1e9, 6.9]]], [3.3, 100.1]
    read = (lambda x: Fraction(repr(x))) if exact else Fraction
    logits = np.frompyfunc(read, 1, 1)(features[0]) @ [read(x) for x in parameters]
    weights = [sympy.exp(sympy.Rational(x - logits[0])) for x in logits]
    expected = [float((weight / sum(weights)).evalf(40)) for weight in weights]
    found = SoftmaxPolicy(features, parameters).action_probabilities(bandit(exact=exact))
    assert expected[1] < 1e-290
    np.testing.assert_allclose(found[0], expected, rtol=5e-16)


def test_unavailable_actions_do_not_count_however_large_their_logits():
    policy, mdp = SoftmaxPolicy.tabular([[1e300, -800, -800]]), bandit((False, True, True))
    assert policy.action_probabilities(mdp).tolist() == [[0, 0.5, 0.5]]
    assert policy.scores(mdp)[0].tolist() == [[0, 0, 0], [0, 0.5, -0.5], [0, -0.5, 0.5]]


def test_exact_models_read_the_rounded_probabilities_literally():
    policy = SoftmaxPolicy.tabular([[0, 1, 2]])
    floats = [Fraction(p) for p in policy.action_probabilities(bandit())[0]]
    assert evaluate(bandit(exact=True), policy).policy[0].tolist() == [
        p / sum(floats) for p in floats
    ]


def test_symbolic_parameters():
    t = sympy.Symbol("t")
    J = evaluate(bandit((True, True, False)), SoftmaxPolicy([[[0], [2], [5]]], [t])).mean_reward
    assert sympy.simplify(J - 1 / (1 + sympy.exp(-2 * t))) == 0


def test_every_layout_is_the_log_linear_policy_of_its_features():
    random = np.random.default_rng(0)
    mdp = MDP(np.full((4, 3, 4), 0.25), np.zeros(4), 0.5)
    blocks = SoftmaxPolicy.per_action(random.normal(size=(4, 2)), random.normal(size=(3, 2)))
    for policy in blocks, SoftmaxPolicy.tabular(random.normal(size=(4, 3))):
        weights = np.exp(policy.features @ policy.parameters)
        expected = weights / weights.sum(axis=1, keepdims=True)
        np.testing.assert_allclose(policy.action_probabilities(mdp), expected, rtol=1e-14)
        batch = policy.with_parameters([0 * policy.parameters, policy.parameters])
        found = pickle.loads(pickle.dumps(batch)).action_probabilities(mdp)
        np.testing.assert_allclose(found, [np.full((4, 3), 1 / 3), expected], rtol=1e-14)


def test_later_changes_to_the_callers_arrays_do_not_reach_a_policy():
    values = np.array([[0.0, 1, 1]])
    policies = SoftmaxPolicy.tabular(values), EpsilonGreedyPolicy(values, 0)
    values[0, 0] = 9
    assert [policy.action_probabilities(bandit()).argmax() for policy in policies] == [1, 1]


def test_epsilon_greedy():
    def probabilities(mdp, *arguments, **options):
        return evaluate(mdp, EpsilonGreedyPolicy(*arguments, **options)).policy[0].tolist()

    mdp, tenth = bandit(exact=True), Fraction(1, 10)
    assert probabilities(mdp, [[0, 1, 1]], 0.3) == [tenth, 8 * tenth, tenth]
    assert probabilities(mdp, [[0, 1, 1]], 0.3, ties="share") == [tenth, *[Fraction(9, 20)] * 2]
    assert probabilities(mdp, [[1, 1 + Fraction(1, 10**30), 0]], 0) == [0, 1, 0]
    assert probabilities(bandit((False, True, True)), [[np.nan, -2, -1]], 0.5) == [0, 0.25, 0.75]
    epsilon = sympy.Symbol("epsilon")
    assert probabilities(mdp, [[0, 1, 1]], epsilon)[0] == epsilon / 3


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: SoftmaxPolicy([[1, 2]], [1, 2]), r"it must be \(S, A, K\)"),
        (lambda: SoftmaxPolicy([[[1]] * 3], [1, 2]), "flat vector of 1"),
        (lambda: SoftmaxPolicy.tabular([[0, np.inf, 0]]), r"logits\[0, 1\] is inf"),
        (lambda: SoftmaxPolicy.tabular([[0, 0]]), "1 states and 2 actions"),
        (lambda: SoftmaxPolicy.per_action([[1]], [[1, 2]] * 3), "a row of 1"),
        (lambda: SoftmaxPolicy([[[0], [1e200], [2e200]]], [1e200]), "too large"),
        (lambda: EpsilonGreedyPolicy([[0, 1, 2]], 2), "epsilon is 2"),
        (lambda: EpsilonGreedyPolicy([[0, 1]], 0), "has shape"),
        (lambda: EpsilonGreedyPolicy([[0, np.nan, 1]], 0), r"action_values\[0, 1\] is nan"),
        (lambda: EpsilonGreedyPolicy([[0, 1, sympy.Symbol("q")]], 0), "no order"),
    ],
)
def test_bad_policies(build, message):
    with pytest.raises(InvalidPolicy, match=message):
        evaluate(bandit(), build())
