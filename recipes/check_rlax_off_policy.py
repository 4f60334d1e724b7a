"""rlax's off-policy functions take one trajectory or transition, and give errors, not targets."""

import jax
import numpy as np
import rlax

from mvexact.testing import check_categorical_projection, check_off_policy_returns, check_q_target


@jax.jit
def v_trace(rewards, values, next_values, ratios, terminated, truncated, discount, trace_decay):
    discounts, decays = discount * ~terminated, trace_decay * ~truncated
    return values + rlax.vtrace(values, next_values, 1.0 * rewards, discounts, ratios, decays)


@jax.jit
def retrace(rewards, values, next_values, ratios, terminated, truncated, discount, trace_decay):
    discounts, decays = discount * ~terminated, trace_decay * ~truncated[:-1]
    log_ratios = jax.numpy.log(ratios[1:])
    return values + rlax.retrace_continuous(
        values, values[1:], next_values, 1.0 * rewards, discounts, log_ratios, decays
    )


@jax.jit
def double_q(rewards, terminated, discount, online, target, policy):
    actions, error = np.zeros(len(rewards), int), jax.vmap(rlax.double_q_learning)
    return error(0 * online, actions, 1.0 * rewards, discount * ~terminated, target, online)


@jax.jit
def projection(support, probabilities, rewards, terminated, discount):
    moved = rewards[:, None] + discount * ~terminated[:, None] * support
    return jax.vmap(rlax.categorical_l2_project, (0, 0, None))(moved, probabilities, support)


check_off_policy_returns(v_trace)
check_off_policy_returns(retrace, "retrace")
check_q_target(double_q, "double_q")
check_categorical_projection(projection)
