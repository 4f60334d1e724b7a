"""The checks of estimators that solve for values, and so are biased on finite samples.

Each linear one solves E[ψδ] = 0 for its own ψ. That gives, with no sampling, the standard error
that one run would have on independent steps. The bias is of a higher order than that, and so is
the effect of outcomes too rare to have come up, so that much bias is allowed. To it are added the
share of the features that a run barely sees, what is left of the way from the start, and the bias
of a constant step size.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from mvexact.arithmetic.lazy import lazy
from mvexact.arithmetic.systems import Floats
from mvexact.estimators import targets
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
_MOST_FEATURES = 256
_WORST_CONDITION = 1e10


def check_learners(setting: Setting) -> list[Row]:
    one_step = _Equations(setting)

    def stepped(estimator: Any, equations: _Equations, **options: Any) -> Callable[[str], Row]:
        return partial(_incremental, estimator, options, equations)

    checks: dict[str, Callable[[str], Row]] = {
        "TD(0)": stepped(td, one_step),
        "TD(1/2)": stepped(td, _Equations(setting, trace_decay=0.5), trace_decay=0.5),
        "mini-batch TD": stepped(td, one_step, batch_size=_BATCH_SIZE),
        "LSTD": partial(_least_squares, one_step, False),
        "pathwise LSTD": partial(_least_squares, one_step, True),
        "direct method, with LSTD": partial(_method, direct, one_step),
        "factored method, with LSTD": partial(_method, factored, one_step),
        "residual gradient": stepped(residual_gradient, _Equations(setting, "bellman")),
        "residual gradient, one successor": stepped(
            residual_gradient, _Equations(setting, "td"), successors=1
        ),
        "first-visit Monte Carlo": partial(_sample_means, setting, "first"),
        "every-visit Monte Carlo": partial(_sample_means, setting, "every"),
        "gradient Monte Carlo": stepped(gradient_monte_carlo, _Equations(setting, trace_decay=1)),
    }
    return [attempt(name, check) for name, check in checks.items()]


class _Equations:
    """A learner's mean step b − Aω, and how each transition's δ moves the mean value."""

    def __init__(self, setting: Setting, error: str | None = None, trace_decay: float = 0) -> None:
        self.setting, self.error, self.trace_decay = setting, error, trace_decay

    @lazy
    def features(self) -> Floats:
        features = self.setting.features
        if not features[self.setting.weights > 0].any():
            raise Skipped("every feature is 0 in the states that are visited")
        if features.shape[1] > _MOST_FEATURES:
            raise Skipped(f"with more than {_MOST_FEATURES} features it would take too long")
        return features

    @lazy
    def target(self) -> Floats:
        setting = self.setting
        return targets.solution(
            setting.source, self.features, setting.objective, self.error, self.trace_decay
        )

    @lazy
    def _tests(self) -> Floats:
        """(S, K): E[ψ; s], where ψ is what δ is multiplied by."""
        setting, features = self.setting, self.features
        if self.error:
            return np.asarray(setting.weights[:, None] * self._differences)
        traces = total = np.zeros(features.shape)
        fading = setting.discount * self.trace_decay
        for distribution in setting.distributions(setting.horizon):
            traces = distribution[:, None] * features + (
                fading and fading * setting.chain.T @ traces
            )
            total = total + traces
        return total / setting.episode_length

    @lazy
    def _differences(self) -> Floats:
        setting = self.setting
        return np.asarray(self.features - setting.discount * (setting.chain @ self.features))

    @lazy
    def matrix(self) -> Floats:
        setting, features = self.setting, self.features
        matrix: Floats = self._tests.T @ self._differences
        if self.error == "td":
            later = setting.chain @ features
            spread = (features.T * (setting.weights @ setting.chain)) @ features
            matrix += setting.discount**2 * (spread - (later.T * setting.weights) @ later)
        return matrix

    @lazy
    def _whitening(self) -> Floats:
        """(K, rank): combinations of the features that are orthonormal where runs go."""
        features = self.features
        sizes, directions = np.linalg.eigh((features.T * self.setting.weights) @ features)
        kept = sizes > sizes[-1] * 1e-14
        if (sizes[kept] < sizes[-1] / _WORST_CONDITION).any():
            raise Skipped(
                "the features are so nearly dependent that samples cannot tell them apart"
            )
        return np.asarray(directions[:, kept] / np.sqrt(sizes[kept]))

    @lazy
    def summary(self) -> Floats:
        """c, with c·ω the mean value."""
        return np.asarray(self.setting.weights @ self.features)

    @lazy
    def dual(self) -> Floats:
        """u = A⁻ᵀc, on the span of the visited features."""
        basis = self._whitening
        matrix = basis.T @ self.matrix @ basis
        if np.linalg.svd(matrix, compute_uv=False)[-1] < 1 / _WORST_CONDITION:
            raise Skipped("episodes end so rarely that samples cannot fix the values")
        return np.asarray(basis @ np.linalg.solve(matrix.T, self.summary @ basis))

    @lazy
    def influence(self) -> Floats:
        """u·ψ on each of the setting's steps."""
        setting = self.setting
        if self.error:
            return -setting.change(self.features @ self.dual)
        weights = np.where(setting.weights > 0, setting.weights, 1)
        return np.asarray((self._tests @ self.dual / weights)[setting.steps.states])

    def allowance(self, values: Floats, rewards: Floats) -> float:
        """The bias allowed to least squares whose solution has these values."""
        setting, influence, steps = self.setting, self.influence, self.setting.run_length
        frequencies, states = setting.frequencies, setting.steps.states
        # Rewards count beside δ: a rare step can decide the values, and yet have δ = 0.
        sizes = np.hypot(rewards + setting.change(values), rewards)
        spread = root_mean_square(influence * sizes, frequencies) / math.sqrt(steps)
        leverage = np.square(self.features @ self._whitening).sum(axis=1)
        unseen = np.abs(values) * np.exp(-steps / np.maximum(leverage * setting.horizon, 1))
        return float(spread + frequencies @ (np.abs(influence) * unseen[states]))


