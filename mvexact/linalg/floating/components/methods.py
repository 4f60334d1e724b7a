"""Which method solves a block's linear equations, by the progress that each makes.

Random graphs mix fast and fill in, so they need iteration. Rings, paths and grids mix slowly and
have small separators, so they need elimination. A model may have parts of both kinds.
"""

from collections.abc import Iterator
from functools import partial

from mvexact.arithmetic.systems import Floats
from mvexact.linalg.floating.components.blocks import Block
from mvexact.linalg.floating.components.component import RARE_FLOW
from mvexact.linalg.floating.components.direct import Eliminated, Method, sparse_lu
from mvexact.linalg.floating.components.krylov import (
    FEW_ITERATIONS,
    GaussSeidel,
    Krylov,
    RareFlows,
    SlowModes,
)

ALWAYS_DIRECT = 400
_MOST_ITERATIONS = 4000
_MOST_DIRECT_FLOPS = 4e12
_THIN = 3
"""With no more steps than this to a state, elimination is tried first."""


class BlockSolver:
    """Keeps to a method for as long as it converges."""

    def __init__(self, block: Block, is_run: bool = False) -> None:
        """A run is a block of small components, each before those that lead to it."""
        self._methods = _methods(block, is_run)
        self._method = next(self._methods)

    def solve(self, known: Floats, left: bool, reduction: float) -> Floats:
        """Iteration stops once the residual has shrunk by `reduction`, or as far as floats go."""
        while True:
            solution, converged = self._method(known, left, reduction)
            if converged or not self.change_method():
                return solution

    def change_method(self) -> bool:
        """False if there is no other."""
        current, self._method = self._method, next(self._methods, self._method)
        return self._method is not current


def _methods(block: Block, is_run: bool) -> Iterator[Method]:
    if not is_run and len(block.leak) <= ALWAYS_DIRECT:
        yield sparse_lu(block)
        return
    is_thin = is_run or block.flows.nnz <= _THIN * len(block.leak)
    if not is_thin:
        yield Krylov(block, GaussSeidel(block), SlowModes(block))
    eliminated = Eliminated(block)
    if (core := eliminated.core) is None:
        yield eliminated.solve
    elif is_run or len(core.leak) <= ALWAYS_DIRECT:
        yield partial(eliminated.solve, in_core=sparse_lu(core, keep_order=is_run))
    else:
        for method in _core_methods(core, is_probed=not is_thin):
            yield partial(eliminated.solve, in_core=method)


def _core_methods(core: Block, is_probed: bool) -> Iterator[Method]:
    modes = SlowModes(core)
    if not is_probed:
        yield Krylov(core, GaussSeidel(core), modes)
    # Factors serve every later solve, so iteration gets only a share of their cost.
    flops_per_iteration = 4 * core.flows.nnz + 20 * len(core.leak)
    iterations = int(min(core.direct_flops / flops_per_iteration / 8, _MOST_ITERATIONS))
    if iterations > FEW_ITERATIONS:
        grouped = SlowModes(core, core.tight_groups())
        if grouped.block.direct_flops < core.direct_flops / 1000:
            modes = grouped
        main, rare = core.split(RARE_FLOW)
        if rare.nnz and (eliminated := Eliminated(main)).core is None:
            yield Krylov(core, RareFlows(core, eliminated, rare), modes, FEW_ITERATIONS)
        yield Krylov(core, GaussSeidel(core), modes, iterations)
    if iterations <= FEW_ITERATIONS or core.direct_flops <= _MOST_DIRECT_FLOPS:
        yield sparse_lu(core)
