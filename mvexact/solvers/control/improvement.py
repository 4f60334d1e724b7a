"""Policy iteration and mean-variance policy iteration, step by step as the textbooks have them."""

from collections import deque
from collections.abc import Iterable
from typing import Any

from mvexact.arithmetic.systems import Array, Scalar
from mvexact.core.evaluation import Evaluation
from mvexact.core.precision import DEFAULT_TOLERANCE
from mvexact.model.mdp import MDP, require_model
from mvexact.model.policies import read_policy
from mvexact.model.validation import read_positive, read_risk_aversion
from mvexact.solvers.control.optimum import mvpi_rounds, require_discount
from mvexact.solvers.control.planning import Plan, Planner, decided, require_ordering


class Improvement(Evaluation):
    """The evaluation of the last policy of an iteration."""

    iterates: tuple[Evaluation, ...] | None = None
    """If asked for, the evaluation of each policy from the first to this one."""

    def __reduce__(self) -> tuple[Any, ...]:
        return *super().__reduce__(), {"iterates": self.iterates}


def policy_iteration(
    mdp: MDP, policy: Any = None, *, iterates: bool = False, tolerance: float = DEFAULT_TOLERANCE
) -> Improvement:
    """Evaluate, turn greedy, and repeat until nothing changes. The result is optimal at λ = 0.

    A tie keeps the current action, or else goes to the first. The first policy is uniform if
    omitted; at discount 1, it is one that surely ends.

    >>> mdp = MDP([[[1], [1]]], [[0, 1]], discount="1/2")
    >>> [each.value[0] for each in policy_iteration(mdp, iterates=True).iterates]
    [Fraction(1, 1), Fraction(2, 1)]
    """
    first = _first_policy(mdp, policy, "policy_iteration")

    def work(planner: Planner) -> Improvement:
        if policy is None and mdp.discount == 1:
            plan = planner.plan(planner.endings.policy)
        else:
            plan = Plan(planner, first)
        plans = planner.rounds(planner.process.mean_reward, plan)
        return _record(plans, mdp.system.scalar(0, ""), iterates)

    return decided(mdp, read_positive(tolerance, "tolerance"), "the optimal policy", work)


def mvpi(
    mdp: MDP,
    policy: Any = None,
    risk_aversion: Any = 0,
    *,
    iterates: bool = False,
    tolerance: float = DEFAULT_TOLERANCE,
) -> Improvement:
    """Fix y at the policy's J, solve the MDP with reward R − λ(R − y)², and repeat.

    η never falls, but may stop short of what `optimize` finds:

    >>> mdp = MDP([[[1], [1]]], [[0, 1]], discount="1/2")
    >>> mvpi(mdp, [0], risk_aversion=2).objective, mvpi(mdp, [1], risk_aversion=2).objective
    (Fraction(0, 1), Fraction(1, 1))
    """
    first = _first_policy(mdp, policy, "mvpi", risk_aversion)
    aversion = read_risk_aversion(risk_aversion, mdp.system)
    require_discount(mdp)

    def work(planner: Planner) -> Improvement:
        plans = mvpi_rounds(planner, planner.numbers.lift(aversion), Plan(planner, first))
        return _record(plans, aversion, iterates)

    return decided(mdp, read_positive(tolerance, "tolerance"), "MVPI's policy", work)


def _first_policy(mdp: MDP, policy: Any, name: str, *arguments: Any) -> Array:
    require_model(mdp)
    probabilities = read_policy(mdp, policy)
    require_ordering(mdp, name, probabilities, *arguments)
    return probabilities


def _record(plans: Iterable[Plan], aversion: Scalar, iterates: bool) -> Improvement:
    """Evaluations start afresh, so that a long run does not hold every policy's factors."""
    visited = (plan.evaluation for plan in plans)
    arguments = deque(
        ((each.mdp, each.policy, aversion, each.system, each.tolerance) for each in visited),
        maxlen=None if iterates else 1,
    )
    result = Improvement(*arguments[-1])
    if iterates:
        result.iterates = tuple(Evaluation(*each) for each in arguments)
    return result
