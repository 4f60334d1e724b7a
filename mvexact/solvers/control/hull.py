"""The lower hull of the pairs (J, E R²) that policies attain, from the largest J down.

The policy at a vertex is optimal for the reward kR − R² over a range of slopes k.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass

from mvexact.arithmetic.numbers import Working
from mvexact.arithmetic.systems import Array
from mvexact.core.planning import Planner
from mvexact.core.signals import REWARD, RewardSignal, squared_deviation


@dataclass(frozen=True)
class Vertex:
    """A policy with its J, less the hull's offset, and its ν²."""

    actions: Array
    centred_mean: Working
    volatility: Working
    slope: Working | None
    """The k at which it ties with the vertex before. With None it takes that vertex's place."""


class Hull(ABC):
    errors_from_ties: list[float]
    """How much J, and how much E R², might be gained by policies that floats took for ties."""

    def __init__(self, planner: Planner) -> None:
        self._planner = planner
        process, numbers = planner.process, planner.numbers
        self.first = planner.solve(process.mean_of(REWARD), gap_share=0)
        # Rewards are measured from one that occurs, so that a large offset costs no digits.
        self.offset = process.nearest_rewards(self.first.formulas.mean_reward)
        signals = RewardSignal(constant=-self.offset), squared_deviation(self.offset)
        self._rewards = numbers.stack([process.mean_of(signal) for signal in signals])
        self.errors_from_ties = [0, 0]

    @abstractmethod
    def vertices(self) -> Iterator[Vertex]:
        """From the risk-neutral optimum to the least volatile policy, whose slope is 2J."""
