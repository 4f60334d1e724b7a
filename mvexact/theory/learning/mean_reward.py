"""Mean-square bounds on the Monte-Carlo estimate Ĵ (Eldowa 2021, Propositions 5.1 and 5.2).

Ĵ averages L = `episodes` episodes of T = `horizon` steps, and u = γ^T.
"""

from typing import Any

from mvexact.model.mdp import MDP
from mvexact.model.validation import read_count
from mvexact.theory.arguments import is_estimated
from mvexact.theory.reals import Real, public_bound, real
from mvexact.theory.records import SOUND, Bound
from mvexact.theory.sampling.mean_reward import mean_reward_moments
from mvexact.theory.setting import Setting


@public_bound
def mean_reward_mse_bound(
    mdp: MDP, policy: Any = None, *, episodes: int, horizon: int, sharper: bool = False
) -> Bound:
    """Proposition 5.1: E(Ĵ − J)² ≤ Rmax² (u² + 1/L). The sharper form has (1 − u)²/L.

    Parameters
    ----------
    $mdp
    $policy
    $episodes
    $horizon
    $sharper

    Returns
    -------
    $bound

    Examples
    --------
    >>> mean_reward_mse_bound(MDP([[[1]]], [2], discount="1/2"), episodes=8, horizon=2).value
    Fraction(3, 4)
    """
    setting = Setting(mdp, policy)
    terms = _error_terms(setting, episodes, horizon, sharper)
    return setting.bound("E(Ĵ − J)²", "Proposition 5.1", terms, sharper)


@public_bound
def square_mse_bound(
    mdp: MDP, policy: Any = None, *, episodes: int, horizon: int, sharper: bool = False
) -> Bound:
    """Proposition 5.2: E(Ĵ² − J²)² ≤ Rmax⁴ (4u² + 4/L + 7/L² + 5/L³).

    The sharper form is 4Rmax² times the sharper Proposition 5.1, as |Ĵ + J| ≤ 2Rmax.

    Parameters
    ----------
    $mdp
    $policy
    $episodes
    $horizon
    $sharper

    Returns
    -------
    $bound
    """
    setting = Setting(mdp, policy)
    terms = _square_terms(setting, episodes, horizon, sharper)
    return setting.bound("E(Ĵ² − J²)²", "Proposition 5.2", terms, sharper)


@public_bound
def square_mse_moment_bound(mdp: MDP, policy: Any = None, *, episodes: int, horizon: int) -> Bound:
    """Proposition 5.2 in terms of one episode's central moments ζ:

    E(Ĵ² − J²)² ≤ 4Rmax⁴u² + 4Rmax²ζ2/L + (3ζ2² + 4Rmax|ζ3|)/L² + (ζ4 − 3ζ2²)/L³.

    Parameters
    ----------
    $mdp
    $policy
    $episodes
    $horizon

    Returns
    -------
    $bound
    """
    setting = Setting(mdp, policy)
    R, u, L = setting.reward_limit, setting.tail(horizon), read_count(episodes, "episodes")
    moments = mean_reward_moments(mdp, policy, episodes=L, horizon=horizon).episode_moments
    z2, z3, z4 = (setting.note_moment(f"ζ{order}", moments[order], order) for order in (2, 3, 4))
    terms = {
        "truncation": 4 * R**4 * u * u,
        "in 1/L": 4 * R * R * z2 / L,
        "in 1/L²": (3 * z2 * z2 + 4 * R * abs(z3)) / L**2,
        "in 1/L³": (z4 - 3 * z2 * z2) / L**3,
    }
    return setting.bound("E(Ĵ² − J²)²", "Proposition 5.2", terms)


def estimate_noise(setting: Setting, episodes: Any, horizon: Any, sharper: bool) -> Real:
    """ξ_J ≥ E‖b(Ĵ) − b(J)‖²/Cφ². It is 0 if J is known or plays no part."""
    if not _estimate_matters(setting, episodes, horizon):
        return real(0)
    error = sum(_error_terms(setting, episodes, horizon, sharper).values())
    square_error = sum(_square_terms(setting, episodes, horizon, sharper).values())
    return setting.note("ξ_J", _noise(setting, error, square_error), SOUND)


def exact_estimate_noise(setting: Setting, episodes: Any, horizon: Any) -> Real:
    """ξ_J with the true moments of Ĵ in place of their bounds."""
    if not _estimate_matters(setting, episodes, horizon):
        return real(0)
    moments = mean_reward_moments(
        setting.mdp, setting.result.policy, episodes=episodes, horizon=horizon
    )
    error = setting.note_moment("E(Ĵ − J)²", moments.mean_square_error, 2)
    return _noise(setting, error, setting.note_moment("E(Ĵ² − J²)²", moments.square_error, 4))


def _estimate_matters(setting: Setting, episodes: Any, horizon: Any) -> bool:
    return is_estimated(episodes, horizon) and setting.result.risk_aversion != 0


def _noise(setting: Setting, error: Real, square_error: Real) -> Real:
    return 2 * setting.risk_aversion**2 * (4 * setting.reward_limit**2 * error + square_error)


def _error_terms(setting: Setting, episodes: int, horizon: int, sharper: bool) -> dict[str, Real]:
    R, u, L = setting.reward_limit, setting.tail(horizon), read_count(episodes, "episodes")
    largest = (1 - u) * R if sharper else R
    return {"truncation": R * R * u * u, "sampling": largest * largest / L}


def _square_terms(setting: Setting, episodes: int, horizon: int, sharper: bool) -> dict[str, Real]:
    R, L = setting.reward_limit, read_count(episodes, "episodes")
    errors = _error_terms(setting, episodes, horizon, sharper)
    terms = {name: 4 * R * R * term for name, term in errors.items()}
    if not sharper:
        terms["higher orders"] = R**4 * (7 * L + 5) / L**3
    return terms
