"""TD fixed points and derivatives, beside the same formulas in plain NumPy and SciPy.

No library offers these, and the peer proves nothing. Small rows are judged against exact arithmetic
on the same floats; in large rows the peer is judged against our certified result.
"""

from collections.abc import Iterator
from fractions import Fraction

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import bicgstab

import mvexact as mv
from benchmarks.harness import Comparison, best_time
from mvexact.model import features

RISK_AVERSION = 0.5
TARGETS = {
    "TD fixed point, 24 states, 8 Gaussians": 0.12,
    "TD fixed point, 1,000 states, dense, 30 Gaussians": 0.93,
    "tabular gradient, 24 states": 0.46,
    "tabular gradient, 1,000 states": 1.9,
}


class PlainChain:
    """For a model whose rewards depend on the state and action alone."""

    def __init__(self, mdp, policy):
        states, actions = policy.shape
        self.mdp, self.policy = mdp, policy
        if mdp.is_sparse:
            self.rows = mdp.transitions
            starts = np.arange(0, policy.size + 1, actions)
            self.P = sparse.csr_array((policy.ravel(), np.arange(policy.size), starts)) @ self.rows
            self.matrix = sparse.eye_array(states) - mdp.discount * self.P
        else:
            self.rows = mdp.transitions.reshape(-1, states)
            self.P = np.einsum("sa,sat->st", policy, mdp.transitions)
            self.matrix = np.eye(states) - mdp.discount * self.P
        self.d = self.solve(self.matrix.T, (1 - mdp.discount) * mdp.initial)
        rewards = mdp.expected_rewards
        mean = self.d @ (policy * rewards).sum(axis=1)
        self.rewards = rewards - RISK_AVERSION * (rewards - mean) ** 2

    def solve(self, matrix, known):
        if not self.mdp.is_sparse:
            return np.linalg.solve(matrix, known)
        if known.ndim == 2:
            return np.stack([self.solve(matrix, column) for column in known.T], axis=1)
        return bicgstab(matrix, known / np.abs(known).max(), rtol=1e-13)[0] * np.abs(known).max()

    def stationary(self):
        if not self.mdp.is_sparse:
            return self.solve(np.eye(len(self.d)) - self.P.T + 1, np.ones(len(self.d)))
        mass, before = self.d, 0
        while np.abs(mass - before).sum() > 1e-14:
            mass, before = mass @ self.P, mass
        return mass

    def td_values(self, basis):
        tests = basis.T * self.stationary()
        rewards = (self.policy * self.rewards).sum(axis=1)
        return basis @ np.linalg.solve(tests @ (self.matrix @ basis), tests @ rewards)

    def advantages(self, rewards):
        values = self.solve(self.matrix, (self.policy * rewards).sum(axis=1))
        later = (self.rows @ values).reshape(rewards.shape)
        return rewards + self.mdp.discount * later - values[:, None]

    def tabular_gradient(self):
        return (self.d[:, None] * self.policy * self.advantages(self.rewards)).ravel()

    def hessian(self, x):
        scores = x - np.einsum("sa,sak->sk", self.policy, x)[:, None]
        weighted = ((self.d[:, None] * self.policy)[..., None] * scores).reshape(-1, x.shape[2])
        changes = self.advantages(self.rewards)[..., None] * scores
        ahead = self.solve(self.matrix, np.einsum("sa,sak->sk", self.policy, changes))
        cross = weighted.T @ (self.mdp.discount * (self.rows @ ahead))
        slope = self.advantages(self.mdp.expected_rewards).ravel() @ weighted
        own = weighted.T @ changes.reshape(weighted.shape)
        return own + cross + cross.T + 2 * RISK_AVERSION * np.outer(slope, slope)


