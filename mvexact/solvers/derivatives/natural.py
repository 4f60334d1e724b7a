"""The Fisher matrix F = Σ w π ψψᵀ, the natural gradient F⁺∇η, and the critic that it defines."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np

from mvexact.arithmetic.numbers import Working
from mvexact.arithmetic.systems import Array, Scalar, System, show
from mvexact.core.batches import over_members
from mvexact.core.evaluation import Evaluation
from mvexact.core.formulas import Formulas
from mvexact.core.masking import mask_unavailable
from mvexact.core.precision import DEFAULT_TOLERANCE
from mvexact.core.structure import Structure
from mvexact.errors import Inaccurate, InvalidArgument
from mvexact.linalg import rank
from mvexact.linalg.dense import orthogonal_part, solve
from mvexact.linalg.dependence import rounding_of
from mvexact.model.features import MAX_MATRIX_ENTRIES, in_blocks, require_entries
from mvexact.model.mdp import MDP
from mvexact.model.validation import holds
from mvexact.solvers.derivatives.docstrings import documented
from mvexact.solvers.derivatives.sensitivities import Derivative, Sensitivity, read_scored_policy


class CompatibleCritic(NamedTuple):
    """The (K,) coefficients ω, which are the natural gradient, and the (S, A) advantages ψ·ω."""

    coefficients: Array
    values: Array


@documented
def fisher(
    mdp: MDP, policy: Any, *, scores: Any = None, tolerance: float = DEFAULT_TOLERANCE
) -> Array:
    """E[ψψᵀ] under the discounted distribution; at discount 1, the sum over an episode.

    Parameters
    ----------
    $mdp
    $scored_policy
    $scores
    $tolerance

    Returns
    -------
    ndarray
        (K, K), symmetric.
    """
    result, features = read_scored_policy(mdp, policy, 0, scores, tolerance)

    def compute(member: Evaluation) -> tuple[Array]:
        derivative = Derivative(member, "expected_return", features)
        count, size = derivative.count, derivative.feature_size
        require_entries((count, count), "the Fisher matrix", MAX_MATRIX_ENTRIES)
        matrix, *_ = member.certify(
            "Fisher matrix",
            lambda formulas: _fisher(count, derivative.at(formulas)),
            lambda *_: size * size,
            entrywise=False,
            from_start=True,
        )
        return (matrix,)

    return np.asarray(over_members(result, compute)[0])


def _fisher(count: int, at: Sensitivity) -> Working:
    halves = at.matrix(count, at.mean_times_scores) / 2
    return halves + halves.T


@documented
def natural_gradient(
    mdp: MDP,
    policy: Any,
    risk_aversion: Any = 0,
    *,
    quantity: str = "objective",
    scores: Any = None,
    damping: Any = 0,
    tolerance: float = DEFAULT_TOLERANCE,
) -> Array:
    """F⁺∇η, or (F + damping·I)⁻¹∇η, for the Fisher matrix F.

    The rank of F comes from the features, so a nearly certain action is never cut off as noise.
    Features that are dependent up to rounding count as dependent.

    Parameters
    ----------
    $mdp
    $scored_policy
    $risk_aversion
    $quantity
    $scores
    $damping
    $tolerance

    Returns
    -------
    ndarray
        (K,), in the order of the policy's flat `parameters`.

    Examples
    --------
    >>> from mvexact import SoftmaxPolicy
    >>> bandit = MDP([[[1], [1]]], [[0, 1]], discount=0.5)
    >>> natural_gradient(bandit, SoftmaxPolicy([[[0], [1]]], [500]))
    array([1.])
    """
    given = mdp, policy, risk_aversion, quantity, scores, damping, tolerance
    return np.asarray(_critic(*given, with_values=False)[0])


@documented
def compatible_critic(
    mdp: MDP,
    policy: Any,
    risk_aversion: Any = 0,
    *,
    quantity: str = "objective",
    scores: Any = None,
    damping: Any = 0,
    tolerance: float = DEFAULT_TOLERANCE,
) -> CompatibleCritic:
    """The least-norm ω that minimises Σ w π (A^λ − ψ·ω)² + damping·‖ω‖².

    With no damping, its values in place of the advantages leave the gradient as it is.

    Parameters
    ----------
    $mdp
    $scored_policy
    $risk_aversion
    $quantity
    $scores
    $damping
    $tolerance

    Returns
    -------
    CompatibleCritic
        The (K,) `coefficients` ω, and the (S, A) `values` ψ·ω, masked at unavailable actions.
    """
    given = mdp, policy, risk_aversion, quantity, scores, damping, tolerance
    coefficients, values = _critic(*given, with_values=True)
    return CompatibleCritic(coefficients, mask_unavailable(mdp, values))


def _critic(
    mdp: MDP,
    policy: Any,
    risk_aversion: Any,
    quantity: str,
    scores: Any,
    damping: Any,
    tolerance: float,
    with_values: bool,
) -> tuple[Array, ...]:
    result, features = read_scored_policy(mdp, policy, risk_aversion, scores, tolerance, damping)
    damping = result.system.scalar(damping, "damping")
    if holds(lambda value: value < 0, damping):
        raise InvalidArgument(f"damping is {show(damping)}; it must be 0 or more.")
    rounding = rounding_of(policy.compact_features if scores is None else scores)

    def compute(member: Evaluation) -> tuple[Array, ...]:
        derivative = Derivative(member, quantity, features)
        coefficients = cache(_natural_formula(derivative, damping, scores is None, rounding))

        def values(at: Sensitivity) -> Working:
            return at.process.visible(at.scores_along(coefficients(at).reshape(1, -1))[0], -2)

        try:
            step = derivative.certify("natural gradient", coefficients, -1)
            return (step, derivative.certify("critic", values, 0)) if with_values else (step,)
        except ZeroDivisionError:
            raise Inaccurate(
                "the natural gradient rests on a probability below the range of floats, which a "
                "gap of about 745 between logits gives. Pass damping=, or scale the parameters."
            ) from None

    return over_members(result, compute)


def _natural_formula(
    derivative: Derivative, damping: Scalar, is_softmax: bool, rounding: float
) -> Callable[[Sensitivity], Working]:
    count, features = derivative.count, derivative.features
    if features is not None:
        require_entries((count, count), "the Fisher matrix", MAX_MATRIX_ENTRIES)
    if damping != 0:
        return partial(_damped_tabular if features is None else partial(_damped, count), damping)
    weighted = _weighted_pairs(derivative.result.certify.formulas.from_start, is_softmax)
    if features is None:
        return partial(_tabular, weighted)
    space = _score_space(derivative.result.system, features, weighted, rounding)
    return partial(_least_norm, *space)


def _weighted_pairs(formulas: Formulas, is_softmax: bool) -> Array:
    """(S, A), from the graph. A softmax takes every available action, even if that rounds to 0."""
    process = formulas.process
    taken = process.available if is_softmax else formulas.chain.played
    states = Structure(process, taken).reachable if process.mdp.discount != 0 else formulas.visited
    return np.asarray(taken & (states & ~formulas.ended)[:, None])[: process.mdp.n_states]


def _score_space(
    system: System, features: Array, weighted: Array, rounding: float
) -> tuple[Array, Array]:
    """The range of F, spanned by the differences between a state's actions: pivots and a basis."""
    if features.ndim == 2:
        features = in_blocks(features, weighted.shape[1])
    firsts = weighted.argmax(axis=1)
    state, action = np.nonzero(weighted & (firsts[:, None] != np.arange(weighted.shape[1])))
    differences = features[state, action], features[state, firsts[state]]
    found = rank.pivots(system, *differences, rounding=rounding)
    rank.require_signal(system, found, features[weighted], rounding)
    return found.columns, rank.row_space(system, found, *differences)


