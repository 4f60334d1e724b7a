"""`optimize`: the best policy for a risk aversion, or under a cap on the volatility."""

from fractions import Fraction
from functools import partial
from typing import Any

from mvexact.arithmetic.systems import show
from mvexact.core.choice import read_criterion
from mvexact.core.criteria import Criterion
from mvexact.core.evaluation import Evaluation
from mvexact.core.optimality import plan, require_ordering, risk_neutral_optimum
from mvexact.core.precision import DEFAULT_TOLERANCE
from mvexact.docstrings import documented
from mvexact.errors import InvalidArgument
from mvexact.linalg.interface import Precision
from mvexact.model.mdp import MDP
from mvexact.model.validation import read_positive, read_risk_aversion
from mvexact.solvers.control.cap import capped_optimum
from mvexact.solvers.control.search import mean_volatility_optimum


@documented
def optimize(
    mdp: MDP,
    risk_aversion: Any = 0,
    *,
    max_volatility: Any = None,
    horizon: int | None = None,
    criterion: str = "discounted",
    tolerance: float = DEFAULT_TOLERANCE,
) -> Evaluation:
    """The evaluation of a policy with the largest η = J − λν² of all, or the largest J under a cap.

    At λ = 0 it is optimal from every state, and at discount 1 among the policies that surely end.
    At λ > 0, or under a cap, it is optimal from the model's start.

    Parameters
    ----------
    $mdp
    $risk_aversion
    max_volatility : number, optional
        In place of λ: find the largest J among all policies whose ν² is at most this. That policy
        may be stochastic.
    $criterion
    $tolerance
        It covers the distance to the true optimum too.

    Returns
    -------
    Evaluation
        Its `policy` is (S, A), and deterministic unless there is a cap. Under a horizon it is a
        `TimeVaryingPolicy` of such rules.

    Examples
    --------
    >>> gamble = [[[(1, 0, 1, False)], [("1/2", 0, 0, False), ("1/2", 0, 4, False)]]]
    >>> mdp = MDP.from_outcomes(gamble, discount="1/2")
    >>> optimize(mdp).objective, optimize(mdp, risk_aversion=1).objective
    (Fraction(2, 1), Fraction(1, 1))
    """
    require_ordering(mdp, "optimize", risk_aversion, max_volatility)
    aversion = read_risk_aversion(risk_aversion, mdp.system)
    tolerance = read_positive(tolerance, "tolerance")
    chosen = read_criterion(mdp, horizon, criterion, mdp.system)
    find = partial(plan, mdp, tolerance, "the optimal policy", criterion=chosen)
    if aversion == 0 and max_volatility is None:
        return find(risk_neutral_optimum)
    require_volatility(chosen)
    if max_volatility is not None:
        cap = _read_cap(max_volatility, aversion, mdp)
        return find(partial(capped_optimum, cap=cap), Precision.EXTENDED)
    return find(partial(mean_volatility_optimum, aversion=aversion))


def _read_cap(max_volatility: Any, aversion: Any, mdp: MDP) -> Fraction:
    if aversion != 0:
        raise InvalidArgument(
            "both risk_aversion and max_volatility are given; choose one way to state the risk."
        )
    if (cap := Fraction(mdp.system.scalar(max_volatility, "max_volatility"))) < 0:
        raise InvalidArgument(f"max_volatility is {show(max_volatility)}; it must be 0 or more.")
    return cap


def require_volatility(criterion: Criterion) -> None:
    criterion.require_mean_reward("Give a horizon, or use optimize at risk aversion 0")
