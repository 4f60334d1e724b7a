"""The models that a check runs on, and how large an error it allows on each."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
from hypothesis import strategies as st

from mvexact.arithmetic.systems import Floats, System, show
from mvexact.core.evaluation import Evaluation
from mvexact.core.quantities import QUANTITIES
from mvexact.errors import InvalidArgument, Undefined
from mvexact.model.mdp import MDP
from mvexact.testing.blueprints import DISCOUNTS
from mvexact.testing.strategies import mdps

# Sound stopping rules divide by the discount, and most libraries refuse 0.
USUAL_DISCOUNTS = st.sampled_from([discount for discount in DISCOUNTS if discount])
SMALL = {"max_states": 2, "max_actions": 2}


@dataclass(frozen=True)
class Scope:
    """What a user's code says that it handles."""

    rewards: str
    termination: bool
    unavailable_actions: bool

    def models(self, **options: Any) -> st.SearchStrategy[MDP]:
        return mdps(**{"discount": USUAL_DISCOUNTS, **asdict(self), **options})

    def read(self, models: Any) -> list[MDP] | st.SearchStrategy[MDP]:
        """A user's own strategy, model or list of models."""
        if self.rewards != "random" or not self.termination:
            raise InvalidArgument(
                "rewards= and termination= narrow the default models, but models= replaces "
                "those. Leave them out, or pass them to mdps()."
            )
        if isinstance(models, st.SearchStrategy):
            return models.map(self._checked)
        listed = list(models) if isinstance(models, Iterable) else [models]
        if not listed:
            raise InvalidArgument("models is empty; give at least one model, or leave it out.")
        return [self._checked(mdp) for mdp in listed]

    def sources(self, models: Any = None, **options: Any) -> list[st.SearchStrategy[MDP]]:
        """Each listed model gets a strategy of its own, so that none can be missed."""
        if models is None:
            # Most bugs show on tiny models, and from there shrink sooner and further.
            return [self.models(**options, **SMALL), *[self.models(**options)] * 3]
        given = self.read(models)
        return [st.just(mdp) for mdp in given] if isinstance(given, list) else [given]

    def _checked(self, mdp: Any) -> MDP:
        if not isinstance(mdp, MDP) or mdp.system is System.SYMBOLIC:
            raise InvalidArgument(
                f"models holds {show(mdp)}; give a strategy or a list of float or exact models."
            )
        return mdp


def with_policies(
    models: st.SearchStrategy[MDP], policies: Callable[[MDP], st.SearchStrategy[Any]]
) -> st.SearchStrategy[dict[str, Any]]:
    return models.flatmap(lambda mdp: policies(mdp).map(lambda each: {"mdp": mdp, "policy": each}))


def truth_of(result: Evaluation, quantity: str) -> Floats:
    return np.asarray(getattr(result, quantity), dtype=float)


def scale_of(result: Evaluation, quantity: str) -> float:
    """The size of a quantity, or of the terms that cancel in it. Tolerances are shares of it."""
    reward = float(np.abs(result.mdp.table.reward).max()) or 1.0
    value = reward
    with suppress(Undefined):
        value = max(reward, float(np.abs(result.value).max()))
    terms = QUANTITIES[quantity].natural_size(reward, value / reward, float(result.risk_aversion))
    if quantity.endswith("return_variance"):
        terms = value * value
    return max(terms, float(np.abs(truth_of(result, quantity)).max()))
