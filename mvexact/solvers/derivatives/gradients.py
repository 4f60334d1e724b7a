"""First and second derivatives.

With g(s) = Σ_a π A ψ, Y = (I − γP)⁻¹g and Y'(s, a) = γ E[Y(s')]:

    ∇²η = Σ w π [A (ψψᵀ + ∇ψ) + ψY'ᵀ + Y'ψᵀ] + 2λ ∇J∇Jᵀ
"""

from functools import partial
from operator import attrgetter
from typing import Any

import numpy as np

from mvexact.arithmetic.numbers import Working
from mvexact.arithmetic.systems import Array
from mvexact.core.batches import over_members
from mvexact.core.evaluation import Evaluation, evaluate
from mvexact.core.masking import mask_unavailable
from mvexact.core.precision import DEFAULT_TOLERANCE
from mvexact.errors import InvalidArgument
from mvexact.model.features import MAX_MATRIX_ENTRIES, require_entries
from mvexact.model.mdp import MDP
from mvexact.model.validation import without_mask
from mvexact.solvers.derivatives.docstrings import documented
from mvexact.solvers.derivatives.sensitivities import Derivative, Sensitivity, read_scored_policy


@documented
def gradient(
    mdp: MDP,
    policy: Any,
    risk_aversion: Any = 0,
    *,
    quantity: str = "objective",
    scores: Any = None,
    tolerance: float = DEFAULT_TOLERANCE,
) -> Array:
    """The gradient of η, or of another quantity, with respect to a policy's parameters.

    Parameters
    ----------
    $mdp
    $scored_policy
    $risk_aversion
    $quantity
    $scores
    $tolerance

    Returns
    -------
    ndarray
        (K,), in the order of the policy's flat `parameters`.

    Examples
    --------
    >>> from mvexact import SoftmaxPolicy
    >>> bandit = MDP([[[1], [1]]], [[0, 1]], discount="1/2")
    >>> gradient(bandit, SoftmaxPolicy.tabular([[0, 0]]))
    array([Fraction(-1, 4), Fraction(1, 4)], dtype=object)
    """
    result, features = read_scored_policy(mdp, policy, risk_aversion, scores, tolerance)

    def compute(member: Evaluation) -> tuple[Array]:
        return (
            Derivative(member, quantity, features).certify("gradient", attrgetter("gradient"), 1),
        )

    return np.asarray(over_members(result, compute)[0])


@documented
def probability_gradient(
    mdp: MDP,
    policy: Any = None,
    risk_aversion: Any = 0,
    *,
    quantity: str = "objective",
    tolerance: float = DEFAULT_TOLERANCE,
) -> Array:
    """∂η/∂π(a|s) = d(s) A^λ(s, a), for any policy, with each row divided by its sum.

    Back-propagate it through your own probabilities to get the gradient of their parameters.

    Parameters
    ----------
    $mdp
    $policy
    $risk_aversion
    $quantity
    $tolerance

    Returns
    -------
    ndarray
        (S, A), masked at unavailable actions.
    """

    def formula(at: Sensitivity) -> Working:
        return at.process.visible(at.numbers.with_axes(at.weights, 1) * at.advantages, -2)

    def compute(member: Evaluation) -> tuple[Array]:
        return (Derivative(member, quantity).certify("gradient", formula, 1),)

    result = evaluate(mdp, policy, risk_aversion, tolerance=tolerance)
    return mask_unavailable(mdp, over_members(result, compute)[0])


@documented
def hessian(
    mdp: MDP,
    policy: Any,
    risk_aversion: Any = 0,
    *,
    quantity: str = "objective",
    scores: Any = None,
    score_gradients: Any = None,
    tolerance: float = DEFAULT_TOLERANCE,
) -> Array:
    """The second derivatives of η, or of another quantity. They take K solves.

    Parameters
    ----------
    $mdp
    $scored_policy
    $risk_aversion
    $quantity
    $scores
    score_gradients : array_like, optional
        Needed with `scores`: (S, A, K, K), ∇² log π(a|s); or 0 if the logits are linear.
    $tolerance

    Returns
    -------
    ndarray
        (K, K), symmetric.
    """
    if (scores is None) != (score_gradients is None):
        raise InvalidArgument(
            "scores and score_gradients go together; pass score_gradients=0 if the logits are "
            "linear in the parameters."
        )
    result, features = read_scored_policy(
        mdp, policy, risk_aversion, scores, tolerance, score_gradients
    )
    curvatures = None if features is None else _read_curvatures(result, features, score_gradients)

    def compute(member: Evaluation) -> tuple[Array]:
        derivative = Derivative(member, quantity, features)
        require_entries((derivative.count,) * 2, "the Hessian", MAX_MATRIX_ENTRIES)
        return (derivative.certify("Hessian", partial(_hessian, derivative.count, curvatures), 2),)

    return np.asarray(over_members(result, compute)[0])


def _read_curvatures(result: Evaluation, scores: Array, score_gradients: Any) -> Array | None:
    if score_gradients is None:
        return None
    score_gradients = without_mask(
        score_gradients, "score_gradients", result.mdp.given_available, 2
    )
    curvatures, shape = result.system.convert(score_gradients, "score_gradients"), scores.shape
    if curvatures.shape == () and curvatures == 0:
        return None
    if curvatures.shape != shape + shape[-1:]:
        raise InvalidArgument(
            f"score_gradients has shape {curvatures.shape}; it must be {shape + shape[-1:]}, or 0."
        )
    return curvatures


def _hessian(count: int, curvatures: Array | None, at: Sensitivity) -> Working:
    formulas, process, numbers = at.formulas, at.process, at.numbers

    def half(scores: Working) -> Working:
        changes = at.advantages * scores
        later = process.discount * process.transitions.expect(formulas.value_of(changes))
        return at.mean_times_scores(formulas.advantage_of(changes / 2 + later))

    halves = at.matrix(count, half)
    if at.half_curvature != 0:
        slope = at.mean_times_scores(formulas.advantage)
        halves = halves + numbers.with_axes(slope, 1) * slope * numbers.lift(at.half_curvature)
    if curvatures is not None:
        weights = process.visible(at.occupancy * at.advantages, -2).reshape(-1)
        curved = weights @ numbers.lift(curvatures.reshape(-1, count * count))
        halves = halves + curved.reshape(count, count) / 2
    return halves + halves.T
