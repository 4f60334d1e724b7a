"""The conditions on numbers that all the checks of targets ask about."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from mvexact.arithmetic.systems import Array
from mvexact.testing.targets.subjects import Condition, changing, has_integers
from mvexact.testing.trials import Arguments

_SIZES = (100_000, 10_000, 1000, 100, 50, 20, 10, 5, 1)


def rate_conditions(case: Arguments, name: str) -> Iterator[Condition]:
    """Of a discount or trace decay, which may be an array. Removal moves it towards 1/2."""

    def condition(text: str, change: Any) -> Condition:
        remove = changing([name], lambda rate: _like(rate, change(rate)))
        return Condition(name, f"when {name} {text}", remove)

    rates = np.asarray(case[name])
    if (rates == 0).any():
        yield condition("is 0", lambda rate: np.where(rate == 0, 0.5, rate))
    if (rates == 1).any():
        yield condition("is 1", lambda rate: np.where(rate == 1, 0.9, rate))
    if np.ptp(rates):
        yield condition("varies", lambda rate: np.full(np.shape(rate), np.ravel(rate)[0]))
    for level in (0.99, 0.9, 0.5):
        if rates.max() > level:
            yield condition(f"is above {level}", partial(np.minimum, level))
    if rates.min() < 0.5:
        yield condition("is below 0.5", partial(np.maximum, 0.5))


def flag_condition(case: Arguments, name: str, text: str) -> Iterator[Condition]:
    if case[name].any():
        yield Condition(name, text, changing([name], np.zeros_like))


def number_conditions(case: Arguments, noun: str, names: Sequence[str]) -> Iterator[Condition]:
    """Of the arrays that hold rewards, or of those that hold values."""

    def condition(topic: str, text: str, change: Any) -> Condition:
        return Condition(f"{topic} of {noun}", text, changing(names, change))

    numbers = np.concatenate([case[name].ravel() for name in names])
    if "rewards" in names and has_integers(case):
        yield condition("type", "with integer rewards", lambda array: array.astype(float))
    for size in _SIZES:
        if abs(numbers).max() > size:
            yield condition("size", f"with a {noun} beyond ±{size:,}", partial(_clipped, size))
    if numbers.min() < 0:
        yield condition("sign", f"with a negative {noun}", abs)
    if not np.array_equal(numbers, _few_digits(numbers)):
        yield condition("digits", f"with a {noun} of many digits", _few_digits)
    if not np.array_equal(numbers, numbers.round()):
        yield condition("digits", f"with a {noun} that is not whole", np.round)


def _like(rate: Any, changed: Array) -> Any:
    return changed if isinstance(rate, np.ndarray) else float(changed)


def _clipped(size: int, array: Array) -> Array:
    return array.clip(-size, size)


def _few_digits(array: Array) -> Array:
    """Rounded to five bits, which every float type holds."""
    mantissa, exponent = np.frexp(array)
    return np.asarray(np.ldexp((mantissa * 32).round() / 32, exponent).astype(array.dtype))
