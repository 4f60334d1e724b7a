"""One comparison, the known slips that could explain it, and the report of a failure."""

import sys
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from textwrap import indent
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from mvexact.arithmetic.systems import Floats, System, describe, show
from mvexact.errors import InvalidArgument, MvexactError
from mvexact.testing.calls import Misbehaved

Arguments: TypeAlias = dict[str, Any]

DEFAULT_TOLERANCE = 1e-4
_ENTRIES_SHOWN = 200
_HITS_PER_MISS = 5


class Mismatch(AssertionError):
    """A function disagrees with the truth.

    `arguments` holds the smallest failing case by name. `expected` and `found` are None if the
    function gave nothing to compare, and `cause` is None unless a known slip explains the answers.
    """

    arguments: Arguments
    expected: Floats | None = None
    found: Floats | None = None
    cause: str | None = None


@dataclass(frozen=True)
class Trial:
    """What the function should have given for one case, and what it gave."""

    name: str
    arguments: Arguments
    expected: Floats
    found: Floats
    allowed: Floats | float
    answer: Any = None
    """What the function returned, where `found` was computed from that."""

    def matches(self, candidate: Any, rounding: float = 0) -> bool:
        gaps = np.abs(candidate - self.found)
        return bool(np.all(gaps <= self.allowed + rounding * np.abs(self.found).max()))

    @property
    def passed(self) -> bool:
        return self.matches(self.expected)


class Slip(NamedTuple):
    """A known mistake. `explains` gives None for a case on which the mistake has no answer."""

    cause: str
    explains: Callable[[Trial], bool | None]


def slip(cause: str, *variants: Callable[[Trial], Any]) -> list[Slip]:
    """One slip for each way of computing the wrong answer."""

    def reproducing(wrong_answer: Callable[[Trial], Any]) -> Slip:
        def explains(trial: Trial) -> bool | None:
            with np.errstate(all="ignore"):
                try:
                    candidate = np.asarray(wrong_answer(trial), dtype=float)
                except (MvexactError, np.linalg.LinAlgError):
                    return None
            if candidate.shape != trial.found.shape or not np.isfinite(candidate).all():
                return None
            # A wrong answer can be far larger than the truth, and so can its rounding.
            return trial.matches(candidate, DEFAULT_TOLERANCE)

        return Slip(cause, explains)

    return [reproducing(variant) for variant in variants]


COMMON_SLIPS = [
    *slip("the answer is always 0", lambda trial: 0 * trial.expected),
    *slip("the sign is flipped", lambda trial: -trial.expected),
]


def diagnose(smallest: Trial, others: Sequence[Trial], slips: Iterable[Slip]) -> str | None:
    """The slip that best predicts the answers to the other cases, as tiny ones fit many slips.

    A few misses are forgiven, since the user's rounding or truncation is not ours.
    """
    cause, fewest = None, len(others) + 1
    for each in slips:
        if not each.explains(smallest):
            continue
        verdicts = [(each.explains(other), other.passed) for other in others]
        misses = sum(verdict is False for verdict, _ in verdicts)
        if not misses:
            return each.cause
        if misses < fewest and _HITS_PER_MISS * misses <= verdicts.count((True, False)):
            cause, fewest = each.cause, misses
    return cause


def read_tolerance(tolerance: Any) -> float:
    number: float = System.FLOAT.scalar(tolerance, "tolerance")
    if number < 0:
        raise InvalidArgument(f"tolerance is {show(tolerance)}; it must be 0 or more.")
    return number


def wrong_answer(trial: Trial, cause: str | None, note: str = "") -> Mismatch:
    allowed = np.broadcast_to(trial.allowed, trial.expected.shape)
    excess = np.abs(trial.found - trial.expected) - allowed
    worst = tuple(map(int, np.unravel_index(excess.argmax(), excess.shape)))
    lines = [
        f"{describe(trial.name, worst)} is wrong: expected {trial.expected[worst]:.12g}, "
        f"found {trial.found[worst]:.12g} (allowed error {allowed[worst]:.2g}).",
        f"Likely cause: {cause}." if cause else "No known slip reproduces the wrong answers.",
        *([note] if note else []),
        _case(trial.arguments),
    ]
    if trial.answer is not None:
        lines.append(f"returned = {_code(trial.answer)}")
    if trial.expected.size > 1:
        lines += [f"expected = {_code(trial.expected)}", f"found    = {_code(trial.found)}"]
    mismatch = Mismatch("\n".join(lines))
    mismatch.arguments, mismatch.cause = trial.arguments, cause
    mismatch.expected, mismatch.found = trial.expected, trial.found
    return mismatch


def no_answer(arguments: Arguments, fault: Misbehaved) -> Mismatch:
    mismatch = Mismatch(f"{fault}\n{_case(arguments)}")
    mismatch.arguments, mismatch.__cause__ = arguments, fault.__cause__
    return mismatch


def _case(arguments: Arguments) -> str:
    code = "\n".join(f"{name} = {_code(value)}" for name, value in arguments.items())
    return f"Smallest failing case:\n{indent(code, '    ')}"


def _code(value: Any) -> str:
    """Python that rebuilds the value, unless it is large; then `Mismatch.arguments` has it."""
    if not isinstance(value, np.ndarray):
        return repr(value)
    if value.size <= _ENTRIES_SHOWN:
        return f"np.array({value.tolist()})"
    return np.array2string(value, sys.maxsize, separator=", ", threshold=0, edgeitems=2)
