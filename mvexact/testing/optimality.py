"""`check_optimal`: does a solver find an optimal policy, or the optimal values?"""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from mvexact.arithmetic.systems import Array, Floats, Scalar, System
from mvexact.core.evaluation import evaluate
from mvexact.errors import InvalidArgument, InvalidPolicy, MvexactError, Undefined
from mvexact.model.mdp import MDP
from mvexact.model.policies import read_policy
from mvexact.model.validation import read_choice, read_risk_aversion
from mvexact.solvers.control import optimize
from mvexact.testing.buggy_evaluator import BuggyEvaluator
from mvexact.testing.calls import UnusableAnswer, call, read_answer
from mvexact.testing.diagnosis import (
    COMMON_BUGS,
    DISCOUNTED_TWICE,
    TERMINATION_IGNORED,
    KnownBug,
    known_bug,
)
from mvexact.testing.evaluation_bugs import iteration_bugs, wrong_factors
from mvexact.testing.options import (
    DEFAULT_TOLERANCE,
    Models,
    SupportedModels,
    documented_check,
    read_tolerance,
    require_function,
)
from mvexact.testing.search import run_check
from mvexact.testing.trials import Arguments, Trial
from mvexact.testing.truth import scale_of, truth_of, without_kernels

# A policy fits a bug perfectly or not at all, and small models have few. So a fit is weak evidence.
_POLICY_FIT = 1 / 25


@documented_check
def check_optimal(
    fn: Callable[..., object],
    quantity: str = "policy",
    *,
    risk_aversion: Scalar = 0,
    models: Models = None,
    rewards: str = "random",
    termination: bool = True,
    unavailable_actions: bool = True,
    tolerance: float = DEFAULT_TOLERANCE,
    examples: int = 100,
    seed: int = 0,
) -> None:
    """Check that a function finds an optimal policy, or the optimal values. Any tie is accepted.

    Parameters
    ----------
    fn : callable
        `fn(mdp)` gives the quantity. A policy is (S,) action positions or (S, A) probabilities. It
        must attain the optimal value in every state, or with a risk aversion the optimal objective.
    quantity : {"policy", "value", "action_value"}
        An optimal policy, V* or Q*.
    $risk_aversion
    $models
    $unavailable_actions
    $tolerance
    $search

    $raises
    """
    __tracebackhide__ = True
    require_function(fn)
    quantity = read_choice(quantity, "quantity", ["policy", "value", "action_value"])
    penalty, tolerance = read_risk_aversion(risk_aversion, System.FLOAT), read_tolerance(tolerance)
    if penalty and quantity != "policy":
        raise InvalidArgument(
            f"with a risk aversion, optimal policies may differ in {quantity}. "
            'Use quantity="policy".'
        )

    def grade(mdp: MDP, risk_aversion: Scalar, answer: Array) -> Trial:
        best = optimize(without_kernels(mdp), risk_aversion)
        name = quantity if quantity != "policy" else "objective" if risk_aversion else "value"
        expected, allowed = truth_of(best, name), tolerance * scale_of(best, name)
        if quantity != "policy":
            return Trial(name, {"mdp": mdp}, expected, answer, allowed)
        try:
            found = truth_of(evaluate(best.mdp, answer, risk_aversion), name)
        except Undefined as error:
            message = f"The function's policy has no value: {error}"
            raise UnusableAnswer("endless", message) from None
        return Trial(f"the policy's {name}", {"mdp": mdp}, expected, found, allowed, answer)

    def compare(arguments: Arguments) -> Trial:
        mdp = arguments["mdp"]
        return grade(
            mdp,
            risk_aversion,
            read_optimum(call(fn, arguments, mdp.states, mdp.actions), mdp, quantity),
        )

    def policy_fit(change: Callable[[MDP], MDP], risk_aversion: Scalar, trial: Trial) -> float:
        """A variant of a `KnownBug`, for a policy that may be optimal in another problem."""
        assert trial.answer is not None
        try:
            fits = grade(change(trial.arguments["mdp"]), risk_aversion, trial.answer).passed
        except MvexactError:
            return 1
        except UnusableAnswer:
            fits = False
        return math.inf if not fits else 1 if trial.passed else _POLICY_FIT

    if quantity == "policy":
        bugs = [
            KnownBug(cause, [partial(policy_fit, change, risk_aversion)])
            for cause, change in _OTHER_PROBLEMS.items()
        ]
        risk_neutral = partial(policy_fit, lambda mdp: mdp, 0)
        bugs.append(KnownBug("the risk aversion is ignored", [risk_neutral]))
    else:
        bugs = _value_bugs(quantity)
    supported = SupportedModels(rewards, termination, unavailable_actions)
    sources = supported.sources(models, min_actions=2)
    cases = [source.map(lambda mdp: {"mdp": mdp}) for source in sources]
    run_check(cases, compare, bugs, examples, seed)


def read_optimum(result: object, mdp: MDP, quantity: str) -> Array:
    shape = mdp.table.shape
    if quantity == "value":
        return read_answer(result, shape[:1], (shape[0], 1)).ravel()
    if quantity == "action_value":
        return read_answer(result, shape, compared=mdp.available)
    policy = read_answer(result, shape[:1], shape)
    try:
        read_policy(mdp, policy)
    except InvalidPolicy as error:
        raise UnusableAnswer("policy", f"The function returned no valid policy: {error}") from None
    return policy.astype(int) if policy.ndim == 1 else policy


def _with(mdp: MDP, **columns: Any) -> MDP:
    return MDP.from_outcomes(replace(mdp.table, **columns), mdp.discount, mdp.initial)


_OTHER_PROBLEMS: dict[str, Callable[[MDP], MDP]] = {
    TERMINATION_IGNORED: lambda mdp: _with(mdp, terminated=np.zeros_like(mdp.table.terminated)),
    "only the first reward counts": lambda mdp: mdp.replace(discount=0),
    "the rewards are minimised": lambda mdp: _with(mdp, reward=-mdp.table.reward),
    DISCOUNTED_TWICE: lambda mdp: mdp.replace(discount=mdp.discount**2),
}


def _value_bugs(quantity: str) -> list[KnownBug]:
    def optimum(change: Callable[[MDP], MDP], trial: Trial) -> Floats:
        return truth_of(optimize(without_kernels(change(trial.arguments["mdp"]))), quantity)

    def greedy(evaluator: BuggyEvaluator, action_values: Floats) -> Floats:
        return np.asarray(np.where(evaluator.mdp.available, action_values, -np.inf).max(axis=1))

    bugs = COMMON_BUGS + wrong_factors(lambda trial: trial.expected)
    for cause, change in _OTHER_PROBLEMS.items():
        bugs.append(known_bug(cause, partial(optimum, change)))
    return bugs + iteration_bugs(greedy) if quantity == "value" else bugs
