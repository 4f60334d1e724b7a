"""Read "yours minus right" off a black box that is linear in the rewards and values.

For the flags of one failing rollout, unit vectors give each input's coefficient, and a small grid
of discounts, trace decays and ratios gives that as a polynomial. Fresh inputs then confirm it.
"""

from collections.abc import Callable, Collection, Iterator, Sequence
from functools import reduce
from itertools import combinations, product
from math import inf, prod
from typing import Any, NamedTuple

import numpy as np

from mvexact.arithmetic.systems import Floats, describe
from mvexact.testing.calls import UnusableAnswer
from mvexact.testing.polynomials import AGREEMENT, Formula, monomial, simplest, value_of, write
from mvexact.testing.targets.rollout_cases import RolloutKind
from mvexact.testing.targets.subjects import Subject
from mvexact.testing.trials import Trial

_SYMBOLS = {"discount": "γ", "trace_decay": "ℓ", "ratios": "ρ"}
_POWERS, _MOST_POWERS, _NODES = range(-1, 23), 4, 12
_MOST_INPUTS, _MOST_CALLS = 16, 2500
_NOISE = 3e-6
_CONFIRMING_SIZES = (1, 1, 1, 1, 1e-2, 1e3)


class _Variable(NamedTuple):
    """One entry of an argument, and the range in which the formula is to hold."""

    symbol: str
    argument: str
    at: tuple[int, ...]
    low: float = -1
    high: float = 1


class _NoFormula(Exception):
    pass


