"""Symbols: SymPy expressions outside, rational functions on FLINT's polynomials inside."""

from typing import Any

import numpy as np
import sympy

from mvexact.arithmetic.exact.expressions import from_expression, to_expression
from mvexact.arithmetic.exact.functions import (
    WAY_OUT,
    count_terms,
)
from mvexact.arithmetic.exact.rationals import RationalNumbers
from mvexact.arithmetic.systems import System, show
from mvexact.errors import InvalidArgument, LimitExceeded

MAX_RESULT_TERMS = 500_000


class SymbolicNumbers(RationalNumbers):
    """An element without a symbol is a plain rational, and as fast."""

    system = System.SYMBOLIC

    def element(self, value: Any) -> Any:
        if not isinstance(value, sympy.Expr):
            return super().element(value)
        try:
            return from_expression(value)
        except ZeroDivisionError:
            raise InvalidArgument(
                f"{show(value)} divides by something that is identically 0; correct it."
            ) from None

    def stored(self, element: Any) -> Any:
        return to_expression(element)

    def export(self, working: Any) -> Any:
        require_few_terms([working])
        return super().export(working)


def require_few_terms(elements: list[Any], so_far: int = 0) -> int:
    """The terms of these elements added to `so_far`, unless a result could not hold as many."""
    terms = so_far + sum(map(count_terms, np.array(elements, dtype=object).flat))
    if terms > MAX_RESULT_TERMS:
        raise LimitExceeded(
            f"the result has more than {MAX_RESULT_TERMS:,} terms, the limit. {WAY_OUT}"
        )
    return terms
