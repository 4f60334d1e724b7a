"""The linear map from a softmax policy's parameters to its logits, and its transpose.

Neither needs the (S, A, K) features of a tabular or per-action policy. Arrays are working numbers.
"""

from abc import ABC, abstractmethod

import numpy as np

from mvexact.arithmetic.numbers import Numbers, Working
from mvexact.arithmetic.systems import Array
from mvexact.lazy import lazy


class LogitMap(ABC):
    @abstractmethod
    def logits(self, parameters: Working) -> Working:
        """θ·x(s, a) up to a constant in each state, from (n, K) to (n, S, A)."""

    @abstractmethod
    def pull_back(self, changes: Working) -> Working:
        """Σ c(s, a) x(s, a) for a c that sums to 0 in each state, from (n, S, A) to (n, K)."""


def logit_map(numbers: Numbers, features: Array | None, reference: Array, actions: int) -> LogitMap:
    """For stored features: None if tabular, (S, F) if per action, or (S, A, K).

    Logits are measured from each state's `reference` action, at best its likeliest.
    """
    if features is None:
        return _Tabular(len(reference), actions)
    if features.ndim == 2:
        return _PerAction(numbers.lift(features), actions)
    origins = features[np.arange(len(reference)), reference][:, None]
    return _LogLinear(numbers.lift(features) - numbers.lift(origins), actions)


class _Tabular(LogitMap):
    def __init__(self, states: int, actions: int) -> None:
        self._shape = states, actions

    def logits(self, parameters: Working) -> Working:
        return parameters.reshape(-1, *self._shape)

    def pull_back(self, changes: Working) -> Working:
        return changes.reshape(len(changes), -1)


class _Featured(LogitMap):
    """Features as rows, and when needed as columns."""

    def __init__(self, features: Working, actions: int) -> None:
        self._rows, self._actions = features.reshape(-1, features.shape[-1]), actions

    @lazy
    def _columns(self) -> Working:
        return self._rows.T


class _PerAction(_Featured):
    def logits(self, parameters: Working) -> Working:
        blocks = parameters.reshape(len(parameters), self._actions, -1)
        return (blocks @ self._columns).transpose(0, 2, 1)

    def pull_back(self, changes: Working) -> Working:
        return (changes.transpose(0, 2, 1) @ self._rows).reshape(len(changes), -1)


class _LogLinear(_Featured):
    def logits(self, parameters: Working) -> Working:
        return (parameters @ self._columns).reshape(len(parameters), -1, self._actions)

    def pull_back(self, changes: Working) -> Working:
        return changes.reshape(len(changes), -1) @ self._rows
