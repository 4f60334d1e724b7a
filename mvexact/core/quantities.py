"""The attributes of an evaluation: their shapes, and how large each could be."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from mvexact.arithmetic.numbers import Working
from mvexact.arithmetic.systems import Scalar
from mvexact.core.formulas import Formulas

if TYPE_CHECKING:
    from mvexact.core.evaluation import Evaluation

SCALAR, PER_STATE, PER_ACTION = range(3)


@dataclass
class Quantity:
    """An attribute that computes the `Formulas` member of the same name when first read."""

    symbol: str
    meaning: str
    axes: int
    natural_size: Callable[[float, float, float], float]
    """Of Rmax, the horizon 1/(1 − γ) and λ."""
    takes_risk_aversion: bool = False
    signed: bool = True
    """If not, the sparse routes' noise below 0 is cut off, which can only reduce the error."""
    follows_graph: bool = False
    """Whether it rests on the chain's closed classes, and is then a subtraction-free formula."""

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name
        self.__doc__ = f"{self.symbol}: {self.meaning}."
        QUANTITIES[name] = self

    def __get__(self, evaluation: "Evaluation | None", owner: type) -> Any:
        if evaluation is None:
            return self
        return evaluation.certified(self).result

    def compute(self, formulas: Formulas, risk_aversion: Scalar) -> Working:
        """In working numbers, without the hidden state."""
        working = getattr(formulas, self.name)
        if self.takes_risk_aversion:
            working = working(risk_aversion)
        return formulas.process.visible(working, -self.axes) if self.axes else working


QUANTITIES: dict[str, Quantity] = {}


def reward_size(reward: float, horizon: float, risk_aversion: float) -> float:
    return reward


def value_size(reward: float, horizon: float, risk_aversion: float) -> float:
    return reward * horizon


def square_size(reward: float, horizon: float, risk_aversion: float) -> float:
    return reward * reward


def square_value_size(reward: float, horizon: float, risk_aversion: float) -> float:
    return reward * reward * horizon


def objective_size(reward: float, horizon: float, risk_aversion: float) -> float:
    return reward * (1 + risk_aversion * reward)


def transformed_size(reward: float, horizon: float, risk_aversion: float) -> float:
    return objective_size(reward, horizon, risk_aversion) * horizon


def unit_size(reward: float, horizon: float, risk_aversion: float) -> float:
    return 1.0
