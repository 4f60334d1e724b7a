"""The transformed reward R − λ(R − Ĵ)², and the temporal-difference error built on it."""

from typing import Any, NamedTuple

import numpy as np

from mvexact.arithmetic.systems import Floats, System
from mvexact.compiled import inlined
from mvexact.core.criteria import criterion_of, tail_value
from mvexact.core.signals import RewardSignal, transformed_reward
from mvexact.estimators.linear import dot
from mvexact.model.mdp import MDP
from mvexact.model.validation import read_risk_aversion


class Objective(NamedTuple):
    """Which return is estimated. Ĵ differs by run, so it goes separately, as `centre`."""

    discount: float
    risk_aversion: float
    horizon: int


def read_objective(mdp: MDP, risk_aversion: Any, horizon: int) -> Objective:
    risk_aversion = read_risk_aversion(risk_aversion, System.FLOAT)
    if risk_aversion:
        require_mean_reward(mdp)
    return Objective(float(mdp.discount), risk_aversion, horizon)


def require_mean_reward(mdp: MDP) -> None:
    criterion_of(mdp).require_mean_reward("Estimate values at risk aversion 0")


def transformed_rewards(objective: Objective, rewards: Any, ended: Any, centre: float) -> Floats:
    """For a learner that knows nothing of the tail: each ending step pays it at once."""
    signal, discount = transformed_reward(objective.risk_aversion, centre), objective.discount
    tails = discount * tail_value(signal.after_termination(), discount) * ended
    return np.asarray(signal.pays(rewards) + tails)


_tail_value = inlined(tail_value)
_pays, _after_termination = inlined(RewardSignal.pays), inlined(RewardSignal.after_termination)


@inlined
def _signal(risk_aversion: float, centre: float) -> RewardSignal:
    """`transformed_reward`, with every field given: Numba does not fill in defaults."""
    return RewardSignal(1, -risk_aversion, centre, 0)


@inlined
def transformed(objective: Any, reward: float, centre: float) -> Any:
    return _pays(_signal(objective.risk_aversion, centre), reward)


@inlined
def tail(objective: Any, centre: float) -> Any:
    """The value after the end of an episode."""
    signal = _signal(objective.risk_aversion, centre)
    return _tail_value(_after_termination(signal), objective.discount)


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
