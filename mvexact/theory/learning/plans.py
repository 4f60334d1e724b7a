"""Sample sizes: what Corollaries 5.1.1 and 5.2.1 of Eldowa (2021) ask for, and what is needed."""

from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from decimal import Decimal
from functools import cache
from math import isqrt
from typing import Any, Generic, TypeVar

from mvexact.errors import HypothesisFails
from mvexact.model.mdp import MDP
from mvexact.model.softmax import SoftmaxPolicy
from mvexact.model.validation import read_positive
from mvexact.theory.arguments import MAX_SIZE, evaluate_one
from mvexact.theory.learning.actor import actor_critic_bound, actor_noise
from mvexact.theory.learning.constants import Critic, UniformCritic
from mvexact.theory.learning.critic import (
    critic_bound,
    critic_noise,
    largest_step_size,
    least_batch_size,
    start_error,
)
from mvexact.theory.learning.mean_reward import exact_estimate_noise
from mvexact.theory.learning.smoothness import Smoothness
from mvexact.theory.reals import Real, below, ceiling, larger, log, public_bound, real
from mvexact.theory.records import Bound
from mvexact.theory.sampling.actor import actor_direction, actor_moments
from mvexact.theory.sampling.critic import CriticRecursion
from mvexact.theory.sampling.moments import Moments
from mvexact.theory.setting import Setting

_SEARCH_TOLERANCE = 1e-4


@dataclass(frozen=True)
class CriticSizes:
    """Arguments of `td_moments` and `critic_bound`. Ĵ's are None if it plays no part."""

    step_size: float
    updates: int
    batch_size: int
    episodes: int | None
    horizon: int | None

    @property
    def samples(self) -> int:
        return self.updates * self.batch_size + (self.episodes or 0) * (self.horizon or 0)


@dataclass(frozen=True)
class ActorSizes:
    """The actor's own sizes. The critic's estimate of J serves both."""

    step_size: float
    iterations: int
    batch_size: int
    critic: CriticSizes

    @property
    def samples(self) -> int:
        return self.iterations * (self.batch_size + self.critic.samples)


Sizes = TypeVar("Sizes", CriticSizes, ActorSizes)


@dataclass(frozen=True, repr=False)
class SamplePlan(Generic[Sizes]):
    """The corollary's sizes with the theorem's bound at them, and the sizes that really suffice.

    `is_proved` is False if the errors at the `needed` sizes have no proved bound on their rounding.
    """

    prescribed: Sizes
    bound: Bound
    needed: Sizes
    is_proved: bool = False

    def __repr__(self) -> str:
        rows = (("prescribed", self.prescribed), ("needed", self.needed))
        lines = [f"{name:<10}  {Decimal(each.samples):.3g} samples: {each}" for name, each in rows]
        if not self.is_proved:
            lines.append("is_proved=False: the rounding of the errors at these sizes is estimated")
        return "\n".join(lines)


@public_bound
def plan_critic(
    mdp: MDP,
    policy: Any,
    features: Any,
    risk_aversion: Any = 0,
    *,
    accuracy: Any,
    initial_coefficients: Any = None,
) -> SamplePlan[CriticSizes]:
    """Corollary 5.1.1: sizes for E‖ω − ω*‖² ≤ `accuracy`, at the largest step size that it allows.

    `needed` meets the accuracy by `td_moments` at that step size, and misses it if any one count
    is lowered by 1%, or by 1 if that is more.

    Parameters
    ----------
    $mdp
    $policy
    $features
    $risk_aversion
    $accuracy
    $initial_coefficients

    Returns
    -------
    SamplePlan
        The `prescribed` sizes, the `bound` at those, the `needed` sizes, and `is_proved`.
    """
    critic = Critic(Setting(mdp, policy, risk_aversion), features)
    accuracy = read_positive(accuracy, "accuracy")
    sizes = _critic_sizes(critic, real(accuracy), start_error(critic, initial_coefficients))
    options = asdict(sizes) | {"initial_coefficients": initial_coefficients}
    bound = critic_bound(mdp, policy, features, risk_aversion, **options)
    return SamplePlan(
        sizes, bound, *_needed_by_critic(critic, sizes, accuracy, initial_coefficients)
    )


