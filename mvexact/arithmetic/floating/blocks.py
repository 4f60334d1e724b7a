"""Approximate solvers for one sparse block, and the choice among them.

Random graphs mix fast and fill in, so they need iteration. Rings, paths and grids mix slowly and
have small separators, so they need elimination. A model may have parts of both kinds.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.sparse import csr_array, diags_array
from scipy.sparse.csgraph import connected_components, reverse_cuthill_mckee
from scipy.sparse.linalg import LinearOperator, bicgstab, splu

from mvexact.arithmetic.lazy import lazy
from mvexact.arithmetic.systems import Array, Floats, Mask

REDUCTION = 2e-11
"""Of the residual, in one iterative solve. Two of them reach the refinement's quick target."""
PROBE_ITERATIONS = 12
MAX_ITERATIONS = 4000
RARE_STEP = 1e-3
MAX_DIRECT_FLOPS = 4e12


@dataclass(frozen=True)
class Block:
    """diag(leak + row sums of flows) − flows. Nothing is negative.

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


class Solver(ABC):
    @abstractmethod
    def solve(self, known: Floats, left: bool) -> Floats: ...

    def change_route(self) -> bool:
        return False


class Direct(Solver):
    """Sparse LU on the diagonal pivots, which an M-matrix allows."""

    def __init__(self, block: Block, keep_order: bool = False) -> None:
        matrix = (diags_array(block.diagonal) - block.flows).tocsc()
        ordering = "NATURAL" if keep_order else "COLAMD" if block.hubs.any() else "MMD_AT_PLUS_A"
        options = {"SymmetricMode": ordering == "MMD_AT_PLUS_A", "Equil": False}
        try:
            self._factors = splu(matrix, ordering, diag_pivot_thresh=0, options=options)
        except RuntimeError:  # singular once rounded
            self._factors = None

    def solve(self, known: Floats, left: bool) -> Floats:
        if self._factors is None:
            return np.full(len(known), np.nan)
        return np.asarray(self._factors.solve(known, "T" if left else "N"))


class Reduced(Solver):
    """Eliminates paths, loops and trees without subtracting, and leaves the rest to another."""

    def __init__(self, block: Block, cheap: Mask) -> None:
        self._levels = []
        while _is_worth_eliminating(cheap):
            gone, kept = np.flatnonzero(cheap), np.flatnonzero(~cheap)
            pivots, kept_rows = block.diagonal[gone], block.flows[kept]
            onward = diags_array(1 / pivots) @ block.flows[gone][:, kept]
            inward = kept_rows[:, gone]
            flows = kept_rows[:, kept] + inward @ onward
            leak = block.leak[kept] + inward @ (block.leak[gone] / pivots)
            block = Block(flows, leak).without_loops()
            self._levels.append((gone, kept, pivots, inward, onward))
            cheap = block.cheap_states()
        self._core = Iterative(block) if len(block.leak) > 1 else Direct(block)

    def solve(self, known: Floats, left: bool) -> Floats:
        postponed = []
        for gone, kept, pivots, inward, onward in self._levels:
            here = known[gone]
            postponed.append(here)
            known = known[kept] + (here @ onward if left else inward @ (here / pivots))
        solution = self._core.solve(known, left)
        for (gone, kept, pivots, inward, onward), here in zip(
            self._levels[::-1], postponed[::-1], strict=True
        ):
            whole = np.empty(len(gone) + len(kept))
            whole[kept] = solution
            whole[gone] = (
                (here + solution @ inward) / pivots if left else here / pivots + onward @ solution
            )
            solution = whole
        return solution

    def change_route(self) -> bool:
        return self._core.change_route()


def _is_worth_eliminating(cheap: Mask) -> bool:
    return len(cheap) > 1 and cheap.sum() >= min(8, len(cheap) / 50)


class _SlowModes:
    """Groups of states that mix fast within themselves. A small chain on the groups solves for
    each group's common level, which iteration alone would need about 1/(1 − γ) steps to find."""

    def __init__(self, block: Block, groups: Array | None = None) -> None:
        states, leak = len(block.leak), block.leak / block.diagonal
        self.members: Any = np.ones((states, 1))
        self.effect: Any = leak[:, None]
        between = csr_array((1, 1))
        if groups is not None:
            self.members = csr_array((np.ones(states), groups, np.arange(states + 1)))
            steps = block.flows.tocoo()
            crossing = groups[steps.row] != groups[steps.col]
            rows = steps.row[crossing]
            entries = (
                steps.data[crossing] / block.diagonal[rows],
                (rows, groups[steps.col[crossing]]),
            )
            away = csr_array(entries, shape=self.members.shape)
            self.effect = diags_array(leak + away.sum(axis=1)) @ self.members - away
            between = csr_array(self.members.T @ away)
        self.block = Block(between, leak @ self.members)

    @lazy
    def solver(self) -> Solver:
        return Direct(self.block)

    def levels(self, x: Floats, left: bool) -> Floats:
        return self.solver.solve(x @ self.members, left)


