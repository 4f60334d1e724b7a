"""Policies that sweeps in plain floats propose, for a planner to check."""

from typing import Any

import numpy as np

from mvexact.arithmetic.backends import numbers_of
from mvexact.arithmetic.numbers import Working
from mvexact.arithmetic.ordering import middle
from mvexact.arithmetic.systems import Array, Floats, System, frozen, map_objects
from mvexact.core.process import Process
from mvexact.linalg.backends import transitions_of

SWEEP_STATES = 64
"""Above this, sweeps propose the policy, since each round of policy iteration is dear."""
_NEARLY_ONE = 1 - 2.0**-40


def float_transitions(process: Process) -> Any:
    if not process.is_exact:
        return process.transitions
    table = process.table
    chances = frozen(np.maximum(map_objects(float, table.probability, float), 1e-300))
    floats = numbers_of(System.FLOAT)
    return transitions_of(floats, table.offsets, table.next_state, chances, table.shape)


def float_rewards(process: Process, rewards: Any) -> Floats:
    """Exact rewards are rescaled, since they may be beyond any float."""
    if not process.is_exact:
        return np.asarray(process.numbers.export(rewards), float)
    entries = rewards.ravel().tolist()
    largest = max(map(abs, dict(zip(map(id, entries), entries, strict=True)).values())) or 1

    def scaled(reward: Any) -> float:
        share = reward / largest
        return int(share.numerator) / int(share.denominator)

    return map_objects(scaled, rewards, float)


class Proposer:
    def __init__(self, process: Process, discount: Any = None) -> None:
        """Sweeps at the model's own discount, or just below 1, unless another is given."""
        from mvexact.linalg.floating.sweeps import Sweeper

        self._process = process
        if discount is None:
            own = process.mdp.unrounded_discount
            discount = own if float(own) < 1 else _NEARLY_ONE
        ball: Any = numbers_of(System.FLOAT).lift(discount)
        self.sweeper = Sweeper(float_transitions(process), ball)

    def floats(self, rewards: Working) -> Floats:
        return float_rewards(self._process, rewards)

    def first(
        self, rewards: Working, actions: Array, values: Floats | None, only_if_quick: bool = False
    ) -> tuple[Array, Floats] | None:
        """Better actions and about their values, from some actions and a guess at the values.

        With `only_if_quick`, None unless they settle quickly.
        """
        # Rewards less a constant have the same optimum, and floats keep more of their digits.
        offset = rewards[0, actions[0]]
        shifted = self.floats(rewards - offset)
        found = self.sweeper.bracket(
            shifted, actions, values, until_settled=True, only_if_quick=only_if_quick
        )
        if only_if_quick and not found.has_converged:
            return None
        if self._process.is_exact:
            return found.actions, found.values
        return found.actions, found.values + middle(offset / self._process.one_minus_discount)

    def next(self, advantages: Working, actions: Array, horizon: float) -> tuple[Array, Floats]:
        """Better actions, and about what they add to the values that have these advantages.

        As rewards, advantages have the same optimum too, and show floats the next digits.
        `horizon` is a guess at how many steps an advantage could be earned for.
        """
        rewards = self.floats(advantages)
        most_added = float(rewards.max(where=self._process.available, initial=0)) * horizon
        if not 0 < 2 * most_added < np.inf:
            return actions, np.zeros(len(actions))
        rewards = (
            np.maximum(rewards, -2 * most_added) / most_added
        )  # one that loses more is never the best
        found = self.sweeper.bracket(rewards, actions, np.zeros(len(actions)), 1e-6)
        return found.actions, most_added * found.values
