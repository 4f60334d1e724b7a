"""A finite Markov decision process, held as its outcomes."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import Any, NoReturn

import numpy as np

from mvexact.arithmetic.backends import numbers_of
from mvexact.arithmetic.systems import (
    Array,
    Mask,
    Scalar,
    System,
    as_array,
    frozen,
    show,
    systems_in,
)
from mvexact.errors import InvalidArgument, InvalidModel, LimitExceeded
from mvexact.lazy import lazy
from mvexact.linalg.backends import transitions_of
from mvexact.model import layouts
from mvexact.model.building import checked_table, choose_system, read_initial
from mvexact.model.printing import model_code
from mvexact.model.table import Outcomes, OutcomeTable
from mvexact.model.validation import (
    read_discount,
    read_labels,
    reported_as,
)

Labels = Sequence[Hashable] | None

MAX_DENSE_ENTRIES = 2**26
_MAX_OUTCOMES_IN_REPR = 150


class MDP:
    """An immutable finite MDP.

    `transitions` is (S, A, S), or SciPy sparse with row s·A + a. `rewards` is (S,), (S, A) or
    (S, A, S). `initial` is a distribution and `start` one state's label; with neither, the start is
    uniform. `available` is an (S, A) mask. A float among the transitions or rewards makes a float
    model; otherwise a `Fraction` or a string such as "9/10" makes an exact one; `exact` overrules
    both. A SymPy symbol makes a symbolic one.

    >>> mdp = MDP([[["1/2", "1/2"]], [[0, 1]]], [1, 0], discount=0.9)
    >>> mdp.discount, mdp.outcomes[1][0][0].probability
    (Fraction(9, 10), Fraction(1, 1))
    """

    system: System
    table: OutcomeTable
    discount: Scalar
    initial_weights: Array
    """The initial distribution as given; floats may miss 1 by up to 1e-4."""
    is_sparse: bool
    """Whether `transitions` is a SciPy sparse matrix."""
    derived: dict[Any, Any]
    """What other layers have computed from this model, kept for as long as it lives."""
    _labels: tuple[tuple[Hashable, ...] | None, tuple[Hashable, ...] | None]

    def __init__(
        self,
        transitions: Any,
        rewards: Any,
        discount: Any,
        initial: Any = None,
        *,
        start: Hashable | None = None,
        states: Labels = None,
        actions: Labels = None,
        available: Any = None,
        exact: bool | None = None,
    ) -> None:
        with reported_as(InvalidModel):
            sparse = layouts.is_scipy_sparse(transitions)
            given = [
                array if layouts.is_scipy_sparse(array) else as_array(array, name)
                for array, name in ((transitions, "transitions"), (rewards, "rewards"))
            ]
            entries = [np.zeros(1, a.dtype) if layouts.is_scipy_sparse(a) else a for a in given]
            system = choose_system(entries, [discount, initial], exact)
            table, allowed = layouts.table_from_arrays(given[0], given[1], available, system)
            self._build(system, table, discount, initial, start, states, actions, sparse, allowed)

    @classmethod
    def from_outcomes(
        cls,
        table: Any,
        discount: Any,
        initial: Any = None,
        *,
        start: Hashable | None = None,
        states: Labels = None,
        actions: Labels = None,
        exact: bool | None = None,
    ) -> "MDP":
        """From `table[s][a] = [(probability, next state, reward, terminated), ...]`.

        Lists go by position and dicts by label. An action with no outcomes is unavailable.
        An `OutcomeTable` of flat arrays is taken too, which suits millions of outcomes.

        >>> coin = {"on": {"flip": [("1/2", "on", 1, False), ("1/2", "on", 0, True)]}}
        >>> MDP.from_outcomes(coin, discount=1).termination
        array([[Fraction(1, 2)]], dtype=object)
        """
        with reported_as(InvalidModel):
            if isinstance(table, OutcomeTable):
                kept = ("offsets", "next_state", "terminated")
                table = replace(table, **{name: getattr(table, name).copy() for name in kept})
            else:
                table, states, actions = layouts.table_from_nested(table, states, actions)
            system = choose_system([table.probability, table.reward], [discount, initial], exact)
            mdp = cls.__new__(cls)
            mdp._build(system, table, discount, initial, start, states, actions)
        return mdp

    def _build(
        self,
        system: System,
        table: OutcomeTable,
        discount: Any,
        initial: Any,
        start: Hashable | None,
        states: Labels,
        actions: Labels,
        sparse: bool = False,
        available: Mask | None = None,
        literal: bool = False,
    ) -> None:
        n_states, n_actions = table.shape
        labels = read_labels(states, n_states, "states"), read_labels(actions, n_actions, "actions")
        vars(self).update(system=system, table=table, _labels=labels, derived={})
        too_large = n_states * n_actions * n_states > MAX_DENSE_ENTRIES
        vars(self).update(
            discount=read_discount(discount, system, literal=literal),
            table=checked_table(self, table, available, literal),
            initial_weights=read_initial(self, initial, start, literal),
            is_sparse=system is System.FLOAT and (sparse or too_large),
        )

    @property
    def unrounded_discount(self) -> Scalar:
        """The discount that results are for."""
        return self.discount

    @property
    def n_states(self) -> int:
        return self.table.shape[0]

    @property
    def n_actions(self) -> int:
        return self.table.shape[1]

    @lazy
    def states(self) -> tuple[Hashable, ...]:
        """The states' labels, in array order."""
        return self._labels[0] or tuple(range(self.n_states))

    @lazy
    def actions(self) -> tuple[Hashable, ...]:
        """The actions' labels, in array order."""
        return self._labels[1] or tuple(range(self.n_actions))

    @lazy
    def available(self) -> Mask:
        """(S, A): which actions each state offers."""
        return frozen((self.table.counts > 0).reshape(self.table.shape))

    @lazy
    def all_available(self) -> bool:
        return bool(self.available.all())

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
        rows = transitions_of(
            numbers, table.offsets, table.next_state, table.probability, table.shape
        )
        means = rows.average(numbers.lift(per_outcome), slice(0, len(table.offsets) - 1))
        return frozen(numbers.export(means).reshape(table.shape))

    def name_pair(self, pair: int) -> str:
        """The labels of row s·A + a, for a message."""
        state, action = divmod(int(pair), self.n_actions)
        return f"state {show(self.states[state])}, action {show(self.actions[action])}"

    def exact(self, literal: bool = False) -> "MDP":
        """The model that was meant, in fractions; or with `literal`, the floats' binary values.

        >>> MDP([[[1.0]]], [0.33333333333333337], 0.9).exact().outcomes[0][0][0].reward
        Fraction(1, 3)
        """
        return self._in_system(System.EXACT, literal) if self.system is System.FLOAT else self

    def floating(self) -> "MDP":
        """The model with each number rounded to the nearest float."""
        return self if self.system is System.FLOAT else self._in_system(System.FLOAT, False)

    def _in_system(self, system: System, literal: bool) -> "MDP":
        if (system, literal) not in self.derived:
            self.derived[system, literal] = self._rebuilt(
                system, self.discount, self.initial_weights, None, literal
            )
        converted: MDP = self.derived[system, literal]
        return converted

    def replace(
        self, *, discount: Any = None, initial: Any = None, start: Hashable | None = None
    ) -> "MDP":
        """The same dynamics with another discount or start."""
        asked = systems_in(discount) | systems_in(initial)
        system = System.SYMBOLIC if System.SYMBOLIC in asked else self.system
        if initial is None and start is None:
            initial = self.initial_weights
        return self._rebuilt(
            system, self.discount if discount is None else discount, initial, start
        )

    def _rebuilt(
        self,
        system: System,
        discount: Any,
        initial: Any,
        start: Hashable | None,
        literal: bool = False,
    ) -> "MDP":
        mdp = MDP.__new__(MDP)
        with reported_as(InvalidModel):
            mdp._build(
                system,
                self.table,
                discount,
                initial,
                start,
                *self._labels,
                self.is_sparse,
                literal=literal,
            )
        return mdp

    def __setattr__(self, name: str, value: object) -> NoReturn:
        raise AttributeError(f"a model is immutable; use replace() or build another to set {name}")

    def __delattr__(self, name: str) -> NoReturn:
        raise AttributeError(f"a model is immutable; {name} cannot be deleted")

    def __getstate__(self) -> dict[str, Any]:
        names = "system", "table", "discount", "initial_weights", "is_sparse", "_labels"
        return {name: getattr(self, name) for name in names}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, table=state["table"].sealed(), derived={})
        frozen(self.initial_weights)

    def _arrays(self) -> tuple[Array, ...]:
        return self.table.offsets, *self.table.columns, self.initial_weights

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, MDP)
            and (self.system, self.discount) == (other.system, other.discount)
            and (self.states, self.actions) == (other.states, other.actions)
            and all(map(np.array_equal, self._arrays(), other._arrays()))
        )

    def __hash__(self) -> int:
        return hash((self.table.shape, len(self.table.reward), self.discount))

    def __repr__(self) -> str:
        """A summary; or for a small model, `code()`."""
        if len(self.table.reward) <= _MAX_OUTCOMES_IN_REPR:
            return self.code()
        return (
            f"<{self.system.value} MDP: {self.n_states:,} states, {self.n_actions:,} actions, "
            f"{len(self.table.reward):,} outcomes, discount {self.discount}>"
        )

    def code(self) -> str:
        """Python that rebuilds this model."""
        return model_code(self)


def require_model(mdp: Any) -> None:
    if not isinstance(mdp, MDP):
        raise InvalidArgument(
            f"mdp is {show(mdp)}; build a model with MDP, load, from_gymnasium or examples."
        )
