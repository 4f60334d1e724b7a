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
from mvexact.lazy import lazy
from mvexact.linalg.interface import Precision
from mvexact.model.table import offsets_from
from mvexact.solvers.risk.timeline import Moves, U
from mvexact.solvers.risk.truncation import Truncation

MAX_OPERATIONS = 1e11
MAX_CELLS = 2**27
MAX_PATHS = 1_000_000
SECONDS_AT_FULL_LOAD = 25.0


class _Layer(NamedTuple):
    """One step: each move's cells, and the least and the most cells from each state on."""

    moves: Moves
    cells: Array
    least: Array
    most: Array


class Lattice:
    def __init__(self, truncation: Truncation, allowance: float) -> None:
        """The rounding errors of a path may span a range of `allowance`. No mass is found yet."""
        self._truncation, self._timeline = truncation, truncation.timeline
        self._rewards = truncation.rewards - truncation.rewards[0]
        self.spacing = self._widest_spacing(allowance)
        self._path_errors = self._errors(self.spacing)
        self.load = self._survey()
        """The work or the memory, whichever is more, as a share of its limit."""

    @lazy
    def mass_accuracy(self) -> float:
        """A bound on the relative error of each mass, underflow aside."""
        terms = self._truncation.steps * (self._timeline.outcomes.max() + 4)
        return 2 * U * float(terms + len(self._timeline.first_states) + 16)

    @property
    def accuracy(self) -> float:
        """The same for any sum of sums of masses."""
        return self.mass_accuracy + 4 * U * len(self.masses)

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
        truncation, timeline = self._truncation, self._timeline
        least = most = np.zeros(timeline.size, dtype=np.int64)
        yield _Layer(timeline.moves(0), least, least, most)
        for time in reversed(range(truncation.steps)):
            moves, possible = timeline.moves(time), timeline.possible(time)
            cells = np.rint(truncation.factors[time] * self._rewards / self.spacing)
            cells, firsts = cells.astype(np.int64)[moves.kind], moves.starts[:-1]
            # A state that no run is in gets no cells.
            least = np.minimum.reduceat(cells + least[moves.next_state], firsts) * possible
            most = np.where(
                possible, np.maximum.reduceat(cells + most[moves.next_state], firsts), -1
            )
            yield _Layer(moves, cells, least, most)

    def _survey(self) -> float:
        if (reach := 2 * self._truncation.size / self.spacing / 2**53) >= 1:
            return reach
        operations = self._room = 0.0
        later = np.zeros(self._timeline.size)
        for layer in self._layers():
            cells = layer.most - layer.least + 1.0
            operations += later[layer.moves.next_state].sum() + 2 * cells.sum()
            self._room, later = max(self._room, cells.sum()), cells
        first = self._timeline.first_states
        self._first_cell = int(layer.least[first].min())
        self._cells = int(layer.most[first].max()) - self._first_cell + 1
        return float(max(operations / MAX_OPERATIONS, max(self._room, self._cells) / MAX_CELLS))

    @lazy
    def masses(self) -> Floats:
        """Of consecutive cells, from the least that can occur to the most."""
        from mvexact.solvers.risk.kernels import mix

        if self.load >= 1:
            raise LimitExceeded(
                f"this interval is past the limits of {MAX_OPERATIONS:.0e} operations and "
                f"{MAX_CELLS:,} cells. Pass a width= {max(1.1 * self.load, 1.5):,.1f} times as "
                "large, or a shorter horizon=."
            )
        layers = self._layers()
        later, laws = np.empty(int(self._room)), np.empty(int(self._room))
        after = next(layers)
        later_offsets = np.arange(len(after.least) + 1)
        later[: len(after.least)] = 1
        for layer in layers:
            moves, offsets = layer.moves, offsets_from(layer.most - layer.least + 1)
            shifts = layer.cells + after.least[moves.next_state] - layer.least[moves.state]
            rows = moves.starts, moves.next_state, moves.chance
            mix(*rows, shifts, later, later_offsets, offsets, laws)
            later, laws, later_offsets, after = laws, later, offsets, layer
        first, masses = self._timeline.first_states, np.empty(self._cells)
        start = np.array([0, len(first)]), first, self._timeline.initial
        shifts, whole = after.least[first] - self._first_cell, np.array([0, self._cells])
        mix(*start, shifts, later, later_offsets, whole, masses)
        return masses

    def centres(self, cells: Any) -> Any:
        """The middle of the truncated returns that are counted in each of some cells."""
        base = float(self._truncation.rewards[0] * self._truncation.factors.sum())
        return base + (self._first_cell + cells) * self.spacing + sum(self._path_errors) / 2

    def returns(self, lower: float, upper: float) -> tuple[float, float]:
        """Bounds for a monotone measure of the truncated return, from those in `masses`' cells."""
        truncation, (low, high) = self._truncation, self._path_errors
        reach = (truncation.steps + 32) * U * (2 * truncation.size + high - low) + (high - low) / 2
        return self.centres(lower) - reach, self.centres(upper) + reach

    def exact_mass_up_to(self, cell: int) -> Any:
        """As a rational, following each path until it is sure to end on one side of the cell."""
        timeline, steps = self._timeline, self._truncation.steps
        if steps * timeline.outcomes.sum() > 50 * MAX_PATHS:
            raise _on_a_jump()
        formulas = timeline.result.certify.at(Precision.EXACT)
        initial = np.asarray(timeline.start(formulas))
        limit, total, work = self._first_cell + cell, 0, 0
        paths = {(s, limit): p for s, p in zip(timeline.first_states, initial, strict=True)}
        for time, layer in enumerate(reversed(list(self._layers()))):
            moves, chances = layer.moves, np.asarray(timeline.moves(time, formulas).probability)
            following: dict[tuple[Any, int], Any] = defaultdict(int)
            for (state, left), mass in paths.items():
                if left >= layer.most[state]:
                    total += mass
                elif left >= layer.least[state]:
                    for move in range(moves.starts[state], moves.starts[state + 1]):
                        key = moves.next_state[move], left - layer.cells[move]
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
