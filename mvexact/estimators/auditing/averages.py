"""The checks of plain averages: Ĵ, importance sampling, and the gradient."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from mvexact.arithmetic.systems import Floats
from mvexact.estimators.auditing.laws import FEWEST_RUNS, Law, affordable, law_of, tested
from mvexact.estimators.auditing.rewards import payments
from mvexact.estimators.auditing.rows import (
    Row,
    Skipped,
    attempt,
    skip_without_mean_reward,
)
from mvexact.estimators.auditing.setting import Setting
from mvexact.estimators.auditing.steps import check_td_update
from mvexact.estimators.auditing.updates import Change
from mvexact.estimators.importance import importance_sampling
from mvexact.estimators.mean_reward import monte_carlo_mean_reward
from mvexact.estimators.policy_gradient import monte_carlo_gradient
from mvexact.estimators.results import Estimate
from mvexact.model.softmax import SoftmaxPolicy
from mvexact.solvers.off_policy import ESTIMATORS, OffPolicy
from mvexact.theory.sampling.gradient import monte_carlo_gradient_mean

_IMPOSSIBLE_LOGIT = -1000.0  # a logit whose probability is 0 in floats
_HORIZONS = 16, 8, 4, 2
# In outcomes times steps; a step is ten times slower once a model outgrows the processor's cache.
_EXACT_WORK, _CACHED_OUTCOMES = 2**21, 2**15
_STEPS_OF_A_RETURN, _STEPS_OF_A_GRADIENT = 2**26, 2**25
_EPISODES_OF_A_GRADIENT = 256


def check_averages(setting: Setting) -> list[Row]:
    """With a behaviour, those that take one."""
    checks = {"Monte-Carlo J": check_mean_reward}
    if setting.behaviour is None:
        checks |= {
            "TD(0) update, enumerated": check_td_update,
            "Monte-Carlo gradient": check_gradient,
        }
    else:
        for each in ESTIMATORS:
            checks[f"{each.replace('_', ' ')} return"] = partial(_check_importance_sampling, each)
    return [attempt(name, partial(check, setting)) for name, check in checks.items()]


def check_mean_reward(setting: Setting, name: str) -> Row:
    skip_without_mean_reward(setting.mdp)
    run = partial(monte_carlo_mean_reward, setting.mdp, setting.policy, behaviour=setting.behaviour)
    return _check_returns(setting, name, run, 1 - setting.discount)


def _check_importance_sampling(estimator: str, setting: Setting, name: str) -> Row:
    options: dict[str, Any] = {"estimator": estimator}
    if estimator == "doubly_robust":
        options["action_values"] = setting.mdp.expected_rewards
    run = partial(importance_sampling, setting.mdp, setting.policy, setting.behaviour, **options)
    return _check_returns(setting, name, run, 1, **options)


def _check_returns(
    setting: Setting, name: str, run: Callable[..., Estimate], scale: float, **options: Any
) -> Row:
    """From the model's own start, at the longest horizon that has the power wanted, or the most."""
    truth = OffPolicy(setting.source.target, setting.source.policy)
    outcomes = len(setting.mdp.table.reward)
    slowdown = 1 if outcomes < _CACHED_OUTCOMES else 8
    budget, costs = _STEPS_OF_A_RETURN / slowdown, {}
    for horizon in (each for each in _HORIZONS if each * outcomes <= _EXACT_WORK or each == 2):
        mean, variance = truth.moments(horizon=horizon, **options)
        # Adding up n episodes loses up to n roundings.
        law = Law(np.array([scale * mean]), np.array([scale * (variance**0.5 + 1e-7 * abs(mean))]))
        costs[law.runs_wanted * horizon, horizon] = law
        if law.runs_wanted * horizon <= budget:
            break
    steps, horizon = min(costs)
    law = costs[steps, horizon]
    episodes = math.ceil(affordable(steps, budget) / horizon / FEWEST_RUNS)

    def draw(runs: int) -> Floats:
        return run(
            episodes=episodes, horizon=horizon, runs=runs, seed=setting.next_seed()
        ).estimates

    detail = f"of {episodes:,} episodes, against their mean at horizon {horizon}"
    return tested(
        name,
        Law(law.means, law.spreads / math.sqrt(episodes)),
        draw,
        0,
        detail,
        f"cut at step {horizon}",
    )


def check_gradient(setting: Setting, name: str) -> Row:
    """The slope of η as the policy's logits move toward its better actions."""
    skip_without_mean_reward(setting.mdp)
    experiment, discount, count = setting.episodes, setting.discount, _EPISODES_OF_A_GRADIENT
    mdp, policy, horizon = experiment.mdp, experiment.source.policy, experiment.horizon
    result = experiment.source.target.with_risk_aversion(setting.risk_aversion)
    advantages = np.asarray(result.transformed_advantage) * (policy > 0)
    advantages[np.abs(advantages) <= result.noise_level("transformed_advantage")] = 0
    if not advantages.any():
        raise Skipped("the gradient is 0: where the policy goes, it has no choice that matters")
    direction = advantages / np.abs(advantages).max()
    logits = np.log(policy, out=np.full(policy.shape, _IMPOSSIBLE_LOGIT), where=policy > 0)
    logits -= logits.max(axis=1, keepdims=True)  # features that are 0 cost the sampler nothing
    softmax = SoftmaxPolicy(np.dstack([logits, direction]), [1.0, 0.0])

    # Time runs on after termination, up to the horizon.
    steps, times = experiment.steps, np.arange(experiment.alive.shape[1])
    tails = (discount - discount ** (horizon - times)) / (1 - discount)
    paid = payments(experiment, count // 16, tails=tails)
    # The advantages have mean 0 under the policy, so they are their own score.
    credits = direction[steps.states, steps.actions].cumsum(axis=1) * experiment.alive
    each = np.einsum("et,etc->ec", credits * (1 - discount) * discount**times, paid.terms)
    mean, covariance = Change.over(experiment.chances, each)
    square = np.sum((np.outer(mean, mean) + covariance / count) * paid.constants)
    law = law_of(np.ones((1, 1)), paid.constants[:1] @ mean, np.full((1, 1), square), paid.unit, 1)
    exact = monte_carlo_gradient_mean(mdp, softmax, setting.risk_aversion, horizon=horizon)[1:]

    def draw(runs: int) -> Floats:
        return monte_carlo_gradient(
            mdp,
            softmax,
            setting.risk_aversion,
            horizon=horizon,
            episodes=count,
            mean_reward_episodes=count // 16,
            runs=runs,
            seed=setting.next_seed(),
        ).estimates[:, 1]

    # A step scores every action, and a run begins by computing the whole policy.
    work = count * experiment.length * max(mdp.n_actions / 2, 1) + 4 * policy.size
    detail = f"of {count:,} episodes, toward the better actions"
    return tested(
        name,
        Law(exact, law.spreads),
        draw,
        _STEPS_OF_A_GRADIENT / work,
        detail,
        f"one slope, cut at step {horizon}",
    )
