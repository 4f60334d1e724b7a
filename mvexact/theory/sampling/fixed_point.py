"""The critic's fixed point in working numbers."""

from typing import Any

import numpy as np

from mvexact.arithmetic.numbers import Working
from mvexact.arithmetic.systems import Array
from mvexact.core.evaluation import Evaluation
from mvexact.core.formulas import Formulas
from mvexact.solvers.approximation.fixed_points import fixed_point
from mvexact.solvers.approximation.off_policy import Algorithm
from mvexact.solvers.approximation.problems import Basis, Problem, read_problem
from mvexact.solvers.approximation.targets import Rewards, Target


class FixedPoint:
    """What `td_fixed_point` would round. It refuses the same features."""

    def __init__(
        self,
        evaluation: Evaluation,
        features: Any,
        behaviour: Array | None = None,
        least_norm: bool = False,
    ) -> None:
        inputs = read_problem(evaluation, features, None)[1]
        if behaviour is not None:
            inputs = inputs._replace(algorithm=Algorithm("td", behaviour, trace_decay=0))
        self._problem = Problem(evaluation, *inputs)
        self._span = self._problem.span(least_norm)
        self._target = Target("transformed_value", evaluation.risk_aversion)

    def coefficients(self, formulas: Formulas) -> Working:
        """ω*."""
        coordinates, basis = self._solve(formulas)
        return basis.coefficients(coordinates)[0]

    def values(self, formulas: Formulas) -> Working:
        """Φω*, with 0 at the hidden state."""
        coordinates, basis = self._solve(formulas)
        return (coordinates @ basis.vectors)[0]

    def axes(self) -> Array | None:
        """(K, K): the identity, but with the features' span in the rows of the independent ones.

        It is None if all are independent.
        """
        if self._span.mixtures is None:
            return None
        axes = np.eye(self._span.mixtures.shape[1], dtype=self._span.mixtures.dtype)
        axes[self._span.pivots] = self._span.mixtures
        return axes

    def _solve(self, formulas: Formulas) -> tuple[Working, Basis]:
        space = self._problem.space_of(formulas)
        coordinates = fixed_point(self._span, 0, space, Rewards(space, self._target))
        return coordinates, self._span.basis(space)
