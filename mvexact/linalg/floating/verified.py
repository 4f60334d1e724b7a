"""A dense solve in double-double whose radius is proved, for matrices of either sign.

With R ≈ M⁻¹, the error e of any x satisfies e = (b − xM)R + e(I − MR). If some positive v has
|b − xM||R| + v|I − MR| < v in every entry, then M is invertible and the left side bounds |e|. This
is Krawczyk's test, and it is made with every radius and every rounding included.
"""

import numpy as np

from mvexact.arithmetic.floating.ball_arrays import BallArray
from mvexact.arithmetic.floating.balls import TINY, U
from mvexact.arithmetic.systems import Array, Floats
from mvexact.linalg.floating.refinement import BEST, RESIDUAL, STEP, refinement, work_array

_MAX_INFLATIONS = 12


class VerifiedSolver:
    """Solves x @ matrix = known. If the test fails, as when singular, radii are infinite."""

    def __init__(self, matrix: BallArray) -> None:
        self._preconditioner: BallArray | None = None
        self._columns = _permutation(matrix)
        self._matrix = matrix
        if self._columns is None and not self._invert():
            # Even an inverse with no correct digit takes about 1/u off the condition number.
            self._preconditioner = BallArray.of(self._inverse)
            self._matrix = matrix @ self._preconditioner
            self._invert()

    @np.errstate(all="ignore")
    def _invert(self) -> bool:
        high, low, radius = self._matrix.parts
        size = len(high)
        self._inverse = _inverse(high)
        self._magnitudes = np.abs(self._inverse)
        self._defect = np.abs(np.eye(size) - high @ self._inverse) + size * TINY
        self._spread = 2 * (size + 2) * U * np.abs(high) + np.abs(low) + radius
        self._is_verified = bool(np.isfinite(self._bound(np.ones((1, size)))).all())
        return self._is_verified

    def _bound(self, errors: Floats) -> Floats:
        """A bound on any e with |e| ≤ errors + |e||I − MR|."""
        size = errors.shape[1]
        underflow, rounding = 2 * size * TINY, 1 + 8 * (size + 2) * U
        bound = errors + underflow
        for _ in range(_MAX_INFLATIONS):
            trial = 2 * bound
            growth = trial @ self._defect + (trial @ self._spread + underflow) @ self._magnitudes
            bound = (errors + growth + underflow) * rounding
            if (bound < trial).all():
                return np.asarray(bound)
        return np.full_like(errors, np.inf)

    @np.errstate(all="ignore")
    def guess(self, known: BallArray) -> Floats:
        """A solution in plain floats, with no guarantee."""
        if self._columns is not None or self._preconditioner is not None:
            return self.solve(known).high
        return np.asarray(known.high @ self._inverse)

    @np.errstate(all="ignore")
    def solve(self, known: BallArray) -> BallArray:
        """For (n, K) right-hand sides."""
        if self._columns is not None:
            quotients: BallArray = known[:, self._columns]
            return quotients / self._matrix[np.arange(len(self._columns)), self._columns]
        if self._preconditioner is not None:
            known = known @ self._preconditioner
        work = work_array(known.balls)
        refinement(self._next_step)(known.shape, work, 0.0, True, 0.0)
        return BallArray(work[BEST], known.shape)

    def _next_step(self, shape: tuple[int, ...], index: int, work: Floats) -> bool:
        residual = BallArray(work[RESIDUAL], shape)
        step = residual.high @ self._inverse
        residual -= BallArray.of(step) @ self._matrix
        may_go_on = self._is_verified and bool((np.abs(residual.high) > residual.radius).any())
        sizes = np.abs(residual.parts).sum(axis=0)
        errors = self._bound(sizes @ self._magnitudes)
        errors[~sizes.any(axis=1)] = 0
        work[RESIDUAL], work[STEP, 0] = residual.balls, step.ravel()
        work[STEP, 1] = errors.ravel() if self._is_verified else np.inf
        return may_go_on


def _permutation(matrix: BallArray) -> Array | None:
    """Each row's column, if every row and every column has just one entry that may not be 0."""
    filled = (matrix.high != 0) | (matrix.radius != 0)
    if np.count_nonzero(filled) == len(filled) and filled.any(0).all() and filled.any(1).all():
        return np.asarray(filled.argmax(axis=1))
    return None


def _inverse(matrix: Floats) -> Floats:
    """Rows and columns are scaled first, so that pivoting is not misled by tiny weights."""
    columns = np.ldexp(1.0, -np.frexp(np.abs(matrix).max(axis=0))[1])
    rows = np.ldexp(1.0, -np.frexp(np.abs(matrix * columns).max(axis=1))[1])[:, None]
    scaled = matrix * columns * rows
    for nudge in (0, 4 * U):
        try:
            inverse = np.linalg.inv(scaled + nudge * np.eye(len(scaled)))
        except np.linalg.LinAlgError:
            continue
        return np.asarray(inverse * columns[:, None] * rows.T)
    return np.zeros_like(matrix)
