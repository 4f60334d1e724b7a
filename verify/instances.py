"""Small models whose learning errors were worked out apart from mvexact."""

from fractions import Fraction

import numpy as np

from mvexact import MDP, SoftmaxPolicy

_TO_ONE = np.array([[1, 2], [2, 3]]) * Fraction(1, 4)
_TRANSITIONS = np.stack([1 - _TO_ONE, _TO_ONE], axis=-1)

REFERENCE = MDP(_TRANSITIONS, [[0, "1/2"], ["-1/2", 1]], "1/2", start=0)
REFERENCE_FEATURES = np.array([[Fraction(1)], [Fraction(1, 2)]])
REFERENCE_RISK_AVERSION = Fraction(1, 2)

RESTART_TRAP = MDP([[[1, 0], [0, 1]]] * 2, [["3/8", 0], ["11/8", 1]], "1/2", start=0)
"""Action a leads to state a. Action 0 pays more now, and action 1 is better."""
SIGMOID = SoftmaxPolicy([[[0], [1]]] * 2, [0])

SMOOTH_SARSA = {
    "mdp": MDP(_TRANSITIONS, [[0, "1/2"], ["1/2", 1]], "1/2", start=0).floating(),
    "features": [np.eye(2)] * 2,
    "temperature": 100,
    "radius": 2,
}
"""Every hypothesis of the SARSA theorems holds."""


def sharp_sarsa(reward):
    """The smoothness hypothesis fails. With u = tanh 2θ, A_θ = u²/2 − 1 and b_θ = reward·u."""
    mdp = MDP(_TRANSITIONS, [reward, reward], "1/2", start=0).floating()
    return {"mdp": mdp, "features": [[[1], [-1]]] * 2, "temperature": 0.5, "radius": 3}
