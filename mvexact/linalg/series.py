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
from mvexact.linalg.interface import Precision, Resolvent, Transitions

_STANDARD_REFINEMENTS, _MOST_REFINEMENTS = 2, 4
_ROUNDED_UP = 1 + 2.0**-48


class Series:
    """In exact numbers or symbols. `series_of` picks the class."""

    def __init__(
        self,
        numbers: Numbers,
        transitions: Transitions,
        weights: Working,
        precision: Precision,
        raised: Working | None,
    ) -> None:
        self._numbers, self._transitions, self._precision = numbers, transitions, precision
        self._weights, self._raised = weights, weights if raised is None else raised

    def _resolvent_of(self, weights: Working) -> Resolvent:
        return self._transitions.matrix(weights).resolvent(self._numbers.lift(1))

    @lazy
    def _resolvent(self) -> Resolvent:
        return self._resolvent_of(self._weights)

    def converges(self) -> bool | None:
        """Whether K's spectral radius is below 1; None if the error bounds leave that open."""
        ones = self._numbers.lift(np.ones(len(self._weights), dtype=bool))
        try:
            is_same = self._raised is self._weights
            sums = (self._resolvent if is_same else self._resolvent_of(self._raised)).solve(ones)
        except ZeroDivisionError:
            return False
        return all(each > 0 for each in self._numbers.export(sums))

    def sum(self, known: Working) -> Working:
        """For (..., S) vectors. The series must converge; in floats, radii are infinite if not."""
        return self._resolvent.solve(known)


class _FloatSeries(Series):
    def _apply(self, weights: Working, vectors: Working) -> Working:
        return self._numbers.inner(weights, self._transitions.expect(vectors))

    @lazy
    def _guess(self) -> Callable[[Floats], Floats]:
        return _approximate_inverse(self._transitions, middle(self._raised))

    @lazy
    def _witness(self) -> tuple[Floats, Floats]:
        """A vector u ≥ 0 that decides the matter, and a lower bound on u − Ku or on Ku − u."""
        sums = self._guess(np.ones(len(self._weights)))
        sign = 1 if (sums > 0).all() else -1
        # A second solve makes the margin a fair share of each entry, however their sizes differ.
        vector = self._guess(sums / sums.max()) if sign > 0 else np.maximum(-sums, 0)
        lifted = self._numbers.lift(vector)
        return sign * vector, limits((lifted - self._apply(self._raised, lifted)) * sign)[0]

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
        for _ in range(_MOST_REFINEMENTS if self._precision else _STANDARD_REFINEMENTS):
            step = self._numbers.lift(np.apply_along_axis(self._guess, -1, middle(residual)))
            total, residual = total + step, residual - step + self._apply(self._weights, step)
        # The residual is at most c(u − Ku), so what it adds up to is at most cu.
        vector, margins = self._witness
        shares = (magnitudes(residual)[1] / margins).max(axis=-1, keepdims=True)
        return widened(total, shares * vector * _ROUNDED_UP)


def series_of(
    numbers: Numbers,
    transitions: Transitions,
    weights: Working,
    precision: Precision,
    raised: Working | None = None,
) -> Series:
    """K takes x to Σ_a weights(s, a) E[x(s') | s, a].

    If given, the slightly larger weights in `raised` are those for which it must converge.
    """
    kind = _FloatSeries if numbers.system is System.FLOAT else Series
    return kind(numbers, transitions, weights, precision, raised)


def _approximate_inverse(transitions: Any, weights: Floats) -> Callable[[Floats], Floats]:
    """Multiplies by (I − K)⁻¹ in plain floats. Where that fails, its guesses prove nothing."""
    from scipy.linalg import lu_factor, lu_solve
    from scipy.sparse import csr_array, identity
    from scipy.sparse.linalg import gmres, splu

    from mvexact.compiled import one_blas_thread

    (size, actions), offsets = weights.shape, transitions.offsets
    factors = np.nan_to_num(weights).ravel() * transitions.scales[0]
    entries = transitions.probabilities * factors.repeat(np.diff(offsets))
    rows = entries, transitions.successors, offsets[::actions]
    kernel = csr_array(rows, (size, size), copy=True)
    if transitions.is_dense:
        with warnings.catch_warnings(action="ignore"), one_blas_thread():
            lu = lu_factor(np.eye(size) - kernel.toarray(), check_finite=False)
        return lambda known: lu_solve(lu, known, check_finite=False)
    matrix = identity(size, format="csr") - kernel
    factorized = cache(lambda: splu(matrix.tocsc()))

    def solve(known: Floats) -> Floats:
        # Chains that mix fast fill their factors in, and slow ones stall the iteration.
        if not factorized.cache_info().currsize:
            with one_blas_thread():
                solution, failure = gmres(matrix, known, rtol=1e-10, restart=40, maxiter=5)
            if not failure:
                return np.asarray(solution)
        try:
            return np.asarray(factorized().solve(known))
        except RuntimeError:  # exactly singular
            return np.zeros(size)

    return solve
