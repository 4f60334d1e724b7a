"""Feature vectors in double-double: a well-conditioned basis of their span, and (I − γP) of them.

Any invertible change of basis leaves fitted values alone. So the change need not be accurate, and
comes from a QR factorization in floats; only its product with the features must be.
"""

import sys

import numpy as np

from mvexact.arithmetic.floating.ball_arrays import BallArray
from mvexact.arithmetic.floating.balls import TINY, U, add, fma, store, two_sum
from mvexact.arithmetic.systems import Floats
from mvexact.compiled import kernel

_MAX_CHANGES = 4
_GOOD_CONDITION = 30.0
_GOOD_SQUARE_CONDITION = 1e4
"""With as many vectors as weighted entries, a fit needs no normal equations to square it."""
_SAFE_LENGTH = 2.0**300
_COLUMNS_AT_ONCE = 512
_FLOOR = TINY / U  # pays for a product that underflows


def well_conditioned(vectors: BallArray, weights: Floats) -> tuple[BallArray, list[BallArray]]:
    """Nearly orthogonal vectors with the same span, and the changes that made them, last first."""
    changes: list[BallArray] = []
    for _ in range(_MAX_CHANGES):
        scaled, lengths = _weighted(vectors, weights)
        if _is_good(scaled, lengths):
            break
        change = _orthonormaliser(scaled, lengths)
        if not np.isfinite(change).all():
            break
        changes.insert(0, BallArray.of(change))
        if vectors.balls[1:].any():
            vectors = changes[0] @ vectors
        else:
            vectors = BallArray(_cancelling_product(change, vectors.high), vectors.shape)
    return vectors, changes


def condition_number(vectors: BallArray, weights: Floats) -> float:
    """The largest singular value of the weighted vectors over the smallest, even beyond 1/u."""
    scaled, lengths = _weighted(vectors, weights)
    with np.errstate(all="ignore"):
        if np.count_nonzero(scaled, axis=0).max() <= 1:
            return float(lengths.max() / lengths.min())
        basis, changes = well_conditioned(vectors, weights)
        inverse = _orthonormaliser(*_weighted(basis, weights))
        for change in changes:
            inverse = inverse @ change.high
        if not np.isfinite(inverse).all():
            return np.inf
        return float(np.linalg.norm(scaled * lengths[:, None], 2) * np.linalg.norm(inverse, 2))


@np.errstate(all="ignore")
def _weighted(vectors: BallArray, weights: Floats) -> tuple[Floats, Floats]:
    """The vectors times √weights, scaled to length 1; and their lengths."""
    scaled = vectors.high * np.sqrt(np.maximum(weights, 0))
    peaks = np.maximum(np.abs(scaled).max(axis=1), sys.float_info.min)
    scaled /= peaks[:, None]
    norms = np.maximum(np.linalg.norm(scaled, axis=1), 1)
    scaled /= norms[:, None]
    scaled[np.isnan(scaled)] = 0
    return scaled, peaks * norms


def _is_good(scaled: Floats, lengths: Floats) -> bool:
    if not 1 / _SAFE_LENGTH < lengths.min() <= lengths.max() < _SAFE_LENGTH:
        return False
    if np.count_nonzero(scaled) == (weighted := np.count_nonzero(scaled.any(axis=0))):
        return True  # no two vectors share an entry
    squares = np.linalg.eigvalsh(scaled @ scaled.T)
    good = _GOOD_SQUARE_CONDITION if len(scaled) == weighted else _GOOD_CONDITION
    return bool(squares[-1] < good**2 * squares[0])


@np.errstate(all="ignore")
def _orthonormaliser(scaled: Floats, lengths: Floats) -> Floats:
    """Triangular with no 0 on its diagonal, and so surely invertible."""
    factor = np.asarray(np.linalg.qr(scaled.T, mode="r"))
    diagonal = factor.diagonal()
    np.fill_diagonal(factor, np.where(np.abs(diagonal) < U * U, U, diagonal))
    change = np.triu(np.linalg.inv(factor)).T / lengths
    return change if change.diagonal().all() else change * np.nan


@kernel
def _cancelling_product(left: Floats, right: Floats) -> Floats:
    """left @ right as balls, summed in three floats, so that 16 digits may cancel at no cost."""
    rows, count = left.shape
    columns = right.shape[1]
    result = np.empty((3, rows * columns))
    for start in range(0, columns, _COLUMNS_AT_ONCE):
        width = min(_COLUMNS_AT_ONCE, columns - start)
        for i in range(rows):
            first, second = np.zeros(width), np.zeros(width)
            third, radius = np.zeros(width), np.zeros(width)
            for j in range(count):
                factor, source = left[i, j], right[j, start : start + width]
                for k in range(width if factor != 0 else 0):
                    term = factor * source[k]
                    first[k], carry = two_sum(first[k], term)
                    middle, rest = two_sum(second[k], carry)
                    second[k], more = two_sum(middle, fma(factor, source[k], -term))
                    third[k] += rest + more
                    radius[k] += abs(third[k]) + abs(rest) + abs(more) + (source[k] != 0) * _FLOOR
            for k in range(width):
                high, low = two_sum(first[k], second[k])
                ball = add((high, low, 0.0), (third[k], 0.0, 2 * U * radius[k]))
                store(result, i * columns + start + k, ball)
    return result
