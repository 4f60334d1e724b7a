"""The truth by routes that share no code with mvexact: only `mdp.outcomes` is read.

Everything is a plain `Fraction`. Vectors have one more entry than the model has states: the last is
the absorbing state that termination leads to.
"""

from collections import defaultdict
from fractions import Fraction
from functools import cached_property
from itertools import product
from typing import NamedTuple

import numpy as np

from verify.jets import Jet


class Step(NamedTuple):
    state: int
    action: int
    probability: Fraction
    """Given the state and the action."""
    next_state: int
    reward: Fraction


def fractions(values):
    """An object array of fractions. Jets pass through, so that a referee can differentiate."""
    convert = np.frompyfunc(lambda x: x if type(x) in (Fraction, Jet) else Fraction(x), 1, 1)
    return convert(np.array(values, dtype=object))


def zeros(*shape):
    return np.full(shape, Fraction(0), dtype=object)


def identity(size):
    return fractions(np.eye(size, dtype=int))


def eliminate(matrix, known):
    """Gauss-Jordan: one x with matrix @ x = known, its free entries 0; and the matrix's rank."""
    width = matrix.shape[1]
    rows = fractions(np.column_stack([matrix, known])).tolist()
    pivots = []
    for column in range(width):
        top = len(pivots)
        found = next((i for i in range(top, len(rows)) if rows[i][column]), None)
        if found is None:
            continue
        rows[top], rows[found] = rows[found], rows[top]
        rows[top] = pivot = [entry / rows[top][column] for entry in rows[top]]
        for i, row in enumerate(rows):
            if i != top and row[column]:
                rows[i] = [a - row[column] * b if b else a for a, b in zip(row, pivot, strict=True)]
        pivots.append(column)
    if any(any(row) for row in rows[len(pivots) :]):
        raise ZeroDivisionError("the equations contradict each other")
    solution = zeros(width, *np.shape(known)[1:])
    for column, row in zip(pivots, rows, strict=False):
        solution[column] = row[width:] if solution.ndim > 1 else row[width]
    return solution, len(pivots)


def rank(matrix):
    return eliminate(matrix, zeros(len(matrix)))[1]


def solve(matrix, known):
    """The only solution; ZeroDivisionError if there is none or many."""
    solution, found = eliminate(matrix, known)
    if found < len(solution):
        raise ZeroDivisionError("the matrix is singular")
    return solution


def project(features, weights, values):
    """The vector in the features' span that is nearest to the values in the weighted norm."""
    weighted = features.T * weights
    return features @ eliminate(weighted @ features, weighted @ values)[0]


def deterministic_policies(mdp):
    """All of them, as (S, A) probabilities."""
    offered = [[a for a, listed in enumerate(row) if listed] for row in mdp.outcomes]
    return [identity(mdp.n_actions)[list(choice)] for choice in product(*offered)]


