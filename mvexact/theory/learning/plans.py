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
from mvexact.theory.learning import actor
from mvexact.theory.learning.constants import Critic, UniformCritic, transformed_limit
from mvexact.theory.learning.critic import (
    batch_noise,
    critic_bound,
    largest_step_size,
    least_batch_size,
    start_error,
)
from mvexact.theory.learning.smoothness import smoothness_of
from mvexact.theory.prediction.reals import Real, above, log, precisely, real
from mvexact.theory.prediction.setting import Setting
from mvexact.theory.records import Bound
from mvexact.theory.sampling.actor import actor_direction, actor_moments
from mvexact.theory.sampling.arguments import MAX_SIZE, evaluate_one
from mvexact.theory.sampling.critic import CriticRecursion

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
class Plan(Generic[Sizes]):
    """The corollary's sizes with the theorem's bound at them, and the sizes that really suffice."""

    prescribed: Sizes
    bound: Bound
    needed: Sizes

    def __repr__(self) -> str:
        rows = (("prescribed", self.prescribed), ("needed", self.needed))
        return "\n".join(
            f"{name:<10}  {Decimal(sizes.samples):.3g} samples: {sizes}" for name, sizes in rows
        )


@precisely
def plan_critic(
    mdp: MDP,
    policy: Any,
    features: Any,
    risk_aversion: Any = 0,
    *,
    accuracy: Any,
    initial_coefficients: Any = None,
) -> Plan[CriticSizes]:
    """Corollary 5.1.1: sizes for E‖ω − ω*‖² ≤ `accuracy`, at the largest step size that it allows.

    `needed` meets the accuracy by `td_moments` at that step size, and misses it if any one count
    is lowered by 1%, or by 1 if that is more.
    """
    critic = Critic(Setting(mdp, policy, risk_aversion), features)
    accuracy = read_positive(accuracy, "accuracy")
    sizes = _critic_sizes(critic, real(accuracy), start_error(critic, initial_coefficients))
    options = asdict(sizes) | {"initial_coefficients": initial_coefficients}
    bound = critic_bound(mdp, policy, features, risk_aversion, **options)
    return Plan(sizes, bound, _needed_by_critic(critic, sizes, accuracy, initial_coefficients))


@precisely
def plan_actor_critic(
    mdp: MDP, policy: SoftmaxPolicy, features: Any, risk_aversion: Any = 0, *, accuracy: Any
) -> Plan[ActorSizes]:
    """Corollary 5.2.1: sizes for E‖∇η‖² ≤ `accuracy` + 36Cψ²ξ_appr, each critic starting from 0.

    The corollary gives a fifth of the accuracy to each source of error. `needed` has the sizes at
    which the exact errors, at this policy, fit those same shares. No exact recursion follows θ, so
    it keeps the prescribed iterations and step size.
    """
    smoothness = smoothness_of(mdp, policy, risk_aversion, sharper=False)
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
        episodes, horizon = _count(720 * noise), _horizon(setting, 288 * noise)
        inner = replace(
            inner, episodes=max(episodes, inner.episodes), horizon=max(horizon, inner.horizon)
        )
    sizes = ActorSizes(
        _below(1 / (8 * smoothness.gradient)),
        _count(64 * smoothness.gradient * transformed_limit(setting) / share),
        _count(9 * actor.batch_noise(critic, score_norm, sharper=False) / share),
        inner,
    )
    bound = actor.actor_critic_bound(
        mdp,
        policy,
        features,
        risk_aversion,
        iterations=sizes.iterations,
        batch_size=sizes.batch_size,
        critic_error=_below(critic_error),
        episodes=inner.episodes,
        horizon=inner.horizon,
    )
    here = Critic(Setting(mdp.floating(), policy, risk_aversion), features)
    own = _critic_sizes(here, critic_error, start_error(here, None))
    needed = _needed_by_critic(here, own, float(critic_error), None)
    needed = _enough_for_actor(here.setting, needed, 2 * share / (18 * score_norm**2))
    batch_size = _needed_batch_size(here, policy, accuracy / 45, sizes.batch_size)
    return Plan(sizes, bound, replace(sizes, batch_size=batch_size, critic=needed))


def _critic_sizes(critic: Critic, accuracy: Real, start: Real) -> CriticSizes:
    """The printed sizes, rounded up, with M ≥ M_min and enough updates for any accuracy."""
    setting, step_size = critic.setting, _below(largest_step_size(critic))
    step, episodes, horizon = real(step_size), None, None
    if setting.result.risk_aversion != 0:
        lever = critic.feature_norm * setting.risk_aversion * setting.reward_limit**2
        noise = (lever / critic.singular_value) ** 2 / accuracy
        episodes, horizon = _count(576 * noise), _horizon(setting, 192 * noise)
    batch_size = (6 * batch_noise(critic, step) / accuracy).max(least_batch_size(critic, step))
    updates = 8 * log((24 * start / accuracy).max(2)) / (critic.curvature * step)
    return CriticSizes(step_size, _count(updates), _count(batch_size), episodes, horizon)


def _horizon(setting: Setting, weight: Real) -> int:
    """Enough for weight·γ^(2T) ≤ 1."""
    return _count(log(weight.max(1)) / (2 * setting.slack))


def _count(least: Real) -> int:
    return max(int(least.upper().ceil().unique_fmpz()), 1)


def _below(number: Real) -> float:
    return -float(above(-number))


def _needed_by_critic(
    critic: Critic, ample: CriticSizes, accuracy: float, initial_coefficients: Any
) -> CriticSizes:
    """Each count in turn takes a share of the accuracy; then all shrink into what is left."""
    result = critic.setting.result
    in_floats = evaluate_one(critic.mdp.floating(), result.policy, result.risk_aversion)
    recursion = CriticRecursion(in_floats, critic.features, initial_coefficients, is_search=True)

    @cache
    def error(sizes: CriticSizes) -> float:
        moments = recursion.moments(**asdict(sizes), tolerance=_SEARCH_TOLERANCE)
        return float(moments.mean_square_error)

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
    return sizes


def _enough_for_actor(setting: Setting, sizes: CriticSizes, allowed: Real) -> CriticSizes:
    """More of Ĵ's samples, if the actor needs more than the critic does."""
    if not (sizes.episodes and sizes.horizon):
        return sizes

    def fits(episodes: int, horizon: int, share: float) -> bool:
        return bool(actor.exact_estimate_noise(setting, episodes, horizon) < share * allowed)

    endless = MAX_SIZE
    horizon = max(sizes.horizon, _least(lambda count: fits(endless, count, 0.5), endless))
    episodes = max(sizes.episodes, _least(lambda count: fits(count, horizon, 1), endless))
    return replace(sizes, episodes=episodes, horizon=horizon)


def _needed_batch_size(critic: Critic, policy: SoftmaxPolicy, allowed: float, ample: int) -> int:
    """The least B with E‖v̂ − g‖² ≤ allowed, from a state of the critic's chain."""
    problem = critic.mdp, policy, critic.features, critic.setting.result.risk_aversion
    direction = actor_direction(*problem)

    def fits(batch_size: int) -> bool:
        moments = actor_moments(
            *problem,
            batch_size=batch_size,
            first_distribution=critic.stationary,
            tolerance=_SEARCH_TOLERANCE,
        )
        return bool(moments.covariance.trace() + sum((moments.mean - direction) ** 2) <= allowed)

    return _least(fits, ample)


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
