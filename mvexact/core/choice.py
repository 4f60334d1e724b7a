"""From the `horizon=` and `criterion=` of a call to a criterion, and from that to its formulas."""

from fractions import Fraction
from math import lcm, log10
from typing import Any

from mvexact.arithmetic.systems import System
from mvexact.core.average import Average, AverageFormulas
from mvexact.core.chain import PolicyChain
from mvexact.core.criteria import Criterion, criterion_of
from mvexact.core.formulas import Formulas
from mvexact.core.horizon import FiniteHorizon, HorizonChain, HorizonFormulas
from mvexact.core.process import Process
from mvexact.errors import InvalidArgument, LimitExceeded
from mvexact.model.mdp import MDP
from mvexact.model.validation import read_choice, read_horizon

MAX_HORIZON = 1_000_000
MAX_BACKUPS = 10**11
"""Of the horizon times the outcomes; in fractions, times the digits of a value too."""
MAX_SYMBOLIC_HORIZON = 1_000


def read_criterion(mdp: MDP, horizon: Any, criterion: Any, system: System) -> Criterion:
    """`system` is that of the results."""
    if horizon is None and criterion == "discounted":
        return criterion_of(mdp)
    if read_choice(criterion, "criterion", ["discounted", "average"]) == "average":
        if horizon is not None:
            raise InvalidArgument(
                "both a horizon and criterion='average' are given; choose one. For the mean reward "
                "over a number of steps, give the horizon, with a model of discount 1."
            )
        return Average()
    most = MAX_SYMBOLIC_HORIZON if system is System.SYMBOLIC else MAX_HORIZON
    steps = read_horizon(horizon, most=most)
    assert steps is not None
    outcomes = len(mdp.table.reward)
    longest = MAX_BACKUPS // outcomes
    if mdp.system is System.EXACT:
        longest = int((longest / _digits_per_step(mdp)) ** 0.5)
    if steps > longest:
        way_out = " Or use mdp.floating()." if mdp.system is System.EXACT else ""
        raise LimitExceeded(
            f"horizon is {steps:,}; for this model of {outcomes:,} outcomes the limit is "
            f"{longest:,}. Ask for fewer steps, or for no horizon.{way_out}"
        )
    return FiniteHorizon(steps)


def _digits_per_step(mdp: MDP) -> float:
    """A step multiplies denominators by at most those of all probabilities and the discount."""
    common = 1
    for denominator in {each.denominator for each in mdp.table.probability.tolist()}:
        if (common := lcm(common, denominator)).bit_length() > 10**5:
            break
    return max(log10(common * Fraction(mdp.discount).denominator), 0.1)


def chain_of(process: Process, policy: Any, criterion: Criterion) -> PolicyChain:
    return (HorizonChain if criterion.steps else PolicyChain)(process, policy)


def formulas_of(chain: PolicyChain, criterion: Criterion) -> Formulas:
    return _FORMULAS[criterion.kind](chain, criterion)


_FORMULAS: dict[str, type[Formulas]] = {
    "discounted": Formulas,
    "horizon": HorizonFormulas,
    "average": AverageFormulas,
}
