"""A quantity's true value in floats, and the scale that tolerances are shares of."""

from contextlib import suppress

import numpy as np

from mvexact.arithmetic.systems import Floats, Mask
from mvexact.core.evaluation import Evaluation
from mvexact.core.quantities import ALL_QUANTITIES, PER_ACTION
from mvexact.errors import Undefined
from mvexact.model.mdp import MDP
from mvexact.model.time_varying import TimeVaryingPolicy

_MOST_EXACT_OUTCOMES = 64


def without_kernels(mdp: MDP) -> MDP:
    """A small model in fractions, on which the truth is as quick and compiles nothing."""
    if len(mdp.table.reward) > _MOST_EXACT_OUTCOMES:
        return mdp
    # At discount 1, whether a cycle pays 0 is decided for the numbers that were meant.
    return mdp.exact(literal=bool(mdp.discount != 1))


def truth_of(result: Evaluation, quantity: str) -> Floats:
    """A plain array, with 0 at unavailable actions."""
    truth = np.asarray(getattr(result, quantity), dtype=float)
    if np.isinf(truth).any():
        raise Undefined(f"{quantity} is infinite.")
    return truth


def compared_entries(mdp: MDP, quantity: str) -> Mask | None:
    """The entries that have a truth; None if all do."""
    return mdp.available if ALL_QUANTITIES[quantity].axes == PER_ACTION else None


def size_of_terms(result: Evaluation, quantity: str, reward: float, horizon: float) -> float:
    """How large the terms of a quantity can be, if no reward or episode is larger than these."""
    if quantity.endswith("return_variance"):  # as E[G²] − V²
        return reward * horizon * reward * horizon
    return ALL_QUANTITIES[quantity].natural_size(reward, horizon, float(result.risk_aversion))


def scale_of(result: Evaluation, quantity: str) -> Floats:
    """The size of a quantity, or of the terms that cancel in it.

    An action that the policy never takes sets only the scale of its own entry, so that a huge
    penalty there cannot hide errors elsewhere.
    """
    table, policy = result.mdp.table, result.policy
    played = (
        (policy.probabilities != 0).any(axis=0)
        if isinstance(policy, TimeVaryingPolicy)
        else policy != 0
    )
    rewards = np.zeros(table.shape)
    np.maximum.at(rewards.reshape(-1), table.pairs, np.abs(table.reward).astype(float))
    collected, largest_value = float(rewards[played].max()) or 1.0, 0.0
    with suppress(Undefined):
        largest_value = float(np.abs(truth_of(result, "value")).max())

    def terms(reward: float) -> float:
        return size_of_terms(result, quantity, reward, max(1, largest_value / reward))

    truth = np.abs(truth_of(result, quantity))
    if ALL_QUANTITIES[quantity].axes != PER_ACTION:
        return np.asarray(max(terms(collected), truth.max()))
    own = np.vectorize(terms, otypes=[float])(rewards.clip(collected))
    return np.asarray(np.maximum(own, truth.clip(truth[played].max())))
