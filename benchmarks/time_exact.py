"""Exact and symbolic values, against Storm and SymPy.

Each side starts from its own finished model. Errors are exact Bellman residuals: at γ = 9/10, for
the formulas in γ.
"""

from collections.abc import Iterator
from fractions import Fraction
from typing import Any

import numpy as np
import sympy
from sympy.polys.matrices import DomainMatrix

import mvexact as mv
from benchmarks.harness import Comparison, best_time
from benchmarks.storm import StormChain

DISCOUNT = Fraction(9, 10)


def random_sparse(states: int, seed: int = 0) -> mv.MDP:
    """Five successors with probabilities in hundredths, and a reward from 0 to 9."""
    random = np.random.default_rng(seed)
    table = []
    for reward in random.integers(10, size=states).tolist():
        successors = random.choice(states, 5, replace=False).tolist()
        shares = (1 + random.multinomial(95, [0.2] * 5)).tolist()
        table.append(
            [[(Fraction(p, 100), s, reward) for p, s in zip(shares, successors, strict=True)]]
        )
    return mv.MDP.from_outcomes(table, DISCOUNT)


def chain(states: int) -> mv.MDP:
    """A walk that goes up with probability 3/5 and down otherwise, and is paid in every state."""
    table = [
        [[("3/5", min(s + 1, states - 1), s % 7), ("2/5", max(s - 1, 0), s % 7)]]
        for s in range(states)
    ]
    return mv.MDP.from_outcomes(table, DISCOUNT)


def frozen_lake() -> mv.MDP:
    return mv.from_gymnasium("FrozenLake8x8-v1", DISCOUNT, exact=True)


def uniform_chain(mdp: mv.MDP) -> tuple[Any, Any]:
    """P, without the terminated mass, and the mean rewards, under the uniform policy."""
    return mdp.transitions.sum(axis=1) / mdp.n_actions, mdp.expected_rewards.mean(axis=1)


def our_value(mdp: mv.MDP) -> Any:
    mdp.derived.clear()
    sympy.core.cache.clear_cache()
    return mv.evaluate(mdp).value


def error(mdp: mv.MDP, value: Any) -> float:
    """The residual over 1 − γ bounds the error."""
    P, rewards = uniform_chain(mdp)
    value = np.array(value, dtype=object)
    residuals = [
        reward + DISCOUNT * (row[row != 0] @ value[row != 0]) - here
        for row, reward, here in zip(P, rewards, value, strict=True)
    ]
    return float(max(map(abs, residuals)) / (1 - DISCOUNT) / max(abs(value)))


def exact_value(work: str, mdp: mv.MDP, target: float) -> Iterator[Comparison]:
    P, rewards = uniform_chain(mdp)
    seconds, value = best_time(lambda: our_value(mdp))
    storm = StormChain(P, rewards, DISCOUNT)
    storm_seconds, result = best_time(storm.check)
    errors = error(mdp, storm.fractions(result)), error(mdp, value)
    yield Comparison(work, "Storm", storm_seconds, seconds, target, *errors)

    def rational(array: Any) -> DomainMatrix:
        return DomainMatrix.from_Matrix(sympy.Matrix(array)).to_field()

    matrix, known = rational(np.eye(len(P), dtype=int) - DISCOUNT * P), rational(rewards)
    sympy_seconds, solution = best_time(lambda: matrix.lu_solve(known))
    fractions = [Fraction(entry.p, entry.q) for entry in solution.to_Matrix()]
    yield Comparison(work, "SymPy", sympy_seconds, seconds, None, error(mdp, fractions), errors[1])


def comparisons() -> Iterator[Comparison]:
    yield from exact_value("exact V, random sparse, 200 states", random_sparse(200), 50)
    yield from exact_value("exact V, 500-state chain", chain(500), 2)

    lake, gamma = frozen_lake(), sympy.Symbol("gamma")
    symbolic = lake.replace(discount=gamma)
    seconds, formulas = best_time(lambda: our_value(symbolic))
    value = [Fraction(formula.xreplace({gamma: sympy.Rational(DISCOUNT)})) for formula in formulas]
    storm = StormChain(*uniform_chain(lake), discount=None)
    storm_seconds, result = best_time(storm.check)
    errors = error(lake, storm.fractions(result, at=DISCOUNT)), error(lake, value)
    yield Comparison("V(γ), FrozenLake 8×8", "Storm", storm_seconds, seconds, 4, *errors)
