"""The two ways from an estimator of values to one of V^λ (Eldowa 2021, Algorithms 3.3 and 3.4).

direct    learn the value of R − λ(R − Ĵ)², with −λĴ²/(1 − γ) after the end of an episode
factored  learn V and M, and return (1 + 2λĴ)V̂ − λM̂ − λĴ²/(1 − γ)
"""

from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from inspect import signature
from typing import Any

import numpy as np

from mvexact.arithmetic.systems import Array, Floats, System, masked_entries, show
from mvexact.errors import Diverged, InvalidArgument
from mvexact.estimators import targets
from mvexact.estimators.gradient_td import tdc
from mvexact.estimators.least_squares import lstd
from mvexact.estimators.mean_reward import monte_carlo_mean_reward
from mvexact.estimators.parameters import documented
from mvexact.estimators.results import Estimate, Prediction
from mvexact.estimators.returns import gradient_monte_carlo, monte_carlo
from mvexact.estimators.rewards import Objective, read_objective, transformed_rewards
from mvexact.estimators.task import PredictionTask, Sampling, read_state_features
from mvexact.estimators.temporal_difference import emphatic_td, residual_gradient, td
from mvexact.lazy import lazy
from mvexact.model.labelled import by_label
from mvexact.model.mdp import MDP
from mvexact.model.validation import read_count, read_flag
from mvexact.simulation.streams import independent_seed
from mvexact.simulation.trajectories import Trajectories, record

_BUILT_IN = td, lstd, tdc, emphatic_td, residual_gradient, monte_carlo, gradient_monte_carlo


@documented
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
    behaviour: Any = None,
    steps: int | None = None,
    episodes: int | None = None,
    trajectories: Trajectories | None = None,
    horizon: int | None = None,
    runs: int | None = None,
    seed: int | None = None,
    path: Any = None,
    step_size: Any = None,
    initial_coefficients: Any = None,
    trace_decay: Any = None,
    batch_size: int | None = None,
    pathwise: bool | None = None,
    correction_step_size: Any = None,
    successors: int | None = None,
    visits: str | None = None,
) -> Prediction:
    """Estimate J, then run `estimator` on the transformed reward. Around `td` this is MVTD.

    Parameters
    ----------
    $estimator
    $mdp
    $policy
    $state_features
    $risk_aversion
    $mean_reward_sizes
    $shared
    $behaviour
    $steps
    $episodes
    $trajectories
    $horizon
    $runs
    $seed
    $path
    $estimator_options

    Returns
    -------
    Prediction
        Each run's coefficients and values, beside their exact target.
        `parts["mean_reward"]` is the estimate of J.
    """
    method = _Method(**locals())
    mean_reward = method.mean_reward
    found = method.values(
        method.source.mdp, method.objective.risk_aversion, mean_reward=mean_reward.estimates
    )
    return replace(found, samples=method.samples(found), parts={"mean_reward": mean_reward})


