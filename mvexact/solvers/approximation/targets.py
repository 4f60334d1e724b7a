"""The value function that is approximated, as the rewards that a learner is given.

Each is the value of a·R + b·(R − c)². After termination that reward goes on as b·c², which adds up
to a tail of b·c²/(1 − γ). The direct method bootstraps from the tail. The factored method learns
from rewards with b·c² taken off, which have no tail, and adds it to every value as an offset.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from mvexact.arithmetic.numbers import Working
from mvexact.arithmetic.systems import Scalar, System
from mvexact.core.criteria import criterion_of
from mvexact.core.evaluation import Evaluation
from mvexact.core.process import Steps
from mvexact.core.quantities import QUANTITIES
from mvexact.core.signals import REWARD, squared_deviation
from mvexact.errors import Undefined
from mvexact.lazy import lazy
from mvexact.model.validation import read_choice
from mvexact.solvers.approximation.spaces import Space

VALUE_FUNCTIONS = "transformed_value", "value", "second_moment_value", "volatility_value"


@dataclass(frozen=True)
class Target:
    """Checked arguments, in stored numbers."""

    quantity: str
    risk_aversion: Scalar
    is_factored: bool = False
    mean_reward: Scalar | None = None
    """An estimate of J that stands in its place."""

    @staticmethod
    def read(result: Evaluation, quantity: Any, method: Any, mean_reward: Any) -> "Target":
        return Target(
            read_choice(quantity, "quantity", VALUE_FUNCTIONS),
            result.risk_aversion,
            read_choice(method, "method", ["direct", "factored"]) == "factored",
            None if mean_reward is None else result.system.scalar(mean_reward, "mean_reward"),
        )

    @property
    def factors(self) -> tuple[Scalar, Scalar]:
        """a and b."""
        return {"value": (1, 0), "transformed_value": (1, -self.risk_aversion)}.get(
            self.quantity, (0, 1)
        )

    @property
    def needs_mean_reward(self) -> bool:
        return bool(self.factors[1] != 0) and self.quantity != "second_moment_value"

    def natural_size(self, reward: float, horizon: float) -> float:
        """Of a float model's values."""
        return QUANTITIES[self.quantity].natural_size(reward, horizon, self.risk_aversion)


class Rewards:
    """A target in one space's working numbers."""

    def __init__(self, space: Space, target: Target) -> None:
        self._space, self._target = space, target
        numbers, process = space.numbers, space.process
        self._linear, self._square = map(numbers.lift, target.factors)
        self._centre = self.tail = self.offset = self._rebate = numbers.lift(0)
        if not target.needs_mean_reward:
            return
        if not criterion_of(process.mdp).has_mean_reward:
            raise Undefined(
                f"at discount 1 there is no mean reward J, so {target.quantity} is undefined. Use "
                "risk aversion 0, quantity='value', or a discount below 1."
            )
        estimate = target.mean_reward
        self._centre = space.formulas.mean_reward if estimate is None else numbers.lift(estimate)
        idle = self._square * self._centre * self._centre
        if target.is_factored:
            self.offset, self._rebate = idle / process.one_minus_discount, idle
        else:
            self.tail = idle / process.one_minus_discount

    @lazy
    def means(self) -> Working:
        """One row: the mean reward of a step, with the discounted tail if it terminates."""
        space, process, target = self._space, self._space.process, self._target
        means = self._linear * process.mean_of(REWARD)
        if target.needs_mean_reward and target.mean_reward is None:
            means = means + self._square * space.formulas.mean_squared_deviation
        elif target.factors[1] != 0:
            means = means + self._square * process.mean_of(squared_deviation(self._centre))
        if target.is_factored:
            means = means - self._rebate
        elif target.needs_mean_reward and process.has_hidden_state:
            means = means + process.transitions.expect(self._bonus)
        return (space.from_pairs(means) * space.numbers.lift(space.live)).reshape(1, -1)

    @lazy
    def _bonus(self) -> Working:
        process = self._space.process
        hidden = np.arange(process.size) == process.mdp.n_states
        return self._space.numbers.lift(hidden) * (process.discount * self.tail)

    def of(self, step: Steps) -> Working:
        """What each outcome pays; `means` averages it."""
        squares = (step.reward - self._centre) ** 2
        paid = self._linear * step.reward + self._square * squares - self._rebate
        return paid + self._bonus[step.next_state]

    @lazy
    def values(self) -> Working:
        """One row: the true values, less the offset."""
        space = self._space
        values = space.accumulate(self.means, space.formulas.resolvent, space.process.discount)
        return values * space.numbers.lift(space.live)


def largest_entry(stored: Any, system: System) -> float:
    """For natural sizes, which only floats use."""
    return float(np.abs(stored).max()) if system is System.FLOAT else 1.0
