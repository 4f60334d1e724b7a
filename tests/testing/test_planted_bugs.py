"""With default settings, every planted bug is caught, and every correct function passes."""

from functools import partial

import pytest

from mvexact import testing
from tests.testing import implementations as user


def check(name, *arguments, **options):
    return lambda fn, **more: getattr(testing, f"check_{name}")(fn, *arguments, **options, **more)


VALUE, GRADIENT, TD = check("evaluation"), check("gradient"), check("td_update")
GAE, OPTIMAL, ESTIMATOR = check("advantages"), check("optimal"), check("estimator")
VOLATILITY, J = check("evaluation", "volatility"), check("evaluation", "mean_reward")
STATIONARY = check("evaluation", "stationary_distribution")
UNKNOWN = None

# The check, the function, its bug, and the cause that must be named.
BUGS = [
    (VALUE, user.value, "transposed", "a transposed P"),
    (VALUE, user.value, "swapped axes", "a transposed P"),
    (VALUE, user.value, "termination", "termination ignored"),
    (VALUE, user.value, "normalised", "an extra factor 1−γ"),
    (VALUE, user.value, "late", "the first reward is discounted"),
    (VALUE, user.value, "squared discount", "applied twice"),
    (VALUE, user.value, "last reward", "reward of a terminated step"),
    (VALUE, user.value, "overwrite", "overwrite each other"),
    (VALUE, user.value, "uniform policy", "the policy is ignored"),
    (VALUE, user.value, "greedy policy", UNKNOWN),
    (VALUE, user.value, "integer rewards", UNKNOWN),
    (VALUE, user.value, "clipped rewards", UNKNOWN),
    (VALUE, user.value, "slightly off", UNKNOWN),
    (VALUE, user.iterated_value, "cap", "stopped before"),
    (VALUE, user.iterated_value, "signed change", "stopped before"),
    (J, user.mean_reward, "unnormalised", "a missing factor 1−γ"),
    (J, user.mean_reward, "uniform start", "initial distribution is ignored"),
    (check("evaluation", "second_moment_value"), user.second_moment, "averaged", "before squaring"),
    (VOLATILITY, user.volatility, "averaged", "rewards averaged before squaring"),
    (VOLATILITY, user.volatility, "tail", "volatility tail is cut at termination"),
    (VOLATILITY, user.volatility_from_arrays, None, 'rewards="action". Also, the volatility tail'),
    (check("evaluation", "objective", risk_aversion=1), user.objective, None, UNKNOWN),
    (check("evaluation", "return_variance"), user.return_variance, "plain discount", UNKNOWN),
    (STATIONARY, user.stationary, "transposed", "a transposed P"),
    (STATIONARY, user.stationary, "powers", UNKNOWN),
    (check("evaluation", "long_run_distribution"), user.long_run_ignoring_start, None, "initial"),
    (GRADIENT, user.policy_gradient, "no discount", "γᵗ dropped from the gradient"),
    (GRADIENT, user.policy_gradient, "no discount, solved", "γᵗ dropped from the gradient"),
    (check("gradient", termination=False), user.policy_gradient, "no discount", "γᵗ dropped"),
    (GRADIENT, user.policy_gradient, "normalised", "an extra factor 1−γ"),
    (GRADIENT, user.policy_gradient, "raw score", "the score lacks its mean"),
    (GRADIENT, user.policy_gradient, "termination", "termination ignored"),
    (GRADIENT, user.policy_gradient, "transposed visits", "a transposed P in the occupancy"),
    (TD, user.td_update, "squared discount", "applied twice"),
    (TD, user.td_update, "termination", "termination ignored"),
    (TD, user.td_update, "residual", "residual gradient"),
    (TD, user.td_update, "increment", "return the new coefficients"),
    (TD, user.td_update, "clipped", UNKNOWN),
    (GAE, user.gae, "truncation", "truncation treated as termination"),
    (GAE, user.gae, "termination", "termination ignored"),
    (GAE, user.gae, "flags early", "flags shifted a step"),
    (GAE, user.gae, "flags late", "flags shifted a step"),
    (GAE, user.gae, "early bootstrap", "one state early"),
    (GAE, user.gae, "reset value", "next episode's first value"),
    (GAE, user.gae, "leak", "truncation ignored"),
    (GAE, user.gae, "decay", "trace decay alone"),
    (GAE, user.gae, "returns", "these are λ-returns"),
    (
        check("advantages", "n_step_return"),
        lambda *a: user.n_step(*a[:6], a[6] + 1),
        None,
        "by one",
    ),
    (OPTIMAL, user.policy_iteration, "termination", "termination ignored"),
    (OPTIMAL, user.policy_iteration, "myopic", "only the first reward"),
    (OPTIMAL, user.policy_iteration, "one improvement", UNKNOWN),
    (check("optimal", risk_aversion=1), user.policy_iteration, None, "risk aversion is ignored"),
    (check("optimal", "value"), user.values_once_policy_settles, None, "stopped before"),
    (ESTIMATOR, user.monte_carlo, "unnormalised", "a missing factor 1−γ"),
    (ESTIMATOR, user.monte_carlo, "termination", "termination ignored"),
    (ESTIMATOR, user.monte_carlo, "late", "the first reward is discounted"),
    (ESTIMATOR, lambda *a: user.monte_carlo(*a, horizon=10), None, UNKNOWN),
]

