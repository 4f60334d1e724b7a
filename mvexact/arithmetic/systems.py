"""The three number systems, and the one place where users' numbers enter them.

A *stored* array is what users pass and get back: float64, or objects that are all `Fraction` or
all SymPy expressions.
"""

import math
import re
import reprlib
import sys
from collections.abc import Callable
from decimal import Context, Decimal
from enum import Enum
from fractions import Fraction
from numbers import Integral, Rational, Real
from typing import TYPE_CHECKING, Any, TypeAlias, Union

import numpy as np
from numpy.typing import NDArray

from mvexact.arithmetic.containers import (
    NARROW_FLOATS,
    is_pandas,
    mask_in,
    narrow_type,
    unpacked,
    unwrapped,
)
from mvexact.errors import InvalidArgument

if TYPE_CHECKING:
    from sympy import Expr

Array: TypeAlias = NDArray[Any]
Floats: TypeAlias = NDArray[np.float64]
Mask: TypeAlias = NDArray[np.bool_]
Scalar: TypeAlias = Union[float, Fraction, "Expr"]
"""One stored number."""
Place: TypeAlias = str | Callable[[tuple[int, ...]], str]
"""An array's name, or a function that names the entry at an index."""

MAX_DIGITS = 4000
MAX_SIMPLE_DENOMINATOR = 10_000
_FLOATS = {float, np.float64, *NARROW_FLOATS}
_ALL_DIGITS = Context(prec=28)
_NUMBER = re.compile(r"[+-]?(?:\d+/\d+|(?:\d+(?:\.\d*)?|\.\d+)(?:[eE](?P<exponent>[+-]?\d+))?)")


class System(Enum):
    """How a model holds its numbers."""

    FLOAT = "float"
    EXACT = "exact"
    SYMBOLIC = "symbolic"

    def convert(self, values: Any, place: Place, *, literal: bool = False) -> Array:
        """A new stored array of finite numbers.

        A float enters an exact or symbolic system as `rationalize` reads it, or as its
        binary value if `literal`. pandas labels are refused: match them with `by_label` first.

        >>> System.EXACT.convert([0.1, "1/3"], "rewards").tolist()
        [Fraction(1, 10), Fraction(1, 3)]
        """
        name = place if isinstance(place, str) else "the input"
        array = as_array(values, name)
        if "pandas" in sys.modules:
            _require_no_labels(values, name, array.ndim)
        if array.dtype == object:
            kinds = set(map(type, array.flat))
            if self is System.FLOAT and kinds <= _FLOATS:
                return self.convert(array.astype(float), place)
            if self is not System.EXACT:
                return self._convert_each(array, place, literal)
            return _shared(
                array if kinds <= {Fraction} else self._convert_each(array, place, literal)
            )
        if array.dtype.kind == "f" and not np.isfinite(array).all():
            index = first_index(~np.isfinite(array))
            raise InvalidArgument(
                f"{describe(place, index)} is {array[index]}; it must be a finite number."
            )
        if self is System.FLOAT:
            return np.array(array, dtype=np.float64, order="C")
        distinct, inverse = np.unique(array, return_inverse=True)
        converted = self._convert_each(distinct, place, literal)
        return converted[inverse.ravel()].reshape(array.shape)

    def scalar(self, value: Any, name: str, *, literal: bool = False) -> Scalar:
        """One stored number."""
        if self is System.FLOAT and type(value) in (int, float) and abs(value) < 1e308:
            return float(value)
        try:
            number = _read(value)
            if self is System.FLOAT:
                return _to_float(number)
            if isinstance(number, float):
                given_as = narrow_type(value) or float
                number = Fraction(number) if literal else rationalize(given_as(number))
            if self is System.SYMBOLIC:
                return _to_expression(number)
            if not isinstance(number, Fraction):
                raise ValueError("a symbol has no exact value; substitute a number for it")
        except ValueError as error:
            raise InvalidArgument(f"{name} is {show(value)}: {error}.") from None
        return number

    def _convert_each(self, array: Array, place: Place, literal: bool) -> Array:
        def read(value: Any) -> Scalar:
            try:
                return self.scalar(value, "", literal=literal)
            except InvalidArgument as error:
                position = next(k for k, each in enumerate(entries) if each is value)
                index = tuple(map(int, np.unravel_index(position, array.shape)))
                raise InvalidArgument(f"{describe(place, index)}{error}") from None

        entries = np.fromiter(array.flat, object, array.size)
        dtype = np.float64 if self is System.FLOAT else object
        return map_objects(read, entries, dtype).reshape(array.shape)

    def zeros(self, shape: int | tuple[int, ...]) -> Array:
        """A stored array of zeros."""
        if self is System.FLOAT:
            return np.zeros(shape)
        return np.full(shape, self.scalar(0, "zero"), dtype=object)


