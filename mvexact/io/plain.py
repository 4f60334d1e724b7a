"""Stored numbers as text and JSON data, and back."""

import math
import re
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from decimal import Decimal
from fractions import Fraction
from itertools import compress
from typing import Any

import numpy as np

from mvexact.arithmetic.systems import MAX_DIGITS, Array, System, parse_number, rationalize, show
from mvexact.errors import InvalidFile, LimitExceeded
from mvexact.model.time_varying import TimeVaryingPolicy
from mvexact.model.validation import RoundedFraction

DECIMAL = re.compile(r"[+-]?(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][+-]?\d+)?", re.ASCII)
MAX_COMMON_DENOMINATOR_DIGITS = 2 * MAX_DIGITS


def to_plain(value: Any) -> Any:
    """Data for `json.dumps`, from numbers and arrays, or dicts, lists and tuples of them.

    Parameters
    ----------
    value : object
        A number, an array, a `TimeVaryingPolicy`, or a container of them.

    Returns
    -------
    object
        Lists, dicts, numbers and text. Fractions and SymPy expressions become text. JSON has no NaN
        or infinity, so those are None, and so are the masked entries of an array.

    Examples
    --------
    >>> to_plain({"value": np.array([Fraction(9, 10), Fraction(2)]), "state": (0, 1.5)})
    {'value': ['9/10', '2'], 'state': [0, 1.5]}
    """
    if isinstance(value, np.ndarray | np.generic):
        is_plain = value.dtype.kind in "biuf" and np.isfinite(np.asarray(value)).all()
        return value.tolist() if is_plain else to_plain(value.tolist())
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if value is None or isinstance(value, int | str):
        return value
    if isinstance(value, Fraction):
        # str() refuses integers of over 4300 digits, and exact results often have more.
        return f"{Decimal(value.numerator)!s}/{Decimal(value.denominator)!s}".removesuffix("/1")
    if isinstance(value, TimeVaryingPolicy):
        return to_plain(value.probabilities)
    if isinstance(value, Mapping):
        return {str(key): to_plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [to_plain(item) for item in value]
    return str(value)


def to_readable(stored: Array) -> list[Any]:
    """A vector as floats or strings that `read_numbers` gives back unchanged."""
    plain: list[Any] = to_plain(stored)
    if stored.dtype == object and (longest := max(map(len, plain))) > MAX_DIGITS:
        raise LimitExceeded(
            f"a fraction has {longest:,} characters, and files hold up to {MAX_DIGITS:,}. "
            "Round to floats first, as with mdp.floating()."
        )
    return plain


def read_numbers(texts: Sequence[str], exact: bool, place: Callable[[int], str]) -> Array:
    """A vector, from decimals and fractions in Python's spelling.

    Fractions stay fractions even among floats, so that a model can tell what may be rounded.
    """
    if not exact and (floats := plain_floats(texts)) is not None:
        return floats
    read = _read_exact if exact else _read_float
    known: dict[str, Any] = {}
    for position, text in enumerate(texts):
        if text not in known:
            try:
                known[text] = read(text)
            except ValueError as error:
                reason = str(error).rpartition(": ")[2].rstrip(".")
                raise InvalidFile(f"{place(position)} is {show(text)}: {reason}.") from None
    kind = object if exact or Fraction in map(type, known.values()) else float
    return np.fromiter(map(known.get, texts), kind, len(texts))


def plain_floats(texts: Sequence[str]) -> Array | None:
    """Floats, quickly, if every text is a decimal within their range."""
    if "".join(texts).encode(errors="replace").translate(None, b"0123456789.eE+- "):
        return None
    try:
        floats = np.fromiter(map(float, texts), float, len(texts))
    except ValueError:
        return None
    zeros = set(compress(texts, (floats == 0).tolist()))
    underflows = any(text.lower().partition("e")[0].strip("0.+- ") for text in zeros)
    return None if underflows or not np.isfinite(floats).all() else floats


def _read_float(text: str) -> float | Fraction:
    if DECIMAL.fullmatch(text) and 0 < abs(number := float(text)) < math.inf:
        return number
    rounded = float(System.FLOAT.scalar(text, ""))
    if "/" in text:
        return parse_number(text)
    return math.copysign(rounded, -1) if text.startswith("-") else rounded


def _read_exact(text: str) -> Fraction:
    """As written, unless it is the print of a float, which is read by `rationalize`."""
    written = parse_number(text)
    if "/" in text or (written.denominator == 1 and "." not in text):
        return written
    number, digits = float(text), len(Decimal(text).as_tuple().digits)
    is_printed_float = math.isfinite(number) and written in (
        Fraction(repr(number)),
        Fraction(f"{number:.{digits - 1}e}"),
    )
    return RoundedFraction(rationalize(number) if is_printed_float else written)


def require_summable(probabilities: Array, rows: Array) -> None:
    """Refuse rows of fractions whose sums would take time and memory quadratic in their length."""
    most = 10**MAX_COMMON_DENOMINATOR_DIGITS
    common: dict[int, int] = defaultdict(lambda: 1)
    for row, probability in zip(rows.tolist(), probabilities.tolist(), strict=True):
        common[row] = math.lcm(common[row], probability.denominator)
        if common[row] > most:
            raise LimitExceeded(
                f"the probability {show(probability)} takes its distribution's common denominator "
                f"past {MAX_COMMON_DENOMINATOR_DIGITS:,} digits. Read the file as floats."
            )
