"""One block of a sparse linear system, and what its graph says about solving it."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.sparse import csr_array, diags_array, vstack
from scipy.sparse.csgraph import connected_components, reverse_cuthill_mckee
from scipy.sparse.linalg import splu

from mvexact.arithmetic.systems import Array, Floats, Mask
from mvexact.lazy import lazy

RARE_STEP = 1e-3
_LONG_ROW, _PIECE = 256, 16


@dataclass(frozen=True)
class Block:
    """diag(leak + row sums of flows) − flows. Nothing is negative.

    Here the leak is all the mass that leaves the block: by discounting, and to other states.
    Sparse LU takes no flows from a state to itself, which it would have to subtract.
    """

    flows: csr_array
    leak: Floats

    @lazy
    def diagonal(self) -> Floats:
        return np.asarray(self.leak + self.flows @ np.ones(len(self.leak)))

    @lazy
    def hubs(self) -> Mask:
        """States, such as a start that many steps return to, that no ordering can keep local."""
        flows = self.flows
        degree = np.bincount(flows.indices, minlength=len(self.leak)) + np.diff(flows.indptr)
        return np.asarray(degree > max(100, 10 * degree.mean()))

    @lazy
    def direct_flops(self) -> float:
        """A rough cost of sparse LU: its last separator is dense, and about as wide as the band."""
        flows = self.flows[~self.hubs][:, ~self.hubs] if self.hubs.any() else self.flows
        places = np.argsort(reverse_cuthill_mckee(flows))
        spans = np.abs(places[flows.indices] - places.repeat(np.diff(flows.indptr)))
        return 3 * float(spans.max(initial=0) + self.hubs.sum()) ** 3

    def without_loops(self) -> "Block":
        loops = self.flows.diagonal()
        return Block(self.flows - diags_array(loops), self.leak) if loops.any() else self

    def tight_groups(self) -> Array:
        """A group number for each state, joining those linked by a step that is not rare."""
        steps = self.flows.tocoo()
        common = steps.data > RARE_STEP * self.diagonal[steps.row]
        links = csr_array((steps.data[common], (steps.row[common], steps.col[common])), steps.shape)
        return np.asarray(connected_components(links, connection="weak")[1])

    def split(self, share: float) -> tuple["Block", csr_array]:
        """The block in which flows below this share of their row are leaks, and those flows."""
        flows, rare = self.flows.copy(), self.flows.copy()
        is_rare = flows.data < share * self.diagonal.repeat(np.diff(flows.indptr))
        flows.data[is_rare] = rare.data[~is_rare] = 0
        flows.eliminate_zeros()
        rare.eliminate_zeros()
        return Block(flows, self.leak + rare.sum(axis=1)), rare

    def with_short_rows(self) -> "Block":
        """With new states at the end, through which a row far longer than most branches out.

        Elimination reads a whole row for each of its successors.
        """
        block, longest = self, max(_LONG_ROW, 10 * self.flows.nnz / len(self.leak))
        while (is_long := np.diff(block.flows.indptr) > longest).any():
            flows, size = block.flows, len(block.leak)
            long = flows[is_long]
            cuts = np.union1d(long.indptr, np.arange(0, long.nnz, _PIECE))
            total = size + len(cuts) - 1
            pieces = csr_array((long.data, long.indices, cuts), shape=(total - size, total))
            owners = np.flatnonzero(is_long)[np.searchsorted(long.indptr, cuts[:-1], "right") - 1]
            links = pieces.sum(axis=1), (owners, np.arange(size, total))
            short = csr_array(diags_array(1.0 * ~is_long) @ flows)
            short.resize(size, total)
            rows = vstack([short + csr_array(links, shape=short.shape), pieces], format="csr")
            block = Block(rows, np.append(block.leak, np.zeros(total - size)))
        return block

    def sparse_lu(self, keep_order: bool = False) -> Any:
        """SciPy's, on the diagonal pivots, which an M-matrix allows. None if it is singular."""
        matrix = (diags_array(self.diagonal) - self.flows).tocsc()
        ordering = "NATURAL" if keep_order else "COLAMD" if self.hubs.any() else "MMD_AT_PLUS_A"
        options = {"SymmetricMode": ordering == "MMD_AT_PLUS_A", "Equil": False}
        try:
            return splu(matrix, ordering, diag_pivot_thresh=0, options=options)
        except RuntimeError:
            return None
