"""Softmax policies inside compiled loops: one state's probabilities and score at a time."""

import math
from typing import Any

import numpy as np

from mvexact.arithmetic.systems import System
from mvexact.compiled import inlined
from mvexact.estimators.linear import SparseRows, add, dot, rows_of, sparse_rows
from mvexact.model.mdp import MDP
from mvexact.model.softmax import SoftmaxPolicy


def policy_rows(mdp: MDP, policy: SoftmaxPolicy) -> SparseRows:
    """x(s, a) in row s·A + a, without writing out the zeros of a tabular or per-action policy."""
    features = policy.compact_features
    if features is None:
        return rows_of(None, mdp.available.ravel())
    features = System.FLOAT.convert(features, "features")
    if features.ndim == 3:
        return rows_of(features.reshape(-1, features.shape[-1]), mdp.available.ravel())
    filled = (features != 0)[:, None] & mdp.available[..., None]
    states, actions, columns = np.nonzero(filled)
    block = features.shape[1]
    return sparse_rows(
        filled.sum(axis=2).ravel(),
        actions * block + columns,
        features[states, columns],
        mdp.n_actions * block,
    )


@inlined
def fill_logits(
    choices: Any, state: int, rows: Any, available: Any, parameters: Any, run: int
) -> float:
    """Write θ·x(s, a) in a state's row, −∞ where unavailable, and return the largest."""
    actions, best = choices.shape[1], -math.inf
    for action in range(actions):
        logit = dot(rows, state * actions + action, parameters, run)
        logit = logit if available[state, action] else -math.inf
        choices[state, action] = logit
        best = logit if logit > best else best
    return best


@inlined
def apply_softmax(choices: Any, state: int, best: float, temperature: float) -> None:
    """Turn a row of logits into probabilities. At temperature 0 the best share them."""
    total = 0.0
    for action in range(choices.shape[1]):
        gap = choices[state, action] - best
        weight = math.exp(gap / temperature) if temperature else 1.0 * (gap == 0)
        choices[state, action] = weight
        total += weight
    share = 1 / total
    for action in range(choices.shape[1]):
        choices[state, action] *= share


@inlined
def refresh(choices: Any, state: int, actor: Any, run: int) -> None:
    """Bring π(·|state) up to date with a run's parameters."""
    best = fill_logits(choices, state, actor.rows, actor.available, actor.parameters, run)
    apply_softmax(choices, state, best, 1.0)


@inlined
def add_score(choices: Any, entry: Any, rows: Any, scale: float, vectors: Any, run: int) -> None:
    """vectors[run] += scale · ψ(s, a), with ψ = x(s, a) − Σ_b π(b|s) x(s, b)."""
    actions = choices.shape[1]
    for action in range(actions):
        share = (action == entry.action) - choices[entry.state, action]
        add(rows, entry.state * actions + action, scale * share, vectors, run)


@inlined
def dot_score(choices: Any, entry: Any, rows: Any, vectors: Any, run: int) -> float:
    """ψ(s, a) · vectors[run]."""
    actions, total = choices.shape[1], 0.0
    for action in range(actions):
        share = (action == entry.action) - choices[entry.state, action]
        total += share * dot(rows, entry.state * actions + action, vectors, run)
    return total
