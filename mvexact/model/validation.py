"""Checks that models, policies and other arguments share."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from decimal import Decimal
from fractions import Fraction
from itertools import chain
from math import fsum
from numbers import Integral, Real
from typing import Any

import numpy as np

from mvexact.arithmetic.backends import numbers_of
from mvexact.arithmetic.systems import (
    Array,
    Floats,
    Mask,
    Place,
    Scalar,
    System,
    as_array,
    describe,
    first_index,
    has_symbols,
    masked_entries,
    provably,
    show,
)
from mvexact.errors import InvalidArgument, InvalidModel, LimitExceeded

_ALWAYS_FORGIVEN, _NEVER_FORGIVEN = 1e-4, 1e-2
_SLACK = 1 + 1e-9  # so that 0.3333 three times passes despite rounding
_FLOAT_ROUNDING = 1e-15


@contextmanager
def reported_as(kind: type[InvalidArgument]) -> Iterator[None]:
    """Give the generic errors of number conversion their specific class."""
    try:
        yield
    except InvalidArgument as error:
        if type(error) is not InvalidArgument:
            raise
        raise kind(str(error)) from None


def require_non_negative(probabilities: Array, place: Place) -> None:
    negative = provably(lambda p: p < 0, probabilities)
    if negative.any():
        index = first_index(negative)
        raise InvalidArgument(
            f"{describe(place, index)} is {show(probabilities[index])}; it must not be negative."
        )


def without_mask(values: Any, name: str, available: Mask, trailing: int = 0) -> Any:
    """With 0 for masked entries, which only unavailable actions may have.

    The states and actions are two axes or one flat one, with `trailing` more after them.
    """
    if not isinstance(values, list | tuple | np.ma.MaskedArray):
        return values
    array = as_array(values, name, drops_mask=True)
    leading = array.shape[: max(array.ndim - trailing, 0)]
    needed: Mask | bool = True
    for pairs in available.ravel(), available:
        if leading[-pairs.ndim :] == pairs.shape:
            needed = pairs.reshape(pairs.shape + (1,) * trailing)
    masked = masked_entries(values, name, needed)
    return np.where(masked, 0, array) if masked.any() else values


class RoundedFraction(Fraction):
    """The exact value of a decimal in a file, which its writer may have rounded."""

    __slots__ = ()


def _may_be_rounded(entry: Any) -> bool:
    """Whether a number was given as a float or a decimal, and is not whole."""
    is_decimal = (
        isinstance(entry, float | np.floating | Decimal | RoundedFraction)
        or getattr(entry, "is_Float", False)
        or (isinstance(entry, str) and "/" not in entry)
    )
    return is_decimal and float(entry) % 1 != 0


def require_unit_sums(
    sums: Array,
    system: System,
    place: Place,
    given: Array,
    offsets: Array | None = None,
    advice: Callable[[], str | None] = lambda: None,
) -> float:
    """Refuse a row that misses 1 by more than its decimals explain; return the largest miss.

    The rows are along the last axis of `given`, or between its `offsets`.
    """
    if system is System.FLOAT:
        gaps = np.abs(sums - 1).reshape(-1)
        if gaps.max() <= _FLOAT_ROUNDING:
            return 0.0
        off = np.flatnonzero(~(gaps <= _FLOAT_ROUNDING))
        gaps = gaps[off]
    else:
        if system is System.SYMBOLIC:
            numbers = numbers_of(system)
            sums = np.asarray(numbers.export(numbers.lift(sums)))
        off = np.flatnonzero(sums != 1)
        if not len(off):
            return 0.0
        totals = sums.reshape(-1)[off]
        gaps = np.array([1 if has_symbols(x) else float(min(abs(x - 1), 1)) for x in totals])
    if offsets is None:
        offsets = np.arange(0, given.size + 1, given.shape[-1])
    given = as_array(given, "the probabilities").reshape(-1)

    def refusal(row: int, way_out: str | None) -> InvalidArgument:
        index = tuple(map(int, np.unravel_index(row, sums.shape)))
        return InvalidArgument(
            f"{describe(place, index)} sums to {show(sums[index])}, not 1. "
            + (way_out or "Correct the probabilities, or divide them by their sum.")
        )

    far = ~(gaps <= _NEVER_FORGIVEN * _SLACK)
    if (doubtful := ~far & (gaps > _ALWAYS_FORGIVEN * _SLACK)).any():
        far[doubtful] = gaps[doubtful] > _rounding_allowance(given, offsets, off[doubtful]) * _SLACK
    if far.any():
        raise refusal(int(off[far.argmax()]), advice())
    for row in off.tolist() if given.dtype == object else ():
        entries = given[offsets[row] : offsets[row + 1]]
        if not any(map(_may_be_rounded, entries)):
            total = fsum(system.convert(entries, "")) if system is System.FLOAT else 0
            if abs(total - 1) > _FLOAT_ROUNDING:
                raise refusal(row, "Decimals may be rounded, but fractions may not; correct them.")
    return float(gaps.max())


def _rounding_allowance(given: Array, offsets: Array, rows: Array) -> Floats:
    """Half a unit in the last place for each entry of these rows, if they have 3 places or more."""
    lengths = np.diff(offsets)[rows]
    starts = np.cumsum(lengths) - lengths
    entries = given[np.arange(lengths.sum()) + np.repeat(offsets[rows] - starts, lengths)]
    if has_symbols(entries):
        return np.zeros(len(rows))
    floats = System.FLOAT.convert(entries, "a probability")
    places = np.full(len(floats), np.inf)
    for count in range(7, 1, -1):
        places[abs(floats - floats.round(count)) <= 2.0**-24 * floats] = count  # float32's too
    places = np.maximum.reduceat(places, starts)
    return np.where(places >= 3, np.add.reduceat(floats != 0, starts) * 10**-places / 2, 0)


def read_distribution(values: Any, system: System, name: str, *, literal: bool = False) -> Array:
    """Rows of probabilities along the last axis.

    Exact rows are divided by their sums here. Float rows stay as given, and are divided in
    extended precision when they are used.
    """
    given = as_array(values, name)
    probabilities = system.convert(given, name, literal=literal)
    require_non_negative(probabilities, name)
    sums = np.asarray(np.einsum("...i->...", probabilities))  # sum() is slow on short rows
    require_unit_sums(sums, system, name, given)
    if system is System.FLOAT:
        return probabilities
    numbers = numbers_of(system)
    return np.asarray(numbers.export(numbers.distribution(probabilities)))


def read_unit_interval(value: Any, name: str, system: System) -> Scalar:
    """A stored number from 0 to 1, such as a trace decay."""
    number = system.scalar(value, name)
    if holds(lambda x: x < 0, number) or holds(lambda x: x > 1, number):
        raise InvalidArgument(f"{name} is {show(value)}; it must be between 0 and 1.")
    return number


def read_discount(discount: Any, system: System, *, literal: bool = False) -> Scalar:
    """A number in [0, 1] that is 1 only if it was given as 1."""
    converted = system.scalar(discount, "discount", literal=literal)
    if getattr(converted, "free_symbols", None):
        numbers = numbers_of(system)
        converted = numbers.export(numbers.lift(converted))  # it may be 1 in disguise
    elif converted == 1 and (given := System.EXACT.scalar(discount, "discount", literal=True)) != 1:
        if system is System.FLOAT:
            raise InvalidModel(
                f"discount is {show(discount)}, which rounds to 1 as a float. Pass exact=True."
            )
        converted = repr(float(given))
    with reported_as(InvalidModel):
        return read_unit_interval(converted, "discount", system)


def read_risk_aversion(risk_aversion: Any, system: System) -> Scalar:
    converted = system.scalar(risk_aversion, "risk_aversion")
    if holds(lambda value: value < 0, converted):
        raise InvalidArgument(
            f"risk_aversion is {show(converted)}; it must be 0 (risk-neutral) or more."
        )
    return converted


def read_count(value: Any, name: str, least: int = 1, most: int | None = None) -> int:
    """A whole number, such as a number of runs or steps. `most` is a limit of ours."""
    if isinstance(value, float | np.floating) and float(value).is_integer():
        value = int(value)
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise InvalidArgument(
            f"{name} is {show(value)}; it must be a whole number from {least} up."
        )
    if most is not None and int(value) > most:
        raise LimitExceeded(f"{name} is {show(value)}; the limit is {most:,}. Ask for less.")
    return int(value)


def read_horizon(
    value: Any, name: str = "horizon", least: int = 1, most: int | None = None
) -> int | None:
    """A number of steps, or None for no end."""
    return None if value is None else read_count(value, name, least, most)


def read_flag(value: Any, name: str) -> bool:
    """True or False, which may be written 1 or 0."""
    if not isinstance(value, Integral | np.bool_) or value not in (0, 1):
        raise InvalidArgument(f"{name} is {show(value)}; it must be True or False.")
    return bool(value)


def read_positive(value: Any, name: str) -> float:
    """A float above 0, such as a tolerance or a step size."""
    number = float(System.FLOAT.scalar(value, name))
    if number <= 0:
        raise InvalidArgument(f"{name} is {show(value)}; it must be above 0.")
    return number


def read_choice(value: Any, name: str, choices: Sequence[str]) -> str:
    if not isinstance(value, str) or value not in choices:
        raise InvalidArgument(f"{name} is {show(value)}; choose one of {', '.join(choices)}.")
    return value


def read_coefficients(
    given: Any, shape: tuple[int, ...], name: str, available: Mask, system: System = System.FLOAT
) -> Array:
    """A flat stored array; one number stands for all of them, and None for 0."""
    coefficients = system.convert(
        0 if given is None else without_mask(given, name, available), name
    )
    if coefficients.shape not in ((), shape):
        each = f", one for each of the {shape[0]} features" if len(shape) == 1 else ""
        raise InvalidArgument(
            f"{name} has shape {coefficients.shape}; "
            f"give one number, or an array of shape {shape}{each}."
        )
    return np.broadcast_to(coefficients, shape).flatten()


def holds(compare: Callable[[Any], Any], number: Scalar) -> bool:
    """Whether a comparison is sure to hold for one stored number."""
    return bool(compare(number) == True)  # noqa: E712


def read_labels(labels: Any, count: int, name: str) -> Sequence[Hashable]:
    """Distinct labels in array order; by default 0, 1, ..."""
    if labels is None or (isinstance(labels, range) and labels == range(count)):
        return range(count)
    try:
        listed = tuple(labels)
        kinds = set(map(type, listed))
        if tuple in kinds:
            kinds |= set(map(type, chain.from_iterable(x for x in listed if type(x) is tuple)))
        if any(issubclass(kind, np.generic) for kind in kinds):
            listed = _without_numpy(listed)
        distinct = set(listed)
    except TypeError:
        raise InvalidModel(
            f"{name} is {show(labels)}; give a list of labels such as numbers or strings."
        ) from None
    if len(listed) != count:
        raise InvalidModel(f"{name} has {len(listed)} labels, but the model has {count} {name}.")
    if len(distinct) < count:
        repeated = Counter(listed).most_common(1)[0][0]
        raise InvalidModel(f"{name} repeats the label {show(repeated)}; give each its own.")
    return listed


def _without_numpy(label: Any) -> Any:
    """With Python's own numbers, so that it prints as (0, 1) and not as (np.int64(0), ...)."""
    if type(label) is tuple:
        return tuple(map(_without_numpy, label))
    return label.item() if isinstance(label, np.generic) else label