class Referee:
    """One (S, A) policy on one model, whose floats, if any, are read literally."""

    def __init__(self, mdp, policy):
        self.size = size = mdp.n_states + 1
        self.discount = Fraction(mdp.unrounded_discount)
        self.initial = _normalised(fractions([*mdp.initial, 0]))
        self.policy = _normalised(fractions([*policy, np.eye(mdp.n_actions, dtype=int)[0]]))
        self.steps = [Step(size - 1, 0, Fraction(1), size - 1, Fraction(0))]
        for state, row in enumerate(mdp.outcomes):
            for action, listed in enumerate(row):
                total = sum(Fraction(outcome[0]) for outcome in listed)
                self.steps += [
                    Step(state, action, Fraction(p) / total, size - 1 if ends else to, Fraction(r))
                    for p, to, r, ends in listed
                ]
        self.taken = [[] for _ in range(size)]
        """For each state, its possible steps and their probabilities under the policy."""
        self.matrix = zeros(size, size)
        for step in self.steps:
            if chance := self.policy[step.state, step.action] * step.probability:
                self.taken[step.state].append((chance, step))
                self.matrix[step.state, step.next_state] += chance

    def per_action(self, function):
        """E[function(step) | s, a]; 0 for an unavailable action."""
        means = zeros(*self.policy.shape)
        for step in self.steps:
            means[step.state, step.action] += step.probability * function(step)
        return means

    def per_state(self, function):
        """E[function(step) | s]."""
        return np.array([sum(p * function(step) for p, step in row) for row in self.taken])

    def accumulate(self, rewards, discount):
        """Σ discountᵗ Pᵗ rewards. At discount 1, ZeroDivisionError if payments never stop."""
        live = self._can_be_paid if discount == 1 else np.ones(self.size, dtype=bool)
        total = zeros(*rewards.shape)
        system = identity(self.size) - discount * self.matrix
        total[live] = solve(system[live][:, live], rewards[live])
        return total

    @cached_property
    def _can_be_paid(self):
        live = self.per_state(lambda step: abs(step.reward)) > 0
        for _ in range(self.size):
            live = live | (self.matrix[:, live] > 0).any(axis=1)
        return live

    def value_of(self, transform):
        """The value of transform(R)."""
        return self.accumulate(self.per_state(lambda step: transform(step.reward)), self.discount)

    def action_value_of(self, transform):
        later = self.discount * self.value_of(transform)
        return self.per_action(lambda step: transform(step.reward) + later[step.next_state])

    @cached_property
    def value(self):
        return self.value_of(lambda reward: reward)

    @cached_property
    def second_moment_value(self):
        return self.value_of(lambda reward: reward**2)

    @cached_property
    def discounted_distribution(self):
        system = identity(self.size) - self.discount * self.matrix
        return solve(system.T, (1 - self.discount) * self.initial)

    @cached_property
    def mean_reward(self):
        return self.discounted_distribution @ self.per_state(lambda step: step.reward)

    @cached_property
    def volatility(self):
        squares = self.per_state(lambda step: step.reward**2)
        return self.discounted_distribution @ squares - self.mean_reward**2

    def objective(self, risk_aversion):
        return self.mean_reward - risk_aversion * self.volatility

    def transform(self, risk_aversion, centre=None):
        """R -> R − λ(R − centre)², by default around J."""
        if not risk_aversion:
            return lambda reward: reward
        centre = self.mean_reward if centre is None else centre
        return lambda reward: reward - risk_aversion * (reward - centre) ** 2

    @cached_property
    def return_square(self):
        """E[G² | s]."""
        later = 2 * self.discount * self.value
        rewards = self.per_state(lambda step: step.reward * (step.reward + later[step.next_state]))
        return self.accumulate(rewards, self.discount**2)

    @cached_property
    def long_run_distribution(self):
        """The x of x(I − P) = 0 and x + y(I − P) = μ0, which is unique though y is not."""
        size = self.size
        flow = (identity(size) - self.matrix).T
        system = np.block([[flow, zeros(size, size)], [identity(size), flow]])
        return eliminate(system, np.concatenate([zeros(size), self.initial]))[0][:size]

    @cached_property
    def stationary_distribution(self):
        """ZeroDivisionError if there are many. An absorbing state that nothing enters is none."""
        size = self.size if self.matrix[:-1, -1].any() else self.size - 1
        flow = (identity(size) - self.matrix[:size, :size]).T
        law = solve(np.vstack([flow, zeros(size) + 1]), np.append(zeros(size), 1))
        return np.append(law, zeros(self.size - size))

    def paths(self, length):
        """Every (probability, steps) of that length from the initial distribution."""
        found = [(mass, (), state) for state, mass in enumerate(self.initial) if mass]
        for _ in range(length):
            found = [
                (mass * chance, (*steps, step), step.next_state)
                for mass, steps, state in found
                for chance, step in self.taken[state]
            ]
        return [(mass, steps) for mass, steps, _ in found]

    def discounted_sum(self, rewards):
        return sum((self.discount**t * reward for t, reward in enumerate(rewards)), Fraction(0))

    def return_law(self, horizon):
        """{return of `horizon` steps: probability}, following paths forward until they merge."""
        found = {(state, Fraction(0)): mass for state, mass in enumerate(self.initial) if mass}
        for t in range(horizon):
            weight = self.discount**t
            found = law(
                ((step.next_state, total + weight * step.reward), mass * chance)
                for (state, total), mass in found.items()
                for chance, step in self.taken[state]
            )
        return law((total, mass) for (_, total), mass in found.items())

    def estimate_law(self, episodes, horizon):
        """The law of Ĵ: the mean of that many normalised returns."""
        one, found = self.return_law(horizon), {Fraction(0): Fraction(1)}
        for _ in range(episodes):
            found = law((a + b, p * q) for a, p in found.items() for b, q in one.items())
        scale = (1 - self.discount) / episodes
        return {scale * total: mass for total, mass in found.items()}


def law(atoms):
    """{value: probability} from (value, probability) pairs that may repeat a value."""
    masses = defaultdict(Fraction)
    for value, mass in atoms:
        masses[value] += mass
    return dict(masses)


def mean(distribution, function=lambda value: value):
    return sum(mass * function(value) for value, mass in distribution.items())


def central_moment(distribution, order):
    centre = mean(distribution)
    return mean(distribution, lambda value: (value - centre) ** order)


def _normalised(rows):
    return rows / rows.sum(axis=-1, keepdims=True)


def quantile(distribution, level):
    """The least value y with Pr(Y ≤ y) ≥ level."""
    below = 0
    for value in sorted(distribution):
        below += distribution[value]
        if below >= level:
            return value
    raise ValueError("the masses do not reach that level")
