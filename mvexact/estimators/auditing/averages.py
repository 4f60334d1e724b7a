"""The checks of plain averages, whose means are known exactly: Ĵ, TD's update, and the gradient."""

import math

import numpy as np

from mvexact.arithmetic.systems import Floats
from mvexact.estimators.auditing.rows import (
    RATE_OF_A_ROW,
    Row,
    Skipped,
    judged,
    judged_runs,
    require_power,
    skip_without_mean_reward,
)
from mvexact.estimators.auditing.setting import RUNS, Setting
from mvexact.estimators.enumeration import enumerate_td_update
from mvexact.estimators.mean_reward import monte_carlo_mean_reward
from mvexact.estimators.policy_gradient import monte_carlo_gradient
from mvexact.estimators.temporal_difference import td
from mvexact.model.softmax import SoftmaxPolicy
from mvexact.simulation.trajectories import Trajectories
from mvexact.theory.sampling.gradient import monte_carlo_gradient_mean

_IMPOSSIBLE_LOGIT = -1000.0  # a logit whose probability is 0 in floats
_ACTIONS_AT_FULL_LENGTH = 16
_UNSEEN = 50
"""In n episodes, outcomes with a chance below this over n may come up too seldom to show."""


def check_mean_reward(setting: Setting, name: str) -> Row:
    """Bernstein's inequality, with the variance known in advance."""
    skip_without_mean_reward(setting.mdp)
    horizon, discount = setting.horizon, setting.discount
    episodes = int(4 * setting.run_length / setting.episode_length)
    mean, spread = setting.episode_moments(horizon)
    found = monte_carlo_mean_reward(
        setting.mdp,
        setting.policy,
        episodes=episodes,
        horizon=horizon,
        runs=RUNS,
        seed=setting.next_seed(),
    )
    rewards, count = setting.steps.rewards, episodes * RUNS
    width = np.ptp(np.append(rewards[setting.frequencies > 0], 0)) * (1 - discount**horizon)
    exponent = math.log(2 / RATE_OF_A_ROW) / count
    noise = spread * math.sqrt(2 * exponent) + 2 * width * exponent / 3
    size = float(setting.discounted_frequencies(horizon) @ np.abs(rewards))
    detail = f"against its mean at horizon {horizon}, where J is {setting.floats.mean_reward:.6g}"
    return judged(name, found.mean, mean, spread / math.sqrt(count), 0, noise, size, detail)


def check_td_update(setting: Setting, name: str) -> Row:
    """Every possible step goes through the compiled update, from random coefficients."""
    mdp, random = setting.mdp, np.random.default_rng(setting.next_seed())
    features = setting.given_features
    if features is None:
        features = random.uniform(0.5, 1, (mdp.n_states, 3))
    if not len(setting.probabilities) or not features.any():
        raise Skipped("every run has ended before its first step, or every feature is 0")
    features = features / np.abs(features).max()
    size = np.abs([setting.steps.rewards, setting.rewards(setting.mean_reward)]).max() or 1.0
    coefficients = size * random.uniform(0.5, 1, features.shape[1])

    def update(steps: Trajectories) -> Floats:
        return td(
            mdp,
            setting.policy,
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
    worst, count = np.abs(found - exact).argmax(), len(setting.probabilities)
    tolerance = 1e-12 * size * len(coefficients) * math.log2(2 + count)
    verdict = "passed" if abs(found - exact)[worst] <= tolerance else "failed"
    detail = f"the mean of all {count:,} possible steps; tolerance {tolerance:.2g}"
    return Row(name, float(found[worst]), float(exact[worst]), None, None, verdict, detail)


def check_gradient(setting: Setting, name: str) -> Row:
    """The slope of η as the policy's logits move toward its better actions."""
    skip_without_mean_reward(setting.mdp)
    mdp, policy, horizon = setting.mdp, setting.policy, setting.horizon
    advantages = np.asarray(setting.floats.transformed_advantage) * (policy > 0)
    spans = np.abs(advantages).max(axis=1, keepdims=True)
    if not spans[setting.weights > 0].any():
        raise Skipped("the gradient is 0: where the policy goes, it has no choice that matters")
    logits = np.log(policy, out=np.full(policy.shape, _IMPOSSIBLE_LOGIT), where=policy > 0)
    softmax = SoftmaxPolicy(np.dstack([logits, advantages / np.where(spans, spans, 1)]), [1.0, 0.0])
    target = monte_carlo_gradient_mean(mdp, softmax, setting.risk_aversion, horizon=horizon)[1]
    # A step scores every action, so with many actions there is time for fewer steps.
    steps = 2 * setting.run_length * min(_ACTIONS_AT_FULL_LENGTH / mdp.n_actions, 1)
    episodes = max(int(steps / setting.episode_length), 1)
    rewards = setting.rewards(setting.mean_reward)[setting.frequencies > 0]
    allowed = _UNSEEN * np.abs(rewards).max() / (episodes * RUNS) + setting.rounding
    require_power(allowed, abs(target))
    found = monte_carlo_gradient(
        mdp,
        softmax,
        setting.risk_aversion,
        horizon=horizon,
        episodes=episodes,
        mean_reward_episodes=episodes,
        runs=RUNS,
        seed=setting.next_seed(),
    )
    detail = f"toward the better actions, against its exact mean at horizon {horizon}"
    return judged_runs(name, found.estimates[:, 1], target, allowed, abs(target), detail)
