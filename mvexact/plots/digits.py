"""Numbers as text for figures and tables, with no digit that an error bound leaves in doubt."""

import math
from decimal import ROUND_UP, Context, Decimal
from fractions import Fraction

from mvexact.arithmetic.systems import Scalar
from mvexact.core.evaluation import Evaluation
from mvexact.model.mdp import MDP


def entry_bound(result: Evaluation, name: str, entry: Scalar) -> float:
    """A bound on the error of one entry of a quantity."""
    if not isinstance(entry, float):
        return 0.0
    # With no noise, each entry is within the tolerance of its own size, however small that is.
    own = result.noise_level(name) or result.tolerance * abs(entry)
    return float(min(own, result.error_bound(name)))


def decimal(value: Scalar, digits: int = 12, bound: float = 0.0) -> str:
    """At most so many significant digits, the last right to within a unit; or else a range.

    >>> decimal(1.23456, bound=1e-4), decimal(1e-30, bound=1e-24), decimal(54.0, bound=20)
    ('1.23', '0 ± 1e-24', '50 ± 3e+1')
    """
    if isinstance(value, Fraction):
        rounded = Context(prec=digits).divide(Decimal(value.numerator), Decimal(value.denominator))
        return f"{rounded:g}"
    if bound:
        supported = math.floor(math.log10(abs(value)) - math.log10(2 * bound)) if value else 0
        if supported < 1:
            centre = float(f"{value:.1g}") if abs(value) > bound else 0
            radius = Context(1, ROUND_UP).create_decimal(f"{bound + abs(value - centre):.3e}")
            return f"{centre:g} ± {radius:g}"
        digits = min(digits, supported)
    return f"{value:.{digits}g}"


def stated_discount(mdp: MDP) -> Scalar:
    """The discount that results are for: a float if its digits say it all, and else as given."""
    given = mdp.unrounded_discount
    is_plain = isinstance(mdp.discount, float) and Fraction(repr(float(mdp.discount))) == given
    return mdp.discount if is_plain else given
