"""How far a quantile's inputs may be from the numbers that were meant, as a share of each."""

from typing import Any

import numpy as np

from mvexact.arithmetic.narrow_floats import DOUBLE_ROUNDING, NarrowNumbers, probability_roundings
from mvexact.arithmetic.systems import Array, Floats, Mask, System
from mvexact.core.chain import PolicyChain
from mvexact.core.process import Process
from mvexact.linalg.dependence import ROUNDINGS

_KNOWN_COMPLEMENT = 2.0**-10
"""Near 1, float32's rounding is not allowed to blur 1 − x by more than this share."""


def relative_rounding(
    stored: Any, system: System, narrow: NarrowNumbers | None = None, rows: Array | None = None
) -> Floats:
    """For one stored number, or each of some probabilities. Those of an exact model have none."""
    if system is not System.FLOAT:
        return np.zeros(np.shape(stored))
    values = np.asarray(stored, dtype=float)
    unit = probability_roundings(values, narrow, rows)
    own = np.minimum(2 * unit, np.abs(1 - values) * _KNOWN_COMPLEMENT)
    # Computed as 1 − x, a number is a whole multiple of the rounding of x, and inherits it.
    is_complement = _is_whole(values / unit) & (values > ROUNDINGS * unit) & (values < 0.5)
    inherited = unit / np.where(is_complement, values, np.inf)
    rounding = np.maximum(own, ROUNDINGS * DOUBLE_ROUNDING) + inherited
    smaller = np.minimum(values, np.abs(1 - values))
    as_written = ROUNDINGS * DOUBLE_ROUNDING * np.minimum(1, 2 * smaller / np.maximum(values, unit))
    return np.asarray(np.where(_is_short_in_binary(smaller / unit), as_written, rounding))


def _is_whole(numbers: Floats) -> Mask:
    return np.asarray(np.floor(numbers) == numbers)


def _is_short_in_binary(units: Floats) -> Mask:
    """Like 3·2⁻⁴⁸, which was meant as it is: rounding seldom clears two thirds of the bits."""
    counts = units.astype(np.int64)
    lowest_bit = counts & -counts
    is_short = (counts > 0) & (counts <= lowest_bit * np.sqrt(lowest_bit))
    return np.asarray(_is_whole(units) & is_short)


def start_rounding(process: Process) -> Floats:
    mdp = process.mdp
    return relative_rounding(process.initial_weights, mdp.system, mdp.narrow_inputs.initial)


def step_rounding(chain: PolicyChain, narrow_policy: NarrowNumbers | None) -> Floats:
    """For the probability of each of the chain's `steps`."""
    table, mdp = chain.process.table, chain.process.mdp
    if step_rounding not in mdp.derived:  # a time-varying policy asks again at each time
        narrow = mdp.narrow_inputs.probability
        outcomes = relative_rounding(table.probability, mdp.system, narrow, table.pairs)
        mdp.derived[step_rounding] = outcomes
    policy = relative_rounding(chain.stored_policy, mdp.system, narrow_policy)
    drawn = chain.played.ravel().repeat(table.counts)
    return np.asarray(
        np.maximum(policy.ravel().repeat(table.counts), mdp.derived[step_rounding])[drawn]
    )
