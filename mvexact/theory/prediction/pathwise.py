"""The error of factored pathwise LSTD on the path that it saw (Eldowa 2021, Algorithm 4.1)."""

from typing import Any

import numpy as np

from mvexact.arithmetic.systems import Array, as_array, show
from mvexact.errors import HypothesisFails, InvalidArgument
from mvexact.model.features import read_features
from mvexact.model.mdp import MDP
from mvexact.theory.prediction.factored import mean_reward_terms, share_of, value_terms
from mvexact.theory.prediction.projection import (
    distance_to_span,
    independent_columns,
    smallest_positive_eigenvalue,
)
from mvexact.theory.reals import Real, below, log, public_bound, real, root
from mvexact.theory.records import SOUND, Bound
from mvexact.theory.setting import Setting


@public_bound
def pathwise_lstd_bound(
    mdp: MDP,
    policy: Any,
    features: Any,
    risk_aversion: Any = 0,
    *,
    states: Any,
    episodes: int,
    horizon: int,
    failure_probability: Any,
    sharper: bool = False,
) -> Bound:
    """Theorem 4.2, corrected. If ‖·‖ averages over the path, then except with probability δ,

        ‖V^λ − V̂^λ‖ ≤ [(1 + 2λRmax) ‖V − Π̂V‖ + λ‖M − Π̂M‖]/√(1 − γ²)
                    + (1 + 3λRmax) Rmax B/(1 − γ)² · √(K/v_N) · γ (√(8 ln(8K/δ)/N) + 1/N)
                    + 4λRmax²/(1 − γ) · (u + √(60/(δL))).

    B bounds the K features, and v_N is the least positive eigenvalue of their Gram matrix on the
    path. The state must fix the reward. The sharper form takes any policy and rewards: it ends the
    second line with c √(2 ln(6K/δ)/N) + γ/N, where c is γ if the state fixes the reward and else 1,
    and has the sharper form of `factored_error_bound` in the third.

    Parameters
    ----------
    $mdp
    $policy
    $features
    $risk_aversion
    states : array_like
        The positions s_1..s_N of one path, which restarts only on termination.
    $episodes
    $horizon
    $failure_probability
    $sharper

    Returns
    -------
    $bound
    """
    setting = Setting(mdp, policy, risk_aversion)
    columns, counts = read_features(mdp, features), _count_visits(mdp, states)
    chance = setting.read_failure_probability(failure_probability)
    share = real(share_of(chance, sharper))
    basis = independent_columns(mdp, features, counts)
    noise = _estimation_error(setting, columns, basis.shape[1], counts, share, sharper)
    amplification = 1 / root(setting.one_minus_discount * (1 + setting.discount))
    distances = (
        setting.note(
            f"‖{symbol} − Π̂{symbol}‖",
            distance_to_span(setting.truth(name), basis, counts),
            SOUND,
        )
        for symbol, name in (("V", "value"), ("M", "second_moment_value"))
    )
    R = setting.reward_limit
    terms = {
        "approximation": amplification * sum(value_terms(setting, *distances).values()),
        "estimation": noise * sum(value_terms(setting, R, R * R).values()),
        **mean_reward_terms(setting, episodes, horizon, share, sharper),
    }
    source = "Theorem 4.2" if sharper else "Theorem 4.2, corrected"
    return setting.bound("‖V^λ − V̂^λ‖_N", source, terms, sharper, chance)


def _estimation_error(
    setting: Setting, features: Array, rank: int, counts: Array, share: Real, sharper: bool
) -> Real:
    """The part of ξ_v(share) that sampling causes, for rewards of size 1."""
    gamma, K, N = setting.discount, features.shape[1], int(counts.sum())
    varying = _state_with_varying_reward(setting)
    if varying is not None and not sharper:
        raise HypothesisFails(
            f"the hypothesis that the state fixes the reward fails: state "
            f"{show(setting.mdp.states[varying])} can pay different rewards under this policy, and "
            "the bound is then false. Pass sharper=True, which holds for any policy and rewards."
        )
    if not (features[counts != 0] != 0).any():
        return real(0)  # the estimate is 0, and so is the projection of its noise
    size = setting.note("B", real(abs(features).max()))
    eigenvalue = smallest_positive_eigenvalue(features, rank, counts)
    setting.note("v_N", eigenvalue, SOUND, rounded=below)
    span = 2 * gamma if not sharper else gamma if varying is None else 1
    deviation = span * root(2 * log(2 * K / share) / N) + gamma / N
    return size / setting.one_minus_discount**2 * root(K / eigenvalue) * deviation


def _state_with_varying_reward(setting: Setting) -> int | None:
    table = setting.mdp.table
    states, rewards = (table.pairs // table.shape[1])[setting.taken], table.reward[setting.taken]
    differs = (states[1:] == states[:-1]) & (rewards[1:] != rewards[:-1])
    return int(states[differs.argmax()]) if differs.any() else None


def _count_visits(mdp: MDP, states: Any) -> Array:
    path = as_array(states, "states")
    is_path = path.ndim == 1 and len(path) and path.dtype.kind in "iu"
    if not is_path or path.min() < 0 or path.max() >= mdp.n_states:
        raise InvalidArgument(
            f"states is {show(states)}; give one path as a list of positions from 0 to "
            f"{mdp.n_states - 1}, such as sample(mdp, policy, steps=1000).states."
        )
    return np.bincount(path.astype(np.intp), minlength=mdp.n_states)
