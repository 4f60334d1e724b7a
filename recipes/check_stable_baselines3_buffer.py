"""Stable-Baselines3's `RolloutBuffer`, fed as its collector feeds it, and fed raw rewards."""

import numpy as np
import pytest
import torch
from gymnasium.spaces import Discrete
from stable_baselines3.common.buffers import RolloutBuffer

from mvexact.testing import Mismatch, check_advantages


def buffered(rewards, values, next_values, terminated, truncated, discount, trace_decay):
    buffer = RolloutBuffer(len(rewards), Discrete(1), Discrete(1), "cpu", trace_decay, discount)
    done, nothing = terminated | truncated, np.zeros(1)
    for reward, value, starts in zip(rewards, values, np.append(True, done[:-1]), strict=True):
        buffer.add(nothing, nothing, reward, starts, torch.tensor([value]), torch.zeros(1))
    buffer.compute_returns_and_advantage(torch.tensor(next_values[-1:]), done[-1:])
    return buffer.advantages[:, 0]


def collected(rewards, values, next_values, terminated, truncated, discount, trace_decay):
    rewards = rewards + discount * next_values * (truncated & ~terminated)
    return buffered(rewards, values, next_values, terminated, truncated, discount, trace_decay)


check_advantages(collected)

with pytest.raises(Mismatch, match="truncation treated as termination"):
    check_advantages(buffered)
