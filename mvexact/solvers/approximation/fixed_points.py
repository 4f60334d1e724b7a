"""The fixed point of linear TD(ℓ), and the mean step Aω + b that vanishes there.

With features Φ, weights D, mean rewards r and Z = (I − γℓP)⁻¹:

    A = −ΦᵀD Z (I − γP)Φ        b = ΦᵀD Z r

`off_policy` has the forms for a behaviour policy.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np

from mvexact.arithmetic.numbers import Working
from mvexact.arithmetic.systems import Array, Scalar, System, has_symbols
from mvexact.core.batches import over_members, over_policies
from mvexact.core.evaluation import Evaluation
from mvexact.core.masking import mask_unavailable
from mvexact.core.precision import Undecided, escalate
from mvexact.errors import Inaccurate, MvexactError, Undefined
from mvexact.lazy import lazy
from mvexact.linalg.dense import condition_number, product, solve
from mvexact.linalg.dependence import cancels
from mvexact.linalg.interface import Precision
from mvexact.linalg.stability import is_stable
from mvexact.model.validation import read_unit_interval
from mvexact.solvers.approximation.docstrings import documented
from mvexact.solvers.approximation.off_policy import read_algorithm
from mvexact.solvers.approximation.problems import Inputs, Problem, Span, read_problem
from mvexact.solvers.approximation.spaces import Space
from mvexact.solvers.approximation.targets import Rewards, Target

_MOST_EXACT_FEATURES = 20
"""Past this the exact test of stability is beyond any budget, so its matrix is not built."""
_LONGEST_TELLING_HORIZON = 1e12
"""A is as small as 1/horizon with no cancellation, so past this a small A says nothing."""


@dataclass(frozen=True, eq=False, repr=False)
class LinearFit:
    """`values` is `features @ coefficients + offset`, rounded once; and 0 where a run has ended."""

    coefficients: Array
    values: Array
    offset: Scalar
    _result: Evaluation
    _inputs: Inputs
    _trace_decay: Scalar

    @lazy
    def stable(self) -> Any:
        """Whether TD with these features and weights converges for small steps. If not, its fixed
        point solves TD's equations, but TD does not go there. For `best_fit` it is about TD(0)."""
        return self._for_each_policy(partial(_is_stable, self._trace_decay))

    @lazy
    def condition_number(self) -> Any:
        """Of √D·Φ, as a float: about how much the coefficients magnify a change in the features."""
        return self._for_each_policy(_condition_number)

    def _for_each_policy(self, measure: Callable[[Problem], Any]) -> Any:
        return over_policies(self._result, lambda one: (measure(Problem(one, *self._inputs)),))[0]

    def __repr__(self) -> str:
        try:
            stable = repr(self.stable)
        except MvexactError:
            stable = "unknown"
        return (
            f"LinearFit(coefficients={self.coefficients!r}, values={self.values!r}, "
            f"offset={self.offset!r}, stable={stable})"
        )


class TDSystem(NamedTuple):
    """The mean TD step from coefficients ω is `matrix @ ω + vector`, that is Aω + b."""

    matrix: Array
    vector: Array


@documented
def td_fixed_point(
    result: Evaluation,
    features: Any,
    *,
    state_weights: Any = None,
    trace_decay: Any = 0,
    behaviour: Any = None,
    algorithm: str = "td",
    weight_clip: Any = None,
    trace_clip: Any = None,
    method: str = "direct",
    quantity: str = "transformed_value",
    mean_reward: Any = None,
    least_norm: bool = False,
) -> LinearFit:
    """The coefficients at which the mean step of linear TD(ℓ) is 0, and which LSTD estimates.

    Under the default weights TD converges to them. Under others, or off policy, it may diverge:
    read `stable`.

    Parameters
    ----------
    $result
    $features
    $state_weights
    $trace_decay
    $off_policy
    $method
    $quantity
    $mean_reward
    $least_norm

    Returns
    -------
    LinearFit
        `coefficients`, `values`, `offset`, `stable` and `condition_number`.

    Examples
    --------
    >>> from mvexact import MDP, evaluate
    >>> swap = MDP([[[0, 1]], [[1, 0]]], [1, 0], discount="1/2", start=0)
    >>> td_fixed_point(evaluate(swap), [1, 2]).coefficients
    array([Fraction(1, 3)], dtype=object)
    >>> td_fixed_point(evaluate(swap, risk_aversion=1), [1, 2], method="factored").values
    array([Fraction(-4, 9), Fraction(0, 1)], dtype=object)
    """
    result, inputs = read_problem(
        result, features, state_weights, trace_decay, mean_reward, behaviour
    )
    trace_decay = read_unit_interval(trace_decay, "trace_decay", result.system)
    clips = {"weight_clip": weight_clip, "trace_clip": trace_clip}
    inputs = inputs._replace(
        algorithm=read_algorithm(result, inputs.features, algorithm, behaviour, trace_decay, clips)
    )

    def compute(problem: Problem, target: Target) -> tuple[Any, ...]:
        span = problem.span(least_norm)
        return fitted(problem, span, target, partial(fixed_point, span, trace_decay))

    return linear_fit(result, inputs, (quantity, method, mean_reward), compute, trace_decay)


