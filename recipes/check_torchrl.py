"""TorchRL's tensors are (B, T, 1), and `done` marks either kind of end.

Its V-trace has no trace decay.
"""

import pytest
import torch
from torchrl.objectives.value import functional

from mvexact.testing import Mismatch, check_advantages, check_off_policy_returns


def tensors(terminated, truncated, *numbers):
    floats = [torch.tensor(each, dtype=torch.float32) for each in numbers]
    flags = torch.tensor(terminated | truncated), torch.tensor(terminated)
    return [each[..., None] for each in (*floats, *flags)]


def gae(estimate):
    def advantages(rewards, values, next_values, terminated, truncated, discount, trace_decay):
        given = tensors(terminated, truncated, values, next_values, rewards)
        return estimate(discount, trace_decay, *given)[0]

    return advantages


def td_lambda(rewards, values, next_values, terminated, truncated, discount, trace_decay):
    given = tensors(terminated, truncated, next_values, rewards)
    return functional.td_lambda_return_estimate(discount, trace_decay, *given)


def v_trace(rewards, values, next_values, ratios, terminated, truncated, discount, trace_decay):
    ratios, *given = tensors(terminated, truncated, ratios, values, next_values, rewards)
    return functional.vtrace_advantage_estimate(discount, ratios.log(), 0 * ratios, *given)[1]


check_advantages(gae(functional.generalized_advantage_estimate), layout="batch_time")
check_advantages(td_lambda, "lambda_return", layout="batch_time")
check_off_policy_returns(v_trace, layout="batch_time", trace_decay=1)

vectorised = gae(functional.vec_generalized_advantage_estimate)
check_advantages(vectorised, layout="batch_time", discount=0.99, trace_decay=0.95)
with pytest.raises(Mismatch, match=r"(?s)IndexError.*trace_decay is 0.*discount is 0"):
    check_advantages(vectorised, layout="batch_time")
