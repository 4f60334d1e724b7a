"""Random exact cases for the properties, and the small models that are extremal or refute."""

from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from typing import Any

import numpy as np
from hypothesis import strategies as st

from mvexact import MDP, evaluate
from mvexact.testing import features, mdps, policies
from verify.referee import Referee, fractions

HALF = Fraction(1, 2)
MAX_STATES = 4

risk_aversions = st.sampled_from([Fraction(text) for text in ("1", "0", "1/20", "1/2", "3", "10")])
shares = st.sampled_from([Fraction(text) for text in ("1/2", "0", "1", "1/10", "1/4", "4/5")])
numbers = st.integers(-24, 24).map(lambda quarters: Fraction(quarters, 4))
vectors = st.tuples(*[numbers] * MAX_STATES)
"""Long enough for any case; `Case.vector` cuts one to size."""
weightings = st.tuples(*[st.integers(1, 9)] * MAX_STATES)


@dataclass
class Case:
    mdp: MDP
    policy: Any = None
    risk_aversion: Any = 0
    features: Any = None

    @cached_property
    def result(self):
        return evaluate(self.mdp, self.policy, self.risk_aversion)

    @cached_property
    def referee(self):
        return Referee(self.mdp, self.result.policy)

    @cached_property
    def largest_reward(self):
        return max(abs(step.reward) for row in self.referee.taken for _, step in row)

    @cached_property
    def transformed_value(self):
        """The referee's V^λ."""
        return self.referee.value_of(self.referee.transform(self.risk_aversion))

    def factored(self, J_hat, V_hat, M_hat):
        """The estimate of V^λ from those of J, V and M."""
        aversion, tail = self.risk_aversion, J_hat**2 / (1 - self.mdp.discount)
        return (1 + 2 * aversion * J_hat) * V_hat - aversion * (M_hat + tail)

    def vector(self, entries):
        return fractions(entries[: self.mdp.n_states])

    def weights(self, entries):
        return self.vector(entries) / sum(self.vector(entries))


@st.composite
def cases(draw, *, policy="any", with_features=False, independent=True, **options):
    """An exact model with a policy and a risk aversion; the options are those of `mdps`."""
    mdp = draw(mdps(exact=True, **options))
    columns = draw(features(mdp, independent=independent)) if with_features else None
    return Case(mdp, draw(policies(mdp, kind=policy)), draw(risk_aversions), columns)


def padded(values, hidden=0):
    """With an entry, or a row, for the referee's absorbing state."""
    values = fractions(values)
    return np.concatenate([values, np.full((1, *values.shape[1:]), Fraction(hidden))])


def same(found, expected):
    return np.array_equal(found, expected)


def model(moves, discount=HALF, **options):
    """`moves[s][a]` is (next state, reward), or a list of (probability, next state, reward)."""
    table = [
        [
            [(*outcome, False) for outcome in (move if isinstance(move, list) else [(1, *move)])]
            for move in row
        ]
        for row in moves
    ]
    return MDP.from_outcomes(table, discount, exact=True, **(options or {"start": 0}))


def constant(discount=HALF):
    """One state that pays 1: Rmax at every step."""
    return model([[(0, 1)]], discount)


def swap(rewards=(1, 0), discount=HALF):
    return model([[(1, rewards[0])], [(0, rewards[1])]], discount)


def coin(heads=HALF, discount=HALF):
    """The start picks, once and for all, a reward of +1 or −1."""
    return model([[(0, 1)], [(1, -1)]], discount, initial=[heads, 1 - heads])
