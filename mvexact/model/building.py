"""The checks that turn what a constructor was given into a model's own numbers.

They take the model under construction for its number system, shape and labels.
"""

from collections.abc import Hashable
from dataclasses import replace
from fractions import Fraction
from typing import TYPE_CHECKING, Any

import numpy as np

from mvexact.arithmetic.backends import numbers_of
from mvexact.arithmetic.systems import Array, Mask, System, as_array, frozen, show, systems_in
from mvexact.errors import InvalidModel
from mvexact.model.table import OutcomeTable
from mvexact.model.validation import (
    position_of,
    read_distribution,
    require_non_negative,
    require_unit_sums,
)

if TYPE_CHECKING:
    from mvexact.model.mdp import MDP


def choose_system(dynamics: list[Array], others: list[Any], exact: bool | None) -> System:
    in_dynamics = set().union(*map(systems_in, dynamics))
    anywhere = in_dynamics.union(*(systems_in(other) for other in others if other is not None))
    if System.SYMBOLIC in anywhere and exact is not False:
        return System.SYMBOLIC
    if exact is None:
        exact = System.FLOAT not in in_dynamics and System.EXACT in anywhere
    return System.EXACT if exact else System.FLOAT


def checked_table(
    mdp: "MDP", table: OutcomeTable, available: Mask | None, literal: bool
) -> OutcomeTable:
    system = mdp.system
    listed = table.counts > 0 if available is None else available.ravel()
    idle = ~listed.reshape(table.shape).any(axis=1)
    if idle.any():
        raise InvalidModel(
            f"state {show(mdp.states[idle.argmax()])} has no available action. "
            "To make it absorbing, give it an action that stays and pays 0."
        )
    if (
        len(table.reward)
        and not 0 <= table.next_state.min() <= table.next_state.max() < mdp.n_states
    ):
        raise InvalidModel(f"a next state is outside 0 to {mdp.n_states - 1}; use positions.")

    def place(what: str) -> Any:
        return lambda index: (
            f"the {what} of {mdp.name_pair(table.pairs[index[0]])}, "
            f"next state {show(mdp.states[table.next_state[index]])}"
        )

    probability = system.convert(table.probability, place("probability"), literal=literal)
    require_non_negative(probability, place("probability"))
    reward = system.convert(table.reward, place("reward"), literal=literal)
    sums = table.row_sums(probability, system)
    sums[~listed] = system.scalar(1, "")
    hint = " Mark an unavailable action with available=." if (sums == 0).any() else ""
    require_unit_sums(sums, system, lambda index: f"the row of {mdp.name_pair(*index)}", hint)
    if system is not System.FLOAT:
        numbers = numbers_of(system)
        probability = numbers.export(numbers.lift(probability) / numbers.lift(sums)[table.pairs])
        reward = numbers.export(numbers.lift(reward))
    checked = replace(table, probability=probability, reward=reward)
    return checked.select(probability != 0).sealed()


def read_initial(mdp: "MDP", initial: Any, start: Hashable | None, literal: bool) -> Array:
    if start is not None:
        if initial is not None:
            raise InvalidModel("both initial and start are given; pass only one of them.")
        initial = np.arange(mdp.n_states) == position_of(start, mdp.states, "start")
    elif initial is None:
        share = mdp.system.scalar(Fraction(1, mdp.n_states), "initial")
        return frozen(np.full(mdp.n_states, share))
    initial = as_array(initial, "initial")
    if initial.shape != (mdp.n_states,):
        raise InvalidModel(
            f"initial has shape {initial.shape}; it must hold {mdp.n_states} probabilities. "
            "To begin in one state, pass its label as start=."
        )
    return frozen(read_distribution(initial, mdp.system, "initial", literal=literal))
