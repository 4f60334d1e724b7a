"""The rewards of an experiment's steps, as polynomials in the error of Ĵ, and that error's law."""

from math import comb
from typing import NamedTuple

import numpy as np

from mvexact.arithmetic.systems import Floats
from mvexact.estimators.auditing.rows import require_finite
from mvexact.estimators.auditing.setting import Experiment


class Payments(NamedTuple):
    """In multiples of `unit`, so that their squares stay in the range of floats."""

    terms: Floats
    """(episodes, horizon, constants): each step's reward, with the tail if it terminates."""
    offset: Floats
    """(constants,): what is added to every value."""
    constants: Floats
    """E[xxᵀ] for the constants x: 1 alone, or 1, Δ and Δ²."""
    unit: float
    """The mean size of what a reward is added up from, before any of it cancels."""


def payments(
    experiment: Experiment,
    episodes: int | None = None,
    is_factored: bool = False,
    tails: Floats | None = None,
) -> Payments:
    """Of R − λ(R − Ĵ)², where Ĵ is exact or else the mean of this many of the listed episodes.

    After termination R is 0, for the discounted number of steps in `tails`; by default for ever.
    The factored method leaves −λĴ² out of every step, and adds its sum to the values.
    """
    setting, R, J = experiment.setting, experiment.rewards, experiment.mean_reward
    aversion, discount = setting.risk_aversion, setting.discount
    forever = 1 / (1 - discount) if aversion else 0.0
    after = experiment.steps.terminated * (discount * forever if tails is None else tails)
    scale = float(np.abs(R).max()) or 1.0  # Δ is (Ĵ − J)/scale
    idle = -aversion * np.array([J * J, 2 * J * scale, scale * scale if aversion else 0])
    if is_factored:
        terms = np.dstack([R - aversion * (R * R - 2 * J * R), 2 * aversion * scale * R, 0 * R])
        gross = np.abs(R) + aversion * (R * R + np.abs(2 * J * R))
    else:
        squares = aversion * (R - J) * (R - J)
        terms = np.dstack([R - squares, 2 * aversion * scale * (R - J), idle[2] + 0 * R])
        terms, gross = terms + after[..., None] * idle, np.abs(R) + squares - after * idle[0]
    unit = float((experiment.shares * gross).sum()) or 1.0
    offset, count = idle * forever * is_factored, 1 if episodes is None else 3
    require_finite(terms, unit)
    constants = np.ones((1, 1)) if episodes is None else _error_moments(experiment, episodes, scale)
    return Payments(terms[..., :count] / unit, offset[:count] / unit, constants, unit)


def _error_moments(experiment: Experiment, episodes: int, scale: float) -> Floats:
    """E[Δ^(i + j)] for i and j up to 2."""
    discount, chances = experiment.setting.discount, experiment.chances
    fades = (1 - discount) * discount ** np.arange(experiment.rewards.shape[1])
    each = (experiment.ratios.cumprod(axis=1) * experiment.rewards / scale) @ fades
    mean = chances @ each
    second, third, fourth = (chances @ (each - mean) ** k for k in (2, 3, 4))
    fourth += 3 * (episodes - 1) * second**2
    central = 1, 0, second / episodes, third / episodes**2, fourth / episodes**3
    bias = mean - experiment.mean_reward / scale
    raw = [sum(comb(k, j) * central[j] * bias ** (k - j) for j in range(k + 1)) for k in range(5)]
    return np.array([raw[:3], raw[1:4], raw[2:]])
