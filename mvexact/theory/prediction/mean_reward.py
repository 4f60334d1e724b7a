"""Bounds on the Monte-Carlo estimate Ĵ of the mean reward (Eldowa 2021, Algorithm 3.1).

Ĵ is the mean over L = `episodes` episodes of G = (1 − γ) Σ_{t<T} γᵗR_t, with T = `horizon`. Below,
u = γ^T and δ = `failure_probability`. The policy matters only through Rmax, so with no policy a
bound holds for all of them. `sharper` forms use |G| ≤ (1 − u) Rmax, and are never larger.
"""

from typing import Any

from mvexact.arithmetic.systems import show
from mvexact.errors import InvalidArgument
from mvexact.model.mdp import MDP
from mvexact.model.validation import read_count
from mvexact.theory.reals import Real, above, log, public_bound, real, root
from mvexact.theory.records import Bound
from mvexact.theory.sampling.mean_reward import mean_reward_moments
from mvexact.theory.setting import Setting


@public_bound
def episode_moment_bound(
    mdp: MDP, policy: Any = None, *, order: int, horizon: int, sharper: bool = False
) -> Bound:
    """Lemma 4.2: G's central moments obey ζ2 ≤ Rmax², |ζ3| ≤ (4√3/9) Rmax³ and ζ4 ≤ (4/3) Rmax⁴.

    The sharper form, which is attained, has (1 − u) Rmax for Rmax.

    Parameters
    ----------
    $mdp
    $policy
    order : int
        2, 3 or 4.
    $horizon
    $sharper

    Returns
    -------
    $bound
    """
    setting = Setting(mdp, policy)
    order = read_count(order, "order", least=2)
    if order > 4:
        raise InvalidArgument(f"order is {show(order)}; the bound is known for 2, 3 and 4.")
    R, u = setting.reward_limit, setting.tail(horizon)
    largest = (1 - u) * R if sharper else R
    factor: Real = {2: 1, 3: 4 * root(3) / 9, 4: real(4) / 3}[order]
    return setting.bound(f"|ζ{order}|", "Lemma 4.2", {"range": factor * largest**order}, sharper)


@public_bound
def mean_reward_bias_bound(mdp: MDP, policy: Any = None, *, horizon: int) -> Bound:
    """Lemma 4.3: |J − EĴ| ≤ u Rmax.

    Parameters
    ----------
    $mdp
    $policy
    $horizon

    Returns
    -------
    $bound

    Examples
    --------
    >>> mean_reward_bias_bound(MDP([[[1]]], [2], discount="1/2"), horizon=4).value
    Fraction(1, 8)
    """
    setting = Setting(mdp, policy)
    terms = {"truncation": setting.reward_limit * setting.tail(horizon)}
    return setting.bound("|J − EĴ|", "Lemma 4.3", terms)


@public_bound
def mean_reward_error_bound(
    mdp: MDP,
    policy: Any = None,
    *,
    episodes: int,
    horizon: int,
    failure_probability: Any,
    sharper: bool = False,
) -> Bound:
    """Proposition 4.1: |J − Ĵ| ≤ Rmax (u + √(2 ln(2/δ)/L)), except with probability δ.

    The sharper form has a factor 1 − u before the root.

    Parameters
    ----------
    $mdp
    $policy
    $episodes
    $horizon
    $failure_probability
    $sharper

    Returns
    -------
    $bound
    """
    setting = Setting(mdp, policy)
    chance = setting.read_failure_probability(failure_probability)
    terms = hoeffding_terms(setting, episodes, horizon, real(chance), sharper)
    return setting.bound("|J − Ĵ|", "Proposition 4.1", terms, sharper, chance)


