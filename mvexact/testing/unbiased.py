"""`check_unbiased`: is the mean of an estimator, over every possible episode, the true value?"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from hypothesis import strategies as st

from mvexact.arithmetic.systems import Floats, System, show
from mvexact.core.evaluation import evaluate
from mvexact.errors import InvalidArgument
from mvexact.model.mdp import MDP
from mvexact.model.validation import read_count, read_flag
from mvexact.simulation.listing import expectation
from mvexact.simulation.trajectories import Trajectories
from mvexact.testing.calls import call, read_answer
from mvexact.testing.diagnosis import COMMON_BUGS, known_bug
from mvexact.testing.options import (
    DEFAULT_TOLERANCE,
    SMALL,
    Models,
    SupportedModels,
    documented_check,
    read_tolerance,
    require_function,
)
from mvexact.testing.search import run_check
from mvexact.testing.strategies import policies
from mvexact.testing.trials import Arguments, Trial
from mvexact.testing.truth import without_kernels

_LONGEST_HORIZON, _MOST_CALLS, _MOST_EPISODES = 4, 600, 4


@documented_check
def check_unbiased(
    fn: Callable[..., object],
    truth: Callable[..., object] | None = None,
    *,
    off_policy: bool = True,
    episodes: int = 1,
    models: Models = None,
    rewards: str = "random",
    termination: bool = True,
    unavailable_actions: bool = True,
    tolerance: float = DEFAULT_TOLERANCE,
    examples: int = 60,
    seed: int = 0,
) -> None:
    """Check that an estimator has no bias. It is called on every episode, so nothing is sampled.

    Parameters
    ----------
    fn : callable
        `fn(episode, target, behaviour, discount)` estimates from `Trajectories` that the behaviour
        drew, of one to four steps. Both policies are (S, A) probabilities.
    truth : callable, optional
        `truth(mdp, target, horizon)` is the number or array to be estimated. By default it is the
        target's expected return within the horizon.
    off_policy : bool
        Whether the behaviour may differ from the target. It always covers it, and on the default
        models no ratio passes 15, so a clip above that goes unseen.
    episodes : int
        How many episodes, up to 4, `fn` gets at once, one after the other.
    $models
    $unavailable_actions
    $tolerance
    $search

    $raises

    Examples
    --------
    >>> def per_decision(episode, target, behaviour, discount):
    ...     taken = episode.states, episode.actions
    ...     weights = np.cumprod(target[taken] / behaviour[taken])
    ...     return weights * episode.rewards @ discount ** np.arange(len(weights))
    >>> check_unbiased(per_decision, examples=10)
    """
    __tracebackhide__ = True
    require_function(fn)
    if not (truth is None or callable(truth)):
        raise InvalidArgument(f"truth is {show(truth)}; give a function of (mdp, target, horizon).")
    tolerance = read_tolerance(tolerance)
    episodes = read_count(episodes, "episodes", most=_MOST_EPISODES)

    def compare(arguments: Arguments) -> Trial:
        case = arguments["mdp"], arguments["target"], arguments["horizon"]
        expected = System.FLOAT.convert((truth or _expected_return)(*case), "what truth returned")

        def checked(**given: Any) -> Floats:
            return read_answer(call(fn, given), expected.shape)

        found, size = _mean_and_size(arguments, checked, episodes)
        scale = np.maximum(size, np.abs(expected)).max(initial=0)
        return Trial("the estimate's mean", arguments, expected, found, tolerance * (scale or 1))

    def making(weights: Callable[[Floats, float], Floats], trial: Trial) -> Floats:
        return np.asarray(_mean_and_size(trial.arguments, partial(_weighted_return, weights), 1)[0])

    bugs = [known_bug(cause, partial(making, weights)) for cause, weights in _MISTAKES]
    supported = SupportedModels(rewards, termination, unavailable_actions)
    sources = supported.sources(models) if models is not None else _small_models(supported)
    cases = partial(_cases, read_flag(off_policy, "off_policy"), episodes)
    known = [*COMMON_BUGS, *bugs] if truth is None else COMMON_BUGS
    run_check([each.flatmap(cases) for each in sources], compare, known, examples, seed)


def _small_models(supported: SupportedModels) -> list[st.SearchStrategy[MDP]]:
    sizes = {"max_states": 1, "max_actions": 2}, SMALL, {"max_states": 3, "max_actions": 3}
    return [supported.strategy(min_actions=2, **each) for each in sizes]


@st.composite
def _cases(draw: st.DrawFn, off_policy: bool, episodes: int, mdp: MDP) -> Arguments:
    mdp = mdp.floating()
    target = behaviour = draw(policies(mdp))
    if off_policy:
        behaviour = draw(policies(mdp, kind="positive"))
    branches = float((mdp.table.counts.reshape(target.shape) * (behaviour > 0)).sum(axis=1).max())
    calls = np.count_nonzero(mdp.initial) * branches ** np.arange(1, _LONGEST_HORIZON + 1)
    longest = max(int(np.sum(calls**episodes <= _MOST_CALLS)), 1)
    horizon = draw(st.integers(1, longest))
    return {"mdp": mdp, "target": target, "behaviour": behaviour, "horizon": horizon}


def _expected_return(mdp: MDP, target: Floats, horizon: int) -> Any:
    return evaluate(without_kernels(mdp), target, horizon=horizon).expected_return


def _mean_and_size(arguments: Arguments, estimator: Callable[..., Any], episodes: int) -> Floats:
    """The means of the estimate and of its absolute value."""
    mdp, policies = arguments["mdp"], {name: arguments[name] for name in ("target", "behaviour")}

    def both(episode: Trajectories) -> list[Floats]:
        episode = replace(episode, rewards=episode.rewards.astype(float))
        estimate = estimator(episode=episode, **policies, discount=mdp.discount)
        return [estimate, np.abs(estimate)]

    sizes = {"horizon": arguments["horizon"], "episodes": episodes}
    return np.array(expectation(both, without_kernels(mdp), policies["behaviour"], **sizes).mean)


def _weighted_return(
    weights: Callable[[Floats, float], Floats],
    episode: Trajectories,
    target: Floats,
    behaviour: Floats,
    discount: float,
) -> Any:
    taken = episode.states, episode.actions
    return weights(target[taken] / behaviour[taken], discount) @ episode.rewards


def _fades(ratios: Floats, discount: float) -> Floats:
    return np.asarray(discount ** np.arange(len(ratios)))


_MISTAKES: list[tuple[str, Callable[[Floats, float], Floats]]] = [
    ("there are no ratios: this estimates the behaviour's return", _fades),
    (
        "a reward has only its own step's ratio, not the product of all so far",
        lambda ratios, discount: ratios * _fades(ratios, discount),
    ),
    (
        "a reward lacks its own step's ratio",
        lambda ratios, discount: np.cumprod([1, *ratios[:-1]]) * _fades(ratios, discount),
    ),
    (
        "the ratios are clipped at 1",
        lambda ratios, discount: ratios.clip(max=1).cumprod() * _fades(ratios, discount),
    ),
    ("the discount is missing", lambda ratios, discount: ratios.cumprod()),
    (
        "the first reward is discounted too",
        lambda ratios, discount: discount * ratios.cumprod() * _fades(ratios, discount),
    ),
]
