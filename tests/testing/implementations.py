"""Functions as users would write them. None uses mvexact's solvers; `bug` plants one mistake."""

import itertools
import math
import random
from fractions import Fraction

import numpy as np


def steps_of(mdp):
    for s, choices in enumerate(mdp.outcomes):
        for a, outcomes in enumerate(choices):
            for outcome in outcomes:
                yield s, a, *outcome


def arrays(mdp, bug=None, transform=lambda reward: reward):
    """P (S, A, S) and the mean transformed reward (S, A)."""
    P, R = np.zeros(mdp.transitions.shape), np.zeros(mdp.available.shape)
    for s, a, p, successor, reward, ends in steps_of(mdp):
        if bug == "integer rewards":
            reward = int(reward)
        if bug == "clipped rewards":
            reward = min(reward, 3)
        if not (ends and bug == "last reward"):
            R[s, a] += p * transform(reward)
        if bug == "termination" or not ends:
            P[s, a, successor] = p + P[s, a, successor] * (bug != "overwrite")
    if bug == "averaged":
        R = transform(mdp.expected_rewards)
    return P, R


def solved(mdp, policy, P, R, bug=None):
    if bug == "uniform policy":
        policy = mdp.available / mdp.available.sum(axis=1, keepdims=True)
    if bug == "greedy policy":
        policy = np.eye(mdp.n_actions)[policy.argmax(axis=1)]
    chain = np.einsum("sa,tas->st" if bug == "swapped axes" else "sa,sat->st", policy, P)
    discount = mdp.discount ** (2 if bug == "squared discount" else 1)
    matrix = np.eye(len(chain)) - discount * (chain.T if bug == "transposed" else chain)
    return np.linalg.solve(matrix, (policy * R).sum(axis=1))


def value(mdp, policy, bug=None):
    factors = {"normalised": 1 - mdp.discount, "late": mdp.discount, "slightly off": 1.001}
    return solved(mdp, policy, *arrays(mdp, bug), bug) * factors.get(bug, 1)


def second_moment(mdp, policy, bug=None):
    return solved(mdp, policy, *arrays(mdp, bug, np.square))


def mean_reward(mdp, policy, bug=None):
    values = value(mdp, policy)
    start = values.mean() if bug == "uniform start" else mdp.initial @ values
    return start * (1 if bug == "unnormalised" else 1 - mdp.discount)


def volatility(mdp, policy, bug=None):
    J, g = mean_reward(mdp, policy), mdp.discount
    P, R = arrays(mdp, bug, lambda reward: (reward - J) ** 2)
    if bug != "tail":
        R = R + mdp.termination * g * J**2 / (1 - g)
    return (1 - g) * mdp.initial @ solved(mdp, policy, P, R)


def volatility_from_arrays(mdp, policy):
    """Right only for R(s, a) with no termination."""
    R = (mdp.expected_rewards - mean_reward(mdp, policy)) ** 2
    return (1 - mdp.discount) * mdp.initial @ solved(mdp, policy, mdp.transitions, R)


def objective(mdp, policy, risk_aversion=0.5):
    J = mean_reward(mdp, policy)
    return J - risk_aversion * (
        (1 - mdp.discount) * mdp.initial @ second_moment(mdp, policy) - J**2
    )


def action_value_with_gaps(mdp, policy):
    Q = mdp.expected_rewards + mdp.discount * mdp.transitions @ value(mdp, policy)
    return np.where(mdp.available, Q, -np.inf)


def iterated_value(mdp, policy, bug=None):
    chain = np.einsum("sa,sat->st", policy, mdp.transitions)
    rewards, values = (policy * mdp.expected_rewards).sum(axis=1), np.zeros(mdp.n_states)
    for _ in range(250 if bug == "cap" else 10**6):
        values, old = rewards + mdp.discount * chain @ values, values
        change = values - old if bug == "signed change" else abs(values - old)
        if change.max() < 1e-6:
            break
    return values


def float32_value(mdp, policy):
    P, R, policy = (x.astype(np.float32) for x in (mdp.transitions, mdp.expected_rewards, policy))
    matrix = np.eye(len(P), dtype=np.float32) - mdp.discount * np.einsum("sa,sat->st", policy, P)
    return np.linalg.inv(matrix) @ (policy * R).sum(axis=1)


