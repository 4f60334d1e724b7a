"""Policies that depend on the time step."""

from collections.abc import Callable
from copy import deepcopy
from typing import Any

import numpy as np

from mvexact.arithmetic.narrow_floats import NarrowNumbers
from mvexact.arithmetic.systems import Array, System, as_array, frozen, has_symbols
from mvexact.errors import InvalidPolicy
from mvexact.lazy import lazy
from mvexact.model.mdp import MDP
from mvexact.model.policies import NonStationaryPolicy, read_policy, read_policy_and_precision
from mvexact.model.validation import reported_as


class TimeVaryingPolicy(NonStationaryPolicy):
    """One decision rule for each of the time steps 0 to H − 1.

    `len(policy)` is H, and `policy[t]` is the rule of step t, which is a policy like any other.
    In a result's `policy`, each rule is (S, A) probabilities.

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
            self._rules = probabilities
        elif isinstance(probabilities, list | tuple):
            self._rules = deepcopy(probabilities)
        elif np.ma.is_masked(probabilities) and probabilities.ndim == 3:
            self._rules = probabilities.copy()  # only a model can say what may be masked
        else:
            with reported_as(InvalidPolicy):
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

    @property
    def probabilities(self) -> Array:
        """All the rules in one array; of a result's policy, (H, S, A)."""
        return frozen(np.array([self[time] for time in range(len(self))]))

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
        return _read_rule(mdp, self, time, system or mdp.system)[0]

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


class TimeVaryingActions(TimeVaryingPolicy):
    """A deterministic one, held as action positions, which may be found only when first needed."""

    def __init__(
        self, mdp: MDP, horizon: int, first: Array, find: Callable[[], Array], system: System
    ) -> None:
        """`first` has the (S,) positions at time 0, and `find` gives those of all times."""
        self._mdp, self._horizon, self._system = mdp, horizon, system
        self._first, self._find = first, find

    @staticmethod
    def of(mdp: MDP, positions: Array, system: System | None = None) -> "TimeVaryingActions":
        return TimeVaryingActions(
            mdp, len(positions), positions[0], lambda: positions, system or mdp.system
        )

    @lazy
    def positions(self) -> Array:
        """(H, S): where each action stands in `mdp.actions`."""
        return frozen(self._find())

    def chosen(self, time: int) -> Array:
        """(S, A): True at the action of each state."""
        positions = self._first if time == 0 else self.positions[time]
        return np.asarray(positions[..., None] == np.arange(self._mdp.n_actions))

    def __len__(self) -> int:
        return self._horizon

    def __getitem__(self, time: int) -> Array:
        return frozen(self._system.convert(self.chosen(time), "policy"))

    def __reduce__(self) -> tuple[Any, ...]:
        return TimeVaryingActions.of, (self._mdp, self.positions, self._system)


def read_time_varying(
    mdp: MDP, policy: TimeVaryingPolicy, system: System
) -> tuple[TimeVaryingPolicy, System, NarrowNumbers | None]:
    """With each rule checked and (S, A); its numbers, which symbols in a rule make symbolic; and
    which probabilities were given as float32."""
    rules: list[Array] = []
    singles: list[Array] = []
    for time in range(len(policy)):
        rule, narrow = _read_rule(mdp, policy, time, system)
        if system is not System.SYMBOLIC and rule.dtype == object and has_symbols(rule):
            return read_time_varying(mdp, policy, System.SYMBOLIC)
        played = rule != 0
        is_deterministic = np.count_nonzero(played) == len(rule)
        rules.append(as_positions(played.argmax(axis=1), mdp) if is_deterministic else rule)
        if narrow and narrow.kind is np.float32 and not is_deterministic:
            singles.append(rule[narrow.among(rule)])
    if all(rule.ndim == 1 for rule in rules):
        return TimeVaryingActions.of(mdp, np.array(rules), system), system, None
    whole = [read_policy(mdp, rule, system) if rule.ndim == 1 else rule for rule in rules]
    narrow = NarrowNumbers(np.float32, np.unique(np.concatenate(singles))) if singles else None
    return TimeVaryingPolicy(np.array(whole)), system, narrow


def _read_rule(
    mdp: MDP, policy: TimeVaryingPolicy, time: int, system: System
) -> tuple[Array, NarrowNumbers | None]:
    try:
        return read_policy_and_precision(mdp, policy[time], system)
    except InvalidPolicy as error:
        raise InvalidPolicy(f"at time {time}, {error}") from None


def as_positions(actions: Array, mdp: MDP) -> Array:
    """In the smallest type that holds them, since there is one for each state and time."""
    return actions.astype(np.min_scalar_type(mdp.n_actions))