def position_of(label: Any, labels: Sequence[Hashable], name: str) -> int:
    """Where a label stands. Text, as from a command line, also matches a number or a tuple."""
    if isinstance(label, Hashable) and label in labels:
        return labels.index(label)
    if isinstance(label, str | tuple):
        for spell in str, _without_brackets:
            wanted = spell(label)
            found = [at for at, candidate in enumerate(labels) if spell(candidate) == wanted]
            if len(found) == 1:
                return found[0]
    raise InvalidArgument(f"{name} is {show(label)}, but the labels are {list_labels(labels)}.")


def _without_brackets(label: Hashable) -> str:
    """0,0 for (0, 0), and a,1 for ('a', 1)."""
    return ",".join(part.strip("()[]'\" ") for part in str(label).split(","))


def is_hashable(label: Any) -> bool:
    try:
        hash(label)
    except TypeError:
        return False
    return True


def in_natural_order(labels: Sequence[Hashable]) -> tuple[list[Any], Array]:
    """Distinct labels, sorted if all are numbers; and where each has gone."""
    if not all(issubclass(kind, Real) for kind in set(map(type, labels))):
        return list(labels), np.arange(len(labels))
    order = np.argsort(as_array(labels, "the labels"), kind="stable")
    positions = np.empty_like(order)
    positions[order] = np.arange(len(order))
    return np.fromiter(labels, object, len(labels))[order].tolist(), positions


def name_pair(states: Sequence[Hashable], actions: Sequence[Hashable], pair: int) -> str:
    """The labels of row s·A + a, for a message."""
    state, action = divmod(int(pair), len(actions))
    return f"state {show(states[state])}, action {show(actions[action])}"


def list_labels(labels: Sequence[Hashable], chosen: Mask | None = None) -> str:
    """A few labels in braces, for a message."""
    positions = range(len(labels)) if chosen is None else np.flatnonzero(chosen).tolist()
    if len(positions) <= 6:
        return "{" + ", ".join(show(labels[i]) for i in positions) + "}"
    first = ", ".join(show(labels[i]) for i in positions[:4])
    return f"{{{first}, ..., {show(labels[positions[-1]])}}}"
