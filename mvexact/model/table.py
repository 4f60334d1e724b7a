"""A model's outcomes, as flat arrays and as nested lists."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from itertools import count
from typing import Any, NamedTuple

import numpy as np

from mvexact.arithmetic.systems import Array, Mask, Scalar, System, frozen
from mvexact.errors import LimitExceeded

MAX_OUTCOMES = 2**31 - 2
MAX_PAIRS = 200_000_000


class Outcome(NamedTuple):
    """One thing that can follow an action. `next_state` is a position in `mdp.states`."""

    probability: Scalar
    next_state: int
    reward: Scalar
    terminated: bool


@dataclass(frozen=True, eq=False)
class OutcomeTable:
    """All outcomes in flat arrays: those of (s, a) are `offsets[s*A + a]` up to the next offset.

    In a model's table no probability is 0, an unavailable action has no outcomes, and the arrays
    are read-only. Float probabilities are as given, so a row may miss 1 by their rounding.
    """

    shape: tuple[int, int]
    offsets: Array
    probability: Array
    next_state: Array
    reward: Array
    terminated: Mask

    @staticmethod
    def from_rows(
        shape: tuple[int, int],
        state: Array,
        action: Array,
        probability: Array,
        next_state: Array,
        reward: Array,
        terminated: Mask,
    ) -> "OutcomeTable":
        """Group outcomes that come in any order. States and actions are positions."""
        require_size(shape, len(state))
        pairs = state.astype(np.int64) * shape[1] + action
        order = np.argsort(pairs, kind="stable")
        offsets = offsets_from(np.bincount(pairs, minlength=shape[0] * shape[1]))
        columns = (column[order] for column in (probability, next_state, reward, terminated))
        return OutcomeTable(shape, offsets, *columns)

    @staticmethod
    def from_runs(
        shape: tuple[int, int], pairs: Array, counts: Array, *columns: Array
    ) -> "OutcomeTable":
        """Order outcomes that come in one run for each of these rows s·A + a, of these lengths."""
        require_size(shape, len(columns[0]))
        lengths = np.zeros(shape[0] * shape[1], dtype=np.int64)
        lengths[pairs] = counts
        offsets = offsets_from(lengths)
        shifts = offsets_from(counts)[:-1] - offsets[pairs]
        if shifts.any():
            order = np.empty(len(columns[0]), dtype=np.int64)
            order[np.arange(len(order)) - shifts.repeat(counts)] = np.arange(len(order))
            columns = tuple(column[order] for column in columns)
        return OutcomeTable(shape, offsets, *columns)

    @property
    def columns(self) -> tuple[Array, Array, Array, Mask]:
        return self.probability, self.next_state, self.reward, self.terminated

    @property
    def counts(self) -> Array:
        """The number of outcomes of each (s, a), flat."""
        return np.asarray(self.offsets[1:] - self.offsets[:-1])

    @property
    def pairs(self) -> Array:
        """s*A + a for each outcome."""
        return np.repeat(np.arange(len(self.offsets) - 1), self.counts)

    @property
    def origins(self) -> Array:
        """The state that each outcome leaves."""
        return np.repeat(np.arange(self.shape[0]), np.diff(self.offsets[:: self.shape[1]]))

    def row_sums(self, values: Array, system: System) -> Array:
        """The sum of stored per-outcome values in each (s, a), flat."""
        filled = self.counts > 0
        sums = system.zeros(len(filled))
        with np.errstate(over="ignore"):
            sums[filled] = np.add.reduceat(values, self.offsets[:-1][filled])
        return sums

    def select(self, kept: Mask) -> "OutcomeTable":
        """The table without the other outcomes."""
        if kept.all():
            return self
        columns = (column[kept] for column in self.columns)
        return OutcomeTable(self.shape, offsets_from(kept)[self.offsets], *columns)

    def sealed(self) -> "OutcomeTable":
        """With read-only arrays of the types that compiled loops expect."""
        return OutcomeTable(
            self.shape,
            frozen(self.offsets.astype(np.int64, copy=False)),
            frozen(self.probability),
            frozen(self.next_state.astype(np.int32, copy=False)),
            frozen(self.reward),
            frozen(self.terminated.astype(bool, copy=False)),
        )


class Outcomes(Sequence[list[list[Outcome]]]):
    """`outcomes[s][a]` lists what can follow action a in state s; it is empty if unavailable."""

    def __init__(self, table: OutcomeTable, probability: Array) -> None:
        self._table = table
        self._columns = probability, *table.columns[1:]

    def __len__(self) -> int:
        return self._table.shape[0]

    def __getitem__(self, state: Any) -> Any:
        chosen = range(len(self))[state]
        if isinstance(chosen, range):
            return [self[position] for position in chosen]
        actions = self._table.shape[1]
        return [self._row(chosen * actions + action) for action in range(actions)]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sequence) and list(self) == list(other)

    def __repr__(self) -> str:
        if len(self._table.reward) > 200:
            return f"<{len(self._table.reward)} outcomes of {len(self)} states>"
        return repr(list(self))

    def _row(self, pair: int) -> list[Outcome]:
        span = slice(*self._table.offsets[pair : pair + 2])
        return list(map(Outcome, *(column[span].tolist() for column in self._columns)))


def offsets_from(counts: Array) -> Array:
    offsets = np.zeros(len(counts) + 1, dtype=np.int64)
    counts.cumsum(out=offsets[1:])
    return offsets


def mask_of(positions: Array, size: int) -> Mask:
    """True at these positions, which may repeat."""
    return np.bincount(positions, minlength=size) > 0


def highest_in_each(groups: Array, *ranks: Array) -> Array:
    """For each group in turn, the position of its highest rank. Later ranks break ties."""
    order = np.lexsort([-np.asarray(rank, float) for rank in reversed(ranks)])
    return np.asarray(order[np.unique(groups[order], return_index=True)[1]])


def distinct_codes(values: Iterable[Hashable]) -> tuple[list[Any], Array]:
    """The distinct values as they first appear, and each value's position among them."""
    positions: dict[Hashable, int] = defaultdict(count().__next__)
    codes = np.fromiter(map(positions.__getitem__, values), int)
    return list(positions), codes


def sorted_codes(values: Array) -> tuple[Array, Array]:
    """The distinct values in order, and each value's position among them."""
    if (
        values.dtype.kind != "i"
        or values.min(initial=0) < 0
        or values.max(initial=0) > 4 * len(values)
    ):
        return np.unique(values, return_inverse=True)
    is_present = np.bincount(values) > 0
    return np.flatnonzero(is_present), (np.cumsum(is_present) - 1)[values]


def require_size(shape: tuple[int, int], outcomes: int) -> None:
    if shape[0] * shape[1] > MAX_PAIRS or outcomes > MAX_OUTCOMES:
        raise LimitExceeded(
            f"the model has {shape[0]:,} states, {shape[1]:,} actions and {outcomes:,} outcomes; "
            f"the limits are {MAX_PAIRS:,} state-action pairs and {MAX_OUTCOMES:,} outcomes. "
            "If each state has its own action labels, number them from 0 in every state."
        )
