"""A referee for finite horizons and average reward, which shares no formula with mvexact."""

from fractions import Fraction
from itertools import product

import numpy as np
from flint import fmpq, fmpq_mat
from scipy.optimize import linprog


def outcomes(mdp):
    """table[s][a] = [(p, s', r)], with termination as a last state that pays 0."""
    end = mdp.n_states
    table = [
        [[(p, end if done else to, r) for p, to, r, done in row] for row in state]
        for state in mdp.outcomes
    ]
    return [*table, [[(Fraction(1), end, Fraction(0))]] + [[]] * (mdp.n_actions - 1)]


def padded(rule):
    return [*map(list, rule), [1] + [0] * (len(rule[0]) - 1)]


def episodes(mdp, rules, state):
    """Every run of len(rules) steps from a state, as (probability, [(s, a, r), ...])."""
    table, runs = outcomes(mdp), [(Fraction(1), state, [])]
    for rule in map(padded, rules):
        runs = [
            (chance * rule[s][a] * p, to, [*steps, (s, a, r)])
            for chance, s, steps in runs
            for a, row in enumerate(table[s])
            for p, to, r in row
            if rule[s][a]
        ]
    return [(chance, steps) for chance, _, steps in runs]


def horizon_moments(mdp, rules):
    """J and E R², by carrying the state's distribution forwards."""
    table, mass, sums, weight = outcomes(mdp), [*mdp.initial, 0], [0, 0, 0], Fraction(1)
    for rule in map(padded, rules):
        later = [0] * len(mass)
        for s, state in enumerate(table):
            for a, row in enumerate(state):
                for p, to, r in row if mass[s] and rule[s][a] else ():
                    later[to] += (chance := mass[s] * rule[s][a] * p)
                    sums = [total + weight * chance * r**k for k, total in enumerate(sums)]
        mass, weight = later, weight * mdp.discount
    return sums[1] / sums[0], sums[2] / sums[0]


def gain_and_bias(mdp, rule, power=1):
    """Of R to a power, from (I − P)g = 0, g + (I − P)h = r, h + (I − P)w = 0 (Puterman, 8.2.9)."""
    table, rule = outcomes(mdp), padded(rule)
    n = len(table)
    system = np.zeros((3 * n, 3 * n + 1), dtype=object)
    for s, state in enumerate(table):
        system[n + s, s] = system[2 * n + s, n + s] = 1
        for block in 0, n, 2 * n:
            system[block + s, block + s] += 1
        for a, row in enumerate(state):
            for p, to, r in row:
                system[n + s, -1] += rule[s][a] * p * r**power
                for block in 0, n, 2 * n:
                    system[block + s, block + to] -= rule[s][a] * p
    rows = [[fmpq(x.numerator, x.denominator) for x in row] for row in system.tolist()]
    solved = [Fraction(str(row[-1])) for row in fmpq_mat(rows).rref()[0].tolist()]
    return solved[: n - 1], solved[n : 2 * n - 1]


def average_moments(mdp, rule):
    return tuple(np.dot(mdp.initial, gain_and_bias(mdp, rule, power)[0]) for power in (1, 2))


def deterministic_rules(mdp):
    choices = product(*(np.flatnonzero(row) for row in mdp.available))
    return [np.eye(mdp.n_actions, dtype=int)[list(actions)].tolist() for actions in choices]


def all_moments(mdp, horizon=None):
    """The (J, E R²) of every deterministic policy: time-varying, or with no horizon, on average."""
    rules = deterministic_rules(mdp)
    if horizon is None:
        return {average_moments(mdp, rule) for rule in rules}
    return {horizon_moments(mdp, each) for each in product(rules, repeat=horizon)}


def least_volatility(mdp, mean, horizon=None, criterion="discounted"):
    """The least ν² of the occupancies with this J, by linear programming; None if there is none."""
    table, gamma = outcomes(mdp), float(mdp.discount)
    pairs = [(s, row) for s, state in enumerate(table) for row in state if row]
    leave, enter = np.zeros((2, len(table), len(pairs)))
    for column, (s, row) in enumerate(pairs):
        leave[s, column] = 1
        for p, to, _ in row:
            enter[to, column] += p
    paid = np.array([[sum(p * r**k for p, _, r in row) for _, row in pairs] for k in (1, 2)], float)
    start = np.array([*mdp.initial, 0], float)
    if criterion == "average":  # the two layers of Hordijk and Kallenberg
        flow = np.block([[leave - enter, 0 * leave], [leave, leave - enter]])
        supply, paid = np.r_[0 * start, start], np.c_[paid, 0 * paid]
    elif horizon:
        flow = np.kron(np.eye(horizon), leave) - gamma * np.kron(np.eye(horizon, k=-1), enter)
        supply = np.r_[start, np.zeros((horizon - 1) * len(start))]
        supply, paid = supply / (gamma ** np.arange(horizon)).sum(), np.tile(paid, horizon)
    else:
        flow, supply = leave - gamma * enter, (1 - gamma) * start
    found = linprog(paid[1], A_eq=np.r_[flow, paid[:1]], b_eq=np.r_[supply, mean])
    return found.fun - mean**2 if found.success else None
