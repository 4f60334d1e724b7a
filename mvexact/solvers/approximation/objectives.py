"""The four errors of a linear value function, their minimisers, and the projection Π.

With δ = r + γPv − v, each is a mean square under the state weights:

    value               V − v
    bellman             δ
    projected_bellman   Πδ
    td                  R + γv(s') − v(s), over the outcomes too
"""

from functools import cache, partial
from itertools import starmap
from typing import Any, NamedTuple

import numpy as np

from mvexact.arithmetic.numbers import Working
from mvexact.arithmetic.systems import Array, Scalar, as_array
from mvexact.core.batches import largest_entry, over_members, over_policies
from mvexact.core.evaluation import Evaluation
from mvexact.core.masking import mask_unavailable
from mvexact.core.precision import SCALE_FLOOR
from mvexact.core.process import Steps
from mvexact.errors import InvalidArgument
from mvexact.linalg.dense import product, solve, solve_tested
from mvexact.model.features import MAX_MATRIX_ENTRIES, by_feature, require_entries
from mvexact.model.labelled import by_label
from mvexact.model.validation import read_choice, without_mask
from mvexact.solvers.approximation.docstrings import documented
from mvexact.solvers.approximation.fixed_points import LinearFit, fitted, fixed_point, linear_fit
from mvexact.solvers.approximation.problems import Problem, Span, read_problem
from mvexact.solvers.approximation.spaces import Space
from mvexact.solvers.approximation.targets import Rewards, Target

_ENTRIES_AT_ONCE = 2**20


class ApproximationErrors(NamedTuple):
    """Mean squares: VE, BE, PBE and TDE."""

    value: Scalar
    bellman: Scalar
    projected_bellman: Scalar
    td: Scalar


@documented
def best_fit(
    result: Evaluation,
    features: Any,
    error: str = "value",
    *,
    state_weights: Any = None,
    method: str = "direct",
    quantity: str = "transformed_value",
    mean_reward: Any = None,
    least_norm: bool = False,
) -> LinearFit:
    """The coefficients that minimise one of the four mean squared errors.

    Parameters
    ----------
    $result
    $features
    error : {"value", "bellman", "projected_bellman", "td"}
        The field of `ApproximationErrors` to minimise.
    $state_weights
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
    >>> coin = MDP([[["1/2", "1/2"]]] * 2, [1, 0], discount="1/2")
    >>> best_fit(evaluate(coin), [[1, 0], [0, 1]], "td").values
    array([Fraction(7, 5), Fraction(3, 5)], dtype=object)
    """
    read_choice(error, "error", ApproximationErrors._fields)

    def compute(problem: Problem, target: Target) -> tuple[Any, ...]:
        if error in ("value", "projected_bellman"):
            span = problem.span(least_norm)
            locate = partial(fixed_point, span, int(error == "value"))
        else:
            span = problem.span(least_norm, problem.space.support_and_next)
            locate = partial(_least_bellman_error if error == "bellman" else _least_td_error, span)
        return fitted(problem, span, target, locate)

    result, inputs = read_problem(result, features, state_weights, mean_reward)
    return linear_fit(result, inputs, (quantity, method, mean_reward), compute)


def _least_bellman_error(span: Span, space: Space, rewards: Rewards) -> Working:
    if span.is_square and space.is_closed:
        return span.project(space, rewards.values)
    trials = space.minus_next(span.basis(space).vectors)
    return solve_tested(space.numbers, trials * space.weights, trials, rewards.means)


def _least_td_error(span: Span, space: Space, rewards: Rewards) -> Working:
    """Solves E[bbᵀ]ω = E[Rb] for b = φ − γφ', from the masses that arrive in each state."""
    numbers, discount, size = space.numbers, space.process.discount, space.process.size
    steps, flows = space.flows()
    arrivals, payments = (
        space.arrivals(numbers.scatter(masses, steps.next_state, size))
        for masses in (flows, flows * rewards.of(steps))
    )
    features, weights = span.basis(space).vectors, space.weights
    cross = product(numbers, features * weights, space.minus_next(features).T)
    squares = product(numbers, features * (arrivals * discount**2 - weights), features.T)
    known = features @ (weights * rewards.means[0] - payments * discount)
    return solve(numbers, cross + cross.T + squares, known.reshape(1, -1))


