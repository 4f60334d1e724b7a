"""Answers by enumeration, in plain fractions, from `mdp.outcomes` alone."""

from collections import defaultdict
from fractions import Fraction
from itertools import product
from random import Random

import numpy as np

from mvexact import MDP


def random_model(seed, discount=None, states=None, rewards=(-3, -1, 0, 0, 1, 2), exact=True):
    """A small model with negative rewards, ties, termination and unavailable actions."""
    random = Random(seed)
    states, actions = states or random.randint(1, 4), random.randint(1, 3)
    ending = random.choice([0, 0, 0.25])

    def row():
        shares = random.choice([[4], [4], [2, 2], [1, 3], [1, 1, 2]])
        return [
            (
                Fraction(p, 4),
                random.randrange(states),
                random.choice(rewards),
                random.random() < ending,
            )
            for p in shares
        ]

    table = []
    for _ in range(states):
        rows = [row()]
        for _ in range(actions - 1):
            rows.append(random.choice([row(), row(), row(), row(), rows[0], []]))
        random.shuffle(rows)
        table.append(rows)
    if discount is None:
        discount = random.choice([0, 0.25, 0.5, 0.5, 0.875, 0.984375])
    start = random.choice([None, 0])
    return MDP.from_outcomes(table, Fraction(discount), start=start, exact=exact)


def deterministic_policies(mdp):
    return product(*(np.flatnonzero(offered).tolist() for offered in mdp.available))


def solve(matrix, known):
    """Gauss-Jordan elimination."""
    rows = [[*row, value] for row, value in zip(matrix, known, strict=True)]
    for k in range(len(rows)):
        pivot = next(i for i in range(k, len(rows)) if rows[i][k])
        rows[k], rows[pivot] = rows[pivot], rows[k]
        rows[k] = [Fraction(x) / rows[k][k] for x in rows[k]]
        for i, row in enumerate(rows):
            if i != k and row[k]:
                rows[i] = [x - row[k] * y for x, y in zip(row, rows[k], strict=True)]
    return [row[-1] for row in rows]


def values(mdp, actions, power=1):
    """The value of Rᵖ; at discount 1, None unless the policy surely ends."""
    rows = [mdp.outcomes[s][a] for s, a in enumerate(actions)]
    states = range(len(rows))
    resting = set()
    if mdp.discount == 1:
        reach = [{s} for s in states]
        for _, s in product(states, states):
            reach[s] = reach[s].union(*(reach[o.next_state] for o in rows[s] if not o.terminated))
        resting = {s for s in states if not any(o.reward for t in reach[s] for o in rows[t])}
        exits = resting | {s for s in states if any(o.terminated for o in rows[s])}
        if not all(reach[s] & exits for s in states):
            return None
    matrix = [[Fraction(s == t) for t in states] for s in states]
    for s in set(states) - resting:
        for p, t, _, ends in rows[s]:
            matrix[s][t] -= 0 if ends else mdp.discount * p
    return solve(matrix, [sum(p * r**power for p, _, r, _ in row) for row in rows])


def mean_and_volatility(mdp, actions):
    mean, square = ((1 - mdp.discount) * (mdp.initial @ values(mdp, actions, k)) for k in (1, 2))
    return mean, square - mean**2


def all_points(mdp):
    return {mean_and_volatility(mdp, actions) for actions in deterministic_policies(mdp)}


def envelope(points):
    """(λ, J, ν²) at the start of each piece of max J − λν²."""
    pieces = [(0, *max(points, key=lambda point: (point[0], -point[1])))]
    while calmer := [point for point in points if point[1] < pieces[-1][2]]:
        _, mean, volatility = pieces[-1]
        aversion, v, j = min(((mean - j) / (volatility - v), v, j) for j, v in calmer)
        pieces.append((aversion, j, v))
    return pieces


def paths(mdp, policy, horizon, start=None):
    """The law of (state or None once ended, return so far) after `horizon` steps."""
    initial = enumerate(mdp.initial) if start is None else [(start, Fraction(1))]
    law = {(s, Fraction(0)): p for s, p in initial if p}
    for t in range(horizon):
        following = defaultdict(Fraction)
        for (s, total), mass in law.items():
            if s is None:
                following[s, total] += mass
                continue
            for chance, row in zip(policy[s], mdp.outcomes[s], strict=True):
                for p, next_state, reward, ends in row if chance else []:
                    key = None if ends else next_state, total + mdp.discount**t * reward
                    following[key] += mass * chance * p
        law = following
    return law


def return_law(mdp, policy, horizon, start=None):
    law = defaultdict(Fraction)
    for (_, total), mass in paths(mdp, policy, horizon, start).items():
        law[total] += mass
    return dict(sorted(law.items()))


def idle_states(mdp):
    """Those that only stay and pay 0, and so are an end."""
    return [
        state
        for state, rows in enumerate(mdp.outcomes)
        if all(outcome[1:] == (state, 0, False) for row in rows for outcome in row)
    ]
