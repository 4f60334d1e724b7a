"""Checks that models, policies and other arguments share."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from fractions import Fraction
from numbers import Integral
from typing import Any

import numpy as np

from mvexact.arithmetic.backends import numbers_of
from mvexact.arithmetic.systems import (
    Array,
    Mask,
    Place,
    Scalar,
    System,
    describe,
    first_index,
    provably,
    show,
)
from mvexact.errors import InvalidArgument, InvalidModel, LimitExceeded

ROW_SUM_TOLERANCE = Fraction(1, 10_000)
_FLOAT_TOLERANCE = 1e-4 * (1 + 1e-9)  # so that 0.3333 three times passes despite rounding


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


def require_unit_sums(sums: Array, system: System, place: Place, hint: str = "") -> None:
    """Numbers may miss 1 by 1e-4; expressions in symbols must equal it identically."""
    if system is System.FLOAT:
        wrong = ~(np.abs(sums - 1) <= _FLOAT_TOLERANCE)
    else:
        if system is System.SYMBOLIC:
            numbers = numbers_of(system)
            sums = np.asarray(numbers.export(numbers.lift(sums)))
        wrong = ~provably(lambda total: abs(total - 1) <= ROW_SUM_TOLERANCE, sums)
    if wrong.any():
        index = first_index(wrong)
        raise InvalidArgument(
            f"{describe(place, index)} sums to {show(sums[index])}, not 1. "
            f"Correct the probabilities, or divide them by their sum.{hint}"
        )


def read_distribution(values: Any, system: System, name: str, *, literal: bool = False) -> Array:
    """Rows of probabilities along the last axis.

    Exact rows are divided by their sums here. Float rows stay as given, and are divided in
    extended precision when they are used.
    """
    probabilities = system.convert(values, name, literal=literal)
    require_non_negative(probabilities, name)
    with np.errstate(over="ignore"):
        sums = np.asarray(np.einsum("...i->...", probabilities))  # sum() is slow on short rows
    require_unit_sums(sums, system, name)
    if system is System.FLOAT:
        return probabilities
    numbers = numbers_of(system)
    return np.asarray(numbers.export(numbers.distribution(probabilities)))


def read_discount(discount: Any, system: System, *, literal: bool = False) -> Scalar:
    """A number in [0, 1] that is 1 only if it was given as 1."""
    converted = system.scalar(discount, "discount", literal=literal)
    if system is System.SYMBOLIC and converted.free_symbols:
        numbers = numbers_of(system)
        converted = numbers.export(numbers.lift(converted))  # it may be 1 in disguise
    elif converted == 1:
        given = System.EXACT.scalar(discount, "discount", literal=True)
        if given != 1 and system is not System.FLOAT:
            converted = system.scalar(repr(float(given)), "discount")
        elif given != 1:
            raise InvalidModel(
                f"discount is {show(discount)}, which rounds to 1 as a float. Pass exact=True."
            )
    if holds(lambda value: value < 0, converted) or holds(lambda value: value > 1, converted):
        raise InvalidModel(f"discount is {show(converted)}; it must be between 0 and 1.")
    return converted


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
    number: float = System.FLOAT.scalar(value, name)
    if number <= 0:
        raise InvalidArgument(f"{name} is {show(value)}; it must be above 0.")
    return number


def read_choice(value: Any, name: str, choices: Sequence[str]) -> str:
    if not isinstance(value, str) or value not in choices:
        raise InvalidArgument(f"{name} is {show(value)}; choose one of {', '.join(choices)}.")
    return value


def read_coefficients(
    given: Any, shape: tuple[int, ...], name: str, system: System = System.FLOAT
) -> Array:
    """A flat stored array; one number stands for all of them, and None for 0."""
    coefficients = system.convert(0 if given is None else given, name)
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


def read_labels(labels: Any, count: int, name: str) -> tuple[Hashable, ...] | None:
    """Distinct labels in array order, or None for 0, 1, ..."""
    if labels is None:
        return None
    try:
        listed = tuple(item.item() if isinstance(item, np.generic) else item for item in labels)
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


def position_of(label: Any, labels: Sequence[Hashable], name: str) -> int:
    """Where a label stands. Text, as from a file or a command line, also matches a number."""
    if isinstance(label, Hashable) and label in labels:
        return labels.index(label)
    if isinstance(label, str):
        for position, candidate in enumerate(labels):
            if str(candidate) == label:
                return position
    raise InvalidArgument(f"{name} is {show(label)}, but the labels are {list_labels(labels)}.")


def list_labels(labels: Sequence[Hashable], chosen: Mask | None = None) -> str:
    """A few labels in braces, for a message."""
    positions = range(len(labels)) if chosen is None else np.flatnonzero(chosen).tolist()
    if len(positions) <= 6:
        return "{" + ", ".join(show(labels[i]) for i in positions) + "}"
    first = ", ".join(show(labels[i]) for i in positions[:4])
    return f"{{{first}, ..., {show(labels[positions[-1]])}}}"
