"""How smooth the objective is in a softmax's parameters (Eldowa 2021, appendix B, Proposition 5.3).

With D the largest distance between the features of two actions of one state, Cψ = D, Lψ = D²/4 and
Cπ = D/4. The source's C_d is false for κ < 1, so C_d = Cπ/(1 − γ), which needs no mixing.
"""

from typing import Any

from mvexact.arithmetic.systems import Array, System
from mvexact.core.process import Process
from mvexact.lazy import lazy
from mvexact.model.mdp import MDP
from mvexact.model.softmax import SoftmaxPolicy
from mvexact.model.validation import read_choice, read_coefficients, read_positive
from mvexact.solvers.derivatives import gradient
from mvexact.theory.arguments import evaluate_softmax
from mvexact.theory.reals import Real, public_bound, real, reals
from mvexact.theory.records import SOUND, Bound
from mvexact.theory.setting import Setting, promised_error
from mvexact.theory.spectra import largest_norm

_LEMMAS = {
    "occupancy": ("TV(dπ, d'π')", "Lemma B.1", "occupancy_terms"),
    "mean_reward": ("|J − J'|", "Lemma B.2", "mean_reward_terms"),
    "transformed_action_value": ("max |Q^λ − Q^λ'|", "Lemma B.3", "action_value_terms"),
    "gradient": ("‖∇η − ∇η'‖", "Lemma B.4", "gradient_terms"),
}


def diameter(mdp: MDP, features: Array) -> Real:
    """D: the largest distance between the (S, A, K) features of two actions of one state."""
    widest = []
    for action in range(mdp.n_actions):
        both = mdp.available & mdp.available[:, [action]]
        gaps = System.FLOAT.convert((features - features[:, [action]])[both], "features")
        widest.append(largest_norm(gaps))
    return max(widest, key=float)


def score_norm_of(setting: Setting, policy: SoftmaxPolicy) -> Real:
    """Cψ, which holds whatever the softmax's parameters."""
    features = setting.mdp.system.convert(policy.features, "features")
    return setting.note("Cψ", diameter(setting.mdp, features))


class Smoothness:
    """How fast things change with a softmax's parameters, anywhere (Lemmas B.1 to B.4)."""

    def __init__(self, mdp: MDP, policy: SoftmaxPolicy, risk_aversion: Any, sharper: bool) -> None:
        self.setting, self._sharper = Setting(mdp, None, risk_aversion), sharper
        evaluate_softmax(mdp, policy, risk_aversion)  # refuses any other policy
        self.score_norm = score_norm_of(self.setting, policy)

    @lazy
    def policy(self) -> Real:
        """Cπ, in total variation."""
        return self.setting.note("Cπ", self.score_norm / 4)

    @lazy
    def occupancy_terms(self) -> dict[str, Real]:
        return {"policy": self.policy / self.setting.one_minus_discount}

    @lazy
    def mean_reward_terms(self) -> dict[str, Real]:
        setting, occupancy = self.setting, self.total("C_d", self.occupancy_terms)
        if not self._sharper:
            R = setting.reward_limit
            return {"occupancy": 2 * R * occupancy, "policy": 2 * R * self.policy}
        rewards = Process.of(setting.mdp).table.reward  # with the 0 that follows termination
        return {"occupancy": (real(rewards.max()) - real(rewards.min())) * occupancy}

    @lazy
    def action_value_terms(self) -> dict[str, Real]:
        setting, centre = self.setting, self.total("L_J", self.mean_reward_terms)
        occupancy = 2 * self.total("C_d", self.occupancy_terms) * setting.transformed_limit
        # The first step of Q does not depend on the policy.
        first = setting.discount if self._sharper else 1
        moved = 4 * setting.risk_aversion * centre * setting.reward_limit
        return {
            "occupancy": first * occupancy / setting.one_minus_discount,
            "mean reward": moved / setting.one_minus_discount,
        }

    @lazy
    def gradient_terms(self) -> dict[str, Real]:
        setting = self.setting
        largest = setting.transformed_limit / setting.one_minus_discount
        return {
            "occupancy": 2 * largest * self.score_norm * self.total("C_d", self.occupancy_terms),
            "action value": self.score_norm * self.total("L_Q", self.action_value_terms),
            "score": largest * setting.note("Lψ", self.score_norm**2 / 4),
        }

    @lazy
    def gradient(self) -> Real:
        return self.total("L_η", self.gradient_terms)

    def total(self, symbol: str, terms: dict[str, Real]) -> Real:
        return self.setting.note(symbol, sum(terms.values()), SOUND)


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
    smoothness = Smoothness(mdp, policy, risk_aversion, sharper)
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
    smoothness = Smoothness(mdp, policy, risk_aversion, sharper)
    read_positive(step_size, "step_size")
    step = smoothness.setting.read_number(step_size, "step_size")
    v = reals(
        read_coefficients(
            direction, (len(policy.parameters),), "direction", mdp.given_available, mdp.system
        )
    )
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
