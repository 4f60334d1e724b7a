"""`check_optimal`: does a solver find an optimal policy, or the optimal values?"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from mvexact.arithmetic.systems import Array, System
from mvexact.core.evaluation import evaluate
from mvexact.errors import InvalidArgument, InvalidPolicy, MvexactError, Undefined
from mvexact.model.mdp import MDP
from mvexact.model.policies import read_policy
from mvexact.model.validation import read_choice, read_risk_aversion
from mvexact.solvers.control import optimize
from mvexact.testing.calls import Misbehaved, call, read_answer, require_function
from mvexact.testing.search import run_check
from mvexact.testing.slips import TERMINATION_IGNORED, scaled_slips, stopped_early
from mvexact.testing.sources import Scope, scale_of, truth_of
from mvexact.testing.trials import (
    COMMON_SLIPS,
    DEFAULT_TOLERANCE,
    Arguments,
    Slip,
    Trial,
    read_tolerance,
)


def check_optimal(
    fn: Callable[..., Any],
    quantity: str = "policy",
    *,
    risk_aversion: Any = 0,
    models: Any = None,
    rewards: str = "random",
    termination: bool = True,
    unavailable_actions: bool = True,
    tolerance: float = DEFAULT_TOLERANCE,
    examples: int = 100,
    seed: int = 0,
) -> None:
    """Raise `Mismatch` unless `fn(mdp)` gives an optimal policy; any tie is accepted.

    The policy is (S,) action positions or (S, A) probabilities. It must attain the optimal value in
    every state, or with a risk aversion above 0, the optimal objective. With `quantity` "value" or
    "action_value", `fn` gives V* or Q* instead. The other options are `check_evaluation`'s.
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

    def compare(mdp: MDP, answer: Array, risk_aversion: Any) -> Trial:
        best = optimize(mdp, risk_aversion)
        name = quantity if quantity != "policy" else "objective" if risk_aversion else "value"
        expected, allowed = truth_of(best, name), tolerance * scale_of(best, name)
        if quantity != "policy":
            return Trial(name, {"mdp": mdp}, expected, answer, allowed)
        try:
            found = truth_of(evaluate(mdp, answer, risk_aversion), name)
        except Undefined as error:
            raise Misbehaved("endless", f"The function's policy has no value: {error}") from None
        return Trial(f"the policy's {name}", {"mdp": mdp}, expected, found, allowed, answer)

    def judge(arguments: Arguments) -> Trial:
        mdp = arguments["mdp"]
        return compare(mdp, _read(call(fn, arguments), mdp, quantity), risk_aversion)

    def solves(cause: str, other: Callable[[MDP], MDP], risk_aversion: Any = risk_aversion) -> Slip:
        """The answer is right for another problem."""

        def explains(trial: Trial) -> bool | None:
            answer = trial.found if trial.answer is None else trial.answer
            try:
                return compare(other(trial.arguments["mdp"]), answer, risk_aversion).passed
            except (MvexactError, Misbehaved):
                return None

        return Slip(cause, explains)

    slips = [
        solves(TERMINATION_IGNORED, lambda mdp: _with(mdp, terminated=mdp.table.terminated * 0)),
        solves("only the first reward counts", lambda mdp: mdp.replace(discount=0)),
        solves("the rewards are minimised", lambda mdp: _with(mdp, reward=-mdp.table.reward)),
        solves("the discount is applied twice", lambda mdp: mdp.replace(discount=mdp.discount**2)),
        solves("the risk aversion is ignored", lambda mdp: mdp, 0),
    ]
    if quantity != "policy":
        slips = COMMON_SLIPS + scaled_slips(lambda trial: trial.expected) + slips
    if quantity == "value":
        slips += stopped_early(lambda book, q: np.where(book.mdp.available, q, -np.inf).max(axis=1))
    scope = Scope(rewards, termination, unavailable_actions)
    sources = scope.sources(models, min_actions=2)
    cases = [source.map(lambda mdp: {"mdp": mdp}) for source in sources]
    run_check(cases, judge, slips, examples, seed)


def _read(result: Any, mdp: MDP, quantity: str) -> Array:
    shape = mdp.table.shape
    if quantity == "value":
        return read_answer(result, shape[:1])
    if quantity == "action_value":
        return read_answer(result, shape, compared=mdp.available)
    policy = read_answer(result, shape[:1], shape)
    try:
        read_policy(mdp, policy)
    except InvalidPolicy as error:
        raise Misbehaved("policy", f"The function returned no valid policy: {error}") from None
    return policy.astype(int) if policy.ndim == 1 else policy


def _with(mdp: MDP, **columns: Any) -> MDP:
    return MDP.from_outcomes(replace(mdp.table, **columns), mdp.discount, mdp.initial)
