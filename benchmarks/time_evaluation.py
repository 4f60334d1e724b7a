"""Float policy evaluation. "All four" is V, M, W and d; building models is not timed."""

from collections.abc import Iterator

import numpy as np
import scipy.sparse
from quantecon.markov import DiscreteDP, gth_solve
from scipy.sparse.linalg import spsolve

import mvexact as mv
from benchmarks.harness import Comparison, best_time
from benchmarks.storm import StormChain
from mvexact.linalg.interface import Precision

FOUR = "value", "second_moment_value", "volatility_value", "discounted_distribution"


def dense_model(states):
    rng = np.random.default_rng(states)
    return mv.MDP(rng.dirichlet(np.ones(states), (states, 2)), rng.random((states, 2)), 0.95)


def random_actions(mdp, *batch):
    return np.random.default_rng(0).integers(0, mdp.n_actions, (*batch, mdp.n_states))


class QuantEcon:
    """One `DiscreteDP` whose rewards are overwritten, which spares it a rebuild for M and W."""

    def __init__(self, mdp):
        self.mdp, self.rewards = mdp, np.array(mdp.expected_rewards)
        if mdp.is_sparse or mdp.n_states > 2000:
            pairs = np.divmod(np.arange(self.rewards.size), mdp.n_actions)
            rows = scipy.sparse.csr_matrix(mdp.transitions.reshape(-1, mdp.n_states))
            self.rewards = self.rewards.ravel()
            self.problem = DiscreteDP(self.rewards.copy(), rows, mdp.discount, *pairs)
        else:
            self.problem = DiscreteDP(self.rewards.copy(), mdp.transitions, mdp.discount)

    def value(self, actions, rewards=None):
        self.problem.R[:] = self.rewards if rewards is None else rewards
        return self.problem.evaluate_policy(actions)

    def all_four(self, actions):
        gamma = self.mdp.discount
        start = (1 - gamma) * self.mdp.initial
        V, M = self.value(actions), self.value(actions, self.rewards**2)
        W = self.value(actions, (self.rewards - start @ V) ** 2)
        P = self.problem.RQ_sigma(actions)[1]
        if scipy.sparse.issparse(P):
            return V, M, W, spsolve((scipy.sparse.eye(len(V)) - gamma * P).T.tocsc(), start)
        return V, M, W, np.linalg.solve((np.eye(len(V)) - gamma * P).T, start)


def read(mdp, policy, names):
    result = mv.evaluate(mdp, policy)
    return [getattr(result, name) for name in names]


def errors(mdp, policy, names, peers, ours):
    """Against a double-double solve, whose own bound is added to both sides' errors."""
    careful = mv.evaluate(mdp, policy).certify.at(Precision.EXTENDED)
    worst = [0.0, 0.0]
    for name, *sides in zip(names, peers, ours, strict=True):
        truth = careful.process.visible(getattr(careful, name))
        for side, found in enumerate(sides):
            gap = truth - np.asarray(found)
            worst[side] = max(
                worst[side], (abs(gap.high) + gap.radius).max() / abs(truth.high).max()
            )
    return worst


def compare(work, peer_name, peer, target, mdp, policy, names=FOUR):
    peer_seconds, theirs = best_time(peer)
    our_seconds, ours = best_time(lambda: read(mdp, policy, names))
    if np.ndim(policy) == 3:
        policy, ours = policy[-1], [quantity[-1] for quantity in ours]
    return Comparison(
        work,
        peer_name,
        peer_seconds,
        our_seconds,
        target,
        *errors(mdp, policy, names, theirs, ours),
    )


def all_four(work, mdp, target):
    peer, actions = QuantEcon(mdp), random_actions(mdp)
    return compare(
        f"all four, {work}", "QuantEcon", lambda: peer.all_four(actions), target, mdp, actions
    )


def comparisons() -> Iterator[Comparison]:
    mdp = dense_model(15)
    yield all_four("15 states, one call", mdp, 0.5)
    peer, sweep = QuantEcon(mdp), random_actions(mdp, 10_000)
    yield compare(
        "all four, 15 states, 10,000 policies",
        "QuantEcon in a loop",
        lambda: [peer.all_four(actions) for actions in sweep][-1],
        10,
        mdp,
        np.eye(2)[sweep],
    )
    yield all_four("dense, 60 states", dense_model(60), None)
    yield all_four("dense, 200 states", dense_model(200), 1.5)

    mdp = dense_model(2000)
    yield all_four("dense, 2,000 states", mdp, 2)
    actions = random_actions(mdp)
    P = mdp.transitions[np.arange(2000), actions]
    yield compare(
        "stationary distribution, dense, 2,000 states",
        "QuantEcon's gth_solve",
        lambda: [gth_solve(P)],
        10,
        mdp,
        actions,
        ["stationary_distribution"],
    )

    mdp = mv.examples.garnet(5000, 4, 5, discount=0.99)
    peer, actions = QuantEcon(mdp), random_actions(mdp)
    yield compare(
        "V, random sparse, 5,000 states, γ = 0.99",
        "QuantEcon",
        lambda: [peer.value(actions)],
        200,
        mdp,
        actions,
        ["value"],
    )

    mdp = mv.examples.garnet(200_000, 1, 5, discount=0.99)
    lift = max(-mdp.expected_rewards.min(), 0)  # Storm needs rewards of 0 or more
    storm = StormChain(mdp.transitions, mdp.expected_rewards[:, 0] + lift, 0.99)
    peer_seconds, theirs = best_time(storm.check)
    our_seconds, ours = best_time(lambda: read(mdp, None, ["value"]))
    theirs = np.array([entry.value for entry in storm.entries(theirs)]) - lift / (1 - 0.99)
    yield Comparison(
        "V, random sparse, 200,000 states, γ = 0.99",
        "Storm",
        peer_seconds,
        our_seconds,
        3,
        *errors(mdp, None, ["value"], [theirs], ours),
    )

    yield all_four(
        "300×300 slippery grid, γ = 0.9999", mv.examples.slippery_grid(300, discount=0.9999), 2
    )
