"""What a bound returns: its value, the terms that add up to it, and the constants behind them."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from fractions import Fraction

from mvexact.arithmetic.systems import Scalar

_MAX_FRACTION_SHOWN = 10**6


class Certainty(StrEnum):
    """How far a constant can be trusted, from most to least."""

    EXACT = "exact"
    SOUND = "sound bound"
    SAMPLED = "sampled estimate"
    UNCONFIRMED = "unconfirmed"


SOUND = Certainty.SOUND


@dataclass(frozen=True, repr=False)
class Constant:
    """A number in a bound. A sound one errs only in the direction that loosens the bound.

    >>> Constant(0.25, Certainty.SOUND, "for every policy")
    0.25 (sound bound; for every policy)
    """

    value: Scalar
    certainty: Certainty = Certainty.EXACT
    note: str = ""

    def __float__(self) -> float:
        return float(self.value)

    def __repr__(self) -> str:
        return f"{brief(self.value)} ({'; '.join(filter(None, [self.certainty, self.note]))})"


@dataclass(frozen=True, repr=False)
class Bound:
    """`quantity` ≤ `value`, the sum of `terms`, except with `failure_probability`.

    >>> Bound("|J − Ĵ|", {"truncation": Fraction(1, 8), "sampling": 0.5}, "an example")
    |J − Ĵ| ≤ 0.625  [an example]
      truncation  1/8
      sampling    0.5
    """

    quantity: str
    terms: Mapping[str, Scalar]
    source: str
    constants: Mapping[str, Constant] = field(default_factory=dict)
    failure_probability: Scalar = 0

    @property
    def value(self) -> Scalar:
        """A `Fraction` if every term is rational; otherwise a float, rounded up."""
        terms = self.terms.values()
        if not any(isinstance(term, float) for term in terms):
            return sum(terms, Fraction(0))
        if math.inf in terms:
            return math.inf
        return rounded_up(sum((Fraction(term) for term in terms), Fraction(0)))

    @property
    def certainty(self) -> Certainty:
        """That of the least certain constant."""
        kinds = (constant.certainty for constant in self.constants.values())
        return max(kinds, key=list(Certainty).index, default=Certainty.EXACT)

    def __float__(self) -> float:
        value = self.value
        return value if isinstance(value, float) else rounded_up(value)

    def __repr__(self) -> str:
        chance = self.failure_probability
        caveat = f" with probability ≥ 1 − {brief(chance)}" if chance else ""
        width = max(map(len, self.terms), default=0)
        return "\n".join(
            [
                f"{self.quantity} ≤ {brief(self.value)}{caveat}  [{self.source}]",
                *(f"  {name:<{width}}  {brief(term)}" for name, term in self.terms.items()),
                *(f"  where {name} = {constant}" for name, constant in self.constants.items()),
            ]
        )


def rounded_up(number: Fraction) -> float:
    """The least float that is not below a fraction.

    >>> rounded_up(Fraction(1, 3)), rounded_up(Fraction(1, 2))
    (0.33333333333333337, 0.5)
    """
    try:
        nearest = float(number)
    except OverflowError:
        return math.inf if number > 0 else math.nextafter(-math.inf, 0)
    return nearest if nearest >= number else math.nextafter(nearest, math.inf)


def brief(number: Scalar) -> str:
    """A short fraction as it is, and any other number to six digits."""
    if isinstance(number, Fraction):
        is_short = max(abs(number.numerator), number.denominator) < _MAX_FRACTION_SHOWN
        return str(number) if is_short else f"{rounded_up(number):.6g}"
    return f"{number:.6g}" if isinstance(number, float) else str(number)
