"""Gymnasium environments that publish their transitions."""

from collections.abc import Hashable
from inspect import signature
from typing import Any

from mvexact.arithmetic.systems import show
from mvexact.errors import InvalidModel, import_extra
from mvexact.model.docstrings import documented
from mvexact.model.mdp import MDP
from mvexact.model.validation import read_flag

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
        env = make_environment(env, {})
    if not isinstance(env, gymnasium.Env):
        raise InvalidModel(f"env is {show(env)}; give one Gymnasium environment, or its id.")
    _require_passive_wrappers(env, gymnasium)
    inner = env.unwrapped
    _require_true_table(inner)
    if initial is None and start is None:
        initial = _own_start(inner)
    return MDP.from_outcomes(
        inner.P, discount, initial, start=start, exact=exact, grid=_grid(inner)
    )


def make_environment(name: str, options: dict[str, Any]) -> Any:
    """`gymnasium.make`, closed again since only its table is wanted."""
    gymnasium = import_extra("gymnasium", "gym")
    try:
        env = gymnasium.make(name, **options)
    except Exception as error:  # An option that does not fit can raise anything.
        given = f" with {show(options)}" * bool(options)
        reason = str(error).partition(" was raised from")[0]
        raise InvalidModel(f"Gymnasium cannot make {show(name)}{given}: {reason}") from None
    env.close()
    for option, parameter in signature(type(env.unwrapped)).parameters.items():
        if isinstance(parameter.default, bool) and option in options:
            read_flag(options[option], option)
    return env


def _grid(env: Any) -> tuple[int, int] | None:
    """FrozenLake has `nrow` and `ncol`, and CliffWalking `shape`."""
    sides = (env.nrow, env.ncol) if hasattr(env, "nrow") and hasattr(env, "ncol") else None
    match sides or getattr(env, "shape", None):
        case (int(rows), int(columns)) if list(env.P) == list(range(rows * columns)):
            return rows, columns
    return None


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
            "for another environment, give its rules to MDP.from_function, as examples.blackjack "
            "does, or a log of its steps to MDP.from_samples."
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