CORRECT = {
    "linear solve": (VALUE, user.value),
    "iteration to 1e-6": (VALUE, user.iterated_value),
    "float32 inverse": (VALUE, user.float32_value),
    "fractions in lists": (VALUE, user.fraction_value),
    "-inf where unavailable": (check("evaluation", "action_value"), user.action_value_with_gaps),
    "centred volatility": (VOLATILITY, user.volatility),
    "expanded objective": (check("evaluation", "objective", risk_aversion=0.5), user.objective),
    "variance by moments": (check("evaluation", "return_variance"), user.return_variance),
    "eigenvector": (STATIONARY, user.stationary),
    "policy gradient theorem": (GRADIENT, user.policy_gradient),
    "central differences": (
        check("gradient", "objective", risk_aversion=0.5),
        user.differenced(user.objective),
    ),
    "TD by its error": (TD, user.td_update),
    "TD by a float32 matrix": (TD, user.float32_td_update),
    "backward GAE": (GAE, user.gae),
    "forward λ-returns": (check("advantages", "lambda_return", max_steps=24), user.lambda_returns),
    "n-step returns": (check("advantages", "n_step_return"), user.n_step),
    "policy iteration": (OPTIMAL, user.policy_iteration),
    "value iteration": (OPTIMAL, user.value_iteration),
    "all ties at once": (OPTIMAL, user.all_ties),
    "enumeration": (check("optimal", risk_aversion=0.5), user.best_by_enumeration),
    "Monte Carlo": (ESTIMATOR, user.monte_carlo),
    "geometric time": (ESTIMATOR, user.reward_at_a_geometric_time),
}


def name_of(row):
    return f"{row[1].__name__}-{row[2] or row[3]}"


def caught(row, **options):
    run, fn, bug, _ = row
    with pytest.raises(testing.Mismatch) as raised:
        run(partial(fn, bug=bug) if bug else fn, **options)
    assert raised.value.found is not None, raised.value
    return raised.value


@pytest.mark.parametrize("row", BUGS, ids=name_of)
def test_a_planted_bug_is_caught_and_named(row):
    mismatch, cause = caught(row), row[3]
    if cause is UNKNOWN:
        assert mismatch.cause is None
    else:
        assert cause in mismatch.cause and cause in str(mismatch)


@pytest.mark.parametrize("name", CORRECT)
def test_a_correct_function_passes(name):
    run, fn = CORRECT[name]
    if run is ESTIMATOR:
        assert run(fn).verdict == "passed"
    else:
        run(fn, examples=40)


@pytest.mark.campaign
@pytest.mark.parametrize("row", BUGS, ids=name_of)
def test_on_other_seeds_a_planted_bug_is_caught_and_never_misnamed(row):
    for seed in range(1, 6):
        cause = caught(row, seed=seed).cause
        assert cause is None or (row[3] is not UNKNOWN and row[3] in cause)


@pytest.mark.campaign
@pytest.mark.parametrize("name", CORRECT)
def test_no_false_alarm_on_100_seeds(name):
    run, fn = CORRECT[name]
    for seed in range(100):
        run(fn, seed=seed)
