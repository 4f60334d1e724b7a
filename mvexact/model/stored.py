"""What a model holds, and the arrays that are read from it. `MDP` adds the ways to make one."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import Any, NoReturn

import numpy as np

from mvexact.arithmetic.backends import numbers_of
from mvexact.arithmetic.narrow_floats import narrow_numbers
from mvexact.arithmetic.systems import Array, Mask, Scalar, System, frozen
from mvexact.errors import LimitExceeded
from mvexact.lazy import lazy
from mvexact.linalg.backends import transitions_of
from mvexact.model.building import (
    NarrowInputs,
    checked_table,
    end_states_of,
    read_discounts,
    read_initial,
)
from mvexact.model.table import Outcomes, OutcomeTable

MAX_DENSE_ENTRIES = 2**26
# So few take about a millisecond in fractions, and then nothing has to be compiled.
_MAX_OUTCOMES_IN_FRACTIONS = 64


class StoredModel:
    """Checked outcomes, a discount and a start, in one number system."""

    system: System
    table: OutcomeTable
    discount: Scalar
    initial_weights: Array
    """The initial distribution as given; floats may miss 1 by their rounding."""
    row_rounding: float = 0.0
    """The most by which a row of transitions missed 1 as it was given."""
    grid: tuple[int, int] | None = None
    """(rows, columns), if figures are to show the states as cells, row by row."""
    is_sparse: bool
    """Whether `transitions` is a SciPy sparse matrix."""
    derived: dict[Any, Any]
    """What other layers have computed from this model, kept for as long as it lives."""
    _given_discount: Scalar
    """A `Fraction` if it was given as one, or as text, so that `exact` need not guess it."""
    _labels: tuple[Sequence[Hashable], Sequence[Hashable]]
    narrow_inputs: NarrowInputs = NarrowInputs()
    """Which inputs were given as float32 or float16."""

    def _build(
        self,
        system: System,
        table: OutcomeTable,
        discount: Any,
        initial: Any,
        start: Hashable | None,
        labels: tuple[Sequence[Hashable], Sequence[Hashable]],
        sparse: bool = False,
        available: Mask | None = None,
        literal: bool = False,
    ) -> None:
        vars(self)["narrow_inputs"] = NarrowInputs._make(
            narrow_numbers(given, system)
            for given in (table.probability, table.reward, discount, initial)
        )
        discount, given_discount = read_discounts(discount, system, literal)
        too_large = table.shape[0] ** 2 * table.shape[1] > MAX_DENSE_ENTRIES
        checked = checked_table(table, system, *labels, available, literal)
        vars(self).update(
            system=system,
            discount=discount,
            _given_discount=given_discount,
            table=checked.table,
            actionless=checked.actionless,
            row_rounding=checked.row_rounding,
            initial_weights=read_initial(initial, start, system, labels[0], literal),
            is_sparse=system is System.FLOAT and (sparse or too_large),
            derived={},
            _labels=labels,
        )

    @property
    def n_states(self) -> int:
        return self.table.shape[0]

    @property
    def n_actions(self) -> int:
        return self.table.shape[1]

    @lazy
    def unrounded_discount(self) -> Scalar:
        """The discount that results are for: `discount`, or the `Fraction` that it rounds."""
        return self.discount if self.discount == self._given_discount else self._given_discount

    @lazy
    def states(self) -> tuple[Hashable, ...]:
        """The states' labels, in array order."""
        return tuple(self._labels[0])

    @lazy
    def actions(self) -> tuple[Hashable, ...]:
        """The actions' labels, in array order."""
        return tuple(self._labels[1])

    @lazy
    def available(self) -> Mask:
        """(S, A): which actions each state offers."""
        return frozen((self.table.counts > 0).reshape(self.table.shape))

    @lazy
    def all_available(self) -> bool:
        return bool(self.available.all())

    @lazy
    def actionless(self) -> Mask:
        """(S,): the states that were given no action. They have the first: it stays and pays 0."""
        return frozen(np.zeros(self.n_states, dtype=bool))

    @lazy
    def given_table(self) -> OutcomeTable:
        """`table` without the stays of the `actionless` states."""
        has_stays = self.actionless.any()
        return self.table.select(~self.actionless[self.table.origins]) if has_stays else self.table

    @lazy
    def given_available(self) -> Mask:
        """`available` without the stays of the `actionless` states."""
        return frozen(self.available & ~self.actionless[:, None])

    @lazy
    def end_states(self) -> Mask:
        """(S,): the states that only stay and pay 0, or that only terminated outcomes enter."""
        return frozen(end_states_of(self.table, self.initial_weights != 0))

    @lazy
    def initial(self) -> Array:
        """(S,): the initial distribution μ0."""
        total = self.initial_weights.sum()
        if self.system is System.FLOAT and abs(total - 1) > 1e-15:
            return frozen(self.initial_weights / total)
        return self.initial_weights

    @lazy
    def outcomes(self) -> Outcomes:
        """`outcomes[s][a]` lists (probability, next state, reward, terminated), by position."""
        return Outcomes(self.table, self.probabilities)

    @lazy
    def probabilities(self) -> Array:
        """The probability of each outcome of `table`, divided by its row's sum."""
        table = self.table
        if self.system is not System.FLOAT:
            return table.probability
        sums = table.row_sums(table.probability, self.system)
        sums[abs(sums - 1) <= 1e-15] = 1  # dividing would only add rounding of its own
        return frozen(table.probability / np.repeat(sums, table.counts))

    @lazy
    def transitions(self) -> Any:
        """(S, A, S), or SciPy sparse (S·A, S) if `is_sparse`. Terminated mass is left out."""
        table = replace(self.table, probability=self.probabilities).select(~self.table.terminated)
        shape = self.n_states * self.n_actions, self.n_states
        if self.is_sparse:
            from scipy.sparse import csr_array

            matrix = csr_array(
                (table.probability, table.next_state, table.offsets), shape, copy=True
            )
            matrix.sum_duplicates()
            frozen(matrix.data)
            return matrix
        if self.system is not System.FLOAT and shape[0] * shape[1] > MAX_DENSE_ENTRIES:
            raise LimitExceeded(
                f"transitions would hold {shape[0] * shape[1]:,} entries, and exact arrays cannot "
                "be sparse. Read mdp.outcomes, or mdp.floating().transitions."
            )
        dense = self.system.zeros(shape)
        np.add.at(dense, (table.pairs, table.next_state), table.probability)
        return frozen(dense.reshape(*table.shape, self.n_states))

    @lazy
    def termination(self) -> Array:
        """(S, A): the probability that the step ends the episode."""
        return self._mean(self.table.terminated)

    @lazy
    def expected_rewards(self) -> Array:
        """(S, A): E[R | s, a]; 0 for an unavailable action."""
        return self._mean(self.table.reward)

    def _mean(self, per_outcome: Array) -> Array:
        numbers, table = numbers_of(self.system), self.table
        if self.system is System.FLOAT and len(per_outcome) <= _MAX_OUTCOMES_IN_FRACTIONS:
            weights, values = System.EXACT.convert(
                np.array([table.probability, per_outcome]), "outcomes", literal=True
            )
            totals, masses = (table.row_sums(x, System.EXACT) for x in (weights * values, weights))
            ratios = totals / np.where(table.counts, masses, 1)
            return frozen(ratios.astype(float).reshape(table.shape))
        rows = transitions_of(
            numbers, table.offsets, table.next_state, table.probability, table.shape
        )
        means = rows.average(numbers.lift(per_outcome), slice(0, len(table.offsets) - 1))
        return frozen(numbers.export(means).reshape(table.shape))

    def __setattr__(self, name: str, value: object) -> NoReturn:
        raise AttributeError(f"a model is immutable; use replace() or build another to set {name}")

    def __delattr__(self, name: str) -> NoReturn:
        raise AttributeError(f"a model is immutable; {name} cannot be deleted")

    def __getstate__(self) -> dict[str, Any]:
        names = "system", "table", "discount", "_given_discount", "initial_weights", "is_sparse"
        others = "_labels", "narrow_inputs", "actionless", "row_rounding", "grid"
        return {name: getattr(self, name) for name in (*names, *others)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        """A model that 0.1.0 pickled may have None for labels, and has no given discount."""
        table, (states, actions) = state["table"].sealed(), state["_labels"]
        labels = states or range(table.shape[0]), actions or range(table.shape[1])
        vars(self).update(state, table=table, derived={}, _labels=labels)
        vars(self).setdefault("_given_discount", self.discount)
        frozen(self.initial_weights)

    def _arrays(self) -> tuple[Array, ...]:
        return self.table.offsets, *self.table.columns, self.initial_weights

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, StoredModel)
            and (self.system, self.unrounded_discount) == (other.system, other.unrounded_discount)
            and (self.states, self.actions) == (other.states, other.actions)
            and all(map(np.array_equal, self._arrays(), other._arrays()))
        )

    def __hash__(self) -> int:
        return hash((self.table.shape, len(self.table.reward), self.discount))
