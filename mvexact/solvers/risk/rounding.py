"""How far a quantile's inputs may be from the numbers that were meant, as a share of each."""

from typing import Any

import numpy as np

from mvexact.arithmetic.systems import Floats, System, rounding_in
from mvexact.core.chain import PolicyChain
from mvexact.linalg.dependence import DOUBLE_ROUNDING, ROUNDINGS

_KNOWN_COMPLEMENT = 2.0**-10
"""Near 1, float32's rounding is not allowed to blur 1 − x by more than this share."""


def relative_rounding(stored: Any, system: System, given_as: type = float) -> Floats:
    """For each of some stored numbers. Those of an exact model have none."""
    if system is not System.FLOAT:
        return np.zeros(np.shape(stored))
    values = np.asarray(stored, dtype=float)
    unit = 2.0**-24 if given_as is np.float32 else rounding_in(values.ravel())
    own = np.minimum(2 * unit, np.abs(1 - values) * _KNOWN_COMPLEMENT)
    # Computed as 1 − x, a number is a whole multiple of the rounding of x, and inherits it.
    is_complement = (values % unit == 0) & (values > ROUNDINGS * unit) & (values < 0.5)
    inherited = unit / np.where(is_complement, values, np.inf)
    return np.asarray(np.maximum(own, ROUNDINGS * DOUBLE_ROUNDING) + inherited)


def step_rounding(chain: PolicyChain) -> Floats:
    """For the probability of each of the chain's `steps`."""
    table, system = chain.process.table, chain.process.mdp.system
    policy = relative_rounding(chain.stored_policy, system).ravel().repeat(table.counts)
    drawn = chain.played.ravel().repeat(table.counts)
    return np.asarray(np.maximum(policy, relative_rounding(table.probability, system))[drawn])
