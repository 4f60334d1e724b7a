"""Policies that depend on the time step."""

from copy import deepcopy
from typing import Any

import numpy as np

from mvexact.arithmetic.systems import Array, System, as_array, frozen
from mvexact.errors import InvalidPolicy
from mvexact.model.mdp import MDP
from mvexact.model.policies import read_policy
from mvexact.model.validation import masked_entries, reported_as


class TimeVaryingPolicy:
    """One decision rule for each of the time steps 0 to H − 1.

    `len(policy)` is H, and `policy[t]` is the rule of step t, which is a policy like any other.

    Parameters
    ----------
    probabilities : array_like or list of policies
        (H, S, A) probabilities, (H, S) positions in `mdp.actions`, or a list of H policies in any
        form that `evaluate` takes.

    Examples
    --------
    >>> mdp = MDP([[[1], [1]]], [[0, 1]], discount=1)
    >>> TimeVaryingPolicy([[0], [1]]).action_probabilities(mdp).tolist()
    [[[1.0, 0.0]], [[0.0, 1.0]]]
    """

    def __init__(self, probabilities: Any) -> None:
        self._rules: Any
        if isinstance(probabilities, TimeVaryingPolicy):
            self._rules = probabilities._rules
        elif isinstance(probabilities, list | tuple):
            self._rules = deepcopy(probabilities)
        else:
            with reported_as(InvalidPolicy):
                masked_entries(probabilities, "probabilities")
                array = as_array(probabilities, "probabilities")
            if array.ndim not in (2, 3):
                raise InvalidPolicy(
                    f"probabilities has shape {array.shape}; give (H, S, A) probabilities, "
                    "(H, S) action positions, or a list of H policies."
                )
            self._rules = frozen(array.copy())
        if not len(self):
            raise InvalidPolicy("probabilities is empty; give a policy for each time step.")

    def __len__(self) -> int:
        return len(self._rules)

    def __getitem__(self, time: int) -> Any:
        return self._rules[time]

    def rule(self, mdp: MDP, time: int, system: System | None = None) -> Array:
        """The checked probabilities of one step.

        Parameters
        ----------
        mdp : MDP
            The model.
        time : int
            From 0 to H − 1.
        system : System, optional
            The numbers to give them in; by default the model's.

        Returns
        -------
        ndarray
            (S, A).
        """
        try:
            return read_policy(mdp, self[time], system)
        except InvalidPolicy as error:
            raise InvalidPolicy(f"at time {time}, {error}") from None

    def action_probabilities(self, mdp: MDP) -> Array:
        """π_t(a|s) on a model.

        Parameters
        ----------
        mdp : MDP
            The model.

        Returns
        -------
        ndarray
            (H, S, A), in the model's numbers.
        """
        return frozen(np.array([self.rule(mdp, time) for time in range(len(self))]))

    def __repr__(self) -> str:
        return f"<TimeVaryingPolicy: {len(self):,} steps>"
