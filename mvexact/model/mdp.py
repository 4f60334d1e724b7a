"""A finite Markov decision process: the ways to make one, and to make one from another."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import replace
from functools import cache
from typing import Any, Literal

import numpy as np

from mvexact.arithmetic.narrow_floats import narrowed
from mvexact.arithmetic.systems import Array, System, as_array, has_symbols, masked_entries, show
from mvexact.errors import InvalidArgument, InvalidModel
from mvexact.model import layouts
from mvexact.model.building import (
    choose_system,
    initial_in_order,
    read_grid,
)
from mvexact.model.chains import CHAIN_DISCOUNT, chain_arrays, chain_outcomes
from mvexact.model.docstrings import documented
from mvexact.model.exploring import MAX_STATES, explore, read_starts
from mvexact.model.frames import labels_at
from mvexact.model.labelled import by_label, holds_pandas, is_dict
from mvexact.model.nested import table_from_nested
from mvexact.model.printing import model_code, model_summary
from mvexact.model.stored import StoredModel
from mvexact.model.table import OutcomeTable
from mvexact.model.validation import (
    name_pair,
    read_count,
    read_flag,
    read_labels,
    reported_as,
)

Labels = Sequence[Hashable] | None

_MAX_OUTCOMES_AS_CODE = 150


@documented
class MDP(StoredModel):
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
                ordered = by_label(transitions, "transitions", states, actions, states)
                array = as_array(ordered, "transitions", drops_mask=True)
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
        probability, own_reward, own_discount, own_initial = map(narrowed, own, self.narrow_inputs)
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


def require_model(mdp: Any, call: str = "") -> None:
    """`call` shows the order of arguments that are easily swapped."""
    if not isinstance(mdp, MDP):
        way_out = f"call {call}, with a model from" if call else "build a model with"
        raise InvalidArgument(
            f"mdp is {show(mdp)}; {way_out} MDP, load, from_gymnasium or examples."
        )
