"""Softmax policies: π(a|s) ∝ exp(θ·x(s, a)) over the available actions."""

from collections.abc import Mapping
from copy import copy, deepcopy
from types import MappingProxyType
from typing import Any

import numpy as np

from mvexact.arithmetic.backends import numbers_of
from mvexact.arithmetic.containers import is_pandas, mask_in
from mvexact.arithmetic.numbers import Numbers, Working
from mvexact.arithmetic.ordering import middle, radius
from mvexact.arithmetic.systems import (
    Array,
    Floats,
    Mask,
    System,
    as_array,
    frozen,
    has_symbols,
    systems_in,
)
from mvexact.errors import InvalidPolicy
from mvexact.lazy import lazy
from mvexact.model.docstrings import documented
from mvexact.model.features import in_blocks, require_entries
from mvexact.model.labelled import by_label, holds_pandas
from mvexact.model.logits import logit_map
from mvexact.model.mdp import MDP
from mvexact.model.policies import ParametricPolicy, read_policy
from mvexact.model.validation import reported_as, without_mask

_VANISHING_GAP = -800
_LARGEST_LOGIT_ERROR = 2.0**-50


class SoftmaxPolicy(ParametricPolicy):
    """A log-linear policy: π(a|s) ∝ exp(θ·x(s, a)) over the available actions.

    Logits are formed without loss, and each probability is then rounded to a float, on exact models
    too. Symbols among the parameters or features give expressions in `exp`. Parameters go by
    position, so a pandas object is refused unless its labels are in the model's order.

    Parameters
    ----------
    features : array_like
        (S, A, K): the features x(s, a).
    parameters : array_like
        (K,): θ, or a (B, K) batch.

    Examples
    --------
    >>> mdp = MDP([[[1], [1]]], [[0, 1]], discount=0.5)
    >>> SoftmaxPolicy.tabular([[800, 800]]).action_probabilities(mdp)
    array([[0.5, 0.5]])
    """

    parameters: Array
    compact_features: Array | None
    """The features as given: (S, A, K), or (S, F) if per action, or None if tabular."""
    _labelled: tuple[tuple[str, Any, tuple[str, ...]], ...] = ()
    """Each pandas argument: its name, a copy, and the model's labels along its axes."""
    _masked: Mapping[str, Any] = MappingProxyType({})
    """The mask of each masked argument, to be checked against each model's available actions."""

    def __init__(self, features: Any, parameters: Any) -> None:
        stored = _read(
            self._noted("features", features, "states", "actions"), "features", "(S, A, K)", 3
        )
        self._build(stored, stored.shape[:2], stored.shape[2], parameters)

    @classmethod
    def tabular(cls, logits: Any) -> "SoftmaxPolicy":
        """A policy with one parameter for each state and action.

        Parameters
        ----------
        logits : array_like
            (S, A).

        Returns
        -------
        SoftmaxPolicy
            Its parameter s·A + a is the logit of (s, a).
        """
        policy = cls.__new__(cls)
        stored = _read(policy._noted("logits", logits, "states", "actions"), "logits", "(S, A)", 2)
        policy._build(None, stored.shape, stored.size, stored.ravel())
        return policy

    @classmethod
    def per_action(cls, state_features: Any, parameters: Any) -> "SoftmaxPolicy":
        """A policy in which each action has its own weights for the state's features.

        Parameters
        ----------
        state_features : array_like
            (S, F).
        parameters : array_like
            (A, F).

        Returns
        -------
        SoftmaxPolicy
            Its parameters are kept flat, row by row.
        """
        policy = cls.__new__(cls)
        features = policy._noted("state_features", state_features, "states")
        features = _read(features, "state_features", "(S, F)", 2)
        blocks = _read(
            policy._noted("parameters", parameters, "actions"), "parameters", "(A, F)", 2
        )
        if is_pandas(state_features):
            with reported_as(InvalidPolicy):
                ordered = by_label(parameters, "parameters", None, list(state_features.columns))
            blocks = _read(ordered, "parameters", "(A, F)", 2)
        if blocks.shape[1] != features.shape[1]:
            raise InvalidPolicy(
                f"parameters has shape {blocks.shape}; give a row of {features.shape[1]} for each "
                "action, one for each state feature."
            )
        policy._build(features, (len(features), len(blocks)), blocks.size, blocks.ravel())
        return policy

    def _noted(self, name: str, given: Any, *axes: str) -> Array:
        """The bare entries. Their labels are kept, to be checked against each model."""
        if holds_pandas(given):
            self._labelled += ((name, deepcopy(given), axes),)
        with reported_as(InvalidPolicy):
            return as_array(self._unmasked(name, given) if "actions" in axes else given, name)

    def _unmasked(self, name: str, given: Any) -> Any:
        """With 0 under the mask."""
        self._masked = {key: each for key, each in self._masked.items() if key != name}
        if not np.any(mask := mask_in(given)):
            return given
        self._masked = {**self._masked, name: np.ma.array(np.zeros(mask.shape), mask=mask.copy())}
        return np.where(mask, 0, np.asarray(given))

    def _require_fit(self, mdp: MDP) -> None:
        """Its labels must be in the model's order, and its masks at unavailable actions."""
        for name, masked in self._masked.items():
            with reported_as(InvalidPolicy):
                without_mask(masked, name, mdp.given_available, int(name == "features"))
        for name, given, axes in self._labelled:
            labels = [getattr(mdp, axis) for axis in axes] + [None] * (np.ndim(given) - len(axes))
            with reported_as(InvalidPolicy):
                ordered = by_label(given, name, *labels)
            if not np.array_equal(as_array(ordered, name), as_array(given, name)):
                raise InvalidPolicy(
                    f"the labels of {name} are not in the model's order, and parameters go by "
                    f"position. Reindex it by {' and '.join(f'mdp.{axis}' for axis in axes)}."
                )

    def _build(
        self, features: Array | None, shape: tuple[int, ...], count: int, parameters: Any
    ) -> None:
        self.compact_features, self._shape = features, shape
        self.parameters = _read(
            self._unmasked("parameters", parameters), "parameters", f"({count},)", 1, 2
        )
        if self.parameters.shape[-1] != count:
            raise InvalidPolicy(
                f"parameters has shape {self.parameters.shape}; give a flat vector of {count}, "
                "one for each feature, or a batch of those."
            )

    def with_parameters(self, parameters: Any) -> "SoftmaxPolicy":
        """The same features with other parameters.

        Parameters
        ----------
        parameters : array_like
            (K,), or a (B, K) batch.

        Returns
        -------
        SoftmaxPolicy
            A new policy.
        """
        other = copy(self)
        other._build(self.compact_features, self._shape, self.parameters.shape[-1], parameters)
        return other

    @lazy
    def features(self) -> Array:
        """(S, A, K). A tabular or per-action policy builds them only when they are read."""
        states, actions = self._shape
        if self.compact_features is None:
            require_entries((states, actions, states * actions), "features")
            return frozen(np.eye(states * actions).reshape(states, actions, -1))
        if self.compact_features.ndim == 2:
            return frozen(in_blocks(self.compact_features, actions))
        return self.compact_features

    @documented
    def action_probabilities(self, mdp: MDP) -> Array:
        """π(a|s) on a model.

        Parameters
        ----------
        $mdp

        Returns
        -------
        ndarray
            (S, A), or (B, S, A) for a batch: floats, or expressions if there are symbols.
        """
        if self._shape != mdp.table.shape:
            raise InvalidPolicy(
                f"the softmax policy is for {self._shape[0]} states and {self._shape[1]} actions, "
                f"but the model has {mdp.n_states} and {mdp.n_actions}."
            )
        self._require_fit(mdp)
        shape = self.parameters.shape[:-1] + self._shape
        if has_symbols(self.compact_features, self.parameters):
            return _symbolic_softmax(self._logits(mdp, System.SYMBOLIC), mdp).reshape(shape)
        system = System.FLOAT if mdp.system is System.FLOAT else System.EXACT
        logits = self._logits(mdp, system)
        return _softmax(numbers_of(system), logits, mdp.available).reshape(shape)

    def _logits(self, mdp: MDP, system: System) -> Working:
        numbers, reference = numbers_of(system), mdp.available.argmax(axis=1)
        parameters = system.convert(np.atleast_2d(self.parameters), "parameters")
        features = self.compact_features
        features = None if features is None else system.convert(features, "features")
        mapping = logit_map(numbers, features, reference, mdp.n_actions)
        return mapping.logits(numbers.lift(parameters))

    @documented
    def scores(self, mdp: MDP) -> Array:
        """The score function ψ = ∇ log π(a|s) = x(s, a) − Σ_b π(b|s) x(s, b).

        Parameters
        ----------
        $mdp

        Returns
        -------
        ndarray
            (S, A, K); 0 where the action is unavailable.
        """
        stored = read_policy(mdp, self)
        system = System.SYMBOLIC if has_symbols(stored) else mdp.system
        numbers, features = numbers_of(system), system.convert(self.features, "features")
        likeliest = (stored != 0 if system is System.SYMBOLIC else stored).argmax(axis=1)
        origins = features[np.arange(len(features)), likeliest][:, None]
        gaps = numbers.lift(features) - numbers.lift(origins)
        means = (numbers.with_axes(numbers.distribution(stored), 1) * gaps).sum(axis=1)
        scores = (gaps - means[:, None]) * numbers.lift(mdp.available[..., None])
        return np.asarray(numbers.export(scores))

    def __repr__(self) -> str:
        states, actions = self._shape
        if self.parameters.ndim > 1 or states * actions * len(self.parameters) > 400:
            return (
                f"<SoftmaxPolicy: {states:,} states, {actions:,} actions, "
                f"parameters of shape {self.parameters.shape}>"
            )
        if self.compact_features is None:
            return f"SoftmaxPolicy.tabular({self.parameters.reshape(self._shape).tolist()})"
        return f"SoftmaxPolicy({self.features.tolist()}, {self.parameters.tolist()})"


