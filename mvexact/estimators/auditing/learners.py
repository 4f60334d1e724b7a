"""The checks of estimators that solve for values, and so are biased on finite samples.

To the allowance of least squares, each adds what is its own: the error of Ĵ, what is left of the
way from the start, or the bias of a constant step size.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from mvexact.arithmetic.systems import Floats
from mvexact.core.criteria import tail_value
from mvexact.core.signals import transformed_reward
from mvexact.estimators.auditing.equations import Equations
from mvexact.estimators.auditing.rows import Row, Skipped, attempt, judged_runs, require_power
from mvexact.estimators.auditing.setting import RUNS, Setting, root_mean_square
from mvexact.estimators.least_squares import lstd
from mvexact.estimators.methods import direct, factored
from mvexact.estimators.results import Prediction
from mvexact.estimators.returns import gradient_monte_carlo, monte_carlo
from mvexact.estimators.temporal_difference import residual_gradient, td
from mvexact.solvers.approximation import td_fixed_point

_BATCH_SIZE = 5
_TIME_CONSTANTS = 8
_LARGEST_STEP = 0.05


def check_learners(setting: Setting) -> list[Row]:
    one_step = Equations(setting)

    def stepped(estimator: Any, equations: Equations, **options: Any) -> Callable[[str], Row]:
        return partial(_incremental, estimator, options, equations)

    checks: dict[str, Callable[[str], Row]] = {
        "TD(0)": stepped(td, one_step),
        "TD(1/2)": stepped(td, Equations(setting, trace_decay=0.5), trace_decay=0.5),
        "mini-batch TD": stepped(td, one_step, batch_size=_BATCH_SIZE),
        "LSTD": partial(_least_squares, one_step, False),
        "pathwise LSTD": partial(_least_squares, one_step, True),
        "direct method, with LSTD": partial(_method, direct, one_step),
        "factored method, with LSTD": partial(_method, factored, one_step),
        "residual gradient": stepped(residual_gradient, Equations(setting, "bellman")),
        "residual gradient, one successor": stepped(
            residual_gradient, Equations(setting, "td"), successors=1
        ),
        "first-visit Monte Carlo": partial(_sample_means, setting, "first"),
        "every-visit Monte Carlo": partial(_sample_means, setting, "every"),
        "gradient Monte Carlo": stepped(gradient_monte_carlo, Equations(setting, trace_decay=1)),
    }
    return [attempt(name, check) for name, check in checks.items()]


def _run(setting: Setting, estimator: Any, speedup: int = 1, **options: Any) -> Prediction:
    steps = setting.run_length // speedup
    if estimator in (gradient_monte_carlo, monte_carlo):
        options["episodes"] = math.ceil(steps / setting.episode_length)
    else:
        options["steps"] = steps
    found: Prediction = estimator(
        setting.mdp,
        setting.policy,
        risk_aversion=setting.risk_aversion,
        horizon=setting.horizon,
        runs=RUNS,
        seed=setting.next_seed(),
        **options,
    )
    return found


def _judged(
    name: str, setting: Setting, found: Prediction, values: Floats, allowed: float, detail: str
) -> Row:
    weights = setting.weights
    summary = weights if found.features is None else weights @ found.features
    size, allowed = setting.size(values), allowed + setting.rounding
    return judged_runs(
        name, found.estimates @ summary, float(weights @ values), allowed, size, detail
    )


def _least_squares(equations: Equations, pathwise: bool, name: str) -> Row:
    setting = equations.setting
    values = equations.features @ equations.target
    allowed = equations.allowance(values, setting.rewards(setting.mean_reward))
    if pathwise:
        allowed += _dropped_successor_bias(equations, values)
    require_power(allowed, setting.size(values))
    found = _run(
        setting,
        lstd,
        features=equations.features,
        pathwise=pathwise,
        mean_reward=setting.mean_reward,
    )
    return _judged(name, setting, found, values, allowed, "against the fixed point")


def _dropped_successor_bias(equations: Equations, values: Floats) -> float:
    """The most that leaving out one successor can change."""
    taken = equations.setting.frequencies > 0
    later = values[equations.setting.steps.next_states]
    return float(np.abs(equations.influence * later)[taken].max() / equations.setting.run_length)


def _method(method: Any, equations: Equations, name: str) -> Row:
    setting = equations.setting
    J, risk_aversion = setting.mean_reward, setting.risk_aversion
    if not risk_aversion:
        raise Skipped("at risk aversion 0 it is LSTD itself")
    is_factored = method is factored
    fit = td_fixed_point(
        setting.floats,
        equations.features,
        state_weights=setting.weights,
        method="factored" if is_factored else "direct",
        least_norm=True,
    )

    def rewards(centre: float) -> Floats:
        if not is_factored:
            return setting.rewards(centre)
        signal = transformed_reward(risk_aversion, centre)
        return np.asarray(signal.pays(setting.steps.rewards) - signal.after_termination())

    def mean_value(centre: float) -> float:
        idle = transformed_reward(risk_aversion, centre).after_termination()
        offset = tail_value(idle, setting.discount) if is_factored else 0
        return float(setting.frequencies @ (equations.influence * rewards(centre)) + offset)

    horizon = 4 * setting.horizon
    episodes = setting.run_length // setting.horizon
    mean, spread = setting.episode_moments(horizon)
    miss = abs(mean - J) + spread / math.sqrt(episodes)
    allowed = equations.allowance(fit.values - fit.offset, rewards(J))
    allowed += max(abs(mean_value(centre) - mean_value(J)) for centre in (J - miss, J + miss))
    require_power(allowed, setting.size(fit.values))
    wrapped = partial(method, lstd, mean_reward_episodes=episodes, mean_reward_horizon=horizon)
    found = _run(setting, wrapped, features=equations.features)
    return _judged(name, setting, found, fit.values, allowed, "with Ĵ from episodes of its own")


def _incremental(estimator: Any, options: dict[str, Any], equations: Equations, name: str) -> Row:
    from scipy.linalg import expm

    setting, features, target = equations.setting, equations.features, equations.target
    values, speed = features @ target, np.linalg.norm(equations.summary)
    speed /= np.linalg.norm(equations.dual) or math.inf
    largest = _LARGEST_STEP / np.square(features[setting.weights > 0]).sum(axis=1).max()
    if largest * speed * setting.run_length < 1:
        raise Skipped("no power: at a stable step size, a run is too short for it to settle")
    rate = min(largest, _TIME_CONSTANTS / (speed * setting.run_length))
    if rate * setting.run_length * np.linalg.eigvals(equations.matrix).real.min() < -0.1:
        raise Skipped("its mean step is unstable with these features on truncated episodes")
    noise = equations.allowance(values, setting.rewards(setting.mean_reward))
    noise *= math.sqrt(2)  # a constant step size forgets most of the run

    # Start as close to 0 as still lets the mean path reach the target within a run.
    left = max(
        setting.size(features @ (expm(-rate * steps * equations.matrix) @ target))
        for steps in (0.75 * setting.run_length, setting.run_length)
    )
    share = min(noise / 2 / left, 1) if left else 1
    allowed = noise + share * left
    require_power(allowed, setting.size(values))

    def run(speedup: int) -> Prediction:
        return _run(
            setting,
            estimator,
            speedup,
            features=features,
            step_size=speedup * rate * options.get("batch_size", 1),
            initial_coefficients=(1 - share) * target,
            mean_reward=setting.mean_reward,
            **options,
        )

    # A constant step size has a bias in proportion to itself, which doubling it shows; a fault
    # in the update does not grow with it.
    found = run(1)
    allowed += 2 * abs((run(2).mean - found.mean) @ equations.summary)
    detail = f"started at {1 - share:.0%} of its target"
    return _judged(name, setting, found, values, allowed, detail)


def _sample_means(setting: Setting, visits: str, name: str) -> Row:
    """A table on all states. It starts at the truth, which each first visit overwrites."""
    values, weights, horizon = setting.values, setting.weights, setting.horizon
    errors = setting.rewards(setting.mean_reward) + setting.change(values)
    # Through bootstrapping, a state's estimate comes to depend on about log(episodes) horizons.
    later, flow = weights, np.zeros(len(weights))
    for _ in range(12 * horizon):
        later, flow = setting.discount * (later @ setting.matrix), flow + later
    if later.sum() > 0.1:
        raise Skipped("no power: returns outlast the episodes, so the table would barely move")
    states, frequencies = setting.steps.states, setting.frequencies
    influence = (flow / np.where(weights > 0, weights, 1))[states]
    allowed = root_mean_square(influence * errors, frequencies) / math.sqrt(setting.run_length)
    # The mean of a state's returns is a ratio, biased until many episodes have come by.
    scarce = np.minimum(weights, horizon / setting.run_length).sum()
    allowed += root_mean_square(errors, frequencies) * scarce * math.sqrt(min(flow.sum(), horizon))
    require_power(allowed, setting.size(values))
    if weights[weights * setting.run_length < 1].sum() > 0.1:
        raise Skipped("no power: a run would leave much of the table unvisited")
    found = _run(
        setting,
        monte_carlo,
        visits=visits,
        initial_coefficients=values,
        mean_reward=setting.mean_reward,
    )
    return _judged(name, setting, found, values, allowed, "tabular, started at the true values")