@public_bound
def plan_actor_critic(
    mdp: MDP, policy: SoftmaxPolicy, features: Any, risk_aversion: Any = 0, *, accuracy: Any
) -> SamplePlan[ActorSizes]:
    """Corollary 5.2.1: sizes for E‖∇η‖² ≤ `accuracy` + 36Cψ²ξ_appr, each critic starting from 0.

    The corollary gives a fifth of the accuracy to each source of error. `needed` has the sizes at
    which the exact errors, at this policy, fit those same shares. No exact recursion follows θ, so
    it keeps the prescribed iterations and step size.

    Parameters
    ----------
    $mdp
    $softmax
    $features
    $risk_aversion
    $accuracy

    Returns
    -------
    SamplePlan
        The `prescribed` sizes, the `bound` at those, the `needed` sizes, and `is_proved`.
    """
    smoothness = Smoothness(mdp, policy, risk_aversion, sharper=False)
    setting, score_norm = smoothness.setting, smoothness.score_norm
    accuracy = read_positive(accuracy, "accuracy")
    if not smoothness.gradient > 0:
        raise HypothesisFails(
            "the hypothesis α = 1/(8L_η) fails, as L_η is 0: the parameters cannot change the "
            "objective, so there is nothing to learn. Check the policy's features and the rewards."
        )
    critic, share = UniformCritic(setting, features), real(accuracy) / 5
    critic_error = share / (72 * (score_norm * critic.feature_norm) ** 2)
    inner = _critic_sizes(critic, critic_error, critic.coefficient_norm**2)
    if inner.episodes and inner.horizon:
        noise = (score_norm * setting.risk_aversion * setting.reward_limit**2) ** 2 / share
        episodes, horizon = ceiling(720 * noise), _horizon(setting, 288 * noise)
        inner = replace(
            inner, episodes=max(episodes, inner.episodes), horizon=max(horizon, inner.horizon)
        )
    sizes = ActorSizes(
        float(below(1 / (8 * smoothness.gradient))),
        ceiling(64 * smoothness.gradient * setting.transformed_limit / share),
        ceiling(9 * actor_noise(critic, score_norm, sharper=False) / share),
        inner,
    )
    bound = actor_critic_bound(
        mdp,
        policy,
        features,
        risk_aversion,
        iterations=sizes.iterations,
        batch_size=sizes.batch_size,
        critic_error=below(critic_error),
        episodes=inner.episodes,
        horizon=inner.horizon,
    )
    here = Critic(Setting(mdp.floating(), policy, risk_aversion), features)
    own = _critic_sizes(here, critic_error, start_error(here, None))
    needed, is_proved = _needed_by_critic(here, own, float(below(critic_error)), None)
    needed = _enough_for_actor(here.setting, needed, 2 * share / (18 * score_norm**2))
    batch_size, is_batch_proved = _needed_batch_size(here, policy, accuracy / 45, sizes.batch_size)
    enough = replace(sizes, batch_size=batch_size, critic=needed)
    return SamplePlan(sizes, bound, enough, is_proved and is_batch_proved)


def _critic_sizes(critic: Critic, accuracy: Real, start: Real) -> CriticSizes:
    """The printed sizes, rounded up, with M ≥ M_min and enough updates for any accuracy."""
    setting, step_size = critic.setting, float(below(largest_step_size(critic)))
    step, episodes, horizon = real(step_size), None, None
    if setting.result.risk_aversion != 0:
        scale = critic.feature_norm * setting.risk_aversion * setting.reward_limit**2
        noise = (scale / critic.singular_value) ** 2 / accuracy
        episodes, horizon = ceiling(576 * noise), _horizon(setting, 192 * noise)
    batch_size = larger(6 * critic_noise(critic, step) / accuracy, least_batch_size(critic, step))
    updates = 8 * log(larger(24 * start / accuracy, 2)) / (critic.curvature * step)
    return CriticSizes(step_size, ceiling(updates), ceiling(batch_size), episodes, horizon)


