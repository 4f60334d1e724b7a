"""Things about a model or policy that a failure may need, and how to take each out of a case."""

from collections.abc import Callable
from functools import partial
from typing import TypeAlias

import numpy as np

from mvexact.arithmetic.systems import Scalar
from mvexact.model.mdp import MDP
from mvexact.model.table import Outcome
from mvexact.testing.trials import Arguments

Row: TypeAlias = list[Outcome]


def _rows(change: Callable[[Row, Row], Row], case: Arguments) -> Arguments:
    """`change` takes an action's outcomes, and those of its state's first available action."""
    mdp = case["mdp"]
    table = [[change(row, next(filter(None, rows))) for row in rows] for rows in mdp.outcomes]
    if table == list(mdp.outcomes):
        return case
    labels = {"states": mdp.states, "actions": mdp.actions}
    return case | {"mdp": MDP.from_outcomes(table, mdp.discount, mdp.initial, **labels)}


def _rewards(change: Callable[[Scalar], Scalar]) -> Callable[[Arguments], Arguments]:
    return partial(
        _rows, lambda row, _: [each._replace(reward=change(each.reward)) for each in row]
    )


def _discount_at_most(level: float, case: Arguments) -> Arguments:
    mdp = case["mdp"]
    return case | {"mdp": mdp.replace(discount=level)} if mdp.discount > level else case


def _one_start(case: Arguments) -> Arguments:
    mdp = case["mdp"]
    if np.count_nonzero(mdp.initial) == 1:
        return case
    return case | {"mdp": mdp.replace(start=mdp.states[mdp.initial.argmax()])}


def _deterministic(case: Arguments) -> Arguments:
    policy = case.get("policy")
    if not isinstance(policy, np.ndarray) or np.count_nonzero(policy) == len(policy):
        return case
    chosen = np.eye(policy.shape[1], dtype=int)[policy.argmax(axis=1)]
    return case | {"policy": case["mdp"].system.convert(chosen, "policy")}


MODEL_CONDITIONS: list[dict[str, Callable[[Arguments], Arguments]]] = [
    {
        "when an episode can terminate": partial(
            _rows, lambda row, _: [each._replace(terminated=False) for each in row]
        )
    },
    {
        "when an action has several outcomes": partial(
            _rows, lambda row, _: [each._replace(probability=1) for each in row[:1]]
        )
    },
    {"when an action is unavailable": partial(_rows, lambda row, first: row or first)},
    {"with a negative reward": _rewards(abs)},
    {"with a reward beyond ±1": _rewards(lambda reward: max(-1, min(reward, 1)))},
    {"with a reward that is not whole": _rewards(round)},
    {f"when discount is above {level}": partial(_discount_at_most, level) for level in (0.9, 0.5)},
    {"with several start states": _one_start},
    {"when the policy is stochastic": _deterministic},
]
"""For each topic, its conditions from the narrowest. A case without one is returned itself."""
