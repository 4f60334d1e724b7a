"""A discounted chain in Storm, whose exact and symbolic engines need the discount as a jump."""

from fractions import Fraction
from typing import Any

import numpy as np
import stormpy
from stormpy.datastructures import SparseMatrixBuilder
from stormpy.models import SparseDtmc, SparseModelComponents, SparseRewardModel, StateLabeling
from stormpy.numbers.developer import cln


class StormChain:
    """P may lack terminated mass. The discount is a Fraction, a float, or None for a symbol."""

    def __init__(self, P: Any, rewards: Any, discount: Fraction | float | None) -> None:
        self._states = sink = len(P)
        if discount is None:
            self._kind, self._variable = stormpy.RationalFunction, stormpy.numbers.Variable("g")
            raw = stormpy.RawPolynomial(self._variable)
            gamma = self._kind(stormpy.Polynomial(raw, cln.factorization_cache))
        else:
            self._kind = float if isinstance(discount, float) else stormpy.Rational
            gamma = self._number(discount)
        kind, one = self._kind, self._number(1)
        builder = SparseMatrixBuilder[kind](rows=sink + 1, columns=sink + 1)
        for state, row in enumerate(P):
            for successor in np.flatnonzero(row != 0).tolist():
                builder.add_next_value(state, successor, gamma * self._number(row[successor]))
            builder.add_next_value(state, sink, one - gamma * self._number(row.sum()))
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

    def check(self) -> list[Any]:
        """Storm's result in each state. Floats need rewards of 0 or more."""
        result = stormpy.model_checking(self._model, self._query)
        return [result[state] for state in range(self._states)]

    def fractions(self, result: list[Any], at: Fraction | None = None) -> list[Fraction]:
        """An exact result, or a symbolic one at this discount."""
        values = [entry.value for entry in result]
        if at is not None:
            point = {self._variable: stormpy.RationalFunctionCoefficient(str(at))}
            values = [value.evaluate(point) for value in values]
        return [Fraction(str(value)) for value in values]
