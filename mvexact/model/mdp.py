"""A finite Markov decision process, held as its outcomes."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import replace
from functools import cache
from typing import Any, Literal, NoReturn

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
    end_states_of,
    initial_in_order,
    narrow_type,
    narrowed,
    read_discounts,
    read_grid,
    read_initial,
)
from mvexact.model.chains import CHAIN_DISCOUNT, chain_arrays, chain_outcomes
from mvexact.model.docstrings import documented
from mvexact.model.exploring import MAX_STATES, explore, read_starts
from mvexact.model.frames import labels_at
from mvexact.model.labelled import by_label, holds_pandas, is_dict
from mvexact.model.nested import table_from_nested
from mvexact.model.printing import model_code, model_summary
from mvexact.model.table import Outcomes, OutcomeTable
from mvexact.model.validation import (
    masked_entries,
    name_pair,
    read_count,
    read_flag,
    read_labels,
    reported_as,
)

Labels = Sequence[Hashable] | None

MAX_DENSE_ENTRIES = 2**26
_MAX_OUTCOMES_AS_CODE = 150
# So few take about a millisecond in fractions, and then nothing has to be compiled.
_MAX_OUTCOMES_IN_FRACTIONS = 64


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
        (S, A): which actions each state offers; by default all. A state with none is an end state.
    termination : array_like, optional
        (S, A), or flat (S·A,): the probability that the step ends the episode, which that row of
        `transitions` must lack. Such a step pays an (S,) or (S, A) reward as any other does, and
        0 if rewards go by next state.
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
        termination: Any = None,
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
            termination = by_label(termination, "termination", states, actions)
            ends = layouts.read_termination(termination, allowed)
            entries = [
                layouts.entry_sample(each) for each in (array, paid, ends) if each is not None
            ]
            initial = initial_in_order(initial, states)
            system = choose_system(entries, [discount, initial], exact)
            table = layouts.table_from_arrays(array, paid, allowed, system)
            if ends is not None:
                table = layouts.with_termination(table, ends, paid, allowed, system)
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
        grid: tuple[int, int] | None = None,
    ) -> "MDP":
        """A model from each state and action's list of outcomes.

        Parameters
        ----------
        table : list, dict or OutcomeTable
            `table[s][a] = [(probability, next state, reward, terminated), ...]`. Lists go by
            position and dicts by label. An action with no outcomes is unavailable, and a state
            with no actions is an end state. A terminated outcome's next state may be None or −1.
            An `OutcomeTable` of flat arrays suits millions of outcomes.
        $discount
        $start
        $labels
        $exact
        $grid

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
                table, states, actions = table_from_nested(table, states, actions)
            labels = _read_labels(states, actions, table.shape)
            initial = initial_in_order(initial, labels[0])
            system = choose_system([table.probability, table.reward], [discount, initial], exact)
            mdp = cls.__new__(cls)
            mdp._build(system, table, discount, initial, start, labels)
            vars(mdp)["grid"] = read_grid(grid, mdp.n_states)
        return mdp

    @classmethod
    @documented
    def from_function(
        cls,
        step: Callable[[Any, Any], Iterable[Any]],
        actions: Iterable[Hashable] | Callable[[Any], Iterable[Hashable]],
        discount: Any,
        initial: Any = None,
        *,
        start: Hashable | None = None,
        exact: bool | None = None,
        max_states: int = MAX_STATES,
    ) -> "MDP":
        """The model of the states that some rules can reach from a start.

        Parameters
        ----------
        step : function
            `step(state, action)` lists or yields (probability, next state, reward, terminated),
            where the last may be left out. States are any hashable labels. A terminated outcome's
            next state is not explored, and may be None. An action with no outcomes is unavailable.
        actions : list or function
            The actions, or a function from a state to its actions. An end state has none.
        $discount
        initial : dict or Series, optional
            The probability of beginning in each state.
        start : label, optional
            The one state to begin in, in place of `initial`.
        $exact
        max_states : int
            Finding more raises `LimitExceeded`, as the model may be infinite. Above its default it
            also raises the limit on outcomes, which is 10 times as many.

        Returns
        -------
        MDP
            States that are all numbers are in numeric order, and others in the order found.

        Examples
        --------
        >>> def step(coins, bet):
        ...     after = coins + bet, coins - bet
        ...     return [("1/2", left, int(left == 4), left in (0, 4)) for left in after]
        >>> bets = lambda coins: range(1, min(coins, 4 - coins) + 1)
        >>> MDP.from_function(step, bets, discount=1, start=1).states
        (0, 1, 2, 3, 4)
        """
        with reported_as(InvalidModel):
            limit = read_count(max_states, "max_states")
            table, states, offered = explore(step, actions, read_starts(initial, start), limit)
        return cls.from_outcomes(
            table, discount, initial, start=start, states=states, actions=offered, exact=exact
        )

    @classmethod
    @documented
    def from_samples(
        cls,
        table: Any,
        discount: Any,
        initial: Any = None,
        *,
        start: Hashable | None = None,
        exact: bool | None = None,
        columns: Any = None,
        unexplored: Literal["error", "absorbing", "drop"] = "error",
        as_written: bool = False,
    ) -> "MDP":
        """The empirical model of a log: an outcome's probability is its share of the tries.

        Parameters
        ----------
        table : DataFrame, mapping of columns, Trajectories or path
            One step to a row, in any order, in the columns state, action, reward, next_state and
            maybe terminated. A path names a CSV file.
        $discount
        $start
        exact : bool, optional
            True for fractions, so that a probability is exactly a ratio of counts. By default the
            model holds floats, unless a reward is a fraction.
        $columns
        unexplored : {"error", "absorbing", "drop"}
            What to do if the log reaches a state, without terminating, and never leaves it: refuse;
            let it stay and pay 0, which may make it the best place to be; or leave out the steps
            that lead only there.
        $as_written

        Returns
        -------
        MDP
            An action that was never tried in a state is unavailable there. Unless a start is given,
            it is uniform over the states that the log leaves.

        Examples
        --------
        >>> log = {"state": [0, 0, 0], "action": ["a"] * 3, "reward": [1, 1, 4], "next": [0, 0, 0]}
        >>> [str(o.probability) for o in MDP.from_samples(log, 0.9, exact=True).outcomes[0][0]]
        ['2/3', '1/3']
        """
        from mvexact.io.logs import read_log  # tables and files are the business of io

        return read_log(table, discount, initial, start, exact, columns, unexplored, as_written)[0]

    @classmethod
    @documented
    def from_chain(
        cls,
        matrix: Any,
        rewards: Any = None,
        discount: Any = CHAIN_DISCOUNT,
        initial: Any = None,
        *,
        start: Hashable | None = None,
        states: Labels = None,
        exact: bool | None = None,
    ) -> "MDP":
        """A Markov chain, as a model with one action.

        Parameters
        ----------
        matrix : array_like, sparse matrix, DataFrame or dict of dicts
            (S, S), with a row for the state that is left. A DataFrame or dict names the states.
        rewards : array_like, optional
            (S,), paid on leaving each state, or (S, S), for each step; 0 by default.
        $discount
            The stationary and long-run distributions do not depend on it.
        $start
        states : sequence, optional
            Distinct labels in array order; 0, 1, ... by default.
        $exact

        Returns
        -------
        MDP
            With a uniform start unless one is given.

        Examples
        --------
        >>> weather = {"sun": {"sun": "1/2", "rain": "1/2"}, "rain": {"sun": "1/4", "rain": "3/4"}}
        >>> from mvexact import evaluate
        >>> evaluate(MDP.from_chain(weather)).stationary_distribution
        array([Fraction(1, 3), Fraction(2, 3)], dtype=object)
        """
        with reported_as(InvalidModel):
            if is_dict(matrix):
                table, states = chain_outcomes(matrix, rewards, states)
                return cls.from_outcomes(
                    table, discount, initial, start=start, states=states, exact=exact
                )
            transitions, paid, states = chain_arrays(matrix, rewards, states)
        return cls(transitions, paid, discount, initial, start=start, states=states, exact=exact)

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
        if self.system is System.FLOAT and len(per_outcome) <= _MAX_OUTCOMES_IN_FRACTIONS:
            exact = System.EXACT.convert(per_outcome, "outcomes", literal=True)
            return frozen(self.exact(literal=True)._mean(exact).astype(float))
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
        self,
        *,
        discount: Any = None,
        initial: Any = None,
        start: Hashable | None = None,
        grid: tuple[int, int] | None = None,
    ) -> "MDP":
        """The same dynamics with another discount, start or layout.

        Parameters
        ----------
        $discount
        $start
        $grid

        Returns
        -------
        MDP
            What is not given stays as it is, and so does the number system unless a symbol enters.
        """
        with reported_as(InvalidModel):
            initial = initial_in_order(initial, self._labels[0])
        system = System.SYMBOLIC if has_symbols(discount, initial) else self.system
        mdp = self._rebuilt(system, discount, initial, start)
        vars(mdp)["grid"] = read_grid(grid, self.n_states) or self.grid
        return mdp

    def map_rewards(self, fn: Callable[..., Any], *, with_labels: bool = False) -> "MDP":
        """The same dynamics, with each outcome's reward changed.

        Nothing is paid after termination or in a state that was given no action, whatever `fn` is.

        Parameters
        ----------
        fn : function
            `fn(reward)` is the new reward. An exact model passes it a `Fraction`.
        with_labels : bool
            Whether to call `fn(state, action, reward, next_state)` instead, as for shaping. A
            terminated outcome that named no next state has its own state there.

        Returns
        -------
        MDP
            In the same number system, unless a symbol enters.

        Examples
        --------
        >>> MDP([[[1], [1]]], [[-5, 3]], 0.9).map_rewards(lambda r: max(r, -1)).expected_rewards
        array([[-1.,  3.]])
        """
        if not callable(fn):
            raise InvalidArgument(f"fn is {show(fn)}; give a function of the reward.")
        table = self.given_table
        if read_flag(with_labels, "with_labels"):
            state, action = np.divmod(table.pairs, self.n_actions)
            steps = labels_at(self.states, state), labels_at(self.actions, action), table.reward
            columns = *steps, labels_at(self.states, table.next_state)
            mapped = map(fn, *(column.tolist() for column in columns))
        else:
            mapped = map(cache(fn), table.reward.tolist())
        reward = np.fromiter(mapped, object, len(table.reward))
        return self._rebuilt(System.SYMBOLIC if has_symbols(reward) else self.system, reward=reward)

    def _rebuilt(
        self,
        system: System,
        discount: Any = None,
        initial: Any = None,
        start: Hashable | None = None,
        literal: bool = False,
        reward: Array | None = None,
    ) -> "MDP":
        table = self.given_table
        own = table.probability, table.reward, self._given_discount, self.initial_weights
        probability, own_reward, own_discount, own_initial = map(narrowed, own, self._narrow_types)
        reward = own_reward if reward is None else reward
        table = replace(table, probability=probability, reward=reward)
        discount = own_discount if discount is None else discount
        initial = own_initial if initial is None and start is None else initial
        mdp = MDP.__new__(MDP)
        with reported_as(InvalidModel):
            mdp._build(
                system, table, discount, initial, start, self._labels, self.is_sparse, None, literal
            )
        vars(mdp).update(grid=self.grid, row_rounding=self.row_rounding)
        return mdp

    def __setattr__(self, name: str, value: object) -> NoReturn:
        raise AttributeError(f"a model is immutable; use replace() or build another to set {name}")

    def __delattr__(self, name: str) -> NoReturn:
        raise AttributeError(f"a model is immutable; {name} cannot be deleted")

    def __getstate__(self) -> dict[str, Any]:
        names = "system", "table", "discount", "_given_discount", "initial_weights", "is_sparse"
        others = "_labels", "_narrow_types", "actionless", "row_rounding", "grid"
        return {name: getattr(self, name) for name in (*names, *others)}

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
        return (
            f"<{self.system.value} MDP: {self.n_states:,} states, {self.n_actions:,} actions, "
            f"{len(self.table.reward):,} outcomes, discount {self.unrounded_discount}>"
        )

    def __str__(self) -> str:
        return model_summary(self)

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        """Hypothesis shows a small failing model as code, and IPython shows the summary."""
        is_failing_case = type(printer).__module__.startswith("hypothesis")
        is_small = len(self.table.reward) <= _MAX_OUTCOMES_AS_CODE
        printer.text(self.code() if is_failing_case and is_small else str(self))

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
            "grid": self.grid,
        }
        return model_code(self.given_table, self.unrounded_discount, self.initial_weights, options)


def _read_labels(
    states: Labels, actions: Labels, shape: tuple[int, int]
) -> tuple[Sequence[Hashable], Sequence[Hashable]]:
    return read_labels(states, shape[0], "states"), read_labels(actions, shape[1], "actions")


def require_model(mdp: Any) -> None:
    if not isinstance(mdp, MDP):
        raise InvalidArgument(
            f"mdp is {show(mdp)}; build a model with MDP, load, from_gymnasium or examples."
        )
