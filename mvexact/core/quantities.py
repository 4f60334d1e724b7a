"""The attributes of an evaluation: their shapes, and how large each could be."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Generic, Protocol, Self, TypeVar, overload

from mvexact.arithmetic.numbers import Working
from mvexact.core.certification import Certified
from mvexact.core.criteria import Criterion
from mvexact.core.formulas import Formulas
from mvexact.errors import Undefined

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
    kinds: tuple[str, ...] = ("discounted", "horizon")
    """Of the criteria that have it."""

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name
        self.__doc__ = f"{self.symbol}: {self.meaning}."
        ALL_QUANTITIES[name] = self
        if "discounted" in self.kinds:
            QUANTITIES[name] = self

    @overload
    def __get__(self, evaluation: None, owner: type) -> Self: ...
    @overload
    def __get__(self, evaluation: _HasQuantities, owner: type) -> Stored: ...
    def __get__(self, evaluation: _HasQuantities | None, owner: type) -> Any:
        return self if evaluation is None else evaluation._certified(self).result

    def require_under(self, criterion: Criterion) -> None:
        if criterion.kind not in self.kinds:
            instead = _INSTEAD[criterion.kind] if "discounted" in self.kinds else ""
            raise Undefined(
                f"{_UNDER[criterion.kind]} there is no {self.name}. {instead}For {self.name}, "
                f"evaluate {_ASKED_BY[self.kinds[0]]}."
            )

    def compute(self, formulas: Formulas, risk_aversion: Any) -> Working:
        """In working numbers, without the hidden state."""
        member = getattr(formulas, self.name)
        working: Working = member(risk_aversion) if self.takes_risk_aversion else member
        return formulas.process.visible(working, -self.axes) if self.axes else working


ALL_QUANTITIES: dict[str, Quantity[Any]] = {}
QUANTITIES: dict[str, Quantity[Any]] = {}
"""Those of the discounted criterion."""
EVERY_KIND = "discounted", "horizon", "average"
ENDLESS = "discounted", "average"

_UNDER = {
    "discounted": "under the discounted criterion",
    "horizon": "under a horizon",
    "average": "under average reward",
}
_INSTEAD = {
    "horizon": "Read discounted_distribution, which is over the horizon's steps. ",
    "average": "Read gain, bias, asymptotic_variance or long_run_distribution. ",
}
_ASKED_BY = {
    "discounted": "with neither horizon= nor criterion=",
    "horizon": "with horizon=",
    "average": "with criterion='average'",
}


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