def _horizon(setting: Setting, weight: Real) -> int:
    """Enough for weight·γ^(2T) ≤ 1."""
    return ceiling(log(larger(weight, 1)) / (2 * setting.one_minus_discount))


def _needed_by_critic(
    critic: Critic, ample: CriticSizes, accuracy: float, initial_coefficients: Any
) -> tuple[CriticSizes, bool]:
    """The sizes, and whether their error is proved.

    Each count in turn takes a share of the accuracy; then all shrink into what is left.
    """
    result = critic.setting.result
    in_floats = evaluate_one(critic.mdp.floating(), result.policy, result.risk_aversion)
    recursion = CriticRecursion(in_floats, critic.features, initial_coefficients, is_search=True)

    @cache
    def moments(sizes: CriticSizes) -> Moments:
        return recursion.moments(**asdict(sizes), tolerance=_SEARCH_TOLERANCE)

    def error(sizes: CriticSizes) -> float:
        return float(moments(sizes).mean_square_error) + moments(sizes).error_estimate

    def shrunk(sizes: CriticSizes, name: str, allowed: float) -> CriticSizes:
        def changed(count: Any) -> CriticSizes:
            return replace(sizes, **{name: count})

        return changed(_least(lambda n: error(changed(n)) <= allowed, getattr(sizes, name)))

    shares = {"batch_size": 0.4, "horizon": 0.45, "episodes": 0.7, "updates": 1}
    shares = {name: share for name, share in shares.items() if getattr(ample, name)}
    sizes, before = ample, None
    for name, share in shares.items():
        sizes = shrunk(sizes, name, share * accuracy)
    while sizes != before:
        before = sizes
        for name in shares:
            lower = replace(sizes, **{name: _lowered(getattr(sizes, name))})
            if getattr(lower, name) and error(lower) <= accuracy:
                sizes = shrunk(lower, name, accuracy)
    return sizes, moments(sizes).error_bound is not None


def _enough_for_actor(setting: Setting, sizes: CriticSizes, allowed: Real) -> CriticSizes:
    """More of Ĵ's samples, if the actor needs more than the critic does."""
    if not (sizes.episodes and sizes.horizon):
        return sizes

    def fits(episodes: int, horizon: int, share: float) -> bool:
        return bool(exact_estimate_noise(setting, episodes, horizon) < share * allowed)

    horizon = max(sizes.horizon, _least(lambda count: fits(MAX_SIZE, count, 0.5), MAX_SIZE))
    episodes = max(sizes.episodes, _least(lambda count: fits(count, horizon, 1), MAX_SIZE))
    return replace(sizes, episodes=episodes, horizon=horizon)


def _needed_batch_size(
    critic: Critic, policy: SoftmaxPolicy, allowed: float, ample: int
) -> tuple[int, bool]:
    """The least B with E‖v̂ − g‖² ≤ allowed from a state of the critic's chain, and if proved."""
    problem = critic.mdp, policy, critic.features, critic.setting.result.risk_aversion
    direction = actor_direction(*problem)

    @cache
    def moments(size: int) -> Moments:
        return actor_moments(
            *problem,
            batch_size=size,
            first_distribution=critic.stationary,
            tolerance=_SEARCH_TOLERANCE,
        )

    def fits(size: int) -> bool:
        found = moments(size)
        error = found.covariance.trace() + sum((found.mean - direction) ** 2)
        return bool(error + len(direction) * found.error_estimate <= allowed)

    least = _least(fits, ample)
    return least, least == ample or moments(least).error_bound is not None


def _least(fits: Callable[[int], bool], ample: int) -> int:
    """About the least count that fits, as `ample` is taken to. Small counts are cheap to try."""
    low, high = 0, 1
    while high < ample and not fits(high):
        low, high = high, min(max(2 * high, high * isqrt(high)), ample)
    while _lowered(high) > low:
        middle = max(isqrt(low * high), low + 1)
        low, high = (low, middle) if fits(middle) else (middle, high)
    return high


def _lowered(count: int) -> int:
    return count - max(count // 100, 1)
