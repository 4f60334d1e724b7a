"""Gymnasium environments that publish their transitions."""

from collections.abc import Hashable
from typing import Any

from mvexact.arithmetic.systems import show
from mvexact.errors import InvalidModel, import_extra
from mvexact.model.mdp import MDP

# These watch, draw, cut short or restart episodes, and leave each step as it is.
_PASSIVE_WRAPPERS = (
    "AddWhiteNoise",
    "Autoreset",
    "HumanRendering",
    "ObstructView",
    "OrderEnforcing",
    "PassiveEnvChecker",
    "RecordEpisodeStatistics",
    "RecordVideo",
    "RenderCollection",
    "TimeLimit",
)


def from_gymnasium(
    env: Any,
    discount: Any,
    initial: Any = None,
    *,
    start: Hashable | None = None,
    exact: bool | None = None,
) -> MDP:
    """The model in `env.unwrapped.P`, with the environment's own start unless one is given.

    `env` is an environment or its id. Time limits are not part of the model. An environment whose
    steps differ from its `P` is refused.
    """
    gymnasium = import_extra("gymnasium", "gym")
    if isinstance(env, str):
        try:
            env = gymnasium.make(env)
        except (gymnasium.error.Error, ImportError, ValueError) as error:
            raise InvalidModel(f"Gymnasium cannot make {show(env)}: {error}") from None
        env.close()
    if not isinstance(env, gymnasium.Env):
        raise InvalidModel(f"env is {show(env)}; give one Gymnasium environment, or its id.")
    _require_passive_wrappers(env, gymnasium)
    inner = env.unwrapped
    _require_true_table(inner)
    if initial is None and start is None:
        initial = getattr(inner, "initial_state_distrib", None)
        if initial is None:
            raise InvalidModel(
                f"{type(inner).__name__} has no initial_state_distrib. Give start= or initial=."
            )
    return MDP.from_outcomes(inner.P, discount, initial, start=start, exact=exact)


def _require_passive_wrappers(env: Any, gymnasium: Any) -> None:
    named = (getattr(gymnasium.wrappers, name, gymnasium.Wrapper) for name in _PASSIVE_WRAPPERS)
    passive = {(kind.step, kind.reset) for kind in (gymnasium.Wrapper, *named)}
    while isinstance(env, gymnasium.Wrapper):
        if (type(env).step, type(env).reset) not in passive:
            raise InvalidModel(
                f"the wrapper {type(env).__name__} may change rewards, observations or actions, "
                "and P does not show that. For the model without it, pass env.unwrapped."
            )
        env = env.env


def _require_true_table(env: Any) -> None:
    kind = type(env)
    if not hasattr(env, "P"):
        raise InvalidModel(
            f"{kind.__name__} has no transition table P. FrozenLake, CliffWalking and Taxi do; "
            "for another environment, list its outcomes for MDP.from_outcomes."
        )
    if getattr(env, "fickle_passenger", False) and getattr(env, "fickle_probability", 1):
        raise InvalidModel(
            "with fickle_passenger=True the destination changes in a way that P does not show. "
            "Make the environment without it."
        )
    for base in kind.__mro__:
        if base.__module__.startswith("gymnasium.envs.") and kind.step is not base.step:  # type: ignore[attr-defined]
            raise InvalidModel(
                f"{kind.__name__} overrides the step of {base.__name__}, so P may not describe it. "
                "If it does, call MDP.from_outcomes(env.unwrapped.P, ...)."
            )
