"""The bounds as software: their formulas, number systems and refusals. verify/ has their truth."""

import pickle
import subprocess
import sys
from fractions import Fraction
from math import inf, log, sqrt

import numpy as np
import pytest

import mvexact as mv
from mvexact import theory
from mvexact.errors import HypothesisFails, Inaccurate, InvalidArgument, Undefined
from mvexact.theory import Bound, Certainty, Constant

SWAP = mv.MDP([[[0, 1]], [[1, 0]]], [3, -1], discount="1/2", start=0)
RAMP = [[1], [2]]
R, GAMMA, AVERSION, L, T, DELTA = 3, 0.5, 0.25, 40, 3, 0.05
U = GAMMA**T
J, V, M = 5 / 3, np.array([10 / 3, 2 / 3]), np.array([38 / 3, 22 / 3])
SIZES = {"episodes": L, "horizon": T}
TAILS = SIZES | {"failure_probability": DELTA}
ERRORS = {"value_error": lambda delta: 1 / delta, "second_moment_error": lambda delta: 7 / delta}
PATH = {"features": RAMP, "risk_aversion": AVERSION, "states": [0, 1, 0]}
SHARPER = {"sharper": True}


def norm(values, weights=(1 / 2, 1 / 2)):
    return sqrt(np.dot(weights, np.square(values)))


def distance(values, weights=(1 / 2, 1 / 2)):
    ramp = np.array([1, 2])
    return norm(values - ramp * np.dot(weights, ramp * values) / np.dot(weights, ramp**2), weights)


def hoeffding(delta):
    return R * (U + (1 - U) * sqrt(2 * log(2 / delta) / L))


def pathwise(deviation, mean_reward_term):
    weights = (2 / 3, 1 / 3)
    near = (1 + 2 * AVERSION * R) * distance(V, weights) + AVERSION * distance(M, weights)
    lever = (1 + 3 * AVERSION * R) * R * 2 / (1 - GAMMA) ** 2 * sqrt(1 / 2)
    return near / sqrt(1 - GAMMA**2) + lever * deviation + mean_reward_term


PRINTED_TERM = 4 * AVERSION * R**2 / (1 - GAMMA) * (U + sqrt(60 / (DELTA * L)))
SHARPER_TERM = 4 * AVERSION * R * hoeffding(DELTA / 3) / (1 - GAMMA)
WEIGHT = 1 + 2 * AVERSION * R + 7 * AVERSION
FORMULAS = [
    ("residual_bound", {"value": [1, 1], "sweeps": 2}, GAMMA**2 * 2.5 / (1 - GAMMA)),
    ("return_variance_bound", {}, (32 / 9) / (1 - GAMMA) ** 2),
    ("td_error_bound", {"features": RAMP}, distance(V) / sqrt(1 - GAMMA**2)),
    ("td_error_bound", {"features": RAMP, "trace_decay": 0.5}, distance(V) / sqrt(1 - 1 / 9)),
    (
        "td_error_bound",
        {"features": RAMP, "state_weights": [2, 1]},
        distance(V, (2 / 3, 1 / 3)) / sqrt(1 - GAMMA),
    ),
    ("episode_moment_bound", {"order": 2, "horizon": T}, R**2),
    ("episode_moment_bound", {"order": 3, "horizon": T}, 4 * sqrt(3) / 9 * R**3),
    ("episode_moment_bound", {"order": 4, "horizon": T} | SHARPER, 4 / 3 * ((1 - U) * R) ** 4),
    ("mean_reward_bias_bound", {"horizon": T}, U * R),
    ("mean_reward_error_bound", TAILS, R * (U + sqrt(2 * log(2 / DELTA) / L))),
    ("mean_reward_error_bound", TAILS | SHARPER, hoeffding(DELTA)),
    ("square_bias_bound", SIZES, R**2 * (2 * U + 1 / L)),
    ("square_bias_bound", SIZES | SHARPER, R**2 * (2 * U * (1 - U) + (1 - U) ** 2 / L)),
    ("square_bias_bound", SIZES | SHARPER | {"episodes": 1000}, R**2 * U * (2 - U)),
    ("square_variance_bound", {"episodes": L}, 15 * R**4 / L),
    ("square_variance_bound", {"episodes": L} | SHARPER, 4 * R**4 / L),
    ("square_error_bound", TAILS, 2 * R**2 * (U + sqrt(15 / (DELTA * L)))),
    ("square_error_bound", TAILS | SHARPER, 2 * R * hoeffding(DELTA)),
    (
        "cross_term_bound",
        {"mean_reward": 1, "value": [2, 2]},
        R * (abs(J - 1) / (1 - GAMMA) + norm(V - 2)),
    ),
    (
        "decomposition_bound",
        {
            "risk_aversion": AVERSION,
            "mean_reward": 2,
            "value": [1, 1],
            "second_moment_value": [3, 3],
        },
        norm(V - 1) + AVERSION * (2 * norm(J * V - 2) + norm(M - 3) + abs(J**2 - 4) / (1 - GAMMA)),
    ),
    (
        "factored_error_bound",
        TAILS | ERRORS | {"risk_aversion": AVERSION},
        WEIGHT * 4 / DELTA + PRINTED_TERM,
    ),
    (
        "factored_error_bound",
        TAILS | ERRORS | SHARPER | {"risk_aversion": AVERSION},
        WEIGHT * 3 / DELTA + SHARPER_TERM,
    ),
    (
        "pathwise_lstd_bound",
        TAILS | PATH,
        pathwise(GAMMA * (sqrt(8 * log(8 / DELTA) / 3) + 1 / 3), PRINTED_TERM),
    ),
    (
        "pathwise_lstd_bound",
        TAILS | PATH | SHARPER,
        pathwise(GAMMA * (sqrt(2 * log(6 / DELTA) / 3) + 1 / 3), SHARPER_TERM),
    ),
]


