"""What one episode does to each linear learner, from the textbook's equations and for all episodes.

A learner's state is x = (coefficients, constants), and an episode adds αDx to the coefficients. The
constants multiply the rewards: they are 1, or (1, Δ, Δ²) for a Ĵ that is off by Δ. Each function
gives the matrices D, of shape (episodes, coefficients, len(x)). None shares code with a learner.
"""

from typing import Any, NamedTuple, cast

import numpy as np

from mvexact.arithmetic.systems import Floats, Mask
from mvexact.estimators.auditing.setting import Experiment
from mvexact.linalg.powers import Powers


class Walks(NamedTuple):
    """The steps of all episodes, time first. Features and rewards are 0 once an episode is over."""

    here: Floats
    """φ."""
    ahead: Floats
    """γφ', and 0 at an end."""
    paid: Floats
    """The reward's term in each constant."""
    ratios: Floats
    is_last: Mask
    discount: float

    @staticmethod
    def of(experiment: Experiment, features: Floats, paid: Floats) -> "Walks":
        steps, alive, discount = experiment.steps, experiment.alive.T, experiment.setting.discount
        return Walks(
            features[steps.states.T] * alive[..., None],
            discount * features[steps.next_states.T] * (alive & ~steps.terminated.T)[..., None],
            paid.transpose(1, 0, 2) * alive[..., None],
            experiment.ratios.T[..., None],
            (np.arange(1, len(alive) + 1)[:, None] == experiment.lengths)[..., None],
            discount,
        )


class Change(NamedTuple):
    """The mean of D, and the covariance of its entries, flat."""

    mean: Floats
    covariance: Floats

    @staticmethod
    def over(chances: Floats, changes: Floats) -> "Change":
        mean = np.tensordot(chances, changes, 1)
        deviations = (changes - mean).reshape(len(changes), -1) * np.sqrt(chances)[:, None]
        return Change(mean, deviations.T @ deviations)


class _Coefficients:
    """Some coefficients during an episode, as functions of the x at its start."""

    def __init__(self, walks: Walks, rate: float, width: int | None = None) -> None:
        _, episodes, features = walks.here.shape
        self._rate, self._width = rate, width or features
        self.blank = np.zeros((episodes, self._width + walks.paid.shape[2]))
        self._steps: list[tuple[Floats, Floats]] = []

    @property
    def change(self) -> Floats:
        directions, sizes = zip(*self._steps, strict=True)
        return np.asarray(np.stack(directions, axis=2) @ np.stack(sizes, axis=1))

    def dot(self, vectors: Floats) -> Floats:
        """vectors·coefficients now."""
        rows = self.blank.copy()
        rows[:, : self._width] = vectors
        for directions, sizes in self._steps if self._rate else ():
            rows += self._rate * np.einsum("ek,ek->e", vectors, directions)[:, None] * sizes
        return rows

    def error(self, slopes: Floats, paid: Floats) -> Floats:
        """paid + slopes·coefficients."""
        rows = self.dot(slopes)
        rows[:, self._width :] += paid
        return rows

    def add(self, directions: Floats, sizes: Floats) -> None:
        self._steps.append((directions, sizes))


def td(walks: Walks, rate: float, trace_decay: float = 0, is_emphatic: bool = False) -> Floats:
    weights, trace, follow_on = _Coefficients(walks, rate), 0 * walks.here[0], 0 * walks.ratios[0]
    for here, ahead, paid, ratio in zip(*walks[:4], strict=True):
        follow_on = follow_on + 1
        emphasis = trace_decay + (1 - trace_decay) * follow_on if is_emphatic else 1
        trace = ratio * (walks.discount * trace_decay * trace + emphasis * here)
        weights.add(trace, weights.error(ahead - here, paid))
        follow_on = walks.discount * ratio * follow_on
    return weights.change


def tdc(walks: Walks, rate: float, speedup: float) -> Floats:
    """The coefficients are ω and then h, whose step size is `speedup` times as large."""
    weights, blank = _Coefficients(walks, rate, 2 * walks.here.shape[2]), 0 * walks.here[0]
    for here, ahead, paid, ratio in zip(*walks[:4], strict=True):
        error = weights.error(np.hstack([ahead - here, blank]), paid)
        expected = weights.dot(np.hstack([blank, here]))
        weights.add(ratio * np.hstack([here, speedup * here]), error)
        weights.add(-np.hstack([ratio * ahead, speedup * here]), expected)
    return weights.change


def naive_residual_gradient(walks: Walks, rate: float) -> Floats:
    weights = _Coefficients(walks, rate)
    for here, ahead, paid in zip(*walks[:3], strict=True):
        weights.add(here - ahead, weights.error(ahead - here, paid))
    return weights.change


def monte_carlo(walks: Walks, rate: float, first_only: bool = False) -> Floats:
    """A truncated return ends with the value that its last state had before the episode."""
    weights, returns = _Coefficients(walks, rate), []
    later = weights.blank
    for ahead, paid, is_last in zip(
        walks.ahead[::-1], walks.paid[::-1], walks.is_last[::-1], strict=True
    ):
        later = np.hstack([ahead * is_last, paid]) + walks.discount * later
        returns.append(later)
    unseen = np.ones(walks.here[0].shape)
    for here, following in zip(walks.here, reversed(returns), strict=True):
        weights.add(here * unseen, following - weights.dot(here))
        unseen = unseen * (1 - here * first_only)
    return weights.change


def residual_gradient(experiment: Experiment, walks: Walks) -> Change:
    """On single steps. The direction comes from a second step, independent given the state."""
    from scipy.sparse import csr_array

    (here,), (ahead,), (paid,) = walks[:3]
    states, chances = experiment.steps.states[:, 0], experiment.chances
    given = csr_array((chances / experiment.weights[states], (states, np.arange(len(states)))))
    weights = experiment.weights[: given.shape[0], None]
    directions, errors = here - ahead, np.hstack([ahead - here, paid])
    mean = (weights * (given @ directions)).T @ (given @ errors)
    left, right = (
        given @ (each[:, :, None] * each[:, None, :]).reshape(len(each), -1)
        for each in (directions, errors)
    )
    squares = ((weights * left).T @ right).reshape(np.repeat(mean.shape, 2)).transpose(0, 2, 1, 3)
    return Change(mean, squares.reshape(mean.size, -1) - np.outer(mean, mean))


def moments_after(
    change: Change, rate: float, updates: int, constants: Floats, batch_size: int = 1
) -> tuple[Floats, Floats]:
    """E[x] and E[xxᵀ], from coefficients of 0 and this E[xxᵀ] of the constants.

    Each update follows the mean of D over `batch_size` independent episodes.
    """
    width, size = change.mean.shape
    step = np.eye(size)
    step[:width] += rate * change.mean
    both = np.kron(step, step).reshape((size,) * 4)
    noise = change.covariance.reshape(width, size, width, size).transpose(0, 2, 1, 3)
    both[:width, :width] += rate * rate / batch_size * noise
    start = np.zeros((size, size))
    start[width:, width:] = constants
    operator, flat = cast(Any, (both.reshape(size**2, -1).T, start.reshape(1, -1)))
    squares = np.asarray(Powers(operator).times(flat, updates)).reshape(start.shape)
    return squares[width], squares
