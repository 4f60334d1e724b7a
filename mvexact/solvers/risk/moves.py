"""The outcomes that one policy can draw, as flat arrays."""

from dataclasses import dataclass

import numpy as np

from mvexact.arithmetic.numbers import Working
from mvexact.arithmetic.systems import Array
from mvexact.core.formulas import Formulas


@dataclass(frozen=True)
class Moves:
    """In order of state, the hidden one included. Rewards are stored numbers."""

    state: Array
    next_state: Array
    reward: Array
    chance: Working
    """Given the state: π(a|s) times the outcome's probability."""

    @staticmethod
    def of(formulas: Formulas) -> "Moves":
        process, numbers = formulas.process, formulas.numbers
        played = (formulas.stored_policy != 0).ravel()
        table = process.table.select(played.repeat(process.table.counts))
        pairs, weights = table.pairs, numbers.lift(table.probability)
        sums = numbers.scatter(weights, pairs, len(played))
        chance = formulas.policy.reshape(-1)[pairs] * weights / sums[pairs]
        state = pairs // process.n_actions
        return Moves(state, table.next_state.astype(np.int64), table.reward, chance)
