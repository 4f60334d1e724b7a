"""The law of a return that is complete after finitely many steps, value by value.

Runs are followed forwards, and merged where they share a state and a sum. Sums are exact. Which of
them are equal is a yes-or-no question, so the law and its quantiles add up the numbers that were
meant, among which 0.1 + 0.2 is 0.3. The smooth measures add up the binary numbers that are stored.
"""

from collections.abc import Callable
from fractions import Fraction
from functools import cache
from math import lcm
from typing import NamedTuple

import numpy as np

from mvexact.arithmetic.costs import operation_seconds
from mvexact.arithmetic.numbers import Working
from mvexact.arithmetic.ordering import middle
from mvexact.arithmetic.systems import Array, Scalar, System, frozen
from mvexact.core.formulas import Formulas
from mvexact.errors import LimitExceeded, Undefined
from mvexact.lazy import lazy
from mvexact.model.validation import read_discount
from mvexact.solvers.risk.arguments import Level
from mvexact.solvers.risk.atoms import Atoms, Distribution, exponential_utility
from mvexact.solvers.risk.timeline import Timeline, distinct

MAX_VALUES = 1_000_000
MAX_MOVES_AT_ONCE = 10_000_000
MAX_SECONDS = 20.0
"""Estimated from the count and the length of the numbers, never from a clock."""
_STEP_SECONDS, _MOVE_SECONDS, _SUM_SECONDS, _BIT_SECONDS = 1e-4, 5e-8, 5e-7, 3e-10
_VALUE_SECONDS = 1e-5


class _Terms(NamedTuple):
    """What the sums are made of: the timeline's rewards and the discount, as fractions."""

    rewards: tuple[Fraction, ...]
    discount: Fraction


class _Returns(Atoms):
    def __init__(self, timeline: Timeline, terms: _Terms, formulas: Formulas, limit: float) -> None:
        """`limit` is the most seconds that this may take."""
        self.numbers, self._seconds_left = formulas.numbers, limit
        self._spend((steps := timeline.steps or 0) * _STEP_SECONDS)
        numbers, (grows, shrinks) = self.numbers, terms.discount.as_integer_ratio()
        denominator = lcm(*(reward.denominator for reward in terms.rewards))
        paid = np.array([int(reward * denominator) for reward in terms.rewards], dtype=object)
        # A run is in a `state`, and `which` points to its sum's numerator.
        state, masses = timeline.first_states, timeline.start(formulas)
        numerators, which, weight = np.zeros(1, dtype=object), np.zeros_like(state), 1
        for time in range(steps):
            moves = timeline.moves(time, formulas)
            count = (moves.starts[state + 1] - moves.starts[state]).sum()
            each = _MOVE_SECONDS + 2 * operation_seconds(numbers, masses, 1)
            bits = denominator.bit_length() * _BIT_SECONDS
            seconds = count * each + len(numerators) * 2 * (_SUM_SECONDS + bits)
            # Sums rarely grow fewer, so the later steps will cost as much. That refuses early.
            is_in_time = seconds * (steps - time) / 2 < self._seconds_left
            self._spend(count * each, fits=is_in_time and count <= MAX_MOVES_AT_ONCE)
            run, move = moves.leaving(state)
            # Long integers are slow, so each pair of a sum and a reward is added only once.
            keys = which[run] * len(paid) + moves.kind[move]
            pairs, pair = distinct(keys, len(numerators) * len(paid))
            self._spend(len(pairs) * (_SUM_SECONDS + bits), fits=len(pairs) <= 4 * MAX_VALUES)
            earlier, kind = np.divmod(pairs, len(paid))
            kinds, kind = distinct(kind, len(paid))
            sums = numerators[earlier] + (weight * paid[kinds])[kind]
            numerators, later = _hashed(sums * shrinks)
            weight, denominator = weight * grows, denominator * shrinks
            self._spend(0, fits=len(numerators) <= MAX_VALUES)
            keys = later[pair] * timeline.size + moves.next_state[move]
            keys, merged = distinct(keys, len(numerators) * timeline.size)
            flows = masses[run] * moves.probability[move]
            masses = numbers.scatter(flows, merged, len(keys))
            which, state = np.divmod(keys, timeline.size)
        self._spend(len(numerators) * _VALUE_SECONDS * (1 + denominator.bit_length() / 500))
        order = np.argsort(numerators)
        self.masses = numbers.scatter(masses, which, len(order))[order]
        self._fractions = np.array([Fraction(each, denominator) for each in numerators[order]])
        self.stored = timeline.result.system.convert(self._fractions, "a return")

    def _spend(self, seconds: float, fits: bool = True) -> None:
        self._seconds_left -= seconds
        if self._seconds_left < 0 or not fits:
            raise LimitExceeded(
                f"the return has too many values to list; the limits are {MAX_VALUES:,} of them "
                f"and about {MAX_SECONDS:.0f} seconds. Pass width=, or a shorter horizon=."
            )

    @lazy
    def values(self) -> Working:
        return self.numbers.lift(self._fractions)


