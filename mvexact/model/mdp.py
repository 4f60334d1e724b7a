"""A finite Markov decision process, held as its outcomes."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import Any, NoReturn

import numpy as np

from mvexact.arithmetic.backends import numbers_of
from mvexact.arithmetic.systems import Array, Mask, Scalar, System, frozen, has_symbols, show
from mvexact.errors import InvalidArgument, InvalidModel, LimitExceeded
from mvexact.lazy import lazy
from mvexact.linalg.backends import transitions_of
from mvexact.model import layouts
from mvexact.model.building import (
    checked_table,
    choose_system,
    narrow_type,
    narrowed,
    read_discounts,
    read_initial,
)
from mvexact.model.docstrings import documented
from mvexact.model.labelled import by_label, holds_pandas
from mvexact.model.printing import model_code
from mvexact.model.table import Outcomes, OutcomeTable
from mvexact.model.validation import masked_entries, name_pair, read_flag, read_labels, reported_as

Labels = Sequence[Hashable] | None

MAX_DENSE_ENTRIES = 2**26
_MAX_OUTCOMES_IN_REPR = 150


@documented
class MDP:
    """An immutable finite MDP.

    Parameters
    ----------
    transitions : array_like or sparse matrix
        (S, A, S) probabilities, or SciPy sparse (S·A, S) with row s·A + a.
    rewards : array_like or sparse matrix
        (S,), (S, A), (S, A, S), or sparse like the transitions. A pandas object is matched by its
        labels.
    $discount
    $start
    $labels
    available : array_like, optional
        (S, A): which actions each state offers; by default all.
    $exact

    Examples
    --------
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
    _given_discount: Scalar
    """A `Fraction` if it was given as one, or as text, so that `exact` need not guess it."""
    _labels: tuple[Sequence[Hashable], Sequence[Hashable]]
    _narrow_types: tuple[type | None, ...] = (None,) * 4
    """The `narrow_type` of the probabilities, rewards, discount and initial distribution."""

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
            array = layouts.array_or_sparse(transitions, "transitions")
            states, actions = _read_labels(states, actions, layouts.model_shape(array))
            if holds_pandas(transitions):
                array = np.array(by_label(transitions, "transitions", states, actions, states))
            rewards = by_label(rewards, "rewards", states, actions, states)
            paid = layouts.array_or_sparse(rewards, "rewards")
            available = by_label(available, "available", states, actions)
            allowed = layouts.read_available(available, (len(states), len(actions)))
            entries = [layouts.entry_sample(array), layouts.entry_sample(paid)]
            system = choose_system(entries, [discount, initial], exact)
            table = layouts.table_from_arrays(array, paid, allowed, system)
            masked_entries(transitions, "transitions", allowed[..., None])
            masked_entries(rewards, "rewards", (True, allowed, allowed[..., None])[paid.ndim - 1])
            sparse = layouts.is_scipy_sparse(array)
            self._build(system, table, discount, initial, start, (states, actions), sparse, allowed)

    @classmethod
    @documented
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
        """A model from each state and action's list of outcomes.

        Parameters
        ----------
        table : list, dict or OutcomeTable
            `table[s][a] = [(probability, next state, reward, terminated), ...]`. Lists go by
            position and dicts by label. An action with no outcomes is unavailable. An
            `OutcomeTable` of flat arrays suits millions of outcomes.
        $discount
        $start
        $labels
        $exact

        Returns
        -------
        MDP
            With a uniform start unless one is given.

        Examples
        --------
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
            mdp._build(
                system, table, discount, initial, start, _read_labels(states, actions, table.shape)
            )
        return mdp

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
        vars(self)["_narrow_types"] = tuple(
            narrow_type(given) if system is System.FLOAT else None
            for given in (table.probability, table.reward, discount, initial)
        )
        discount, given_discount = read_discounts(discount, system, literal)
        too_large = table.shape[0] ** 2 * table.shape[1] > MAX_DENSE_ENTRIES
        vars(self).update(
            system=system,
            discount=discount,
            _given_discount=given_discount,
            table=checked_table(table, system, *labels, available, literal),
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
        """The labels of a state and action, for a message.

        Parameters
        ----------
        pair : int
            The row s·A + a.

        Returns
        -------
        str
            Such as "state 0, action 'cut'".
        """
        return name_pair(*self._labels, pair)

    def exact(self, literal: bool = False) -> "MDP":
        """The model that was meant, in fractions.

        Parameters
        ----------
        literal : bool
            Whether to keep each float's binary value. By default a float becomes its shortest
            decimal, or a far simpler fraction within 4 ulps.

        Returns
        -------
        MDP
            An exact model. One that is exact or symbolic already is returned as it is.

        Examples
        --------
        >>> MDP([[[1.0]]], [0.33333333333333337], 0.9).exact().outcomes[0][0][0].reward
        Fraction(1, 3)
        """
        literal = read_flag(literal, "literal")
        return self._in_system(System.EXACT, literal) if self.system is System.FLOAT else self

    def floating(self) -> "MDP":
        """The model with each number rounded to the nearest float.

        Returns
        -------
        MDP
            A float model. Its results are still for the unrounded discount.
        """
        return self if self.system is System.FLOAT else self._in_system(System.FLOAT, False)

    def _in_system(self, system: System, literal: bool) -> "MDP":
        if (system, literal) not in self.derived:
            self.derived[system, literal] = self._rebuilt(system, literal=literal)
        converted: MDP = self.derived[system, literal]
        return converted

    @documented
    def replace(
        self, *, discount: Any = None, initial: Any = None, start: Hashable | None = None
    ) -> "MDP":
        """The same dynamics with another discount or start.

        Parameters
        ----------
        $discount
        $start

        Returns
        -------
        MDP
            What is not given stays as it is, and so does the number system unless a symbol enters.
        """
        system = System.SYMBOLIC if has_symbols(discount, initial) else self.system
        return self._rebuilt(system, discount, initial, start)

    def _rebuilt(
        self,
        system: System,
        discount: Any = None,
        initial: Any = None,
        start: Hashable | None = None,
        literal: bool = False,
    ) -> "MDP":
        own = self.table.probability, self.table.reward, self._given_discount
        probability, reward, own_discount, own_initial = map(
            narrowed, (*own, self.initial_weights), self._narrow_types
        )
        table = replace(self.table, probability=probability, reward=reward)
        discount = own_discount if discount is None else discount
        initial = own_initial if initial is None and start is None else initial
        mdp = MDP.__new__(MDP)
        with reported_as(InvalidModel):
            mdp._build(
                system, table, discount, initial, start, self._labels, self.is_sparse, None, literal
            )
        return mdp

    def __setattr__(self, name: str, value: object) -> NoReturn:
        raise AttributeError(f"a model is immutable; use replace() or build another to set {name}")

    def __delattr__(self, name: str) -> NoReturn:
        raise AttributeError(f"a model is immutable; {name} cannot be deleted")

    def __getstate__(self) -> dict[str, Any]:
        names = "system", "table", "discount", "_given_discount", "initial_weights", "is_sparse"
        return {name: getattr(self, name) for name in (*names, "_labels", "_narrow_types")}

    def __setstate__(self, state: dict[str, Any]) -> None:
        table, (states, actions) = state["table"].sealed(), state["_labels"]
        labels = states or range(table.shape[0]), actions or range(table.shape[1])
        vars(self).update(state, table=table, derived={}, _labels=labels)
        vars(self).setdefault("_given_discount", self.discount)
        frozen(self.initial_weights)

    def _arrays(self) -> tuple[Array, ...]:
        return self.table.offsets, *self.table.columns, self.initial_weights

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, MDP)
            and (self.system, self.unrounded_discount) == (other.system, other.unrounded_discount)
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
            f"{len(self.table.reward):,} outcomes, discount {self.unrounded_discount}>"
        )

    def code(self) -> str:
        """Python that rebuilds this model.

        Returns
        -------
        str
            A call of `MDP.from_outcomes`.
        """
        options = {
            "states": None if self.states == tuple(range(self.n_states)) else list(self.states),
            "actions": None if self.actions == tuple(range(self.n_actions)) else list(self.actions),
            "exact": True if self.system is System.EXACT else None,
        }
        return model_code(self.table, self.unrounded_discount, self.initial_weights, options)


def _read_labels(
    states: Labels, actions: Labels, shape: tuple[int, int]
) -> tuple[Sequence[Hashable], Sequence[Hashable]]:
    return read_labels(states, shape[0], "states"), read_labels(actions, shape[1], "actions")


def require_model(mdp: Any) -> None:
    if not isinstance(mdp, MDP):
        raise InvalidArgument(
            f"mdp is {show(mdp)}; build a model with MDP, load, from_gymnasium or examples."
        )
