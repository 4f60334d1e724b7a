"""How smooth the objective is in a softmax's parameters (Eldowa 2021, appendix B, Proposition 5.3).

With D the largest distance between the features of two actions of one state, Cψ = D, Lψ = D²/4 and
Cπ = D/4. The source's C_d is false for κ < 1, so C_d = Cπ/(1 − γ), which needs no mixing.
"""

from typing import Any

from mvexact.model.mdp import MDP
from mvexact.model.softmax import SoftmaxPolicy
from mvexact.model.validation import read_choice, read_coefficients, read_positive
from mvexact.solvers.derivatives import gradient
from mvexact.theory.learning.constants import Smoothness
from mvexact.theory.prediction.reals import public_bound, real, reals
from mvexact.theory.prediction.setting import Setting, promised_error
from mvexact.theory.records import Bound
from mvexact.theory.sampling.arguments import evaluate_softmax

_LEMMAS = {
    "occupancy": ("TV(dπ, d'π')", "Lemma B.1", "occupancy_terms"),
    "mean_reward": ("|J − J'|", "Lemma B.2", "mean_reward_terms"),
    "transformed_action_value": ("max |Q^λ − Q^λ'|", "Lemma B.3", "action_value_terms"),
    "gradient": ("‖∇η − ∇η'‖", "Lemma B.4", "gradient_terms"),
}


def smoothness_of(mdp: MDP, policy: SoftmaxPolicy, risk_aversion: Any, sharper: bool) -> Smoothness:
    """For the whole class of the softmax, whatever its parameters."""
    setting = Setting(mdp, None, risk_aversion)
    evaluate_softmax(mdp, policy, risk_aversion)
    return Smoothness(setting, mdp.system.convert(policy.features, "features"), sharper)


@public_bound
def lipschitz_bound(
    mdp: MDP,
    policy: SoftmaxPolicy,
    risk_aversion: Any = 0,
    *,
    quantity: str = "gradient",
    sharper: bool = False,
) -> Bound:
    """Lemmas B.1 to B.4: C_d, L_J, L_Q or L_η, for all parameters of the softmax.

    The sharper L_J is C_d times the range of the rewards, and the sharper L_Q leaves the first
    step out.

    Parameters
    ----------
    $mdp
    $softmax
    $risk_aversion
    quantity : str
        "occupancy", "mean_reward", "transformed_action_value" or "gradient".
    $sharper

    Returns
    -------
    $bound
    """
    change, source, terms = _LEMMAS[read_choice(quantity, "quantity", list(_LEMMAS))]
    smoothness = smoothness_of(mdp, policy, risk_aversion, sharper)
    is_sharper = sharper and quantity != "occupancy"
    return smoothness.setting.bound(
        f"{change}/‖θ − θ'‖", source, getattr(smoothness, terms), is_sharper
    )


@public_bound
def ascent_bound(
    mdp: MDP,
    policy: SoftmaxPolicy,
    risk_aversion: Any = 0,
    *,
    step_size: Any,
    direction: Any,
    sharper: bool = False,
) -> Bound:
    """Proposition 5.3: the most that η can fall on a step αv. A negative value is a sure gain.

        η(θ) − η(θ + αv) ≤ −(α/2 − 2L_η α²)‖∇η‖² + (α/2 + 2L_η α²)‖v − ∇η‖²

    The sharper form is −α v·∇η + L_η α²‖v‖²/2, with the sharper L_η.

    Parameters
    ----------
    $mdp
    $softmax
    $risk_aversion
    $step_size
    direction : array_like
        v, with one entry for each parameter of the policy.
    $sharper

    Returns
    -------
    $bound
    """
    smoothness = smoothness_of(mdp, policy, risk_aversion, sharper)
    read_positive(step_size, "step_size")
    step = smoothness.setting.read_number(step_size, "step_size")
    v = reals(read_coefficients(direction, (len(policy.parameters),), "direction", mdp.system))
    stored = gradient(mdp, policy, risk_aversion)
    size = smoothness.setting.largest_value * real(float(abs(policy.features).max()))
    slope = reals(stored, promised_error(stored, 2 * size))
    curve = smoothness.gradient * step * step
    if sharper:
        terms = {"slope": -step * (v @ slope), "curvature": curve * (v @ v) / real(2)}
    else:
        terms = {
            "gradient": (2 * curve - step / 2) * (slope @ slope),
            "error of the direction": (2 * curve + step / 2) * ((v - slope) @ (v - slope)),
        }
    return smoothness.setting.bound("η(θ) − η(θ + αv)", "Proposition 5.3", terms, sharper)
