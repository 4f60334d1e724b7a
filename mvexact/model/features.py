"""Feature matrices for linear approximation: one row for each state, in the model's numbers."""

from collections.abc import Sequence
from itertools import combinations_with_replacement
from math import comb, prod
from numbers import Integral, Real
from typing import Any

import numpy as np

from mvexact.arithmetic.systems import Array, Floats, System, as_array, frozen, show
from mvexact.errors import InvalidArgument, LimitExceeded
from mvexact.model.docstrings import documented
from mvexact.model.labelled import by_label, holds_pandas, lists_pandas
from mvexact.model.layouts import is_scipy_sparse
from mvexact.model.mdp import MDP, require_model
from mvexact.model.validation import (
    read_coefficients,
    read_count,
    read_flag,
    read_positive,
    require_non_negative,
    without_mask,
)

__all__ = ["aggregation", "gaussian", "per_action", "polynomial", "tabular"]

MAX_ENTRIES = 2**27
MAX_MATRIX_ENTRIES = 2**25
"""Of a K × K matrix, which takes cubic time."""


@documented
def tabular(mdp: MDP, only: Any = None) -> Array:
    """One indicator for each state.

    Parameters
    ----------
    $mdp
    only : array_like, optional
        (S,): a mask of the states that get an indicator; by default all.

    Returns
    -------
    ndarray
        (S, K), in the model's numbers.

    Examples
    --------
    >>> tabular(MDP(np.eye(3)[:, None], [0, 0, 0], 0.5), only=[True, False, True])
    array([[1., 0.],
           [0., 0.],
           [0., 1.]])
    """
    require_model(mdp)
    only = by_label(only, "only", mdp.states)
    chosen = np.ones(mdp.n_states, dtype=bool) if only is None else as_array(only, "only")
    if chosen.dtype != bool or chosen.shape != (mdp.n_states,) or not chosen.any():
        raise InvalidArgument(
            f"only is {show(only)}; give a mask of {mdp.n_states} booleans, at least one true."
        )
    return _indicators(mdp, np.where(chosen, np.cumsum(chosen) - 1, -1))


