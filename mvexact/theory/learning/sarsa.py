"""The finite-sample bounds on projected linear SARSA (Zou, Xu and Liang 2019, Theorems 1 and 2).

The explicit constants were not compared with the paper's text. They are derived in docs/theory.md,
which needs three corrections: the mixing time in Λ is clamped at 0 and has 2κ for κ, τ is at least
1, and Theorem 2 gains a start-up term if w_s > 1/2.
"""

import math
from typing import Any

from mvexact.arithmetic.systems import System, show
from mvexact.core.precision import DEFAULT_TOLERANCE
from mvexact.errors import HypothesisFails
from mvexact.model.mdp import MDP
from mvexact.model.validation import (
    read_coefficients,
    read_count,
    read_positive,
    read_unit_interval,
)
from mvexact.theory.learning.mixing import mixing_of_every_policy
from mvexact.theory.learning.smoothness import diameter
from mvexact.theory.reals import (
    Real,
    above,
    below,
    ceiling,
    exp,
    is_at_most,
    larger,
    log,
    public_bound,
    real,
)
from mvexact.theory.records import SOUND, Bound, Certainty, Constant
from mvexact.theory.sampling.sarsa import (
    SarsaSystem,
    read_pair_features,
    sarsa_fixed_points,
    sarsa_system,
)
from mvexact.theory.setting import Setting
from mvexact.theory.spectra import ROUNDING_ALLOWANCE, largest_norm, least_eigenvalue

_LEAST_RATE = 0.25  # any larger rate is valid too, and the bounds divide by it
_AUTHORS = "Zou, Xu and Liang 2019"


@public_bound
def sarsa_constants(
    mdp: MDP, features: Any, *, temperature: Any, radius: Any, exploration: Any = 0
) -> dict[str, Constant]:
    """G, C, κ, ρ, Λ, w_l and w_s.

    The theorems need w_s > 0. Without it θ* cannot be enclosed, so w_l and w_s are unconfirmed.

    Parameters
    ----------
    $mdp
    $pair_features
    $temperature
    $radius
    $exploration

    Returns
    -------
    $constants
    """
    return _Sarsa(mdp, features, temperature, radius, exploration).setting.constants


@public_bound
def sarsa_decaying_step_bound(
    mdp: MDP,
    features: Any,
    *,
    steps: int,
    step_size: Any,
    temperature: Any,
    radius: Any,
    exploration: Any = 0,
    sharper: bool = False,
) -> Bound:
    """Theorem 1, for α_t = step_size/(t + 1) with w = 1/(2·step_size) ≤ w_s:

        E‖θ_T − θ*‖² ≤ G² (4C|A|Gτ² + (12 + 2ΛC)τ + 1)(ln T + 1)/(4w²T) + 2G² (τw + w + 1/ρ)/(w²T),

    where κρ^τ ≤ α_T. The sharper form is what the derivation gives before it is simplified.

    Parameters
    ----------
    $mdp
    $pair_features
    $steps
    step_size : number
        The first step size; that of update t is this over t + 1.
    $temperature
    $radius
    $exploration
    $sharper

    Returns
    -------
    $bound
    """
    sarsa = _Sarsa(mdp, features, temperature, radius, exploration)
    T, first = read_count(steps, "steps"), real(read_positive(step_size, "step_size"))
    w, G, rate = 1 / (2 * first), sarsa.update_norm, sarsa.rate
    if not is_at_most(w, sarsa.require_contraction()):
        raise HypothesisFails(
            f"the hypothesis w ≤ w_s fails: step_size is {show(step_size)}, and must be at least "
            f"1/(2w_s) = {float(1 / (2 * sarsa.contraction)):.6g}."
        )
    lag = sarsa.lag(first / (T + 1))
    if sharper:
        mixing = sarsa.largest_error * G * (2 * lag * w + 1 / rate)
    else:
        mixing = 2 * G * G * (lag * w + w + 1 / rate)
    terms = {
        "noise and drift": sarsa.drift(lag, sharper) * (log(T) + 1) / (4 * w * w * T),
        "mixing": mixing / (w * w * T),
    }
    return sarsa.bound("Theorem 1", terms, sharper)


