"""How far a quantile's inputs may be from the numbers that were meant."""

from typing import Any

import numpy as np

from mvexact.arithmetic.systems import Floats, System, rounding_in
from mvexact.core.evaluation import Evaluation
from mvexact.linalg.dependence import DOUBLE_ROUNDING, ROUNDINGS

_KNOWN_COMPLEMENT = 2.0**-10
"""Near 1, float32's rounding is not allowed to blur 1 − x by more than this share."""


class InputRounding:
    """Each input's rounding, as a share of it. An exact model has none."""

    def __init__(self, result: Evaluation, level: Any) -> None:
        chain, self.is_rounded = result.certify.formulas.chain, result.system is System.FLOAT
        process, table = chain.process, chain.process.table
        policy = self._of(chain.stored_policy).ravel().repeat(table.counts)
        drawn = chain.played.ravel().repeat(table.counts)
        self.steps = np.maximum(policy, self._of(table.probability))[drawn]
        """For each of the chain's `steps`."""
        self.start = self._of(process.initial_weights)
        self.discount = float(self._of(result.mdp.discount))
        self.level = float(self._of(result.system.scalar(level, "level"), type(level)))
        self.largest = float(max(self.steps.max(), self.start.max(), self.discount, self.level))

    def _of(self, stored: Any, given_as: type = float) -> Floats:
        if not self.is_rounded:
            return np.zeros(np.shape(stored))
        values = np.asarray(stored, dtype=float)
        unit = 2.0**-24 if given_as is np.float32 else rounding_in(values.ravel())
        own = np.minimum(2 * unit, np.abs(1 - values) * _KNOWN_COMPLEMENT)
        # Computed as 1 − x, a number is a whole multiple of the rounding of x, and inherits it.
        is_complement = (values % unit == 0) & (values > ROUNDINGS * unit) & (values < 0.5)
        inherited = unit / np.where(is_complement, values, np.inf)
        return np.asarray(np.maximum(own, ROUNDINGS * DOUBLE_ROUNDING) + inherited)
