"""The matrices of a Markov decision process, as formulas see them in every number system."""

from abc import ABC, abstractmethod
from enum import IntEnum
from typing import Protocol

from mvexact.arithmetic.numbers import Working
from mvexact.arithmetic.ordering import maximum
from mvexact.arithmetic.systems import Array, Floats, Mask


class Precision(IntEnum):
    """How much work goes into a float model's result. Each level proves its own error bound."""

    STANDARD = 0
    """Solves are refined a little past the 16 digits of a float."""
    EXTENDED = 1
    """Solves are refined as far as double-double goes, to about 30 digits."""
    ENTRYWISE = 2
    """Solves eliminate in double-double, which bounds each entry however ill-conditioned."""
    EXACT = 3
    """Rational arithmetic. Exact and symbolic models are always at this level."""


class Resolvent(ABC):
    """(I − γP)⁻¹ for one matrix and discount. It owns the factors, which all solves share."""

    @abstractmethod
    def solve(self, rewards: Working, guess: Floats | None = None) -> Working:
        """The x with x = rewards + γPx; (..., S). A `guess` at one vector can speed iteration."""

    @abstractmethod
    def solve_left(self, initial: Working) -> Working:
        """The x with x = initial + γxP; (..., S)."""

    def at(self, precision: Precision) -> "Resolvent":
        """The same inverse, sharing these factors, with its solves at another level."""
        return self


class TransitionMatrix(ABC):
    """The (S, S) matrix P of one policy."""

    @abstractmethod
    def advance(self, distribution: Working) -> Working:
        """xP: the distribution one step later; (..., S)."""

    @abstractmethod
    def discounted_difference(self, discount: Working, values: Working) -> Working:
        """x − γPx for each of (K, S) vectors x."""

    @abstractmethod
    def resolvent(self, discount: Working, stopped: Mask | None = None) -> Resolvent:
        """(I − γP)⁻¹, with the rows of P at `stopped` states set to zero.

        At discount 1, every state must lead to a stopped one.
        """


class PolicyWalk(Protocol):
    """The values of some rewards along deterministic policies that differ in few states."""

    def values(self, actions: Array) -> Working:
        """(rewards, S), under the policy that takes these actions."""

    def rough_advantages(self, values: Working) -> tuple[Floats, Floats]:
        """(rewards, S, A) advantages in plain floats, and a bound on each reward's error."""


class Transitions(ABC):
    """The outcomes' probabilities and successors. Row s·A + a is divided by its sum."""

    is_dense = True
    """Whether a policy's matrix is eliminated whole, or else solved by sparse iteration."""

    @abstractmethod
    def expect(self, values: Working) -> Working:
        """E[values(s') | s, a], from (..., S) to (..., S, A); 0 for an unavailable action."""

    @abstractmethod
    def average(self, per_outcome: Working, rows: slice) -> Working:
        """The mean in each of a run of rows, from (..., their outcomes) to (..., rows)."""

    @abstractmethod
    def matrix(self, policy: Working) -> TransitionMatrix:
        """The matrix of an (S, A) policy."""

    def policy_backup(
        self, rewards: Working, discount: Working, values: Working, policy: Working
    ) -> Working:
        """Σ_a π(a|s)(rewards(s, a) + γ E[values(s')]), from (..., S, A) and (..., S)."""
        return (policy * (rewards + discount * self.expect(values))).sum(axis=-1)

    def best_backup(
        self, rewards: Working, discount: Working, values: Working, available: Mask
    ) -> tuple[Working, Array]:
        """The largest rewards(s, a) + γ E[values(s')] of each state, and an action that has it.

        A ball holds both the true maximum and the true backup of that action.
        """
        return maximum(rewards + discount * self.expect(values), available)