def fraction_value(mdp, policy):
    """Gauss-Jordan elimination on lists."""
    size = mdp.n_states
    rows = [[Fraction(s == t) for t in range(size + 1)] for s in range(size)]
    for s, a, p, successor, reward, ends in steps_of(mdp):
        weight = Fraction(policy[s][a]) * Fraction(p)
        rows[s][size] += weight * Fraction(reward)
        rows[s][successor] -= weight * Fraction(mdp.discount) * (not ends)
    for k in range(size):
        pivot = [entry / rows[k][k] for entry in rows[k]]
        rows = [[x - row[k] * y for x, y in zip(row, pivot, strict=True)] for row in rows]
        rows[k] = pivot
    return [row[size] for row in rows]


def return_variance(mdp, policy, bug=None):
    """E[G²] − V²."""
    V, g = value(mdp, policy), mdp.discount
    R = np.zeros(policy.shape)
    for s, a, p, successor, reward, ends in steps_of(mdp):
        R[s, a] += p * (reward**2 + 2 * g * reward * V[successor] * (not ends))
    return solved(mdp, policy, mdp.transitions, R, None if bug else "squared discount") - V**2


def stationary(mdp, policy, bug=None):
    chain = np.einsum("sa,sat->st", policy, mdp.transitions)
    if bug == "powers":
        return np.linalg.matrix_power(chain, 1000)[0]
    eigenvalues, vectors = np.linalg.eig(chain if bug == "transposed" else chain.T)
    vector = vectors[:, np.argmin(abs(eigenvalues - 1))].real
    return vector / vector.sum()


def long_run_ignoring_start(mdp, policy):
    lazy = (np.eye(mdp.n_states) + np.einsum("sa,sat->st", policy, mdp.transitions)) / 2
    return np.linalg.matrix_power(lazy, 2**20).mean(axis=0)


def softmax(features, parameters):
    weights = np.exp(features @ parameters)
    return weights / weights.sum(axis=1, keepdims=True)


def policy_gradient(mdp, policy, bug=None):
    pi, (P, R) = softmax(policy.features, policy.parameters), arrays(mdp, bug)
    Q = R + mdp.discount * P @ solved(mdp, pi, P, R)
    chain = np.einsum("sa,sat->st", pi, P)
    visits = np.linalg.solve(np.eye(len(pi)) - mdp.discount * chain.T, mdp.initial)
    if bug == "no discount":
        visits, here = 0, mdp.initial
        for _ in range(500):
            visits, here = visits + here, here @ chain
    if bug == "no discount, solved":
        visits = np.linalg.solve(np.eye(len(pi)) - chain.T, mdp.initial)
    if bug == "transposed visits":
        visits = np.linalg.solve(np.eye(len(pi)) - mdp.discount * chain, mdp.initial)
    if bug == "normalised":
        visits = visits * (1 - mdp.discount)
    means = np.einsum("sa,sak->sk", pi, policy.features)[:, None]
    scores = policy.features - means * (bug != "raw score")
    return np.einsum("s,sa,sak->k", visits, pi * Q, scores)


def differenced(quantity):
    def gradient(mdp, policy):
        def at(shift):
            return quantity(mdp, softmax(policy.features, policy.parameters + shift))

        return [(at(step) - at(-step)) / 2e-5 for step in 1e-5 * np.eye(len(policy.parameters))]

    return gradient


def td_update(w, x, reward, next_x, terminated, discount, step_size, bug=None):
    if bug == "squared discount":
        discount = discount**2
    later = discount * next_x * (bug == "termination" or not terminated)
    error = reward + later @ w - x @ w
    if bug == "clipped":
        error = np.clip(error, -3, 3)
    step = step_size * error * (x - later if bug == "residual" else x)
    return step if bug == "increment" else w + step


def float32_td_update(w, x, reward, next_x, terminated, discount, step_size):
    w, x, next_x = np.float32([w, x, next_x])
    return (
        w
        - step_size * np.outer(x, x - (1 - terminated) * discount * next_x) @ w
        + (step_size * reward * x)
    )


def gae(rewards, values, next_values, terminated, truncated, discount, trace_decay, bug=None):
    if bug == "flags early":
        terminated, truncated = (np.append(flags[1:], False) for flags in (terminated, truncated))
    if bug == "flags late":
        terminated, truncated = (np.append(False, flags[:-1]) for flags in (terminated, truncated))
    if bug == "early bootstrap":
        next_values = np.append(next_values[:-1], values[-1])
    if bug == "reset value":
        next_values = np.append(values[1:], next_values[-1])
    done = terminated | truncated
    no_bootstrap = {"truncation": done, "termination": done & False}.get(bug, terminated)
    decay = trace_decay * (1 if bug == "decay" else discount)
    advantages, running = np.zeros(len(rewards)), 0.0
    for t in reversed(range(len(rewards))):
        error = rewards[t] + discount * next_values[t] * (1 - no_bootstrap[t]) - values[t]
        running = error + decay * running * (1 - (terminated if bug == "leak" else done)[t])
        advantages[t] = running
    return advantages + values if bug == "returns" else advantages