@documented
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
    behaviour: Any = None,
    steps: int | None = None,
    episodes: int | None = None,
    trajectories: Trajectories | None = None,
    horizon: int | None = None,
    runs: int | None = None,
    seed: int | None = None,
    path: Any = None,
    step_size: Any = None,
    initial_coefficients: Any = None,
    trace_decay: Any = None,
    batch_size: int | None = None,
    pathwise: bool | None = None,
    correction_step_size: Any = None,
    successors: int | None = None,
    visits: str | None = None,
) -> Prediction:
    """Estimate J, and V and M from the same transitions, then combine them.

    Around `lstd` with `pathwise=True` this is Algorithm 4.1 of Eldowa (2021).

    Parameters
    ----------
    $estimator
    $mdp
    $policy
    $state_features
    $risk_aversion
    $mean_reward_sizes
    $shared
    $behaviour
    $steps
    $episodes
    $trajectories
    $horizon
    $runs
    $seed
    $path
    $estimator_options

    Returns
    -------
    Prediction
        Its estimates are values, since they may lie outside the span of the features. `parts` holds
        "mean_reward", "value" and "second_moment_value".
    """
    method = _Method(**locals())
    model, objective, data = method.source.mdp, method.objective, method.data
    method.spec.require_room(model.n_states)
    mean_reward, value = method.mean_reward, method.values(model, 0)
    squared = (
        {} if data is None else {"trajectories": replace(data, rewards=_squares(data.rewards))}
    )
    table = replace(model.table, reward=_squares(model.table.reward))
    squared_model = MDP.from_outcomes(
        table, model.discount, model.initial, states=model.states, actions=model.actions
    )
    second = method.values(squared_model, 0, **squared)

    centres, path = mean_reward.estimates[:, None], None
    if value.path is not None and second.path is not None:
        paths = value.values_of(value.path), second.values_of(second.path)
        path = _combined(objective, centres[:, None], *paths)
    return Prediction(
        _combined(objective, centres, value.values, second.values),
        method.samples(value),
        value.times,
        path,
        partial(_combined_target, objective, mean_reward, value, second),
        None,
        {"mean_reward": mean_reward, "value": value, "second_moment_value": second},
        axes=value.axes,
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


@cache
def _keywords(estimator: Callable[..., Any]) -> tuple[str, ...]:
    return tuple(signature(estimator).parameters)


class _Method:
    """The checked arguments of `direct` or `factored`. Its `options` are the estimator's."""

    def __init__(
        self,
        estimator: Any,
        mdp: MDP,
        policy: Any,
        risk_aversion: Any,
        mean_reward_episodes: Any,
        mean_reward_horizon: Any,
        shared: Any,
        **options: Any,
    ) -> None:
        options = {name: value for name, value in options.items() if value is not None}
        if isinstance(estimator, partial) and estimator.func in _BUILT_IN and not estimator.args:
            estimator, options = estimator.func, estimator.keywords | options
        if not callable(estimator):
            raise InvalidArgument(
                f"estimator is {show(estimator)}; give a function such as estimators.lstd, or "
                "your own from trajectories to values."
            )
        accepted = _keywords(estimator) if estimator in _BUILT_IN else Sampling._fields
        if unwanted := [name for name in options if name not in accepted]:
            raise InvalidArgument(f"this estimator takes no {unwanted[0]}; leave that out.")
        self._estimator = estimator if estimator in _BUILT_IN else partial(_run_custom, estimator)
        self._options, self._shared = options, read_flag(shared, "shared")
        self._sizes = mean_reward_episodes, mean_reward_horizon
        # Recorded data come with their own ends, so there a horizon is that of Ĵ alone.
        is_recorded = self._shared and "trajectories" in options
        self._recorded_horizon = options.pop("horizon", None) if is_recorded else None
        sampling = Sampling(**{name: options[name] for name in options.keys() & Sampling._fields})
        self.source = sampling.source(mdp, policy)
        self.objective = read_objective(self.source.mdp, risk_aversion, self.source.horizon)
        self.spec, self.data = sampling.read(self.source)
        if self.data is not None:  # so that they are checked only once
            self._options["trajectories"] = self.data
        self.spec.require_room(read_state_features(self.source, options.get("features"))[1].width)

    def values(self, mdp: MDP, risk_aversion: float, **changed: Any) -> Prediction:
        options = self._options | changed
        found: Prediction = self._estimator(
            mdp, self.source.target.policy, risk_aversion=risk_aversion, **options
        )
        return found

    def samples(self, found: Prediction) -> Array:
        return found.samples if self._shared else found.samples + self.mean_reward.samples

    @lazy
    def mean_reward(self) -> Estimate:
        source, spec, (episodes, horizon) = self.source, self.spec, self._sizes
        estimate = partial(
            monte_carlo_mean_reward,
            source.mdp,
            source.target.policy,
            behaviour=self._options.get("behaviour"),
        )
        if not self._shared:
            if episodes is None and horizon is None:
                raise InvalidArgument(
                    "Ĵ has no episodes. Give mean_reward_episodes and mean_reward_horizon to "
                    "sample its own, or shared=True to use the estimator's."
                )
            episodes = read_count(episodes, "mean_reward_episodes")
            horizon = read_count(horizon, "mean_reward_horizon")
            seed = independent_seed(spec.seed, 0)
        elif episodes is not None or horizon is not None:
            raise InvalidArgument(
                "a shared Ĵ comes from the estimator's own data; leave out mean_reward_episodes "
                "and mean_reward_horizon."
            )
        elif self.data is not None:
            return estimate(trajectories=self.data, horizon=self._recorded_horizon)
        elif spec.unit != "episodes":
            raise InvalidArgument(
                "a shared Ĵ needs whole episodes; give episodes= and horizon= instead of steps=."
            )
        else:
            episodes, horizon, seed = spec.total, source.truncation, spec.seed
        return estimate(episodes=episodes, horizon=horizon, runs=len(spec.runs), seed=seed)


def _run_custom(
    estimator: Callable[..., Any],
    mdp: MDP,
    policy: Any,
    risk_aversion: float,
    mean_reward: Any = None,
    **sampling: Any,
) -> Prediction:
    """A user's estimator, called on each run's transitions in turn."""
    task = PredictionTask(mdp, policy, None, risk_aversion, mean_reward, Sampling(**sampling))
    if task.spec.path:
        raise InvalidArgument("your own estimator is called once a run, so it has no path.")
    values, samples = [], []
    for run in task.spec.runs:
        if task.data is None:
            data = record(task.source, replace(task.spec, runs=range(run, run + 1)))[0]
        else:
            data = task.data[np.array(run)]
        rewards = transformed_rewards(
            task.objective, data.rewards, data.terminated, task.centres[run]
        )
        values.append(_read_values(estimator(replace(data, rewards=rewards)), mdp, run))
        samples.append(len(rewards))
    target = partial(targets.exact_attribute, task.source, risk_aversion, "transformed_value")
    return Prediction(np.array(values), np.array(samples), None, None, target, None, axes=task.axes)


def _read_values(found: Any, mdp: MDP, run: int) -> Floats:
    found = by_label(found, "the estimator's values", mdp.states)
    masked_entries(found, "the estimator's values")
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
