"""What the examples share."""

from fractions import Fraction
from typing import Any

import numpy as np

from mvexact.arithmetic.systems import Array, System, has_symbols
from mvexact.model.mdp import MDP
from mvexact.model.table import OutcomeTable
from mvexact.model.validation import read_flag, read_unit_interval


def system_for(discount: Any, exact: bool) -> System:
    """Floats, unless `exact` or a symbol in the discount asks for more."""
    return System.EXACT if read_flag(exact, "exact") or has_symbols(discount) else System.FLOAT


def build(table: Any, discount: Any, exact: bool, **options: Any) -> MDP:
    is_exact = system_for(discount, exact) is System.EXACT
    return MDP.from_outcomes(table, discount, exact=is_exact, **options)


def regular_table(probability: Array, next_state: Array, reward: Array) -> OutcomeTable:
    """Outcomes that never terminate, from arrays that broadcast to `next_state`'s (S, A, K)."""
    states, actions, outcomes = shape = next_state.shape
    return OutcomeTable(
        (states, actions),
        np.arange(0, next_state.size + 1, outcomes),
        np.broadcast_to(probability, shape).ravel(),
        next_state.ravel(),
        np.broadcast_to(reward, shape).ravel(),
        np.zeros(next_state.size, dtype=bool),
    )


def read_chance(value: Any, name: str) -> Fraction:
    """A probability as the fraction that was meant, so that 1 − p is rounded only once."""
    return Fraction(read_unit_interval(value, name, System.EXACT))
