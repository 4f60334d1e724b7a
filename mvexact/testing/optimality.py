"""`check_optimal`: does a solver find an optimal policy, or the optimal values?"""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from mvexact.arithmetic.systems import Array, Floats, Scalar, System
from mvexact.errors import InvalidArgument, InvalidPolicy, MvexactError, Undefined
from mvexact.model.mdp import MDP
from mvexact.model.policies import read_policy
from mvexact.model.time_varying import TimeVaryingPolicy
from mvexact.model.validation import read_choice, read_risk_aversion
from mvexact.testing.buggy_evaluator import BuggyEvaluator
from mvexact.testing.calls import UnusableAnswer, call, read_answer
from mvexact.testing.criteria import OTHER_PROBLEMS, Weighting, problem_bugs
from mvexact.testing.diagnosis import COMMON_BUGS, KnownBug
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
from mvexact.testing.truth import scale_of, truth_of

# A policy fits a bug perfectly or not at all, and small models have few. So a fit is weak evidence.
_POLICY_FIT = 1 / 25
_VALUES = ("value", "action_value", "value_by_time", "gain")


@documented_check
def check_optimal(
    fn: Callable[..., object],
    quantity: str = "policy",
    *,
    risk_aversion: Scalar = 0,
    horizon: int | None = None,
    criterion: str = "discounted",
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
        `fn(mdp)` gives the quantity. A policy is (S,) action positions or (S, A) probabilities,
        and under a horizon (H, S) or (H, S, A). It must attain the optimal value or gain in every
        state, or with a risk aversion the optimal objective.
    quantity : {"policy", "value", "action_value", "value_by_time", "gain"}
        An optimal policy, V* or Q*; under a horizon those of time 0, or V* as (H + 1, S). Average
        reward has only the policy and the optimal gain.
    $risk_aversion
    $weighting
    $models
    $unavailable_actions
    $tolerance
    $search

    $raises
    """
    __tracebackhide__ = True
    require_function(fn)
    weighting = Weighting(horizon, criterion)
    values = [name for name in _VALUES if name in weighting.quantities]
    quantity = read_choice(quantity, "quantity", ["policy", *values])
    penalty, tolerance = read_risk_aversion(risk_aversion, System.FLOAT), read_tolerance(tolerance)
    if penalty and quantity != "policy":
        raise InvalidArgument(
            f"with a risk aversion, optimal policies may differ in {quantity}. "
            'Use quantity="policy".'
        )

    def grade(mdp: MDP, risk_aversion: Scalar, answer: Array) -> Trial:
        best = weighting.optimize(mdp, risk_aversion)
        name = quantity if quantity != "policy" else "objective" if risk_aversion else values[0]
        expected, allowed = truth_of(best, name), tolerance * scale_of(best, name)
        if quantity != "policy":
            return Trial(name, {"mdp": mdp}, expected, answer, allowed)
        try:
            policy = answer if horizon is None else TimeVaryingPolicy(answer)
            found = truth_of(weighting.evaluate(mdp, policy, risk_aversion), name)
        except Undefined as error:
            message = f"The function's policy has no value: {error}"
            raise UnusableAnswer("endless", message) from None
        return Trial(f"the policy's {name}", {"mdp": mdp}, expected, found, allowed, answer)

    def compare(arguments: Arguments) -> Trial:
        mdp = arguments["mdp"]
        return grade(
            mdp,
            risk_aversion,
            read_optimum(call(fn, arguments, mdp.states, mdp.actions), mdp, quantity, horizon),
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
            for cause, change in OTHER_PROBLEMS.items()
        ]
        risk_neutral = partial(policy_fit, lambda mdp: mdp, 0)
        bugs.append(KnownBug("the risk aversion is ignored", [risk_neutral]))
    else:
        bugs = _value_bugs(quantity, weighting)
    supported = SupportedModels(rewards, termination, unavailable_actions)
    sources = supported.sources(models, min_actions=2)
    sources = sources if models is not None else list(map(weighting.widened, sources))
    cases = [source.map(lambda mdp: {"mdp": mdp}) for source in sources]
    last = [{"mdp": _distant_prize()}] if models is None else []
    run_check(cases, compare, bugs, examples, seed, last=last)


def _distant_prize() -> MDP:
    """Paying 90 once for 1 at every later step. Value iteration prefers it after 240 sweeps.

    In small random models, the greedy policy is nearly always optimal after a few.
    """
    successors = [[0, 1], [2, 2], [2, 2]]
    return MDP(np.eye(3)[successors], [0, -90, 1], 0.99, start=0)


def read_optimum(result: object, mdp: MDP, quantity: str, horizon: int | None = None) -> Array:
    """A policy comes as integer positions or as probabilities, with time first under a horizon."""
    shape = mdp.table.shape
    if quantity == "action_value":
        return read_answer(result, shape, compared=mdp.available)
    if quantity == "value_by_time":
        return read_answer(result, ((horizon or 0) + 1, shape[0]))
    if quantity != "policy":
        return read_answer(result, shape[:1], (shape[0], 1)).ravel()
    times = () if horizon is None else (horizon,)
    if isinstance(result, TimeVaryingPolicy):
        result = result.probabilities
    policy = read_answer(result, (*times, shape[0]), (*times, *shape), masked=~mdp.given_available)
    try:
        TimeVaryingPolicy(policy).action_probabilities(mdp) if times else read_policy(mdp, policy)
    except InvalidPolicy as error:
        raise UnusableAnswer("policy", f"The function returned no valid policy: {error}") from None
    return policy.astype(int) if policy.ndim == len(times) + 1 else policy


def _value_bugs(quantity: str, weighting: Weighting) -> list[KnownBug]:
    def optimum(weighting: Weighting, mdp: MDP, trial: Trial) -> Floats:
        return truth_of(weighting.optimize(mdp), quantity)

    def greedy(evaluator: BuggyEvaluator, action_values: Floats) -> Floats:
        return np.asarray(np.where(evaluator.mdp.available, action_values, -np.inf).max(axis=1))

    bugs = COMMON_BUGS + wrong_factors(lambda trial: trial.expected)
    bugs += problem_bugs(weighting, optimum, optimizes=True)
    is_iterated = quantity == "value" and weighting.horizon is None
    return bugs + iteration_bugs(greedy) if is_iterated else bugs
