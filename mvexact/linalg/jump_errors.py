"""A proved bound on the rounding of a jump system's second moments, stepped in plain floats.

Radii of single entries would grow exponentially, as they ignore cancellation. But a step keeps the
order of symmetric matrices: if −Y ⪯ error ⪯ Y before it, the same holds after it for the image of
Y, plus a diagonal matrix that covers the step's own rounding. So Y takes the same steps as the
moments, and in the end the error of entry (i, j) is at most √(Y_ii Y_jj).
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from mvexact.arithmetic.numbers import Working
from mvexact.arithmetic.ordering import middle, radius
from mvexact.arithmetic.systems import Array, Floats
from mvexact.lazy import lazy

ROUNDING = 2.0**-53
_SMALLEST_INPUT, _LARGEST_INPUT = 1e-40, 1e40
_UNDERFLOW = 1e-150
"""More than underflow can cost in one step, if the inputs are in that range."""
_ROUNDINGS_BESIDE_SUMS = 24
"""Those of the inputs, of their products, and of adding the diagonal."""


@dataclass(frozen=True)
class StepErrors:
    """The fields are those of the jump system, as `sizes_of` gives them."""

    state: Array
    next_state: Array
    probability: Floats
    restart: Floats
    push: Floats
    pull: Floats

    def share(self, additions: int) -> float:
        """Of a second moment, what one step adds to Y if a term meets at most so many additions.

        A matrix with entries below v_i v_j in size is below m·diag(v²), if it has m rows.
        """
        return 1.01 * (additions + _ROUNDINGS_BESIDE_SUMS) * ROUNDING * int(self.push.shape[1])

    def of_step(self, squares: Floats, bounds: Floats, additions: int) -> Floats:
        """The (S, m) diagonals to add, given those of the moments and of Y before the step."""
        # |X_ij| + |Y_ij| is at most the product of entries i and j of these.
        before = np.sqrt(abs(squares) + 3 * bounds).take(self.state, axis=0)
        after = before + self.push * np.einsum("ij,ij->i", self.pull, before)[:, None]
        totals = self._arrivals @ (after * after)
        arrivals = totals[:-1] + self.restart[:, None] * totals[-1]
        return np.asarray(self.share(additions) * arrivals + _UNDERFLOW)

    @lazy
    def _arrivals(self) -> Any:
        """The probability of each step, in the row of the state that it leads to."""
        from scipy.sparse import csr_array

        shape, steps = (len(self.restart) + 1, len(self.state)), np.arange(len(self.state))
        return csr_array((self.probability, (self.next_state, steps)), shape)


def start_errors(first_state: Floats, first_moments: Floats) -> Floats:
    """The diagonals of the first Y, from the `sizes_of` those inputs."""
    roots = np.sqrt(first_moments.diagonal() + _UNDERFLOW)
    diagonal = 4 * ROUNDING * roots * (first_moments / roots).sum(axis=1)
    return np.asarray(np.outer(first_state, diagonal) + _UNDERFLOW)


def sizes_of(balls: Working) -> Floats:
    """So large that each true entry is within one rounding, at that size, of its nearest float."""
    return np.asarray(abs(middle(balls)) + radius(balls) / ROUNDING)


def is_in_range(balls: Working) -> bool:
    """Whether products of these inputs can neither underflow nor overflow."""
    sizes = abs(middle(balls))
    return bool(((sizes == 0) | ((sizes >= _SMALLEST_INPUT) & (sizes <= _LARGEST_INPUT))).all())
