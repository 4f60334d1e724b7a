"""The search for a small rational model on which a claim fails, steered towards equality."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from fractions import Fraction
from heapq import nsmallest
from itertools import islice
from operator import itemgetter
from random import Random
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from flint import fmpq

from mvexact.arithmetic.systems import Array, show
from mvexact.io import to_plain
from mvexact.model.mdp import MDP
from mvexact.symbolic import names
from mvexact.symbolic.instances import Instance, Key, draw, levelled, near, simpler, varied
from mvexact.symbolic.scope import Scope
from mvexact.symbolic.sentences import Sentence, code, joined, say
from mvexact.symbolic.terms import RELATIONS, Claim, Level, Term, parts, summands
from mvexact.symbolic.valuation import NoValue, Valuation

MODELS_BY_SIZE = {1: 150, 2: 450, 3: 300, 4: 100}
_SPOT_CHECK_SIZES = 1, 2, 2, 3
_MOST_PROBES = 100
STEERED_WALKS, STEERED_STEPS = 5, 100

Gaps: TypeAlias = dict[tuple[Any, ...], fmpq | None]
"""For the items of each instance on which a claim held, an inequality's margin there."""


@dataclass(frozen=True, eq=False)
class Counterexample:
    """The two sides' values under `evaluate(mdp, policy, risk_aversion)`.

    The claim fails at `state`, `action`, `reward` and `next_state`, which are None unless it
    depends on them. `policies`, `models` and `free` hold its other names, and `derivatives` those
    of `policy`, from the first up.
    """

    mdp: MDP
    policy: Array
    risk_aversion: Fraction
    state: int | None
    left: Fraction
    right: Fraction
    action: int | None = None
    reward: Fraction | None = None
    next_state: int | None = None
    policies: dict[str, Array] = field(default_factory=dict)
    models: dict[str, MDP] = field(default_factory=dict)
    free: dict[str, Any] = field(default_factory=dict)
    derivatives: tuple[Array, ...] = ()

    def __repr__(self) -> str:
        return described(self).text


def described(example: Counterexample) -> Sentence:
    has_choice = example.mdp.n_actions > 1
    lines = [f"mdp = {example.mdp.code()}"]
    lines += [f"{_variable(name)} = {model.code()}" for name, model in example.models.items()]
    slopes = {"d" * n + "pi": each for n, each in enumerate(example.derivatives, start=1)}
    policies = {"pi": example.policy, **slopes, **example.policies} if has_choice else {}
    tables = [*policies.items(), *example.free.items()]
    lines += [f"{_variable(name)} = {_literal(to_plain(table))}" for name, table in tables]
    place = {"in state": example.state, "for action": example.action}
    place |= {"with reward": example.reward, "and next state": example.next_state}  # type: ignore[dict-item]
    where = "".join(f" {words} {each}" for words, each in place.items() if each is not None)
    sides = say(
        "With {}${} = {}$, the left side is ${}${} and the right side is ${}$.",
        "" if has_choice else "its only policy and ",
        names.lam,
        str(example.risk_aversion),
        show(example.left),
        where,
        show(example.right),
    )
    legend = [
        say("Here dpi is ${}$, and each further d is one more derivative.", names.grad(names.pi))
    ]
    return joined("\n", [code("\n".join(lines)), *legend * bool(slopes and has_choice), sides])


def _variable(name: str) -> str:
    return name.replace("'", "_prime")


def _literal(plain: Any) -> str:
    """Whole numbers bare, and fractions as text, as in the code of a model."""
    if isinstance(plain, list):
        return f"[{', '.join(map(_literal, plain))}]"
    return repr(plain) if "/" in plain else str(plain)


class Trial(NamedTuple):
    valuation: Valuation
    failing_step: int | None


class Search(NamedTuple):
    """A failure; or on how many different models the claim held, and the least gap on them."""

    failure: Trial | None
    held: int = 0
    gap: fmpq | None = None


def spot_check(claim: Claim, scope: Scope, seed: int) -> Trial | None:
    """A failure among a few models, which is quick to find."""
    random = Random(seed)
    # A false identity fails nearly everywhere, and a false inequality may seldom do so.
    sizes = _SPOT_CHECK_SIZES * (5 if claim.relation == "==" else 40)
    trials = (_trial(claim, scope, draw(scope, size, random)) for size in sizes)
    return next(filter(_fails, trials), None)


def search(claim: Claim, scope: Scope, seed: int) -> Search:
    """Try ever larger models, and then vary those on which the sides are nearest."""
    gaps: Gaps = {}
    for instance in _instances(claim, scope, Random(seed), gaps):
        trial = _trial(claim, scope, instance)
        if _fails(trial):
            return Search(trial)
        if trial:
            gaps[tuple(instance.items())] = _gap(claim, trial.valuation)
    return Search(None, len(gaps), min((x for x in gaps.values() if x is not None), default=None))


