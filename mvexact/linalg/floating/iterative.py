"""Iteration on one sparse block, and when to give it up.

Random graphs mix fast and fill in, so they need iteration. Rings, paths and grids mix slowly and
have small separators, so they need elimination. A model may have parts of both kinds.
"""

from typing import Any

import numpy as np
from scipy.sparse import csr_array, diags_array
from scipy.sparse.linalg import LinearOperator, bicgstab

from mvexact.arithmetic.systems import Array, Floats, Mask
from mvexact.compiled import loop
from mvexact.lazy import lazy
from mvexact.linalg.floating.bellman.factors import (
    Factors,
    factorize_chain,
    substitute,
    substitute_left,
)
from mvexact.linalg.floating.blocks import ApproximateSolver, Block, SparseLU

BEST_REDUCTION = 1e-12
PROBE_ITERATIONS = 10
MAX_ITERATIONS = 4000
MAX_DIRECT_FLOPS = 4e12
_THIN = 3
"""With no more steps than this to a state, elimination is tried first."""


class Eliminated(ApproximateSolver):
    """Factors that never subtracted, for a block that fills in little."""

    def __init__(self, factors: Factors) -> None:
        self._factors = factors

    @staticmethod
    def of(block: Block) -> "Eliminated | None":
        flows, factors = block.flows, Factors.with_room(len(block.leak), block.flows.nnz)
        is_done = factorize_chain(flows.indptr, flows.indices, flows.data, block.leak, factors)
        return Eliminated(factors) if is_done else None

    def solve(self, known: Floats, left: bool, reduction: float = 0) -> Floats:
        (substitute_left if left else substitute)(self._factors, solution := known.copy())
        return solution


class Reduced(ApproximateSolver):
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
        self._core = Iterative(block) if len(block.leak) > 1 else SparseLU(block)

    def solve(self, known: Floats, left: bool, reduction: float = 0) -> Floats:
        postponed = []
        for gone, kept, pivots, inward, onward in self._levels:
            here = known[gone]
            postponed.append(here)
            known = known[kept] + (here @ onward if left else inward @ (here / pivots))
        solution = self._core.solve(known, left, reduction)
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

    def change_method(self) -> bool:
        return self._core.change_method()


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
    def solver(self) -> ApproximateSolver:
        return SparseLU(self.block)

    def levels(self, x: Floats, left: bool) -> Floats:
        return self.solver.solve(x @ self.members, left)


