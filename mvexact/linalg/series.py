"""x + Kx + K²x + ..., for transitions K weighted by any numbers from 0 up, one for each action.

The rows of K may sum past 1, so the series may diverge. Let w solve w = 1 + Kw. If w > 0, the
series converges. If not, u = max(−w, 0) has Ku ≥ u, so it diverges (Collatz and Wielandt). Floats
only guess at w: the inequality itself is then checked in balls.
"""

import warnings
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from mvexact.arithmetic.numbers import Numbers, Working
from mvexact.arithmetic.ordering import limits, magnitudes, middle, widened
from mvexact.arithmetic.systems import Floats, System
from mvexact.lazy import lazy
from mvexact.linalg.interface import Resolvent, Transitions

_REFINEMENTS = 4
_ROUNDED_UP = 1 + 2.0**-48


class Series:
    """In exact numbers or symbols. `series_of` picks the class."""

    def __init__(self, numbers: Numbers, transitions: Transitions, weights: Working) -> None:
        self._numbers, self._transitions, self._weights = numbers, transitions, weights

    @lazy
    def _resolvent(self) -> Resolvent:
        return self._transitions.matrix(self._weights).resolvent(self._numbers.lift(1))

    def converges(self) -> bool | None:
        """Whether K's spectral radius is below 1; None if the error bounds leave that open."""
        try:
            sums = self.sum(self._numbers.lift(np.ones(len(self._weights), dtype=bool)))
        except ZeroDivisionError:
            return False
        return all(each > 0 for each in self._numbers.export(sums))

    def sum(self, known: Working) -> Working:
        """For (..., S) vectors. The series must converge; in floats, radii are infinite if not."""
        return self._resolvent.solve(known)


class _FloatSeries(Series):
    def _apply(self, vectors: Working) -> Working:
        return self._numbers.inner(self._weights, self._transitions.expect(vectors))

    @lazy
    def _guess(self) -> Callable[[Floats], Floats]:
        return _approximate_inverse(self._transitions, middle(self._weights))

    @lazy
    def _witness(self) -> tuple[Floats, Floats]:
        """A vector u ≥ 0 that decides the matter, and a lower bound on u − Ku or on Ku − u."""
        sums = self._guess(np.ones(len(self._weights)))
        sign = 1 if (sums > 0).all() else -1
        # A second solve makes the margin a fair share of each entry, however their sizes differ.
        vector = self._guess(sums / sums.max()) if sign > 0 else np.maximum(-sums, 0)
        lifted = self._numbers.lift(vector)
        return sign * vector, limits((lifted - self._apply(lifted)) * sign)[0]

    def converges(self) -> bool | None:
        signed, margins = self._witness
        if (signed > 0).all() and (margins > 0).all():
            return True
        support = signed < 0
        is_witness = (signed <= 0).all() and support.any() and (margins[support] >= 0).all()
        return False if is_witness else None

    @np.errstate(all="ignore")
    def sum(self, known: Working) -> Working:
        if not self.converges():
            return widened(known, np.inf)
        total, residual = known * 0, known
        for _ in range(_REFINEMENTS):
            step = np.apply_along_axis(self._guess, -1, middle(residual))
            lifted = self._numbers.lift(step)
            total, residual = total + lifted, residual - lifted + self._apply(lifted)
        # The residual is at most c(u − Ku), so what it adds up to is at most cu.
        vector, margins = self._witness
        shares = (magnitudes(residual)[1] / margins).max(axis=-1, keepdims=True)
        return widened(total, shares * vector * _ROUNDED_UP)


def series_of(numbers: Numbers, transitions: Transitions, weights: Working) -> Series:
    """K takes x to Σ_a weights(s, a) E[x(s') | s, a]."""
    kind = _FloatSeries if numbers.system is System.FLOAT else Series
    return kind(numbers, transitions, weights)


def _approximate_inverse(transitions: Any, weights: Floats) -> Callable[[Floats], Floats]:
    """Multiplies by (I − K)⁻¹ in plain floats. Where that fails, its guesses prove nothing."""
    from scipy.linalg import lu_factor, lu_solve
    from scipy.sparse import csr_array, identity
    from scipy.sparse.linalg import gmres, splu

    (size, actions), offsets = weights.shape, transitions.offsets
    counts, probabilities = np.diff(offsets), transitions.probabilities
    sums = np.bincount(np.arange(weights.size).repeat(counts), probabilities, weights.size)
    entries = probabilities / sums.repeat(counts) * np.nan_to_num(weights).ravel().repeat(counts)
    kernel = csr_array(
        (entries, transitions.successors, offsets[::actions]), (size, size), copy=True
    )
    matrix = identity(size, format="csr") - kernel
    if transitions.is_dense:
        with warnings.catch_warnings(action="ignore"):
            factors = lu_factor(matrix.toarray(), check_finite=False)
        return lambda known: lu_solve(factors, known, check_finite=False)
    factorized = cache(lambda: splu(matrix.tocsc()))

    def solve(known: Floats) -> Floats:
        # Chains that mix fast fill their factors in, and slow ones stall the iteration.
        if not factorized.cache_info().currsize:
            solution, failure = gmres(matrix, known, rtol=1e-10, restart=40, maxiter=5)
            if not failure:
                return np.asarray(solution)
        try:
            return np.asarray(factorized().solve(known))
        except RuntimeError:  # exactly singular
            return np.zeros(size)

    return solve