def random_model(states, successors, actions=4):
    random = np.random.default_rng(states)
    pairs = states * actions
    masses = random.dirichlet(np.ones(successors), pairs)
    columns = random.integers(0, states, masses.shape)
    columns[:, 0] = (np.arange(pairs) // actions + 1) % states  # every state is visited
    starts = np.arange(0, masses.size + 1, successors)
    rows = sparse.csr_array((masses.ravel(), columns.ravel(), starts), shape=(pairs, states))
    transitions = rows if states > 1000 else rows.toarray().reshape(states, actions, states)
    return mv.MDP(transitions, random.normal(size=(states, actions)), 0.99)


def plain_softmax(logits):
    weights = np.exp(logits - logits.max(axis=1, keepdims=True))
    return weights / weights.sum(axis=1, keepdims=True)


def compare(work, plain, ours, truth=None):
    (peer_seconds, theirs), (our_seconds, mine) = best_time(plain), best_time(ours)
    exact = mine if truth is None else np.array(truth, dtype=float)
    errors = [np.abs(each - exact).max() / np.abs(exact).max() for each in (theirs, mine)]
    our_error = None if truth is None else errors[1]
    target = TARGETS.get(work)
    return Comparison(work, "NumPy", peer_seconds, our_seconds, target, errors[0], our_error)


def literally(floats):
    return np.frompyfunc(Fraction, 1, 1)(floats)


def td_row(work, mdp, basis):
    uniform = np.full(mdp.table.shape, 1 / mdp.n_actions)

    def values(model, given):
        return mv.td_fixed_point(mv.evaluate(model, None, RISK_AVERSION), given).values

    truth = values(mdp.exact(literal=True), literally(basis)) if mdp.n_states < 50 else None
    return compare(
        f"TD fixed point, {mdp.n_states:,} states, {work}",
        lambda: PlainChain(mdp, uniform).td_values(basis),
        lambda: values(mdp, basis),
        truth,
    )


def derivative_rows(mdp, count):
    random = np.random.default_rng(0)
    logits = random.normal(size=mdp.table.shape)
    x, theta = random.normal(size=(*logits.shape, count)), random.normal(size=count) / count
    tabular, general = mv.SoftmaxPolicy.tabular(logits), mv.SoftmaxPolicy(x, theta)
    slope = curvature = None
    if mdp.n_states < 50:
        exact = mdp.exact(literal=True)
        first, second = (literally(each.action_probabilities(mdp)) for each in (tabular, general))
        first, second = (rows / rows.sum(axis=1, keepdims=True) for rows in (first, second))
        slope = mv.gradient(exact, first, RISK_AVERSION, scores=tabular.features)
        curvature = mv.hessian(exact, second, RISK_AVERSION, scores=literally(x), score_gradients=0)
    yield compare(
        f"tabular gradient, {mdp.n_states:,} states",
        lambda: PlainChain(mdp, plain_softmax(logits)).tabular_gradient(),
        lambda: mv.gradient(mdp, tabular, RISK_AVERSION),
        slope,
    )
    yield compare(
        f"Hessian, {mdp.n_states:,} states, {count} parameters",
        lambda: PlainChain(mdp, plain_softmax(x @ theta)).hessian(x),
        lambda: mv.hessian(mdp, general, RISK_AVERSION),
        curvature,
    )


def comparisons() -> Iterator[Comparison]:
    small, dense, large = random_model(24, 5), random_model(1000, 500), random_model(100_000, 5)
    yield td_row("8 Gaussians", small, features.gaussian(small, 8))
    yield td_row("8 nearly collinear Gaussians", small, features.gaussian(small, 8, width=30))
    yield td_row("dense, 30 Gaussians", dense, features.gaussian(dense, 30))
    yield td_row("30 Gaussians", large, features.gaussian(large, 30))
    yield td_row("30 nearly collinear Gaussians", large, features.gaussian(large, 30, 12_000))
    middle = random_model(2000, 5)
    yield td_row("tabular", middle, features.tabular(middle))
    for mdp, count in (small, 8), (dense, 20), (large, 8):
        yield from derivative_rows(mdp, count)
