"""Bounds on the factored estimate V̂^λ = (1 + 2λĴ) V̂ − λM̂ − λĴ²/(1 − γ) (Eldowa 2021, chapter 4).

‖x‖² is Σ w(s) x(s)², for any probability weights w; `state_weights` defaults to those of TD.
"""

from collections.abc import Callable
from typing import Any, TypeAlias

from mvexact.arithmetic.systems import Scalar, show
from mvexact.errors import HypothesisFails, InvalidArgument
from mvexact.model.mdp import MDP
from mvexact.theory.arguments import read_vector
from mvexact.theory.prediction.mean_reward import square_terms
from mvexact.theory.reals import Real, above, norm, public_bound, real, reals
from mvexact.theory.records import SOUND, Bound, Constant
from mvexact.theory.setting import Setting, normalised

ErrorBound: TypeAlias = Callable[[Scalar], Bound | Scalar] | Bound | Scalar
"""ξ(δ), which an error exceeds with probability at most δ; or a number that it never exceeds."""


@public_bound
def decomposition_bound(
    mdp: MDP,
    policy: Any = None,
    risk_aversion: Any = 0,
    *,
    mean_reward: Any,
    value: Any,
    second_moment_value: Any,
    state_weights: Any = None,
) -> Bound:
    """(4.3): ‖V^λ − V̂^λ‖ ≤ ‖V − V̂‖ + 2λ‖JV − ĴV̂‖ + λ‖M − M̂‖ + λ|J² − Ĵ²|/(1 − γ).

    Parameters
    ----------
    $mdp
    $policy
    $risk_aversion
    $mean_reward
    $value
    second_moment_value : array_like
        (S,): any estimate of M.
    $state_weights

    Returns
    -------
    $bound
    """
    setting = Setting(mdp, policy, risk_aversion)
    weights, aversion = normalised(setting.read_weights(state_weights)), setting.risk_aversion
    J, V, M = map(setting.truth, ("mean_reward", "value", "second_moment_value"))
    J_hat = setting.read_number(mean_reward, "mean_reward")
    V_hat = reals(read_vector(setting.result, value, "value"))
    M_hat = reals(read_vector(setting.result, second_moment_value, "second_moment_value"))
    terms = {
        "value": norm(V - V_hat, weights),
        "cross term": 2 * aversion * norm(V * J - V_hat * J_hat, weights),
        "second moment": aversion * norm(M - M_hat, weights),
        "squared mean reward": aversion * abs(J * J - J_hat * J_hat) / setting.one_minus_discount,
    }
    return setting.bound("‖V^λ − V̂^λ‖", "(4.3)", terms)


@public_bound
def cross_term_bound(
    mdp: MDP, policy: Any = None, *, mean_reward: Any, value: Any, state_weights: Any = None
) -> Bound:
    """Lemma 4.1: ‖JV − ĴV̂‖ ≤ Rmax (|J − Ĵ|/(1 − γ) + ‖V − V̂‖), if |Ĵ| ≤ Rmax.

    The printed hypothesis ‖V̂‖ ≤ Rmax/(1 − γ) is not needed, and is not asked for.

    Parameters
    ----------
    $mdp
    $policy
    $mean_reward
    $value
    $state_weights

    Returns
    -------
    $bound
    """
    setting = Setting(mdp, policy)
    R, J_hat = setting.reward_limit, setting.read_number(mean_reward, "mean_reward")
    if abs(J_hat) > R:
        raise HypothesisFails(
            f"the hypothesis |Ĵ| ≤ Rmax fails: mean_reward is {show(mean_reward)} and Rmax is "
            f"{show(above(R))}. Clip it to that range, which can only bring it nearer to J."
        )
    errors = setting.truth("value") - reals(read_vector(setting.result, value, "value"))
    terms = {
        "mean reward": R * abs(setting.truth("mean_reward") - J_hat) / setting.one_minus_discount,
        "value": R * norm(errors, normalised(setting.read_weights(state_weights))),
    }
    return setting.bound("‖JV − ĴV̂‖", "Lemma 4.1", terms)


@public_bound
def factored_error_bound(
    mdp: MDP,
    policy: Any = None,
    risk_aversion: Any = 0,
    *,
    value_error: ErrorBound,
    second_moment_error: ErrorBound,
    episodes: int,
    horizon: int,
    failure_probability: Any,
    sharper: bool = False,
) -> Bound:
    """Theorem 4.1: except with probability δ,

        ‖V^λ − V̂^λ‖ ≤ (1 + 2λRmax) ξ_v(δ/4) + λ ξ_m(δ/4) + 4λRmax²/(1 − γ) · (u + √(60/(δL))).

    The three estimates may share their data. The sharper form splits δ in three, and has
    (1 − u) √(2 ln(6/δ)/L) for the root.

    Parameters
    ----------
    $mdp
    $policy
    $risk_aversion
    value_error, second_moment_error : number, Bound or callable
        ξ_v and ξ_m, which bound ‖V − V̂‖ and ‖M − M̂‖. A callable gets the failure probability.
    $episodes
    $horizon
    $failure_probability
    $sharper

    Returns
    -------
    $bound
    """
    setting = Setting(mdp, policy, risk_aversion)
    chance = setting.read_failure_probability(failure_probability)
    share = share_of(chance, sharper)
    terms = {
        **value_terms(
            setting,
            _read_error(setting, value_error, "value_error", "ξ_v", share),
            _read_error(setting, second_moment_error, "second_moment_error", "ξ_m", share),
        ),
        **mean_reward_terms(setting, episodes, horizon, real(share), sharper),
    }
    return setting.bound("‖V^λ − V̂^λ‖", "Theorem 4.1", terms, sharper, chance)


def share_of(chance: Scalar, sharper: bool) -> Scalar:
    """Each event's share of δ. The sharper form bounds Ĵ and Ĵ² on one event."""
    return chance / (3 if sharper else 4)


def value_terms(setting: Setting, value_error: Real, second_moment_error: Real) -> dict[str, Real]:
    """What errors in V̂ and M̂ cost V̂^λ."""
    return {
        "value": (1 + 2 * setting.risk_aversion * setting.reward_limit) * value_error,
        "second moment": setting.risk_aversion * second_moment_error,
    }


def mean_reward_terms(
    setting: Setting, episodes: int, horizon: int, share: Real, sharper: bool
) -> dict[str, Real]:
    """What the error in Ĵ costs V̂^λ: as much through the cross term as through Ĵ²."""
    terms = square_terms(setting, episodes, horizon, share, sharper)
    factor = 2 * setting.risk_aversion / setting.one_minus_discount
    return {f"Ĵ's {name}": factor * term for name, term in terms.items()}


def _read_error(setting: Setting, error: ErrorBound, name: str, symbol: str, share: Scalar) -> Real:
    given = error(share) if callable(error) else error
    certainty = SOUND
    if isinstance(given, Bound):
        if given.failure_probability > share:
            raise HypothesisFails(
                f"Assumption 4.1 fails: {name} may be wrong with probability "
                f"{show(given.failure_probability)}, but its share is {show(share)}. "
                "Pass a function of the failure probability."
            )
        certainty, given = given.certainty, given.value
    number = setting.mdp.system.scalar(given, name, literal=True)
    if number < 0:
        raise InvalidArgument(f"{name} is {show(given)}; a bound on a norm is not negative.")
    number = given if isinstance(given, float) else number
    setting.constants[symbol] = Constant(number, certainty, "as given")
    return real(number)
