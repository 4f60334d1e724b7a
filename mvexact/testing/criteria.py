"""The criterion under which a check takes its truth, and the bugs that show under any criterion."""

from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from hypothesis import strategies as st

from mvexact.arithmetic.systems import Floats, Scalar, System
from mvexact.core.choice import read_criterion
from mvexact.core.evaluation import Evaluation, evaluate
from mvexact.core.quantities import ALL_QUANTITIES
from mvexact.model.mdp import MDP
from mvexact.solvers.control import optimize
from mvexact.testing.diagnosis import (
    DISCOUNTED_TWICE,
    LAST_REWARD_DROPPED,
    TERMINATION_IGNORED,
    KnownBug,
    known_bug,
)
from mvexact.testing.trials import Trial
from mvexact.testing.truth import without_kernels

_LONGEST_EXACT_HORIZON = 100
"""Fractions grow with each step, and past this floats are quicker even if they must compile."""


@dataclass(frozen=True)
class Weighting:
    """The options `horizon` and `criterion` of `evaluate`."""

    horizon: int | None = None
    criterion: str = "discounted"

    @property
    def kind(self) -> str:
        """Also refuses options that `evaluate` would."""
        model = MDP([[[1.0]]], [0], 0.5)
        return str(read_criterion(model, self.horizon, self.criterion, System.FLOAT).kind)

    @property
    def quantities(self) -> list[str]:
        kind = self.kind
        return [name for name, each in ALL_QUANTITIES.items() if kind in each.kinds]

    def evaluate(self, mdp: MDP, policy: Any, risk_aversion: Scalar = 0) -> Evaluation:
        return evaluate(self._model(mdp), policy, risk_aversion, **asdict(self))

    def optimize(self, mdp: MDP, risk_aversion: Scalar = 0) -> Evaluation:
        return optimize(self._model(mdp), risk_aversion, **asdict(self))

    def widened(self, models: st.SearchStrategy[MDP]) -> st.SearchStrategy[MDP]:
        """Under a horizon, half of the models get discount 1, at which the last step counts."""
        if self.horizon is None:
            return models
        return st.builds(
            lambda mdp, one: mdp.replace(discount=1) if one else mdp, models, st.booleans()
        )

    def _model(self, mdp: MDP) -> MDP:
        return without_kernels(mdp) if (self.horizon or 0) <= _LONGEST_EXACT_HORIZON else mdp


def _with(mdp: MDP, **columns: Any) -> MDP:
    return MDP.from_outcomes(replace(mdp.table, **columns), mdp.discount, mdp.initial)


OTHER_PROBLEMS: dict[str, Callable[[MDP], MDP]] = {
    TERMINATION_IGNORED: lambda mdp: _with(mdp, terminated=np.zeros_like(mdp.table.terminated)),
    LAST_REWARD_DROPPED: lambda mdp: _with(mdp, reward=mdp.table.reward * ~mdp.table.terminated),
    "only the first reward counts": lambda mdp: mdp.replace(discount=0),
    "the rewards are minimised": lambda mdp: _with(mdp, reward=-mdp.table.reward),
    DISCOUNTED_TWICE: lambda mdp: mdp.replace(discount=mdp.discount**2),
}


def problem_bugs(
    weighting: Weighting, answer: Callable[[Weighting, MDP, Trial], Floats], optimizes: bool
) -> list[KnownBug]:
    """The bugs of solving another problem rightly."""

    def bug(cause: str, others: list[Weighting], change: Callable[[MDP], MDP]) -> KnownBug:
        def solved(other: Weighting, trial: Trial) -> Floats:
            return answer(other, change(trial.arguments["mdp"]), trial)

        return known_bug(cause, *(partial(solved, other) for other in others))

    bugs = [
        bug(cause, [weighting], change)
        for cause, change in OTHER_PROBLEMS.items()
        if optimizes or "minimised" not in cause
    ]
    if (steps := weighting.horizon) is not None:
        neighbours = [Weighting(each) for each in (steps - 1, steps + 1) if each]
        bugs += [
            bug("the horizon is off by one: steps 0 to H − 1 count", neighbours, lambda mdp: mdp),
            bug("the horizon is ignored", [Weighting()], lambda mdp: mdp),
            bug("the discount is ignored", [weighting], lambda mdp: mdp.replace(discount=1)),
        ]
    return bugs
