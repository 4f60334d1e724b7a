"""What each quantity of a rollout is, in terms of the one recursion."""

from dataclasses import dataclass
from math import inf

import numpy as np

from mvexact.arithmetic.systems import Array, Floats
from mvexact.testing.steps import Steps
from mvexact.testing.trials import Arguments

ON_POLICY = ("advantage", "lambda_return", "n_step_return")
OFF_POLICY = ("v_trace", "retrace", "per_decision")


@dataclass(frozen=True)
class Target:
    """A quantity, and the levels at which it clips importance ratios."""

    quantity: str
    weight_clip: float = inf
    trace_clip: float = inf

    def steps(self, case: Arguments) -> Steps:
        numbers = (np.asarray(case[name], dtype=float) for name in Steps._fields[:3])
        rates = np.asarray(case["discount"], dtype=float), float(case.get("trace_decay", 1))
        steps = Steps(*numbers, case["terminated"], case["truncated"], *rates)  # type: ignore[call-arg]
        if "ratios" not in case:
            return steps
        traces = np.minimum(self.trace_clip, case["ratios"])
        if self.quantity == "retrace":
            return steps._replace(traces=shifted(traces, -1))
        return steps._replace(weights=np.minimum(self.weight_clip, case["ratios"]), traces=traces)

    def answer(self, steps: Steps, case: Arguments) -> Floats:
        if self.quantity == "n_step_return":
            return steps.n_step_returns(case["steps"])
        return steps.advantages() + (0 if self.quantity == "advantage" else steps.values)


def shifted(array: Array, by: int, edge: str = "edge") -> Array:
    """A step later (1) or earlier (−1). `edge` is how `np.pad` fills the gap."""
    padded: Array = np.pad(array, [(1, 1)] + [(0, 0)] * (array.ndim - 1), edge)  # type: ignore[call-overload]
    return padded[1 - by : len(array) + 1 - by]