def map_objects(function: Callable[[Any], Any], objects: Array, dtype: Any = object) -> Array:
    """Of each entry, but once for each distinct object: a large exact model holds only a few."""
    entries = objects.ravel().tolist()
    identities = list(map(id, entries))
    distinct = dict(zip(identities, entries, strict=True))
    results = dict(zip(distinct, map(function, distinct.values()), strict=True))
    found = np.fromiter(map(results.__getitem__, identities), dtype, len(entries))
    return found.reshape(objects.shape)


def _shared(fractions: Array) -> Array:
    """A copy in which equal fractions are one object."""
    known: dict[tuple[int, int], Fraction] = {}
    return map_objects(lambda each: known.setdefault(each.as_integer_ratio(), each), fractions)


def as_array(values: Any, name: str, *, drops_mask: bool = False) -> Array:
    """An array of real numbers or of objects, with no entry changed. It may not be a copy.

    A masked entry is refused, unless the caller `drops_mask` and sees to `masked_entries` itself.
    """
    try:
        array = unpacked(values)
    except ValueError:
        fault, way_out = "is not a rectangular array of numbers", "Give every row the same length"
    except (TypeError, RuntimeError) as error:
        fault, way_out = f"cannot be made an array ({error})", "Give a NumPy array or a list"
    else:
        if array is not values and not drops_mask:
            masked_entries(values, name)
        return array
    raise InvalidArgument(f"{name} {fault}: {show(values)}. {way_out}.")


def masked_entries(values: Any, name: str, needed: Mask | bool = True) -> Mask:
    """The mask, which conversion to an array drops. An entry that is `needed` must not have one."""
    mask: Mask = mask_in(values)
    if np.count_nonzero(mask) and (mask & needed).any():
        ruling_out = (
            "" if needed is True else ", or rule its action out with the model's available="
        )
        raise InvalidArgument(
            f"{describe(name, first_index(mask & needed))} is masked. "
            f"Give it a number with .filled(0){ruling_out}."
        )
    return mask


def _require_no_labels(values: Any, name: str, dimensions: int) -> None:
    if dimensions > 1 and isinstance(values, list | tuple):
        for row in values:
            _require_no_labels(row, name, dimensions - 1)
    elif is_pandas(values):
        for labels in map(list, values.axes):
            if labels != list(range(len(labels))):
                raise InvalidArgument(
                    f"{name} has the labels {show(labels)}, which cannot be matched here. "
                    "Put it in order, and pass .to_numpy() to go by position."
                )


def systems_in(values: Any) -> set[System]:
    """The systems that these entries ask for. Integers ask for none."""
    if type(values) is float:
        return {System.FLOAT}
    if type(values) is int:
        return set()
    array = as_array(values, "the input", drops_mask=True)
    if array.dtype != object:
        return {System.FLOAT} if array.dtype.kind == "f" else set()
    found = set()
    for value in {type(value): value for value in array.flat}.values():
        if isinstance(value, float | np.floating) or getattr(value, "is_Float", False):
            found.add(System.FLOAT)
        elif _is_expression(value) and not value.is_Rational:
            found.add(System.SYMBOLIC)
        elif not isinstance(value, int | np.integer | np.bool_):
            found.add(System.EXACT)
    return found


def has_symbols(*arguments: Any) -> bool:
    """Whether any entry of any argument makes a computation symbolic."""
    return "sympy" in sys.modules and any(
        System.SYMBOLIC in systems_in(argument) for argument in arguments if argument is not None
    )


def parse_number(text: str) -> Fraction:
    """Read an integer, a decimal or a fraction exactly; raise ValueError with the reason.

    >>> parse_number("2.5e-1")
    Fraction(1, 4)
    """
    text = text.strip()
    match = _NUMBER.fullmatch(text) if len(text) <= MAX_DIGITS else None
    if match is None:
        raise ValueError(f"write a number such as 0.9, 1e-3 or 9/10, in {MAX_DIGITS} characters")
    if abs(int(match["exponent"] or 0)) > MAX_DIGITS:
        raise ValueError(f"exponents are limited to ±{MAX_DIGITS}; rescale it")
    try:
        return Fraction(text)
    except ZeroDivisionError:
        raise ValueError("its denominator must not be 0") from None