@documented
def td_system(
    result: Evaluation,
    features: Any,
    *,
    state_weights: Any = None,
    trace_decay: Any = 0,
    behaviour: Any = None,
    algorithm: str = "td",
    weight_clip: Any = None,
    trace_clip: Any = None,
    method: str = "direct",
    quantity: str = "transformed_value",
    mean_reward: Any = None,
) -> TDSystem:
    """The matrices A and b behind `td_fixed_point`, whether or not A is singular.

    TD converges for small steps if every eigenvalue of A has a negative real part.

    Parameters
    ----------
    $result
    $features
    $state_weights
    $trace_decay
    $off_policy
    $method
    $quantity
    $mean_reward

    Returns
    -------
    TDSystem
        The (K, K) `matrix` A and the (K,) `vector` b of the mean step Aω + b.
    """
    result, inputs = read_problem(
        result, features, state_weights, trace_decay, mean_reward, behaviour
    )
    trace_decay = read_unit_interval(trace_decay, "trace_decay", result.system)
    clips = {"weight_clip": weight_clip, "trace_clip": trace_clip}
    inputs = inputs._replace(
        algorithm=read_algorithm(result, inputs.features, algorithm, behaviour, trace_decay, clips)
    )

    def compute(member: Evaluation) -> tuple[Array, Array]:
        problem = Problem(member, *inputs)
        target, size = Target.read(member, quantity, method, mean_reward), problem.feature_size
        system = cache(partial(_mean_step, problem.rows, target, trace_decay))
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


def _mean_step(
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
    if span.is_square and space.is_closed and space.finds_true_values:
        return span.project(space, rewards.values)
    vectors, formulas = span.basis(space).vectors, space.formulas
    trials, targets = _traced(space, vectors, rewards, trace_decay)
    if (
        not space.is_definite(trace_decay)
        and cancels(space.numbers, vectors, trials, partial(span.rough_weights, space))
        and formulas.criterion.horizon(formulas.chain) < _LONGEST_TELLING_HORIZON
    ):
        raise ZeroDivisionError  # A is singular for the numbers that were meant
    return span.solve(space, trials, targets)


def _traced(
    space: Space, features: Working, rewards: Rewards, trace_decay: Scalar
) -> tuple[Working, Working]:
    """Z(I − γP)Φ and Zr."""
    if space.is_monte_carlo(trace_decay):
        return features, rewards.values
    trials = space.minus_next(features)
    if trace_decay == 0:
        return trials, rewards.means
    rows = space.traced(space.numbers.concatenate([trials, rewards.means]), trace_decay)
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
    inputs: Inputs,
    target: tuple[Any, Any, Any],
    compute: Callable[[Problem, Target], tuple[Any, ...]],
    trace_decay: Scalar = 0,
) -> LinearFit:
    """The fit of each member of an evaluation; `target` is what `Target.read` takes."""
    coefficients, values, offset = over_members(
        result, lambda member: compute(Problem(member, *inputs), Target.read(member, *target))
    )
    if inputs.features.ndim == 3:
        values = mask_unavailable(result.mdp, values)
    return LinearFit(coefficients, values, offset, result, inputs, trace_decay)


def _is_stable(trace_decay: Scalar, problem: Problem) -> bool:
    """Within the row space of the weighted features, which TD's steps never leave."""
    if problem.space.is_definite(trace_decay):
        return True
    span, certify = problem.span(least_norm=True), problem.result.certify

    def attempt(precision: Precision) -> bool:
        if precision > Precision.EXTENDED and span.rank > _MOST_EXACT_FEATURES:
            raise Undecided
        space = problem.space_of(certify.at(precision))
        numbers, rewards = space.numbers, Rewards(space, Target("value", 0))

        def matrix_of(features: Working) -> Working:
            trials = _traced(space, features, rewards, trace_decay)[0]
            return -product(numbers, features * space.weights, trials.T)

        # Being negative definite is enough, and shows in any basis, however ill-conditioned Φ is.
        matrix = matrix_of(span.basis(space).vectors)
        if is_stable(numbers, matrix + matrix.T):
            return True
        if span.mixtures is None:
            matrix = matrix_of(numbers.lift(problem.rows))
        else:
            mixtures = numbers.lift(span.mixtures)
            matrix = matrix_of(product(numbers, mixtures, numbers.lift(problem.rows)))
            matrix = solve(numbers, product(numbers, mixtures, mixtures.T), matrix)
        verdict = is_stable(numbers, matrix)
        if verdict is None:
            raise Undecided
        return verdict

    refusal = partial(
        Inaccurate,
        "an eigenvalue of A is too near the imaginary axis for floats to tell whether TD is "
        "stable. Rescale or orthogonalise the features, or evaluate mdp.exact().",
    )
    return escalate(problem.space.process, attempt, refusal)


def _condition_number(problem: Problem) -> float:
    if len(problem.pivots(problem.space.support).columns) < len(problem.rows):
        return np.inf
    weights = problem.certify("state_weights", lambda space: space.weights, lambda *_: 1.0)
    if has_symbols(weights, problem.rows):
        raise Undefined("symbols have no condition number; substitute numbers for them.")
    rows = System.EXACT.convert(problem.rows, "") if problem.rows.dtype == object else problem.rows
    return condition_number(rows, weights.astype(float))
