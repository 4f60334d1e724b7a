"""Stable-Baselines3's DQN and PPO, each trained on six small models in about 15 s of one core.

A learning rate that falls to 0 keeps the noise low, and DQN explores uniformly throughout.
"""

from functools import partial

import pytest
import torch
from stable_baselines3 import DQN, PPO

from mvexact.testing import Mismatch, check_agent

SMALL = {"policy_kwargs": {"net_arch": [32]}, "learning_rate": lambda left: 0.01 * left}


def dqn(make_env, discount, seed, **options):
    env = make_env()
    options |= {"exploration_final_eps": 1, "target_update_interval": 100, "buffer_size": 2000}
    agent = DQN("MlpPolicy", env, gamma=discount, seed=seed, **SMALL, **options).learn(2000)
    return agent.q_net(torch.arange(env.observation_space.n))


def ppo(make_env, discount, seed):
    env = make_env()
    options = {"n_steps": 256, "batch_size": 256, "n_epochs": 8}
    agent = PPO("MlpPolicy", env, gamma=discount, seed=seed, **SMALL, **options).learn(3000)
    return agent.policy.predict_values(torch.eye(*env.observation_space.shape))


assert check_agent(ppo, "value", observations="one_hot").verdict == "passed"

with pytest.warns(UserWarning, match="A Huber loss gives 0.67"):
    assert check_agent(dqn).verdict == "passed"

careless = partial(dqn, replay_buffer_kwargs={"handle_timeout_termination": False})
with pytest.raises(Mismatch, match="truncation treated as termination"):
    check_agent(careless)
