"""The fixed point of linear TD(ℓ), and the mean step Aω + b that vanishes there.

With features Φ, weights D, mean rewards r and Z = (I − γℓP)⁻¹:

    A = −ΦᵀD Z (I − γP)Φ        b = ΦᵀD Z r
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np

from mvexact.arithmetic.numbers import Working
from mvexact.arithmetic.systems import Array, Scalar, System, has_symbols
from mvexact.core.batches import over_members, over_policies
from mvexact.core.evaluation import Evaluation
from mvexact.errors import Undefined
from mvexact.lazy import lazy
from mvexact.linalg.dense import condition_number, product
from mvexact.model.validation import read_unit_interval
from mvexact.solvers.approximation.problems import Problem, Span, read_problem
from mvexact.solvers.approximation.spaces import Space
from mvexact.solvers.approximation.targets import Rewards, Target


@dataclass(frozen=True, eq=False)
class LinearFit:
    """`values` is `features @ coefficients + offset`, rounded once; and 0 where a run has ended."""

    coefficients: Array
    values: Array
    offset: Scalar
    _measure: Callable[[], Any] = field(repr=False)

    @lazy
    def condition_number(self) -> Any:
        """Of √D·Φ, as a float: about how much the coefficients magnify a change in the features."""
        return self._measure()


class TDSystem(NamedTuple):
    """The mean TD step from coefficients ω is `matrix @ ω + vector`, that is Aω + b."""

    matrix: Array
    vector: Array


def td_fixed_point(
    result: Evaluation,
    features: Any,
    *,
    state_weights: Any = None,
    trace_decay: Any = 0,
    method: str = "direct",
    quantity: str = "transformed_value",
    mean_reward: Any = None,
    least_norm: bool = False,
) -> LinearFit:
    """Where linear TD(ℓ) and LSTD settle: for values with (S, K) features, or for action values
    with (S, A, K) features.

    The weights default to `visit_weights`. `method="direct"` learns from R − λ(R − J)², and
    `"factored"` combines the fixed points of V and M. `mean_reward` is an estimate to use for J.
    Dependent features are an error, unless `least_norm` picks the solution that TD reaches from 0.

    >>> from mvexact import MDP, evaluate
    >>> swap = MDP([[[0, 1]], [[1, 0]]], [1, 0], discount="1/2", start=0)
    >>> td_fixed_point(evaluate(swap), [1, 2]).coefficients
    array([Fraction(1, 3)], dtype=object)
    >>> td_fixed_point(evaluate(swap, risk_aversion=1), [1, 2], method="factored").values
    array([Fraction(-4, 9), Fraction(0, 1)], dtype=object)
    """
    given = read_problem(result, features, state_weights, trace_decay, mean_reward)
    trace_decay = read_unit_interval(trace_decay, "trace_decay", given[0].system)

    def compute(problem: Problem, target: Target) -> tuple[Any, ...]:
        span = problem.span(least_norm)
        return fitted(problem, span, target, partial(fixed_point, span, trace_decay))

    return linear_fit(*given, (quantity, method, mean_reward), compute)


def td_system(
    result: Evaluation,
    features: Any,
    *,
    state_weights: Any = None,
    trace_decay: Any = 0,
    method: str = "direct",
    quantity: str = "transformed_value",
    mean_reward: Any = None,
) -> TDSystem:
    """The matrices A and b behind `td_fixed_point`, whether or not A is singular.

    TD converges for small steps if every eigenvalue of A has a negative real part.
    """
    result, features, state_weights = read_problem(
        result, features, state_weights, trace_decay, mean_reward
    )
    trace_decay = read_unit_interval(trace_decay, "trace_decay", result.system)

    def compute(member: Evaluation) -> tuple[Array, Array]:
        problem = Problem(member, features, state_weights)
        target, size = Target.read(member, quantity, method, mean_reward), problem.feature_size
        system = cache(partial(mean_step, problem.rows, target, trace_decay))
        return (
            problem.certify("matrix A", lambda at: system(at)[0], lambda *_: size * size, False),
            problem.certify(
                "vector b",
                lambda space: system(space)[1],
                lambda reward, horizon: size * target.natural_size(reward, 1),
                entrywise=False,
            ),
        )

    return TDSystem(*over_members(result, compute))


def mean_step(
    rows: Array, target: Target, trace_decay: Scalar, space: Space
) -> tuple[Working, Working]:
    """A and b in working numbers, for stored Φᵀ."""
    numbers = space.numbers
    features = numbers.lift(rows)
    trials, targets = _traced(space, features, Rewards(space, target), trace_decay)
    tests = features * space.weights
    return -product(numbers, tests, trials.T), tests @ targets[0]


def fixed_point(span: Span, trace_decay: Scalar, space: Space, rewards: Rewards) -> Working:
    """Its coordinates in the span's basis."""
    if span.is_square and space.is_closed:
        trace_decay = 1  # every ℓ finds the true values
    return span.solve(space, *_traced(space, span.basis(space).vectors, rewards, trace_decay))


