"""The two ways from an estimator of values to one of V^λ (Eldowa 2021, Algorithms 3.3 and 3.4).

direct    learn the value of R − λ(R − Ĵ)², with −λĴ²/(1 − γ) after the end of an episode
factored  learn V and M, and return (1 + 2λĴ)V̂ − λM̂ − λĴ²/(1 − γ)
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from mvexact.arithmetic.systems import Floats, System, show
from mvexact.errors import Diverged, InvalidArgument
from mvexact.estimators import targets
from mvexact.estimators.least_squares import lstd
from mvexact.estimators.mean_reward import monte_carlo_mean_reward
from mvexact.estimators.results import Estimate, Prediction
from mvexact.estimators.returns import gradient_monte_carlo, monte_carlo
from mvexact.estimators.rewards import Objective, read_objective, transformed_rewards
from mvexact.estimators.task import Task
from mvexact.estimators.temporal_difference import residual_gradient, td
from mvexact.model.mdp import MDP
from mvexact.model.validation import read_count
from mvexact.simulation.episodes import Episodes
from mvexact.simulation.streams import independent_seed
from mvexact.simulation.trajectories import read_trajectories, record

_OURS = td, lstd, residual_gradient, monte_carlo, gradient_monte_carlo


def direct(
    estimator: Callable[..., Any],
    mdp: MDP,
    policy: Any = None,
    features: Any = None,
    risk_aversion: Any = 0,
    *,
    mean_reward_episodes: int | None = None,
    mean_reward_horizon: int | None = None,
    shared: bool = False,
    **options: Any,
) -> Prediction:
    """Estimate J, then run `estimator` on the transformed reward. Around `td` this is MVTD.

    `estimator` is one of this package's, which gets the `options`; or your own function from one
    run's `Trajectories` to (S,) values. Ĵ has episodes of its own, unless it is `shared`: then it
    comes from the estimator's `episodes` or `trajectories`.
    """
    method = _Method(estimator, mdp, policy, features, risk_aversion, options)
    mean_reward = method.mean_reward(mean_reward_episodes, mean_reward_horizon, shared)
    found = method.values(
        method.source.mdp, method.objective.risk_aversion, mean_reward=mean_reward.estimates
    )
    samples = found.samples + (0 if shared else mean_reward.samples)
    return replace(found, samples=samples, parts={"mean_reward": mean_reward})


def factored(
    estimator: Callable[..., Any],
    mdp: MDP,
    policy: Any = None,
    features: Any = None,
    risk_aversion: Any = 0,
    *,
    mean_reward_episodes: int | None = None,
    mean_reward_horizon: int | None = None,
    shared: bool = False,
    **options: Any,
) -> Prediction:
    """Estimate J, and V and M from the same transitions, then combine them.

    The arguments are those of `direct`. The result may lie outside the span of the features, so its
    estimates are values. Around `lstd` with `pathwise=True` this is Algorithm 4.1.
    """
    method = _Method(estimator, mdp, policy, features, risk_aversion, options)
    mean_reward = method.mean_reward(mean_reward_episodes, mean_reward_horizon, shared)
    model, objective = method.source.mdp, method.objective
    value = method.values(model, 0)
    squared = {}
    if options.get("trajectories") is not None:
        data = read_trajectories(model, options["trajectories"])
        squared["trajectories"] = replace(data, rewards=_squares(data.rewards))
    table = replace(model.table, reward=_squares(model.table.reward))
    second = method.values(MDP.from_outcomes(table, model.discount, model.initial), 0, **squared)

    centres, path = mean_reward.estimates[:, None], None
    if value.path is not None and second.path is not None:
        paths = value.values_of(value.path), second.values_of(second.path)
        path = _combined(objective, centres[:, None], *paths)
    return Prediction(
        _combined(objective, centres, value.values, second.values),
        value.samples + (0 if shared else mean_reward.samples),
        value.times,
        path,
        partial(_combined_target, objective, mean_reward, value, second),
        None,
        {"mean_reward": mean_reward, "value": value, "second_moment_value": second},
    )


def _squares(rewards: Floats) -> Floats:
    with np.errstate(over="ignore"):
        return System.FLOAT.convert(rewards * rewards, "the squared reward")


def _combined(objective: Objective, J: Any, V: Floats, M: Floats) -> Floats:
    discount, risk_aversion, _ = objective
    return np.asarray(V - risk_aversion * (M - 2 * J * V + J * J / (1 - discount)))


def _combined_target(
    objective: Objective, mean_reward: Estimate, value: Prediction, second: Prediction
) -> Floats:
    return _combined(objective, mean_reward.target, value.target_values, second.target_values)


class _Method:
    def __init__(
        self,
        estimator: Any,
        mdp: MDP,
        policy: Any,
        features: Any,
        risk_aversion: Any,
        options: dict[str, Any],
    ) -> None:
        if isinstance(estimator, partial) and estimator.func in _OURS and not estimator.args:
            estimator, options = estimator.func, estimator.keywords | options
        if not callable(estimator):
            raise InvalidArgument(
                f"estimator is {show(estimator)}; give a function such as estimators.lstd, or "
                "your own from trajectories to values."
            )
        if features is not None:
            if estimator is monte_carlo or estimator not in _OURS:
                raise InvalidArgument("this estimator takes no features; leave them out.")
            options = options | {"features": features}
        self.source = Episodes(mdp, policy, options.get("horizon"))
        self.objective = read_objective(self.source.mdp, risk_aversion, self.source.horizon)
        self._estimator = estimator if estimator in _OURS else partial(_run_theirs, estimator)
        self._options = options

    def values(self, mdp: MDP, risk_aversion: float, **changed: Any) -> Prediction:
        options = self._options | changed
        return self._estimator(mdp, self.source.policy, risk_aversion=risk_aversion, **options)

    def mean_reward(self, episodes: Any, horizon: Any, shared: bool) -> Estimate:
        options, source = self._options, self.source
        data, seed = options.get("trajectories"), read_count(options.get("seed", 0), "seed", 0)
        estimate = partial(monte_carlo_mean_reward, source.mdp, source.policy)
        runs = options.get("runs", 1)
        if not shared:
            if data is not None:
                runs = len(read_trajectories(source.mdp, data).states)
            episodes = read_count(episodes, "mean_reward_episodes")
            horizon = read_count(horizon, "mean_reward_horizon")
            seed = independent_seed(seed, 0)
            return estimate(episodes=episodes, horizon=horizon, runs=runs, seed=seed)
        if episodes is not None or horizon is not None:
            raise InvalidArgument(
                "a shared Ĵ comes from the estimator's own data; leave out mean_reward_episodes "
                "and mean_reward_horizon."
            )
        if data is not None:
            return estimate(trajectories=data)
        if options.get("episodes") is None:
            raise InvalidArgument(
                "a shared Ĵ needs whole episodes; give episodes= and horizon= instead of steps=."
            )
        return estimate(
            episodes=options["episodes"], horizon=source.truncation, runs=runs, seed=seed
        )


def _run_theirs(
    estimator: Callable[..., Any], mdp: MDP, policy: Any, risk_aversion: float, **sampling: Any
) -> Prediction:
    """A user's estimator, called on each run's transitions in turn."""
    task = Task(mdp, policy, None, risk_aversion, **sampling)
    if task.plan.times is not None:
        raise InvalidArgument("your own estimator is called once a run, so it has no path.")
    values, samples = [], []
    for run in task.plan.runs:
        if task.data is None:
            data = record(task.source, replace(task.plan, runs=range(run, run + 1)))[0]
        else:
            data = task.data[np.array(run)]
        rewards = transformed_rewards(
            task.objective, data.rewards, data.terminated, task.centres[run]
        )
        values.append(_read_values(estimator(replace(data, rewards=rewards)), mdp, run))
        samples.append(len(rewards))
    target = partial(targets.exact_attribute, task.source, risk_aversion, "transformed_value")
    return Prediction(np.array(values), np.array(samples), None, None, target, None)


def _read_values(found: Any, mdp: MDP, run: int) -> Floats:
    try:
        values = np.asarray(found, dtype=float)
    except (TypeError, ValueError):
        values = np.empty(0)
    if values.shape != (mdp.n_states,):
        raise InvalidArgument(
            f"the estimator returned {show(found)}; it must return {mdp.n_states} values, one for "
            "each state."
        )
    if not np.isfinite(values).all():
        raise Diverged(f"run {run} diverged: the estimator returned {show(found)}.")
    return values
