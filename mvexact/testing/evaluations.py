"""`check_evaluation`: does a function compute an attribute of `evaluate`?"""

from collections.abc import Callable

from mvexact.arithmetic.systems import Scalar
from mvexact.model.validation import read_choice
from mvexact.testing.calls import call, read_answer
from mvexact.testing.criteria import Weighting
from mvexact.testing.evaluation_bugs import evaluation_bugs
from mvexact.testing.options import (
    DEFAULT_TOLERANCE,
    Models,
    SupportedModels,
    documented_check,
    read_tolerance,
    require_function,
    risk_aversion_for,
    with_policies,
)
from mvexact.testing.search import run_check
from mvexact.testing.strategies import policies
from mvexact.testing.trials import Arguments, Trial
from mvexact.testing.truth import compared_entries, scale_of, truth_of


@documented_check
def check_evaluation(
    fn: Callable[..., object],
    quantity: str = "value",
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
    """Check that a function computes an attribute of `evaluate`.

    Parameters
    ----------
    fn : callable
        `fn(mdp, policy)`, where `policy` is (S, A) probabilities. Entries at unavailable actions
        are not compared.
    quantity : str
        The attribute, such as "value" or "volatility"; or under average reward, "gain" or "bias".
    $risk_aversion
    $weighting
    $models
    $unavailable_actions
    $tolerance
    $search

    $raises

    Examples
    --------
    >>> import numpy as np
    >>> def value(mdp, policy):
    ...     P = np.einsum("sa,sat->st", policy, mdp.transitions)
    ...     r = (policy * mdp.expected_rewards).sum(axis=1)
    ...     return np.linalg.solve(np.eye(len(r)) - mdp.discount * P, r)
    >>> check_evaluation(value, examples=10)
    """
    __tracebackhide__ = True
    require_function(fn)
    weighting = Weighting(horizon, criterion)
    quantity = read_choice(quantity, "quantity", weighting.quantities)
    penalty, tolerance = risk_aversion_for(quantity, risk_aversion), read_tolerance(tolerance)

    def compare(arguments: Arguments) -> Trial:
        mdp = arguments["mdp"]
        result = weighting.evaluate(mdp, arguments["policy"], risk_aversion)
        expected = truth_of(result, quantity)
        found = read_answer(
            call(fn, arguments, mdp.states, mdp.actions),
            expected.shape,
            compared=compared_entries(mdp, quantity),
        )
        return Trial(quantity, arguments, expected, found, tolerance * scale_of(result, quantity))

    supported = SupportedModels(rewards, termination, unavailable_actions)
    if quantity == "stationary_distribution" and models is None:
        sources = [
            *supported.sources(structure="ergodic"),
            supported.strategy(structure="periodic"),
        ]
    else:
        sources = supported.sources(models)
        sources = sources if models is not None else list(map(weighting.widened, sources))
    cases = [with_policies(source, policies) for source in sources]
    run_check(cases, compare, evaluation_bugs(quantity, penalty, weighting), examples, seed)