def _run(setting: Setting, estimator: Any, haste: int = 1, **options: Any) -> Prediction:
    steps = setting.run_length // haste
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
    size = setting.size(values)
    return judged_runs(
        name, found.estimates @ summary, float(weights @ values), allowed, size, detail
    )


def _least_squares(equations: _Equations, pathwise: bool, name: str) -> Row:
    setting = equations.setting
    values = equations.features @ equations.target
    allowed = equations.allowance(values, setting.rewards(setting.mean_reward))
    if pathwise:
        allowed += _lost_link(equations, values)
    require_power(allowed, setting.size(values))
    found = _run(
        setting,
        lstd,
        features=equations.features,
        pathwise=pathwise,
        mean_reward=setting.mean_reward,
    )
    return _judged(name, setting, found, values, allowed, "against the fixed point")


def _lost_link(equations: _Equations, values: Floats) -> float:
    """The most that leaving out one successor can change."""
    taken = equations.setting.frequencies > 0
    later = values[equations.setting.steps.next_states]
    return float(np.abs(equations.influence * later)[taken].max() / equations.setting.run_length)


def _method(method: Any, equations: _Equations, name: str) -> Row:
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
        paid = setting.steps.rewards
        linear = paid * (1 + risk_aversion * (2 * centre - paid))
        return linear if is_factored else setting.rewards(centre)

    def mean_value(centre: float) -> float:
        offset = is_factored * risk_aversion * centre * centre / (1 - setting.discount)
        return float(setting.frequencies @ (equations.influence * rewards(centre)) - offset)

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


def _incremental(estimator: Any, options: dict[str, Any], equations: _Equations, name: str) -> Row:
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

    # It starts as near to 0 as leaves it the time to arrive.
    left = max(
        setting.size(features @ (expm(-rate * steps * equations.matrix) @ target))
        for steps in (0.75 * setting.run_length, setting.run_length)
    )
    share = min(noise / 2 / left, 1) if left else 1
    allowed = noise + share * left
    require_power(allowed, setting.size(values))

    def run(haste: int) -> Prediction:
        return _run(
            setting,
            estimator,
            haste,
            features=features,
            step_size=haste * rate * options.get("batch_size", 1),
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
    noise = root_mean_square(errors, setting.frequencies)
    endings = float(setting.frequencies @ setting.steps.terminated)
    reach = 1 / max(1 - setting.discount, endings, 1 / (10 * horizon))
    # The mean of a state's returns is a ratio, biased until many episodes have come by.
    scarce = np.minimum(weights, horizon / setting.run_length).sum()
    allowed = noise * (
        reach / math.sqrt(setting.run_length) + scarce * math.sqrt(min(reach, horizon))
    )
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
    return _judged(name, setting, found, values, allowed, "tabular, against the true values")
