"""The checks that turn what a constructor was given into a model's own numbers."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from mvexact.arithmetic.backends import numbers_of
from mvexact.arithmetic.narrow_floats import NarrowNumbers
from mvexact.arithmetic.systems import (
    Array,
    Mask,
    Place,
    Scalar,
    System,
    as_array,
    frozen,
    has_symbols,
    show,
    systems_in,
)
from mvexact.errors import InvalidModel
from mvexact.model.labelled import by_label
from mvexact.model.table import OutcomeTable, mask_of, offsets_from
from mvexact.model.validation import (
    name_pair,
    position_of,
    read_count,
    read_discount,
    read_distribution,
    read_flag,
    require_non_negative,
    require_unit_sums,
)


def choose_system(dynamics: list[Array], others: list[Any], exact: bool | None) -> System:
    """The number system that the transitions and rewards, and then the other numbers, ask for."""
    exact = None if exact is None else read_flag(exact, "exact")
    in_dynamics = set().union(*map(systems_in, dynamics))
    anywhere = in_dynamics.union(*(systems_in(other) for other in others if other is not None))
    if System.SYMBOLIC in anywhere and exact is not False:
        return System.SYMBOLIC
    if exact is None:
        exact = System.FLOAT not in in_dynamics and System.EXACT in anywhere
    return System.EXACT if exact else System.FLOAT


class NarrowInputs(NamedTuple):
    """The `narrow_numbers` of each of a model's inputs."""

    probability: NarrowNumbers | None = None
    reward: NarrowNumbers | None = None
    discount: NarrowNumbers | None = None
    initial: NarrowNumbers | None = None


def read_discounts(given: Any, system: System, literal: bool) -> tuple[Scalar, Scalar]:
    """The discount in the model's system, and with all the digits that it was given with."""
    discount = read_discount(given, system, literal=literal)
    if system is System.FLOAT and 0 < discount < 1 and System.FLOAT not in systems_in(given):
        return discount, read_discount(given, System.EXACT)
    return discount, discount


class CheckedTable(NamedTuple):
    table: OutcomeTable
    """In stored numbers, read-only, and without outcomes that have no chance."""
    actionless: Mask
    """The states that were given no action."""
    row_rounding: float


def checked_table(
    table: OutcomeTable,
    system: System,
    states: Sequence[Hashable],
    actions: Sequence[Hashable],
    available: Mask | None,
    literal: bool,
) -> CheckedTable:
    listed = table.counts > 0 if available is None else available.flatten()
    actionless = np.asarray(~listed.reshape(table.shape).any(axis=1))
    if (idle := np.count_nonzero(actionless)) == len(states):
        raise InvalidModel("no state has an available action. Give at least one state an action.")
    if idle:
        table = _with_stays(table, np.flatnonzero(actionless))
        listed[:: len(actions)] |= actionless
    if table.next_state.min(initial=0) < 0 or table.next_state.max(initial=0) >= len(states):
        outside = (table.next_state < 0) | (table.next_state >= len(states))
        if not table.terminated[outside].all():
            raise InvalidModel(f"a next state is outside 0 to {len(states) - 1}; use positions.")
        table = replace(table, next_state=np.where(outside, table.origins, table.next_state))

    def place(what: str) -> Place:
        return lambda index: (
            f"the {what} of {name_pair(states, actions, table.pairs[index[0]])}, "
            f"next state {show(states[table.next_state[index]])}"
        )

    probability = system.convert(table.probability, place("probability"), literal=literal)
    require_non_negative(probability, place("probability"))
    reward = system.convert(table.reward, place("reward"), literal=literal)
    sums = table.row_sums(probability, system)
    sums[~listed] = system.scalar(1, "")
    rounding = require_unit_sums(
        sums,
        system,
        lambda index: f"the row of {name_pair(states, actions, *index)}",
        table.probability,
        table.offsets,
        lambda: _advice_on_sums(replace(table, probability=probability), sums),
    )
    if system is System.SYMBOLIC or (system is System.EXACT and (sums != 1).any()):
        numbers = numbers_of(system)
        probability = numbers.export(numbers.lift(probability) / numbers.lift(sums)[table.pairs])
        reward = numbers.export(numbers.lift(reward))  # one spelling for equal expressions
    checked = replace(table, probability=probability, reward=reward)
    return CheckedTable(checked.select(probability != 0).sealed(), frozen(actionless), rounding)


def _with_stays(table: OutcomeTable, states: Array) -> OutcomeTable:
    """These states get the first action, which stays and pays 0."""
    pairs = states * table.shape[1]
    counts = table.counts
    counts[pairs] = 1
    stay: tuple[Any, ...] = 1, states, 0, False
    columns = (
        np.insert(column, table.offsets[pairs], entry)
        for column, entry in zip(table.columns, stay, strict=True)
    )
    return OutcomeTable(table.shape, offsets_from(counts), *columns)


def _advice_on_sums(table: OutcomeTable, sums: Array) -> str | None:
    if has_symbols(table.probability):
        return None
    if (table.probability <= 1).all():
        columns = table.next_state * table.shape[1] + table.pairs % table.shape[1]
        column_sums = np.bincount(columns, table.probability.astype(float), len(sums))
        if (abs(column_sums - 1) <= 0.01).all():
            return (
                "Each column does, so the matrix may be transposed. Transpose it: a row is the "
                "state that is left, and a column the next state."
            )
    if (sums == 0).any():
        return (
            "Correct the probabilities. A state that is never left has a 1 on the diagonal; or "
            "mark what is unavailable with available=."
        )
    return None


def end_states_of(table: OutcomeTable, starts: Mask) -> Mask:
    """The states that only stay and pay 0, and those that no episode goes on from."""
    origins, size = table.origins, table.shape[0]
    moves = table.next_state != origins
    is_idle = ~mask_of(origins[moves | (table.reward != 0)], size)
    ends, goes_on = (
        mask_of(table.next_state[moves & (table.terminated == x)], size) for x in (1, 0)
    )
    return np.asarray(is_idle | (ends & ~goes_on & ~starts))


def read_grid(grid: Any, states: int) -> tuple[int, int] | None:
    if grid is None:
        return None
    sides = [read_count(side, "a side of grid") for side in np.atleast_1d(grid).tolist()]
    if len(sides) != 2 or sides[0] * sides[1] != states:
        raise InvalidModel(
            f"grid is {show(grid)}; give (rows, columns) of {states:,} cells in all."
        )
    return sides[0], sides[1]


def initial_in_order(initial: Any, states: Sequence[Hashable]) -> Any:
    """A dict, Series or function as a list of numbers, whose kind can then choose the system."""
    if callable(initial) and not has_symbols(initial):
        return list(map(initial, states))
    return by_label(initial, "initial", states, fill=0)


def read_initial(
    initial: Any, start: Hashable | None, system: System, states: Sequence[Hashable], literal: bool
) -> Array:
    """The initial distribution, from probabilities or one state's label; uniform if neither."""
    if start is not None:
        if initial is not None:
            raise InvalidModel("both initial and start are given; pass only one of them.")
        initial = np.arange(len(states)) == position_of(start, states, "start")
    elif initial is None:
        return frozen(np.full(len(states), system.scalar(1, "") / len(states)))
    initial = as_array(initial, "initial")
    if initial.shape != (len(states),):
        raise InvalidModel(
            f"initial has shape {initial.shape}; it must hold {len(states)} probabilities. "
            "To begin in one state, pass its label as start=."
        )
    return frozen(read_distribution(initial, system, "initial", literal=literal))
