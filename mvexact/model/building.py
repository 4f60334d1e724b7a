"""The checks that turn what a constructor was given into a model's own numbers."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from fractions import Fraction
from typing import Any

import numpy as np

from mvexact.arithmetic.backends import numbers_of
from mvexact.arithmetic.systems import (
    NARROW_FLOATS,
    Array,
    Mask,
    Place,
    Scalar,
    System,
    as_array,
    frozen,
    show,
    systems_in,
)
from mvexact.errors import InvalidModel
from mvexact.model.labelled import by_label
from mvexact.model.table import OutcomeTable
from mvexact.model.validation import (
    masked_entries,
    name_pair,
    position_of,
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


def narrow_type(given: Any) -> type | None:
    """float32 or float16, if numbers were given in that precision."""
    array = as_array(given, "the input")
    types = set(map(type, array.flat)) if array.dtype == object else {array.dtype.type}
    return next((kind for kind in reversed(NARROW_FLOATS) if kind in types), None)


def narrowed(stored: Any, kind: type | None) -> Any:
    """Stored floats in the `narrow_type` that they were given in, each unless that changes it."""
    if kind is None:
        return stored
    with np.errstate(over="ignore"):
        narrow: Array = np.asarray(stored).astype(kind)
    if (narrow == np.asarray(stored)).all():
        return narrow[()]
    return np.fromiter((x if x == y else y for x, y in zip(narrow, stored, strict=True)), object)


def read_discounts(given: Any, system: System, literal: bool) -> tuple[Scalar, Scalar]:
    """The discount in the model's system, and with all the digits that it was given with."""
    discount = read_discount(given, system, literal=literal)
    if system is System.FLOAT and 0 < discount < 1 and System.FLOAT not in systems_in(given):
        return discount, read_discount(given, System.EXACT)
    return discount, discount


def checked_table(
    table: OutcomeTable,
    system: System,
    states: Sequence[Hashable],
    actions: Sequence[Hashable],
    available: Mask | None,
    literal: bool,
) -> OutcomeTable:
    """The table in stored numbers, read-only, and without outcomes that have no chance."""
    listed = table.counts > 0 if available is None else available.ravel()
    idle = ~listed.reshape(table.shape).any(axis=1)
    if idle.any():
        raise InvalidModel(
            f"state {show(states[int(idle.argmax())])} has no available action. "
            "To make it absorbing, give it an action that stays and pays 0."
        )
    if table.next_state.min(initial=0) < 0 or table.next_state.max(initial=0) >= len(states):
        raise InvalidModel(f"a next state is outside 0 to {len(states) - 1}; use positions.")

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
    require_unit_sums(
        sums,
        system,
        lambda index: f"the row of {name_pair(states, actions, *index)}",
        lambda index: table.probability[table.offsets[index[0]] : table.offsets[index[0] + 1]],
        " Mark an unavailable action with available=." if (sums == 0).any() else "",
    )
    if system is not System.FLOAT:
        numbers = numbers_of(system)
        probability = numbers.export(numbers.lift(probability) / numbers.lift(sums)[table.pairs])
        reward = numbers.export(numbers.lift(reward))
    checked = replace(table, probability=probability, reward=reward)
    return checked.select(probability != 0).sealed()


def read_initial(
    initial: Any, start: Hashable | None, system: System, states: Sequence[Hashable], literal: bool
) -> Array:
    """The initial distribution, from probabilities or one state's label; uniform if neither."""
    if start is not None:
        if initial is not None:
            raise InvalidModel("both initial and start are given; pass only one of them.")
        initial = np.arange(len(states)) == position_of(start, states, "start")
    elif initial is None:
        return frozen(np.full(len(states), system.scalar(Fraction(1, len(states)), "initial")))
    masked_entries(initial, "initial")
    initial = as_array(by_label(initial, "initial", states), "initial")
    if initial.shape != (len(states),):
        raise InvalidModel(
            f"initial has shape {initial.shape}; it must hold {len(states)} probabilities. "
            "To begin in one state, pass its label as start=."
        )
    return frozen(read_distribution(initial, system, "initial", literal=literal))
