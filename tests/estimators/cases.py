"""Small models, planted bugs, and a threshold for sampled means."""

from dataclasses import replace

import numpy as np
from scipy.stats import norm, t

import mvexact as mv

FALSE_ALARM_RATE = 1e-6

# Episodic, with random rewards, an unavailable action, and endings that name a live successor.
MODEL = mv.MDP.from_outcomes(
    [
        [[(0.5, 1, 1, False), (0.5, 2, 0, False)], [(0.7, 0, 2, False), (0.3, 1, -1, True)]],
        [[(0.6, 2, 3, False), (0.2, 2, -1, False), (0.2, 0, 0, True)], []],
        [[(1.0, 0, 1, False)], [(0.6, 1, 0, False), (0.4, 2, 4, True)]],
    ],
    discount=0.8,
    initial=[0.6, 0.1, 0.3],
)
FEATURES = np.array([[1.0, 0.0], [0.5, 0.75], [0.0, 1.0]])
SOFTMAX = mv.SoftmaxPolicy.per_action(FEATURES, [[0.3, -0.2], [0.0, 0.4]])
POLICY = SOFTMAX.action_probabilities(MODEL)
BEHAVIOUR = np.array([[0.35, 0.65], [1, 0], [0.65, 0.35]])
RISK_AVERSION = 0.2

REFERENCE_TRANSITIONS = [[[0.75, 0.25], [0.5, 0.5]], [[0.5, 0.5], [0.25, 0.75]]]
REFERENCE = mv.MDP(REFERENCE_TRANSITIONS, [[0, 0.5], [-0.5, 1]], 0.5, start=0)


def squared_discount(mdp):
    """Whatever learns from this model behaves as if it discounted by γ²."""
    return mdp.replace(discount=mdp.discount**2)


def dropped_terminal_mask(mdp):
    table = replace(mdp.table, terminated=np.zeros_like(mdp.table.terminated))
    return mv.MDP.from_outcomes(table, mdp.discount, mdp.initial)


BUGS = squared_discount, dropped_terminal_mask


def agrees(estimates, mean, variance=None):
    """Whether the runs fit this mean, by their exact variance or else by their own spread."""
    runs, share = len(estimates), FALSE_ALARM_RATE / (2 * np.size(mean))
    quantile = t.isf(share, runs - 1) if variance is None else norm.isf(share)
    variance = estimates.var(axis=0, ddof=1) if variance is None else variance
    allowed = quantile * np.sqrt(variance / runs) + 1e-12 * np.abs(mean)  # runs may all be alike
    return bool((abs(estimates.mean(axis=0) - mean) <= allowed).all())


def assert_tells_apart(estimate, mean, variance=None):
    """`estimate(mdp)` has this mean on MODEL, and not with either planted bug."""
    assert agrees(estimate(MODEL), mean, variance)
    for bug in BUGS:
        assert not agrees(estimate(bug(MODEL)), mean, variance), bug.__name__
