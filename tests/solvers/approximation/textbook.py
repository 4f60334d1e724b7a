"""The definitions of linear approximation, summed outcome by outcome in SymPy's matrices."""

import numpy as np
import sympy
from sympy import Matrix, Rational


def matrix(values):
    array = np.asarray(values, dtype=object)
    return Matrix(np.frompyfunc(Rational, 1, 1)(array.reshape(len(array), -1)).tolist())


class Textbook:
    """An exact model and policy as a chain over states, or over pairs, that leaks on ending."""

    def __init__(self, mdp, policy, pairs=False):
        self.discount, policy = Rational(mdp.discount), matrix(policy)
        states, actions = policy.shape
        self.size = states * actions if pairs else states
        self.steps = []  # (entry, probability, reward, next entry or None)
        for state, action in np.ndindex(states, actions):
            for p, successor, reward, terminated in mdp.outcomes[state][action]:
                entry = state * actions + action if pairs else state
                mass = Rational(p) * (1 if pairs else policy[state, action])
                ahead = [(successor, 1)]
                if pairs:
                    ahead = [
                        (successor * actions + b, policy[successor, b]) for b in range(actions)
                    ]
                for later, share in [(None, 1)] if terminated else ahead:
                    if mass * share:
                        self.steps.append((entry, mass * share, Rational(reward), later))
        self.P = sympy.zeros(self.size)
        for entry, mass, _, later in self.steps:
            if later is not None:
                self.P[entry, later] += mass
        self.initial = matrix(mdp.initial)
        if pairs:
            self.initial = (sympy.diag(*self.initial) * policy).reshape(self.size, 1)

    def resolvent(self, decay=1):
        return (sympy.eye(self.size) - self.discount * decay * self.P).inv()

    def means(self, pay=lambda reward: reward, tail=0):
        means = sympy.zeros(self.size, 1)
        for entry, mass, reward, later in self.steps:
            means[entry] += mass * (pay(reward) + (self.discount * tail if later is None else 0))
        return means

    def mean_reward(self):
        return (1 - self.discount) * self.initial.dot(self.resolvent() * self.means())

    def transformed(self, risk_aversion, centre):
        """The reward R − λ(R − centre)², and its value after termination."""
        tail = -risk_aversion * centre**2 / (1 - self.discount)
        return (lambda reward: reward - risk_aversion * (reward - centre) ** 2), tail

    def system(self, features, weights, means, decay=0):
        tests = features.T * sympy.diag(*weights) * self.resolvent(decay)
        return -tests * (features - self.discount * self.P * features), tests * means

    def errors(self, features, weights, coefficients, pay, tail):
        values, means, D = features * coefficients, self.means(pay, tail), sympy.diag(*weights)
        misses = means + self.discount * self.P * values - values
        projected = (features * (features.T * D * features).pinv() * features.T * D) * misses
        squares = [x.dot(D * x) for x in (self.resolvent() * means - values, misses, projected)]
        td = sum(
            weights[entry]
            * mass
            * (pay(r) + self.discount * (tail if later is None else values[later]) - values[entry])
            ** 2
            for entry, mass, r, later in self.steps
        )
        return [*squares, td]

    def restarting_visits(self):
        """The stationary distributions of the reachable part of a run that restarts."""
        leaks = sympy.ones(self.size, 1) - self.P * sympy.ones(self.size, 1)
        restarting = self.P + leaks * self.initial.T
        reached = self.initial.T * (sympy.eye(self.size) + restarting) ** self.size
        outside = sympy.diag(*[int(not mass) for mass in reached])
        balance = (restarting.T - sympy.eye(self.size)).col_join(outside)
        return [vector / sum(vector) for vector in balance.nullspace()]
