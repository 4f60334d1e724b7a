"""An approximate inverse of a sparse I − γP, one strongly connected component at a time.

Nothing here needs to be right: refinement measures each step by its residual.
"""

import numpy as np
from scipy.sparse import csr_array

from mvexact.arithmetic.systems import Array, Floats, Mask
from mvexact.compiled import kernel
from mvexact.linalg.floating.components.blocks import Block
from mvexact.linalg.floating.components.methods import ALWAYS_DIRECT, BlockSolver
from mvexact.linalg.graphs import Components

_SMALL_COMPONENT = 64


class SparseInverse:
    """Solves in stages: each large component alone, and each run of small ones together."""

    def __init__(self, matrix: csr_array, discount: float, leak: float, stopped: Mask) -> None:
        self._rows = matrix.indptr, matrix.indices, matrix.data, np.where(stopped, 0, discount)
        self.components = components = Components.of(*_running(matrix, stopped))
        self._stages: list[tuple[Array, BlockSolver]] = []
        self._scale = 1.0
        if len(components.bounds) == 2 and len(stopped) > ALWAYS_DIRECT and discount > 0.5:
            # Divided by γ, the system is the matrix itself, which spares a copy of it.
            whole = BlockSolver(Block(matrix, np.full(len(stopped), leak / discount)))
            self._stages, self._scale = [(np.arange(len(stopped)), whole)], 1 / discount
        else:
            self._split(components, np.where(stopped, 1, leak))

    def _split(self, components: Components, leaks: Floats) -> None:
        places, stop = np.full(len(leaks), -1, dtype=np.int32), 0
        for members, is_run in components.stages(_SMALL_COMPONENT):
            start, stop = stop, stop + len(members)
            places[members] = np.arange(start, stop)
            *rows, leaving = _extract(*self._rows, members, places, start)
            flows = csr_array(tuple(rows), shape=(len(members),) * 2)
            self._stages.append(
                (members, BlockSolver(Block(flows, leaving + leaks[members]), is_run))
            )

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


def _running(matrix: csr_array, stopped: Mask) -> tuple[Array, Array]:
    """The row starts and columns of the matrix, without the rows of stopped states."""
    if not stopped.any():
        return matrix.indptr, matrix.indices
    counts = np.diff(matrix.indptr)
    return np.append(0, np.cumsum(counts * ~stopped)), matrix.indices[np.repeat(~stopped, counts)]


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