@pytest.mark.parametrize("mdp", [SWAP, SWAP.floating()], ids=["exact", "float"])
@pytest.mark.parametrize(
    ("name", "options", "expected"), FORMULAS, ids=[row[0] for row in FORMULAS]
)
def test_each_bound_is_its_formula(mdp, name, options, expected):
    bound = getattr(theory, name)(mdp, None, **options)
    assert float(bound) == pytest.approx(expected, rel=1e-12)
    numbers = [bound.value, *bound.terms.values(), *(c.value for c in bound.constants.values())]
    assert {type(number) for number in numbers} <= ({float, Fraction} if mdp is SWAP else {float})
    assert pickle.loads(pickle.dumps(bound)) == bound


def test_floats_are_rounded_up():
    mdp = mv.MDP([[[1.0]]], [0.7], discount=0.9)
    for horizon in (1, 7, 100, 7000, 8000):
        true = Fraction(0.7) * Fraction(0.9) ** horizon
        found = theory.mean_reward_bias_bound(mdp, horizon=horizon).value
        assert np.nextafter(found, 0) < true <= found


def test_the_variance_expansion_of_a_float_model_is_just_above_the_truth():
    mdp = mv.examples.chain_walk()
    found, true = (
        theory.square_variance_expansion(each, **SIZES).value
        for each in (mdp, mdp.exact(literal=True))
    )
    assert true <= found <= true * (1 + 1e-10)


def test_extreme_sizes_give_sound_floats():
    assert 0 < theory.mean_reward_bias_bound(SWAP, horizon=10**30).value < 1e-300
    assert theory.square_variance_bound(mv.MDP([[[1.0]]], [1e200], 0.5), episodes=1).value == inf
    huge = mv.MDP([[[0, 1]], [[1, 0]]], ["1e400", 1], discount="1/2")
    assert theory.td_error_bound(huge, None, RAMP).value == inf
    assert theory.square_variance_expansion(huge, **SIZES).value > 10**1500