@public_bound
def sarsa_constant_step_bound(
    mdp: MDP,
    features: Any,
    *,
    steps: int,
    step_size: Any,
    temperature: Any,
    radius: Any,
    exploration: Any = 0,
    initial_coefficients: Any = None,
    sharper: bool = False,
) -> Bound:
    """Theorem 2, for a constant α < 1/(2w_s), with κρ^τ ≤ α:

        E‖θ_T − θ*‖² ≤ exp(−2αw_sT)‖θ_0 − θ*‖² + αG² ((12 + 2ΛC)τ + 4GC|A|τ² + 8/ρ + 1)/(2w_s).

    The sharper form is what the derivation gives before it is simplified.

    Parameters
    ----------
    $mdp
    $pair_features
    $steps
    $step_size
    $temperature
    $radius
    $exploration
    $initial_coefficients
    $sharper

    Returns
    -------
    $bound
    """
    sarsa = _Sarsa(mdp, features, temperature, radius, exploration)
    T, step = read_count(steps, "steps"), real(read_positive(step_size, "step_size"))
    w, G = sarsa.require_contraction(), sarsa.update_norm
    if not 2 * step * w < 1:
        raise HypothesisFails(
            f"the hypothesis α < 1/(2w_s) fails: step_size is {show(step_size)}, and the limit is "
            f"{float(1 / (2 * w)):.6g}. Lower it."
        )
    count = len(sarsa.fixed_point)
    start = read_coefficients(
        initial_coefficients, (count,), "initial_coefficients", mdp.given_available
    )
    if largest_norm(start) > sarsa.radius:
        raise HypothesisFails(
            f"the hypothesis ‖θ_0‖ ≤ R fails: initial_coefficients lie outside the radius {radius}."
        )
    distance = largest_norm(start - sarsa.fixed_point) + sarsa.fixed_point_error
    lag = sarsa.lag(step)
    mixing = (4 * sarsa.largest_error if sharper else 8 * G) * G / sarsa.rate
    terms = {
        "start": exp(-2 * step * w * T) * distance**2,
        "noise and drift": step * sarsa.drift(lag, sharper) / (2 * w),
        "mixing": step * mixing / (2 * w),
    }
    if sharper or not 2 * w <= 1:
        fade = exp(-2 * step * w * max(T - lag, 0))
        terms["start-up"] = 4 * step * sarsa.largest_error * G * lag * fade
    return sarsa.bound("Theorem 2", terms, sharper)