def rationalize(number: float | np.floating[Any]) -> Fraction:
    """A float's shortest decimal, or a far simpler fraction within 4 ulps, in its own precision.

    >>> rationalize(0.33333333333333337), rationalize(0.123456789), rationalize(np.float32(0.1))
    (Fraction(1, 3), Fraction(123456789, 1000000000), Fraction(1, 10))
    """
    binary, decimal = Fraction(float(number)), Decimal(str(number)).normalize(_ALL_DIGITS)
    _, digits, exponent = decimal.as_tuple()
    is_long = len(digits) > np.finfo(type(number)).precision
    if is_long and binary.denominator <= MAX_SIMPLE_DENOMINATOR:
        return binary
    # About q² fractions in a unit have denominators up to q. They must be a thousand times rarer
    # than decimals of this length, or one of them could be near by chance.
    largest = min(math.isqrt(10 ** max(-int(exponent), 0) // 1000), MAX_SIMPLE_DENOMINATOR)
    simple = binary.limit_denominator(largest) if largest else 0
    if simple and abs(simple - binary) <= 4 * Fraction(abs(float(np.spacing(number)))):
        return Fraction(simple)
    return Fraction(decimal)


def provably(compare: Callable[[Any], Any], stored: Array) -> Mask:
    """Where a comparison such as `lambda p: p < 0` surely holds, whatever the symbols stand for."""
    if stored.dtype != object:
        return np.asarray(compare(stored))
    # An undecided SymPy relation refuses bool(), but is never equal to True.
    holds = [compare(value) == True for value in stored.flat]  # noqa: E712
    return np.array(holds, dtype=bool).reshape(stored.shape)


def first_index(mask: Mask) -> tuple[int, ...]:
    """The index of the first true entry."""
    return tuple(map(int, np.unravel_index(mask.argmax(), mask.shape)))


def describe(place: Place, index: tuple[int, ...]) -> str:
    """Name one entry of an array for an error message."""
    if not isinstance(place, str):
        return place(index)
    return f"{place}[{', '.join(map(str, index))}]" if index else place


def show(value: Any) -> str:
    """A user's value, cut to fit in an error message."""
    if isinstance(value, np.generic):
        value = value.item()
    try:
        is_number = isinstance(value, Fraction) or _is_expression(value)
        text = str(value) if is_number else reprlib.repr(value)
    except ValueError:
        return "a number of thousands of digits"
    return text if len(text) <= 60 else f"{text[:28]}...{text[-28:]}"


def frozen(array: Array) -> Array:
    """The same array, made read-only."""
    array.setflags(write=False)
    return array


def _is_expression(value: Any) -> bool:
    return "sympy" in sys.modules and isinstance(value, sys.modules["sympy"].Expr)


def _read(value: Any) -> Any:
    """A finite float, a Fraction or a SymPy expression."""
    if type(value) is Fraction:
        return value
    if isinstance(value, float) or getattr(value, "is_Float", False):
        if not math.isfinite(value):
            raise ValueError("it must be a finite number")
        return float(value)
    if isinstance(value, np.timedelta64):  # which passes for an integer
        raise ValueError("it is a span of time; divide it by a unit")
    if isinstance(value, Integral | np.bool_):
        return Fraction(int(value))
    if isinstance(value, Rational):
        return Fraction(int(value.numerator), int(value.denominator))
    if isinstance(value, str | Decimal):
        return parse_number(str(value))
    if _is_expression(value):
        return value
    if isinstance(value, Real):
        return _read(float(value))
    if np.ma.is_masked(value):
        raise ValueError("give a number in its place")
    if (number := unwrapped(value)) is not value:
        return _read(number)
    raise ValueError('it must be a real number, a string such as "9/10" or a SymPy expression')


def _to_float(number: Any) -> float:
    if type(number) is float:
        return number
    try:
        rounded = float(number)
    except OverflowError:
        rounded = math.inf
    except TypeError:
        raise ValueError("a symbol has no float value; substitute a number for it") from None
    if not math.isfinite(rounded) or (rounded == 0 and number != 0):
        raise ValueError("it is outside the range of floats; rescale it or use exact numbers")
    return rounded


def _to_expression(number: Any) -> Any:
    import sympy

    if isinstance(number, Fraction):
        return sympy.Rational(number.numerator, number.denominator)
    if number.has(sympy.nan, sympy.oo, -sympy.oo, sympy.zoo, sympy.I):
        raise ValueError("it must be finite and real")
    return number.xreplace(
        {atom: _to_expression(rationalize(float(atom))) for atom in number.atoms(sympy.Float)}
    )