@public_bound
def square_bias_bound(
    mdp: MDP, policy: Any = None, *, episodes: int, horizon: int, sharper: bool = False
) -> Bound:
    """Lemma 4.4: |J² − EĴ²| ≤ Rmax² (2u + 1/L).

    The sharper form is the wider side of −2u(1 − u) − (1 − u)²/L ≤ (J² − EĴ²)/Rmax² ≤ u(2 − u).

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
    R, u, L = setting.reward_limit, setting.tail(horizon), read_count(episodes, "episodes")
    if not sharper:
        shares: dict[str, Real] = {"truncation": 2 * u, "sampling": real(1) / L}
    else:
        too_large = {"truncation": 2 * u * (1 - u), "sampling": (1 - u) * (1 - u) / L}
        too_small = {"truncation": u * (2 - u)}
        shares = max(too_large, too_small, key=lambda side: above(sum(side.values())))
    terms = {name: R * R * share for name, share in shares.items()}
    return setting.bound("|J² − EĴ²|", "Lemma 4.4", terms, sharper)


@public_bound
def square_variance_expansion(
    mdp: MDP, policy: Any = None, *, episodes: int, horizon: int
) -> Bound:
    """Lemma 4.5: Var(Ĵ²) = 4Ḡ²ζ2/L + (2ζ2² + 4Ḡζ3)/L² + (ζ4 − 3ζ2²)/L³, with Ḡ = EĴ.

    This is an identity for the given policy, so on an exact model the value is the variance itself.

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
    setting, L = Setting(mdp, policy), read_count(episodes, "episodes")
    moments = mean_reward_moments(mdp, policy, episodes=L, horizon=horizon)
    G = setting.note_moment("Ḡ", moments.mean, 1)
    z2, z3, z4 = (setting.note_moment(f"ζ{k}", moments.episode_moments[k], k) for k in (2, 3, 4))
    terms = {
        "in 1/L": 4 * G * G * z2 / L,
        "in 1/L²": (2 * z2 * z2 + 4 * G * z3) / L**2,
        "in 1/L³": (z4 - 3 * z2 * z2) / L**3,
    }
    return setting.bound("Var(Ĵ²)", "Lemma 4.5", terms)


@public_bound
def square_variance_bound(
    mdp: MDP, policy: Any = None, *, episodes: int, sharper: bool = False
) -> Bound:
    """Var(Ĵ²) ≤ 15 Rmax⁴/L; the sharper form has 4, as squaring is 2Rmax-Lipschitz.

    Parameters
    ----------
    $mdp
    $policy
    $episodes
    $sharper

    Returns
    -------
    $bound
    """
    setting = Setting(mdp, policy)
    spread = (4 if sharper else 15) * setting.reward_limit**4 / read_count(episodes, "episodes")
    return setting.bound("Var(Ĵ²)", "proof of Proposition 4.2", {"sampling": spread}, sharper)


@public_bound
def square_error_bound(
    mdp: MDP,
    policy: Any = None,
    *,
    episodes: int,
    horizon: int,
    failure_probability: Any,
    sharper: bool = False,
) -> Bound:
    """Proposition 4.2: |J² − Ĵ²| ≤ 2Rmax² (u + √(15/(δL))), except with probability δ.

    That says nothing unless L > 60/δ. The sharper form is 2Rmax times that of |J − Ĵ|.

    Parameters
    ----------
    $mdp
    $policy
    $episodes
    $horizon
    $failure_probability
    $sharper

    Returns
    -------
    $bound
    """
    setting = Setting(mdp, policy)
    chance = setting.read_failure_probability(failure_probability)
    terms = square_terms(setting, episodes, horizon, real(chance), sharper)
    return setting.bound("|J² − Ĵ²|", "Proposition 4.2", terms, sharper, chance)


def hoeffding_terms(
    setting: Setting, episodes: int, horizon: int, chance: Real, sharper: bool
) -> dict[str, Real]:
    R, u = setting.reward_limit, setting.tail(horizon)
    spread = root(2 * log(2 / chance) / read_count(episodes, "episodes"))
    return {"truncation": R * u, "sampling": R * (1 - u if sharper else 1) * spread}


def square_terms(
    setting: Setting, episodes: int, horizon: int, chance: Real, sharper: bool
) -> dict[str, Real]:
    R = setting.reward_limit
    terms = hoeffding_terms(setting, episodes, horizon, chance, sharper)
    if not sharper:
        terms["sampling"] = R * root(15 / (chance * read_count(episodes, "episodes")))
    return {name: 2 * R * term for name, term in terms.items()}