class _Sarsa:
    """The constants of one problem. docs/theory.md gives their symbols."""

    def __init__(
        self, mdp: MDP, features: Any, temperature: Any, radius: Any, exploration: Any
    ) -> None:
        self.setting = setting = Setting(mdp, None)
        setting.require_continuing()
        mdp, note = mdp.floating(), setting.note
        features = read_pair_features(mdp, features)
        if (longest := largest_norm(features[mdp.available])) > 1:
            raise HypothesisFails(
                f"the hypothesis ‖φ‖ ≤ 1 fails: the longest feature vector has norm "
                f"{float(longest):.6g}. Divide the features by it."
            )
        self.radius = real(read_positive(radius, "radius"))
        self.update_norm = note("G", setting.reward_limit + 2 * self.radius, SOUND)
        divisor = real(read_positive(temperature, "temperature"))
        epsilon = real(read_unit_interval(exploration, "exploration", System.FLOAT))
        self.policy_slope = note("C", (1 - epsilon) * diameter(mdp, features) / divisor / 4, SOUND)

        mixing = mixing_of_every_policy(mdp)[0]
        self.scale = note("κ", real(mixing.scale), SOUND)
        self.rate = note("ρ", real(max(mixing.rate, _LEAST_RATE)), SOUND)
        # Two rows of Pᵗ are within min(1, 2κρᵗ) of each other, and any head of that sum may be cut.
        head = max(math.ceil(math.log(2 * mixing.scale) / -math.log(float(self.rate)) - 1e-9), 0)
        tail = larger(2 * self.scale * self.rate**head, 1) / (1 - self.rate)
        self.sensitivity = note("Λ", self.update_norm * mdp.n_actions * (2 + head + tail), SOUND)

        self.coupling = self.policy_slope * self.sensitivity

        options = {"temperature": temperature, "exploration": exploration}
        points = sarsa_fixed_points(mdp, features, radius=radius, starts=1, **options)
        if not points:
            raise self._outside_the_ball()
        self.fixed_point = points[0].coefficients
        system = sarsa_system(mdp, features, self.fixed_point, **options)
        self._enclose_fixed_point(system, largest_logit=self.radius / divisor)

    def _enclose_fixed_point(self, system: SarsaSystem, largest_logit: Real) -> None:
        """If w_s > 0 at the θ that was found, then θ* is within ‖ḡ(θ)‖/w_s of it.

        On any larger sphere around θ, ḡ points inwards. A change in each probability moves ḡ by Λ
        times as much, and A by 2Λ/G times as much.
        """
        count, G, length = len(self.fixed_point), self.update_norm, largest_norm(self.fixed_point)
        rounding = (
            (count + self.setting.mdp.n_actions + 8) * ROUNDING_ALLOWANCE * (1 + largest_logit)
        )
        noise = self.sensitivity * rounding + 3 * count * DEFAULT_TOLERANCE * G
        least = least_eigenvalue(
            -(system.matrix + system.matrix.T) / 2, float(above(2 * noise / G))
        )
        self.fixed_point_error: Real = 2 * self.radius
        certainty = Certainty.UNCONFIRMED
        if least > self.coupling:
            error = (largest_norm(system.direction) + noise) / (least - self.coupling)
            if not length + error <= self.radius:
                raise self._outside_the_ball()
            least += real(0.0, float(above(2 * self.coupling * error / G)))
            self.fixed_point_error, certainty = error, SOUND
        self.largest_error = self.radius + length + self.fixed_point_error
        """E ≥ ‖θ − θ*‖."""
        self.setting.note("w_l", least, certainty, below)
        self.contraction = self.setting.note("w_s", least - self.coupling, certainty, below)

    def _outside_the_ball(self) -> HypothesisFails:
        return HypothesisFails(
            "the hypothesis ‖θ*‖ ≤ R fails: no fixed point was found within the radius "
            f"{float(self.radius):g}. Raise the radius or the temperature."
        )

    def require_contraction(self) -> Real:
        if not self.contraction > 0:
            raise HypothesisFails(
                "the smoothness hypothesis w_s = w_l − CΛ > 0 fails: w_l is "
                f"{float(self.contraction + self.coupling):.6g} and CΛ is "
                f"{float(self.coupling):.6g}. Raise the temperature or the exploration."
            )
        return self.contraction

    def lag(self, step: Real) -> int:
        """τ: the steps after which the chain is within one step size of its stationary law."""
        lag = ceiling(log(step / self.scale) / log(self.rate))
        self.setting.note("τ", real(lag), SOUND)
        return lag

    def drift(self, lag: int, sharper: bool) -> Real:
        """The noise of one step, and the bias from θ moving during τ steps, per unit of α."""
        G, E = self.update_norm, self.largest_error
        policy_change = self.policy_slope * self.setting.mdp.n_actions * G
        if not sharper:
            return G * G * (1 + (12 + 2 * self.coupling) * lag + 4 * policy_change * lag**2)
        slope = 2 * G + (3 + self.coupling) * E
        return G * (G + 2 * slope * lag + E * policy_change * lag * (lag + 1))

    def bound(self, theorem: str, terms: dict[str, Real], sharper: bool) -> Bound:
        source = f"{theorem}; constants derived here"
        return self.setting.bound("E‖θ_T − θ*‖²", source, terms, sharper, authors=_AUTHORS)
