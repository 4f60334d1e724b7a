"""The checks of TD's own arithmetic, which hold to rounding and need no statistics."""

import math
from typing import Any

import numpy as np

from mvexact.arithmetic.systems import Floats
from mvexact.estimators.auditing.rows import (
    Row,
    Skipped,
    compared,
    require_finite,
)
from mvexact.estimators.auditing.setting import Setting
from mvexact.estimators.enumeration import all_transitions, enumerate_td_update
from mvexact.estimators.rewards import transformed_rewards
from mvexact.estimators.step_sizes import Decay
from mvexact.estimators.temporal_difference import td
from mvexact.simulation.trajectories import Trajectories, sample

_REPLAYED_STEPS = 500
_DECAYS = Decay(0.5, power=0.75, delay=20), Decay(1, per_visit=True)


def check_td_update(setting: Setting, name: str) -> Row:
    """Every possible step goes through the compiled update, from random coefficients."""
    mdp, random = setting.mdp, np.random.default_rng(setting.next_seed())
    features = setting.given_features
    if features is None:
        features = random.uniform(0.5, 1, (mdp.n_states, 3))
    possible, _ = all_transitions(mdp, setting.policy, np.ones(mdp.n_states))
    count = len(possible.states)
    if not count or not features.any():
        raise Skipped("every run has ended before its first step, or every feature is 0")
    features = features / np.abs(features).max()
    paid = transformed_rewards(
        setting.objective, possible.rewards, possible.terminated, setting.mean_reward
    )
    size = np.abs([possible.rewards, paid]).max() or 1.0
    coefficients = size * random.uniform(0.5, 1, features.shape[1])

    # TD refuses steps that its policy is unlikely to have logged. Its update ignores the policy, so
    # it is given the one that takes each action as often as the list does.
    listed = mdp.table.counts.reshape(mdp.table.shape) * (setting.policy > 0)

    def update(steps: Trajectories) -> Floats:
        return td(
            mdp,
            listed / listed.sum(axis=1, keepdims=True),
            features,
            setting.risk_aversion,
            trajectories=steps[:, None],
            step_size=0.5,
            initial_coefficients=coefficients,
            mean_reward=setting.mean_reward,
        ).estimates

    found, exact = enumerate_td_update(
        mdp,
        setting.policy,
        features,
        coefficients,
        0.5,
        update,
        state_weights=np.ones(mdp.n_states),
        risk_aversion=setting.risk_aversion,
    )
    tolerance = 1e-12 * size * len(coefficients) * math.log2(2 + count)
    return compared(
        name,
        found,
        exact,
        tolerance,
        f"the mean of all {count:,} possible steps",
        "a coefficient after one step",
    )


def check_decay(setting: Setting, name: str) -> Row:
    """Counts of visits are random, so such runs have no exact law. A plain loop redoes one."""
    experiment, centre = setting.tabular_episodes, setting.mean_reward
    problem = experiment.mdp, experiment.policy
    run: dict[str, Any] = {"steps": _REPLAYED_STEPS, "horizon": experiment.horizon}
    run["seed"] = setting.next_seed()
    data = sample(*problem, **run)
    paid = transformed_rewards(setting.objective, data.rewards, data.terminated, centre)
    require_finite(paid)
    if not paid.any():
        raise Skipped("no power: no step of the run paid anything")
    found, exact = [], []
    for decay in _DECAYS:
        values, visits = np.zeros((2, experiment.mdp.n_states))
        for time, (here, there) in enumerate(zip(data.states, data.next_states, strict=True)):
            age = 1 + (visits[here] if decay.per_visit else time) / decay.delay
            later = 0 if data.terminated[time] else setting.discount * values[there]
            values[here] += decay.initial / age**decay.power * (paid[time] + later - values[here])
            visits[here] += 1
        exact.append(values)
        found.append(
            td(*problem, None, setting.risk_aversion, step_size=decay, mean_reward=centre, **run)
        )
    tolerance = 1e-12 * _REPLAYED_STEPS * np.abs([data.rewards, paid]).max()
    detail = f"{_REPLAYED_STEPS} steps, counted in all and by state, against a plain loop"
    estimates = [each.estimates for each in found]
    return compared(name, estimates, exact, tolerance, detail, "largest value after the run")
