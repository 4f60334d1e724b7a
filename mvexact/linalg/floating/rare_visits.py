"""Visits on a sparse chain, each bounded against itself rather than against the largest.

A feature that lives on rarely visited states is fitted by their weights alone, however tiny. The
system x = source + γxP is an M-matrix, so any e ≥ 0 with e − γeP ≥ |residual| bounds the error of
x entry by entry, and sparse elimination finds such an e.
"""

import numpy as np

from mvexact.arithmetic.floating.ball_arrays import BallArray
from mvexact.arithmetic.floating.balls import U2, UP
from mvexact.arithmetic.systems import Floats, Mask
from mvexact.linalg.floating.blocks import Block, Direct
from mvexact.linalg.floating.sparse_chains import SparseChain

_SHARP_ENOUGH = 2.0**-64
_MAX_FLOPS = 2e11
_MAX_CORRECTIONS = 8
_FLOOR = 2.0**-960


def sharpened(
    chain: SparseChain, discount: BallArray, source: BallArray, visits: BallArray, unknown: Mask
) -> BallArray | None:
    """Solves the system again on the `unknown` states, with the other visits taken as exact.

    None if the visits are sharp already, elimination would cost too much, or the bound fails.
    """
    if (visits.radius <= _SHARP_ENOUGH * visits.high)[unknown].all():
        return None
    rows, factor = chain.high[unknown], float(discount.high)
    leak = float((1 - discount).high) + factor * (rows @ (~unknown).astype(float))
    block = Block(rows[:, unknown] * factor, leak).without_loops()
    if block.direct_flops > _MAX_FLOPS:
        return None
    factors = Direct(block)

    def solve(known: Floats) -> BallArray:
        solution = np.zeros(len(known))
        solution[unknown] = factors.solve(known[unknown], left=True)
        return BallArray.of(solution)

    def outflow(masses: BallArray) -> BallArray:
        return masses - discount * chain.advance(masses)

    with np.errstate(all="ignore"):
        masses = BallArray.of(np.where(unknown, 0, visits.high))
        residual = source - outflow(masses)
        for _ in range(_MAX_CORRECTIONS):
            masses = masses + solve(residual.high)
            masses.balls[2] = 0
            residual = source - outflow(masses)
            if not (np.abs(residual.high) > residual.radius + _FLOOR)[unknown].any():
                break
        sizes = np.abs(residual.parts).sum(axis=0) * UP
        bounds = solve(2 * (sizes + U2 * np.abs(masses.high) + _FLOOR))
        margin = outflow(bounds) - sizes
        if not (margin.high > 2 * margin.radius)[unknown].all():
            return None
    masses.balls[2] = bounds.high
    return masses
