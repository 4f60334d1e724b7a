"""The default rollouts: every short pattern of flags, then random and long ones."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import cycle, islice, product

import numpy as np
from numpy.random import Generator

from mvexact.arithmetic.systems import Array, Floats, Mask
from mvexact.testing.steps import joined
from mvexact.testing.targets.rollout_truth import OFF_POLICY
from mvexact.testing.trials import Arguments

LONGEST = 4096
DISCOUNTS = (0.5, 0.75, 0.9, 0.99)
STEP_COUNTS = (1, 2, 3, 5, 20)
SIZES = (1, 1, 30, 1, 1e3, 1e-3, 1e5)
_LARGEST_RATIO = 20_000

# There are few lengths, since JAX compiles a function again for each.
_PATTERN_STEPS, _SHORT, _LONG = 4, (1, 2, 3, 7, 12, 24, 4), (70, 300, 1100)
_TRACE_DECAYS = (0.5, 0.25, 0.8, 0.95)
# The discount, trace decay, chance of an end at each step, and n of the long rollouts.
_LONG_KINDS = ((0.99, 0.95, 0, 3), (0.9, 0.8, 0.002, 40), (0.999, 1.0, 0, 5), (1.0, 0.99, 0.05, 2))


@dataclass(frozen=True)
class RolloutKind:
    """The arguments that a function takes, and the rollouts that it handles."""

    is_batched: bool
    discount_per_step: bool
    termination: bool
    truncation: bool
    max_steps: int
    quantity: str
    fixed: dict[str, float]
    """The discount, trace decay or n, if the function has it built in."""

    @property
    def has_state_values(self) -> bool:
        """Retrace's are Q(s, a), which differs from the mean of Q that the step before sees."""
        return self.quantity != "retrace"

    def consistent(self, case: Arguments) -> Arguments:
        """With each next state value within an episode equal to the following value."""
        if not self.has_state_values:
            return case
        ended = case["terminated"] | case["truncated"]
        return case | {"next_values": joined(case["values"], case["next_values"], ended)}

    def short_cases(self, random: Generator, examples: int) -> Iterator[Arguments]:
        ends = list(product({False, self.termination}, {False, self.truncation}))
        for length in range(1, min(_PATTERN_STEPS, self.max_steps) + 1):
            for pattern in product(ends, repeat=length):
                shape = self._shape(length, 2)
                flags = self._flags(random, shape, 0.3)
                flags.reshape(2, length, -1)[..., 0] = np.transpose(pattern)
                rates = random.choice(DISCOUNTS), random.choice(_TRACE_DECAYS)
                count = int(random.integers(1, length + 2))
                yield self._case(random, flags, *rates, count, random.normal(0, 3, shape), 1)
        corners = cycle(product((None, 1.0, None, 0.0), (None, 0.0, 1.0, None)))
        for index, (discount, decay) in enumerate(islice(corners, examples)):
            length = min(_SHORT[index % len(_SHORT)], self.max_steps)
            shape, size = self._shape(length, 1 + index % 3), random.choice(SIZES)
            flags = self._flags(random, shape, random.choice([0, 0.1, 0.3]))
            discount = random.choice(DISCOUNTS) if discount is None else discount
            decay = random.choice(_TRACE_DECAYS) if decay is None else decay
            rewards, count = draw_rewards(random, shape, size, index), random.choice(STEP_COUNTS)
            size = 1 if rewards.dtype != float else size
            case = self._case(random, flags, discount, decay, count, rewards, size)
            if "ratios" in case and index % 9 == 8:  # an action that the behaviour hardly takes
                case["ratios"].flat[random.integers(rewards.size)] = _LARGEST_RATIO
            yield case

    def long_lengths(self) -> list[int]:
        lengths = [length for length in _LONG if length < self.max_steps]
        return [*lengths, self.max_steps] if self.max_steps > max(_SHORT) else []

    def long_cases(self, random: Generator, length: int) -> Iterator[Arguments]:
        for discount, decay, end_chance, count in _LONG_KINDS:
            shape = self._shape(length, 2)
            flags, rewards = self._flags(random, shape, end_chance), random.normal(1, 3, shape)
            yield self._case(random, flags, discount, decay, count, rewards, 1)

    def _shape(self, length: int, width: int) -> tuple[int, ...]:
        return (length, width) if self.is_batched else (length,)

    def _flags(self, random: Generator, shape: tuple[int, ...], chance: float) -> Mask:
        allowed = np.reshape([self.termination, self.truncation], (2,) + (1,) * len(shape))
        return np.asarray((random.random((2, *shape)) < chance / 2) & allowed)

    def _case(
        self,
        random: Generator,
        flags: Mask,
        discount: float,
        trace_decay: float,
        count: int,
        rewards: Array,
        size: float,
    ) -> Arguments:
        shape = rewards.shape
        values, next_values = random.normal(0, 3 * size, (2, *shape))
        case: Arguments = {"rewards": rewards, "values": values, "next_values": next_values}
        if self.quantity in OFF_POLICY:
            case["ratios"] = _ratios(random, shape)
        case |= {"terminated": flags[0], "truncated": flags[1], "discount": float(discount)}
        if self.discount_per_step:
            # The longer the rollout, the nearer they stay, so that long sums are not cut short.
            case["discount"] = discount * random.uniform(1 - 2 / (3 + shape[0]), 1, shape)
            if discount in (0, 1):
                case["discount"] = np.where(random.random(shape) < 0.5, discount, 0.9)
        if self.quantity == "n_step_return":
            return self.consistent(case | {"steps": int(count)} | self.fixed)
        return self.consistent(case | {"trace_decay": float(trace_decay)} | self.fixed)


def draw_rewards(random: Generator, shape: tuple[int, ...], size: float, index: int) -> Array:
    """In turn: integers, sparse rewards, and three kinds of many-digit ones."""
    if index % 5 == 0:
        return random.integers(-5, 15, shape)
    if index % 5 == 1:
        return np.where(random.random(shape) < 0.3, size, 0.0)
    return size * random.normal(5 * (index % 5 - 3), 3, shape)


def _ratios(random: Generator, shape: tuple[int, ...]) -> Floats:
    """Around 1, with products that shrink on the whole. Some are exactly 1, and a few 0."""
    ratios = np.exp(random.normal(-0.15, 0.8, shape).clip(-2.5, 2.5))
    kinds = random.random(shape)
    return np.where(kinds < 0.9, ratios, kinds < 0.98)
