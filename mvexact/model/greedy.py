"""ε-greedy policies."""

from copy import deepcopy
from typing import Any

import numpy as np

from mvexact.arithmetic.systems import (
    Array,
    System,
    as_array,
    frozen,
    has_symbols,
    masked_entries,
    show,
)
from mvexact.errors import InvalidPolicy
from mvexact.model.docstrings import documented
from mvexact.model.labelled import by_label, holds_pandas
from mvexact.model.mdp import MDP
from mvexact.model.policies import ParametricPolicy
from mvexact.model.validation import read_choice, read_unit_interval, reported_as


class EpsilonGreedyPolicy(ParametricPolicy):
    """ε spread evenly over the available actions, and 1 − ε on the best of them.

    Parameters
    ----------
    action_values : array_like
        (S, A). Those of unavailable actions are never read. A DataFrame is matched by its labels.
    epsilon : number
        ε, from 0 to 1. It may be a SymPy symbol.
    ties : {"first", "share"}
        Whether the first of the best actions takes the 1 − ε, or they share it.

    Examples
    --------
    >>> mdp = MDP([[[1], [1]]], [[0, 1]], discount="1/2")
    >>> EpsilonGreedyPolicy([[3, 5]], 0.1).action_probabilities(mdp).tolist()
    [[Fraction(1, 20), Fraction(19, 20)]]
    """

    def __init__(self, action_values: Any, epsilon: Any, *, ties: str = "first") -> None:
        with reported_as(InvalidPolicy):
            self.action_values = frozen(
                as_array(action_values, "action_values", drops_mask=True).copy()
            )
            self._labelled = deepcopy(action_values) if holds_pandas(action_values) else None
            self._masked = masked_entries(action_values, "action_values", False).copy()
            self.ties = read_choice(ties, "ties", ["first", "share"])
            self.epsilon = epsilon
            self._epsilon_in(System.EXACT)
        if has_symbols(self.action_values):
            raise InvalidPolicy("action_values has symbols, which have no order; give numbers.")

    def _epsilon_in(self, system: System) -> tuple[Any, System]:
        system = System.SYMBOLIC if has_symbols(self.epsilon) else system
        return read_unit_interval(self.epsilon, "epsilon", system), system

    @documented
    def action_probabilities(self, mdp: MDP) -> Array:
        """π(a|s) on a model.

        Parameters
        ----------
        $mdp

        Returns
        -------
        ndarray
            (S, A), in the model's numbers.
        """
        epsilon, system = self._epsilon_in(mdp.system)
        with reported_as(InvalidPolicy):
            greedy = self._greedy(mdp)
        anywhere, best = (
            system.convert(chosen, "policy") / chosen.sum(axis=1, keepdims=True)
            for chosen in (mdp.available, greedy)
        )
        return np.asarray(anywhere * epsilon + best * (1 - epsilon))

    def _greedy(self, mdp: MDP) -> Array:
        values, available = self.action_values, mdp.available
        if self._labelled is not None:
            values = np.array(by_label(self._labelled, "action_values", mdp.states, mdp.actions))
        if values.shape != available.shape:
            raise InvalidPolicy(
                f"action_values has shape {values.shape}; the model needs {available.shape}."
            )
        own_system = System.FLOAT if values.dtype.kind == "f" else System.EXACT
        masked_entries(np.ma.array(values, mask=self._masked), "action_values", mdp.given_available)
        values = own_system.convert(
            np.where(mdp.given_available, values, 0), "action_values", literal=True
        )
        best = available & (values == np.where(available, values, values.min()).max(1)[:, None])
        return np.asarray(best if self.ties == "share" else best & (best.cumsum(axis=1) == 1))

    def __repr__(self) -> str:
        return f"<EpsilonGreedyPolicy: epsilon={show(self.epsilon)}, ties={self.ties!r}>"
