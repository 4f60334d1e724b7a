"""`check_gradient`: does a function compute the exact policy gradient?"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from hypothesis import strategies as st

from mvexact.arithmetic.systems import Floats, System
from mvexact.core.evaluation import evaluate
from mvexact.errors import Undefined
from mvexact.model.validation import read_choice, read_risk_aversion
from mvexact.solvers.derivatives import gradient
from mvexact.testing.calls import call, read_answer, require_function
from mvexact.testing.search import run_check
from mvexact.testing.slips import Textbook, model_slips, textbook
from mvexact.testing.sources import SMALL, USUAL_DISCOUNTS, Scope, scale_of, with_policies
from mvexact.testing.strategies import softmax_policies
from mvexact.testing.trials import (
    COMMON_SLIPS,
    DEFAULT_TOLERANCE,
    Arguments,
    Slip,
    Trial,
    read_tolerance,
    slip,
)

_REWARDS: dict[str, Callable[[Textbook], Floats]] = {
    "expected_return": lambda book: book.rewards,
    "mean_reward": lambda book: book.rewards,
    "volatility": lambda book: book.deviations,
    "objective": lambda book: book.transformed,
}


def check_gradient(
    fn: Callable[..., Any],
    quantity: str = "expected_return",
    *,
    risk_aversion: Any = 0,
    models: Any = None,
    rewards: str = "random",
    termination: bool = True,
    unavailable_actions: bool = False,
    tolerance: float = DEFAULT_TOLERANCE,
    examples: int = 100,
    seed: int = 0,
) -> None:
    """Raise `Mismatch` unless `fn(mdp, policy)` gives the (K,) gradient of the quantity.

    `policy` is a `SoftmaxPolicy`, with `.features` (S, A, K) and `.parameters` (K,). `quantity` is
    "expected_return", "mean_reward", "volatility" or "objective". With `unavailable_actions`, the
    softmax runs over the available actions alone. The other options are `check_evaluation`'s.
    """
    __tracebackhide__ = True
    require_function(fn)
    quantity = read_choice(quantity, "quantity", list(_REWARDS))
    penalty, tolerance = read_risk_aversion(risk_aversion, System.FLOAT), read_tolerance(tolerance)

    def judge(arguments: Arguments) -> Trial:
        mdp, policy = arguments["mdp"], arguments["policy"]
        expected = np.asarray(gradient(mdp, policy, risk_aversion, quantity=quantity), dtype=float)
        scale = max(scale_of(evaluate(mdp, policy, risk_aversion), quantity), abs(expected).max())
        found = read_answer(call(fn, arguments), expected.shape)
        return Trial("gradient", arguments, expected, found, tolerance * scale)

    scope = Scope(rewards, termination, unavailable_actions)
    sources = scope.sources(models, min_actions=2)
    if models is None:
        # Episodes that surely end come first: only on those is a sum without γᵗ finite.
        ending = st.tuples(scope.models(min_actions=2, discount=1, **SMALL), USUAL_DISCOUNTS)
        sources.insert(0, ending.map(lambda drawn: drawn[0].replace(discount=drawn[1])))
    cases = [with_policies(source, softmax_policies) for source in sources]
    run_check(cases, judge, _slips(quantity, penalty), examples, seed)


def _visits(book: Textbook) -> Floats:
    """Undiscounted visits, without those to an absorbing state that pays 0."""
    visits, table = book.visits(), book.mdp.table
    states = table.pairs // table.shape[1]
    matters = np.zeros(len(visits), dtype=bool)
    matters[states[(table.reward != 0) | (table.next_state != states)]] = True
    if np.any(visits * matters > 1e6):
        raise Undefined("without γᵗ the sum has no limit.")
    return visits * matters


def _slips(quantity: str, risk_aversion: float) -> list[Slip]:
    def per_state(trial: Trial, book: Textbook, centred: bool = True) -> Floats:
        """Σ_a π(a|s) ∇log π(a|s) Q(s, a), as (S, K)."""
        scores = np.asarray(trial.arguments["policy"].features, dtype=float)
        if centred:
            scores = scores - np.einsum("sa,sak->sk", book.policy, scores)[:, None]
        action_values = book.action_values(_REWARDS[quantity](book))
        return np.asarray(np.einsum("sa,sak->sk", book.policy * action_values, scores))

    def discounted(trial: Trial, book: Textbook, centred: bool = True) -> Floats:
        visits = book.solve(book.discount * book.chain.T, book.initial)
        factor = 1 if quantity == "expected_return" else 1 - book.discount
        return np.asarray(factor * visits @ per_state(trial, book, centred))

    def undiscounted(weigh: Callable[[Textbook], Floats], power: int, trial: Trial) -> Floats:
        book = textbook(trial, risk_aversion)
        return np.asarray(weigh(book) @ per_state(trial, book) * (1 - book.discount) ** power)

    def other(name: str, trial: Trial) -> Any:
        return gradient(**trial.arguments, risk_aversion=risk_aversion, quantity=name)

    def dropped(*weightings: Callable[[Textbook], Floats]) -> list[Slip]:
        return slip(
            "γᵗ dropped from the gradient: states are weighted by their undiscounted visits",
            *(partial(undiscounted, weigh, power) for weigh in weightings for power in (0, 1, -1)),
        )

    return [
        *COMMON_SLIPS,
        *dropped(_visits),
        *model_slips(discounted, risk_aversion),
        *dropped(lambda book: _visits(book) / _visits(book).sum(), Textbook.long_run),
        *slip(
            "the score lacks its mean: ∇log π(a|s) is φ(s, a) − Σ_b π(b|s) φ(s, b)",
            lambda trial: discounted(trial, textbook(trial, risk_aversion), centred=False),
        ),
        *(
            each
            for name in _REWARDS
            for each in slip(f"this is the gradient of {name}", partial(other, name))
        ),
    ]
