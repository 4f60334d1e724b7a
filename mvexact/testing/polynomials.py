"""Formulas with small coefficients: fitting one to numbers, and writing it as text."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import groupby
from typing import TypeAlias

import numpy as np

from mvexact.arithmetic.systems import Floats

Monomial: TypeAlias = tuple[tuple[str, int], ...]
"""Symbols and their powers, in order, such as (("γ", 2), ("ℓ", 1))."""
Formula: TypeAlias = dict[tuple[str, Monomial], float]
"""The coefficient of each term times each monomial. The term "" is the number 1."""

AGREEMENT = 2e-5
"""A formula is confirmed to this share of the scale, which float32 arithmetic leaves room for."""

_MOST_TERMS = 12
_SUPERSCRIPTS = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")


def monomial(powers: Iterable[tuple[str, int]]) -> Monomial:
    """The product of these powers."""
    total: dict[str, int] = {}
    for symbol, power in powers:
        total[symbol] = total.get(symbol, 0) + power
    in_order = sorted(total, key=lambda symbol: ("γℓρ".find(symbol[0]), len(symbol), symbol))
    return tuple((symbol, total[symbol]) for symbol in in_order if total[symbol])


def value_of(formula: Formula, numbers: Mapping[str, Floats | float]) -> Floats:
    total = np.zeros(())
    for (term, powers), coefficient in formula.items():
        product = coefficient * (numbers[term] if term else 1)
        for symbol, power in powers:
            product = product * np.float64(numbers[symbol]) ** power
        total = total + product
    return total


def simplest(fitted: Formula, is_confirmed: Callable[[Formula], bool]) -> Formula | None:
    """The coefficients with the fewest decimals that are confirmed, if few are left."""
    for decimals in range(6):
        rounded = {key: round(float(number), decimals) for key, number in fitted.items()}
        formula = {key: number for key, number in rounded.items() if number}
        if len({term for term, _ in formula}) <= _MOST_TERMS and is_confirmed(formula):
            return formula
    return None


def regress(
    gaps: Floats, scales: Floats, terms: Mapping[str, Floats], discounts: Floats
) -> Formula | None:
    """`gaps` as a sum of few terms times 1, γ or γ², from rows of which every other confirms it."""
    powers = range(3 if len(set(discounts)) > 1 else 1)  # a fixed discount stays a number
    keys = [(term, monomial([("γ", power)])) for term in terms for power in powers]
    numbers = {**terms, "γ": discounts}
    columns = np.array([value_of({key: 1}, numbers) / scales for key in keys]).T
    if len(gaps) < 4 * len(keys):
        return None
    fitted = np.linalg.lstsq(columns[::2], (gaps / scales)[::2], rcond=1e-9)[0]

    def is_confirmed(formula: Formula) -> bool:
        return bool(np.all(abs(value_of(formula, numbers) - gaps) <= AGREEMENT * scales))

    return simplest(dict(zip(keys, fitted, strict=True)), is_confirmed)


def write(formula: Formula) -> str:
    """Each term once, with the factor that its monomials share taken out.

    >>> write({("δ[1]", (("ℓ", 1),)): 1, ("δ[1]", (("γ", 1), ("ℓ", 1))): -1, ("", ()): -0.5})
    'ℓ(1 − γ)·δ[1] − 0.5'
    """
    order = list(dict.fromkeys(term for term, _ in formula))
    keys = sorted(formula, key=lambda key: (order.index(key[0]), sum(p for _, p in key[1])))
    return _sum(
        _product(term, {powers: formula[term, powers] for _, powers in group})
        for term, group in groupby(keys, lambda key: key[0])
    )


def by_termination(formulas: Mapping[bool, Formula | None]) -> str | None:
    """The formulas of steps that go on and of terminated ones; None stands for one not found."""
    texts = {ends: write(formula) for ends, formula in formulas.items() if formula}
    if len(texts) == len(formulas) and len(set(texts.values())) == 1:
        return texts.popitem()[1]
    parts = (f"{text} when {'' if ends else 'not '}terminated" for ends, text in texts.items())
    return "; ".join(parts) or None


def _product(term: str, polynomial: dict[Monomial, float]) -> tuple[float, str]:
    """A sign, and the text after it."""
    (first, sign), *others = polynomial.items()
    if not others:
        factor = _scaled(abs(sign), first)
    else:
        shared = [(s, min(dict(each).get(s, 0) for each in polynomial)) for s, _ in first]
        inverse = [(symbol, -power) for symbol, power in shared]
        inside = _sum(
            (number * sign, _scaled(abs(number), monomial([*powers, *inverse])) or "1")
            for powers, number in polynomial.items()
        )
        factor = f"{_scaled(1, monomial(shared))}({inside})"
    return sign, "·".join(filter(None, [factor, term])) or "1"


def _scaled(number: float, powers: Monomial) -> str:
    symbols = (s + (str(p).translate(_SUPERSCRIPTS) if p != 1 else "") for s, p in powers)
    return ("" if number == 1 else f"{number:g}") + "".join(symbols)


def _sum(signed: Iterable[tuple[float, str]]) -> str:
    def pieces() -> Iterator[str]:
        for position, (sign, text) in enumerate(signed):
            yield ("", "−", " + ", " − ")[2 * bool(position) + int(sign < 0)] + text

    return "".join(pieces())
