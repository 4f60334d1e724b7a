"""The attributes of an evaluation: their shapes, and how large each could be."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Generic, Protocol, Self, TypeVar, overload

from mvexact.arithmetic.numbers import Working
from mvexact.core.certification import Certified
from mvexact.core.formulas import Formulas

SCALAR, PER_STATE, PER_ACTION = range(3)

Stored = TypeVar("Stored")


class _HasQuantities(Protocol):
    def _certified(self, quantity: "Quantity[Any]") -> Certified: ...


@dataclass
class Quantity(Generic[Stored]):
    """An attribute that computes the `Formulas` member of the same name when first read."""

    symbol: str
    meaning: str
    axes: int
    natural_size: Callable[[float, float, Any], float]
    """A `NaturalSize` that also takes λ."""
    takes_risk_aversion: bool = False
    non_negative: bool = False
    masked: bool = False
    """Whether an unavailable action has no such number, as opposed to a true 0."""

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name
        self.__doc__ = f"{self.symbol}: {self.meaning}."
        QUANTITIES[name] = self

    @overload
    def __get__(self, evaluation: None, owner: type) -> Self: ...
    @overload
    def __get__(self, evaluation: _HasQuantities, owner: type) -> Stored: ...
    def __get__(self, evaluation: _HasQuantities | None, owner: type) -> Any:
        return self if evaluation is None else evaluation._certified(self).result

    def compute(self, formulas: Formulas, risk_aversion: Any) -> Working:
        """In working numbers, without the hidden state."""
        member = getattr(formulas, self.name)
        working: Working = member(risk_aversion) if self.takes_risk_aversion else member
        return formulas.process.visible(working, -self.axes) if self.axes else working


QUANTITIES: dict[str, Quantity[Any]] = {}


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
