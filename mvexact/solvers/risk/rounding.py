"""How far a quantile's inputs may be from the numbers that were meant, as a share of each."""

from fractions import Fraction
from typing import Any

import numpy as np

from mvexact.arithmetic.systems import Array, Floats, Mask, System
from mvexact.core.chain import PolicyChain
from mvexact.core.process import Process
from mvexact.linalg.dependence import DOUBLE_ROUNDING, ROUNDINGS

_KNOWN_COMPLEMENT = 2.0**-10
"""Near 1, float32's rounding is not allowed to blur 1 − x by more than this share."""
_ENTRIES_EXAMINED, _SIMPLE_DENOMINATOR = 64, 100
_DIGITS_BY_BITS = {20: 5, 12: 4}
"""A mantissa that goes past so many bits is longer than a decimal of so many digits."""


def _was_float32(values: Floats, rows: Array | None) -> bool:
    """Exact numbers, such as 3¹³/4¹³, can have the bits of a float32. A rounded one also shows in a
    row that misses 1, or in entries that stand for short decimals or simple fractions."""
    if (values.astype(np.float32) != values).any():
        return False
    mantissas = np.frexp(values)[0]
    for bits, digits in _DIGITS_BY_BITS.items():
        if (is_long := ~_is_whole(mantissas * 2.0**bits)).any():
            long = np.unique(values[is_long])[:_ENTRIES_EXAMINED].tolist()
            simple = sum(_is_rounded_from_simple(each, digits) for each in long)
            return 2 * simple >= len(long) or _misses_1(values, rows)
    return False


def _misses_1(values: Floats, rows: Array | None) -> bool:
    totals = values.sum(axis=-1) if rows is None else np.bincount(rows, values)[rows]
    return bool(values.ndim and (totals != 1).any())


def _is_rounded_from_simple(single: float, digits: int) -> bool:
    simple = f"{single:.{digits}g}", Fraction(single).limit_denominator(_SIMPLE_DENOMINATOR)
    return any(float(np.float32(float(each))) == single for each in simple)


def relative_rounding(
    stored: Any, system: System, given_as: type | None = None, rows: Array | None = None
) -> Floats:
    """For one stored number, or each of some probabilities. Those of an exact model have none.

    Distributions lie along the last axis, unless `rows` says to which each entry belongs.
    """
    if system is not System.FLOAT:
        return np.zeros(np.shape(stored))
    values = np.asarray(stored, dtype=float)
    unit = 2.0**-24 if given_as is np.float32 or _was_float32(values, rows) else DOUBLE_ROUNDING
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
    return relative_rounding(process.initial_weights, mdp.system, mdp.narrow_types.initial)


def step_rounding(chain: PolicyChain, policy_type: type | None) -> Floats:
    """For the probability of each of the chain's `steps`."""
    table, mdp = chain.process.table, chain.process.mdp
    if step_rounding not in mdp.derived:  # a time-varying policy asks again at each time
        given_as = mdp.narrow_types.probability
        outcomes = relative_rounding(table.probability, mdp.system, given_as, table.pairs)
        mdp.derived[step_rounding] = outcomes
    policy = relative_rounding(chain.stored_policy, mdp.system, policy_type)
    drawn = chain.played.ravel().repeat(table.counts)
    return np.asarray(
        np.maximum(policy.ravel().repeat(table.counts), mdp.derived[step_rounding])[drawn]
    )
