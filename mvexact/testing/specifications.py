"""From a few small integers to a valid model.

A specification has no constraint between its parts, so that Hypothesis can delete or lower any of
them. Every specification gives a model of the kind that was asked for.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from itertools import chain
from random import Random
from typing import NamedTuple, TypeAlias

import numpy as np

from mvexact.arithmetic.systems import Scalar
from mvexact.model.mdp import MDP
from mvexact.model.table import Outcome, OutcomeTable, offsets_from

Rows: TypeAlias = list[list[list[Outcome]]]
"""`rows[s][a]` lists outcomes whose probabilities may still be bare weights."""

REWARD_KINDS = ("state", "action", "transition", "random")
STRUCTURES = ("any", "ergodic", "periodic", "reducible", "deterministic", "hostile")

# Simplest first. Repeats set the odds.
DISCOUNTS = tuple(map(Fraction, ("1/2", "9/10", "1/4", "3/4", "1/3", "19/20", "99/100", "0")))
WEIGHTS = (1, 1, 2, 3, 7)
REWARDS = (0, 1, -1, 2, -2, Fraction(5, 2), -3, 5)
ENDINGS = (False, False, False, True)
OFFERS = (True, True, True, False)
STARTS = (0, 1, 2, 3)
MAX_OUTCOMES = 3


class ActionSpecification(NamedTuple):
    """One action of one state. An outcome's next state may lie past the last state."""

    offered: bool
    outcomes: Sequence[Outcome]


class StateSpecification(NamedTuple):
    start: int
    choices: Sequence[ActionSpecification]


class ModelSpecification(NamedTuple):
    """Only the first `n_actions` choices of a state count. Outcomes can end an episode only if
    `terminates`, and actions can be unavailable only if `restricts`."""

    n_actions: int
    terminates: bool
    restricts: bool
    states: Sequence[StateSpecification]

    @property
    def starts(self) -> list[int]:
        return [state.start for state in self.states]


def random_specification(random: Random, n_states: int, n_actions: int) -> ModelSpecification:
    """A specification that comes from a seed instead of from Hypothesis."""

    def outcome() -> Outcome:
        weight, successor = random.choice(WEIGHTS), random.randrange(n_states)
        return Outcome(weight, successor, random.choice(REWARDS), random.choice(ENDINGS))

    def choice() -> ActionSpecification:
        count = random.randint(1, MAX_OUTCOMES)
        return ActionSpecification(random.choice(OFFERS), [outcome() for _ in range(count)])

    states = [
        StateSpecification(random.choice(STARTS), [choice() for _ in range(n_actions)])
        for _ in range(n_states)
    ]
    return ModelSpecification(n_actions, random.random() < 0.5, random.random() < 0.5, states)


@dataclass(frozen=True)
class ModelOptions:
    """The options of `mdps` that shape a model."""

    rewards: str = "random"
    termination: bool = True
    unavailable_actions: bool = True
    structure: str = "any"
    exact: bool = False

    def build(self, specification: ModelSpecification, discount: Scalar) -> MDP:
        rows = self.rows(specification)
        if discount == 1 and self.structure in ("any", "deterministic"):
            rows = self._surely_ending(rows)
        return self.model(normalised(rows), discount, specification.starts)

    def model(self, rows: Rows, discount: Scalar, starts: list[int]) -> MDP:
        """From rows of probabilities, with rewards that depend on no more than they may."""
        rows = rows if self.rewards == "random" else self._sharing_rewards(rows)
        # Flat arrays of one type cost the constructor far less than nested lists do.
        kind, flat = object if self.exact else float, list(chain.from_iterable(rows))
        columns = zip(*chain.from_iterable(flat), strict=True)
        table = OutcomeTable(
            (len(rows), len(rows[0])),
            offsets_from(np.array([len(row) for row in flat])),
            *map(np.array, columns, (kind, int, kind, bool)),
        )
        initial = np.array(proportions((starts + [0] * len(rows))[: len(rows)]), kind)
        # The truth must be for the very discount that the code under test reads.
        discount = discount if self.exact else float(discount)
        return MDP.from_outcomes(table, discount, initial, exact=self.exact)

    def _sharing_rewards(self, rows: Rows) -> Rows:
        depth = REWARD_KINDS.index(self.rewards) + 1
        paid: dict[tuple[int, ...], Scalar] = {}

        def shared(outcome: Outcome, s: int, a: int) -> Outcome:
            key = (s, a, outcome.next_state)[:depth]
            return outcome._replace(reward=paid.setdefault(key, outcome.reward))

        return [
            [[shared(each, s, a) for each in row] for a, row in enumerate(choices)]
            for s, choices in enumerate(rows)
        ]

    def rows(self, specification: ModelSpecification) -> Rows:
        size, rows = len(specification.states), []
        restricts = self.unavailable_actions and specification.restricts
        terminates = self.termination and specification.terminates
        for s, state in enumerate(specification.states):
            choices = state.choices[: specification.n_actions]
            offered = [choice.offered or not restricts for choice in choices]
            offered[0] |= not any(offered)
            rows.append(
                [
                    self._row(s, size, choice.outcomes, terminates) if is_offered else []
                    for choice, is_offered in zip(choices, offered, strict=True)
                ]
            )
        return rows

    def _row(self, s: int, size: int, raw: Sequence[Outcome], terminates: bool) -> list[Outcome]:
        """Each structure is a property of every row, so that it holds under every policy."""
        allowed, needed = range(size), []
        if self.structure == "deterministic":
            raw = raw[:1]
        elif self.structure == "ergodic":
            terminates, needed = False, [(s + 1) % size] + [0] * (s == 0 and size > 1)
        elif self.structure == "periodic":
            period = next(divisor for divisor in range(2, size + 1) if size % divisor == 0)
            allowed = range((s + 1) % period, size, period)
            terminates, needed = False, [(s + 1) % size]
        elif self.structure == "reducible" and s % 3 < 2:
            terminates, allowed = False, range(s % 3, size, 3)
        row = [
            Outcome(weight, allowed[successor % len(allowed)], reward, ends and terminates)
            for weight, successor, reward, ends in raw
        ]
        reached = {outcome.next_state for outcome in row}
        return row + [row[0]._replace(next_state=goal) for goal in needed if goal not in reached]

    def _surely_ending(self, rows: Rows) -> Rows:
        """Every action can end the episode or step down to a lower state."""

        def leaving(s: int, row: list[Outcome]) -> list[Outcome]:
            if not row or any(each.terminated or each.next_state < s for each in row):
                return row
            if s > 0:
                return [*row[:-1], row[-1]._replace(next_state=s - 1)]
            if self.termination:
                return [*row[:-1], row[-1]._replace(terminated=True)]
            return [Outcome(1, 0, 0, False)]

        return [[leaving(s, row) for row in choices] for s, choices in enumerate(rows)]


def proportions(weights: Sequence[int | Fraction]) -> list[Fraction]:
    """Weights divided by their sum; if all are 0, the first takes everything."""
    if not any(weights):
        weights = [1, *weights[1:]]
    total = sum(weights)
    return [Fraction(weight, total) for weight in weights]


def normalised(rows: Rows) -> Rows:
    def divided(row: list[Outcome]) -> list[Outcome]:
        total = sum(outcome.probability for outcome in row)
        return [Outcome(Fraction(weight, total), *rest) for weight, *rest in row]  # type: ignore[arg-type]

    return [[divided(row) for row in choices] for choices in rows]
