"""Our models in Storm, whose exact and symbolic engines need a discount as a jump."""

from collections.abc import Callable, Iterator
from fractions import Fraction
from itertools import pairwise
from typing import Any

import numpy as np
import stormpy
from stormpy.datastructures import SparseMatrixBuilder
from stormpy.models import (
    SparseDtmc,
    SparseMdp,
    SparseModelComponents,
    SparseRewardModel,
    StateLabeling,
)
from stormpy.numbers.developer import cln


def _rows(P: Any) -> Iterator[tuple[Any, Any]]:
    """Each row's successors, ascending, and their probabilities."""
    if isinstance(P, np.ndarray):
        return ((np.flatnonzero(row != 0), row[row != 0]) for row in P)
    P = P.tocsr(copy=True)
    P.sum_duplicates()
    return ((P.indices[first:last], P.data[first:last]) for first, last in pairwise(P.indptr))


class StormChain:
    """P is dense or SciPy sparse, and may lack terminated mass.

    The discount is a Fraction, a float, or None for a symbol.
    """

    def __init__(self, P: Any, rewards: Any, discount: Fraction | float | None) -> None:
        self._states = sink = P.shape[0]
        if discount is None:
            self._kind, self._variable = stormpy.RationalFunction, stormpy.numbers.Variable("g")
            raw = stormpy.RawPolynomial(self._variable)
            gamma = self._kind(stormpy.Polynomial(raw, cln.factorization_cache))
        else:
            self._kind = float if isinstance(discount, float) else stormpy.Rational
            gamma = self._number(discount)
        kind, one = self._kind, self._number(1)
        builder = SparseMatrixBuilder[kind](rows=sink + 1, columns=sink + 1)
        for state, (successors, masses) in enumerate(_rows(P)):
            for successor, mass in zip(successors.tolist(), masses.tolist(), strict=True):
                builder.add_next_value(state, successor, gamma * self._number(mass))
            builder.add_next_value(state, sink, one - gamma * self._number(masses.sum()))
        builder.add_next_value(sink, sink, one)
        labels = StateLabeling(sink + 1)
        for label, state in (("init", 0), ("stop", sink)):
            labels.add_label(label)
            labels.add_label_to_state(label, state)
        paid = SparseRewardModel[kind](
            optional_state_reward_vector=[self._number(reward) for reward in (*rewards, 0)]
        )
        self._model = SparseDtmc[kind](
            SparseModelComponents[kind](
                transition_matrix=builder.build(), state_labeling=labels, reward_models={"r": paid}
            )
        )
        self._query = stormpy.parse_property('R=? [F "stop"]')

    def _number(self, value: Any) -> Any:
        if self._kind is float:
            return float(value)
        if self._kind is stormpy.Rational:
            return stormpy.Rational(str(Fraction(value)))
        coefficient = stormpy.RationalFunctionCoefficient(str(Fraction(value)))
        return self._kind(stormpy.Polynomial(coefficient))

    def check(self) -> Any:
        """Storm's own work. Floats need rewards of 0 or more."""
        return stormpy.model_checking(self._model, self._query)

    def entries(self, result: Any) -> list[Any]:
        """The result in each state."""
        return [result[state] for state in range(self._states)]

    def fractions(self, result: Any, at: Fraction | None = None) -> list[Fraction]:
        """An exact result, or a symbolic one at this discount."""
        if at is None:
            values = [entry.value for entry in self.entries(result)]
        else:
            point = {self._variable: stormpy.RationalFunctionCoefficient(str(at))}
            values = [entry.evaluate(point) for entry in self.entries(result)]
        return [Fraction(str(value)) for value in values]


def long_run_query(mdp: Any) -> Callable[[], float]:
    """Storm's work for the best average reward, from state 0 of a model that never terminates."""
    builder = SparseMatrixBuilder[float](force_dimensions=False, has_custom_row_grouping=True)
    for row, (successors, masses) in enumerate(_rows(mdp.transitions)):
        if row % mdp.n_actions == 0:
            builder.new_row_group(row)
        for successor, mass in zip(successors.tolist(), masses.tolist(), strict=True):
            builder.add_next_value(row, successor, mass)
    labels = StateLabeling(mdp.n_states)
    labels.add_label("init")
    labels.add_label_to_state("init", 0)
    paid = SparseRewardModel[float](
        optional_state_action_reward_vector=mdp.expected_rewards.ravel().tolist()
    )
    model = SparseMdp[float](
        SparseModelComponents[float](
            transition_matrix=builder.build(), state_labeling=labels, reward_models={"r": paid}
        )
    )
    query = stormpy.parse_property("Rmax=? [LRA]")
    return lambda: stormpy.model_checking(model, query)[0]
