"""`check_gradient`: does a function compute the exact policy gradient?"""

from collections.abc import Callable
from functools import partial

import numpy as np
from hypothesis import strategies as st

from mvexact.arithmetic.systems import Floats, Scalar
from mvexact.core.evaluation import evaluate
from mvexact.errors import Undefined
from mvexact.model.validation import read_choice
from mvexact.solvers.derivatives import gradient
from mvexact.testing.buggy_evaluator import BuggyEvaluator
from mvexact.testing.calls import call, read_answer
from mvexact.testing.diagnosis import COMMON_BUGS, KnownBug, known_bug
from mvexact.testing.evaluation_bugs import evaluator_bugs, evaluator_for
from mvexact.testing.options import (
    DEFAULT_TOLERANCE,
    SMALL,
    USUAL_DISCOUNTS,
    Models,
    SupportedModels,
    documented_check,
    read_tolerance,
    require_function,
    risk_aversion_for,
    with_policies,
)
from mvexact.testing.search import run_check
from mvexact.testing.strategies import softmax_policies
from mvexact.testing.trials import Arguments, Trial
from mvexact.testing.truth import scale_of, without_kernels

_EARLIEST_CUT, _NEGLIGIBLE_TAIL = 200, 1e-6
"""Code may stop its sum after so many steps. A case says nothing if a larger share is left."""
_REWARDS: dict[str, Callable[[BuggyEvaluator], Floats]] = {
    "expected_return": lambda evaluator: evaluator.rewards,
    "mean_reward": lambda evaluator: evaluator.rewards,
    "volatility": lambda evaluator: evaluator.deviations,
    "objective": lambda evaluator: evaluator.transformed,
}


@documented_check
def check_gradient(
    fn: Callable[..., object],
    quantity: str = "expected_return",
    *,
    risk_aversion: Scalar = 0,
    models: Models = None,
    rewards: str = "random",
    termination: bool = True,
    unavailable_actions: bool | None = None,
    tolerance: float = DEFAULT_TOLERANCE,
    examples: int = 100,
    seed: int = 0,
) -> None:
    """Check that a function computes the exact policy gradient.

    Parameters
    ----------
    fn : callable
        `fn(mdp, policy)` gives the (K,) gradient. `policy` is a `SoftmaxPolicy`, with `.features`
        (S, A, K) and `.parameters` (K,).
    quantity : {"expected_return", "mean_reward", "volatility", "objective"}
        What is differentiated.
    $risk_aversion
    $models
    unavailable_actions : bool, optional
        Whether a state may lack some actions, so that the softmax runs over the others alone.
        If it is left out, those of `models` may, and the default models do not.
    $tolerance
    $search

    $raises
    """
    __tracebackhide__ = True
    require_function(fn)
    quantity = read_choice(quantity, "quantity", list(_REWARDS))
    penalty, tolerance = risk_aversion_for(quantity, risk_aversion), read_tolerance(tolerance)

    def compare(arguments: Arguments) -> Trial:
        mdp, policy = without_kernels(arguments["mdp"]), arguments["policy"]
        expected = np.asarray(gradient(mdp, policy, risk_aversion, quantity=quantity), dtype=float)
        scale = np.maximum(
            scale_of(evaluate(mdp, policy, risk_aversion), quantity), abs(expected).max()
        )
        found = read_answer(call(fn, arguments, range(len(expected))), expected.shape)
        return Trial("gradient", arguments, expected, found, tolerance * scale)

    if unavailable_actions is None:
        unavailable_actions = models is not None
    supported = SupportedModels(rewards, termination, unavailable_actions)
    sources = supported.sources(models, min_actions=2)
    if models is None:
        # Episodes that surely end come first: only on those is a sum without γᵗ finite.
        ending = st.tuples(supported.strategy(min_actions=2, discount=1, **SMALL), USUAL_DISCOUNTS)
        sources.insert(0, ending.map(lambda drawn: drawn[0].replace(discount=drawn[1])))
    cases = [with_policies(source, softmax_policies) for source in sources]
    run_check(cases, compare, _bugs(quantity, penalty), examples, seed)


def _visits(evaluator: BuggyEvaluator) -> Floats:
    """Undiscounted visits, without those to an absorbing state that pays 0."""
    visits, table = evaluator.visits(), evaluator.mdp.table
    states = table.origins
    matters = np.zeros(len(visits), dtype=bool)
    matters[states[(table.reward != 0) | (table.next_state != states)]] = True
    late = visits @ np.linalg.matrix_power(evaluator.chain, _EARLIEST_CUT)
    if late @ matters > _NEGLIGIBLE_TAIL * (visits @ matters):
        raise Undefined("without γᵗ the sum depends on where it is cut off.")
    return visits * matters


def _bugs(quantity: str, risk_aversion: float) -> list[KnownBug]:
    def per_state(trial: Trial, evaluator: BuggyEvaluator, centred: bool = True) -> Floats:
        """Σ_a π(a|s) ∇log π(a|s) Q(s, a), as (S, K)."""
        scores = np.asarray(trial.arguments["policy"].features, dtype=float)
        if centred:
            scores = scores - np.einsum("sa,sak->sk", evaluator.policy, scores)[:, None]
        action_values = evaluator.action_values(_REWARDS[quantity](evaluator))
        return np.asarray(np.einsum("sa,sak->sk", evaluator.policy * action_values, scores))

    def discounted(
        trial: Trial, evaluator: BuggyEvaluator, centred: bool = True, forwards: bool = True
    ) -> Floats:
        chain = evaluator.chain.T if forwards else evaluator.chain
        visits = evaluator.solve(evaluator.discount * chain, evaluator.initial)
        factor = 1 if quantity == "expected_return" else 1 - evaluator.discount
        return np.asarray(factor * visits @ per_state(trial, evaluator, centred))

    def undiscounted(weigh: Callable[[BuggyEvaluator], Floats], power: int, trial: Trial) -> Floats:
        evaluator = evaluator_for(trial, risk_aversion)
        return np.asarray(
            weigh(evaluator) @ per_state(trial, evaluator) * (1 - evaluator.discount) ** power
        )

    def other(name: str, trial: Trial) -> Floats:
        mdp, policy = without_kernels(trial.arguments["mdp"]), trial.arguments["policy"]
        return np.asarray(gradient(mdp, policy, risk_aversion, quantity=name))

    def dropped(*weightings: Callable[[BuggyEvaluator], Floats]) -> KnownBug:
        return known_bug(
            "γᵗ dropped from the gradient: states are weighted by their undiscounted visits",
            *(partial(undiscounted, weigh, power) for weigh in weightings for power in (0, 1, -1)),
        )

    return [
        *COMMON_BUGS,
        dropped(_visits),
        *evaluator_bugs(discounted, risk_aversion),
        dropped(
            lambda evaluator: _visits(evaluator) / _visits(evaluator).sum(), BuggyEvaluator.long_run
        ),
        known_bug(
            "the score lacks its mean: ∇log π(a|s) is φ(s, a) − Σ_b π(b|s) φ(s, b)",
            lambda trial: discounted(trial, evaluator_for(trial, risk_aversion), centred=False),
        ),
        known_bug(
            "a transposed P in the occupancy: the discounted visits solve d = μ + γPᵀd",
            lambda trial: discounted(trial, evaluator_for(trial, risk_aversion), forwards=False),
        ),
        *(known_bug(f"this is the gradient of {name}", partial(other, name)) for name in _REWARDS),
    ]