def _read(values: Any, name: str, expected: str, *dimensions: int) -> Array:
    """A read-only copy: expressions if there are symbols, fractions if there are no floats."""
    with reported_as(InvalidPolicy):
        asked = systems_in(values)
        order = System.SYMBOLIC, System.FLOAT, System.EXACT
        array = next((each for each in order if each in asked), System.FLOAT).convert(values, name)
    if array.ndim not in dimensions or not array.size:
        raise InvalidPolicy(f"{name} has shape {array.shape}; it must be {expected}.")
    return frozen(array)


def _softmax(numbers: Numbers, logits: Working, available: Mask) -> Floats:
    """Rounding a gap of 700 would cost three digits of its exponential, so its rest is kept."""
    gaps = logits
    for _ in range(2):  # huge logits may round alike, but their gaps do not
        rounded = numbers.export(gaps)
        best = np.where(available, rounded, -np.inf).argmax(axis=-1)
        member, state = np.indices(best.shape, sparse=True)
        gaps = gaps - numbers.with_axes(gaps[member, state, best], 1)
    rounded = numbers.export(gaps)
    vanishing = ~available | (rounded < _VANISHING_GAP)
    if numbers.system is System.FLOAT:
        _require_known(gaps, available)
    high = np.where(vanishing, 0, rounded).astype(float)
    rest = np.where(vanishing, 0, numbers.export(gaps - numbers.lift(high))).astype(float)
    weights = np.where(vanishing, 0, np.exp(high))
    weights += weights * rest
    return np.asarray(weights / weights.sum(axis=-1, keepdims=True))


def _require_known(gaps: Working, available: Mask) -> None:
    is_known = radius(gaps) <= _LARGEST_LOGIT_ERROR
    if is_known.all():
        return
    with np.errstate(invalid="ignore"):
        vanishes = middle(gaps) + radius(gaps) < _VANISHING_GAP
    unknown = available & ~vanishes & ~is_known
    unknown &= np.count_nonzero(available & ~vanishes, axis=-1, keepdims=True) > 1
    if unknown.any():
        state = int(unknown.any(axis=(0, 2)).argmax())
        raise InvalidPolicy(
            f"the logits in row {state} are too large for floats to tell apart. "
            "Scale the parameters or features down, or use mdp.exact()."
        )


def _symbolic_softmax(logits: Working, mdp: MDP) -> Array:
    import sympy

    expressions = numbers_of(System.SYMBOLIC).export(logits)
    weights = np.frompyfunc(lambda logit: sympy.exp(logit).expand(), 1, 1)(expressions)
    weights = np.where(mdp.available, weights, sympy.S.Zero)
    return np.asarray(weights / weights.sum(axis=-1, keepdims=True))
