"""The learners' exact laws, by listing every path in plain fractions, with no mvexact formula."""

from fractions import Fraction

import numpy as np

from verify.cases import padded
from verify.referee import identity, law, solve, zeros


def ended(case):
    """The states on entering which a run restarts."""
    referee = case.referee
    if referee.discount < 1:
        return np.arange(referee.size) == referee.size - 1
    reach = (referee.matrix > 0) | np.eye(referee.size, dtype=bool)
    for _ in range(referee.size):
        reach = reach @ reach
    return (reach <= reach.T).all(axis=1)


def starts(distribution):
    return [(mass, state) for state, mass in enumerate(distribution) if mass]


def live_features(case):
    return padded(case.features) * ~ended(case)[:, None]


def critic_values(case, coefficients, centre):
    """Φω, and the known value of the absorbing state."""
    values = live_features(case) @ np.array(coefficients)
    if case.risk_aversion:
        values[-1] = -case.risk_aversion * centre**2 / (1 - case.referee.discount)
    return values


def td_error(case, values, centre, step, next_state):
    reward = step.reward - case.risk_aversion * (step.reward - centre) ** 2
    return reward + case.referee.discount * values[next_state] - values[step.state]


def critic_law(case, step_size, batch_size, updates, start, estimates):
    """{ω: probability} after mini-batch TD, given the law of Ĵ."""
    referee, features, stops = case.referee, live_features(case), ended(case)

    def advanced(atoms):
        for (centre, frozen, running, state), mass in atoms.items():
            values = critic_values(case, frozen, centre)
            for chance, step in referee.taken[state]:
                error = td_error(case, values, centre, step, step.next_state)
                moved = tuple(running + step_size * error * features[state] / batch_size)
                onward = (
                    starts(referee.initial) if stops[step.next_state] else [(1, step.next_state)]
                )
                yield from (((centre, frozen, moved, to), mass * chance * p) for p, to in onward)

    atoms = {
        (centre, tuple(start), tuple(start), state): mass * p
        for centre, mass in estimates.items()
        for p, state in starts(referee.initial)
    }
    for _ in range(updates):
        for _ in range(batch_size):
            atoms = law(advanced(atoms))
        atoms = law(((key[0], key[2], *key[2:]), mass) for key, mass in atoms.items())
    return law((key[2], mass) for key, mass in atoms.items())


def scores(case):
    features = padded(case.policy.features)
    return features - (case.referee.policy[..., None] * features).sum(axis=1, keepdims=True)


def actor_law(case, coefficients, centre, batch_size, first, restart_in_td_error=False):
    """{v̂: probability} for one batch whose first state has the law `first`."""
    referee, psi = case.referee, scores(case)
    values = critic_values(case, coefficients, centre)
    restarts = [((1 - referee.discount) * p, state) for p, state in starts(referee.initial)]

    def advanced(atoms):
        for (total, state), mass in atoms.items():
            for chance, step in referee.taken[state]:
                for p, to in [(referee.discount, step.next_state), *restarts]:
                    seen = to if restart_in_td_error else step.next_state
                    term = td_error(case, values, centre, step, seen) * psi[state, step.action]
                    yield (tuple(total + term / batch_size), to), mass * chance * p

    atoms = {(tuple(zeros(psi.shape[2])), state): mass for mass, state in starts(first)}
    for _ in range(batch_size):
        atoms = law(advanced(atoms))
    return law((total, mass) for (total, _), mass in atoms.items())


def mean_and_covariance(atoms):
    vectors, masses = np.array(list(atoms)), np.array(list(atoms.values()))
    mean = masses @ vectors
    return mean, ((vectors - mean).T * masses) @ (vectors - mean)


def square_distance(atoms, target):
    return sum(mass * sum((np.array(vector) - target) ** 2) for vector, mass in atoms.items())


def gradient(case):
    """E_d[ψ Q^λ]."""
    referee = case.referee
    values = referee.action_value_of(referee.transform(case.risk_aversion))
    weights = referee.discounted_distribution[:, None] * referee.policy * values
    return (weights[..., None] * scores(case)).sum(axis=(0, 1))


def lstd_covariance(case):
    """From the fundamental matrix of the chain of steps. ZeroDivisionError if it is not unique."""
    referee, features, stops = case.referee, live_features(case), ended(case)
    onward = np.where(stops[:, None], referee.initial, identity(referee.size))
    reached = referee.initial > 0
    for _ in range(referee.size):
        reached = reached | (reached @ (referee.matrix @ onward) > 0)
    steps = [pair for state in np.flatnonzero(reached) for pair in referee.taken[state]]
    chain = np.array([[onward[a.next_state, b.state] * p for p, b in steps] for _, a in steps])
    flow, ones = identity(len(steps)) - chain, zeros(len(steps)) + 1
    weights = solve(np.vstack([flow.T, ones]), np.append(0 * ones, Fraction(1)))

    centre = referee.mean_reward if case.risk_aversion else 0
    here = features[[step.state for _, step in steps]]
    slopes = referee.discount * features[[step.next_state for _, step in steps]] - here
    blank = critic_values(case, zeros(features.shape[1]), centre)
    rewards = np.array([td_error(case, blank, centre, step, step.next_state) for _, step in steps])
    matrix = (here.T * weights) @ slopes
    errors = rewards - slopes @ solve(matrix, (here.T * weights) @ rewards)
    noise = solve(matrix, here.T * errors)
    lagged = (noise * weights) @ solve(flow + np.outer(ones, weights), noise.T)
    return lagged + lagged.T - (noise * weights) @ noise.T
