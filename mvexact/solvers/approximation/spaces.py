"""What is approximated: a function of states, or of state-action pairs, and the weights on them.

Either way a function is a flat row of working numbers that includes the hidden state, and P takes
it one step ahead under the policy. Methods take several rows at once.
"""

from abc import ABC, abstractmethod

import numpy as np

from mvexact.arithmetic.numbers import Working
from mvexact.arithmetic.systems import Array, Mask, Scalar
from mvexact.core.chain import PolicyChain, PolicySteps
from mvexact.core.formulas import Formulas
from mvexact.lazy import lazy
from mvexact.linalg.interface import Resolvent
from mvexact.solvers.approximation import visits


class Space(ABC):
    finds_true_values = True
    """Whether TD's fixed point is the true values, if the features can hold them."""

    def __init__(self, formulas: Formulas, state_weights: Array | None) -> None:
        """`state_weights` is stored, (S,) or for pairs (S, A); None for the default."""
        self.formulas, self.process, self.numbers = formulas, formulas.process, formulas.numbers
        self.has_default_weights = state_weights is None
        self._given = None if state_weights is None else self.process.padded(state_weights, 0)

    @lazy
    def _given_support(self) -> Mask:
        return visits.visited(self.formulas) if self._given is None else self._given != 0

    @lazy
    def _given_weights(self) -> Working:
        if self._given is None:
            return visits.default_weights(self.formulas)
        return self._own_weights(self._given)

    def _own_weights(self, given: Array) -> Working:
        return self.numbers.distribution(given.ravel()).reshape(given.shape)

    @lazy
    def live(self) -> Mask:
        """Where features are not set to zero."""
        return self._entries(self.process.available & ~visits.ended(self.formulas)[:, None])

    @lazy
    def _weighted_pairs(self) -> Mask:
        support = self._given_support
        return support if support.ndim == 2 else support[:, None] & self.formulas.chain.played

    @lazy
    def support(self) -> Mask:
        """The live entries with a weight above 0, however little."""
        return self._entries(self._weighted_pairs) & self.live

    @lazy
    def support_and_next(self) -> Mask:
        """The support, and the live entries one step after it."""
        table, entered = self.process.table, np.zeros(self.process.size, dtype=bool)
        entered[table.next_state[self._weighted_pairs.ravel().repeat(table.counts)]] = True
        return self.support | (
            self._entries(entered[:, None] & self.formulas.chain.played) & self.live
        )

    @lazy
    def is_closed(self) -> bool:
        """Whether a run leaves the support only by ending."""
        return self.has_default_weights or np.array_equal(self.support, self.support_and_next)

    @lazy
    def _pair_weights(self) -> Working:
        """(S, A): how often each step is taken."""
        weights = self._given_weights
        if weights.ndim == 2:
            return weights
        return self.numbers.with_axes(weights, 1) * self.formulas.chain.policy

    def flows(self) -> tuple[PolicySteps, Working]:
        """The outcomes that can follow an entry, and the weight of each."""
        weights, available = self._given_weights, self.process.available
        if weights.ndim == 1:
            steps = self.formulas.chain.steps
            return steps, weights[steps.state] * steps.probability
        # Weights on pairs may fall on actions that the policy never takes.
        steps = PolicyChain(self.process, self.process.mdp.available.astype(np.int64)).steps
        weights = weights * self.numbers.lift(available.sum(axis=1, keepdims=True))
        return steps, weights[steps.state, steps.action] * steps.probability

    def visible(self, rows: Working) -> Working:
        """In the user's shape, without the hidden state."""
        return self.process.visible(rows.reshape(rows.shape[:-1] + self.shape), -len(self.shape))

    def padded_rows(self, stored: Array) -> Array:
        """Stored (..., S) or (..., S, A) functions as rows that are 0 where not live."""
        padded = self.process.padded(stored, -len(self.shape)).reshape(-1, len(self.live))
        if self.live.all():
            return padded
        return np.where(self.live, padded, self.numbers.system.zeros(1))

    def minus_next(self, rows: Working) -> Working:
        """(I − γP) of each row."""
        later = self.process.transitions.expect(self.state_values(rows))
        return rows - self.process.discount * self.from_pairs(later)

    def traced(self, rows: Working, trace_decay: Scalar) -> Working:
        """(I − γℓP)⁻¹ of each row."""
        discount = self.process.discount * self.numbers.lift(trace_decay)
        return self.accumulate(rows, self.formulas.resolvent_at(discount), discount)

    def is_monte_carlo(self, trace_decay: Scalar) -> bool:
        """Whether the traces add the TD errors up to the true value less the estimate."""
        return bool(trace_decay == 1)

    def is_definite(self, trace_decay: Scalar) -> bool:
        """Whether A is sure to be negative definite (Tsitsiklis and Van Roy 1997)."""
        return self.has_default_weights or self.is_monte_carlo(trace_decay)

    @property
    @abstractmethod
    def shape(self) -> tuple[int, ...]:
        """Of one function before it is flattened."""

    @abstractmethod
    def _entries(self, pairs: Mask) -> Mask:
        """The entries that an (S, A) mask touches."""

    @property
    @abstractmethod
    def weights(self) -> Working:
        """The diagonal of D."""

    @abstractmethod
    def from_pairs(self, per_action: Working) -> Working:
        """The rows of (..., S, A) one-step means."""

    @abstractmethod
    def state_values(self, rows: Working) -> Working:
        """(..., S): each row's mean on arriving in a state."""

    @abstractmethod
    def arrivals(self, masses: Working) -> Working:
        """Masses that arrive in the states, as a row: the transpose of `state_values`."""

    @abstractmethod
    def at(self, state: Array, action: Array) -> Array:
        """The entries of steps."""

    @abstractmethod
    def accumulate(self, rows: Working, resolvent: Resolvent, discount: Working) -> Working:
        """(I − discount·P)⁻¹ of each row, given that of the states' chain."""


