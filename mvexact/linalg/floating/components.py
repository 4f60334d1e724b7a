"""An approximate inverse of a sparse I − γP, one strongly connected component at a time.

Nothing here needs to be right: refinement measures each step by its residual.
"""

from itertools import pairwise

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components

from mvexact.arithmetic.systems import Array, Floats, Mask
from mvexact.compiled import kernel
from mvexact.linalg.floating.blocks import ApproximateSolver, Block, SparseLU
from mvexact.linalg.floating.iterative import Iterative

SMALL_COMPONENT = 64
ALWAYS_DIRECT = 400


class SparseInverse:
    """Solves in stages: each large component alone, and each run of small ones together."""

    def __init__(self, matrix: csr_array, discount: float, leak: float, stopped: Mask) -> None:
        self._rows = matrix.indptr, matrix.indices, matrix.data, np.where(stopped, 0, discount)
        count, components = connected_components(_running(matrix, stopped), connection="strong")
        self._stages: list[tuple[Array, ApproximateSolver]] = []
        self._scale = 1.0
        if count == 1 and len(stopped) > ALWAYS_DIRECT and discount > 0.5:
            # Divided by γ, the system is the matrix itself, which spares a copy of it.
            whole = Block(matrix, np.full(len(stopped), leak / discount))
            self._stages, self._scale = [(np.arange(len(stopped)), Iterative(whole))], 1 / discount
        else:
            self._split(components, np.where(stopped, 1, leak))

    def _split(self, components: Array, leaks: Floats) -> None:
        # SciPy numbers components so that every step leads to an equal or lower number.
        order = np.argsort(components, kind="stable")
        sizes = np.bincount(components)
        ends = np.cumsum(sizes)
        large = sizes > SMALL_COMPONENT
        cuts = np.unique([0, len(order), *ends[large], *(ends - sizes)[large]])
        places = np.empty(len(order), dtype=np.int32)
        places[order] = np.arange(len(order))
        for start, stop in pairwise(cuts.tolist()):
            members = order[start:stop]
            *rows, leaving = _extract(*self._rows, members, places, start)
            block = Block(
                csr_array(tuple(rows), shape=(len(members),) * 2), leaving + leaks[members]
            )
            is_run = not large[components[members[0]]]
            if is_run or len(members) <= ALWAYS_DIRECT:
                self._stages.append((members, SparseLU(block, keep_order=is_run)))
            else:
                self._stages.append((members, Iterative(block)))

    def solve(self, known: Floats, left: bool, reduction: float) -> Floats:
        solution, known = np.zeros(len(known)), known * self._scale
        stages = self._stages[::-1] if left else self._stages
        with np.errstate(all="ignore"):
            for index, (members, solver) in enumerate(stages):
                if index and not left:
                    _couple(*self._rows, members, solution, known, left)
                solution[members] = solver.solve(known[members], left, reduction)
                if index < len(stages) - 1 and left:
                    _couple(*self._rows, members, solution, known, left)
        return solution

    def change_method(self) -> bool:
        """Give up iterating wherever there is another way; False if there is none."""
        changes = [solver.change_method() for _, solver in self._stages]
        return any(changes)


def _running(matrix: csr_array, stopped: Mask) -> csr_array:
    """The matrix without the rows of stopped states."""
    if not stopped.any():
        return matrix
    counts = np.diff(matrix.indptr)
    columns = matrix.indices[np.repeat(~stopped, counts)]
    starts = np.append(0, np.cumsum(counts * ~stopped)).astype(np.int32)
    return csr_array((matrix.data[: len(columns)], columns, starts), shape=matrix.shape)


@kernel
def _extract(
    starts: Array,
    columns: Array,
    masses: Floats,
    discounts: Floats,
    members: Array,
    places: Array,
    first_place: int,
) -> tuple[Floats, Array, Array, Floats]:
    """The discounted steps among a stage's members as CSR, and the mass that leaves each."""
    room = 0
    for state in members:
        room += starts[state + 1] - starts[state]
    block_starts, block_columns = np.zeros(len(members) + 1, np.int32), np.empty(room, np.int32)
    flows, leak, count = np.empty(room), np.zeros(len(members)), 0
    for row, state in enumerate(members):
        for k in range(starts[state], starts[state + 1]):
            column, flow = places[columns[k]] - first_place, discounts[state] * masses[k]
            if not 0 <= column < len(members):
                leak[row] += flow
            elif column != row and flow != 0:
                block_columns[count], flows[count] = column, flow
                count += 1
        block_starts[row + 1] = count
    return flows[:count], block_columns[:count], block_starts, leak


@kernel
def _couple(
    starts: Array,
    columns: Array,
    masses: Floats,
    discounts: Floats,
    members: Array,
    solution: Floats,
    known: Floats,
    left: bool,
) -> None:
    """Move what is already solved, along the members' rows, to the right-hand side."""
    for state in members:
        for k in range(starts[state], starts[state + 1]):
            source, target = (
                (state, columns[k]) if left else (np.int64(columns[k]), np.int32(state))
            )
            known[target] += discounts[state] * masses[k] * solution[source]