@documented
def approximation_errors(
    result: Evaluation,
    features: Any,
    coefficients: Any,
    *,
    offset: Any = 0,
    state_weights: Any = None,
    quantity: str = "transformed_value",
    mean_reward: Any = None,
) -> ApproximationErrors:
    """The four mean squared errors of the values `features @ coefficients + offset`.

    Parameters
    ----------
    $result
    $features
    coefficients : array_like
        (K,), or (..., K) for many at once, such as a learner's history.
    offset : number
        A constant added to every value, such as the `offset` of a factored fit.
    $state_weights
    $quantity
    $mean_reward

    Returns
    -------
    ApproximationErrors
        `value`, `bellman`, `projected_bellman` and `td`, each of shape (...).
    """
    result, inputs = read_problem(
        result, features, state_weights, coefficients, offset, mean_reward
    )
    offset, count = result.system.scalar(offset, "offset"), inputs.features.shape[-1]
    coefficients = by_feature(result.mdp, inputs.features, coefficients, "coefficients")
    coefficients = without_mask(coefficients, "coefficients", result.mdp.given_available)
    coefficients = result.system.convert(coefficients, "coefficients")
    if coefficients.shape[-1:] != (count,) or not coefficients.size:
        raise InvalidArgument(
            f"coefficients has shape {coefficients.shape}; give one for each of the {count} "
            "features, along the last axis."
        )
    history = coefficients.reshape(-1, count)
    length = max(_ENTRIES_AT_ONCE // len(result.mdp.table.reward), 1)

    def compute(member: Evaluation) -> tuple[Any, ...]:
        problem = Problem(member, *inputs)
        target, span = Target.read(member, quantity, "direct", mean_reward), _own_span(problem)

        @cache
        def errors(space: Space) -> Working:
            numbers, rewards = space.numbers, Rewards(space, target)
            rows = numbers.lift(problem.rows)
            level = numbers.lift(space.live) * numbers.lift(offset)
            parts = []
            for start in range(0, len(history), length):
                values = product(numbers, numbers.lift(history[start : start + length]), rows)
                parts.append(_errors(span, space, rewards, values + level))
            return numbers.concatenate(parts, axis=1).reshape(-1, *coefficients.shape[:-1])

        def size(reward: float, horizon: float) -> float:
            # With no rewards, an error of 0 is still rounded at the size of the given terms.
            terms = largest_entry(history) * largest_entry(inputs.features)
            value = target.natural_size(reward, horizon) + SCALE_FLOOR * terms
            return value * value

        def certified(index: int, name: str) -> Any:
            return problem.certify(f"{name} error", lambda at: errors(at)[index], size, False)

        return tuple(starmap(certified, enumerate(ApproximationErrors._fields)))

    return ApproximationErrors(*over_members(result, compute))


def _own_span(problem: Problem) -> Span | None:
    """Independent features that project the weighted entries as all do; None if all are 0."""
    support = problem.space.support
    columns = problem.pivots(support).columns
    return Span(problem.rows[columns], support) if len(columns) else None


def _errors(span: Span | None, space: Space, rewards: Rewards, values: Working) -> Working:
    """(4, n), for n rows of values."""
    numbers, process = space.numbers, space.process
    misses = rewards.means - space.minus_next(values)
    if span is None:
        projected = misses * 0
    else:
        projected = product(numbers, span.project(space, misses), span.basis(space).vectors)

    later = space.state_values(values)
    ahead = later * process.discount

    def square(step: Steps) -> Working:
        here = values[:, space.at(step.state, step.action)]
        return (rewards.of(step) + ahead[:, step.next_state] - here) ** 2

    squares = process.expect(square)
    if len(space.shape) == 2:  # the next action is random too
        spread = values.reshape(-1, *space.shape) - numbers.with_axes(later, 1)
        variances = space.formulas.chain.average(spread * spread) * process.discount**2
        squares = squares + process.transitions.expect(variances)
    means = (rewards.values - values) ** 2, misses**2, projected**2, space.from_pairs(squares)
    return numbers.concatenate([(mean @ space.weights).reshape(1, -1) for mean in means])


@documented
def project(
    result: Evaluation,
    features: Any,
    values: Any,
    *,
    state_weights: Any = None,
    least_norm: bool = False,
) -> Array:
    """Πv: the linear function nearest to some values, in the weighted norm.

    Parameters
    ----------
    $result
    $features
    values : array_like
        (..., S), or (..., S, A) with (S, A, K) features.
    $state_weights
    $least_norm
        It matters here only if the features leave an entry with no weight open.

    Returns
    -------
    ndarray
        Of the shape of `values`.
    """
    result, inputs = read_problem(result, features, state_weights, values)
    mdp, shape = result.mdp, inputs.features.shape[:-1]
    leading = [None] * (as_array(values, "values", drops_mask=True).ndim - len(shape))
    values = by_label(values, "values", *leading, *(mdp.states, mdp.actions)[: len(shape)])
    values = result.system.convert(without_mask(values, "values", mdp.given_available), "values")
    if values.shape[-len(shape) :] != shape or not values.size:
        raise InvalidArgument(f"values has shape {values.shape}; it must end in {shape}.")
    size = largest_entry(values)

    def compute(member: Evaluation) -> tuple[Array]:
        problem = Problem(member, *inputs)
        rows, span = problem.space.padded_rows(values), _own_span(problem)
        if span is None or span.rank < len(problem.pivots(problem.space.live).columns):
            span = problem.span(least_norm)

        def formula(space: Space) -> Working:
            coordinates = span.project(space, space.numbers.lift(rows))
            nearest = product(space.numbers, coordinates, span.basis(space).vectors)
            return space.visible(nearest).reshape(values.shape)

        return (problem.certify("projection", formula, lambda *_: size, len(rows) == 1),)

    nearest: Array = over_policies(result, compute)[0]
    return mask_unavailable(mdp, nearest) if len(shape) == 2 else nearest


@documented
def projection(
    result: Evaluation, features: Any, *, state_weights: Any = None, least_norm: bool = False
) -> Array:
    """The matrix Π = Φ(ΦᵀDΦ)⁻¹ΦᵀD, which `project` applies.

    Parameters
    ----------
    $result
    $features
    $state_weights
    $least_norm

    Returns
    -------
    ndarray
        (S, S), or (S·A, S·A) for (S, A, K) features.
    """
    shape = read_problem(result, features, state_weights)[1].features.shape[:-1]
    size = int(np.prod(shape))
    require_entries((size, size), "the projection", MAX_MATRIX_ENTRIES)
    units = np.eye(size, dtype=bool).reshape(size, *shape)
    images = project(result, features, units, state_weights=state_weights, least_norm=least_norm)
    return np.asarray(images).reshape(*images.shape[: -len(shape)], size).swapaxes(-1, -2)