def test_the_largest_reward_is_over_outcomes_that_the_policy_can_draw():
    table = [[[("1/2", 0, -2, False), ("1/2", 0, 2, False)], [(1, 0, 5, False)]]]
    mdp = mv.MDP.from_outcomes(table, "1/2")
    for policy, largest in ((None, 5), ([0], 2)):
        bound = theory.mean_reward_bias_bound(mdp, policy, horizon=1)
        assert bound.constants["Rmax"] == Constant(largest, Certainty.EXACT)


def test_dependent_features_use_the_smallest_positive_eigenvalue():
    def eigenvalue(features):
        bound = theory.pathwise_lstd_bound(SWAP, None, features, states=[0, 1], **TAILS)
        return bound.constants["v_N"].value

    assert 5 * (1 - 1e-12) < eigenvalue([[1, 1, 0], [2, 2, 0]]) <= 5
    with pytest.raises(Inaccurate, match="last digits"):
        eigenvalue([[1, 1], [1, 1 + Fraction(1, 10**20)]])


def test_a_bound_takes_the_certainty_of_what_it_is_given():
    guess = Bound("‖V − V̂‖", {"all": 0.5}, "a guess", {"c": Constant(1.0, Certainty.SAMPLED)})
    bound = theory.factored_error_bound(SWAP, value_error=guess, second_moment_error=0, **TAILS)
    assert (bound.value, bound.certainty) == (0.5, Certainty.SAMPLED)


RISKY = Bound("‖V − V̂‖", {"all": 1.0}, "a guess", failure_probability=DELTA)


@pytest.mark.parametrize(
    ("name", "options", "error", "message"),
    [
        ("return_variance_bound", {"mdp": SWAP.replace(discount=1)}, HypothesisFails, "γ < 1"),
        (
            "cross_term_bound",
            {"mean_reward": -4, "value": V},
            HypothesisFails,
            "is -4 and Rmax is 3",
        ),
        ("td_error_bound", {"features": RAMP, "state_weights": [4, 1]}, HypothesisFails, "c = 4"),
        (
            "td_error_bound",
            {"features": RAMP, "state_weights": [1, 0]},
            HypothesisFails,
            "state 1 has weight 0",
        ),
        (
            "factored_error_bound",
            TAILS | ERRORS | {"value_error": RISKY},
            HypothesisFails,
            "Assumption 4.1",
        ),
        (
            "factored_error_bound",
            TAILS | ERRORS | {"value_error": -1},
            InvalidArgument,
            "value_error is -1",
        ),
        (
            "square_error_bound",
            TAILS | {"failure_probability": 0},
            InvalidArgument,
            "failure_probability is 0",
        ),
        ("square_error_bound", TAILS | {"episodes": 0.5}, InvalidArgument, "episodes is 0.5"),
        ("episode_moment_bound", {"order": 5, "horizon": 1}, InvalidArgument, "order is 5"),
        ("residual_bound", {"value": [1]}, InvalidArgument, "value has shape"),
        ("pathwise_lstd_bound", TAILS | PATH | {"states": [0, 2]}, InvalidArgument, "states is"),
        ("pathwise_lstd_bound", TAILS | PATH | {"states": []}, InvalidArgument, "states is"),
        ("return_variance_bound", {"policy": [[[1], [1]]]}, InvalidArgument, "is a batch"),
    ],
)
def test_refusals_say_why(name, options, error, message):
    with pytest.raises(error, match=message):
        getattr(theory, name)(**({"mdp": SWAP, "policy": None} | options))


def test_symbols_are_refused():
    import sympy

    with pytest.raises(Undefined, match="substitute"):
        theory.return_variance_bound(SWAP.replace(discount=sympy.Symbol("gamma")))


def test_every_exported_name_exists():
    assert all(getattr(theory, name) for name in theory.__all__)


def test_listing_the_claims_loads_no_heavy_library():
    script = (
        "import sys; from mvexact.theory import CLAIMS; [c.row() for c in CLAIMS.values()];"
        "sys.exit(bool({'numba', 'scipy', 'sympy', 'flint', 'hypothesis'} & set(sys.modules)))"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
