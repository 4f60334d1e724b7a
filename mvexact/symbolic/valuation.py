"""The exact values of terms on one instance. It shares no code with the normal form.

A value is one number, or a list with an entry for each step of any model. Under `grad`, a number
is a power series in the default policy's parameter.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from itertools import repeat
from typing import Any, NamedTuple

from flint import fmpq, fmpq_series

from mvexact.symbolic.instances import Instance, Key, states_of
from mvexact.symbolic.scope import Scope
from mvexact.symbolic.terms import ARITHMETIC, Index, Term

_ZERO = fmpq(0)


class NoValue(ArithmeticError):
    """The instance is no model, or a term has no value on it."""


class Transition(NamedTuple):
    model: str
    pair: tuple[int, ...]
    state: int
    """The position of the state, as is `successor`."""
    successor: int
    reward: fmpq
    probability: fmpq
    """Given the pair, in its own model."""


class Valuation:
    def __init__(self, instance: Instance, scope: Scope) -> None:
        self.instance, self.states = instance, states_of(instance)
        self.initial = _shares([instance[Key("start", place=(s,))] for s in self.states])
        outcomes = [key for key in instance if key.field == "weight"]
        weights = {key: instance[key] for key in outcomes}
        probabilities = _shares_within(weights, lambda key: (key.owner, key.place[:2]))
        self.steps = [
            Transition(
                key.owner,
                key.place[:2],
                self.states.index(key.place[0]),
                self.states.index(instance[Key("next", key.owner, key.place)]),
                instance[Key("reward", key.owner, key.place)] * instance[Key("scale")],
                probabilities[key],
            )
            for key in outcomes
        ]
        self.policies = self._policies(scope)
        self.pairs = list(self.policies["pi"])
        self._first = {step.state: number for number, step in enumerate(self.steps)}
        rows = {(step.model, step.pair) for step in self.steps}
        if len(rows) < len(scope.models) * len(self.pairs) or len(self._first) < len(self.states):
            raise NoValue
        self._values: dict[str, Any] = {}
        self._chances: dict[Index, list[tuple[int, Transition, Any]]] = {}

    def _policies(self, scope: Scope) -> dict[str, dict[tuple[int, ...], Any]]:
        """The default one moves: its weights are multiplied by 1 + k₁θ + k₂θ² + ..."""
        weights: dict[str, dict[tuple[int, ...], Any]] = {name: {} for name in scope.policies}
        for (field, owner, place), weight in self.instance.items():
            if field.endswith("policy"):
                weights[owner][place] = weight
        for pair in weights["pi"] if scope.derivatives else ():
            orders = range(1, scope.derivatives + 1)
            slopes = [self.instance[Key("slope", order, pair)] for order in orders]
            weights["pi"][pair] *= fmpq_series([1, *slopes], prec=scope.derivatives + 1)
        return {name: _shares_within(each, lambda pair: pair[0]) for name, each in weights.items()}

    def at_steps(self, term: Term) -> list[fmpq]:
        """Raises `NoValue`."""
        return [_constant(each) for each in self._listed(self._value(term))]

    def _listed(self, value: Any) -> list[Any]:
        return value if isinstance(value, list) else [value] * len(self.steps)

    def _value(self, term: Term) -> Any:
        text = str(term)
        if text not in self._values:
            self._values[text] = self._computed(term)
        return self._values[text]

    def _computed(self, term: Term) -> Any:
        kind = term.kind
        if term.definition is not None:
            return self._value(term.definition)
        if not term.operands:
            return self._leaf(term)
        operands = [self._value(operand) for operand in term.operands]
        if kind == "/" and not all(map(_constant, self._listed(operands[1]))):
            raise NoValue
        if kind in ARITHMETIC:
            return _entrywise(ARITHMETIC[kind], *operands)
        if kind == "**":
            return _entrywise(pow, operands[0], term.content)
        if kind in ("abs", "grad"):
            return _entrywise(_absolute if kind == "abs" else _derivative, *operands)
        return self._operator(kind, term.index, self._listed(operands[0]), *operands[1:])

    def _leaf(self, term: Term) -> Any:
        name, instance = term.content, self.instance
        if term.kind == "number":
            return fmpq(*name.as_integer_ratio())
        if Key("discount", name) in instance:
            return instance[Key("discount", name)]
        if term.kind == "free":
            return [instance[Key("free", name, step.pair[: term.level])] for step in self.steps]
        if name == "pi":
            return [self.policies[term.index.policy][step.pair] for step in self.steps]
        rewards = [step.reward for step in self.steps]
        return {"R": rewards, "Rmax": max(map(abs, rewards)), "lam": instance[Key("lam")]}[name]

    def _operator(self, kind: str, index: Index, x: list[Any], discount: Any = None) -> Any:
        steps, size = self.steps, len(self.states)
        if kind == "next":
            return [x[self._first[step.successor]] for step in steps]
        if kind == "start":
            return sum(mass * x[self._first[s]] for s, mass in enumerate(self.initial))
        if kind == "P":
            means = dict.fromkeys(self.pairs, _ZERO)
            for step, entry in zip(steps, x, strict=True):
                if step.model == index.model:
                    means[step.pair] += step.probability * entry
            return [means[step.pair] for step in steps]
        sums = [_ZERO] * size
        if kind == "sum_a":
            for step, entry in {step.pair: (step, x[n]) for n, step in enumerate(steps)}.values():
                sums[step.state] += entry
            return [sums[step.state] for step in steps]
        for number, step, chance in self._taken(index):
            sums[step.state] += chance * x[number]
        if kind != "E":
            discount = self.instance[Key("discount", "gamma")] if discount is None else discount
            discount = self._listed(discount)[0]
            sums = self._accumulated(sums, index, discount)
        if kind == "mean":
            return (1 - discount) * sum(
                p * each for p, each in zip(self.initial, sums, strict=True)
            )
        return [sums[step.state] for step in steps]

    def _taken(self, index: Index) -> list[tuple[int, Transition, Any]]:
        """A model's steps, with their positions and their chances given the state."""
        if index not in self._chances:
            self._chances[index] = [
                (number, step, self.policies[index.policy][step.pair] * step.probability)
                for number, step in enumerate(self.steps)
                if step.model == index.model
            ]
        return self._chances[index]

    def _accumulated(self, paid: list[Any], index: Index, discount: fmpq) -> list[Any]:
        """Solve v = paid + discount·Pv. The diagonal dominates, so no pivot is 0."""
        if not 0 <= discount < 1:
            raise NoValue
        size = len(paid)
        rows = [[*(fmpq(int(s == t)) for t in range(size)), paid[s]] for s in range(size)]
        for _, step, chance in self._taken(index):
            rows[step.state][step.successor] -= discount * chance
        for s in range(size):
            rows[s] = pivot = [entry / rows[s][s] for entry in rows[s]]
            for t in range(size):
                if t != s:
                    rows[t] = [a - rows[t][s] * b for a, b in zip(rows[t], pivot, strict=True)]
        return [row[-1] for row in rows]


def _shares(weights: Sequence[Any]) -> list[Any]:
    whole = sum(weights, _ZERO)
    if not _constant(whole):
        raise NoValue
    return [weight / whole for weight in weights]


def _shares_within(weights: dict[Any, Any], row_of: Callable[[Any], Hashable]) -> dict[Any, Any]:
    rows = defaultdict(list)
    for key in weights:
        rows[row_of(key)].append(key)
    return {
        key: share
        for keys in rows.values()
        for key, share in zip(keys, _shares([weights[key] for key in keys]), strict=True)
    }


def _entrywise(function: Callable[..., Any], *operands: Any) -> Any:
    if not any(isinstance(each, list) for each in operands):
        return function(*operands)
    return list(map(function, *(x if isinstance(x, list) else repeat(x) for x in operands)))


def _constant(number: Any) -> Any:
    if not isinstance(number, fmpq_series):
        return number
    assert number.prec > 0
    return number[0]


def _absolute(number: Any) -> Any:
    """No derivative is taken of it."""
    return abs(_constant(number))


def _derivative(number: Any) -> Any:
    return number.derivative() if isinstance(number, fmpq_series) else _ZERO
