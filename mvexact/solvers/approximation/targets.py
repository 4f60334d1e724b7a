"""The value function that is approximated, as the rewards that a learner is given.

Each is the value of a·R + b·(R − c)². After termination that reward goes on as b·c², which adds up
to a tail of b·c²/(1 − γ). The direct method bootstraps from the tail. The factored method learns
from rewards with b·c² taken off, which have no tail, and adds it to every value as an offset.
"""

from dataclasses import dataclass
from typing import Any

from mvexact.arithmetic.numbers import Working
from mvexact.arithmetic.systems import Scalar
from mvexact.core.criteria import tail_value
from mvexact.core.evaluation import Evaluation
from mvexact.core.process import Steps
from mvexact.core.quantities import QUANTITIES
from mvexact.core.signals import RewardSignal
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
        """The stored a and b."""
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
        formulas, lift = space.formulas, space.numbers.lift
        self._signal = RewardSignal(*(lift(each) if each != 0 else 0 for each in target.factors))
        self._tail = self.offset = lift(0)
        if not target.needs_mean_reward:
            return
        formulas.criterion.require_mean_reward("Approximate quantity='value'")
        estimate = target.mean_reward
        self._signal = self._signal._replace(
            centre=formulas.mean_reward if estimate is None else lift(estimate)
        )
        idle = self._signal.after_termination()
        if target.is_factored:
            self.offset = tail_value(idle, space.process.discount)
            self._signal = self._signal._replace(constant=-idle)
        else:
            self._tail = tail_value(idle, space.process.discount)

    @lazy
    def means(self) -> Working:
        """One row: the mean reward of a step, with the discounted tail if it terminates."""
        space, process, signal = self._space, self._space.process, self._signal
        if self._target.needs_mean_reward and self._target.mean_reward is None:
            # About the true J, the core's squares survive a large offset in the rewards.
            squares = signal.square * space.formulas.mean_squared_deviation
            means = process.mean_of(signal._replace(square=0)) + squares
        else:
            means = process.mean_of(signal)
        if self._target.needs_mean_reward and process.has_hidden_state:
            means = means + process.transitions.expect(self._discounted_tail)
        return (space.from_pairs(means) * space.numbers.lift(space.live)).reshape(1, -1)

    @lazy
    def _discounted_tail(self) -> Working:
        """By next state: 0 unless that is termination."""
        process = self._space.process
        return self._space.numbers.lift(process.hidden) * (process.discount * self._tail)

    def of(self, step: Steps) -> Working:
        """What each outcome pays; `means` averages it."""
        paid: Working = self._signal.pays(step.reward)
        return paid + self._discounted_tail[step.next_state]

    @lazy
    def values(self) -> Working:
        """One row: the true values, less the offset."""
        space = self._space
        values = space.accumulate(self.means, space.formulas.resolvent, space.process.discount)
        return values * space.numbers.lift(space.live)
