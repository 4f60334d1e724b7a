"""Walks on a line, with deep wells and astronomically long episodes, and their exact answers.

An action is (chance up, chance down, reward), and ends the episode if both chances are 0.
The answers come from the tridiagonal algorithm and detailed balance, which share no code with ours.
"""

from itertools import pairwise

import numpy as np
from flint import fmpq

import mvexact as mv


def model(walk, discount, start=0):
    def outcomes(state, up, down, reward):
        above, below = min(state + 1, len(walk) - 1), max(state - 1, 0)
        moves = [(up, above, reward, False), (down, below, reward, False)]
        return moves if up or down else [(1.0, state, reward, True)]

    table = [[outcomes(state, *action) for action in actions] for state, actions in enumerate(walk)]
    return mv.MDP.from_outcomes(table, discount, start=start)


def exact(number):
    return fmpq(*float(number).as_integer_ratio())


def _weights(action, discount):
    up, down, reward = map(exact, action)
    scale = exact(discount) / (up + down) if up or down else 0
    return up * scale, down * scale, reward


def values(walk, actions, discount):
    """By elimination from below, V(s) = gain(s) + link(s)·V(s + 1)."""
    gains, links = [fmpq(0)], [fmpq(1)]
    for state, action in enumerate(actions):
        up, down, reward = _weights(walk[state][action], discount)
        is_top = state == len(walk) - 1
        pivot = 1 - down * links[-1] - (up if is_top else 0)
        gains.append((reward + down * gains[-1]) / pivot if pivot else fmpq(0))
        links.append(fmpq(0) if is_top else up / pivot)
    found = [fmpq(0)]
    for gain, link in zip(gains[:0:-1], links[:0:-1], strict=True):
        found.append(gain + link * found[-1])
    return found[:0:-1]


def optimal_values(walk, actions, discount):
    """By policy iteration from these actions."""
    actions, top = list(actions), len(walk) - 1
    while True:
        found, before = values(walk, actions, discount), list(actions)
        for state, choices in enumerate(walk):
            above, below = found[min(state + 1, top)], found[max(state - 1, 0)]
            weights = (_weights(choice, discount) for choice in choices)
            ahead = [reward + up * above + down * below for up, down, reward in weights]
            if max(ahead) > found[state]:
                actions[state] = ahead.index(max(ahead))
        if actions == before:
            return found


def stationary_distribution(ups):
    """Of the reflecting walk that goes down with the float 1 − up."""
    chances = [(exact(up), exact(1 - up)) for up in ups]
    chances = [(up / (up + down), down / (up + down)) for up, down in chances]
    masses = [fmpq(1)]
    for (up, _), (_, down) in pairwise(chances):
        masses.append(masses[-1] * up / down)
    total = sum(masses)
    return [mass / total for mass in masses]


def slopes(random, states):
    """Up-chances that stay the same over a few long stretches."""
    stretches = random.integers(1, 5)
    chances = random.choice([1 / 16, 1 / 4, 0.3, 7 / 16, 1 / 2, 0.55, 3 / 4, 7 / 8], stretches)
    return chances[np.sort(random.integers(stretches, size=states))].tolist()


def largest_error(found, truth):
    return max(abs(exact(ours) - true) for ours, true in zip(found, truth, strict=True))