def _instances(claim: Claim, scope: Scope, random: Random, gaps: Gaps) -> Iterator[Instance]:
    """What to try next. The caller enters each one on which the claim holds in `gaps`."""

    def nearest(count: int) -> list[tuple[Any, ...]]:
        """An instance that is tight already says nothing of which way to go."""
        loose = [(items, gap) for items, gap in gaps.items() if gap]
        return [items for items, _ in nsmallest(count, loose, key=itemgetter(1))]

    for size, count in MODELS_BY_SIZE.items():
        for _ in range(count):
            yield draw(scope, size, random)
    # A bound such as lam <= 1000000 may fail only beside its own numbers.
    for items in list(gaps)[-1:]:
        yield from islice(near(dict(items), _numbers(claim)), _MOST_PROBES)
    for items in nearest(STEERED_WALKS):
        for _ in range(STEERED_STEPS):
            yield (instance := varied(dict(items), random))
            if 0 < (gaps.get(tuple(instance.items())) or 0) <= (gaps[items] or 0):
                items = tuple(instance.items())
    # A sum of many bounds may be tight only where, say, all the rewards are the same.
    for items in nearest(1):
        yield from levelled(dict(items))


def _numbers(claim: Claim) -> list[fmpq]:
    terms = parts([claim.left, claim.right])
    return [fmpq(*term.content.as_integer_ratio()) for term in terms if term.kind == "number"]


def _points(valuation: Valuation) -> list[int]:
    return [number for number, step in enumerate(valuation.steps) if not step.model]


def _trial(claim: Claim, scope: Scope, instance: Instance) -> Trial | None:
    try:
        valuation = Valuation(instance, scope)
        left, right = valuation.at_steps(claim.left), valuation.at_steps(claim.right)
    except NoValue:
        return None
    holds = RELATIONS[claim.relation]
    failing = (point for point in _points(valuation) if not holds(left[point], right[point]))
    return Trial(valuation, next(failing, None))


def _fails(trial: Trial | None) -> bool:
    return trial is not None and trial.failing_step is not None


def _gap(claim: Claim, valuation: Valuation) -> fmpq | None:
    """An inequality's least margin, as a share of the largest term, where there is one."""
    if claim.relation == "==":
        return None
    left, right = valuation.at_steps(claim.left), valuation.at_steps(claim.right)
    terms = [valuation.at_steps(each) for each in summands(claim.left) + summands(claim.right)]
    sizes = ((point, max(abs(term[point]) for term in terms)) for point in _points(valuation))
    return min((abs(left[n] - right[n]) / size for n, size in sizes if size), default=None)


def shrunk(claim: Claim, scope: Scope, failure: Trial) -> Counterexample:
    """Simplify it until nothing simpler fails."""
    # After a success the candidates before it will mostly hold again, so they wait for a new pass.
    skipped = 0
    while True:
        candidates = enumerate(simpler(failure.valuation.instance))
        for position, instance in islice(candidates, skipped, None):
            if (trial := _trial(claim, scope, instance)) and _fails(trial):
                failure, skipped = trial, position
                break
        else:
            if not skipped:
                break
            skipped = 0
    assert failure.failing_step is not None
    return counterexample(claim, scope, failure.valuation, failure.failing_step)


def counterexample(claim: Claim, scope: Scope, valuation: Valuation, point: int) -> Counterexample:
    """The instance in the numbers and arrays that users get."""
    steps, instance = valuation.steps, valuation.instance
    rows = [[pair for pair in valuation.pairs if pair[0] == s] for s in valuation.states]
    places = {pair: (s, a) for s, row in enumerate(rows) for a, pair in enumerate(row)}
    shape = len(rows), max(map(len, rows))

    def table(term: Term) -> Any:
        entries = np.full(shape, Fraction(0))
        for step, entry in zip(steps, valuation.at_steps(term), strict=True):
            entries[places[step.pair]] = _fraction(entry)
        return (entries[0, 0], entries[:, 0], entries)[term.level]

    def model(name: str) -> MDP:
        outcomes: Any = [[[] for _ in range(shape[1])] for _ in rows]
        for step in (step for step in steps if step.model == name):
            s, a = places[step.pair]
            outcomes[s][a].append(
                (_fraction(step.probability), step.successor, _fraction(step.reward))
            )
        initial = list(map(_fraction, valuation.initial))
        return MDP.from_outcomes(outcomes, table(names.gamma), initial, exact=True)

    level, step = max(claim.left.level, claim.right.level), steps[point]
    return Counterexample(
        model(""),
        table(names.pi),
        _fraction(instance[Key("lam")]),
        step.state if level >= Level.STATE else None,
        _fraction(valuation.at_steps(claim.left)[point]),
        _fraction(valuation.at_steps(claim.right)[point]),
        places[step.pair][1] if level >= Level.PAIR else None,
        _fraction(step.reward) if level is Level.STEP else None,
        step.successor if level is Level.STEP else None,
        {policy: table(names.chance(policy)) for policy in scope.policies[1:]},
        {name: model(name) for name in scope.models[1:]},
        {term.content: table(term) for term in scope.free},
        tuple(map(table, _derivatives(scope.derivatives))),
    )


def _derivatives(count: int) -> Iterable[Term]:
    term: Term = names.pi
    for _ in range(count):
        term = names.grad(term)
        yield term


def _fraction(number: fmpq) -> Fraction:
    return Fraction(int(number.p), int(number.q))
