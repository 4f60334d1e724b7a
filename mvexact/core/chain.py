"""The Markov chain that a policy induces: its steps, its matrix and factors, and its classes."""

from collections.abc import Iterator
from copy import copy
from dataclasses import dataclass
from typing import Any

import numpy as np

from mvexact.arithmetic.numbers import Working
from mvexact.arithmetic.systems import Array, Mask, show
from mvexact.core.process import Process, Steps
from mvexact.core.structure import Structure
from mvexact.errors import InvalidPolicy
from mvexact.lazy import lazy
from mvexact.linalg.interface import Precision, Resolvent, TransitionMatrix
from mvexact.model.mdp import MDP
from mvexact.model.table import highest_in_each, mask_of

_RANKING_DISCOUNT = 1 - 2.0**-36


@dataclass(frozen=True)
class PolicySteps(Steps):
    """Every outcome that a policy can draw, in order of state, the hidden one included."""

    stored_reward: Array
    probability: Working
    """Given the state: π(a|s) times the outcome's own probability."""


class PolicyChain:
    """One policy on one process; for a dense float model, maybe a batch along a leading axis.

    Its solves are made at its `precision`. The copies that `at` and `within` make share its work.
    """

    scope: Mask | None = None
    """The states whose values are wanted, which no step with weight leaves; None for all."""

    def __init__(self, process: Process, policy: Array) -> None:
        self.process, self.numbers = process, process.numbers
        self.precision = Precision.EXACT if process.is_exact else Precision.STANDARD
        self._given = policy
        self._shared: dict[Any, Any] = {}
        self._factors: dict[int, Resolvent] = {}

    @lazy
    def stored_policy(self) -> Array:
        return self.process.padded_policy(self._given)

    @lazy
    def policy(self) -> Working:
        return self.numbers.distribution(self.stored_policy)

    def at(self, precision: Precision) -> "PolicyChain":
        """A float chain at another level below the exact one."""
        other = copy(self)
        other.precision = precision
        return other

    def within(self, scope: Mask) -> "PolicyChain":
        """The chain with the rewards outside `scope` left out, so that they need not add up."""
        other = copy(self)
        other.scope = scope
        return other

    @property
    def is_refined(self) -> bool:
        """Whether floats are above the standard precision, where formulas guard every digit."""
        return self.precision > Precision.STANDARD and not self.process.is_exact

    @lazy
    def played(self) -> Mask:
        """(S, A): the actions that have a probability above 0."""
        return np.asarray(self.stored_policy != 0)

    @property
    def matrix(self) -> TransitionMatrix:
        if "matrix" not in self._shared:
            self._shared["matrix"] = self.process.transitions.matrix(self.policy)
        matrix: TransitionMatrix = self._shared["matrix"]
        return matrix

    @property
    def structure(self) -> Structure:
        if "structure" not in self._shared:
            self._shared["structure"] = Structure(self.process, self.played)
        structure: Structure = self._shared["structure"]
        return structure

    @lazy
    def steps(self) -> PolicySteps:
        numbers, process = self.numbers, self.process
        table = process.table.select(self.played.ravel().repeat(process.table.counts))
        pairs, weights = table.pairs, numbers.lift(table.probability)
        row_sums = numbers.scatter(weights, pairs, self.played.size)
        return PolicySteps(
            *np.divmod(pairs, process.n_actions),
            table.next_state.astype(np.int64),
            numbers.lift(table.reward),
            table.reward,
            self.policy.reshape(-1)[pairs] * weights / row_sums[pairs],
        )

    @staticmethod
    def outcome_probabilities(mdp: MDP, policy: Array, *, normalised: bool = True) -> Array:
        """π·p for every outcome of the model's own table, in stored numbers with no error bound.

        Samplers need no more than this, so it builds no chain. Unless `normalised`, the rows of a
        float policy stay as given, and may miss 1 a little.
        """
        if normalised:
            policy = policy / policy.sum(axis=1, keepdims=True)
        return np.asarray(mdp.probabilities * policy.ravel().repeat(mdp.table.counts))

    def ratios_to(self, behaviour: "PolicyChain") -> Working:
        """(size, A): π/b, and 0 for an action that the behaviour never takes."""
        lift = self.numbers.lift
        return self.policy * lift(behaviour.played) / (behaviour.policy + lift(~behaviour.played))

    def require_covered(self, behaviour: "PolicyChain", among: Mask) -> None:
        """Raise unless, in these states, the behaviour takes each action that this policy does."""
        missed = self.played & ~behaviour.played & among[:, None]
        if missed.any():
            pair = int(missed.argmax())
            raise InvalidPolicy(
                f"the behaviour never takes {self.process.mdp.name_pair(pair)}, to which the "
                f"target gives probability {show(self.stored_policy.flat[pair])}, so its data say "
                "nothing of that action. Mix some of the target into the behaviour."
            )

    def average(self, per_action: Working) -> Working:
        """Σ_a π(a|s) x(s, a)."""
        return self.numbers.inner(self.policy, per_action)

    def distributions(self, start: Working) -> Iterator[Working]:
        """The distribution of the state at times 0, 1, 2, ... without end."""
        while True:
            yield start
            start = self.matrix.advance(start)

    def resolvent(self, discount: Working, stopped: Mask | None = None) -> Resolvent:
        """(I − discount·P)⁻¹, with no step out of the `stopped` states."""
        return self.matrix.resolvent(discount, stopped).at(self.precision)

    def shared_resolvent(self, power: int, stopped: Mask | None = None) -> Resolvent:
        """`resolvent` at γ to this power, factored once. A power always has the same `stopped`."""
        if power not in self._factors:
            discount = self.process.discount if power == 1 else self.process.discount**power
            self._factors[power] = self.matrix.resolvent(discount, stopped)
        resolvent = self._factors[power]
        return resolvent.at(self.precision) if self.precision else resolvent

    def visits(self, start: Working, stopped: Mask) -> Working:
        """Mean visits to each state, up to and including the first stopped one."""
        return self.resolvent(self.numbers.lift(1), stopped).solve_left(start)

    def class_distributions(self) -> Working:
        """Each closed class's stationary distribution, all in one vector; 0 at transient states.

        Mass is proportional to the visits between two returns to one anchor state of the class.
        """
        key = "classes", self.precision
        if key not in self._shared:
            numbers, structure, anchors = self.numbers, self.structure, self.anchors()
            first_step = self.matrix.advance(numbers.lift(anchors))
            visits = self.visits(first_step, anchors | ~structure.closed)
            visits, groups = visits * numbers.lift(structure.closed), structure.classes.clip(0)
            totals = numbers.scatter(visits, groups, structure.class_count)
            self._shared[key] = visits / totals[groups]
        distributions: Working = self._shared[key]
        return distributions

    def anchors(self) -> Mask:
        """One state of each closed class; if `is_refined` an often-visited one.

        Counted from a rare one, the visits between two returns could overflow.
        """
        classes = self.structure.classes
        ranks = np.zeros(len(classes))
        if self.is_refined:
            resolvent = self.matrix.resolvent(self.numbers.lift(_RANKING_DISCOUNT))
            ranks = self.numbers.export(resolvent.solve_left(self.numbers.lift(classes >= 0)))
        return mask_of(highest_in_each(classes, ranks), len(classes)) & (classes >= 0)

    def long_run_distribution(self) -> Working:
        """The time average of the state's distribution, from the start."""
        classes, count = self.structure.classes, self.structure.class_count
        if count == 1:
            return self.class_distributions()
        arrivals = self.visits(self.process.initial, self.structure.closed)
        shares = self.numbers.scatter(arrivals, classes + 1, count + 1)
        return shares[classes + 1] * self.class_distributions()
