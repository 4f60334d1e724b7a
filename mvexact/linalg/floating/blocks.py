"""One block of a sparse system: what its graph says about solving it, and sparse LU."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array, diags_array
from scipy.sparse.csgraph import connected_components, reverse_cuthill_mckee
from scipy.sparse.linalg import splu

from mvexact.arithmetic.systems import Array, Floats, Mask
from mvexact.lazy import lazy

RARE_STEP = 1e-3


@dataclass(frozen=True)
class Block:
    """diag(leak + row sums of flows) − flows. Nothing is negative.

    Here the leak is all the mass that leaves the block: by discounting, and to other states.
    Only `Iterative` takes flows from a state to itself, which elimination would have to subtract.
    """

    flows: csr_array
    leak: Floats

    @lazy
    def diagonal(self) -> Floats:
        return np.asarray(self.leak + self.flows @ np.ones(len(self.leak)))

    @lazy
    def degrees(self) -> tuple[Floats, Floats]:
        """The number of steps into and out of each state."""
        into = np.bincount(self.flows.indices, minlength=len(self.leak))
        return into.astype(float), np.diff(self.flows.indptr).astype(float)

    @lazy
    def hubs(self) -> Mask:
        """States, such as a start that many steps return to, that no ordering can keep local."""
        degree = np.add(*self.degrees)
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

    def cheap_states(self) -> Mask:
        """States whose elimination adds no steps, no two of them neighbours."""
        into, out = self.degrees
        cheap = into * out <= into + out
        # A fixed shuffle breaks ties, so that a third of any chain goes at once.
        ranks = np.random.default_rng(0).permutation(len(cheap))
        sources, targets = self.flows.tocoo().coords
        clash = cheap[sources] & cheap[targets]
        sources, targets = sources[clash], targets[clash]
        cheap[np.where(ranks[sources] < ranks[targets], sources, targets)] = False
        cheap[0] &= not cheap.all()  # a core remains even if every step has underflowed
        return np.asarray(cheap)


class ApproximateSolver(ABC):
    @abstractmethod
    def solve(self, known: Floats, left: bool, reduction: float = 0) -> Floats:
        """Iteration stops once the residual has shrunk by `reduction`, or as far as floats go."""

    def change_method(self) -> bool:
        return False


class SparseLU(ApproximateSolver):
    """Sparse LU on the diagonal pivots, which an M-matrix allows."""

    def __init__(self, block: Block, keep_order: bool = False) -> None:
        matrix = (diags_array(block.diagonal) - block.flows).tocsc()
        ordering = "NATURAL" if keep_order else "COLAMD" if block.hubs.any() else "MMD_AT_PLUS_A"
        options = {"SymmetricMode": ordering == "MMD_AT_PLUS_A", "Equil": False}
        try:
            self.factors = splu(matrix, ordering, diag_pivot_thresh=0, options=options)
        except RuntimeError:  # singular once rounded
            self.factors = None

    def solve(self, known: Floats, left: bool, reduction: float = 0) -> Floats:
        if self.factors is None:
            return np.full(len(known), np.nan)
        return np.asarray(self.factors.solve(known, "T" if left else "N"))
