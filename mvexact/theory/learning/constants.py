"""The constants of the critic (Eldowa 2021, chapter 5).

Each is computed when a bound first asks for it, and is then shown with that bound. The source takes
Cφ = 1; here it stays in the formulas, since a bound applied without it is false.
"""

from typing import Any

import numpy as np

from mvexact.arithmetic.systems import Array, Floats, System
from mvexact.errors import HypothesisFails, NotUnique
from mvexact.lazy import lazy
from mvexact.model.features import read_features
from mvexact.solvers.approximation import td_fixed_point, td_system
from mvexact.theory.learning.mixing import Mixing, mixing_of_every_policy, mixing_of_policy
from mvexact.theory.reals import Real, below, larger, real, reals
from mvexact.theory.records import SOUND, Certainty
from mvexact.theory.setting import Setting, promised_error
from mvexact.theory.spectra import (
    ROUNDING_ALLOWANCE,
    largest_norm,
    least_eigenvalue,
    singular_value,
)


class Critic:
    """The constants of linear TD under the setting's policy."""

    certainty = Certainty.EXACT

    def __init__(self, setting: Setting, features: Any) -> None:
        self.setting, self.mdp = setting, setting.mdp
        self.features = read_features(self.mdp, features)
        self._floats = System.FLOAT.convert(self.features, "features")
        setting.require_continuing()

    @lazy
    def stationary(self) -> Array:
        try:
            return np.asarray(self.setting.result.stationary_distribution)
        except NotUnique as error:
            raise HypothesisFails(
                "the hypothesis of one stationary distribution (Assumption 5.4) fails: "
                f"{str(error).partition(', so')[0]}. Use a policy that connects them."
            ) from None

    @lazy
    def feature_norm(self) -> Real:
        return self.setting.note("Cφ", largest_norm(self._floats))

    def _mixing(self) -> Mixing:
        return mixing_of_policy(
            self.setting.result.certify.formulas.chain, self.stationary.astype(float)
        )

    @lazy
    def correlation_time(self) -> Real:
        """K = 1 + κρ/(1 − ρ)."""
        note, mixing = self.setting.note, self._mixing()
        scale, rate = note("κ", real(mixing.scale), SOUND), note("ρ", real(mixing.rate), SOUND)
        return note("K", 1 + scale * rate / (1 - rate), SOUND)

    @lazy
    def _matrix(self) -> tuple[Floats, float]:
        """A, and a bound on the error of its entries. TD's default weights are μ."""
        self.stationary  # noqa: B018 (refuses several closed classes by name)
        matrix = td_system(self.setting.result, self.features).matrix
        return System.FLOAT.convert(matrix, "A"), promised_error(matrix, self.feature_norm**2)

    def _curvature(self) -> Real:
        matrix, error = self._matrix
        return least_eigenvalue(-(matrix + matrix.T), 2 * error)

    def fixed_point(self, name: str) -> Array:
        """Its "coefficients" or its "values", as reals that surely hold the true ones."""
        self.curvature  # noqa: B018 (refuses dependent features by name)
        stored = getattr(td_fixed_point(self.setting.result, self.features), name)
        unit = float(abs(self._floats).max()) if name == "coefficients" else 1
        return reals(stored, promised_error(stored, self.setting.largest_value / real(unit)))

    @lazy
    def curvature(self) -> Real:
        """λ_A, with xᵀAx ≤ −(λ_A/2)‖x‖²."""
        curvature = self._curvature()
        if not curvature > 0:
            raise HypothesisFails(
                "the hypothesis Φᵀdiag(μ)Φ ≻ 0, which makes A negative definite, fails or is too "
                "close to call: the features are dependent on the states that keep being visited. "
                "Drop or orthogonalise features."
            )
        return self.setting.note("λ_A", curvature, self.certainty, below)

    def _singular_value(self) -> Real:
        matrix, error = self._matrix
        return singular_value(matrix, error=error)

    @lazy
    def singular_value(self) -> Real:
        """σ̄, the smallest singular value of A."""
        least = larger(self.curvature / 2, self._singular_value())
        return self.setting.note("σ̄", least, self.certainty, below)

    @lazy
    def _steps(self) -> tuple[Array, Array, Floats]:
        """The state, next state and reward of every outcome that the policy can draw."""
        steps = self.setting.result.certify.formulas.chain.steps
        kept = steps.state < self.mdp.n_states
        return steps.state[kept], steps.next_state[kept], steps.stored_reward[kept].astype(float)

    @lazy
    def _norms(self) -> Floats:
        return np.asarray(np.hypot.reduce(self._floats, axis=1, initial=0))

    @lazy
    def step_matrix_norm(self) -> Real:
        """C_A = max ‖φ(s)(γφ(s') − φ(s))ᵀ‖."""
        state, next_state = np.unique(self._steps[:2], axis=1)
        slopes = float(self.mdp.discount) * self._floats[next_state] - self._floats[state]
        norm = largest_norm(self._norms[state, None] * slopes)
        return self.setting.note("C_A", norm + self.feature_norm**2 * real(0.0, ROUNDING_ALLOWANCE))

    @lazy
    def step_vector_norm(self) -> Real:
        """C_b = max ‖φ(s)(R − λ(R − y)²)‖ over |y| ≤ Rmax."""
        state, _, reward = self._steps
        penalty = float(self.setting.result.risk_aversion) * (abs(reward) + abs(reward).max()) ** 2
        largest = np.maximum(abs(reward), abs(reward - penalty))
        norm = largest_norm((self._norms[state] * largest)[:, None])
        rounding = (self._floats.shape[1] + 8) * ROUNDING_ALLOWANCE
        return self.setting.note("C_b", norm * real(1.0, rounding))

    @lazy
    def coefficient_norm(self) -> Real:
        """C_ω ≥ ‖ω*‖, whatever estimate of J is used."""
        return self.setting.note("C_ω", self.step_vector_norm / self.singular_value, SOUND)


class UniformCritic(Critic):
    """The same constants, sound for every policy at once. The setting's policy must be uniform."""

    certainty = SOUND

    @lazy
    def _uniform(self) -> tuple[Mixing, Floats]:
        return mixing_of_every_policy(self.mdp)

    def _mixing(self) -> Mixing:
        return self._uniform[0]

    def _curvature(self) -> Real:
        gram = (self._floats.T * self._uniform[1]) @ self._floats
        error = (self.mdp.n_states + 4) * ROUNDING_ALLOWANCE * float(gram.max())
        return 2 * self.setting.one_minus_discount * least_eigenvalue(gram, error)

    def _singular_value(self) -> Real:
        return self.curvature / 2
