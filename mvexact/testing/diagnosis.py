"""Known bugs, and the rule for naming one as the cause of a failure."""

import math
from collections.abc import Callable, Iterable, Sequence
from functools import cache, partial
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from mvexact.errors import MvexactError
from mvexact.testing.trials import Trial

TERMINATION_IGNORED = (
    "termination ignored: the value of the next state is added after a terminated step"
)
DISCOUNTED_TWICE = "the discount is applied twice: γ² stands where γ should"
LAST_REWARD_DROPPED = "the reward of a terminated step is dropped"
ALSO = ". Also, "

# A wrong answer can be far larger than the truth, and so can its rounding.
_ROUNDING = 1e-4
# A case is evidence for a bug if the bug leaves no more than this share of its error unexplained.
_TELLING_SHARE = 0.2
# A bug is named only if the product of those shares is below this. Over a hundred bugs are
# tried, so one loose fit to a noisy mean is to be expected by chance.
_COINCIDENCE = 1e-4


class KnownBug(NamedTuple):
    """A mistake that people make.

    Each of its `variants` gives the share of a trial's error that remains if the bug is assumed:
    0 for a perfect fit, 1 if the trial says nothing about the bug, and infinity if the bug's
    answer is not the user's. It is not named beside any of its `parts`, the causes of earlier bugs
    that it only adds to.
    """

    cause: str
    variants: list[Callable[[Trial], float]]
    parts: tuple[str, ...] = ()


def known_bug(
    cause: str, *wrong_answers: Callable[[Trial], ArrayLike], parts: tuple[str, ...] = ()
) -> KnownBug:
    """With a variant for each function that computes its wrong answer to a trial."""
    return KnownBug(cause, [partial(_unexplained, each) for each in wrong_answers], parts)


def _unexplained(wrong_answer: Callable[[Trial], ArrayLike], trial: Trial) -> float:
    with np.errstate(all="ignore"):
        try:
            answer = np.asarray(wrong_answer(trial), dtype=float)
        except (MvexactError, np.linalg.LinAlgError):
            return 1
    if answer.shape != trial.found.shape or not np.isfinite(answer).all():
        return 1
    if not trial.matches(answer, _ROUNDING):
        return math.inf
    return 1 if trial.passed else trial.distance(answer) / trial.distance(trial.expected)


COMMON_BUGS = [
    known_bug("the answer is always 0", lambda trial: 0 * trial.expected),
    known_bug("the sign is flipped", lambda trial: -trial.expected),
]


def diagnose(
    failure: Trial, more_trials: Callable[[], Sequence[Trial]], bugs: Iterable[KnownBug]
) -> str | None:
    """Every bug that gives the user's answer in every trial, too closely for chance.

    A tiny case fits many bugs, so `more_trials` is called once some bug fits the failure.
    """
    others = cache(more_trials)
    named: list[str] = []
    for cause, variants, parts in bugs:
        if set(named).isdisjoint([cause, *parts]) and any(
            each(failure) < 1 and _is_shown(each, [failure, *others()]) for each in variants
        ):
            named.append(cause)
    return ". Or, ".join(named) or None


def _is_shown(unexplained: Callable[[Trial], float], trials: Sequence[Trial]) -> bool:
    evidence: dict[bytes, float] = {}
    for trial in trials:
        share = unexplained(trial)
        if share == math.inf:
            return False
        if share <= _TELLING_SHARE:  # cases with the same answers count once
            evidence[trial.expected.tobytes() + trial.found.tobytes()] = share
    return math.prod(evidence.values()) < _COINCIDENCE
