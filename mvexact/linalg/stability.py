"""Whether every eigenvalue of a small matrix has a negative real part, with proof."""

import warnings
from typing import Any

import numpy as np

from mvexact.arithmetic.budget import fraction_seconds, spend
from mvexact.arithmetic.numbers import Numbers, Working
from mvexact.arithmetic.ordering import is_finite, magnitudes, middle
from mvexact.arithmetic.systems import System
from mvexact.errors import Undefined

_EIGENVALUE_ERROR = 2.0**-48
"""Of a symmetric matrix in floats, for each row, as a share of the largest eigenvalue."""


def is_stable(numbers: Numbers, matrix: Working) -> bool | None:
    """None if the error bounds of floats leave it open."""
    if numbers.system is System.FLOAT:
        return _by_lyapunov(numbers, matrix)
    from flint import fmpq

    entries = np.asarray(numbers.export(matrix))
    try:
        rationals = [
            [fmpq(int(each.numerator), int(each.denominator)) for each in row] for row in entries
        ]
    except AttributeError:
        raise Undefined("stability depends on the symbols; substitute numbers for them.") from None
    return _by_routh(rationals)


def _by_lyapunov(numbers: Numbers, matrix: Working) -> bool | None:
    """If AX + XAᵀ is negative definite, A is stable just when X = Xᵀ is positive definite."""
    from scipy.linalg import solve_continuous_lyapunov

    if not is_finite(matrix):
        return None
    identity = np.eye(len(matrix))
    with warnings.catch_warnings(action="ignore"):  # a poor guess fails the check below
        guess = solve_continuous_lyapunov(middle(matrix), -identity)
        guess = (guess + guess.T) / 2
    if not np.isfinite(guess).all():
        return None
    half = matrix @ numbers.lift(guess)
    if not magnitudes(half + half.T + numbers.lift(identity))[1].sum(axis=1).max() < 0.5:
        return None
    eigenvalues = np.linalg.eigvalsh(guess)
    if abs(eigenvalues[0]) <= _EIGENVALUE_ERROR * len(matrix) * np.abs(eigenvalues).max():
        return None
    return bool(eigenvalues[0] > 0)


def _by_routh(rationals: list[list[Any]]) -> bool:
    """The Routh-Hurwitz test: each row of the characteristic polynomial's table starts above 0."""
    from flint import fmpq_mat

    size = len(rationals)
    bits = size**2 * max(each.height_bits() for row in rationals for each in row)
    spend(size**2 * fraction_seconds(bits, bits))
    coefficients = fmpq_mat(rationals).charpoly().coeffs()[::-1]
    upper: list[Any] = coefficients[::2]
    lower: list[Any] = coefficients[1::2]
    while lower:
        if lower[0] <= 0:
            return False
        ratio, below = upper[0] / lower[0], [*lower[1:], 0]
        upper, lower = lower, [a - ratio * b for a, b in zip(upper[1:], below, strict=False)]
    return True
