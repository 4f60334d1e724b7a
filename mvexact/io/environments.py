"""Gymnasium environments that publish their transitions."""

from collections.abc import Hashable
from typing import Any

from mvexact.arithmetic.systems import show
from mvexact.errors import InvalidModel, import_extra
from mvexact.model.docstrings import documented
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


@documented
def from_gymnasium(
    env: Any,
    discount: Any,
    initial: Any = None,
    *,
    start: Hashable | None = None,
    exact: bool | None = None,
) -> MDP:
    """The model in `env.unwrapped.P`, with the environment's own start unless one is given.

    Parameters
    ----------
    env : gymnasium.Env or str
        An environment or its id. One whose steps may differ from its `P` is refused, and one that
        overrides `reset` needs `start` or `initial`.
    $discount
    $start
    $exact

    Returns
    -------
    MDP
        Time limits are not part of it.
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
        initial = _own_start(inner)
    return MDP.from_outcomes(inner.P, discount, initial, start=start, exact=exact)


def _own_start(env: Any) -> Any:
    owners = [owner for owner in (env, *type(env).__mro__) if "reset" in vars(owner)]
    if len(owners) > 2:  # gymnasium.Env, and the class that draws from initial_state_distrib
        fault = "overrides reset, so initial_state_distrib may not be where it starts"
    elif getattr(env, "initial_state_distrib", None) is None:
        fault = "has no initial_state_distrib"
    else:
        return env.initial_state_distrib
    raise InvalidModel(f"{type(env).__name__} {fault}. Give start= or initial=.")


def _require_passive_wrappers(env: Any, gymnasium: Any) -> None:
    named = (getattr(gymnasium.wrappers, name, gymnasium.Wrapper) for name in _PASSIVE_WRAPPERS)
    passive = {(kind.step, kind.reset) for kind in (gymnasium.Wrapper, *named)}
    while isinstance(env, gymnasium.Wrapper):
        if (type(env).step, type(env).reset) not in passive or vars(env).keys() & {"step", "reset"}:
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
        is_built_in = base.__module__.startswith("gymnasium.envs.")
        if is_built_in and getattr(env.step, "__func__", None) is not getattr(base, "step", None):
            raise InvalidModel(
                f"{kind.__name__} overrides the step of {base.__name__}, so P may not describe it. "
                "If it does, call MDP.from_outcomes(env.unwrapped.P, ...)."
            )
