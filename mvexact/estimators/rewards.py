"""The transformed reward R − λ(R − Ĵ)², and the temporal-difference error built on it."""

from typing import Any, NamedTuple

from mvexact.arithmetic.systems import System
from mvexact.compiled import inlined
from mvexact.errors import Undefined
from mvexact.estimators.linear import dot
from mvexact.model.mdp import MDP
from mvexact.model.validation import read_risk_aversion


class Objective(NamedTuple):
    """Ĵ differs by run, so it goes separately, as `centre`."""

    discount: float
    risk_aversion: float
    horizon: int


def read_objective(mdp: MDP, risk_aversion: Any, horizon: int) -> Objective:
    risk_aversion = read_risk_aversion(risk_aversion, System.FLOAT)
    if risk_aversion:
        require_discount(mdp)
    return Objective(float(mdp.discount), risk_aversion, horizon)


def require_discount(mdp: MDP) -> float:
    if mdp.discount == 1:
        raise Undefined(
            "at discount 1 there is no J, nor anything that is built on it. Estimate values at "
            "risk aversion 0, or use a discount below 1."
        )
    return float(mdp.discount)


def _transformed(objective: Any, reward: Any, centre: Any) -> Any:
    return reward - objective.risk_aversion * (reward - centre) * (reward - centre)


def _tail(objective: Any, centre: Any) -> Any:
    """The value after the end, where the reward is 0 and so its transform is −λĴ² for ever."""
    if objective.risk_aversion == 0:
        return 0.0
    return -objective.risk_aversion * centre * centre / (1 - objective.discount)


transformed, tail = inlined(_transformed), inlined(_tail)


def transformed_rewards(objective: Objective, rewards: Any, ended: Any, centre: float) -> Any:
    """For a learner that knows nothing of the tail: each ending step pays it at once."""
    tails = objective.discount * _tail(objective, centre) * ended
    return _transformed(objective, rewards, centre) + tails


@inlined
def value_after(
    entry: Any, objective: Any, centre: float, rows: Any, coefficients: Any, run: int
) -> Any:
    if entry.ended:
        return tail(objective, centre)
    return dot(rows, entry.next_state, coefficients, run)


@inlined
def td_error(
    entry: Any, objective: Any, centre: float, rows: Any, coefficients: Any, run: int
) -> Any:
    later = objective.discount * value_after(entry, objective, centre, rows, coefficients, run)
    now = dot(rows, entry.state, coefficients, run)
    return transformed(objective, entry.reward, centre) + later - now
