"""Recorded steps, as an advantage estimator sees them, and their true advantages and returns."""

from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np
from hypothesis import strategies as st

from mvexact.arithmetic.systems import Array, Mask, Scalar, System, as_array, systems_in
from mvexact.errors import InvalidArgument
from mvexact.model.validation import read_count, read_flag, read_unit_interval
from mvexact.testing.specifications import DISCOUNTS, REWARDS
from mvexact.testing.strategies import read_sizes

TRACE_DECAYS = tuple(map(Fraction, ("1/2", "1", "19/20", "1/4", "9/10", "0")))
ENDS = (*[(False, False)] * 6, *[(True, False), (False, True)] * 2, (True, True))


class Rollout(NamedTuple):
    """Consecutive steps, 1-D in time, that may span several episodes.

    `next_values[t]` is the value of the state that step t reached, before any reset. The flags say
    that the episode ended with step t. If both are set, termination wins.

    >>> never = [False, False]
    >>> Rollout([1, 2], [4, 8], [8, 16], never, never, 0.5, 0.5).advantages()
    array([1.5, 2. ])
    """

    rewards: Array
    values: Array
    next_values: Array
    terminated: Mask
    truncated: Mask
    discount: Scalar
    trace_decay: Scalar

    def checked(self) -> "Rollout":
        """Validate the fields, and turn lists into arrays.

        Returns
        -------
        Rollout
            Of floats, unless the rewards are fractions.
        """
        system = System.EXACT if systems_in(self.rewards) == {System.EXACT} else System.FLOAT
        columns = [
            system.convert(as_array(self[k], name), name) for k, name in enumerate(self._fields[:5])
        ]
        shapes = [column.shape for column in columns]
        if len(set(shapes)) > 1 or len(shapes[0]) != 1 or not len(columns[0]):
            raise InvalidArgument(
                f"the rollout's arrays have shapes {shapes}; give each one entry for each step."
            )
        rewards, values, next_values, terminated, truncated = columns
        rates = (read_unit_interval(self[k], self._fields[k], system) for k in (5, 6))
        return Rollout(rewards, values, next_values, terminated != 0, truncated != 0, *rates)

    def advantages(self) -> Array:
        """GAE: Σ_k (γℓ)ᵏ δ_{t+k} up to the end of the episode or of the rollout.

        Returns
        -------
        ndarray
            (T,).
        """
        rollout = self.checked()
        sums = rollout._targets() - rollout.values
        for t in rollout._continuing()[::-1]:
            sums[t] += rollout.discount * rollout.trace_decay * sums[t + 1]
        return np.asarray(sums)

    def lambda_returns(self) -> Array:
        """The advantages plus the values.

        Returns
        -------
        ndarray
            (T,).
        """
        return np.asarray(self.advantages() + self.checked().values)

    def n_step_returns(self, steps: int) -> Array:
        """Up to n discounted rewards, and then the next value unless that step terminated.

        Parameters
        ----------
        steps : int
            n. The sum is shorter where the episode or the rollout ends first.

        Returns
        -------
        ndarray
            (T,).
        """
        rollout = self.checked()
        returns, within = rollout._targets(), rollout._continuing()
        for _ in range(min(read_count(steps, "steps"), len(returns)) - 1):
            returns[within] = rollout.rewards[within] + rollout.discount * returns[within + 1]
        return returns

    def _targets(self) -> Array:
        return np.asarray(self.rewards + self.discount * self.next_values * ~self.terminated)

    def _continuing(self) -> Array:
        """The steps that the next one follows in the same episode."""
        return np.flatnonzero(~(self.terminated | self.truncated)[:-1])


def without_ends(rollout: Rollout, terminations: bool, truncations: bool) -> Rollout:
    """A checked rollout in which the episodes run on through those kinds of end."""
    terminated = rollout.terminated & (not terminations)
    truncated = rollout.truncated & (not truncations)
    joined = np.flatnonzero(
        (rollout.terminated | rollout.truncated)[:-1] & ~(terminated | truncated)[:-1]
    )
    next_values = rollout.next_values.copy()
    next_values[joined] = rollout.values[joined + 1]
    return rollout._replace(next_values=next_values, terminated=terminated, truncated=truncated)


def rollouts(
    *,
    min_steps: int = 1,
    max_steps: int | None = None,
    discount: Scalar | st.SearchStrategy[Scalar] | None = None,
    trace_decay: Scalar | st.SearchStrategy[Scalar] | None = None,
    termination: bool = True,
    truncation: bool = True,
    exact: bool = False,
) -> st.SearchStrategy[Rollout]:
    """A strategy for consecutive steps that may span several episodes.

    Parameters
    ----------
    min_steps, max_steps : int
        The length; by default up to 12.
    discount, trace_decay : number or strategy, optional
        By default, simple fractions from 0 to 1.
    termination, truncation : bool
        Whether episodes may end in that way.
    exact : bool
        Whether the numbers are fractions, and not floats.

    Returns
    -------
    strategy of Rollout
        Within an episode, `next_values[t]` is `values[t + 1]`. Examples shrink towards one step of
        zeros that ends nothing, at discount and trace decay 1/2.
    """
    system = System.EXACT if read_flag(exact, "exact") else System.FLOAT
    termination = read_flag(termination, "termination")
    truncation = read_flag(truncation, "truncation")
    lengths = read_sizes(min_steps, max_steps, "steps", 12)
    ends = [(end and termination, cut and truncation) for end, cut in ENDS]
    number = st.sampled_from(REWARDS)
    step = st.tuples(number, number, number, st.sampled_from(ends))

    def rates(given: Any, usual: tuple[Any, ...], name: str) -> st.SearchStrategy[Scalar]:
        if isinstance(given, st.SearchStrategy):
            return given.map(lambda rate: read_unit_interval(rate, name, system))
        listed = usual if given is None else [given]
        return st.sampled_from([read_unit_interval(rate, name, system) for rate in listed])

    return st.tuples(
        st.lists(step, min_size=lengths[0], max_size=lengths[-1]),
        rates(discount, (*DISCOUNTS, 1), "discount"),
        rates(trace_decay, TRACE_DECAYS, "trace_decay"),
    ).map(lambda drawn: rollout_from(system, *drawn))


def rollout_from(
    system: System, steps: list[Any], discount: Scalar, trace_decay: Scalar
) -> Rollout:
    """From steps of (reward, value, next value if the episode ends, (terminated, truncated))."""
    *numbers, flags = zip(*steps, strict=True)
    rewards, values, next_values = system.convert(numbers, "rollout")
    terminated, truncated = np.array(flags, dtype=bool).T.copy()
    rollout = Rollout(rewards, values, next_values, terminated, truncated, discount, trace_decay)
    within = rollout._continuing()
    next_values[within] = values[within + 1]
    return rollout
