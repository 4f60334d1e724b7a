"""A model as the Python that rebuilds it."""

from fractions import Fraction
from typing import Any

from mvexact.arithmetic.systems import Array, Scalar
from mvexact.model.table import Outcomes, OutcomeTable


def model_code(
    table: OutcomeTable, discount: Scalar, initial: Array, options: dict[str, Any]
) -> str:
    """A call of `MDP.from_outcomes`. Options that are None are left out."""
    lines = ["MDP.from_outcomes(["]
    for row in Outcomes(table, table.probability):
        listed = [[(_literal(p), s, _literal(r), end) for p, s, r, end in pair] for pair in row]
        lines.append(f"    {listed},")
    numbers = {"discount": _literal(discount), "initial": list(map(_literal, initial.tolist()))}
    given = (f"{key}={value!r}" for key, value in (numbers | options).items() if value is not None)
    return "\n".join([*lines, f"], {', '.join(given)})"])


def _literal(number: Any) -> Any:
    """A fraction as an integer or as text, so that the code needs no import."""
    if not isinstance(number, Fraction) and not getattr(number, "is_Rational", False):
        return number
    return int(number) if number.denominator == 1 else str(number)
