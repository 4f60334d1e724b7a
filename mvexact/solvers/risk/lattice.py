"""The law of the truncated return with each γᵗR_t rounded to a multiple of one spacing.

On every path the rounded sum is within a known range of the true one. Only masses are added and
multiplied, so each keeps its relative accuracy.
"""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from mvexact.arithmetic.systems import Array, Floats
from mvexact.errors import Inaccurate, LimitExceeded
from mvexact.model.table import offsets_from
from mvexact.solvers.risk.truncation import Truncation, U

MAX_OPERATIONS = 1e11
MAX_CELLS = 2**27
MAX_PATHS = 1_000_000


class _Layer(NamedTuple):
    """One step: each move's cells, and the least and the most cells from each state on."""

    cells: Array
    least: Array
    most: Array


class Lattice:
    masses: Floats
    """Of consecutive cells, from the least that can occur to the most."""
    accuracy: float
    """A bound on the relative error of any sum of sums of masses, underflow aside."""

    def __init__(self, truncation: Truncation, allowance: float) -> None:
        """The rounding errors of a path may span a range of `allowance`."""
        self._truncation = truncation
        self._rewards, self._kinds = np.unique(truncation.reward, return_inverse=True)
        self._rewards = self._rewards - self._rewards[0]
        self.spacing = self._widest_spacing(allowance)
        self._require_work()
        self._first_cell, self.masses = self._law()
        terms = truncation.steps * (np.diff(truncation.starts).max() + 4)
        self.accuracy = 2 * U * float(terms + len(truncation.initial) + 2 * len(self.masses) + 16)

    def _errors(self, spacing: float) -> tuple[float, float]:
        """The least and the most by which a path's sum can exceed its rounded one."""
        low = high = 0.0
        rows = max(2**20 // len(self._rewards), 1)
        for start in range(0, self._truncation.steps, rows):
            cells = (
                np.outer(self._truncation.factors[start : start + rows], self._rewards) / spacing
            )
            errors = cells - np.rint(cells)
            low, high = low + errors.min(axis=1).sum(), high + errors.max(axis=1).sum()
        return low * spacing, high * spacing

    def _widest_spacing(self, allowance: float) -> float:
        """allowance/T always does. Few rewards, or round ones, allow a wider power of 2."""
        spacing = allowance / max(self._truncation.steps, 1)
        wider = 2.0 ** np.ceil(np.log2(spacing))
        while wider <= self._rewards[-1] and np.ptp(self._errors(wider)) <= allowance:
            spacing, wider = wider, 2 * wider
        return float(spacing)

    def _layers(self) -> Iterator[_Layer]:
        """From the end, where nothing is left to earn, back to the first step."""
        truncation = self._truncation
        least = most = np.zeros(len(truncation.starts) - 1, dtype=np.int64)
        yield _Layer(least, least, most)
        for factor in truncation.factors[::-1]:
            cells = np.rint(factor * self._rewards / self.spacing).astype(np.int64)[self._kinds]
            least = np.minimum.reduceat(
                cells + least[truncation.next_state], truncation.starts[:-1]
            )
            most = np.maximum.reduceat(cells + most[truncation.next_state], truncation.starts[:-1])
            yield _Layer(cells, least, most)

    def _require_work(self) -> None:
        truncation = self._truncation
        operations = self._room = 0.0
        entering = np.bincount(truncation.next_state, minlength=len(truncation.starts) - 1) + 2.0
        excess = 2 * truncation.size / self.spacing / 2**53
        if excess < 1:
            for layer in self._layers():
                cells = layer.most - layer.least + 1.0
                operations += entering @ cells
                self._room = max(self._room, cells.sum())
            first = truncation.first_states
            span = layer.most[first].max() - layer.least[first].min()
            excess = max(operations / MAX_OPERATIONS, max(self._room, span) / MAX_CELLS)
        if excess > 1:
            raise LimitExceeded(
                f"this interval is past the limits of {MAX_OPERATIONS:.0e} operations and "
                f"{MAX_CELLS:,} cells. Pass a width= {max(1.1 * excess, 1.5):,.1f} times as large, "
                "or a shorter horizon=."
            )

    def _law(self) -> tuple[int, Floats]:
        from mvexact.solvers.risk.lattice_kernel import mix

        truncation, layers = self._truncation, self._layers()
        later, laws = np.empty(int(self._room)), np.empty(int(self._room))
        after = next(layers)
        later_offsets = np.arange(len(after.least) + 1)
        later[: len(after.least)] = 1
        moves = truncation.starts, truncation.next_state, truncation.chance
        for layer in layers:
            offsets = offsets_from(layer.most - layer.least + 1)
            shifts = (
                layer.cells + after.least[truncation.next_state] - layer.least[truncation.state]
            )
            mix(*moves, shifts, later, later_offsets, offsets, laws)
            later, laws, later_offsets, after = laws, later, offsets, layer
        first = truncation.first_states
        least, most = after.least[first].min(), after.most[first].max()
        masses, whole = np.empty(most - least + 1), np.array([0, most - least + 1])
        start = np.array([0, len(first)]), first, truncation.initial
        mix(*start, after.least[first] - least, later, later_offsets, whole, masses)
        return int(least), masses

    def returns(self, lower: float, upper: float) -> tuple[float, float]:
        """Bounds for a monotone measure of the truncated return, from those in `masses`' cells."""
        truncation, (low, high) = self._truncation, self._errors(self.spacing)
        base = float(truncation.reward.min() * truncation.factors.sum())
        reach = (truncation.steps + 32) * U * (2 * truncation.size + high - low)
        return (
            base + (self._first_cell + lower) * self.spacing + low - reach,
            base + (self._first_cell + upper) * self.spacing + high + reach,
        )

    def exact_mass_up_to(self, cell: int) -> Any:
        """As a rational, following each path until it is sure to end on one side of the cell."""
        truncation = self._truncation
        if truncation.steps * len(truncation.reward) > 50 * MAX_PATHS:
            raise _on_a_jump()
        chances, initial = truncation.exact_chances()
        limit, total, work = self._first_cell + cell, 0, 0
        paths = {(s, limit): p for s, p in zip(truncation.first_states, initial, strict=True)}
        for layer in reversed(list(self._layers())):
            following: dict[tuple[int, int], Any] = defaultdict(int)
            for (state, left), mass in paths.items():
                if left >= layer.most[state]:
                    total += mass
                elif left >= layer.least[state]:
                    for move in range(truncation.starts[state], truncation.starts[state + 1]):
                        key = truncation.next_state[move], left - layer.cells[move]
                        following[key] += mass * chances[move]
                        work += 1
                    if work > MAX_PATHS:
                        raise _on_a_jump()
            paths = following
        return total


def _on_a_jump() -> Inaccurate:
    return Inaccurate(
        "the return's distribution has a gap at this level, and there are too many paths to tell "
        "exactly on which side of it the quantile lies. Evaluate mdp.floating(), or use "
        "return_cvar, which has no jumps."
    )
