"""Value iteration and iterative policy evaluation, which guarantee their tolerance or raise.

Without `iterates` they take the fastest way to it. With `iterates` they are the textbook's
x ← Tx, stopped once γ/(1 − γ)·‖Tx − x‖, rounding included, is within the tolerance.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from mvexact.arithmetic.numbers import Working
from mvexact.arithmetic.ordering import as_fraction, limits, maximum, middle
from mvexact.arithmetic.systems import Array, Scalar, System, frozen
from mvexact.core.evaluation import evaluate
from mvexact.core.precision import DEFAULT_TOLERANCE
from mvexact.core.process import Process
from mvexact.errors import Inaccurate, LimitExceeded
from mvexact.model.mdp import MDP, require_model
from mvexact.model.policies import read_policy
from mvexact.model.validation import read_count, read_positive
from mvexact.solvers.control.operators import backup, exported, read_values
from mvexact.solvers.control.planning import (
    SWEEP_STATES,
    Plan,
    Planner,
    decided,
    deterministic,
    require_ordering,
)

MAX_ITERATIONS = 100_000
MAX_ITERATE_BYTES = 2**31


@dataclass(frozen=True, eq=False)
class Solution:
    """Values that are within `error_bound` of the truth in every state."""

    value: Array
    policy: Array
    """(S, A): the policy that was evaluated, or one that is greedy at the last step."""
    error_bound: Scalar
    iterates: Array | None = None
    """(steps + 1, S), from the initial values to `value`, if asked for."""

    def __repr__(self) -> str:
        steps = "" if self.iterates is None else f", {len(self.iterates) - 1:,} steps"
        return f"<Solution: {len(self.value):,} values ± {float(self.error_bound):.1e}{steps}>"


def value_iteration(
    mdp: MDP,
    tolerance: float = 1e-8,
    *,
    iterates: bool = False,
    initial_values: Any = None,
    max_iterations: int = MAX_ITERATIONS,
) -> Solution:
    """V* to within `tolerance` in every state, and a policy that loses at most twice that.

    >>> value_iteration(MDP([[[1.0]]], [1], discount=0.999)).value.round(6)
    array([1000.])
    """
    require_ordering(mdp, "value_iteration", initial_values)
    run = _Run(mdp, tolerance, initial_values, max_iterations)
    if not iterates:
        return run.accepted(_swept(run) or _solved(mdp))
    truth = _solved(mdp) if mdp.discount == 1 else None
    available = run.process.available
    kept, bound, last = run.plain(lambda each: maximum(each, available)[0], truth)
    # At discount 1 a greedy policy might circle for ever.
    policy = truth.policy if truth else deterministic(mdp, maximum(last, available)[1])
    return Solution(kept[-1], policy, bound, kept)


def policy_evaluation(
    mdp: MDP,
    policy: Any = None,
    tolerance: float = 1e-8,
    *,
    iterates: bool = False,
    initial_values: Any = None,
    max_iterations: int = MAX_ITERATIONS,
) -> Solution:
    """A policy's V to within `tolerance` in every state.

    >>> one = MDP([[[1]]], [1], discount="1/2")
    >>> policy_evaluation(one, tolerance=0.5, iterates=True).iterates.ravel().tolist()
    [Fraction(0, 1), Fraction(1, 1), Fraction(3, 2)]
    """
    require_model(mdp)
    probabilities = read_policy(mdp, policy)
    require_ordering(mdp, "policy_evaluation", probabilities, initial_values)
    run, result = _Run(mdp, tolerance, initial_values, max_iterations), evaluate(mdp, probabilities)
    truth = None
    if not iterates or mdp.discount == 1:
        truth = run.accepted(Solution(result.value, result.policy, result.error_bound("value")))
        if not iterates:
            return truth
    kept, bound, _ = run.plain(result.certify.quick.average, truth)
    return Solution(kept[-1], result.policy, bound, kept)


def _swept(run: "_Run") -> Solution | None:
    """The answer of float sweeps alone, if they can vouch for it."""
    process, mdp = run.process, run.mdp
    if mdp.system is not System.FLOAT or mdp.discount == 1 or process.size <= SWEEP_STATES:
        return None
    from mvexact.linalg.floating.sweeps import Sweeper

    rewards = process.mean_reward
    inherited = 2 * float(rewards.radius.max()) / (1 - mdp.discount)
    bracket = Sweeper(process.transitions, mdp.discount).bracket(  # type: ignore[arg-type]
        middle(rewards),
        process.available.argmax(axis=1),
        None if run.initial is None else middle(run.initial),
        run.tolerance - inherited,
    )
    bound = bracket.bound + inherited
    if not bound <= run.tolerance:
        return None
    values = frozen(bracket.values[: mdp.n_states])
    return Solution(values, deterministic(mdp, bracket.actions), bound)


def _solved(mdp: MDP) -> Solution:
    def work(planner: Planner) -> Plan:
        return planner.solve(planner.process.mean_reward)

    plan = decided(mdp, DEFAULT_TOLERANCE, "the optimal value", work)
    result = plan.evaluation
    return Solution(result.value, result.policy, result.error_bound("value") + plan.doubt)


class _Run:
    """The checked arguments of one call."""

    def __init__(self, mdp: MDP, tolerance: Any, initial_values: Any, max_iterations: Any) -> None:
        self.mdp, self.process = mdp, Process.of(mdp)
        self.tolerance = read_positive(tolerance, "tolerance")
        self._max_iterations = read_count(max_iterations, "max_iterations")
        self.initial = None
        if initial_values is not None:
            shape = (mdp.n_states,)
            self.initial = read_values(self.process, initial_values, "initial_values", shape)

    def accepted(self, solution: Solution) -> Solution:
        if not solution.error_bound <= self.tolerance:
            raise self._too_fine(solution.error_bound)
        return solution

    def _too_fine(self, bound: float) -> Inaccurate:
        return Inaccurate(
            f"floats can hold these values only to within {bound:.1e}, and the tolerance is "
            f"{self.tolerance:.1e}. Pass a larger tolerance=, or use mdp.exact()."
        )

    def plain(
        self, choose: Callable[[Working], Working], truth: Solution | None
    ) -> tuple[Array, Scalar, Working]:
        """The plain iterates, the last one's error bound and its action values.

        Nothing contracts at discount 1, so there the distance is measured to the `truth`.
        """
        process, numbers, mdp = self.process, self.process.numbers, self.mdp
        values = self.initial
        if values is None:
            values = numbers.lift(np.zeros(process.size, dtype=np.int64))
        kept, memory = [exported(process, process.visible(values))], 0
        while len(kept) <= self._max_iterations and memory <= MAX_ITERATE_BYTES:
            action_values = backup(process, values)
            previous, values = values, choose(action_values)
            kept.append(exported(process, process.visible(values)))
            memory += _bytes(kept[-1])
            rounding = _norm(process.visible(values) - numbers.lift(kept[-1]))
            if truth is None:
                distance = _norm((values - previous) * (process.discount / process.slack))
            else:
                distance = _norm(process.visible(values) - numbers.lift(truth.value))
                rounding += truth.error_bound
            bound = distance + rounding
            bound = math.nextafter(bound, math.inf) if isinstance(bound, float) else bound
            if bound <= self.tolerance:
                return frozen(np.array(kept)), bound, action_values
            if distance < rounding / 1000 or (truth and (middle(values - previous) == 0).all()):
                break
        if distance < rounding:
            raise self._too_fine(bound)
        hint = "; at discount 1 they need not converge" if mdp.discount == 1 else ""
        distance = float(min(bound, 1e308))
        raise LimitExceeded(
            f"after {len(kept) - 1:,} steps the iterates may still be {distance:.1e} off{hint}. "
            "Leave out iterates=True, or raise the tolerance or max_iterations (iterates are "
            f"limited to {MAX_ITERATE_BYTES >> 30} GiB)."
        )


def _norm(working: Working) -> Scalar:
    """At least the largest absolute entry, as a stored number."""
    lower, upper = limits(working)
    largest = max(upper.max(), -lower.min())
    return float(largest) if isinstance(largest, float) else as_fraction(largest)[0]


def _bytes(stored: Array) -> int:
    if stored.dtype != object:
        return stored.nbytes
    return sum(100 + number.denominator.bit_length() // 4 for number in stored)
