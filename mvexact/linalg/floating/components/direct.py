"""Direct solves of one block: elimination as far as that is cheap, and sparse LU."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np
from scipy.sparse import csr_array

from mvexact.arithmetic.systems import Floats
from mvexact.linalg.floating.components.blocks import Block
from mvexact.linalg.floating.components.factors import (
    Factors,
    factorize_chain,
    substitute_back,
    substitute_forward,
)

Method: TypeAlias = Callable[[Floats, bool, float], tuple[Floats, bool]]
"""Takes what is known, whether to solve from the left, and how far to shrink the residual.

Returns an approximate solution, and whether the method converged.
"""


def sparse_lu(block: Block, keep_order: bool = False) -> Method:
    factors = block.sparse_lu(keep_order)

    def solve(known: Floats, left: bool, reduction: float) -> tuple[Floats, bool]:
        if factors is None:
            return np.full(len(known), np.nan), True
        return factors.solve(known, "T" if left else "N"), True

    return solve


class Eliminated:
    """Factors that never subtracted, and the `core` that they leave, if any."""

    def __init__(self, block: Block) -> None:
        block = block.with_short_rows()
        flows, self._size = block.flows, len(block.leak)
        self._factors = factors = Factors.with_room(self._size, flows.nnz)
        self.core: Block | None = None
        if not factorize_chain(flows.indptr, flows.indices, flows.data, block.leak, factors):
            self._kept, rows, leak = factors.core()
            self.core = Block(csr_array(rows, shape=(len(leak),) * 2), leak)

    def solve(
        self, known: Floats, left: bool, reduction: float = 0, in_core: Method | None = None
    ) -> tuple[Floats, bool]:
        solution, converged = np.zeros(self._size), True
        solution[: len(known)] = known
        substitute_forward(self._factors, solution, left)
        if in_core is not None:
            solution[self._kept], converged = in_core(solution[self._kept], left, reduction)
        substitute_back(self._factors, solution, left)
        return solution[: len(known)], converged
