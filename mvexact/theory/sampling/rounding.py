"""How the float results of this package are rounded."""

from functools import partial

import numpy as np

from mvexact.arithmetic.numbers import Working
from mvexact.arithmetic.ordering import middle, radius, widened
from mvexact.arithmetic.systems import Array, frozen
from mvexact.core.certification import Formula, NaturalSize
from mvexact.core.evaluation import Evaluation


def certify_whole(
    evaluation: Evaluation, name: str, formula: Formula, natural_size: NaturalSize
) -> Array:
    """An array that depends only on where the start leads, judged against its largest entry.

    Asking for each entry's own digits is slow where one is truly 0. It is done only if even the
    largest lacks them, as when a large reward offset makes the natural size dwarf the array.
    """
    certify = partial(evaluation.certify, name, formula, natural_size, from_start=True)
    found = certify(entrywise=False)
    if found.noise and found.noise > evaluation.tolerance * abs(found.result).max():
        found = certify(entrywise=True)
    return frozen(found.result)


def flush_to_zero(working: Working) -> Working:
    """Floats that cannot be told from 0 become 0, so that no variance comes out negative."""
    error = radius(working)
    if not error.any():
        return working
    is_noise = (abs(middle(working)) <= error) & np.isfinite(error)
    return widened(working * ~is_noise, np.where(is_noise, 2 * error, 0))