def _least_norm(columns: Array, basis: Array, at: Sensitivity) -> Working:
    """Any solution, here one in the pivot columns, projected on the range of F."""
    numbers, count = at.numbers, basis.shape[1]
    if not len(columns):
        return at.gradient * 0
    matrix = _fisher(count, at)[np.ix_(columns, columns)]
    solution = solve(numbers, matrix, at.gradient[columns].reshape(1, -1))
    if len(columns) < count:
        padded = solution @ numbers.lift(columns[:, None] == np.arange(count))
        solution = orthogonal_part(numbers, padded, numbers.lift(basis))
    return solution[0]


def _damped(count: int, damping: Scalar, at: Sensitivity) -> Working:
    numbers = at.numbers
    matrix = _fisher(count, at) + numbers.lift(np.eye(count, dtype=bool)) * numbers.lift(damping)
    return solve(numbers, matrix, at.gradient.reshape(1, -1))[0]


def _tabular(weighted: Array, at: Sensitivity) -> Working:
    """The advantages less their plain mean, in each state that has weight."""
    numbers = at.numbers
    advantages = at.process.visible(at.advantages, -2)
    counts = numbers.lift(np.maximum(weighted.sum(axis=1), 1))
    means = numbers.with_axes(advantages.sum(axis=-1) / counts, 1)
    return ((advantages - means) * numbers.lift(weighted)).reshape(-1)


def _damped_tabular(damping: Scalar, at: Sensitivity) -> Working:
    """A state's block of F is a diagonal matrix less one of rank 1, with a known inverse."""
    numbers, average = at.numbers, at.formulas.chain.average
    damping = numbers.lift(damping)
    inverses = 1 / (at.occupancy + damping)
    shares = at.occupancy * inverses
    shift = average(shares * at.advantages) / average(inverses * damping)
    step = shares * (at.advantages + numbers.with_axes(shift, 1))
    return at.process.visible(step, -2).reshape(-1)
