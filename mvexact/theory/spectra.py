"""Norms, singular values and eigenvalues of float arrays, as intervals that surely hold them."""

import numpy as np

from mvexact.arithmetic.systems import Floats
from mvexact.theory.reals import Real, real

_EPSILON = 2.0**-52
ROUNDING_ALLOWANCE = 4 * _EPSILON
"""The relative error that is allowed for each term of a float sum."""


def largest_norm(vectors: Floats) -> Real:
    """Of the vectors along the last axis."""
    norm = float(np.hypot.reduce(vectors, axis=-1, initial=0).max(initial=0))
    return real(norm, vectors.shape[-1] * ROUNDING_ALLOWANCE * norm)


def singular_value(matrix: Floats, index: int = -1, error: float = 0) -> Real:
    """One of them, in falling order, of any matrix whose entries are within `error` of these.

    LAPACK's factors are checked, not trusted. If the matrix is UΣVᵀ + E, its singular values are
    within ‖E‖ of those of UΣVᵀ (Weyl), which U and V stretch as far as they are not orthonormal.
    A few roundings of each entry are allowed for too.
    """
    left, values, right = np.linalg.svd(matrix, full_matrices=False)
    identity, size = np.eye(len(values)), matrix.size
    stretch = _frobenius(left.T @ left - identity) + _frobenius(right @ right.T - identity)
    residual = _frobenius(matrix - (left * values) @ right) + error * size**0.5
    # The residuals have rounding of their own, and the factors of 2 cover that of their norms.
    stretch += 2 * size * _EPSILON
    residual += (len(values) + 8) * _EPSILON * float(values.sum())
    return real(float(values[index]), 2 * residual) * real(1.0, 2 * stretch)


def least_eigenvalue(symmetric: Floats, error: float) -> Real:
    """Of any symmetric matrix whose entries are within `error` of these."""
    shift = 2 * (_frobenius(symmetric) + len(symmetric) * error)  # makes it positive definite
    return singular_value(symmetric + shift * np.eye(len(symmetric)), error=error) - real(shift)


def _frobenius(matrix: Floats) -> float:
    """The norm, without overflow."""
    return float(np.hypot.reduce(matrix.ravel(), initial=0))