class Iterative(Solver):
    """BiCGSTAB, for as long as that looks cheaper than elimination."""

    def __init__(self, block: Block) -> None:
        self._block = block
        self._modes = _SlowModes(block)
        self._successor: Solver | None = None
        self._budget: int | None = None

    def solve(self, known: Floats, left: bool) -> Floats:
        while self._successor is None:
            solution, converged = self._iterate(known, left)
            if converged or not self._try_harder():
                return solution
        return self._successor.solve(known, left)

    def change_route(self) -> bool:
        return self._successor.change_route() if self._successor else self._try_harder()

    def _try_harder(self) -> bool:
        block = self._block
        if self._budget is None:
            block = self._block = block.without_loops()
            self._modes = _SlowModes(block)
            cheap = block.cheap_states()
            if _is_worth_eliminating(cheap):
                self._successor = Reduced(block, cheap)
                return True
            # Factors serve every later solve, so iteration gets only a share of their cost.
            flops_per_iteration = 4 * block.flows.nnz + 20 * len(block.leak)
            self._budget = int(min(block.direct_flops / flops_per_iteration / 8, MAX_ITERATIONS))
            if self._budget > 8 * PROBE_ITERATIONS:
                grouped = _SlowModes(block, block.tight_groups())
                if grouped.block.direct_flops < block.direct_flops / 1000:
                    self._modes = grouped
                return True
        if block.direct_flops > MAX_DIRECT_FLOPS:
            return False
        self._successor = Direct(block)
        return True

    def _iterate(self, known: Floats, left: bool) -> tuple[Floats, bool]:
        """Solve with rows scaled to a unit diagonal, and the slow modes scaled up to 1."""
        flows, diagonal, modes = self._block.flows, self._block.diagonal, self._modes
        backward, members, effect = flows.T, modes.members, modes.effect

        def product(x: Floats) -> Any:
            if left:
                return (
                    x
                    - backward @ (x / diagonal)
                    + members.dot(modes.solver.solve(x @ effect, left))
                )
            return x - (flows @ x) / diagonal + effect.dot(modes.levels(x, left))

        known = known + members.dot(modes.levels(known, left)) if left else known / diagonal
        size = np.abs(known).max()
        if not 0 < size < np.inf:
            return known, bool(size == 0)
        operator = LinearOperator(flows.shape, product, dtype=float)
        solution, converged = _krylov(operator, known / size, self._budget)
        solution *= size
        if left:
            return solution / diagonal, converged
        return solution + members.dot(modes.levels(solution, left)), converged


def _krylov(operator: LinearOperator, known: Floats, budget: int | None) -> tuple[Floats, bool]:
    """Without a budget, go on only if a short probe converges fast."""
    start = None
    size = np.linalg.norm(known)

    def remainder(solution: Floats) -> float:
        return float(np.linalg.norm(known - operator @ solution) / size)

    if budget is None:
        start, _ = bicgstab(operator, known, rtol=REDUCTION, maxiter=PROBE_ITERATIONS)
        if not remainder(start) < 3e-3:
            return start, False
    solution, _ = bicgstab(
        operator, known, start, rtol=REDUCTION, maxiter=budget or 6 * PROBE_ITERATIONS
    )
    return solution, remainder(solution) < 1e-6