def _traced(
    space: Space, features: Working, rewards: Rewards, trace_decay: Scalar
) -> tuple[Working, Working]:
    """Z(I − γP)Φ and Zr."""
    if trace_decay == 1:
        return features, rewards.values
    trials = space.minus_next(features)
    if trace_decay == 0:
        return trials, rewards.means
    discount = space.process.discount * space.numbers.lift(trace_decay)
    rows = space.numbers.concatenate([trials, rewards.means])
    rows = space.accumulate(rows, space.formulas.resolvent_at(discount), discount)
    return rows[:-1], rows[-1:]


def fitted(
    problem: Problem, span: Span, target: Target, locate: Callable[[Space, Rewards], Working]
) -> tuple[Array, Array, Scalar]:
    """The stored coefficients, values and offset at the coordinates that `locate` finds."""
    rewards = cache(partial(Rewards, target=target))
    coordinates = cache(lambda space: locate(space, rewards(space)))

    def coefficients(space: Space) -> Working:
        return span.basis(space).coefficients(coordinates(space))[0]

    def values(space: Space) -> Working:
        rows = coordinates(space) @ span.basis(space).vectors
        return space.visible(rows[0] + space.numbers.lift(space.live) * rewards(space).offset)

    size = target.natural_size
    return (
        problem.certify("coefficients", coefficients, lambda *at: size(*at) / problem.feature_size),
        problem.certify("fitted values", values, size),
        problem.certify("offset", lambda space: rewards(space).offset, size),
    )


def linear_fit(
    result: Evaluation,
    features: Array,
    state_weights: Array | None,
    target: tuple[Any, Any, Any],
    compute: Callable[[Problem, Target], tuple[Any, ...]],
) -> LinearFit:
    """The fit of each member of an evaluation; `target` is what `Target.read` takes."""
    coefficients, values, offset = over_members(
        result,
        lambda member: compute(
            Problem(member, features, state_weights), Target.read(member, *target)
        ),
    )
    measure = partial(_condition_number, result, features, state_weights)
    return LinearFit(coefficients, values, offset, measure)


def _condition_number(result: Evaluation, features: Array, state_weights: Array | None) -> Any:
    def compute(member: Evaluation) -> tuple[float]:
        problem = Problem(member, features, state_weights)
        if len(problem.pivots(problem.space.support).columns) < len(problem.rows):
            return (np.inf,)
        weights = problem.certify("state_weights", lambda space: space.weights, lambda *_: 1.0)
        if has_symbols(weights, features):
            raise Undefined("symbols have no condition number; substitute numbers for them.")
        rows = problem.rows
        if member.system is System.SYMBOLIC:
            rows = System.EXACT.convert(rows, "features")
        return (condition_number(rows, weights.astype(float)),)

    return over_policies(result, compute)[0]
