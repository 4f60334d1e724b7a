"""The mean dynamics of linear SARSA (Zou, Xu and Liang 2019).

The coefficients θ give the policy π_θ = (1 − ε) softmax(φ·θ/temperature) + ε·uniform, where ε is
`exploration`. Under it the mean update is ḡ(θ) = A_θ θ + b_θ, and SARSA can only settle at a zero.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from mvexact.arithmetic.backends import numbers_of
from mvexact.arithmetic.systems import Array, Floats, frozen
from mvexact.core.evaluation import evaluate
from mvexact.errors import InvalidArgument, MvexactError
from mvexact.model.features import read_features
from mvexact.model.mdp import MDP, require_model
from mvexact.model.policies import read_policy
from mvexact.model.softmax import SoftmaxPolicy
from mvexact.model.validation import read_coefficients, read_positive, read_unit_interval
from mvexact.solvers.approximation import td_fixed_point, td_system
from mvexact.theory.arguments import MAX_TRIALS, read_size
from mvexact.theory.interface import public

_DIFFERENCE_STEP = 1e-5
_LARGEST_LAST_STEP = 1e-10
_SAME_POINT = 1e-6
_NEWTON_STEPS = 3


class SarsaSystem(NamedTuple):
    matrix: Array
    """A_θ."""
    vector: Array
    """b_θ."""
    direction: Array
    """ḡ(θ), as `matrix @ θ + vector`; so in floats it is as accurate as those terms, not itself."""
    policy: Array


@dataclass(frozen=True, eq=False)
class SarsaFixedPoint:
    """A zero of ḡ that Newton's method found. Its accuracy is estimated, not proved.

    Attributes
    ----------
    coefficients, policy : ndarray
        θ and π_θ.
    stable : bool or None
        Whether the mean dynamics return to it from nearby; None if finite differences cannot tell.
    error_bound : None
        There is no proved bound. Newton's last step was below 1e-10 of the point's size.
    """

    coefficients: Floats
    policy: Floats = field(repr=False)
    stable: bool | None
    error_bound: None = None


@public
def sarsa_system(
    mdp: MDP, features: Any, coefficients: Any, *, temperature: Any, exploration: Any = 0
) -> SarsaSystem:
    """A_θ, b_θ and ḡ(θ) for (S, A, K) features, weighted by the long-run visits of π_θ.

    Parameters
    ----------
    $mdp
    $pair_features
    coefficients : array_like
        (K,): θ.
    $temperature
    $exploration

    Returns
    -------
    SarsaSystem
        The `matrix` A_θ, the `vector` b_θ, the `direction` ḡ(θ) and the `policy` π_θ.

    Examples
    --------
    >>> mdp = MDP([[[1], [1]]], [1], discount="1/2")
    >>> sarsa_system(mdp, [[[1], [-1]]], [0], temperature=1).matrix
    array([[Fraction(-1, 1)]], dtype=object)
    """
    features, system = read_pair_features(mdp, features), mdp.system
    coefficients = read_coefficients(
        coefficients, (features.shape[2],), "coefficients", mdp.given_available, system
    )
    read_positive(temperature, "temperature")
    share = read_unit_interval(exploration, "exploration", system)
    softmax = SoftmaxPolicy(features, coefficients / system.scalar(temperature, "temperature"))
    result = evaluate(mdp, (1 - share) * read_policy(mdp, softmax) + share * read_policy(mdp, None))
    found, numbers = td_system(result, features), numbers_of(system)
    direction = numbers.lift(found.matrix) @ numbers.lift(coefficients) + numbers.lift(found.vector)
    return SarsaSystem(found.matrix, found.vector, frozen(numbers.export(direction)), result.policy)


@public
def sarsa_fixed_points(
    mdp: MDP,
    features: Any,
    *,
    temperature: Any,
    radius: Any,
    exploration: Any = 0,
    starts: int = 16,
) -> list[SarsaFixedPoint]:
    """The zeros of ḡ within `radius` of 0 that a root finder reaches from `starts` spread points.

    They are floats with no proved error bound, and a search cannot show that there are no others.

    Parameters
    ----------
    $mdp
    $pair_features
    $temperature
    $radius
    $exploration
    starts : int
        The number of points of the ball from which the search starts.

    Returns
    -------
    list of SarsaFixedPoint
        In lexicographic order, each with its `coefficients`, `policy` and `stable`.
    """
    from scipy.optimize import root

    require_model(mdp)
    mdp = mdp.floating()
    given, features = features, read_pair_features(mdp, features)
    radius = read_positive(radius, "radius")
    temperature = read_positive(temperature, "temperature")
    starts = read_size(starts, "starts", most=MAX_TRIALS)
    read_unit_interval(exploration, "exploration", mdp.system)
    td_fixed_point(evaluate(mdp), given)  # dependent features would make a line of zeros

    def system(coefficients: Floats) -> SarsaSystem:
        return sarsa_system(
            mdp, features, coefficients, temperature=temperature, exploration=exploration
        )

    def miss(coefficients: Floats) -> Floats:
        """From θ to the TD fixed point of π_θ. Unlike ḡ, it is not small where visits are rare."""
        found = system(coefficients)
        return np.asarray(np.linalg.solve(found.matrix, found.direction))

    def jacobian(function: Callable[[Floats], Floats], point: Floats, stretch: int = 1) -> Floats:
        length = _DIFFERENCE_STEP * min(radius, temperature / float(abs(features).max()))
        steps = np.eye(len(point)) * stretch * max(length, 1e-9 * float(abs(point).max()))
        slopes = [
            (function(point + step) - function(point - step)) / (2 * step.max()) for step in steps
        ]
        return np.transpose(slopes)

    points: list[Floats] = []
    for start in _spread_points(starts, features.shape[2], radius):
        try:
            point = root(miss, start, tol=1e-11).x
            scale = max(float(np.linalg.norm(point)), _SAME_POINT * radius)
            if any(np.linalg.norm(point - other) <= _SAME_POINT * scale for other in points):
                continue
            for _ in range(_NEWTON_STEPS):
                step = np.linalg.solve(jacobian(miss, point), miss(point))
                point = point - step
                if np.linalg.norm(step) <= _LARGEST_LAST_STEP * scale:
                    break
            else:
                continue
        except (MvexactError, np.linalg.LinAlgError):
            continue  # the search strayed to a policy so greedy that floats lose some actions
        if all(np.linalg.norm(point - other) > _SAME_POINT * scale for other in points):
            points.append(point)

    def growth_rate(point: Floats, stretch: int) -> float:
        slopes = jacobian(lambda near: system(near).direction, point, stretch)
        return float(np.linalg.eigvals(slopes).real.max())

    def described(point: Floats) -> SarsaFixedPoint:
        rate, coarser = growth_rate(point, 1), growth_rate(point, 8)
        stable = rate < 0 if abs(rate) > 4 * abs(rate - coarser) else None
        return SarsaFixedPoint(frozen(point + 0.0), system(point).policy, stable)

    return [
        described(point) for point in sorted(points, key=tuple) if np.linalg.norm(point) <= radius
    ]


def read_pair_features(mdp: MDP, features: Any) -> Array:
    require_model(mdp)
    stored = read_features(mdp, features, pairs=True)
    if stored.ndim != 3:
        raise InvalidArgument(
            f"features has shape {stored.shape}; SARSA needs (S, A, K), such as "
            "features.per_action(mdp, features)."
        )
    return stored


def _spread_points(count: int, dimensions: int, radius: float) -> Floats:
    """0, and then a Halton sequence in the cube, pulled into the ball."""
    from scipy.stats.qmc import Halton

    points = 2 * Halton(dimensions, scramble=False).random(count) - 1
    points[0] = 0
    return np.asarray(radius * points / np.linalg.norm(points, axis=1, keepdims=True).clip(1))