def _hashed(integers: Array) -> tuple[Array, Array]:
    """`np.unique` with its inverse, by hashing and so in no order."""
    places: dict[int, int] = {}
    inverse = [places.setdefault(integer, len(places)) for integer in integers.tolist()]
    return np.array(list(places), dtype=object), np.array(inverse)


class ListedLaw:
    """The measures of the return as fractions, or as floats that meet the tolerance."""

    width = None

    def __init__(self, timeline: Timeline, seconds: float = MAX_SECONDS) -> None:
        if timeline.steps is None:
            raise Undefined(
                "a reward can follow a cycle, so the return's values cannot be listed. Give a "
                "horizon=, or pass width=, such as width=0.01."
            )
        self.timeline, self._result = timeline, timeline.result
        self._meant, self._binary = self._terms(literal=False), self._terms(literal=True)
        self._returns = cache(lambda terms, formulas: _Returns(timeline, terms, formulas, seconds))

    def _terms(self, literal: bool) -> _Terms:
        rewards = System.EXACT.convert(self.timeline.rewards, "a reward", literal=literal)
        discount = read_discount(self._result.mdp.unrounded_discount, System.EXACT, literal=literal)
        return _Terms(tuple(rewards), Fraction(discount))

    def _listed(self, terms: _Terms) -> _Returns:
        return self._returns(terms, self._result.certify.formulas)

    def prepared(self) -> "ListedLaw":
        """Do the listing now, so that no measure is refused later for its size."""
        self._listed(self._meant)
        self._listed(self._binary)
        return self

    def distribution(self) -> Distribution:
        stored = self._listed(self._meant).stored
        is_new = np.append(True, stored[1:] != stored[:-1])  # two returns may round to one float
        groups = np.cumsum(is_new) - 1

        def formula(formulas: Formulas) -> Working:
            masses = self._returns(self._meant, formulas).masses
            return formulas.numbers.scatter(masses, groups, groups[-1] + 1)

        masses, bound, _ = self._result.certify("the return's law", formula, lambda *_: 1.0)
        return Distribution(frozen(stored[is_new]), frozen(masses), 0.0, bound)

    def _measure(self, name: str, terms: _Terms, measure: Callable[[Atoms], Working]) -> Scalar:
        listed = self._listed(terms)
        return self._result.certify(
            f"the return's {name}",
            lambda formulas: measure(self._returns(terms, formulas)),
            lambda *_: float(middle(listed.masses) @ np.abs(listed.stored)),
        ).result

    def quantile(self, level: Level) -> Scalar:
        self._listed(self._meant)  # which refuses a long horizon before the slack walks through it
        stored_slack = self.timeline.slack(level, self.timeline.steps or 0)

        def measure(atoms: Atoms) -> Working:
            slack = atoms.numbers.lift(stored_slack)
            return atoms.quantile(level.value, slack, lambda _: slack)

        return self._measure("quantile", self._meant, measure)

    def cvar(self, level: Level) -> Scalar:
        return self._measure("CVaR", self._binary, lambda atoms: atoms.cvar(level.value))

    def semi_deviation(self, order: Scalar) -> Scalar:
        name = "semi-deviation"
        found = self._measure(name, self._binary, lambda atoms: atoms.semi_deviation(order))
        return found if order == 1 else System.FLOAT.scalar(found, f"the {name}")

    def exponential_utility(self, sensitivity: Scalar) -> Scalar:
        def measure(atoms: Atoms) -> Working:
            return exponential_utility([atoms], sensitivity)

        found = self._measure("exponential utility", self._binary, measure)
        return System.FLOAT.scalar(found, "the exponential utility")