class FormulaReader:
    """Probes a function at the latest wrong entry of a failure, keeping its flags."""

    def __init__(
        self, subject: Subject, kind: RolloutKind, failure: Trial, clips: Sequence[float]
    ) -> None:
        self._kind = kind
        self._subject, self._failure, self._case = subject, failure, failure.arguments
        self._clips = sorted({0, 1, *clips, inf})
        wrong = np.argwhere(abs(failure.found - failure.expected) > failure.allowed)
        self._entry = tuple(map(int, wrong[-1]))
        self._random = np.random.default_rng(0)
        self._ended = self._case["terminated"] | self._case["truncated"]
        self._inputs = [
            _Variable(self._name(argument, at), argument, at)
            for at in np.ndindex(self._ended.shape)
            for argument in ("rewards", "next_values", "values")
            if argument != "next_values" or self._has_own_next_value(at)
        ]

    def difference(self, varied: Collection[str]) -> str | None:
        """With symbols for those of the `varied` arguments that allow it, and else numbers."""
        attempts = [varied, [name for name in varied if name != "ratios"], []]
        for names in dict.fromkeys(map(tuple, attempts)):
            rates = list(self._rates(names))
            try:
                formula = self._fit(rates)
            except (_NoFormula, UnusableAnswer):
                continue
            return f"{write(self._with_errors(formula, rates))}{self._where(rates)}"
        return None

    def is_linear(self) -> bool:
        """Whether the answers add up, on random inputs and those of the failure."""
        own = {each: float(self._case[each.argument][each.at]) for each in self._inputs}
        other = self._draw(self._inputs)
        try:
            gaps = [
                self._gap({each: a * own[each] + b * other[each] for each in own})
                for a, b in ((1, 0), (0, 1), (0, 0), (0.3, 0.6))
            ]
        except UnusableAnswer:
            return True
        size = max(1, *map(abs, [*gaps, *own.values()]))
        return bool(abs(np.dot([0.3, 0.6, 0.1, -1], gaps)) <= AGREEMENT * size)

    def _name(self, argument: str, at: tuple[int, ...]) -> str:
        return describe(argument, at[::-1] if self._subject.transposed else at)

    def _has_own_next_value(self, at: tuple[int, ...]) -> bool:
        is_last = bool(self._ended[at]) or at[0] == len(self._ended) - 1
        return is_last or not self._kind.has_state_values

    def _rates(self, arguments: Sequence[str]) -> Iterator[_Variable]:
        """Shrinking left a rate at 0 or 1 only where the failure needs it, so those stay."""
        for argument in arguments:
            for at, rate in np.ndenumerate(self._case.get(argument, [])):
                low, high = 0.3, 0.98
                if argument == "ratios":  # a clip's formula differs on its two sides
                    low, high = self._between_clips(float(rate))
                    high = min(high, 3 * low) if low else high
                    low, high = low + 0.2 * (high - low), high - 0.02 * (high - low)
                if rate not in (0, 1):
                    yield _Variable(self._name(_SYMBOLS[argument], at), argument, at, low, high)

    def _between_clips(self, ratio: float) -> tuple[float, float]:
        above = next(k for k, clip in enumerate(self._clips) if clip > ratio)
        return self._clips[above - 1], self._clips[above]

    def _draw(self, variables: Sequence[_Variable], size: float = 1) -> dict[_Variable, float]:
        return {each: size * self._random.uniform(each.low, each.high) for each in variables}

    def _trial(self, numbers: dict[_Variable, float]) -> Trial:
        """The failure's case with these numbers, and with 0 for its other rewards and values."""
        case = self._case | {name: np.zeros(self._ended.shape) for name in _ARRAYS}
        for name in {each.argument for each in numbers} - set(_ARRAYS):
            case[name] = np.array(case[name], dtype=float)
        for each, number in numbers.items():
            case[each.argument][each.at] = number
        scalars = {name: float(case[name]) for name in _SYMBOLS if not np.ndim(case.get(name, []))}
        return self._subject.compare(self._kind.consistent(case | scalars))

    def _gap(self, numbers: dict[_Variable, float]) -> float:
        trial = self._trial(numbers)
        return float((trial.found - trial.expected)[self._entry])

    def _fit(self, rates: list[_Variable]) -> Formula:
        usual = {each: each.high - self._random.uniform(0.05, 0.15) * each.high for each in rates}
        usual = {each: max(rate, each.low) for each, rate in usual.items()}
        offset = self._gap(usual)
        inputs = _that_matter(
            self._inputs, lambda some: self._gap(usual | self._large(some)) - offset
        )
        point = usual | self._large(inputs)
        base = self._gap(point)
        used = _that_matter(rates, lambda some: self._gap(point | self._draw(some)) - base)
        powers = [self._powers(point, each) for each in used]
        if prod(map(len, powers)) * (len(inputs) + 1) > _MOST_CALLS:
            raise _NoFormula
        nodes = [np.linspace(v.high, v.low, len(p)) for v, p in zip(used, powers, strict=True)]
        bases: list[Any] = [np.power.outer(x, p) for x, p in zip(nodes, powers, strict=True)]
        grid = [usual | dict(zip(used, node, strict=True)) for node in product(*nodes)]
        units = [{}, *({each: 1.0} for each in inputs)]
        gaps = np.array([[self._gap(node | unit) for unit in units] for node in grid])
        gaps[:, 1:] -= gaps[:, :1]
        basis: Any = reduce(np.kron, [[[1.0]], *bases])
        coefficients = np.linalg.solve(basis, gaps)
        symbols = [each.symbol for each in used]
        monomials = [monomial(zip(symbols, each, strict=True)) for each in product(*powers)]
        keys = product(["", *(each.symbol for each in inputs)], monomials)
        fresh = [self._draw(rates) | self._draw(self._inputs, size) for size in _CONFIRMING_SIZES]
        trials = [self._failure, *map(self._trial, fresh)]
        formula = simplest(
            dict(zip(keys, coefficients.T.ravel(), strict=True)),
            lambda formula: all(self._agrees(formula, [*used, *inputs], each) for each in trials),
        )
        if not formula:
            raise _NoFormula
        return formula

    def _large(self, inputs: Sequence[_Variable]) -> dict[_Variable, float]:
        """Numbers that are all far from 0."""
        return {each: self._random.uniform(0.5, 1.5) for each in inputs}

    def _powers(self, point: dict[_Variable, float], rate: _Variable) -> Floats:
        """The fewest powers of one rate that give the difference."""
        nodes = np.linspace(rate.low, rate.high, _NODES)
        gaps = np.array([self._gap(point | {rate: node}) for node in nodes])
        for count in range(1, _MOST_POWERS + 1):
            # Three or more high powers would fit anything smooth.
            choices = np.array(list(combinations(_POWERS[: 24 if count < 3 else 9], count)))
            bases = np.linalg.qr(nodes[:, None] ** choices[:, None, :].astype(float))[0]
            errors = abs(np.einsum("cnk,cmk,m->cn", bases, bases, gaps) - gaps).max(axis=1)
            if errors.min() <= _NOISE * max(1, abs(gaps).max()):
                return np.asarray(choices[errors.argmin()])
        raise _NoFormula

    def _agrees(self, formula: Formula, variables: Sequence[_Variable], trial: Trial) -> bool:
        case, gap = trial.arguments, (trial.found - trial.expected)[self._entry]
        numbers = {v.symbol: float(np.asarray(case[v.argument])[v.at]) for v in variables}
        scale = max(self._subject.truth(case)[1], abs(gap))
        return bool(abs(value_of(formula, numbers) - gap) <= AGREEMENT * scale)

    def _with_errors(self, formula: Formula, rates: Sequence[_Variable]) -> Formula:
        """With δ[t] in place of a step's reward and values wherever that is shorter."""
        for at in np.ndindex(self._ended.shape):
            reward, later = self._name("rewards", at), self._name("next_values", at)
            if not self._has_own_next_value(at):
                later = self._name("values", (at[0] + 1, *at[1:]))
            where = at if np.ndim(self._case["discount"]) else ()
            symbols = [(v.symbol, 1) for v in rates if (v.argument, v.at) == ("discount", where)]
            discount = 1 if symbols else float(np.asarray(self._case["discount"])[where])
            changed = {key: number for key, number in formula.items() if key[0] != reward}
            for (term, powers), number in formula.items():
                if term == reward:
                    for key, change in (
                        ((self._name("δ", at), powers), number),
                        ((self._name("values", at), powers), number),
                        (
                            (later, monomial([*powers, *symbols])),
                            -number * discount * (not self._case["terminated"][at]),
                        ),
                    ):
                        changed[key] = changed.get(key, 0) + change
            changed = {key: number for key, number in changed.items() if abs(number) > 2e-5}
            formula = changed if len(changed) < len(formula) else formula
        return formula

    def _where(self, rates: Sequence[_Variable]) -> str:
        """The entry, and all that the formula takes for granted."""
        facts = [
            f"{_step(tuple(at))} is {flag}"
            for flag in ("terminated", "truncated")
            for at in np.argwhere(self._case[flag]).tolist()
        ]
        free = {(each.argument, each.at) for each in rates}
        for argument, symbol in _SYMBOLS.items():
            fixed = {}
            for at, rate in np.ndenumerate(self._case.get(argument, [])):
                name, (low, high) = self._name(symbol, at), self._between_clips(float(rate))
                if (argument, at) not in free:
                    fixed[name] = float(rate)
                elif argument == "ratios":
                    above, below = f"{name} > {low:g}", f"{name} < {high:g}"
                    facts.append(above if high == inf else f"{low:g} < {below}" if low else below)
            if len(fixed) > 2 and len(levels := set(fixed.values())) == 1:
                is_all = len(fixed) == np.size(self._case[argument])
                fixed = {f"every {'' if is_all else 'other '}{symbol}": levels.pop()}
            facts += [f"{name} = {rate:g}" for name, rate in fixed.items()]
        if "steps" in self._case:
            facts.append(f"n = {self._case['steps']}")
        entry = f" at {_step(self._entry)}" if any(self._entry) else ""
        return entry + (f" when {' and '.join(facts)}" if facts else "")


_ARRAYS = ("rewards", "values", "next_values")


def _step(at: tuple[int, ...]) -> str:
    return f"step {at[0]}" + (f" of environment {at[1]}" if at[1:] else "")


def _that_matter(
    variables: Sequence[_Variable], effect: Callable[[Sequence[_Variable]], float]
) -> list[_Variable]:
    """By halving the groups whose change has an effect. Two tries make a chance miss rare."""
    if not variables or all(abs(effect(variables)) <= _NOISE for _ in range(2)):
        return []
    if len(variables) == 1:
        return list(variables)
    half = len(variables) // 2
    found = _that_matter(variables[:half], effect) + _that_matter(variables[half:], effect)
    if len(found) > _MOST_INPUTS:
        raise _NoFormula
    return found
