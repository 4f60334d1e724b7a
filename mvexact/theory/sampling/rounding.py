"""How the float results of this package are rounded."""

from functools import cache, partial

import numpy as np

from mvexact.arithmetic.numbers import Working
from mvexact.arithmetic.ordering import middle, radius, widened
from mvexact.arithmetic.systems import Array, frozen
from mvexact.core.certification import Formula, NaturalSize
from mvexact.core.evaluation import Evaluation
from mvexact.core.precision import Undecided, escalate
from mvexact.errors import Inaccurate
from mvexact.lazy import lazy
from mvexact.linalg.interface import Precision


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


class Unrounded:
    """A target in working numbers: an error from it can be far smaller than its rounding."""

    def __init__(self, evaluation: Evaluation, formula: Formula) -> None:
        self._certify, self.at = evaluation.certify, cache(formula)

    @lazy
    def sharpest(self) -> Working:
        """As balls, which come from fractions if that is quick. For a float model only."""
        process = self._certify.formulas.process

        def attempt(precision: Precision) -> Working:
            formulas = self._certify.at(precision)
            if precision is not Precision.EXACT:
                raise Undecided(self.at(formulas))
            return process.numbers.lift(formulas.numbers.export(self.at(formulas)))

        return escalate(process, attempt, Inaccurate, Precision.EXTENDED)


def flush_to_zero(working: Working) -> Working:
    """Floats that cannot be told from 0 become 0, so that no variance comes out negative."""
    error = radius(working)
    if not error.any():
        return working
    is_noise = (abs(middle(working)) <= error) & np.isfinite(error)
    return widened(working * ~is_noise, np.where(is_noise, 2 * error, 0))