class States(Space):
    @property
    def shape(self) -> tuple[int, ...]:
        return (self.process.size,)

    def _entries(self, pairs: Mask) -> Mask:
        return np.asarray(pairs.any(axis=1))

    @property
    def weights(self) -> Working:
        return self._given_weights

    def from_pairs(self, per_action: Working) -> Working:
        return self.formulas.chain.average(per_action)

    def state_values(self, rows: Working) -> Working:
        return rows

    def arrivals(self, masses: Working) -> Working:
        return masses

    def at(self, state: Array, action: Array) -> Array:
        return state

    def accumulate(self, rows: Working, resolvent: Resolvent, discount: Working) -> Working:
        return resolvent.solve(rows)

    def minus_next(self, rows: Working) -> Working:
        return self.formulas.chain.matrix.discounted_difference(self.process.discount, rows)


class Pairs(Space):
    @property
    def shape(self) -> tuple[int, ...]:
        return self.process.table.shape

    def _entries(self, pairs: Mask) -> Mask:
        return pairs.ravel()

    @property
    def weights(self) -> Working:
        return self._pair_weights.reshape(-1)

    def from_pairs(self, per_action: Working) -> Working:
        return per_action.reshape((*per_action.shape[:-2], -1))

    def state_values(self, rows: Working) -> Working:
        return self.formulas.chain.average(rows.reshape(rows.shape[:-1] + self.shape))

    def arrivals(self, masses: Working) -> Working:
        return self.from_pairs(self.numbers.with_axes(masses, 1) * self.formulas.chain.policy)

    def at(self, state: Array, action: Array) -> Array:
        return np.asarray(state * self.process.n_actions + action)

    def accumulate(self, rows: Working, resolvent: Resolvent, discount: Working) -> Working:
        values = resolvent.solve(self.state_values(rows))
        return rows + discount * self.from_pairs(self.process.transitions.expect(values))
