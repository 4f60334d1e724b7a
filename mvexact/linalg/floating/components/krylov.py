"""BiCGSTAB on one block, preconditioned by a splitting A = M − N and by its slow modes."""

from typing import Any

import numpy as np
from scipy.sparse import csr_array, diags_array
from scipy.sparse.linalg import LinearOperator, bicgstab

from mvexact.arithmetic.systems import Array, Floats
from mvexact.compiled import loop
from mvexact.lazy import lazy
from mvexact.linalg.floating.components.blocks import Block
from mvexact.linalg.floating.components.direct import Eliminated, Method, sparse_lu

_BEST_REDUCTION = 1e-12
_PROBE_ITERATIONS, _PROBE_REDUCTION = 10, 3e-3
FEW_ITERATIONS = 8 * _PROBE_ITERATIONS
_SAMPLED_ROWS = 1000


class SlowModes:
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
    def _solver(self) -> Method:
        return sparse_lu(self.block)

    def solve(self, known: Floats, left: bool) -> Floats:
        return self._solver(known, left, 0)[0]

    def levels(self, x: Floats, left: bool) -> Floats:
        return self.solve(x @ self.members, left)


class GaussSeidel:
    """M is the diagonal D with the triangle that holds more of the flow."""

    def __init__(self, block: Block) -> None:
        rows = block.flows.indptr, block.flows.indices, block.flows.data
        self._rows = *rows, block.diagonal, _flows_upwards(*rows)

    def right(self, x: Floats, source: Floats) -> Floats:
        """M⁻¹(Nx + D·source)."""
        _sweep(*self._rows, source, x := x.copy())
        return x

    def left(self, x: Floats) -> tuple[Floats, Floats]:
        """xM⁻¹D and xM⁻¹N."""
        settled, passed_on = np.empty(len(x)), np.zeros(len(x))
        _sweep_left(*self._rows, x, settled, passed_on)
        return settled, passed_on


class RareFlows:
    """N is the rare flows, without which the block could be eliminated whole."""

    def __init__(self, block: Block, main: Eliminated, rare: csr_array) -> None:
        self._diagonal, self._main, self._rare = block.diagonal, main, rare

    def right(self, x: Floats, source: Floats) -> Floats:
        return self._main.solve(self._rare @ x + self._diagonal * source, left=False)[0]

    def left(self, x: Floats) -> tuple[Floats, Floats]:
        visits = self._main.solve(x, left=True)[0]
        return visits * self._diagonal, visits @ self._rare


class Krylov:
    """A `Method`. With no `iterations`, it goes on only if a short first probe converges fast."""

    def __init__(
        self,
        block: Block,
        splitting: GaussSeidel | RareFlows,
        modes: SlowModes,
        iterations: int | None = None,
    ) -> None:
        self._diagonal, self._splitting, self._modes = block.diagonal, splitting, modes
        self._iterations = iterations

    def __call__(self, known: Floats, left: bool, reduction: float) -> tuple[Floats, bool]:
        """Solve after one step of the splitting, and with the slow modes scaled up to about 1."""
        splitting, modes = self._splitting, self._modes

        def product(x: Floats) -> Any:
            if not left:
                return x - splitting.right(x, modes.effect.dot(-modes.levels(x, left)))
            settled, passed_on = splitting.left(x)
            return x - passed_on + modes.members.dot(modes.solve(settled @ modes.effect, left))

        if left:
            known = known + modes.members.dot(modes.levels(known, left))
        else:
            known = splitting.right(np.zeros(len(known)), known / self._diagonal)
        size = np.abs(known).max()
        if not 0 < size < np.inf:
            return known, bool(size == 0)
        operator = LinearOperator((len(known),) * 2, product, dtype=float)
        solution, converged = self._iterate(operator, known / size, max(reduction, _BEST_REDUCTION))
        solution *= size
        if left:
            return splitting.left(solution)[0] / self._diagonal, converged
        return solution + modes.members.dot(modes.levels(solution, left)), converged

    def _iterate(
        self, operator: LinearOperator, known: Floats, reduction: float
    ) -> tuple[Floats, bool]:
        def remainder(solution: Floats) -> float:
            return float(np.linalg.norm(known - operator @ solution) / np.linalg.norm(known))

        start = None
        if self._iterations is None:
            start, _ = bicgstab(operator, known, rtol=reduction, maxiter=_PROBE_ITERATIONS)
            if not remainder(start) < _PROBE_REDUCTION:
                return start, False
            self._iterations = FEW_ITERATIONS
        solution, trouble = bicgstab(
            operator, known, start, rtol=reduction, maxiter=self._iterations
        )
        return solution, not trouble or remainder(solution) < 1e-6


@loop
def _flows_upwards(starts: Array, columns: Array, flows: Floats) -> bool:
    """Whether more flows to later states than to earlier ones, in a sample of the rows."""
    balance = 0.0
    for row in range(0, len(starts) - 1, 1 + len(starts) // _SAMPLED_ROWS):
        for k in range(starts[row], starts[row + 1]):
            balance += flows[k] * np.sign(columns[k] - row)
    return balance > 0


@loop
def _sweep(
    starts: Array,
    columns: Array,
    flows: Floats,
    diagonal: Floats,
    upwards: bool,
    source: Floats,
    x: Floats,
) -> None:
    """x ← source + flows·x / diagonal, in place and against the flow."""
    for turn in range(len(x)):
        row, total = len(x) - 1 - turn if upwards else turn, 0.0
        for k in range(np.uint64(starts[row]), np.uint64(starts[row + 1])):
            total += flows[k] * x[np.uint64(columns[k])]
        x[row] = source[row] + total / diagonal[row]


@loop
def _sweep_left(
    starts: Array,
    columns: Array,
    flows: Floats,
    diagonal: Floats,
    upwards: bool,
    x: Floats,
    settled: Floats,
    passed_on: Floats,
) -> None:
    """The transposed sweep, with the flow. Mass that reaches a row late is left in `passed_on`."""
    for turn in range(len(x)):
        row = turn if upwards else len(x) - 1 - turn
        settled[row], passed_on[row] = x[row] + passed_on[row], 0.0
        share = settled[row] / diagonal[row]
        for k in range(np.uint64(starts[row]), np.uint64(starts[row + 1])):
            passed_on[np.uint64(columns[k])] += flows[k] * share