class Iterative(ApproximateSolver):
    """BiCGSTAB, for as long as that looks cheaper than elimination."""

    def __init__(self, block: Block) -> None:
        self._block, self._is_thin = block, block.flows.nnz <= _THIN * len(block.leak)
        self._fallback: ApproximateSolver | None = Eliminated.of(block) if self._is_thin else None
        self._max_iterations: int | None = None  # until a short probe has converged too slowly
        self._mixes_fast = False

    @lazy
    def _modes(self) -> _SlowModes:
        return _SlowModes(self._block)

    def solve(self, known: Floats, left: bool, reduction: float = 0) -> Floats:
        while self._fallback is None:
            solution, converged = self._iterate(known, left, max(reduction, BEST_REDUCTION))
            if converged or not self._try_harder():
                return solution
        return self._fallback.solve(known, left, reduction)

    def change_method(self) -> bool:
        return self._fallback.change_method() if self._fallback else self._try_harder()

    def _try_harder(self) -> bool:
        block = self._block
        if self._max_iterations is None:
            if not self._is_thin and (eliminated := Eliminated.of(block)):
                self._fallback = eliminated
                return True
            block = self._block = block.without_loops()
            self._modes = _SlowModes(block)
            cheap = block.cheap_states()
            if _is_worth_eliminating(cheap):
                self._fallback = Reduced(block, cheap)
                return True
            # Factors serve every later solve, so iteration gets only a share of their cost.
            flops_per_iteration = 4 * block.flows.nnz + 20 * len(block.leak)
            self._max_iterations = int(
                min(block.direct_flops / flops_per_iteration / 8, MAX_ITERATIONS)
            )
            if self._max_iterations > 8 * PROBE_ITERATIONS:
                grouped = _SlowModes(block, block.tight_groups())
                if grouped.block.direct_flops < block.direct_flops / 1000:
                    self._modes = grouped
                return True
        if block.direct_flops > MAX_DIRECT_FLOPS:
            return False
        self._fallback = SparseLU(block)
        return True

    def _iterate(self, known: Floats, left: bool, reduction: float) -> tuple[Floats, bool]:
        """Solve after a Gauss-Seidel sweep, and with the slow modes scaled up to about 1."""
        block, modes = self._block, self._modes
        rows = block.flows.indptr, block.flows.indices, block.flows.data, block.diagonal

        def swept(x: Floats, source: Floats) -> Floats:
            _sweep(*rows, source, x)
            return x

        def swept_back(x: Floats) -> tuple[Floats, Floats]:
            settled, passed_on = np.empty(len(x)), np.zeros(len(x))
            _sweep_back(*rows, x, settled, passed_on)
            return settled, passed_on

        def product(x: Floats) -> Any:
            if not left:
                return x - swept(x.copy(), modes.effect.dot(-modes.levels(x, left)))
            settled, passed_on = swept_back(x)
            return (
                x - passed_on + modes.members.dot(modes.solver.solve(settled @ modes.effect, left))
            )

        if left:
            known = known + modes.members.dot(modes.levels(known, left))
        else:
            known = swept(np.zeros(len(known)), known / block.diagonal)
        size = np.abs(known).max()
        if not 0 < size < np.inf:
            return known, bool(size == 0)
        operator = LinearOperator(block.flows.shape, product, dtype=float)
        solution, converged = self._krylov(operator, known / size, reduction)
        solution *= size
        if left:
            return swept_back(solution)[0] / block.diagonal, converged
        return solution + modes.members.dot(modes.levels(solution, left)), converged

    def _krylov(
        self, operator: LinearOperator, known: Floats, reduction: float
    ) -> tuple[Floats, bool]:
        """The first time, go on only if a short probe converges fast."""

        def remainder(solution: Floats) -> float:
            return float(np.linalg.norm(known - operator @ solution) / np.linalg.norm(known))

        start = None
        if self._max_iterations is None and not self._mixes_fast:
            start, _ = bicgstab(operator, known, rtol=reduction, maxiter=PROBE_ITERATIONS)
            self._mixes_fast = remainder(start) < 3e-3
            if not self._mixes_fast:
                return start, False
        iterations = self._max_iterations or 7 * PROBE_ITERATIONS
        solution, trouble = bicgstab(operator, known, start, rtol=reduction, maxiter=iterations)
        return solution, not trouble or remainder(solution) < 1e-6


@loop
def _sweep(
    starts: Array, columns: Array, flows: Floats, diagonal: Floats, source: Floats, x: Floats
) -> None:
    """x ← source + flows·x / diagonal, in place, so that each row uses those before it."""
    for row in range(len(x)):
        total = 0.0
        for k in range(np.uint64(starts[row]), np.uint64(starts[row + 1])):
            total += flows[k] * x[np.uint64(columns[k])]
        x[row] = source[row] + total / diagonal[row]


@loop
def _sweep_back(
    starts: Array,
    columns: Array,
    flows: Floats,
    diagonal: Floats,
    x: Floats,
    settled: Floats,
    passed_on: Floats,
) -> None:
    """A sweep of the transposed system. Mass that reaches a row late is left in `passed_on`."""
    for row in range(len(x)):
        settled[row], passed_on[row] = x[row] + passed_on[row], 0.0
        share = settled[row] / diagonal[row]
        for k in range(np.uint64(starts[row]), np.uint64(starts[row + 1])):
            passed_on[np.uint64(columns[k])] += flows[k] * share