def n_step(rewards, values, next_values, terminated, truncated, discount, steps):
    returns = []
    for start in range(len(rewards)):
        total = 0
        for t in range(start, min(start + steps, len(rewards))):
            total += discount ** (t - start) * rewards[t]
            if terminated[t] or truncated[t]:
                break
        returns.append(total + discount ** (t + 1 - start) * next_values[t] * (not terminated[t]))
    return returns


def lambda_returns(*rollout):
    """The forward view: a geometric mixture of n-step returns."""
    *rest, decay = rollout
    size = len(rest[0])
    weights = [(1 - decay) * decay**k for k in range(size - 1)] + [decay ** (size - 1)]
    return sum(weight * np.array(n_step(*rest, k + 1)) for k, weight in enumerate(weights))


def policy_iteration(mdp, bug=None):
    P, R = arrays(mdp, bug)
    actions = mdp.available.argmax(axis=1)
    for _ in range(1 if bug == "one improvement" else 20):
        Q = R + (bug != "myopic") * mdp.discount * P @ solved(mdp, np.eye(len(R.T))[actions], P, R)
        actions = np.where(mdp.available, Q, -np.inf).argmax(axis=1)
    return Q.argmax(axis=1) if bug == "unmasked" else actions


def all_ties(mdp):
    Q = action_value_with_gaps(mdp, np.eye(mdp.n_actions)[policy_iteration(mdp)])
    best = Q.max(axis=1, keepdims=True) - Q < 1e-9
    return best / best.sum(axis=1, keepdims=True)


def best_by_enumeration(mdp):
    choices = itertools.product(*map(np.flatnonzero, mdp.available))
    return max(choices, key=lambda actions: objective(mdp, np.eye(mdp.n_actions)[list(actions)]))


def value_iteration(mdp, sweeps=10_000):
    """The greedy policy, in float32."""
    P, R = np.float32(mdp.transitions), np.float32(mdp.expected_rewards)
    values = np.zeros(mdp.n_states, np.float32)
    for _ in range(sweeps):
        Q = np.where(mdp.available, R + mdp.discount * P @ values, -np.inf)
        values, old = Q.max(axis=1), values
        if abs(values - old).max() < 1e-6:
            break
    return Q.argmax(axis=1)


def values_once_policy_settles(mdp):
    values, actions = np.zeros(mdp.n_states), None
    while True:
        Q = mdp.expected_rewards + mdp.discount * mdp.transitions @ values
        Q = np.where(mdp.available, Q, -np.inf)
        values, actions, previous = Q.max(axis=1), Q.argmax(axis=1), actions
        if np.array_equal(actions, previous):
            return values


def episode(mdp, policy, seed, bug=None):
    """The rewards of one run."""
    draw, outcomes, policy = random.Random(seed).choices, list(mdp.outcomes), policy.tolist()
    (s,) = draw(range(mdp.n_states), mdp.initial)
    while True:
        (row,) = draw(outcomes[s], policy[s])
        ((_, s, reward, ends),) = draw(row, [outcome[0] for outcome in row])
        yield reward
        if ends and bug != "termination":
            return


def monte_carlo(mdp, policy, seed, bug=None, horizon=40):
    rewards = itertools.islice(episode(mdp, policy, seed, bug), horizon)
    total = sum(mdp.discount**t * reward for t, reward in enumerate(rewards, bug == "late"))
    return total * (1 if bug == "unnormalised" else 1 - mdp.discount)


def weighted_by_ratios(mdp, policy, seed, bug=None, horizon=40):
    """Per-decision importance sampling from the uniform policy."""
    draw, outcomes, policy = random.Random(seed), list(mdp.outcomes), policy.tolist()
    (s,), weight, total = draw.choices(range(mdp.n_states), mdp.initial), 1, 0
    for t in range(horizon):
        offered = [a for a, row in enumerate(outcomes[s]) if row]
        a = draw.choice(offered)
        weight = policy[s][a] * len(offered) * (1 if bug == "last ratio" else weight)
        ((_, s, reward, ends),) = draw.choices(outcomes[s][a], [o[0] for o in outcomes[s][a]])
        total += mdp.discount**t * weight * reward
        if ends:
            break
    return (1 - mdp.discount) * total


def reward_at_a_geometric_time(mdp, policy, seed):
    time = math.floor(math.log(1 - random.Random(-seed - 0.5).random(), mdp.discount))
    return next(itertools.islice(episode(mdp, policy, seed), time, None), 0)
