"""rlax's returns, GAE and TD(0).

rlax folds termination into a per-step discount. A trace decay of 0 at a truncated step ends the sum
there and keeps the bootstrap.
"""

import jax
import numpy as np
import pytest
import rlax

from mvexact.testing import Mismatch, check_advantages, check_td_update


def lambda_returns(rewards, values, next_values, terminated, truncated, discount, trace_decay):
    discounts, decays = discount * ~terminated, trace_decay * ~truncated
    return jax.jit(rlax.lambda_returns)(rewards, discounts, next_values, decays)


def n_step(rewards, values, next_values, terminated, truncated, discount, steps):
    discounts, decays = discount * ~terminated, 1.0 * ~truncated
    return rlax.n_step_bootstrapped_returns(rewards, discounts, next_values, steps, decays)


def gae(rewards, values, next_values, terminated, truncated, discount, trace_decay):
    discounts, decays = discount * ~terminated, trace_decay * ~truncated
    estimate = jax.jit(rlax.truncated_generalized_advantage_estimation)
    return estimate(rewards, discounts, decays, np.append(values, next_values[-1]))


@jax.jit
def td(w, x, reward, next_x, terminated, discount, step_size):
    def loss(w):
        return rlax.l2_loss(rlax.td_learning(x @ w, reward, discount * ~terminated, next_x @ w))

    return w - step_size * jax.grad(loss)(w)


check_advantages(lambda_returns, "lambda_return")
check_advantages(n_step, "n_step_return")
check_advantages(gae, truncation=False)
check_td_update(td)

with pytest.raises(Mismatch, match="bootstraps from the next episode's first value"):
    check_advantages(gae)
