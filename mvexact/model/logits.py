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
    return _LogLinear(numbers.lift(features) - numbers.lift(origins))


class _Tabular(LogitMap):
    def __init__(self, states: int, actions: int) -> None:
        self._shape = states, actions

    def logits(self, parameters: Working) -> Working:
        return parameters.reshape(-1, *self._shape)

    def pull_back(self, changes: Working) -> Working:
        return changes.reshape(len(changes), -1)


class _Matrix:
    """Features as rows, and when needed as columns."""

    def __init__(self, rows: Working) -> None:
        self.rows = rows

    @lazy
    def columns(self) -> Working:
        return self.rows.T


class _PerAction(LogitMap):
    def __init__(self, features: Working, actions: int) -> None:
        self._features, self._actions = _Matrix(features), actions

    def logits(self, parameters: Working) -> Working:
        blocks = parameters.reshape(len(parameters), self._actions, -1)
        return (blocks @ self._features.columns).transpose(0, 2, 1)

    def pull_back(self, changes: Working) -> Working:
        return (changes.transpose(0, 2, 1) @ self._features.rows).reshape(len(changes), -1)


class _LogLinear(LogitMap):
    def __init__(self, contrasts: Working) -> None:
        self._shape = contrasts.shape[:2]
        self._features = _Matrix(contrasts.reshape(-1, contrasts.shape[2]))

    def logits(self, parameters: Working) -> Working:
        return (parameters @ self._features.columns).reshape(-1, *self._shape)

    def pull_back(self, changes: Working) -> Working:
        return changes.reshape(len(changes), -1) @ self._features.rows
