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
from mvexact.arithmetic.ordering import as_fraction, is_finite, magnitudes, maximum, middle
from mvexact.arithmetic.systems import Array, Scalar, frozen
from mvexact.core.criteria import criterion_of
from mvexact.core.evaluation import Evaluation, evaluate
from mvexact.core.optimality import require_ordering, swept_values
from mvexact.core.planning import deterministic
from mvexact.core.process import Process
from mvexact.core.signals import REWARD
from mvexact.docstrings import documenter
from mvexact.errors import Inaccurate, LimitExceeded
from mvexact.model.mdp import MDP, require_model
from mvexact.model.policies import read_policy
from mvexact.model.validation import read_count, read_positive
from mvexact.solvers.control.operators import read_values
from mvexact.solvers.control.optimum import optimize

documented = documenter(
    iteration="""
        tolerance : float
            The largest absolute error in any state, rounding included.
        iterates : bool
            Whether to run the textbook's x ← Tx and keep every x, in place of the fastest method.
        initial_values : array_like, optional
            (S,): where the iteration starts; 0 by default.
        max_iterations : int
            The most steps that `iterates` may take.""",
    solution="""
        Solution
            The `value`, the `policy`, the `error_bound` and any `iterates`.""",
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


@documented
def value_iteration(
    mdp: MDP,
    tolerance: float = 1e-8,
    *,
    iterates: bool = False,
    initial_values: Any = None,
    max_iterations: int = MAX_ITERATIONS,
) -> Solution:
    """V* to within `tolerance` in every state, and a policy that loses at most twice that.

    Parameters
    ----------
    $mdp
    $iteration

    Returns
    -------
    $solution

    Examples
    --------
    >>> value_iteration(MDP([[[1.0]]], [1], discount=0.999)).value.round(6)
    array([1000.])
    """
    require_ordering(mdp, "value_iteration", initial_values)
    run = _Iteration(mdp, tolerance, initial_values, max_iterations)
    if not iterates:
        if swept := swept_values(mdp, run.initial, run.tolerance):
            values, actions, error = swept
            return Solution(frozen(values), deterministic(mdp, actions), error)
        return run.accepted(_solution(optimize(mdp)))
    reference = None if run.contracts else _solution(optimize(mdp))
    available = run.process.available
    kept, bound, last = run.textbook_iterates(lambda each: maximum(each, available)[0], reference)
    # At discount 1 a greedy policy might circle for ever.
    policy = reference.policy if reference else deterministic(mdp, maximum(last, available)[1])
    return Solution(kept[-1], policy, bound, kept)


@documented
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

    Parameters
    ----------
    $mdp
    $policy
    $iteration

    Returns
    -------
    $solution

    Examples
    --------
    >>> one = MDP([[[1]]], [1], discount="1/2")
    >>> policy_evaluation(one, tolerance=0.5, iterates=True).iterates.ravel().tolist()
    [Fraction(0, 1), Fraction(1, 1), Fraction(3, 2)]
    """
    require_model(mdp)
    probabilities = read_policy(mdp, policy)
    require_ordering(mdp, "policy_evaluation", probabilities, initial_values)
    run = _Iteration(mdp, tolerance, initial_values, max_iterations)
    result = evaluate(mdp, probabilities)
    if not iterates:
        return run.accepted(_solution(result))
    reference = None if run.contracts else run.accepted(_solution(result))
    kept, bound, _ = run.textbook_iterates(result.certify.formulas.chain.average, reference)
    return Solution(kept[-1], result.policy, bound, kept)


def _solution(result: Evaluation) -> Solution:
    return Solution(result.value, result.policy, result.error_bound("value"))


class _Iteration:
    """The checked arguments of one call."""

    def __init__(self, mdp: MDP, tolerance: Any, initial_values: Any, max_iterations: Any) -> None:
        self.process, self.contracts = Process.of(mdp), criterion_of(mdp).has_mean_reward
        self.tolerance = read_positive(tolerance, "tolerance")
        self._max_iterations = read_count(max_iterations, "max_iterations")
        self.initial = None
        if initial_values is not None:
            stored = read_values(evaluate(mdp), initial_values, "initial_values", (mdp.n_states,))
            self.initial = self.process.numbers.lift(stored)

    def accepted(self, solution: Solution) -> Solution:
        if not solution.error_bound <= self.tolerance:
            raise self._too_fine(solution.error_bound)
        return solution

    def _too_fine(self, bound: Any) -> Inaccurate:
        return Inaccurate(
            f"floats can hold these values only to within {bound:.1e}, and the tolerance is "
            f"{self.tolerance:.1e}. Pass a larger tolerance=, or use mdp.exact()."
        )

    def textbook_iterates(
        self, choose: Callable[[Working], Working], reference: Solution | None
    ) -> tuple[Array, Scalar, Working]:
        """The iterates, the last one's error bound and its action values.

        Nothing contracts at discount 1, so there the distance is measured to the `reference`.
        """
        process, numbers = self.process, self.process.numbers
        values = self.initial
        if values is None:
            values = numbers.lift(np.zeros(process.size, dtype=np.int64))
        kept, memory = [_exported(process, values)], 0
        while len(kept) <= self._max_iterations and memory <= MAX_ITERATE_BYTES:
            action_values = process.backup(process.mean_of(REWARD), values)
            previous, values = values, choose(action_values)
            kept.append(_exported(process, values))
            memory += _bytes(kept[-1])
            rounding = _norm(process.visible(values) - numbers.lift(kept[-1]))
            if reference is None:
                distance = _norm(
                    (values - previous) * (process.discount / process.one_minus_discount)
                )
            else:
                distance = _norm(process.visible(values) - numbers.lift(reference.value))
                rounding += reference.error_bound
            bound = distance + rounding
            bound = math.nextafter(bound, math.inf) if isinstance(bound, float) else bound
            if bound <= self.tolerance:
                return frozen(np.array(kept)), bound, action_values
            if distance < rounding / 1000 or (reference and (middle(values - previous) == 0).all()):
                break
        if distance < rounding:
            raise self._too_fine(bound)
        hint = "" if self.contracts else "; at discount 1 they need not converge"
        distance = float(min(bound, 1e308))
        raise LimitExceeded(
            f"after {len(kept) - 1:,} steps the iterates may still be {distance:.1e} off{hint}. "
            "Leave out iterates=True, or raise the tolerance or max_iterations (iterates are "
            f"limited to {MAX_ITERATE_BYTES >> 30} GiB)."
        )


def _exported(process: Process, values: Working) -> Array:
    if not is_finite(values):
        raise Inaccurate("the values leave the range of floats. Rescale them, or use mdp.exact().")
    return np.asarray(process.numbers.export(process.visible(values)))


def _norm(working: Working) -> Any:
    """At least the largest absolute entry, as a stored number."""
    largest = magnitudes(working)[1].max()
    return float(largest) if isinstance(largest, float) else as_fraction(largest)[0]


def _bytes(stored: Array) -> int:
    if stored.dtype != object:
        return stored.nbytes
    return sum(100 + number.denominator.bit_length() // 4 for number in stored)
