"""Small rational instances of all that a claim is about: drawn, simplified, and varied.

An instance is a table of picks. Termination is left out, since it is a state that stays and pays 0.
"""

from collections.abc import Iterator
from functools import partial
from itertools import takewhile
from operator import ne
from random import Random
from typing import Any, NamedTuple, TypeAlias

from flint import fmpq

from mvexact.symbolic.scope import Scope
from mvexact.symbolic.terms import Level


def _fractions(text: str) -> tuple[fmpq, ...]:
    return tuple(map(fmpq, text.split()))


_NUMBERS = _fractions("0 1 -1 2 -2 3 1/2 -1/2")
_WEIGHTS = 1, 2, 3, 9, 99, 9999
_CHOICES: dict[str, tuple[Any, ...]] = {  # simplest first: shrinking moves left
    "weight": _WEIGHTS,
    "reward": _NUMBERS,
    "start": (0, *_WEIGHTS),
    "policy": (0, *_WEIGHTS),
    "positive policy": _WEIGHTS,
    "slope": _NUMBERS,
    "free": (*_NUMBERS, *_fractions("10 -10 1/10 1000 -1000 1/1000")),
    "discount": _fractions("1/2 0 1/3 3/4 9/10 1/10 99/100 1/100 999999/1000000"),
    "lam": _fractions("0 1 2 1/2 10 1/10 1000 1/1000 1000000"),
    "scale": _fractions("1 10 1/10 1000 1/1000 1000000"),
}


class Key(NamedTuple):
    """`place` is (), (s,), (s, a) or (s, a, outcome). `owner` is a model, policy, name or order."""

    field: str
    owner: Any = ""
    place: tuple[int, ...] = ()


Instance: TypeAlias = dict[Key, Any]


def states_of(instance: Instance) -> list[int]:
    return [key.place[0] for key in instance if key.field == "start"]


def draw(scope: Scope, states: int, random: Random) -> Instance:
    def pick(field: str) -> Any:
        """Half the time from the simple end, where inequalities tend to be tight."""
        options = _CHOICES[field]
        return random.choice(options[:3] if random.random() < 0.5 else options)

    instance: Instance = {}
    places: list[tuple[int, ...]] = [(), *((s,) for s in range(states))]
    for s in range(states):
        actions = random.choice([1, 2, 2, 3]) if scope.has_actions else 1
        places += [(s, a) for a in range(actions)]
        for a in range(actions):
            outcomes = (m for m in scope.models for _ in range(random.choice([1, 1, 2, 3])))
            for number, model in enumerate(outcomes):
                place = s, a, number
                instance[Key("weight", model, place)] = pick("weight")
                instance[Key("next", model, place)] = random.choice([s, *range(states)])
                instance[Key("reward", model, place)] = pick("reward")
            for order in range(1, scope.derivatives + 1):
                instance[Key("slope", order, (s, a))] = pick("slope")
        for policy in scope.policies:
            field = "positive policy" if policy in scope.positive else "policy"
            taken = random.randrange(actions) if actions > 1 else 0
            for a in range(actions):
                weight = pick("weight" if a == taken else field) if actions > 1 else 1
                instance[Key(field, policy, (s, a))] = weight
    for s in range(states):
        instance[Key("start", place=(s,))] = pick("start" if s else "weight")
    for name in ("gamma", *scope.discounts):
        instance[Key("discount", name)] = random.choice(_CHOICES["discount"])
    instance[Key("lam")], instance[Key("scale")] = pick("lam"), pick("scale")
    for term in scope.free:
        for where in places if term.content not in scope.discounts else ():
            if Level(len(where)) is term.level:
                instance[Key("free", term.content, where)] = pick("free")
    return instance


def _options(instance: Instance, key: Key) -> tuple[Any, ...]:
    return tuple(states_of(instance)) if key.field == "next" else _CHOICES[key.field]


def simpler(instance: Instance) -> Iterator[Instance]:
    """With a state, an action or an outcome less, or one simpler pick. Some are not valid."""
    states = states_of(instance)
    for gone in sorted({key.place for key in instance if key.place}, key=lambda x: (len(x), x)):
        others = [s for s in states if (s,) != gone]
        if others:
            yield {
                key: others[0] if key.field == "next" and value not in others else value
                for key, value in instance.items()
                if key.place[: len(gone)] != gone
            }
    for key, value in instance.items():
        options = _options(instance, key)
        for option in takewhile(partial(ne, value), options):
            yield instance | {key: option}


def varied(instance: Instance, random: Random) -> Instance:
    """With one or two picks drawn again. It may not be valid."""
    keys = random.sample(list(instance), random.choice([1, 2]))
    return instance | {key: random.choice(_options(instance, key)) for key in keys}


def levelled(instance: Instance) -> Iterator[Instance]:
    """With all the picks of one field the same. Some are not valid."""
    for field, example in {key.field: key for key in instance}.items():
        for option in _options(instance, example):
            yield instance | {key: option for key in instance if key.field == field}


def near(instance: Instance, numbers: list[fmpq]) -> Iterator[Instance]:
    """With a discount, λ or a free number at one of these numbers, or on either side of it."""
    values = dict.fromkeys(x for k in numbers for x in (k, -k, k / 2, 2 * k, (k + 1) / 2))
    for key in instance:
        for x in values if not key.place else ():
            is_allowed = {"discount": 0 <= x < 1, "lam": x >= 0, "free": True}.get(key.field)
            if is_allowed:
                yield instance | {key: x}
