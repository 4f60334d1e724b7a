"""Reward signals: a number for each outcome, computed from the reward R that it pays.

V, M, W and V^λ are the values of the signals R, R², (R − J)² and R − λ(R − J)². All of these are
quadratics in R, so one small record serves closed forms, exact moments and compiled learners.
"""

from typing import Any, NamedTuple


class RewardSignal(NamedTuple):
    """linear·R + square·(R − centre)² + constant.

    The fields are integers, or numbers of the rewards' own kind: floats or working numbers.

    >>> transformed_reward(0.5, centre=1.0).pays(3.0)
    1.0
    """

    linear: Any = 1
    square: Any = 0
    centre: Any = 0
    constant: Any = 0

    def pays(self, reward: Any) -> Any:
        """What it pays for a reward, or for each of an array of them."""
        deviation = reward - self.centre
        return self.linear * reward + self.square * deviation * deviation + self.constant

    def after_termination(self) -> Any:
        """What it pays at each step after termination, where time runs on and R is 0."""
        return self.square * self.centre * self.centre + self.constant


REWARD = RewardSignal()
SQUARED_REWARD = RewardSignal(linear=0, square=1)


def squared_deviation(centre: Any) -> RewardSignal:
    """(R − centre)², whose mean is ν² if the centre is J."""
    return RewardSignal(0, 1, centre)


def transformed_reward(risk_aversion: Any, centre: Any) -> RewardSignal:
    """R − λ(R − centre)², whose mean is η if the centre is J."""
    return RewardSignal(1, -risk_aversion, centre)
