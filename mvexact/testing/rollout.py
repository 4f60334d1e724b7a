"""Recorded steps, as an advantage estimator sees them, and their true advantages and returns."""

from fractions import Fraction
from random import Random
from typing import Any, NamedTuple

import numpy as np
from hypothesis import strategies as st

from mvexact.arithmetic.systems import Array, Mask, Scalar, System, as_array, systems_in
from mvexact.errors import InvalidArgument
from mvexact.model.validation import read_count, read_flag, read_unit_interval
from mvexact.testing.draws import SEEDS, in_range
from mvexact.testing.specifications import DISCOUNTS, REWARDS
from mvexact.testing.steps import Steps, joined
from mvexact.testing.strategies import read_sizes

TRACE_DECAYS = tuple(map(Fraction, ("1/2", "1", "19/20", "1/4", "9/10", "0")))
ENDS = (*[(False, False)] * 6, *[(True, False), (False, True)] * 2, (True, True))
# Hypothesis gives an example about 8 kB of choices, so a longer rollout grows from one seed.
_DRAWN_STEPS = 64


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
    # Floats or fractions, like the arrays' entries. A union would make typed callers convert them.
    discount: Any
    trace_decay: Any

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
        return Steps(*self.checked()).advantages()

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
        return Steps(*self.checked()).n_step_returns(read_count(steps, "steps"))


def without_ends(rollout: Rollout, terminations: bool, truncations: bool) -> Rollout:
    """A checked rollout in which the episodes run on through those kinds of end."""
    terminated = rollout.terminated & (not terminations)
    truncated = rollout.truncated & (not truncations)
    is_joined = (rollout.terminated | rollout.truncated) & ~(terminated | truncated)
    next_values = joined(rollout.values, rollout.next_values, ~is_joined)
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
        The length; by default up to 12. Past 64 steps a rollout grows from a seed, holds episodes
        of any length, and shrinks only in size.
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
    numbers = system.convert(REWARDS, "rewards").tolist()
    number = st.sampled_from(numbers)
    step = st.tuples(number, number, number, st.sampled_from(ends))

    def rates(given: Any, usual: tuple[Any, ...], name: str) -> st.SearchStrategy[Scalar]:
        if isinstance(given, st.SearchStrategy):
            return given.map(lambda rate: read_unit_interval(rate, name, system))
        listed = usual if given is None else [given]
        return st.sampled_from([read_unit_interval(rate, name, system) for rate in listed])

    def grown(length: int, end_chance: float, seed: bytes) -> list[Any]:
        random = Random(seed)
        flags = [
            random.choice(ends) if random.random() < end_chance else ends[0] for _ in range(length)
        ]
        return [(*random.choices(numbers, k=3), each) for each in flags]

    short, long = lengths[: max(_DRAWN_STEPS + 1 - lengths[0], 0)], lengths[-1] > _DRAWN_STEPS
    steps = [st.lists(step, min_size=short[0], max_size=short[-1])] if short else []
    if long:
        end_chances = st.sampled_from((0, 0.005, 0.05, 1))
        steps.append(st.builds(grown, in_range(lengths), end_chances, SEEDS))
    return st.tuples(
        st.one_of(steps),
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
    next_values = joined(values, next_values, terminated | truncated)
    return Rollout(rewards, values, next_values, terminated, truncated, discount, trace_decay)
