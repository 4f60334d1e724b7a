"""`check_evaluation`: does a function compute an attribute of `evaluate`?"""

from collections.abc import Callable
from typing import Any

from mvexact.arithmetic.systems import System
from mvexact.core.evaluation import evaluate
from mvexact.core.quantities import PER_ACTION, QUANTITIES
from mvexact.model.validation import read_choice, read_risk_aversion
from mvexact.testing.calls import call, read_answer, require_function
from mvexact.testing.search import run_check
from mvexact.testing.slips import evaluation_slips
from mvexact.testing.sources import Scope, scale_of, truth_of, with_policies
from mvexact.testing.strategies import policies
from mvexact.testing.trials import DEFAULT_TOLERANCE, Arguments, Trial, read_tolerance


def check_evaluation(
    fn: Callable[..., Any],
    quantity: str = "value",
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
    """Raise `Mismatch` unless `fn(mdp, policy)` gives that attribute of `evaluate`.

    `policy` is (S, A) probabilities. Entries at unavailable actions are not compared. `models` is a
    strategy or a list; without it, `rewards`, `termination` and `unavailable_actions` narrow the
    default models as in `mdps`. `tolerance` is relative to the size of the quantity.

    >>> import numpy as np
    >>> def value(mdp, policy):
    ...     P = np.einsum("sa,sat->st", policy, mdp.transitions)
    ...     r = (policy * mdp.expected_rewards).sum(axis=1)
    ...     return np.linalg.solve(np.eye(len(r)) - mdp.discount * P, r)
    >>> check_evaluation(value, examples=10)
    """
    __tracebackhide__ = True
    require_function(fn)
    quantity = read_choice(quantity, "quantity", list(QUANTITIES))
    penalty, tolerance = read_risk_aversion(risk_aversion, System.FLOAT), read_tolerance(tolerance)

    def judge(arguments: Arguments) -> Trial:
        mdp = arguments["mdp"]
        result = evaluate(mdp, arguments["policy"], risk_aversion)
        expected = truth_of(result, quantity)
        compared = mdp.available if QUANTITIES[quantity].axes == PER_ACTION else None
        found = read_answer(call(fn, arguments), expected.shape, compared=compared)
        return Trial(quantity, arguments, expected, found, tolerance * scale_of(result, quantity))

    scope = Scope(rewards, termination, unavailable_actions)
    if quantity == "stationary_distribution" and models is None:
        sources = [*scope.sources(structure="ergodic"), scope.models(structure="periodic")]
    else:
        sources = scope.sources(models)
    cases = [with_policies(source, policies) for source in sources]
    run_check(cases, judge, evaluation_slips(quantity, penalty), examples, seed)
