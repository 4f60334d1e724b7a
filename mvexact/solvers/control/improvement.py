"""Policy iteration and mean-variance policy iteration, step by step as the textbooks have them.

On a large sparse model they stop once no action could add the tolerance to any value.
"""

from collections import deque
from collections.abc import Iterable
from typing import Any

from mvexact.arithmetic.ordering import magnitudes
from mvexact.arithmetic.systems import Array, Scalar
from mvexact.core.criteria import criterion_of
from mvexact.core.evaluation import Evaluation
from mvexact.core.optimality import is_negligible, plan, require_optimal, require_ordering
from mvexact.core.planning import Candidate, Planner
from mvexact.core.precision import DEFAULT_TOLERANCE, Undecided
from mvexact.core.signals import REWARD
from mvexact.docstrings import documenter
from mvexact.linalg.interface import Precision
from mvexact.model.mdp import MDP, require_model
from mvexact.model.policies import read_policy
from mvexact.model.validation import read_positive, read_risk_aversion
from mvexact.solvers.control.optimum import require_volatility
from mvexact.solvers.control.search import mvpi_rounds

documented = documenter(
    iterates="""
        iterates : bool
            Whether to keep the evaluation of every policy on the way."""
)


class Improvement(Evaluation):
    """The evaluation of the last policy of an iteration."""

    iterates: tuple[Evaluation, ...] | None = None
    """If asked for, the evaluation of each policy from the first to this one."""

    def __reduce__(self) -> tuple[Any, ...]:
        kind, arguments, state = super().__reduce__()
        return kind, arguments, state | {"iterates": self.iterates}


@documented
def policy_iteration(
    mdp: MDP, policy: Any = None, *, iterates: bool = False, tolerance: float = DEFAULT_TOLERANCE
) -> Improvement:
    """Evaluate, turn greedy, and repeat until nothing changes. The result is optimal at λ = 0.

    A tie keeps the current action, or else goes to the first.

    Parameters
    ----------
    $mdp
    $policy
        It is the first policy. At discount 1, None is one that surely ends.
    $iterates
    $tolerance

    Returns
    -------
    Improvement
        The evaluation of the last policy, with the earlier ones in `iterates` if asked for.

    Examples
    --------
    >>> mdp = MDP([[[1], [1]]], [[0, 1]], discount="1/2")
    >>> [each.value[0] for each in policy_iteration(mdp, iterates=True).iterates]
    [Fraction(1, 1), Fraction(2, 1)]
    """
    first = _first_policy(mdp, policy, "policy_iteration")

    def work(planner: Planner) -> Improvement:
        start = planner.first_candidate(first, is_default=policy is None)
        rounds = planner.rounds(planner.process.mean_of(REWARD), start)
        result, final = _record(rounds, mdp.system.scalar(0, ""), iterates)
        require_optimal(planner, final, result)
        return result

    # At discount 1, near-ties need the extra digits.
    lowest = Precision.STANDARD if criterion_of(mdp).has_mean_reward else Precision.EXTENDED
    return plan(mdp, read_positive(tolerance, "tolerance"), "the optimal policy", work, lowest)


@documented
def mvpi(
    mdp: MDP,
    policy: Any = None,
    risk_aversion: Any = 0,
    *,
    iterates: bool = False,
    tolerance: float = DEFAULT_TOLERANCE,
) -> Improvement:
    """Fix y at the policy's J, solve the MDP with reward R − λ(R − y)², and repeat.

    This is mean-variance policy iteration. η never falls, but may stop short of `optimize`'s.

    Parameters
    ----------
    $mdp
    $policy
        It is the first policy.
    $risk_aversion
    $iterates
    $tolerance

    Returns
    -------
    Improvement
        The evaluation of the last policy, with the earlier ones in `iterates` if asked for.

    Examples
    --------
    >>> mdp = MDP([[[1], [1]]], [[0, 1]], discount="1/2")
    >>> mvpi(mdp, [0], risk_aversion=2).objective, mvpi(mdp, [1], risk_aversion=2).objective
    (Fraction(0, 1), Fraction(1, 1))
    """
    first = _first_policy(mdp, policy, "mvpi", risk_aversion)
    aversion = read_risk_aversion(risk_aversion, mdp.system)
    require_volatility(criterion_of(mdp))

    def work(planner: Planner) -> Improvement:
        start = planner.first_candidate(first, is_default=False)
        rounds = mvpi_rounds(planner, planner.numbers.lift(aversion), start)
        result, final = _record(rounds, aversion, iterates)
        if not is_negligible(planner, final.gap, magnitudes(final.values)[0].max()):
            raise Undecided
        return result

    return plan(mdp, read_positive(tolerance, "tolerance"), "MVPI's policy", work)


def _first_policy(mdp: MDP, policy: Any, name: str, *arguments: Any) -> Array:
    require_model(mdp)
    probabilities = read_policy(mdp, policy)
    require_ordering(mdp, name, probabilities, *arguments)
    return probabilities


def _record(
    rounds: Iterable[Candidate], aversion: Scalar, iterates: bool
) -> tuple[Improvement, Candidate]:
    """Evaluations start afresh, so that a long run does not hold every policy's factors."""
    arguments: deque[tuple[Any, ...]] = deque(maxlen=None if iterates else 1)
    for candidate in rounds:
        each = candidate.evaluation
        arguments.append((each.mdp, each.policy, aversion, each.system, each.tolerance))
    result = Improvement(*arguments[-1])
    if iterates:
        result.iterates = tuple(Evaluation(*each) for each in arguments)
    return result, candidate
