"""The search for a small rational model on which a claim fails.

It computes with the evaluator, and shares nothing with the normal forms. One action is enough: a
policy only mixes outcomes, and termination is a state that stays and pays 0.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction
from random import Random
from typing import Any, NamedTuple

import numpy as np

from mvexact.arithmetic.systems import Array, show
from mvexact.core.chain import PolicyChain
from mvexact.core.formulas import Formulas
from mvexact.core.process import Process
from mvexact.model.mdp import MDP
from mvexact.model.policies import read_policy
from mvexact.symbolic.terms import ARITHMETIC, RELATIONS, Claim, Term

MODELS_BY_SIZE = {1: 150, 2: 450, 3: 300, 4: 100}

_ATTRIBUTES = {
    "V": "value",
    "M": "second_moment_value",
    "W": "volatility_value",
    "Vlam": "transformed_value",
    "J": "mean_reward",
    "nu2": "volatility",
    "eta": "objective",
    "sigma2": "total_return_variance",
}


def _fractions(text: str) -> tuple[Fraction, ...]:
    return tuple(map(Fraction, text.split()))


# Simplest first: shrinking moves left.
_DISCOUNTS = _fractions("1/2 0 1/3 3/4 9/10 1/10 99/100 1/100 999999/1000000")
_RISK_AVERSIONS = _fractions("0 1 2 1/2 10 1/10 1000 1/1000 1000000")
_REWARDS = _fractions("0 1 -1 2 -2 3 1/2 -1/2")
_SCALES = _fractions("1 10 1/10 1000 1/1000 1000000")
_WEIGHTS = 1, 2, 3, 9, 99, 9999


@dataclass(frozen=True, eq=False)
class Counterexample:
    """The two sides' values under `evaluate(mdp, policy, risk_aversion)`.

    `state` is where a claim about vectors fails, and None for a claim about numbers.
    """

    mdp: MDP
    policy: Array
    risk_aversion: Fraction
    state: int | None
    left: Fraction
    right: Fraction

    def __repr__(self) -> str:
        where = "" if self.state is None else f" in state {self.state}"
        return (
            f"mdp = {self.mdp.code()}\nWith its only policy and lam = {self.risk_aversion}, the "
            f"left side is {show(self.left)}{where} and the right side is {show(self.right)}."
        )


def sides(claim: Claim, mdp: MDP, policy: Array, risk_aversion: Fraction) -> tuple[Array, Array]:
    """Both sides in each state of an exact model. Raises ZeroDivisionError if one is undefined."""
    process = Process.of(mdp)
    formulas, numbers = Formulas(PolicyChain(process, policy)), process.numbers
    constants = {"gamma": mdp.discount, "lam": risk_aversion, "Rmax": max(abs(mdp.table.reward))}

    def compute(term: Term, reward: Any = None) -> Any:
        kind, content = term.kind, term.content
        if kind == "name" and content in _ATTRIBUTES:
            working = getattr(formulas, _ATTRIBUTES[content])
            return working(risk_aversion) if callable(working) else working
        if not term.operands:
            return reward if term.has_reward else numbers.lift(constants.get(content, content))
        if kind in ("value", "mean"):
            values = formulas.value_of(
                process.expect(
                    lambda step: compute(term.operands[0], step.reward) + 0 * step.reward
                )
            )
            return values if kind == "value" else formulas.mean_from(values)
        operands = [compute(operand, reward) for operand in term.operands]
        if kind == "**":
            return operands[0] ** content
        return abs(operands[0]) if kind == "abs" else ARITHMETIC[kind](*operands)

    left, right = (
        np.broadcast_to(numbers.export(compute(side)), process.size)[: mdp.n_states]
        for side in (claim.left, claim.right)
    )
    return left, right


class _WeightedOutcome(NamedTuple):
    state: int
    weight: int
    next_state: int
    reward: Fraction


class _Case(NamedTuple):
    """A model and a risk aversion, in parts that can be simplified one at a time."""

    discount: Fraction
    risk_aversion: Fraction
    scale: Fraction
    starts: tuple[int, ...]
    """Each state's weight in the initial distribution."""
    outcomes: tuple[_WeightedOutcome, ...]

    def model(self) -> MDP:
        table = []
        for state in range(len(self.starts)):
            own = [outcome for outcome in self.outcomes if outcome.state == state]
            total = sum(outcome.weight for outcome in own)
            table.append([[(Fraction(w, total), to, self.scale * r) for _, w, to, r in own]])
        initial = [Fraction(weight, sum(self.starts)) for weight in self.starts]
        return MDP.from_outcomes(table, self.discount, initial, exact=True)

    def is_model(self) -> bool:
        return any(self.starts) and len({each.state for each in self.outcomes}) == len(self.starts)

    def simpler(self) -> Iterator["_Case"]:
        starts, outcomes = self.starts, self.outcomes
        for gone in range(len(starts)):
            kept = tuple(
                _WeightedOutcome(state - (state > gone), weight, max(to - (to >= gone), 0), reward)
                for state, weight, to, reward in outcomes
                if state != gone
            )
            yield self._replace(starts=starts[:gone] + starts[gone + 1 :], outcomes=kept)
        for index, outcome in enumerate(outcomes):
            changed = _each_simpler(outcome, weight=_WEIGHTS, reward=_REWARDS, next_state=range(4))
            for middle in [(), *((each,) for each in changed)]:
                yield self._replace(outcomes=outcomes[:index] + middle + outcomes[index + 1 :])
        for index, weight in enumerate(starts):
            for less in (each for each in (0, *_WEIGHTS) if each < weight):
                yield self._replace(starts=(*starts[:index], less, *starts[index + 1 :]))
        yield from _each_simpler(
            self, discount=_DISCOUNTS, risk_aversion=_RISK_AVERSIONS, scale=_SCALES
        )