@documented
def aggregation(mdp: MDP, groups: Any) -> Array:
    """One indicator for each group of states.

    Parameters
    ----------
    $mdp
    groups : int or sequence
        Each state's group; or a number of runs of neighbouring states, as equal in length as
        can be.

    Returns
    -------
    ndarray
        (S, K), in the model's numbers, with the groups in sorted order.
    """
    require_model(mdp)
    states = mdp.n_states
    if isinstance(groups, Real):
        count = read_count(groups, "groups")
        if count > states:
            raise InvalidArgument(f"groups is {count}; it can be at most the {states} states.")
        return _indicators(mdp, np.arange(states) * count // states)
    try:
        listed = list(by_label(groups, "groups", mdp.states))
        columns = {group: column for column, group in enumerate(sorted(set(listed)))}
    except TypeError:
        listed = []
    if len(listed) != states:
        raise InvalidArgument(
            f"groups is {show(groups)}; give a number of groups, or {states} labels that sort."
        )
    return _indicators(mdp, np.array([columns[group] for group in listed]))


@documented
def gaussian(
    mdp: MDP, centres: Any, width: Any = None, *, positions: Any = None, constant: bool = False
) -> Floats:
    """exp(−(‖x − centre‖/width)²) for each centre.

    Parameters
    ----------
    $mdp
    centres : int or array_like
        A list of points, or a number of evenly spaced ones along each axis, ends included.
    width : float, optional
        By default the largest spacing of evenly spaced centres.
    $positions
    constant : bool
        Whether a column of ones comes first.

    Returns
    -------
    ndarray
        (S, K) floats.
    """
    points = _read_positions(mdp, positions, System.FLOAT)
    dimensions, constant = points.shape[1], read_flag(constant, "constant")
    if isinstance(centres, Integral):
        count = read_count(centres, "centres")
        require_entries((len(points), count**dimensions), "features")
        low, high = points.min(axis=0), points.max(axis=0)
        axes = np.linspace(low, high, count) if count > 1 else (low + high)[None] / 2
        centres = np.stack(np.meshgrid(*axes.T, indexing="ij"), axis=-1).reshape(-1, dimensions)
        if width is None:
            width = (high - low).max() / max(count - 1, 1) or 1
    elif width is None:
        raise InvalidArgument("width is missing; give one, or give centres as a number.")
    centres = _as_columns(System.FLOAT.convert(centres, "centres"))
    if centres.ndim != 2 or centres.shape[1] != dimensions or not len(centres):
        raise InvalidArgument(
            f"centres has shape {centres.shape}; give a whole number, or a list of points "
            f"with {dimensions} coordinates each."
        )
    require_entries((len(points), len(centres)), "features")
    width = read_positive(width, "width")
    with np.errstate(over="ignore"):
        squares = sum(((points[:, [i]] - centres[:, i]) / width) ** 2 for i in range(dimensions))
    bumps: Floats = np.exp(-squares)
    return np.hstack([np.ones((len(points), 1)), bumps]) if constant else bumps


@documented
def polynomial(mdp: MDP, degree: int, *, positions: Any = None) -> Array:
    """Every monomial of a state's position up to a total degree, lowest first: 1, x, y, x², xy, y².

    Parameters
    ----------
    $mdp
    degree : int
        The largest total degree. Positions are not rescaled.
    $positions

    Returns
    -------
    ndarray
        (S, K), in the model's numbers.

    Examples
    --------
    >>> polynomial(MDP(np.eye(3)[:, None], [0, 0, 0], 0.5), 2)
    array([[1., 0., 0.],
           [1., 1., 1.],
           [1., 2., 4.]])
    """
    require_model(mdp)
    points = _read_positions(mdp, positions, mdp.system)
    degree, dimensions = read_count(degree, "degree", least=0), points.shape[1]
    require_entries((len(points), comb(degree + dimensions, dimensions)), "features")
    columns: dict[tuple[int, ...], Array] = {(): mdp.system.zeros(len(points)) + 1}
    with np.errstate(over="ignore", invalid="ignore"):
        for order in range(1, degree + 1):
            for axes in combinations_with_replacement(range(dimensions), order):
                columns[axes] = columns[axes[:-1]] * points[:, axes[-1]]
    features = np.stack(list(columns.values()), axis=1)
    if mdp.system is System.FLOAT and not np.isfinite(features).all():
        raise InvalidArgument(
            f"degree is {degree}, and the powers overflow floats. Pass smaller positions=."
        )
    return features


@documented
def per_action(mdp: MDP, features: Any) -> Array:
    """Features of states and actions: the state's features in the action's block, 0 elsewhere.

    Parameters
    ----------
    $mdp
    $features

    Returns
    -------
    ndarray
        (S, A, A·K), in the model's numbers.
    """
    require_model(mdp)
    return in_blocks(read_features(mdp, features), mdp.n_actions)


def in_blocks(features: Array, actions: int) -> Array:
    states, count = features.shape
    require_entries((states, actions, actions * count), "features")
    blocks = np.full((states, actions, actions, count), features.flat[0] * 0, dtype=features.dtype)
    blocks[:, np.arange(actions), np.arange(actions)] = features[:, None]
    return blocks.reshape(states, actions, -1)


def read_features(
    mdp: MDP, features: Any, system: System | None = None, *, pairs: bool = False
) -> Array:
    """Read-only (S, K) features in `system`, by default the model's; with `pairs`, also (S, A, K).

    A vector is one feature.
    """
    if is_scipy_sparse(features):
        require_entries(features.shape, "features")
        features = features.toarray()
    axes: list[Any] = [mdp.states]
    if lists_pandas(features):
        axes += [mdp.actions, None][3 - as_array(features, "features").ndim :]
    features = without_mask(
        by_label(features, "features", *axes), "features", mdp.given_available, 1
    )
    array = as_array(features, "features")
    shape, array = array.shape, _as_columns(array)
    allowed = _row_shapes(mdp, pairs)
    if array.shape[:-1] not in allowed or not array.size:
        shapes = " or ".join(f"({', '.join(map(str, rows))}, K)" for rows in allowed)
        raise InvalidArgument(
            f"features has shape {shape}; it must be {shapes}, with a row for each state."
        )
    require_entries(array.shape, "features")
    return frozen((system or mdp.system).convert(array, "features"))


def by_feature(mdp: MDP, features: Array | None, coefficients: Any, name: str) -> Any:
    """Coefficients go by label if they are a table's: the features are None or the identity."""
    if not holds_pandas(coefficients):
        return coefficients
    if features is not None and not (
        features.shape == (mdp.n_states,) * 2 and np.array_equal(features, np.eye(mdp.n_states))
    ):
        return coefficients
    leading = [None] * (as_array(coefficients, name).ndim - 1)
    return by_label(coefficients, name, *leading, mdp.states)


def read_value_coefficients(
    mdp: MDP,
    features: Array | None,
    given: Any,
    name: str = "initial_coefficients",
    system: System = System.FLOAT,
) -> Array:
    """One stored number for each of (S, K) features, or for each state if they are None."""
    shape = (mdp.n_states,) if features is None else features.shape[1:]
    return read_coefficients(
        by_feature(mdp, features, given, name), shape, name, mdp.given_available, system
    )


def read_state_weights(
    mdp: MDP, state_weights: Any, system: System | None = None, *, pairs: bool = False
) -> Array:
    """Read-only (S,) weights, not yet divided by their sum; with `pairs`, also (S, A)."""
    state_weights = by_label(state_weights, "state_weights", mdp.states, mdp.actions)
    state_weights = without_mask(state_weights, "state_weights", mdp.given_available)
    weights = (system or mdp.system).convert(state_weights, "state_weights")
    allowed = _row_shapes(mdp, pairs)
    if weights.shape not in allowed:
        raise InvalidArgument(
            f"state_weights has shape {weights.shape}; it must be {' or '.join(map(str, allowed))}."
        )
    require_non_negative(weights, "state_weights")
    if not (weights != 0).any():
        raise InvalidArgument("state_weights are all 0; give some state a weight above 0.")
    if weights.ndim == 2 and (forbidden := (weights != 0) & ~mdp.available).any():
        raise InvalidArgument(
            f"state_weights gives weight to {mdp.name_pair(int(forbidden.argmax()))}, which is "
            "unavailable. Set it to 0; see mdp.available."
        )
    return frozen(weights)


def require_entries(shape: Sequence[int], name: str, limit: int = MAX_ENTRIES) -> None:
    if prod(shape) > limit:
        raise LimitExceeded(
            f"{name} would have shape {show(tuple(shape))}, past the limit of {limit:,} entries. "
            "Use fewer features or a smaller model."
        )


def _row_shapes(mdp: MDP, pairs: bool) -> list[tuple[int, ...]]:
    return [(mdp.n_states,), mdp.table.shape] if pairs else [(mdp.n_states,)]


def _as_columns(array: Array) -> Array:
    return array[:, None] if array.ndim == 1 else array


def _indicators(mdp: MDP, columns: Array) -> Array:
    """A 1 in each state's column; none for column −1."""
    shape = len(columns), int(columns.max()) + 1
    require_entries(shape, "features")
    features = mdp.system.zeros(shape)
    features[columns >= 0, columns[columns >= 0]] = mdp.system.scalar(1, "one")
    return features


def _read_positions(mdp: MDP, positions: Any, system: System) -> Array:
    """(S, dimensions) coordinates."""
    require_model(mdp)
    if positions is None:
        points = [label if isinstance(label, tuple) else (label,) for label in mdp.states]
        kinds = {type(coordinate) for point in points for coordinate in point}
        numeric = all(issubclass(kind, Real) for kind in kinds) and len(set(map(len, points))) == 1
        positions = points if numeric else np.arange(mdp.n_states)
    array = _as_columns(system.convert(by_label(positions, "positions", mdp.states), "positions"))
    if array.ndim != 2 or len(array) != mdp.n_states or not array.size:
        raise InvalidArgument(
            f"positions has shape {np.shape(positions)}; give a number or a row of coordinates "
            f"for each of the {mdp.n_states} states."
        )
    return array
