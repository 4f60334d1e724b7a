"""How much bias a linear learner is allowed, worked out from the model before any sampling.

Each solves E[ψδ] = 0 for its own ψ. That gives the standard error that one run would have on
independent steps. The bias shrinks faster than that, and so does the effect of outcomes too rare to
have come up, so that much is allowed, with the share of the features that a run barely sees.
"""

import math

import numpy as np

from mvexact.arithmetic.systems import Floats
from mvexact.estimators import targets
from mvexact.estimators.auditing.rows import Skipped
from mvexact.estimators.auditing.setting import Setting, root_mean_square
from mvexact.lazy import lazy

_MOST_FEATURES = 256
_WORST_CONDITION = 1e10


class Equations:
    """A learner's mean step b − Aω, and how each transition's δ moves the mean value."""

    def __init__(self, setting: Setting, error: str | None = None, trace_decay: float = 0) -> None:
        self.setting, self.error, self.trace_decay = setting, error, trace_decay

    @lazy
    def features(self) -> Floats:
        features = self.setting.features
        if not features[self.setting.weights > 0].any():
            raise Skipped("every feature is 0 in the states that are visited")
        if features.shape[1] > _MOST_FEATURES:
            raise Skipped(f"with more than {_MOST_FEATURES} features it would take too long")
        return features

    @lazy
    def target(self) -> Floats:
        setting = self.setting
        return targets.solution(
            setting.source, self.features, setting.objective, self.error, self.trace_decay
        )

    @lazy
    def _tests(self) -> Floats:
        """(S, K): E[ψ; s], where ψ is what δ is multiplied by."""
        setting, features = self.setting, self.features
        if self.error:
            return np.asarray(setting.weights[:, None] * self._differences)
        traces = total = np.zeros(features.shape)
        decay = setting.discount * self.trace_decay
        for distribution in setting.in_an_episode:
            traces = distribution[:, None] * features + (
                decay and decay * setting.matrix.T @ traces
            )
            total = total + traces
        return total / setting.episode_length

    @lazy
    def _differences(self) -> Floats:
        setting = self.setting
        return np.asarray(self.features - setting.discount * (setting.matrix @ self.features))

    @lazy
    def matrix(self) -> Floats:
        setting, features = self.setting, self.features
        matrix: Floats = self._tests.T @ self._differences
        if self.error == "td":
            later = setting.matrix @ features
            spread = (features.T * (setting.weights @ setting.matrix)) @ features
            matrix += setting.discount**2 * (spread - (later.T * setting.weights) @ later)
        return matrix

    @lazy
    def _whitening(self) -> Floats:
        """(K, rank): combinations of the features that are orthonormal where runs go."""
        features = self.features
        sizes, directions = np.linalg.eigh((features.T * self.setting.weights) @ features)
        kept = sizes > sizes[-1] * 1e-14
        if (sizes[kept] < sizes[-1] / _WORST_CONDITION).any():
            raise Skipped(
                "the features are so nearly dependent that samples cannot tell them apart"
            )
        return np.asarray(directions[:, kept] / np.sqrt(sizes[kept]))

    @lazy
    def summary(self) -> Floats:
        """c, with c·ω the mean value."""
        return np.asarray(self.setting.weights @ self.features)

    @lazy
    def dual(self) -> Floats:
        """u = A⁻ᵀc, on the span of the visited features."""
        basis = self._whitening
        matrix = basis.T @ self.matrix @ basis
        if np.linalg.svd(matrix, compute_uv=False)[-1] < 1 / _WORST_CONDITION:
            raise Skipped("episodes end so rarely that samples cannot fix the values")
        return np.asarray(basis @ np.linalg.solve(matrix.T, self.summary @ basis))

    @lazy
    def influence(self) -> Floats:
        """u·ψ on each of the setting's steps."""
        setting = self.setting
        if self.error:
            return -setting.change(self.features @ self.dual)
        weights = np.where(setting.weights > 0, setting.weights, 1)
        return np.asarray((self._tests @ self.dual / weights)[setting.steps.states])

    def allowance(self, values: Floats, rewards: Floats) -> float:
        """The bias allowed to least squares whose solution has these values."""
        setting, influence, steps = self.setting, self.influence, self.setting.run_length
        frequencies, states = setting.frequencies, setting.steps.states
        # Rewards count beside δ: a rare step can decide the values, and yet have δ = 0.
        sizes = np.hypot(rewards + setting.change(values), rewards)
        spread = root_mean_square(influence * sizes, frequencies) / math.sqrt(steps)
        leverage = np.square(self.features @ self._whitening).sum(axis=1)
        unseen = np.abs(values) * np.exp(-steps / np.maximum(leverage * setting.horizon, 1))
        return float(spread + frequencies @ (np.abs(influence) * unseen[states]))
