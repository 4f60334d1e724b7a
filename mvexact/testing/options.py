"""The options that several checks share: how each is read, and its description."""

import os
from collections.abc import Callable, Iterable
from dataclasses import asdict, dataclass
from typing import Any, TypeAlias

from hypothesis import strategies as st

from mvexact.arithmetic.systems import Scalar, System, show
from mvexact.core.quantities import ALL_QUANTITIES
from mvexact.docstrings import documenter
from mvexact.errors import InvalidArgument
from mvexact.model.mdp import MDP
from mvexact.model.validation import read_choice, read_count, read_flag, read_risk_aversion
from mvexact.testing.specifications import DISCOUNTS, REWARD_KINDS
from mvexact.testing.strategies import mdps

Models: TypeAlias = MDP | Iterable[MDP] | st.SearchStrategy[MDP] | None

DEFAULT_TOLERANCE = 1e-4
SHARE_OF_TERMS = 0.02
"""A sum rounds at the size of its terms, which may cancel. So much of them counts as its scale."""
# Sound stopping rules divide by the discount, and most libraries refuse 0.
USUAL_DISCOUNTS = st.sampled_from([discount for discount in DISCOUNTS if discount])
SMALL = {"max_states": 2, "max_actions": 2}

documented_check = documenter(
    risk_aversion="""
        risk_aversion : number
            λ of the truth; `fn` is not passed it. A quantity that has no λ refuses one above 0.""",
    weighting="""
        horizon : int, optional
            H of the truth, in which only the steps 0 to H − 1 count; `fn` is not passed it. The
            default models then include discount 1.
        criterion : {"discounted", "average"}
            That of the truth. The default models may have several closed classes, or periods.""",
    models="""
        models : MDP, list of MDP or strategy, optional
            The models to try, in place of the default ones.
        rewards : {"random", "transition", "action", "state"}
            What a reward of the default models may depend on: "action" for code that takes R(s, a).
        termination : bool
            Whether episodes of the default models may terminate.""",
    unavailable_actions="""
        unavailable_actions : bool
            Whether a state may lack some actions. If False, no model in `models` may.""",
    tolerance="""
        tolerance : float
            The allowed error, as a share of the size of the quantity or of its terms.""",
    search="""
        examples : int
            How many cases to try, in rounds of ten. Each listed case gets a round at least.
        seed : int
            The same seed and Hypothesis version give the same cases.""",
    arrays="""
        examples : int
            How many short random cases to try, beside those that every check of this kind tries.
        seed : int
            The same seed and NumPy version give the same cases.""",
    transitions="""
        discount : float, optional
            The only value to try, for code that has it built in. It is still passed to `fn`.
        termination : bool
            Whether transitions may terminate.""",
    rollout_kind="""
        layout : {"time", "time_batch", "batch_time"}
            Whether the arrays are (T,), (T, B) or (B, T), for B environments.
        discount_per_step : bool
            Whether `discount` is an array like the rewards. Entry t discounts what follows step t,
            and is not 0 where that step terminates.
        discount, trace_decay : float, optional
            The only value to try, for code that has it built in. It is still passed to `fn`.
        max_steps : int, optional
            The longest rollout. By default 4,096, or fewer with a warning for slow quadratic code.
        termination, truncation : bool
            Whether the code handles such ends of episodes.""",
    raises="""
        Raises
        ------
        Mismatch
            With the smallest failing case, and any known bug that reproduces the answers.""",
)


def require_function(fn: object, name: str = "fn") -> None:
    if not callable(fn):
        raise InvalidArgument(f"{name} is {show(fn)}; pass the function itself, not its result.")


def depth() -> int:
    """How many times its usual effort every check makes."""
    text = os.environ.get("MVEXACT_DEPTH", "").strip() or "1"
    return read_count(int(text) if text.isdecimal() else text, "the variable MVEXACT_DEPTH")


def read_effort(count: int, name: str, least: int = 1) -> int:
    """A number of cases or runs, times the depth."""
    return read_count(count, name, least) * depth()


def read_tolerance(tolerance: float) -> float:
    number = float(System.FLOAT.scalar(tolerance, "tolerance"))
    if number < 0:
        raise InvalidArgument(f"tolerance is {show(tolerance)}; it must be 0 or more.")
    return number


def risk_aversion_for(quantity: str, risk_aversion: Scalar) -> float:
    """λ as a float. It is refused where it would change nothing."""
    number = float(read_risk_aversion(risk_aversion, System.FLOAT))
    if number and not ALL_QUANTITIES[quantity].takes_risk_aversion:
        raise InvalidArgument(
            f"risk_aversion is {show(risk_aversion)}, but {quantity} does not depend on it. "
            'Leave it out, or check a quantity that does, such as "objective".'
        )
    return number


@dataclass(frozen=True)
class SupportedModels:
    """The kinds of model that a user's code says that it handles."""

    rewards: str
    termination: bool
    unavailable_actions: bool

    def __post_init__(self) -> None:
        read_choice(self.rewards, "rewards", REWARD_KINDS)
        read_flag(self.termination, "termination")
        read_flag(self.unavailable_actions, "unavailable_actions")

    def strategy(self, **options: Any) -> st.SearchStrategy[MDP]:
        return mdps(**{"discount": USUAL_DISCOUNTS, **asdict(self), **options})

    def read(self, models: Models) -> list[MDP] | st.SearchStrategy[MDP]:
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

    def sources(self, models: Models = None, **options: Any) -> list[st.SearchStrategy[MDP]]:
        """Each listed model gets a strategy of its own, so that none can be missed."""
        if models is None:
            # Most bugs show on tiny models, and from there shrink sooner and further.
            one_state = self.strategy(
                **options, max_states=1, max_actions=options.get("min_actions", 1)
            )
            small, usual = self.strategy(**options, **SMALL), self.strategy(**options)
            return [one_state, small, *[usual] * 4]
        given = self.read(models)
        return [st.just(mdp) for mdp in given] if isinstance(given, list) else [given]

    def _checked(self, mdp: object) -> MDP:
        if not isinstance(mdp, MDP) or mdp.system is System.SYMBOLIC:
            raise InvalidArgument(
                f"models holds {show(mdp)}; give a strategy or a list of float or exact models."
            )
        if not (self.unavailable_actions or mdp.all_available):
            raise InvalidArgument(
                "unavailable_actions is False, but models holds a model in which a state lacks "
                "an action. Leave the option out, or pass it to mdps()."
            )
        return mdp


def with_policies(
    models: st.SearchStrategy[MDP], policies: Callable[[MDP], st.SearchStrategy[object]]
) -> st.SearchStrategy[dict[str, Any]]:
    return models.flatmap(lambda mdp: policies(mdp).map(lambda each: {"mdp": mdp, "policy": each}))
