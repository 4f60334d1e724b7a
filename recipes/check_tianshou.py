"""Tianshou's returns read the ends of episodes from a replay buffer."""

from functools import partial

import numpy as np
import pytest
import torch
from tianshou.algorithm.algorithm_base import Algorithm
from tianshou.data import Batch, ReplayBuffer

from mvexact.testing import Mismatch, check_advantages


def added(rewards, terminated, truncated):
    buffer = ReplayBuffer(len(rewards))
    for reward, ends, cut in zip(rewards, terminated, truncated, strict=True):
        buffer.add(Batch(obs=0, act=0, rew=reward, terminated=ends, truncated=cut))
    return buffer


def loaded(rewards, terminated, truncated):
    blank, done = np.zeros(len(rewards)), terminated | truncated
    return ReplayBuffer.from_data(blank, blank, rewards, terminated, truncated, done, blank)


def gae(rewards, values, next_values, terminated, truncated, discount, trace_decay):
    buffer, steps = added(rewards, terminated, truncated), np.arange(len(rewards))
    return Algorithm.compute_episodic_return(
        buffer[steps], buffer, steps, next_values, values, discount, trace_decay
    )[1]


def n_step(store, rewards, values, next_values, terminated, truncated, discount, n):
    def later(buffer, last):
        return torch.tensor(next_values[last])

    buffer, steps = store(rewards, terminated, truncated), np.arange(len(rewards))
    return Algorithm.compute_nstep_return(buffer[steps], buffer, steps, later, discount, n).returns


check_advantages(gae)
check_advantages(partial(n_step, added), "n_step_return")

with pytest.raises(Mismatch) as caught:
    check_advantages(partial(n_step, loaded), "n_step_return")
assert caught.value.difference == "−γ·next_values[1] + γ·values[1] at step 1 when n = 2"