def _each_simpler(record: Any, **choices: Any) -> Iterator[Any]:
    for field, options in choices.items():
        for option in options[: options.index(getattr(record, field))]:
            yield record._replace(**{field: option})


def _random_case(random: Random, states: int) -> _Case:
    def pick(options: tuple[Any, ...]) -> Any:
        """Half the time from the simple end, where inequalities tend to be tight."""
        return random.choice(options[:3] if random.random() < 0.5 else options)

    outcomes = tuple(
        _WeightedOutcome(
            state, pick(_WEIGHTS), random.choice([state, *range(states)]), pick(_REWARDS)
        )
        for state in range(states)
        for _ in range(random.choice([1, 1, 2, 3]))
    )
    starts = pick(_WEIGHTS), *(pick((0, *_WEIGHTS)) for _ in range(states - 1))
    return _Case(random.choice(_DISCOUNTS), pick(_RISK_AVERSIONS), pick(_SCALES), starts, outcomes)


def _failure(claim: Claim, case: _Case) -> Counterexample | None:
    mdp = case.model()
    policy = read_policy(mdp, None)
    try:
        lefts, rights = sides(claim, mdp, policy, case.risk_aversion)
    except ZeroDivisionError:
        return None
    is_vector = claim.left.is_vector or claim.right.is_vector
    for state, (left, right) in enumerate(zip(lefts, rights, strict=True)):
        if not RELATIONS[claim.relation](left, right):
            where = state if is_vector else None
            return Counterexample(mdp, policy, case.risk_aversion, where, left, right)
    return None


def search(claim: Claim, seed: int) -> Counterexample | None:
    """Try ever larger models, and shrink the first failure until nothing simpler fails."""
    random = Random(seed)
    cases = (_random_case(random, n) for n, count in MODELS_BY_SIZE.items() for _ in range(count))
    found = None
    while True:
        for case in filter(_Case.is_model, cases):
            if failure := _failure(claim, case):
                found, cases = failure, (each for each in case.simpler())
                break
        else:
            return found
