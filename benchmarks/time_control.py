"""Planning beside QuantEcon and mdpsolver, and the frontier beside a plain hull recursion.

Neither side's time includes building its model. Ours includes all that we derive from the model.
"""

import time
from collections.abc import Iterator

import numpy as np

import mvexact as mv
from benchmarks.harness import Comparison, best_time

TOLERANCE = 1e-8
DISCOUNT = 0.99


def afresh(mdp, work):
    def run():
        mdp.derived.clear()
        return work(mdp)

    return best_time(run)


def discrete_dp(mdp):
    from quantecon.markov import DiscreteDP
    from scipy.sparse import csr_matrix

    states, actions = np.divmod(np.arange(mdp.n_states * mdp.n_actions), mdp.n_actions)
    rows = csr_matrix(mdp.transitions, copy=True)
    return DiscreteDP(mdp.expected_rewards.ravel().copy(), rows, mdp.discount, states, actions)


def quantecon(mdp):
    model = discrete_dp(mdp)
    return best_time(lambda: model.solve("mpi", epsilon=TOLERANCE, max_iter=10**6).v)


def mdpsolver_model(mdp):
    import mdpsolver

    shape = mdp.n_states, mdp.n_actions
    rows = mdp.transitions

    def nested(entries):
        flat = [row.tolist() for row in np.split(entries, rows.indptr[1:-1])]
        return [flat[start : start + shape[1]] for start in range(0, len(flat), shape[1])]

    given = {"tranMatProbs": nested(rows.data), "tranMatColumns": nested(rows.indices)}
    model = mdpsolver.model()
    model.mdp(discount=mdp.discount, rewards=mdp.expected_rewards.tolist(), **given)
    return model


def mdpsolver(mdp):
    times = []
    # A solved model starts from its last answer, so each run needs a new one.
    for parallel in (False, True):
        model = mdpsolver_model(mdp)
        start = time.perf_counter()
        model.solve(algorithm="mpi", tolerance=TOLERANCE, parallel=parallel)
        times.append(time.perf_counter() - start)
    return min(times), np.array(model.getValueVector())


def planning(name, mdp, risk_aversion) -> Iterator[Comparison]:
    neutral, truth = afresh(mdp, lambda mdp: mv.optimize(mdp).value)

    def error(values):
        return np.abs(values - truth).max() / np.abs(truth).max()

    peers = {"QuantEcon MPI": quantecon(mdp), "mdpsolver MPI": mdpsolver(mdp)}
    peer = min(peers, key=lambda each: peers[each][0])
    seconds, values = peers[peer]
    ours, found = afresh(mdp, lambda mdp: mv.value_iteration(mdp, TOLERANCE).value)
    yield Comparison(
        f"value_iteration, {name}", peer, seconds, ours, 2, error(values), error(found)
    )
    yield Comparison(f"optimize, {name}", peer, seconds, neutral, 0.5, error(values))
    averse, _ = afresh(mdp, lambda mdp: mv.optimize(mdp, risk_aversion).objective)
    work = f"optimize at λ = {risk_aversion}, {name}"
    yield Comparison(work, "our own at λ = 0", neutral, averse, 0.05)


def plain_hull(mdp):
    """The (J, E R²) of each vertex of the lower hull, by policy iteration afresh for each."""
    P, R, states = mdp.transitions, mdp.expected_rewards, np.arange(mdp.n_states)

    def solve(rewards):
        policy = rewards.argmax(axis=1)
        while True:
            matrix = np.eye(len(states)) - mdp.discount * P[states, policy]
            Q = rewards + mdp.discount * (P @ np.linalg.solve(matrix, rewards[states, policy]))
            better = Q.max(axis=1) > Q[states, policy] + 1e-12 * np.abs(Q).max()
            if not better.any():
                visits = (1 - mdp.discount) * np.linalg.solve(matrix.T, mdp.initial)
                return visits @ R[states, policy], visits @ R[states, policy] ** 2
            policy = np.where(better, Q.argmax(axis=1), policy)

    def refine(p, q):
        slope = (q[1] - p[1]) / (q[0] - p[0])
        v = solve(slope * R - R**2)
        if slope * v[0] - v[1] <= slope * p[0] - p[1] + 1e-14:
            return []
        return [*refine(p, v), v, *refine(v, q)]

    least, most = solve(-R), solve(R)
    return np.array([least, *refine(least, most), most])


def frontier(successors) -> Comparison:
    mdp = mv.examples.garnet(300, 4, successors, discount=DISCOUNT)
    seconds, hull = best_time(lambda: plain_hull(mdp), budget=0.1)
    ours, front = afresh(mdp, mv.frontier)
    for aversion in front.breakpoints[:: len(front.breakpoints) // 10]:
        best = (hull[:, 0] - aversion * (hull[:, 1] - hull[:, 0] ** 2)).max()
        assert np.isclose(front.at(aversion).objective, best, rtol=1e-9)
    work = f"frontier, 300 random states with {successors} successors"
    return Comparison(work, "NumPy hull recursion", seconds, ours, 20)


def comparisons() -> Iterator[Comparison]:
    examples = mv.examples
    yield from planning("100,000 random states", examples.garnet(100_000, discount=DISCOUNT), 1)
    yield from planning("200×200 grid", examples.slippery_grid(200, discount=DISCOUNT), 0.05)
    yield frontier(5)
    yield frontier(300)
