"""The constants of the critic and of the softmax policy class (Eldowa 2021, chapter 5).

Each is computed when a bound first asks for it, and is then shown with that bound. The source takes
Cφ = Cψ = 1; here they stay in the formulas, since a bound applied without them is false.
"""

from typing import Any

import numpy as np

from mvexact.arithmetic.systems import Array, Floats, System
from mvexact.errors import HypothesisFails, NotUnique
from mvexact.lazy import lazy
from mvexact.model.features import read_features
from mvexact.model.mdp import MDP
from mvexact.solvers.approximation import td_fixed_point, td_system
from mvexact.theory.learning.mixing import Mixing, mixing_of_every_policy, mixing_of_policy
from mvexact.theory.prediction.reals import Real, below, larger, real, reals
from mvexact.theory.prediction.setting import Setting, promised_error
from mvexact.theory.prediction.spectra import least_eigenvalue, singular_value
from mvexact.theory.records import Certainty

SOUND = Certainty.SOUND
_ROUNDING = 2.0**-50


def largest_norm(vectors: Floats) -> Real:
    """Of the vectors along the last axis."""
    norm = float(np.hypot.reduce(vectors, axis=-1, initial=0).max(initial=0))
    return real(norm, vectors.shape[-1] * _ROUNDING * norm)


def diameter(mdp: MDP, features: Array) -> Real:
    """D: the largest distance between the (S, A, K) features of two actions of one state."""
    widest = []
    for action in range(mdp.n_actions):
        both = mdp.available & mdp.available[:, [action]]
        gaps = System.FLOAT.convert((features - features[:, [action]])[both], "features")
        widest.append(largest_norm(gaps))
    return max(widest, key=float)


def transformed_limit(setting: Setting) -> Real:
    """Rλmax = Rmax + 4λRmax², which bounds |R − λ(R − y)²| for every |y| ≤ Rmax."""
    R = setting.reward_limit
    return setting.note("Rλmax", R + 4 * setting.risk_aversion * R * R)


def require_continuing(setting: Setting) -> None:
    table = setting.mdp.table
    if (ends := table.terminated & setting.taken).any():
        raise HypothesisFails(
            "the hypothesis of a continuing task fails: "
            f"{setting.mdp.name_pair(table.pairs[ends.argmax()])} can end the episode, and the "
            "stationary distribution then lies outside the model's states. td_moments and "
            "actor_moments give exact errors for episodic tasks too."
        )


class Critic:
    """The constants of linear TD under the setting's policy."""

    certainty = Certainty.EXACT

    def __init__(self, setting: Setting, features: Any) -> None:
        self.setting, self.mdp = setting, setting.mdp
        self.features = read_features(self.mdp, features)
        self._floats = System.FLOAT.convert(self.features, "features")
        require_continuing(setting)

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
        return self.setting.note("C_A", norm + self.feature_norm**2 * real(0.0, _ROUNDING))

    @lazy
    def step_vector_norm(self) -> Real:
        """C_b = max ‖φ(s)(R − λ(R − y)²)‖ over |y| ≤ Rmax."""
        state, _, reward = self._steps
        penalty = float(self.setting.result.risk_aversion) * (abs(reward) + abs(reward).max()) ** 2
        largest = np.maximum(abs(reward), abs(reward - penalty))
        norm = largest_norm((self._norms[state] * largest)[:, None])
        return self.setting.note("C_b", norm * real(1.0, (len(self._floats.T) + 8) * _ROUNDING))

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
        error = (self.mdp.n_states + 4) * _ROUNDING * float(gram.max())
        return 2 * self.setting.slack * least_eigenvalue(gram, error)

    def _singular_value(self) -> Real:
        return self.curvature / 2


class Smoothness:
    """How fast things change with a softmax's parameters, anywhere (Lemmas B.1 to B.4)."""

    def __init__(self, setting: Setting, features: Array, sharper: bool) -> None:
        self.setting, self._sharper = setting, sharper
        self.score_norm = setting.note("Cψ", diameter(setting.mdp, features))

    @lazy
    def policy(self) -> Real:
        """Cπ, in total variation."""
        return self.setting.note("Cπ", self.score_norm / 4)

    @lazy
    def occupancy_terms(self) -> dict[str, Real]:
        return {"policy": self.policy / self.setting.slack}

    @lazy
    def mean_reward_terms(self) -> dict[str, Real]:
        setting, occupancy = self.setting, self.total("C_d", self.occupancy_terms)
        if not self._sharper:
            R = setting.reward_limit
            return {"occupancy": 2 * R * occupancy, "policy": 2 * R * self.policy}
        table = setting.mdp.table
        rewards = [table.reward.min(), table.reward.max(), *[0] * int(table.terminated.any())]
        return {"occupancy": (real(max(rewards)) - real(min(rewards))) * occupancy}

    @lazy
    def action_value_terms(self) -> dict[str, Real]:
        setting, centre = self.setting, self.total("L_J", self.mean_reward_terms)
        occupancy = 2 * self.total("C_d", self.occupancy_terms) * transformed_limit(setting)
        # The first step of Q does not depend on the policy.
        first = setting.discount if self._sharper else 1
        moved = 4 * setting.risk_aversion * centre * setting.reward_limit
        return {
            "occupancy": first * occupancy / setting.slack,
            "mean reward": moved / setting.slack,
        }

    @lazy
    def gradient_terms(self) -> dict[str, Real]:
        setting = self.setting
        largest = transformed_limit(setting) / setting.slack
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
