"""Alias tables (Walker 1977): one random number picks a transition, however many could follow."""

from typing import Any, NamedTuple

import numpy as np

from mvexact.arithmetic.systems import Array, Floats, Mask
from mvexact.compiled import inlined, loop
from mvexact.core.chain import PolicyChain
from mvexact.model.mdp import MDP

ENTRY = np.dtype(
    [
        ("threshold", "f8"),  # the share of its column that the entry keeps from its alias
        ("reward", "f8"),
        ("alias", "u4"),
        ("onward", "u4"),  # where the walk goes on: the next state, or the next row of a recording
        ("state", "u4"),
        ("action", "u4"),
        ("next_state", "u4"),
        ("ended", "?"),  # nothing is paid from here on
        ("last", "?"),  # ended, or truncated in a recording
    ],
    align=True,
)
NO_START = -1


class AliasTable(NamedTuple):
    """Rows of transitions to draw from; row i is `entries[offsets[i]:offsets[i + 1]]`.

    For a fixed policy a row is a state, and the action is drawn with the outcome. For a policy
    that changes, a row is a pair s·A + a, and `choices` holds its (S, A) probabilities. Row `start`
    is the initial distribution. A recording has one transition to a row, and `NO_START`.
    """

    offsets: Array
    entries: Array
    start: int
    choices: Floats = np.zeros((0, 0))
    stride: int = 0
    """For a policy that depends on time, S: `choices` then has the rows of each time in turn."""
    ratios: Floats = np.zeros((0, 0))
    """(S, A): π/b, if the table is a behaviour policy's."""


def policy_table(mdp: MDP, policy: Floats, ended: Mask) -> AliasTable:
    """The chain of a fixed policy. Entering one of its `ended` states ends the episode."""
    weights = PolicyChain.outcome_probabilities(mdp, policy, normalised=False)
    return _model_table(mdp, mdp.table.offsets[:: mdp.n_actions], weights, ended)


def action_table(mdp: MDP, ended: Mask) -> AliasTable:
    """The outcomes of each state and action, for a policy that changes."""
    return _model_table(mdp, mdp.table.offsets, mdp.probabilities, ended)


def _model_table(mdp: MDP, offsets: Array, weights: Floats, ended: Mask) -> AliasTable:
    table, starts = mdp.table, np.flatnonzero(mdp.initial)
    entries = np.zeros(len(weights) + len(starts), ENTRY)
    steps, beginnings = entries[: len(weights)], entries[len(weights) :]
    steps["threshold"], steps["reward"] = weights, table.reward
    steps["state"], steps["action"] = np.divmod(table.pairs, mdp.n_actions)
    steps["onward"] = steps["next_state"] = table.next_state
    steps["ended"] = steps["last"] = table.terminated | ended[table.next_state]
    beginnings["threshold"], beginnings["onward"] = mdp.initial[starts], starts
    offsets = np.append(offsets, len(entries))
    _build_aliases(offsets, entries)
    return AliasTable(offsets, entries, len(offsets) - 2)


@loop
def _build_aliases(offsets: Any, entries: Any) -> None:
    """Turn the weights in `threshold` into alias tables, in one sweep of each row."""
    for row in range(len(offsets) - 1):
        first, last = offsets[row], offsets[row + 1]
        total = 0.0
        for index in range(first, last):
            total += entries[index].threshold
        for index in range(first, last):
            entries[index].threshold *= (last - first) / total
            entries[index].alias = index
        donor = first
        for index in range(first, last):
            # A donor that falls below 1 after the sweep has passed it is topped up at once.
            short = index
            while short <= index and entries[short].threshold < 1:
                while donor < last and entries[donor].threshold < 1:
                    donor += 1
                if donor == last:
                    break  # short by rounding alone, and its own alias
                entries[short].alias = donor
                entries[donor].threshold -= 1 - entries[short].threshold
                short = donor


@inlined
def draw(table: Any, row: int, number: float) -> Any:
    """The index of the entry that a uniform number picks in a row."""
    first = table.offsets[row]
    scaled = number * (table.offsets[row + 1] - first)
    column = np.uint32(scaled)
    index = np.uint32(first + column)
    entry = table.entries[index]
    # Arithmetic instead of a branch, which no processor could predict.
    return np.uint32(index + (entry.alias - index) * (scaled - column >= entry.threshold))


@inlined
def ratio_of(table: Any, entry: Any) -> Any:
    return table.ratios[entry.state, entry.action] if len(table.ratios) else 1.0


@inlined
def choose(choices: Any, state: int, number: float) -> int:
    """The action that a uniform number picks; never one of probability 0."""
    chosen, below = 0, 0.0
    for action in range(choices.shape[1]):
        probability = choices[state, action]
        chosen = action if (below <= number) & (probability > 0) else chosen
        below += probability
    return chosen
