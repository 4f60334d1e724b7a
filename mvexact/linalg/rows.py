"""Some of the rows of a compressed sparse matrix, as one of their own."""

import numpy as np

from mvexact.arithmetic.systems import Array


def gather_rows(firsts: Array, counts: Array) -> tuple[Array, Array]:
    """For rows that begin at `firsts`: their offsets side by side, and where each entry is now."""
    offsets = np.append(0, counts.cumsum())
    return offsets, np.arange(offsets[-1]) + (firsts - offsets[:-1]).repeat(counts)
