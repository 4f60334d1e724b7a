"""What bounds need to know of a span of features, erring on the safe side."""

import sys
from typing import Any

import numpy as np

from mvexact.arithmetic.systems import Array, System
from mvexact.errors import Inaccurate
from mvexact.linalg.dependence import rounding_of
from mvexact.linalg.rank import pivots
from mvexact.model.features import read_features
from mvexact.model.mdp import MDP
from mvexact.theory.reals import Real, below, interval, norm, real, reals
from mvexact.theory.setting import normalised
from mvexact.theory.spectra import singular_value

_EPSILON = sys.float_info.epsilon


def independent_columns(mdp: MDP, features: Any, weights: Array) -> Array:
    """Stored features with the span, where there is weight, that the user's were meant to have."""
    stored = read_features(mdp, features)
    found = pivots(mdp.system, stored[weights != 0], rounding=rounding_of(features))
    return stored[:, found.columns]


def distance_to_span(values: Array, features: Array, weights: Array) -> Real:
    """At least ‖values − Πvalues‖, for reals, stored features and stored weights.

    No vector of the span is nearer than the projection, so a rounded fit can only overstate it.
    """
    kept = weights != 0
    values, shares = values[kept], normalised(weights[kept])
    columns = System.FLOAT.convert(features[kept], "features")
    roots = np.sqrt(shares.astype(float))
    scaled = columns * roots[:, None]
    targets = np.array([float(interval(value)) for value in values])
    if not np.isfinite(targets).all():
        return norm(values, shares)
    sizes = np.abs(scaled).max(axis=0)
    sizes[sizes == 0] = 1
    fit = np.linalg.lstsq(scaled / sizes, targets * roots, rcond=None)[0] / sizes
    rounding = (len(fit) + 2) * _EPSILON * (np.abs(columns) @ np.abs(fit))
    return norm(values - reals(columns @ fit, rounding), shares)


def smallest_positive_eigenvalue(features: Array, rank: int, counts: Array) -> Real:
    """At most that of the Gram matrix Σ counts(s) φ(s)φ(s)ᵀ / Σ counts, which must not be 0."""
    kept = counts != 0
    rows = features[kept][:, (features[kept] != 0).any(axis=0)]
    scaled = System.FLOAT.convert(rows, "features") * np.sqrt(counts[kept] / counts.sum())[:, None]
    least = singular_value(scaled, rank - 1)
    if not least > 0:
        raise Inaccurate(
            "on this path the features are independent only in their last digits, so v_N is too "
            "small to compute and the bound would say nothing. Drop or rescale a feature."
        )
    return real(below(least)) ** 2
